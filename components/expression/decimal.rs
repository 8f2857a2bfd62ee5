//! Exact numbers of up to 38 digits.

use std::cmp::Ordering;
use std::io::Write;

use processor::format::short_digits;
use serde::{Deserialize, Serialize};

/// The most digits after the decimal mark. Two fractions of this scale still add within an `i128`.
pub const MAX_SCALE: u8 = 37;

const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut n = 1;
    while n < powers.len() {
        powers[n] = powers[n - 1] * 10;
        n += 1;
    }
    powers
};

/// Ten to the power of `n`, up to 38.
#[inline]
pub fn power(n: u8) -> i128 {
    POWERS[usize::from(n)]
}

/// A product, by the processor's own multiplication if the factors are as small as most are.
#[inline]
fn product(one: i128, other: i128) -> Option<i128> {
    match (i64::try_from(one), i64::try_from(other)) {
        (Ok(one), Ok(other)) => Some(i128::from(one) * i128::from(other)),
        _ => one.checked_mul(other),
    }
}

/// The quotient, cut toward zero, and the remainder, likewise. `by` is not zero.
#[inline]
fn quotient(units: i128, by: i128) -> (i128, i128) {
    match (i64::try_from(units), i64::try_from(by)) {
        (Ok(units), Ok(by @ 1..)) => ((units / by).into(), (units % by).into()),
        _ => (units / by, units % by),
    }
}

/// Which way digits are dropped.
#[derive(Clone, Copy)]
pub enum Rounding {
    /// Halves go away from zero.
    Nearest,
    Down,
    Up,
    TowardZero,
}

/// `units` × 10<sup>−`scale`</sup>. It keeps its scale, so `1.50` is written as it was read, and
/// `==` tells it from `1.5` where [`Decimal::compare`] does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
// An aligned `i128` would pad every value and every group's state by a third.
#[repr(Rust, packed(8))]
pub struct Decimal {
    units: i128,
    scale: u8,
}

impl From<i64> for Decimal {
    #[inline]
    fn from(whole: i64) -> Decimal {
        Decimal { units: whole.into(), scale: 0 }
    }
}

impl Decimal {
    /// `None` if it has too many digits.
    #[inline]
    pub fn new(units: i128, scale: u8) -> Option<Decimal> {
        (units.unsigned_abs() < power(38) as u128 && scale <= MAX_SCALE).then_some(Decimal { units, scale })
    }

    /// `scale` is at most [`MAX_SCALE`].
    #[inline]
    pub fn small(units: i64, scale: u8) -> Decimal {
        Decimal { units: units.into(), scale }
    }

    #[inline]
    pub fn units(self) -> i128 {
        self.units
    }

    #[inline]
    pub fn scale(self) -> u8 {
        self.scale
    }

    /// The same value with at least `scale` digits after the mark.
    #[inline]
    pub fn padded(self, scale: u8) -> Option<Decimal> {
        let scale = scale.max(self.scale);
        Decimal::new(product(self.units, power(scale - self.scale))?, scale)
    }

    /// The same value with no zeros at the end of its fraction.
    pub fn trimmed(mut self) -> Decimal {
        for step in [16, 16, 8, 4, 2, 1] {
            if self.scale >= step && self.units % power(step) == 0 {
                self = Decimal { units: self.units / power(step), scale: self.scale - step };
            }
        }
        self
    }

    /// The units of both at their common scale, and that scale.
    #[inline]
    fn align(self, other: Decimal) -> Option<(i128, i128, u8)> {
        if self.scale == other.scale {
            return Some((self.units, other.units, self.scale));
        }
        Some((self.padded(other.scale)?.units, other.padded(self.scale)?.units, self.scale.max(other.scale)))
    }

    #[inline(always)]
    pub fn compare(self, other: Decimal) -> Ordering {
        // With no branch on whether the scales are the same, which in a column of floats is hard to guess.
        let scale = self.scale.max(other.scale);
        match (self.small_units_at(scale), other.small_units_at(scale)) {
            (Some(left), Some(right)) => left.cmp(&right),
            _ => self.compare_widely(other),
        }
    }

    fn compare_widely(self, other: Decimal) -> Ordering {
        match self.align(other) {
            Some((left, right, _)) => left.cmp(&right),
            None => self.split().cmp(&other.split()),
        }
    }

    #[inline]
    pub fn plus(self, other: Decimal) -> Option<Decimal> {
        let (left, right, scale) = self.align(other)?;
        Decimal::new(left.checked_add(right)?, scale)
    }

    /// Adds in place a number of 64 bits with no more digits after the mark, as most terms are. Returns whether it did.
    #[inline(always)]
    pub fn add_small(&mut self, other: &Decimal) -> bool {
        let term = other.small_units_at(self.scale).filter(|_| self.units.unsigned_abs() < power(37) as u128);
        self.units += term.unwrap_or(0);
        term.is_some()
    }

    /// Its units at a scale up to 18 above its own, if they have 64 bits at its own. They are then below 10<sup>37</sup>.
    #[inline(always)]
    fn small_units_at(&self, scale: u8) -> Option<i128> {
        let gap = Some(scale.wrapping_sub(self.scale)).filter(|&gap| gap <= 18)?;
        Some(i128::from(i64::try_from(self.units).ok()?) * i128::from(power(gap) as i64))
    }

    pub fn negated(self) -> Decimal {
        Decimal { units: -self.units, scale: self.scale }
    }

    pub fn times(self, other: Decimal) -> Option<Decimal> {
        let times = |a: Decimal, b: Decimal| Decimal::new(product(a.units, b.units)?, a.scale + b.scale);
        times(self, other).or_else(|| times(self.trimmed(), other.trimmed()))
    }

    /// The whole quotient, cut toward zero, and the remainder.
    pub fn divided(self, by: Decimal) -> Option<(Decimal, Decimal)> {
        let (left, right, scale) = self.align(by)?;
        let (whole, rest) = (right != 0).then(|| quotient(left, right))?;
        Some((Decimal { units: whole, scale: 0 }, Decimal { units: rest, scale }))
    }

    /// Keeps at most `digits` after the mark. A negative count rounds to tens, hundreds and so on.
    pub fn rounded(self, digits: i64, rounding: Rounding) -> Option<Decimal> {
        let dropped = i64::from(self.scale).saturating_sub(digits);
        if dropped <= 0 {
            return Some(self);
        }
        if dropped > 38 {
            return Some(Decimal::default());
        }
        let unit = power(dropped as u8);
        let (kept, rest) = quotient(self.units, unit);
        let carry = match rounding {
            Rounding::Nearest if rest.abs() >= unit / 2 => rest.signum(),
            Rounding::Down => rest.signum().min(0),
            Rounding::Up => rest.signum().max(0),
            Rounding::Nearest | Rounding::TowardZero => 0,
        };
        Decimal::new(product(kept + carry, power(-digits.min(0) as u8))?, digits.max(0) as u8)
    }

    /// The floor, and what is above it in units of [`MAX_SCALE`].
    #[inline]
    pub fn split(self) -> (i128, i128) {
        if self.scale == 0 {
            return (self.units, 0);
        }
        let one = power(self.scale);
        let (whole, rest) = quotient(self.units, one);
        let (whole, rest) = if rest < 0 { (whole - 1, rest + one) } else { (whole, rest) };
        (whole, rest * power(MAX_SCALE - self.scale))
    }

    /// Undoes [`Decimal::split`], at the largest scale up to `scale` that fits.
    pub fn join(whole: i128, fraction: i128, scale: u8) -> Option<Decimal> {
        (0..=scale).rev().find_map(|scale| {
            let unit = power(MAX_SCALE - scale);
            Decimal::new(whole.checked_mul(power(scale))?.checked_add((fraction + unit / 2) / unit)?, scale)
        })
    }

    /// `None` if it has a fraction or passes 64 bits.
    #[inline]
    pub fn to_integer(self) -> Option<i64> {
        let (whole, fraction) = self.split();
        whole.try_into().ok().filter(|_| fraction == 0)
    }

    /// The nearest float.
    #[inline]
    pub fn to_float(self) -> f64 {
        // Both operands are then exact, so the division rounds only once.
        if self.units.unsigned_abs() < 1 << 53 && self.scale <= 18 {
            return self.units as i64 as f64 / power(self.scale) as i64 as f64;
        }
        let mut text = smallvec::SmallVec::<[u8; 48]>::new();
        text.extend_from_slice(itoa::Buffer::new().format(self.units).as_bytes());
        text.extend_from_slice(&[b'e', b'-', b'0' + self.scale / 10, b'0' + self.scale % 10]);
        str::from_utf8(&text).ok().and_then(|text| text.parse().ok()).expect("digits and an exponent are a float")
    }

    /// The shortest decimal that reads back as this float, cut at [`MAX_SCALE`].
    pub fn from_float(float: f64) -> Option<Decimal> {
        let mut text = std::io::Cursor::new([0; 48]);
        if float.abs() < 1e-20 { write!(text, "{float:.37}") } else { write!(text, "{float:e}") }.ok()?;
        super::convert::number(&text.get_ref()[..text.position() as usize], b'.').ok().map(Decimal::trimmed)
    }

    /// Appends the digits, with `mark` before the fraction.
    #[inline(always)]
    pub fn write(self, mark: u8, out: &mut Vec<u8>) {
        let whole = i64::try_from(self.units).ok().filter(|_| self.scale == 0);
        if let Some(digit @ 0..10) = whole {
            return out.push(b'0' + digit as u8);
        }
        let Some((digits, length)) = whole.and_then(short_digits) else { return self.write_any(mark, out) };
        out.extend_from_slice(&digits);
        out.truncate(out.len() - digits.len() + length);
    }

    fn write_any(self, mark: u8, out: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        let digits = match u64::try_from(self.units.unsigned_abs()) {
            Ok(small) => buffer.format(small),
            Err(_) => buffer.format(self.units.unsigned_abs()),
        };
        let scale = usize::from(self.scale);
        let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
        if self.units < 0 {
            out.push(b'-');
        }
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        if scale > 0 {
            out.push(mark);
            out.resize(out.len() + scale - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::convert::number;
    use super::*;

    #[test]
    fn every_form_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let limit = power(random.u8(1..=38));
            let value = Decimal::new(random.i128(1 - limit..limit), random.u8(0..=MAX_SCALE)).unwrap();
            let mut text = Vec::new();
            value.write(b'.', &mut text);
            assert_eq!(number(&text, b'.'), Ok(value));
            assert_eq!(value.to_float(), str::from_utf8(&text).unwrap().parse::<f64>().unwrap());
            let (whole, fraction) = value.split();
            assert_eq!(Decimal::join(whole, fraction, value.scale), Some(value));
            assert_eq!(Decimal::join(whole, fraction, MAX_SCALE).unwrap().trimmed(), value.trimmed());
        }
    }

    #[test]
    fn values_too_far_apart_to_align_still_compare() {
        let [huge, tiny] = [b"1e37".as_slice(), b"1e-37"].map(|text| number(text, b'.').unwrap());
        assert_eq!(huge.compare(tiny), Ordering::Greater);
        assert_eq!(huge.negated().compare(tiny.negated()), Ordering::Less);
        assert_eq!(huge.plus(tiny), None);
    }
}
