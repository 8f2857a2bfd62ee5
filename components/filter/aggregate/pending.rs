//! Records that have been read, and wait to be added to their groups.
//!
//! Finding a group takes several loads from memory, each waiting for the one before. In a short
//! loop over many keys the processor overlaps those of different records.

use std::ops::Range;

use super::measure::{Measure, Sample};
use super::state::State;
use super::table::Table;
use crate::components::expression::{Value, list};

/// It is full at either, so that it stays in the fastest cache.
const RECORDS: usize = 128;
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
    places: Vec<(i64, [u64; 3])>,
    /// The lengths of `keys` and `inputs` after the last whole record.
    whole: (usize, usize),
    groups: Vec<usize>,
    scratch: Vec<u8>,
}

impl Pending {
    /// Adds an input of the record in hand.
    pub fn push(&mut self, value: Value) {
        if let Value::Text(text) = value {
            self.texts.push((self.inputs.len(), self.text.len()..self.text.len() + text.len()));
            self.text.extend_from_slice(text);
        }
        self.inputs.push(value.unborrowed().unwrap_or(Value::Null));
    }

    /// Ends the record in hand.
    #[inline(always)]
    pub fn keep(&mut self, time: i64, position: [u64; 3]) {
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
        self.groups.clear();
        self.groups.extend(list::items(&self.keys).map(|key| table.find(key)));
        let mut inputs: Vec<Value> = std::mem::take(&mut self.inputs);
        for (input, range) in self.texts.drain(..) {
            inputs[input] = Value::Text(&self.text[range]);
        }
        let (width, mut grown) = (inputs.len().checked_div(self.places.len()).unwrap_or(0), 0);
        for (record, (&group, (time, position))) in self.groups.iter().zip(&self.places).enumerate() {
            let mut sample =
                Sample { inputs: &inputs[record * width..][..width], position, scratch: &mut self.scratch };
            let states = table.states(group);
            for (measure, state) in measures.iter().zip(&mut *states) {
                grown += measure.add(state, &mut sample);
            }
            if let Some(span) = states.get_mut(measures.len()) {
                span.merge(&State::Span(*time, *time));
            }
        }
        table.held += grown;
        // Collected in place, the emptied vector keeps its memory and ends its borrow.
        inputs.clear();
        self.inputs = inputs.into_iter().map(|_| Value::Null).collect();
        self.keys.clear();
        self.text.clear();
        self.places.clear();
        self.whole = (0, 0);
    }
}
