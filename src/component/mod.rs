//! The five kinds of component, and the registry that a topology's names are looked up in.
//!
//! Each kind is a trait with a name, a typed config and `build`. The config's doc comments become
//! help, reference and JSON Schema. `build` has no side effects: `check` calls nothing else.

mod emitter;
mod filter;
mod input;
mod keyed;
mod metrics;
mod output;
mod record;
mod registry;
mod setup;
mod sieve;
mod upload;

pub use emitter::Emitter;
pub(crate) use filter::Sorter;
pub use filter::{Filter, MergeFilter, Tag, Verdict, Verdicts};
pub use input::Input;
pub(crate) use keyed::Slot;
pub use keyed::{KeyState, KeyedFilter};
pub use metrics::Metrics;
pub use output::{Commit, Ending, Output, Records};
pub use record::Record;
pub(crate) use registry::{AnyInput, AnyMetrics, AnyOutput, AnyUpload, Built};
pub use registry::{Description, Kind, Registry};
pub use setup::Setup;
pub(crate) use setup::{Scope, Wishes};
#[cfg(feature = "parquet")]
pub(crate) use sieve::Test;
pub use sieve::{Answer, Bounds, Sieve};
pub use upload::{Delivery, Schedule, Upload};
