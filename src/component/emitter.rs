//! Making records that were never read, on one worker or on all.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Sorter;
use crate::engine::{Crew, Order, Turn};
use crate::format::Slice;
use crate::record::{Batch, View};
use crate::{Field, Record, Result, Verdict};

/// Sends a batch down the rest of the chain in its turn, and empties it.
pub(crate) type Spill<'a> = &'a mut dyn FnMut(&mut Batch, &mut Sorter, &mut Turn) -> Result<()>;

/// Makes new records outside `process`. Any number can be emitted in bounded memory.
pub struct Emitter<'a> {
    pub(crate) batch: &'a mut Batch,
    pub(crate) view: &'a View,
    pub(crate) sorter: &'a mut Sorter,
    pub(crate) spill: Option<Spill<'a>>,
    /// The other workers, if they stand still.
    pub(crate) crew: Crew<'a>,
}

impl Emitter<'_> {
    /// Emits one record. It starts empty, and `fill` sets its fields and gives its verdict.
    /// The error is that of a later stage, and should be passed on.
    #[inline]
    pub fn emit(&mut self, fill: impl FnOnce(&mut Record) -> Verdict) -> Result<()> {
        let row = self.push_blanks(1).start;
        self.sorter.first_emitted.get_or_insert(row);
        self.sorter.make(self.batch, self.view, row, fill);
        self.spill_if_full()
    }

    /// Emits many records at once, which is faster, and keeps them. `values` has a part of `text` for each of
    /// the `fields` of the first record, then of the second, and so on. Some kilobytes are best.
    ///
    /// # Panics
    /// If there are no fields, the last record lacks a value, or one lies outside the text.
    #[inline]
    pub fn emit_rows(&mut self, fields: &[Field], text: &[u8], values: &[Range<u32>]) -> Result<()> {
        assert!(values.len().is_multiple_of(fields.len()), "each record needs a value for every field");
        let (rows, text) = (self.push_blanks(values.len() / fields.len()), self.batch.store(text));
        for (row, values) in rows.clone().zip(values.chunks_exact(fields.len())) {
            let spans = values.iter().map(|value| text.part(value.start as usize..value.end as usize));
            self.batch.edit_all(row, fields.iter().copied().zip(spans));
        }
        self.sorter.made += rows.len() as u64;
        self.sorter.kept.extend(rows);
        self.spill_if_full()
    }

    #[inline(always)]
    fn push_blanks(&mut self, count: usize) -> Range<u32> {
        // The rows of a slice come first, even if they have not been needed yet.
        Slice::frame(self.batch);
        let (first, last_line) = (self.batch.rows.len() as u32, self.batch.rows.last().map_or(0, |row| row.line));
        let (rows, own_lines) = (first..first + count as u32, self.spill.is_some());
        self.batch.push_blanks(rows.clone().map(|row| if own_lines { row } else { last_line }));
        rows
    }

    #[inline(always)]
    fn spill_if_full(&mut self) -> Result<()> {
        match &mut self.spill {
            Some(spill) if self.batch.rows.len() >= 8192 || self.batch.arena.len() >= 512 << 10 => {
                spill(self.batch, self.sorter, &mut Turn::default())
            }
            _ => Ok(()),
        }
    }

    /// Calls `emit` for each part, and keeps the records in the order of the parts.
    ///
    /// In [`MergeFilter::release`](crate::MergeFilter::release), every worker takes parts, with a clone of
    /// `emit`, and brings their records through the later stages. A few thousand records make a good part.
    pub fn emit_parts<P: Send>(
        &mut self,
        parts: impl Iterator<Item = Result<P>> + Send,
        mut emit: impl FnMut(P, &mut Emitter) -> Result<()> + Clone + Send,
    ) -> Result<()> {
        let mut parts = parts.fuse();
        let first: Vec<_> = parts.by_ref().take(2).collect();
        let (few, mut parts) = (first.len() < 2, first.into_iter().chain(parts));
        let Some(spill) = self.spill.as_mut().filter(|_| !few && !self.crew.is_empty()) else {
            return parts.try_for_each(|part| emit(part?, self));
        };
        spill(self.batch, self.sorter, &mut Turn::default())?;
        let (parts, turns) = (Mutex::new(Some(parts)), Arc::new(Order::default()));
        let (parts, turns, crew) = (&parts, &turns, self.crew);
        crew.share(self, move |out| {
            let mut own = std::iter::from_fn(|| {
                // The turn is taken under the same lock as the part.
                let mut parts = parts.lock();
                Some((parts.as_mut()?.next()?, turns.admit()))
            });
            let done = own.try_for_each(|(part, turn)| out.emit_in_turn(part?, turn, &mut emit));
            done.inspect_err(|_| *parts.lock() = None)
        })
    }

    fn emit_in_turn<P>(
        &mut self,
        part: P,
        mut turn: Turn,
        emit: &mut impl FnMut(P, &mut Emitter) -> Result<()>,
    ) -> Result<()> {
        let Emitter { batch, view, sorter, spill, .. } = self;
        let spill = spill.as_mut().expect("a worker of a crew sends its batches on");
        // A turn serves one batch. A part that fills several sends the first of them with no other part ahead.
        let mut early = |batch: &mut Batch, sorter: &mut Sorter, none: &mut Turn| {
            turn.wait_until_oldest();
            spill(batch, sorter, none)
        };
        emit(part, &mut Emitter { batch, view, sorter, spill: Some(&mut early), crew: Crew::default() })?;
        spill(batch, sorter, &mut turn)
    }
}
