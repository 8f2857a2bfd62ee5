//! `GROUP BY`, over the whole input or in windows.
//!
//! Each worker gathers groups in its own [`Store`], from records or from columns. At a checkpoint the
//! whole takes them over and, if a window has ended, walks all its groups in key order: it emits those
//! that are complete and keeps the rest.

mod call;
mod common;
mod distinct;
mod gather;
mod intrinsics;
mod key;
mod key_set;
mod measure;
mod merge;
mod part;
mod pending;
mod plan;
mod release;
mod report;
mod saved;
mod sketch;
mod spill;
mod state;
mod store;
mod stored;
mod sum;
mod table;
mod tally;
mod window;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use processor::config::{Offset, Period, Sql};
use processor::{Columnar, Emitter, Filter, Journal, MergeFilter, Record, Result, Run, Setup, Verdict, Verdicts};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::components::expression::Patience;
use crate::components::expression::convert::DAY;
use gather::{Columns, Gatherer, Horizon};
use report::Report;
use saved::Saved;
use store::Store;
use table::Table;
use window::Windows;

/// Groups records and emits one for each group, as SQL's `GROUP BY` does.
///
/// The result has `window_start` if there are windows, then the `By` fields, then the `Values`. It
/// comes in that order too, and is the same however many workers there are. Groups that outgrow
/// `buffer_memory` spill to the state folder. docs/windows.md describes the functions and windows.
///
/// ```toml
/// Window = "30m"
/// Time = "ts"
/// By = ["campaign"]
/// Values = ["count(*) AS n", "sum(price) AS total", "arg_max(bidder, price) AS winner"]
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// What to group by: fields, or expressions followed by `AS` and a name. With none, all records are one group.
    #[serde(default)]
    by: Vec<Sql>,
    /// What to compute for each group: expressions over aggregate functions, each followed by `AS` and a name.
    #[serde(default)]
    values: Vec<Sql>,
    /// The length of fixed windows, which are counted from 1970-01-01 in UTC.
    window: Option<Period>,
    /// How far apart windows start, if they are to overlap.
    slide: Option<Period>,
    /// Makes sessions instead of fixed windows: a group's session ends after this long without a record.
    gap: Option<Period>,
    /// Each record's time, for windows: a field or an expression.
    time: Option<Sql>,
    /// With an endless input, how long in event time a window waits for stragglers. Later ones are rejects.
    #[serde(default)]
    lateness: Offset,
    /// The order of the result, as in `["n DESC", "word"]`. With `Limit` or an endless input, within each window.
    #[serde(default)]
    order_by: Vec<Sql>,
    /// The most records to emit, for each fixed window or else in all.
    limit: Option<NonZeroUsize>,
    /// Allows `--partition`: each process emits the results of its share, for a second `Aggregate` to merge.
    #[serde(default)]
    partial: bool,
}

impl Config {
    fn check(&self, setup: &mut Setup) {
        let ranked = if self.limit.is_some() { "Limit" } else { "OrderBy" };
        let mistakes = [
            (self.by.is_empty() && self.values.is_empty(), "Values", "set it, or By, or both"),
            (self.lateness.0.is_negative(), "Lateness", "it cannot be negative"),
            (
                self.gap.is_some() && setup.is_endless() && (self.limit.is_some() || !self.order_by.is_empty()),
                ranked,
                "with an endless input each session is emitted as it ends, so they cannot be ranked; use Window",
            ),
            (
                setup.partition().is_some() && !self.partial,
                "Partial",
                "under --partition this process sees only its share of the records; set Partial = true, and merge \
                 the results with a second Aggregate",
            ),
            (
                self.partial && self.limit.is_some(),
                "Limit",
                "with Partial it would cut groups that other partitions add to; move it to the second stage",
            ),
            (
                self.partial && self.gap.is_some(),
                "Gap",
                "with Partial a session would be split among partitions; find sessions in one process",
            ),
        ];
        for (_, key, message) in mistakes.into_iter().filter(|(made, ..)| *made) {
            setup.mistake(key, message);
        }
    }
}

#[derive(Clone)]
pub struct Aggregate {
    windows: Windows,
    lateness: i64,
    endless: bool,
    gatherer: Gatherer,
    columns: Option<Columns>,
    patience: Patience,
    /// Where records go first if windows overlap.
    panes: Table,
    store: Store,
    /// The workers' tables that the whole is about to spill.
    large: Vec<Table>,
    /// Windows that end at or before this have been emitted. The whole writes it and the workers read it.
    closed: Arc<AtomicI64>,
    report: Report,
    saved: Saved,
}

impl Filter for Aggregate {
    const NAME: &str = "Aggregate";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        config.check(setup);
        let windows = Windows::new(&config, setup);
        let (gatherer, report) = plan::plan(&config, windows, setup);
        Ok(Aggregate {
            windows,
            lateness: config.lateness.0.as_micros() as i64,
            endless: setup.is_endless(),
            panes: Table::new(gatherer.width()),
            store: Store::new(gatherer.width()),
            large: Vec::new(),
            closed: Arc::new(AtomicI64::new(i64::MIN)),
            saved: Saved::default(),
            columns: Columns::new(&gatherer),
            patience: Patience::default(),
            gatherer,
            report,
        })
    }

    fn start(&mut self, run: &Run) -> Result<()> {
        self.store.start(run);
        Ok(())
    }

    fn begin_batch(&mut self) -> Result<()> {
        let latest = if self.endless { jiff::Timestamp::now().as_microsecond() + DAY } else { i64::MAX };
        self.gatherer.begin_batch(Horizon { closed: self.closed.load(Relaxed), latest });
        Ok(())
    }

    fn process_columns(&mut self, batch: &Columnar) -> Result<Option<Verdicts>> {
        let Some(columns) = &mut self.columns else { return Ok(None) };
        let table = if self.windows.overlap() { &mut self.panes } else { &mut self.store.table };
        self.patience.attempt(|| Ok(columns.absorb(batch, &mut self.gatherer, table)?.then_some(Verdicts::Absorb)))
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        let table = if self.windows.overlap() { &mut self.panes } else { &mut self.store.table };
        match self.gatherer.add(record.read(), table) {
            Ok(time) => {
                record.set_event_time(time);
                Verdict::Absorb
            }
            Err(reason) => Verdict::Reject(reason),
        }
    }

    fn end_batch(&mut self, _: &mut Emitter) -> Result<()> {
        self.gatherer.flush(if self.windows.overlap() { &mut self.panes } else { &mut self.store.table });
        if self.panes.size() > self.store.budget / 4 {
            self.windows.spread(&mut self.panes, &mut self.store)?;
        }
        self.store.spill_above(self.store.budget)
    }
}

impl MergeFilter for Aggregate {
    fn merge(&mut self, part: &mut Self) -> Result<()> {
        part.windows.spread(&mut part.panes, &mut part.store)?;
        self.saved.current &= part.store.spills.is_empty();
        self.store.adopt(part.store.spills.drain(..))?;
        let table = part.store.table.take();
        if !self.store.spills.is_empty() && table.size() > self.store.budget / 4 {
            // It would soon spill here too, after being hashed and journalled for nothing.
            self.large.push(table);
        } else if self.store.table.is_empty() && !self.saved.current {
            self.store.table = table;
        } else {
            self.store.merge_all(&table)?;
            // A whole that is over its budget will spill, and then be saved afresh.
            self.saved.current &= self.store.table.size() <= self.store.budget;
            if self.saved.current { self.saved.changes.push(table) } else { table.discard() }
        }
        self.gatherer.due = self.gatherer.due.min(std::mem::replace(&mut part.gatherer.due, i64::MAX));
        Ok(())
    }

    fn release(&mut self, watermark: i64, out: &mut Emitter) -> Result<()> {
        self.store.spill_all(std::mem::take(&mut self.large))?;
        if watermark < i64::MAX {
            // The workers will fill their shares again.
            self.store.spill_above(self.store.budget)?;
        }
        let closing = if watermark == i64::MAX { watermark } else { watermark.saturating_sub(self.lateness) };
        let emitted = self.closed.fetch_max(closing, Relaxed);
        if closing <= emitted || closing < self.gatherer.due {
            return Ok(());
        }
        // As in SQL, a total over no records is still a row.
        if self.windows == Windows::Global && self.report.keys.is_empty() {
            self.store.table.find(&[]);
        }
        let empty = self.store.sibling(self.gatherer.width());
        let open = release::run(&self.report, std::mem::replace(&mut self.store, empty), emitted, closing, out)?;
        (self.store, self.gatherer.due) = (open.store, open.due);
        Ok(())
    }

    fn save(&mut self, journal: &mut Journal) -> Result<()> {
        // A reload saves before it releases.
        self.store.spill_all(std::mem::take(&mut self.large))?;
        self.saved.save(&mut self.store, self.closed.load(Relaxed), journal)
    }

    fn load(&mut self, entry: &[u8]) -> Result<()> {
        let mut closed = i64::MIN;
        self.saved.load(entry, &mut self.store, &mut closed)?;
        self.closed.fetch_max(closed, Relaxed);
        self.gatherer.due = i64::MIN;
        Ok(())
    }
}
