//! Writes values so that their bytes sort as they do, and equal values have equal bytes.
//!
//! Groups, ranks and `OrderBy` are then all compared by `memcmp`, in memory and on disk.

use crate::components::expression::convert::first_in_word;
use crate::components::expression::decimal::{Decimal, MAX_SCALE, power};
use crate::components::expression::syntax::Direction;
use crate::components::expression::{Type, Value, Vector, tag};

const NULL_FIRST: u8 = 0;
const PRESENT: u8 = 1;
const NULL_LAST: u8 = 2;
const SIGN: u64 = 1 << 63;

/// [`write`] for the first `length` bytes as text, with no branch on that. Returns whether it did,
/// which is if they are some, fit, and need no escape.
#[inline(always)]
pub fn write_short(padded: &[u8; 32], length: usize, out: &mut Vec<u8>) -> bool {
    let half = |at: usize| u128::from_le_bytes(padded.as_chunks().0[at]);
    let free = |at| first_in_word(half(at), 0) >= length.saturating_sub(16 * at).min(16);
    if !(1..=32).contains(&length) || !free(0) || length > 16 && !free(1) {
        return false;
    }
    let start = out.len();
    out.extend_from_slice(&[PRESENT; 35]);
    let own = &mut out[start..start + 35];
    own[1..33].copy_from_slice(padded);
    own[1 + length..3 + length].fill(0);
    out.truncate(start + length + 3);
    true
}

fn write_text(text: &[u8], out: &mut Vec<u8>) {
    out.push(PRESENT);
    if text.iter().all(|&byte| byte != 0) {
        out.extend_from_slice(text);
    } else {
        text.iter().for_each(|&byte| out.extend_from_slice(&[byte, 1][..1 + usize::from(byte == 0)]));
    }
    out.extend_from_slice(&[0, 0]);
}

/// Appends a value in ascending order, with NULL last.
pub fn write(value: &Value, out: &mut Vec<u8>) {
    match *value {
        Value::Text(text) => return write_text(text, out),
        Value::Null => return out.push(NULL_LAST),
        _ => out.push(PRESENT),
    }
    match *value {
        Value::Number(number) => {
            let (whole, fraction) = number.split();
            write_integer(whole, out);
            write_integer(fraction, out);
        }
        Value::Float(float) => out.extend_from_slice(&time(flip(float.to_bits() as i64))),
        Value::Bool(truth) => out.push(truth.into()),
        Value::Date(days) => write_integer(days.into(), out),
        Value::Timestamp(micros) => out.extend_from_slice(&time(micros)),
        _ => unreachable!("the compiler lets no interval or list be ordered"),
    }
}

/// Appends a `By` value. Empty text and NULL are both written as an empty field, so they make one group.
#[inline]
pub fn write_by(value: Value, out: &mut Vec<u8>) {
    write(&if let Value::Text([]) = value { Value::Null } else { value }, out);
}

/// Appends a value in either order.
pub fn write_directed(value: &Value, direction: Direction, out: &mut Vec<u8>) {
    let start = out.len();
    write(value, out);
    if value.is_null() && direction.nulls_first {
        out[start] = NULL_FIRST;
    } else if direction.descending {
        out[start + 1..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

/// Whether what [`write_directed`] would append for one of some values is sure to be above the start of `best`.
/// It looks at a few bytes, and writes none.
#[inline(always)]
pub fn is_surely_above(values: &Vector, at: usize, direction: Direction, best: &[u8]) -> bool {
    // The bytes after `PRESENT`, the first at the top, and how many are known.
    let (bytes, known) = match (values.items.units[at], values.items.scales[at]) {
        (micros, tag::TIMESTAMP) => (u64::from_be_bytes(time(micros)), 8),
        (bits, tag::FLOAT) => (u64::from_be_bytes(time(flip(bits))), 8),
        (units @ 0.., scale @ ..=18) => {
            let whole = if scale == 0 { units } else { units / power(scale) as i64 } as u64;
            let length = 8 - whole.leading_zeros() / 8;
            (u64::from(0x80 + length) << 56 | whole.unbounded_shl(64 - 8 * length) >> 8, 1 + length as usize)
        }
        _ => {
            let Some((padded, length)) = values.padded(at) else { return false };
            let word = u128::from_le_bytes(padded.as_chunks().0[0]);
            ((word as u64).swap_bytes(), length.min(first_in_word(word, 0)))
        }
    };
    let Some(&[PRESENT, ref theirs @ ..]) = best.first_chunk::<9>() else { return false };
    let mask = !u64::MAX.unbounded_shr(8 * known.min(8) as u32);
    (if direction.descending { !bytes } else { bytes }) & mask > u64::from_be_bytes(*theirs) & mask
}

/// Takes a value that [`write`] wrote off the front of `key`. Text goes to `buffer`.
pub fn read<'a>(kind: Type, key: &mut &[u8], buffer: &'a mut Vec<u8>) -> Value<'a> {
    if take(key, 1) != [PRESENT] {
        return Value::Null;
    }
    match kind {
        Type::Number => {
            let (whole, fraction) = (read_integer(key), read_integer(key));
            let number = Decimal::join(whole, fraction, if fraction == 0 { 0 } else { MAX_SCALE });
            Value::Number(number.expect("it was a decimal").trimmed())
        }
        Type::Float => Value::Float(f64::from_bits(flip(read_time(take(key, 8))) as u64)),
        Type::Bool => Value::Bool(take(key, 1) == [1]),
        Type::Date => Value::Date(read_integer(key) as i32),
        Type::Timestamp => Value::Timestamp(read_time(take(key, 8))),
        _ => {
            buffer.clear();
            loop {
                buffer.extend_from_slice(take(key, key.iter().take_while(|&&byte| byte != 0).count()));
                if take(key, 2) == [0, 0] {
                    return Value::Text(buffer);
                }
                buffer.push(0);
            }
        }
    }
}

/// The same for text that has needed no escape. Any other value stays.
#[inline(always)]
pub fn read_plain_text<'a>(kind: Type, key: &mut &'a [u8]) -> Option<&'a [u8]> {
    let onwards = key.strip_prefix(&[PRESENT]).filter(|_| kind.is_text())?;
    let (text, rest) = onwards.split_at(onwards.iter().position(|&byte| byte == 0)?);
    *key = rest.strip_prefix(&[0, 0])?;
    Some(text)
}

/// A time as eight ordered bytes.
#[inline]
pub fn time(micros: i64) -> [u8; 8] {
    (micros as u64 ^ SIGN).to_be_bytes()
}

/// The time that `key` starts with.
#[inline]
pub fn read_time(key: &[u8]) -> i64 {
    (u64::from_be_bytes(*key.first_chunk().expect("the key starts with a time")) ^ SIGN) as i64
}

/// Makes a float's bits sort as an integer. It is its own inverse.
pub fn flip(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// Appends the sign and length in one byte, then the significant bytes.
pub fn write_integer(integer: i128, out: &mut Vec<u8>) {
    let length = 16 - (if integer < 0 { integer.leading_ones() } else { integer.leading_zeros() } / 8) as u8;
    out.push(if integer < 0 { 0x7F - length } else { 0x80 + length });
    // A copy of a fixed size, cut back, is cheaper than a call to copy the right one.
    out.extend_from_slice(&integer.unbounded_shl(u32::from(16 - length) * 8).to_be_bytes());
    out.truncate(out.len() - usize::from(16 - length));
}

/// Takes what [`write_integer`] wrote off the front of `key`.
#[inline]
pub fn read_integer(key: &mut &[u8]) -> i128 {
    let head = take(key, 1)[0];
    let (sign, length) = if head < 0x80 { (-1, 0x7F - head) } else { (0, head - 0x80) };
    take(key, length.into()).iter().fold(sign, |integer, &byte| integer << 8 | i128::from(byte))
}

fn take<'a>(key: &mut &'a [u8], length: usize) -> &'a [u8] {
    key.split_off(..length).expect("the key holds a value of this type")
}

/// Appends a payload that rides behind a key and takes no part in its order, unless keys are equal.
pub fn attach<T>(key: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = key.len() as u32;
    let result = write(key);
    key.extend_from_slice(&start.to_le_bytes());
    result
}

/// What [`attach`] appended.
pub fn attached(key: &[u8]) -> &[u8] {
    let (rest, start) = key.split_last_chunk().expect("the key has a payload");
    &rest[u32::from_le_bytes(*start) as usize..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_sort_as_values_do_and_read_back() {
        let (mut random, mut told) = (fastrand::Rng::with_seed(2), 0);
        let texts: Vec<Vec<u8>> =
            (0..99).map(|n| (0..n % 11).map(|_| [0, 1, 1, 1, 128, 255][random.usize(..6)]).collect()).collect();
        for kind in [Type::Text, Type::Number, Type::Float, Type::Date, Type::Timestamp] {
            for _ in 0..2000 {
                let [left, right] = [(); 2].map(|()| {
                    let limit = power(random.u8(1..=38));
                    let number = Decimal::new(random.i128(1 - limit..limit), random.u8(..=MAX_SCALE)).unwrap();
                    match kind {
                        Type::Text => Value::Text(&texts[random.usize(..99)]),
                        Type::Number => Value::Number(number.trimmed()),
                        Type::Float => Value::Float(number.to_float()),
                        Type::Date => Value::Date(random.i32(-70_000..70_000)),
                        _ => Value::Timestamp(random.i64(..)),
                    }
                });
                let bytes = |value, descending| {
                    let mut out = Vec::new();
                    write_directed(value, Direction { descending, nulls_first: false }, &mut out);
                    out
                };
                assert_eq!(Some(bytes(&left, false).cmp(&bytes(&right, false))), left.compare(&right));
                assert_eq!(Some(bytes(&left, true).cmp(&bytes(&right, true))), right.compare(&left));
                assert!(bytes(&left, true) < bytes(&Value::Null, true));
                let mut values = Vector::default();
                values.reset(2);
                values.set(0, left);
                values.set(1, Value::Text(&[7; 32]));
                for (descending, other) in [(false, &right), (true, &right), (false, &left), (true, &left)] {
                    let best = [bytes(other, descending), vec![0; 8]].concat();
                    let sure = is_surely_above(&values, 0, Direction { descending, nulls_first: false }, &best);
                    assert!(!sure || bytes(&left, descending) > bytes(other, descending), "{left:?} {other:?}");
                    told += usize::from(sure);
                }
                assert_eq!(read(kind, &mut &bytes(&left, false)[..], &mut Vec::new()), left);
            }
        }
        assert!(told > 5000, "{told}");
    }
}
