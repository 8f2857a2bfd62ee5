//! The fields that a filter takes out of one value.

use std::ops::Range;

use processor::{Field, Record};

/// Edits that are gathered while a value is read and made afterwards, so that they may replace the
/// value itself, and so that a record that is rejected half-way stays as it was.
#[derive(Clone, Default)]
pub struct Parts {
    ranges: Vec<(Range<usize>, Field)>,
    texts: Vec<(Range<usize>, Field)>,
    buffer: Vec<u8>,
}

impl Parts {
    /// Forgets the edits of the last record.
    #[inline]
    pub fn clear(&mut self) {
        self.ranges.clear();
        self.texts.clear();
        self.buffer.clear();
    }

    /// Gives a field a part of the value, which is not copied.
    #[inline]
    pub fn range(&mut self, field: Field, range: Range<usize>) {
        self.ranges.push((range, field));
    }

    /// Gives a field what `write` appends.
    #[inline]
    pub fn text<T>(&mut self, field: Field, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = self.buffer.len();
        let result = write(&mut self.buffer);
        self.texts.push((start..self.buffer.len(), field));
        result
    }

    /// Makes the edits. The ranges are those of the value of `from`.
    #[inline]
    pub fn apply(&self, record: &mut Record, from: Field) {
        record.copy_parts(from, self.ranges.iter().cloned());
        self.texts.iter().for_each(|(range, field)| record.set(*field, &self.buffer[range.clone()]));
    }
}
