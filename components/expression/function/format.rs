//! `strptime` and `strftime`: times in a layout, and optionally a zone, of the user's choice.

use jiff::civil::DateTime;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::super::Type::{Text, Timestamp};
use super::super::convert::{OUT_OF_RANGE, SECOND, calendar, in_range, micros};
use super::{Constants, Function, Prepared, Value, kernel, literal, prepared};

pub const ALL: &[Function] = &[
    prepared("strptime", &[Text, Text, Text], Timestamp, |constants| strptime(constants, false)).optional(1),
    prepared("try_strptime", &[Text, Text, Text], Timestamp, |constants| strptime(constants, true)).optional(1),
    prepared("strftime", &[Timestamp, Text, Text], Text, strftime).optional(1),
];

/// Turns DuckDB's specifiers into jiff's, with `offset` for `%z`.
fn layout(constants: Constants, offset: &str) -> Result<String, String> {
    let (mut rest, mut layout) = (literal(constants, 1, "layout")?, String::new());
    while let Some((before, after)) = rest.split_once('%') {
        let (specifier, after) = after.split_at(after.ceil_char_boundary(1 + usize::from(after.starts_with('-'))));
        layout += before;
        match specifier {
            "f" => layout += "%6f",
            "g" => layout += "%3f",
            "n" => layout += "%9f",
            "c" => layout += "%F %T",
            "x" => layout += "%F",
            "X" => layout += "%T",
            "z" => layout += offset,
            _ if specifier.ends_with(|c| "%aAbBdeFGhHIjmMpSTuUVwWyY".contains(c)) => layout.extend(["%", specifier]),
            _ => return Err(format!("the layout has an unknown specifier, %{specifier}")),
        }
        rest = after;
    }
    Ok(layout + rest)
}

fn zone(constants: Constants) -> Result<Option<TimeZone>, String> {
    match literal(constants, 2, "zone")? {
        "" => Ok(None),
        name => TimeZone::get(name).map(Some).map_err(|_| format!("no zone {name:?}; name one such as 'Europe/Paris'")),
    }
}

fn strptime(constants: Constants, lenient: bool) -> Prepared {
    let mut layouts = vec![layout(constants, "%z")?, layout(constants, "%:::z")?, layout(constants, "Z")?];
    layouts.dedup();
    if !["%Y", "%y", "%-y", "%F", "%G"].iter().any(|year| layouts[0].contains(year)) {
        return Err("the layout has no year; put one in front, as in strptime('2024 ' || x, '%Y %b %d')".into());
    }
    let zone = zone(constants)?;
    kernel(move |args, _| {
        let parsed = layouts.iter().enumerate().find_map(|(at, layout)| {
            let parts = BrokenDownTime::parse(layout, args[0].text().trim_ascii()).ok()?;
            Some((if at == 2 { Some(Offset::UTC) } else { parts.offset() }, complete(parts)?))
        });
        let time = parsed.ok_or("the text does not fit the layout; try_strptime gives NULL instead");
        let time = time.and_then(|(offset, time)| {
            let offset = offset.or_else(|| zone.as_ref().map(|zone| offset_in(zone, time)));
            in_range(micros(time) - offset.map_or(0, |offset| i64::from(offset.seconds())) * SECOND)
        });
        time.map(Value::Timestamp).or_else(|why| if lenient { Ok(Value::Null) } else { Err(why) })
    })
}

/// The time, starting on the first month or day where the layout names none.
fn complete(mut parts: BrokenDownTime) -> Option<DateTime> {
    let weeks = [parts.iso_week(), parts.sunday_based_week(), parts.monday_based_week()];
    if parts.day_of_year().is_none() && weeks == [None; 3] {
        parts.set_month(parts.month().or(Some(1))).ok()?;
        parts.set_day(parts.day().or(Some(1))).ok()?;
    }
    parts.to_datetime().ok()
}

/// A time that the clocks skipped or showed twice takes the offset from before the change.
fn offset_in(zone: &TimeZone, time: DateTime) -> Offset {
    match zone.to_ambiguous_timestamp(time).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
    }
}

fn strftime(constants: Constants) -> Prepared {
    let (layout, zone) = (layout(constants, "%:::z")?, zone(constants)?);
    kernel(move |args, out| {
        let time = args[0].timestamp();
        let instant = || jiff::Timestamp::from_microsecond(time).unwrap_or(jiff::Timestamp::MAX);
        let offset = zone.as_ref().map_or(Offset::UTC, |zone| zone.to_offset(instant()));
        let mut parts = BrokenDownTime::from(calendar(time + i64::from(offset.seconds()) * SECOND));
        parts.set_offset(Some(offset));
        parts.format(&layout, &mut *out).map_err(|_| OUT_OF_RANGE)?;
        Ok(Value::Text(out))
    })
}
