//! Small codes for the values of a key, so that equal codes mean equal values.

use processor::{Dictionary, Numbers};

use crate::components::expression::tag;

/// What some codes stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    Entries(Dictionary),
    Numbers(Span),
}

impl Axis {
    /// Every code is below this.
    pub fn codes(self) -> usize {
        match self {
            Axis::Entries(dictionary) => dictionary.codes(),
            Axis::Numbers(span) => span.width as usize + 1,
        }
    }
}

/// So many whole numbers from the first on, each with its distance as its code, and then NULL.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Span {
    first: i64,
    width: u32,
}

impl Span {
    /// Fills in the codes of the first `count` numbers, after moving or growing if it must. `None` if they are not
    /// whole, or need more than `most` codes.
    pub fn cover(&mut self, numbers: &Numbers, count: usize, most: usize, codes: &mut Vec<u32>) -> Option<Axis> {
        let (units, scales) = (&numbers.units[..count], &numbers.scales[..count]);
        scales.iter().fold(true, |all, &own| all & ((own == 0) | (own == tag::NULL))).then_some(())?;
        if self.width == 0 || self.width as usize >= most || !self.fill(units, scales, codes) {
            let present = units.iter().zip(scales).filter(|(_, scale)| **scale == 0).map(|(&own, _)| own);
            let ends = present.fold((i64::MAX, i64::MIN), |(low, high), own| (low.min(own), high.max(own)));
            let (low, high) = if ends.0 <= ends.1 { ends } else { (self.first, self.first) };
            // What it has covered may come again.
            let last = self.first + i64::from(self.width);
            let both = (self.width > 0).then(|| Span::around(low.min(self.first), high.max(last), most)).flatten();
            let new = both.or_else(|| Span::around(low, high, most));
            *self = new.unwrap_or_default();
            new?.fill(units, scales, codes);
        }
        Some(Axis::Numbers(*self))
    }

    /// With some room on each side, so that it seldom changes.
    fn around(low: i64, high: i64, most: usize) -> Option<Span> {
        let room = high.checked_sub(low)? / 8 + 1;
        let first = low.checked_sub(room)?;
        let width = u32::try_from(high.checked_add(room)?.checked_sub(first)?).ok()?;
        Some(Span { first, width }).filter(|_| (width as usize) < most)
    }

    /// Returns whether they all lie within it.
    fn fill(self, units: &[i64], scales: &[u8], codes: &mut Vec<u32>) -> bool {
        let (last, mut signs) = (self.first + i64::from(self.width) - 1, 0);
        codes.resize(units.len(), 0);
        for ((code, &own), &scale) in codes.iter_mut().zip(units).zip(scales) {
            // A number outside sets the sign bit. The scale of NULL has every bit.
            let (distance, null) = (own.wrapping_sub(self.first), i64::from(scale as i8));
            signs |= (distance | last.wrapping_sub(own)) & !null;
            *code = (distance & !null | i64::from(self.width) & null) as u32;
        }
        signs >= 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_keeps_its_value_while_the_axis_stays() {
        let (mut random, mut span, mut codes, mut covered) = (fastrand::Rng::with_seed(3), Span::default(), vec![], 0);
        let mut known = (None, std::collections::HashMap::new());
        for round in 0..3000 {
            let centre = [0, 70, -900, i64::MIN + 60, i64::MAX - 60][round / 7 % 5];
            let mut draw = |_| match random.u8(..100) {
                0 => Some([i64::MIN, i64::MAX][round % 2]),
                1..20 => None,
                _ => Some(centre + random.i64(-60..=60) / (1 + round as i64 % 9)),
            };
            let values: Vec<Option<i64>> = (0..1 + round % 12).map(&mut draw).collect();
            let numbers = Numbers {
                units: values.iter().map(|own| own.unwrap_or(5)).collect(),
                scales: values.iter().map(|own| own.map_or(tag::NULL, |_| 0)).collect(),
            };
            let Some(axis) = span.cover(&numbers, values.len(), 300, &mut codes) else { continue };
            if known.0.replace(axis) != Some(axis) {
                known.1.clear();
            }
            for (&code, value) in codes.iter().zip(values) {
                assert!((code as usize) < axis.codes() && axis.codes() <= 300);
                assert_eq!(*known.1.entry(code).or_insert(value), value);
            }
            covered += 1;
        }
        assert!(covered > 2500, "{covered}");
    }
}
