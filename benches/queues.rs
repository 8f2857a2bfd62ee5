//! Times each queue, stream and table component against a bare client of the same server.
//!
//! `cargo bench --bench queues [NAME]`. The bare client only moves bytes: it parses nothing, keeps no
//! position and takes no checkpoint.

#![allow(dead_code)]

#[path = "../tests/program.rs"]
mod program;
#[path = "../tests/servers/mod.rs"]
mod servers;
#[path = "../tests/queues/services.rs"]
mod services;

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_config::SdkConfig;
use aws_sdk_dynamodb::types::{AttributeValue, PutRequest, WriteRequest};
use aws_sdk_kinesis::types::ShardIteratorType;
use aws_sdk_sqs::types::DeleteMessageBatchRequestEntry;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use processor::config::NoConfig;
use processor::{Control, Loader, Output, Records, Result, RunOptions, Setup, Status};
use rdkafka::ClientConfig;
use rdkafka::consumer::Consumer;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use tokio::runtime::Runtime;

use self::program::{AWS_ENV, Folder};
use self::servers::{Server, moto};
use self::services::{Queue, Stream, Table, Topic, dynalite, kinesalite, shard_id};

const RUNS: usize = 3;

/// Sets up a server, and returns how many records there are and how long the bare client (`true`) or
/// the component takes over them.
type Case = fn(bool) -> (usize, Duration);

fn main() {
    // The SDK must find dummy keys, and a process cannot safely change its own environment.
    if AWS_ENV.iter().any(|(name, value)| std::env::var(name).as_deref() != Ok(value)) {
        panic!(
            "{}",
            Command::new(std::env::current_exe().unwrap()).args(std::env::args().skip(1)).envs(AWS_ENV).exec()
        );
    }
    let cases: [(&str, Case); 6] = [
        ("kafka-input", kafka_input),
        ("kafka-output", kafka_output),
        ("sqs", sqs),
        ("kinesis", |bare| kinesis(bare, "Kinesis", "")),
        ("kcl", |bare| {
            kinesis(
                bare,
                "KCL",
                &format!("AppName = '{}'\nDynamoDBEndpoint = '{}'", Table::new().name, dynalite().url()),
            )
        }),
        ("dynamodb", dynamodb),
    ];
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!("records a second, best of {RUNS}\n{:14}{:>12}{:>12}", "", "bare client", "processor");
    for (name, case) in cases.into_iter().filter(|(name, _)| name.contains(&wanted)) {
        let rate = |(records, time): (usize, Duration)| records as f64 / time.as_secs_f64();
        let runs = (0..RUNS).map(|_| [true, false].map(case).map(rate));
        let [bare, own] = runs.fold([0.0; 2], |[bare, own], run| [run[0].max(bare), run[1].max(own)]);
        println!("{name:14}{bare:12.0}{own:12.0}");
    }
}

/// Rows of about 60 bytes.
fn rows(count: usize) -> Vec<String> {
    (0..count)
        .map(|number| format!("user-{number:08},{},https://shop.example/products/{:012}", number % 997, number * 7919))
        .collect()
}

fn kafka_input(bare: bool) -> (usize, Duration) {
    let (topic, rows) = (Topic::new(32), rows(1_500_000));
    topic.put(&rows);
    // Both are timed from their first message, since joining a group takes seconds.
    if !bare {
        let keys = format!("Brokers = ['{}']\nTopics = ['events']\nGroup = 'g'", topic.cluster.bootstrap_servers());
        let [_, first, last] = read("Kafka", &keys, rows.len());
        return (rows.len(), last - first);
    }
    let consumer = topic.consumer("g");
    consumer.assign(&topic.beginning()).unwrap();
    let mut messages = consumer.iter().flatten().take(rows.len());
    messages.next();
    (rows.len(), time(|| messages.for_each(drop)))
}

fn kafka_output(bare: bool) -> (usize, Duration) {
    let (topic, rows) = (Topic::new(8), rows(1_500_000));
    let brokers = topic.cluster.bootstrap_servers();
    if !bare {
        return (rows.len(), write("Kafka", &format!("Brokers = ['{brokers}']\nTopic = 'events'"), &rows));
    }
    let mut settings = ClientConfig::new();
    settings.set("bootstrap.servers", brokers).set("enable.idempotence", "true").set("compression.type", "lz4");
    settings.set("delivery.report.only.error", "true");
    // Only the component pays for connecting and closing.
    let producer: BaseProducer = settings.create().unwrap();
    producer.client().fetch_metadata(Some("events"), None).unwrap();
    let send = || {
        for row in &rows {
            while producer.send(BaseRecord::<(), _>::to("events").payload(row)).is_err() {
                producer.poll(Duration::from_millis(2));
            }
        }
        while producer.in_flight_count() > 0 {
            producer.poll(Duration::from_millis(2));
        }
    };
    (rows.len(), time(send))
}

fn sqs(bare: bool) -> (usize, Duration) {
    let (queue, objects, rows) = (Queue::new(), 100, rows(20_000));
    let content = program::gzip(rows.join("\n"));
    (0..objects).for_each(|_| queue.announce(&content));
    let count = objects * rows.len();
    if !bare {
        let keys = format!("QueueNames = ['{}']\nMessageFormat = 'plain'\nEndpoint = '{}'", queue.name, moto().url());
        let [start, _, last] = read("SQS", &keys, count);
        return (count, last - start);
    }
    let drain = async |config: SdkConfig| {
        let (sqs, s3) = (aws_sdk_sqs::Client::new(&config), aws_sdk_s3::Client::new(&config));
        let batch = async |_| {
            let reply = sqs.receive_message().queue_url(&queue.url).max_number_of_messages(10).send().await.unwrap();
            let fetches = reply.messages().iter().map(async |message| {
                let key = message.body().unwrap().rsplit('/').next().unwrap();
                s3.get_object().bucket(&queue.bucket.name).key(key).send().await.unwrap().body.collect().await.unwrap();
                DeleteMessageBatchRequestEntry::builder()
                    .id(key)
                    .receipt_handle(message.receipt_handle().unwrap())
                    .build()
                    .unwrap()
            });
            sqs.delete_message_batch()
                .queue_url(&queue.url)
                .set_entries(Some(join_all(fetches).await))
                .send()
                .await
                .unwrap();
        };
        for number in 0..objects / 10 {
            batch(number).await;
        }
    };
    (count, time_on(moto(), drain))
}

fn kinesis(bare: bool, input: &str, keys: &str) -> (usize, Duration) {
    let (shards, rows) = (4, rows(400_000));
    let stream = Stream::new(shards as u32);
    let messages: Vec<String> = rows.chunks(20).map(|lines| lines.join("\n")).collect();
    stream.put(None, &messages);
    if !bare {
        let (name, url) = (&stream.name, kinesalite().url());
        let keys = format!("Stream = '{name}'\nEndpoint = '{url}'\nInitialPosition = 'TRIM_HORIZON'\n{keys}");
        let [start, _, last] = read(input, &keys, rows.len());
        return (rows.len(), last - start);
    }
    let drain = async |config: SdkConfig| {
        let client = aws_sdk_kinesis::Client::new(&config);
        let shard = async |number| {
            let request = client.get_shard_iterator().stream_name(&stream.name).shard_id(shard_id(number));
            let iterator =
                request.shard_iterator_type(ShardIteratorType::TrimHorizon).send().await.unwrap().shard_iterator;
            client.get_records().set_shard_iterator(iterator).send().await.unwrap().records.len()
        };
        assert_eq!(join_all((0..shards).map(shard)).await.iter().sum::<usize>(), messages.len());
    };
    (rows.len(), time_on(kinesalite(), drain))
}

fn dynamodb(bare: bool) -> (usize, Duration) {
    let (table, rows) = (Table::new().create(&[("user", "S")]), rows(20_000));
    if !bare {
        let keys = format!(
            "Table = '{}'\nEndpoint = '{}'\nColumns = ['s:user', 's:day', 's:url']",
            table.name,
            dynalite().url()
        );
        return (rows.len(), write("DynamoDB", &keys, &rows));
    }
    let put = |row: &String| {
        let values = row.split(',').map(|value| AttributeValue::S(value.into()));
        let item = ["user", "day", "url"].map(String::from).into_iter().zip(values).collect();
        WriteRequest::builder().put_request(PutRequest::builder().set_item(Some(item)).build().unwrap()).build()
    };
    let fill = async |config: SdkConfig| {
        let client = aws_sdk_dynamodb::Client::new(&config);
        let send = async |batch: &[String]| {
            client.batch_write_item().request_items(&table.name, batch.iter().map(put).collect()).send().await.unwrap();
        };
        stream::iter(rows.chunks(25)).for_each_concurrent(16, send).await;
    };
    (rows.len(), time_on(dynalite(), fill))
}

fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// Times an SDK client of a server, its set-up included.
fn time_on(server: &Server, work: impl AsyncFnOnce(SdkConfig)) -> Duration {
    let http = aws_smithy_http_client::Builder::new().build_http();
    let config = aws_config::from_env().region("us-west-2").endpoint_url(server.url()).http_client(http);
    let runtime = Runtime::new().unwrap();
    time(|| runtime.block_on(async { work(config.load().await).await }))
}

/// Runs an input until it has given `count` records. Returns when it started, and when the first and
/// the last record came out.
fn read(input: &str, keys: &str, count: usize) -> [Instant; 3] {
    let (folder, mut registry, arrivals) = (Folder::new(), processor::components::builtin(), Arc::default());
    let options = RunOptions::in_folder(folder.path("state"));
    let counter = Counter { left: count, arrivals: Arc::clone(&arrivals), control: options.control.clone() };
    registry.output_with(move |_, _| Ok(counter.clone()));
    let text = format!(
        "fields.names = ['user', 'day', 'url']\noutput.name = 'Counter'\n[input]\nname = '{input}'\n[input.config]\n{keys}"
    );
    let start = Instant::now();
    let summary = Loader::new(&registry).parse(input, &text).unwrap().run(&options);
    assert_eq!((summary.status, summary.stats.read), (Status::Done, count as u64), "{:?}", summary.message);
    let arrivals = arrivals.lock();
    [start, arrivals[0], arrivals[arrivals.len() - 1]]
}

/// Times a whole run from a file to an output.
fn write(output: &str, keys: &str, rows: &[String]) -> Duration {
    let folder = Folder::new();
    let file = folder.put("in.csv", format!("user,day,url\n{}", rows.join("\n"))).path("in.csv");
    let text = format!(
        "input = {{ name = 'List', config.Files = [{file:?}] }}\n[output]\nname = '{output}'\n[output.config]\n{keys}"
    );
    let topology = Loader::new(&processor::components::builtin()).parse(output, &text).unwrap();
    time(|| assert_eq!(topology.run(&RunOptions::in_folder(folder.path("state"))).stats.written(), rows.len() as u64))
}

/// Notes when batches come, and stops the run after the last.
#[derive(Clone)]
struct Counter {
    left: usize,
    arrivals: Arc<Mutex<Vec<Instant>>>,
    control: Control,
}

impl Output for Counter {
    const NAME: &str = "Counter";
    type Config = NoConfig;

    fn build(_: NoConfig, _: &mut Setup) -> Result<Self> {
        anyhow::bail!("only the benchmark builds it")
    }

    fn write(&mut self, records: &mut Records) -> Result<()> {
        self.arrivals.lock().push(Instant::now());
        self.left = self.left.saturating_sub(records.len());
        if self.left == 0 {
            self.control.stop();
        }
        Ok(())
    }
}
