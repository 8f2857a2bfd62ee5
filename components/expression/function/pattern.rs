//! `LIKE` and regular expressions. Patterns are constants, compiled once.

use std::ops::Range;

use processor::config::Pattern;
use regex::bytes::{CaptureLocations, Regex};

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
fn regex(constants: Constants, options: usize, whole: bool) -> Result<Pattern, String> {
    let mut pattern = literal(constants, 1, "pattern")?.to_string();
    Pattern::new(&pattern)?;
    for option in literal(constants, options, "options")?.chars() {
        match option {
            'i' | 's' => pattern.insert_str(0, &format!("(?{option})")),
            'c' | 'g' => {}
            _ => return Err("the options are i (any case), s (a dot matches a line end) and g (replace all)".into()),
        }
    }
    Pattern::new(&if whole { format!(r"\A(?:{pattern})\z") } else { pattern })
}

fn test(regex: Pattern) -> Prepared {
    kernel(move |args, _| Ok(Value::Bool(regex.is_match(args[0].text()))))
}

fn like(constants: Constants, flags: &str) -> Prepared {
    const ANYTHING: &str = "(?s:.)*";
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
    test(Pattern::new(&pattern)?)
}

/// The group that the third argument names.
fn group_number(constants: Constants, regex: &Regex) -> Result<usize, String> {
    let group = constants.get(2).map_or(Some(0), |group| group.filter(|group| !group.is_null())?.integer().ok());
    let group = group.and_then(|group| usize::try_from(group).ok()).filter(|&group| group < regex.captures_len());
    group.ok_or_else(|| format!("the group must be a constant from 0 to {}", regex.captures_len() - 1))
}

/// Where one group of a match lies. Unlike `captures_iter` this allocates nothing, and group 0 costs nothing.
fn group(
    regex: &Regex,
    groups: &mut CaptureLocations,
    haystack: &[u8],
    found: Range<usize>,
    number: usize,
) -> Range<usize> {
    if number == 0 {
        return found;
    }
    regex.captures_read_at(groups, haystack, found.start);
    groups.get(number).map_or(0..0, |(start, end)| start..end)
}

fn extract(constants: Constants) -> Prepared {
    let regex = regex(constants, 3, false)?;
    let (number, mut groups) = (group_number(constants, &regex)?, regex.capture_locations());
    kernel(move |args, _| {
        let (text, haystack) = (args[0].text(), &regex.haystack(args[0].text()));
        let found =
            regex.find(haystack).map_or(0..0, |found| group(&regex, &mut groups, haystack, found.range(), number));
        Ok(Value::Text(&text[found]))
    })
}

fn extract_all(constants: Constants) -> Prepared {
    let regex = regex(constants, 3, false)?;
    let (number, mut groups) = (group_number(constants, &regex)?, regex.capture_locations());
    kernel(move |args, out| {
        let (text, haystack) = (args[0].text(), &regex.haystack(args[0].text()));
        regex.each_match(haystack, |found| list::push(out, &text[group(&regex, &mut groups, haystack, found, number)]));
        Ok(Value::List(out))
    })
}

fn replace(constants: Constants) -> Prepared {
    let regex = regex(constants, 3, false)?;
    let mut groups = regex.capture_locations();
    let (all, mut matches) = (literal(constants, 3, "options")?.contains('g'), Vec::new());
    kernel(move |args, out| {
        let (text, haystack) = (args[0].text(), &regex.haystack(args[0].text()));
        let mut copied = 0;
        match all {
            true => regex.each_match(haystack, |found| matches.push(found)),
            false => matches.extend(regex.find(haystack).map(|found| found.range())),
        }
        for found in matches.drain(..) {
            append(out, &text[copied..found.start])?;
            copied = found.end;
            let mut rest = args[2].text();
            while let Some(at) = memchr::memchr(b'\\', rest) {
                append(out, &rest[..at])?;
                match rest.get(at + 1) {
                    Some(b'\\') => append(out, b"\\")?,
                    Some(digit @ b'0'..=b'9') if usize::from(digit - b'0') < groups.len() => {
                        append(
                            out,
                            &text[group(&regex, &mut groups, haystack, found.clone(), usize::from(digit - b'0'))],
                        )?;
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
        let (text, mut start) = (args[0].text(), 0);
        regex.each_match(&regex.haystack(text), |found| {
            // An empty match stands only between characters.
            if found.end > 0 && found.start < text.len() {
                list::push(out, &text[start..found.start]);
                start = found.end;
            }
        });
        list::push(out, &text[start..]);
        Ok(Value::List(out))
    })
}
