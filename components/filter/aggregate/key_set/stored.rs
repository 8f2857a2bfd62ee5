//! A set in a spill or a journal: all its keys in a row, and where each ends.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::{FEW, KeySet, Probe};

impl Serialize for KeySet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Keys(self.places().map(|place| self.key(place))).serialize(serializer)
    }
}

/// Is stored as a set with these keys, which all differ.
pub struct Keys<I>(pub I);

impl<'a, I: Iterator<Item = &'a [u8]> + Clone> Serialize for Keys<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = SmallVec::<[u8; 512]>::new();
        let end = |key| {
            bytes.extend_from_slice(key);
            bytes.len()
        };
        let ends: SmallVec<[usize; 32]> = self.0.clone().map(end).collect();
        (Bytes(&bytes), &ends[..]).serialize(serializer)
    }
}

/// A slice would be written a byte at a time.
pub struct Bytes<'a>(pub &'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// A stored set, whose keys are still where they were read.
#[derive(Deserialize)]
pub struct Borrowed<'a>(&'a [u8], Vec<usize>);

impl KeySet {
    /// `None` if a key lies outside its set.
    pub fn add_stored(&mut self, Borrowed(bytes, ends): &Borrowed) -> Option<()> {
        (ends.is_sorted() && ends.last() <= Some(&bytes.len())).then_some(())?;
        let starts = [0].iter().chain(ends);
        let mut keys = starts.zip(ends).map(|(&start, end)| Probe::new(&bytes[start..], end - start));
        if self.count == 0 {
            // They all differ.
            keys.by_ref().take(FEW).for_each(|key| _ = self.append(key));
        }
        self.insert_all(keys, |_| {});
        Some(())
    }
}

impl<'de> Deserialize<'de> for KeySet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<KeySet, D::Error> {
        let mut set = KeySet::default();
        let added = set.add_stored(&Borrowed::deserialize(deserializer)?);
        added.map(|()| set).ok_or_else(|| D::Error::custom("a key lies outside its set"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_stored_as_in_state_format_1() {
        let mut set = <KeySet>::default();
        for key in [&b"ab"[..], b"", b"c", b"ab"] {
            set.insert(key.into());
        }
        assert_eq!(postcard::to_stdvec(&set).unwrap(), b"\x03abc\x03\x02\x02\x03");
        assert!(postcard::from_bytes::<KeySet>(b"\x03abc\x01\x04").is_err());
    }
}
