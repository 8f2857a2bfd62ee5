//! The `lines` format: each line that is not empty is one value.

use super::{Framed, Framer};
use crate::record::{Batch, Row, Span};

pub(super) fn frame(framer: &mut Framer, batch: &mut Batch, length: usize) -> Framed {
    let (mut start, mut lines) = (0, 0);
    for newline in memchr::memchr_iter(b'\n', &batch.chunk[..length]) {
        let end = newline - usize::from(newline > start && batch.chunk[newline - 1] == b'\r');
        let row = Row { start: start as u32, end: end as u32, line: lines, width: 1, ..Row::default() };
        if end > start && framer.fits(row) {
            let base = batch.cells.len();
            batch.cells.resize(base + batch.stride, Span::EMPTY);
            for (field, _) in &batch.layout.reads {
                batch.cells[base + field.index()] = Span::of(row.start, row.end);
            }
            batch.rows.push(row);
        }
        (start, lines) = (newline + 1, lines + 1);
    }
    Framed { bytes: length, lines }
}
