//! Every value of a whole record, whatever format it was read from.

use super::csv::{Cell, cell, unquote};
use crate::RecordRef;
use crate::record::Syntax;

/// Walks whole records. It holds the buffers that this takes, so keep one for many records.
#[derive(Clone, Default)]
pub struct Values {
    cells: Vec<(u32, u32)>,
    unquoted: Vec<u8>,
}

impl Values {
    /// Visits the value of each of [`RecordRef::columns`] with its index, and then the unnamed
    /// values that a row without a header carries along.
    pub fn each<E>(
        &mut self,
        record: RecordRef,
        mut visit: impl FnMut(usize, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.walk(record, |index, value, _| visit(index, value))
    }

    /// Also says of each value whether it stands in the source just so, unquoted.
    #[inline]
    pub(super) fn walk<E>(
        &mut self,
        record: RecordRef,
        mut visit: impl FnMut(usize, &[u8], bool) -> Result<(), E>,
    ) -> Result<(), E> {
        let (batch, view, row) = (record.batch, record.view, record.meta());
        self.cells.clear();
        let mut quote = false;
        if let (Syntax::Csv(dialect), true) = (batch.layout.syntax, view.source && !row.detached) {
            quote = dialect.quote;
            self.cells.extend((0..row.width.min(batch.split)).map(|column| row.cell(&batch.marks, column)));
            while let Some(&(_, before)) = self.cells.last().filter(|_| self.cells.len() < row.width as usize) {
                let Cell::EndsAt(end) = cell(&batch.chunk[..row.end as usize], before as usize + 1, dialect) else {
                    break;
                };
                self.cells.push((before + 1, end as u32));
            }
        }
        let carried = view.carried.map_or(0..0, |first| first..self.cells.len() as u32).map(|at| (Some(at), None));
        for (index, (at, field)) in
            view.columns.iter().map(|column| (column.at, column.field)).chain(carried).enumerate()
        {
            let span = field.map(|field| batch.span(record.row, field));
            match at.and_then(|at| self.cells.get(at as usize)).filter(|_| !span.is_some_and(|span| span.is_edited())) {
                None => visit(index, span.map_or(&[][..], |span| batch.bytes(span)), false)?,
                Some(&(start, end)) => match &batch.chunk[start as usize..end as usize] {
                    [b'"', inner @ .., b'"'] if quote => {
                        self.unquoted.clear();
                        unquote(inner, &mut self.unquoted);
                        visit(index, &self.unquoted, false)?;
                    }
                    bare => visit(index, bare, true)?,
                },
            }
        }
        Ok(())
    }
}
