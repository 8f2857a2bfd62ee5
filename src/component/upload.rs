//! Uploads: where finished files go.

use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{Result, Run, Setup};

/// Sends finished files to a store.
///
/// The engine owns the queue, the retries and the backlog. It deletes a file only after `send` has
/// succeeded, and remembers unsent files across restarts.
pub trait Upload: Sized + Send + Sync + 'static {
    /// The `name` that topologies use.
    const NAME: &str;
    /// `[upload.config]`.
    type Config: DeserializeOwned + JsonSchema;

    /// Checks the config. It must not touch files or the network.
    fn build(config: Self::Config, setup: &mut Setup) -> Result<Self>;

    /// Runs once before any record. Returns files that other runs left waiting, to be sent too.
    fn open(&mut self, _run: &Run) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    /// When and how often files are tried.
    fn schedule(&self) -> Schedule {
        Schedule::default()
    }

    /// Where the file that an output names `path` (absolute) waits until it is sent. The engine
    /// publishes it there instead. An error fails the run before the file is written.
    fn staged(&self, path: &Path) -> Result<PathBuf> {
        Ok(path.to_owned())
    }

    /// Makes one attempt to store a file, on one of several threads. Success promises that the
    /// store has all of it. The same delivery may come again after a crash or a lost reply.
    fn send(&self, delivery: &Delivery) -> Result<()>;

    /// The location at which an input would find a file, or a glob, that is [`Upload::staged`] at `path`.
    fn destination(&self, _path: &Path) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether the store still holds what was sent from each path. `build` makes the others again.
    fn stored(&self, paths: &[PathBuf]) -> Result<Vec<bool>> {
        Ok(vec![true; paths.len()])
    }

    /// Removes from the store what was sent from `path`, when a batch starts over or `build` finds it stale.
    fn retract(&self, _path: &Path) -> Result<()> {
        Ok(())
    }
}

/// One file to send.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Delivery {
    /// Where it waits: see [`Upload::staged`].
    pub path: PathBuf,
    /// Whether it may replace a stored file of its name. If not, and the name holds other content,
    /// it is stored under the first free [`Delivery::alternative`].
    pub replace: bool,
}

impl Delivery {
    /// The `nth` other name for a file, from 1: `a/b.csv.gz` becomes `a/b-1.csv.gz`.
    pub fn alternative(path: &Path, nth: u64) -> PathBuf {
        crate::state::alternative(path, nth)
    }
}

/// How the engine drives an upload.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// The longest wait before a file that has failed all its attempts is tried again.
    pub interval: Duration,
    /// Files sent at once.
    pub concurrency: usize,
    /// Attempts in a row, with backoff, before a file counts as failed.
    pub attempts: u32,
    /// Whether a failed file ends the run at once. At the end of the run it always does.
    pub exit_on_error: bool,
}

impl Default for Schedule {
    fn default() -> Self {
        Schedule { interval: Duration::from_secs(15), concurrency: 5, attempts: 3, exit_on_error: false }
    }
}
