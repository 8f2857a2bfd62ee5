//! A topology as a tree that knows its lines. Its strings still hold their variables.

use std::fmt::Write;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Mistakes, Variables};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub line: u32,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Text(String),
    Integer(i64),
    Float(f64),
    Bool(bool),
    List(Vec<Node>),
    Table(Vec<(String, Node)>),
}

/// Baker accepts raw control bytes in strings and TOML does not, so they cross the parser as these
/// private-use characters.
const CONTROLS: u32 = 0x10_FF00;

/// With more, the file is probably no topology at all.
const MOST_SYNTAX_ERRORS: usize = 10;

impl Node {
    pub fn parse(text: &str, variables: &Variables, mistakes: &mut Mistakes) -> Option<Node> {
        let text = prepare(text, variables);
        let starts: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let line = |offset: usize| starts.partition_point(|&end| end < offset) as u32 + 1;
        let (table, errors) = DeTable::parse_recoverable(&text);
        let mut faults: Vec<_> =
            errors.iter().map(|error| (error.span().map_or(0, |span| line(span.start)), error.message())).collect();
        faults.dedup_by_key(|(at, _)| *at);
        for &(at, fault) in faults.iter().take(MOST_SYNTAX_ERRORS) {
            let written = text.split('\n').nth(at.saturating_sub(1) as usize).unwrap_or_default();
            mistakes.add(at, format!("not valid TOML: {}", explain(fault, written)));
        }
        if let Some(&(at, _)) = faults.get(MOST_SYNTAX_ERRORS) {
            let more = faults.len() - MOST_SYNTAX_ERRORS;
            mistakes.add(at, format!("and {more} more from here on; check that this file is the topology"));
        }
        let root = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
        errors.is_empty().then(|| Node { line: 0, ..convert(&root, &line) })
    }

    /// The value of a table's key, in any case.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, node)| node)
    }

    pub fn entries(&self) -> &[(String, Node)] {
        if let Value::Table(entries) = &self.value { entries } else { &[] }
    }

    /// The tables under a key that is written `[key]` or `[[key]]`.
    pub fn sections(&self, key: &str) -> &[Node] {
        match self.get(key) {
            Some(Node { value: Value::List(items), .. }) => items,
            Some(one) => std::slice::from_ref(one),
            None => &[],
        }
    }

    pub fn line_of(&self, key: &str) -> u32 {
        self.get(key).map_or(self.line, |node| node.line)
    }

    /// The line of the string that is `text`, or else holds it, or else this node's own.
    pub fn line_mentioning(&self, text: &str) -> u32 {
        let config = self.get("config").unwrap_or(self);
        let exact = |own: &str| own == text;
        config
            .find(&exact)
            .or_else(|| self.find(&exact))
            .or_else(|| config.find(&|own| own.contains(text)))
            .unwrap_or(self.line)
    }

    pub fn find(&self, matches: &dyn Fn(&str) -> bool) -> Option<u32> {
        match &self.value {
            Value::Text(text) => matches(text).then_some(self.line),
            Value::List(items) => items.iter().find_map(|item| item.find(matches)),
            Value::Table(entries) => entries.iter().find_map(|(_, node)| node.find(matches)),
            _ => None,
        }
    }

    /// Appends a form that is equal for equal meanings: no comments, layout or variables.
    pub fn canonical(&self, variables: &Variables, out: &mut String) {
        match &self.value {
            Value::Text(text) => drop(write!(out, "{:?}", variables.expand(text, false).as_ref().unwrap_or(text))),
            Value::List(items) => {
                out.push('[');
                items.iter().for_each(|item| item.canonical(variables, out));
                out.push(']');
            }
            Value::Table(entries) => {
                let mut entries: Vec<_> = entries.iter().collect();
                entries.sort_by_key(|(key, _)| key);
                out.push('{');
                for (key, node) in entries {
                    out.push_str(key);
                    node.canonical(variables, out);
                }
                out.push('}');
            }
            Value::Integer(number) => drop(write!(out, "{number};")),
            Value::Float(number) => drop(write!(out, "{number};")),
            Value::Bool(truth) => drop(write!(out, "{truth};")),
        }
    }
}

/// Adds a remedy to the parser's words about a line.
fn explain(fault: &str, line: &str) -> String {
    let remedy = match fault {
        _ if fault.contains("carriage return") => "save the file with LF or CRLF line ends",
        _ if fault.contains("escape") || fault.contains("hexadecimal") => {
            "put text that has backslashes in single quotes, or in three of them if it has single quotes too"
        }
        "duplicate key" if line.trim_start().starts_with('[') => {
            "for several filters or outputs, start each with double brackets, as in [[output]]"
        }
        "duplicate key" => "set it once in its section",
        _ if line.contains(['“', '”', '‘', '’']) => "replace the curly quotes with straight ones",
        _ if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) => {
            "replace the no-break or other special space with a plain one"
        }
        _ if fault.contains("must be quoted") => "put text in quotes, as in name = \"List\"",
        _ if fault.contains("no value") => "write key = value, or start a comment with #",
        _ => return fault.into(),
    };
    format!("{}; {remedy}", fault.split(", expected").next().unwrap_or(fault))
}

fn convert(spanned: &Spanned<DeValue>, line: &dyn Fn(usize) -> u32) -> Node {
    let restore = |text: &str| -> String {
        text.chars().map(|c| u32::from(c).checked_sub(CONTROLS).and_then(char::from_u32).unwrap_or(c)).collect()
    };
    let value = match spanned.get_ref() {
        DeValue::String(text) => Value::Text(restore(text)),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| Value::Float(number.as_str().parse().unwrap_or(f64::INFINITY)), Value::Integer),
        DeValue::Float(number) => Value::Float(number.as_str().parse().unwrap_or(f64::NAN)),
        DeValue::Boolean(truth) => Value::Bool(*truth),
        DeValue::Datetime(time) => Value::Text(time.to_string()),
        DeValue::Array(items) => Value::List(items.iter().map(|item| convert(item, line)).collect()),
        DeValue::Table(table) => {
            let mut entries: Vec<_> = table.iter().collect();
            entries.sort_by_key(|(key, _)| key.span().start);
            let entry = |(key, value): (&Spanned<toml::de::DeString>, _)| {
                (restore(key.get_ref()), Node { line: line(key.span().start), ..convert(value, line) })
            };
            Value::Table(entries.into_iter().map(entry).collect())
        }
    };
    Node { line: line(spanned.span().start), value }
}

/// Makes the text valid TOML, line for line. Variables inside strings wait until the string is read,
/// so that no value can end one. A variable outside becomes its value if that is TOML (`procs = $N`),
/// and a string otherwise.
fn prepare(mut text: &str, variables: &Variables) -> String {
    let mut out = String::with_capacity(text.len());
    let mut closer: Option<&str> = None;
    while let Some(first) = text.chars().next() {
        let mut length = first.len_utf8();
        match closer {
            Some(_) if first.is_ascii_control() && !"\t\r\n".contains(first) => {
                out.extend(char::from_u32(CONTROLS + u32::from(first)));
                text = &text[1..];
                continue;
            }
            Some(end) if end.starts_with('"') && (text.starts_with("\\\"") || text.starts_with("\\\\")) => length = 2,
            Some(end) if text.starts_with(end) => {
                // Up to two quotes before a closing triple belong to the string.
                length = if end.len() == 3 { text.len() - text.trim_start_matches(first).len() } else { 1 };
                closer = None;
            }
            Some(end) if first == '\n' && end.len() == 1 => closer = None,
            Some(_) => {}
            None if first == '#' => closer = Some("\n"),
            None if first == '$' => {
                let reference = variables.reference(text);
                let is_toml =
                    |value: &String| !value.contains(['\n', '\r']) && DeValue::parse(&format!("[{value}\n]")).is_ok();
                match reference.value.ok().flatten().filter(|value| is_toml(value) && !value.is_empty()) {
                    Some(value) => out.push_str(&value.replace('$', "$$")),
                    None => drop(write!(out, "{:?}", &text[..reference.length])),
                }
                text = &text[reference.length..];
                continue;
            }
            None => {
                closer = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| text.starts_with(quote));
                length = closer.map_or(length, str::len);
            }
        }
        out.push_str(&text[..length]);
        text = &text[length..];
    }
    out
}
