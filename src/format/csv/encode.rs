//! Records to CSV.

use super::{CsvOptions, Dialect};
use crate::format::{Values, append_value};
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
    #[inline]
    pub fn encode(&mut self, record: RecordRef, out: &mut Vec<u8>) -> Result<(), Reason> {
        let (layout, view, row) = (&*record.batch.layout, record.view, record.meta());
        let right_width =
            layout.width.map_or(!self.pad || row.width as usize >= view.columns.len(), |width| width == row.width);
        let as_read = view.in_place && !row.detached && right_width && layout.syntax == Syntax::Csv(self.dialect);
        if as_read && !row.touched {
            out.extend_from_slice(record.raw());
            out.push(b'\n');
            return Ok(());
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
        // Quotes are seldom needed, so the row is written without, and then searched once.
        let start = out.len();
        for &field in fields {
            append_value(record, field, out);
            out.push(self.dialect.separator);
        }
        let length = out.len() - start;
        out.extend_from_slice(&[0xff; 32]);
        let count = |block: &[u8; 32]| block.iter().map(|&byte| u8::from(is_special(self.dialect, byte))).sum::<u8>();
        let specials: usize = out[start..].as_chunks().0.iter().map(|block| usize::from(count(block))).sum();
        if specials == fields.len() && length > 1 {
            out.truncate(start + length - 1);
            out.push(b'\n');
            return Ok(());
        }
        out.truncate(start);
        self.encode_values(fields.iter().map(|&field| record.get(field)), out)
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

#[inline]
fn put(dialect: Dialect, value: &[u8], out: &mut Vec<u8>) -> Result<(), Reason> {
    // No early exit, so that the loop is vectorised.
    if !value.iter().fold(false, |any, &byte| any | is_special(dialect, byte)) {
        out.extend_from_slice(value);
    } else if dialect.quote {
        out.push(b'"');
        for part in value.split_inclusive(|&byte| byte == b'"') {
            out.extend_from_slice(part);
            out.extend(part.last().filter(|&&byte| byte == b'"'));
        }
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
