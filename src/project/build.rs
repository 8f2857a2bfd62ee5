//! `build` and `plan`: each topology in its turn, doing only what is out of date.

use std::collections::BTreeSet;
use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use serde::Serialize;
use tracing::info;

use super::ledger::{self, Ledger};
use super::survey::Patience;
use super::turn::{Turn, Watched};
use super::work::{Upstream, Wish, Work};
use super::{Member, Project};
use crate::{Result, RunOptions, Status, Summary};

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
    /// The entries of its input that match nothing.
    pub unmatched: Vec<String>,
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

    pub(super) fn wish<'a>(&'a self, patience: Option<Patience>, upstream: &'a Upstream) -> Wish<'a> {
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
        let locks: std::io::Result<_> = keys.iter().collect::<BTreeSet<_>>().into_iter().map(lock).collect();
        let state = self.options.state_dir.display();
        locks.with_context(|| format!("cannot use the state folder {state}; make it writable, or pass --state-dir"))
    }
}

fn upstream<'a>(member: &Member, files: &'a Files) -> Vec<(&'a str, &'a foldhash::HashSet<String>)> {
    member.needs.iter().filter_map(|&need| files[need].as_ref()).map(|(key, files)| (key.as_str(), files)).collect()
}

fn describe(work: &Work, ledger: &Ledger, plan: &mut Planned) {
    (plan.runs, plan.sources, plan.reads) = (work.runs(), work.survey.listed.len(), work.wanted().count());
    plan.unmatched.clone_from(&work.survey.unmatched);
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
