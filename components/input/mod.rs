//! The built-in input components.

use processor::Registry;

pub fn register(_registry: &mut Registry) {}
