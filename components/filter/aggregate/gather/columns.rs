//! Takes in a batch that is stored by column, without making records of it.
//!
//! Where the keys come from dictionaries or are small numbers, each combination is looked up once.

use processor::{Columnar, Field, Result};

use super::super::key;
use super::super::key_set::Probe;
use super::super::table::Table;
use super::super::window::Windows;
use super::Gatherer;
use super::axis::{Axis, Span};
use super::known::{Known, Times};
use crate::components::expression::{ByColumn, Expression, Type, Vector, tag};

/// A gatherer's expressions, and room for their values.
#[derive(Clone)]
pub struct Columns {
    time: ByColumn,
    times: Vector,
    keys: Vec<Key>,
    arguments: Vec<ByColumn>,
    known: Known,
}

#[derive(Clone)]
struct Key {
    by: ByColumn,
    values: Vector,
    /// Those that it reads, and whether it is just one of them.
    fields: Vec<Field>,
    is_field: bool,
    is_number: bool,
    /// The numbers that it has had.
    span: Span,
}

impl Key {
    fn new(expression: &Expression) -> Option<Key> {
        let (by, fields, (values, span)) = (ByColumn::new(expression)?, expression.fields()?, Default::default());
        let (is_field, is_number) = (expression.field().is_some(), expression.kind() == Type::Number);
        Some(Key { by, values, fields, is_field, is_number, span })
    }

    /// Adds axes that settle its value, if it has any that fit. `used` has the fields that earlier ones settle.
    fn add_axes(&mut self, batch: &Columnar, used: &mut Vec<Field>, known: &mut Known) -> Result<bool> {
        if self.fields.iter().all(|field| used.contains(field))
            || self.is_number && self.by.evaluate(batch, &mut self.values)? && self.add_span(batch, known)
        {
            return Ok(true);
        }
        for at in 0..self.fields.len() {
            let field = self.fields[at];
            if used.contains(&field) {
                continue;
            }
            match batch.codes(field, &mut known.codes)? {
                Some(dictionary) if dictionary.codes() <= known.room() => known.add(Axis::Entries(dictionary)),
                // A stored number with no digits after the point has one text.
                _ if self.is_field && batch.numbers(field, &mut self.values.items)? && self.add_span(batch, known) => {}
                _ => return Ok(false),
            }
            used.push(field);
        }
        Ok(true)
    }

    fn add_span(&mut self, batch: &Columnar, known: &mut Known) -> bool {
        let axis = self.span.cover(&self.values.items, batch.len(), known.room(), &mut known.codes);
        axis.map(|axis| known.add(axis)).is_some()
    }
}

impl Columns {
    /// `None` if every batch must come as records.
    pub fn new(gatherer: &Gatherer) -> Option<Columns> {
        (!matches!(gatherer.windows, Windows::Sessions { .. })).then_some(())?;
        Some(Columns {
            time: ByColumn::new(&gatherer.time)?,
            times: Vector::default(),
            keys: gatherer.keys.iter().map(Key::new).collect::<Option<_>>()?,
            arguments: gatherer.arguments.iter().map(|own| ByColumn::new(&own.expression)).collect::<Option<_>>()?,
            known: Known::default(),
        })
    }

    /// Takes in all the records, or else none, as when one is a reject. Returns whether it did.
    pub fn absorb(&mut self, batch: &Columnar, gatherer: &mut Gatherer, table: &mut Table) -> Result<bool> {
        let taken = self.read_arguments(batch, gatherer)? && self.find_groups(batch, gatherer, table)?;
        if taken {
            if gatherer.needs_place {
                gatherer.pending.places.extend(batch.positions().map(|(source, line)| (0, [source, line, 0])));
            }
            gatherer.pending.add(&mut gatherer.measures, table);
        } else {
            gatherer.pending.clear();
        }
        Ok(taken)
    }

    fn read_arguments(&mut self, batch: &Columnar, gatherer: &mut Gatherer) -> Result<bool> {
        for ((own, argument), input) in
            self.arguments.iter_mut().zip(&gatherer.arguments).zip(&mut gatherer.pending.inputs)
        {
            if let Some(field) = argument.expression.field().filter(|_| argument.only_counted)
                && batch.numbers(field, &mut input.items)?
            {
                continue;
            }
            // Only a number of more than 64 bits can be too large for a sum.
            let refused = |input: &Vector| {
                input.items.scales.contains(&tag::OTHER)
                    && (0..batch.len()).any(|at| argument.check(&input.get(at)).is_err())
            };
            if !own.evaluate(batch, input)? || refused(input) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Fills in the pending groups, unless a time or a key cannot be computed.
    fn find_groups(&mut self, batch: &Columnar, gatherer: &mut Gatherer, table: &mut Table) -> Result<bool> {
        let mut times = &[][..];
        if gatherer.windows != Windows::Global {
            if !self.time.evaluate(batch, &mut self.times)? || self.times.common(batch.len()) != Some(tag::TIMESTAMP) {
                return Ok(false);
            }
            times = &self.times.items.units[..batch.len()];
        }
        let (first, last) = times.iter().fold((i64::MAX, i64::MIN), |(low, high), &own| (low.min(own), high.max(own)));
        if !times.is_empty() && gatherer.enter_pane(first).is_err() {
            return Ok(false);
        }
        let (known, keys, mut used, mut coded) = (&mut self.known, &mut self.keys, Vec::new(), true);
        known.begin_batch();
        for key in keys.iter_mut() {
            coded = coded && key.add_axes(batch, &mut used, known)?;
        }
        if !coded
            || !known.finish(batch.len(), Times { all: times, pane: gatherer.pane.clone(), last }, table.generation)
        {
            let written = write_keys(batch, keys, times.iter().copied(), gatherer)?;
            written.then(|| table.find_all(Probe::each(&gatherer.pending.keys), &mut gatherer.pending.groups));
            return Ok(written);
        }
        if known.look_up(&mut gatherer.pending.groups) {
            return Ok(true);
        }
        let (asked, mut found) = (known.choose(), Vec::new());
        let (some, times) = (batch.select(&asked), asked.iter().flat_map(|&at| times.get(at as usize)).copied());
        if !write_keys(&some.expect("one is not known"), keys, times, gatherer)? {
            known.forget();
            return Ok(false);
        }
        table.find_all(Probe::each(&gatherer.pending.keys), &mut found);
        known.learn(&asked, &found);
        Ok(known.look_up(&mut gatherer.pending.groups))
    }
}

/// Adds each record's key to the pending ones, unless one cannot be computed.
fn write_keys(
    batch: &Columnar,
    keys: &mut [Key],
    mut times: impl Iterator<Item = i64>,
    gatherer: &mut Gatherer,
) -> Result<bool> {
    for Key { by, values, .. } in keys.iter_mut() {
        if !by.evaluate(batch, values)? {
            return Ok(false);
        }
    }
    let (windows, mut pane) = (gatherer.windows, gatherer.pane.clone());
    for at in 0..batch.len() {
        if let Some(time) = times.next().filter(|time| !pane.contains(time)) {
            pane = windows.pane(time);
        }
        windows.push_key(pane.start, &mut gatherer.pending.keys, |out| {
            for Key { values, .. } in keys.iter() {
                if !values.padded(at).is_some_and(|(padded, length)| key::write_short(padded, length, out)) {
                    key::write_by(values.get(at), out);
                }
            }
        });
    }
    Ok(true)
}
