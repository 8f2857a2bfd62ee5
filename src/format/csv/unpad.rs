//! CSV as people type it, with spaces after each separator.

use std::io::{self, Read};

use super::Dialect;

/// Leaves out the spaces that follow a separator, outside quotes.
pub(in crate::format) struct Unpadded<R> {
    inner: R,
    dialect: Dialect,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A quote here starts a quoted field, or is the second of a pair inside one.
    Start,
    AfterSeparator,
    Bare,
    Quoted,
}

impl<R> Unpadded<R> {
    /// `inner` is at the start of a row.
    pub fn new(inner: R, dialect: Dialect) -> Self {
        Unpadded { inner, dialect, place: Place::Start }
    }
}

impl<R: Read> Read for Unpadded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (length, mut kept) = (self.inner.read(buffer)?, 0);
            for at in 0..length {
                self.place = match (self.place, buffer[at]) {
                    (Place::AfterSeparator, b' ') => continue,
                    (Place::Quoted, b'"') => Place::Start,
                    (Place::Quoted, _) => Place::Quoted,
                    (Place::Start | Place::AfterSeparator, b'"') if self.dialect.quote => Place::Quoted,
                    (_, byte) if byte == self.dialect.separator => Place::AfterSeparator,
                    (_, b'\n' | b'\r') => Place::Start,
                    _ => Place::Bare,
                };
                buffer[kept] = buffer[at];
                kept += 1;
            }
            if kept > 0 || length == 0 {
                return Ok(kept);
            }
        }
    }
}
