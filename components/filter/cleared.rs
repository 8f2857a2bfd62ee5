//! Counts the values that a filter clears because they do not convert.

use processor::Setup;
use processor::metrics::Counter;

/// One worker's count, which reaches the shared counter once a batch.
#[derive(Clone)]
pub struct Cleared {
    total: Counter,
    pending: u64,
}

impl Cleared {
    pub fn new(setup: &Setup) -> Cleared {
        Cleared { total: setup.meter().cleared(), pending: 0 }
    }

    /// Counts one value.
    #[inline]
    pub fn count(&mut self) {
        self.pending += 1;
    }

    /// Hands the count to the stats.
    pub fn report(&mut self) {
        self.total.add(std::mem::take(&mut self.pending));
    }
}
