//! Outputs that need no server.

mod nop;

use processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.output::<nop::Nop>();
}
