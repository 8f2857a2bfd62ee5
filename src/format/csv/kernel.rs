//! Finds separators and line ends 64 bytes at a time.
//!
//! Quotes are taken to alternate between opening and closing, which a prefix XOR turns into a mask.
//! That holds as long as each one stands where the grammar allows it; at the first that does not,
//! the scan stops, and the caller takes that row a cell at a time.

#![allow(unsafe_code)]

use super::Dialect;

/// One bit for each byte of a block.
struct Masks {
    separators: u64,
    newlines: u64,
    quotes: u64,
}

/// The end of one row.
#[derive(Clone, Copy, Default)]
pub(super) struct End {
    /// The index in the marks of its newline.
    pub mark: u32,
    /// How many separators of the scan so far were counted but not marked.
    pub skipped: u32,
}

pub(super) struct Scan<'a> {
    pub text: &'a [u8],
    pub from: usize,
    pub dialect: Dialect,
    /// A row's separators past this many need not be marked.
    pub split: u32,
    /// Written from `first_mark` on. Both vectors are grown and never shrunk, and hold junk past the result.
    pub marks: &'a mut Vec<u32>,
    pub first_mark: usize,
    pub ends: &'a mut Vec<End>,
}

#[derive(Default)]
pub(super) struct Found {
    pub rows: usize,
    pub quotes: bool,
    pub quoted_newlines: bool,
}

/// The instructions that a scan may use. It takes the best of those that the processor has.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) enum Instructions {
    #[cfg_attr(not(test), expect(dead_code))]
    Scalar,
    /// AVX2 or NEON.
    Vector,
    /// AVX-512.
    #[default]
    Wide,
}

pub(super) fn scan(job: Scan, allowed: Instructions) -> Found {
    #[cfg(target_arch = "x86_64")]
    if allowed >= Instructions::Wide && avx512::is_supported() {
        // SAFETY: the processor has every feature that the function enables.
        return unsafe { avx512::scan(job) };
    }
    #[cfg(target_arch = "x86_64")]
    if allowed >= Instructions::Vector && avx2::is_supported() {
        // SAFETY: the processor has every feature that the function enables.
        return unsafe { avx2::scan(job) };
    }
    #[cfg(target_arch = "aarch64")]
    if allowed >= Instructions::Vector && std::arch::is_aarch64_feature_detected!("neon") {
        // SAFETY: the processor has the feature that the function enables.
        return unsafe { arm::scan(job) };
    }
    let _ = allowed;
    let classify = |block: &[u8; 64], separator| {
        let mask = |wanted: u8| block.iter().rev().fold(0, |mask, &byte| mask << 1 | u64::from(byte == wanted));
        Masks { separators: mask(separator), newlines: mask(b'\n'), quotes: mask(b'"') }
    };
    scan_with(job, classify, list_bits)
}

/// How many blocks are classified before their bits are listed. As two loops, each fits the registers.
const GROUP: usize = 32;

/// `list` writes a base plus the position of each set bit, and may write junk after them.
#[inline(always)]
fn scan_with(job: Scan, classify: impl Fn(&[u8; 64], u8) -> Masks, list: impl Fn(u64, u32, &mut [u32; 64])) -> Found {
    let Scan { text, from, dialect, split, marks, first_mark, ends } = job;
    let mut found = Found::default();
    let (mut count, mut skipped, mut row_first) = (first_mark, 0u32, first_mark);
    // Carried between blocks: inside quotes (all ones), at the start of a cell, after a closing quote.
    let (mut inside_before, mut at_start, mut after_close) = (0u64, 1u64, 0u64);
    let mut wrong = 0;
    let (blocks, tail) = text[from..].as_chunks::<64>();
    let mut padded = [[if dialect.separator == b'x' { b'y' } else { b'x' }; 64]];
    padded[0][..tail.len()].copy_from_slice(tail);
    let (mut group, mut base) = ([(0u64, 0u64); GROUP], from);

    for blocks in blocks.chunks(GROUP).chain([&padded[..]]) {
        let mut length = 0;
        for (block, slot) in blocks.iter().zip(&mut group) {
            let Masks { separators, mut newlines, quotes } = classify(block, dialect.separator);
            let mut bits = separators | newlines;
            if dialect.quote && quotes | inside_before | after_close != 0 {
                let inside =
                    [1, 2, 4, 8, 16, 32].iter().fold(quotes, |mask, shift| mask ^ mask << shift) ^ inside_before;
                let closing = quotes & !inside;
                let follows_close = closing << 1 | after_close;
                wrong = quotes & inside & !(bits << 1 | at_start | follows_close);
                let mut unusual = follows_close & !(bits | quotes);
                while unusual != 0 {
                    if !text[base + length * 64 + unusual.trailing_zeros() as usize..].starts_with(b"\r\n") {
                        wrong |= unusual & unusual.wrapping_neg();
                    }
                    unusual &= unusual - 1;
                }
                found.quotes = true;
                found.quoted_newlines |= newlines & inside != 0;
                bits &= !inside & wrong.wrapping_sub(1) & !wrong;
                newlines &= bits;
                (inside_before, after_close) = (((inside as i64) >> 63) as u64, closing >> 63);
            }
            (at_start, *slot) = (bits >> 63, (bits, newlines));
            length += 1;
            if wrong != 0 {
                break;
            }
        }

        marks.resize(marks.len().max(count + GROUP * 64), 0);
        ends.resize(ends.len().max(found.rows + GROUP * 64), End::default());
        let (marks, ends) = (&mut marks[..], &mut ends[..]);
        for &(bits, mut newlines) in &group[..length] {
            if count - row_first >= split as usize && newlines == 0 {
                skipped += bits.count_ones();
            } else {
                let rows = newlines.count_ones() as usize;
                let slots = ends[found.rows..].first_chunk_mut::<64>().expect("room was made");
                if rows > 0 {
                    row_first = count + (bits << newlines.leading_zeros()).count_ones() as usize;
                }
                let mut note_end = |slot: &mut End| {
                    let before = (bits & newlines.wrapping_sub(1) & !newlines).count_ones();
                    *slot = End { mark: count as u32 + before, skipped };
                    newlines &= newlines.wrapping_sub(1);
                };
                // Writing a fixed number of slots, used or not, spares a branch that cannot be predicted.
                slots[..2].iter_mut().for_each(&mut note_end);
                if rows > 2 {
                    slots[2..rows].iter_mut().for_each(note_end);
                }
                found.rows += rows;
                list(bits, base as u32, marks[count..].first_chunk_mut().expect("room was made"));
                count += bits.count_ones() as usize;
            }
            base += 64;
        }
        if wrong != 0 {
            break;
        }
    }
    found
}

#[inline(always)]
fn list_bits(mut bits: u64, base: u32, slots: &mut [u32; 64]) {
    let total = bits.count_ones() as usize;
    let mut note = |slot: &mut u32| {
        *slot = base + bits.trailing_zeros();
        bits &= bits.wrapping_sub(1);
    };
    slots[..10].iter_mut().for_each(&mut note);
    if total > 10 {
        slots[10..16].iter_mut().for_each(&mut note);
        if total > 16 {
            slots[16..total].iter_mut().for_each(note);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use super::{Found, Masks, Scan, scan_with};

    pub fn is_supported() -> bool {
        is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2") && super::avx2::is_supported()
    }

    #[target_feature(enable = "avx512bw,avx512vbmi2,bmi1,bmi2,lzcnt,popcnt")]
    pub fn scan(job: Scan) -> Found {
        // SAFETY: the load reads the block's 64 bytes, and needs no alignment.
        let load = |block: &[u8; 64]| unsafe { _mm512_loadu_si512(block.as_ptr().cast()) };
        let positions = load(&std::array::from_fn(|at| at as u8));
        let classify = |block: &[u8; 64], separator| {
            let mask = |byte: u8| _mm512_cmpeq_epi8_mask(load(block), _mm512_set1_epi8(byte as i8));
            Masks { separators: mask(separator), newlines: mask(b'\n'), quotes: mask(b'"') }
        };
        scan_with(job, classify, |bits, base, slots| {
            let mut listed = _mm512_maskz_compress_epi8(bits, positions);
            for (slots, done) in slots.as_chunks_mut::<16>().0.iter_mut().zip([16, 32, 48, 64]) {
                let sixteen = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(listed));
                let sixteen = _mm512_add_epi32(sixteen, _mm512_set1_epi32(base as i32));
                // SAFETY: the store writes the 64 bytes of 16 slots, and needs no alignment.
                unsafe { _mm512_storeu_si512(slots.as_mut_ptr().cast(), sixteen) };
                if bits.count_ones() <= done {
                    break;
                }
                listed = _mm512_alignr_epi32::<4>(listed, listed);
            }
        })
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{_mm256_cmpeq_epi8, _mm256_loadu_si256, _mm256_movemask_epi8, _mm256_set1_epi8};

    use super::{Found, Masks, Scan, list_bits, scan_with};

    pub fn is_supported() -> bool {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt")
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
    pub fn scan(job: Scan) -> Found {
        // Given the constant, the compiler joins the halves as 64 booleans, which is five times slower.
        let shift = std::hint::black_box(32u32);
        let classify = |block: &[u8; 64], separator| {
            // SAFETY: each load reads 32 bytes of the block's 64, and needs no alignment.
            let (low, high) =
                unsafe { (_mm256_loadu_si256(block.as_ptr().cast()), _mm256_loadu_si256(block[32..].as_ptr().cast())) };
            let mask = |byte: u8| {
                let half = |half| {
                    u64::from(_mm256_movemask_epi8(_mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8))) as u32)
                };
                half(low) | half(high) << shift
            };
            Masks { separators: mask(separator), newlines: mask(b'\n'), quotes: mask(b'"') }
        };
        scan_with(job, classify, list_bits)
    }
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::{vandq_u8, vceqq_u8, vdupq_n_u8, vdupq_n_u64, vgetq_lane_u64, vld1q_u8_x4, vpaddq_u8};
    use std::arch::aarch64::{vreinterpretq_u8_u64, vreinterpretq_u64_u8};

    use super::{Found, Masks, Scan, list_bits, scan_with};

    #[target_feature(enable = "neon")]
    pub fn scan(job: Scan) -> Found {
        let classify = |block: &[u8; 64], separator| {
            // SAFETY: the load reads the block's 64 bytes, and needs no alignment.
            let quarters = unsafe { vld1q_u8_x4(block.as_ptr()) };
            // Each matching byte keeps its own bit, and three rounds of pairwise sums pack them.
            let weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040_2010_0804_0201));
            let mask = |byte: u8| {
                let bits = |quarter| vandq_u8(vceqq_u8(quarter, vdupq_n_u8(byte)), weights);
                let low = vpaddq_u8(bits(quarters.0), bits(quarters.1));
                let sums = vpaddq_u8(low, vpaddq_u8(bits(quarters.2), bits(quarters.3)));
                vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)))
            };
            Masks { separators: mask(separator), newlines: mask(b'\n'), quotes: mask(b'"') }
        };
        scan_with(job, classify, list_bits)
    }
}
