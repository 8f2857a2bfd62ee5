//! Arithmetic on dates, times and intervals, all in UTC.

use jiff::civil::DateTime;
use jiff::{Span, Unit};
use processor::config::suggest;

use super::super::Type::{Date, Interval, Number, Text, Timestamp};
use super::super::convert::{DAY, OUT_OF_RANGE, Refusal, SECOND, calendar, in_range, micros, scaled};
use super::super::decimal::Decimal;
use super::{Constants, Function, Outcome, Prepared, Value, kernel, literal, plain, prepared};

/// Monday, 2000-01-03, from which DuckDB counts weeks and buckets.
const MONDAY: i64 = 10_959 * DAY;

macro_rules! part {
    ($name:literal) => {
        prepared($name, &[Timestamp], Number, |_| part($name, 0))
    };
}

pub const ALL: &[Function] = &[
    plain("+", &[Date, Number], Date, |args, _| add_days(args[0], args[1].integer()?)),
    plain("+", &[Number, Date], Date, |args, _| add_days(args[1], args[0].integer()?)),
    plain("+, date_add", &[Timestamp, Interval], Timestamp, |args, _| shift(args[0], args[1], 1)),
    plain("+", &[Interval, Timestamp], Timestamp, |args, _| shift(args[1], args[0], 1)),
    plain("-", &[Date, Number], Date, |args, _| add_days(args[0], args[1].integer()?.saturating_neg())),
    plain("-", &[Date, Date], Number, |args, _| Ok(i64::from(args[0].date() - args[1].date()).into())),
    plain("-", &[Timestamp, Timestamp], Interval, |args, _| {
        Ok(Value::Interval(0, args[0].timestamp() - args[1].timestamp()))
    }),
    plain("-", &[Timestamp, Interval], Timestamp, |args, _| shift(args[0], args[1], -1)),
    prepared("INTERVAL", &[Text, Number], Interval, |constants| {
        let step = step(constants)?;
        kernel(move |args, _| match step {
            Step::Micros(each) => Ok(Value::Interval(0, scaled(args[1].number(), each)?)),
            Step::Months(each) => interval(args[1].integer()?.saturating_mul(each), 0),
        })
    }),
    plain("now", &[], Timestamp, |_, _| Ok(Value::Timestamp(jiff::Timestamp::now().as_microsecond()))),
    plain("to_timestamp", &[Number], Timestamp, |args, _| timestamp(scaled(args[0].number(), SECOND)?)),
    plain("epoch_ms", &[Number], Timestamp, |args, _| timestamp(scaled(args[0].number(), 1000)?)),
    plain("make_timestamp", &[Number], Timestamp, |args, _| timestamp(args[0].integer()?)),
    plain("epoch", &[Timestamp], Number, |args, _| seconds(args[0].timestamp().into())),
    plain("epoch", &[Interval], Number, |args, _| seconds(length(&args[0]))),
    plain("epoch_ms", &[Timestamp], Number, |args, _| Ok(args[0].timestamp().div_euclid(1000).into())),
    plain("epoch_us", &[Timestamp], Number, |args, _| Ok(args[0].timestamp().into())),
    plain("make_date", &[Number, Number, Number], Date, |args, _| {
        let [year, month, day] = [args[0].integer()?, args[1].integer()?, args[2].integer()?];
        let date = || jiff::civil::Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok();
        Ok(Value::Date((in_range(micros(date().ok_or("there is no such day")?.into()))? / DAY) as i32))
    }),
    prepared("date_part", &[Text, Timestamp], Number, |constants| part(literal(constants, 0, "part")?, 1)),
    part!("year"),
    part!("quarter"),
    part!("month"),
    part!("week"),
    part!("day"),
    part!("hour"),
    part!("minute"),
    part!("second"),
    part!("dayofweek"),
    part!("isodow"),
    part!("dayofyear"),
    part!("isoyear"),
    prepared("date_trunc", &[Text, Timestamp], Timestamp, |constants| {
        let step = step(constants)?;
        kernel(move |args, _| step.floor(args[1].timestamp()))
    }),
    plain("time_bucket", &[Interval, Timestamp], Timestamp, |args, _| match args[0] {
        Value::Interval(0, micros @ 1..) => Step::Micros(micros).floor(args[1].timestamp()),
        Value::Interval(months @ 1.., 0) => Step::Months(months.into()).floor(args[1].timestamp()),
        _ => Err("the width must be above zero, and in months or in shorter units but not both"),
    }),
    prepared("date_diff, datediff", &[Text, Timestamp, Timestamp], Number, |constants| {
        let step = step(constants)?;
        kernel(move |args, _| {
            let between = |step: Step| step.count(args[2].timestamp()) - step.count(args[1].timestamp());
            Ok(if step == Step::Micros(7 * DAY) { between(Step::Micros(DAY)) / 7 } else { between(step) }.into())
        })
    }),
];

/// A unit of time.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Micros(i64),
    Months(i64),
}

impl Step {
    /// How many whole steps lie between the start of 2000 and a time.
    fn count(self, time: i64) -> i64 {
        match self {
            Step::Micros(each) => (time - MONDAY).div_euclid(each),
            Step::Months(each) => {
                let time = calendar(time);
                ((i64::from(time.year()) - 2000) * 12 + i64::from(time.month()) - 1).div_euclid(each)
            }
        }
    }

    fn floor<'a>(self, time: i64) -> Outcome<'a> {
        match self {
            Step::Micros(each) => timestamp((self.count(time) * each).saturating_add(MONDAY)),
            Step::Months(each) => shift(Value::Timestamp(MONDAY - 2 * DAY), interval(self.count(time) * each, 0)?, 1),
        }
    }
}

/// Looks a unit up, in any case, singular or plural.
fn named<T: Copy>(name: &str, table: &[(&str, T)]) -> Result<T, String> {
    let name = name.trim_matches('\'').to_lowercase();
    let found = table.iter().find(|(own, _)| *own == name || Some(*own) == name.strip_suffix('s'));
    let names: Vec<&str> = table.iter().map(|(own, _)| *own).collect();
    found.map(|(_, value)| *value).ok_or_else(|| format!("no unit {name:?}; {}", suggest(&name, &names)))
}

fn step(constants: Constants) -> Result<Step, String> {
    let steps = [
        ("year", Step::Months(12)),
        ("quarter", Step::Months(3)),
        ("month", Step::Months(1)),
        ("week", Step::Micros(7 * DAY)),
        ("day", Step::Micros(DAY)),
        ("hour", Step::Micros(3600 * SECOND)),
        ("minute", Step::Micros(60 * SECOND)),
        ("second", Step::Micros(SECOND)),
        ("millisecond", Step::Micros(1000)),
        ("microsecond", Step::Micros(1)),
    ];
    named(literal(constants, 0, "unit")?, &steps)
}

/// Reads one part of the time in argument `at`.
fn part(name: &str, at: usize) -> Prepared {
    type Read = fn(DateTime) -> i16;
    let weekday: Read = |time| time.weekday().to_sunday_zero_offset().into();
    let parts: [(&str, Read); 14] = [
        ("year", |time| time.year()),
        ("quarter", |time| ((time.month() + 2) / 3).into()),
        ("month", |time| time.month().into()),
        ("week", |time| time.iso_week_date().week().into()),
        ("day", |time| time.day().into()),
        ("hour", |time| time.hour().into()),
        ("minute", |time| time.minute().into()),
        ("second", |time| time.second().into()),
        ("dayofweek", weekday),
        ("dow", weekday),
        ("isodow", |time| time.weekday().to_monday_one_offset().into()),
        ("dayofyear", |time| time.day_of_year()),
        ("doy", |time| time.day_of_year()),
        ("isoyear", |time| time.iso_week_date().year()),
    ];
    if name.eq_ignore_ascii_case("epoch") {
        return kernel(move |args, _| seconds(args[at].timestamp().into()));
    }
    let read = named(name, &parts)?;
    kernel(move |args, _| Ok(i64::from(read(calendar(args[at].timestamp()))).into()))
}

fn timestamp<'a>(micros: i64) -> Outcome<'a> {
    in_range(micros).map(Value::Timestamp)
}

fn interval<'a>(months: i64, micros: i64) -> Outcome<'a> {
    Ok(Value::Interval(months.try_into().map_err(|_| OUT_OF_RANGE)?, micros))
}

fn seconds<'a>(micros: i128) -> Outcome<'a> {
    Decimal::new(micros, 6).map(|seconds| Value::Number(seconds.trimmed())).ok_or(OUT_OF_RANGE)
}

fn add_days<'a>(date: Value, days: i64) -> Outcome<'a> {
    let micros = in_range(days.saturating_add(date.date().into()).saturating_mul(DAY))?;
    Ok(Value::Date((micros / DAY) as i32))
}

fn parts_of(interval: &Value) -> (i64, i64) {
    let Value::Interval(months, micros) = *interval else { unreachable!("the value was compiled as an interval") };
    (months.into(), micros)
}

fn shift<'a>(time: Value, interval: Value, sign: i64) -> Outcome<'a> {
    let (mut time, (months, rest)) = (time.timestamp(), parts_of(&interval));
    if months != 0 {
        let moved = Span::new().try_months(sign * months).and_then(|months| calendar(time).checked_add(months));
        time = micros(moved.map_err(|_| OUT_OF_RANGE)?);
    }
    timestamp(time.saturating_add(rest.saturating_mul(sign)))
}

/// An interval in microseconds, with 30 days to a month.
pub fn length(interval: &Value) -> i128 {
    let (months, micros) = parts_of(interval);
    i128::from(months) * i128::from(30 * DAY) + i128::from(micros)
}

/// Reads `1 day 2 hours`, `90m` or `PT1H`.
pub fn read_interval<'a>(text: &[u8]) -> Outcome<'a> {
    const WRONG: Refusal = "not an interval; write one such as '1 day 2 hours'";
    let span: Span = str::from_utf8(text).ok().and_then(|text| text.trim().parse().ok()).ok_or(WRONG)?;
    let rest = span.years(0).months(0).total((Unit::Microsecond, jiff::SpanRelativeTo::days_are_24_hours()));
    interval(i64::from(span.get_years()) * 12 + i64::from(span.get_months()), rest.map_err(|_| WRONG)? as i64)
}
