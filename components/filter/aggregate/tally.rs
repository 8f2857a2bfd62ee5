//! Counts, sums and finds extremes in bare integers, for batches whose records far outnumber the groups.

use super::measure::{Function, Measure};
use super::state::State;
use super::sum::Sum;
use super::table::Table;
use crate::components::expression::Vector;
use crate::components::expression::decimal::{Decimal, MAX_SCALE};
use crate::components::expression::tag;

/// Neighbouring records add to different copies of a group's totals, so that none waits for the last.
const LANES: usize = 4;
/// A total has its count above so many bits of sum. Both fit if the records and terms keep to these limits.
const SUM_BITS: u32 = 50;
const MOST_RECORDS: usize = 1 << 12;
const TERM_BITS: u32 = 36;

/// One batch's.
pub struct Tally<'a> {
    groups: &'a [u32],
    inputs: &'a [Vector],
    /// The last that were made, each a count and a sum.
    totals: Option<Vec<(u64, i64)>>,
}

impl<'a> Tally<'a> {
    pub fn new(groups: &'a [u32], inputs: &'a [Vector]) -> Tally<'a> {
        Tally { groups, inputs, totals: None }
    }

    /// Adds the batch to the states at this index, if it can. Sums had best come first, as they count too.
    pub fn add(&mut self, measure: &Measure, index: usize, table: &mut Table) -> Option<()> {
        let (groups, input) = (self.groups, measure.input.map(|at| &self.inputs[at]));
        (table.len() <= groups.len() / 8 && groups.len() <= MOST_RECORDS).then_some(())?;
        let counted = matches!(measure.function, Function::Count);
        (counted || matches!(measure.function, Function::Sum | Function::Least | Function::Greatest)).then_some(())?;
        let scale = input.map_or(Some(0), |input| input.common(groups.len()))?;
        (scale <= MAX_SCALE || counted && scale != tag::NULL).then_some(())?;
        let (terms, count) = (input.map_or(&[][..], |input| &input.items.units[..groups.len()]), table.len());
        match measure.function {
            Function::Sum => self.totals = Some(totals(groups, terms, count)?),
            _ if self.totals.is_none() => self.totals = totals(groups, &[0; MOST_RECORDS][..groups.len()], count),
            _ => {}
        }
        let extremes = match measure.function {
            Function::Least => fold(groups, terms, count, i64::MAX, i64::min, i64::min),
            Function::Greatest => fold(groups, terms, count, i64::MIN, i64::max, i64::max),
            _ => Vec::new(),
        };
        let (mut states, number) = (table.column(index), |units| Decimal::small(units, scale));
        for (group, &(count, sum)) in self.totals.as_ref()?.iter().enumerate().filter(|(_, (count, _))| *count > 0) {
            states.get(group as u32).merge(&match measure.function {
                Function::Sum => State::Sum(Sum::new(number(sum))),
                Function::Least => State::Least(number(extremes[group])),
                Function::Greatest => State::Greatest(number(extremes[group])),
                _ => State::Count(count),
            });
        }
        Some(())
    }
}

/// Folds the terms of each of `count` groups with `add`, and then its lanes with `join`.
#[inline(always)]
fn fold(
    groups: &[u32],
    terms: &[i64],
    count: usize,
    start: i64,
    mut add: impl FnMut(i64, i64) -> i64,
    join: fn(i64, i64) -> i64,
) -> Vec<i64> {
    let mut lanes = vec![[start; LANES]; count];
    let mut take = |groups: &[u32], terms: &[i64]| {
        for (lane, (&group, &term)) in groups.iter().zip(terms).enumerate() {
            let own = &mut lanes[group as usize][lane];
            *own = add(*own, term);
        }
    };
    let ((groups, last_groups), (terms, last_terms)) = (groups.as_chunks::<LANES>(), terms.as_chunks::<LANES>());
    groups.iter().zip(terms).for_each(|(groups, terms)| take(groups, terms));
    take(last_groups, last_terms);
    lanes.into_iter().map(|own| own.into_iter().fold(start, join)).collect()
}

/// `None` if a term is too large.
fn totals(groups: &[u32], terms: &[i64], count: usize) -> Option<Vec<(u64, i64)>> {
    let mut sizes = 0;
    let add = |total: i64, term: i64| {
        sizes |= term.wrapping_add(1 << TERM_BITS);
        total.wrapping_add(term).wrapping_add(1 << SUM_BITS)
    };
    let totals = fold(groups, terms, count, 0, add, i64::wrapping_add);
    let split = |total: i64| {
        let count = (total + (1 << (SUM_BITS - 1))) >> SUM_BITS;
        (count as u64, total - (count << SUM_BITS))
    };
    (sizes >> (TERM_BITS + 1) == 0).then(|| totals.into_iter().map(split).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_are_exact_up_to_the_limits_and_refused_past_them() {
        let (least, greatest) = (-1 << TERM_BITS, (1 << TERM_BITS) - 1);
        for records in [1, 7, MOST_RECORDS] {
            let total = |term| totals(&vec![1; records], &vec![term; records], 2);
            for term in [least, -1, 0, greatest] {
                assert_eq!(total(term), Some(vec![(0, 0), (records as u64, term * records as i64)]));
            }
            assert_eq!([least - 1, greatest + 1, i64::MIN, i64::MAX].map(total), [const { None }; 4]);
        }
    }
}
