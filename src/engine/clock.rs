//! The watermark of one filter: the event time that all its active sources have reached.

use std::time::{Duration, Instant};

pub(super) struct Clock {
    /// Each source's latest event time, and when it last had a record.
    sources: foldhash::HashMap<u64, (i64, Instant)>,
    /// The same over all sources, ended ones included.
    latest: Option<(i64, Instant)>,
    pub watermark: i64,
}

impl Clock {
    pub fn new(watermark: Option<i64>) -> Clock {
        Clock { sources: Default::default(), latest: None, watermark: watermark.unwrap_or(i64::MIN) }
    }

    pub fn observe(&mut self, source: u64, time: i64) {
        let now = Instant::now();
        let own = self.sources.entry(source).or_insert((time, now));
        for seen in [own, self.latest.get_or_insert((time, now))] {
            *seen = (seen.0.max(time), now);
        }
    }

    pub fn end(&mut self, source: u64) {
        self.sources.remove(&source);
    }

    /// A source that has been silent for `idle` holds nothing back. When all have been, event time
    /// runs on with the clock, so that the last windows close.
    pub fn advance(&mut self, idle: Duration) -> i64 {
        self.sources.retain(|_, (_, heard)| heard.elapsed() < idle);
        let slowest = self.sources.values().map(|&(time, _)| time).min();
        let quiet = self
            .latest
            .map(|(time, heard)| time.saturating_add(heard.elapsed().saturating_sub(idle).as_micros() as i64));
        self.watermark = self.watermark.max(slowest.or(quiet).unwrap_or(i64::MIN)).min(i64::MAX - 1);
        self.watermark
    }
}
