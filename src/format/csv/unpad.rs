//! CSV as people type it, with spaces after each separator.

use std::io::{self, Read};

use super::Dialect;

/// Leaves out the spaces that follow a separator, outside quotes.
pub(in crate::format) struct Unpadded<R> {
    inner: R,
    dialect: Dialect,
    place: Place,
    line: u64,
    /// The line of the last opening quote, and whether its field has taken in a separator of a later line.
    opened: u64,
    spans: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    AfterSeparator,
    Bare,
    Quoted,
    /// After a quote that ends a quoted field, or is the first of a pair inside one.
    Closed,
}

impl<R> Unpadded<R> {
    /// `inner` is at the start of a row, on this line.
    pub fn new(inner: R, dialect: Dialect, line: u64) -> Self {
        Unpadded { inner, dialect, place: Place::Start, line, opened: line, spans: false }
    }

    /// The framer would take the lines after a stray quote as rows, but they have kept their spaces.
    fn stray_quote(&self) -> io::Error {
        io::Error::other(format!(
            "line {}: a quoted field is not closed, so the spaces after the later separators cannot be told from text; \
             close it, or set [csv] quote = false",
            self.opened
        ))
    }
}

impl<R: Read> Read for Unpadded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (length, mut kept) = (self.inner.read(buffer)?, 0);
            for at in 0..length {
                self.place = match (self.place, buffer[at]) {
                    (Place::AfterSeparator, b' ') => continue,
                    (Place::Quoted, b'"') => Place::Closed,
                    (Place::Quoted, byte) => {
                        self.spans |= byte == self.dialect.separator && self.line > self.opened;
                        Place::Quoted
                    }
                    (Place::Closed, b'"') => Place::Quoted,
                    (Place::Start | Place::AfterSeparator, b'"') if self.dialect.quote => {
                        (self.opened, self.spans) = (self.line, false);
                        Place::Quoted
                    }
                    (_, byte) if byte == self.dialect.separator => Place::AfterSeparator,
                    (_, b'\n' | b'\r') => Place::Start,
                    (Place::Closed, _) if self.spans => return Err(self.stray_quote()),
                    _ => Place::Bare,
                };
                self.line += u64::from(buffer[at] == b'\n');
                buffer[kept] = buffer[at];
                kept += 1;
            }
            if length == 0 && self.place == Place::Quoted && self.spans {
                return Err(self.stray_quote());
            }
            if kept > 0 || length == 0 {
                return Ok(kept);
            }
        }
    }
}
