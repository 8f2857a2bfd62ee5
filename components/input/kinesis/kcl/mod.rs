//! The `KCL` input.

mod balance;
mod table;
mod worker;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use processor::config::Period;
use processor::metrics::Meter;
use processor::{Feed, Input, Result, Setup};
use schemars::JsonSchema;
use serde::Deserialize;
use tracing::warn;

use self::table::{Lease, Table};
use self::worker::{Tenure, Worker};
use super::idle_time;
use super::reader::{self, InitialPosition, Reader};
use crate::components::aws::calls::{self, Failure};
use crate::components::aws::{self, runtime};

/// Shares a Kinesis stream between processes, through leases in a DynamoDB table.
///
/// Shards are spread evenly as workers come and go, and a checkpoint moves only once its records are
/// delivered. The table has Baker's layout, so a fleet goes on from Baker's checkpoints. Records are
/// read as by `Kinesis`.
///
/// ```toml
/// Stream = "clicks"
/// AppName = "click_archive"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The stream's name.
    stream: String,
    /// The lease table, which is created if it is missing. One table serves one stream.
    app_name: String,
    /// The region of the stream and the table.
    #[serde(default = "calls::default_region")]
    aws_region: String,
    /// A URL to call instead of AWS.
    endpoint: Option<String>,
    /// A URL for the table, if it is not `Endpoint`.
    #[serde(rename = "DynamoDBEndpoint")]
    dynamodb_endpoint: Option<String>,
    /// Where a fleet with no checkpoints starts.
    #[serde(default)]
    initial_position: InitialPosition,
    /// The most leases that this process holds.
    #[serde(default = "max_shards")]
    max_shards: NonZeroUsize,
    /// How long a dead worker's shards stay unread, and the longest that a shard on its way to another
    /// worker waits for the delivery of its records. Checkpoints are written every tenth of it.
    #[serde(default = "minute")]
    lease_duration: Period,
    /// The longest time between two looks at the shards and leases. A third of `LeaseDuration`
    /// applies if that is less.
    #[serde(default = "minute")]
    shard_sync: Period,
    /// The least time between two reads of a shard. Kinesis allows five a second, for all its readers.
    #[serde(default = "idle_time")]
    idle_time: Period,
}

fn max_shards() -> NonZeroUsize {
    const { NonZeroUsize::new(32767).unwrap() }
}

fn minute() -> Period {
    Period::seconds(60)
}

pub struct Kcl {
    config: Config,
    meter: Meter,
    worker: Option<Worker>,
}

impl Input for Kcl {
    const NAME: &str = "KCL";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        setup.endless();
        setup.subject(format!("{} for {} in {}", config.stream, config.app_name, config.aws_region));
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        if !(3..=255).contains(&config.app_name.len()) || !config.app_name.bytes().all(allowed) {
            setup.mistake("AppName", "a table's name has 3 to 255 letters, digits, \"_\", \"-\" or \".\"");
        }
        if config.lease_duration < Period::seconds(1) {
            setup.mistake("LeaseDuration", "the table holds whole seconds; give at least \"1s\"");
        }
        Ok(Kcl { config, meter: setup.meter().clone(), worker: None })
    }

    fn run(&mut self, feed: &Feed) -> Result<()> {
        let (config, run) = (&self.config, feed.run());
        let (region, duration) = (&config.aws_region, config.lease_duration.0);
        let client = aws_sdk_kinesis::Client::new(&aws::config(Some(region), config.endpoint.as_deref()));
        let reader = &Reader::new(client, &config.stream, config.idle_time.0, &self.meter, run);
        // A wrong stream must not leave a table behind.
        reader.first_list()?;

        let endpoint = config.dynamodb_endpoint.as_deref().or(config.endpoint.as_deref());
        let client = aws_sdk_dynamodb::Client::new(&aws::config(Some(region), endpoint));
        let me = format!("{}-{}", gethostname::gethostname().to_string_lossy(), uuid::Uuid::new_v4());
        let table = Table { client, name: config.app_name.clone(), me, duration };
        let place = format!("table {:?}", config.app_name);
        table.prepare(run).with_context(|| format!("cannot use {place}"))?;
        if run.is_stopping() {
            return Ok(());
        }
        let leases = calls::once(table.scan()).with_context(|| format!("cannot use {place}"))?;
        let shards = reader.first_list()?;
        reader::check_positions(&shards, |id| leases.get(id).is_some_and(Lease::has_ended), &place)?;
        if config.initial_position == InitialPosition::Latest {
            let known = |id: &str| leases.get(id).is_some_and(|lease| lease.position.is_some());
            for (id, position) in reader.skip_to_latest(&shards, known)? {
                calls::once(table.begin(&id, &position)).with_context(|| format!("cannot use {place}"))?;
            }
        }

        let worker = Worker::new(table, config.max_shards.get(), self.meter.clone());
        let worker = self.worker.insert(worker);
        thread::scope(|scope| {
            let start = |tenure: Arc<Tenure>| {
                scope.spawn(move || tenure.read(reader, feed).unwrap_or_else(|error| run.fail(error)));
            };
            let mut coordinate = || -> Result<(), Failure> {
                let mut next_sync = Instant::now();
                loop {
                    let ended = attempt(duration, worker.write(false))?;
                    if ended == Some(true) || Instant::now() >= next_sync {
                        next_sync = Instant::now() + config.shard_sync.0.min(duration / 3);
                        attempt(duration, worker.sync(reader, start))?;
                    }
                    worker.drop_expired();
                    if !run.sleep(config.shard_sync.0.min(duration / 10)) {
                        return Ok(());
                    }
                }
            };
            // Failing the run is what ends the readers, which the scope waits for.
            let context = || format!("cannot share stream {:?} through {place}", config.stream);
            coordinate().with_context(context).unwrap_or_else(|error| run.fail(error));
        });
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        if let Some(mut worker) = self.worker.take() {
            attempt(self.config.lease_duration.0, worker.write(true))?;
        }
        Ok(())
    }
}

/// Does some work on the leases, in a time that leaves room to renew them. `None` if it should be
/// tried again.
fn attempt<T>(lease: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<Option<T>, Failure> {
    let limit = (lease / 4).max(Duration::from_secs(5));
    match runtime().block_on(async { tokio::time::timeout(limit, work).await }) {
        Ok(Err(failure)) if failure.is_passing() => warn!("cannot update the leases: {failure}"),
        Ok(settled) => return settled.map(Some),
        Err(_) => warn!("cannot update the leases within {limit:?}"),
    }
    Ok(None)
}
