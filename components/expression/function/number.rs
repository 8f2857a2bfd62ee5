//! Arithmetic: exact where every operand is, else in floats.

use super::super::Type::{Float, Number};
use super::super::convert::{Refusal, TOO_LONG};
use super::super::decimal::{Decimal, Rounding};
use super::{Function, Outcome, Value, plain};

const BY_ZERO: Refusal = "division by zero; divide by nullif(x, 0) to get NULL instead";

pub const ALL: &[Function] = &[
    plain("+", &[Number, Number], Number, |args, _| exact(args[0].number().plus(args[1].number()))),
    plain("+", &[Float, Float], Float, |args, _| Value::finite(args[0].float() + args[1].float())),
    plain("+", &[Number], Number, |args, _| Ok(args[0])),
    plain("+", &[Float], Float, |args, _| Ok(args[0])),
    plain("-", &[Number, Number], Number, |args, _| exact(args[0].number().plus(args[1].number().negated()))),
    plain("-", &[Float, Float], Float, |args, _| Value::finite(args[0].float() - args[1].float())),
    plain("-", &[Number], Number, |args, _| Ok(Value::Number(args[0].number().negated()))),
    plain("-", &[Float], Float, |args, _| Value::finite(-args[0].float())),
    plain("*", &[Number, Number], Number, |args, _| exact(args[0].number().times(args[1].number()))),
    plain("*", &[Float, Float], Float, |args, _| Value::finite(args[0].float() * args[1].float())),
    plain("/", &[Float, Float], Float, |args, _| Value::finite(args[0].float() / divisor(args)?)),
    plain("//", &[Number, Number], Number, |args, _| Ok(Value::Number(divide(args)?.0))),
    plain("//", &[Float, Float], Float, |args, _| Value::finite((args[0].float() / divisor(args)?).trunc())),
    plain("%, mod", &[Number, Number], Number, |args, _| Ok(Value::Number(divide(args)?.1))),
    plain("%, mod", &[Float, Float], Float, |args, _| Value::finite(args[0].float() % divisor(args)?)),
    plain("abs", &[Number], Number, |args, _| {
        exact(Decimal::new(args[0].number().units().abs(), args[0].number().scale()))
    }),
    plain("abs", &[Float], Float, |args, _| Value::finite(args[0].float().abs())),
    plain("sign", &[Float], Number, |args, _| {
        Ok(args[0].float().partial_cmp(&0.0).map_or(0, |side| side as i64).into())
    }),
    plain("round", &[Number, Number], Number, |args, _| round(args, Rounding::Nearest)).optional(1),
    plain("round", &[Float, Number], Float, |args, _| round_float(args, f64::round)).optional(1),
    plain("trunc", &[Number, Number], Number, |args, _| round(args, Rounding::TowardZero)).optional(1),
    plain("trunc", &[Float, Number], Float, |args, _| round_float(args, f64::trunc)).optional(1),
    plain("floor", &[Number], Number, |args, _| round(args, Rounding::Down)),
    plain("floor", &[Float], Float, |args, _| Value::finite(args[0].float().floor())),
    plain("ceil, ceiling", &[Number], Number, |args, _| round(args, Rounding::Up)),
    plain("ceil, ceiling", &[Float], Float, |args, _| Value::finite(args[0].float().ceil())),
    plain("pow, power", &[Float, Float], Float, |args, _| Value::finite(args[0].float().powf(args[1].float()))),
    plain("sqrt", &[Float], Float, |args, _| Value::finite(args[0].float().sqrt())),
    plain("exp", &[Float], Float, |args, _| Value::finite(args[0].float().exp())),
    plain("ln", &[Float], Float, |args, _| Value::finite(args[0].float().ln())),
    plain("log2", &[Float], Float, |args, _| Value::finite(args[0].float().log2())),
    plain("log10, log", &[Float], Float, |args, _| Value::finite(args[0].float().log10())),
];

fn exact<'a>(number: Option<Decimal>) -> Outcome<'a> {
    number.map(Value::Number).ok_or(TOO_LONG)
}

fn divisor(args: &[Value]) -> Result<f64, Refusal> {
    Some(args[1].float()).filter(|by| *by != 0.0).ok_or(BY_ZERO)
}

fn divide(args: &[Value]) -> Result<(Decimal, Decimal), Refusal> {
    let by = args[1].number();
    args[0].number().divided(by).ok_or(if by.units() == 0 { BY_ZERO } else { TOO_LONG })
}

fn digits(args: &[Value]) -> Result<i64, Refusal> {
    args.get(1).map_or(Ok(0), Value::integer)
}

fn round<'a>(args: &[Value], rounding: Rounding) -> Outcome<'a> {
    exact(args[0].number().rounded(digits(args)?, rounding))
}

fn round_float<'a>(args: &[Value], round: fn(f64) -> f64) -> Outcome<'a> {
    let (float, digits) = (args[0].float(), digits(args)?.clamp(-308, 308) as i32);
    let unit = 10f64.powi(digits.abs());
    let rounded = if digits < 0 { round(float / unit) * unit } else { round(float * unit) / unit };
    // Scaling overflows only for a float that has no such digits to drop.
    Value::finite(if rounded.is_finite() || digits < 0 { rounded } else { float })
}
