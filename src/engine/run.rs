//! A component's handle on the run that it is part of.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::shared::Shared;
use crate::metrics::Stats;
use crate::{Error, PendingFile, Result};

/// The run, as one component sees it. Clones can go to the component's own threads.
#[derive(Clone)]
pub struct Run {
    pub(super) shared: Arc<Shared>,
    /// Names the component, and the instance of an output, in the state folder.
    pub(super) key: String,
    pub(super) label: String,
    pub(super) folders: Arc<[PathBuf]>,
    pub(super) upload: bool,
    pub(super) buffer_memory: usize,
}

impl Run {
    /// Whether the input should stop: a signal has come, or the run has failed or ended.
    pub fn is_stopping(&self) -> bool {
        self.shared.halt.is_set()
    }

    /// Waits, but not past a stop. Returns whether the run goes on.
    pub fn sleep(&self, time: Duration) -> bool {
        self.shared.halt.sleep(time)
    }

    /// Fails the run under the component's name, from any thread.
    pub fn fail(&self, error: Error) {
        self.shared.fail(error.context(self.label.clone()));
    }

    /// Says that the reader of stdout has left. If that was the only output, the run ends well.
    pub fn reader_left(&self) {
        self.shared.reader_left();
    }

    /// Asks for a checkpoint soon, as after a rotation or before giving up a partition.
    pub fn request_checkpoint(&self) {
        self.shared.request_checkpoint();
    }

    /// Whether the input is endless.
    pub fn is_endless(&self) -> bool {
        self.shared.settings.endless
    }

    /// How many workers there are.
    pub fn workers(&self) -> usize {
        self.shared.settings.workers
    }

    /// The bytes that this component may use for buffers or state: its share of `buffer_memory`.
    pub fn buffer_memory(&self) -> usize {
        self.buffer_memory
    }

    /// `max_record_size`.
    pub fn max_record_size(&self) -> usize {
        self.shared.settings.max_record
    }

    /// The run's totals so far.
    pub fn stats(&self) -> Stats {
        self.shared.stats()
    }

    /// A private folder for this component's files, such as spilled state. It lasts as long as the
    /// checkpoints do. The component syncs what a checkpoint relies on, and removes what none does.
    pub fn state_folder(&self) -> Result<PathBuf> {
        self.shared.store.private_folder(&self.key)
    }

    /// What this output gave to [`Commit::save`](crate::Commit::save) at the last checkpoint.
    pub fn saved<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.shared.store.saved_output(&self.key)
    }

    /// Starts a file below a folder given to [`Setup::writes_below`](crate::Setup::writes_below).
    /// It is an error if this batch has already made one of that name.
    pub fn create_file(&self, path: &Path) -> Result<PendingFile> {
        self.shared.files.create(path, &self.folders, self.upload)
    }

    /// Hands a file that the output has finished in place to the upload, at the next checkpoint.
    pub fn adopt_file(&self, path: &Path) -> Result<()> {
        self.shared.files.adopt(path, self.upload)
    }

    /// Takes back a file that was open at the last checkpoint, cut to its length then, by its
    /// [`PendingFile::id`]. `None` if the engine has published it, as it does for a dead daemon.
    pub fn reopen_file(&self, id: u64) -> Option<PendingFile> {
        self.shared.files.reopen(id)
    }
}
