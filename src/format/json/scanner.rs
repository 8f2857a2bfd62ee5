//! Walks the top-level members of a record, and checks all of it on the way.
//!
//! Records mostly have the keys of the one before, in the same order. So each key remembers the
//! text that followed its value last time, up to the next colon, and one comparison then stands for
//! scanning the comma and the key and looking the key up.

use std::ops::Range;
use std::sync::Arc;

use super::grammar::{self, Cause, Scanned, fault, skip_space};
use super::keys::Target;
use crate::record::Layout;

/// About how many bytes the remembered keys may take before they are forgotten.
const MEMORY: usize = 4 << 20;

/// One key with its value, as positions in the text.
#[derive(Clone, Debug)]
pub(in crate::format) struct Member {
    /// Both are as written, with their quotes.
    pub key: Range<usize>,
    pub value: Range<usize>,
    /// Whether the value is a string with an escape.
    pub escaped: bool,
}

impl Member {
    /// Where the field's value stands, unless it must be unescaped. `null` is empty.
    #[inline(always)]
    pub fn plain(&self, text: &[u8]) -> Option<Range<usize>> {
        match text[self.value.start] {
            b'"' => (!self.escaped).then(|| self.value.start + 1..self.value.end - 1),
            b'n' => Some(0..0),
            _ => Some(self.value.clone()),
        }
    }

    /// Appends the value of a string.
    pub fn unescape(&self, text: &[u8], out: &mut Vec<u8>) {
        grammar::unescape(&text[self.value.start + 1..self.value.end - 1], out);
    }

    /// The field's value, in `buffer` if need be.
    #[inline]
    pub fn value<'a>(&self, text: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        if let Some(range) = self.plain(text) {
            return &text[range];
        }
        buffer.clear();
        self.unescape(text, buffer);
        buffer
    }

    pub fn name(&self, text: &[u8]) -> String {
        name(&text[self.key.clone()])
    }
}

fn name(key: &[u8]) -> String {
    let mut name = Vec::new();
    grammar::unescape(&key[1..key.len() - 1], &mut name);
    String::from_utf8_lossy(&name).into()
}

/// The text that leads up to a value, as in `, "price":`.
#[derive(Clone, Default)]
struct Lead {
    text: Box<[u8]>,
    /// The first 16 bytes of `text`, and a mask of as many as there are.
    head: u128,
    mask: u128,
    /// Where in `text` the key stands.
    key: Range<usize>,
    target: Target,
    /// The lead that came after this one last time, or 0.
    next: usize,
}

impl Lead {
    #[inline(always)]
    fn starts(&self, rest: &[u8]) -> bool {
        match rest.first_chunk() {
            Some(head) if self.text.len() <= 16 => u128::from_le_bytes(*head) & self.mask == self.head,
            _ => rest.starts_with(&self.text),
        }
    }
}

#[derive(Clone, Default)]
pub(in crate::format) struct Scanner {
    layout: Arc<Layout>,
    /// The first is not a lead, and stands for the start of a line.
    leads: Vec<Lead>,
    known: foldhash::HashMap<Box<[u8]>, usize>,
    bytes: usize,
}

impl Scanner {
    /// Visits the members of the record that starts at `at`, and gives the position of its newline.
    #[inline(always)]
    pub fn scan(
        &mut self,
        layout: &Arc<Layout>,
        text: &[u8],
        mut at: usize,
        mut visit: impl FnMut(Member, &Target),
    ) -> Scanned {
        if !Arc::ptr_eq(layout, &self.layout) || self.leads.is_empty() {
            self.layout = layout.clone();
            self.forget();
        }
        let mut last = 0;
        loop {
            let guess = self.leads[last].next;
            last = if guess != 0 && self.leads[guess].starts(&text[at..]) {
                guess
            } else if last != 0 && text[at] == b'}' {
                return line_end(text, at + 1);
            } else {
                match self.learn(text, at, last)? {
                    Next::Lead(lead) => lead,
                    Next::End(end) => return line_end(text, end),
                }
            };
            let lead = &self.leads[last];
            let mut start = at + lead.text.len();
            if text[start] <= b' ' {
                start = skip_space(text, start);
            }
            let (end, escaped) = match text[start] == b'"' {
                true => grammar::string(text, start)?,
                false => (grammar::bare_value(text, start, 1)?, false),
            };
            visit(Member { key: at + lead.key.start..at + lead.key.end, value: start..end, escaped }, &lead.target);
            at = end;
        }
    }

    /// Scans what the guess missed, and makes it the guess after `last`.
    #[inline(never)]
    fn learn(&mut self, text: &[u8], start: usize, last: usize) -> Scanned<Next> {
        let mark = skip_space(text, start);
        let at = match (last, text[mark]) {
            (0, b'{') | (1.., b',') => skip_space(text, mark + 1),
            (0, _) => return fault(mark, Cause::NoObject),
            (_, b'}') => return Ok(Next::End(mark + 1)),
            _ => return fault(mark, Cause::NoComma),
        };
        if last == 0 && text[at] == b'}' {
            return Ok(Next::End(at + 1));
        }
        let (key_end, end) = grammar::key(text, at)?;
        let lead = &text[start..end];
        if let Some(&index) = self.known.get(lead) {
            self.leads[last].next = index;
            return Ok(Next::Lead(index));
        }
        if self.bytes > MEMORY {
            self.forget();
        } else {
            self.leads[last].next = self.leads.len();
        }
        let pack =
            |byte: fn(u8) -> u8| lead.iter().take(16).rev().fold(0, |word, &own| word << 8 | u128::from(byte(own)));
        let target = self.layout.keys.target(&name(&text[at..key_end]));
        self.known.insert(lead.into(), self.leads.len());
        self.leads.push(Lead {
            text: lead.into(),
            head: pack(|own| own),
            mask: pack(|_| 0xff),
            key: at - start..key_end - start,
            target,
            next: 0,
        });
        self.bytes += 2 * (lead.len() + size_of::<Lead>());
        Ok(Next::Lead(self.leads.len() - 1))
    }

    #[cold]
    fn forget(&mut self) {
        (self.leads, self.bytes) = (vec![Lead::default()], 0);
        self.known.clear();
    }
}

enum Next {
    Lead(usize),
    /// The object is closed, before this position.
    End(usize),
}

#[inline(always)]
fn line_end(text: &[u8], at: usize) -> Scanned {
    let at = skip_space(text, at);
    if text[at] == b'\n' { Ok(at) } else { fault(at, Cause::Trailing) }
}
