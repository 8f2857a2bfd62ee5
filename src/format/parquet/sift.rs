//! Applies a filter's sieve to a flat column.

use std::ops::RangeInclusive;

use parquet::basic::Type;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;

use super::pieces::{Piece, Pieces, with_places};
use super::plain::NULL;
use super::value::Meaning;
use crate::component::Test;
use crate::format::slice::Texts;
use crate::{Bounds, Sieve};

const MICROS: i128 = 1_000_000;
const DAY: i128 = 86_400 * MICROS;
/// The years 1 to 9999, in Unix microseconds.
const CALENDAR: RangeInclusive<i128> = -719_162 * DAY..=2_932_897 * DAY - 1;

pub(super) struct Sifter<'a> {
    chunk: &'a ColumnChunkMetaData,
    test: Test,
    null: Option<bool>,
    limits: Option<Limits>,
    /// Whether a row has been let through that the test did not pass, which ends the sifting.
    pub unsure: bool,
}

/// A sieve's bounds in a column's own integers.
struct Limits {
    /// The values of which the bounds speak, and those of them that pass.
    known: RangeInclusive<i64>,
    passing: RangeInclusive<i64>,
}

impl Limits {
    fn new(bounds: &Bounds, meaning: Meaning) -> Option<Limits> {
        let all = i128::from(i64::MIN)..=i128::from(i64::MAX);
        // `units` of the column make `each` of the bounds' own.
        let (range, known, units, each) = match (bounds, meaning) {
            (Bounds::Numbers(range), Meaning::Themselves) => (range, all, 1, 1),
            (Bounds::Numbers(range), Meaning::Decimal { scale: scale @ ..=18 }) => {
                (range, all, 10i128.pow(scale as u32), 1)
            }
            (Bounds::Times(range), Meaning::Date) => (range, CALENDAR, 1, DAY),
            (Bounds::Times(range), Meaning::Timestamp { per_second, .. }) => {
                (range, CALENDAR, per_second.into(), MICROS)
            }
            _ => return None,
        };
        let own = |limit: i128| (limit * units).div_euclid(each).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        Some(Limits {
            known: own(*known.start())..=own(*known.end()),
            passing: own((*range.start()).into())..=own((*range.end()).into()),
        })
    }

    #[inline(always)]
    fn judge(&self, number: i64) -> Option<bool> {
        let within = |range: &RangeInclusive<i64>| (*range.start() <= number) & (number <= *range.end());
        within(&self.known).then_some(within(&self.passing))
    }
}

impl<'a> Sifter<'a> {
    pub fn new(sieve: &Sieve, chunk: &'a ColumnChunkMetaData) -> Sifter<'a> {
        let mut test = (sieve.test)();
        let bounds = sieve.bounds.as_ref().filter(|_| matches!(chunk.column_type(), Type::INT32 | Type::INT64));
        let limits = bounds.and_then(|bounds| Limits::new(bounds, Meaning::of(chunk.column_descr()).ok()?));
        Sifter { chunk, null: test(b""), test, limits, unsure: false }
    }

    /// Whether the row group's statistics show that no row passes.
    pub fn drops_all(&self) -> bool {
        let (Some(Limits { known, passing }), Some(statistics)) = (&self.limits, self.chunk.statistics()) else {
            return false;
        };
        let extremes = match statistics {
            Statistics::Int32(own) => own.min_opt().zip(own.max_opt()).map(|(&min, &max)| (min.into(), max.into())),
            Statistics::Int64(own) => own.min_opt().copied().zip(own.max_opt().copied()),
            _ => None,
        };
        let no_nulls = self.chunk.column_descr().max_def_level() == 0 || statistics.null_count_opt() == Some(0);
        extremes.is_some_and(|(least, greatest)| {
            (no_nulls || self.null == Some(false))
                && known.contains(&least)
                && known.contains(&greatest)
                && (greatest < *passing.start() || *passing.end() < least)
        })
    }

    /// Copies the rows that may pass to the start of `out`, and returns how many they are.
    pub fn sift(&mut self, pieces: &Pieces, rows: &[u32], out: &mut [u32]) -> usize {
        let mut kept = Kept { out, count: 0, unsure: false };
        for (piece, rows) in pieces.share(rows) {
            let values = &*piece.values;
            match &self.limits {
                Some(limits) if self.chunk.column_type() == Type::INT32 => {
                    let numbers = values.numbers();
                    kept.by_place(piece, rows, self.null, |at| limits.judge(i32::from_le_bytes(numbers[at]).into()));
                }
                Some(limits) => {
                    let numbers = values.numbers();
                    kept.by_place(piece, rows, self.null, |at| limits.judge(i64::from_le_bytes(numbers[at])));
                }
                None if piece.shared && values.len() <= rows.len() / 2 => {
                    let texts = values.texts();
                    let verdicts: Vec<_> = texts.cells.iter().map(|&cell| (self.test)(texts.get(cell))).collect();
                    kept.by_place(piece, rows, self.null, |at| verdicts[at]);
                }
                None => self.one_by_one(piece, rows, &mut kept),
            }
        }
        self.unsure = kept.unsure;
        kept.count
    }

    /// The filter tests again what passes, so this gives up where most do.
    fn one_by_one(&mut self, piece: &Piece, rows: &[u32], kept: &mut Kept) {
        let (mut texts, before, mut tested) = (Texts::default(), kept.count, 0);
        for some in rows.chunks(512) {
            if kept.count - before > tested / 2 {
                return kept.add(&rows[tested..], std::iter::repeat(None));
            }
            texts.text.clear();
            texts.cells.clear();
            piece.write(some, &mut texts);
            match texts.fits() {
                true => kept.add(some, texts.cells.iter().map(|&cell| (self.test)(texts.get(cell)))),
                false => kept.add(some, std::iter::repeat(None)),
            }
            tested += some.len();
        }
    }
}

struct Kept<'a> {
    out: &'a mut [u32],
    count: usize,
    unsure: bool,
}

impl Kept<'_> {
    /// It has no branch on a verdict.
    #[inline(always)]
    fn add(&mut self, rows: &[u32], verdicts: impl Iterator<Item = Option<bool>>) {
        let (out, mut count, mut unsure) = (&mut *self.out, self.count, self.unsure);
        for (&row, verdict) in rows.iter().zip(verdicts) {
            out[count] = row;
            count += usize::from(verdict.unwrap_or(true));
            unsure |= verdict.is_none();
        }
        (self.count, self.unsure) = (count, unsure);
    }

    #[inline(always)]
    fn by_place(&mut self, piece: &Piece, rows: &[u32], null: Option<bool>, judge: impl Fn(usize) -> Option<bool>) {
        let verdict = |place| if place == NULL { null } else { judge(place as usize) };
        with_places!(piece, rows, |places| self.add(rows, places.map(verdict)));
    }
}
