//! The CSV grammar, a cell at a time. The vector kernel takes only rows on which it is sure to agree.

use memchr::{memchr, memchr2};

use super::Dialect;

pub(in crate::format) enum Cell {
    /// The position of the separator or newline after it, or the end of the text.
    EndsAt(usize),
    Unclosed,
    TextAfterQuote,
}

pub(in crate::format) fn cell(text: &[u8], start: usize, dialect: Dialect) -> Cell {
    if !dialect.quote || text.get(start) != Some(&b'"') {
        return Cell::EndsAt(memchr2(dialect.separator, b'\n', &text[start..]).map_or(text.len(), |at| start + at));
    }
    let mut at = start + 1;
    loop {
        let Some(quote) = memchr(b'"', &text[at..]) else { return Cell::Unclosed };
        at += quote + 1;
        match text[at..] {
            [b'"', ..] => at += 1,
            [] | [b'\n', ..] => return Cell::EndsAt(at),
            [b'\r', b'\n', ..] => return Cell::EndsAt(at + 1),
            [next, ..] if next == dialect.separator => return Cell::EndsAt(at),
            _ => return Cell::TextAfterQuote,
        }
    }
}

/// Appends the value of what stands between a cell's quotes.
#[inline]
pub(in crate::format) fn unquote(mut inner: &[u8], out: &mut Vec<u8>) {
    while let Some(quote) = memchr(b'"', inner) {
        out.extend_from_slice(&inner[..=quote]);
        inner = inner.get(quote + 2..).unwrap_or_default();
    }
    out.extend_from_slice(inner);
}
