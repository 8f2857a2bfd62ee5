//! The built-in inputs.

pub mod list;
pub mod queue;
pub mod tcp;

use processor::Registry;

pub fn register(registry: &mut Registry) {
    list::register(registry);
    queue::register(registry);
    tcp::register(registry);
}
