//! Filters: stateless ones, and those whose state merges.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::format::ascend;
use crate::record::{Batch, View};
use crate::{Columnar, Emitter, Journal, Reason, Record, Result, Run, Setup};

/// A named side output of a filter, from [`Setup::tag`]. Outputs read it as `from = "id.tag"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub(crate) usize);

/// What becomes of a record.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// It goes on along the chain.
    Keep,
    /// It is filtered out, and counted under `f`.
    Drop,
    /// It goes to a tag instead of the chain.
    To(Tag),
    /// It goes to the rejects.
    Reject(Reason),
    /// The filter has used it up: it is in the filter's state, or emitted records stand for it.
    Absorb,
}

impl Verdict {
    /// `Keep` if true, `Drop` if not.
    #[inline]
    pub fn keep_if(keep: bool) -> Verdict {
        if keep { Verdict::Keep } else { Verdict::Drop }
    }

    /// `Reject`, from any text.
    pub fn reject(reason: impl Into<Reason>) -> Verdict {
        Verdict::Reject(reason.into())
    }
}

/// What becomes of the records of a batch, after [`Filter::process_columns`].
#[derive(Debug, PartialEq)]
pub enum Verdicts {
    /// Those with these indexes, which ascend, go on along the chain. The others are dropped.
    Keep(Vec<u32>),
    /// The filter has used them all up.
    Absorb,
}

/// A step of the chain that any worker can apply to any batch.
///
/// The engine calls `build`, then `start`, then clones the filter once for each worker; tables
/// that the clones share belong behind an `Arc`. What a clone holds is not checkpointed: it must
/// emit it in `drain`, or be a [`MergeFilter`] or [`KeyedFilter`](crate::KeyedFilter).
/// An error from a hook, or a panic, fails the run under the filter's name.
pub trait Filter: Clone + Send + 'static {
    /// The `name` that topologies use.
    const NAME: &str;
    /// `[filter.config]`.
    type Config: DeserializeOwned + JsonSchema;

    /// Checks the config and resolves its fields. It must not touch files or the network.
    fn build(config: Self::Config, setup: &mut Setup) -> Result<Self>;

    /// Runs once before any record: the place to load side inputs.
    fn start(&mut self, _run: &Run) -> Result<()> {
        Ok(())
    }

    /// Runs before each batch: the place to pick up a refreshed side input.
    fn begin_batch(&mut self) -> Result<()> {
        Ok(())
    }

    /// With a finite input in Parquet, is offered each batch a column at a time, unless a filter has edited it.
    /// It must decide as `process` would. After `None`, which must leave no trace, the records go there.
    fn process_columns(&mut self, _batch: &Columnar) -> Result<Option<Verdicts>> {
        Ok(None)
    }

    /// Reads or edits one record and says what becomes of it.
    fn process(&mut self, record: &mut Record) -> Verdict;

    /// Runs after each batch. What it emits joins that batch, unless the filter is [single](Setup::single).
    fn end_batch(&mut self, _out: &mut Emitter) -> Result<()> {
        Ok(())
    }

    /// Runs on each clone before every checkpoint, the last included, to emit what it holds back.
    fn drain(&mut self, _out: &mut Emitter) -> Result<()> {
        Ok(())
    }

    /// Runs on each clone when the input has ended, after `drain`.
    fn finish(&mut self, _out: &mut Emitter) -> Result<()> {
        Ok(())
    }
}

/// A filter whose workers each gather a part of one result.
///
/// One more clone, the *whole*, sees no record. At each checkpoint, while the workers stand still,
/// the engine merges every part into it, lets it release what is complete, and saves it.
pub trait MergeFilter: Filter {
    /// Takes all that `part` has gathered since the last call, and leaves it empty.
    fn merge(&mut self, part: &mut Self) -> Result<()>;

    /// Emits the results that are complete at `watermark` (Unix microseconds). It is `i64::MAX`
    /// when the input has ended, and `i64::MIN` before that with a finite input.
    fn release(&mut self, watermark: i64, out: &mut Emitter) -> Result<()>;

    /// Appends what has changed since the last call. The entries are durable with the checkpoint.
    fn save(&mut self, journal: &mut Journal) -> Result<()>;

    /// Takes back one saved entry. After a restart it gets them all, oldest first.
    fn load(&mut self, entry: &[u8]) -> Result<()>;
}

/// Where the verdicts of one filter on one batch have sent its rows.
#[derive(Default)]
pub(crate) struct Sorter {
    pub kept: Vec<u32>,
    pub tagged: Vec<Vec<u32>>,
    pub rejected: Vec<(u32, Reason)>,
    pub dropped: u64,
    pub absorbed: u64,
    pub made: u64,
    /// From this row on, they come from an [`Emitter`](crate::Emitter).
    pub first_emitted: Option<u32>,
    /// The latest event time that the filter reported.
    pub latest: i64,
    pub watermark: i64,
}

impl Sorter {
    pub fn reset(&mut self, tags: usize, watermark: i64) {
        self.kept.clear();
        self.tagged.resize_with(tags, Vec::new);
        self.tagged.iter_mut().for_each(Vec::clear);
        self.rejected.clear();
        self.first_emitted = None;
        (self.dropped, self.absorbed, self.made) = (0, 0, 0);
        (self.latest, self.watermark) = (i64::MIN, watermark);
    }

    /// Shows a row to a filter and files it under the verdict.
    #[inline]
    pub fn judge(&mut self, batch: &mut Batch, view: &View, row: u32, process: impl FnOnce(&mut Record) -> Verdict) {
        match process(&mut Record { batch, view, sorter: self, row }) {
            Verdict::Keep => self.kept.push(row),
            Verdict::Drop => self.dropped += 1,
            Verdict::To(tag) => self.tagged[tag.0].push(row),
            Verdict::Reject(reason) => self.rejected.push((row, reason)),
            Verdict::Absorb => self.absorbed += 1,
        }
    }

    /// Files rows under the verdicts on them all.
    pub fn judge_all(&mut self, rows: &[u32], verdicts: Verdicts) {
        match verdicts {
            Verdicts::Absorb => self.absorbed += rows.len() as u64,
            Verdicts::Keep(kept) => {
                assert!(ascend(&kept), "the indexes of the records to keep must ascend");
                self.kept.extend(kept.iter().map(|&at| rows[at as usize]));
                self.dropped += (rows.len() - kept.len()) as u64;
            }
        }
    }

    #[inline]
    pub fn make(&mut self, batch: &mut Batch, view: &View, row: u32, fill: impl FnOnce(&mut Record) -> Verdict) {
        self.made += 1;
        self.judge(batch, view, row, fill);
    }
}
