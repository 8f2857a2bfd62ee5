//! A store's groups in the order of their keys, cut into parts that workers can take.

use processor::Result;

use super::key_set::Sorted;
use super::state::State;
use super::table::{self, Table};
use crate::components::expression::list;

/// A part is full with so many groups or, if they are encoded, bytes.
pub const GROUPS: usize = 4096;
const BYTES: usize = 192 << 10;

/// The parts, in order.
pub type Parts<'a, 'b> = &'a mut (dyn Iterator<Item = Result<Part<'b>>> + Send);

/// Some groups whose keys follow each other.
pub enum Part<'a> {
    /// With their places in the table.
    Stored(&'a Table, &'a [Sorted]),
    Encoded(Encoded),
}

/// Groups as spills hold them.
pub struct Encoded {
    /// A list: each key, and after it the states that different files have for it.
    pub items: Vec<u8>,
    /// For each key, how many such items follow.
    pub counts: Vec<u16>,
    /// If any, further states of the last group.
    pub last: Vec<State>,
    width: usize,
}

impl Encoded {
    pub fn new(width: usize) -> Encoded {
        let (items, counts) = (Vec::with_capacity(BYTES + 1024), Vec::with_capacity(GROUPS));
        Encoded { items, counts, last: Vec::new(), width }
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.counts.len() >= GROUPS || self.items.len() >= BYTES || !self.last.is_empty()
    }
}

impl Part<'_> {
    /// Visits each group, in order.
    #[inline]
    pub fn each(self, mut visit: impl FnMut(&[u8], &[State]) -> Result<()>) -> Result<()> {
        let Encoded { items, counts, mut last, width } = match self {
            Part::Stored(table, places) => return table.at(places).try_for_each(|(key, states)| visit(key, states)),
            Part::Encoded(encoded) => encoded,
        };
        let (mut items, mut states) = (list::items(&items), vec![State::Empty; width]);
        for (after, &count) in (0..counts.len()).rev().zip(&counts) {
            states.iter_mut().for_each(State::reset);
            if after == 0 && !last.is_empty() {
                states = std::mem::take(&mut last);
            }
            let key = items.next().expect("each count has a key");
            for encoded in items.by_ref().take(count.into()) {
                table::decode(encoded, &mut states)?;
            }
            visit(key, &states)?;
        }
        Ok(())
    }
}
