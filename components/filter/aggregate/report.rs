//! Turns finished groups into records, ordered and limited.

use std::collections::BinaryHeap;

use processor::{Field, Reason, Result};
use smallvec::SmallVec;

use super::key;
use super::measure::Measure;
use super::relay::Relay;
use super::state::State;
use super::store::Store;
use super::window::Windows;
use crate::components::expression::syntax::Direction;
use crate::components::expression::{Expression, Row, Type, Value, list};

/// The first slots of a group. Its keys follow, then the results of its measures.
pub const WINDOW_SLOTS: [&str; 2] = ["window_start", "window_end"];
/// Up to this `Limit`, rows that cannot reach it are dropped before they are sorted.
const SHORTLIST: usize = 10_000;

/// How groups become records.
#[derive(Clone)]
pub struct Report {
    pub windows: Windows,
    pub keys: Vec<Type>,
    pub measures: Vec<Measure>,
    /// An expression over the slots for each field.
    pub columns: Vec<Expression>,
    pub fields: Vec<Field>,
    pub order: Vec<(Expression, Direction)>,
    pub limit: usize,
    /// Whether the order and the limit apply within each window.
    pub per_window: bool,
    pub mark: u8,
}

/// The records of one release, while they are made.
pub struct Release<'a> {
    report: &'a mut Report,
    out: &'a mut Relay,
    /// Each rank with its row attached. Sorting by key is what a store does, on disk if need be.
    sorted: Store,
    /// The best ranks so far of the current window.
    shortlist: BinaryHeap<Vec<u8>>,
    quota: Quota,
    buffers: Vec<Vec<u8>>,
    rank: Vec<u8>,
    row: Vec<u8>,
    /// That of the last row's window.
    start: Option<i64>,
}

/// Counts the rows of a window against the limit.
#[derive(Default)]
struct Quota {
    window: i64,
    used: usize,
}

impl Quota {
    fn take(&mut self, window: i64, limit: usize) -> bool {
        self.used = if window == self.window { self.used + 1 } else { 1 };
        self.window = window;
        self.used <= limit
    }
}

impl<'a> Release<'a> {
    pub fn new(report: &'a mut Report, sorted: Store, out: &'a mut Relay) -> Self {
        let buffers = vec![Vec::new(); report.keys.len() + report.measures.len()];
        let (shortlist, quota, rank, row) = Default::default();
        Release { report, out, sorted, shortlist, quota, buffers, rank, row, start: None }
    }

    /// Takes a group. They must come in the order of their keys.
    pub fn add(&mut self, key: &[u8], states: &[State]) -> Result<()> {
        let (window, fault) = self.render(key, states);
        let Report { order, limit, .. } = &*self.report;
        if fault.is_some() {
            return self.out.emit(&self.row, fault);
        }
        if order.is_empty() {
            return if self.quota.take(window, *limit) { self.out.emit(&self.row, None) } else { Ok(()) };
        }
        self.rank.extend_from_slice(key);
        if *limit <= SHORTLIST {
            if self.shortlist.peek().is_some_and(|worst| key::read_time(worst) != window) {
                self.shortlist.clear();
            }
            if self.shortlist.len() == *limit {
                if self.shortlist.peek().is_some_and(|worst| *worst < self.rank) {
                    return Ok(());
                }
                self.shortlist.pop();
            }
            self.shortlist.push(self.rank.clone());
        }
        key::attach(&mut self.rank, |rank| rank.extend_from_slice(&self.row));
        self.sorted.merge(&self.rank, &[])
    }

    /// Emits the rows that waited to be ordered.
    pub fn finish(mut self) -> Result<()> {
        self.sorted.drain(&mut |rank, _| match self.quota.take(key::read_time(rank), self.report.limit) {
            true => self.out.emit(key::attached(rank), None),
            false => Ok(()),
        })
    }

    /// Fills `row` and `rank`. Returns the window that the limit counts in, and the first fault.
    fn render(&mut self, key: &[u8], states: &[State]) -> (i64, Option<Reason>) {
        let report = &mut *self.report;
        let (window, mut by) = report.windows.split(key, states);
        let mut fault = None;
        let mut slots = SmallVec::<[Value; 24]>::new();
        slots.extend([window.start, window.end].map(Value::Timestamp));
        let (key_buffers, buffers) = self.buffers.split_at_mut(report.keys.len());
        slots.extend(report.keys.iter().zip(key_buffers).map(|(&kind, buffer)| key::read(kind, &mut by, buffer)));
        for ((measure, state), buffer) in report.measures.iter().zip(states).zip(buffers) {
            slots.push(measure.result(state, buffer).unwrap_or_else(|why| noted(&mut fault, why)));
        }
        let slots = Row::Slots(&slots);
        // The first column is the window's start, whose text the last row mostly has.
        let same = report.windows != Windows::Global && self.start.replace(window.start) == Some(window.start);
        let kept = list::items(&self.row).next().filter(|_| same).map_or(0, list::size);
        self.row.truncate(kept);
        for column in &mut report.columns[usize::from(same)..] {
            let value = column.evaluate(&slots).unwrap_or_else(|why| noted(&mut fault, why));
            list::push_with(&mut self.row, |row| value.write(report.mark, row));
        }
        let window = if report.per_window { window.start } else { 0 };
        self.rank.clear();
        self.rank.extend_from_slice(&key::time(window));
        for (by, direction) in &mut report.order {
            key::write_directed(
                &by.evaluate(&slots).unwrap_or_else(|why| noted(&mut fault, why)),
                *direction,
                &mut self.rank,
            );
        }
        (window, fault)
    }
}

/// Keeps the first fault, and lets the rest of the row be computed.
fn noted<'a>(fault: &mut Option<Reason>, why: impl Into<Reason>) -> Value<'a> {
    fault.get_or_insert(why.into());
    Value::Null
}
