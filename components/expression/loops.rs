//! The commonest operators as loops over integers, for arguments with one scale each and no NULL.

use processor::Numbers;

use super::decimal::{MAX_SCALE, power};
use super::evaluate::{Node, Operator};
use super::vector::{Vector, tag};
use super::{Expression, Type};

#[derive(Clone, Copy)]
pub(super) enum Loop {
    Add,
    Subtract,
    Multiply,
    Compare([bool; 3]),
    Until(bool),
}

impl Loop {
    /// That of an expression's own operator.
    pub fn of(expression: &Expression) -> Option<Loop> {
        let Node::Operation(operation) = &expression.node else { return None };
        let both = |kind| matches!(&operation.args[..], [left, right] if left.kind == kind && right.kind == kind);
        match (&operation.operator, expression.label()) {
            (Operator::Call { .. }, "+") if both(Type::Number) => Some(Loop::Add),
            (Operator::Call { .. }, "-") if both(Type::Number) => Some(Loop::Subtract),
            (Operator::Call { .. }, "*") if both(Type::Number) => Some(Loop::Multiply),
            (Operator::Compare(answers), _) if both(Type::Number) || both(Type::Timestamp) => {
                Some(Loop::Compare(*answers))
            }
            (Operator::Until(settling), _) => Some(Loop::Until(*settling)),
            _ => None,
        }
    }

    /// Fills in the first `count` items. `None` if the arguments are not that plain, or a result is too large.
    pub fn run(self, args: &[&Vector], count: usize, out: &mut Numbers) -> Option<()> {
        let units = &mut out.units[..count];
        let scale = match (self, args) {
            (Loop::Until(settling), _) => {
                units.fill((!settling).into());
                for arg in args {
                    (arg.common(count)? == tag::BOOL).then_some(())?;
                    let each = units.iter_mut().zip(&arg.items.units);
                    each.for_each(|(own, other)| *own = if settling { *own | other } else { *own & other });
                }
                tag::BOOL
            }
            (_, [left, right]) => self.pair(left, right, units)?,
            _ => return None,
        };
        out.scales[..count].fill(scale);
        Some(())
    }

    /// Gives the scale or tag of the results.
    fn pair(self, left: &Vector, right: &Vector, out: &mut [i64]) -> Option<u8> {
        let scales = match [left.common(out.len())?, right.common(out.len())?] {
            [tag::TIMESTAMP, tag::TIMESTAMP] => [0, 0],
            scales @ [..=18, ..=18] => scales,
            _ => return None,
        };
        let (common, sides) = (scales[0].max(scales[1]), [&left.items.units[..], &right.items.units[..]]);
        let factors = scales.map(|own| power(common - own) as i64);
        match self {
            Loop::Add => each(sides, factors, out, i64::overflowing_add).map(|()| common),
            Loop::Subtract => each(sides, factors, out, i64::overflowing_sub).map(|()| common),
            Loop::Multiply => {
                each(sides, [1, 1], out, i64::overflowing_mul)?;
                Some(scales[0] + scales[1]).filter(|&scale| scale <= MAX_SCALE)
            }
            Loop::Compare([less, equal, greater]) => {
                let answers = [less, equal, greater].map(i64::from);
                let answer = |one: i64, other| (answers[(one.cmp(&other) as i8 + 1) as usize], false);
                each(sides, factors, out, answer).map(|()| tag::BOOL)
            }
            Loop::Until(_) => None,
        }
    }
}

/// Applies an operator to the sides times their factors. It also says whether it has overflowed.
#[inline(always)]
fn each(sides: [&[i64]; 2], factors: [i64; 2], out: &mut [i64], apply: impl Fn(i64, i64) -> (i64, bool)) -> Option<()> {
    let scaled = |one: i64, other: i64| {
        let ((one, first), (other, second)) = (one.overflowing_mul(factors[0]), other.overflowing_mul(factors[1]));
        let (result, third) = apply(one, other);
        (result, first | second | third)
    };
    if factors == [1, 1] { fill(sides, out, &apply) } else { fill(sides, out, scaled) }
}

#[inline(always)]
fn fill(sides: [&[i64]; 2], out: &mut [i64], apply: impl Fn(i64, i64) -> (i64, bool)) -> Option<()> {
    let mut overflowed = false;
    for ((own, &left), &right) in out.iter_mut().zip(sides[0]).zip(sides[1]) {
        let (result, too_large) = apply(left, right);
        (*own, overflowed) = (result, overflowed | too_large);
    }
    (!overflowed).then_some(())
}
