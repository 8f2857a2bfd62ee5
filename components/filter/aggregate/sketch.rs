//! Estimates in bounded memory. Each depends only on the set of values, never on their order.

use serde::{Deserialize, Serialize};

use super::key::flip;

/// Counts distinct values by how densely their smallest hashes lie.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SmallestHashes(Vec<u64>);

impl SmallestHashes {
    /// The count is exact below this, and has a standard error of 1/√4096, or 1.6%, from there on.
    const KEPT: usize = 4096;

    pub fn add(&mut self, value: &[u8]) {
        let hash = xxhash_rust::xxh3::xxh3_64(value);
        if self.0.get(Self::KEPT - 1).is_none_or(|&largest| hash < largest)
            && let Err(at) = self.0.binary_search(&hash)
        {
            self.0.truncate(Self::KEPT - 1);
            self.0.insert(at, hash);
        }
    }

    pub fn merge(&mut self, other: &SmallestHashes) {
        self.0.extend(&other.0);
        self.0.sort();
        self.0.dedup();
        self.0.truncate(Self::KEPT);
    }

    pub fn count(&self) -> i64 {
        match self.0.get(Self::KEPT - 1) {
            Some(&largest) => ((Self::KEPT - 1) as f64 * (u64::MAX as f64 / largest as f64)).round() as i64,
            None => self.0.len() as i64,
        }
    }

    pub fn size(&self) -> usize {
        self.0.capacity() * size_of::<u64>()
    }
}

/// The least value and the count of each range in which floats share their first 8 binary digits.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Histogram(Vec<(f64, u64)>);

impl Histogram {
    pub fn add(&mut self, value: f64, count: u64) {
        let range = |value: f64| flip(value.to_bits() as i64) >> (52 - 8);
        match self.0.binary_search_by_key(&range(value), |&(least, _)| range(least)) {
            Ok(at) => self.0[at] = (self.0[at].0.min(value), self.0[at].1 + count),
            Err(at) => self.0.insert(at, (value, count)),
        }
    }

    pub fn merge(&mut self, other: &Histogram) {
        other.0.iter().for_each(|&(least, count)| self.add(least, count));
    }

    /// A value that was seen, within 0.4% of the least that `fraction` of them do not exceed.
    pub fn quantile(&self, fraction: f64) -> f64 {
        let total: u64 = self.0.iter().map(|(_, count)| count).sum();
        let mut seen = 0;
        let reached = self.0.iter().find(|(_, count)| {
            seen += count;
            seen as f64 / total as f64 >= fraction
        });
        reached.expect("a histogram is not empty, and a fraction is at most 1").0
    }

    pub fn size(&self) -> usize {
        self.0.capacity() * size_of::<(f64, u64)>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
