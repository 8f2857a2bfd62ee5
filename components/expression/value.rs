//! Values, their types, and the casts between them.

use std::cmp::Ordering;
use std::fmt;
use std::io::Write;

use super::convert::{self, DAY, Refusal, TOO_LONG};
use super::decimal::{Decimal, Rounding, power};
use super::function::time;

/// What an expression gives, NULL aside. It is known before any record is read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Type {
    /// Nothing but NULL.
    #[default]
    Null,
    /// Text that nobody has said is text, so it is ordered as a number.
    Field,
    Text,
    Number,
    Float,
    Bool,
    Date,
    Timestamp,
    Interval,
    List,
}

impl Type {
    /// Whether its values are [`Value::Text`].
    pub fn is_text(self) -> bool {
        matches!(self, Type::Field | Type::Text)
    }

    /// Whether it converts without a cast.
    pub(super) fn fits(self, wanted: Type) -> bool {
        use Type::*;
        match (self, wanted) {
            (Null | Field | Text, _) | (Number, Float) | (Date, Timestamp) => true,
            (_, Text) => !matches!(self, Interval | List),
            _ => self == wanted,
        }
    }

    /// Whether it converts with one.
    pub(super) fn casts_to(self, wanted: Type) -> bool {
        use Type::*;
        self.fits(wanted)
            || matches!((self, wanted), (Number | Float | Bool, Number | Float | Bool))
            || matches!((self, wanted), (Number | Float | Timestamp, Timestamp | Date))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Type::Null => "NULL",
            Type::Field | Type::Text => "text",
            Type::Number => "number",
            Type::Float => "double",
            Type::Bool => "boolean",
            Type::Date => "date",
            Type::Timestamp => "timestamp",
            Type::Interval => "interval",
            Type::List => "list",
        })
    }
}

/// What a cast names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Plain(Type),
    /// An integer or a `decimal(digits, scale)`.
    Rounded {
        digits: u8,
        scale: u8,
    },
}

impl Target {
    pub(super) fn kind(self) -> Type {
        match self {
            Target::Plain(kind) => kind,
            Target::Rounded { .. } => Type::Number,
        }
    }
}

/// One value. Text and lists are borrowed from the record or from the expression that made them.
#[derive(Clone, Copy, Debug, PartialEq)]
// Around a narrower tag it is moved in overlapping pieces, and each such load waits for its stores.
#[repr(u64)]
pub enum Value<'a> {
    Null,
    Text(&'a [u8]),
    Number(Decimal),
    /// Always finite.
    Float(f64),
    Bool(bool),
    /// Days since 1970.
    Date(i32),
    /// Unix microseconds.
    Timestamp(i64),
    /// Months, then microseconds.
    Interval(i32, i64),
    /// Texts, as [`list`](super::list) packs them.
    List(&'a [u8]),
}

impl From<i64> for Value<'_> {
    #[inline]
    fn from(whole: i64) -> Self {
        Value::Number(whole.into())
    }
}

fn write_float(float: f64, mark: u8, out: &mut Vec<u8>) {
    let start = out.len();
    write!(out, "{float:?}").expect("a Vec takes any write");
    out[start..].iter_mut().filter(|byte| **byte == b'.').for_each(|point| *point = mark);
}

macro_rules! accessors {
    ($($name:ident: $variant:ident -> $inner:ty;)*) => {$(
        /// The content of a value whose type the compiler has settled.
        #[inline]
        pub fn $name(&self) -> $inner {
            match *self {
                Value::$variant(inner) => inner,
                _ => unreachable!(concat!("the value was compiled as ", stringify!($name))),
            }
        }
    )*};
}

impl<'a> Value<'a> {
    accessors! {
        text: Text -> &'a [u8];
        number: Number -> Decimal;
        float: Float -> f64;
        boolean: Bool -> bool;
        date: Date -> i32;
        timestamp: Timestamp -> i64;
        list: List -> &'a [u8];
    }

    /// A number that is used as a count or a position.
    pub(super) fn integer(&self) -> Result<i64, Refusal> {
        self.number().to_integer().ok_or("a count or position is not a whole number of 64 bits; use round(x)")
    }

    /// A field's value: NULL if it is empty.
    #[inline]
    pub fn of_field(text: &'a [u8]) -> Value<'a> {
        if text.is_empty() { Value::Null } else { Value::Text(text) }
    }

    /// A float, unless it is infinite or not a number. Zero loses its sign.
    #[inline]
    pub fn finite(float: f64) -> Result<Value<'a>, Refusal> {
        if float.is_finite() { Ok(Value::Float(float + 0.0)) } else { Err("the result is too large or undefined") }
    }

    /// The same value, unless it is text or a list, which borrow their bytes.
    #[inline]
    pub fn unborrowed(self) -> Option<Value<'static>> {
        Some(match self {
            Value::Null => Value::Null,
            Value::Number(number) => Value::Number(number),
            Value::Float(float) => Value::Float(float),
            Value::Bool(truth) => Value::Bool(truth),
            Value::Date(days) => Value::Date(days),
            Value::Timestamp(micros) => Value::Timestamp(micros),
            Value::Interval(months, micros) => Value::Interval(months, micros),
            Value::Text(_) | Value::List(_) => return None,
        })
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        matches!(self, Value::Bool(true))
    }

    /// Orders two values of one type. `None` if either is NULL.
    #[inline(always)]
    pub fn compare(&self, other: &Value) -> Option<Ordering> {
        match (self, other) {
            (Value::Text(left), Value::Text(right)) => Some(left.cmp(right)),
            (Value::Number(left), Value::Number(right)) => Some(left.compare(*right)),
            (Value::Float(left), Value::Float(right)) => left.partial_cmp(right),
            (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
            (Value::Date(left), Value::Date(right)) => Some(left.cmp(right)),
            (Value::Timestamp(left), Value::Timestamp(right)) => Some(left.cmp(right)),
            (Value::Interval(..), Value::Interval(..)) => Some(time::length(self).cmp(&time::length(other))),
            _ => None,
        }
    }

    /// Appends the value as a field holds it, with `mark` before a number's fraction.
    #[inline(always)]
    pub fn write(&self, mark: u8, out: &mut Vec<u8>) {
        match *self {
            Value::Null => {}
            Value::Text(text) => out.extend_from_slice(text),
            Value::Number(number) => number.write(mark, out),
            Value::Float(float) => write_float(float, mark, out),
            Value::Bool(truth) => out.extend_from_slice(if truth { b"true" } else { b"false" }),
            Value::Date(days) => convert::write_date(days, out),
            Value::Timestamp(micros) => convert::write_timestamp(micros, out),
            Value::Interval(..) | Value::List(_) => unreachable!("the compiler lets neither become text"),
        }
    }

    /// Reads text as a value of a type that needs no buffer. It undoes [`Value::write`].
    #[inline(always)]
    pub fn read(text: &'a [u8], kind: Type, mark: u8) -> Result<Value<'a>, Refusal> {
        Ok(match kind {
            _ if text.is_empty() => Value::Null,
            Type::Number => Value::Number(convert::number(text, mark)?),
            Type::Timestamp => Value::Timestamp(convert::timestamp(text)?),
            Type::Float => Value::Float(convert::float(text, mark)? + 0.0),
            Type::Bool => Value::Bool(convert::boolean(text)?),
            Type::Date => Value::Date(convert::date(text)?),
            Type::Interval => time::read_interval(text)?,
            Type::Null | Type::Field | Type::Text | Type::List => Value::Text(text),
        })
    }

    /// Converts the value, where [`Type::casts_to`] allows it. `out` is an empty buffer.
    pub(super) fn cast(self, target: Target, mark: u8, out: &'a mut Vec<u8>) -> Result<Value<'a>, Refusal> {
        let kind = match target {
            Target::Plain(kind) => kind,
            Target::Rounded { digits, scale } => return self.rounded(digits, scale, mark, out),
        };
        Ok(match (self, kind) {
            (Value::Null, _) | (Value::Text(_), Type::Field | Type::Text) => self,
            (Value::Text(text), _) => return Value::read(text, kind, mark),
            (_, Type::Field | Type::Text) => {
                self.write(mark, out);
                Value::Text(out)
            }
            (Value::Number(number), Type::Float) => Value::Float(number.to_float()),
            (Value::Number(number), Type::Bool) => Value::Bool(number.units() != 0),
            (Value::Number(number), Type::Timestamp | Type::Date) => {
                return Value::Timestamp(convert::unix_seconds(number)?).cast(target, mark, out);
            }
            (Value::Float(float), Type::Number | Type::Bool | Type::Timestamp | Type::Date) => {
                return Value::Number(Decimal::from_float(float).ok_or(TOO_LONG)?).cast(target, mark, out);
            }
            (Value::Bool(truth), Type::Number | Type::Float) => {
                return Value::from(i64::from(truth)).cast(target, mark, out);
            }
            (Value::Date(days), Type::Timestamp) => Value::Timestamp(i64::from(days) * DAY),
            (Value::Timestamp(micros), Type::Date) => Value::Date(micros.div_euclid(DAY) as i32),
            _ => self,
        })
    }

    fn rounded(self, digits: u8, scale: u8, mark: u8, out: &'a mut Vec<u8>) -> Result<Value<'a>, Refusal> {
        let value = match self {
            Value::Float(float) if scale == 0 => Value::Float(float.round_ties_even()),
            other => other,
        };
        let Value::Number(number) = value.cast(Target::Plain(Type::Number), mark, out)? else {
            return Ok(Value::Null);
        };
        let number = number.rounded(scale.into(), Rounding::Nearest).and_then(|number| number.padded(scale));
        let fitting = number.filter(|number| number.units().abs() < power(digits));
        fitting.map(Value::Number).ok_or("the number has more digits than its decimal type; widen the type")
    }
}
