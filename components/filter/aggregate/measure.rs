//! The aggregate functions: how each takes in a record, and what it gives in the end.

use std::cmp::Ordering;

use super::key;
use super::key_set::KeySet;
use super::state::{State, keep_extreme};
use super::sum::Sum;
use super::table::Column;
use crate::components::expression::convert::Refusal;
use crate::components::expression::decimal::Decimal;
use crate::components::expression::syntax::Direction;
use crate::components::expression::{Type, Value, list};

/// One call of an aggregate function. Its inputs are indexes into the values computed for a record.
#[derive(Clone)]
pub struct Measure {
    pub function: Function,
    /// Records in which this is NULL are skipped. Only `count(*)` has none.
    pub input: Option<usize>,
    /// The type of its result.
    pub kind: Type,
}

#[derive(Clone)]
pub enum Function {
    Count,
    Sum,
    /// `min` of exact numbers.
    Least,
    /// `max` of exact numbers.
    Greatest,
    /// The input of the first record in some order, skipping those in which `needed` is NULL.
    First {
        order: Order,
        needed: Option<usize>,
    },
    CountDistinct,
    Join {
        order: Order,
        separator: Vec<u8>,
    },
    Estimate,
    Quantile(f64),
}

/// An order of records.
#[derive(Clone)]
pub struct Order {
    pub keys: Vec<(usize, Direction)>,
    /// Whether the place in the input settles ties. Without it, records that tie count as one.
    pub by_position: bool,
}

/// A record's source's number, its line, and how many records before it had the same, as after an `Explode`.
pub type Position = [u64; 3];

/// Some records, as the functions see them.
pub struct Samples<'a> {
    pub groups: &'a [usize],
    /// `width` for each record.
    pub inputs: &'a [Value<'a>],
    pub width: usize,
    /// Each record's event time, and its position.
    pub places: &'a [(i64, Position)],
    pub scratch: &'a mut Vec<u8>,
}

/// One of them.
struct Sample<'a> {
    inputs: &'a [Value<'a>],
    position: &'a Position,
    scratch: &'a mut Vec<u8>,
}

impl Sample<'_> {
    /// The record's rank, with a value attached.
    fn ranked(&mut self, order: &Order, value: &Value) -> &[u8] {
        self.scratch.clear();
        for &(input, direction) in &order.keys {
            key::write_directed(&self.inputs[input], direction, self.scratch);
        }
        if order.by_position {
            self.position.iter().for_each(|&part| key::write_integer(part.into(), self.scratch));
        }
        key::attach(self.scratch, |out| value.write(b'.', out));
        self.scratch
    }

    fn identity(&mut self, value: &Value) -> &[u8] {
        self.scratch.clear();
        key::write(value, self.scratch);
        self.scratch
    }
}

impl Measure {
    /// Whether it reads a record's [`Position`].
    pub fn needs_position(&self) -> bool {
        matches!(&self.function, Function::First { order, .. } | Function::Join { order, .. } if order.by_position)
    }

    /// Takes in some records. Returns by how much the states' memory grew.
    pub fn add(&self, states: &mut Column, samples: &mut Samples) -> usize {
        let extreme = |best: &mut Decimal, value: &Value, side| {
            let Value::Number(other) = value else { return false };
            keep_extreme(best, *other, side);
            true
        };
        // Each function gets a loop of its own.
        match self.function {
            Function::Count => self.add_with(states, samples, |state, _| {
                let State::Count(count) = state else { return false };
                *count += 1;
                true
            }),
            Function::Sum => self.add_with(states, samples, |state, value| {
                let (State::Sum(sum), Value::Number(term)) = (state, value) else { return false };
                sum.add(term);
                true
            }),
            Function::Least => self.add_with(states, samples, |state, value| {
                if let State::Least(best) = state { extreme(best, value, Ordering::Less) } else { false }
            }),
            Function::Greatest => self.add_with(states, samples, |state, value| {
                if let State::Greatest(best) = state { extreme(best, value, Ordering::Greater) } else { false }
            }),
            Function::CountDistinct => self.add_distinct(states, samples),
            _ => self.add_with(states, samples, |_, _| false),
        }
    }

    /// Takes the steps of [`KeySet::insert_all`], though each record may have another set.
    fn add_distinct(&self, states: &mut Column, samples: &mut Samples) -> usize {
        fn set(state: &mut State) -> &mut KeySet {
            let State::Set(set) = state else { unreachable!("it was made below") };
            set
        }
        let (mut found, mut grown) = (Vec::with_capacity(samples.groups.len()), 0);
        let values = samples.inputs.iter().skip(self.input.unwrap_or_default()).step_by(samples.width.max(1));
        samples.scratch.clear();
        for (&group, value) in samples.groups.iter().zip(values).filter(|(_, value)| !value.is_null()) {
            let (state, start) = (states.get(group), samples.scratch.len());
            if let State::Empty = state {
                *state = State::Set(Box::default());
                grown += state.size();
            }
            key::write(value, samples.scratch);
            found.push((group, start..samples.scratch.len(), set(state).hash(&samples.scratch[start..]) as usize));
        }
        found.iter_mut().for_each(|(group, _, number)| *number = set(states.get(*group)).guess(*number as u32));
        for (group, key, guess) in found {
            let set = set(states.get(group));
            let before = set.size();
            set.confirm(guess, &samples.scratch[key]);
            grown += set.size() - before;
        }
        grown
    }

    /// `quickly` says whether it has taken in a value.
    #[inline(never)]
    fn add_with(
        &self,
        states: &mut Column,
        samples: &mut Samples,
        quickly: impl Fn(&mut State, &Value) -> bool,
    ) -> usize {
        let (&mut Samples { groups, inputs, width, places, .. }, input, mut grown) = (&mut *samples, self.input, 0);
        for (record, &group) in groups.iter().enumerate() {
            let (state, value) =
                (states.get(group), input.map_or(&Value::Bool(true), |at| &inputs[record * width + at]));
            if !value.is_null() && !quickly(state, value) {
                let (inputs, (_, position)) = (&inputs[record * width..][..width], &places[record]);
                grown += self.add_slowly(state, value, &mut Sample { inputs, position, scratch: samples.scratch });
            }
        }
        grown
    }

    /// A group's first value, and the functions whose state is on the heap.
    #[inline(never)]
    fn add_slowly(&self, state: &mut State, value: &Value, sample: &mut Sample) -> usize {
        let before = state.size();
        if let State::Empty = state {
            *state = match (&self.function, *value) {
                (Function::Count, _) => State::Count(1),
                (Function::Sum, Value::Number(first)) => State::Sum(Sum::new(first)),
                (Function::Sum, _) => State::FloatSum(Default::default()),
                (Function::Least, _) => State::Least(value.number()),
                (Function::Greatest, _) => State::Greatest(value.number()),
                (Function::First { .. }, _) => State::Empty,
                (Function::Join { order, .. }, _) if order.by_position => State::List(Vec::new()),
                (Function::CountDistinct | Function::Join { .. }, _) => State::Set(Box::default()),
                (Function::Estimate, _) => State::Hashes(Default::default()),
                (Function::Quantile(_), _) => State::Histogram(Default::default()),
            };
        }
        match (&self.function, &mut *state) {
            (Function::First { needed: Some(input), .. }, _) if sample.inputs[*input].is_null() => {}
            (Function::First { order, .. }, State::First(best)) => {
                let ranked = sample.ranked(order, value);
                if ranked < &best[..] {
                    ranked.clone_into(best);
                }
            }
            (Function::First { order, .. }, _) => *state = State::First(sample.ranked(order, value).into()),
            (Function::Join { order, .. }, State::Set(set)) => drop(set.insert(sample.ranked(order, value))),
            (Function::Join { order, .. }, State::List(all)) => list::push(all, sample.ranked(order, value)),
            (_, State::FloatSum(sum)) => sum.add(value.float()),
            (_, State::Hashes(hashes)) => hashes.add(sample.identity(value)),
            (_, State::Histogram(histogram)) => match value {
                Value::Number(number) => histogram.add(number.to_float(), 1),
                _ => histogram.add(value.float(), 1),
            },
            _ => {}
        }
        state.size().saturating_sub(before)
    }

    /// The function's result. Text that it makes goes to `buffer`.
    pub fn result<'a>(&self, state: &'a State, buffer: &'a mut Vec<u8>) -> Result<Value<'a>, Refusal> {
        const TOO_LARGE: Refusal = "the result needs more than 38 digits; cast the argument to double";
        Ok(match (&self.function, state) {
            (Function::Count | Function::CountDistinct | Function::Estimate, State::Empty) => 0.into(),
            (_, State::Count(count)) => (*count as i64).into(),
            (_, State::Sum(sum)) => Value::Number(sum.total().ok_or(TOO_LARGE)?),
            (_, State::FloatSum(sum)) => Value::finite(sum.total())?,
            (_, State::Least(best) | State::Greatest(best)) => Value::Number(*best),
            (_, State::First(best)) => Value::read(key::attached(best), self.kind, b'.')?,
            (Function::Join { separator, .. }, State::Set(set)) => {
                join(set.sorted().into_iter().map(|number| set.get(number as usize)), separator, buffer)
            }
            (Function::Join { separator, .. }, State::List(all)) => {
                let mut sorted: Vec<&[u8]> = list::items(all).collect();
                sorted.sort();
                join(sorted.into_iter(), separator, buffer)
            }
            (_, State::Set(set)) => (set.len() as i64).into(),
            (_, State::Hashes(hashes)) => hashes.count().into(),
            (Function::Quantile(fraction), State::Histogram(histogram)) => match histogram.quantile(*fraction) {
                float if self.kind == Type::Float => Value::Float(float),
                float => Value::Number(Decimal::from_float(float).ok_or(TOO_LARGE)?),
            },
            _ => Value::Null,
        })
    }
}

/// Joins the values that are attached to some ranks.
fn join<'a, 'b>(ranks: impl Iterator<Item = &'b [u8]>, separator: &[u8], buffer: &'a mut Vec<u8>) -> Value<'a> {
    buffer.clear();
    for rank in ranks {
        buffer.extend_from_slice(separator);
        buffer.extend_from_slice(key::attached(rank));
    }
    Value::Text(&buffer[separator.len()..])
}
