//! A line that a preset reads from left to right.

use std::ops::Range;

use memchr::{memchr, memchr2};
use processor::Field;

use crate::components::expression::convert::first_in_word;
use crate::components::filter::parts::Parts;
use crate::components::filter::time::{Layout, Moment};

/// A position in a line, and the fields that are still to be given.
pub struct Line<'a> {
    pub text: &'a [u8],
    pub at: usize,
    pub fields: &'a [Field],
    pub parts: &'a mut Parts,
    pub times: &'a mut Times,
}

/// The layouts of a preset's times, and the last one that it converted.
#[derive(Clone)]
pub struct Times {
    pub access: Layout,
    pub syslog: Layout,
    pub standard: Layout,
    text: Vec<u8>,
    utc: Vec<u8>,
}

impl Default for Times {
    fn default() -> Times {
        Times {
            access: Layout::new("02/Jan/2006:15:04:05 -0700"),
            syslog: Layout::new("Jan _2 15:04:05"),
            standard: Layout::new("RFC3339Nano"),
            text: Vec::new(),
            utc: Vec::new(),
        }
    }
}

impl Times {
    /// Forgets the last time, whose meaning may depend on its source.
    pub fn reset(&mut self) {
        self.text.clear();
    }

    /// RFC 3339 in UTC for what `parse` makes of `text`. Neighbours in a log mostly have the same time.
    #[inline]
    pub fn convert<'t>(
        &mut self,
        text: &'t [u8],
        parse: impl FnOnce(&Times, &'t [u8]) -> Option<Moment<'t>>,
    ) -> Option<&[u8]> {
        if text.is_empty() || text != self.text {
            let time = parse(self, text)?.to_utc()?;
            self.utc.clear();
            self.standard.print(&time, &mut self.utc);
            text.clone_into(&mut self.text);
        }
        Some(&self.utc)
    }
}

impl<'a> Line<'a> {
    /// What has not been read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    /// Steps over a byte, if it is next.
    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.text.get(self.at) == Some(&byte);
        self.at += usize::from(found);
        found
    }

    /// Reads so many bytes, and the space after them unless the line ends there.
    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Option<Range<usize>> {
        let range = self.at..self.at + length;
        // A branch, so that the next step need not wait for this byte.
        if self.text.get(range.end) == Some(&b' ') {
            self.at = range.end + 1;
            return Some(range);
        }
        self.at = self.text.len().min(range.end);
        (range.end == self.text.len()).then_some(range)
    }

    /// Reads a word of at least one byte.
    #[inline(always)]
    pub fn word(&mut self) -> Option<Range<usize>> {
        let rest = self.rest();
        self.take(Some(first_space(rest).unwrap_or(rest.len())).filter(|&length| length > 0)?)
    }

    /// Reads a string in double quotes, in which a backslash escapes the next byte.
    #[inline(always)]
    pub fn quoted(&mut self) -> Option<Range<usize>> {
        let length = quoted_length(self.rest())?;
        self.take(length).map(|range| range.start + 1..range.end - 1)
    }

    #[inline]
    fn next_field(&mut self) -> Field {
        *self.fields.split_off_first().expect("a preset gives no more fields than it names")
    }

    /// Gives the next field a part of the line. Logs write `-` for nothing.
    #[inline(always)]
    pub fn give(&mut self, range: Range<usize>) {
        let field = self.next_field();
        self.parts.range(field, if &self.text[range.clone()] == b"-" { 0..0 } else { range });
    }

    /// Gives the next field a text of its own.
    pub fn give_text(&mut self, text: &str) {
        let field = self.next_field();
        self.parts.text(field, |out| out.extend_from_slice(text.as_bytes()));
    }

    /// Gives the next field the time that `parse` finds in a part of the line.
    #[inline]
    pub fn give_time(
        &mut self,
        range: Range<usize>,
        parse: impl FnOnce(&Times, &'a [u8]) -> Option<Moment<'a>>,
    ) -> Option<()> {
        let field = self.next_field();
        let utc = self.times.convert(&self.text[range], parse)?;
        self.parts.text(field, |out| out.extend_from_slice(utc));
        Some(())
    }

    /// Gives the next field the next word.
    #[inline(always)]
    pub fn give_word(&mut self) -> Option<()> {
        self.word().map(|word| self.give(word))
    }

    /// Gives the next field the next quoted string.
    #[inline(always)]
    pub fn give_quoted(&mut self) -> Option<()> {
        self.quoted().map(|string| self.give(string))
    }

    /// Gives the next field the next word, which is digits or `-`.
    #[inline(always)]
    pub fn give_number(&mut self) -> Option<()> {
        let digits = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        let length = if digits > 0 { digits } else { self.rest().starts_with(b"-").then_some(1)? };
        self.take(length).map(|number| self.give(number))
    }

    /// Leaves the remaining fields empty.
    #[inline]
    pub fn give_up_rest(&mut self) {
        std::mem::take(&mut self.fields).iter().for_each(|&field| self.parts.range(field, 0..0));
    }
}

/// `memchr` for a space that is mostly so near that the call would be most of the cost.
#[inline(always)]
pub fn first_space(text: &[u8]) -> Option<usize> {
    match first_in_word(text.first_chunk().map_or(0, |&head| u128::from_le_bytes(head)), b' ') {
        16 => memchr(b' ', text),
        near => Some(near),
    }
}

/// The length of the quoted string that starts `text`, with its quotes.
#[inline(always)]
pub fn quoted_length(text: &[u8]) -> Option<usize> {
    let mut at = text.starts_with(b"\"").then_some(1)?;
    loop {
        at += memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}
