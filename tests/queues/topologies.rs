//! The ready topologies, run as they are.

use std::path::Path;

use serde_json::json;

use super::scenarios::Daemon;
use super::services::{Queue, Stream, Table, Topic, dynalite, kinesalite};
use crate::program::Folder;
use crate::servers::{Bucket, moto};

const EVENTS: [&str; 2] = [r#"{"user":"ann","n":1}"#, r#"{"user":"bob","tags":[]}"#];

fn topology(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("topologies/{name}.toml"))).unwrap()
}

fn folder() -> Folder {
    Folder::new().env("AWS_REGION", "us-west-2")
}

/// Runs a daemon until it has written two records.
fn drain(folder: Folder, name: &str) -> Folder {
    let mut daemon = Daemon::start_in(folder, &topology(name));
    daemon.has_written(2);
    daemon.stop()
}

#[test]
fn sqs_to_s3() {
    let (queue, archive) = (Queue::new(), Bucket::new());
    queue.bucket.put("a.csv", "user,n\nann,1\nbob,2\n");
    let place = json!({"bucket": {"name": queue.bucket.name}, "object": {"key": "a.csv"}});
    queue.send(json!({"Records": [{"eventName": "ObjectCreated:Put", "s3": place}]}));
    let folder = folder().env("AWS_ENDPOINT_URL", moto().url()).env("QUEUE", &queue.name);
    drain(folder.env("BUCKET", &archive.name), "sqs-to-s3");
    assert_eq!(archive.lines(), ["user,n", "ann,1", "bob,2"]);
    assert_eq!(queue.depth(), [0, 0]);
}

#[test]
fn kinesis_to_files_and_kcl_to_s3() {
    let (stream, archive) = (Stream::new(1), Bucket::new());
    stream.put(None, &EVENTS);
    let folder = || folder().env("AWS_ENDPOINT_URL_KINESIS", kinesalite().url()).env("STREAM", &stream.name);
    assert_eq!(drain(folder(), "kinesis-to-files").lines("out"), EVENTS);

    let folder = folder().env("AWS_ENDPOINT_URL_DYNAMODB", dynalite().url()).env("AWS_ENDPOINT_URL_S3", moto().url());
    drain(folder.env("APP", Table::new().name).env("BUCKET", &archive.name), "kcl-to-s3");
    assert_eq!(archive.lines(), EVENTS);
}

#[test]
fn files_to_kafka_to_files() {
    let topic = Topic::new(1);
    let folder = || folder().env("BROKER", topic.cluster.bootstrap_servers()).env("TOPIC", "events");
    let files = folder().env("FILES", "*.jsonl").env("FORMAT", "jsonl");
    files.put("a.jsonl", EVENTS.join("\n")).run(&topology("files-to-kafka")).status(0);
    assert_eq!(drain(folder(), "kafka-to-files").lines("out"), EVENTS);
}

#[test]
fn files_to_dynamodb() {
    let table = Table::new().create(&[("user", "S")]);
    let folder = folder().env("AWS_ENDPOINT_URL", dynalite().url()).env("TABLE", &table.name).env("FILES", "*.csv");
    folder.put("a.csv", "User,Country,Visits\nann,PE,3\n").run(&topology("files-to-dynamodb")).status(0);
    assert_eq!(table.items(), [json!({"user": {"S": "ann"}, "visits": {"N": "3"}, "country": {"S": "PE"}})]);
}
