//! Several values as one key.

/// Appends a key that differs whenever any of the values does, whatever bytes they hold.
#[inline]
pub fn append<'a>(values: impl ExactSizeIterator<Item = &'a [u8]>, key: &mut Vec<u8>) {
    let count = values.len();
    for (index, value) in values.enumerate() {
        // The last value ends where the key does. The others need their length, here in base 128.
        if index + 1 < count {
            let mut length = value.len();
            while length >= 0x80 {
                key.push(length as u8 | 0x80);
                length >>= 7;
            }
            key.push(length as u8);
        }
        key.extend_from_slice(value);
    }
}
