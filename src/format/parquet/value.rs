//! Single values of Parquet, as JSON.

use std::io::Write;

use anyhow::ensure;
use jiff::{SignedDuration, civil};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::data_type::Int96;
use parquet::schema::types::ColumnDescriptor;

use crate::Result;
use crate::format::JsonEncoder;
use crate::format::short_digits;
use crate::format::texts::{Cell, Kind, Texts};

const DAY: i64 = 86_400;
const EPOCH: civil::DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
/// 1970-01-01 as a Julian day.
const JULIAN_EPOCH: i64 = 2_440_588;

/// What a column's integers or bytes stand for.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Themselves,
    Unsigned,
    Decimal {
        scale: usize,
    },
    Date,
    /// These two count in units of which `per_second` make a second.
    Time {
        per_second: i64,
    },
    Timestamp {
        per_second: i64,
        utc: bool,
    },
    Uuid,
    HalfFloat,
    Interval,
}

macro_rules! put {
    ($out:expr, $($format:tt)*) => { write!($out, $($format)*).expect("a Vec takes any write") };
}

impl Meaning {
    pub fn of(column: &ColumnDescriptor) -> Result<Meaning> {
        use ConvertedType as Old;
        let per_second = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000,
            TimeUnit::MICROS => 1_000_000,
            TimeUnit::NANOS => 1_000_000_000,
        };
        // Where a column has the newer kind of annotation alone, the crate fills in the older.
        Ok(match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Time(time)), _) => Meaning::Time { per_second: per_second(&time.unit) },
            (Some(LogicalType::Timestamp(time)), _) => {
                Meaning::Timestamp { per_second: per_second(&time.unit), utc: time.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Uuid), _) => Meaning::Uuid,
            (Some(LogicalType::Float16), _) => Meaning::HalfFloat,
            (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64) => Meaning::Unsigned,
            (_, Old::DECIMAL) => {
                ensure!(column.type_precision() <= 38, "the column {} passes the limit of 38 digits", column.path());
                Meaning::Decimal { scale: column.type_scale() as usize }
            }
            (_, Old::DATE) => Meaning::Date,
            (_, Old::TIME_MILLIS) => Meaning::Time { per_second: 1_000 },
            (_, Old::TIME_MICROS) => Meaning::Time { per_second: 1_000_000 },
            (_, Old::TIMESTAMP_MILLIS) => Meaning::Timestamp { per_second: 1_000, utc: true },
            (_, Old::TIMESTAMP_MICROS) => Meaning::Timestamp { per_second: 1_000_000, utc: true },
            (_, Old::INTERVAL) => Meaning::Interval,
            _ => Meaning::Themselves,
        })
    }

    #[inline]
    pub fn widen(self, number: i32) -> i64 {
        if matches!(self, Meaning::Unsigned) { (number as u32).into() } else { number.into() }
    }

    /// [`Meaning::integer`] as a cell.
    #[inline(always)]
    pub fn store(self, number: i64, out: &mut Texts) -> Cell {
        match self {
            Meaning::Themselves if let Some((digits, length)) = short_digits(number) => {
                out.store_start(&digits, length, Kind::Bare)
            }
            Meaning::Themselves => out.store(itoa::Buffer::new().format(number).as_bytes(), Kind::Bare),
            _ => out.store_json(|text| self.integer(number, text)),
        }
    }

    #[inline]
    pub fn integer(self, number: i64, out: &mut Vec<u8>) {
        let duration = |per_second: i64| {
            SignedDuration::new(number / per_second, (number % per_second * (1_000_000_000 / per_second)) as i32)
        };
        match self {
            Meaning::Unsigned => out.extend_from_slice(itoa::Buffer::new().format(number as u64).as_bytes()),
            Meaning::Decimal { scale } => decimal(number.into(), scale, out),
            Meaning::Date => {
                calendar(SignedDuration::from_secs(number * DAY), out, |time, out| put!(out, "{}", time.date()))
            }
            Meaning::Time { per_second } if number == per_second * DAY => out.extend_from_slice(b"\"24:00:00\""),
            Meaning::Time { per_second } => {
                calendar(duration(per_second), out, |time, out| put!(out, "{}", time.time()))
            }
            Meaning::Timestamp { per_second, utc } => timestamp(duration(per_second), utc, out),
            _ => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        }
    }

    #[inline]
    pub fn bytes(self, bytes: &[u8], out: &mut Vec<u8>) {
        match (self, bytes) {
            (Meaning::Decimal { scale }, _) => decimal(big_endian(bytes), scale, out),
            (Meaning::Uuid, _) if let Ok(uuid) = uuid::Uuid::from_slice(bytes) => put!(out, "\"{uuid}\""),
            (Meaning::HalfFloat, &[low, high]) => float(half_float(u16::from_le_bytes([low, high])), out),
            (Meaning::Interval, _) if let (&[months, days, millis], []) = bytes.as_chunks() => {
                let [months, days, millis] = [months, days, millis].map(u32::from_le_bytes);
                put!(out, "\"P{months}M{days}DT{}.{:03}S\"", millis / 1000, millis % 1000);
            }
            _ => JsonEncoder::string(bytes, out).unwrap_or_else(|_| binary(bytes, out)),
        }
    }
}

/// The units of a decimal that is stored as bytes.
#[inline]
pub(super) fn big_endian(bytes: &[u8]) -> i128 {
    let sign = -i128::from(bytes.first().is_some_and(|&first| first >= 0x80));
    bytes.iter().fold(sign, |units, &byte| units << 8 | i128::from(byte))
}

/// The timestamps of Spark, Hive and Impala: nanoseconds of a Julian day.
pub(super) fn legacy_timestamp(value: &Int96, out: &mut Vec<u8>) {
    let [low, high, day] = [0, 1, 2].map(|word| value.data()[word]);
    let midnight = SignedDuration::from_secs((i64::from(day as i32) - JULIAN_EPOCH) * DAY);
    timestamp(midnight + SignedDuration::from_nanos(i64::from(high) << 32 | i64::from(low)), true, out);
}

/// JSON has no number for what is not finite, so that becomes a string.
pub(super) fn float<T: Copy + Into<f64> + serde::Serialize>(float: T, out: &mut Vec<u8>) {
    match float.into() {
        wide if wide.is_finite() => serde_json::to_writer(out, &float).expect("a Vec takes any write"),
        wide => put!(out, "\"{wide}\""),
    }
}

fn half_float(bits: u16) -> f32 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 31), f32::from(bits & 1023));
    let size = match exponent {
        0 => fraction * 2f32.powi(-24),
        31 if fraction == 0.0 => f32::INFINITY,
        31 => f32::NAN,
        _ => (fraction + 1024.0) * 2f32.powi(exponent - 25),
    };
    if bits >> 15 == 0 { size } else { -size }
}

fn decimal(units: i128, scale: usize, out: &mut Vec<u8>) {
    put!(out, "{}{:0digits$}", if units < 0 { "-" } else { "" }, units.unsigned_abs(), digits = scale + 1);
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
}

fn timestamp(since_epoch: SignedDuration, utc: bool, out: &mut Vec<u8>) {
    calendar(since_epoch, out, |time, out| put!(out, "{time}{}", if utc { "Z" } else { "" }));
}

/// Past the year 9999, the text keeps the value and cannot be mistaken for another time.
fn calendar(since_epoch: SignedDuration, out: &mut Vec<u8>, write: impl FnOnce(civil::DateTime, &mut Vec<u8>)) {
    out.push(b'"');
    match EPOCH.checked_add(since_epoch) {
        Ok(time) => write(time, out),
        Err(_) => put!(out, "{since_epoch} from 1970"),
    }
    out.push(b'"');
}

/// Bytes that are not UTF-8 are written as `\xFF`.
#[cold]
fn binary(bytes: &[u8], out: &mut Vec<u8>) {
    let mut text = Vec::new();
    for chunk in bytes.utf8_chunks() {
        text.extend_from_slice(chunk.valid().as_bytes());
        chunk.invalid().iter().for_each(|byte| put!(text, "\\x{byte:02X}"));
    }
    JsonEncoder::string(&text, out).expect("it is UTF-8 now");
}
