//! The filters that take SQL expressions.

use processor::Registry;

pub fn register(_registry: &mut Registry) {}
