//! Writes to the table of one region, at the pace that the config and the service allow.

use std::time::Duration;

use anyhow::{Context, bail};
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::types::{PutRequest, TableDescription, WriteRequest};
use parking_lot::Mutex;
use processor::Result;
use processor::metrics::{Counter, Meter};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::debug;

use super::Config;
use super::item::Item;
use crate::components::aws;
use crate::components::aws::calls::{self, Failure};

#[derive(Clone)]
pub struct Region {
    client: Client,
    name: String,
    table: String,
    patience: Duration,
    retries: Counter,
}

impl Region {
    pub fn new(name: &str, config: &Config, meter: &Meter) -> Region {
        Region {
            client: Client::new(&aws::config(Some(name), config.endpoint.as_deref())),
            name: name.into(),
            table: config.table.clone(),
            patience: config.max_backoff.0,
            retries: meter.counter(&format!("dynamodb.retries.{name}"), &[]),
        }
    }

    /// The start of any error.
    pub fn cannot_write(&self) -> String {
        format!("cannot write to table {:?} in {}", self.table, self.name)
    }

    pub fn describe(&self) -> Result<TableDescription> {
        calls::once(self.client.describe_table().table_name(&self.table).send())?.table.context("it has no description")
    }

    /// Puts the items of one request, and returns the indexes of those that DynamoDB finds invalid.
    pub async fn put(&self, items: &[Item]) -> Result<Vec<usize>> {
        let mut refused = Vec::new();
        // One invalid item fails them all, and the reply does not say which it was.
        if !self.put_all(items).await.with_context(|| self.cannot_write())? {
            for (index, item) in items.chunks(1).enumerate() {
                if !self.put_all(item).await.with_context(|| self.cannot_write())? {
                    refused.push(index);
                }
            }
        }
        Ok(refused)
    }

    /// Returns whether the items are valid.
    async fn put_all(&self, items: &[Item]) -> Result<bool> {
        let mut waiting = Vec::with_capacity(items.len());
        for item in items {
            waiting.push(
                WriteRequest::builder()
                    .put_request(PutRequest::builder().set_item(Some(item.clone())).build()?)
                    .build(),
            );
        }
        let (mut failures, mut progress) = (0, Instant::now());
        loop {
            let request = self.client.batch_write_item().request_items(&self.table, waiting.clone());
            let cause = match request.send().await.map_err(Failure::from) {
                Ok(reply) => {
                    let left: Vec<_> =
                        reply.unprocessed_items.into_iter().flat_map(|all| all.into_values()).flatten().collect();
                    if left.is_empty() {
                        return Ok(true);
                    } else if left.len() < waiting.len() {
                        progress = Instant::now();
                    }
                    waiting = left;
                    "it leaves items unprocessed".into()
                }
                // Their messages may quote values, so they are not passed on.
                Err(failure) if failure.is("ValidationException") => return Ok(false),
                Err(failure) if failure.is_passing() => failure.to_string(),
                Err(failure) => return Err(failure.into()),
            };
            let Some(left) = self.patience.checked_sub(progress.elapsed()) else {
                bail!(
                    "{cause}, still after {:?}; raise the table's capacity or MaxBackoff, or set MaxWritesPerSec",
                    self.patience
                );
            };
            debug!("{}, and will try again: {cause}", self.cannot_write());
            self.retries.add(1);
            sleep(calls::backoff(failures).min(left)).await;
            failures += 1;
        }
    }
}

/// Spaces requests evenly, over all workers.
pub struct Pace {
    per_second: u32,
    next: Mutex<Instant>,
}

impl Pace {
    /// A rate of 0 is no limit.
    pub fn new(per_second: u32) -> Pace {
        Pace { per_second, next: Mutex::new(Instant::now()) }
    }

    /// The most items to send at once.
    pub fn burst(&self) -> usize {
        if self.per_second == 0 { usize::MAX } else { self.per_second as usize }
    }

    /// Waits for the turn of so many items.
    pub async fn wait(&self, items: usize) {
        if self.per_second > 0 {
            sleep_until(self.book(items, Instant::now())).await;
        }
    }

    fn book(&self, items: usize, now: Instant) -> Instant {
        let mut next = self.next.lock();
        let turn = now.max(*next);
        *next = turn + Duration::from_secs(items as u64) / self.per_second;
        turn
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_follow_the_rate_and_idle_time_is_not_saved_up() {
        let pace = Pace::new(50);
        let start = Instant::now();
        let turn = |items, now| (pace.book(items, start + Duration::from_millis(now)) - start).as_millis();
        assert_eq!([turn(25, 0), turn(5, 0), turn(25, 10), turn(25, 9000), turn(25, 9000)], [0, 500, 600, 9000, 9500]);
    }
}
