//! Distinct values as bits, for a field that has few values and groups that may be millions.
//!
//! The first values that any worker meets get a number. A group that has met no other needs no memory of its own.

use std::sync::{Arc, OnceLock};

use super::key_set::{KeySet, Probe};

const WORDS: usize = 3;
const MOST: usize = WORDS * u64::BITS as usize;
/// A longer value gets no number.
const LONGEST: usize = 256;

/// The values by number. They fill from the first, and none is there twice.
struct Values(Arc<[OnceLock<Box<[u8]>>; MOST]>);

/// One worker's way to the numbers.
pub struct Common {
    /// This count is the worker's own, as every group adds to it.
    values: Arc<Values>,
    /// Those that the worker has seen there.
    numbers: KeySet<true>,
}

impl Default for Common {
    fn default() -> Common {
        Common { values: Values(Arc::new([const { OnceLock::new() }; MOST])).into(), numbers: KeySet::default() }
    }
}

impl Clone for Common {
    fn clone(&self) -> Common {
        Common { values: Values(self.values.0.clone()).into(), numbers: self.numbers.clone() }
    }
}

impl Common {
    /// An empty set.
    pub fn none(&self) -> Bits {
        Bits { words: [0; WORDS], values: self.values.clone() }
    }

    /// A value's number, if it has one or can get one.
    #[inline(always)]
    pub fn number(&mut self, value: Probe) -> Option<u32> {
        self.numbers.get(value).or_else(|| self.claim(value.key))
    }

    #[cold]
    fn claim(&mut self, value: &[u8]) -> Option<u32> {
        for slot in self.values.0[self.numbers.len()..].iter().filter(|_| value.len() <= LONGEST) {
            let taken = slot.get_or_init(|| value.into());
            let number = self.numbers.insert(Probe::from(&**taken));
            if **taken == *value {
                return Some(number);
            }
        }
        None
    }
}

/// A set of values that have numbers.
#[derive(Clone)]
pub struct Bits {
    words: [u64; WORDS],
    values: Arc<Values>,
}

impl Bits {
    #[inline(always)]
    pub fn insert(&mut self, number: u32) {
        self.words[(number / u64::BITS) as usize] |= 1 << (number % u64::BITS);
    }

    pub fn len(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Both come from the same function.
    #[inline]
    pub fn extend(&mut self, other: &Bits) {
        debug_assert!(Arc::ptr_eq(&self.values.0, &other.values.0));
        self.words.iter_mut().zip(other.words).for_each(|(own, other)| *own |= other);
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let ones = |word: u64| std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
        let numbers = (0..).step_by(u64::BITS as usize).zip(self.words).flat_map(move |(first, word)| {
            ones(word).take_while(|&rest| rest != 0).map(move |rest| first + rest.trailing_zeros() as usize)
        });
        numbers.map(|number| &**self.values.0[number].get().expect("it has a number"))
    }
}
