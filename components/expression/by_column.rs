//! Evaluates an expression for a whole batch that is stored by column.
//!
//! Numbers and times are read as they are stored, and a part that reads one field with a dictionary is
//! computed once for each entry. Every argument is computed for every record, even where SQL would not
//! get to it. So a failure need not be a reject: it only means that the batch must be read as records.

use processor::{Columnar, Dictionary, Field, Numbers, Result};
use smallvec::SmallVec;

use super::convert::{PLAIN_SECONDS, SECOND};
use super::decimal::Decimal;
use super::evaluate::{Node, Operation, Operator};
use super::loops::Loop;
use super::vector::{Vector, tag};
use super::{Expression, Row, Type, Value};

/// With a larger dictionary, too many values are new for it to beat a [`Loop`].
const FEW_CODES: usize = 2048;

/// It has one way to the values, or both.
#[derive(Clone)]
pub struct ByColumn {
    by_entry: Option<Box<ByEntry>>,
    by_record: Option<ByRecord>,
    /// Whether it takes only loops.
    is_cheap: bool,
}

#[derive(Clone)]
enum ByRecord {
    Constant(Expression),
    /// With its type and decimal mark.
    Field(Field, Type, u8),
    /// Its arguments are slots.
    Operation {
        operation: Expression,
        args: Vec<(ByColumn, Vector)>,
        quick: Option<Loop>,
    },
}

#[derive(Clone)]
struct ByEntry {
    field: Field,
    expression: Expression,
    dictionary: Option<Dictionary>,
    /// For each code.
    values: Vector,
    known: Vec<bool>,
    codes: Vec<u32>,
}

impl ByColumn {
    /// `None` if records are the better way.
    pub fn new(expression: &Expression) -> Option<ByColumn> {
        expression.fields()?;
        ByColumn::part(expression, false)
    }

    /// A `guarded` part may be meant for few records, so it is computed for all only if that costs little.
    fn part(expression: &Expression, guarded: bool) -> Option<ByColumn> {
        let plain = |by_record| Some(ByColumn { by_entry: None, by_record: Some(by_record), is_cheap: true });
        let mut operation = expression.clone();
        let own = match &mut operation.node {
            Node::Field(field, mark) => return plain(ByRecord::Field(*field, expression.kind, *mark)),
            Node::Operation(own) => own,
            _ => return plain(ByRecord::Constant(operation)),
        };
        let (quick, lazy) = (
            Loop::of(expression),
            matches!(own.operator, Operator::Until(_) | Operator::Case { .. } | Operator::Coalesce),
        );
        let costly = quick.is_none() && matches!(own.operator, Operator::Call { .. });
        let args = own.args.iter_mut().enumerate().map(|(at, arg)| {
            let whole = std::mem::replace(arg, Expression::slot(at, arg.kind, &arg.label));
            Some((ByColumn::part(&whole, guarded || lazy && at > 0)?, Vector::default()))
        });
        let args = args.collect::<Option<Vec<_>>>().filter(|_| !(guarded && costly));
        let is_cheap = quick.is_some() && args.as_ref().is_some_and(|args| args.iter().all(|(arg, _)| arg.is_cheap));
        let by_entry = expression.only_field().map(|field| {
            let (values, known, codes) = Default::default();
            Box::new(ByEntry { field, expression: expression.clone(), dictionary: None, values, known, codes })
        });
        let by_record = args.map(|args| ByRecord::Operation { operation, args, quick });
        (by_entry.is_some() || by_record.is_some()).then_some(ByColumn { by_entry, by_record, is_cheap })
    }

    /// Fills `out`, and returns whether it could.
    pub fn evaluate(&mut self, batch: &Columnar, out: &mut Vector) -> Result<bool> {
        out.reset(batch.len());
        if let Some(by_entry) = &mut self.by_entry
            && let Some(dictionary) = batch.codes(by_entry.field, &mut by_entry.codes)?
            && (dictionary.codes() <= FEW_CODES || !self.is_cheap)
        {
            return by_entry.evaluate(dictionary, batch, out);
        }
        match &mut self.by_record {
            None => Ok(false),
            Some(ByRecord::Constant(constant)) => {
                out.set(0, constant.constant().unwrap_or(Value::Null));
                let (units, scale) = (out.items.units[0], out.items.scales[0]);
                out.items.units.fill(units);
                out.items.scales.fill(scale);
                Ok(true)
            }
            Some(ByRecord::Field(field, kind, mark)) => read(batch, *field, *kind, *mark, out),
            Some(ByRecord::Operation { operation, args, quick }) => {
                for (arg, values) in args.iter_mut() {
                    if !arg.evaluate(batch, values)? {
                        return Ok(false);
                    }
                }
                let args: SmallVec<[&Vector; 4]> = args.iter().map(|(_, values)| values).collect();
                Ok(quick.and_then(|quick| quick.run(&args, batch.len(), &mut out.items)).is_some()
                    || one_by_one(operation, &args, batch.len(), out).is_some())
            }
        }
    }
}

fn one_by_one(operation: &mut Expression, args: &[&Vector], count: usize, out: &mut Vector) -> Option<()> {
    let mut slots = vec![Value::Null; args.len()];
    for at in 0..count {
        slots.iter_mut().zip(args).for_each(|(slot, arg)| *slot = arg.get(at));
        // A function can take the slots as they are.
        if let Node::Operation(own) = &mut operation.node
            && let Operation { operator: Operator::Call { kernel, .. }, buffer, .. } = &mut **own
            && !slots.iter().any(Value::is_null)
        {
            buffer.clear();
            out.set(at, kernel.call(&slots, buffer).ok()?);
        } else {
            out.set(at, operation.evaluate(&Row::Slots(&slots)).ok()?);
        }
        out.within_limit()?;
    }
    Some(())
}

/// [`Value::read`] for each record.
fn read(batch: &Columnar, field: Field, kind: Type, mark: u8, out: &mut Vector) -> Result<bool> {
    let items = &mut out.items;
    // A scale of 0 becomes the tag, and NULL stays.
    let tagged = |scales: &mut [u8], tag: u8| scales.iter_mut().for_each(|own| *own |= tag);
    match kind {
        Type::Number if mark == b'.' && batch.numbers(field, items)? => {}
        Type::Float if mark == b'.' && batch.floats(field, items)? => tagged(&mut items.scales, tag::FLOAT),
        Type::Float if mark == b'.' && batch.numbers(field, items)? => numbers_to_floats(items),
        Type::Timestamp if batch.times(field, items)? => tagged(&mut items.scales, tag::TIMESTAMP),
        Type::Timestamp if batch.numbers(field, items)? && seconds_to_times(items) => {
            tagged(&mut items.scales, tag::TIMESTAMP)
        }
        Type::Field | Type::Text => return Ok(out.set_texts(&batch.texts(field)?, batch.len()).is_some()),
        _ => {
            let texts = batch.texts(field)?;
            return Ok((0..batch.len())
                .all(|at| Value::read(texts.get(at), kind, mark).map(|value| out.set(at, value)).is_ok()));
        }
    }
    Ok(true)
}

fn numbers_to_floats(numbers: &mut Numbers) {
    for (units, scale) in numbers.units.iter_mut().zip(&mut numbers.scales).filter(|(_, own)| **own != tag::NULL) {
        (*units, *scale) = (Decimal::small(*units, *scale).to_float().to_bits() as i64, tag::FLOAT);
    }
}

/// Returns whether they all were plain Unix seconds.
fn seconds_to_times(numbers: &mut Numbers) -> bool {
    // A number out of range sets the sign bit.
    let mut signs = 0;
    for own in &mut numbers.units {
        signs |= *own | own.wrapping_sub(PLAIN_SECONDS.start) | (PLAIN_SECONDS.end - 1).wrapping_sub(*own);
        *own = own.wrapping_mul(SECOND);
    }
    signs >= 0 && numbers.scales.iter().fold(0, |all, scale| all | scale) == 0
}

/// The indexes of the records whose code is new.
#[inline(always)]
pub fn choose(codes: &[u32], mut is_new: impl FnMut(usize) -> bool) -> Vec<u32> {
    (0..).zip(codes).filter(|&(_, &code)| is_new(code as usize)).map(|(at, _)| at).collect()
}

impl ByEntry {
    fn evaluate(&mut self, dictionary: Dictionary, batch: &Columnar, out: &mut Vector) -> Result<bool> {
        // Until all has gone well, nothing is known.
        if self.dictionary.take() != Some(dictionary) {
            self.values.reset(dictionary.codes());
            self.known.clear();
            self.known.resize(dictionary.codes(), false);
        }
        let asked = choose(&self.codes, |code| !std::mem::replace(&mut self.known[code], true));
        if let Some(some) = batch.select(&asked) {
            let texts = some.texts(self.field)?;
            for (at, &row) in asked.iter().enumerate() {
                let Ok(value) = self.expression.evaluate(&Row::Only(texts.get(at))) else { return Ok(false) };
                self.values.set(self.codes[row as usize] as usize, value);
                let Some(()) = self.values.within_limit() else { return Ok(false) };
            }
        }
        self.dictionary = Some(dictionary);
        Ok(out.gather(&self.values, &self.codes).is_some())
    }
}
