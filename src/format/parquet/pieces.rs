//! Some rows of a flat column as its pages hold them. A value becomes text only if its row is wanted.

use std::sync::Arc;

use super::buffer::Buffer;
use super::numbers;
use super::plain::{Plain, each};
use crate::format::columnar::{Dictionary, Numbers, Unit};
use crate::format::slice::{Loaded, Rows};
use crate::format::texts::{Kind, Texts};

/// How many rows become text between two looks at how much that is.
const STEP: usize = 256;

/// One for each page that holds some of the rows.
pub(super) struct Pieces(pub Vec<Piece>);

pub(super) struct Piece {
    /// How many rows the earlier pieces have.
    pub first: usize,
    pub values: Arc<Plain>,
    /// Whether the values are a dictionary.
    pub shared: bool,
    /// For each row, the index of its value, or `NULL`.
    pub indexes: Buffer<u32>,
}

impl Piece {
    /// Appends the values with these indexes.
    pub fn write(&self, mut indexes: &[u32], out: &mut Texts) {
        if !self.shared {
            return self.values.write(indexes, out);
        }
        // A dictionary's values are copied one by one until that has cost as much as all of them would.
        let size = self.values.size();
        let (limit, step) = (out.text.len() + size, ((64 << 20) / size.max(1)).clamp(1, STEP));
        let small = size <= indexes.len() * 16;
        while !small && out.text.len() < limit && !indexes.is_empty() {
            let some;
            (some, indexes) = indexes.split_at(step.min(indexes.len()));
            self.values.write(some, out);
        }
        if !indexes.is_empty() {
            let Texts { text, cells } = self.values.texts();
            let (base, cells) = (out.store(text, Kind::Bare).start(), &cells[..]);
            each(indexes, out, |index, _| cells[index].moved(base));
        }
    }

    fn end(&self) -> usize {
        self.first + self.indexes.len()
    }

    /// The indexes of those of `rows` that it holds.
    fn pick(&self, rows: &[u32]) -> Buffer<u32> {
        let [start, end] = [self.first, self.end()].map(|edge| rows.partition_point(|&row| (row as usize) < edge));
        let indexes = &self.indexes[..];
        Buffer::of(rows[start..end].iter().map(|&row| indexes[row as usize - self.first]))
    }
}

impl Pieces {
    /// Lets go of all but these rows, which ascend.
    pub fn keep(&mut self, rows: &[u32]) {
        let mut count = 0;
        self.0.retain_mut(|piece| {
            (piece.indexes, piece.first) = (piece.pick(rows), count);
            count = piece.end();
            !piece.indexes.is_empty()
        });
    }

    /// The pieces that hold some of these rows, each with their indexes.
    fn within(&self, rows: &Rows) -> impl Iterator<Item = (&Piece, &[u32])> {
        let (start, end) = (rows.all.start, rows.all.end);
        let later = self.0[self.0.partition_point(|piece| piece.end() <= start)..].iter();
        later.take_while(move |piece| piece.first < end).map(move |piece| {
            (piece, &piece.indexes[start.saturating_sub(piece.first)..end.min(piece.end()) - piece.first])
        })
    }

    /// Visits those pieces with the indexes of the live rows, until `visit` gives `None`.
    fn visit(&self, rows: &Rows, mut visit: impl FnMut(&Piece, &[u32]) -> Option<()>) -> Option<()> {
        self.within(rows).try_for_each(|(piece, indexes)| match &rows.live {
            None => visit(piece, indexes),
            Some(live) => visit(piece, &piece.pick(live)),
        })
    }
}

impl Loaded for Pieces {
    fn size(&self, rows: &Rows) -> usize {
        self.within(rows).map(|(piece, own)| own.len() * piece.values.size() / piece.values.len().max(1)).sum()
    }

    fn write(&self, rows: &Rows, out: &mut Texts) {
        self.visit(rows, |piece, indexes| {
            piece.write(indexes, out);
            Some(())
        });
    }

    fn codes(&self, rows: &Rows, out: &mut Vec<u32>) -> Option<Dictionary> {
        let values = &self.within(rows).next()?.0.values;
        out.clear();
        // NULL gets the code after the last entry's.
        let null = values.len() as u32;
        self.visit(rows, |piece, indexes| {
            piece.shared.then(|| out.extend(indexes.iter().map(|&index| index.min(null))))
        })?;
        Some(Dictionary { id: values.id, codes: values.len() + 1 })
    }

    fn numbers(&self, rows: &Rows, unit: Unit, out: &mut Numbers) -> bool {
        out.resize(rows.len());
        let (mut units, mut scales) = (&mut out.units[..], &mut out.scales[..]);
        let read = self.visit(rows, |piece, indexes| {
            let (units, scales) = (units.split_off_mut(..indexes.len())?, scales.split_off_mut(..indexes.len())?);
            numbers::read(&piece.values, indexes, unit, units, scales)
        });
        read.is_some()
    }
}
