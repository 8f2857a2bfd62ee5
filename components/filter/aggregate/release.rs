//! Emits the groups that are complete, ordered and limited, on all the workers.

use std::collections::BinaryHeap;

use parking_lot::Mutex;
use processor::{Emitter, Field, Reason, Result, Verdict};

use super::key;
use super::part::Part;
use super::report::{Rendered, Report};
use super::state::State;
use super::store::Store;
use super::table::Table;
use super::window::Windows;
use crate::components::expression::list;

/// Up to this `Limit`, rows that cannot reach it are dropped before they are sorted.
const SHORTLIST: usize = 10_000;
/// Rows and ranks are handed on once they are so long.
const HELD: usize = 16 << 10;

/// The groups of the windows that have not ended.
pub struct Open {
    pub store: Store,
    /// The earliest end of one.
    pub due: i64,
}

/// Emits the groups whose windows end after `emitted` and at or before `closing`.
pub fn run(report: &Report, all: Store, emitted: i64, closing: i64, out: &mut Emitter) -> Result<Open> {
    let open = Mutex::new(Open { store: all.sibling(all.table.width()), due: i64::MAX });
    let ranked = Ranked { none: all.for_keys(), idle: Mutex::default() };
    let (ranks, best, rendered) = Default::default();
    let mut share = Share { report: report.clone(), emitted, closing, ranked: &ranked, ranks, best, rendered };
    if let Windows::Sessions { .. } = report.windows {
        // A session may span parts.
        report.windows.join_sessions(all, &mut |key, states| match share.take(key, states, out)? {
            Some(end) => open.lock().keep(key, states, end),
            None => Ok(()),
        })?;
        share.hand_on(out)?;
    } else {
        let open = &open;
        let each = move |part: Part, out: &mut Emitter| {
            // Windows come in order. So a worker that has this lock emits no more, and waits for no other.
            let mut locked = None;
            part.each(|key, states| match share.take(key, states, out)? {
                Some(end) => locked.get_or_insert_with(|| open.lock()).keep(key, states, end),
                None => Ok(()),
            })?;
            drop(locked);
            share.hand_on(out)
        };
        all.drain_parts(|parts| out.emit_parts(parts, each))?;
    }
    emit_ranked(report, ranked.join()?, out)?;
    Ok(open.into_inner())
}

impl Open {
    fn keep(&mut self, key: &[u8], states: &[State], end: i64) -> Result<()> {
        self.due = self.due.min(end);
        self.store.merge(key, states)
    }
}

/// Makes records of a list like [`Rendered::rows`], and empties it.
fn emit(fields: &[Field], rows: &mut Vec<u8>, out: &mut Emitter) -> Result<()> {
    let mut places = Vec::with_capacity(rows.len() / list::HEADER);
    places.extend(list::places(rows));
    out.emit_rows(fields, rows, &places).map(|()| rows.clear())
}

fn emit_ranked(Report { fields, limit, .. }: &Report, ranked: Store, out: &mut Emitter) -> Result<()> {
    let (mut count, mut rows) = (Count::default(), Vec::new());
    let mut each = move |part: Part, out: &mut Emitter| {
        part.each(|rank, _| {
            if count.add(rank) <= *limit {
                rows.extend_from_slice(key::attached(rank));
            }
            if rows.len() >= HELD { emit(fields, &mut rows, out) } else { Ok(()) }
        })?;
        emit(fields, &mut rows, out)
    };
    ranked.drain_parts(|parts| match *limit {
        usize::MAX => out.emit_parts(parts, each),
        // One worker must count them all.
        _ => Iterator::try_for_each(&mut { parts }, |part| each(part?, out)),
    })
}

/// One worker's.
#[derive(Clone)]
struct Share<'a> {
    report: Report,
    emitted: i64,
    closing: i64,
    ranked: &'a Ranked,
    /// A list of the ranks that are not yet there.
    ranks: Vec<u8>,
    /// How many ranks the current window has had, and the best of them.
    best: (Count, BinaryHeap<Vec<u8>>),
    rendered: Rendered,
}

impl Share<'_> {
    /// Takes a group whose key follows those that it has had, or gives the end of its window if that is open.
    #[inline(always)]
    fn take(&mut self, key: &[u8], states: &[State], out: &mut Emitter) -> Result<Option<i64>> {
        let end = self.report.windows.split(key, states).0.end;
        if end <= self.emitted || end > self.closing {
            return Ok((end > self.emitted).then_some(end));
        }
        let (start, mut fault) = (self.rendered.rows.len(), None);
        if self.report.computes() {
            self.report.compute(key, states, &mut self.rendered, &mut fault);
            if self.report.is_ranked() && fault.is_none() && !self.may_reach_limit(key) {
                return Ok(None);
            }
        }
        self.report.render(key, states, &mut self.rendered, &mut fault);
        match fault {
            Some(reason) => self.reject(start, reason, out)?,
            None if self.report.is_ranked() => self.hold(),
            None => {}
        }
        if self.rendered.rows.len() + self.ranks.len() >= HELD {
            self.hand_on(out)?;
        }
        Ok(None)
    }

    /// The last row, which has this start.
    #[cold]
    fn reject(&mut self, start: usize, reason: Reason, out: &mut Emitter) -> Result<()> {
        let row = self.rendered.rows.split_off(start);
        self.hand_on(out)?;
        out.emit(|record| {
            self.report.fields.iter().zip(list::items(&row)).for_each(|(&field, value)| record.set(field, value));
            Verdict::Reject(reason)
        })
    }

    /// Moves the one rendered row to the ranks.
    fn hold(&mut self) {
        let Rendered { rank, rows, .. } = &mut self.rendered;
        key::attach(rank, |rank| rank.extend_from_slice(rows));
        list::push(&mut self.ranks, rank);
        rows.clear();
    }

    /// Completes the computed rank with the key, which settles ties, and tells if it may be among the first.
    fn may_reach_limit(&mut self, key: &[u8]) -> bool {
        self.rendered.rank.extend_from_slice(key);
        let (rank, (count, best), limit) = (&self.rendered.rank, &mut self.best, self.report.limit);
        let count = count.add(rank);
        if self.report.order.is_empty() || limit > SHORTLIST {
            return count <= limit || !self.report.order.is_empty();
        }
        if count == 1 {
            best.clear();
        } else if count > limit {
            if best.peek().is_some_and(|worst| worst < rank) {
                return false;
            }
            best.pop();
        }
        best.push(rank.clone());
        true
    }

    fn hand_on(&mut self, out: &mut Emitter) -> Result<()> {
        if !self.ranks.is_empty() {
            self.ranked.add(&self.ranks)?;
            self.ranks.clear();
        }
        emit(&self.report.fields, &mut self.rendered.rows, out)
    }
}

/// Each rank with its row attached. Sorting by key is what a store does, on disk if need be.
struct Ranked {
    none: Store,
    /// A worker takes one out to add to it, and so holds up no other while that spills.
    idle: Mutex<Vec<Store>>,
}

impl Ranked {
    fn add(&self, ranks: &[u8]) -> Result<()> {
        let idle = self.idle.lock().pop();
        let mut store = idle.unwrap_or_else(|| self.none.clone());
        store.add_keys(ranks).map(|()| self.idle.lock().push(store))
    }

    fn join(self) -> Result<Store> {
        let (mut all, mut tables) = (self.none, Vec::new());
        for Store { table, spills, .. } in self.idle.into_inner() {
            all.adopt(spills)?;
            tables.extend(Some(table).filter(|table| !table.is_empty()));
        }
        if all.spills.is_empty() && tables.iter().map(Table::size).sum::<usize>() <= all.budget {
            tables.iter().try_for_each(|table| all.merge_all(table))?;
        } else {
            all.spill_all(tables)?;
        }
        Ok(all)
    }
}

/// Counts the ranks of one window after another.
#[derive(Clone, Default)]
struct Count {
    window: i64,
    count: usize,
}

impl Count {
    fn add(&mut self, rank: &[u8]) -> usize {
        let window = key::read_time(rank);
        self.count = if std::mem::replace(&mut self.window, window) == window { self.count + 1 } else { 1 };
        self.count
    }
}
