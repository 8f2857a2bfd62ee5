//! Records that have been read, and wait to be added to their groups.
//!
//! The groups lie all over memory. In a short loop over many records the processor fetches several at once.

use super::key_set::{Probe, STEP};
use super::measure::{Function, Measure, Position, Samples};
use super::state::State;
use super::table::Table;
use super::tally::Tally;
use crate::components::expression::Vector;

/// It is full at `STEP` records or so many bytes, so that it stays in the fastest cache.
const BYTES: usize = 16 << 10;

#[derive(Clone, Default)]
pub struct Pending {
    /// How many whole records it holds, which is the index of the one in hand.
    pub count: usize,
    /// A list with each record's key.
    pub keys: Vec<u8>,
    pub inputs: Vec<Vector>,
    /// Each record's event time and its place in the input, if anything reads those.
    pub places: Vec<(i64, Position)>,
    pub groups: Vec<u32>,
    scratch: Vec<u8>,
}

impl Pending {
    pub fn new(inputs: usize) -> Pending {
        let mut pending = Pending { inputs: vec![Vector::default(); inputs], ..Pending::default() };
        pending.clear();
        pending
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.count == STEP || self.keys.len() >= BYTES || self.inputs.iter().any(|input| input.size() >= BYTES)
    }

    /// Adds every record to its group.
    #[inline(never)]
    pub fn flush(&mut self, measures: &mut [Measure], table: &mut Table) {
        table.find_all(Probe::each(&self.keys), &mut self.groups);
        self.add(measures, table);
    }

    /// The same, once `groups` is filled. A state past those of the measures is a session's span.
    pub fn add(&mut self, measures: &mut [Measure], table: &mut Table) {
        let Pending { groups, inputs, places, scratch, .. } = self;
        let (mut samples, mut tally) = (Samples { groups, inputs, places, scratch }, Tally::new(groups, inputs, table));
        for sums in [true, false] {
            let each = measures.iter_mut().enumerate();
            for (index, measure) in each.filter(|(_, each)| matches!(each.function, Function::Sum) == sums) {
                if tally.as_mut().and_then(|tally| tally.add(measure, index, table)).is_none() {
                    table.held += measure.add(&mut table.column(index), &mut samples);
                }
            }
        }
        if table.width() > measures.len() {
            let mut spans = table.column(measures.len());
            for (&group, &(time, _)) in groups.iter().zip(&*places) {
                spans.get(group).merge(&State::Span(time, time));
            }
        }
        self.clear();
    }

    pub fn clear(&mut self) {
        self.count = 0;
        self.keys.clear();
        self.places.clear();
        self.inputs.iter_mut().for_each(|input| input.reset(STEP));
    }
}
