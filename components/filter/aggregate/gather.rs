//! What a worker does with each record: finds its group and adds it.

use std::ops::Range;

use processor::{Reason, RecordRef};
use smallvec::SmallVec;

use super::key;
use super::measure::{Function, Measure, Sample};
use super::state::State;
use super::sum::Sum;
use super::table::Table;
use super::window::Windows;
use crate::components::expression::{Expression, Row, Type, Value};

/// The event times that a batch may hold.
#[derive(Clone)]
pub struct Horizon {
    /// Windows that end at or before this have been emitted.
    pub closed: i64,
    /// A later time is taken for a fault: it would close every window, and make all after it late.
    pub latest: i64,
}

#[derive(Clone)]
pub struct Gatherer {
    windows: Windows,
    time: Expression,
    keys: Vec<Expression>,
    /// The functions' arguments, each computed once however many use it.
    inputs: Vec<Expression>,
    measures: Vec<Measure>,
    /// The inputs that are summed exactly.
    terms: Vec<usize>,
    needs_position: bool,
    horizon: Horizon,
    /// Times that need no check and no division, as they share a pane with the last record's.
    pane: Range<i64>,
    /// No window of the gathered records ends before this.
    pub due: i64,
    /// The last record's place in the input, and how many before it had the same, as after an `Explode`.
    place: ((u64, u64), u64),
    key: Vec<u8>,
    position: Vec<u8>,
    scratch: Vec<u8>,
}

impl Gatherer {
    pub fn new(
        windows: Windows,
        time: Expression,
        keys: Vec<Expression>,
        inputs: Vec<Expression>,
        measures: Vec<Measure>,
    ) -> Gatherer {
        let sums = measures.iter().filter(|each| matches!(each.function, Function::Sum) && each.kind == Type::Number);
        Gatherer {
            terms: sums.filter_map(|sum| sum.input).collect(),
            needs_position: measures.iter().any(Measure::needs_position),
            windows,
            time,
            keys,
            inputs,
            measures,
            horizon: Horizon { closed: i64::MIN, latest: i64::MAX },
            pane: 0..0,
            due: i64::MAX,
            place: Default::default(),
            key: Vec::new(),
            position: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// How many states a group has.
    pub fn width(&self) -> usize {
        self.measures.len() + usize::from(matches!(self.windows, Windows::Sessions { .. }))
    }

    pub fn begin_batch(&mut self, horizon: Horizon) {
        (self.horizon, self.pane, self.place) = (horizon, 0..0, Default::default());
    }

    /// Adds a record to its group, and returns its event time. A reject changes no group.
    #[inline(always)]
    pub fn add(&mut self, record: RecordRef, table: &mut Table) -> Result<i64, Reason> {
        let row = Row::Record(record);
        let time = match self.windows {
            Windows::Global => i64::MIN,
            _ => self.time_of(&row)?,
        };
        if self.needs_position {
            self.note_position(record);
        }
        self.key.clear();
        if let Windows::Fixed { .. } = self.windows {
            self.key.extend_from_slice(&key::time(self.pane.start));
        }
        for by in &mut self.keys {
            match by.evaluate(&row)? {
                // Both are written as an empty field, so they make one group.
                Value::Text([]) => key::write(&Value::Null, &mut self.key),
                value => key::write(&value, &mut self.key),
            }
        }
        if let Windows::Sessions { .. } = self.windows {
            self.key.extend_from_slice(&key::time(self.pane.start));
        }
        let mut inputs = SmallVec::<[Value; 16]>::new();
        for input in &mut self.inputs {
            inputs.push(input.evaluate(&row)?);
        }
        let inputs = &inputs[..];
        if self.terms.iter().any(|&input| matches!(inputs[input], Value::Number(term) if !Sum::admits(term))) {
            return Err("sum: a term of more than 27 whole digits could overflow; cast the argument to double".into());
        }
        let mut sample = Sample { inputs, position: &self.position, scratch: &mut self.scratch };
        let (states, mut grown) = (table.states(&self.key), 0);
        for (measure, state) in self.measures.iter().zip(&mut *states) {
            grown += measure.add(state, &mut sample);
        }
        if let Some(span) = states.get_mut(self.measures.len()) {
            span.merge(&State::Span(time, time));
        }
        table.held += grown;
        Ok(time)
    }

    #[inline(always)]
    fn time_of(&mut self, row: &Row) -> Result<i64, Reason> {
        let Value::Timestamp(time) = self.time.evaluate(row)? else {
            return Err(format!("{}: the time is empty, so the record is in no window", self.time.label()).into());
        };
        if time > self.horizon.latest {
            return Err("its time is more than a day ahead of the clock".into());
        }
        if !self.pane.contains(&time) || matches!(self.windows, Windows::Sessions { .. }) {
            self.enter_pane(time)?;
        }
        Ok(time)
    }

    #[inline(never)]
    fn enter_pane(&mut self, time: i64) -> Result<(), Reason> {
        let end = self.windows.first_end(time);
        let late = match self.windows {
            // It could have been part of a session that has been emitted.
            Windows::Sessions { .. } => time < self.horizon.closed,
            _ => end <= self.horizon.closed,
        };
        if late {
            return Err("late: the watermark has passed its window; raise Lateness to wait longer".into());
        }
        (self.pane, self.due) = (self.windows.pane(time), self.due.min(end));
        Ok(())
    }

    fn note_position(&mut self, record: RecordRef) {
        let (place, repeats) = (record.position(), &mut self.place.1);
        *repeats = if place == self.place.0 { *repeats + 1 } else { 0 };
        self.place.0 = place;
        self.position.clear();
        for part in [place.0, place.1, *repeats] {
            key::write_integer(part.into(), &mut self.position);
        }
    }
}
