//! What a worker does with each record: finds its group and adds it.

use std::ops::Range;

use processor::{Reason, RecordRef};

use super::key;
use super::measure::{Function, Measure, Position};
use super::pending::Pending;
use super::sum::Sum;
use super::table::Table;
use super::window::Windows;
use crate::components::expression::{Expression, Row, Type, Value, convert, list};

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
    clock: convert::Clock,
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
    /// The last record's.
    position: Position,
    pending: Pending,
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
            clock: convert::Clock::default(),
            keys,
            inputs,
            measures,
            horizon: Horizon { closed: i64::MIN, latest: i64::MAX },
            pane: 0..0,
            due: i64::MAX,
            position: [0; 3],
            pending: Pending::default(),
        }
    }

    /// How many states a group has.
    pub fn width(&self) -> usize {
        self.measures.len() + usize::from(matches!(self.windows, Windows::Sessions { .. }))
    }

    pub fn begin_batch(&mut self, horizon: Horizon) {
        (self.horizon, self.pane, self.position) = (horizon, 0..0, [0; 3]);
    }

    /// Takes in a record, and returns its event time. A reject changes no group.
    #[inline(always)]
    pub fn add(&mut self, record: RecordRef, table: &mut Table) -> Result<i64, Reason> {
        let time = match self.windows {
            Windows::Global => i64::MIN,
            _ => self.time_of(record)?,
        };
        if let Err(reason) = self.read_key(record).and_then(|()| self.read_inputs(record)) {
            self.pending.discard();
            return Err(reason);
        }
        if self.needs_position {
            let ((source, line), [.., repeats]) = (record.position(), self.position);
            self.position = [source, line, if self.position[..2] == [source, line] { repeats + 1 } else { 0 }];
        }
        self.pending.keep(time, self.position);
        if self.pending.is_full() {
            self.flush(table);
        }
        Ok(time)
    }

    /// Adds the records that have been taken in to their groups.
    pub fn flush(&mut self, table: &mut Table) {
        self.pending.flush(&self.measures, table);
    }

    #[inline(always)]
    fn read_key(&mut self, record: RecordRef) -> Result<(), Reason> {
        list::push_with(
            &mut self.pending.keys,
            #[inline(always)]
            |out| {
                if let Windows::Fixed { .. } = self.windows {
                    out.extend_from_slice(&key::time(self.pane.start));
                }
                for by in &mut self.keys {
                    match by.field_as(Type::Field) {
                        Some(field) if !record.get(field).is_empty() => key::write_field(record, field, out),
                        _ => match evaluate(by, record)? {
                            // Both are written as an empty field, so they make one group.
                            Value::Text([]) => key::write(&Value::Null, out),
                            value => key::write(&value, out),
                        },
                    }
                }
                if let Windows::Sessions { .. } = self.windows {
                    out.extend_from_slice(&key::time(self.pane.start));
                }
                Ok(())
            },
        )
    }

    #[inline(always)]
    fn read_inputs(&mut self, record: RecordRef) -> Result<(), Reason> {
        const TOO_LARGE: &str = "sum: a term of more than 27 whole digits could overflow; cast the argument to double";
        for (at, input) in self.inputs.iter_mut().enumerate() {
            match input.short_number(record) {
                Some(number) => self.pending.inputs.push(Value::Number(number)),
                None if let Some(text) = input.field().map(|field| record.get(field)) => self.pending.push_field(text),
                None => match evaluate(input, record)? {
                    Value::Number(term) if !Sum::admits(term) && self.terms.contains(&at) => {
                        return Err(TOO_LARGE.into());
                    }
                    value => self.pending.push(value),
                },
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn time_of(&mut self, record: RecordRef) -> Result<i64, Reason> {
        let time = match self.time.text_of(Type::Timestamp, record).and_then(|text| self.clock.read(text)) {
            Some(time) => time,
            None => match evaluate(&mut self.time, record)? {
                Value::Timestamp(time) => time,
                _ => {
                    return Err(
                        format!("{}: the time is empty, so the record is in no window", self.time.label()).into()
                    );
                }
            },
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
}

/// Out of line, so that the loop over plain fields stays small.
#[inline(never)]
fn evaluate<'a>(expression: &'a mut Expression, record: RecordRef<'a>) -> Result<Value<'a>, Reason> {
    expression.evaluate(&Row::Record(record))
}
