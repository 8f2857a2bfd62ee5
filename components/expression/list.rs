//! A list of byte strings in one buffer, each after its length.

use std::ops::Range;

/// How many bytes a length takes.
pub const HEADER: usize = 4;

/// Appends the item that `write` appends.
#[inline]
pub fn push_with<T>(list: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = list.len();
    list.extend_from_slice(&[0; HEADER]);
    let result = write(list);
    let length = u32::try_from(list.len() - start - HEADER).expect("a value is under 4 GiB");
    list[start..start + HEADER].copy_from_slice(&length.to_le_bytes());
    result
}

/// Appends an item.
#[inline]
pub fn push(list: &mut Vec<u8>, item: &[u8]) {
    push_with(list, |list| list.extend_from_slice(item));
}

/// Appends the first `length` of the bytes as an item. A short one takes no call if more follow it.
#[inline(always)]
pub fn push_start(list: &mut Vec<u8>, onwards: &[u8], length: usize) {
    let Some(padded) = onwards.first_chunk::<32>().filter(|_| length <= 32) else {
        return push(list, &onwards[..length]);
    };
    let end = list.len() + HEADER + length;
    list.extend_from_slice(&(length as u32).to_le_bytes());
    list.extend_from_slice(padded);
    list.truncate(end);
}

/// All the bytes from the start of the first item on, and its length.
#[inline(always)]
pub fn first(list: &[u8]) -> Option<(&[u8], usize)> {
    list.split_first_chunk::<HEADER>().map(|(length, onwards)| (onwards, u32::from_le_bytes(*length) as usize))
}

/// How many bytes the first item takes in a list. If even its length is cut off, how many that takes.
#[inline(always)]
pub fn first_size(list: &[u8]) -> usize {
    HEADER + first(list).map_or(0, |(_, length)| length)
}

/// [`first`] for each item.
#[inline(always)]
pub fn starts(mut list: &[u8]) -> impl Iterator<Item = (&[u8], usize)> + Clone {
    std::iter::from_fn(
        #[inline(always)]
        move || first(list).inspect(|&(onwards, length)| list = &onwards[length..]),
    )
}

/// The items, in order.
#[inline]
pub fn items(list: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    starts(list).map(|(onwards, length)| &onwards[..length])
}

/// Where each item lies.
#[inline]
pub fn places(list: &[u8]) -> impl Iterator<Item = Range<u32>> {
    starts(list).map(|(onwards, length)| {
        let start = list.len() - onwards.len();
        start as u32..(start + length) as u32
    })
}
