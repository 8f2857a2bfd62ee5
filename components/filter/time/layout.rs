//! The text of a layout: how 15:04:05 on Monday, 2 January 2006, at -0700, would be written.

/// The names that Go gives to layouts.
const NAMED: [(&str, &str); 10] = [
    ("ANSIC", "Mon Jan _2 15:04:05 2006"),
    ("UnixDate", "Mon Jan _2 15:04:05 MST 2006"),
    ("RubyDate", "Mon Jan 02 15:04:05 -0700 2006"),
    ("RFC822", "02 Jan 06 15:04 MST"),
    ("RFC822Z", "02 Jan 06 15:04 -0700"),
    ("RFC850", "Monday, 02-Jan-06 15:04:05 MST"),
    ("RFC1123", "Mon, 02 Jan 2006 15:04:05 MST"),
    ("RFC1123Z", "Mon, 02 Jan 2006 15:04:05 -0700"),
    ("RFC3339", "2006-01-02T15:04:05Z07:00"),
    ("RFC3339Nano", "2006-01-02T15:04:05.999999999Z07:00"),
];

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// A Go time layout.
#[derive(Clone)]
pub struct Layout {
    pub(super) tokens: Vec<Token>,
}

/// What fills a number up to its width.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pad {
    None,
    Zero,
    Space,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token {
    Literal(u8),
    Year,
    ShortYear,
    Month(Pad),
    MonthName {
        short: bool,
    },
    Day(Pad),
    DayOfYear(Pad),
    Weekday {
        short: bool,
    },
    Hour,
    Hour12(Pad),
    /// The words for before and after noon.
    Half(&'static [&'static str; 2]),
    Minute(Pad),
    Second(Pad),
    Fraction {
        mark: u8,
        digits: u8,
        trim: bool,
    },
    ZoneName,
    /// `units` counts hours, minutes and seconds; `zulu` writes zero as `Z`.
    Offset {
        units: u8,
        colons: bool,
        zulu: bool,
    },
}

/// Each comes before any other that it starts with.
const SPELLINGS: [(&str, Token); 23] = [
    ("January", Token::MonthName { short: false }),
    ("Jan", Token::MonthName { short: true }),
    ("Monday", Token::Weekday { short: false }),
    ("Mon", Token::Weekday { short: true }),
    ("MST", Token::ZoneName),
    ("2006", Token::Year),
    ("002", Token::DayOfYear(Pad::Zero)),
    ("__2", Token::DayOfYear(Pad::Space)),
    ("_2", Token::Day(Pad::Space)),
    ("01", Token::Month(Pad::Zero)),
    ("02", Token::Day(Pad::Zero)),
    ("03", Token::Hour12(Pad::Zero)),
    ("04", Token::Minute(Pad::Zero)),
    ("05", Token::Second(Pad::Zero)),
    ("06", Token::ShortYear),
    ("15", Token::Hour),
    ("1", Token::Month(Pad::None)),
    ("2", Token::Day(Pad::None)),
    ("3", Token::Hour12(Pad::None)),
    ("4", Token::Minute(Pad::None)),
    ("5", Token::Second(Pad::None)),
    ("PM", Token::Half(&["AM", "PM"])),
    ("pm", Token::Half(&["am", "pm"])),
];

impl Layout {
    /// A layout from its text, or from its name. What is no token is literal, so any text is one.
    pub fn new(text: &str) -> Layout {
        let mut rest = NAMED.iter().find(|(name, _)| *name == text).map_or(text, |(_, layout)| layout).as_bytes();
        let mut tokens = Vec::new();
        while let [first, ..] = *rest {
            let (token, length) =
                spelt(rest).or_else(|| offset(rest)).or_else(|| fraction(rest)).unwrap_or((Token::Literal(first), 1));
            tokens.push(token);
            rest = &rest[length..];
        }
        Layout { tokens }
    }

    /// Whether it shows no part of a time, as a `strftime` format would not.
    pub fn is_constant(&self) -> bool {
        self.tokens.iter().all(|token| matches!(token, Token::Literal(_)))
    }
}

fn spelt(text: &[u8]) -> Option<(Token, usize)> {
    let (spelling, token) = SPELLINGS.iter().find(|(spelling, _)| text.starts_with(spelling.as_bytes()))?;
    let is_word = matches!(*spelling, "Jan" | "Mon") && text.get(3).is_some_and(u8::is_ascii_lowercase);
    (!is_word && !text.starts_with(b"_2006")).then_some((*token, spelling.len()))
}

fn offset(text: &[u8]) -> Option<(Token, usize)> {
    let [sign @ (b'-' | b'Z'), rest @ ..] = text else { return None };
    let forms = [("070000", 3), ("07:00:00", 3), ("0700", 2), ("07:00", 2), ("07", 1)];
    let (form, units) = forms.into_iter().find(|(form, _)| rest.starts_with(form.as_bytes()))?;
    Some((Token::Offset { units, colons: form.contains(':'), zulu: *sign == b'Z' }, 1 + form.len()))
}

fn fraction(text: &[u8]) -> Option<(Token, usize)> {
    let [mark @ (b'.' | b','), digit @ (b'0' | b'9'), ..] = *text else { return None };
    let length = 1 + text[1..].iter().take_while(|&&byte| byte == digit).count();
    let token = Token::Fraction { mark, digits: (length - 1).min(9) as u8, trim: digit == b'9' };
    (!text.get(length).is_some_and(u8::is_ascii_digit)).then_some((token, length))
}
