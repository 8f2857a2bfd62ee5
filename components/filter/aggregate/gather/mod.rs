//! What a worker does with each record: finds its group and adds it.

mod axis;
mod columns;
mod known;

pub use columns::Columns;

use std::ops::Range;

use processor::{Reason, RecordRef};

use super::key;
use super::measure::{Function, Measure, Position};
use super::pending::Pending;
use super::sum::Sum;
use super::table::Table;
use super::window::Windows;
use crate::components::expression::{Expression, Row, Type, Value, Vector, convert};

/// The event times that a batch may hold.
#[derive(Clone)]
pub struct Horizon {
    /// Windows that end at or before this have been emitted.
    pub closed: i64,
    /// A later time is taken for a fault: it would close every window, and make all after it late.
    pub latest: i64,
}

/// An argument of the functions. It is computed once however many use it.
#[derive(Clone)]
struct Argument {
    expression: Expression,
    /// Whether it is summed exactly.
    summed: bool,
    /// Whether all that matters of it is if it is NULL.
    only_counted: bool,
}

#[derive(Clone)]
pub struct Gatherer {
    windows: Windows,
    time: Expression,
    clock: convert::Clock,
    keys: Vec<Expression>,
    arguments: Vec<Argument>,
    measures: Vec<Measure>,
    /// Whether each record's time or position is kept.
    needs_place: bool,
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
        let argument = |(at, expression)| {
            let mut functions = measures.iter().filter(|each| each.reads(at)).map(|each| &each.function);
            let summed = functions.clone().any(|function| matches!(function, Function::Sum));
            Argument { expression, summed, only_counted: functions.all(|function| matches!(function, Function::Count)) }
        };
        Gatherer {
            pending: Pending::new(inputs.len()),
            arguments: inputs.into_iter().enumerate().map(argument).collect(),
            needs_place: matches!(windows, Windows::Sessions { .. }) || measures.iter().any(Measure::needs_position),
            windows,
            time,
            clock: convert::Clock::default(),
            keys,
            measures,
            horizon: Horizon { closed: i64::MIN, latest: i64::MAX },
            pane: 0..0,
            due: i64::MAX,
            position: [0; 3],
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
        let whole = self.pending.keys.len();
        if let Err(reason) = self.read_key(record).and_then(|()| self.read_inputs(record)) {
            self.pending.keys.truncate(whole);
            // Its texts stay until then.
            if self.pending.is_full() {
                self.flush(table);
            }
            return Err(reason);
        }
        if self.needs_place {
            let ((source, line), [.., repeats]) = (record.position(), self.position);
            self.position = [source, line, if self.position[..2] == [source, line] { repeats + 1 } else { 0 }];
            self.pending.places.push((time, self.position));
        }
        self.pending.count += 1;
        if self.pending.is_full() {
            self.flush(table);
        }
        Ok(time)
    }

    /// Adds the records that have been taken in to their groups.
    pub fn flush(&mut self, table: &mut Table) {
        self.pending.flush(&mut self.measures, table);
    }

    #[inline(always)]
    fn read_key(&mut self, record: RecordRef) -> Result<(), Reason> {
        self.windows.push_key(
            self.pane.start,
            &mut self.pending.keys,
            #[inline(always)]
            |out| {
                for by in &mut self.keys {
                    let padded = by.field().and_then(|field| record.padded(field));
                    if !padded.is_some_and(|(padded, length)| key::write_short(padded, length, out)) {
                        write_by(by, &Row::Record(record), out)?;
                    }
                }
                Ok(())
            },
        )
    }

    #[inline(always)]
    fn read_inputs(&mut self, record: RecordRef) -> Result<(), Reason> {
        let at = self.pending.count;
        for (argument, input) in self.arguments.iter_mut().zip(&mut self.pending.inputs) {
            match argument.expression.short_number(record) {
                Some(number) => input.set(at, Value::Number(number)),
                None if let Some(field) = argument.expression.field()
                    && let Some((padded, length @ ..=32)) = record.padded(field) =>
                {
                    input.set_short(at, padded, length)
                }
                None => argument.read(&Row::Record(record), input, at)?,
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn time_of(&mut self, record: RecordRef) -> Result<i64, Reason> {
        let time = match self.time.text_of(Type::Timestamp, record).and_then(|text| self.clock.read(text)) {
            Some(time) => time,
            None => match evaluate(&mut self.time, &Row::Record(record))? {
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
fn evaluate<'a>(expression: &'a mut Expression, row: &Row<'a>) -> Result<Value<'a>, Reason> {
    expression.evaluate(row)
}

/// Appends one `By` value to a key.
#[inline(never)]
fn write_by(by: &mut Expression, row: &Row, out: &mut Vec<u8>) -> Result<(), Reason> {
    by.evaluate(row).map(|value| key::write_by(value, out))
}

impl Argument {
    #[inline(never)]
    fn read(&mut self, row: &Row, input: &mut Vector, at: usize) -> Result<(), Reason> {
        input.set(at, self.expression.evaluate(row)?);
        self.check(&input.get(at))
    }

    #[inline(always)]
    fn check(&self, value: &Value) -> Result<(), Reason> {
        const TOO_LARGE: &str = "sum: a term of more than 27 whole digits could overflow; cast the argument to double";
        match *value {
            Value::Number(term) if self.summed && !Sum::admits(term) => Err(TOO_LARGE.into()),
            _ => Ok(()),
        }
    }
}
