//! The filters that take SQL expressions.

mod aggregate;
mod explode;
mod set;
mod r#where;

use processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.merge_filter::<aggregate::Aggregate>();
    registry.filter::<explode::Explode>();
    registry.filter::<set::Set>();
    registry.filter::<r#where::Where>();
}
