//! Turns a finished group into a row, and into that row's rank.

use processor::{Field, Reason};
use smallvec::SmallVec;

use super::key;
use super::measure::Measure;
use super::state::State;
use super::window::Windows;
use crate::components::expression::syntax::Direction;
use crate::components::expression::{Expression, Row, Type, Value, list};

/// The first slots of a group. Its keys follow, then the results of its measures.
pub const WINDOW_SLOTS: [&str; 2] = ["window_start", "window_end"];

/// How groups become records.
#[derive(Clone)]
pub struct Report {
    pub windows: Windows,
    pub keys: Vec<Type>,
    pub measures: Vec<Measure>,
    /// Expressions over the slots.
    pub values: Vec<Expression>,
    /// For each value its measure, if they all are just that.
    pub plain: Option<Vec<usize>>,
    /// The window's start if there is one, the keys, and the values.
    pub fields: Vec<Field>,
    pub order: Vec<(Expression, Direction)>,
    pub limit: usize,
    /// Whether the order and the limit apply within each window.
    pub per_window: bool,
    pub mark: u8,
}

/// Groups as text.
#[derive(Clone, Default)]
pub struct Rendered {
    /// A list with a value for each field, row after row.
    pub rows: Vec<u8>,
    /// What was last computed: the window that the limit counts in and the values of `OrderBy`, and a list of the values.
    pub rank: Vec<u8>,
    values: Vec<u8>,
    /// The start of the last window, and its text.
    start: (Option<i64>, Vec<u8>),
    scratch: Vec<u8>,
    buffers: Vec<Vec<u8>>,
}

impl Report {
    /// Whether rows must wait until all are made.
    #[inline]
    pub fn is_ranked(&self) -> bool {
        !self.order.is_empty() || self.limit < usize::MAX
    }

    /// Whether [`Report::compute`] must come before [`Report::render`].
    #[inline]
    pub fn computes(&self) -> bool {
        self.plain.is_none() || self.is_ranked()
    }

    /// Adds a row, and notes its first fault.
    #[inline(always)]
    pub fn render(&self, key: &[u8], states: &[State], into: &mut Rendered, fault: &mut Option<Reason>) {
        let Rendered { rows, values, start: (start, start_text), scratch, .. } = into;
        let ((window, mut by), mark) = (self.windows.split(key, states), self.mark);
        if self.windows != Windows::Global {
            if start.replace(window.start) != Some(window.start) {
                start_text.clear();
                Value::Timestamp(window.start).write(mark, start_text);
            }
            list::push(rows, start_text);
        }
        for &kind in &self.keys {
            match key::read_plain_text(kind, &mut by) {
                Some(text) => list::push(rows, text),
                None => list::push_with(rows, |rows| key::read(kind, &mut by, scratch).write(mark, rows)),
            }
        }
        let Some(plain) = &self.plain else { return rows.extend_from_slice(values) };
        for &at in plain {
            list::push_with(
                rows,
                #[inline(always)]
                |rows| match &states[at] {
                    State::Count(count) => Value::from(*count as i64).write(mark, rows),
                    state => match &self.measures[at].result(state, scratch) {
                        Ok(value) => value.write(mark, rows),
                        Err(why) => noted(fault, *why).write(mark, rows),
                    },
                },
            );
        }
    }

    /// Computes the rank, and the values unless they are plain. Notes the first fault in any.
    #[inline(never)]
    pub fn compute(&mut self, key: &[u8], states: &[State], into: &mut Rendered, fault: &mut Option<Reason>) {
        let Rendered { values, rank, buffers, .. } = into;
        let (window, mut by) = self.windows.split(key, states);
        let mut slots = SmallVec::<[Value; 24]>::new();
        slots.push(Value::Timestamp(window.start));
        slots.push(Value::Timestamp(window.end));
        buffers.resize_with(self.keys.len() + self.measures.len(), Vec::new);
        let (key_buffers, buffers) = buffers.split_at_mut(self.keys.len());
        for (&kind, buffer) in self.keys.iter().zip(key_buffers) {
            match key::read_plain_text(kind, &mut by) {
                Some(text) => slots.push(Value::Text(text)),
                None => slots.push(key::read(kind, &mut by, buffer)),
            }
        }
        for ((measure, state), buffer) in self.measures.iter().zip(states).zip(buffers) {
            match state {
                State::Count(count) => slots.push((*count as i64).into()),
                _ => slots.push(measure.result(state, buffer).unwrap_or_else(|why| noted(fault, why))),
            }
        }
        values.clear();
        for value in self.values.iter_mut().filter(|_| self.plain.is_none()) {
            with_value(value, &slots, fault, |value| list::push_with(values, |out| value.write(self.mark, out)));
        }
        rank.clear();
        rank.extend_from_slice(&key::time(if self.per_window { window.start } else { 0 }));
        for (by, direction) in &mut self.order {
            with_value(by, &slots, fault, |value| key::write_directed(value, *direction, rank));
        }
    }
}

/// A slot is lent as it lies, since a copy would wait for the stores that have just filled it.
#[inline(always)]
fn with_value(expression: &mut Expression, slots: &[Value], fault: &mut Option<Reason>, take: impl FnOnce(&Value)) {
    match expression.slot_index() {
        Some(at) => take(&slots[at]),
        None => take(&expression.evaluate(&Row::Slots(slots)).unwrap_or_else(|why| noted(fault, why))),
    }
}

/// Keeps the first fault, and lets the rest of the row be computed.
fn noted<'a>(fault: &mut Option<Reason>, why: impl Into<Reason>) -> Value<'a> {
    fault.get_or_insert(why.into());
    Value::Null
}
