//! The built-in metrics components.

use processor::Registry;

pub fn register(_registry: &mut Registry) {}
