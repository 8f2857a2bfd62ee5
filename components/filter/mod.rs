//! The built-in filters.

mod not_null;
mod sql;

use processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.filter::<not_null::NotNull>();
    sql::register(registry);
}
