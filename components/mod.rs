//! The built-in components. They use only the public API, as a user's would.

#[cfg(feature = "aws")]
mod aws;
mod expression;
mod filter;
mod input;
#[cfg(feature = "kafka")]
mod kafka;
mod listener;
mod metrics;
mod output;
mod store;
mod upload;

use processor::Registry;

/// A registry with every built-in component.
pub fn builtin() -> Registry {
    let mut registry = Registry::default();
    input::register(&mut registry);
    filter::register(&mut registry);
    output::register(&mut registry);
    upload::register(&mut registry);
    metrics::register(&mut registry);
    registry.versions(store::version);
    registry
}
