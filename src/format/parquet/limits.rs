//! A sieve's bounds in a column's own numbers.

use std::ops::RangeInclusive;

use parquet::basic::Type;
use parquet::schema::types::ColumnDescriptor;

use super::numbers::{CALENDAR, DAY, MICROS};
use super::value::Meaning;
use crate::component::Test;
use crate::format::texts::Texts;
use crate::{Answer, Bounds};

pub(super) enum Limits {
    Integers(Integers),
    Floats(Floats),
}

pub(super) struct Integers {
    /// The values of which the bounds speak, and those of them that may pass.
    known: RangeInclusive<i64>,
    passing: RangeInclusive<i64>,
    /// Whether the test gives `Keep` for all that may pass.
    pub keeps: bool,
}

pub(super) struct Floats(RangeInclusive<f64>);

impl Limits {
    /// `None` if the bounds do not speak of this column's values.
    pub fn new(bounds: &Bounds, column: &ColumnDescriptor, test: &mut Test) -> Option<Limits> {
        match (bounds, column.physical_type()) {
            (Bounds::Numbers(range), Type::DOUBLE) => Some(Limits::Floats(Floats(range.clone()))),
            (Bounds::Numbers(range), Type::FLOAT) => {
                Some(Limits::Floats(Floats((*range.start() as f32).into()..=(*range.end() as f32).into())))
            }
            (_, Type::INT32 | Type::INT64) => {
                let meaning = Meaning::of(column).ok()?;
                Some(Limits::Integers(Integers::new(bounds, meaning)?.narrowed(meaning, test)))
            }
            _ => None,
        }
    }
}

impl Integers {
    fn new(bounds: &Bounds, meaning: Meaning) -> Option<Integers> {
        let numbers = |range: &RangeInclusive<f64>, scale: usize| {
            let units = 10u64.pow(scale as u32) as f64;
            let (least, greatest) = ((range.start() * units).next_down(), (range.end() * units).next_up());
            Integers {
                known: i64::MIN..=i64::MAX,
                passing: least.ceil() as i64..=greatest.floor() as i64,
                keeps: false,
            }
        };
        // `units` of the column make so many `micros`.
        let times = |range: &RangeInclusive<i64>, units: i128, micros: i64| {
            let exact = |limit: i64| (i128::from(limit) * units).div_euclid(micros.into());
            let own = |limit: i64| exact(limit).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            Integers {
                known: own(*CALENDAR.start())..=own(*CALENDAR.end()),
                passing: own(*range.start())..=own(*range.end()),
                keeps: false,
            }
        };
        match (bounds, meaning) {
            (Bounds::Numbers(range), Meaning::Themselves) => Some(numbers(range, 0)),
            (Bounds::Numbers(range), Meaning::Decimal { scale: scale @ ..=18 }) => Some(numbers(range, scale)),
            (Bounds::Times(range), Meaning::Date) => Some(times(range, 1, DAY)),
            (Bounds::Times(range), Meaning::Timestamp { per_second, .. }) => {
                Some(times(range, per_second.into(), MICROS))
            }
            _ => None,
        }
    }

    /// Leaves out an end that fails the test, as 200 does under `status > 200`.
    fn narrowed(self, meaning: Meaning, test: &mut Test) -> Integers {
        let (mut texts, (least, greatest)) = (Texts::default(), self.passing.into_inner());
        let mut ask = |number: i64| {
            let cell = self.known.contains(&number).then(|| meaning.store(number, &mut texts));
            cell.map(|cell| test(texts.get(cell)))
        };
        let mut fails = |number| i64::from(least < greatest && ask(number) == Some(Answer::Drop));
        let passing = least + fails(least)..=greatest - fails(greatest);
        let ends = [passing.start().max(self.known.start()), passing.end().min(self.known.end())];
        let keeps = ends.into_iter().all(|&end| ask(end) == Some(Answer::Keep));
        Integers { passing, known: self.known, keeps }
    }

    /// Whether it may pass, if the bounds speak of it.
    #[inline(always)]
    pub fn judge(&self, number: i64) -> Option<bool> {
        within(&self.known, number).then_some(within(&self.passing, number))
    }

    /// Whether all between two known numbers fail.
    pub fn exclude(&self, least: i64, greatest: i64) -> bool {
        greatest < *self.passing.start() || *self.passing.end() < least
    }
}

impl Floats {
    /// As [`Integers::judge`].
    #[inline(always)]
    pub fn judge(&self, float: f64) -> Option<bool> {
        ((float == 0.0) | within(&(1e-15..=1e15), float.abs())).then_some(within(&self.0, float))
    }
}

/// With no branch.
#[inline(always)]
fn within<T: PartialOrd>(range: &RangeInclusive<T>, number: T) -> bool {
    (*range.start() <= number) & (number <= *range.end())
}
