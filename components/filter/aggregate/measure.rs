//! The aggregate functions: how each takes in a record, and what it gives in the end.

use std::cmp::Ordering;

use super::common::Common;
use super::key_set::STEP;
use super::state::{State, keep_extreme};
use super::sum::Sum;
use super::table::Column;
use super::{distinct, key};
use crate::components::expression::convert::Refusal;
use crate::components::expression::decimal::{Decimal, MAX_SCALE};
use crate::components::expression::syntax::Direction;
use crate::components::expression::{Type, Value, Vector, list, tag};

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
    CountDistinct(Common),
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
    pub groups: &'a [u32],
    pub inputs: &'a [Vector],
    /// Each record's event time and its position, if a function needs that.
    pub places: &'a [(i64, Position)],
    pub scratch: &'a mut Vec<u8>,
}

impl Samples<'_> {
    /// A record's rank, with a value attached.
    fn ranked(&mut self, at: usize, order: &Order, value: &Value) -> &[u8] {
        self.scratch.clear();
        for &(input, direction) in &order.keys {
            key::write_directed(&self.inputs[input].get(at), direction, self.scratch);
        }
        if order.by_position {
            self.places[at].1.iter().for_each(|&part| key::write_integer(part.into(), self.scratch));
        }
        key::attach(self.scratch, |out| value.write(b'.', out));
        self.scratch
    }
}

impl Measure {
    /// Whether it reads a record's [`Position`].
    pub fn needs_position(&self) -> bool {
        matches!(&self.function, Function::First { order, .. } | Function::Join { order, .. } if order.by_position)
    }

    /// Whether it reads this input.
    pub fn reads(&self, input: usize) -> bool {
        let (Function::First { order, .. } | Function::Join { order, .. }) = &self.function else {
            return self.input == Some(input);
        };
        self.input == Some(input) || order.keys.iter().any(|&(key, _)| key == input)
    }

    /// Takes in some records. Returns by how much the states' memory grew.
    pub fn add(&mut self, states: &mut Column, samples: &mut Samples) -> usize {
        let extreme =
            |best: &mut Decimal, other: Option<Decimal>, side| other.map(|other| keep_extreme(best, other, side));
        let input = self.input.unwrap_or_default();
        // Each function gets a loop of its own.
        match self.function {
            Function::Count => self.add_with(states, samples, |state, _| {
                match state {
                    State::Count(count) => *count += 1,
                    State::Empty => *state = State::Count(1),
                    _ => return None,
                }
                Some(())
            }),
            Function::Sum if self.kind == Type::Float => self.add_floats(states, samples),
            Function::Sum => self.add_with(states, samples, |state, term| {
                match state {
                    State::Sum(sum) => sum.add(&term?),
                    State::Empty => *state = State::Sum(Sum::new(term?)),
                    _ => return None,
                }
                Some(())
            }),
            Function::Least => self.add_with(states, samples, |state, value| {
                if let State::Least(best) = state { extreme(best, value, Ordering::Less) } else { None }
            }),
            Function::Greatest => self.add_with(states, samples, |state, value| {
                if let State::Greatest(best) = state { extreme(best, value, Ordering::Greater) } else { None }
            }),
            Function::CountDistinct(ref mut common) => distinct::add_exactly(common, input, states, samples),
            Function::Estimate => distinct::add_roughly(input, states, samples),
            Function::Quantile(_) => self.add_floats(states, samples),
            Function::First { ref order, .. } => self.add_firsts(order, states, samples),
            Function::Join { .. } => self.add_with(states, samples, |_, _| None),
        }
    }

    /// Most records come after the first so far, and a glance shows that.
    #[inline(never)]
    fn add_firsts(&self, order: &Order, states: &mut Column, samples: &mut Samples) -> usize {
        let (inputs, groups, mut grown) = (samples.inputs, samples.groups, 0);
        let (scales, by) = (&inputs[self.input.unwrap_or_default()].items.scales, order.keys.first().copied());
        // Keys often ascend, as times do. Each record would then be the greatest so far.
        let backwards = by.is_some_and(|(_, direction)| direction.descending);
        for at in (0..groups.len()).map(|at| if backwards { groups.len() - 1 - at } else { at }) {
            let state = states.get(groups[at]);
            let is_beaten = match (&*state, by) {
                (State::First(best), Some((by, direction))) => key::is_surely_above(&inputs[by], at, direction, best),
                (State::First(best), None) => is_later(samples.places[at].1, best),
                _ => false,
            };
            if !is_beaten && scales[at] != tag::NULL {
                grown += self.add_slowly(state, at, samples);
            }
        }
        grown
    }

    /// For a sum of floats, or a quantile.
    #[inline(never)]
    fn add_floats(&self, states: &mut Column, samples: &mut Samples) -> usize {
        let (input, mut grown) = (&samples.inputs[self.input.unwrap_or_default()], 0);
        for (at, &group) in samples.groups.iter().enumerate() {
            match (states.get(group), input.get(at)) {
                (State::FloatSum(sum), Value::Float(term)) => {
                    let before = sum.size();
                    sum.add(term);
                    grown += sum.size() - before;
                }
                (State::Histogram(histogram), Value::Float(value)) => grown += histogram.add(value, 1),
                (State::Histogram(histogram), Value::Number(value)) => grown += histogram.add(value.to_float(), 1),
                (_, Value::Null) => {}
                (state, _) => grown += self.add_slowly(state, at, samples),
            }
        }
        grown
    }

    /// `quickly` gets a value if that is a number of 64 bits, and says whether it has taken in the record.
    #[inline(never)]
    fn add_with(
        &self,
        states: &mut Column,
        samples: &mut Samples,
        quickly: impl Fn(&mut State, Option<Decimal>) -> Option<()>,
    ) -> usize {
        let (groups, input, mut grown) = (samples.groups, self.input.map(|at| &samples.inputs[at]), 0);
        let numbers = input.map(|input| (&input.items.units[..groups.len()], &input.items.scales[..groups.len()]));
        // Those of the first step were asked for when their groups were found.
        let ahead = groups.get(STEP..).filter(|_| states.is_large()).unwrap_or_default();
        for (at, &group) in groups.iter().enumerate() {
            ahead.get(at).into_iter().for_each(|&later| states.ask_for(later));
            let (state, (units, scale)) =
                (states.get(group), numbers.map_or((0, 0), |(units, scales)| (units[at], scales[at])));
            if scale != tag::NULL
                && quickly(state, (scale <= MAX_SCALE).then(|| Decimal::small(units, scale))).is_none()
            {
                grown += self.add_slowly(state, at, samples);
            }
        }
        grown
    }

    /// A group's first value, long numbers, and the functions whose state is on the heap.
    #[inline(never)]
    fn add_slowly(&self, state: &mut State, at: usize, samples: &mut Samples) -> usize {
        let value = &self.input.map_or(Value::Bool(true), |input| samples.inputs[input].get(at));
        let before = state.size();
        if let State::Empty = state {
            *state = match &self.function {
                Function::Sum if self.kind == Type::Float => State::FloatSum(Default::default()),
                Function::Join { order, .. } if order.by_position => State::List(Vec::new()),
                Function::Join { .. } => State::Set(Box::default()),
                Function::Quantile(_) => State::Histogram(Default::default()),
                _ => State::Empty,
            };
        }
        match (&self.function, &mut *state) {
            (Function::Sum, State::Empty | State::Sum(_)) => state.merge(&State::Sum(Sum::new(value.number()))),
            (Function::Least, _) => state.merge(&State::Least(value.number())),
            (Function::Greatest, _) => state.merge(&State::Greatest(value.number())),
            (Function::First { needed: Some(input), .. }, _) if samples.inputs[*input].get(at).is_null() => {}
            (Function::First { order, .. }, State::First(best)) => {
                let ranked = samples.ranked(at, order, value);
                if ranked < &best[..] {
                    ranked.clone_into(best);
                }
            }
            (Function::First { order, .. }, _) => *state = State::First(samples.ranked(at, order, value).into()),
            (Function::Join { order, .. }, State::Set(set)) => {
                set.insert(samples.ranked(at, order, value).into());
            }
            (Function::Join { order, .. }, State::List(all)) => list::push(all, samples.ranked(at, order, value)),
            (_, State::FloatSum(sum)) => sum.add(value.float()),
            (_, State::Histogram(histogram)) => {
                histogram.add(if let Value::Number(number) = value { number.to_float() } else { value.float() }, 1);
            }
            _ => {}
        }
        state.size().saturating_sub(before)
    }

    /// The function's result. Text that it makes goes to `buffer`.
    pub fn result<'a>(&self, state: &'a State, buffer: &'a mut Vec<u8>) -> Result<Value<'a>, Refusal> {
        const TOO_LARGE: Refusal = "the result needs more than 38 digits; cast the argument to double";
        Ok(match (&self.function, state) {
            (Function::Count | Function::CountDistinct(_) | Function::Estimate, State::Empty) => 0.into(),
            (_, State::Count(count)) => (*count as i64).into(),
            (_, State::Sum(sum)) => Value::Number(sum.total().ok_or(TOO_LARGE)?),
            (_, State::FloatSum(sum)) => Value::finite(sum.total())?,
            (_, State::Least(best) | State::Greatest(best)) => Value::Number(*best),
            (_, State::First(best)) => Value::read(key::attached(best), self.kind, b'.')?,
            (Function::Join { .. }, State::Set(set)) if set.len() == 0 => Value::Null,
            (Function::Join { separator, .. }, State::Set(set)) => join(set.sorted_keys(), separator, buffer),
            (Function::Join { separator, .. }, State::List(all)) => {
                let mut sorted: Vec<&[u8]> = list::items(all).collect();
                sorted.sort();
                join(sorted.into_iter(), separator, buffer)
            }
            (_, State::Set(set)) => (set.len() as i64).into(),
            (_, State::Bits(bits)) => (bits.len() as i64).into(),
            (_, State::Hashes(hashes)) => hashes.count().into(),
            (Function::Quantile(fraction), State::Histogram(histogram)) => match histogram.quantile(*fraction) {
                float if self.kind == Type::Float => Value::Float(float),
                float => Value::Number(Decimal::from_float(float).ok_or(TOO_LARGE)?),
            },
            _ => Value::Null,
        })
    }
}

/// Whether a position comes after the one that a rank starts with.
#[inline(always)]
fn is_later([source, line, _]: Position, mut rank: &[u8]) -> bool {
    (source, line) > (key::read_integer(&mut rank) as u64, key::read_integer(&mut rank) as u64)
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
