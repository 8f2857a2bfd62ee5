//! Puts a set's keys in order.

use super::{KeySet, head};

/// A key's place. Above it stand the next few of its bytes, so that most comparisons are of two integers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sorted(u128);

impl Sorted {
    const BYTES: usize = 12;

    #[inline(always)]
    pub fn place(self) -> u32 {
        self.0 as u32
    }
}

impl<const NUMBERED: bool> KeySet<NUMBERED> {
    /// Fills `order` with the places, in the order of their keys.
    pub fn sort(&self, order: &mut Vec<Sorted>) {
        order.clear();
        order.extend(self.places().map(|place| self.sorted(place, 0)));
        self.sort_from(order, 0);
    }

    /// The keys, in order.
    pub fn sorted_keys(&self) -> impl Iterator<Item = &[u8]> {
        let mut order = Vec::new();
        self.sort(&mut order);
        order.into_iter().map(|item| self.key(item.place()))
    }

    #[inline(always)]
    fn sorted(&self, place: u32, known: usize) -> Sorted {
        let (onwards, length, _) = self.entry(place);
        let next = head(&onwards[known.min(length)..], length.saturating_sub(known).min(Sorted::BYTES));
        Sorted(next.swap_bytes() | u128::from(place))
    }

    /// Sorts keys that agree in their first `known` bytes.
    fn sort_from(&self, order: &mut [Sorted], known: usize) {
        // Keys often come in ascending runs, which only the stable sort makes use of.
        let descents = order.windows(2).filter(|pair| pair[0] > pair[1]).count();
        if descents < order.len() / 512 {
            order.sort()
        } else {
            order.sort_unstable()
        }
        let known = known + Sorted::BYTES;
        for tied in order.chunk_by_mut(|one, other| one.0 >> 32 == other.0 >> 32).filter(|tied| tied.len() > 1) {
            if tied.len() <= 8 || known > 8 * Sorted::BYTES {
                tied.sort_unstable_by_key(|item| self.key(item.place()));
            } else {
                tied.iter_mut().for_each(|item| *item = self.sorted(item.place(), known));
                self.sort_from(tied, known);
            }
        }
    }
}
