//! Queues, streams, tables and topics on loopback servers, as tests and benchmarks set them up.

use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::{Value, json};

use crate::program::eventually;
use crate::servers::{Bucket, Server, moto, npm};

const PATIENCE: Duration = Duration::from_secs(120);

/// A name that no other test has.
pub fn unique(kind: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("{kind}_{:04}", COUNT.fetch_add(1, Ordering::Relaxed))
}

/// Their own commands bind every interface, so they run as libraries.
fn node_server(package: &str, options: &str) -> Server {
    let folder = npm(&["kinesalite@3.3.3", "dynalite@4.0.0"]);
    Server::start(|port| {
        let mut command = Command::new("node");
        command
            .current_dir(folder)
            .arg("-e")
            .arg(format!("require('{package}')({options}).listen({port}, '127.0.0.1')"));
        command
    })
}

pub fn kinesalite() -> &'static Server {
    static SERVER: LazyLock<Server> =
        LazyLock::new(|| node_server("kinesalite", "{createStreamMs: 0, updateStreamMs: 0, shardLimit: 1000}"));
    &SERVER
}

pub fn dynalite() -> &'static Server {
    static SERVER: LazyLock<Server> = LazyLock::new(|| node_server("dynalite", "{createTableMs: 0}"));
    &SERVER
}

/// One AWS service in one region. None of the servers checks a signature.
#[derive(Clone)]
pub struct Api {
    pub server: &'static Server,
    pub region: &'static str,
    service: &'static str,
    target: &'static str,
    version: &'static str,
}

impl Api {
    pub fn dynamodb(server: &'static Server, region: &'static str) -> Api {
        Api { server, region, service: "dynamodb", target: "DynamoDB_20120810", version: "1.0" }
    }

    pub fn call(&self, operation: &str, body: Value) -> Value {
        let Api { server, region, service, target, version } = self;
        let scope = format!("testtest/20270101/{region}/{service}/aws4_request");
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let request = agent.post(server.url()).header("x-amz-target", format!("{target}.{operation}"));
        let mut reply = request
            .header("authorization", format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0"))
            .header("x-amz-date", "20270101T000000Z")
            .header("content-type", format!("application/x-amz-json-{version}"))
            .send(body.to_string())
            .unwrap();
        let text = reply.body_mut().with_config().read_to_string().unwrap();
        assert!(reply.status().is_success(), "{operation}: {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }
}

/// An SQS queue, with a bucket for the objects that it announces.
pub struct Queue {
    pub api: Api,
    pub name: String,
    pub url: String,
    pub bucket: Bucket,
}

impl Queue {
    pub fn named(name: &str) -> Queue {
        let api = Api { server: moto(), region: "us-west-2", service: "sqs", target: "AmazonSQS", version: "1.0" };
        let url = api.call("CreateQueue", json!({"QueueName": name}))["QueueUrl"].as_str().unwrap().into();
        Queue { api, name: name.into(), url, bucket: Bucket::new() }
    }

    pub fn new() -> Queue {
        Queue::named(&unique("queue"))
    }

    pub fn send(&self, body: impl ToString) {
        self.api.call("SendMessage", json!({"QueueUrl": self.url, "MessageBody": body.to_string()}));
    }

    /// Stores an object, and sends its location.
    pub fn announce(&self, content: impl AsRef<[u8]>) {
        let key = unique("object");
        self.send(self.bucket.put(&key, content).url(&key));
    }

    /// How many messages are visible, and how many are not.
    pub fn depth(&self) -> [u64; 2] {
        let reply = self.api.call("GetQueueAttributes", json!({"QueueUrl": self.url, "AttributeNames": ["All"]}));
        ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
            .map(|name| reply["Attributes"][name].as_str().unwrap().parse().unwrap())
    }
}

/// A Kinesis stream.
pub struct Stream {
    pub api: Api,
    pub name: String,
}

impl Stream {
    pub fn new(shards: u32) -> Stream {
        let api = Api {
            server: kinesalite(),
            region: "us-west-2",
            service: "kinesis",
            target: "Kinesis_20131202",
            version: "1.1",
        };
        let stream = Stream { api, name: unique("stream") };
        stream.change("CreateStream", json!({"ShardCount": shards}));
        stream
    }

    pub fn call(&self, operation: &str, mut body: Value) -> Value {
        body["StreamName"] = json!(self.name);
        self.api.call(operation, body)
    }

    /// Spreads messages over the shards, or puts them under one key. Returns their sequence numbers.
    pub fn put(&self, key: Option<&str>, messages: &[impl AsRef<[u8]>]) -> Vec<String> {
        let record = |data| {
            let key = key.map_or_else(|| unique("key"), String::from);
            json!({"PartitionKey": key, "Data": BASE64_STANDARD.encode(data)})
        };
        let mut sequences = Vec::new();
        for batch in messages.chunks(500) {
            let reply = self.call("PutRecords", json!({"Records": batch.iter().map(&record).collect::<Vec<_>>()}));
            sequences.extend(
                reply["Records"].as_array().unwrap().iter().map(|put| put["SequenceNumber"].as_str().unwrap().into()),
            );
        }
        sequences
    }

    pub fn split(&self, shard: usize) {
        let range = &self.call("ListShards", json!({}))["Shards"][shard]["HashKeyRange"];
        let [start, end] =
            ["StartingHashKey", "EndingHashKey"].map(|name| range[name].as_str().unwrap().parse::<u128>().unwrap());
        self.change(
            "SplitShard",
            json!({"ShardToSplit": shard_id(shard), "NewStartingHashKey": start.midpoint(end).to_string()}),
        );
    }

    pub fn merge(&self, first: usize, second: usize) {
        self.change("MergeShards", json!({"ShardToMerge": shard_id(first), "AdjacentShardToMerge": shard_id(second)}));
    }

    fn change(&self, operation: &str, body: Value) {
        self.call(operation, body);
        eventually("the stream is active", || {
            self.call("DescribeStream", json!({}))["StreamDescription"]["StreamStatus"] == "ACTIVE"
        });
    }
}

pub fn shard_id(number: usize) -> String {
    format!("shardId-{number:012}")
}

/// A DynamoDB table.
pub struct Table {
    pub api: Api,
    pub name: String,
}

impl Table {
    /// One in dynalite that does not exist yet.
    pub fn new() -> Table {
        Table { api: Api::dynamodb(dynalite(), "us-west-2"), name: unique("table") }
    }

    /// Creates it with a partition key and perhaps a sort key, each a name and a type.
    pub fn create(self, keys: &[(&str, &str)]) -> Table {
        let schema =
            keys.iter().zip(["HASH", "RANGE"]).map(|((name, _), role)| json!({"AttributeName": name, "KeyType": role}));
        let kinds = keys.iter().map(|(name, kind)| json!({"AttributeName": name, "AttributeType": kind}));
        let (schema, kinds): (Vec<_>, Vec<_>) = schema.zip(kinds).unzip();
        self.call(
            "CreateTable",
            json!({"KeySchema": schema, "AttributeDefinitions": kinds, "BillingMode": "PAY_PER_REQUEST"}),
        );
        eventually("the table is active", || self.call("DescribeTable", json!({}))["Table"]["TableStatus"] == "ACTIVE");
        self
    }

    pub fn call(&self, operation: &str, mut body: Value) -> Value {
        body["TableName"] = json!(self.name);
        self.api.call(operation, body)
    }

    /// Up to a megabyte of items.
    pub fn items(&self) -> Vec<Value> {
        self.call("Scan", json!({}))["Items"].as_array().unwrap().clone()
    }
}

/// A Kafka cluster with one topic, `events`.
pub struct Topic {
    producer: BaseProducer,
    pub cluster: MockCluster<'static, DefaultProducerContext>,
    pub partitions: i32,
}

impl Topic {
    pub fn new(partitions: i32) -> Topic {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("events", partitions, 1).unwrap();
        let producer = ClientConfig::new().set("bootstrap.servers", cluster.bootstrap_servers()).create().unwrap();
        Topic { producer, cluster, partitions }
    }

    /// Deals messages out to the partitions.
    pub fn put(&self, messages: &[impl AsRef<[u8]>]) {
        for (message, partition) in messages.iter().zip((0..self.partitions).cycle()) {
            let record = || BaseRecord::<(), _>::to("events").partition(partition).payload(message.as_ref());
            while self.producer.send(record()).is_err() {
                self.producer.poll(Duration::from_millis(5));
            }
        }
        self.producer.flush(PATIENCE).unwrap();
    }

    pub fn consumer(&self, group: &str) -> BaseConsumer {
        let mut settings = ClientConfig::new();
        settings.set("bootstrap.servers", self.cluster.bootstrap_servers()).set("group.id", group);
        settings.set("enable.auto.commit", "false").set("fetch.queue.backoff.ms", "10").create().unwrap()
    }

    /// Every partition, at its first message.
    pub fn beginning(&self) -> TopicPartitionList {
        let mut all = TopicPartitionList::new();
        all.add_partition_range("events", 0, self.partitions - 1);
        all.set_all_offsets(Offset::Beginning).unwrap();
        all
    }

    /// How many messages a group has committed.
    pub fn committed(&self, group: &str) -> i64 {
        let offsets = self.consumer(group).committed_offsets(self.beginning(), PATIENCE).unwrap();
        offsets.elements().iter().map(|partition| partition.offset().to_raw().unwrap().max(0)).sum()
    }

    /// Every message: its partition, key and value.
    pub fn messages(&self) -> Vec<(i32, String, String)> {
        let consumer = self.consumer("reader");
        let end = |partition| consumer.fetch_watermarks("events", partition, PATIENCE).unwrap().1;
        let (count, started) = ((0..self.partitions).map(end).sum::<i64>(), Instant::now());
        consumer.assign(&self.beginning()).unwrap();
        let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into();
        let polls = std::iter::repeat_with(|| consumer.poll(Duration::from_millis(100)));
        let messages = polls.take_while(|_| started.elapsed() < PATIENCE).flatten().flatten().take(count as usize);
        messages.map(|message| (message.partition(), text(message.key()), text(message.payload()))).collect()
    }
}
