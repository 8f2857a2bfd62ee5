//! A streaming record processor: one topology wires input → filters → output → upload.
//!
//! A program with a filter of its own registers it and hands over to the command line:
//!
//! ```no_run
//! use processor::{Field, Filter, Record, Result, Setup, Verdict};
//!
//! /// Writes a field in capitals.
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! #[serde(rename_all = "PascalCase")]
//! struct Config {
//!     /// The field to change.
//!     field: String,
//! }
//!
//! #[derive(Clone)]
//! struct Shout(Field);
//!
//! impl Filter for Shout {
//!     const NAME: &str = "Shout";
//!     type Config = Config;
//!
//!     fn build(config: Config, setup: &mut Setup) -> Result<Self> {
//!         Ok(Shout(setup.field(&config.field)))
//!     }
//!
//!     fn process(&mut self, record: &mut Record) -> Verdict {
//!         let field = self.0;
//!         record.set_with(field, |old, new| new.extend(old.get(field).iter().map(u8::to_ascii_uppercase)));
//!         Verdict::Keep
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     let mut registry = processor::components::builtin();
//!     registry.filter::<Shout>();
//!     processor::cli::run(registry)
//! }
//! ```
//!
//! [`Topology`] loads and runs a topology without the command line.

#![deny(unsafe_code)]
#![warn(missing_docs)]

// Built-in components name the library as a user's would.
extern crate self as processor;

pub mod cli;
mod component;
#[path = "../components/mod.rs"]
pub mod components;
pub mod config;
mod engine;
pub mod format;
pub mod log;
pub mod metrics;
mod project;
mod record;
pub mod report;
mod state;
pub mod testing;
mod topology;

pub use anyhow::{Error, Result};
pub use component::*;
pub use engine::{Control, Feed, Receipt, Run, RunOptions, Status, Stream, Summary};
#[doc(no_inline)]
pub use format::{Columnar, Dictionary, FieldTexts, Numbers};
pub use record::{Body, Column, Field, Ranges, Reason, RecordRef, Reopen, Source};
pub use state::{Journal, PendingFile};
pub use topology::{Loader, Topology};
