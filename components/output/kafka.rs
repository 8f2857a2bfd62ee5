use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, bail};
use processor::format::{CsvEncoder, JsonEncoder};
use processor::{Commit, Field, Output, Records, Result, Run, Setup};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::components::kafka::{Connection, Errors, Sasl, Tls, explain};

const POLL: Duration = Duration::from_millis(2);

/// Writes each record to a Kafka topic as one message.
///
/// The producer is idempotent, and a checkpoint waits until all replicas in sync have every message.
/// A record over `message.max.bytes` (1,000,000 unless `Options` sets it) is a reject.
///
/// ```toml
/// Brokers = ["kafka-1:9092", "kafka-2:9092"]
/// Topic = "clean-clicks"
/// Key = "user"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// Some of the cluster's brokers, as `host:port`.
    brokers: Vec<String>,
    /// The topic to write. It must exist.
    topic: String,
    /// How a record is written: as a CSV row or as a JSON object.
    #[serde(default)]
    format: Format,
    /// The field that is the message's key, unless it is empty. It picks the partition as Java clients do.
    key: Option<String>,
    /// Encrypts connections. `Tls = {}` trusts the system's authorities.
    tls: Option<Tls>,
    /// Logs in, over TLS unless `Options` sets `security.protocol`.
    sasl: Option<Sasl>,
    /// Further librdkafka properties, as in `{ "compression.type" = "zstd" }`.
    #[serde(default)]
    options: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Csv,
    Jsonl,
}

enum Encoder {
    Csv(Box<CsvEncoder>),
    Json(Box<JsonEncoder>),
}

pub struct Kafka {
    settings: ClientConfig,
    topic: String,
    key: Option<Field>,
    encoder: Encoder,
    line: Vec<u8>,
    producer: Option<BaseProducer<Reports>>,
}

impl Output for Kafka {
    const NAME: &str = "Kafka";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        setup.resumable();
        let Config { brokers, topic, format, key, tls, sasl, options } = config;
        setup.subject(&topic);
        let defaults =
            [("partitioner", "murmur2_random"), ("compression.type", "lz4"), ("queue.buffering.max.kbytes", "65536")];
        let fixed = [("enable.idempotence", "true"), ("acks", "all"), ("delivery.report.only.error", "true")];
        Ok(Kafka {
            settings: Connection { brokers, tls, sasl, options }.settings(&defaults, &fixed, setup),
            topic,
            key: key.map(|name| setup.field(&name)),
            encoder: match format {
                Format::Csv => Encoder::Csv(CsvEncoder::new(setup.csv()).into()),
                Format::Jsonl => Encoder::Json(JsonEncoder::new(setup.csv()).into()),
            },
            line: Vec::new(),
            producer: None,
        })
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        let producer = &*self.producer.insert(self.settings.create_with_context(Reports::default()).map_err(explain)?);
        producer.context().errors.check_topic(producer.client(), &self.topic, run, || producer.poll(POLL))
    }

    fn write(&mut self, records: &mut Records) -> Result<()> {
        let producer = self.producer.as_ref().context("the output is not open")?;
        for record in records.iter() {
            self.line.clear();
            let encoded = match &mut self.encoder {
                Encoder::Csv(encoder) => encoder.encode(record, &mut self.line),
                Encoder::Json(encoder) => encoder.encode(record, &mut self.line),
            };
            if let Err(reason) = encoded {
                records.reject(record, reason);
                continue;
            }
            let mut message = BaseRecord::to(&self.topic).payload(&self.line[..self.line.len() - 1]);
            message.key = self.key.map(|field| record.get(field)).filter(|key| !key.is_empty());
            while let Err((error, unsent)) = producer.send(message) {
                message = unsent;
                match error.rdkafka_error_code() {
                    Some(RDKafkaErrorCode::QueueFull) => self.poll(POLL)?,
                    Some(RDKafkaErrorCode::MessageSizeTooLarge) => {
                        records.reject(
                            record,
                            "the record is too large for a message; raise message.max.bytes in Options",
                        );
                        break;
                    }
                    _ => bail!("cannot write to topic {:?}: {error}", self.topic),
                }
            }
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        self.poll(Duration::ZERO)
    }

    fn checkpoint(&mut self, _: &mut Commit) -> Result<()> {
        // `flush` would add a tenth of a second to each checkpoint.
        while self.producer.as_ref().is_some_and(|producer| producer.in_flight_count() > 0) {
            self.poll(POLL)?;
        }
        self.poll(Duration::ZERO)
    }
}

impl Kafka {
    /// Takes delivery reports, and fails if any message was lost.
    fn poll(&self, time: Duration) -> Result<()> {
        let Some(producer) = &self.producer else { return Ok(()) };
        producer.poll(time);
        let Some(error) = producer.context().failure.get() else { return Ok(()) };
        let remedy = match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::MessageSizeTooLarge) => "; set message.max.bytes in Options to the topic's limit",
            _ => "",
        };
        bail!("cannot write to topic {:?}: {error}{remedy}", self.topic)
    }
}

#[derive(Default)]
struct Reports {
    errors: Errors,
    /// The first failed delivery.
    failure: OnceLock<KafkaError>,
}

impl ClientContext for Reports {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        Errors::log(facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.errors.note(&error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        if let Err((error, _)) = result {
            self.failure.get_or_init(|| error.clone());
        }
    }
}
