//! A run's figures in Prometheus's text format.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::Duration;

use processor::metrics::{Measure, StageStats, Stats, Value};

/// The most series taken from components, whose tags (a shard, say) can come from outside the topology.
const MAX_MEASURES: usize = 2000;

type Tags = Vec<(String, String)>;

/// How many times each timer has recorded, and their sum. A report has only the latest second's.
#[derive(Default)]
pub struct Timers(HashMap<(String, Tags), (usize, Duration)>);

impl Timers {
    pub fn add(&mut self, measures: &[Measure]) {
        for Measure { name, tags, value } in measures {
            if let Value::Timings(times) = value {
                let (count, sum) = self.0.entry((name.clone(), tags.clone())).or_default();
                *count += times.len();
                *sum += times.iter().sum::<Duration>();
            }
        }
    }
}

pub fn render(stats: &Stats, timers: &Timers) -> String {
    let mut page = Page::default();
    for (name, help, value) in [
        ("read_records_total", "Records read, unparsable ones included.", stats.read),
        ("read_bytes_total", "Bytes read, after decompression.", stats.bytes_read),
        ("written_records_total", "Records that outputs took.", stats.written()),
        ("written_bytes_total", "Bytes appended to files.", stats.bytes_written),
        ("sources_found_total", "Files, connections and shards found.", stats.sources),
        ("sources_done_total", "Sources read to their end.", stats.sources_done),
        ("files_total", "Files published.", stats.files),
        ("uploads_total", "Files given to the upload.", stats.uploads),
        ("upload_errors_total", "Failed upload attempts.", stats.upload_errors),
        ("checkpoints_total", "Checkpoints taken.", stats.checkpoints),
    ] {
        page.family(name, "counter", help).add("", &[], value as f64);
    }
    let unread = stats.source_bytes.saturating_sub(stats.source_bytes_done);
    for (name, help, value) in [
        ("uptime_seconds", "Time since the run began.", stats.elapsed.as_secs_f64()),
        ("queue_depth", "Chunks and sources that wait for a worker.", stats.queued as f64),
        ("input_lag_bytes", "Stored bytes found but not yet read.", unread as f64),
        ("checkpoint_age_seconds", "Time since all records taken were durable.", stats.checkpoint_age.as_secs_f64()),
        ("upload_backlog_files", "Files that wait for the upload.", stats.upload_backlog as f64),
        ("upload_backlog_bytes", "The size of the files that wait for the upload.", stats.upload_backlog_bytes as f64),
        (
            "omitted_series",
            "Components' series past the limit.",
            stats.measures.len().saturating_sub(MAX_MEASURES) as f64,
        ),
    ] {
        page.family(name, "gauge", help).add("", &[], value);
    }
    let rejects = page.family("rejected_records_total", "counter", "Records rejected, by stage.");
    rejects.add("", &[("stage", "input")], stats.unparsable as f64);
    stats.stages.iter().for_each(|stage| rejects.add("", &[("stage", &stage.label)], stage.rejected as f64));
    let invalid = page.family("invalid_records_total", "counter", "Records that failed validation, by field.");
    stats.invalid.iter().for_each(|(field, &count)| invalid.add("", &[("field", field)], count as f64));
    stats.stages.iter().for_each(|stage| page.stage(stage));
    stats.measures.iter().take(MAX_MEASURES).for_each(|measure| page.measure(measure, timers));
    page.to_string()
}

/// Families by name, so that each is declared once, with its samples together.
#[derive(Default)]
struct Page(BTreeMap<String, Family>);

struct Family {
    kind: &'static str,
    help: &'static str,
    /// By what follows the family's name: a suffix and the labels.
    samples: BTreeMap<String, f64>,
}

impl Page {
    fn family(&mut self, name: &str, kind: &'static str, help: &'static str) -> &mut Family {
        self.0.entry(format!("processor_{name}")).or_insert(Family { kind, help, samples: BTreeMap::new() })
    }

    fn stage(&mut self, stage: &StageStats) {
        for (name, help, count) in [
            ("stage_received_records_total", "Records that reached a filter or an output.", stage.received),
            ("stage_made_records_total", "Records that a filter emitted.", stage.made),
            ("stage_passed_records_total", "Records that a stage passed on or wrote.", stage.passed),
            ("stage_dropped_records_total", "Records that a filter dropped.", stage.dropped),
            ("stage_absorbed_records_total", "Records that a filter used up.", stage.absorbed),
            ("stage_cleared_values_total", "Values cleared because they did not convert.", stage.cleared),
        ] {
            self.family(name, "counter", help).add("", &[("stage", &stage.label)], count as f64);
        }
    }

    fn measure(&mut self, Measure { name, tags, value }: &Measure, timers: &Timers) {
        const HELP: &str = "Measured by a component.";
        let labels: Vec<(&str, &str)> = tags.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        // Prometheus counts in seconds, and Baker's names in milliseconds.
        let whole = identifier(name);
        let time = whole.strip_suffix("_milliseconds").map(|stem| stem.trim_start_matches("ms_"));
        match (value, time) {
            (Value::Count(count), _) => {
                let name = format!("{}_total", whole.trim_end_matches("_total"));
                self.family(&name, "counter", HELP).add("", &labels, *count as f64);
            }
            (Value::Gauge(value), None) => self.family(&whole, "gauge", HELP).add("", &labels, *value),
            (Value::Gauge(millis), Some(stem)) => {
                self.family(&format!("{stem}_seconds"), "gauge", HELP).add("", &labels, millis / 1e3);
            }
            (Value::Timings(_), _) => {
                let (count, sum) = timers.0.get(&(name.clone(), tags.clone())).copied().unwrap_or_default();
                let stem = time.unwrap_or(whole.trim_end_matches("_seconds"));
                let family = self.family(&format!("{stem}_seconds"), "summary", HELP);
                family.add("_count", &labels, count as f64);
                family.add("_sum", &labels, sum.as_secs_f64());
            }
        }
    }
}

impl Family {
    fn add(&mut self, suffix: &str, labels: &[(&str, &str)], value: f64) {
        let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> =
            labels.iter().map(|(name, text)| format!("{}=\"{}\"", identifier(name), escape(text))).collect();
        let series = if labels.is_empty() { suffix.into() } else { format!("{suffix}{{{}}}", labels.join(",")) };
        *self.samples.entry(series).or_default() += value;
    }
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (name, Family { kind, help, samples }) in self.0.iter().filter(|(_, family)| !family.samples.is_empty()) {
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            samples.iter().try_for_each(|(series, value)| writeln!(f, "{name}{series} {value}"))?;
        }
        Ok(())
    }
}

/// A name in the letters that Prometheus allows.
fn identifier(name: &str) -> String {
    let name = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("n{name}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page_of(measures: Vec<Measure>) -> String {
        let (mut stats, mut timers) = (Stats::default(), Timers::default());
        timers.add(&measures);
        timers.add(&measures);
        stats.measures = measures;
        render(&stats, &timers)
    }

    fn measure(name: &str, shard: &str, value: Value) -> Measure {
        Measure { name: name.into(), tags: vec![("shard".into(), shard.into())], value }
    }

    #[test]
    fn a_components_measures_get_prometheus_names_and_units() {
        let page = page_of(vec![
            measure("dynamodb.retries.us-west-2", "a\"\\\n", Value::Count(3)),
            measure("ms_behind_latest_milliseconds", "1", Value::Gauge(1500.0)),
            measure("get_records_time_milliseconds", "1", Value::Timings(vec![Duration::from_millis(250)])),
        ]);
        for line in [
            r#"processor_dynamodb_retries_us_west_2_total{shard="a\"\\\n"} 3"#,
            r#"processor_behind_latest_seconds{shard="1"} 1.5"#,
            r#"processor_get_records_time_seconds_count{shard="1"} 2"#,
            r#"processor_get_records_time_seconds_sum{shard="1"} 0.5"#,
        ] {
            assert!(page.lines().any(|own| own == line), "no {line} in:\n{page}");
        }
    }

    #[test]
    fn series_are_bounded() {
        let page = page_of((0..2005).map(|shard| measure("leases", &shard.to_string(), Value::Count(1))).collect());
        assert_eq!(page.matches("processor_leases_total{").count(), MAX_MEASURES);
        assert!(page.contains("\nprocessor_omitted_series 5\n"));
    }
}
