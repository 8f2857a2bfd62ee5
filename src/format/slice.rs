//! Rows that are stored by column. A column is read only if something asks for it, and a value
//! becomes text only if its row has passed the filters before.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use anyhow::ensure;

use super::{JsonEncoder, json};
use crate::record::{Batch, Row, Span};
use crate::{Error, Result, Sieve};

/// The first filter's sieves, each with its column.
pub(crate) type Sieves = Arc<[(usize, Sieve)]>;

/// Work on a source's later rows, which needs neither the source nor a turn.
pub(crate) type Chore = Box<dyn FnOnce() -> Result<()>>;

/// A source that is cut into slices, and not into chunks of text.
pub(crate) trait Slicer: Send {
    fn titles(&self) -> &[String];

    /// Passes over the rows before this one.
    fn skip_to(&mut self, row: u64) -> Result<()>;

    /// From here on, slices may leave out the rows that these drop.
    fn sift(&mut self, sieves: Sieves);

    /// What a worker had better do than wait in `next`. No chore has to be asked for.
    fn chore(&mut self, workers: usize) -> Result<Option<Chore>>;

    /// The next rows, if any are left.
    fn next(&mut self) -> Result<Option<Slice>>;
}

/// The stored rows of which a slice is a part.
pub(super) trait Columns: Send + Sync {
    fn titles(&self) -> &[String];

    fn load(&self, column: usize, rows: &[u32]) -> Result<Arc<dyn Loaded>>;
}

/// One column of a slice, decompressed. The rows that it is asked for ascend.
pub(super) trait Loaded: Send + Sync {
    /// About how long their values are as text.
    fn size(&self, rows: &[u32]) -> usize;

    /// Appends their text, and a cell for each.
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

impl Cell {
    /// The cell in a copy of its text that starts at `base`.
    #[inline]
    pub fn moved(self, base: u32) -> Cell {
        Cell { start: self.start.wrapping_add(base), end: self.end.wrapping_add(base), ..self }
    }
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

    /// [`Texts::store`] for a part of `all`. A short one is copied at a fixed length, which takes no call.
    #[inline(always)]
    pub fn store_part(&mut self, all: &[u8], part: Range<usize>, kind: Kind) -> Cell {
        let Some(padded) = all[part.start..].first_chunk::<32>().filter(|_| part.len() <= 32) else {
            return self.store(&all[part], kind);
        };
        let start = self.text.len();
        self.text.extend_from_slice(padded);
        self.text.truncate(start + part.len());
        Cell { start: start as u32, end: self.text.len() as u32, kind }
    }

    /// Whether its cells can be trusted, since their positions have not overflowed.
    pub fn fits(&self) -> bool {
        self.text.len() < 1 << 30
    }

    /// Whether each value is UTF-8, from this byte and this cell on.
    pub fn is_utf8_from(&self, byte: usize, cell: usize) -> bool {
        let text = &self.text[byte..];
        let starts_well = |cell: &Cell| cell.start == cell.end || self.text[cell.start as usize] & 0xC0 != 0x80;
        text.is_ascii() || simdutf8::basic::from_utf8(text).is_ok() && self.cells[cell..].iter().all(starts_well)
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

/// One batch's rows. A row's *place* is its index among those that have passed the sieves.
pub(crate) struct Slice {
    stored: Arc<dyn Columns>,
    /// The stored rows that it stands for, and the one at each place.
    span: Range<u32>,
    rows: Vec<u32>,
    columns: Vec<Column>,
    /// About how much a row holds, in all its columns.
    pub row_size: usize,
    /// Once a filter has let go of some, the places and the stored rows of the others. Only they get a text.
    live: Option<(Vec<u32>, Vec<u32>)>,
    /// The fields below this index are filled in.
    filled: usize,
    /// The rows that have been asked for as JSON.
    objects: OnceLock<Vec<OnceLock<Vec<u8>>>>,
}

#[derive(Default)]
struct Column {
    loaded: OnceLock<Arc<dyn Loaded>>,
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
    pub(super) fn new(stored: Arc<dyn Columns>, span: Range<u32>, rows: Vec<u32>, row_size: usize) -> Slice {
        let columns = stored.titles().iter().map(|_| Default::default()).collect();
        Slice { stored, span, rows, columns, row_size, live: None, filled: 0, objects: OnceLock::new() }
    }

    /// How many rows it stands for.
    pub fn len(&self) -> usize {
        self.span.len()
    }

    /// How many of them the sieves have dropped.
    pub fn sifted(&self) -> usize {
        self.span.len() - self.rows.len()
    }

    pub(super) fn load(&self, column: usize) -> Result<&dyn Loaded> {
        Ok(&**once(&self.columns[column].loaded, || self.stored.load(column, &self.rows))?)
    }

    pub(super) fn texts(&self, column: usize) -> Result<&Texts> {
        once(&self.columns[column].texts, || {
            let mut texts =
                Texts { text: Vec::with_capacity(self.load(column)?.size(&self.rows) + 64), cells: Vec::new() };
            self.write(column, &mut texts).map(|()| texts)
        })
    }

    /// Adds the text of the live rows to `out`, and leaves it with one cell for each place.
    fn write(&self, column: usize, out: &mut Texts) -> Result<()> {
        out.cells.clear();
        self.load(column)?.write(self.live.as_ref().map_or(&self.rows, |(_, rows)| rows), out);
        let title = &self.stored.titles()[column];
        ensure!(out.fits(), "{} rows pass the limit of 1 GiB at the column {title:?}", self.rows.len());
        if let Some((places, _)) = &self.live {
            out.cells.resize(self.rows.len(), Cell::default());
            places.iter().enumerate().rev().for_each(|(at, &place)| out.cells[place as usize] = out.cells[at]);
        }
        Ok(())
    }

    /// A component cannot be told of a failure here, and must not go on with a wrong value.
    #[inline]
    fn column(&self, column: u32) -> &Texts {
        self.columns[column as usize].texts.get().unwrap_or_else(|| {
            self.texts(column as usize).unwrap_or_else(|error| std::panic::resume_unwind(Box::new(Unreadable(error))))
        })
    }

    #[inline]
    pub fn value(&self, row: &Row, column: u32) -> &[u8] {
        let texts = self.column(column);
        texts.get(texts.cells[row.mark as usize])
    }

    /// Appends a value as JSON, with its type.
    pub fn write_json(&self, row: &Row, column: u32, out: &mut Vec<u8>) {
        let texts = self.column(column);
        let cell = texts.cells[row.mark as usize];
        match cell.kind {
            Kind::Null => out.extend_from_slice(b"null"),
            Kind::String => JsonEncoder::string(texts.get(cell), out).expect("a stored string is UTF-8"),
            Kind::Bare => out.extend_from_slice(texts.get(cell)),
        }
    }

    /// A row as a JSON object, which stands in for its raw text.
    #[cold]
    pub fn object(&self, row: &Row) -> &[u8] {
        self.objects.get_or_init(|| vec![OnceLock::new(); self.rows.len()])[row.mark as usize].get_or_init(|| {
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
        let row = |(place, &row): (usize, &u32)| Row {
            line: row - self.span.start,
            mark: place as u32,
            width: 1,
            ..Row::default()
        };
        batch.rows.extend(self.rows.iter().enumerate().map(row));
        batch.cells.resize(self.rows.len() * batch.stride, Span::EMPTY);
        batch.slice = Some(self);
    }

    /// Gives some of a batch's rows the first `fields` of the topology's fields. No other row may be
    /// read afterwards, unless an earlier call gave all the fields, as `usize::MAX`.
    pub fn fill(batch: &mut Batch, wanted: &[u32], fields: usize) -> Result<(), Unreadable> {
        let Batch { slice: Some(slice), rows, cells, arena, stride, layout, .. } = batch else { return Ok(()) };
        let filled = slice.filled;
        if filled == usize::MAX || wanted.is_empty() {
            return Ok(());
        }
        slice.filled = fields.max(filled);
        let read = || wanted.iter().map(|&at| (at as usize, &rows[at as usize])).filter(|(_, row)| row.width > 0);
        if wanted.len() < slice.live.as_ref().map_or(slice.rows.len(), |(places, _)| places.len()) {
            let mut places: Vec<u32> = read().map(|(_, row)| row.mark).collect();
            places.sort_unstable();
            places.dedup();
            let rows = places.iter().map(|&place| slice.rows[place as usize]).collect();
            slice.live = Some((places, rows));
        }
        let mut texts = Texts::default();
        for &(field, column) in layout.reads.iter().filter(|(field, _)| (filled..fields).contains(&field.index())) {
            std::mem::swap(&mut texts.text, arena);
            let written = slice.write(column as usize, &mut texts);
            std::mem::swap(&mut texts.text, arena);
            written.map_err(Unreadable)?;
            let (own, stride, cells) = (&texts.cells[..], *stride, &mut cells[field.index()..]);
            for (at, row) in read() {
                let (span, cell) = (&mut cells[at * stride], own[row.mark as usize]);
                if !span.is_edited() && !row.detached {
                    *span = Span::of_arena(cell.start, cell.end);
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
