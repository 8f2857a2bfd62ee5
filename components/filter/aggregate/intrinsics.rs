//! Two instructions that the compiler does not find by itself. Every x86-64 processor has them.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

/// Asks for an item's memory before it is read. The index may lie outside the slice.
#[inline(always)]
pub fn prefetch<T>(items: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch of any address changes nothing, and cannot fault.
    unsafe {
        _mm_prefetch(items.as_ptr().wrapping_add(index).cast(), _MM_HINT_T0)
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (items, index);
}

/// The same for both ends of a value.
#[inline(always)]
pub fn prefetch_whole<T>(value: &T) {
    (0..2).for_each(|end| prefetch(std::slice::from_ref(value), end));
}

/// A bit for each of the numbers that equals `wanted`.
#[inline(always)]
pub fn equal(numbers: &[u32; 8], wanted: u32) -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: each load reads four of the eight numbers.
    return unsafe {
        let half =
            |at: usize| _mm_cmpeq_epi32(_mm_loadu_si128(numbers[at..].as_ptr().cast()), _mm_set1_epi32(wanted as i32));
        _mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32(half(0), half(4)), _mm_setzero_si128())) as u32
    };
    #[cfg(not(target_arch = "x86_64"))]
    numbers.iter().enumerate().fold(0, |bits, (at, &own)| bits | u32::from(own == wanted) << at)
}
