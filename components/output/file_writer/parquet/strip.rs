//! Reads [strips](super::super::strips) back.

use super::super::columns::Type;

/// One column of some rows.
#[derive(Clone, Copy)]
pub struct Strip<'a> {
    pub rows: usize,
    pub values: &'a [u8],
    nulls: &'a [u8],
}

/// The rows that one worker added at once, from the next column on.
pub struct Part<'a> {
    pub rows: usize,
    rest: &'a [u8],
}

impl<'a> Part<'a> {
    pub fn all(mut rest: &'a [u8], columns: usize) -> Vec<Part<'a>> {
        let mut parts = Vec::new();
        while !rest.is_empty() {
            parts.push(Part { rows: take_length(&mut rest), rest });
            (0..2 * columns).for_each(|_| _ = take_sized(&mut rest));
        }
        parts
    }

    pub fn next_column(&mut self) -> Strip<'a> {
        Strip { rows: self.rows, values: take_sized(&mut self.rest), nulls: take_sized(&mut self.rest) }
    }
}

impl<'a> Strip<'a> {
    pub fn nulls(&self) -> impl ExactSizeIterator<Item = usize> {
        self.nulls.as_chunks().0.iter().map(|row| u32::from_le_bytes(*row) as usize)
    }

    /// The values, each with its first 16 bytes as a number, lowest first. Most can be hashed and
    /// compared by that alone, with no branch on their length.
    #[inline]
    pub fn iter(&self, kind: Type) -> impl Iterator<Item = (&'a [u8], u128)> + use<'a> {
        const MASKS: [u128; 17] = {
            let (mut masks, mut length) = ([0; 17], 1);
            while length <= 16 {
                masks[length] = u128::MAX >> (128 - 8 * length);
                length += 1;
            }
            masks
        };
        let (mut rest, width) = (self.values, kind.width());
        (0..self.rows - self.nulls().len()).map(move |_| {
            let length = if width == 0 { take_length(&mut rest) } else { width };
            let head = rest.first_chunk().copied().unwrap_or_else(|| padded(rest));
            let value;
            (value, rest) = rest.split_at(length);
            (value, u128::from_le_bytes(head) & MASKS[length.min(16)])
        })
    }
}

#[cold]
fn padded(short: &[u8]) -> [u8; 16] {
    std::array::from_fn(|at| short.get(at).copied().unwrap_or(0))
}

#[inline]
fn take_length(rest: &mut &[u8]) -> usize {
    let length;
    (length, *rest) = rest.split_first_chunk().expect("a length comes first");
    u32::from_le_bytes(*length) as usize
}

fn take_sized<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let (length, taken);
    length = take_length(rest);
    (taken, *rest) = rest.split_at(length);
    taken
}
