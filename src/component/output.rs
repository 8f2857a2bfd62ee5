//! Outputs: where records go.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::engine::Turn;
use crate::record::{Batch, View};
use crate::{Column, Reason, RecordRef, Result, Run, Setup, Source};

/// Takes the records at the end of a chain.
///
/// The engine builds `procs` instances (one by default), and gives each one batch at a time, a
/// source's batches in order. An output that can do more at once implements [`Output::fork`].
/// Files are made with [`Run::create_file`], and the engine syncs, publishes and uploads them.
/// An error, or a panic, fails the run under the output's name.
pub trait Output: Sized + Send + 'static {
    /// The `name` that topologies use.
    const NAME: &str;
    /// `[output.config]`.
    type Config: DeserializeOwned + JsonSchema;

    /// Checks the config and resolves its fields. It must not touch files or the network.
    fn build(config: Self::Config, setup: &mut Setup) -> Result<Self>;

    /// Runs once before any record. [`Run::saved`] has what the last checkpoint saved.
    fn open(&mut self, _run: &Run) -> Result<()> {
        Ok(())
    }

    /// A handle on this same output for one worker, asked for after `open`. If there is one, there
    /// is a single instance whatever `procs` says, and `write` runs on the handles, all at once.
    /// They use [`Records::in_order`] and [`Records::shard`]. Every other call goes to the original.
    fn fork(&self) -> Option<Self> {
        None
    }

    /// Takes a batch, which is never empty. It may buffer until the next checkpoint.
    fn write(&mut self, records: &mut Records) -> Result<()>;

    /// Runs about ten times a second, between writes: the place for work that is due by the clock.
    fn tick(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether a checkpoint is possible now. While it is not, only the last one is taken.
    fn can_checkpoint(&self) -> bool {
        true
    }

    /// Runs while no `write` does. Success promises that every record taken so far is durable, or
    /// appended to a [`PendingFile`](crate::PendingFile); the input may then be acknowledged.
    /// It is not called again after a failure of the run, which drops the output.
    fn checkpoint(&mut self, _commit: &mut Commit) -> Result<()> {
        Ok(())
    }
}

/// Why a checkpoint is the run's last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The input has ended, or a daemon has drained: finish and publish everything.
    Finished,
    /// A batch was interrupted and will resume: leave files open.
    Interrupted,
}

/// One checkpoint, as an output sees it.
pub struct Commit {
    pub(crate) ending: Option<Ending>,
    pub(crate) state: Option<serde_json::Value>,
}

impl Commit {
    /// Set if no record follows in this run.
    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// Whether everything must be finished and published now.
    pub fn is_final(&self) -> bool {
        self.ending == Some(Ending::Finished)
    }

    /// Saves a value with this checkpoint, for [`Run::saved`] after a restart.
    pub fn save(&mut self, state: &impl Serialize) -> Result<()> {
        self.state = Some(serde_json::to_value(state)?);
        Ok(())
    }
}

/// A batch of records of one source, for an output.
pub struct Records<'a> {
    pub(crate) batch: &'a Batch,
    pub(crate) view: &'a View,
    pub(crate) rows: &'a [u32],
    pub(crate) shard: usize,
    pub(crate) turn: &'a mut Turn,
    /// Whether the turn goes on to further shards of this batch.
    pub(crate) more: bool,
    pub(crate) rejected: &'a mut Vec<(u32, Reason)>,
}

impl<'a> Records<'a> {
    /// How many records there are.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The record at an index.
    #[inline]
    pub fn get(&self, index: usize) -> RecordRef<'a> {
        RecordRef { batch: self.batch, view: self.view, row: self.rows[index] }
    }

    /// The records, in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = RecordRef<'a>> + use<'a> {
        let (batch, view) = (self.batch, self.view);
        self.rows.iter().map(move |&row| RecordRef { batch, view, row })
    }

    /// Where they came from.
    pub fn source(&self) -> &'a Source {
        &self.batch.source
    }

    /// The columns of each whole record.
    pub fn columns(&self) -> &'a [Column] {
        &self.view.columns
    }

    /// Which of the `procs` instances they are for: by the `sharding` field, or else by source.
    pub fn shard(&self) -> usize {
        self.shard
    }

    /// Refuses a record, which goes to the rejects and does not count as written.
    pub fn reject(&mut self, record: RecordRef, reason: impl Into<Reason>) {
        self.rejected.push((record.row, reason.into()));
    }

    /// Runs `work` once the source's earlier batches have run theirs. For the handles of
    /// [`Output::fork`], once in each `write`; what comes before and after runs in parallel.
    pub fn in_order<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.turn.wait();
        let result = work()?;
        if !self.more {
            self.turn.pass();
        }
        Ok(result)
    }
}
