//! The JSON grammar of RFC 8259, for text in which a newline ends the record.
//!
//! Every function takes text that has a newline somewhere past the position given, which stops each
//! loop without a test for the end. UTF-8 is the caller's to check, a chunk at a time.

use crate::Reason;

/// How deep objects and arrays may nest, the record itself included.
pub(super) const MAX_DEPTH: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::format) enum Cause {
    NoObject,
    NoKey,
    NoColon,
    NoValue,
    NoComma,
    Number,
    Escape,
    Control,
    Deep,
    Trailing,
}

/// Why a line is no record, and where that showed.
#[derive(Clone, Copy, Debug)]
pub(in crate::format) struct Fault {
    pub at: usize,
    pub cause: Cause,
}

pub(super) type Scanned<T = usize> = Result<T, Fault>;

#[cold]
pub(super) fn fault<T>(at: usize, cause: Cause) -> Scanned<T> {
    Err(Fault { at, cause })
}

impl Fault {
    /// Whether the line ended before the record did.
    pub fn is_cut(self, text: &[u8]) -> bool {
        matches!(text[self.at..], [b'\n', ..] | [b'\r', b'\n', ..])
    }

    /// `start` is where the line starts.
    pub fn reason(self, text: &[u8], start: usize) -> Reason {
        let what = match self.cause {
            _ if self.is_cut(text) => {
                return "the line ends inside its JSON object; each record must be whole on one line".into();
            }
            Cause::NoObject => {
                return "the line is not a JSON object; each line must start with { and end with }".into();
            }
            Cause::Deep => return format!("the JSON nests deeper than the limit of {MAX_DEPTH} levels").into(),
            Cause::NoValue | Cause::Number
                if [&b"NaN"[..], b"Infinity"].iter().any(|word| text[self.at..].starts_with(word)) =>
            {
                "JSON has no NaN or Infinity; write null, or put the word in quotes"
            }
            Cause::NoKey => "a key in double quotes must come here, and no comma after the last value",
            Cause::NoColon => "a colon must follow the key",
            Cause::NoValue => {
                "a value must be a string in double quotes, a number, true, false, null, an array or an object"
            }
            Cause::NoComma => "a comma or a closing bracket must follow the value; escape quotes inside a string",
            Cause::Number => "a number is malformed; it takes no leading zero, and digits on both sides of its point",
            Cause::Escape => "an escape is unknown or half a surrogate pair; write a backslash as two",
            Cause::Control => "a string holds a control character; escape it, as in \\t",
            Cause::Trailing => "text follows the object; put each record on a line of its own, with no comma",
        };
        format!("not JSON at byte {}: {what}", self.at - start + 1).into()
    }
}

#[inline(always)]
pub(super) fn skip_space(text: &[u8], mut at: usize) -> usize {
    while matches!(text[at], b' ' | b'\t' | b'\r') {
        at += 1;
    }
    at
}

/// The position of the next quote, backslash or control character, or else the length.
#[inline(always)]
pub(super) fn next_special(text: &[u8], mut at: usize) -> usize {
    const EACH: u64 = u64::MAX / 255;
    let hits = |word: &[u8; 8]| {
        let word = u64::from_le_bytes(*word);
        // Flipping bit 1 puts the quote right after the control characters, so one subtraction finds both.
        let low = (word ^ (EACH * 2)).wrapping_sub(EACH * 0x21);
        let backslash = (word ^ (EACH * b'\\' as u64)).wrapping_sub(EACH);
        (low | backslash) & !word & (EACH * 0x80)
    };
    // Two words at a time, so that the lengths of most values make no difference to the branches.
    while let Some([first, second]) = text[at..].as_chunks().0.first_chunk() {
        let hits = u128::from(hits(first)) | u128::from(hits(second)) << 64;
        if hits != 0 {
            return at + hits.trailing_zeros() as usize / 8;
        }
        at += 16;
    }
    text[at..].iter().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\')).map_or(text.len(), |more| at + more)
}

/// From a string's opening quote to past its closing one. Also says whether it holds an escape.
#[inline(always)]
pub(super) fn string(text: &[u8], quote: usize) -> Scanned<(usize, bool)> {
    let (mut at, mut escaped) = (quote + 1, false);
    loop {
        at = next_special(text, at);
        match text[at] {
            b'"' => return Ok((at + 1, escaped)),
            b'\\' => match escape(&text[at..]) {
                Some((_, length)) => (at, escaped) = (at + length, true),
                None => return fault(at, Cause::Escape),
            },
            _ => return fault(at, Cause::Control),
        }
    }
}

/// The character for which the escape at the start of `text` stands, and the escape's length.
fn escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let character = match *text.get(1)? {
        same @ (b'"' | b'\\' | b'/') => same.into(),
        b'b' => '\x08',
        b'f' => '\x0c',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => {
            let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
            return Some((character, 6 * character.len_utf16()));
        }
    };
    Some((character, 2))
}

/// Appends the value of what stands between a valid string's quotes.
pub(in crate::format) fn unescape(mut inner: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr(b'\\', inner) {
        let (character, length) = escape(&inner[at..]).expect("the string has been scanned");
        out.extend_from_slice(&inner[..at]);
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        inner = &inner[at + length..];
    }
    out.extend_from_slice(inner);
}

/// Steps over a key and its colon. Gives the key's end, and the position after the colon.
pub(super) fn key(text: &[u8], at: usize) -> Scanned<(usize, usize)> {
    if text[at] != b'"' {
        return fault(at, Cause::NoKey);
    }
    let (end, _) = string(text, at)?;
    let colon = skip_space(text, end);
    if text[colon] == b':' { Ok((end, colon + 1)) } else { fault(colon, Cause::NoColon) }
}

/// Steps over a value that stands inside `depth` objects and arrays.
#[inline(always)]
fn value(text: &[u8], at: usize, depth: u32) -> Scanned {
    if text[at] == b'"' { Ok(string(text, at)?.0) } else { bare_value(text, at, depth) }
}

/// The same for one that is not a string.
#[inline(always)]
pub(super) fn bare_value(text: &[u8], at: usize, depth: u32) -> Scanned {
    if matches!(text[at], b'-' | b'0'..=b'9') { number(text, at) } else { word_or_nested(text, at, depth) }
}

/// Kept apart, so that the common values are told by a branch and not through a table.
#[inline(never)]
fn word_or_nested(text: &[u8], at: usize, depth: u32) -> Scanned {
    let word = |word: &[u8]| if text[at..].starts_with(word) { Ok(at + word.len()) } else { fault(at, Cause::NoValue) };
    match text[at] {
        b'{' => nested(text, at, b'}', depth + 1),
        b'[' => nested(text, at, b']', depth + 1),
        b't' => word(b"true"),
        b'f' => word(b"false"),
        _ => word(b"null"),
    }
}

#[inline(always)]
fn number(text: &[u8], start: usize) -> Scanned {
    let digits = |from: usize| match text[from..].iter().position(|byte| !byte.is_ascii_digit()) {
        Some(count @ 1..) => Ok(from + count),
        _ => fault(from, Cause::Number),
    };
    let first = start + usize::from(text[start] == b'-');
    let mut at = digits(first)?;
    if text[first] == b'0' && at > first + 1 {
        return fault(first, Cause::Number);
    }
    if text[at] == b'.' {
        at = digits(at + 1)?;
    }
    if matches!(text[at], b'e' | b'E') {
        at = digits(at + 1 + usize::from(matches!(text[at + 1], b'+' | b'-')))?;
    }
    Ok(at)
}

fn nested(text: &[u8], open: usize, close: u8, depth: u32) -> Scanned {
    if depth > MAX_DEPTH {
        return fault(open, Cause::Deep);
    }
    let mut at = skip_space(text, open + 1);
    if text[at] == close {
        return Ok(at + 1);
    }
    loop {
        if close == b'}' {
            at = skip_space(text, key(text, at)?.1);
        }
        at = skip_space(text, value(text, at, depth)?);
        match text[at] {
            b',' => at = skip_space(text, at + 1),
            other if other == close => return Ok(at + 1),
            _ => return fault(at, Cause::NoComma),
        }
    }
}
