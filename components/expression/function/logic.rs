//! Tests and choices. Those outside the table take arguments of any one type.

use std::cmp::Ordering;

use super::super::Type::Bool;
use super::{Function, Outcome, Value, plain};

pub const ALL: &[Function] = &[
    plain("NOT", &[Bool], Bool, |args, _| Ok(Value::Bool(!args[0].boolean()))),
    plain("IS TRUE", &[Bool], Bool, |args, _| Ok(Value::Bool(args[0].is_true()))).taking_nulls(),
    plain("IS FALSE", &[Bool], Bool, |args, _| Ok(Value::Bool(args[0] == Value::Bool(false)))).taking_nulls(),
];

fn equal(left: &Value, right: &Value) -> bool {
    left.compare(right) == Some(Ordering::Equal)
}

pub fn is_null<'a>(args: &[Value<'a>], _: &'a mut Vec<u8>) -> Outcome<'a> {
    Ok(Value::Bool(args[0].is_null()))
}

pub fn is_distinct<'a>(args: &[Value<'a>], _: &'a mut Vec<u8>) -> Outcome<'a> {
    Ok(Value::Bool(!(equal(&args[0], &args[1]) || args.iter().all(Value::is_null))))
}

pub fn between<'a>(args: &[Value<'a>], _: &'a mut Vec<u8>) -> Outcome<'a> {
    Ok(match (args[0].compare(&args[1]), args[0].compare(&args[2])) {
        (Some(Ordering::Less), _) | (_, Some(Ordering::Greater)) => Value::Bool(false),
        (Some(_), Some(_)) => Value::Bool(true),
        _ => Value::Null,
    })
}

pub fn among<'a>(args: &[Value<'a>], _: &'a mut Vec<u8>) -> Outcome<'a> {
    let found = args[1..].iter().any(|item| equal(item, &args[0]));
    Ok(if !found && args.iter().any(Value::is_null) { Value::Null } else { Value::Bool(found) })
}

pub fn nullif<'a>(args: &[Value<'a>], _: &'a mut Vec<u8>) -> Outcome<'a> {
    Ok(if equal(&args[0], &args[1]) { Value::Null } else { args[0] })
}

pub fn greatest<'a>(args: &[Value<'a>], _: &'a mut Vec<u8>) -> Outcome<'a> {
    Ok(extreme(args, Ordering::Greater))
}

pub fn least<'a>(args: &[Value<'a>], _: &'a mut Vec<u8>) -> Outcome<'a> {
    Ok(extreme(args, Ordering::Less))
}

fn extreme<'a>(args: &[Value<'a>], side: Ordering) -> Value<'a> {
    args.iter()
        .fold(Value::Null, |best, next| if best.is_null() || next.compare(&best) == Some(side) { *next } else { best })
}
