//! A slice of a flat column as its pages hold it. A value becomes text only if its row is wanted.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Type;

use super::value::{self, Meaning};
use crate::format::slice::{Cell, Kind, Loaded, Texts};

pub(super) const NULL: u32 = u32::MAX;

/// One for each page that the slice reaches into.
pub(super) struct Pieces(pub Vec<Piece>);

pub(super) struct Piece {
    pub length: usize,
    /// If some rows are `NULL`, each row's place among the values.
    pub places: Option<Vec<u32>>,
    pub values: Values,
}

pub(super) enum Values {
    Plain(Plain),
    Indexes(Arc<Texts>, Vec<u32>),
}

/// Numbers side by side, or strings that each follow their length.
pub(super) struct Plain {
    kind: Type,
    meaning: Meaning,
    data: Bytes,
    /// Where each string's length starts, and where the last ends.
    starts: Vec<u32>,
}

impl Plain {
    /// Takes `count` values off the front of `data`.
    pub fn take(kind: Type, meaning: Meaning, data: &mut Bytes, count: usize) -> Option<Plain> {
        let mut starts = Vec::new();
        let size = match kind {
            Type::INT32 | Type::FLOAT => count * 4,
            Type::INT64 | Type::DOUBLE => count * 8,
            _ => {
                let (data, mut at) = (&data[..], 0);
                starts = vec![0; (count <= data.len() / 4).then_some(count + 1)?];
                for start in &mut starts[1..] {
                    at += 4 + u32::from_le_bytes(*data.get(at..)?.first_chunk()?) as usize;
                    *start = at as u32;
                }
                at
            }
        };
        (size <= data.len()).then(|| Plain { kind, meaning, data: data.split_to(size), starts })
    }

    /// Adds one value's text to `out`.
    #[inline]
    pub fn store(&self, index: usize, out: &mut Texts) -> Cell {
        let (narrow, wide) = (|| self.data.as_chunks().0[index], || self.data.as_chunks().0[index]);
        match self.kind {
            Type::INT32 => out.store_json(|text| self.meaning.narrow(i32::from_le_bytes(narrow()), text)),
            Type::INT64 => out.store_json(|text| self.meaning.integer(i64::from_le_bytes(wide()), text)),
            Type::FLOAT => out.store_json(|text| value::float(f32::from_le_bytes(narrow()), text)),
            Type::DOUBLE => out.store_json(|text| value::float(f64::from_le_bytes(wide()), text)),
            _ => match &self.data[self.starts[index] as usize + 4..self.starts[index + 1] as usize] {
                text if matches!(self.meaning, Meaning::Themselves)
                    && (text.is_ascii() || simdutf8::basic::from_utf8(text).is_ok()) =>
                {
                    out.store(text, Kind::String)
                }
                bytes => out.store_json(|text| self.meaning.bytes(bytes, text)),
            },
        }
    }
}

impl Piece {
    /// Gives each of `rows` that is not null the cell for its place among the values.
    #[inline(always)]
    fn each(&self, first: usize, rows: &[u32], out: &mut Texts, mut cell: impl FnMut(usize, &mut Texts) -> Cell) {
        for &row in rows {
            let own = row as usize - first;
            match self.places.as_ref().map_or(own as u32, |places| places[own]) {
                NULL => {}
                place => out.cells[row as usize] = cell(place as usize, out),
            }
        }
    }
}

impl Loaded for Pieces {
    fn size(&self) -> usize {
        let size = |piece: &Piece| match &piece.values {
            Values::Plain(plain) => plain.data.len(),
            Values::Indexes(dictionary, indexes) => {
                indexes.len() * dictionary.text.len() / dictionary.cells.len().max(1)
            }
        };
        self.0.iter().map(size).sum()
    }

    fn write(&self, mut live: &[u32], out: &mut Texts) {
        let mut first = 0;
        for piece in &self.0 {
            let rows;
            (rows, live) = live.split_at(live.partition_point(|&row| (row as usize) < first + piece.length));
            match &piece.values {
                Values::Plain(plain) => piece.each(first, rows, out, |place, out| plain.store(place, out)),
                Values::Indexes(dictionary, indexes) => {
                    // Values are copied one by one until that has cost as much as the whole dictionary would.
                    let (limit, mut base) = (out.text.len() + dictionary.text.len(), None);
                    let small = dictionary.text.len() <= rows.len() * 32;
                    piece.each(first, rows, out, |place, out| {
                        let cell = dictionary.cells[indexes[place] as usize];
                        if base.is_none() && (small || out.text.len() > limit) {
                            base = Some(out.store(&dictionary.text, Kind::Bare).start);
                        }
                        match base {
                            Some(base) => Cell { start: base + cell.start, end: base + cell.end, ..cell },
                            None => out.store(dictionary.get(cell), cell.kind),
                        }
                    });
                }
            }
            first += piece.length;
        }
    }
}
