//! Outputs that need no server.

use processor::Registry;

pub fn register(_registry: &mut Registry) {}
