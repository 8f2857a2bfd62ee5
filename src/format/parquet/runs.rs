//! Reads Parquet's runs of repeated or bit-packed numbers.

use std::ops::Range;

use super::buffer::Buffer;
use super::plain::NULL;

/// Every method gives `None` if the runs end too early.
#[derive(Clone, Copy)]
pub(super) struct Runs<'a> {
    data: &'a [u8],
    width: usize,
}

enum Run<'a> {
    Repeated(u32),
    /// The numbers from this place on, in bytes that go on past the run.
    Packed(&'a [u8], usize),
}

impl<'a> Runs<'a> {
    pub fn new(data: &'a [u8], width: u8) -> Option<Runs<'a>> {
        (width <= 32).then_some(Runs { data, width: width.into() })
    }

    /// Fills `out` with the numbers from `first` on.
    pub fn read(self, first: usize, mut out: &mut [u32]) -> Option<()> {
        self.walk(first..first + out.len(), |run, length| {
            let out = out.split_off_mut(..length).expect("the walk keeps to its range");
            match run {
                Run::Repeated(number) => out.fill(number),
                Run::Packed(data, first) => {
                    // The usual widths each get a copy of the loop, in which every shift is a constant.
                    macro_rules! by_width {
                        ($($width:literal)*) => {
                            match self.width {
                                $($width => unpack(data, $width, first, out),)*
                                width => unpack(data, width, first, out),
                            }
                        };
                    }
                    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17)
                }
            }
        })
    }

    /// Replaces each place by its number. They ascend within `span`, but for any `NULL`, which stays.
    pub fn replace(self, span: Range<usize>, places: &mut [u32]) -> Option<()> {
        if places.len() >= span.len() / 6 {
            let mut all = Buffer::new(span.len());
            self.read(span.start, &mut all)?;
            let number =
                |place: u32| all.get((place as usize).wrapping_sub(span.start)).map_or(NULL, |&own| own.min(NULL - 1));
            places.iter_mut().for_each(|place| *place = number(*place));
            return Some(());
        }
        let (mut start, mut places) = (span.start, places.iter_mut().filter(|place| **place != NULL).peekable());
        self.walk(span, |run, length| {
            while let Some(place) = places.next_if(|place| (**place as usize) < start + length) {
                let number = match run {
                    Run::Repeated(number) => number,
                    Run::Packed(data, first) => {
                        bits(data, (first + *place as usize - start) * self.width, self.width) as u32
                    }
                };
                *place = number.min(NULL - 1);
            }
            start += length;
        })
    }

    /// How many of these numbers, which are one bit wide, are not zero.
    pub fn count(self, places: Range<usize>) -> Option<usize> {
        let mut count = 0;
        self.walk(places, |run, length| {
            count += match run {
                Run::Repeated(number) => usize::from(number != 0) * length,
                Run::Packed(data, first) => (0..length)
                    .step_by(56)
                    .map(|done| bits(data, first + done, (length - done).min(56)).count_ones() as usize)
                    .sum(),
            }
        })?;
        Some(count)
    }

    /// Visits the part of each run that lies in `places`, with its length.
    fn walk(self, places: Range<usize>, mut visit: impl FnMut(Run<'a>, usize)) -> Option<()> {
        let (Runs { mut data, width }, mut start) = (self, 0);
        while start < places.end && !places.is_empty() {
            let size = data.iter().take(5).position(|&byte| byte < 0x80)? + 1;
            let header = data.split_off(..size)?.iter().rfold(0, |sum, &byte| sum << 7 | usize::from(byte & 0x7f));
            let length = if header & 1 == 1 { header / 2 * 8 } else { header / 2 };
            let own = places.start.saturating_sub(start)..length.min(places.end - start);
            let run = if header & 1 == 1 {
                // The last run may lack its padding, but not a value.
                (own.end * width <= data.len() * 8).then_some(())?;
                let packed = Run::Packed(data, own.start);
                data = data.get(length / 8 * width..).unwrap_or_default();
                packed
            } else {
                Run::Repeated(bits(data.split_off(..width.div_ceil(8))?, 0, 32) as u32)
            };
            if !own.is_empty() {
                visit(run, own.len());
            }
            start += length;
        }
        Some(())
    }
}

/// Eight numbers fill a whole number of bytes, so each of the eight is always found in the same way.
#[inline(always)]
fn unpack(data: &[u8], width: usize, first: usize, out: &mut [u32]) {
    let one = |(number, place): (&mut u32, usize)| *number = bits(data, place * width, width) as u32;
    let (head, rest) = out.split_at_mut((first.next_multiple_of(8) - first).min(out.len()));
    head.iter_mut().zip(first..).for_each(one);
    let (next, mask, mut done) = (first + head.len(), (1u64 << width) - 1, 0);
    for (eight, group) in rest.as_chunks_mut::<8>().0.iter_mut().zip(next / 8..) {
        let Some(bytes) = data[group * width..].first_chunk::<40>() else { break };
        for (at, number) in eight.iter_mut().enumerate() {
            let word = bytes[at * width / 8 % 32..].first_chunk().expect("eight are left");
            *number = (u64::from_le_bytes(*word) >> (at * width % 8) & mask) as u32;
        }
        done += 8;
    }
    rest[done..].iter_mut().zip(next + done..).for_each(one);
}

/// Up to 56 bits, the least significant first.
#[inline(always)]
fn bits(data: &[u8], first: usize, count: usize) -> u64 {
    let bytes = &data[first / 8..];
    let word = match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    word >> (first % 8) & ((1 << count) - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Random runs, and the numbers in them.
    fn encoded(random: &mut fastrand::Rng, width: usize) -> (Vec<u8>, Vec<u32>) {
        let (mut data, mut numbers, most) = (Vec::new(), Vec::new(), ((1u64 << width) - 1) as u32);
        for _ in 0..6 {
            let (length, packed) = (random.usize(1..30), random.bool());
            data.push((length * 2 + usize::from(packed)) as u8);
            if packed {
                let own: Vec<u32> = (0..length * 8).map(|_| random.u32(..=most)).collect();
                let bit = |at: usize| (own[at / width] >> (at % width) & 1) as u8;
                data.extend((0..length * width).map(|byte| (0..8).map(|at| bit(byte * 8 + at) << at).sum::<u8>()));
                numbers.extend(own);
            } else {
                let number = random.u32(..=most);
                data.extend(&number.to_le_bytes()[..width.div_ceil(8)]);
                numbers.resize(numbers.len() + length, number);
            }
        }
        (data, numbers)
    }

    #[test]
    fn any_range_of_any_width_reads_as_it_was_written() {
        let mut random = fastrand::Rng::with_seed(1);
        for width in (0..=32).chain([1; 20]) {
            let (data, numbers) = encoded(&mut random, width);
            let runs = Runs::new(&data, width as u8).unwrap();
            for _ in 0..30 {
                let first = random.usize(..numbers.len());
                let mut found = vec![7; random.usize(..=numbers.len() - first)];
                runs.read(first, &mut found).unwrap();
                assert_eq!(found, numbers[first..][..found.len()]);
                let span = first..first + found.len();
                let pick = |place| if random.bool() { NULL } else { place as u32 };
                let places: Vec<u32> = span.clone().step_by(1 + first % 12).map(pick).collect();
                let mut replaced = places.clone();
                runs.replace(span, &mut replaced).unwrap();
                assert!(places.iter().map(|&place| numbers.get(place as usize).unwrap_or(&NULL)).eq(&replaced));
                if width == 1 {
                    assert_eq!(runs.count(first..first + found.len()), Some(found.iter().sum::<u32>() as usize));
                }
            }
            assert_eq!(runs.read(numbers.len() - 1, &mut [0; 2]), None);
        }
    }
}
