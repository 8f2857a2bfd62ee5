//! Small numbers as text.

/// The digits of a number from 0 to 99,999,999, and their count. Unlike `itoa` it has no branch on that, which in
/// a column is hard to guess.
#[inline(always)]
pub fn short_digits(number: i64) -> Option<([u8; 8], usize)> {
    let number = u32::try_from(number).ok().filter(|&number| number < 100_000_000)?;
    let fours = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007F_0000_007F;
    let pairs = hundreds | (fours - hundreds * 100) << 16;
    let tens = ((pairs * 103) >> 10) & 0x000F_000F_000F_000F;
    let digits = tens | (pairs - tens * 10) << 8;
    let zeros = (digits | 1 << 56).trailing_zeros() / 8;
    Some((((digits | 0x3030_3030_3030_3030) >> (8 * zeros)).to_le_bytes(), 8 - zeros as usize))
}

#[cfg(test)]
mod tests {
    #[test]
    fn small_numbers_have_their_digits() {
        for number in (0..20_000).chain((0..10_000).map(|high| high * 10_000 + 9_999)) {
            let (digits, length) = super::short_digits(number).unwrap();
            assert_eq!(&digits[..length], number.to_string().as_bytes());
        }
        assert_eq!([-1, 100_000_000].map(super::short_digits), [None; 2]);
    }
}
