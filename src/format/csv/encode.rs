//! Records to CSV.

use super::{CsvOptions, Dialect};
use crate::format::Values;
use crate::record::Syntax;
use crate::{Field, Reason, RecordRef};

/// Writes CSV rows, each ending in LF. On an error the buffer is left as it was.
#[derive(Clone)]
pub struct CsvEncoder {
    dialect: Dialect,
    pad: bool,
    values: Values,
}

impl CsvEncoder {
    /// An encoder with the topology's separator, or else a comma.
    pub fn new(options: &CsvOptions) -> CsvEncoder {
        CsvEncoder::with_separator(options, options.separator.unwrap_or(b','))
    }

    /// An encoder with a separator of its own.
    pub fn with_separator(options: &CsvOptions, separator: u8) -> CsvEncoder {
        CsvEncoder { dialect: options.dialect(separator), pad: false, values: Values::default() }
    }

    /// Makes every row as wide as the header. Otherwise one that was read without a header ends at
    /// its last original or written column, as in Baker.
    pub fn under_header(self, pad: bool) -> CsvEncoder {
        CsvEncoder { pad, ..self }
    }

    /// Appends a whole record. What no filter has touched is copied as it was read.
    #[inline(always)]
    pub fn encode(&mut self, record: RecordRef, out: &mut Vec<u8>) -> Result<(), Reason> {
        if record.view.source {
            return self.encode_read(record, out);
        }
        self.encode_parts(record.columns().iter().map(|column| record.batch.onwards(record.span_of(column))), out)
    }

    /// The same for one whose columns are those of its source.
    #[inline]
    fn encode_read(&mut self, record: RecordRef, out: &mut Vec<u8>) -> Result<(), Reason> {
        let (layout, view, row) = (&*record.batch.layout, record.view, record.meta());
        let right_width =
            layout.width.map_or(!self.pad || row.width as usize >= view.columns.len(), |width| width == row.width);
        let as_read = view.in_place && !row.detached && right_width && layout.syntax == Syntax::Csv(self.dialect);
        if as_read && !row.touched {
            out.extend_from_slice(record.raw());
            out.push(b'\n');
            return Ok(());
        }
        if let Some(slice) = record.whole_slice() {
            return self.encode_parts(view.columns.iter().map(|column| slice.onwards(record, column)), out);
        }
        let start = out.len();
        let written = if as_read && view.edited.last().is_none_or(|&(at, _)| at < row.width) {
            self.splice(record, out)
        } else {
            self.rewrite(record, out)
        };
        self.end_row(written, start, out)
    }

    /// Appends a row of these values, such as a header.
    pub fn encode_values<V: AsRef<[u8]>>(
        &self,
        values: impl IntoIterator<Item = V>,
        out: &mut Vec<u8>,
    ) -> Result<(), Reason> {
        let start = out.len();
        let written = values.into_iter().enumerate().try_for_each(|(index, value)| {
            if index > 0 {
                out.push(self.dialect.separator);
            }
            put(self.dialect, value.as_ref(), out)
        });
        self.end_row(written, start, out)
    }

    /// Appends a row of these fields.
    #[inline]
    pub fn encode_fields(&self, record: RecordRef, fields: &[Field], out: &mut Vec<u8>) -> Result<(), Reason> {
        self.encode_parts(fields.iter().map(|&field| record.batch.onwards(record.batch.span(record.row, field))), out)
    }

    /// Appends a row of values that are each the start of a buffer, with a length.
    #[inline(always)]
    fn encode_parts<'a>(
        &self,
        parts: impl Iterator<Item = (&'a [u8], usize)>,
        out: &mut Vec<u8>,
    ) -> Result<(), Reason> {
        let start = out.len();
        for (onwards, length) in parts {
            if !put_bare(self.dialect, onwards, length, out) {
                put(self.dialect, &onwards[..length], out).inspect_err(|_| out.truncate(start))?;
            }
            out.push(self.dialect.separator);
        }
        out.truncate(start.max(out.len().saturating_sub(1)));
        self.end_row(Ok(()), start, out)
    }

    /// Copies the raw row around its edited cells.
    fn splice(&self, record: RecordRef, out: &mut Vec<u8>) -> Result<(), Reason> {
        let (batch, row) = (record.batch, record.meta());
        let mut copied = row.start;
        for &(at, field) in &record.view.edited {
            let span = batch.span(record.row, field);
            if span.is_edited() {
                let (start, end) = row.cell(&batch.marks, at);
                out.extend_from_slice(&batch.chunk[copied as usize..start as usize]);
                put(self.dialect, batch.bytes(span), out)?;
                copied = end;
            }
        }
        out.extend_from_slice(&batch.chunk[copied as usize..row.end as usize]);
        Ok(())
    }

    fn rewrite(&mut self, record: RecordRef, out: &mut Vec<u8>) -> Result<(), Reason> {
        let (batch, view, row, dialect) = (record.batch, record.view, record.meta(), self.dialect);
        let mut width = usize::MAX;
        if view.carried.is_some() && view.in_place && !self.pad {
            let last_edit = view.edited.iter().rfind(|&&(_, field)| batch.span(record.row, field).is_edited());
            width = last_edit.map_or(0, |&(at, _)| at + 1).max(if row.detached { 0 } else { row.width }) as usize;
        }
        let same_dialect = batch.layout.syntax == Syntax::Csv(dialect);
        self.values.walk(record, |index, value, bare| {
            if index >= width {
                return Ok(());
            }
            if index > 0 {
                out.push(dialect.separator);
            }
            if bare && same_dialect && value.last() != Some(&b'\r') {
                out.extend_from_slice(value);
                return Ok(());
            }
            put(dialect, value, out)
        })
    }

    #[inline]
    fn end_row(&self, written: Result<(), Reason>, start: usize, out: &mut Vec<u8>) -> Result<(), Reason> {
        written.inspect_err(|_| out.truncate(start))?;
        if out.len() == start {
            // An empty line would be read as no record at all.
            if !self.dialect.quote {
                return Err("its one value is empty, and an empty line is no record; set [csv] quote = true".into());
            }
            out.extend_from_slice(b"\"\"");
        }
        out.push(b'\n');
        Ok(())
    }
}

#[inline(always)]
fn is_special(dialect: Dialect, byte: u8) -> bool {
    (byte == dialect.separator) | (byte == b'\n') | (byte == b'\r') | (byte == b'"')
}

/// Appends the first `length` bytes of `onwards` if they need no quotes, and enough follows them.
/// It works in whole blocks, so that a short value takes no call and no branch on its length.
#[inline(always)]
fn put_bare(dialect: Dialect, onwards: &[u8], length: usize, out: &mut Vec<u8>) -> bool {
    const BLOCK: usize = 32;
    const MASKS: [[u8; BLOCK]; 2] = [[0xff; BLOCK], [0; BLOCK]];
    let (start, mut done) = (out.len(), 0);
    while let Some(block) = onwards[done..].first_chunk::<BLOCK>() {
        let own = &MASKS.as_flattened()[BLOCK - (length - done).min(BLOCK)..][..BLOCK];
        let special = |at: usize| u8::from(is_special(dialect, block[at])).wrapping_neg() & own[at];
        if (0..BLOCK).fold(0, |any, at| any | special(at)) != 0 {
            break;
        }
        out.extend_from_slice(block);
        done += BLOCK;
        if done >= length {
            out.truncate(start + length);
            return true;
        }
    }
    out.truncate(start);
    false
}

#[inline]
fn put(dialect: Dialect, value: &[u8], out: &mut Vec<u8>) -> Result<(), Reason> {
    // With no early exit within a block, that loop is vectorised.
    let any = |bytes: &[u8]| bytes.iter().fold(false, |any, &byte| any | is_special(dialect, byte));
    let special = match value.last_chunk::<16>() {
        Some(last) => value.as_chunks::<16>().0.iter().any(|block| any(block)) || any(last),
        None => any(value),
    };
    if !special {
        out.extend_from_slice(value);
    } else if dialect.quote {
        out.push(b'"');
        let mut copied = 0;
        // Each quote ends one part and starts the next, which doubles it.
        for quote in memchr::memchr_iter(b'"', value) {
            out.extend_from_slice(&value[std::mem::replace(&mut copied, quote)..=quote]);
        }
        out.extend_from_slice(&value[copied..]);
        out.push(b'"');
    } else if value.iter().any(|&byte| byte == dialect.separator || byte == b'\n') || value.ends_with(b"\r") {
        return Err(
            "a value holds the separator or a line end, which would break its row; set [csv] quote = true".into()
        );
    } else {
        out.extend_from_slice(value);
    }
    Ok(())
}
