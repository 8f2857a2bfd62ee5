//! Files, folders and objects.

use processor::Registry;

pub fn register(_registry: &mut Registry) {}
