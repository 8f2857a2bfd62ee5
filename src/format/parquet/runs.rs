//! Reads Parquet's runs of repeated or bit-packed numbers.

use bytes::{Buf, Bytes};

#[derive(Default)]
pub(super) struct Runs {
    /// From the present run's values on.
    data: Bytes,
    width: usize,
    /// The present run's length, how much of it is read, and its value unless it is packed.
    length: usize,
    done: usize,
    repeated: Option<u32>,
}

impl Runs {
    pub fn new(data: Bytes, width: u8) -> Option<Runs> {
        (width <= 32).then(|| Runs { data, width: width.into(), ..Runs::default() })
    }

    /// Steps over the next `count` numbers, if they are one run of `value`.
    pub fn pass_over(&mut self, value: u32, count: usize) -> bool {
        let begun = self.done < self.length || self.next_run().is_some();
        let passes = begun && self.repeated == Some(value) && self.done + count <= self.length;
        self.done += if passes { count } else { 0 };
        passes
    }

    /// The next `count` numbers. `None` if there are fewer.
    pub fn take(&mut self, count: usize) -> Option<Vec<u32>> {
        let mut out = Vec::with_capacity(count);
        while out.len() < count {
            if self.done == self.length {
                self.next_run()?;
            }
            let places = self.done..self.length.min(self.done + count - out.len());
            self.done = places.end;
            if let Some(value) = self.repeated {
                out.resize(out.len() + places.len(), value);
                continue;
            }
            let (data, width) = (&self.data[..], self.width);
            // The last run may lack its padding, but not a value.
            (places.end * width <= data.len() * 8).then_some(())?;
            out.extend(
                places
                    .map(|place| (word(&data[place * width / 8..]) >> (place * width % 8) & ((1 << width) - 1)) as u32),
            );
        }
        Some(out)
    }

    fn next_run(&mut self) -> Option<()> {
        if self.repeated.is_none() {
            self.data.advance((self.length / 8 * self.width).min(self.data.len()));
        }
        let size = self.data.iter().take(5).position(|&byte| byte < 0x80)? + 1;
        let header = self.data.split_to(size).iter().rfold(0, |sum, &byte| sum << 7 | usize::from(byte & 0x7f));
        if header & 1 == 1 {
            (self.length, self.repeated) = (header / 2 * 8, None);
        } else {
            let size = self.width.div_ceil(8);
            (self.length, self.repeated) = (header / 2, Some(word(self.data.get(..size)?) as u32));
            self.data.advance(size);
        }
        self.done = 0;
        Some(())
    }
}

/// Up to eight bytes, the least significant first.
#[inline(always)]
fn word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}
