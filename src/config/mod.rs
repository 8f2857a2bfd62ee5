//! The types that components use in their configs, and how a topology's text becomes them.
//!
//! Keys match in any case. `""` means "not set", and so does a zero given to a type that has none,
//! such as [`Period`] or `NonZeroUsize`.

mod deserialize;
mod mistake;
mod node;
mod pattern;
mod units;
mod variables;

pub(crate) use deserialize::{read, read_config};
pub use mistake::{Mistake, Mistakes, suggest};
pub(crate) use node::Node;
pub use pattern::Pattern;
pub use units::{Character, NoConfig, Offset, Period, Size, Sql};
pub use variables::Variables;
