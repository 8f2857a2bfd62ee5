use std::num::NonZeroUsize;
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use processor::metrics::{Counter, Meter};
use processor::{Emitter, Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// Counts records in a metric, tagged with the value of a field. Records pass unchanged.
///
/// The tag is `field:value`. The names of the metric and the field are put in lower case, and a
/// value is cut to 200 bytes.
///
/// ```toml
/// Metric = "records"
/// Field = "country"
/// DefaultValue = "unknown"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The counter's name.
    metric: String,
    /// The field whose value is the tag.
    field: String,
    /// The tag of an empty value.
    default_value: String,
    /// How many values get a tag of their own. Any others are counted together, as `__other__`.
    #[serde(default = "default_max_tags")]
    max_tags: NonZeroUsize,
}

fn default_max_tags() -> NonZeroUsize {
    NonZeroUsize::new(1000).unwrap()
}

/// Datadog's limit on a tag.
const MAX_LENGTH: usize = 200;
const OTHER: &str = "__other__";

#[derive(Clone)]
pub struct CountAndTag {
    field: Field,
    tags: Arc<Tags>,
    /// The tags that this worker knows, each with its count in this batch.
    counts: HashMap<Box<[u8]>, (Counter, u64)>,
    others: u64,
}

/// The tags that all the workers have given out.
struct Tags {
    config: Config,
    meter: Meter,
    given: Mutex<HashMap<Box<[u8]>, Counter>>,
}

impl Tags {
    fn counter(&self, value: &str) -> Counter {
        let value = if value.is_empty() { &self.config.default_value } else { value };
        self.meter.counter(&self.config.metric.to_lowercase(), &[(&self.config.field.to_lowercase(), value)])
    }
}

impl CountAndTag {
    /// Gives a value a tag if there is room. If there is none, this worker takes over all the tags,
    /// and never needs the lock again.
    #[cold]
    fn learn(&mut self, value: &[u8]) {
        let mut given = self.tags.given.lock();
        if given.len() < self.tags.config.max_tags.get() {
            let counter =
                given.entry(value.into()).or_insert_with(|| self.tags.counter(&String::from_utf8_lossy(value)));
            self.counts.insert(value.into(), (counter.clone(), 0));
        } else {
            for (value, counter) in given.iter() {
                self.counts.entry(value.clone()).or_insert_with(|| (counter.clone(), 0));
            }
        }
    }
}

impl Filter for CountAndTag {
    const NAME: &str = "CountAndTag";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let field = setup.field(&config.field);
        let tags = Arc::new(Tags { config, meter: setup.meter().clone(), given: Mutex::default() });
        Ok(CountAndTag { field, tags, counts: HashMap::new(), others: 0 })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        let value = record.get(self.field);
        let value = &value[..value.len().min(MAX_LENGTH)];
        let room = self.tags.config.max_tags.get();
        loop {
            if let Some((_, count)) = self.counts.get_mut(value) {
                *count += 1;
            } else if self.counts.len() == room {
                self.others += 1;
            } else {
                self.learn(value);
                continue;
            }
            return Verdict::Keep;
        }
    }

    fn end_batch(&mut self, _: &mut Emitter) -> Result<()> {
        for (counter, count) in self.counts.values_mut().filter(|(_, count)| *count > 0) {
            counter.add(std::mem::take(count));
        }
        if self.others > 0 {
            self.tags.counter(OTHER).add(std::mem::take(&mut self.others));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use processor::Metrics;
    use processor::config::NoConfig;
    use processor::metrics::Value::Count;
    use processor::metrics::{Measure, Stats};

    use super::*;

    static REPORTED: Mutex<Vec<Measure>> = Mutex::new(Vec::new());

    struct Probe;

    impl Metrics for Probe {
        const NAME: &str = "Probe";
        type Config = NoConfig;

        fn build(_: NoConfig, _: &mut Setup) -> Result<Probe> {
            Ok(Probe)
        }

        fn report(&mut self, stats: &Stats) -> Result<()> {
            REPORTED.lock().clone_from(&stats.measures);
            Ok(())
        }
    }

    #[test]
    fn values_past_the_limit_share_one_tag() {
        let mut registry = processor::components::builtin();
        registry.metrics::<Probe>();
        let topology = "metrics.name = 'Probe'\n[[filter]]\nname = 'CountAndTag'\n\
                        config = { Metric = 'Seen', Field = 'B', DefaultValue = 'none', MaxTags = 2 }";
        let rows = ["X", "", "y", "X", "z", "y"].map(|value| ["1", value]);
        assert_eq!(processor::testing::apply(&registry, topology, &["A", "B"], &rows).unwrap().rows, rows);
        let reported = REPORTED.lock();
        let seen = reported.iter().filter(|measure| measure.name == "seen");
        let counts: Vec<_> = seen.map(|one| (&*one.tags[0].0, &*one.tags[0].1, one.value.clone())).collect();
        assert_eq!(counts, [("b", "X", Count(2)), ("b", "__other__", Count(3)), ("b", "none", Count(1))]);
    }
}
