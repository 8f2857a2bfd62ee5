//! Reads stored values as the numbers or times that their text would give, without making that.

use std::ops::RangeInclusive;

use parquet::basic::Type;

use super::plain::{NULL, Plain};
use super::value::{Meaning, big_endian};
use crate::Numbers;
use crate::format::columnar::Unit;

pub(super) const MICROS: i64 = 1_000_000;
pub(super) const DAY: i64 = 86_400 * MICROS;
/// The years 1 to 9999, in Unix microseconds.
pub(super) const CALENDAR: RangeInclusive<i64> = -719_162 * DAY..=2_932_897 * DAY - 1;

/// Fills in the values with these indexes. `None` if they are of another kind, or one does not fit.
pub(super) fn read(values: &Plain, indexes: &[u32], unit: Unit, units: &mut [i64], scales: &mut [u8]) -> Option<()> {
    let form = values.form;
    let scale = match (unit, form.meaning, form.kind) {
        (Unit::Number, Meaning::Themselves, Type::DOUBLE) => return doubles(values.numbers(), indexes, units, scales),
        (Unit::Float, Meaning::Themselves, Type::DOUBLE) => 0,
        (Unit::Number, Meaning::Decimal { scale: scale @ ..=18 }, _) => scale as u8,
        (Unit::Number, Meaning::Themselves, Type::INT32 | Type::INT64)
        | (Unit::Number, Meaning::Unsigned, Type::INT32)
        | (Unit::Time, Meaning::Date | Meaning::Timestamp { .. }, Type::INT32 | Type::INT64) => 0,
        _ => return None,
    };
    // With no nulls and no dictionary, the values lie in a row.
    let first = *indexes.first().unwrap_or(&0);
    let in_a_row =
        indexes.iter().enumerate().fold(0, |gaps, (at, &index)| gaps | index.wrapping_sub(at as u32) ^ first) == 0;
    let first = Some(first as usize).filter(|_| in_a_row && indexes.last() != Some(&NULL) && first != NULL);
    scales.fill(scale);
    if first.is_none() {
        scales.iter_mut().zip(indexes).for_each(|(own, &index)| *own |= Numbers::EMPTY * u8::from(index == NULL));
    }
    match (form.kind, form.width) {
        (Type::INT32, _) => {
            gather(values.numbers(), indexes, first, units, |own| form.meaning.widen(i32::from_le_bytes(own)))
        }
        (Type::INT64, _) => gather(values.numbers(), indexes, first, units, i64::from_le_bytes),
        (Type::DOUBLE, _) => {
            gather(values.numbers(), indexes, first, units, |own| (f64::from_le_bytes(own) + 0.0).to_bits() as i64);
            units.iter().fold(true, |all, &bits| all & f64::from_bits(bits as u64).is_finite()).then_some(())?;
        }
        (Type::FIXED_LEN_BYTE_ARRAY, Some(width)) => {
            for (own, &index) in units.iter_mut().zip(indexes).filter(|(_, index)| **index != NULL) {
                *own = big_endian(values.fixed(index as usize, width)).try_into().ok()?;
            }
        }
        _ => return None,
    }
    let mut convert = |micros: &dyn Fn(&mut [i64])| {
        micros(units);
        units.iter().fold(true, |all, time| all & CALENDAR.contains(time)).then_some(())
    };
    match form.meaning {
        Meaning::Date => convert(&|all| all.iter_mut().for_each(|own| *own = own.saturating_mul(DAY))),
        Meaning::Timestamp { per_second: per_second @ ..=MICROS, .. } => {
            convert(&|all| all.iter_mut().for_each(|own| *own = own.saturating_mul(MICROS / per_second)))
        }
        Meaning::Timestamp { .. } => convert(&|all| all.iter_mut().for_each(|nanos| *nanos = nanos.div_euclid(1000))),
        _ => Some(()),
    }
}

#[inline(always)]
fn gather<const N: usize>(
    stored: &[[u8; N]],
    indexes: &[u32],
    first: Option<usize>,
    out: &mut [i64],
    read: impl Fn([u8; N]) -> i64,
) {
    if let Some(first) = first {
        return out.iter_mut().zip(&stored[first..]).for_each(|(own, &at)| *own = read(at));
    }
    out.iter_mut().zip(indexes).for_each(|(own, &index)| *own = stored.get(index as usize).map_or(0, |&at| read(at)));
}

/// A double's text is the shortest that reads back as it, with at least one digit after the point. No two
/// decimals of up to 15 digits give the same double, so one that gives it has the value of that text.
fn doubles(stored: &[[u8; 8]], indexes: &[u32], units: &mut [i64], scales: &mut [u8]) -> Option<()> {
    let (mut most, mut one) = (1, 10.0);
    for ((&index, units), scale) in indexes.iter().zip(units).zip(scales) {
        let Some(double) = stored.get(index as usize).map(|&bytes| f64::from_le_bytes(bytes)) else {
            *scale = Numbers::EMPTY;
            continue;
        };
        let mut digits = loop {
            let scaled = Some(double * one).filter(|scaled| scaled.abs() < 1e15 && most <= 18)?;
            match (scaled + 0.5f64.copysign(scaled)) as i64 {
                digits if digits as f64 / one == double => break digits,
                _ => (most, one) = (most + 1, one * 10.0),
            }
        };
        // With no branch on how many zeros end it.
        let mut zeros = 0;
        for _ in 1..most {
            let shorter = digits / 10;
            zeros += u8::from(shorter * 10 == digits);
            digits = std::hint::select_unpredictable(shorter * 10 == digits, shorter, digits);
        }
        (*units, *scale) = (digits, most - zeros);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_double_gives_the_number_of_its_text_or_none() {
        let (mut random, mut found) = (fastrand::Rng::with_seed(5), 0);
        for _ in 0..20_000 {
            let pair = [(); 2].map(|()| {
                let limit = 10i64.pow(random.u32(..=17));
                random.i64(-limit..limit) as f64 / 10f64.powi(random.i32(0..=20))
            });
            let (mut units, mut scales) = ([0; 2], [0; 2]);
            if doubles(&pair.map(f64::to_le_bytes), &[0, 1], &mut units, &mut scales).is_none() {
                continue;
            }
            for (at, double) in pair.into_iter().enumerate() {
                let mut text = Vec::new();
                super::super::value::float(double, &mut text);
                let text = String::from_utf8(text).unwrap();
                let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
                let scale =
                    digits.split_once('.').map_or(0, |(_, own)| own.len() as i32) - exponent.parse::<i32>().unwrap();
                assert_eq!((digits.replace('.', "").parse(), scale), (Ok(units[at]), scales[at].into()), "{text}");
            }
            found += 1;
        }
        assert!(found > 5000, "{found}");
    }
}
