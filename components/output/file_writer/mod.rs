//! Files.

use processor::Registry;

pub fn register(_registry: &mut Registry) {}
