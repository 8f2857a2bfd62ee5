//! Takes in a batch that is stored by column, without making records of it.
//!
//! Where the keys come from dictionaries, each combination of entries is looked up once.

use std::ops::Range;

use processor::{Columnar, Dictionary, Field, Result};

use super::super::key;
use super::super::key_set::Probe;
use super::super::table::Table;
use super::super::window::Windows;
use super::Gatherer;
use crate::components::expression::{ByColumn, Vector, tag};

/// The most combinations of a pane and of entries whose groups are remembered.
const MOST: usize = 1 << 18;
/// In place of a group's number.
const UNKNOWN: u32 = u32::MAX;

/// A gatherer's expressions, and room for their values.
#[derive(Clone)]
pub struct Columns {
    time: ByColumn,
    times: Vector,
    keys: Vec<(ByColumn, Vector)>,
    /// The fields that the keys read.
    fields: Vec<Field>,
    arguments: Vec<ByColumn>,
    known: Known,
}

/// The groups of the combinations that have been met.
#[derive(Clone, Default)]
struct Known {
    /// What the combinations and the groups' numbers refer to: the keys' dictionaries, the table's
    /// generation, and the start of the first pane.
    basis: (Vec<Dictionary>, u64, i64),
    groups: Vec<u32>,
    /// For each record.
    combinations: Vec<u32>,
    codes: Vec<u32>,
}

/// Those of a batch, if there are windows: each record's, the pane of the earliest, and the latest.
struct Times<'a> {
    all: &'a [i64],
    pane: Range<i64>,
    last: i64,
}

impl Columns {
    /// `None` if every batch must come as records.
    pub fn new(gatherer: &Gatherer) -> Option<Columns> {
        (!gatherer.needs_place).then_some(())?;
        let mut fields = Vec::new();
        for field in gatherer.keys.iter().map(|key| key.fields()).collect::<Option<Vec<_>>>()?.concat() {
            fields.extend(Some(field).filter(|field| !fields.contains(field)));
        }
        Some(Columns {
            time: ByColumn::new(&gatherer.time)?,
            times: Vector::default(),
            keys: gatherer
                .keys
                .iter()
                .map(|key| Some((ByColumn::new(key)?, Vector::default())))
                .collect::<Option<_>>()?,
            fields,
            arguments: gatherer.arguments.iter().map(|own| ByColumn::new(&own.expression)).collect::<Option<_>>()?,
            known: Known::default(),
        })
    }

    /// Takes in all the records, or else none, as when one is a reject. Returns whether it did.
    pub fn absorb(&mut self, batch: &Columnar, gatherer: &mut Gatherer, table: &mut Table) -> Result<bool> {
        let taken = self.read_arguments(batch, gatherer)? && self.find_groups(batch, gatherer, table)?;
        if taken {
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
        let (known, keys) = (&mut self.known, &mut self.keys);
        if !known.combine(
            batch,
            &self.fields,
            Times { all: times, pane: gatherer.pane.clone(), last },
            table.generation,
        )? {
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
            known.groups.clear();
            return Ok(false);
        }
        table.find_all(Probe::each(&gatherer.pending.keys), &mut found);
        asked.iter().zip(found).for_each(|(&at, group)| known.groups[known.combinations[at as usize] as usize] = group);
        Ok(known.look_up(&mut gatherer.pending.groups))
    }
}

/// Adds each record's key to the pending ones, unless one cannot be computed.
fn write_keys(
    batch: &Columnar,
    keys: &mut [(ByColumn, Vector)],
    mut times: impl Iterator<Item = i64>,
    gatherer: &mut Gatherer,
) -> Result<bool> {
    for (key, values) in keys.iter_mut() {
        if !key.evaluate(batch, values)? {
            return Ok(false);
        }
    }
    let (windows, mut pane) = (gatherer.windows, gatherer.pane.clone());
    for at in 0..batch.len() {
        if let Some(time) = times.next().filter(|time| !pane.contains(time)) {
            pane = windows.pane(time);
        }
        windows.push_key(pane.start, &mut gatherer.pending.keys, |out| {
            for (_, values) in keys.iter() {
                if !values.padded(at).is_some_and(|(padded, length)| key::write_short(padded, length, out)) {
                    key::write_by(values.get(at), out);
                }
            }
        });
    }
    Ok(true)
}

impl Known {
    /// Numbers each record's combination, unless a field has no dictionary or there could be too many.
    fn combine(
        &mut self,
        batch: &Columnar,
        fields: &[Field],
        Times { all: times, pane, last }: Times,
        generation: u64,
    ) -> Result<bool> {
        let Known { basis, groups, combinations, codes } = self;
        let (mut dictionaries, mut count) = (Vec::with_capacity(fields.len()), 1);
        for &field in fields {
            let first = dictionaries.is_empty();
            let dictionary = batch.codes(field, if first { combinations } else { codes })?;
            let Some(dictionary) = dictionary.filter(|own| own.codes() <= MOST / count) else { return Ok(false) };
            if !first {
                combinations.iter_mut().zip(&*codes).for_each(|(own, code)| *own += code * count as u32);
            }
            count *= dictionary.codes();
            dictionaries.push(dictionary);
        }
        if fields.is_empty() {
            combinations.clear();
            combinations.resize(batch.len(), 0);
        }
        let width = (pane.end - pane.start).max(1);
        let panes = |start: i64| if times.is_empty() { 1 } else { ((last - start) / width + 1) as usize };
        let fits = |start: i64| start <= pane.start && panes(start) <= MOST / count;
        if !fits(pane.start) {
            return Ok(false);
        }
        if (&basis.0, basis.1) != (&dictionaries, generation) || groups.is_empty() || !fits(basis.2) {
            *basis = (dictionaries, generation, pane.start);
            groups.clear();
        }
        groups.resize(groups.len().max(panes(basis.2) * count), UNKNOWN);
        // Most times lie in the pane of the earliest, and need no division.
        let place = |time: i64| ((time - basis.2) / width) as u32 * count as u32;
        let earliest = place(pane.start);
        if last >= pane.end {
            let each = combinations.iter_mut().zip(times);
            each.for_each(|(own, &time)| *own += if time < pane.end { earliest } else { place(time) });
        } else if earliest > 0 {
            combinations.iter_mut().for_each(|own| *own += earliest);
        }
        Ok(true)
    }

    /// Gives each record's group. Returns whether all are known.
    fn look_up(&self, out: &mut Vec<u32>) -> bool {
        let (groups, last) = (&self.groups[..], self.groups.len().checked_sub(1).expect("there is a combination"));
        out.clear();
        // The limit changes none, and spares a branch.
        out.extend(self.combinations.iter().map(|&combination| groups[last.min(combination as usize)]));
        // No group's number has the top bit.
        out.iter().fold(0, |bits, group| bits | group) != UNKNOWN
    }

    /// The first record of each combination that is not known.
    fn choose(&mut self) -> Vec<u32> {
        let mut asked = Vec::new();
        for (at, &combination) in (0..).zip(&self.combinations) {
            if let group @ &mut UNKNOWN = &mut self.groups[combination as usize] {
                *group = 0;
                asked.push(at);
            }
        }
        asked
    }
}
