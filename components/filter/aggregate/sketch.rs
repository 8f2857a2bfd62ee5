//! Estimates in bounded memory. Each depends only on the set of values, never on their order.

use hashbrown::HashTable;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use super::key::flip;

/// Spreads small numbers over all the bits, as a table needs.
#[inline(always)]
fn spread(number: u64) -> u64 {
    number.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(26)
}

/// Counts distinct values by how densely their smallest hashes lie. It is stored as their ascending list.
#[derive(Clone)]
pub struct SmallestHashes {
    /// Those, and some more until the table is full.
    hashes: HashTable<u64>,
    /// No larger one can be among them.
    largest: u64,
}

impl Default for SmallestHashes {
    fn default() -> SmallestHashes {
        SmallestHashes { hashes: HashTable::new(), largest: u64::MAX }
    }
}

impl SmallestHashes {
    /// The count is exact below this, and has a standard error of 1/√4096, or 1.6%, from there on.
    const KEPT: usize = 4096;

    /// Returns by how much its memory grew.
    #[inline(always)]
    pub fn add(&mut self, value: &[u8]) -> usize {
        self.add_hash(xxh3_64(value))
    }

    #[inline(always)]
    fn add_hash(&mut self, hash: u64) -> usize {
        let is_new = hash <= self.largest && self.hashes.find(spread(hash), |&own| own == hash).is_none();
        if is_new { self.insert(hash) } else { 0 }
    }

    #[inline(never)]
    fn insert(&mut self, hash: u64) -> usize {
        let before = self.size();
        self.hashes.insert_unique(spread(hash), hash, |&own| spread(own));
        if self.hashes.len() == Self::KEPT * 7 / 4 {
            let smallest = self.smallest();
            self.largest = smallest[Self::KEPT - 1];
            self.hashes.clear();
            smallest.into_iter().for_each(|hash| _ = self.insert(hash));
        }
        self.size() - before
    }

    /// If there are `KEPT`, the last is the largest.
    fn smallest(&self) -> Vec<u64> {
        let mut all: Vec<u64> = self.hashes.iter().copied().collect();
        if all.len() >= Self::KEPT {
            all.select_nth_unstable(Self::KEPT - 1);
        }
        all.truncate(Self::KEPT);
        all
    }

    pub fn merge(&mut self, other: &SmallestHashes) {
        other.hashes.iter().for_each(|&hash| _ = self.add_hash(hash));
    }

    pub fn count(&self) -> i64 {
        if self.hashes.len() < Self::KEPT {
            return self.hashes.len() as i64;
        }
        ((Self::KEPT - 1) as f64 * (u64::MAX as f64 / self.smallest()[Self::KEPT - 1] as f64)).round() as i64
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + self.hashes.allocation_size()
    }
}

impl Serialize for SmallestHashes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut smallest = self.smallest();
        smallest.sort_unstable();
        smallest.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SmallestHashes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let all = Vec::deserialize(deserializer)?;
        let mut own = SmallestHashes { hashes: HashTable::with_capacity(all.len()), largest: u64::MAX };
        all.into_iter().for_each(|hash| _ = own.add_hash(hash));
        Ok(own)
    }
}

/// The least value and the count of each range in which floats share their first 8 binary digits.
/// It is stored as their ascending list.
#[derive(Clone, Default)]
pub struct Histogram(HashTable<(f64, u64)>);

#[inline(always)]
fn range(value: f64) -> i64 {
    flip(value.to_bits() as i64) >> (52 - 8)
}

impl Histogram {
    /// Returns by how much its memory grew.
    #[inline(always)]
    pub fn add(&mut self, value: f64, count: u64) -> usize {
        let Some((least, seen)) = self.0.find_mut(spread(range(value) as u64), |own| range(own.0) == range(value))
        else {
            return self.insert(value, count);
        };
        (*least, *seen) = (least.min(value), *seen + count);
        0
    }

    #[inline(never)]
    fn insert(&mut self, value: f64, count: u64) -> usize {
        let (before, hash) = (self.size(), |value| spread(range(value) as u64));
        self.0.insert_unique(hash(value), (value, count), |own| hash(own.0));
        self.size() - before
    }

    pub fn merge(&mut self, other: &Histogram) {
        other.0.iter().for_each(|&(least, count)| _ = self.add(least, count));
    }

    fn ascending(&self) -> Vec<(f64, u64)> {
        let mut all: Vec<_> = self.0.iter().copied().collect();
        all.sort_unstable_by_key(|&(least, _)| range(least));
        all
    }

    /// A value that was seen, within 0.4% of the least that `fraction` of them do not exceed.
    pub fn quantile(&self, fraction: f64) -> f64 {
        let total: u64 = self.0.iter().map(|(_, count)| count).sum();
        let mut seen = 0;
        let reached = self.ascending().into_iter().find(|(_, count)| {
            seen += count;
            seen as f64 / total as f64 >= fraction
        });
        reached.expect("a histogram is not empty, and a fraction is at most 1").0
    }

    pub fn size(&self) -> usize {
        self.0.allocation_size()
    }
}

impl Serialize for Histogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.ascending().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Histogram {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let all = Vec::deserialize(deserializer)?;
        let mut own = Histogram(HashTable::with_capacity(all.len()));
        all.into_iter().for_each(|(least, count)| _ = own.add(least, count));
        Ok(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_are_stored_as_in_state_format_1() {
        let (mut hashes, mut histogram) = (SmallestHashes::default(), Histogram::default());
        let mut all: Vec<u64> = (0..20_000u32).map(|n| xxh3_64(&n.to_le_bytes())).collect();
        (0..20_000u32).for_each(|n| _ = hashes.add(&n.to_le_bytes()));
        all.sort();
        assert_eq!(postcard::to_stdvec(&hashes), postcard::to_stdvec(&all[..SmallestHashes::KEPT]));
        [1001.0, -3.0, 1000.0].into_iter().for_each(|value| _ = histogram.add(value, 1));
        assert_eq!(postcard::to_stdvec(&histogram), postcard::to_stdvec(&vec![(-3.0, 1u64), (1000.0, 2)]));
    }

    #[test]
    fn estimates_are_within_their_stated_errors() {
        let [mut even, mut odd] = [(); 2].map(|()| (SmallestHashes::default(), Histogram::default()));
        for n in 1..=100_000u32 {
            let (hashes, histogram) = if n % 2 == 0 { &mut even } else { &mut odd };
            hashes.add(&(n % 50_001).to_le_bytes());
            histogram.add(f64::from(n) - 20_000.0, 1);
        }
        even.0.merge(&odd.0);
        even.1.merge(&odd.1);
        assert!((47_500..52_500).contains(&even.0.count()), "{}", even.0.count());
        for (fraction, exact) in [(0.0, -19_999.0), (0.1, -10_000.0), (0.5, 30_000.0), (1.0, 80_000.0)] {
            assert!((even.1.quantile(fraction) / exact - 1.0).abs() < 0.004, "{fraction}");
        }
    }
}
