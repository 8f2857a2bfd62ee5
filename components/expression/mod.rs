//! SQL expressions.

pub mod convert;
mod decimal;
