//! The engine: reading, accounting, failures, stopping, and what a kill leaves.

#[cfg(feature = "aws")]
mod crash;
mod daemon;
mod failures;
mod format;
mod job;
mod parts;
mod reading;
mod resume;
mod state;
