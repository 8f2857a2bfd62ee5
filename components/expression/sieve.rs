//! Takes from a condition the tests that need only one field.

use std::ops::RangeInclusive;

use processor::{Bounds, Field, Sieve};

use super::convert::DAY;
use super::evaluate::{Node, Operation, Operator};
use super::{Expression, Row, Type, Value};

impl Expression {
    /// A sieve for each operand of `AND`, up to the first that cannot be one.
    pub fn sieves(&self) -> Vec<Sieve> {
        let mut parts = Vec::new();
        self.add_conjuncts(&mut parts);
        // After a NULL the later operands are still computed, and may reject the record.
        parts.iter().zip(1..).map_while(|(part, number)| part.sieve(number < parts.len())).collect()
    }

    fn operation(&self) -> Option<&Operation> {
        if let Node::Operation(operation) = &self.node { Some(operation) } else { None }
    }

    /// Whether it calls this function.
    fn calls(&self, name: &str) -> bool {
        matches!(self.operation(), Some(Operation { operator: Operator::Call { .. }, .. })) && self.label() == name
    }

    fn add_conjuncts<'a>(&'a self, parts: &mut Vec<&'a Expression>) {
        match self.operation() {
            Some(Operation { operator: Operator::Until(false), args, .. }) => {
                args.iter().for_each(|arg| arg.add_conjuncts(parts));
            }
            _ => parts.push(self),
        }
    }

    fn sieve(&self, null_passes: bool) -> Option<Sieve> {
        let (mut field, mut test) = (None, self.clone());
        self.depends_only_on(&mut field).then_some(())?;
        let sieve = Sieve::new(field?, move |value| {
            test.evaluate(&Row::Only(value)).ok().map(|truth| truth.is_true() || null_passes && truth.is_null())
        });
        Some(self.bounds().into_iter().fold(sieve, Sieve::within))
    }

    /// `only` becomes the first field that is met.
    fn depends_only_on(&self, only: &mut Option<Field>) -> bool {
        match &self.node {
            Node::Field(field, _) => only.get_or_insert(*field) == field,
            Node::Operation(call) => !self.calls("now") && call.args.iter().all(|arg| arg.depends_only_on(only)),
            _ => true,
        }
    }

    /// Those of a comparison of a field with constants.
    fn bounds(&self) -> Option<Bounds> {
        let limited = |[less, _, greater]: [bool; 3], near: RangeInclusive<i64>| {
            (if less { i64::MIN } else { *near.start() })..=if greater { i64::MAX } else { *near.end() }
        };
        let Operation { operator, args, .. } = self.operation()?;
        let (field, range) = match (operator, &args[..]) {
            (&Operator::Compare(answers), [field, limit]) if limit.constant().is_some() => {
                (field, limited(answers, around(limit)?))
            }
            (&Operator::Compare([less, equal, greater]), [limit, field]) => {
                (field, limited([greater, equal, less], around(limit)?))
            }
            (_, [field, low, high]) if self.calls("BETWEEN") => (field, *around(low)?.start()..=*around(high)?.end()),
            _ => return None,
        };
        match (&field.node, field.kind) {
            (Node::Field(_, b'.'), Type::Number) => Some(Bounds::Numbers(range)),
            (Node::Field(..), Type::Date | Type::Timestamp) => Some(Bounds::Times(range)),
            _ => None,
        }
    }
}

/// A range that holds every value which compares equal to a constant.
fn around(constant: &Expression) -> Option<RangeInclusive<i64>> {
    Some(match constant.constant()? {
        Value::Number(number) => {
            let (whole, fraction) = number.split();
            let (whole, slack) = (i64::try_from(whole).ok()?, i64::from(fraction != 0));
            whole.checked_sub(slack)?..=whole.checked_add(slack)?
        }
        Value::Date(days) => i64::from(days) * DAY..=(i64::from(days) + 1) * DAY,
        // Nanoseconds are cut off before a time is compared.
        Value::Timestamp(micros) => micros..=micros + 1,
        _ => return None,
    })
}
