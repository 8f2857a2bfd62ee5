//! Takes in a batch that is stored by column, without making records of it.
//!
//! Numbers and times are read as they are stored. Where the keys come from dictionaries, each
//! combination of entries is looked up once. Any other value goes through its text, as in a record.

use processor::{Columnar, Dictionary, Field, Numbers, Result};

use super::super::key;
use super::super::key_set::Probe;
use super::super::table::Table;
use super::super::window::Windows;
use super::{Gatherer, write_by};
use crate::components::expression::convert::{PLAIN_SECONDS, SECOND};
use crate::components::expression::{Expression, Row, Type, Value};

/// The most combinations of a pane and of entries whose groups are remembered.
const MOST: usize = 1 << 18;
/// In place of a group's number.
const UNKNOWN: u32 = u32::MAX;

/// The groups of the combinations that have been met, and room to work in.
#[derive(Clone, Default)]
pub struct Known {
    /// What the combinations and the groups' numbers refer to: the keys' dictionaries, the table's
    /// generation, and the start of the first pane.
    basis: (Vec<Dictionary>, u64, i64),
    groups: Vec<u32>,
    /// For each record.
    combinations: Vec<u32>,
    codes: Vec<u32>,
    times: Numbers,
    /// The records whose keys must be looked up, and their groups.
    asked: Vec<u32>,
    found: Vec<u32>,
}

/// The fields that the expressions read, if each reads one.
pub struct Fields {
    time: Option<Field>,
    keys: Vec<Field>,
    arguments: Vec<Field>,
}

impl Gatherer {
    /// `None` if every batch must come as records.
    pub(super) fn fields(&self) -> Option<Fields> {
        (!self.needs_place).then_some(())?;
        Some(Fields {
            time: if self.windows == Windows::Global { None } else { Some(self.time.only_field()?) },
            keys: self.keys.iter().map(Expression::only_field).collect::<Option<_>>()?,
            arguments: self.arguments.iter().map(|argument| argument.expression.only_field()).collect::<Option<_>>()?,
        })
    }

    /// Takes in all the records, or else none, as when one is a reject. Returns whether it did.
    pub fn absorb(&mut self, batch: &Columnar, table: &mut Table) -> Result<bool> {
        let Some(fields) = self.fields.clone() else { return Ok(false) };
        let taken = self.read_times(batch, fields.time)?
            && self.read_arguments(batch, &fields.arguments)?
            && self.find_groups(batch, &fields.keys, table)?;
        if taken {
            self.pending.add(&self.measures, table);
        } else {
            self.pending.clear();
        }
        Ok(taken)
    }

    fn read_times(&mut self, batch: &Columnar, field: Option<Field>) -> Result<bool> {
        let (Some(field), times) = (field, &mut self.known.times) else { return Ok(true) };
        if self.time.field_as(Type::Timestamp).is_some() {
            if batch.times(field, times)? {
                return Ok(!times.scales.contains(&Numbers::EMPTY));
            }
            let plain = |(units, &scale)| scale == 0 && PLAIN_SECONDS.contains(units);
            if batch.numbers(field, times)? && times.units.iter().zip(&times.scales).all(plain) {
                times.units.iter_mut().for_each(|seconds| *seconds *= SECOND);
                return Ok(true);
            }
        }
        let texts = batch.texts(field, None)?;
        times.resize(batch.len());
        for (at, own) in times.units.iter_mut().enumerate() {
            let Ok(Value::Timestamp(time)) = self.time.evaluate(&Row::Only(texts.get(at))) else { return Ok(false) };
            *own = time;
        }
        Ok(true)
    }

    fn read_arguments(&mut self, batch: &Columnar, fields: &[Field]) -> Result<bool> {
        for ((argument, input), &field) in self.arguments.iter_mut().zip(&mut self.pending.inputs).zip(fields) {
            let expression = &argument.expression;
            let stored = expression.is_plain_number() || argument.only_counted && expression.field().is_some();
            if stored && batch.numbers(field, &mut input.numbers)? {
                continue;
            }
            let texts = batch.texts(field, None)?;
            input.reset(batch.len());
            for at in 0..batch.len() {
                match texts.padded(at) {
                    Some((padded, length @ ..=32)) if argument.expression.field().is_some() => {
                        input.set_short(at, padded, length);
                    }
                    _ if argument.read(&Row::Only(texts.get(at)), input, at).is_err() => return Ok(false),
                    _ => {}
                }
            }
        }
        Ok(true)
    }

    /// Fills in `pending.groups`, unless a key cannot be computed.
    fn find_groups(&mut self, batch: &Columnar, fields: &[Field], table: &mut Table) -> Result<bool> {
        let times = &self.known.times.units;
        let (first, last) =
            times.iter().fold((i64::MAX, i64::MIN), |(low, high), &time| (low.min(time), high.max(time)));
        if self.windows != Windows::Global && self.enter_pane(first).is_err() {
            return Ok(false);
        }
        if !self.combine(batch, fields, table.generation, last)? {
            let written = self.write_keys(batch, fields, false)?;
            written.then(|| table.find_all(Probe::each(&self.pending.keys), &mut self.pending.groups));
            return Ok(written);
        }
        if self.known.look_up(&mut self.pending.groups) {
            return Ok(true);
        }
        self.known.choose();
        if !self.write_keys(batch, fields, true)? {
            self.known.groups.clear();
            return Ok(false);
        }
        let Known { groups, combinations, asked, found, .. } = &mut self.known;
        table.find_all(Probe::each(&self.pending.keys), found);
        asked.iter().zip(&*found).for_each(|(&at, &group)| groups[combinations[at as usize] as usize] = group);
        Ok(self.known.look_up(&mut self.pending.groups))
    }

    /// Numbers each record's combination, unless a key has no dictionary or there could be too many.
    /// `self.pane` is that of the earliest record, and `last` the time of the latest.
    fn combine(&mut self, batch: &Columnar, fields: &[Field], generation: u64, last: i64) -> Result<bool> {
        let Known { basis, groups, combinations, codes, times, .. } = &mut self.known;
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
        let width = self.pane.end - self.pane.start;
        let panes = |start: i64| if width == 0 { 1 } else { ((last - start) / width + 1) as usize };
        let fits = |start: i64| start <= self.pane.start && panes(start) <= MOST / count;
        if !fits(self.pane.start) {
            return Ok(false);
        }
        if (&basis.0, basis.1) != (&dictionaries, generation) || groups.is_empty() || !fits(basis.2) {
            *basis = (dictionaries, generation, self.pane.start);
            groups.clear();
        }
        groups.resize(groups.len().max(panes(basis.2) * count), UNKNOWN);
        // Most times lie in the pane of the earliest, and need no division.
        let place = |time: i64| ((time - basis.2) / width.max(1)) as u32 * count as u32;
        let earliest = place(self.pane.start);
        for (own, &time) in combinations.iter_mut().zip(&times.units) {
            *own += if time < self.pane.end { earliest } else { place(time) };
        }
        Ok(true)
    }

    /// Writes the keys of all records, or of those that are asked for, unless one cannot be computed.
    fn write_keys(&mut self, batch: &Columnar, fields: &[Field], only_asked: bool) -> Result<bool> {
        let asked = only_asked.then_some(&self.known.asked[..]);
        let texts = fields.iter().map(|&field| batch.texts(field, asked)).collect::<Result<Vec<_>>>()?;
        let mut pane = self.pane.clone();
        for at in 0..asked.map_or(batch.len(), <[u32]>::len) {
            let time = self.known.times.units.get(asked.map_or(at, |asked| asked[at] as usize));
            if let Some(&time) = time.filter(|time| !pane.contains(time)) {
                pane = self.windows.pane(time);
            }
            let written = self.windows.push_key(pane.start, &mut self.pending.keys, |out| {
                self.keys.iter_mut().zip(&texts).try_for_each(|(by, texts)| match texts.padded(at) {
                    Some((padded, length)) if by.field().is_some() && key::write_short(padded, length, out) => Ok(()),
                    _ => write_by(by, &Row::Only(texts.get(at)), out),
                })
            });
            if written.is_err() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Known {
    /// Gives each record's group. Returns whether all are known.
    fn look_up(&self, out: &mut Vec<u32>) -> bool {
        let (groups, last) = (&self.groups[..], self.groups.len().checked_sub(1).expect("there is a combination"));
        out.clear();
        // The limit changes none, and spares a branch.
        out.extend(self.combinations.iter().map(|&combination| groups[last.min(combination as usize)]));
        // No group's number has the top bit.
        out.iter().fold(0, |bits, group| bits | group) != UNKNOWN
    }

    /// Asks for the first record of each combination that is not known.
    fn choose(&mut self) {
        self.asked.clear();
        for (at, &combination) in (0..).zip(&self.combinations) {
            if let group @ &mut UNKNOWN = &mut self.groups[combination as usize] {
                *group = 0;
                self.asked.push(at);
            }
        }
    }
}
