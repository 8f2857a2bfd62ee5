//! Where the project commands look into a run, and choose what it reads.

use std::path::PathBuf;

use crate::state::{Manifest, Store};
use crate::{Body, Result, Source};

/// Opens a source, on a worker.
pub(crate) type Opener = Box<dyn FnOnce() -> Result<Body> + Send>;

/// Stands between the input and the workers. The defaults change nothing.
pub(crate) trait Gate: Send + Sync {
    /// The run begins, or begins again, from what the store has recovered.
    fn started(&self, _store: &Store) {}

    /// Whether a source is read.
    fn wants(&self, _source: &Source) -> bool {
        true
    }

    /// Sees each source of [`Feed::add`](crate::Feed::add), wanted or not. `None` leaves it out, uncounted.
    fn offer(&self, _source: &mut Source, open: Opener) -> Option<Opener> {
        Some(open)
    }

    /// Whether an entry of the input's config may match nothing.
    fn excuses(&self, _entry: &str) -> bool {
        false
    }

    /// Files of other sources, which this run must not replace.
    fn kept(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// A checkpoint has published its sealed files.
    fn checkpointed(&self, _manifest: &Manifest) {}
}

/// The gate of a run that nothing looks into.
pub(super) struct Open;

impl Gate for Open {}
