//! The values of a column as text, side by side.

use std::ops::Range;

use super::json;

/// What a value is in JSON.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Null,
    String,
    /// Its text is JSON.
    Bare,
}

/// A value's start, length and kind, in one word, so that it is never stored in parts and loaded whole.
#[derive(Clone, Copy, Default)]
pub(super) struct Cell(u64);

impl Cell {
    #[inline]
    fn new(start: usize, length: usize, kind: Kind) -> Cell {
        Cell((start as u64) << 32 | u64::from((length as u32) << 2) | kind as u64)
    }

    #[inline]
    pub fn start(self) -> usize {
        (self.0 >> 32) as usize
    }

    #[inline]
    pub fn len(self) -> usize {
        (self.0 as u32 >> 2) as usize
    }

    #[inline]
    pub fn is(self, kind: Kind) -> bool {
        self.0 & 3 == kind as u64
    }

    /// The cell in a copy of its text that starts at `base`.
    #[inline]
    pub fn moved(self, base: usize) -> Cell {
        Cell(self.0.wrapping_add((base as u64) << 32))
    }
}

/// The values of one column, as fields hold them.
#[derive(Default)]
pub(super) struct Texts {
    pub text: Vec<u8>,
    pub cells: Vec<Cell>,
}

impl Texts {
    #[inline]
    pub fn get(&self, cell: Cell) -> &[u8] {
        &self.text[cell.start()..][..cell.len()]
    }

    #[inline]
    pub fn store(&mut self, value: &[u8], kind: Kind) -> Cell {
        let start = self.text.len();
        self.text.extend_from_slice(value);
        Cell::new(start, value.len(), kind)
    }

    /// [`Texts::store`] for a part of `all`. A short one is copied at a fixed length, which takes no call.
    #[inline(always)]
    pub fn store_part(&mut self, all: &[u8], part: Range<usize>, kind: Kind) -> Cell {
        match all[part.start..].first_chunk::<32>() {
            Some(padded) if part.len() <= 32 => self.store_start(padded, part.len(), kind),
            _ => self.store(&all[part], kind),
        }
    }

    /// [`Texts::store`] for the first bytes of an array.
    #[inline(always)]
    pub fn store_start<const N: usize>(&mut self, padded: &[u8; N], length: usize, kind: Kind) -> Cell {
        let start = self.text.len();
        self.text.extend_from_slice(padded);
        self.text.truncate(start + length);
        Cell::new(start, length, kind)
    }

    /// Whether its cells can be trusted, since their positions have not overflowed.
    pub fn fits(&self) -> bool {
        self.text.len() < 1 << 30
    }

    /// Whether each value is UTF-8, from this byte and this cell on.
    pub fn is_utf8_from(&self, byte: usize, cell: usize) -> bool {
        let text = &self.text[byte..];
        let starts_well = |cell: &Cell| cell.len() == 0 || self.text[cell.start()] & 0xC0 != 0x80;
        text.is_ascii() || simdutf8::basic::from_utf8(text).is_ok() && self.cells[cell..].iter().all(starts_well)
    }

    /// Stores the value that `write` appends as JSON.
    #[inline]
    pub fn store_json(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Cell {
        let mut start = self.text.len();
        write(&mut self.text);
        let kind = match &self.text[start..] {
            [b'n', ..] => return Cell::default(),
            [b'"', inner @ .., _] if inner.contains(&b'\\') => {
                let escaped = self.text.split_off(start);
                json::unescape(&escaped[1..escaped.len() - 1], &mut self.text);
                Kind::String
            }
            [b'"', ..] => {
                start += 1;
                self.text.pop();
                Kind::String
            }
            _ => Kind::Bare,
        };
        Cell::new(start, self.text.len() - start, kind)
    }
}
