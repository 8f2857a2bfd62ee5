//! `LIKE` and regular expressions. Patterns are constants, compiled once.

use processor::config::Pattern;
use regex::bytes::{CaptureLocations, Match, Regex};

use super::super::Type::{Bool, List, Number, Text};
use super::super::list;
use super::text::append;
use super::{Constants, Function, Prepared, Value, kernel, literal, prepared};

pub const ALL: &[Function] = &[
    prepared("LIKE", &[Text, Text, Text], Bool, |constants| like(constants, "")).optional(1),
    prepared("ILIKE", &[Text, Text, Text], Bool, |constants| like(constants, "(?i)")).optional(1),
    prepared("regexp_matches", &[Text, Text, Text], Bool, |constants| test(regex(constants, 2, false)?)).optional(1),
    prepared("regexp_full_match", &[Text, Text, Text], Bool, |constants| test(regex(constants, 2, true)?)).optional(1),
    prepared("regexp_extract", &[Text, Text, Number, Text], Text, extract).optional(2),
    prepared("regexp_extract_all", &[Text, Text, Number, Text], List, extract_all).optional(2),
    prepared("regexp_replace", &[Text, Text, Text, Text], Text, replace).optional(1),
    prepared("regexp_split_to_array, string_split_regex", &[Text, Text, Text], List, split).optional(1),
];

/// The pattern in the second argument, under the options in another.
fn regex(constants: Constants, options: usize, whole: bool) -> Result<Regex, String> {
    let mut pattern = literal(constants, 1, "pattern")?.to_string();
    Pattern::new(&pattern)?;
    for option in literal(constants, options, "options")?.chars() {
        match option {
            'i' | 's' => pattern.insert_str(0, &format!("(?{option})")),
            'c' | 'g' => {}
            _ => return Err("the options are i (any case), s (a dot matches a line end) and g (replace all)".into()),
        }
    }
    Ok(Regex::clone(&*Pattern::new(&if whole { format!(r"\A(?:{pattern})\z") } else { pattern })?))
}

fn test(regex: Regex) -> Prepared {
    kernel(move |args, _| Ok(Value::Bool(regex.is_match(args[0].text()))))
}

fn like(constants: Constants, flags: &str) -> Prepared {
    const ANYTHING: &str = "(?s-u:.)*";
    let escape = literal(constants, 2, "escape")?;
    if escape.chars().count() > 1 {
        return Err("the escape must be one character".into());
    }
    let mut pattern = String::from(r"\A");
    let mut characters = literal(constants, 1, "pattern")?.chars();
    while let Some(character) = characters.next() {
        pattern += &match character {
            _ if escape.contains(character) => {
                regex::escape(&characters.next().ok_or("the pattern ends with its escape")?.to_string())
            }
            '%' => ANYTHING.into(),
            '_' => "(?s:.)".into(),
            _ => regex::escape(&character.to_string()),
        };
    }
    // Without its anchors, `%word%` is a plain search for the word.
    let pattern = format!(r"{flags}{pattern}\z");
    let pattern = pattern.replace(&format!(r"\A{ANYTHING}"), "").replace(&format!(r"{ANYTHING}\z"), "");
    test(Regex::new(&pattern).map_err(|error| error.to_string())?)
}

/// The group that the third argument names.
fn group_number(constants: Constants, regex: &Regex) -> Result<usize, String> {
    let group = constants.get(2).map_or(Some(0), |group| group.filter(|group| !group.is_null())?.integer().ok());
    let group = group.and_then(|group| usize::try_from(group).ok()).filter(|&group| group < regex.captures_len());
    group.ok_or_else(|| format!("the group must be a constant from 0 to {}", regex.captures_len() - 1))
}

/// One group of a match. Unlike `captures_iter` this allocates nothing, and group 0 costs nothing.
fn group<'a>(regex: &Regex, groups: &mut CaptureLocations, text: &'a [u8], found: Match, number: usize) -> &'a [u8] {
    if number == 0 {
        return &text[found.range()];
    }
    regex.captures_read_at(groups, text, found.start());
    groups.get(number).map_or(&[], |(start, end)| &text[start..end])
}

fn extract(constants: Constants) -> Prepared {
    let regex = regex(constants, 3, false)?;
    let (number, mut groups) = (group_number(constants, &regex)?, regex.capture_locations());
    kernel(move |args, _| {
        let text = args[0].text();
        Ok(Value::Text(regex.find(text).map_or(&[], |found| group(&regex, &mut groups, text, found, number))))
    })
}

fn extract_all(constants: Constants) -> Prepared {
    let regex = regex(constants, 3, false)?;
    let (number, mut groups) = (group_number(constants, &regex)?, regex.capture_locations());
    kernel(move |args, out| {
        let text = args[0].text();
        regex.find_iter(text).for_each(|found| list::push(out, group(&regex, &mut groups, text, found, number)));
        Ok(Value::List(out))
    })
}

fn replace(constants: Constants) -> Prepared {
    let regex = regex(constants, 3, false)?;
    let mut groups = regex.capture_locations();
    let limit = if literal(constants, 3, "options")?.contains('g') { usize::MAX } else { 1 };
    kernel(move |args, out| {
        let text = args[0].text();
        let mut copied = 0;
        for found in regex.find_iter(text).take(limit) {
            append(out, &text[copied..found.start()])?;
            copied = found.end();
            let mut rest = args[2].text();
            while let Some(at) = memchr::memchr(b'\\', rest) {
                append(out, &rest[..at])?;
                match rest.get(at + 1) {
                    Some(b'\\') => append(out, b"\\")?,
                    Some(digit @ b'0'..=b'9') if usize::from(digit - b'0') < groups.len() => {
                        append(out, group(&regex, &mut groups, text, found, usize::from(digit - b'0')))?;
                    }
                    _ => return Err(r"in the replacement, \ must come before a group's number or another \"),
                }
                rest = &rest[at + 2..];
            }
            append(out, rest)?;
        }
        append(out, &text[copied..])?;
        Ok(Value::Text(out))
    })
}

fn split(constants: Constants) -> Prepared {
    let regex = regex(constants, 2, false)?;
    kernel(move |args, out| {
        regex.split(args[0].text()).for_each(|item| list::push(out, item));
        Ok(Value::List(out))
    })
}
