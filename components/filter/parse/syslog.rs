//! Syslog: RFC 5424, and the older lines of RFC 3164 and of files in /var/log.

use jiff::civil::DateTime;
use memchr::{memchr, memchr2};

use super::line::{Line, quoted_length};
use crate::components::filter::time::{Moment, integer};

pub const FIELDS: &[&str] = &["facility", "severity", "time", "host", "app", "pid", "msgid", "data", "message"];

const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp", "ntp",
    "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
];
const SEVERITIES: [&str; 8] = ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];

/// Reads a line. One that has no year gets the latest that does not put it after `latest`.
pub fn syslog(line: &mut Line, latest: impl FnOnce() -> Option<DateTime>) -> Option<()> {
    let (mut facility, mut severity) = ("", "");
    if line.eat(b'<') {
        let digits = memchr(b'>', line.rest())?;
        let priority = usize::try_from(integer(&line.rest()[..digits])?).ok()?;
        (facility, severity) = (FACILITIES.get(priority / 8)?, SEVERITIES[priority % 8]);
        line.at += digits + 1;
    }
    line.give_text(facility);
    line.give_text(severity);
    if line.rest().starts_with(b"1 ") { structured(line) } else { traditional(line, latest) }?;
    line.give(line.at..line.text.len());
    Some(())
}

fn structured(line: &mut Line) -> Option<()> {
    line.word()?;
    match line.word()? {
        time if &line.text[time.clone()] == b"-" => line.give(time),
        time => line.give_time(time, |times, text| times.standard.parse(text))?,
    }
    (0..4).try_for_each(|_| line.give_word())?;
    let length = if line.rest().starts_with(b"-") { 1 } else { data_length(line.rest())? };
    let data = line.take(length)?;
    line.give(data);
    line.at += if line.rest().starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    Some(())
}

/// The length of the run of `[id name="value"]` that starts `text`.
fn data_length(text: &[u8]) -> Option<usize> {
    let mut at = text.starts_with(b"[").then_some(0)?;
    loop {
        at += memchr2(b']', b'"', &text[at..])?;
        match text[at..] {
            [b'"', ..] => at += quoted_length(&text[at..])?,
            [_, b'[', ..] => at += 1,
            _ => return Some(at + 1),
        }
    }
}

fn traditional(line: &mut Line, latest: impl FnOnce() -> Option<DateTime>) -> Option<()> {
    if line.rest().first()?.is_ascii_digit() {
        let time = line.word()?;
        line.give_time(time, |times, text| times.standard.parse(text))?;
    } else {
        let seconds = memchr(b':', line.rest())?;
        let time = line.take(seconds + memchr(b' ', &line.rest()[seconds..])?)?;
        line.give_time(time, |times, text| {
            let (clock, latest) = (times.syslog.parse(text)?.clock, latest()?);
            // The last 29 February can be eight years back.
            let mut candidates = (0..=8).filter_map(|back| clock.with().year(latest.year() - back).build().ok());
            candidates.find(|candidate| *candidate <= latest).map(Moment::utc)
        })?;
    }
    line.give_word()?;
    // The tag is `app:` or `app[pid]:`. Some messages have none.
    let start = line.at;
    let (app, pid) = match line.word().map(|word| &line.text[word]) {
        Some([tag @ .., b']', b':']) if let Some(open) = memchr(b'[', tag) => {
            (open, start + open + 1..start + tag.len())
        }
        Some([tag @ .., b':']) => (tag.len(), 0..0),
        _ => {
            line.at = start;
            (0, 0..0)
        }
    };
    [start..start + app, pid, 0..0, 0..0].into_iter().for_each(|range| line.give(range));
    Some(())
}
