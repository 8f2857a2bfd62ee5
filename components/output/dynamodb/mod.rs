//! The `DynamoDB` output.

mod item;
mod region;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Context;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use processor::config::Period;
use processor::metrics::Meter;
use processor::{Output, Records, Result, Run, Setup};
use schemars::JsonSchema;
use serde::Deserialize;

use self::item::{Column, Item, Items};
use self::region::{Pace, Region};
use crate::components::aws;

/// The most items in one request.
const BATCH: usize = 25;
/// Requests under way to each region, for each worker.
const REQUESTS: usize = 16;

/// Puts each record into a DynamoDB table as one item, in one or more regions.
///
/// The values are the output's `fields`, and an empty one is left out. Of a source's records with
/// one key, the last stays. A record that DynamoDB would refuse is a reject.
///
/// ```toml
/// Table = "visits"
/// Columns = ["s:user", "n:seen"]
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The table, which must exist in each region.
    table: String,
    /// The regions to write to.
    #[serde(default = "regions")]
    regions: Vec<String>,
    /// A URL to call instead of AWS.
    endpoint: Option<String>,
    /// One attribute for each of the output's `fields`: `s:name` is a string, `n:name` a number.
    /// Without `fields`, each takes the field of its own name.
    columns: Vec<Column>,
    /// The most items to put in a second, in each region. 0 is no limit.
    #[serde(default)]
    max_writes_per_sec: u32,
    /// How long a request is retried without progress before the run fails.
    #[serde(default = "max_backoff")]
    max_backoff: Period,
    /// Accepted for Baker's topologies. It has no effect, since items never wait for a full request.
    #[serde(rename = "FlushInterval")]
    _flush_interval: Option<Period>,
}

fn regions() -> Vec<String> {
    vec![aws::calls::default_region()]
}

fn max_backoff() -> Period {
    Period::seconds(120)
}

#[derive(Clone)]
pub struct DynamoDb {
    config: Arc<Config>,
    meter: Meter,
    items: Items,
    pace: Arc<Pace>,
    regions: Vec<Region>,
}

impl Output for DynamoDb {
    const NAME: &str = "DynamoDB";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        setup.resumable();
        setup.subject(&config.table);
        let names: Vec<_> = config.columns.iter().map(|column| &column.name).collect();
        let fields: Vec<_> = match setup.output_fields() {
            [] => setup.fields(&names),
            chosen => chosen.iter().map(|&(_, field)| field).collect(),
        };
        if names.is_empty() || names.len() != fields.len() {
            setup.mistake(
                "Columns",
                format!("give one for each of the output's fields: {} for {}", names.len(), fields.len()),
            );
        } else if names.iter().collect::<HashSet<_>>().len() < names.len() {
            setup.mistake("Columns", "two have the same name");
        }
        if config.regions.is_empty() {
            setup.mistake("Regions", "name at least one region");
        }
        Ok(DynamoDb {
            items: Items::new(config.columns.clone(), fields.into_iter()),
            pace: Arc::new(Pace::new(config.max_writes_per_sec)),
            config: Arc::new(config),
            meter: setup.meter().clone(),
            regions: Vec::new(),
        })
    }

    fn open(&mut self, _: &Run) -> Result<()> {
        for name in &self.config.regions {
            let region = Region::new(name, &self.config, &self.meter);
            region.describe().and_then(|table| self.items.fit(&table)).with_context(|| region.cannot_write())?;
            self.regions.push(region);
        }
        Ok(())
    }

    fn fork(&self) -> Option<Self> {
        Some(self.clone())
    }

    /// Returns once every region has the batch, so a checkpoint has nothing left to do.
    fn write(&mut self, records: &mut Records) -> Result<()> {
        // A key may occur once in a request, and requests overtake each other: only its last item is put.
        let (mut items, mut slots, mut taken) = (Vec::new(), HashMap::new(), Vec::new());
        for record in records.iter() {
            match self.items.encode(record) {
                Ok((key, item)) => {
                    let slot = *slots.entry(key).or_insert(items.len());
                    match items.get_mut(slot) {
                        Some(earlier) => *earlier = item,
                        None => items.push(item),
                    }
                    taken.push((record, slot));
                }
                Err(reason) => records.reject(record, reason),
            }
        }
        let refused = records.in_order(|| aws::runtime().block_on(self.put(&items)))?;
        for (record, _) in taken.into_iter().filter(|(_, slot)| refused.contains(slot)) {
            records.reject(record, "DynamoDB finds the item invalid");
        }
        Ok(())
    }
}

impl DynamoDb {
    /// Puts items in every region, and returns the indexes of those that any refused.
    async fn put(&self, items: &[Item]) -> Result<HashSet<usize>> {
        let size = self.pace.burst().min(BATCH);
        let requests = stream::iter(items.chunks(size).zip((0..).step_by(size))).map(async |(batch, first)| {
            self.pace.wait(batch.len()).await;
            let refused = try_join_all(self.regions.iter().map(|region| region.put(batch))).await?;
            Ok(refused.into_iter().flatten().map(|index| first + index).collect::<HashSet<_>>())
        });
        requests.buffer_unordered(REQUESTS).try_concat().await
    }
}
