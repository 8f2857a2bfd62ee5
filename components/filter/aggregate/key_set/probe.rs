//! A key in the form in which it is hashed and compared.

use crate::components::expression::list;

/// So many of a key's bytes are hashed and compared as one word.
pub(super) const HEAD: usize = 16;

/// A key on its way into a set.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub key: &'a [u8],
    pub(super) head: u128,
    pub(super) hash: u32,
    /// The place that it most likely has, or 0.
    pub(super) guess: u32,
}

impl<'a> Probe<'a> {
    /// The key is the first `length` of the bytes. It is read faster if more follow.
    #[inline(always)]
    pub fn new(onwards: &'a [u8], length: usize) -> Probe<'a> {
        Probe { key: &onwards[..length], head: head(onwards, length), hash: 0, guess: 0 }
    }

    /// One for each item of a [`list`].
    #[inline(always)]
    pub fn each(list: &'a [u8]) -> impl Iterator<Item = Probe<'a>> {
        list::starts(list).map(
            #[inline(always)]
            |(onwards, length)| Probe::new(onwards, length),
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
pub fn head(onwards: &[u8], length: usize) -> u128 {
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
