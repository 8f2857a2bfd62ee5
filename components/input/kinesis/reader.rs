//! Lists a stream's shards and reads one, for both `Kinesis` and `KCL`.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use aws_sdk_kinesis::Client;
use aws_sdk_kinesis::primitives::DateTime;
use aws_sdk_kinesis::types::{Record, ShardIteratorType};
use parking_lot::Mutex;
use processor::metrics::Meter;
use processor::{Feed, Receipt, Result, Run};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::aggregate;
use crate::components::aws::calls::{self, Failure};
use crate::components::input::messages::Messages;

/// The most data that one reply holds.
const MAX_REPLY: usize = 10 << 20;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum InitialPosition {
    #[default]
    Latest,
    TrimHorizon,
}

/// Where the reading of a shard goes on.
#[derive(Clone, Debug, PartialEq)]
pub enum Position {
    /// At a Unix time in milliseconds.
    Since(i64),
    /// After a sequence number.
    After(String),
    /// The shard is closed, and all of it is read.
    End,
}

impl Position {
    pub const OLDEST: Position = Position::Since(0);
    const END: &str = "SHARD_END";

    /// Reads what `Display` writes, and Baker's checkpoints.
    pub fn parse(text: &str) -> Position {
        match text.strip_prefix('@').map(str::parse) {
            Some(Ok(millis)) => Position::Since(millis),
            _ if text == Position::END => Position::End,
            _ => Position::After(text.into()),
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Position::Since(millis) => write!(f, "@{millis}"),
            Position::After(sequence) => f.write_str(sequence),
            Position::End => f.write_str(Position::END),
        }
    }
}

pub struct Shard {
    pub id: String,
    /// One after a split, two after a merge.
    pub parents: Vec<String>,
    open: bool,
}

/// The shards that have not ended, and whose parents have ended or expired.
pub fn ready(shards: &[Shard], ended: impl Fn(&str) -> bool) -> impl Iterator<Item = &Shard> {
    let unfinished: HashSet<&String> = shards.iter().map(|shard| &shard.id).filter(|id| !ended(id)).collect();
    let waits = move |id: &String| unfinished.contains(id);
    shards.iter().filter(move |shard| waits(&shard.id) && !shard.parents.iter().any(&waits))
}

/// Fails if a shard that has ended is open: the positions then belong to an earlier stream.
pub fn check_positions(shards: &[Shard], ended: impl Fn(&str) -> bool, place: impl fmt::Display) -> Result<()> {
    let reused = shards.iter().any(|shard| shard.open && ended(&shard.id));
    ensure!(
        !reused,
        "the positions in {place} are those of another stream, or of an earlier one of this name; remove them"
    );
    Ok(())
}

pub struct Reader {
    client: Client,
    stream: String,
    idle: Duration,
    meter: Meter,
    /// Bounds the replies in memory, however many shards there are.
    replies: Semaphore,
    /// Iterators from [`Reader::skip_to_latest`], by shard.
    latest: Mutex<HashMap<String, String>>,
}

impl Reader {
    pub fn new(client: Client, stream: &str, idle: Duration, meter: &Meter, run: &Run) -> Reader {
        let replies = Semaphore::new((run.buffer_memory() / MAX_REPLY).max(8));
        Reader { client, stream: stream.into(), idle, meter: meter.clone(), replies, latest: Mutex::default() }
    }

    /// The shards at start-up, when any failure is an error.
    pub fn first_list(&self) -> Result<Vec<Shard>> {
        calls::once(self.list()).with_context(|| format!("cannot read stream {:?}", self.stream))
    }

    pub async fn list(&self) -> Result<Vec<Shard>, Failure> {
        let mut shards = Vec::new();
        let mut request = self.client.list_shards().stream_name(&self.stream);
        loop {
            let page = request.send().await?;
            shards.extend(page.shards.into_iter().flatten().map(|shard| Shard {
                open: shard.sequence_number_range.is_none_or(|range| range.ending_sequence_number.is_none()),
                id: shard.shard_id,
                parents: shard.parent_shard_id.into_iter().chain(shard.adjacent_parent_shard_id).collect(),
            }));
            let Some(token) = page.next_token else { return Ok(shards) };
            request = self.client.list_shards().next_token(token);
        }
    }

    /// The positions that `LATEST` stands for, children first, for the shards that neither have a
    /// position nor descend from one that has. They must be kept: asking Kinesis for `LATEST` anew,
    /// after a restart or an expired iterator, would skip what had arrived meanwhile.
    pub fn skip_to_latest(&self, shards: &[Shard], known: impl Fn(&str) -> bool) -> Result<Vec<(String, Position)>> {
        let (mut begun, mut positions) = (HashSet::new(), Vec::new());
        // Shards are listed by id, so parents come first.
        for Shard { id, parents, open } in shards {
            if known(id) || parents.iter().any(|parent| known(parent) || begun.contains(parent)) {
                begun.insert(id);
            } else if *open {
                positions.push((id.clone(), Position::Since(jiff::Timestamp::now().as_millisecond())));
                let request = self.client.get_shard_iterator().stream_name(&self.stream).shard_id(id);
                let reply = calls::once(request.shard_iterator_type(ShardIteratorType::Latest).send());
                let reply = reply.with_context(|| format!("cannot read stream {:?}", self.stream))?;
                self.latest.lock().extend(reply.shard_iterator.map(|iterator| (id.clone(), iterator)));
            } else {
                positions.push((id.clone(), Position::End));
            }
        }
        positions.reverse();
        Ok(positions)
    }

    /// Reads a shard until it ends, the run stops or `wanted` says no. `receipt` gets each position
    /// reached.
    pub fn read(
        &self,
        feed: &Feed,
        shard: &str,
        mut position: Position,
        wanted: impl Fn() -> bool,
        receipt: impl Fn(&Position) -> Receipt,
    ) -> Result<()> {
        let name = format!("kinesis://{}/{shard}", self.stream);
        let mut messages = Messages::new(feed, name.clone())?;
        let (meter, tags) = (&self.meter, &[("shard", shard)]);
        let [lag, lag_millis] =
            ["input_lag_seconds", "ms_behind_latest_milliseconds"].map(|name| meter.gauge(name, tags));
        let [records, bytes] = ["processed_records", "processed_bytes"].map(|name| meter.counter(name, tags));
        let [fetching, processing] =
            ["get_records_time_milliseconds", "process_records_time_milliseconds"].map(|name| meter.timer(name, tags));
        let set_lag = |millis: i64| {
            lag.set(millis as f64 / 1000.0);
            lag_millis.set(millis as f64);
        };
        let mut iterator = self.latest.lock().remove(shard).filter(|_| matches!(position, Position::Since(1..)));
        while position != Position::End && wanted() {
            let started = Instant::now();
            let fetched = calls::persist(feed.run(), format_args!("read {name}"), async || {
                if iterator.is_none() {
                    iterator = self.iterator(shard, &position).await?;
                }
                let Some(iterator) = &iterator else { return Ok(None) };
                let room = self.replies.acquire().await;
                Ok::<_, Failure>(Some((self.client.get_records().shard_iterator(iterator).send().await?, room)))
            });
            let reply = match fetched {
                Ok(Some(reply)) => reply,
                Ok(None) => break,
                Err(failure) if failure.is("ExpiredIteratorException") || is_early(&failure, &position) => {
                    iterator = None;
                    feed.run().sleep(self.idle);
                    continue;
                }
                Err(failure) => return Err(failure).with_context(|| format!("cannot read {name}")),
            };
            let arrived = Instant::now();
            fetching.record(arrived - started);
            iterator = None;
            if let Some((reply, _room)) = reply {
                set_lag(reply.millis_behind_latest.unwrap_or_default());
                for (index, record) in reply.records.iter().enumerate() {
                    push(&mut messages, record)?;
                    if messages.is_full() || index + 1 == reply.records.len() {
                        position = Position::After(record.sequence_number.clone());
                        messages.flush(receipt(&position))?;
                    }
                }
                if !reply.records.is_empty() {
                    records.add(reply.records.len() as u64);
                    bytes.add(reply.records.iter().map(|record| record.data.as_ref().len() as u64).sum());
                    processing.record(arrived.elapsed());
                }
                iterator = reply.next_shard_iterator;
            }
            if iterator.is_some() {
                feed.run().sleep(self.idle.saturating_sub(started.elapsed()));
            } else {
                position = Position::End;
                messages.flush(receipt(&position))?;
                feed.run().request_checkpoint();
            }
        }
        set_lag(0);
        Ok(())
    }

    /// `None` if nothing follows the position in a closed shard.
    async fn iterator(&self, shard: &str, position: &Position) -> Result<Option<String>, Failure> {
        let request = self.client.get_shard_iterator().stream_name(&self.stream).shard_id(shard);
        let request = match position {
            &Position::OLDEST => request.shard_iterator_type(ShardIteratorType::TrimHorizon),
            Position::Since(millis) => {
                request.shard_iterator_type(ShardIteratorType::AtTimestamp).timestamp(DateTime::from_millis(*millis))
            }
            Position::After(sequence) => {
                request.shard_iterator_type(ShardIteratorType::AfterSequenceNumber).starting_sequence_number(sequence)
            }
            Position::End => return Ok(None),
        };
        Ok(request.send().await?.shard_iterator)
    }
}

/// Kinesis refuses a time that its own clock has not reached. Signatures allow five minutes of skew.
fn is_early(failure: &Failure, position: &Position) -> bool {
    let recent = |&millis: &i64| jiff::Timestamp::now().as_millisecond() - millis < 300_000;
    failure.is("InvalidArgumentException") && matches!(position, Position::Since(millis) if recent(millis))
}

fn push(messages: &mut Messages, record: &Record) -> Result<()> {
    let data = record.data.as_ref();
    if !aggregate::is_aggregate(data) {
        return messages.push(data);
    }
    match aggregate::split(data) {
        Some(mut parts) => parts.try_for_each(|part| messages.push(&part)),
        None => messages.reject(data, "the KPL aggregate is damaged"),
    }
}
