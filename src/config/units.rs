//! Durations, sizes and other small config types.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::SignedDuration;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize};

/// The config of a component that has no keys.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct NoConfig {}

/// A duration of either sign, or zero, such as `"-1h30m"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, extend("format" = "go-duration"))]
pub struct Offset(pub SignedDuration);

impl FromStr for Offset {
    type Err = String;

    fn from_str(text: &str) -> Result<Offset, String> {
        let wrong = || {
            format!("{text:?} is not a duration; write numbers with ns, us, ms, s, m or h, as in \"1h30m\" or \"24h\"")
        };
        let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
        if rest == "0" {
            return Ok(Offset::default());
        }
        let mut nanos = 0i64;
        loop {
            let numeric = |c: char| c.is_ascii_digit() || c == '.';
            let (number, after) = rest.split_at(rest.find(|c| !numeric(c)).ok_or_else(wrong)?);
            let (unit, after) = after.split_at(after.find(numeric).unwrap_or(after.len()));
            let scale = match unit {
                "ns" => 1,
                "us" | "µs" | "μs" => 1_000,
                "ms" => 1_000_000,
                "s" => 1_000_000_000,
                "m" => 60_000_000_000,
                "h" => 3_600_000_000_000,
                _ => return Err(wrong()),
            };
            let part = scaled(number, scale).ok_or_else(wrong)?;
            nanos = i64::try_from(part).ok().and_then(|part| nanos.checked_add(part)).ok_or_else(wrong)?;
            rest = after;
            if rest.is_empty() {
                return Ok(Offset(SignedDuration::from_nanos(if text.starts_with('-') { -nanos } else { nanos })));
            }
        }
    }
}

/// A decimal number times a unit, exactly and rounded down.
fn scaled(number: &str, scale: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let fraction = &fraction[..fraction.len().min(18)];
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    Some(digits.checked_mul(scale)? / 10u128.pow(fraction.len() as u32))
}

impl TryFrom<String> for Offset {
    type Error = String;

    fn try_from(text: String) -> Result<Offset, String> {
        text.parse()
    }
}

impl From<Offset> for String {
    fn from(offset: Offset) -> String {
        format!("{:#}", offset.0).replace(' ', "")
    }
}

/// A duration above zero, such as `"1h30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Offset", into = "Offset")]
#[schemars(inline)]
pub struct Period(pub Duration);

impl Period {
    /// A whole number of seconds.
    pub const fn seconds(seconds: u64) -> Period {
        Period(Duration::from_secs(seconds))
    }

    /// A whole number of milliseconds.
    pub const fn millis(millis: u64) -> Period {
        Period(Duration::from_millis(millis))
    }
}

impl TryFrom<Offset> for Period {
    type Error = &'static str;

    fn try_from(offset: Offset) -> Result<Period, Self::Error> {
        if offset.0.is_positive() {
            Ok(Period(offset.0.unsigned_abs()))
        } else {
            Err("the duration must be above zero")
        }
    }
}

impl From<Period> for Offset {
    fn from(period: Period) -> Offset {
        Offset(period.0.try_into().unwrap_or(SignedDuration::MAX))
    }
}

/// A number of bytes above zero: a number, or text such as `"300KB"` or `"16 MiB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Size, String> {
        let wrong = || format!("{text:?} is not a size; write one such as \"300KB\" or \"16MiB\"");
        let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.' && c != ',').unwrap_or(text.len());
        let unit = text[digits..].trim().to_ascii_lowercase();
        let scale = match unit.strip_suffix('b').unwrap_or(&unit).as_bytes() {
            [] => 1,
            [prefix, binary @ ..] if matches!(binary, [] | [b'i']) => {
                let power = b"kmgtpe".iter().position(|known| known == prefix).ok_or_else(wrong)?;
                (if binary.is_empty() { 1000u128 } else { 1024 }).pow(power as u32 + 1)
            }
            _ => return Err(wrong()),
        };
        match scaled(&text[..digits].replace(',', ""), scale).and_then(|bytes| u64::try_from(bytes).ok()) {
            Some(0) => Err("the size must be above zero".into()),
            bytes => bytes.map(Size).ok_or_else(wrong),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let power = (self.0.trailing_zeros() / 10).min(4);
        write!(f, "{}{}", self.0 >> (10 * power), ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
    }
}

impl Serialize for Size {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
        struct Any;
        impl Visitor<'_> for Any {
            type Value = Size;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a size such as \"16MiB\"")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Size, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_i64<E: de::Error>(self, bytes: i64) -> Result<Size, E> {
                self.visit_str(&bytes.to_string())
            }

            fn visit_f64<E: de::Error>(self, bytes: f64) -> Result<Size, E> {
                self.visit_str(&bytes.to_string())
            }
        }
        deserializer.deserialize_any(Any)
    }
}

impl JsonSchema for Size {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number"], "format": "size" })
    }
}

/// One ASCII character.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, extend("format" = "character"))]
pub struct Character(pub u8);

impl TryFrom<String> for Character {
    type Error = String;

    fn try_from(text: String) -> Result<Character, String> {
        match *text.as_bytes() {
            [byte] => Ok(Character(byte)),
            _ => Err(format!("{text:?} is not one ASCII character; write a tab as \"\\t\", in double quotes")),
        }
    }
}

impl From<Character> for String {
    fn from(character: Character) -> String {
        char::from(character.0).into()
    }
}

/// SQL text. A variable inside one of its quoted strings or names cannot end it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, extend("format" = "sql"))]
pub struct Sql(pub String);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_follow_go() {
        let nanos = |text: &str| text.parse::<Offset>().ok().map(|offset| offset.0.as_nanos());
        assert_eq!(nanos("1h30m"), Some(5_400_000_000_000));
        assert_eq!(nanos("-1.5µs"), Some(-1500));
        assert_eq!(nanos(".5s"), Some(500_000_000));
        assert_eq!(nanos("0"), Some(0));
        for wrong in ["", "-1", "1d", "s", "1.2.3s", "1 s", "9999999999h"] {
            assert_eq!(nanos(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn sizes_follow_baker() {
        let bytes = |text: &str| text.parse::<Size>().ok().map(|size| size.0);
        assert_eq!(bytes("1,024.5 kb"), Some(1_024_500));
        assert_eq!(bytes("16MiB"), Some(16 << 20));
        assert_eq!(bytes("2Gi"), Some(2 << 30));
        assert_eq!(bytes("7b"), Some(7));
        for wrong in ["-1", "MB", "1 mbit", "99eb"] {
            assert_eq!(bytes(wrong), None, "{wrong}");
        }
    }
}
