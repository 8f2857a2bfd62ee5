//! Sums that come out the same in whatever order their terms arrive.

use serde::{Deserialize, Serialize};

use crate::components::expression::decimal::{Decimal, MAX_SCALE, power};

/// An exact sum of decimals.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sum {
    recent: Decimal,
    /// What did not fit beside `recent`. Rounding it away on the spot would make the order matter.
    carried: Option<Box<Wide>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Wide {
    whole: i128,
    fraction: i128,
    scale: u8,
}

impl Wide {
    fn add(&mut self, (whole, fraction): (i128, i128), scale: u8) {
        let (fraction, one) = (self.fraction + fraction, power(MAX_SCALE));
        self.whole = self.whole.checked_add(whole + fraction / one).expect("fewer than 10^11 terms are that large");
        (self.fraction, self.scale) = (fraction % one, self.scale.max(scale));
    }
}

impl Sum {
    /// Whether a term leaves room for 10<sup>11</sup> more like it. Judging each on its own makes
    /// the same records overflow in every run.
    #[inline]
    pub fn admits(term: Decimal) -> bool {
        term.units().abs() < power(27) || term.split().0.abs() < power(27)
    }

    #[inline]
    pub fn new(first: Decimal) -> Sum {
        Sum { recent: first, carried: None }
    }

    #[inline(always)]
    pub fn add(&mut self, term: &Decimal) {
        if !self.recent.add_small(term) {
            self.add_widely(*term);
        }
    }

    fn add_widely(&mut self, term: Decimal) {
        match self.recent.plus(term) {
            Some(sum) => self.recent = sum,
            None => self.carry(term),
        }
    }

    #[cold]
    fn carry(&mut self, term: Decimal) {
        self.carried.get_or_insert_default().add(term.split(), term.scale());
    }

    pub fn merge(&mut self, other: &Sum) {
        self.add(&other.recent);
        if let Some(wide) = &other.carried {
            self.carried.get_or_insert_default().add((wide.whole, wide.fraction), wide.scale);
        }
    }

    /// The sum, with its fraction rounded if it has more than 38 digits in all.
    pub fn total(&self) -> Option<Decimal> {
        let Some(mut wide) = self.carried.clone() else { return Some(self.recent) };
        wide.add(self.recent.split(), self.recent.scale());
        Decimal::join(wide.whole, wide.fraction, wide.scale)
    }
}

/// A sum of floats. Their mantissas add up as integers, apart for every 32 binary orders of magnitude.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FloatSum(Vec<(i32, i128)>);

impl FloatSum {
    #[inline]
    pub fn add(&mut self, term: f64) {
        let (exponent, fraction) = ((term.to_bits() >> 52) as i32 & 0x7FF, term.to_bits() & ((1 << 52) - 1));
        let mantissa = i128::from(fraction | u64::from(exponent > 0) << 52) << (exponent.max(1) % 32);
        self.add_to(exponent / 32, if term < 0.0 { -mantissa } else { mantissa });
    }

    #[inline]
    fn add_to(&mut self, order: i32, units: i128) {
        match self.0.binary_search_by_key(&order, |(own, _)| *own) {
            Ok(at) => self.0[at].1 += units,
            Err(at) => self.0.insert(at, (order, units)),
        }
    }

    pub fn merge(&mut self, other: &FloatSum) {
        other.0.iter().for_each(|&(order, units)| self.add_to(order, units));
    }

    pub fn total(&self) -> f64 {
        // In two steps, as 2^-1075 is not a float.
        self.0
            .iter()
            .map(|&(order, units)| units as f64 * 2f64.powi(16 * order - 537) * 2f64.powi(16 * order - 538))
            .sum()
    }

    pub fn size(&self) -> usize {
        self.0.capacity() * size_of::<(i32, i128)>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::components::expression::convert::number;

    #[test]
    fn order_does_not_matter_even_where_digits_run_out() {
        let mut terms = ["9e26", "-9e26", "1e-30", "0.5", "123456789012345678", "-123456789012345678"];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            random.shuffle(&mut terms);
            let [mut left, mut right] = [(); 2].map(|()| (Sum::new(Decimal::default()), FloatSum::default()));
            for term in terms {
                let (exact, float) = if random.bool() { &mut left } else { &mut right };
                exact.add(&number(term.as_bytes(), b'.').unwrap());
                float.add(term.parse().unwrap());
            }
            left.0.merge(&right.0);
            left.1.merge(&right.1);
            assert_eq!(left.0.total(), number(b"0.500000000000000000000000000001", b'.').ok());
            assert_eq!(left.1.total(), 0.5);
        }
    }

    #[test]
    fn one_float_is_its_own_sum() {
        for term in [0.0, -1.5, 0.1, f64::MAX, f64::MIN_POSITIVE, 5e-324] {
            let mut sum = FloatSum::default();
            sum.add(term);
            assert_eq!(sum.total(), term);
        }
    }
}
