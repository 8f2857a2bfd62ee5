//! The `Kafka` input.

mod group;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use processor::config::Period;
use processor::metrics::Gauge;
use processor::{Feed, Input, Result, Setup};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::group::{Claim, Member};
use super::messages::Messages;
use crate::components::kafka::{Connection, Sasl, Tls, explain};

/// The longest that a message waits for others to fill its chunk.
const LINGER: Duration = Duration::from_millis(50);
/// How long the brokers have to take the last offsets.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);

/// Reads Kafka topics as a member of a consumer group.
///
/// A message holds one or more records. Processes with the same `Group` share the partitions, and an
/// offset is committed only once its records are delivered.
///
/// ```toml
/// Brokers = ["kafka-1:9092", "kafka-2:9092"]
/// Topics = ["clicks"]
/// Group = "click-archive"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// Some of the cluster's brokers, as `host:port`.
    brokers: Vec<String>,
    /// The topics to read. They must exist.
    topics: Vec<String>,
    /// The consumer group.
    group: String,
    /// Where a partition starts if the group has no offset for it.
    #[serde(default)]
    initial_position: InitialPosition,
    /// How long a partition that goes to another member waits for the delivery of its records. The
    /// new owner reads again what is not delivered by then.
    #[serde(default = "hand_over_timeout")]
    hand_over_timeout: Period,
    /// Encrypts connections. `Tls = {}` trusts the system's authorities.
    tls: Option<Tls>,
    /// Logs in, over TLS unless `Options` sets `security.protocol`.
    sasl: Option<Sasl>,
    /// Further librdkafka properties, as in `{ "session.timeout.ms" = "10000" }`.
    #[serde(default)]
    options: BTreeMap<String, String>,
}

fn hand_over_timeout() -> Period {
    Period::seconds(10)
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum InitialPosition {
    #[default]
    Earliest,
    Latest,
}

pub struct Kafka {
    settings: ClientConfig,
    topics: Vec<String>,
    hand_over: Duration,
    lag: Gauge,
    consumer: Option<BaseConsumer<Member>>,
}

impl Input for Kafka {
    const NAME: &str = "Kafka";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        setup.endless();
        let Config { brokers, topics, group, tls, sasl, options, .. } = config;
        setup.subject(format!("{topics:?} for {group}"));
        if topics.is_empty() {
            setup.mistake("Topics", "name at least one topic");
        }
        if group.is_empty() {
            setup.mistake("Group", "name the consumer group");
        }
        let defaults = [
            // Only the partitions that move are interrupted by a rebalance.
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("auto.commit.interval.ms", "500"),
            ("statistics.interval.ms", "1000"),
            // librdkafka's own pause of a second, whenever its queue is full, would starve the engine.
            ("fetch.queue.backoff.ms", "10"),
        ];
        let reset = match config.initial_position {
            InitialPosition::Earliest => "earliest",
            InitialPosition::Latest => "latest",
        };
        // librdkafka commits, on a timer and before it gives up a partition, only what `Member` stores.
        let fixed = [
            ("enable.auto.commit", "true"),
            ("enable.auto.offset.store", "false"),
            ("group.id", &group),
            ("auto.offset.reset", reset),
        ];
        let settings = Connection { brokers, tls, sasl, options }.settings(&defaults, &fixed, setup);
        let lag = setup.meter().gauge("input_lag_records", &[]);
        Ok(Kafka { settings, topics, hand_over: config.hand_over_timeout.0, lag, consumer: None })
    }

    fn run(&mut self, feed: &Feed) -> Result<()> {
        let member = Member::new(feed.run().clone(), self.hand_over, self.lag.clone());
        let consumer = &*self.consumer.insert(self.settings.create_with_context(member).map_err(explain)?);
        for topic in &self.topics {
            let poll = || while consumer.poll(Duration::from_millis(1)).is_some() {};
            consumer.context().errors.check_topic(consumer.client(), topic, feed.run(), poll)?;
        }
        let topics: Vec<&str> = self.topics.iter().map(String::as_str).collect();
        consumer.subscribe(&topics).context("cannot subscribe")?;
        let group = self.settings.get("group.id").unwrap_or_default();

        let mut partitions = Partitions { feed, member: consumer.context(), all: Vec::new(), last: 0 };
        while !feed.run().is_stopping() {
            let started = Instant::now();
            // The clock is read once in many messages. A rebalance makes `poll` return `None`.
            for count in 1u32.. {
                match consumer.poll(LINGER / 5) {
                    Some(Ok(message)) => partitions.push(&message)?,
                    Some(Err(error)) => tolerate(error)
                        .with_context(|| format!("cannot read {} as group {group:?}", topics.join(", ")))?,
                    None => break,
                }
                if count % 16 == 0 && started.elapsed() > LINGER {
                    break;
                }
            }
            partitions.flush()?;
            consumer.context().store_delivered(consumer);
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let Some(consumer) = self.consumer.take() else { return Ok(()) };
        consumer.context().store_delivered(&consumer);
        // Dropping the consumer commits the stored offsets and leaves the group, however long that takes.
        let (leave, left) = crossbeam_channel::bounded::<()>(0);
        std::thread::Builder::new().name("kafka".into()).spawn(move || drop((consumer, leave)))?;
        if left.recv_timeout(LEAVE_TIMEOUT).is_err_and(|error| error.is_timeout()) {
            tracing::warn!("the brokers did not take the last offsets in time, so records may be repeated");
        }
        Ok(())
    }
}

/// librdkafka recovers from most errors, which `Member` has logged. These would stall or skip.
fn tolerate(error: KafkaError) -> Result<()> {
    use RDKafkaErrorCode::*;
    match error {
        KafkaError::MessageConsumptionFatal(code)
        | KafkaError::MessageConsumption(
            code @ (TopicAuthorizationFailed
            | GroupAuthorizationFailed
            | InconsistentGroupProtocol
            | InvalidSessionTimeout
            | BadCompression
            | BadMessage
            | NotImplemented),
        ) => bail!("{code}"),
        _ => Ok(()),
    }
}

/// The partitions from which messages have come.
struct Partitions<'a> {
    feed: &'a Feed,
    member: &'a Member,
    all: Vec<Partition>,
    /// That of the last message. Messages come in long runs of one partition.
    last: usize,
}

struct Partition {
    claim: Arc<Claim>,
    messages: Messages,
    /// The offset after the last message, if no receipt covers it yet.
    next: Option<i64>,
}

impl Partition {
    fn flush(&mut self) -> Result<()> {
        self.next.take().map_or(Ok(()), |next| self.messages.flush(self.claim.receipt(next)))
    }
}

impl Partitions<'_> {
    #[inline]
    fn push(&mut self, message: &BorrowedMessage) -> Result<()> {
        let (topic, number) = (message.topic(), message.partition());
        let owns = |partition: &Partition| partition.claim.is(topic, number);
        if !self.all.get(self.last).is_some_and(owns) {
            self.last = self.all.iter().position(owns).unwrap_or(self.all.len());
        }
        if self.last == self.all.len() {
            let messages = Messages::new(self.feed, format!("kafka://{topic}/{number}"))?;
            self.all.push(Partition {
                claim: self.member.claim(topic, number, message.offset()),
                messages,
                next: None,
            });
        }
        let partition = &mut self.all[self.last];
        partition.next = Some(message.offset() + 1);
        partition.messages.push(message.payload().unwrap_or_default())?;
        if partition.messages.is_full() { partition.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        // What was gathered for a partition that has left is for its new owner to read.
        self.all.retain(|partition| !partition.claim.is_revoked());
        self.all.iter_mut().try_for_each(Partition::flush)
    }
}
