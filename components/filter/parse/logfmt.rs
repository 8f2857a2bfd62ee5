//! Lines of `key=value`.

use std::ops::Range;

use super::line::Line;
use crate::components::expression::json::unescape;

/// The keys that are wanted, and where each was found in the line in hand.
#[derive(Clone)]
pub struct Logfmt {
    keys: Vec<String>,
    found: Vec<Value>,
}

#[derive(Clone)]
enum Value {
    Plain(Range<usize>),
    Escaped(Range<usize>),
    /// A key with no `=`.
    Flag,
}

impl Logfmt {
    pub fn new(keys: Vec<String>) -> Logfmt {
        Logfmt { found: vec![Value::Flag; keys.len()], keys }
    }

    /// Reads a line, which must hold at least one pair. Of a repeated key, the last value wins.
    pub fn read(&mut self, line: &mut Line) -> Option<()> {
        self.found.fill(Value::Plain(0..0));
        let mut has_pair = false;
        loop {
            while line.eat(b' ') || line.eat(b'\t') {}
            let rest = line.rest();
            if rest.is_empty() {
                break;
            }
            let key = &rest[..rest.iter().take_while(|byte| !matches!(byte, b'=' | b' ' | b'\t')).count()];
            line.at += key.len();
            let value = if line.eat(b'=') { value(line)? } else { Value::Flag };
            has_pair |= !key.is_empty() && !matches!(value, Value::Flag);
            if let Some(index) = self.keys.iter().position(|wanted| wanted.as_bytes() == key) {
                self.found[index] = value;
            }
        }
        for ((key, value), &field) in self.keys.iter().zip(&self.found).zip(std::mem::take(&mut line.fields)) {
            match value.clone() {
                Value::Plain(range)
                    if key == "time"
                        && let Some(utc) =
                            line.times.convert(&line.text[range.clone()], |times, text| times.standard.parse(text)) =>
                {
                    line.parts.text(field, |out| out.extend_from_slice(utc));
                }
                Value::Plain(range) => line.parts.range(field, range),
                Value::Escaped(range) => line.parts.text(field, |out| unescape(&line.text[range], out)),
                Value::Flag => line.parts.text(field, |out| out.extend_from_slice(b"true")),
            }
        }
        has_pair.then_some(())
    }
}

#[inline]
fn value(line: &mut Line) -> Option<Value> {
    let (start, rest) = (line.at, line.rest());
    if !rest.starts_with(b"\"") {
        line.at += memchr::memchr2(b' ', b'\t', rest).unwrap_or(rest.len());
        return Some(Value::Plain(start..line.at));
    }
    line.at += super::line::quoted_length(rest)?;
    let range = start + 1..line.at - 1;
    Some(if line.text[range.clone()].contains(&b'\\') { Value::Escaped(range) } else { Value::Plain(range) })
}
