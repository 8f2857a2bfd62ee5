//! Every value of a whole record, whatever format it was read from.

use super::csv::{Cell, Dialect, cell, unquote};
use super::json::{Member, Scanner};
use crate::record::Syntax;
use crate::{Column, Field, Reason, RecordRef};

const STRAY_KEY: &str =
    "it has a key that the first record lacks; name the columns to write in Columns, or write JSON lines";

/// Walks whole records. It holds the buffers that this takes, so keep one for many records.
#[derive(Clone, Default)]
pub struct Values {
    cells: Vec<(u32, u32)>,
    unquoted: Vec<u8>,
    scanner: Scanner,
    /// For each column, the member of a JSON record that supplies it.
    members: Vec<Option<Member>>,
    /// The members that have a value and no column.
    strays: Vec<Member>,
}

impl Values {
    /// Visits the value of each of [`RecordRef::columns`] with its index, and then those that the
    /// record carries along: the extra cells of a row without a header, or the values of JSON keys
    /// that the first record lacked.
    pub fn each<E>(
        &mut self,
        record: RecordRef,
        mut visit: impl FnMut(usize, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.columns(record, |index, value, _| visit(index, value))?;
        let mut strays = self.strays.iter().zip(record.columns().len()..);
        strays.try_for_each(|(member, index)| visit(index, member.value(&record.batch.chunk, &mut self.unquoted)))
    }

    /// The keys of the values that the last record carried along, if it was JSON.
    pub(super) fn stray_keys(&self, record: RecordRef) -> Vec<String> {
        self.strays.iter().map(|member| member.name(&record.batch.chunk)).collect()
    }

    /// For a row of CSV, in which a stray key has no place. Also says of each value whether it stands
    /// in a CSV source just so, unquoted.
    #[inline]
    pub(super) fn walk(
        &mut self,
        record: RecordRef,
        visit: impl FnMut(usize, &[u8], bool) -> Result<(), Reason>,
    ) -> Result<(), Reason> {
        self.columns(record, visit)?;
        if self.strays.is_empty() { Ok(()) } else { Err(STRAY_KEY.into()) }
    }

    #[inline]
    fn columns<E>(
        &mut self,
        record: RecordRef,
        mut visit: impl FnMut(usize, &[u8], bool) -> Result<(), E>,
    ) -> Result<(), E> {
        self.strays.clear();
        let field = |column: &Column| column.field.map_or(&[][..], |field| record.get(field));
        match record.batch.layout.syntax {
            Syntax::Csv(dialect) if record.view.source && !record.meta().detached => {
                self.of_csv(record, dialect, visit)
            }
            Syntax::Columns if let Some(slice) = record.whole_slice() => {
                record.columns().iter().enumerate().try_for_each(|(index, column)| {
                    let (onwards, length) = slice.onwards(record, column);
                    visit(index, &onwards[..length], false)
                })
            }
            Syntax::Json if record.view.source && !record.meta().detached => {
                self.find_members(record);
                record.columns().iter().zip(&self.members).enumerate().try_for_each(|(index, (column, member))| {
                    match member {
                        Some(member) if column.field.is_none() => {
                            visit(index, member.value(&record.batch.chunk, &mut self.unquoted), false)
                        }
                        _ => visit(index, field(column), false),
                    }
                })
            }
            _ => record.columns().iter().enumerate().try_for_each(|(index, column)| match column {
                // A line that the topology does not name.
                Column { at: Some(_), field: None, .. } if !record.meta().detached => visit(index, record.raw(), false),
                _ => visit(index, field(column), false),
            }),
        }
    }

    fn find_members(&mut self, record: RecordRef) {
        let (batch, columns) = (record.batch, record.columns());
        self.members.clear();
        self.members.resize(columns.len(), None);
        let added = &columns[batch.layout.columns.len()..];
        let scanned = self.scanner.scan(&batch.layout, &batch.chunk, record.meta().start as usize, |member, target| {
            let shows = |column: &Column| target.fields.iter().any(|&(field, _)| column.field == Some(field));
            match target.column {
                Some(at) => {
                    // The same key twice counts once, but two spellings of it are two values.
                    let key = &batch.chunk[member.key.clone()];
                    let earlier = self.members[at as usize].replace(member);
                    self.strays.extend(earlier.filter(|earlier| batch.chunk[earlier.key.clone()] != *key));
                }
                None if added.iter().any(shows) || batch.chunk[member.value.start] == b'n' => {}
                None => self.strays.push(member),
            }
        });
        scanned.expect("the row has been scanned before");
    }

    #[inline]
    fn of_csv<E>(
        &mut self,
        record: RecordRef,
        dialect: Dialect,
        mut visit: impl FnMut(usize, &[u8], bool) -> Result<(), E>,
    ) -> Result<(), E> {
        let (batch, view, row) = (record.batch, record.view, record.meta());
        self.cells.clear();
        self.cells.extend((0..row.width.min(batch.split)).map(|column| row.cell(&batch.marks, column)));
        while let Some(&(_, before)) = self.cells.last().filter(|_| self.cells.len() < row.width as usize) {
            let Cell::EndsAt(end) = cell(&batch.chunk[..row.end as usize], before as usize + 1, dialect) else { break };
            self.cells.push((before + 1, end as u32));
        }
        let carried = view.carried.map_or(0..0, |first| first..self.cells.len() as u32).map(|at| (Some(at), None));
        for (index, (at, field)) in
            view.columns.iter().map(|column| (column.at, column.field)).chain(carried).enumerate()
        {
            let span = field.map(|field| batch.span(record.row, field));
            match at.and_then(|at| self.cells.get(at as usize)).filter(|_| !span.is_some_and(|span| span.is_edited())) {
                None => visit(index, span.map_or(&[][..], |span| batch.bytes(span)), false)?,
                Some(&(start, end)) => match &batch.chunk[start as usize..end as usize] {
                    [b'"', inner @ .., b'"'] if dialect.quote => {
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

/// Appends a field's value. For a short one this is quicker than copying [`RecordRef::get`], since it
/// copies a fixed length and so has no branch on the value's own.
#[inline]
pub fn append_value(record: RecordRef, field: Field, out: &mut Vec<u8>) {
    match record.padded::<64>(field) {
        Some((padded, length @ ..=64)) => {
            let end = out.len() + length;
            out.extend_from_slice(padded);
            out.truncate(end);
        }
        _ => out.extend_from_slice(record.get(field)),
    }
}

/// The columns' titles, for formats in which each needs a name of its own. An empty one becomes
/// `column_3` by its position, and a repeated one gets `_2`.
pub fn distinct_titles(columns: &[Column]) -> Vec<String> {
    let mut taken: foldhash::HashSet<String> = columns.iter().map(|column| column.title.clone()).collect();
    let mut uses = foldhash::HashMap::default();
    let name = |(column, position): (&Column, usize)| {
        let stem = if column.title.is_empty() { format!("column_{position}") } else { column.title.clone() };
        let count = uses.entry(stem.clone()).or_insert(0usize);
        loop {
            *count += 1;
            let name = if *count == 1 { stem.clone() } else { format!("{stem}_{count}") };
            if name == column.title || taken.insert(name.clone()) {
                return name;
            }
        }
    };
    columns.iter().zip(1..).map(name).collect()
}
