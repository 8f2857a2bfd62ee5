//! Counts, sums and finds extremes in bare integers, for batches whose records far outnumber their groups.

use super::measure::{Function, Measure};
use super::state::State;
use super::sum::Sum;
use super::table::Table;
use crate::components::expression::decimal::{Decimal, MAX_SCALE};
use crate::components::expression::{Vector, tag};

/// Neighbouring records add to different copies of a group's totals, so that none waits for the last.
const LANES: usize = 4;
/// A total has its count above so many bits of sum. Both fit if the records and terms keep to these limits.
const SUM_BITS: u32 = 50;
const MOST_RECORDS: usize = 1 << 12;
const TERM_BITS: u32 = 36;

/// One batch's.
pub struct Tally<'a> {
    groups: Groups<'a>,
    inputs: &'a [Vector],
    /// The last that were made, each a count and a sum.
    totals: Option<Vec<(u64, i64)>>,
}

/// Each record's, which is one of `count` from `first` on. In windows, those are the latest few of a table.
#[derive(Clone, Copy)]
struct Groups<'a> {
    each: &'a [u32],
    first: u32,
    count: usize,
}

impl<'a> Tally<'a> {
    /// `None` if the groups are too many.
    pub fn new(each: &'a [u32], inputs: &'a [Vector], table: &Table) -> Option<Tally<'a>> {
        let mut groups = Groups { each, first: 0, count: table.len() };
        if groups.count > each.len() / 8 {
            groups.first = each.iter().fold(*each.first()?, |least, &group| least.min(group));
            groups.count -= groups.first as usize;
        }
        (groups.count <= each.len() / 8 && each.len() <= MOST_RECORDS).then_some(Tally { groups, inputs, totals: None })
    }

    /// Adds the batch to the states at this index, if it can. Sums had best come first, as they count too.
    pub fn add(&mut self, measure: &Measure, index: usize, table: &mut Table) -> Option<()> {
        let (groups, records, input) = (self.groups, self.groups.each.len(), measure.input.map(|at| &self.inputs[at]));
        let counted = matches!(measure.function, Function::Count);
        (counted || matches!(measure.function, Function::Sum | Function::Least | Function::Greatest)).then_some(())?;
        let scale = input.map_or(Some(0), |input| input.common(records))?;
        (scale <= MAX_SCALE || counted && scale != tag::NULL).then_some(())?;
        let terms = input.map_or(&[][..], |input| &input.items.units[..records]);
        match measure.function {
            Function::Sum => self.totals = Some(totals(groups, terms)?),
            _ if self.totals.is_none() => self.totals = totals(groups, &[0; MOST_RECORDS][..records]),
            _ => {}
        }
        let extremes = match measure.function {
            Function::Least => fold(groups, terms, i64::MAX, i64::min, i64::min),
            Function::Greatest => fold(groups, terms, i64::MIN, i64::max, i64::max),
            _ => Vec::new(),
        };
        let (mut states, number) = (table.column(index), |units| Decimal::small(units, scale));
        for (group, &(count, sum)) in self.totals.as_ref()?.iter().enumerate().filter(|(_, (count, _))| *count > 0) {
            states.get(groups.first + group as u32).merge(&match measure.function {
                Function::Sum => State::Sum(Sum::new(number(sum))),
                Function::Least => State::Least(number(extremes[group])),
                Function::Greatest => State::Greatest(number(extremes[group])),
                _ => State::Count(count),
            });
        }
        Some(())
    }
}

/// Folds the terms of each group with `add`, and then its lanes with `join`.
#[inline(always)]
fn fold(
    Groups { each: groups, first, count }: Groups,
    terms: &[i64],
    start: i64,
    mut add: impl FnMut(i64, i64) -> i64,
    join: fn(i64, i64) -> i64,
) -> Vec<i64> {
    if count == 1 {
        return vec![terms.iter().fold(start, |own, &term| add(own, term))];
    }
    let mut lanes = vec![[start; LANES]; count];
    let mut take = |groups: &[u32], terms: &[i64]| {
        for (lane, (&group, &term)) in groups.iter().zip(terms).enumerate() {
            let own = &mut lanes[(group - first) as usize][lane];
            *own = add(*own, term);
        }
    };
    let ((groups, last_groups), (terms, last_terms)) = (groups.as_chunks::<LANES>(), terms.as_chunks::<LANES>());
    groups.iter().zip(terms).for_each(|(groups, terms)| take(groups, terms));
    take(last_groups, last_terms);
    lanes.into_iter().map(|own| own.into_iter().fold(start, join)).collect()
}

/// `None` if a term is too large.
fn totals(groups: Groups, terms: &[i64]) -> Option<Vec<(u64, i64)>> {
    let mut sizes = 0;
    let add = |total: i64, term: i64| {
        sizes |= term.wrapping_add(1 << TERM_BITS);
        total.wrapping_add(term).wrapping_add(1 << SUM_BITS)
    };
    let totals = fold(groups, terms, 0, add, i64::wrapping_add);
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
            let total = |term| totals(Groups { each: &vec![6; records], first: 5, count: 2 }, &vec![term; records]);
            for term in [least, -1, 0, greatest] {
                assert_eq!(total(term), Some(vec![(0, 0), (records as u64, term * records as i64)]));
            }
            assert_eq!([least - 1, greatest + 1, i64::MIN, i64::MAX].map(total), [const { None }; 4]);
        }
    }
}
