//! The `Kinesis` input, and the reader that it shares with `KCL`.

mod aggregate;
pub mod kcl;
mod reader;

use std::collections::{BTreeMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use processor::config::Period;
use processor::metrics::Meter;
use processor::{Feed, Input, Receipt, Result, Setup};
use schemars::JsonSchema;
use serde::Deserialize;

use self::reader::{InitialPosition, Position, Reader};
use crate::components::aws::{self, calls};

/// Shards are listed when one ends. This is for a listing that did not show its children yet.
const RELIST: Duration = Duration::from_secs(30);

/// Reads every shard of a Kinesis stream in one process, keeping its position in the state folder.
///
/// A Kinesis record holds one or more records, and may be compressed or a KPL aggregate. After a
/// split or a merge, parents are finished first. To share a stream between processes, use `KCL`.
///
/// ```toml
/// Stream = "clicks"
/// InitialPosition = "TRIM_HORIZON"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The stream's name.
    stream: String,
    /// The stream's region.
    #[serde(default = "calls::default_region")]
    aws_region: String,
    /// A URL to call instead of AWS.
    endpoint: Option<String>,
    /// Where the first run starts. Later ones go on from there.
    #[serde(default)]
    initial_position: InitialPosition,
    /// The least time between two reads of a shard. Kinesis allows five a second, for all its readers.
    #[serde(default = "idle_time")]
    idle_time: Period,
}

fn idle_time() -> Period {
    Period::millis(200)
}

pub struct Kinesis {
    config: Config,
    meter: Meter,
}

impl Input for Kinesis {
    const NAME: &str = "Kinesis";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        setup.endless();
        setup.subject(format!("{} in {} at {:?}", config.stream, config.aws_region, config.endpoint));
        if setup.partition().is_some() {
            setup.mistake("Stream", "under --partition each process would read every shard; use the KCL input");
        }
        Ok(Kinesis { config, meter: setup.meter().clone() })
    }

    fn run(&mut self, feed: &Feed) -> Result<()> {
        let (config, run) = (&self.config, feed.run());
        let client = aws_sdk_kinesis::Client::new(&aws::config(Some(&config.aws_region), config.endpoint.as_deref()));
        let reader = &Reader::new(client, &config.stream, config.idle_time.0, &self.meter, run);
        // Streams name their shards alike, and a reload that changes the stream keeps the positions.
        let prefix = format!("{}/{}/", config.aws_region, config.stream);
        let key = &|shard: &str| format!("{prefix}{shard}");
        let own = |(key, text): (String, String)| Some((key.strip_prefix(&prefix)?.to_owned(), Position::parse(&text)));
        let mut positions: BTreeMap<_, _> = feed.saved().into_iter().filter_map(own).collect();
        let mut shards = reader.first_list()?;
        reader::check_positions(&shards, |id| positions.get(id) == Some(&Position::End), "the state folder")?;
        if config.initial_position == InitialPosition::Latest {
            let first = reader.skip_to_latest(&shards, |id| positions.contains_key(id))?;
            feed.mark(
                first.iter().fold(Receipt::default(), |receipt, (id, at)| receipt.save(key(id), at.to_string())),
            )?;
            positions.extend(first);
        }

        let (report_end, ends) = crossbeam_channel::unbounded::<String>();
        let report_end = &report_end;
        let mut reading = HashSet::new();
        thread::scope(|scope| {
            let mut follow = || -> Result<()> {
                loop {
                    for shard in reader::ready(&shards, |id| positions.get(id) == Some(&Position::End)) {
                        if reading.insert(shard.id.clone()) {
                            let (id, from) =
                                (shard.id.clone(), positions.get(&shard.id).cloned().unwrap_or(Position::OLDEST));
                            // An idle shard must still be known once its parents have expired.
                            feed.mark(Receipt::default().save(key(&id), from.to_string()))?;
                            scope.spawn(move || {
                                let receipt = |position: &Position| receipt(key(&id), &id, position, report_end);
                                let read = reader.read(feed, &id, from, || true, receipt);
                                read.unwrap_or_else(|error| run.fail(error));
                            });
                        }
                    }
                    for (expired, _) in positions.extract_if(.., |id, _| shards.iter().all(|shard| shard.id != *id)) {
                        feed.mark(Receipt::default().forget(key(&expired)))?;
                    }
                    let listed = Instant::now();
                    while ends.is_empty() && listed.elapsed() < RELIST && run.sleep(Duration::from_millis(50)) {}
                    positions.extend(ends.try_iter().map(|id| (id, Position::End)));
                    let what = format!("list the shards of {:?}", config.stream);
                    match calls::persist(run, &what, async || reader.list().await).context(format!("cannot {what}"))? {
                        Some(latest) => shards = latest,
                        None => return Ok(()),
                    }
                }
            };
            // Failing the run is what ends the readers, which the scope waits for.
            follow().unwrap_or_else(|error| run.fail(error));
        });
        Ok(())
    }
}

/// Saves a position. A shard's children wait for the delivery of its end, since the engine keeps no
/// order between sources.
fn receipt(key: String, shard: &str, position: &Position, report_end: &crossbeam_channel::Sender<String>) -> Receipt {
    let receipt = Receipt::default().save(key, position.to_string());
    if *position != Position::End {
        return receipt;
    }
    let (report_end, shard) = (report_end.clone(), shard.to_owned());
    receipt.on_delivery(move || drop(report_end.send(shard)))
}
