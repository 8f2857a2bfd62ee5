//! Inputs: where records come from.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{Feed, Result, Run, Setup};

/// Finds sources and hands their bytes to the engine, which decompresses and frames them.
pub trait Input: Sized + Send + 'static {
    /// The `name` that topologies use.
    const NAME: &str;
    /// `[input.config]`.
    type Config: DeserializeOwned + JsonSchema;

    /// Checks the config, and calls [`Setup::endless`] if the input never ends by itself.
    /// It must not touch files or the network.
    fn build(config: Self::Config, setup: &mut Setup) -> Result<Self>;

    /// Runs once, before the run is reported ready: the place to bind a port. If it fails after a
    /// reload, the old topology goes on.
    fn open(&mut self, _run: &Run) -> Result<()> {
        Ok(())
    }

    /// Feeds the engine, on a thread of its own, until the input ends or
    /// [`Run::is_stopping`](crate::Run::is_stopping). All that it has handed over before it returns
    /// goes into the last checkpoint. An error fails the run.
    fn run(&mut self, feed: &Feed) -> Result<()>;

    /// Runs after the last checkpoint, its uploads and their acknowledgements, also when the run
    /// has failed: the place to flush acknowledgements and give up leases.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
