//! Metrics reporters: where a run's figures go.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::metrics::Stats;
use crate::{Result, Run, Setup};

/// Reports a run's figures to a monitoring system.
pub trait Metrics: Sized + Send + 'static {
    /// The `name` that topologies use.
    const NAME: &str;
    /// `[metrics.config]`.
    type Config: DeserializeOwned + JsonSchema;

    /// Checks the config. It must not touch files or the network.
    fn build(config: Self::Config, setup: &mut Setup) -> Result<Self>;

    /// Runs once before any record. An error fails the run.
    fn open(&mut self, _run: &Run) -> Result<()> {
        Ok(())
    }

    /// Gets the totals every second and at exit, on a thread that no record waits for.
    /// An error is logged.
    fn report(&mut self, stats: &Stats) -> Result<()>;
}
