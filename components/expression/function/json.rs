//! Reads parts of JSON text without building a tree of it.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::super::Type::{Bool, Number, Text};
use super::super::convert::Refusal;
use super::super::list;
use super::{Constants, Function, Outcome, Prepared, Value, kernel, literal, plain, prepared};

const INVALID: Refusal = "not valid JSON; test it first with json_valid(x)";

pub const ALL: &[Function] = &[
    prepared("json_extract", &[Text, Text], Text, |constants| at_path(constants, |json, _| Ok(raw(json)))),
    prepared("json_extract_string", &[Text, Text], Text, |constants| at_path(constants, string)),
    prepared("json_array_length", &[Text, Text], Number, |constants| {
        at_path(constants, |json, _| Ok(count(json)?.into()))
    })
    .optional(1),
    plain("json_valid", &[Text], Bool, |args, _| {
        Ok(Value::Bool(
            str::from_utf8(args[0].text()).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok()),
        ))
    }),
];

/// One step of a path. A number is both a key and an index.
#[derive(Clone)]
struct Step {
    key: Option<String>,
    index: Option<i64>,
}

/// Reads `$.a."b c"[0]`, `/a/0` or a bare key.
fn steps(path: &str) -> Option<Vec<Step>> {
    let either = |key: String| Step { index: key.parse().ok(), key: Some(key) };
    if let Some(pointer) = path.strip_prefix('/') {
        return Some(pointer.split('/').map(|key| either(key.replace("~1", "/").replace("~0", "~"))).collect());
    }
    let Some(mut rest) = path.strip_prefix('$') else {
        return Some(if path.is_empty() { Vec::new() } else { vec![either(path.into())] });
    };
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let part;
        if let Some(bracket) = rest.strip_prefix('[') {
            (part, rest) = bracket.split_once(']')?;
            steps.push(Step { key: None, index: Some(part.trim_start_matches('#').parse().ok()?) });
            continue;
        }
        let name = rest.strip_prefix('.')?;
        (part, rest) = match name.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => Some(name.split_at(name.find(['.', '[']).unwrap_or(name.len())))
                .filter(|(key, _)| !matches!(*key, "" | "*" | "**"))?,
        };
        steps.push(Step { key: Some(part.into()), index: None });
    }
    Some(steps)
}

fn at_path(constants: Constants, read: for<'a> fn(&'a str, &'a mut Vec<u8>) -> Outcome<'a>) -> Prepared {
    let steps = steps(literal(constants, 1, "path")?)
        .ok_or("write the path as 'key', '$.key.other[0]' or '/key/0'; for every item of an array, use an Explode")?;
    kernel(move |args, out| {
        let mut json = str::from_utf8(args[0].text()).map_err(|_| INVALID)?.trim_ascii();
        if json.is_empty() {
            return Ok(Value::Null);
        }
        for step in &steps {
            let index = step.index.map(|index| if index < 0 { count(json).map(|n| n + index) } else { Ok(index) });
            let (index, mut found) = (index.transpose()?, None);
            members(json, step.key.as_deref(), |position, is_key, value| {
                if is_key || (position.is_some() && position == index) {
                    found.get_or_insert(value);
                }
            })?;
            let Some(found) = found else { return Ok(Value::Null) };
            json = found;
        }
        read(json, out)
    })
}

fn raw(json: &str) -> Value<'_> {
    Value::Text(json.as_bytes())
}

/// A value as a field would hold it: a string without its quotes, anything else as written.
fn string<'a>(json: &'a str, out: &'a mut Vec<u8>) -> Outcome<'a> {
    unquote(json, out)?;
    Ok(if json == "null" { Value::Null } else { Value::Text(out) })
}

fn unquote(json: &str, out: &mut Vec<u8>) -> Result<(), Refusal> {
    if json.starts_with('"') {
        let append = WithText(|text: &str| out.extend_from_slice(text.as_bytes()));
        append.deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|_| INVALID)?;
    } else if json != "null" {
        out.extend_from_slice(json.as_bytes());
    }
    Ok(())
}

fn count(json: &str) -> Result<i64, Refusal> {
    let mut count = 0;
    members(json, None, |position, _, _| count += i64::from(position.is_some()))?;
    Ok(count)
}

/// The items of a JSON array, as a list.
pub fn array_items<'a>(text: &[u8], out: &'a mut Vec<u8>) -> Outcome<'a> {
    const NOT_AN_ARRAY: Refusal = "not a JSON array; make a list with string_split or regexp_extract_all";
    let json = match str::from_utf8(text.trim_ascii()) {
        Ok("" | "null") => return Ok(Value::Null),
        Ok(json) if json.starts_with('[') => json,
        _ => return Err(NOT_AN_ARRAY),
    };
    let mut unquoted = Ok(());
    members(json, None, |_, _, item| unquoted = unquoted.and(list::push_with(out, |out| unquote(item, out))))?;
    unquoted.map(|()| Value::List(out))
}

/// Checks a value and shows each of its members to `visit`: its position if it is in an array,
/// whether it is under `key` in an object, and its text.
fn members<'a>(json: &'a str, key: Option<&str>, visit: impl FnMut(Option<i64>, bool, &'a str)) -> Result<(), Refusal> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let read = match json.starts_with(['[', '{']) {
        true => reader.deserialize_any(Members { key, visit }),
        false => reader.deserialize_ignored_any(IgnoredAny).map(drop),
    };
    read.and_then(|()| reader.end()).map_err(|_| INVALID)
}

struct Members<'k, F> {
    key: Option<&'k str>,
    visit: F,
}

impl<'de, F: FnMut(Option<i64>, bool, &'de str)> Visitor<'de> for Members<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        for position in 0.. {
            let Some(item) = items.next_element::<&RawValue>()? else { break };
            (self.visit)(Some(position), false, item.get());
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        while let Some(is_key) = entries.next_key_seed(WithText(|key: &str| Some(key) == self.key))? {
            (self.visit)(None, is_key, entries.next_value::<&RawValue>()?.get());
        }
        Ok(())
    }
}

/// Hands a JSON string to a function, without making a `String` of it.
struct WithText<F>(F);

impl<'de, T, F: FnOnce(&str) -> T> DeserializeSeed<'de> for WithText<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<T, F: FnOnce(&str) -> T> Visitor<'_> for WithText<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<T, E> {
        Ok(self.0(text))
    }
}
