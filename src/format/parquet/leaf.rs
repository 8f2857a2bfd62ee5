//! One column of a row group, a few rows at a time.

use anyhow::ensure;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::schema::types::ColumnDescPtr;

use super::value::{self, Meaning};
use crate::Result;

pub(super) struct Leaf {
    column: ColumnDescPtr,
    meaning: Meaning,
    reader: ColumnReader,
    loaded: Loaded,
    /// The next entry, and the next that has a value.
    entry: usize,
    value: usize,
}

#[derive(Default)]
struct Loaded {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// The values as JSON, and where each ends, after a leading zero.
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Loaded {
    fn fill<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        (skipped, rows): (usize, usize),
        write: impl Fn(&T::T, &mut Vec<u8>),
    ) -> Result<usize> {
        let mut values = Vec::new();
        self.definitions.clear();
        self.repetitions.clear();
        self.text.clear();
        self.ends.clear();
        if skipped > 0 && reader.skip_records(skipped)? < skipped {
            return Ok(0);
        }
        let (read, ..) =
            reader.read_records(rows, Some(&mut self.definitions), Some(&mut self.repetitions), &mut values)?;
        self.ends.push(0);
        for value in &values {
            write(value, &mut self.text);
            self.ends.push(self.text.len());
        }
        Ok(read)
    }
}

impl Leaf {
    pub fn new(column: ColumnDescPtr, reader: ColumnReader) -> Result<Leaf> {
        Ok(Leaf { meaning: Meaning::of(&column)?, column, reader, loaded: Loaded::default(), entry: 0, value: 0 })
    }

    /// Passes over some rows, and reads the entries of the next `count`.
    pub fn load(&mut self, skipped: usize, count: usize) -> Result<()> {
        (self.entry, self.value) = (0, 0);
        let (loaded, meaning, rows) = (&mut self.loaded, self.meaning, (skipped, count));
        let read = match &mut self.reader {
            ColumnReader::BoolColumnReader(reader) => {
                loaded.fill(reader, rows, |&truth, out| out.extend_from_slice(if truth { b"true" } else { b"false" }))
            }
            ColumnReader::Int32ColumnReader(reader) => {
                loaded.fill(reader, rows, |&number, out| meaning.integer(meaning.widen(number), out))
            }
            ColumnReader::Int64ColumnReader(reader) => {
                loaded.fill(reader, rows, |&number, out| meaning.integer(number, out))
            }
            ColumnReader::Int96ColumnReader(reader) => loaded.fill(reader, rows, value::legacy_timestamp),
            ColumnReader::FloatColumnReader(reader) => {
                loaded.fill(reader, rows, |&float, out| value::float(float, out))
            }
            ColumnReader::DoubleColumnReader(reader) => {
                loaded.fill(reader, rows, |&float, out| value::float(float, out))
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                loaded.fill(reader, rows, |bytes, out| meaning.bytes(bytes.data(), out))
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                loaded.fill(reader, rows, |bytes, out| meaning.bytes(bytes.data(), out))
            }
        };
        ensure!(read? == count, "the column {} has fewer rows than its row group", self.column.path());
        Ok(())
    }

    #[inline]
    pub fn definition(&self) -> Option<i16> {
        self.loaded.definitions.get(self.entry).copied()
    }

    /// Past the last entry, a new row starts.
    #[inline]
    pub fn repetition(&self) -> i16 {
        self.loaded.repetitions.get(self.entry).copied().unwrap_or(0)
    }

    /// Steps over an entry that has no value.
    #[inline]
    pub fn skip(&mut self) {
        self.entry += 1;
    }

    #[inline]
    pub fn take(&mut self) -> Option<&[u8]> {
        (self.entry, self.value) = (self.entry + 1, self.value + 1);
        let end = *self.loaded.ends.get(self.value)?;
        Some(&self.loaded.text[self.loaded.ends[self.value - 1]..end])
    }
}
