//! `build` and `plan`: each topology in its turn, doing only what is out of date.
//!
//! Three things make a build safe to kill. The ledger marks sources stale before a run touches their
//! files. What a run has published is in the engine's checkpoint until the ledger has it. And a stale
//! file stays listed as loose until it has been removed.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Context;
use serde::Serialize;
use tracing::{info, warn};

use super::area::Area;
use super::ledger::{self, Ledger, Mark};
use super::made::{self, Made};
use super::reading::Reading;
use super::survey::{Patience, State};
use super::work::{Upstream, Wish, Work};
use super::{Member, Project, Recording};
use crate::metrics::Stats;
use crate::state::{Store, remove_if_there};
use crate::topology::digest;
use crate::{Result, RunOptions, Status, Summary, engine};

/// How long `--watch` leaves a failed topology alone if nothing changes.
const RETRY: Duration = Duration::from_secs(60);

pub(crate) struct Build<'a> {
    pub project: &'a Project,
    pub options: &'a RunOptions,
    pub force: bool,
    pub prune: bool,
    /// The signal that has stopped it.
    pub stopped: &'a OnceLock<i32>,
}

pub(crate) enum Outcome {
    /// Nothing had to be read. It says how many stale files were removed.
    Current {
        removed: usize,
    },
    Ran {
        run: u64,
        summary: Box<Summary>,
        sources: usize,
        removed: usize,
    },
    /// A daemon is no part of a build.
    Endless,
    /// A topology that it reads from has failed.
    Blocked(String),
    /// Under `--watch`: there is nothing new to try.
    Idle {
        failed: bool,
    },
}

/// What `--watch` remembers from one look to the next.
pub(crate) struct Watch {
    settle: Duration,
    by_key: foldhash::HashMap<String, Watched>,
}

#[derive(Default)]
struct Watched {
    versions: foldhash::HashMap<String, Option<String>>,
    /// What was tried and is not worth trying again: for ever, or else until a time.
    tried: Option<(String, Option<Instant>)>,
}

impl Watch {
    pub fn new(settle: Duration) -> Watch {
        Watch { settle, by_key: Default::default() }
    }
}

/// What `build` would do with one topology.
#[derive(Default, Serialize)]
pub(crate) struct Planned {
    pub topology: String,
    pub endless: bool,
    pub runs: bool,
    /// Why it would read every source.
    pub cause: Option<String>,
    /// How many sources there are, and how many it would read.
    pub sources: usize,
    pub reads: usize,
    /// The sources that are out of date or gone.
    pub changes: Vec<Change>,
    /// The topologies before it that would run, and so may give it more to do.
    pub after: Vec<String>,
    pub error: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Change {
    pub source: String,
    pub reason: String,
    /// The files that would be removed because it is gone.
    pub removes: Vec<String>,
}

/// The files of each member that others read from, once its turn has come.
type Files = Vec<Option<(String, foldhash::HashSet<String>)>>;

impl Build<'_> {
    /// Touches nothing.
    pub fn plan(&self) -> Vec<Planned> {
        let (mut plans, mut files) = (Vec::<Planned>::new(), Files::new());
        for (index, member) in self.project.members.iter().enumerate() {
            let busy = |plan: &&Planned| {
                plan.runs || !plan.after.is_empty() || plan.changes.iter().any(|change| !change.removes.is_empty())
            };
            let after = member.needs.iter().map(|&need| &plans[need]).filter(busy).map(|plan| plan.topology.clone());
            let (topology, endless) = (member.name().into(), member.topology.is_endless());
            let mut plan = Planned { topology, endless, after: after.collect(), ..Planned::default() };
            let key = member.key(&self.options.state_dir);
            let mut look = || -> Result<Arc<Ledger>> {
                let ledger = Arc::new(Ledger::open(&self.options.state_dir, &key)?);
                match Work::find(member, &ledger, self.wish(None, &upstream(member, &files))) {
                    Ok(work) => describe(&work, &ledger, &mut plan),
                    // Those before it may yet make what it lacks.
                    Err(_) if !plan.after.is_empty() => {}
                    Err(error) => return Err(error),
                }
                Ok(ledger)
            };
            let ledger = (!endless).then(&mut look).transpose();
            plan.error = ledger.as_ref().err().map(|error| format!("{error:#}"));
            files.push(ledger.ok().flatten().and_then(|ledger| self.files(index, key, &ledger)));
            plans.push(plan);
        }
        plans
    }

    /// Tells what became of each topology as it ends. A stop leaves the rest untold.
    pub fn run(&self, mut watch: Option<&mut Watch>, mut tell: impl FnMut(&Member, &Outcome)) -> Result<()> {
        let members = &self.project.members;
        let keys: Vec<String> = members.iter().map(|member| member.key(&self.options.state_dir)).collect();
        let _locks = self.lock(&keys)?;
        let (mut failed, mut files) = (Vec::<bool>::new(), Files::new());
        for (index, (member, key)) in members.iter().zip(keys).enumerate() {
            if self.stopped.get().is_some() {
                break;
            }
            let mut ledger = None;
            let outcome = match member.needs.iter().find(|&&need| failed[need]) {
                _ if member.topology.is_endless() => Outcome::Endless,
                Some(&need) => Outcome::Blocked(members[need].name().into()),
                None => {
                    let watched =
                        watch.as_deref_mut().map(|watch| (watch.settle, watch.by_key.entry(key.clone()).or_default()));
                    let mut turn =
                        Turn { build: self, member, key: &key, upstream: &upstream(member, &files), watched };
                    match turn.take(&mut ledger) {
                        Ok(outcome) => outcome,
                        Err(_) if self.stopped.get().is_some() => break,
                        Err(error) => turn.fail(&error),
                    }
                }
            };
            failed.push(match &outcome {
                Outcome::Ran { summary, .. } => !matches!(summary.status, Status::Done | Status::Rejects),
                other => matches!(other, Outcome::Blocked(_) | Outcome::Idle { failed: true }),
            });
            files.push(ledger.and_then(|ledger| self.files(index, key, &ledger)));
            tell(member, &outcome);
        }
        Ok(())
    }

    fn wish<'a>(&'a self, patience: Option<Patience>, upstream: &'a Upstream) -> Wish<'a> {
        Wish { force: self.force, prune: self.prune, patience, upstream, control: &self.options.control }
    }

    fn files(&self, index: usize, key: String, ledger: &Ledger) -> Option<(String, foldhash::HashSet<String>)> {
        let is_read = self.project.members.iter().any(|member| member.needs.contains(&index));
        is_read.then(|| (key, ledger.files().map(|(_, file)| file.location.clone()).collect()))
    }

    /// Every build takes its locks in the same order, so none waits for one that waits for it.
    fn lock(&self, keys: &[String]) -> Result<Vec<File>> {
        let folder = ledger::folder(&self.options.state_dir);
        let lock = |key: &String| -> std::io::Result<File> {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let (file, mut told) = (File::create(folder.join(format!("{key}.lock")))?, false);
            while self.stopped.get().is_none() {
                match file.try_lock() {
                    Ok(()) => break,
                    Err(TryLockError::WouldBlock) if told => std::thread::sleep(Duration::from_millis(50)),
                    Err(TryLockError::WouldBlock) => {
                        info!("waiting for another build of the same topologies");
                        told = true;
                    }
                    Err(TryLockError::Error(error)) => return Err(error),
                }
            }
            Ok(file)
        };
        let locks: std::io::Result<_> =
            keys.iter().collect::<std::collections::BTreeSet<_>>().into_iter().map(lock).collect();
        let state = self.options.state_dir.display();
        locks.with_context(|| format!("cannot use the state folder {state}; make it writable, or pass --state-dir"))
    }
}

fn upstream<'a>(member: &Member, files: &'a Files) -> Vec<(&'a str, &'a foldhash::HashSet<String>)> {
    member.needs.iter().filter_map(|&need| files[need].as_ref()).map(|(key, files)| (key.as_str(), files)).collect()
}

fn describe(work: &Work, ledger: &Ledger, plan: &mut Planned) {
    (plan.runs, plan.sources, plan.reads) = (work.runs(), work.survey.listed.len(), work.wanted().count());
    plan.cause = work.cause.clone().filter(|_| plan.runs);
    let outdated = work.outdated.iter().map(|(index, reason)| Change {
        source: work.survey.listed[*index].key.clone(),
        reason: reason.clone(),
        removes: Vec::new(),
    });
    let gone = work.gone.iter().map(|(key, goes)| {
        let files = &ledger.entries()[key].files;
        let reason = if *goes || files.is_empty() { "gone" } else { "gone; its files stay, unless --prune" };
        let removes = files.iter().filter(|_| *goes).map(|file| file.location.clone()).collect();
        Change { source: key.clone(), reason: reason.into(), removes }
    });
    plan.changes = outdated.chain(gone).collect();
}

/// One topology's part of a build.
struct Turn<'a> {
    build: &'a Build<'a>,
    member: &'a Member,
    key: &'a str,
    upstream: &'a Upstream<'a>,
    watched: Option<(Duration, &'a mut Watched)>,
}

impl Turn<'_> {
    /// Leaves the ledger in `slot`, for the topologies that read from this one.
    fn take(&mut self, slot: &mut Option<Arc<Ledger>>) -> Result<Outcome> {
        let (member, state_dir, job) = (self.member, &self.build.options.state_dir, format!("build-{}", self.key));
        let mut ledger = Ledger::open(state_dir, self.key)?;
        let store = state_dir.join("jobs").join(&job).exists().then(|| Store::open(state_dir, &job)).transpose()?;
        let resumable = store.as_ref().map_or(Ok(false), |store| self.adopt(store, &mut ledger))?;
        let ledger = slot.insert(Arc::new(ledger));
        let mut work = Work::find(member, ledger, self.build.wish(self.patience(), self.upstream))?;
        let (ledger, intent) = (Arc::make_mut(ledger), work.intent());
        if let Some(idle) = self.hold_back(&work, &intent) {
            return Ok(idle);
        }

        // The last finished run is in it, so that a run that the ledger has already is never resumed.
        let run_intent = digest(&format!("{intent} {:?}", ledger.head.finished));
        if let Some(mut store) = store {
            if !(work.runs() && resumable && store.recovered().topology == run_intent) {
                store.recovered().unsent.iter().try_for_each(|file| remove_if_there(&file.path))?;
                store.reset(None)?;
                store.finisher()?()?;
            }
            store.unlock();
        }
        self.begin(&work, ledger)?;
        if !work.runs() {
            self.remember(None);
            return Ok(Outcome::Current { removed: self.tidy(&work, ledger)? });
        }
        let (reading, topology) = Reading::new(member, ledger, &mut work, job, run_intent);
        let outcome = self.read(Arc::new(reading), topology, &work, ledger);
        let failed = matches!(&outcome, Outcome::Ran { summary, .. } if summary.status == Status::Failed);
        self.remember((failed || work.always).then(|| (intent, failed.then(|| Instant::now() + RETRY))));
        Ok(outcome)
    }

    /// Enters the files of a run that did not finish. Returns whether they are all still there.
    fn adopt(&self, store: &Store, ledger: &mut Ledger) -> Result<bool> {
        let (mut found, mut sent, mut all) = (foldhash::HashMap::default(), Vec::new(), true);
        for file in store.published() {
            if file.upload && ledger.head.upload != self.member.plan.digests.upload {
                warn!("an unfinished run may have sent {} to an earlier upload, where it stays", file.path.display());
                continue;
            }
            let made = Made::of(self.member, file)?;
            all &= made.is_some();
            sent.extend(made.clone().filter(|_| file.upload && !file.path.exists()));
            found.extend(made.map(|made| (made.location.clone(), made)));
        }
        let replaced =
            ledger.files().filter_map(|(key, file)| Some((key.cloned(), file.clone(), found.remove(&file.location)?)));
        for (key, old, new) in replaced.filter(|(_, old, new)| old != new).collect::<Vec<_>>() {
            let files = match key {
                Some(key) => {
                    let entry = ledger.edit(&key);
                    entry.stale = true;
                    &mut entry.files
                }
                None => &mut ledger.head.shared,
            };
            files.iter_mut().filter(|file| **file == old).for_each(|file| file.clone_from(&new));
        }
        for file in &mut ledger.head.loose {
            found.remove(&file.location).into_iter().for_each(|new| *file = new);
        }
        ledger.head.loose.extend(found.into_values());
        ledger.save()?;
        Ok(all && made::missing(self.member.plan.upload.as_ref(), sent.iter().map(|file| ((), file)))?.is_empty())
    }

    /// Marks what a run is about to touch.
    fn begin(&self, work: &Work, ledger: &mut Ledger) -> Result<()> {
        for source in work.survey.listed.iter().filter(|source| source.state == State::Touched) {
            ledger.edit(&source.key).seen = source.seen.clone();
        }
        let stale: Vec<String> = match work.cause {
            // The ledger's own mark does for a topology that is run as a whole.
            Some(_) if work.whole && work.recipe == ledger.head.recipe => Vec::new(),
            Some(_) => ledger.entries().keys().cloned().collect(),
            None => work.wanted().map(|source| source.key.clone()).collect(),
        };
        for key in stale {
            if ledger.entries().get(&key).is_some_and(|entry| !entry.stale) {
                ledger.edit(&key).stale = true;
            }
        }
        let head = &mut ledger.head;
        (head.name, head.upload) = (self.member.name().into(), self.member.plan.digests.upload.clone());
        (head.recipe, head.leads) = (work.recipe.clone(), work.survey.leads.clone());
        head.unfinished = work.runs();
        ledger.save()
    }

    fn read(&self, reading: Arc<Reading>, topology: crate::Topology, work: &Work, ledger: &mut Ledger) -> Outcome {
        let recording = self.recording(work.cause.clone());
        let mark = Mark { run: recording.id(), time: recording.started().as_millisecond() };
        // The engine keeps its list of the files until `on_end` returns, so the ledger takes them before that.
        let ((to_ended, ended), (to_entered, entered)) =
            (crossbeam_channel::bounded(1), crossbeam_channel::bounded::<()>(0));
        let mut options = RunOptions { gate: reading.clone(), ..self.build.options.clone() };
        recording.observe(&mut options);
        let (counted, observer) = (reading.clone(), options.on_stats.take());
        options.on_stats = Some(Arc::new(move |stats: &Stats| {
            observer.iter().for_each(|observer| observer(&counted.correct(stats.clone())));
        }));
        options.on_end = Some(Arc::new(move |summary: &Summary| {
            let _ = to_ended.send(summary.status);
            let _ = entered.recv();
        }));
        let (summary, removed) = std::thread::scope(|scope| {
            let run = scope.spawn(move || engine::run(topology, &options));
            let removed = match ended.recv() {
                Ok(Status::Done | Status::Rejects) => reading
                    .commit(self.member, ledger, work, self.upstream, mark)
                    .and_then(|()| self.tidy(work, ledger)),
                _ => Ok(0),
            };
            drop(to_entered);
            (run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), removed)
        });
        let summary = Summary { stats: reading.correct(summary.stats), ..summary };
        let summary = match &removed {
            Ok(_) => summary,
            Err(error) => Summary { status: Status::Failed, message: Some(format!("{error:#}")), ..summary },
        };
        self.conclude(&recording, summary, work.survey.listed.len(), removed.unwrap_or(0))
    }

    /// Forgets the sources that are gone, and removes the loose files. Returns how many.
    fn tidy(&self, work: &Work, ledger: &mut Ledger) -> Result<usize> {
        for (key, goes) in &work.gone {
            if *goes || ledger.entries().get(key).is_some_and(|entry| entry.files.is_empty()) {
                ledger.forget(key);
            }
        }
        ledger.save()?;
        // An output may have been moved to another topology, which has made the file again by now.
        let others = self.build.project.members.iter().filter(|other| !std::ptr::eq(*other, self.member));
        let theirs: Vec<&Area> = others.flat_map(|other| &other.writes).collect();
        let mut removed = 0;
        for file in std::mem::take(&mut ledger.head.loose) {
            if !theirs.iter().any(|area| area.holds(&file.location)) {
                removed += usize::from(file.remove(self.member)?);
            }
        }
        ledger.save().map(|()| removed)
    }

    fn recording(&self, cause: Option<String>) -> Arc<Recording> {
        let Build { project, options, .. } = self.build;
        Recording::begin(&options.state_dir, &self.member.topology, |run| {
            (run.command, run.needs, run.cause) = ("build".into(), project.needs(self.member), cause);
        })
    }

    fn conclude(&self, recording: &Recording, summary: Summary, sources: usize, removed: usize) -> Outcome {
        let summary = self.member.topology.hooks().call(summary);
        recording.finish(&summary, removed);
        Outcome::Ran { run: recording.id(), summary: Box::new(summary), sources, removed }
    }

    /// A failure outside the engine counts as a failed run too.
    fn fail(&mut self, error: &crate::Error) -> Outcome {
        let summary = Summary::failed(error);
        if let Some((_, watched)) = &mut self.watched {
            let tried = (summary.message.clone().unwrap_or_default(), None);
            if watched.tried.replace(tried.clone()) == Some(tried) {
                return Outcome::Idle { failed: true };
            }
        }
        self.conclude(&self.recording(None), summary, 0, 0)
    }

    fn patience(&self) -> Option<Patience> {
        let ((settle, watched), members) = (self.watched.as_ref()?, &self.build.project.members);
        let trusted = self.member.needs.iter().flat_map(|&need| members[need].writes.clone()).collect();
        Some(Patience { earlier: watched.versions.clone(), settle: *settle, trusted })
    }

    /// Under `--watch`, notes the versions for the next look, and says whether this one ends here.
    fn hold_back(&mut self, work: &Work, intent: &str) -> Option<Outcome> {
        let (_, watched) = self.watched.as_mut()?;
        let differing = work.survey.listed.iter().filter(|source| source.state != State::Same);
        watched.versions = differing.map(|source| (source.key.clone(), source.seen.version.clone())).collect();
        match &watched.tried {
            Some((tried, retry)) if tried == intent && retry.is_none_or(|time| Instant::now() < time) => {
                Some(Outcome::Idle { failed: retry.is_some() })
            }
            _ => work.waits.then_some(Outcome::Idle { failed: false }),
        }
    }

    fn remember(&mut self, tried: Option<(String, Option<Instant>)>) {
        if let Some((_, watched)) = &mut self.watched {
            watched.tried = tried;
        }
    }
}
