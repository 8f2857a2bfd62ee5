//! The built-in outputs.

pub mod file_writer;
pub mod local;
pub mod service;

use processor::Registry;

pub fn register(registry: &mut Registry) {
    file_writer::register(registry);
    local::register(registry);
    service::register(registry);
}
