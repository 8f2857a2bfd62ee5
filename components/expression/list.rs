//! A list of byte strings in one buffer, each after its length.

/// Appends the item that `write` appends.
#[inline]
pub fn push_with<T>(list: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = list.len();
    list.extend_from_slice(&[0; 4]);
    let result = write(list);
    let length = u32::try_from(list.len() - start - 4).expect("a value is under 4 GiB");
    list[start..start + 4].copy_from_slice(&length.to_le_bytes());
    result
}

/// Appends an item.
#[inline]
pub fn push(list: &mut Vec<u8>, item: &[u8]) {
    push_with(list, |list| list.extend_from_slice(item));
}

/// How many bytes an item takes in a list.
#[inline]
pub fn size(item: &[u8]) -> usize {
    4 + item.len()
}

/// The items, in order.
#[inline]
pub fn items(mut list: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || {
        let (length, rest) = list.split_first_chunk()?;
        let item;
        (item, list) = rest.split_at(u32::from_le_bytes(*length) as usize);
        Some(item)
    })
}
