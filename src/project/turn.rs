//! One topology's part of a build.
//!
//! Three things make a build safe to kill. The ledger marks sources stale before a run touches their
//! files. What a run has published is in the engine's checkpoint until the ledger has it. And a stale
//! file stays listed as loose until it has been removed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::warn;

use super::area::Area;
use super::ledger::{Ledger, Mark};
use super::made::{self, Made};
use super::reading::Reading;
use super::survey::{Patience, State};
use super::work::{Upstream, Work};
use super::{Build, Member, Outcome, Recording};
use crate::metrics::Stats;
use crate::state::{Store, remove_if_there};
use crate::topology::digest;
use crate::{Error, Result, RunOptions, Status, Summary, Topology, engine};

/// How long `--watch` leaves a failed topology alone if nothing changes.
const RETRY: Duration = Duration::from_secs(60);

/// What `--watch` remembers of one topology.
#[derive(Default)]
pub(super) struct Watched {
    versions: foldhash::HashMap<String, Option<String>>,
    /// What was tried and is not worth trying again: for ever, or else until a time.
    tried: Option<(String, Option<Instant>)>,
}

pub(super) struct Turn<'a> {
    pub build: &'a Build<'a>,
    pub member: &'a Member,
    pub key: &'a str,
    pub upstream: &'a Upstream<'a>,
    pub watched: Option<(Duration, &'a mut Watched)>,
}

impl Turn<'_> {
    /// Leaves the ledger in `slot`, for the topologies that read from this one.
    pub fn take(&mut self, slot: &mut Option<Arc<Ledger>>) -> Result<Outcome> {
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
        if self.watched.is_none() && member.needs.is_empty() {
            work.survey.unmatched.iter().for_each(|entry| warn!("{}: nothing matches {entry}", member.name()));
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

    fn read(&self, reading: Arc<Reading>, topology: Topology, work: &Work, ledger: &mut Ledger) -> Outcome {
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
    pub fn fail(&mut self, error: &Error) -> Outcome {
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
