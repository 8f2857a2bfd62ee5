//! A run's figures.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// The totals of a run so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Stats {
    /// Time since the start.
    pub elapsed: Duration,
    /// Records read, unparsable ones included.
    pub read: u64,
    /// Bytes read, after decompression.
    pub bytes_read: u64,
    /// Records that could not be parsed.
    pub unparsable: u64,
    /// Records that failed `[validation]`, by field.
    pub invalid: BTreeMap<String, u64>,
    /// Each filter and output, in the topology's order.
    pub stages: Vec<StageStats>,
    /// Rejects by reason, for the first 100 reasons.
    pub reasons: BTreeMap<String, u64>,
    /// Sources found so far.
    pub sources: u64,
    /// Sources read to their end.
    pub sources_done: u64,
    /// The stored size of the sources found, where it is known.
    pub source_bytes: u64,
    /// How much of `source_bytes` is read.
    pub source_bytes_done: u64,
    /// Chunks and sources that wait for a worker.
    pub queued: u64,
    /// Bytes appended to files.
    pub bytes_written: u64,
    /// Files published.
    pub files: u64,
    /// Files given to the upload.
    pub uploads: u64,
    /// Failed upload attempts.
    pub upload_errors: u64,
    /// Files that wait for the upload.
    pub upload_backlog: u64,
    /// Their size.
    pub upload_backlog_bytes: u64,
    /// Checkpoints taken.
    pub checkpoints: u64,
    /// Time since everything taken in was last durable.
    pub checkpoint_age: Duration,
    /// What components have measured through their [`Meter`].
    #[serde(skip)]
    pub measures: Vec<Measure>,
}

impl Stats {
    /// Records that outputs took, those of the rejects aside.
    pub fn written(&self) -> u64 {
        self.sum(|stage| if stage.is_output && !stage.of_rejects { stage.passed } else { 0 })
    }

    /// Records that filters dropped.
    pub fn dropped(&self) -> u64 {
        self.sum(|stage| if stage.of_rejects { 0 } else { stage.dropped })
    }

    /// Records that outputs refused.
    pub fn refused(&self) -> u64 {
        self.sum(|stage| if stage.is_output { stage.rejected } else { 0 })
    }

    /// Records rejected anywhere, `[validation]` aside.
    pub fn rejected(&self) -> u64 {
        self.unparsable + self.sum(|stage| stage.rejected)
    }

    /// The time that the sources found so far still need, once it can be told.
    pub fn eta(&self) -> Option<Duration> {
        let left = self.source_bytes.saturating_sub(self.source_bytes_done);
        (self.source_bytes_done > 0).then(|| self.elapsed.mul_f64(left as f64 / self.source_bytes_done as f64))
    }

    pub(crate) fn sum(&self, count: impl Fn(&StageStats) -> u64) -> u64 {
        self.stages.iter().map(count).sum()
    }
}

/// The totals of one filter or output: `received + made = passed + dropped + absorbed + rejected`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StageStats {
    /// The component's name.
    pub name: String,
    /// Its place, as in `filter 2 (NotNull)`.
    pub label: String,
    /// Whether it is an output.
    pub is_output: bool,
    /// Whether its records are rejects.
    pub of_rejects: bool,
    /// The label of the filter that feeds it, unless the input or the rejects do.
    pub after: Option<String>,
    /// Records that reached it.
    pub received: u64,
    /// Records that it emitted.
    pub made: u64,
    /// Records that it passed on or wrote.
    pub passed: u64,
    /// Records that it dropped.
    pub dropped: u64,
    /// Records that it used up.
    pub absorbed: u64,
    /// Records that it rejected.
    pub rejected: u64,
    /// Values that it cleared because they did not convert.
    pub cleared: u64,
}

/// One series that a component measures.
#[derive(Clone, Debug)]
pub struct Measure {
    /// Its name.
    pub name: String,
    /// Its tags, as names and values.
    pub tags: Vec<(String, String)>,
    /// Its present value.
    pub value: Value,
}

/// The value of a [`Measure`].
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// The total since the start.
    Count(u64),
    /// The last value set.
    Gauge(f64),
    /// The times recorded since the last report, at most 1,024.
    Timings(Vec<Duration>),
}

/// A total that only grows. On a hot path, add once a batch.
#[derive(Clone, Debug, Default)]
pub struct Counter(Arc<AtomicU64>);

impl Counter {
    /// Adds to the total.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// The total.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A value that goes up and down.
#[derive(Clone, Debug, Default)]
pub struct Gauge(Arc<AtomicU64>);

impl Gauge {
    /// Sets the value.
    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }
}

/// How long something takes.
#[derive(Clone, Debug, Default)]
pub struct Timer(Arc<Mutex<Vec<Duration>>>);

impl Timer {
    /// Records one time.
    pub fn record(&self, time: Duration) {
        let mut times = self.0.lock();
        if times.len() < 1024 {
            times.push(time);
        }
    }
}

type Series<T> = BTreeMap<(String, Vec<(String, String)>), T>;

#[derive(Default)]
struct Instruments {
    counters: Series<Counter>,
    gauges: Series<Gauge>,
    timers: Series<Timer>,
}

/// Makes a component's own series. The same name and tags give the same series.
#[derive(Clone, Default)]
pub struct Meter {
    instruments: Arc<Mutex<Instruments>>,
    cleared: Counter,
}

impl Meter {
    /// A counter.
    pub fn counter(&self, name: &str, tags: &[(&str, &str)]) -> Counter {
        series(&mut self.instruments.lock().counters, name, tags)
    }

    /// A gauge.
    pub fn gauge(&self, name: &str, tags: &[(&str, &str)]) -> Gauge {
        series(&mut self.instruments.lock().gauges, name, tags)
    }

    /// A timer.
    pub fn timer(&self, name: &str, tags: &[(&str, &str)]) -> Timer {
        series(&mut self.instruments.lock().timers, name, tags)
    }

    /// The filter's count of values that it cleared because they did not convert. The stats show it.
    pub fn cleared(&self) -> Counter {
        self.cleared.clone()
    }

    /// Starts the counts that belong to one stage.
    pub(crate) fn next_stage(&mut self) {
        self.cleared = Counter::default();
    }

    pub(crate) fn collect(&self) -> Vec<Measure> {
        fn each<T>(all: &Series<T>, value: impl Fn(&T) -> Value) -> impl Iterator<Item = Measure> {
            all.iter().map(move |((name, tags), one)| Measure {
                name: name.clone(),
                tags: tags.clone(),
                value: value(one),
            })
        }
        let all = self.instruments.lock();
        each(&all.counters, |counter| Value::Count(counter.get()))
            .chain(each(&all.gauges, |gauge| Value::Gauge(f64::from_bits(gauge.0.load(Relaxed)))))
            .chain(each(&all.timers, |timer| Value::Timings(std::mem::take(&mut timer.0.lock()))))
            .collect()
    }
}

fn series<T: Clone + Default>(all: &mut Series<T>, name: &str, tags: &[(&str, &str)]) -> T {
    let tags = tags.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    all.entry((name.into(), tags)).or_default().clone()
}
