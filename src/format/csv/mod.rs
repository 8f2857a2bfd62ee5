//! CSV: RFC 4180 with LF or CRLF, in which a quote inside an unquoted field is an ordinary character.

mod encode;
mod frame;
mod grammar;
mod kernel;
pub(super) mod sniff;
pub(super) mod unpad;

use encoding_rs::Encoding;

pub use encode::CsvEncoder;
pub(super) use frame::{Scratch, frame};
pub(super) use grammar::{Cell, cell, unquote};

/// A topology's `[csv]` section.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CsvOptions {
    /// `field_separator`, if set.
    pub separator: Option<u8>,
    /// `header`, if set.
    pub header: Option<bool>,
    /// `quote`, if set.
    pub quote: Option<bool>,
    /// The decimal mark of numbers: `b'.'` or `b','`.
    pub decimal: u8,
    /// `encoding`, unless it is UTF-8.
    pub(crate) encoding: Option<&'static Encoding>,
    /// Whether the topology has `[fields]`.
    pub(crate) declared: bool,
}

impl Default for CsvOptions {
    fn default() -> Self {
        CsvOptions { separator: None, header: None, quote: None, decimal: b'.', encoding: None, declared: false }
    }
}

impl CsvOptions {
    pub(crate) fn dialect(&self, separator: u8) -> Dialect {
        Dialect { separator, quote: self.quote.unwrap_or(separator == b'\t' || !separator.is_ascii_control()) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub separator: u8,
    pub quote: bool,
}
