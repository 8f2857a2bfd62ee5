//! Takes from a condition the tests that need only one field.

use std::ops::RangeInclusive;

use processor::{Answer, Bounds, Sieve};

use super::convert::DAY;
use super::evaluate::{Node, Operation, Operator};
use super::{Expression, Row, Type, Value};

impl Expression {
    /// A sieve for each operand of `AND`, up to the first that cannot be one.
    pub fn sieves(&self) -> Vec<Sieve> {
        let mut parts = Vec::new();
        self.add_conjuncts(&mut parts);
        parts.iter().zip(1..).map_while(|(part, number)| part.sieve(number == parts.len())).collect()
    }

    fn operation(&self) -> Option<&Operation> {
        if let Node::Operation(operation) = &self.node { Some(operation) } else { None }
    }

    fn add_conjuncts<'a>(&'a self, parts: &mut Vec<&'a Expression>) {
        match self.operation() {
            Some(Operation { operator: Operator::Until(false), args, .. }) => {
                args.iter().for_each(|arg| arg.add_conjuncts(parts));
            }
            _ => parts.push(self),
        }
    }

    fn sieve(&self, is_last: bool) -> Option<Sieve> {
        let mut test = self.clone();
        let sieve = Sieve::new(self.only_field()?, move |value| {
            let row = Row::Only(value);
            match test.plain_truth(&row).map_or_else(|| test.evaluate(&row), |truth| Ok(Value::Bool(truth))) {
                Ok(Value::Bool(true)) => Answer::Keep,
                // The later operands are still computed, and may reject the record.
                Ok(Value::Null) if !is_last => Answer::Pass,
                Ok(_) => Answer::Drop,
                Err(_) => Answer::Unknown,
            }
        });
        Some(self.bounds().into_iter().fold(if is_last { sieve.last() } else { sieve }, Sieve::within))
    }

    /// Those of a comparison of a field with constants.
    fn bounds(&self) -> Option<Bounds> {
        let Operation { operator, args, .. } = self.operation()?;
        let (field, low, high) = match (operator, &args[..]) {
            (&Operator::Compare([less, _, greater]), [field, limit]) if let Some(limit) = limit.constant() => {
                (field, Some(limit).filter(|_| !less), Some(limit).filter(|_| !greater))
            }
            (&Operator::Compare([less, _, greater]), [limit, field]) if let Some(limit) = limit.constant() => {
                (field, Some(limit).filter(|_| !greater), Some(limit).filter(|_| !less))
            }
            (_, [field, low, high]) if self.calls("BETWEEN") => (field, Some(low.constant()?), Some(high.constant()?)),
            _ => return None,
        };
        match (&field.node, field.kind) {
            _ if low.is_none() && high.is_none() => None,
            (Node::Field(_, b'.'), Type::Number | Type::Float) => Some(Bounds::Numbers(
                *low.map_or(Some(f64::MIN..=0.0), numbers)?.start()
                    ..=*high.map_or(Some(0.0..=f64::MAX), numbers)?.end(),
            )),
            (Node::Field(..), Type::Date | Type::Timestamp) => Some(Bounds::Times(
                *low.map_or(Some(i64::MIN..=0), times)?.start()..=*high.map_or(Some(0..=i64::MAX), times)?.end(),
            )),
            _ => None,
        }
    }
}

/// A range that holds every number which compares equal to a constant, however either is rounded.
fn numbers(constant: Value) -> Option<RangeInclusive<f64>> {
    let float = match constant {
        Value::Number(number) => number.to_float(),
        Value::Float(float) => float,
        _ => return None,
    };
    Some(float - float.abs() * 1e-14..=float + float.abs() * 1e-14)
}

/// The same for a time.
fn times(constant: Value) -> Option<RangeInclusive<i64>> {
    match constant {
        Value::Date(days) => Some(i64::from(days) * DAY..=(i64::from(days) + 1) * DAY),
        // Nanoseconds are cut off before a time is compared.
        Value::Timestamp(micros) => Some(micros..=micros + 1),
        _ => None,
    }
}
