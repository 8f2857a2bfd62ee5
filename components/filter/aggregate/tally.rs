//! Counts and sums in bare integers, for batches whose records far outnumber the groups.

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

    /// Adds the batch to the states at this index, if it can. A count costs nothing after a sum.
    pub fn add(&mut self, measure: &Measure, index: usize, table: &mut Table) -> Option<()> {
        let (groups, input) = (self.groups, measure.input.map(|at| &self.inputs[at]));
        (table.len() <= groups.len() / 8 && groups.len() <= MOST_RECORDS).then_some(())?;
        matches!(measure.function, Function::Count | Function::Sum).then_some(())?;
        let scale = input.map_or(Some(0), |input| input.common(groups.len()))?;
        (scale <= MAX_SCALE || scale != tag::NULL && matches!(measure.function, Function::Count)).then_some(())?;
        let summed = input.filter(|_| matches!(measure.function, Function::Sum));
        if summed.is_some() || self.totals.is_none() {
            let terms = summed.map_or(&[0; MOST_RECORDS][..], |input| &input.items.units);
            self.totals = Some(totals(groups, &terms[..groups.len()], table.len())?);
        }
        let mut states = table.column(index);
        for (group, &(count, sum)) in (0..).zip(self.totals.as_ref()?).filter(|(_, (count, _))| *count > 0) {
            let total = summed.map_or(State::Count(count), |_| State::Sum(Sum::new(Decimal::small(sum, scale))));
            states.get(group).merge(&total);
        }
        Some(())
    }
}

/// `None` if a term is too large.
fn totals(groups: &[u32], terms: &[i64], count: usize) -> Option<Vec<(u64, i64)>> {
    let (mut lanes, mut sizes) = (vec![[0i64; LANES]; count], 0);
    let mut add = |groups: &[u32], terms: &[i64]| {
        for (lane, (&group, &term)) in groups.iter().zip(terms).enumerate() {
            let total = &mut lanes[group as usize][lane];
            *total = total.wrapping_add(term).wrapping_add(1 << SUM_BITS);
            sizes |= term.wrapping_add(1 << TERM_BITS);
        }
    };
    let ((groups, last_groups), (terms, last_terms)) = (groups.as_chunks::<LANES>(), terms.as_chunks::<LANES>());
    groups.iter().zip(terms).for_each(|(groups, terms)| add(groups, terms));
    add(last_groups, last_terms);
    let split = |total: i64| {
        let count = (total + (1 << (SUM_BITS - 1))) >> SUM_BITS;
        (count as u64, total - (count << SUM_BITS))
    };
    (sizes >> (TERM_BITS + 1) == 0).then(|| lanes.iter().map(|own| split(own.iter().sum())).collect())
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
