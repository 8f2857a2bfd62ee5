use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use anyhow::Context;
use crossbeam_channel::Receiver;
use processor::log::{self, Entry};
use processor::metrics::{Measure, Stats, Value};
use processor::{Metrics, Result, Run, Setup};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::components::listener::Address;

/// The most that fits in one Ethernet frame.
const MAX_DATAGRAM: usize = 1432;

/// Sends the run's figures to a Datadog agent every second, under Baker's names.
///
/// The counts are `processed_lines`, `error_lines`, `error_lines.FIELD` (validation), `filtered_lines`
/// (tagged `filter_name`), `rejected_lines`, `uploads` and `upload_errors`. The gauges are
/// `s3upload.queuedn` and `checkpoint_age_seconds`. What components measure is sent too.
///
/// ```toml
/// Prefix = "events."
/// Tags = ["env:production"]
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// What each name starts with. A missing last dot is added.
    #[serde(default = "default_prefix")]
    prefix: String,
    /// The agent's DogStatsD address (UDP), as `host:port`.
    #[serde(default = "default_host")]
    host: Address,
    /// Tags to put on everything.
    #[serde(default)]
    tags: Vec<String>,
    /// Whether each log entry is sent too, as an event.
    #[serde(default, rename = "send_logs")]
    send_logs: bool,
}

fn default_prefix() -> String {
    "baker.".into()
}

fn default_host() -> Address {
    Address::loopback(8125)
}

pub struct Datadog {
    config: Config,
    agent: Option<(UdpSocket, SocketAddr)>,
    entries: Receiver<Entry>,
    /// The total last sent for each name and tags: the agent wants increments.
    totals: HashMap<(String, String), u64>,
    /// Whether totals not seen before were reported by the component that a reload has replaced.
    taking_over: bool,
}

impl Metrics for Datadog {
    const NAME: &str = "Datadog";
    type Config = Config;

    fn build(mut config: Config, _: &mut Setup) -> Result<Self> {
        if !config.prefix.ends_with('.') {
            config.prefix.push('.');
        }
        Ok(Datadog::new(config))
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        let host = &self.config.host;
        let found = host.resolve().with_context(|| format!("cannot find the Host {host}"))?;
        // An agent listens on IPv4 unless it is told otherwise.
        let agent = found.into_iter().min_by_key(SocketAddr::is_ipv6).context("the Host has no address")?;
        let own: IpAddr = match agent.ip() {
            ip if ip.is_loopback() => ip,
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        self.agent = Some((UdpSocket::bind((own, 0))?, agent));
        if self.config.send_logs {
            self.entries = log::subscribe();
        }
        // What was counted before a reload has been sent then. Only reports hold the components' own counts.
        let stats = run.stats();
        self.lines(&stats);
        self.taking_over = stats.checkpoints > 0;
        Ok(())
    }

    fn report(&mut self, stats: &Stats) -> Result<()> {
        let lines = self.lines(stats);
        self.taking_over = false;
        self.send(lines)
    }
}

/// Sends what was logged after the last report.
impl Drop for Datadog {
    fn drop(&mut self) {
        let _ = self.send(Vec::new());
    }
}

impl Datadog {
    fn new(config: Config) -> Datadog {
        Datadog { config, agent: None, entries: crossbeam_channel::never(), totals: HashMap::new(), taking_over: false }
    }

    fn lines(&mut self, stats: &Stats) -> Vec<String> {
        let mut lines = Vec::new();
        for Measure { name, tags, value } in baker_measures(stats).iter().chain(&stats.measures) {
            let name =
                format!("{}{name}", self.config.prefix).replace(|c: char| is_separator(c) || ":@ ".contains(c), "_");
            let tags = self.tags(tags);
            match value {
                Value::Count(total) => {
                    let before = self.totals.insert((name.clone(), tags.clone()), *total);
                    let before = before.unwrap_or(if self.taking_over { *total } else { 0 });
                    lines.push(format!("{name}:{}|c{tags}", total.checked_sub(before).unwrap_or(*total)));
                }
                Value::Gauge(value) => lines.push(format!("{name}:{value}|g{tags}")),
                Value::Timings(times) => {
                    lines.extend(times.iter().map(|time| format!("{name}:{:.3}|ms{tags}", time.as_secs_f64() * 1e3)));
                }
            }
        }
        lines
    }

    fn tags(&self, own: &[(String, String)]) -> String {
        let all = self.config.tags.iter().cloned().chain(own.iter().map(|(name, value)| format!("{name}:{value}")));
        let all: Vec<String> = all.map(|tag| tag.replace(is_separator, "_")).collect();
        if all.is_empty() { String::new() } else { format!("|#{}", all.join(",")) }
    }

    fn event(&self, entry: &Entry) -> String {
        let cut = |text: &str| text[..text.floor_char_boundary(400)].replace(char::is_control, " ");
        let (title, text) = (cut(&entry.to_string()), cut(&entry.message));
        let alert = if entry.level < tracing::Level::INFO { entry.level_name() } else { "info" };
        let (time, tags) = (entry.time.as_second(), self.tags(&[]));
        format!("_e{{{},{}}}:{title}|{text}|d:{time}|s:baker|t:{alert}{tags}", title.len(), text.len())
    }

    fn send(&self, mut lines: Vec<String>) -> Result<()> {
        let Some((socket, agent)) = &self.agent else { return Ok(()) };
        lines.extend(self.entries.try_iter().take(self.entries.len()).map(|entry| self.event(&entry)));
        for datagram in datagrams(lines) {
            socket.send_to(datagram.as_bytes(), agent).with_context(|| format!("cannot send to {agent}"))?;
        }
        Ok(())
    }
}

fn is_separator(character: char) -> bool {
    character.is_control() || "|,#".contains(character)
}

fn datagrams(lines: Vec<String>) -> Vec<String> {
    let mut packed: Vec<String> = Vec::new();
    for line in lines {
        match packed.last_mut() {
            Some(last) if last.len() + 1 + line.len() <= MAX_DATAGRAM => last.extend(["\n", &line]),
            _ => packed.push(line),
        }
    }
    packed
}

fn baker_measures(stats: &Stats) -> Vec<Measure> {
    let plain = |name: &str, value| Measure { name: name.into(), tags: Vec::new(), value };
    let errors = stats.rejected() + stats.dropped() + stats.invalid.values().sum::<u64>();
    let mut measures = vec![
        plain("processed_lines", Value::Count(stats.written())),
        plain("error_lines", Value::Count(errors)),
        plain("rejected_lines", Value::Count(stats.rejected())),
        plain("uploads", Value::Count(stats.uploads)),
        plain("upload_errors", Value::Count(stats.upload_errors)),
        plain("s3upload.queuedn", Value::Gauge(stats.upload_backlog as f64)),
        plain("checkpoint_age_seconds", Value::Gauge(stats.checkpoint_age.as_secs_f64())),
    ];
    let invalid = stats.invalid.iter();
    measures.extend(invalid.map(|(field, &count)| plain(&format!("error_lines.{field}"), Value::Count(count))));
    let mut seen = HashMap::new();
    for filter in stats.stages.iter().filter(|stage| !stage.is_output) {
        let nth: &mut u32 = seen.entry(&filter.name).or_default();
        *nth += 1;
        let name = filter.name.to_lowercase() + &if *nth > 1 { format!("_{nth}") } else { String::new() };
        let tags = vec![("filter_name".into(), name)];
        measures.push(Measure { tags, ..plain("filtered_lines", Value::Count(filter.dropped)) });
    }
    measures
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_components_measures_are_escaped_and_packed() {
        let config = serde_json::from_str(r#"{"Prefix": "p."}"#).unwrap();
        let mut datadog = Datadog::new(config);
        let mut stats = Stats::default();
        let measure = |value| Measure { name: "a|b:c".into(), tags: vec![("shard".into(), "x,y|\n".into())], value };
        for (total, increment) in [(5, 5), (7, 2)] {
            stats.measures = vec![measure(Value::Count(total))];
            assert_eq!(datadog.lines(&stats).pop().unwrap(), format!("p.a_b_c:{increment}|c|#shard:x_y__"));
        }
        stats.measures = vec![measure(Value::Timings(vec![Duration::from_micros(1500); 1000]))];
        let lines = datadog.lines(&stats);
        assert_eq!(lines.last().unwrap(), "p.a_b_c:1.500|ms|#shard:x_y__");
        let packed = datagrams(lines.clone());
        assert!(packed.len() < 30 && packed.iter().all(|datagram| datagram.len() <= MAX_DATAGRAM));
        assert_eq!(packed.join("\n"), lines.join("\n"));
    }
}
