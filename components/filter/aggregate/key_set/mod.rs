//! A set of byte strings, in two allocations however many they are.
//!
//! Finding a key takes two loads from anywhere in memory, the second waiting for the first. So each step
//! is taken for many keys in turn, and asks ahead for what the next will read.

mod index;
mod probe;
mod sort;
mod stored;

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;

use self::index::Index;
use self::probe::HEAD;
pub use self::probe::{Probe, head};
pub use self::sort::Sorted;
pub use self::stored::{Bytes, Keys};
use super::intrinsics::prefetch;

/// A key starts at a multiple of so many bytes. Its place counts those.
const UNIT: usize = 4;
/// With an index of up to so many bytes, a set stays in the cache.
const CACHED: usize = 64 << 10;
/// Up to so many of a group's distinct values have no index, as there may be millions of such sets.
const FEW: usize = 12;
/// How many keys take a step together. A byte can count them.
pub const STEP: usize = 256;

/// With `NUMBERED`, it numbers its keys from 0 as they come.
#[derive(Clone, Default)]
pub struct KeySet<const NUMBERED: bool = false> {
    index: Index,
    /// Each key after its length and its number, and then `HEAD` spare bytes.
    entries: Vec<u8>,
    count: usize,
    hasher: RandomState,
}

impl<const NUMBERED: bool> KeySet<NUMBERED> {
    const HEADER: usize = if NUMBERED { 8 } else { 4 };

    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    /// Its memory. That of groups includes what sorting will need.
    #[inline]
    pub fn size(&self) -> usize {
        self.entries.len() + self.index.size() + usize::from(NUMBERED) * self.count * size_of::<Sorted>()
    }

    /// Whether asking ahead for its parts would be a waste.
    pub fn is_cached(&self) -> bool {
        self.index.size() <= CACHED
    }

    /// The bytes from the start of a key on, its length, and its number.
    #[inline(always)]
    fn entry(&self, place: u32) -> (&[u8], usize, u32) {
        let (header, onwards) = self.entries[place as usize * UNIT - Self::HEADER..].split_at(Self::HEADER);
        let word = |at: usize| u32::from_le_bytes(header[at..at + 4].try_into().expect("it has four bytes"));
        (onwards, word(0) as usize, if NUMBERED { word(4) } else { 0 })
    }

    #[inline(always)]
    pub fn key(&self, place: u32) -> &[u8] {
        let (onwards, length, _) = self.entry(place);
        &onwards[..length]
    }

    #[inline(always)]
    pub fn number(&self, place: u32) -> u32 {
        self.entry(place).2
    }

    /// Asks for the memory of a key that is about to be read.
    #[inline(always)]
    pub fn ask_for(&self, place: u32) {
        prefetch(&self.entries, (place as usize * UNIT).wrapping_sub(Self::HEADER));
        prefetch(&self.entries, place as usize * UNIT + HEAD - 1);
    }

    /// The same for the first few keys.
    #[inline(always)]
    pub fn ask_for_few(&self) {
        [0, 64, 128].into_iter().for_each(|at| prefetch(&self.entries, at));
    }

    /// Those of the keys, in the order in which they came.
    #[inline]
    fn places(&self) -> impl ExactSizeIterator<Item = u32> + Clone {
        let mut next = Self::HEADER / UNIT;
        (0..self.count).map(move |_| {
            let after = next + (self.entry(next as u32).1 + Self::HEADER).div_ceil(UNIT);
            std::mem::replace(&mut next, after) as u32
        })
    }

    /// The keys, in that order.
    #[inline]
    pub fn probes(&self) -> impl ExactSizeIterator<Item = Probe<'_>> {
        self.places().map(|place| self.entry(place)).map(|(onwards, length, _)| Probe::new(onwards, length))
    }

    #[inline(always)]
    fn hash(&self, probe: &Probe) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write_u128(probe.head);
        if probe.key.len() > HEAD {
            hasher.write(&probe.key[HEAD..]);
        }
        // Keys that differ in a few digits would otherwise crowd together.
        (hasher.finish().wrapping_add(probe.key.len() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32 | 1
    }

    #[inline(always)]
    fn holds_at(&self, place: u32, probe: &Probe) -> bool {
        let ((own, own_length, _), length) = (self.entry(place), probe.key.len());
        own_length == length
            && head(own, length) == probe.head
            && (length <= HEAD || own[HEAD..length] == probe.key[HEAD..])
    }

    /// Gives the key's number.
    #[inline(always)]
    pub fn insert(&mut self, mut probe: Probe) -> u32 {
        probe.hash = self.hash(&probe);
        self.find(&probe).unwrap_or_else(|| self.add(probe))
    }

    /// The same, if it is there.
    #[inline(always)]
    pub fn get(&self, mut probe: Probe) -> Option<u32> {
        probe.hash = self.hash(&probe);
        self.find(&probe)
    }

    #[inline(always)]
    fn find(&self, probe: &Probe) -> Option<u32> {
        if !NUMBERED && self.count <= FEW {
            return self.places().any(|place| self.holds_at(place, probe)).then_some(0);
        }
        self.index.find(probe.hash, |place| self.holds_at(place, probe)).map(|place| self.number(place))
    }

    /// Writes the next entry, and gives its place.
    #[inline(always)]
    fn write(&mut self, Probe { key, head, .. }: Probe) -> u32 {
        let (start, number) = (self.entries.len().saturating_sub(HEAD), self.count as u32);
        let length = u32::try_from(key.len()).expect("a key is under 4 GiB");
        let place = u32::try_from((start + Self::HEADER) / UNIT).expect("the keys of one set are under 16 GiB");
        self.entries.truncate(start);
        // Room for a few short keys, so that a small set is allocated once.
        self.entries.reserve(if start == 0 { 104 } else { 0 });
        self.entries.extend_from_slice(&(u64::from(number) << 32 | u64::from(length)).to_le_bytes()[..Self::HEADER]);
        self.entries.extend_from_slice(&head.to_le_bytes());
        if key.len() > HEAD {
            self.entries.extend_from_slice(&key[HEAD..]);
        }
        self.entries.extend_from_slice(&[0; HEAD + UNIT]);
        self.entries.truncate(start + Self::HEADER + key.len().next_multiple_of(UNIT) + HEAD);
        place
    }

    /// Adds a key whether or not it is there, and gives its number. It can be sorted, but not found.
    #[inline(always)]
    pub fn append(&mut self, probe: Probe) -> u32 {
        self.write(probe);
        self.count += 1;
        self.count as u32 - 1
    }

    #[inline(never)]
    fn add(&mut self, probe: Probe) -> u32 {
        let (place, number, hash) = (self.write(probe), self.count as u32, probe.hash);
        if !NUMBERED && self.count == FEW {
            let mut index = Index::default();
            for (count, (place, probe)) in self.places().zip(self.probes()).enumerate() {
                index.add(self.hash(&probe), place, count);
            }
            self.index = index;
        }
        if NUMBERED || self.count >= FEW {
            self.index.add(hash, place, self.count);
        }
        self.count += 1;
        number
    }

    /// Inserts each key. `found` gets their numbers, some at a time.
    #[inline(always)]
    pub fn insert_all<'a>(&mut self, mut keys: impl Iterator<Item = Probe<'a>>, mut found: impl FnMut(&[u32])) {
        while self.is_cached() {
            let Some(probe) = keys.next() else { return };
            found(&[self.insert(probe)]);
        }
        Self::insert_each(self, |set, _| set, keys, found);
    }

    /// Inserts each key into the one of `sets` that `pick` gives for its index. `found` gets their
    /// numbers, some at a time. Returns by how much the sets' memory grew.
    #[inline(always)]
    pub fn insert_each<'a, Sets>(
        sets: &mut Sets,
        pick: impl Fn(&mut Sets, usize) -> &mut Self,
        mut keys: impl Iterator<Item = Probe<'a>>,
        mut found: impl FnMut(&[u32]),
    ) -> usize {
        let (mut some, mut first, mut grown) = (Vec::with_capacity(STEP), 0, 0);
        loop {
            some.clear();
            for (at, mut probe) in (first..first + STEP).zip(&mut keys) {
                let set = pick(sets, at);
                probe.hash = set.hash(&probe);
                if set.index.size() == 0 {
                    set.ask_for_few()
                } else {
                    set.index.ask_for(probe.hash)
                }
                some.push(probe);
            }
            // Whether a key is new is hard to guess. So the keys are first dealt, with no branch, into two lists.
            let (mut old, mut new, mut olds, mut numbers) = ([0; STEP], [0; STEP], 0, [0; STEP]);
            for (at, probe) in some.iter_mut().enumerate() {
                let set = pick(sets, first + at);
                probe.guess = set.index.guess(probe.hash);
                set.ask_for(probe.guess);
                (old[olds % STEP], new[(at - olds) % STEP]) = (at as u8, at as u8);
                olds += usize::from(probe.guess != 0);
            }
            let mut news = some.len() - olds;
            for at in old[..olds].iter().map(|&at| usize::from(at)) {
                let (set, probe) = (pick(sets, first + at), &some[at]);
                if set.holds_at(probe.guess, probe) {
                    numbers[at] = set.number(probe.guess);
                } else {
                    (new[news], news) = (at as u8, news + 1);
                }
            }
            for at in new[..news].iter().map(|&at| usize::from(at)) {
                let (set, probe) = (pick(sets, first + at), &some[at]);
                let before = set.size();
                numbers[at] = set.find(probe).unwrap_or_else(|| set.add(*probe));
                grown += set.size() - before;
            }
            found(&numbers[..some.len()]);
            if some.len() < STEP {
                return grown;
            }
            first += STEP;
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.insert_all(other.probes(), |_| {});
    }

    /// Keeps its memory, but perhaps not that of the index.
    pub fn clear(&mut self, frees_index: bool) {
        if frees_index {
            self.index = Index::default()
        } else {
            self.index.clear()
        }
        self.entries.clear();
        self.count = 0;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::components::expression::list;

    #[test]
    fn it_numbers_sorts_and_stores_each_key_once() {
        let mut random = fastrand::Rng::with_seed(4);
        for (count, longest) in [(0, 0), (9, 2), (16, 40), (300, 20), (3000, 120), (30_000, 24)] {
            let (mut keys, mut all) = (Vec::new(), BTreeSet::new());
            for _ in 0..count {
                // Long runs of zeros make keys that differ late, or only in their length.
                let mut key = vec![0; random.usize(..=longest)];
                key.iter_mut().rev().take(3).for_each(|byte| *byte = random.u8(..20) * 13);
                list::push(&mut keys, &key);
                all.insert(key);
            }
            let (mut numbered, mut plain, mut numbers) = (KeySet::<true>::default(), <KeySet>::default(), Vec::new());
            numbered.insert_all(Probe::each(&keys), |some| numbers.extend_from_slice(some));
            let by_number: Vec<&[u8]> = numbered.probes().map(|probe| probe.key).collect();
            assert!(numbers.iter().map(|&number| by_number[number as usize]).eq(list::items(&keys)));
            let mut order = Vec::new();
            numbered.sort(&mut order);
            assert!(order.iter().map(|item| by_number[numbered.number(item.place()) as usize]).eq(&all));

            plain.insert_all(Probe::each(&keys), |_| {});
            let mut read: KeySet = postcard::from_bytes(&postcard::to_stdvec(&plain).unwrap()).unwrap();
            assert_eq!(read.len(), all.len());
            read.extend(&plain);
            assert!(read.sorted_keys().eq(&all));
        }
    }
}
