//! Reads a field's text as a number, a truth value or a time, and writes times back.
//!
//! Spaces around a value are ignored. An error says what the text is not and what to do about it,
//! and never quotes it: callers put the field's name in front. `mark` is `[csv] decimal`.

use std::io::Write;

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;
use processor::{Field, RecordRef};

use super::decimal::{Decimal, MAX_SCALE, Rounding, power};

/// Why a value is refused, with the remedy.
pub type Refusal = &'static str;

/// One second, in microseconds.
pub const SECOND: i64 = 1_000_000;
/// One day, in microseconds.
pub const DAY: i64 = 86_400 * SECOND;

/// The numbers of 9 or 10 digits. As a time, they can only be Unix seconds.
pub const PLAIN_SECONDS: std::ops::Range<i64> = 100_000_000..10_000_000_000;

pub(super) const TOO_LONG: Refusal = "the number needs more than 38 digits; cast to double for an approximate one";
pub(super) const OUT_OF_RANGE: Refusal = "the time is outside the years 0 to 9999";
const NOT_A_TIME: Refusal =
    "not an RFC 3339 time, an ISO date or Unix seconds; give its layout to strptime, as in strptime(x, '%d/%m/%Y')";
const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

/// The value of 1 to 18 digits with nothing else: most numbers, and the only case that must be fast.
#[inline(always)]
pub fn digits(text: &[u8]) -> Option<i64> {
    let by_digit = |text: &[u8]| {
        text.iter().try_fold(0, |value, byte| byte.is_ascii_digit().then(|| value * 10 + i64::from(byte - b'0')))
    };
    match (text.split_last_chunk(), text.first_chunk().zip(text.last_chunk())) {
        (Some((head, &last)), _) if head.len() <= 10 => {
            Some(by_digit(head)? * 100_000_000 + eight_digits(u64::from_le_bytes(last) ^ ZEROS)?)
        }
        // Two loads that may overlap, as a loop over a length that varies is mispredicted.
        (None, Some((&first, &last))) => {
            let [first, last] = [first, last].map(|half| u64::from(u32::from_le_bytes(half) ^ ZEROS as u32));
            eight_digits(first << (64 - 8 * text.len()) | last << 32)
        }
        (None, None) if !text.is_empty() => by_digit(text),
        _ => None,
    }
}

/// [`number`] of a field that has up to 16 bytes, of digits and perhaps a minus and a mark. It has no
/// branch on how many digits there are.
#[inline(always)]
pub fn short_number(record: RecordRef, field: Field, mark: u8) -> Option<Decimal> {
    let (&padded, length) = record.padded(field)?;
    number_in(u128::from_le_bytes(padded), length, mark)
}

/// The same for the first `length` bytes of a word.
#[inline(always)]
fn number_in(word: u128, length: usize, mark: u8) -> Option<Decimal> {
    if let 1..=8 = length
        && let Some(whole) = eight_digits((word as u64 ^ ZEROS) << (64 - 8 * length))
    {
        return Some(whole.into());
    }
    let (negative, point) = (word as u8 == b'-', first_in_word(word, mark).min(length));
    let count = length - usize::from(point < length);
    if length > 16 || count <= usize::from(negative) {
        return None;
    }
    // The minus becomes a leading zero, and the fraction moves over the mark.
    let (word, fraction) =
        (word ^ (u128::from(negative) * u128::from(b'-' ^ b'0')), u128::MAX.unbounded_shl(8 * point as u32));
    let digits = ((word & !fraction | (word >> 8) & fraction) ^ (ONES * b'0' as u128)) << (128 - 8 * count);
    let units = eight_digits(digits as u64)? * 100_000_000 + eight_digits((digits >> 64) as u64)?;
    Decimal::new((if negative { -units } else { units }).into(), (count - point) as u8)
}

/// A one in each byte.
const ONES: u128 = u128::MAX / 255;

/// The place of a word's lowest byte with this value, or 16. It has no branch.
#[inline(always)]
pub fn first_in_word(word: u128, byte: u8) -> usize {
    let word = word ^ (ONES * u128::from(byte));
    (word.wrapping_sub(ONES) & !word & ONES << 7).trailing_zeros() as usize / 8
}

/// Eight times `0`.
const ZEROS: u64 = 0x3030_3030_3030_3030;

/// The number whose digits are a word's bytes, the lowest first, unless one is above 9.
#[inline(always)]
fn eight_digits(word: u64) -> Option<i64> {
    if (word | word.wrapping_add(0x0606_0606_0606_0606)) & 0xF0F0_F0F0_F0F0_F0F0 != 0 {
        return None;
    }
    let pairs = (word * 10 + (word >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    Some(((fours & 0xFFFF) * 10_000 + (fours >> 32)) as i64)
}

/// The Unix microseconds of 9 or 10 digits, which can only be Unix seconds.
#[inline(always)]
fn plain_seconds(text: &[u8]) -> Option<i64> {
    matches!(text.len(), 9 | 10).then(|| digits(text))?.map(|seconds| seconds * SECOND)
}

fn not_a_number(text: &[u8], mark: u8) -> Refusal {
    match mark {
        b'.' if text.contains(&b',') => {
            "not a number; set [csv] decimal = \",\" for a decimal comma, or remove thousands separators with replace(x, ',', '')"
        }
        b',' if text.contains(&b'.') => {
            "not a number under [csv] decimal = \",\"; remove thousands separators with replace(x, '.', '')"
        }
        _ => {
            "not a number; say what it is (x::text, x::timestamp), clean it with replace, or use try_cast(x AS decimal)"
        }
    }
}

/// An exact number: `-12`, `1.50`, `2e3`.
#[inline]
pub fn number(text: &[u8], mark: u8) -> Result<Decimal, Refusal> {
    match digits(text) {
        Some(whole) => Ok(whole.into()),
        None => long_number(text, mark).map_or_else(|| any_number(text.trim_ascii(), mark), Ok),
    }
}

/// One with up to 18 digits on each side of its mark, as floats are written.
fn long_number(text: &[u8], mark: u8) -> Option<Decimal> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (whole, fraction) =
        unsigned.split_at_checked(first_in_word(u128::from_le_bytes(*unsigned.first_chunk()?), mark))?;
    let fraction = fraction.strip_prefix(&[mark])?;
    let units = i128::from(digits(fraction)?) + i128::from(digits(whole)?) * power(fraction.len() as u8);
    Decimal::new(if unsigned.len() < text.len() { -units } else { units }, fraction.len() as u8)
}

fn any_number(text: &[u8], mark: u8) -> Result<Decimal, Refusal> {
    let wrong = || not_a_number(text, mark);
    let unsigned = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    let (mut units, mut count, mut point, mut exponent) = (0i128, 0i64, None, 0i32);
    for (at, &byte) in unsigned.iter().enumerate() {
        match byte {
            b'0'..=b'9' if units >= power(37) => return Err(TOO_LONG),
            b'0'..=b'9' => (units, count) = (units * 10 + i128::from(byte - b'0'), count + 1),
            b'e' | b'E' => {
                exponent = str::from_utf8(&unsigned[at + 1..]).ok().and_then(|n| n.parse().ok()).ok_or_else(wrong)?;
                break;
            }
            _ if byte == mark && point.is_none() => point = Some(count),
            _ => return Err(wrong()),
        }
    }
    if count == 0 {
        return Err(wrong());
    }
    let units = if text[0] == b'-' { -units } else { units };
    match count - point.unwrap_or(count) - i64::from(exponent) {
        scale @ -38..0 => units.checked_mul(power(-scale as u8)).and_then(|units| Decimal::new(units, 0)),
        scale if (0..=MAX_SCALE.into()).contains(&scale) => Decimal::new(units, scale as u8),
        _ => None,
    }
    .ok_or(TOO_LONG)
}

/// A whole number of 64 bits. `2.0` is one, `2.5` is not.
#[inline]
pub fn integer(text: &[u8], mark: u8) -> Result<i64, Refusal> {
    const NOT_WHOLE: Refusal = "not a whole number of 64 bits; round it with round(x), or use float or text";
    digits(text).map_or_else(|| any_number(text.trim_ascii(), mark)?.to_integer().ok_or(NOT_WHOLE), Ok)
}

/// A finite float.
pub fn float(text: &[u8], mark: u8) -> Result<f64, Refusal> {
    let parse = |text: &[u8]| str::from_utf8(text).ok()?.parse::<f64>().ok().filter(|float| float.is_finite());
    let text = text.trim_ascii();
    let parsed = match mark {
        b'.' => parse(text),
        _ if text.contains(&b'.') => None,
        _ => parse(&text.iter().map(|&b| if b == mark { b'.' } else { b }).collect::<smallvec::SmallVec<[u8; 32]>>()),
    };
    parsed.ok_or_else(|| not_a_number(text, mark))
}

/// `true`, `t`, `yes`, `y` or `1`, or their opposites, in any case.
pub fn boolean(text: &[u8]) -> Result<bool, Refusal> {
    let among = |words: [&str; 5]| words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text.trim_ascii()));
    if among(["true", "t", "yes", "y", "1"]) {
        Ok(true)
    } else if among(["false", "f", "no", "n", "0"]) {
        Ok(false)
    } else {
        Err("not true, false, yes, no, 1 or 0; compare it instead, as in x = 'on'")
    }
}

/// The UTC day of anything that [`timestamp`] reads, in days since 1970.
pub fn date(text: &[u8]) -> Result<i32, Refusal> {
    let micros = timestamp(text)?;
    // As Unix seconds, 2024, 202401, 15012024 and a spreadsheet's 45306 would all be days of 1970.
    if matches!(text.trim_ascii().len(), 4..=8) && digits(text.trim_ascii()).is_some() {
        return Err("could be a year, a packed date or a count of days; say which with strptime, \
                    DATE '1899-12-30' + x for a spreadsheet's, or to_timestamp(x) for Unix seconds");
    }
    Ok(micros.div_euclid(DAY) as i32)
}

/// An RFC 3339 time, an ISO date or Unix seconds, in Unix microseconds. No offset means UTC.
#[inline]
pub fn timestamp(text: &[u8]) -> Result<i64, Refusal> {
    Clock::default().read(text).map_or_else(|| any_timestamp(text.trim_ascii()), Ok)
}

/// Reads the usual spellings of a time: whole Unix seconds, and `2024-02-29T10:00:00.5+01:00` with
/// or without its fraction and offset.
#[derive(Clone, Default)]
pub struct Clock {
    /// The digits of the last date, which the next mostly shares, and its Unix seconds.
    last: Option<([u8; 8], i64)>,
}

impl Clock {
    /// In Unix microseconds.
    #[inline(always)]
    pub fn read(&mut self, text: &[u8]) -> Option<i64> {
        let &[a, b, c, d, b'-', e, f, b'-', g, h, b'T' | b' ', i, j, b':', k, l, b':', m, n, ref rest @ ..] = text
        else {
            return plain_seconds(text);
        };
        let seconds = self.midnight([a, b, c, d, e, f, g, h])? + minutes([i, j], [k, l])? * 60 + pair([m, n], 60)?;
        let (fraction, offset) = match *rest {
            [] | [b'Z'] => return Some(seconds * SECOND),
            [ref fraction @ .., sign @ (b'+' | b'-'), a, b, b':', c, d] => {
                (fraction, minutes([a, b], [c, d])? * if sign == b'-' { -60 } else { 60 })
            }
            [ref fraction @ .., b'Z'] | ref fraction => (fraction, 0),
        };
        let nanos = match fraction {
            [] => 0,
            [b'.', own @ ..] if own.len() <= 9 => digits(own)? * power(9 - own.len() as u8) as i64,
            _ => return None,
        };
        in_range((seconds - offset) * SECOND + nanos / 1000).ok()
    }

    #[inline(always)]
    fn midnight(&mut self, digits: [u8; 8]) -> Option<i64> {
        if let Some((_, midnight)) = self.last.filter(|(last, _)| *last == digits) {
            return Some(midnight);
        }
        let day = eight_digits(u64::from_le_bytes(digits) ^ ZEROS)?;
        let date = civil::Date::new((day / 10_000) as i16, (day / 100 % 100) as i8, (day % 100) as i8).ok()?;
        Some(self.last.insert((digits, date.duration_since(EPOCH.date()).as_secs())).1)
    }
}

/// The number of two digits, if it is below `limit`.
#[inline(always)]
fn pair(digits: [u8; 2], limit: i64) -> Option<i64> {
    let [tens, ones] = digits.map(|digit| i64::from(digit.wrapping_sub(b'0')));
    Some(tens * 10 + ones).filter(|&number| ones < 10 && number < limit)
}

#[inline(always)]
fn minutes(hour: [u8; 2], minute: [u8; 2]) -> Option<i64> {
    Some(pair(hour, 24)? * 60 + pair(minute, 60)?)
}

fn any_timestamp(text: &[u8]) -> Result<i64, Refusal> {
    if text.get(4) != Some(&b'-') {
        match any_number(text, b'.') {
            Ok(seconds) => return unix_seconds(seconds),
            _ if !text.contains(&b'T') => return Err(NOT_A_TIME),
            _ => {}
        }
    }
    let pieces = Pieces::parse(text.strip_suffix(b" UTC").unwrap_or(text)).map_err(|_| NOT_A_TIME)?;
    let offset = match pieces.to_numeric_offset() {
        None if pieces.time_zone_annotation().is_some() => return Err(NOT_A_TIME),
        offset => offset.map_or(0, |offset| i64::from(offset.seconds())),
    };
    in_range(micros(pieces.date().to_datetime(pieces.time().unwrap_or_default())) - offset * SECOND)
}

/// Unix seconds, unless the number is more likely something else.
pub(super) fn unix_seconds(seconds: Decimal) -> Result<i64, Refusal> {
    let whole = seconds.split().0;
    if whole.abs() >= power(11) {
        return Err("too large for Unix seconds; use epoch_ms(x) for milliseconds, or strptime for packed digits");
    }
    if matches!((whole / 10_000, whole / 100 % 100, whole % 100), (1900..2200, 1..=12, 1..=31)) {
        return Err("could be a date or Unix seconds; say which with strptime(x, '%Y%m%d') or to_timestamp(x)");
    }
    scaled(seconds, SECOND).and_then(in_range)
}

/// A count of units, each of `unit` microseconds, in whole microseconds.
pub(super) fn scaled(count: Decimal, unit: i64) -> Result<i64, Refusal> {
    let micros = || count.times(unit.into())?.rounded(0, Rounding::Down)?.to_integer();
    micros().ok_or(OUT_OF_RANGE)
}

/// Refuses a time that RFC 3339 cannot show.
pub(super) fn in_range(micros: i64) -> Result<i64, Refusal> {
    if (-719_528 * DAY..2_932_897 * DAY).contains(&micros) { Ok(micros) } else { Err(OUT_OF_RANGE) }
}

/// The UTC calendar time. `jiff::Timestamp` is avoided: it ends before 9999-12-31, a common "never".
pub(super) fn calendar(micros: i64) -> DateTime {
    EPOCH.saturating_add(SignedDuration::from_micros(micros))
}

/// Undoes [`calendar`].
pub(super) fn micros(time: DateTime) -> i64 {
    let elapsed = time.duration_since(EPOCH);
    elapsed.as_secs() * SECOND + i64::from(elapsed.subsec_nanos().div_euclid(1000))
}

/// Appends an ISO date.
pub fn write_date(days: i32, out: &mut Vec<u8>) {
    write!(out, "{}", calendar(i64::from(days) * DAY).date()).expect("a Vec takes any write");
}

/// Appends an RFC 3339 time in UTC.
pub fn write_timestamp(micros: i64, out: &mut Vec<u8>) {
    write!(out, "{}Z", calendar(micros)).expect("a Vec takes any write");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_right_or_refused() {
        for (text, whole) in [("010", 10), (" -7 ", -7), ("+2.0", 2), ("1.5e3", 1500), ("5.", 5)] {
            assert_eq!(integer(text.as_bytes(), b'.'), Ok(whole));
            assert_eq!(float(text.as_bytes(), b'.'), Ok(whole as f64));
        }
        for text in ["", "-", ".", "e3", "1e", "1.2.3", "0x10", "1 000", "$5", "nan", "inf", "1e999", "--1"] {
            assert!(number(text.as_bytes(), b'.').is_err() && float(text.as_bytes(), b'.').is_err(), "{text}");
        }
        assert!(integer(b"2.5", b'.').is_err() && integer(b"9223372036854775808", b'.').is_err());
        assert_eq!(integer(b"-9223372036854775808", b'.'), Ok(i64::MIN));
    }

    #[test]
    fn digits_of_any_length_are_read_or_refused_at_any_place() {
        for length in 1..=18 {
            let text = &"987650432198765043"[..length];
            assert_eq!(digits(text.as_bytes()), text.parse().ok());
            for (at, byte) in (0..length).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
                let mut changed = text.as_bytes().to_vec();
                changed[at] = byte;
                assert_eq!(digits(&changed).is_some(), byte.is_ascii_digit());
            }
        }
        assert_eq!([digits(b""), digits(&[b'1'; 19])], [None; 2]);
    }

    #[test]
    fn the_decimal_mark_is_never_guessed() {
        assert_eq!(float(b"1,5", b','), Ok(1.5));
        assert_eq!(number(b"1,5", b','), number(b"1.5", b'.'));
        for (text, mark) in [(b"1,234", b'.'), (b"1.234", b',')] {
            assert!(number(text, mark).unwrap_err().contains("[csv] decimal"));
            assert!(float(text, mark).unwrap_err().contains("[csv] decimal"));
        }
    }

    #[test]
    fn times_are_converted_to_utc() {
        for (text, shown) in [
            ("1700000000", "2023-11-14T22:13:20Z"),
            ("1700000000.25", "2023-11-14T22:13:20.25Z"),
            ("-1", "1969-12-31T23:59:59Z"),
            ("2024-02-29", "2024-02-29T00:00:00Z"),
            ("2024-03-01 00:30", "2024-03-01T00:30:00Z"),
            ("2024-03-01T00:30:00+02:00", "2024-02-29T22:30:00Z"),
            ("2024-03-01 00:30:00.1234567 UTC", "2024-03-01T00:30:00.123456Z"),
            ("20240301T003000Z", "2024-03-01T00:30:00Z"),
            ("9999-12-31T23:59:59Z", "9999-12-31T23:59:59Z"),
            ("0000-01-01", "0000-01-01T00:00:00Z"),
        ] {
            let mut out = Vec::new();
            write_timestamp(timestamp(text.as_bytes()).expect(text), &mut out);
            assert_eq!(out, shown.as_bytes(), "{text}");
        }
        assert_eq!(date(b"1969-12-31T23:00:00Z"), Ok(-1));
    }

    #[test]
    fn other_spellings_of_times_name_the_function_to_use() {
        for (text, remedy) in [
            ("01/02/2024", "strptime"),
            ("01-02-24", "strptime"),
            ("15.01.2024", "strptime"),
            ("2023-02-29", "strptime"),
            ("2024-01-15T10:00[Europe/Paris]", "strptime"),
            ("20240115", "%Y%m%d"),
            ("202401151030", "strptime"),
            ("1700000000000", "epoch_ms"),
        ] {
            assert!(timestamp(text.as_bytes()).expect_err(text).contains(remedy), "{text}");
        }
        for text in ["2024", "45306", "202401", "15012024"] {
            assert!(date(text.as_bytes()).expect_err(text).contains("strptime"), "{text}");
        }
    }

    #[test]
    fn the_quick_readers_agree_with_the_thorough_ones() {
        let (mut random, mut clock, mut quick) = (fastrand::Rng::with_seed(4), Clock::default(), [0, 0]);
        for _ in 0..50_000 {
            let mut word =
                [0; 16].map(|_| *random.choice(b"01234567890123456789012345678901234567899..,-+e :").unwrap());
            word[0] = if random.u8(..4) == 0 { b'-' } else { word[0] };
            let (length, mark) = (random.usize(..=16), *random.choice(b".,").unwrap());
            if let Some(found) = number_in(u128::from_le_bytes(word), length, mark) {
                assert_eq!(Ok(found), any_number(&word[..length], mark), "{}", word[..length].escape_ascii());
                quick[0] += usize::from(found.scale() > 0);
            }

            let day = random.choice(["0000-01-01T00", "1969-12-31 23", "2024-02-29T12", "9999-12-31T23"]).unwrap();
            let fraction = &".1234567891"[..random.usize(..12)];
            let zone = random.choice(["", "Z", "+01:00", "-09:30", "+24:00", "+01"]).unwrap();
            let mut time = format!("{day}:59:07{fraction}{zone}").into_bytes();
            let at = random.usize(..2 * time.len());
            time.get_mut(at).into_iter().for_each(|byte| *byte = *random.choice(b"0369:.-Z /").unwrap());
            if let Some(found) = clock.read(&time) {
                assert_eq!(Ok(found), any_timestamp(&time), "{}", time.escape_ascii());
                quick[1] += 1;
            }
        }
        assert!(quick[0] > 1000 && quick[1] > 5000, "{quick:?}");
    }
}
