//! The commonest operators as loops over integers and floats, for arguments with one scale each.

use processor::Numbers;

use super::decimal::{MAX_SCALE, power};
use super::evaluate::{Node, Operator};
use super::vector::{Vector, tag};
use super::{Expression, Type};

#[derive(Clone, Copy)]
pub(super) enum Loop {
    Pair(Pair),
    Until(bool),
    /// With no subject.
    Case,
    Coalesce,
}

/// An operator that is NULL if either side is.
#[derive(Clone, Copy)]
pub(super) enum Pair {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Compare([bool; 3]),
}

impl Loop {
    /// That of an expression's own operator.
    pub fn of(expression: &Expression) -> Option<Loop> {
        let Node::Operation(operation) = &expression.node else { return None };
        let both = |kind| matches!(&operation.args[..], [left, right] if left.kind == kind && right.kind == kind);
        let (exact, float) = (both(Type::Number), both(Type::Float));
        let is_word = matches!(expression.kind, Type::Number | Type::Float | Type::Bool | Type::Timestamp);
        Some(Loop::Pair(match (&operation.operator, expression.label()) {
            (Operator::Call { .. }, "+") if exact || float => Pair::Add,
            (Operator::Call { .. }, "-") if exact || float => Pair::Subtract,
            (Operator::Call { .. }, "*") if exact || float => Pair::Multiply,
            (Operator::Call { .. }, "/") if float => Pair::Divide,
            (Operator::Call { .. }, "//") if exact => Pair::Divide,
            (Operator::Call { .. }, "%") if exact => Pair::Remainder,
            (Operator::Compare(answers), _) if exact || float || both(Type::Timestamp) => Pair::Compare(*answers),
            (Operator::Until(settling), _) => return Some(Loop::Until(*settling)),
            (Operator::Case { subject: false }, _) if is_word => return Some(Loop::Case),
            (Operator::Coalesce, _) if is_word => return Some(Loop::Coalesce),
            _ => return None,
        }))
    }

    /// Fills in the first `count` items. `None` if the arguments are not that plain, or one has no result.
    pub fn run(self, args: &[&Vector], count: usize, out: &mut Numbers) -> Option<()> {
        args.iter().all(|arg| arg.is_bare()).then_some(())?;
        let (units, scales) = (&mut out.units[..count], &mut out.scales[..count]);
        match (self, args) {
            (Loop::Pair(pair), [left, right]) => {
                let scale = pair.run(left, right, units)?;
                let nulls = |own: u8| u8::from(own == tag::NULL).wrapping_neg();
                let each = scales.iter_mut().zip(&left.items.scales).zip(&right.items.scales);
                each.for_each(|((own, &left), &right)| *own = scale | nulls(left) | nulls(right));
            }
            (Loop::Pair(_), _) => return None,
            (Loop::Until(settling), _) if args.iter().all(|arg| arg.common(count) == Some(tag::BOOL)) => {
                units.fill((!settling).into());
                scales.fill(tag::BOOL);
                for arg in args {
                    let each = units.iter_mut().zip(&arg.items.units);
                    each.for_each(|(own, other)| *own = if settling { *own | other } else { *own & other });
                }
            }
            (Loop::Until(settling), _) => {
                units.fill((!settling).into());
                scales.fill(tag::BOOL);
                args.iter().for_each(|arg| take(arg, arg, |_, own| own == tag::NULL, units, scales));
                let settles = |truth: i64, own: u8| (truth == i64::from(settling)) & (own == tag::BOOL);
                args.iter().for_each(|arg| take(arg, arg, settles, units, scales));
            }
            (Loop::Case, _) => {
                let (pairs, default) = args.as_chunks();
                scales.fill(tag::NULL);
                default.iter().for_each(|default| take(default, default, |_, _| true, units, scales));
                for [test, result] in pairs.iter().rev() {
                    take(result, test, |truth, own| (truth != 0) & (own == tag::BOOL), units, scales);
                }
            }
            (Loop::Coalesce, _) => {
                scales.fill(tag::NULL);
                args.iter().rev().for_each(|arg| take(arg, arg, |_, own| own != tag::NULL, units, scales));
            }
        }
        Some(())
    }
}

/// Copies those items of `from` for which that of `test` passes, with no branch.
#[inline(always)]
fn take(from: &Vector, test: &Vector, passes: impl Fn(i64, u8) -> bool, units: &mut [i64], scales: &mut [u8]) {
    let [from, test] = [from, test].map(|own| (&own.items.units[..units.len()], &own.items.scales[..units.len()]));
    let scales = &mut scales[..units.len()];
    for at in 0..units.len() {
        let mask = -i64::from(passes(test.0[at], test.1[at]));
        units[at] ^= (units[at] ^ from.0[at]) & mask;
        scales[at] ^= (scales[at] ^ from.1[at]) & mask as u8;
    }
}

impl Pair {
    /// Gives the scale or tag of the results.
    fn run(self, left: &Vector, right: &Vector, out: &mut [i64]) -> Option<u8> {
        let sides = [&left.items.units[..], &right.items.units[..]];
        let scales = match [left.common_if_present(out.len())?, right.common_if_present(out.len())?] {
            [tag::FLOAT, tag::FLOAT] => return self.on_floats(sides, out),
            [tag::TIMESTAMP, tag::TIMESTAMP] => [0, 0],
            scales @ [..=18, ..=18] => scales,
            _ => return None,
        };
        let common = scales[0].max(scales[1]);
        let factors = scales.map(|own| power(common - own) as i64);
        let checked = |result: Option<i64>| (result.unwrap_or(0), result.is_none());
        match self {
            Pair::Add => each(sides, factors, out, i64::overflowing_add).map(|()| common),
            Pair::Subtract => each(sides, factors, out, i64::overflowing_sub).map(|()| common),
            Pair::Multiply => {
                each(sides, [1, 1], out, i64::overflowing_mul)?;
                Some(scales[0] + scales[1]).filter(|&scale| scale <= MAX_SCALE)
            }
            Pair::Divide => each(sides, factors, out, |one, by| checked(one.checked_div(by))).map(|()| 0),
            Pair::Remainder => each(sides, factors, out, |one, by| checked(one.checked_rem(by))).map(|()| common),
            Pair::Compare(answers) => {
                each(sides, factors, out, |one, other| answer(answers, one, other)).map(|()| tag::BOOL)
            }
        }
    }

    fn on_floats(self, sides: [&[i64]; 2], out: &mut [i64]) -> Option<u8> {
        let float = |bits: i64| f64::from_bits(bits as u64);
        let finite = |result: f64| ((result + 0.0).to_bits() as i64, !result.is_finite());
        match self {
            Pair::Add => fill(sides, out, |one, other| finite(float(one) + float(other)))?,
            Pair::Subtract => fill(sides, out, |one, other| finite(float(one) - float(other)))?,
            Pair::Multiply => fill(sides, out, |one, other| finite(float(one) * float(other)))?,
            Pair::Divide => fill(sides, out, |one, other| finite(float(one) / float(other)))?,
            Pair::Remainder => return None,
            Pair::Compare(answers) => {
                return fill(sides, out, |one, other| answer(answers, float(one), float(other))).map(|()| tag::BOOL);
            }
        }
        Some(tag::FLOAT)
    }
}

#[inline(always)]
fn answer<T: PartialOrd>([less, equal, greater]: [bool; 3], one: T, other: T) -> (i64, bool) {
    (i64::from(less & (one < other) | equal & (one == other) | greater & (one > other)), false)
}

/// Applies an operator to the sides times their factors. It also says whether it has failed.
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
    let mut any_failed = false;
    for ((own, &left), &right) in out.iter_mut().zip(sides[0]).zip(sides[1]) {
        let (result, failed) = apply(left, right);
        (*own, any_failed) = (result, any_failed | failed);
    }
    (!any_failed).then_some(())
}
