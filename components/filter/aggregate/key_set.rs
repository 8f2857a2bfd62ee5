//! A set of byte strings that numbers them, in three allocations however many they are.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "(Vec<u8>, Vec<usize>)")]
pub struct KeySet {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Each key's hash and number. With the hash at hand, growing never reads a key again.
    #[serde(skip)]
    index: HashTable<(u32, u32)>,
    #[serde(skip)]
    hasher: RandomState,
}

impl From<(Vec<u8>, Vec<usize>)> for KeySet {
    fn from((bytes, ends): (Vec<u8>, Vec<usize>)) -> KeySet {
        let mut set = KeySet::default();
        set.extend(&KeySet { bytes, ends, ..KeySet::default() });
        set
    }
}

/// The table takes its position from the low bits and its tag from the high ones.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// Most keys are short enough to compare as two words, which spares a call.
#[inline(always)]
fn same(one: &[u8], other: &[u8]) -> bool {
    match one.len() {
        length @ 8..=16 if length == other.len() => {
            one.first_chunk::<8>() == other.first_chunk() && one.last_chunk::<8>() == other.last_chunk()
        }
        length @ 4..8 if length == other.len() => {
            one.first_chunk::<4>() == other.first_chunk() && one.last_chunk::<4>() == other.last_chunk()
        }
        _ => one == other,
    }
}

impl KeySet {
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Its memory, with what [`KeySet::sorted`] will need.
    pub fn size(&self) -> usize {
        self.bytes.len()
            + self.len() * (size_of::<usize>() + size_of::<(u64, u64, u32)>())
            + self.index.allocation_size()
    }

    #[inline]
    pub fn get(&self, number: usize) -> &[u8] {
        // With no branch, since the first key is often the commonest.
        &self.bytes[self.ends[number.saturating_sub(1)] * usize::from(number > 0)..self.ends[number]]
    }

    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        hasher.finish() as u32
    }

    /// The number that a key with this hash most likely has, or else one that no key has.
    ///
    /// Finding a key takes several loads, each waiting for the one before. So callers take each step
    /// for many keys in a short loop, where the loads of different keys overlap.
    #[inline(always)]
    pub fn guess(&self, hash: u32) -> usize {
        self.index.find(spread(hash), |&(own, _)| own == hash).map_or(usize::MAX, |&(_, number)| number as usize)
    }

    /// [`KeySet::insert`], after a guess.
    #[inline(always)]
    pub fn confirm(&mut self, guess: usize, key: &[u8]) -> usize {
        if guess < self.len() && same(self.get(guess), key) { guess } else { self.insert(key) }
    }

    /// [`KeySet::insert`] for each key.
    #[inline(always)]
    pub fn insert_all<'a>(&mut self, keys: impl Iterator<Item = &'a [u8]> + Clone, numbers: &mut Vec<usize>) {
        numbers.clear();
        numbers.extend(keys.clone().map(|key| self.hash(key) as usize));
        numbers.iter_mut().for_each(|number| *number = self.guess(*number as u32));
        numbers.iter_mut().zip(keys).for_each(|(number, key)| *number = self.confirm(*number, key));
    }

    /// The key's number, which is the former [`KeySet::len`] if it is new.
    pub fn insert(&mut self, key: &[u8]) -> usize {
        let hash = self.hash(key);
        match self.index.find(spread(hash), |&(own, number)| own == hash && same(self.get(number as usize), key)) {
            Some(&(_, number)) => number as usize,
            None => self.add(key, hash),
        }
    }

    #[inline(never)]
    fn add(&mut self, key: &[u8], hash: u32) -> usize {
        let number = u32::try_from(self.len()).expect("a table spills before it has four billion keys");
        self.index.insert_unique(spread(hash), (hash, number), |&(hash, _)| spread(hash));
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
        number as usize
    }

    pub fn extend(&mut self, other: &KeySet) {
        let mut numbers = Vec::new();
        for first in (0..other.len()).step_by(256) {
            self.insert_all((first..other.len().min(first + 256)).map(|number| other.get(number)), &mut numbers);
        }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.index.clear();
    }

    /// The numbers, in the order of their keys.
    pub fn sorted(&self) -> Vec<u32> {
        // Most comparisons end within the first bytes, which spares them a cache miss.
        let prefixed = (0..self.len()).map(|number| {
            let (key, mut prefix) = (self.get(number), [0; 16]);
            prefix[..key.len().min(16)].copy_from_slice(&key[..key.len().min(16)]);
            let prefix = u128::from_be_bytes(prefix);
            ((prefix >> 64) as u64, prefix as u64, number as u32)
        });
        let mut order: Vec<(u64, u64, u32)> = prefixed.collect();
        order.sort_unstable_by(|left, right| {
            let whole = || self.get(left.2 as usize).cmp(self.get(right.2 as usize));
            (left.0, left.1).cmp(&(right.0, right.1)).then_with(whole)
        });
        order.into_iter().map(|(.., number)| number).collect()
    }
}
