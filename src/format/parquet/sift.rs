//! Applies a filter's sieve to a flat column.

use parquet::basic::Type;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;

use super::buffer::Buffer;
use super::limits::{Integers, Limits};
use super::pieces::{Piece, Pieces};
use super::plain::NULL;
use crate::component::Test;
use crate::format::texts::Texts;
use crate::{Answer, Sieve};

/// A test's answer as bits. The lowest says whether the row stays.
type Verdict = u8;
const FAILS: Verdict = 0;
const PASSES: Verdict = 1;
const UNSURE: Verdict = 3;
/// It passes, but the filter may yet drop it.
const STAYS: Verdict = 5;

fn verdict(answer: Answer) -> Verdict {
    match answer {
        Answer::Drop => FAILS,
        Answer::Keep => PASSES,
        Answer::Pass => STAYS,
        Answer::Unknown => UNSURE,
    }
}

pub(super) struct Sifter<'a> {
    chunk: &'a ColumnChunkMetaData,
    test: Test,
    null: Verdict,
    limits: Option<Limits>,
    /// Whether a row has been let through that the test did not pass, which ends the sifting.
    pub unsure: bool,
    /// Whether all that have been let through are to be kept, as far as this sieve goes.
    pub keeps: bool,
}

impl<'a> Sifter<'a> {
    pub fn new(sieve: &Sieve, chunk: &'a ColumnChunkMetaData) -> Sifter<'a> {
        let mut test = (sieve.test)();
        let limits = sieve.bounds.as_ref().and_then(|bounds| Limits::new(bounds, chunk.column_descr(), &mut test));
        Sifter { chunk, null: verdict(test(b"")), test, limits, unsure: false, keeps: false }
    }

    /// Whether the row group's statistics show that no row passes.
    pub fn drops_all(&self) -> bool {
        self.extremes().is_some_and(|(limits, least, greatest)| limits.exclude(least, greatest))
            && self.on_nulls() == FAILS
    }

    /// Whether they show that the test has an answer for every row.
    pub fn is_sure(&self) -> bool {
        self.extremes().is_some() && self.on_nulls() != UNSURE
    }

    /// The verdict on the column's nulls, which fail if there are none.
    fn on_nulls(&self) -> Verdict {
        let count = self.chunk.statistics().and_then(Statistics::null_count_opt);
        if self.chunk.column_descr().max_def_level() == 0 || count == Some(0) { FAILS } else { self.null }
    }

    /// The least and the greatest value, if the limits speak of both. Those of floats would leave out NaN.
    fn extremes(&self) -> Option<(&Integers, i64, i64)> {
        let Some(Limits::Integers(limits)) = &self.limits else { return None };
        let (least, greatest) = match self.chunk.statistics()? {
            Statistics::Int32(own) => ((*own.min_opt()?).into(), (*own.max_opt()?).into()),
            Statistics::Int64(own) => (*own.min_opt()?, *own.max_opt()?),
            _ => return None,
        };
        limits.judge(least).and(limits.judge(greatest)).map(|_| (limits, least, greatest))
    }

    /// The rows that may pass, out of the `count` that `pieces` holds.
    pub fn sift(&mut self, pieces: &Pieces, count: usize) -> Buffer<u32> {
        let mut kept = Kept { rows: Buffer::new(count), count: 0, next: 0, seen: 0 };
        let null = self.null;
        for piece in &pieces.0 {
            let (values, indexes) = (&*piece.values, &piece.indexes[..]);
            match &self.limits {
                Some(Limits::Integers(limits)) if self.chunk.column_type() == Type::INT32 => {
                    kept.add_numbers(piece, null, |own| limits.judge(i32::from_le_bytes(own).into()));
                }
                Some(Limits::Integers(limits)) => {
                    kept.add_numbers(piece, null, |own| limits.judge(i64::from_le_bytes(own)))
                }
                Some(Limits::Floats(limits)) if self.chunk.column_type() == Type::FLOAT => {
                    kept.add_numbers(piece, null, |own| limits.judge(f32::from_le_bytes(own).into()));
                }
                Some(Limits::Floats(limits)) => {
                    kept.add_numbers(piece, null, |own| limits.judge(f64::from_le_bytes(own)))
                }
                None if piece.shared && values.len() <= indexes.len() / 2 && values.texts().fits() => {
                    let texts = values.texts();
                    let verdicts: Vec<_> =
                        texts.cells.iter().map(|&cell| self.judge(texts.get(cell))).chain([null]).collect();
                    kept.add_entries(indexes, &verdicts);
                }
                None => self.one_by_one(piece, &mut kept),
            }
        }
        self.unsure = kept.seen & UNSURE > PASSES;
        self.keeps = kept.seen <= PASSES
            && self.limits.as_ref().is_none_or(|limits| matches!(limits, Limits::Integers(own) if own.keeps));
        kept.rows.truncate(kept.count);
        kept.rows
    }

    /// The filter tests again what passes, so this gives up where most do.
    fn one_by_one(&mut self, piece: &Piece, kept: &mut Kept) {
        let (mut texts, before, mut tested) = (Texts::default(), kept.count, 0);
        for some in piece.indexes.chunks(512) {
            texts.text.clear();
            texts.cells.clear();
            piece.write(some, &mut texts);
            if !texts.fits() {
                break;
            }
            kept.add(&texts.cells, |cell| self.judge(texts.get(cell)));
            tested += some.len();
            if kept.count - before > tested / 2 {
                break;
            }
        }
        kept.add(&piece.indexes[tested..], |_| UNSURE);
    }

    fn judge(&mut self, value: &[u8]) -> Verdict {
        verdict((self.test)(value))
    }
}

struct Kept {
    rows: Buffer<u32>,
    count: usize,
    /// The row that the next verdict is on, and the bits of all before it.
    next: u32,
    seen: Verdict,
}

impl Kept {
    /// Judges the next rows by their items. It has no branch on a verdict.
    #[inline(always)]
    fn add<T: Copy>(&mut self, items: &[T], mut judge: impl FnMut(T) -> Verdict) {
        let (rows, mut count, mut seen) = (&mut self.rows[..], self.count, u64::from(self.seen));
        for (block, first) in items.chunks(64).zip((self.next..).step_by(64)) {
            let (mut verdicts, mut passed) = ([FAILS; 64], 0);
            match <&[T; 64]>::try_from(block) {
                Ok(whole) => verdicts.iter_mut().zip(whole).for_each(|(own, &item)| *own = judge(item)),
                Err(_) => verdicts.iter_mut().zip(block).for_each(|(own, &item)| *own = judge(item)),
            }
            for (at, &eight) in verdicts.as_chunks().0.iter().enumerate() {
                // The product has the lowest bit of each byte in its top byte.
                let eight = u64::from_le_bytes(eight);
                passed |= ((eight & 0x0101_0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * at);
                seen |= eight;
            }
            // Where most pass, each row is written, and then counted or not.
            if passed.count_ones() > 24
                && let Some(room) = rows[count..].first_chunk_mut::<64>()
            {
                let mut found = 0;
                for (&verdict, at) in verdicts.iter().zip(0..64) {
                    room[found % 64] = first + at;
                    found += usize::from(verdict & PASSES);
                }
                (count, passed) = (count + found, 0);
            }
            while passed != 0 {
                rows[count] = first + passed.trailing_zeros();
                (count, passed) = (count + 1, passed & (passed - 1));
            }
        }
        let seen = seen.to_le_bytes().into_iter().fold(FAILS, |all, own| all | own);
        (self.count, self.next, self.seen) = (count, self.next + items.len() as u32, seen);
    }

    /// `verdicts` has one for each entry of a dictionary, and then that for NULL.
    fn add_entries(&mut self, indexes: &[u32], verdicts: &[Verdict]) {
        let (&null, entries) = verdicts.split_last().expect("there is that for NULL");
        // After `=` or `<>`, one entry differs from the rest. Comparing with it takes many rows at once.
        for usual in [FAILS, PASSES, STAYS] {
            let mut others = (0..).zip(entries).filter(|&(_, &own)| own != usual);
            if let (Some((odd, &own)), None) = (others.next(), others.next()) {
                let differs = |is: bool, other: Verdict| u8::from(is).wrapping_neg() & (other ^ usual);
                return self.add(indexes, |index| usual ^ differs(index == odd, own) ^ differs(index == NULL, null));
            }
        }
        self.add(indexes, |index| verdicts[(index as usize).min(entries.len())]);
    }

    #[inline(always)]
    fn add_numbers<const N: usize>(&mut self, piece: &Piece, null: Verdict, judge: impl Fn([u8; N]) -> Option<bool>) {
        let (numbers, judge) = (piece.values.numbers(), |&number| judge(number).map_or(UNSURE, Verdict::from));
        self.add(&piece.indexes, |index| numbers.get(index as usize).map_or(null, judge));
    }
}
