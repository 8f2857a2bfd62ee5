//! A few values from a topology, to which those of records are compared.

const BUCKETS: usize = 64;

/// A set that tells most strangers from their length and their first and last bytes.
///
/// Hashing the whole value, or comparing it with each member in turn, branches on its length, and
/// the processor guesses that wrong for every other record.
#[derive(Clone)]
pub struct ValueSet {
    buckets: Box<[Vec<Box<[u8]>>; BUCKETS]>,
}

impl ValueSet {
    /// Whether `value` is a member.
    #[inline]
    pub fn contains(&self, value: &[u8]) -> bool {
        match self.buckets[bucket(value)].as_slice() {
            [] => false,
            [only] => **only == *value,
            several => several.binary_search_by(|member| (**member).cmp(value)).is_ok(),
        }
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for ValueSet {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> ValueSet {
        let mut buckets = Box::new([const { Vec::<Box<[u8]>>::new() }; BUCKETS]);
        values.into_iter().for_each(|value| buckets[bucket(value.as_ref())].push(value.as_ref().into()));
        buckets.iter_mut().for_each(|bucket| bucket.sort());
        ValueSet { buckets }
    }
}

#[inline]
fn bucket(value: &[u8]) -> usize {
    let (Some(&first), Some(&last)) = (value.first(), value.last()) else { return 0 };
    let sketch = u32::from(first) | u32::from(last) << 8 | (value.len() as u32) << 16;
    (sketch.wrapping_mul(0x9e37_79b1) >> (u32::BITS - BUCKETS.ilog2())) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_its_members_and_nothing_else() {
        let set: ValueSet = (0..1000).step_by(3).map(|n| n.to_string()).collect();
        assert!((0..1000).all(|n| set.contains(n.to_string().as_bytes()) == (n % 3 == 0)));
        assert!(!set.contains(b""));
    }
}
