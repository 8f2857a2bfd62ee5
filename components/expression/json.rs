//! Finds the values in a JSON text without decoding or copying any.
//!
//! `serde_json` would allocate for each document, and forget how its numbers were spelt.

use std::ops::Range;

/// How deep arrays and objects may nest.
pub const MAX_DEPTH: usize = 128;

/// Why a text was not read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Invalid,
    TooDeep,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Null,
    Bool(bool),
    Number,
    String { escaped: bool },
    Array,
    Object,
}

#[derive(Clone, Copy)]
struct Entry {
    kind: Kind,
    start: u32,
    end: u32,
    /// The entry that follows this one and all that it holds.
    next: u32,
}

/// The keys and values of one text, in order. It is reused for the next.
#[derive(Clone, Default)]
pub struct Index {
    entries: Vec<Entry>,
}

impl Index {
    /// Checks and indexes the first value in `text`, whatever follows it.
    pub fn read<'a>(&'a mut self, text: &'a [u8]) -> Result<Value<'a>, Fault> {
        self.entries.clear();
        Scanner { text, at: 0, entries: &mut self.entries }.value(0)?;
        Ok(Value { text, entries: &self.entries, index: 0 })
    }

    /// As [`Index::read`], for a text that must hold nothing else.
    pub fn read_all<'a>(&'a mut self, text: &'a [u8]) -> Result<Value<'a>, Fault> {
        let value = self.read(text)?;
        let is_space = |byte: &u8| b" \t\r\n".contains(byte);
        if text[value.spelling().end..].iter().all(is_space) { Ok(value) } else { Err(Fault::Invalid) }
    }
}

/// One value of an indexed text.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    text: &'a [u8],
    entries: &'a [Entry],
    index: usize,
}

impl<'a> Value<'a> {
    #[inline]
    pub fn kind(&self) -> Kind {
        self.entries[self.index].kind
    }

    /// Where it lies in the text. That of a string leaves out the quotes.
    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.entries[self.index].start as usize..self.entries[self.index].end as usize
    }

    /// Where it lies in the text, with the quotes of a string.
    #[inline]
    pub fn spelling(&self) -> Range<usize> {
        let (range, quote) = (self.range(), usize::from(matches!(self.kind(), Kind::String { .. })));
        range.start - quote..range.end + quote
    }

    /// The text at [`Value::range`].
    #[inline]
    pub fn raw(&self) -> &'a [u8] {
        &self.text[self.range()]
    }

    /// Appends what a string means, or how any other value is spelt.
    pub fn decode(&self, out: &mut Vec<u8>) {
        match self.kind() {
            Kind::String { escaped: true } => unescape(self.raw(), out),
            _ => out.extend_from_slice(self.raw()),
        }
    }

    /// The items of an array. Those of an object are its keys and values in turn.
    #[inline]
    pub fn items(self) -> impl Iterator<Item = Value<'a>> + Clone {
        let (mut index, end) = (self.index + 1, self.entries[self.index].next as usize);
        std::iter::from_fn(move || {
            (index < end).then(|| {
                let item = Value { index, ..self };
                index = self.entries[index].next as usize;
                item
            })
        })
    }

    /// The keys and values of an object.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        let mut items = self.items();
        std::iter::from_fn(move || items.next().zip(items.next()))
    }

    /// The item of an array at an index, which counts from the end if it is negative.
    #[inline]
    pub fn item(self, index: i64) -> Option<Value<'a>> {
        let mut items = (self.kind() == Kind::Array).then(|| self.items())?;
        let index = if index < 0 { items.clone().count() as i64 + index } else { index };
        items.nth(index.try_into().ok()?)
    }

    /// The value of an object's key; the last, if it has several.
    #[inline(always)]
    pub fn member(self, name: &[u8]) -> Option<Value<'a>> {
        let own = &self.entries[self.index];
        let (mut at, mut found) = (self.index + 1, None);
        while own.kind == Kind::Object && at < own.next as usize {
            let key = &self.entries[at];
            let spelt = &self.text[key.start as usize..key.end as usize];
            let is_named = match key.kind {
                Kind::String { escaped: true } => means(spelt, name),
                _ => spelt == name,
            };
            if is_named {
                found = Some(at + 1);
            }
            at = self.entries[at + 1].next as usize;
        }
        found.map(|index| Value { index, ..self })
    }
}

#[cold]
fn means(escaped: &[u8], name: &[u8]) -> bool {
    let mut decoded = Vec::new();
    unescape(escaped, &mut decoded);
    decoded == name
}

/// Appends the meaning of what is between a string's quotes. An unknown escape stays as it is, and
/// half a surrogate pair becomes U+FFFD.
pub fn unescape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr(b'\\', text) {
        out.extend_from_slice(&text[..at]);
        let (c, length) = escape(&text[at..]).unwrap_or(('\\', 1));
        out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
        text = &text[at + length..];
    }
    out.extend_from_slice(text);
}

/// The meaning and length of the escape that starts `text`.
fn escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    if let Some(known) = b"\"\\/bfnrt".iter().position(|known| text.get(1) == Some(known)) {
        return Some((b"\"\\/\x08\x0c\n\r\t"[known].into(), 2));
    }
    let c = char::decode_utf16([Some(unit(0)?), unit(6)].into_iter().flatten()).next()?;
    Some(c.map_or((char::REPLACEMENT_CHARACTER, 6), |c| (c, 6 * c.len_utf16())))
}

struct Scanner<'a> {
    text: &'a [u8],
    at: usize,
    entries: &'a mut Vec<Entry>,
}

impl Scanner<'_> {
    /// The next byte that is not a space.
    #[inline]
    fn peek(&mut self) -> Result<u8, Fault> {
        loop {
            match *self.text.get(self.at).ok_or(Fault::Invalid)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    /// Steps over the next byte if it is one of these.
    #[inline]
    fn eat(&mut self, bytes: &[u8]) -> bool {
        let found = self.text.get(self.at).is_some_and(|byte| bytes.contains(byte));
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Result<(), Fault> {
        self.peek()?;
        if self.eat(&[byte]) { Ok(()) } else { Err(Fault::Invalid) }
    }

    #[inline]
    fn push(&mut self, kind: Kind, range: Range<usize>) {
        let next = self.entries.len() as u32 + 1;
        self.entries.push(Entry { kind, start: range.start as u32, end: range.end as u32, next });
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<(), Fault> {
        match self.peek()? {
            b'"' => self.string(),
            b'{' => self.container(Kind::Object, b'}', depth + 1),
            b'[' => self.container(Kind::Array, b']', depth + 1),
            b't' => self.word("true", Kind::Bool(true)),
            b'f' => self.word("false", Kind::Bool(false)),
            b'n' => self.word("null", Kind::Null),
            _ => self.number(),
        }
    }

    fn container(&mut self, kind: Kind, close: u8, depth: usize) -> Result<(), Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault::TooDeep);
        }
        let own = self.entries.len();
        self.push(kind, self.at..self.at);
        self.at += 1;
        while self.peek()? != close {
            if self.entries.len() > own + 1 {
                self.expect(b',')?;
            }
            if kind == Kind::Object {
                self.string()?;
                self.expect(b':')?;
            }
            self.value(depth)?;
        }
        self.at += 1;
        (self.entries[own].end, self.entries[own].next) = (self.at as u32, self.entries.len() as u32);
        Ok(())
    }

    #[inline]
    fn string(&mut self) -> Result<(), Fault> {
        self.expect(b'"')?;
        let (start, mut escaped) = (self.at, false);
        loop {
            self.at += plain_length(&self.text[self.at..]);
            match self.text.get(self.at) {
                Some(b'"') => break,
                Some(b'\\') => self.at += escape(&self.text[self.at..]).ok_or(Fault::Invalid)?.1,
                _ => return Err(Fault::Invalid),
            }
            escaped = true;
        }
        self.push(Kind::String { escaped }, start..self.at);
        self.at += 1;
        Ok(())
    }

    #[inline]
    fn word(&mut self, word: &str, kind: Kind) -> Result<(), Fault> {
        if !self.text[self.at..].starts_with(word.as_bytes()) {
            return Err(Fault::Invalid);
        }
        self.push(kind, self.at..self.at + word.len());
        self.at += word.len();
        Ok(())
    }

    fn number(&mut self) -> Result<(), Fault> {
        let start = self.at;
        self.eat(b"-");
        if !self.eat(b"0") {
            self.digits()?;
        }
        if self.eat(b".") {
            self.digits()?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits()?;
        }
        self.push(Kind::Number, start..self.at);
        Ok(())
    }

    #[inline]
    fn digits(&mut self) -> Result<(), Fault> {
        let count = self.text[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count > 0 { Ok(()) } else { Err(Fault::Invalid) }
    }
}

/// The length of the text before the first quote, backslash or control byte, eight bytes at a time.
#[inline]
fn plain_length(text: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // A byte's top bit says that it is below the limit. Only the lowest such bit is reliable.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let (words, tail) = text.as_chunks::<8>();
    for (index, word) in words.iter().map(|&word| u64::from_le_bytes(word)).enumerate() {
        let hits =
            below(word, 0x20) | below(word ^ (ONES * u64::from(b'"')), 1) | below(word ^ (ONES * u64::from(b'\\')), 1);
        if hits != 0 {
            return index * 8 + hits.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count()
}

#[cfg(test)]
mod tests {
    use serde_json::Value as Tree;

    use super::*;

    fn tree(value: Value) -> Tree {
        let text = |value: Value| {
            let mut text = Vec::new();
            value.decode(&mut text);
            String::from_utf8(text).unwrap()
        };
        match value.kind() {
            Kind::Array => value.items().map(tree).collect(),
            Kind::Object => value.members().map(|(key, value)| (text(key), tree(value))).collect(),
            Kind::String { .. } => text(value).into(),
            _ => serde_json::from_slice(value.raw()).unwrap(),
        }
    }

    #[test]
    fn agrees_with_serde_json_on_damaged_documents() {
        let whole = r#"{"a": [1, -0.5e+3, true, null, {}], "caf\u00e9": "a long \"plain\" text\n", "": [[], false]}"#;
        let (mut random, mut index, mut valid) = (fastrand::Rng::with_seed(1), Index::default(), 0);
        for _ in 0..10_000 {
            let mut text = whole.as_bytes().to_vec();
            for _ in 0..random.usize(1..3) {
                let at = random.usize(1..text.len());
                text.splice(
                    at..at + random.usize(..2),
                    random.choice(*b"{}[],:\"\\ \t01.-e").filter(|_| random.bool()),
                );
            }
            let oracle = serde_json::Deserializer::from_slice(&text).into_iter::<Tree>().next().unwrap().ok();
            valid += usize::from(oracle.is_some());
            assert_eq!(index.read(&text).ok().map(tree), oracle, "{}", text.escape_ascii());
        }
        assert!((1000..9000).contains(&valid));
    }

    #[test]
    fn joins_surrogates_and_survives_a_lone_one() {
        let mut text = Vec::new();
        unescape(br"\ud83d\ude80 \ud83d\u0041 \q", &mut text);
        assert_eq!(text, "🚀 \u{fffd}A \\q".as_bytes());
    }
}
