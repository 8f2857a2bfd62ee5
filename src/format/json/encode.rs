//! Records to JSON lines.

use super::Scanner;
use super::grammar::next_special;
use crate::format::{CsvOptions, Values, distinct_titles};
use crate::record::Syntax;
use crate::{Field, Reason, RecordRef};

/// Writes JSON objects, each ending in LF. On an error the buffer is left as it was.
///
/// A value is a string, unless it was read from JSON or Parquet and no filter has changed it.
#[derive(Clone, Default)]
pub struct JsonEncoder {
    values: Values,
    scanner: Scanner,
    /// The fields that the record's own keys have supplied.
    supplied: Vec<Field>,
    unescaped: Vec<u8>,
}

impl JsonEncoder {
    /// An encoder for a topology. No `[csv]` setting changes JSON.
    pub fn new(_options: &CsvOptions) -> JsonEncoder {
        JsonEncoder::default()
    }

    /// Appends a whole record. An unnamed column gets a key from its position, as in `column_7`.
    #[inline]
    pub fn encode(&mut self, record: RecordRef, out: &mut Vec<u8>) -> Result<(), Reason> {
        let from_json = record.batch.layout.syntax == Syntax::Json && record.view.source && !record.raw().is_empty();
        if from_json && record.view.in_place && !record.meta().touched {
            out.extend_from_slice(record.raw().trim_ascii());
            out.push(b'\n');
            return Ok(());
        }
        // Each member is written after a comma, and the first comma then becomes the brace.
        let start = out.len();
        let written = if from_json { self.amend(record, out) } else { self.compose(record, out) };
        written.inspect_err(|_| out.truncate(start))?;
        match out.get_mut(start) {
            Some(comma) => *comma = b'{',
            None => out.push(b'{'),
        }
        out.extend_from_slice(b"}\n");
        Ok(())
    }

    /// Appends one value as a JSON string. It must be UTF-8.
    #[inline]
    pub fn string(value: &[u8], out: &mut Vec<u8>) -> Result<(), Reason> {
        if !value.is_ascii() && simdutf8::basic::from_utf8(value).is_err() {
            return Err("a value is not UTF-8, which JSON requires; set [csv] encoding, as in \"windows-1252\"".into());
        }
        out.push(b'"');
        let mut from = 0;
        loop {
            let at = next_special(value, from);
            out.extend_from_slice(&value[from..at]);
            match value.get(at) {
                None => break,
                Some(&same @ (b'"' | b'\\')) => out.extend([b'\\', same]),
                Some(b'\n') => out.extend(b"\\n"),
                Some(b'\r') => out.extend(b"\\r"),
                Some(b'\t') => out.extend(b"\\t"),
                Some(&byte) => out.extend(
                    b"\\u00".iter().chain(&[byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[digit as usize])),
                ),
            }
            from = at + 1;
        }
        out.push(b'"');
        Ok(())
    }

    fn compose(&mut self, record: RecordRef, out: &mut Vec<u8>) -> Result<(), Reason> {
        let keys = keys(record);
        let slice = record.batch.slice_of(record.meta()).filter(|_| record.view.source);
        self.values.each(record, |index, value| {
            match keys.get(index) {
                Some(key) => out.extend_from_slice(key),
                None => out.extend(
                    [b",\"column_", itoa::Buffer::new().format(index + 1).as_bytes(), b"\":"].into_iter().flatten(),
                ),
            }
            let row = record.meta();
            match slice.and_then(|slice| Some((slice, record.columns()[index].at?))) {
                Some((slice, at)) if slice.value(row, at) == value => slice.write_json(row, at, out),
                _ => JsonEncoder::string(value, out)?,
            }
            Ok(())
        })
    }

    /// Copies the members that no filter has changed, and adds those that filters have made.
    fn amend(&mut self, record: RecordRef, out: &mut Vec<u8>) -> Result<(), Reason> {
        let (batch, row, text) = (record.batch, record.meta(), &record.batch.chunk[..]);
        let mut written = Ok(());
        self.supplied.clear();
        let scanned = self.scanner.scan(&batch.layout, text, row.start as usize, |member, target| {
            self.supplied.extend(target.fields.iter().map(|&(field, _)| field));
            let edit =
                target.fields.iter().map(|&(field, _)| batch.span(record.row, field)).find(|span| span.is_edited());
            let new = match edit {
                Some(span) => Some(batch.bytes(span)).filter(|&new| new != member.value(text, &mut self.unescaped)),
                None if row.detached && target.column.is_none() => return,
                None => row.detached.then_some(&[][..]),
            };
            out.push(b',');
            out.extend_from_slice(&text[member.key]);
            out.push(b':');
            match new.map(|new| JsonEncoder::string(new, out)) {
                None => out.extend_from_slice(&text[member.value]),
                Some(Err(reason)) => written = Err(reason),
                Some(Ok(())) => {}
            }
        });
        scanned.expect("the row has been scanned before");
        for (column, key) in record.columns().iter().zip(keys(record)) {
            let Some(field) = column.field.filter(|field| !self.supplied.contains(field)) else { continue };
            if column.at.is_none() || batch.span(record.row, field).is_edited() {
                out.extend_from_slice(key);
                JsonEncoder::string(record.get(field), out)?;
            }
        }
        written
    }
}

/// What stands before each column's value, as in `,"price":`.
fn keys(record: RecordRef<'_>) -> &[Vec<u8>] {
    let key = |title| format!(",{}:", serde_json::Value::String(title)).into_bytes();
    record.view.json_keys.get_or_init(|| distinct_titles(record.columns()).into_iter().map(key).collect())
}
