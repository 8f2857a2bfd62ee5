//! A stripe of a flat column as its pages hold it. A value becomes text only if its row is wanted.

use std::ops::Range;
use std::sync::Arc;

use super::buffer::Buffer;
use super::plain::{Plain, each};
use crate::format::slice::{Kind, Loaded, Texts};

/// How many rows become text between two looks at how much that is.
const STEP: usize = 256;

/// One for each page that holds wanted rows.
pub(super) struct Pieces(pub Vec<Piece>);

pub(super) struct Piece {
    pub rows: Range<u32>,
    pub values: Arc<Plain>,
    /// Whether the values are a dictionary.
    pub shared: bool,
    pub places: Places,
}

/// Where each row's value is, or `NULL`.
pub(super) enum Places {
    From(u32),
    Listed(Buffer<u32>),
}

/// Runs `$body` with the places of `$rows` as an iterator, so that each kind gets a loop of its own.
macro_rules! with_places {
    ($piece:expr, $rows:expr, |$places:ident| $body:expr) => {{
        let (own, start) = ($rows.iter(), $piece.rows.start);
        match &$piece.places {
            &$crate::format::parquet::pieces::Places::From(first) => {
                let $places = own.map(move |row| row - start + first);
                $body
            }
            $crate::format::parquet::pieces::Places::Listed(listed) => {
                let listed = &listed[..];
                let $places = own.map(move |row| listed[(row - start) as usize]);
                $body
            }
        }
    }};
}
pub(super) use with_places;

impl Piece {
    pub fn write(&self, mut rows: &[u32], out: &mut Texts) {
        if !self.shared {
            return with_places!(self, rows, |places| self.values.write(places, out));
        }
        // A dictionary's values are copied one by one until that has cost as much as all of them would.
        let size = self.values.size();
        let (limit, step) = (out.text.len() + size, STEP.min((64 << 20) / size.max(1)).max(1));
        let small = size <= rows.len() * 16;
        while !small && out.text.len() < limit && !rows.is_empty() {
            let some;
            (some, rows) = rows.split_at(step.min(rows.len()));
            with_places!(self, some, |places| self.values.write(places, out));
        }
        if !rows.is_empty() {
            let Texts { text, cells } = self.values.texts();
            let base = out.store(text, Kind::Bare).start;
            with_places!(self, rows, |places| each(places, out, |place, _| cells[place].moved(base)));
        }
    }
}

impl Pieces {
    /// Shares out rows, which ascend, among the pieces that hold them.
    pub fn share<'a>(&'a self, mut rows: &'a [u32]) -> impl Iterator<Item = (&'a Piece, &'a [u32])> {
        std::iter::from_fn(move || {
            let first = *rows.first()?;
            let own;
            let piece = &self.0[self.0.partition_point(|piece| piece.rows.end <= first)];
            (own, rows) = rows.split_at(rows.partition_point(|&row| row < piece.rows.end));
            Some((piece, own))
        })
    }
}

impl Loaded for Pieces {
    fn size(&self, rows: &[u32]) -> usize {
        self.share(rows).map(|(piece, rows)| rows.len() * piece.values.size() / piece.values.len().max(1)).sum()
    }

    fn write(&self, rows: &[u32], out: &mut Texts) {
        self.share(rows).for_each(|(piece, rows)| piece.write(rows, out));
    }
}
