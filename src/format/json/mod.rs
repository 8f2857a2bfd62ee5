//! JSON lines: one object on each line, whose top-level keys are the fields.

mod encode;
mod frame;
mod grammar;
mod keys;
mod scanner;
mod sniff;

pub use encode::JsonEncoder;
pub(super) use frame::frame;
pub(super) use grammar::unescape;
pub(crate) use keys::Keys;
pub(super) use scanner::{Member, Scanner};
pub(super) use sniff::{check_not_array, first_keys, sniff};
