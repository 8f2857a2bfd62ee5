//! The record in a filter's hands.

use super::{Sorter, Verdict};
use crate::record::{Batch, Field, RecordRef, Span, View};

/// The record that a filter is working on.
pub struct Record<'a> {
    pub(crate) batch: &'a mut Batch,
    pub(crate) view: &'a View,
    pub(crate) sorter: &'a mut Sorter,
    pub(crate) row: u32,
}

impl Record<'_> {
    /// The value of a field.
    #[inline]
    pub fn get(&self, field: Field) -> &[u8] {
        self.batch.get(self.row, field)
    }

    /// The record's source, line and other facts, and the form that encoders take.
    #[inline]
    pub fn read(&self) -> RecordRef<'_> {
        RecordRef { batch: self.batch, view: self.view, row: self.row }
    }

    /// Replaces a value.
    #[inline]
    pub fn set(&mut self, field: Field, value: &[u8]) {
        let span = self.batch.store(value);
        self.batch.edit(self.row, field, span);
    }

    /// Replaces a value by what `write` puts in the empty buffer that it is given. It may read the
    /// record meanwhile, the old value included.
    #[inline]
    pub fn set_with<T>(&mut self, field: Field, write: impl FnOnce(RecordRef, &mut Vec<u8>) -> T) -> T {
        let mut buffer = std::mem::take(&mut self.batch.scratch);
        buffer.clear();
        let result = write(self.read(), &mut buffer);
        self.set(field, &buffer);
        self.batch.scratch = buffer;
        result
    }

    /// Gives `to` the value of `from`, without copying bytes.
    #[inline]
    pub fn copy(&mut self, from: Field, to: Field) {
        self.batch.edit(self.row, to, self.batch.span(self.row, from));
    }

    /// Gives `to` a part of the value of `from`, without copying bytes.
    ///
    /// # Panics
    /// If `range` does not lie within the value.
    #[inline]
    pub fn copy_part(&mut self, from: Field, range: std::ops::Range<usize>, to: Field) {
        self.batch.edit(self.row, to, self.batch.span(self.row, from).part(range));
    }

    /// [`Record::copy_part`] for several parts of one value. `from` may be among the fields written.
    #[inline]
    pub fn copy_parts(&mut self, from: Field, parts: impl IntoIterator<Item = (std::ops::Range<usize>, Field)>) {
        let whole = self.batch.span(self.row, from);
        self.batch.edit_all(self.row, parts.into_iter().map(|(range, to)| (to, whole.part(range))));
    }

    /// Empties a field.
    #[inline]
    pub fn clear(&mut self, field: Field) {
        self.batch.edit(self.row, field, Span::EMPTY);
    }

    /// Empties every column but these, unnamed columns included.
    pub fn keep_only(&mut self, fields: &[Field]) {
        self.batch.keep_only(self.row, fields);
    }

    /// Emits a further record. It starts as a copy of this one, and `fill` edits it and gives its
    /// verdict. Return [`Verdict::Absorb`] afterwards if the original should go no further.
    #[inline]
    pub fn emit(&mut self, fill: impl FnOnce(&mut Record) -> Verdict) {
        let row = self.batch.duplicate(self.row);
        self.sorter.make(self.batch, self.view, row, fill);
    }

    /// Tells the engine this record's event time, in Unix microseconds. It drives the watermark.
    #[inline]
    pub fn set_event_time(&mut self, micros: i64) {
        self.sorter.latest = self.sorter.latest.max(micros);
    }

    /// The event time that every active source had reached at the last checkpoint, in Unix
    /// microseconds. It is `i64::MIN` until then, and throughout a finite input.
    #[inline]
    pub fn watermark(&self) -> i64 {
        self.sorter.watermark
    }
}
