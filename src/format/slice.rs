//! Rows that are stored by column. A column is read only if something asks for it, and a value
//! becomes text only if its row has passed the filters before.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use anyhow::ensure;

use super::JsonEncoder;
use super::columnar::{Dictionary, Numbers, Unit};
use super::texts::{Cell, Kind, Texts};
use crate::record::{Batch, Row, Span};
use crate::{Error, RecordRef, Result, Sieve};

/// The first filter's sieves, each with its column.
pub(crate) type Sieves = Arc<[(usize, Sieve)]>;

/// Work on a source's later rows, which needs neither the source nor a turn.
pub(crate) type Chore = Box<dyn FnOnce() -> Result<()>>;

/// A source that is cut into slices, and not into chunks of text.
pub(crate) trait Slicer: Send {
    fn titles(&self) -> &[String];

    /// Passes over the rows before this one.
    fn skip_to(&mut self, row: u64) -> Result<()>;

    /// Says that these columns will be read, and that slices may leave out the rows that the sieves drop.
    fn expect(&mut self, columns: &[usize], sieves: Sieves);

    /// Whether it is remote and has asked for all that is left, so that the next source should now ask.
    /// It says so once.
    fn is_near_end(&mut self) -> bool;

    /// What a worker had better do than wait in `next`. No chore has to be asked for.
    fn chore(&mut self, workers: usize) -> Result<Option<Chore>>;

    /// The next rows, if any are left.
    fn next(&mut self) -> Result<Option<Slice>>;
}

/// The stored rows of which a slice is a part. Only those that have passed the sieves have a number.
pub(super) trait Columns: Send + Sync {
    fn titles(&self) -> &[String];

    fn load(&self, column: usize, rows: Range<usize>) -> Result<Arc<dyn Loaded>>;

    /// Whether the sieves have shown that the first filter keeps all the rows.
    fn is_settled(&self) -> bool;

    /// Where these rows stand among all, those that the sieves have dropped included.
    fn places(&self, rows: Range<usize>) -> Vec<u32>;
}

/// One column of a slice, decompressed.
pub(super) trait Loaded: Send + Sync {
    /// About how long all its values are as text.
    fn size(&self, rows: &Rows) -> usize;

    /// Appends the text of the live rows, and a cell for each.
    fn write(&self, rows: &Rows, out: &mut Texts);

    /// [`Columnar::codes`](super::Columnar::codes) for the live rows.
    fn codes(&self, _rows: &Rows, _out: &mut Vec<u32>) -> Option<Dictionary> {
        None
    }

    /// The same for numbers and times.
    fn numbers(&self, _rows: &Rows, _unit: Unit, _out: &mut Numbers) -> bool {
        false
    }
}

/// Those of a slice.
pub(super) struct Rows {
    pub all: Range<usize>,
    /// Once a filter has let go of some, the others, ascending. Only they get a text.
    pub live: Option<Vec<u32>>,
}

impl Rows {
    /// How many are live.
    pub fn len(&self) -> usize {
        self.live.as_ref().map_or(self.all.len(), Vec::len)
    }
}

/// One batch's rows.
pub(crate) struct Slice {
    stored: Arc<dyn Columns>,
    rows: Rows,
    /// The places of the rows that it stands for, with those that the sieves have dropped.
    span: Range<u32>,
    columns: Vec<Column>,
    /// About how much a row holds, in all its columns.
    pub row_size: usize,
    /// Whether the next filter is known to keep all its rows.
    pub is_settled: bool,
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

impl Unreadable {
    /// As an error that can be told from the component's own.
    pub fn error(cause: Error) -> Error {
        Error::msg(Unreadable(cause))
    }
}

impl std::fmt::Display for Unreadable {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:#}", self.0)
    }
}

impl Slice {
    pub(super) fn new(stored: Arc<dyn Columns>, rows: Range<usize>, span: Range<u32>, row_size: usize) -> Slice {
        let columns = stored.titles().iter().map(|_| Default::default()).collect();
        let rows = Rows { all: rows, live: None };
        Slice {
            is_settled: stored.is_settled(),
            stored,
            rows,
            span,
            columns,
            row_size,
            filled: 0,
            objects: OnceLock::new(),
        }
    }

    /// How many rows it stands for.
    pub fn len(&self) -> usize {
        self.span.len()
    }

    /// How many it has.
    pub fn count(&self) -> usize {
        self.rows.all.len()
    }

    pub(super) fn stored_rows(&self) -> Range<usize> {
        self.rows.all.clone()
    }

    /// Each row's, counted from the batch's first.
    pub(super) fn lines(&self) -> Vec<u32> {
        self.stored.places(self.stored_rows()).into_iter().map(|place| place - self.span.start).collect()
    }

    /// How many the sieves have dropped.
    pub fn sifted(&self) -> usize {
        self.len() - self.count()
    }

    /// About how long a column is as text.
    pub(super) fn size(&self, column: usize) -> Result<usize> {
        Ok(self.load(column)?.size(&self.rows))
    }

    pub(super) fn load(&self, column: usize) -> Result<&dyn Loaded> {
        Ok(&**once(&self.columns[column].loaded, || self.stored.load(column, self.rows.all.clone()))?)
    }

    pub(super) fn texts(&self, column: usize) -> Result<&Texts> {
        once(&self.columns[column].texts, || {
            let mut texts = Texts { text: Vec::with_capacity(self.size(column)? + 64), cells: Vec::new() };
            self.write(column, &mut texts).map(|()| texts)
        })
    }

    /// Adds the text of some rows to `out`, and leaves it with their cells.
    pub(super) fn write_rows(&self, column: usize, rows: &Rows, out: &mut Texts) -> Result<()> {
        out.cells.clear();
        self.load(column)?.write(rows, out);
        let title = &self.stored.titles()[column];
        ensure!(out.fits(), "{} rows pass the limit of 1 GiB at the column {title:?}", self.count());
        Ok(())
    }

    /// The same for its live rows, with a cell for each of the others too.
    fn write(&self, column: usize, out: &mut Texts) -> Result<()> {
        self.write_rows(column, &self.rows, out)?;
        if let Some(live) = &self.rows.live {
            out.cells.resize(self.count(), Cell::default());
            let first = self.rows.all.start;
            live.iter().enumerate().rev().for_each(|(at, &row)| out.cells[row as usize - first] = out.cells[at]);
        }
        Ok(())
    }

    /// A component cannot be told of a failure here, and must not go on with a wrong value.
    #[inline(always)]
    fn column(&self, column: u32) -> &Texts {
        self.columns[column as usize].texts.get().unwrap_or_else(|| self.column_at_first(column))
    }

    #[cold]
    fn column_at_first(&self, column: u32) -> &Texts {
        self.texts(column as usize).unwrap_or_else(|error| std::panic::resume_unwind(Box::new(Unreadable(error))))
    }

    #[inline]
    pub fn value(&self, row: &Row, column: u32) -> &[u8] {
        let texts = self.column(column);
        texts.get(texts.cells[row.mark as usize])
    }

    /// [`Batch::onwards`] for a column of a whole record, which a filter may have edited or added.
    #[inline(always)]
    pub fn onwards<'a>(&'a self, record: RecordRef<'a>, column: &crate::Column) -> (&'a [u8], usize) {
        let span = record.span_of(column);
        let Some(at) = column.at.filter(|_| !span.is_edited()) else { return record.batch.onwards(span) };
        let texts = self.column(at);
        let cell = texts.cells[record.meta().mark as usize];
        (&texts.text[cell.start()..], cell.len())
    }

    /// Appends a value as JSON, with its type.
    pub fn write_json(&self, row: &Row, column: u32, out: &mut Vec<u8>) {
        let texts = self.column(column);
        let cell = texts.cells[row.mark as usize];
        match cell {
            _ if cell.is(Kind::Null) => out.extend_from_slice(b"null"),
            _ if cell.is(Kind::String) => JsonEncoder::string(texts.get(cell), out).expect("a stored string is UTF-8"),
            _ => out.extend_from_slice(texts.get(cell)),
        }
    }

    /// A row as a JSON object, which stands in for its raw text.
    #[cold]
    pub fn object(&self, row: &Row) -> &[u8] {
        self.objects.get_or_init(|| vec![OnceLock::new(); self.count()])[row.mark as usize].get_or_init(|| {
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

    /// Gives a batch the rows of its slice, with every field empty, unless it has rows.
    #[inline]
    pub fn frame(batch: &mut Batch) {
        let Some(slice) = batch.slice.as_ref().filter(|_| batch.rows.is_empty()) else { return };
        let row = |(mark, line)| Row { line, mark: mark as u32, width: 1, ..Row::default() };
        batch.rows.extend(slice.lines().into_iter().enumerate().map(row));
        batch.cells.resize(slice.count() * batch.stride, Span::EMPTY);
    }

    /// Gives some of a batch's rows the first `fields` of the topology's fields. No other row may be
    /// read afterwards, unless an earlier call gave all the fields, as `usize::MAX`.
    pub fn fill(batch: &mut Batch, wanted: &[u32], fields: usize) -> Result<()> {
        Slice::frame(batch);
        let Batch { slice: Some(slice), rows, cells, arena, stride, layout, .. } = batch else { return Ok(()) };
        let filled = slice.filled;
        if filled == usize::MAX || wanted.is_empty() {
            return Ok(());
        }
        slice.filled = fields.max(filled);
        let read = || wanted.iter().map(|&at| (at as usize, &rows[at as usize])).filter(|(_, row)| row.width > 0);
        if wanted.len() < slice.rows.len() {
            let mut live: Vec<u32> = read().map(|(_, row)| slice.rows.all.start as u32 + row.mark).collect();
            live.sort_unstable();
            live.dedup();
            slice.rows.live = Some(live);
        }
        let mut texts = Texts::default();
        for &(field, column) in layout.reads.iter().filter(|(field, _)| (filled..fields).contains(&field.index())) {
            std::mem::swap(&mut texts.text, arena);
            let written = slice.write(column as usize, &mut texts);
            std::mem::swap(&mut texts.text, arena);
            written.map_err(Unreadable::error)?;
            let (own, stride, cells) = (&texts.cells[..], *stride, &mut cells[field.index()..]);
            for (at, row) in read() {
                let (span, cell) = (&mut cells[at * stride], own[row.mark as usize]);
                if !span.is_edited() && !row.detached {
                    *span = Span::of_arena(cell.start(), cell.len());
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
