//! Writes a time by a layout.

use super::layout::{MONTHS, Pad, Token, WEEKDAYS};
use super::{Layout, Moment};

impl Layout {
    /// Appends a time. `None` if the layout shows an offset and the time's is unknown.
    pub fn print(&self, time: &Moment, out: &mut Vec<u8>) -> Option<()> {
        let Moment { clock, zone } = time;
        for &token in &self.tokens {
            match token {
                Token::Literal(byte) => out.push(byte),
                Token::Year => {
                    out.extend((clock.year() < 0).then_some(b'-'));
                    number::<4>(clock.year().abs(), Pad::Zero, out);
                }
                Token::ShortYear => number::<2>(clock.year().max(0) % 100, Pad::Zero, out),
                Token::Month(pad) => number::<2>(clock.month(), pad, out),
                Token::MonthName { short } => name(MONTHS[clock.month() as usize - 1], short, out),
                Token::Day(pad) => number::<2>(clock.day(), pad, out),
                Token::DayOfYear(pad) => number::<3>(clock.day_of_year(), pad, out),
                Token::Weekday { short } => {
                    name(WEEKDAYS[clock.weekday().to_monday_zero_offset() as usize], short, out)
                }
                Token::Hour => number::<2>(clock.hour(), Pad::Zero, out),
                Token::Hour12(pad) => number::<2>((clock.hour() + 11) % 12 + 1, pad, out),
                Token::Half(words) => out.extend_from_slice(words[usize::from(clock.hour() >= 12)].as_bytes()),
                Token::Minute(pad) => number::<2>(clock.minute(), pad, out),
                Token::Second(pad) => number::<2>(clock.second(), pad, out),
                Token::Fraction { trim: true, .. } if clock.subsec_nanosecond() == 0 => {}
                Token::Fraction { mark, digits: width, trim } => {
                    let all = digits::<9>(clock.subsec_nanosecond());
                    let mut shown = &all[..width.into()];
                    while trim && let [rest @ .., b'0'] = shown {
                        shown = rest;
                    }
                    out.extend((!shown.is_empty()).then_some(mark));
                    out.extend_from_slice(shown);
                }
                Token::ZoneName if !zone.name.is_empty() => out.extend_from_slice(zone.name),
                Token::ZoneName if zone.offset == Some(0) => out.extend_from_slice(b"UTC"),
                Token::ZoneName => offset(zone.offset?, 2, false, out),
                Token::Offset { zulu: true, .. } if zone.offset == Some(0) => out.push(b'Z'),
                Token::Offset { units, colons, .. } => offset(zone.offset?, units, colons, out),
            }
        }
        Some(())
    }
}

#[inline]
fn digits<const WIDTH: usize>(value: i32) -> [u8; WIDTH] {
    std::array::from_fn(|at| b'0' + (value as u32 / 10u32.pow((WIDTH - 1 - at) as u32) % 10) as u8)
}

#[inline]
fn number<const WIDTH: usize>(value: impl Into<i32>, pad: Pad, out: &mut Vec<u8>) {
    let digits = digits::<WIDTH>(value.into());
    if pad == Pad::Zero {
        return out.extend_from_slice(&digits);
    }
    let zeros = digits[..WIDTH - 1].iter().take_while(|&&digit| digit == b'0').count();
    out.extend(std::iter::repeat_n(b' ', if pad == Pad::Space { zeros } else { 0 }));
    out.extend_from_slice(&digits[zeros..]);
}

fn name(name: &str, short: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if short { &name[..3] } else { name }.as_bytes());
}

fn offset(seconds: i32, units: u8, colons: bool, out: &mut Vec<u8>) {
    out.push(if seconds < 0 { b'-' } else { b'+' });
    for scale in [3600, 60, 1].into_iter().take(units.into()) {
        out.extend((colons && scale < 3600).then_some(b':'));
        number::<2>(seconds.abs() / scale % 60, Pad::Zero, out);
    }
}
