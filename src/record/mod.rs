//! Records: views into a batch, and the fields that address their values.

mod batch;
mod body;
mod fields;
mod layout;
mod source;

pub(crate) use batch::{Batch, Row, Span};
pub(crate) use body::Reader;
pub use body::{Body, Ranges, Reopen};
pub use fields::Field;
pub(crate) use fields::{FieldTable, Shape, normalize, normalize_into};
pub use layout::Column;
pub(crate) use layout::{Layout, Syntax, View};
pub use source::Source;

/// Why a record is rejected. Logs show it, so it names fields and remedies, never values.
pub type Reason = std::borrow::Cow<'static, str>;

/// A record to read. Values are bytes; a missing one is empty.
#[derive(Clone, Copy)]
pub struct RecordRef<'a> {
    pub(crate) batch: &'a Batch,
    pub(crate) view: &'a View,
    pub(crate) row: u32,
}

impl<'a> RecordRef<'a> {
    /// The value of a field.
    #[inline]
    pub fn get(&self, field: Field) -> &'a [u8] {
        self.batch.get(self.row, field)
    }

    /// The `N` bytes at which a field's value starts, if there are so many, and its length. What follows
    /// the value means nothing. With it, a hot loop needs no branch on the length of a short value.
    #[inline]
    pub fn padded<const N: usize>(&self, field: Field) -> Option<(&'a [u8; N], usize)> {
        let (onwards, length) = self.batch.onwards(self.batch.span(self.row, field));
        Some((onwards.first_chunk()?, length))
    }

    /// Where the record came from.
    pub fn source(&self) -> &'a Source {
        &self.batch.source
    }

    /// The line of its source on which the record starts, from 1.
    #[inline]
    pub fn line(&self) -> u64 {
        self.batch.line(self.row)
    }

    /// The record's place in the input: its source's number, then its line. It does not depend on
    /// which worker was faster, so it settles ties.
    #[inline]
    pub fn position(&self) -> (u64, u64) {
        (self.batch.source.number, self.line())
    }

    /// The record as it was read, without its line end. For a row of Parquet it is a JSON object,
    /// and for a record that a filter made it is empty.
    #[inline]
    pub fn raw(&self) -> &'a [u8] {
        self.batch.raw(self.row)
    }

    /// About how many bytes it was read from. For Parquet this is far cheaper than [`RecordRef::raw`].
    pub fn size(&self) -> usize {
        self.batch.slice_of(self.meta()).map_or_else(|| self.raw().len(), |slice| slice.row_size)
    }

    /// The columns of the whole record at this point of the topology.
    pub fn columns(&self) -> &'a [Column] {
        &self.view.columns
    }

    /// Where the value of a column's field lies. It is empty if no field addresses the column.
    #[inline(always)]
    pub(crate) fn span_of(&self, column: &Column) -> Span {
        column.field.map_or(Span::EMPTY, |field| self.batch.span(self.row, field))
    }

    /// The slice that it was read from, if it still has that row's columns.
    #[inline]
    pub(crate) fn whole_slice(&self) -> Option<&'a crate::format::Slice> {
        self.batch.slice_of(self.meta()).filter(|_| self.view.source && !self.meta().detached)
    }

    #[inline]
    pub(crate) fn meta(&self) -> &'a Row {
        &self.batch.rows[self.row as usize]
    }
}
