//! Reads a time by a layout.

use jiff::civil::{Date, Time};

use super::layout::{MONTHS, Pad, Token, WEEKDAYS};
use super::{Layout, Moment, Zone};

impl Layout {
    /// The time that the whole of `text` gives. What the layout lacks is that of 0000-01-01 00:00 UTC.
    pub fn parse<'a>(&self, text: &'a [u8]) -> Option<Moment<'a>> {
        let mut text = Scanner(text);
        let (mut year, mut month, mut day, mut day_of_year) = (0, None, None, None);
        let (mut hour, mut minute, mut second, mut nanos, mut afternoon) = (0, 0, 0, 0, None);
        let (mut zone, mut offset) = (Zone::UTC, None);
        for (index, &token) in self.tokens.iter().enumerate() {
            match token {
                Token::Literal(b' ') => text.spaces(index > 0 && self.tokens[index - 1] == token)?,
                Token::Literal(byte) => text.eat(byte).then_some(())?,
                Token::Year => year = text.number(4, Pad::Zero)?,
                Token::ShortYear => year = text.number(2, Pad::Zero).map(|n| n + if n < 69 { 2000 } else { 1900 })?,
                Token::Month(pad) => month = Some(text.number(2, pad)? as i8),
                Token::MonthName { short } => month = Some(text.name(&MONTHS, short)? as i8 + 1),
                Token::Day(pad) => day = Some(text.number(2, pad)? as i8),
                Token::DayOfYear(pad) => day_of_year = Some(text.number(3, pad)?),
                Token::Weekday { short } => _ = text.name(&WEEKDAYS, short)?,
                Token::Hour => hour = text.number(2, Pad::None)?,
                Token::Hour12(pad) => hour = text.number(2, pad).filter(|&hour| hour <= 12)?,
                Token::Half(words) => afternoon = Some(text.word(words)? == 1),
                Token::Minute(pad) => minute = text.number(2, pad)?,
                Token::Second(pad) => {
                    second = text.number(2, pad)?;
                    let next = self.tokens[index + 1..].iter().find(|token| !matches!(token, Token::Literal(_)));
                    if !matches!(next, Some(Token::Fraction { .. })) {
                        nanos = text.fraction(None).unwrap_or(nanos);
                    }
                }
                Token::Fraction { trim: true, .. } => nanos = text.fraction(None).unwrap_or(nanos),
                Token::Fraction { digits, .. } => nanos = text.fraction(Some(digits.into()))?,
                Token::ZoneName => {
                    zone = Zone::named(text.0)?;
                    text.0 = &text.0[zone.name.len()..];
                }
                Token::Offset { zulu: true, .. } if text.eat(b'Z') => offset = Some(0),
                Token::Offset { units, colons, .. } => offset = Some(text.offset(units, colons)?),
            }
        }
        match afternoon {
            Some(true) if hour < 12 => hour += 12,
            Some(false) if hour == 12 => hour = 0,
            _ => {}
        }
        let date = match day_of_year {
            None => Date::new(year, month.unwrap_or(1), day.unwrap_or(1)).ok()?,
            Some(nth) => Date::new(year, 1, 1).ok()?.with().day_of_year(nth).build().ok()?,
        };
        let agrees = month.is_none_or(|month| month == date.month()) && day.is_none_or(|day| day == date.day());
        let clock = date.to_datetime(Time::new(hour as i8, minute as i8, second as i8, nanos).ok()?);
        (agrees && text.0.is_empty()).then_some(Moment { clock, zone: Zone { offset: offset.or(zone.offset), ..zone } })
    }
}

/// What is left of the text.
struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.0.first() == Some(&byte);
        if found {
            self.0 = &self.0[1..];
        }
        found
    }

    /// A run of spaces matches any other run, or the end.
    fn spaces(&mut self, begun: bool) -> Option<()> {
        let found = begun || self.0.is_empty() || self.eat(b' ');
        while self.eat(b' ') {}
        found.then_some(())
    }

    #[inline]
    fn number(&mut self, width: usize, pad: Pad) -> Option<i16> {
        if pad == Pad::Space {
            (1..width).for_each(|_| _ = self.eat(b' '));
        }
        let length = match pad {
            Pad::Zero => width,
            _ => self.0.iter().take(width).take_while(|byte| byte.is_ascii_digit()).count().max(1),
        };
        let (digits, rest) = self.0.split_at_checked(length)?;
        self.0 = rest;
        digits.iter().try_fold(0, |number, byte| byte.is_ascii_digit().then(|| number * 10 + i16::from(byte - b'0')))
    }

    /// Which of the names, or of their first three letters, comes next, in any case.
    #[inline]
    fn name(&mut self, names: &[&str], short: bool) -> Option<usize> {
        let start = self.0.first_chunk::<3>()?.map(|byte| byte.to_ascii_lowercase());
        let start = [start[0].to_ascii_uppercase(), start[1], start[2]];
        let index = names.iter().position(|name| name.as_bytes().first_chunk() == Some(&start))?;
        let name = &names[index].as_bytes()[..if short { 3 } else { names[index].len() }];
        let (found, rest) = self.0.split_at_checked(name.len())?;
        self.0 = rest;
        found.eq_ignore_ascii_case(name).then_some(index)
    }

    /// Which of the words comes next, exactly.
    fn word(&mut self, words: &[&str]) -> Option<usize> {
        let index = words.iter().position(|word| self.0.starts_with(word.as_bytes()))?;
        self.0 = &self.0[words[index].len()..];
        Some(index)
    }

    /// A decimal mark and that many digits, or any number of them, as nanoseconds.
    #[inline]
    fn fraction(&mut self, width: Option<usize>) -> Option<i32> {
        let [b'.' | b',', rest @ ..] = self.0 else { return None };
        let found = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = rest.split_at(Some(width.unwrap_or(found)).filter(|width| (1..=found).contains(width))?);
        self.0 = rest;
        Some((0..9).fold(0, |nanos, at| nanos * 10 + digits.get(at).map_or(0, |byte| i32::from(byte - b'0'))))
    }

    fn offset(&mut self, units: u8, colons: bool) -> Option<i32> {
        let sign = if self.eat(b'-') { -1 } else { self.eat(b'+').then_some(1)? };
        let mut seconds = 0;
        for (scale, most) in [(3600, 24), (60, 60), (1, 60)].into_iter().take(units.into()) {
            if colons && scale < 3600 && !self.eat(b':') {
                return None;
            }
            seconds += scale * i32::from(self.number(2, Pad::Zero).filter(|&number| number <= most)?);
        }
        Some(sign * seconds)
    }
}
