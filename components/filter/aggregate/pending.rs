//! Records that have been read, and wait to be added to their groups.
//!
//! The groups lie all over memory. In a short loop over many records the processor fetches several at once.

use std::ops::Range;

use super::measure::{Measure, Position, Samples};
use super::state::State;
use super::table::Table;
use crate::components::expression::Value;

/// It is full at either, so that it stays in the fastest cache.
const RECORDS: usize = 256;
const BYTES: usize = 16 << 10;

#[derive(Clone, Default)]
pub struct Pending {
    /// A list with each record's key.
    pub keys: Vec<u8>,
    /// Each record's inputs in turn. Those that are text are NULL here.
    pub inputs: Vec<Value<'static>>,
    /// For each input that is text, its index and its place in `text`.
    texts: Vec<(usize, Range<usize>)>,
    text: Vec<u8>,
    /// Each record's event time, and its place in the input.
    places: Vec<(i64, Position)>,
    /// The lengths of `keys` and `inputs` after the last whole record.
    whole: (usize, usize),
    groups: Vec<usize>,
    scratch: Vec<u8>,
}

impl Pending {
    /// Adds an input of the record in hand.
    #[inline(always)]
    pub fn push(&mut self, value: Value) {
        if let Value::Text(text) = value {
            self.texts.push((self.inputs.len(), self.text.len()..self.text.len() + text.len()));
            self.text.extend_from_slice(text);
        }
        self.inputs.push(value.unborrowed().unwrap_or(Value::Null));
    }

    /// [`Pending::push`] for a field's text.
    #[inline(never)]
    pub fn push_field(&mut self, text: &[u8]) {
        self.push(Value::of_field(text));
    }

    /// Ends the record in hand.
    #[inline(always)]
    pub fn keep(&mut self, time: i64, position: Position) {
        self.places.push((time, position));
        self.whole = (self.keys.len(), self.inputs.len());
    }

    /// Forgets the record in hand.
    #[cold]
    pub fn discard(&mut self) {
        self.keys.truncate(self.whole.0);
        self.inputs.truncate(self.whole.1);
        self.texts.truncate(self.texts.partition_point(|(input, _)| *input < self.whole.1));
        self.text.truncate(self.texts.last().map_or(0, |(_, range)| range.end));
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.places.len() == RECORDS || self.keys.len() + self.text.len() >= BYTES
    }

    /// Adds every record to its group. A state past those of the measures is a session's span.
    #[inline(never)]
    pub fn flush(&mut self, measures: &[Measure], table: &mut Table) {
        table.find_all(&self.keys, &mut self.groups);
        let mut inputs: Vec<Value> = std::mem::take(&mut self.inputs);
        for (input, range) in self.texts.drain(..) {
            inputs[input] = Value::Text(&self.text[range]);
        }
        let (width, places) = (inputs.len().checked_div(self.places.len()).unwrap_or(0), &self.places[..]);
        let mut samples = Samples { groups: &self.groups, inputs: &inputs, width, places, scratch: &mut self.scratch };
        for (index, measure) in measures.iter().enumerate() {
            table.held += measure.add(&mut table.column(index), &mut samples);
        }
        if table.width() > measures.len() {
            let mut spans = table.column(measures.len());
            for (&group, &(time, _)) in self.groups.iter().zip(places) {
                spans.get(group).merge(&State::Span(time, time));
            }
        }
        // Collected in place, the emptied vector keeps its memory and ends its borrow.
        inputs.clear();
        self.inputs = inputs.into_iter().map(|_| Value::Null).collect();
        self.keys.clear();
        self.text.clear();
        self.places.clear();
        self.whole = (0, 0);
    }
}
