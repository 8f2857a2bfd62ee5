//! Turns a chunk of CSV into rows, and cuts out the fields that the topology names.

use memchr::{memchr, memchr_iter};

use super::kernel::{self, End, Instructions, Scan};
use super::{Cell, Dialect, cell, unquote};
use crate::format::{Framed, Framer};
use crate::record::{Batch, Layout, Row, Span};

/// How far an open quote is followed, at least, before it counts as never closing.
const LOOK_AHEAD: usize = 16 << 20;

#[derive(Default)]
pub(in crate::format) struct Scratch {
    ends: Vec<End>,
    /// Tests lower it.
    instructions: Instructions,
}

pub(in crate::format) fn frame(
    framer: &mut Framer,
    batch: &mut Batch,
    length: usize,
    closed: bool,
    dialect: Dialect,
) -> Framed {
    let layout = batch.layout.clone();
    let mut ends = std::mem::take(&mut framer.csv.ends);
    // Narrow rows are marked whole, which costs nothing and serves outputs that re-encode them.
    batch.split = layout.reads.iter().map(|(_, at)| at + 1).fold(32, u32::max);
    let (mut start, mut mark, mut line, mut quotes) = (0u32, 0u32, 0u32, false);
    while (start as usize) < length {
        let text = &batch.chunk[..length];
        let (from, first_mark, split) = (start as usize, mark as usize, batch.split);
        let job = Scan { text, from, dialect, split, marks: &mut batch.marks, first_mark, ends: &mut ends };
        let found = kernel::scan(job, framer.csv.instructions);
        quotes |= found.quotes;
        let (first, ends) = (batch.rows.len(), &ends[..found.rows]);
        let limits = (framer.max_record as u32, layout.width.unwrap_or(u32::MAX));
        let plain = add_rows(&mut batch.rows, text, &batch.marks, ends, (start, mark, line), limits);
        if let Some(last) = ends.last() {
            (start, mark, line) = (batch.marks[last.mark as usize] + 1, last.mark + 1, line + ends.len() as u32);
        }
        if found.quoted_newlines {
            let mut within = 0;
            for row in &mut batch.rows[first..] {
                row.line += within;
                within += memchr_iter(b'\n', &text[row.start as usize..row.end as usize]).count() as u32;
            }
            line += within;
        }
        if !plain {
            let is_other = |row: &mut Row| !is_record(framer, text, *row, layout.width, dialect);
            batch.rows.extract_if(first.., is_other).for_each(drop);
        }
        if start as usize == length {
            break;
        }

        let mut row = Row { start, line, mark, ..Row::default() };
        let (newline, fault) = split_row(text, &mut row, dialect, &mut batch.marks);
        row.end = line_end(text, start, newline);
        match fault {
            Some(Cell::Unclosed) if !closed && length - start as usize <= framer.max_record.max(LOOK_AHEAD) => break,
            Some(Cell::Unclosed) => framer.refuse(row, UNCLOSED.into()),
            Some(_) => framer.refuse(row, TEXT_AFTER_QUOTE.into()),
            None if is_record(framer, text, row, layout.width, dialect) => batch.rows.push(row),
            None => {}
        }
        line += count_lines(text, start, newline);
        (start, mark) = (newline + 1, mark + row.width);
    }
    framer.csv.ends = ends;
    cut_fields(batch, &layout, quotes);
    Framed { bytes: start as usize, lines: line }
}

/// Adds a row of one line for each end. Returns whether all are plainly records: filled, and within
/// the longest length and the widest width. What is rare is left to passes of its own, so that this
/// loop stays in the registers.
#[inline(never)]
fn add_rows(
    rows: &mut Vec<Row>,
    text: &[u8],
    marks: &[u32],
    ends: &[End],
    (mut start, mut mark, line): (u32, u32, u32),
    (longest, widest): (u32, u32),
) -> bool {
    let (first, mut skipped, mut plain) = (rows.len(), 0, true);
    rows.resize(first + ends.len(), Row::default());
    for ((row, end), line) in rows[first..].iter_mut().zip(ends).zip(line..) {
        let newline = marks[end.mark as usize];
        let (width, length) = (end.mark - mark + 1 + end.skipped - skipped, line_end(text, start, newline) - start);
        (row.start, row.end, row.line, row.mark, row.width) = (start, start + length, line, mark, width);
        plain &= (length >= width) & (length <= longest) & (width <= widest);
        (start, mark, skipped) = (newline + 1, end.mark + 1, end.skipped);
    }
    plain
}

const UNCLOSED: &str = "a quote opens a field and never closes; close it, or set [csv] quote = false";
const TEXT_AFTER_QUOTE: &str = "a quoted field has text after its closing quote; close it, double the quotes inside it, or set [csv] quote = false";

/// Marks one row a cell at a time. A faulty row ends with the line on which its faulty cell starts,
/// so that it swallows no other.
fn split_row(text: &[u8], row: &mut Row, dialect: Dialect, marks: &mut Vec<u32>) -> (u32, Option<Cell>) {
    let mut at = row.start as usize;
    loop {
        let end = match cell(text, at, dialect) {
            Cell::EndsAt(end) => end,
            fault => {
                return ((at + memchr(b'\n', &text[at..]).expect("a chunk ends in a newline")) as u32, Some(fault));
            }
        };
        let mark = (row.mark + row.width) as usize;
        marks.resize(marks.len().max(mark + 1), 0);
        marks[mark] = end as u32;
        row.width += 1;
        if text[end] == b'\n' {
            return (end as u32, None);
        }
        at = end + 1;
    }
}

#[inline]
fn line_end(text: &[u8], start: u32, newline: u32) -> u32 {
    newline - u32::from(newline > start && text[newline as usize - 1] == b'\r')
}

fn count_lines(text: &[u8], start: u32, newline: u32) -> u32 {
    memchr_iter(b'\n', &text[start as usize..=newline as usize]).count() as u32
}

#[inline]
fn is_record(framer: &mut Framer, text: &[u8], row: Row, header: Option<u32>, dialect: Dialect) -> bool {
    let length = row.end - row.start;
    match header {
        None => length > 0 && framer.fits(row),
        Some(width) => {
            length >= row.width
                && framer.fits(row)
                && (row.width <= width || has_no_extras(framer, text, row, width, dialect))
        }
    }
}

#[cold]
fn has_no_extras(framer: &mut Framer, text: &[u8], row: Row, width: u32, dialect: Dialect) -> bool {
    let text = &text[..row.end as usize];
    let mut at = row.start as usize;
    for column in 0..row.width {
        let Cell::EndsAt(end) = cell(text, at, dialect) else { break };
        if column >= width && end > at && !(dialect.quote && &text[at..end] == b"\"\"") {
            let reason =
                format!("the row has {} cells and the header {width}; quote values that hold the separator", row.width);
            framer.refuse(row, reason.into());
            return false;
        }
        at = end + 1;
    }
    true
}

fn cut_fields(batch: &mut Batch, layout: &Layout, quotes: bool) {
    let stride = batch.stride;
    batch.cells.resize(batch.rows.len() * stride, Span::EMPTY);
    let Batch { chunk, arena, rows, cells, marks, .. } = batch;
    let (chunk, marks) = (&chunk[..], &marks[..]);
    for &(field, column) in &layout.reads {
        for (row, cells) in rows.iter().zip(cells.chunks_exact_mut(stride)) {
            if column >= row.width {
                continue;
            }
            let ((start, end), cell) = (row.cell(marks, column), &mut cells[field.index()]);
            *cell = Span::of(start, end);
            if quotes && chunk[start as usize] == b'"' {
                *cell = match start as usize + 1 + next_quote(&chunk[start as usize + 1..]) == end as usize - 1 {
                    true => Span::of(start + 1, end - 1),
                    false => Span::stored(arena, |arena| unquote(&chunk[start as usize + 1..end as usize - 1], arena)),
                };
            }
        }
    }
}

/// Most cells are short, and arithmetic on their first 16 bytes costs less than a call to `memchr`.
#[inline]
fn next_quote(text: &[u8]) -> usize {
    const ONES: u128 = u128::MAX / 255;
    let others = text.first_chunk().map_or(u128::MAX, |&start| u128::from_le_bytes(start) ^ (ONES * b'"' as u128));
    match others.wrapping_sub(ONES) & !others & (ONES << 7) {
        0 => memchr(b'"', text).unwrap_or(text.len()),
        quotes => quotes.trailing_zeros() as usize / 8,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::Instructions::*;
    use super::*;
    use crate::Field;
    use crate::record::Syntax;

    const WIDTH: usize = 40;
    type Rows = Vec<(u32, Result<Vec<Vec<u8>>, Vec<u8>>)>;

    /// Frames as the engine does: chunks end at a newline, and an open record is carried over.
    fn frame_all(text: &[u8], size: usize, instructions: Instructions, read: usize) -> Rows {
        let mut framer = Framer::new(1 << 20);
        framer.csv.instructions = instructions;
        let mut batch = Batch::new(read);
        let reads = (0..read as u32).map(|at| (Field(at), at)).collect();
        batch.layout = Arc::new(Layout {
            syntax: Syntax::Csv(Dialect { separator: b',', quote: true }),
            reads,
            ..Layout::default()
        });
        let (mut rows, mut start, mut end, mut line) = (Rows::new(), 0, 0, 0);
        while end < text.len() {
            end = (end + size).min(text.len()) - 1;
            end += memchr(b'\n', &text[end..]).unwrap() + 1;
            batch.chunk = text[start..end].to_vec();
            let framed = framer.frame(&mut batch, end - start, end == text.len());
            for (row, index) in batch.rows.iter().zip(0..) {
                let mut values: Vec<_> =
                    (0..row.width.min(read as u32)).map(|at| batch.get(index, Field(at)).to_vec()).collect();
                values.resize(row.width as usize, Vec::new());
                rows.push((line + row.line, Ok(values)));
            }
            let faults = framer
                .faults
                .iter()
                .map(|(row, _)| (line + row.line, Err(batch.chunk[row.start as usize..row.end as usize].to_vec())));
            rows.extend(faults);
            (start, line) = (start + framed.bytes, line + framed.lines);
        }
        rows.sort();
        rows
    }

    fn noise(random: &mut fastrand::Rng, longest: usize) -> Vec<u8> {
        (0..random.usize(..=longest)).map(|_| *random.choice(b"aaaaaaaabc \xff,,\"\n\r").unwrap()).collect()
    }

    #[test]
    fn agrees_with_the_csv_crate_at_every_chunk_size() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..60 {
            let style = *random.choice(&[csv::QuoteStyle::Always, csv::QuoteStyle::Necessary]).unwrap();
            let terminator = *random.choice(&[csv::Terminator::CRLF, csv::Terminator::Any(b'\n')]).unwrap();
            let mut writer = csv::WriterBuilder::new()
                .flexible(true)
                .quote_style(style)
                .terminator(terminator)
                .from_writer(Vec::new());
            let (widest, longest) = *random.choice(&[(3, 3), (4, 70), (WIDTH, 4)]).unwrap();
            for _ in 0..random.usize(1..6) {
                let width = random.usize(1..=widest);
                writer.write_record((0..width).map(|_| noise(&mut random, longest))).unwrap();
            }
            let text = writer.into_inner().unwrap();
            let oracle = csv::ReaderBuilder::new().flexible(true).has_headers(false).from_reader(&text[..]);
            let want: Vec<Vec<Vec<u8>>> =
                oracle.into_byte_records().map(|row| row.unwrap().iter().map(Vec::from).collect()).collect();
            for (size, path) in (1..=text.len()).flat_map(|size| [Scalar, Vector, Wide].map(|path| (size, path))) {
                let got: Vec<_> =
                    frame_all(&text, size, path, WIDTH).into_iter().map(|(_, row)| row.unwrap()).collect();
                assert_eq!(got, want, "{} at {size}", text.escape_ascii());
            }
        }
    }

    #[test]
    fn any_bytes_frame_as_the_grammar_says_however_they_are_cut() {
        let mut random = fastrand::Rng::with_seed(8);
        let dialect = Dialect { separator: b',', quote: true };
        for _ in 0..std::env::var("PROPTEST_CASES").map_or(1500, |cases| cases.parse().unwrap()) {
            // Long well-formed stretches take the scan across its groups of blocks.
            let calm = b"a,\"b,\n\"\"\",,c\r\n".repeat(random.usize(..400) * usize::from(random.u8(..8) == 0));
            let text = [noise(&mut random, 20), calm, noise(&mut random, 300), vec![b'\n']].concat();
            let whole = frame_all(&text, text.len(), Scalar, WIDTH);
            for (size, path) in [random.usize(1..100), text.len()].map(|size| [(size, Vector), (size, Wide)]).concat() {
                assert_eq!(frame_all(&text, size, path, WIDTH), whole, "{}", text.escape_ascii());
            }

            let (mut start, mut line, mut want) = (0, 0, Vec::new());
            while (start as usize) < text.len() {
                let mut row = Row { start, ..Row::default() };
                let (newline, fault) = split_row(&text, &mut row, dialect, &mut Vec::new());
                if line_end(&text, start, newline) > start {
                    want.push((line, fault.is_none().then_some(row.width as usize)));
                }
                (start, line) = (newline + 1, line + count_lines(&text, start, newline));
            }
            assert_eq!(
                whole.iter().map(|(line, row)| (*line, row.as_ref().ok().map(Vec::len))).collect::<Vec<_>>(),
                want
            );
        }
    }

    #[test]
    fn cells_that_are_not_split_are_still_counted() {
        let text = format!("a,b{}\nc,d\n", ",\"x,y\"".repeat(300));
        let rows = frame_all(text.as_bytes(), text.len(), Wide, 2);
        let [(0, Ok(wide)), (1, Ok(narrow))] = &rows[..] else { panic!("{rows:?}") };
        assert_eq!((wide.len(), &wide[1][..], &narrow[1][..]), (302, &b"b"[..], &b"d"[..]));
    }
}
