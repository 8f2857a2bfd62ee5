//! Rows that are stored by column. A column is decoded only if something asks for it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::{JsonEncoder, json};
use crate::record::{Batch, Row, Span};
use crate::{Error, Result};

/// A source that is cut into slices, and not into chunks of text.
pub(super) trait Slicer: Send {
    fn titles(&self) -> &[String];

    /// Passes over the rows before this one.
    fn skip_to(&mut self, row: u64) -> Result<()>;

    /// The next rows, if any are left.
    fn next(&mut self) -> Result<Option<Slice>>;
}

/// The stored rows of which a slice is a part.
pub(super) trait Columns: Send + Sync {
    fn titles(&self) -> &[String];

    fn load(&self, column: usize, rows: Range<usize>) -> Result<Texts>;
}

/// What a value is in JSON.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Kind {
    #[default]
    Null,
    String,
    /// Its text is JSON.
    Bare,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    pub start: u32,
    pub end: u32,
    pub kind: Kind,
}

/// The values of one column, as fields hold them.
#[derive(Default)]
pub(super) struct Texts {
    pub text: Vec<u8>,
    pub cells: Vec<Cell>,
}

impl Texts {
    #[inline]
    pub fn get(&self, cell: Cell) -> &[u8] {
        &self.text[cell.start as usize..cell.end as usize]
    }

    /// Stores the value that `write` appends as JSON.
    #[inline]
    pub fn store_json(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Cell {
        let mut start = self.text.len();
        write(&mut self.text);
        let kind = match &self.text[start..] {
            [b'n', ..] => return Cell::default(),
            [b'"', inner @ .., _] if inner.contains(&b'\\') => {
                let escaped = self.text.split_off(start);
                json::unescape(&escaped[1..escaped.len() - 1], &mut self.text);
                Kind::String
            }
            [b'"', ..] => {
                start += 1;
                self.text.pop();
                Kind::String
            }
            _ => Kind::Bare,
        };
        Cell { start: start as u32, end: self.text.len() as u32, kind }
    }
}

/// One batch's rows.
pub(crate) struct Slice {
    pub(super) stored: Arc<dyn Columns>,
    pub(super) rows: Range<usize>,
    pub(super) columns: Vec<OnceLock<Texts>>,
    /// About how much the rows hold, in all their columns.
    pub bytes: usize,
    /// The rows that have been asked for as JSON.
    pub(super) objects: OnceLock<Vec<OnceLock<Vec<u8>>>>,
}

/// Unwinds out of a component that has asked for a column which cannot be read.
#[derive(Debug)]
pub(crate) struct Unreadable(pub Error);

impl std::fmt::Display for Unreadable {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:#}", self.0)
    }
}

impl Slice {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Decodes a column now, unless that is done.
    pub(super) fn load(&self, column: usize) -> Result<&Texts> {
        if let Some(texts) = self.columns[column].get() {
            return Ok(texts);
        }
        let texts = self.stored.load(column, self.rows.clone())?;
        Ok(self.columns[column].get_or_init(|| texts))
    }

    /// A component cannot be told of a failure here, and must not go on with a wrong value.
    #[inline]
    fn column(&self, column: u32) -> &Texts {
        self.columns[column as usize].get().unwrap_or_else(|| {
            self.load(column as usize).unwrap_or_else(|error| std::panic::resume_unwind(Box::new(Unreadable(error))))
        })
    }

    #[inline]
    pub fn value(&self, row: u32, column: u32) -> &[u8] {
        let texts = self.column(column);
        texts.get(texts.cells[row as usize])
    }

    /// Appends a value as JSON, with its type.
    pub fn write_json(&self, row: u32, column: u32, out: &mut Vec<u8>) {
        let texts = self.column(column);
        let cell = texts.cells[row as usize];
        match cell.kind {
            Kind::Null => out.extend_from_slice(b"null"),
            Kind::String => JsonEncoder::string(texts.get(cell), out).expect("a stored string is UTF-8"),
            Kind::Bare => out.extend_from_slice(texts.get(cell)),
        }
    }

    /// A row as a JSON object, which stands in for its raw text.
    #[cold]
    pub fn object(&self, row: u32) -> &[u8] {
        self.objects.get_or_init(|| vec![OnceLock::new(); self.len()])[row as usize].get_or_init(|| {
            let mut object = Vec::new();
            for (title, column) in self.stored.titles().iter().zip(0..) {
                object.push(if column == 0 { b'{' } else { b',' });
                JsonEncoder::string(title.as_bytes(), &mut object).expect("a title is UTF-8");
                object.push(b':');
                self.write_json(row, column, &mut object);
            }
            object.push(b'}');
            object
        })
    }

    /// Makes these the rows of a batch, with the fields that the topology names.
    pub fn fill(self, batch: &mut Batch) -> Result<()> {
        batch.clear();
        batch.rows.extend((0..self.len() as u32).map(|line| Row { line, width: 1, ..Row::default() }));
        batch.cells.resize(self.len() * batch.stride, Span::EMPTY);
        for &(field, column) in &batch.layout.reads {
            let texts = self.load(column as usize)?;
            let all = Span::stored(&mut batch.arena, |arena| arena.extend_from_slice(&texts.text));
            for (cells, cell) in batch.cells.chunks_exact_mut(batch.stride).zip(&texts.cells) {
                cells[field.index()] = all.part(cell.start as usize..cell.end as usize);
            }
        }
        batch.slice = Some(self);
        Ok(())
    }
}
