//! Rows that are stored by column. A column is read only if something asks for it, and a value
//! becomes text only if its row has passed the filters before.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use anyhow::ensure;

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

    fn load(&self, column: usize, rows: Range<usize>) -> Result<Box<dyn Loaded>>;
}

/// One column of a slice, decompressed.
pub(super) trait Loaded: Send + Sync {
    /// About how long its values are as text.
    fn size(&self) -> usize;

    /// Sets the cells of these rows, which ascend. `out` has a null for every row.
    fn write(&self, rows: &[u32], out: &mut Texts);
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
#[derive(Clone, Default)]
pub(super) struct Texts {
    pub text: Vec<u8>,
    pub cells: Vec<Cell>,
}

impl Texts {
    #[inline]
    pub fn get(&self, cell: Cell) -> &[u8] {
        &self.text[cell.start as usize..cell.end as usize]
    }

    #[inline]
    pub fn store(&mut self, value: &[u8], kind: Kind) -> Cell {
        let start = self.text.len() as u32;
        self.text.extend_from_slice(value);
        Cell { start, end: self.text.len() as u32, kind }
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
    stored: Arc<dyn Columns>,
    rows: Range<usize>,
    columns: Vec<Column>,
    /// About how much the rows hold, in all their columns.
    pub bytes: usize,
    /// The rows that no filter has let go of yet, ascending. Only these get a text.
    live: Vec<u32>,
    /// The fields below this index are filled in.
    filled: usize,
    /// The rows that have been asked for as JSON.
    objects: OnceLock<Vec<OnceLock<Vec<u8>>>>,
}

#[derive(Default)]
struct Column {
    loaded: OnceLock<Box<dyn Loaded>>,
    texts: OnceLock<Texts>,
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
    pub(super) fn new(stored: Arc<dyn Columns>, rows: Range<usize>, bytes: usize) -> Slice {
        let (columns, live) =
            (stored.titles().iter().map(|_| Default::default()).collect(), (0..rows.len() as u32).collect());
        Slice { stored, rows, columns, bytes, live, filled: 0, objects: OnceLock::new() }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn load(&self, column: usize) -> Result<&dyn Loaded> {
        Ok(&**once(&self.columns[column].loaded, || self.stored.load(column, self.rows.clone()))?)
    }

    pub(super) fn texts(&self, column: usize) -> Result<&Texts> {
        once(&self.columns[column].texts, || {
            let mut texts =
                Texts { text: Vec::with_capacity(self.live.len() * 16), cells: vec![Cell::default(); self.len()] };
            self.load(column)?.write(&self.live, &mut texts);
            let title = &self.stored.titles()[column];
            ensure!(
                texts.text.len() < 1 << 30,
                "{} values of the column {title:?} pass the limit of 1 GiB",
                self.len()
            );
            Ok(texts)
        })
    }

    /// A component cannot be told of a failure here, and must not go on with a wrong value.
    #[inline]
    fn column(&self, column: u32) -> &Texts {
        self.columns[column as usize].texts.get().unwrap_or_else(|| {
            self.texts(column as usize).unwrap_or_else(|error| std::panic::resume_unwind(Box::new(Unreadable(error))))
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

    /// Makes these the rows of a batch, with every field empty until [`Slice::fill`].
    pub fn frame(self, batch: &mut Batch) {
        batch.clear();
        batch.rows.extend((0..self.len() as u32).map(|line| Row { line, width: 1, ..Row::default() }));
        batch.cells.resize(self.len() * batch.stride, Span::EMPTY);
        batch.slice = Some(self);
    }

    /// Gives some of a batch's rows the first `fields` of the topology's fields. No other row may be
    /// read afterwards, unless an earlier call gave all the fields, as `usize::MAX`.
    pub fn fill(batch: &mut Batch, wanted: &[u32], fields: usize) -> Result<(), Unreadable> {
        let Batch { slice: Some(slice), rows, cells, arena, stride, layout, .. } = batch else { return Ok(()) };
        let filled = slice.filled;
        if filled == usize::MAX {
            return Ok(());
        }
        slice.filled = fields.max(filled);
        let read = || wanted.iter().map(|&at| (at as usize, &rows[at as usize])).filter(|(_, row)| row.width > 0);
        if wanted.len() < slice.live.len() {
            slice.live.clear();
            slice.live.extend(read().map(|(_, row)| row.line));
            slice.live.sort_unstable();
            slice.live.dedup();
        }
        for &(field, column) in layout.reads.iter().filter(|(field, _)| (filled..fields).contains(&field.index())) {
            let texts = slice.texts(column as usize).map_err(Unreadable)?;
            let all = Span::stored(arena, |arena| arena.extend_from_slice(&texts.text));
            for (at, row) in read() {
                let (span, cell) = (&mut cells[at * *stride + field.index()], texts.cells[row.line as usize]);
                if !span.is_edited() && !row.detached {
                    *span = all.part(cell.start as usize..cell.end as usize);
                }
            }
        }
        Ok(())
    }
}

fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
