//! The built-in components. They use only the public API, as a user's would.

mod filter;
mod input;
mod metrics;
mod output;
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
    registry
}
