//! Reads parts of JSON text without building a tree of it.

use super::super::Type::{Bool, List, Number, Text};
use super::super::convert::Refusal;
use super::super::json::{self, Fault, Index, Kind};
use super::super::list;
use super::{Constants, Function, Prepared, Value, kernel, literal, prepared};

pub const ALL: &[Function] = &[
    prepared("json_extract", &[Text, Text], Text, |constants| {
        at_path(constants, |text, found, _| Value::Text(&text[found.spelling()]))
    }),
    prepared("json_extract_string", &[Text, Text], Text, |constants| {
        at_path(constants, |text, found, out| match found.kind() {
            Kind::Null => Value::Null,
            Kind::String { escaped: true } => {
                found.decode(out);
                Value::Text(out)
            }
            _ => Value::Text(&text[found.range()]),
        })
    }),
    prepared("json_array_length", &[Text, Text], Number, |constants| {
        at_path(constants, |_, found, _| {
            if found.kind() == Kind::Array { found.items().count() as i64 } else { 0 }.into()
        })
    })
    .optional(1),
    prepared("json_valid", &[Text], Bool, |_| {
        let mut index = Index::default();
        kernel(move |args, _| match index.read_all(args[0].text()) {
            Err(Fault::TooDeep) => Err(refusal(Fault::TooDeep)),
            read => Ok(Value::Bool(read.is_ok())),
        })
    }),
    // What text goes through where a list is needed.
    prepared("ITEMS", &[Text], List, |_| {
        let mut index = Index::default();
        kernel(move |args, out| match args[0].text().trim_ascii() {
            b"" | b"null" => Ok(Value::Null),
            text @ [b'[', ..] => {
                for item in index.read_all(text).map_err(refusal)?.items() {
                    list::push_with(out, |out| (item.kind() != Kind::Null).then(|| item.decode(out)));
                }
                Ok(Value::List(out))
            }
            _ => Err("not a JSON array; make a list with string_split or regexp_extract_all"),
        })
    }),
];

fn refusal(fault: Fault) -> Refusal {
    match fault {
        Fault::Invalid => "not valid JSON; test it first with json_valid(x)",
        Fault::TooDeep => "the JSON nests deeper than the limit of 128 levels",
    }
}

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

/// `read` gets the whole text, the value at the path, and a buffer.
fn at_path(constants: Constants, read: for<'a> fn(&'a [u8], json::Value, &'a mut Vec<u8>) -> Value<'a>) -> Prepared {
    let steps = steps(literal(constants, 1, "path")?)
        .ok_or("write the path as 'key', '$.key.other[0]' or '/key/0'; for every item of an array, use an Explode")?;
    let mut index = Index::default();
    kernel(move |args, out| {
        let text = args[0].text();
        if text.trim_ascii().is_empty() {
            return Ok(Value::Null);
        }
        let found = steps.iter().try_fold(index.read_all(text).map_err(refusal)?, |value, step| match value.kind() {
            Kind::Array => value.item(step.index?),
            _ => value.member(step.key.as_ref()?.as_bytes()),
        });
        Ok(found.map_or(Value::Null, |found| read(text, found, out)))
    })
}
