//! Puts a set's keys in order.

use super::{KeySet, head};

/// Keys that agree in more bytes than this are compared whole.
const DEEPEST: usize = 256;

/// A key's place. Above it stand the next few of its bytes, so that most comparisons are of two integers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sorted(u128);

impl Sorted {
    const BYTES: usize = 12;

    #[inline(always)]
    pub fn place(self) -> u32 {
        self.0 as u32
    }

    /// Whether the keys may be equal.
    #[inline(always)]
    pub fn ties(self, other: Sorted) -> bool {
        self.0 >> u32::BITS == other.0 >> u32::BITS
    }
}

impl<const NUMBERED: bool> KeySet<NUMBERED> {
    /// Fills `order` with the places, in the order of their keys.
    pub fn sort(&self, order: &mut Vec<Sorted>) {
        order.clear();
        order.extend(self.places().map(|place| Sorted(place.into())));
        self.sort_from(order, 0);
    }

    /// The keys, in order.
    pub fn sorted_keys(&self) -> impl Iterator<Item = &[u8]> {
        let mut order = Vec::new();
        self.sort(&mut order);
        order.into_iter().map(|item| self.key(item.place()))
    }

    /// Sorts keys that agree in their first `known` bytes, if zeros are taken to follow a shorter one.
    fn sort_from(&self, order: &mut [Sorted], mut known: usize) {
        loop {
            let (mut ones, mut zeros, mut longest) = (0, 0, 0);
            for item in order.iter_mut() {
                let (onwards, length, _) = self.entry(item.place());
                let next = head(&onwards[known.min(length)..], length.saturating_sub(known).min(Sorted::BYTES));
                *item = Sorted(next.swap_bytes() | u128::from(item.place()));
                (ones, zeros, longest) = (ones | next, zeros | !next, longest.max(length));
            }
            if longest <= known || known > DEEPEST {
                return order.sort_unstable_by_key(|item| self.key(item.place()));
            }
            // Bytes that all share are better skipped now, while the keys are read in a row.
            match ((ones & zeros).trailing_zeros() as usize / 8).min(Sorted::BYTES) {
                shared @ 2.. if longest > known + Sorted::BYTES => known += shared,
                _ => break,
            }
        }
        // Keys often come in ascending runs, which only the stable sort makes use of.
        if order.windows(2).filter(|pair| pair[0] > pair[1]).count() < order.len() / 512 {
            order.sort();
        } else {
            order.sort_unstable();
        }
        let mut ties = order.chunk_by_mut(|one, other| one.ties(*other)).filter(|tied| tied.len() > 1);
        loop {
            let ask = |tied: &&mut [Sorted]| tied.iter().take(8).for_each(|item| self.ask_for(item.place()));
            let some: smallvec::SmallVec<[_; 16]> = ties.by_ref().take(16).inspect(ask).collect();
            if some.is_empty() {
                return;
            }
            some.into_iter().for_each(|tied| self.sort_from(tied, known + Sorted::BYTES));
        }
    }
}
