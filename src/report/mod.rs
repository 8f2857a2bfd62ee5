//! Pictures of topologies and their runs: in the terminal, for other tools, and as a web page.

mod boxes;
mod diagram;
mod languages;
mod page;
mod svg;

pub(crate) use boxes::boxes;
pub(crate) use diagram::Drawn;
use indicatif::HumanCount;
pub(crate) use languages::{dot, mermaid};
pub use page::live_page;
pub(crate) use page::page;

/// As in `1 file` and `1,200 files`.
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

pub(crate) fn duration(seconds: f64) -> String {
    let whole = seconds as u64;
    match whole {
        0 => format!("{:.0} ms", seconds * 1000.0),
        1..60 => format!("{seconds:.1} s"),
        60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        _ => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

/// In the local time zone.
pub(crate) fn time(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

/// Text that stays on its line and cannot drive a terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    text.chars().for_each(|own| if own.is_control() { safe.extend(own.escape_default()) } else { safe.push(own) });
    safe
}

/// At most `most` characters, with the middle left out.
pub(crate) fn shorten(text: &str, most: usize) -> String {
    let (length, start) = (text.chars().count(), most / 2);
    if length <= most {
        return text.into();
    }
    text.chars().take(start).chain(['…']).chain(text.chars().skip(length - (most - start - 1))).collect()
}
