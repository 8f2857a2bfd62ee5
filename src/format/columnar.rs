//! A batch that is stored by column, as a filter sees it before it is made into records.

use super::slice::{Rows, Slice, Unreadable};
use super::texts::{Cell, Texts};
use crate::record::Batch;
use crate::{Field, Result};

/// The records that are offered to [`Filter::process_columns`](crate::Filter::process_columns).
///
/// Each method gives one field of every record, in order, and agrees with the field's text.
/// An error means that the source cannot be read, and should be passed on.
pub struct Columnar<'a> {
    slice: &'a Slice,
    batch: &'a Batch,
    rows: Rows,
}

/// The values that codes stand for. A code has the same value in all batches with an equal dictionary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dictionary {
    pub(super) id: u64,
    pub(super) codes: usize,
}

impl Dictionary {
    /// Every code is below this.
    pub fn codes(self) -> usize {
        self.codes
    }
}

/// Exact numbers, each `units` × 10<sup>−`scale`</sup>.
#[derive(Clone, Debug, Default)]
pub struct Numbers {
    /// Their digits.
    pub units: Vec<i64>,
    /// How many of each one's digits follow the point, which is at most 18, or else [`Numbers::EMPTY`].
    pub scales: Vec<u8>,
}

impl Numbers {
    /// The scale of an empty field.
    pub const EMPTY: u8 = u8::MAX;

    /// Makes both lists so long.
    pub fn resize(&mut self, count: usize) {
        self.units.resize(count, 0);
        self.scales.resize(count, Numbers::EMPTY);
    }
}

/// One field's text in some records.
pub struct FieldTexts(Texts);

impl FieldTexts {
    /// That of one record.
    #[inline]
    pub fn get(&self, at: usize) -> &[u8] {
        self.0.get(self.0.cells[at])
    }

    /// As [`RecordRef::padded`](crate::RecordRef::padded).
    #[inline]
    pub fn padded<const N: usize>(&self, at: usize) -> Option<(&[u8; N], usize)> {
        let cell = self.0.cells[at];
        Some((self.0.text[cell.start()..].first_chunk()?, cell.len()))
    }
}

/// What a column's numbers are wanted as.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Number,
    Time,
    Float,
}

impl<'a> Columnar<'a> {
    /// `None` unless these rows of the batch are still as they were stored.
    pub(crate) fn new(batch: &'a Batch, wanted: &[u32]) -> Option<Columnar<'a>> {
        let slice = batch.slice.as_ref().filter(|slice| batch.rows.len() <= slice.count() && !wanted.is_empty())?;
        let as_stored = |&at: &u32| !batch.rows[at as usize].touched && !batch.rows[at as usize].detached;
        (batch.rows.is_empty() || ascend(wanted) && wanted.iter().all(as_stored)).then_some(())?;
        let all = slice.stored_rows();
        let live = (wanted.len() < all.len()).then(|| wanted.iter().map(|at| all.start as u32 + at).collect());
        Some(Columnar { slice, batch, rows: Rows { all, live } })
    }

    /// How many records there are.
    #[expect(clippy::len_without_is_empty, reason = "there is always one")]
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Each record's [position](crate::RecordRef::position).
    pub fn positions(&self) -> impl Iterator<Item = (u64, u64)> {
        let (Rows { all, live }, lines) = (&self.rows, self.slice.lines());
        let index = move |at: usize| live.as_ref().map_or(at, |live| live[at] as usize - all.start);
        let (source, first) = (self.batch.source.number, self.batch.first_line);
        (0..self.len()).map(move |at| (source, first + u64::from(lines[index(at)])))
    }

    /// `None` if the source lacks the field.
    fn read<T>(&self, field: Field, read: impl FnOnce(usize) -> Result<T>) -> Result<Option<T>> {
        self.batch.layout.column_of(field).map(read).transpose().map_err(Unreadable::error)
    }

    /// Fills `out` with a code for each value, if the field is stored with a dictionary.
    pub fn codes(&self, field: Field, out: &mut Vec<u32>) -> Result<Option<Dictionary>> {
        Ok(self.read(field, |column| Ok(self.slice.load(column)?.codes(&self.rows, out)))?.flatten())
    }

    /// Fills `out`, and returns true, if the values are stored as numbers and fit.
    pub fn numbers(&self, field: Field, out: &mut Numbers) -> Result<bool> {
        self.in_unit(field, Unit::Number, out)
    }

    /// The same for dates and times of the years 1 to 9999, as whole Unix microseconds. No zone means UTC.
    pub fn times(&self, field: Field, out: &mut Numbers) -> Result<bool> {
        self.in_unit(field, Unit::Time, out)
    }

    /// The same for finite doubles, with the bits of each as its units. Zero has no sign.
    pub fn floats(&self, field: Field, out: &mut Numbers) -> Result<bool> {
        self.in_unit(field, Unit::Float, out)
    }

    fn in_unit(&self, field: Field, unit: Unit, out: &mut Numbers) -> Result<bool> {
        Ok(self.read(field, |column| Ok(self.slice.load(column)?.numbers(&self.rows, unit, out)))? == Some(true))
    }

    /// The values as text.
    pub fn texts(&self, field: Field) -> Result<FieldTexts> {
        let mut texts = Texts::default();
        self.read(field, |column| self.slice.write_rows(column, &self.rows, &mut texts))?;
        texts.cells.resize(self.len(), Cell::default());
        Ok(FieldTexts(texts))
    }

    /// The records with these indexes, if there are any.
    ///
    /// # Panics
    /// If the indexes do not ascend, or one is too large.
    pub fn select(&self, indexes: &[u32]) -> Option<Columnar<'a>> {
        let Rows { all, live } = &self.rows;
        assert!(
            (*indexes.last()? as usize) < self.len() && ascend(indexes),
            "the indexes must ascend within the batch"
        );
        let row = |&at: &u32| live.as_ref().map_or(all.start as u32 + at, |live| live[at as usize]);
        Some(Columnar { rows: Rows { all: all.clone(), live: Some(indexes.iter().map(row).collect()) }, ..*self })
    }
}

/// Whether each is above the one before.
pub(crate) fn ascend(indexes: &[u32]) -> bool {
    indexes.iter().zip(indexes.iter().skip(1)).fold(true, |all, (one, next)| all & (one < next))
}
