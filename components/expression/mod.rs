//! SQL expressions.
//!
//! [`syntax`] turns text into a [`Term`](syntax::Term). [`compile`] gives each term a [`Type`],
//! resolves its names and spells out every conversion. The resulting [`Expression`] owns the buffers
//! that its values borrow, so evaluating it allocates nothing.

mod by_column;
mod compile;
pub mod convert;
pub mod decimal;
mod evaluate;
mod function;
pub mod json;
pub mod list;
mod loops;
mod lower;
mod patience;
mod problem;
#[cfg(test)]
mod properties;
mod sieve;
pub mod syntax;
mod value;
mod vector;

pub use by_column::{ByColumn, choose};
pub use compile::{AGGREGATES, Scope, compile, compile_as};
pub use evaluate::{Expression, Row};
pub use patience::Patience;
pub use problem::{Problem, reported};
pub use value::{Type, Value};
pub use vector::{Vector, tag};
