//! The built-in upload components.

use processor::Registry;

pub fn register(_registry: &mut Registry) {}
