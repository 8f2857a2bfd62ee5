//! A chunk of input with the positions of its records. A worker reuses one for its whole life.

use std::ops::Range;
use std::sync::Arc;

use super::{Field, Layout, Source};
use crate::format::Slice;

const FLAG: u32 = 1 << 31;

/// Where a value lies. The top bit of `start` says "in the arena", that of `len` "edited".
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    start: u32,
    len: u32,
}

impl Span {
    pub const EMPTY: Span = Span { start: 0, len: 0 };

    /// A part of the chunk.
    #[inline]
    pub fn of(start: u32, end: u32) -> Span {
        Span { start, len: end - start }
    }

    /// A part of the arena.
    #[inline]
    pub fn of_arena(start: usize, length: usize) -> Span {
        Span { start: start as u32 | FLAG, len: length as u32 }
    }

    /// What `write` appends to a batch's arena.
    #[inline]
    pub fn stored(arena: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> Span {
        let start = arena.len();
        write(arena);
        assert!(arena.len() < FLAG as usize, "the values written to one batch pass the limit of 2 GiB");
        Span { start: start as u32 | FLAG, len: (arena.len() - start) as u32 }
    }

    #[inline]
    pub fn is_edited(self) -> bool {
        self.len & FLAG != 0
    }

    #[inline]
    pub fn part(self, range: Range<usize>) -> Span {
        assert!(range.start <= range.end && range.end <= (self.len & !FLAG) as usize, "the range is outside the value");
        Span { start: self.start + range.start as u32, len: range.len() as u32 }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Row {
    /// The raw text in the chunk, without the line end.
    pub start: u32,
    pub end: u32,
    /// The line, counted from the batch's first.
    pub line: u32,
    /// The index of the row's first entry in `Batch::marks`, or its place in `Batch::slice`.
    pub mark: u32,
    /// How many cells the raw text has.
    pub width: u32,
    /// Whether a filter has written to it.
    pub touched: bool,
    /// Whether the raw text no longer supplies any column.
    pub detached: bool,
}

impl Row {
    /// Where a CSV cell starts and ends, with its quotes. The column is below `width` and `Batch::split`.
    #[inline]
    pub fn cell(&self, marks: &[u32], column: u32) -> (u32, u32) {
        let mark = (self.mark + column) as usize;
        (if column == 0 { self.start } else { marks[mark - 1] + 1 }, marks[mark].min(self.end))
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    /// The input. It is longer than the records in it, so that a refill need not clear it.
    pub chunk: Vec<u8>,
    /// The input instead, if it is stored by column.
    pub slice: Option<Slice>,
    /// Edited and unescaped values.
    pub arena: Vec<u8>,
    pub rows: Vec<Row>,
    /// `stride` values for each row, one for each field of the topology.
    pub cells: Vec<Span>,
    pub stride: usize,
    /// The positions of the separators. Each row has those of its first `split` cells.
    pub marks: Vec<u32>,
    pub split: u32,
    pub first_line: u64,
    pub layout: Arc<Layout>,
    pub source: Arc<Source>,
    pub scratch: Vec<u8>,
}

impl Batch {
    pub fn new(stride: usize) -> Batch {
        Batch { stride, ..Batch::default() }
    }

    pub fn clear(&mut self) {
        self.slice = None;
        self.arena.clear();
        self.rows.clear();
        self.cells.clear();
    }

    #[inline]
    pub fn span(&self, row: u32, field: Field) -> Span {
        self.cells[row as usize * self.stride + field.index()]
    }

    #[inline]
    pub fn bytes(&self, span: Span) -> &[u8] {
        let (onwards, length) = self.onwards(span);
        &onwards[..length]
    }

    /// All of its buffer from where a value starts, and the value's length.
    #[inline(always)]
    pub fn onwards(&self, span: Span) -> (&[u8], usize) {
        let buffer = if span.start & FLAG == 0 { &self.chunk } else { &self.arena };
        (&buffer[(span.start & !FLAG) as usize..], (span.len & !FLAG) as usize)
    }

    #[inline]
    pub fn get(&self, row: u32, field: Field) -> &[u8] {
        self.bytes(self.span(row, field))
    }

    /// The slice that a row was read from, if any.
    #[inline]
    pub fn slice_of(&self, row: &Row) -> Option<&Slice> {
        self.slice.as_ref().filter(|_| row.width > 0)
    }

    #[inline]
    pub fn raw(&self, row: u32) -> &[u8] {
        let row = &self.rows[row as usize];
        match self.slice_of(row) {
            Some(slice) => slice.object(row),
            None => &self.chunk[row.start as usize..row.end as usize],
        }
    }

    #[inline]
    pub fn line(&self, row: u32) -> u64 {
        self.first_line + u64::from(self.rows[row as usize].line)
    }

    #[inline]
    pub fn store(&mut self, value: &[u8]) -> Span {
        Span::stored(&mut self.arena, |arena| arena.extend_from_slice(value))
    }

    #[inline]
    pub fn edit(&mut self, row: u32, field: Field, mut span: Span) {
        span.len |= FLAG;
        let base = row as usize * self.stride;
        self.cells[base + field.index()] = span;
        self.rows[row as usize].touched = true;
        for (_, other) in self.layout.aliases.iter().filter(|(one, _)| *one == field) {
            self.cells[base + other.index()] = span;
        }
    }

    /// [`Batch::edit`] for many fields.
    #[inline]
    pub fn edit_all(&mut self, row: u32, edits: impl Iterator<Item = (Field, Span)>) {
        if !self.layout.aliases.is_empty() {
            return edits.for_each(|(field, span)| self.edit(row, field, span));
        }
        let (cells, row) = (&mut self.cells[row as usize * self.stride..], &mut self.rows[row as usize]);
        for (field, span) in edits {
            (cells[field.index()], row.touched) = (Span { len: span.len | FLAG, ..span }, true);
        }
    }

    pub fn keep_only(&mut self, row: u32, fields: &[Field]) {
        let kept: smallvec::SmallVec<[Span; 32]> = fields.iter().map(|&field| self.span(row, field)).collect();
        self.cells[row as usize * self.stride..][..self.stride].fill(Span::EMPTY);
        self.rows[row as usize].detached = true;
        for (&field, span) in fields.iter().zip(kept) {
            self.edit(row, field, span);
        }
    }

    #[inline]
    pub fn duplicate(&mut self, row: u32) -> u32 {
        let base = row as usize * self.stride;
        self.cells.extend_from_within(base..base + self.stride);
        self.rows.push(self.rows[row as usize]);
        self.rows.len() as u32 - 1
    }

    /// Adds a row with no raw text and every field empty.
    #[inline]
    pub fn push_blank(&mut self, line: u32) -> u32 {
        self.push_blanks(std::iter::once(line));
        self.rows.len() as u32 - 1
    }

    /// The same for each of some lines.
    #[inline]
    pub fn push_blanks(&mut self, lines: impl ExactSizeIterator<Item = u32>) {
        self.cells.resize(self.cells.len() + lines.len() * self.stride, Span::EMPTY);
        self.rows.extend(lines.map(|line| Row { line, touched: true, detached: true, ..Row::default() }));
    }
}
