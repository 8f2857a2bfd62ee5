//! The built-in metrics components.

mod datadog;
mod prometheus;

use processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.metrics::<datadog::Datadog>();
    registry.metrics::<prometheus::Prometheus>();
}
