//! The three kinds of filter behind one interface, called once a batch.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::anyhow;

use super::Turn;
use crate::component::Sorter;
use crate::record::{Batch, View};
use crate::{Columnar, Emitter, Filter, Journal, MergeFilter, Result, Run, Verdicts};

/// Calls into a component, and makes an error of a panic.
pub(crate) fn guard<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let panic = match panic.downcast::<crate::format::Unreadable>() {
            Ok(unreadable) => return Err(anyhow!(*unreadable)),
            Err(panic) => panic,
        };
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(anyhow!("it panicked: {}", message.unwrap_or("no message")))
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nature {
    Stateless,
    Merging,
    Keyed,
}

/// One batch at one filter.
pub(crate) struct Pass<'a> {
    pub batch: &'a mut Batch,
    pub view: &'a View,
    pub rows: &'a [u32],
    pub sorter: &'a mut Sorter,
    pub turn: &'a mut Turn,
}

/// The original is the *whole*, and each worker's copy is a *part*.
pub(crate) trait AnyFilter: Any + Send {
    fn nature(&self) -> Nature;
    fn start(&mut self, run: &Run) -> Result<()>;
    fn fork(&self) -> Box<dyn AnyFilter>;

    /// Before each batch. With verdicts on the columns, it needs no `process`.
    fn begin_batch(&mut self, _columns: Option<Columnar>) -> Result<Option<Verdicts>> {
        Ok(None)
    }

    fn process(&mut self, pass: Pass) -> Result<()>;

    /// After each batch.
    fn end_batch(&mut self, _out: &mut Emitter) -> Result<()> {
        Ok(())
    }

    /// On each part, at a checkpoint.
    fn drain(&mut self, _ended: bool, _out: &mut Emitter) -> Result<()> {
        Ok(())
    }

    /// The rest is on the whole, at a checkpoint and in this order.
    fn merge(&mut self, _part: &mut dyn AnyFilter) -> Result<()> {
        Ok(())
    }

    fn release(&mut self, _watermark: i64, _out: &mut Emitter) -> Result<()> {
        Ok(())
    }

    fn save(&mut self, _journal: &mut Journal) -> Result<()> {
        Ok(())
    }

    fn load(&mut self, _entry: &[u8]) -> Result<()> {
        Ok(())
    }
}

fn begin_batch<F: Filter>(filter: &mut F, columns: Option<Columnar>) -> Result<Option<Verdicts>> {
    filter.begin_batch()?;
    columns.map_or(Ok(None), |columns| filter.process_columns(&columns))
}

/// The loop is compiled for each filter type, so a user's filter is inlined as a built-in is.
fn process<F: Filter>(filter: &mut F, Pass { batch, view, rows, sorter, .. }: Pass) -> Result<()> {
    for &row in rows {
        sorter.judge(batch, view, row, |record| filter.process(record));
    }
    Ok(())
}

fn drain<F: Filter>(filter: &mut F, ended: bool, out: &mut Emitter) -> Result<()> {
    filter.drain(out)?;
    if ended { filter.finish(out) } else { Ok(()) }
}

pub(crate) struct Stateless<F>(pub F);

impl<F: Filter> AnyFilter for Stateless<F> {
    fn nature(&self) -> Nature {
        Nature::Stateless
    }

    fn start(&mut self, run: &Run) -> Result<()> {
        self.0.start(run)
    }

    fn fork(&self) -> Box<dyn AnyFilter> {
        Box::new(Stateless(self.0.clone()))
    }

    fn begin_batch(&mut self, columns: Option<Columnar>) -> Result<Option<Verdicts>> {
        begin_batch(&mut self.0, columns)
    }

    fn process(&mut self, pass: Pass) -> Result<()> {
        process(&mut self.0, pass)
    }

    fn end_batch(&mut self, out: &mut Emitter) -> Result<()> {
        self.0.end_batch(out)
    }

    fn drain(&mut self, ended: bool, out: &mut Emitter) -> Result<()> {
        drain(&mut self.0, ended, out)
    }
}

pub(crate) struct Merging<F>(pub F);

impl<F: MergeFilter> AnyFilter for Merging<F> {
    fn nature(&self) -> Nature {
        Nature::Merging
    }

    fn start(&mut self, run: &Run) -> Result<()> {
        self.0.start(run)
    }

    fn fork(&self) -> Box<dyn AnyFilter> {
        Box::new(Merging(self.0.clone()))
    }

    fn begin_batch(&mut self, columns: Option<Columnar>) -> Result<Option<Verdicts>> {
        begin_batch(&mut self.0, columns)
    }

    fn process(&mut self, pass: Pass) -> Result<()> {
        process(&mut self.0, pass)
    }

    fn end_batch(&mut self, out: &mut Emitter) -> Result<()> {
        self.0.end_batch(out)
    }

    fn drain(&mut self, ended: bool, out: &mut Emitter) -> Result<()> {
        drain(&mut self.0, ended, out)
    }

    fn merge(&mut self, part: &mut dyn AnyFilter) -> Result<()> {
        let part: &mut Self = (part as &mut dyn Any).downcast_mut().expect("a part is a fork of its whole");
        self.0.merge(&mut part.0)
    }

    fn release(&mut self, watermark: i64, out: &mut Emitter) -> Result<()> {
        self.0.release(watermark, out)
    }

    fn save(&mut self, journal: &mut Journal) -> Result<()> {
        self.0.save(journal)
    }

    fn load(&mut self, entry: &[u8]) -> Result<()> {
        self.0.load(entry)
    }
}
