//! The types that components use in their configs, and how a topology's text becomes them.
//!
//! Keys match in any case. `""` means "not set", and so does a zero given to a type that has none,
//! such as [`Period`] or `NonZeroUsize`.

mod byte_runs;
mod deserialize;
mod mistake;
mod node;
mod pattern;
mod units;
mod variables;

pub(crate) use deserialize::{missing_key, read, read_config};
pub(crate) use mistake::suggest_or;
pub use mistake::{Mistake, Mistakes, suggest};
pub(crate) use node::{Node, Value};
pub use pattern::Pattern;
pub use units::{Character, NoConfig, Offset, Period, Size, Sql};
pub use variables::Variables;

/// The text of a topology or of an environment file, by its byte-order mark or else as UTF-8.
pub(crate) fn read_text(path: &std::path::Path) -> std::io::Result<String> {
    use std::io::Read;
    const LIMIT: u64 = 16 << 20;
    let mut bytes = Vec::new();
    if std::fs::File::open(path)?.take(LIMIT).read_to_end(&mut bytes)? as u64 == LIMIT {
        return Err(std::io::Error::other("it passes the limit of 16 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(std::io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}
