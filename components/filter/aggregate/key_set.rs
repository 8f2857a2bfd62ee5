//! A set of byte strings, in two allocations however many they are.
//!
//! Finding a key takes two loads from anywhere in memory, the second waiting for the first. So each step
//! is taken for many keys in turn, and asks ahead for what the next will read. `hashbrown` has no way to.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::prefetch::prefetch;

/// The bits of a slot that say where its key starts. The others are the top of the key's hash.
const PLACE: u64 = (1 << 36) - 1;
/// So many of a key's bytes are hashed and compared as one word.
const HEAD: usize = 16;
/// Up to so many slots stay in the cache, with their keys.
const CACHED: usize = 1 << 13;
/// How many keys take a step together.
pub const STEP: usize = 256;

/// With `NUMBERED`, it numbers its keys from 0 as they come.
#[derive(Clone, Default)]
pub struct KeySet<const NUMBERED: bool = false> {
    /// None, or a power of two. A key has the first free one from where the top of its hash points.
    slots: Vec<u64>,
    /// Each key after its number and its length, and then `HEAD` spare bytes.
    entries: Vec<u8>,
    count: usize,
    hasher: RandomState,
}

/// A key on its way into a set.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub key: &'a [u8],
    head: u128,
    hash: u64,
    /// Where the first key with its hash starts, or 0.
    guess: usize,
}

impl<'a> Probe<'a> {
    /// The key is the first `length` of the bytes. It is read faster if more follow.
    #[inline(always)]
    pub fn new(onwards: &'a [u8], length: usize) -> Probe<'a> {
        Probe { key: &onwards[..length], head: head(onwards, length), hash: 0, guess: 0 }
    }

    /// One for each item of a [list](crate::components::expression::list).
    #[inline(always)]
    pub fn each(mut list: &'a [u8]) -> impl Iterator<Item = Probe<'a>> {
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let (length, rest) = list.split_first_chunk()?;
                let probe = Probe::new(rest, u32::from_le_bytes(*length) as usize);
                list = &rest[probe.key.len()..];
                Some(probe)
            },
        )
    }
}

impl<'a> From<&'a [u8]> for Probe<'a> {
    fn from(key: &'a [u8]) -> Probe<'a> {
        Probe::new(key, key.len())
    }
}

/// The first `HEAD` bytes of a key, with zeros after its end.
#[inline(always)]
fn head(onwards: &[u8], length: usize) -> u128 {
    const MASKS: [u128; HEAD + 1] = {
        let (mut masks, mut length) = ([0; HEAD + 1], 1);
        while length <= HEAD {
            masks[length] = u128::MAX >> (128 - 8 * length);
            length += 1;
        }
        masks
    };
    match onwards.first_chunk() {
        Some(&word) => u128::from_le_bytes(word) & MASKS[length.min(HEAD)],
        None => onwards[..length].iter().rfold(0, |word, &byte| word << 8 | u128::from(byte)),
    }
}

impl<const NUMBERED: bool> KeySet<NUMBERED> {
    const HEADER: usize = if NUMBERED { 8 } else { 4 };

    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    /// Its memory. That of groups includes what [`KeySet::sorted`] will need.
    #[inline]
    pub fn size(&self) -> usize {
        self.entries.len() + size_of_val(&self.slots[..]) + usize::from(NUMBERED) * self.count * size_of::<u128>()
    }

    /// Whether asking ahead for its parts would be a waste.
    pub fn is_cached(&self) -> bool {
        self.slots.len() <= CACHED
    }

    #[inline(always)]
    fn word(&self, at: usize) -> u32 {
        u32::from_le_bytes(self.entries[at..at + 4].try_into().expect("it has four bytes"))
    }

    /// The key that starts at a place.
    #[inline(always)]
    pub fn key(&self, place: usize) -> &[u8] {
        &self.entries[place..][..self.word(place - 4) as usize]
    }

    /// Its number.
    #[inline(always)]
    pub fn number(&self, place: usize) -> u32 {
        if NUMBERED { self.word(place - 8) } else { 0 }
    }

    /// Asks for the memory of a key that is about to be read.
    #[inline(always)]
    pub fn ask_for(&self, place: usize) {
        prefetch(&self.entries, place.wrapping_sub(Self::HEADER));
        prefetch(&self.entries, place + HEAD - 1);
    }

    /// Where each key starts, in the order in which they came.
    #[inline]
    fn places(&self) -> impl ExactSizeIterator<Item = usize> {
        let mut next = Self::HEADER;
        (0..self.count).map(move |_| {
            let after = next + self.key(next).len() + Self::HEADER;
            std::mem::replace(&mut next, after)
        })
    }

    /// The keys, in that order.
    #[inline]
    pub fn probes(&self) -> impl ExactSizeIterator<Item = Probe<'_>> {
        self.places().map(|place| Probe::new(&self.entries[place..], self.key(place).len()))
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        ((u128::from(hash & !PLACE) * self.slots.len() as u128) >> 64) as usize
    }

    #[inline(always)]
    fn hash(&self, probe: &mut Probe) {
        let mut hasher = self.hasher.build_hasher();
        hasher.write_u128(probe.head);
        if probe.key.len() > HEAD {
            hasher.write(&probe.key[HEAD..]);
        }
        // Keys that differ in a few digits would otherwise crowd together.
        probe.hash = hasher.finish().wrapping_add(probe.key.len() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) & !PLACE;
    }

    /// The first slot from a hash's home on that is free, or holds that hash at a place that `fits`.
    #[inline(always)]
    fn search(&self, hash: u64, fits: impl Fn(usize) -> bool) -> (usize, usize) {
        let mut at = self.home(hash);
        while let Some(&slot @ 1..) = self.slots.get(at) {
            if slot & !PLACE == hash && fits((slot & PLACE) as usize) {
                return (at, (slot & PLACE) as usize);
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
        (at, 0)
    }

    #[inline(always)]
    fn holds_at(&self, place: usize, probe: &Probe) -> bool {
        let (own, length) = (&self.entries[place..], probe.key.len());
        self.word(place - 4) as usize == length
            && head(own, length) == probe.head
            && (length <= HEAD || own[HEAD..length] == probe.key[HEAD..])
    }

    /// The first step.
    #[inline(always)]
    pub fn aim(&self, probe: &mut Probe) {
        self.hash(probe);
        prefetch(&self.slots, self.home(probe.hash));
    }

    /// The second.
    #[inline(always)]
    pub fn guess(&self, probe: &mut Probe) {
        probe.guess = self.search(probe.hash, |_| true).1;
        self.ask_for(probe.guess);
    }

    /// The last. Gives the key's number.
    #[inline(always)]
    pub fn confirm(&mut self, probe: &Probe) -> u32 {
        if probe.guess != 0 && self.holds_at(probe.guess, probe) {
            self.number(probe.guess)
        } else {
            self.settle(probe)
        }
    }

    #[inline(always)]
    fn settle(&mut self, probe: &Probe) -> u32 {
        match self.search(probe.hash, |place| self.holds_at(place, probe)) {
            (free, 0) => self.add(free, *probe),
            (_, place) => self.number(place),
        }
    }

    /// All the steps for one key.
    #[inline(always)]
    pub fn insert(&mut self, mut probe: Probe) -> u32 {
        self.hash(&mut probe);
        self.settle(&probe)
    }

    /// Inserts each key, and tells `found` its number.
    #[inline(always)]
    pub fn insert_all<'a>(&mut self, mut keys: impl Iterator<Item = Probe<'a>>, mut found: impl FnMut(u32)) {
        while self.is_cached() {
            let Some(probe) = keys.next() else { return };
            found(self.insert(probe));
        }
        let mut some = Vec::with_capacity(STEP);
        loop {
            some.clear();
            for mut probe in keys.by_ref().take(STEP) {
                self.aim(&mut probe);
                some.push(probe);
            }
            some.iter_mut().for_each(|probe| self.guess(probe));
            some.iter().for_each(|probe| found(self.confirm(probe)));
            if some.len() < STEP {
                return;
            }
        }
    }

    #[inline(never)]
    fn add(&mut self, mut free: usize, Probe { key, head, hash, .. }: Probe) -> u32 {
        // Where it costs little memory, a key is nearly always in its own slot.
        let eighths = if NUMBERED && self.slots.len() <= 8 * CACHED { 1 } else { 5 };
        if self.count * 8 >= self.slots.len() * eighths {
            self.grow();
            free = self.search(hash, |_| false).0;
        }
        let number = u32::try_from(self.count).expect("a set has under four billion keys");
        self.entries.truncate(self.entries.len().saturating_sub(HEAD));
        if NUMBERED {
            self.entries.extend_from_slice(&number.to_le_bytes());
        }
        self.entries.extend_from_slice(&u32::try_from(key.len()).expect("a key is under 4 GiB").to_le_bytes());
        let place = self.entries.len();
        assert!(place as u64 <= PLACE, "the keys of one set pass the limit of 64 GiB");
        if key.len() <= HEAD {
            self.entries.extend_from_slice(&head.to_le_bytes());
            self.entries.truncate(place + key.len());
        } else {
            self.entries.extend_from_slice(key);
        }
        self.entries.extend_from_slice(&[0; HEAD]);
        (self.slots[free], self.count) = (hash | place as u64, self.count + 1);
        number
    }

    /// The slots lie in the order of their hashes, so this reads and writes from front to back.
    #[cold]
    fn grow(&mut self) {
        let mut larger = Vec::new();
        larger.resize((2 * self.slots.len()).max(4), 0);
        for slot in std::mem::replace(&mut self.slots, larger).into_iter().filter(|&slot| slot != 0) {
            let free = self.search(slot, |_| false).0;
            self.slots[free] = slot;
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.insert_all(other.probes(), drop);
    }

    pub fn clear(&mut self) {
        self.slots.fill(0);
        self.entries.clear();
        self.count = 0;
    }

    /// Where each key starts, in the order of the keys.
    pub fn sorted(&self) -> Vec<usize> {
        let mut order: Vec<u128> = self.places().map(|place| place as u128).collect();
        self.sort(&mut order, 0);
        order.into_iter().map(place_in).collect()
    }

    /// Sorts keys that agree in their first `known` bytes. The next few stand above each one's place,
    /// so that most comparisons are of two integers.
    fn sort(&self, order: &mut [u128], known: usize) {
        const BYTES: usize = 11;
        if order.len() <= 8 || known > 8 * BYTES {
            return order.sort_unstable_by_key(|&item| self.key(place_in(item)));
        }
        for item in order.iter_mut() {
            let (place, length) = (place_in(*item), self.key(place_in(*item)).len());
            let next = head(&self.entries[place + known.min(length)..], length.saturating_sub(known).min(BYTES));
            *item = next.swap_bytes() | place as u128;
        }
        order.sort_unstable();
        let ties = order.chunk_by_mut(|one, other| (one ^ other) <= PLACE.into()).filter(|tied| tied.len() > 1);
        ties.for_each(|tied| self.sort(tied, known + BYTES));
    }
}

fn place_in(item: u128) -> usize {
    (item as u64 & PLACE) as usize
}

/// It is stored as all its keys in a row, and where each ends.
impl Serialize for KeySet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::with_capacity(self.entries.len());
        let end = |place| {
            bytes.extend_from_slice(self.key(place));
            bytes.len()
        };
        let ends: Vec<usize> = self.places().map(end).collect();
        (Bytes(&bytes), ends).serialize(serializer)
    }
}

/// A slice would be written a byte at a time.
struct Bytes<'a>(&'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl<'de> Deserialize<'de> for KeySet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<KeySet, D::Error> {
        let ((bytes, ends), mut set) = (<(&[u8], Vec<usize>)>::deserialize(deserializer)?, KeySet::default());
        if !ends.is_sorted() || ends.last() > Some(&bytes.len()) {
            return Err(D::Error::custom("a key lies outside its set"));
        }
        let starts = [0].iter().chain(&ends);
        set.insert_all(starts.zip(&ends).map(|(&start, end)| Probe::new(&bytes[start..], end - start)), drop);
        Ok(set)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::components::expression::list;

    #[test]
    fn it_numbers_sorts_and_stores_as_a_map_would() {
        let mut random = fastrand::Rng::with_seed(4);
        for (count, longest) in [(0, 0), (9, 2), (300, 20), (3000, 120), (30_000, 24)] {
            let (mut keys, mut expected, mut map) = (Vec::new(), Vec::new(), BTreeMap::new());
            for _ in 0..count {
                // Long runs of zeros make keys that differ late, or only in their length.
                let mut key = vec![0; random.usize(..=longest)];
                key.iter_mut().rev().take(3).for_each(|byte| *byte = random.u8(..20) * 13);
                list::push(&mut keys, &key);
                let next = map.len() as u32;
                expected.push(*map.entry(key).or_insert(next));
            }
            let (mut numbered, mut plain, mut numbers) = (KeySet::<true>::default(), <KeySet>::default(), Vec::new());
            numbered.insert_all(Probe::each(&keys), |number| numbers.push(number));
            assert_eq!(numbers, expected);
            let sorted = numbered.sorted().map(|place| (numbered.key(place), numbered.number(place)));
            assert!(sorted.eq(map.iter().map(|(key, &number)| (&key[..], number))));

            plain.insert_all(Probe::each(&keys), drop);
            let mut read: KeySet = postcard::from_bytes(&postcard::to_stdvec(&plain).unwrap()).unwrap();
            assert_eq!(read.len(), map.len());
            read.extend(&plain);
            assert!(read.sorted().map(|place| read.key(place)).eq(map.keys()));
        }
    }
}
