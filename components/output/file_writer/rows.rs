//! The form in which records wait to become a row group of Parquet.
//!
//! A row is its length and then its values. A text is its length and its bytes, as Parquet stores it.
//! Any other value is a 1 and eight bytes, or a 0 for null. Lengths take four bytes, lowest first.

use processor::format::Values;
use processor::{Reason, RecordRef};

use super::columns::{Selected, Type};

const NOT_UTF8: &str = "a value is not UTF-8, which Parquet requires; set [csv] encoding, as in \"windows-1252\"";
const UNNAMED: &str = "it has more columns or keys than the first record or [fields]; name those to write in Columns";

/// Appends a row of the selected columns.
#[inline]
pub fn selected(record: RecordRef, columns: &[Selected], mark: u8, out: &mut Vec<u8>) -> Result<(), Reason> {
    row(out, |out| {
        for column in columns {
            match (column.kind, record.get(column.field)) {
                (Type::Text, value) => text(value, out).map_err(|cause| column.refuse(cause))?,
                (_, []) => out.push(0),
                (_, value) => {
                    out.push(1);
                    out.extend_from_slice(&column.read(value, mark)?.to_le_bytes());
                }
            }
        }
        Ok(())
    })
}

/// Appends a row of every column, as text.
pub fn whole(record: RecordRef, values: &mut Values, out: &mut Vec<u8>) -> Result<(), Reason> {
    let width = record.columns().len();
    if width == 0 {
        return Err("it has no columns; name some in Columns".into());
    }
    row(out, |out| {
        let written = values.each(record, |index, value| match value {
            _ if index < width => text(value, out),
            [] => Ok(()),
            _ => Err(UNNAMED),
        });
        written.map_err(Reason::from)
    })
}

#[inline]
fn row(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> Result<(), Reason>) -> Result<(), Reason> {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    fill(out)?;
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

#[inline]
fn text(value: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
    if !value.is_ascii() && simdutf8::basic::from_utf8(value).is_err() {
        return Err(NOT_UTF8);
    }
    out.extend_from_slice(&(value.len() as u32).to_le_bytes());
    out.extend_from_slice(value);
    Ok(())
}

/// Takes a row or a text off the front, with its length.
#[cfg(feature = "parquet")]
#[inline]
pub fn take_sized<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let length = u32::from_le_bytes(*rest.first_chunk().expect("a length comes first"));
    let taken;
    (taken, *rest) = rest.split_at(4 + length as usize);
    taken
}

/// Takes any other value off the front.
#[cfg(feature = "parquet")]
#[inline]
pub fn take_typed<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8; 8]> {
    let taken;
    (taken, *rest) = rest.split_at(if rest[0] == 0 { 1 } else { 9 });
    taken[1..].first_chunk()
}
