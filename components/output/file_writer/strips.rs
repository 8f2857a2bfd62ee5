//! The form in which records wait to become a row group of Parquet.
//!
//! A worker takes its records apart while they are in its cache. What it adds to a series is their
//! count and then a strip for each column: its values in Parquet's plain encoding, except that a truth
//! value takes a byte, and then the rows that are null instead. The count and each null row take
//! four bytes, lowest first, and so does the length that comes before either half of a strip.

use processor::format::{Values, append_value};
use processor::{Reason, RecordRef, Records};

use super::columns::{Selected, Type};

const NOT_UTF8: &str = "a value is not UTF-8, which Parquet requires; set [csv] encoding, as in \"windows-1252\"";
const UNNAMED: &str = "it has more columns or keys than the first record or [fields]; name those to write in Columns";

/// One worker's buffers for making strips.
#[derive(Clone, Default)]
pub struct Splitter {
    values: Values,
    nulls: Vec<u8>,
    /// The values of each column of whole records.
    texts: Vec<Vec<u8>>,
}

impl Splitter {
    /// Appends the strips of the selected columns of the records at `indexes`, and rejects those that do not fit.
    pub fn selected(
        &mut self,
        records: &mut Records,
        indexes: &[u32],
        columns: &[Selected],
        mark: u8,
        out: &mut Vec<u8>,
    ) {
        if indexes.is_empty() {
            return;
        }
        let (start, mut faults) = (out.len(), Vec::new());
        put_length(indexes.len(), out);
        for column in columns {
            let all = indexes.iter().map(|&index| (index, records.get(index as usize)));
            self.nulls.clear();
            let values = sized(out, |out| match column.kind {
                Type::Text => all.clone().for_each(|(_, record)| {
                    put_length(record.get(column.field).len(), out);
                    append_value(record, column.field, out);
                }),
                _ => {
                    for (row, (index, record)) in all.clone().enumerate() {
                        match record.get(column.field) {
                            [] => put_length(row, &mut self.nulls),
                            text => match column.read(text, mark) {
                                Ok(bits) => {
                                    out.extend_from_slice(&bits.to_le_bytes());
                                    out.truncate(out.len() - 8 + column.kind.width());
                                }
                                Err(reason) => faults.push((index, reason)),
                            },
                        }
                    }
                }
            });
            // A short length is ASCII too, so most strips are checked in one go.
            if column.kind == Type::Text && !values.is_ascii() {
                let wrong = all.filter(|(_, record)| !is_utf8(record.get(column.field)));
                faults.extend(wrong.map(|(index, _)| (index, column.refuse(NOT_UTF8))));
            }
            sized(out, |out| out.extend_from_slice(&self.nulls));
        }
        if !faults.is_empty() {
            out.truncate(start);
            faults.sort_by_key(|(index, _)| *index);
            faults.dedup_by_key(|(index, _)| *index);
            let fits = |index: &u32| faults.binary_search_by_key(index, |(index, _)| *index).is_err();
            self.selected(records, &indexes.iter().copied().filter(fits).collect::<Vec<_>>(), columns, mark, out);
            faults.into_iter().for_each(|(index, reason)| records.reject(records.get(index as usize), reason));
        }
    }

    /// The same for every column, as text.
    pub fn whole(&mut self, records: &mut Records, indexes: &[u32], out: &mut Vec<u8>) {
        self.texts.resize_with(records.columns().len(), Vec::new);
        let (mut count, mut ends) = (0, Vec::new());
        for &index in indexes {
            let record = records.get(index as usize);
            ends.clear();
            match self.add_whole(record, &mut ends) {
                Ok(()) => count += 1,
                Err(reason) => {
                    self.texts.iter_mut().zip(&ends).for_each(|(text, &end)| text.truncate(end));
                    records.reject(record, reason);
                }
            }
        }
        if count > 0 {
            put_length(count, out);
            for text in &mut self.texts {
                sized(out, |out| out.append(text));
                put_length(0, out);
            }
        }
    }

    /// `ends` gets the former length of each text that has grown.
    fn add_whole(&mut self, record: RecordRef, ends: &mut Vec<usize>) -> Result<(), Reason> {
        if self.texts.is_empty() {
            return Err("it has no columns; name some in Columns".into());
        }
        self.values.each(record, |index, value| match self.texts.get_mut(index) {
            Some(text) if is_utf8(value) => {
                ends.push(text.len());
                put_length(value.len(), text);
                text.extend_from_slice(value);
                Ok(())
            }
            Some(_) => Err(NOT_UTF8.into()),
            None if value.is_empty() => Ok(()),
            None => Err(UNNAMED.into()),
        })
    }
}

#[inline]
fn is_utf8(value: &[u8]) -> bool {
    value.is_ascii() || simdutf8::basic::from_utf8(value).is_ok()
}

#[inline]
fn put_length(length: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&(length as u32).to_le_bytes());
}

/// Appends what `fill` does after its length, and shows it.
#[inline]
pub fn sized(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
    put_length(0, out);
    let start = out.len();
    fill(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
    &out[start..]
}
