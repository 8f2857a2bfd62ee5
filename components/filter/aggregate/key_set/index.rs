//! Leads from a key's hash to its place, with one line of the cache and hardly a branch to guess.
//!
//! Unlike `hashbrown`, it can ask for that line before it is needed.

use super::super::intrinsics::{equal, prefetch};

const SLOTS: usize = 8;
/// It doubles when its buckets hold so many on average. Few are full by then.
const LOAD: usize = 5;

/// Its slots fill from the first. Neither a hash nor a place is 0.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Bucket {
    hashes: [u32; SLOTS],
    places: [u32; SLOTS],
}

/// A key is in the first bucket with room, from where the top of its hash points.
#[derive(Clone, Default)]
pub struct Index(Vec<Bucket>);

impl Index {
    /// Its memory.
    #[inline]
    pub fn size(&self) -> usize {
        size_of_val(&self.0[..])
    }

    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.0.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    pub fn ask_for(&self, hash: u32) {
        prefetch(&self.0, self.home(hash));
    }

    /// The likeliest place for a hash, or 0.
    #[inline(always)]
    pub fn guess(&self, hash: u32) -> u32 {
        let Some(bucket) = self.0.get(self.home(hash)) else { return 0 };
        let slot = equal(&bucket.hashes, hash).trailing_zeros() as usize;
        std::hint::select_unpredictable(slot < SLOTS, bucket.places[slot % SLOTS], 0)
    }

    /// The place with this hash that `fits`.
    #[inline(always)]
    pub fn find(&self, hash: u32, fits: impl Fn(u32) -> bool) -> Option<u32> {
        let mut at = self.home(hash);
        loop {
            let bucket = self.0.get(at)?;
            let mut matches = equal(&bucket.hashes, hash);
            while matches != 0 {
                match bucket.places[matches.trailing_zeros() as usize % SLOTS] {
                    place if fits(place) => return Some(place),
                    _ => matches &= matches - 1,
                }
            }
            (bucket.hashes[SLOTS - 1] != 0).then_some(())?;
            at = (at + 1) & (self.0.len() - 1);
        }
    }

    /// `count` is how many it has.
    #[inline(always)]
    pub fn add(&mut self, hash: u32, place: u32, count: usize) {
        if count >= LOAD * self.0.len() {
            self.grow();
        }
        self.put(hash, place);
    }

    #[inline(always)]
    fn put(&mut self, hash: u32, place: u32) {
        let mut at = self.home(hash);
        while self.0[at].hashes[SLOTS - 1] != 0 {
            at = (at + 1) & (self.0.len() - 1);
        }
        let bucket = &mut self.0[at];
        let free = equal(&bucket.hashes, 0).trailing_zeros() as usize % SLOTS;
        (bucket.hashes[free], bucket.places[free]) = (hash, place);
    }

    /// Each bucket splits in two, so this reads and writes from front to back.
    #[cold]
    fn grow(&mut self) {
        let (count, mut strays) = (2 * self.0.len() as u64, Vec::new());
        let mut larger = Vec::with_capacity(count.max(1) as usize);
        for (first, old) in (0..).step_by(2).zip(&self.0) {
            let (mut halves, mut filled) = ([Bucket::default(); 2], [0; 2]);
            for (&hash, &place) in old.hashes.iter().zip(&old.places) {
                // A free slot is copied like any other, but not counted.
                let half = ((u64::from(hash) * count) >> 32).wrapping_sub(first) * u64::from(hash != 0);
                let Some(own) = halves.get_mut(half as usize) else {
                    strays.push((hash, place));
                    continue;
                };
                let slot = filled[half as usize] % SLOTS;
                (own.hashes[slot], own.places[slot]) = (hash, place);
                filled[half as usize] += usize::from(hash != 0);
            }
            larger.extend(halves);
        }
        larger.resize(larger.len().max(1), Bucket::default());
        self.0 = larger;
        strays.into_iter().for_each(|(hash, place)| self.put(hash, place));
    }

    pub fn clear(&mut self) {
        self.0.fill(Bucket::default());
    }
}
