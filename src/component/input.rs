//! Inputs: where records come from.

use std::fs::File;
use std::io::{self, Read};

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

/// The bytes of a source, compressed or not.
pub enum Body {
    /// A regular file, in which the engine can seek.
    File(File),
    /// A reader, and a way to start again at an offset, so that a resumed run need not read what it skips.
    Resumable(Box<dyn Read + Send>, Reopen),
    /// Anything else.
    Reader(Box<dyn Read + Send>),
}

/// Gives the bytes of a source from an offset on.
pub type Reopen = Box<dyn FnOnce(u64) -> io::Result<Box<dyn Read + Send>> + Send>;

impl<R: Read + Send + 'static> From<R> for Body {
    fn from(reader: R) -> Body {
        Body::Reader(Box::new(reader))
    }
}
