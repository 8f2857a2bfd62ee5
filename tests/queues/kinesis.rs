use md5::{Digest, Md5};
use processor::testing::conformance::Subject;
use serde_json::{Value, json};

use super::scenarios::{self, Daemon, numbers, sorted, topology};
use super::services::{Stream, kinesalite, shard_id};
use crate::program::{Folder, gzip};
use crate::servers::{Bucket, Fault, Proxy, moto};

fn input(stream: &str, endpoint: &str, start: &str) -> String {
    let keys = format!("Stream = '{stream}'\nEndpoint = '{endpoint}'\nInitialPosition = '{start}'\nIdleTime = '100ms'");
    format!("[input]\nname = 'Kinesis'\n[input.config]\n{keys}")
}

impl Subject for Stream {
    const KEEPS_ITS_OWN_POSITION: bool = true;

    fn input(&self) -> String {
        input(&self.name, &kinesalite().url(), "TRIM_HORIZON")
    }

    fn produce(&mut self, records: &[String]) {
        self.put(None, records);
    }
}

#[test]
fn conforms() {
    scenarios::conforms_on_aws("queues::kinesis::conforms", || Stream::new(2));
}

#[test]
fn a_kill_and_a_split_lose_and_repeat_nothing() {
    let mut stream = Stream::new(2);
    let mut daemon = Daemon::start(&stream.input());
    stream.produce(&numbers(0..300));
    daemon.receives(0..300);
    stream.split(0);
    stream.produce(&numbers(300..600));
    let folder = daemon.kill();
    stream.split(1);
    stream.produce(&numbers(600..900));
    let mut daemon = Daemon::start_in(folder, &topology(&stream.input()));
    daemon.receives(0..900);
    assert_eq!(sorted(daemon.stop().lines("out")), numbers(0..900));
}

#[test]
fn a_kill_within_a_large_reply_repeats_nothing() {
    let stream = Stream::new(1);
    let messages: Vec<_> = numbers(0..200_000).chunks(2000).map(|lines| lines.join("\n")).collect();
    stream.put(None, &messages);
    let eager = topology(&stream.input()).replace("100ms\"", "1ms\"").replace("\" }", "\", RotateSize = '100KB' }");
    let mut daemon = Daemon::start_in(Folder::new(), &eager);
    daemon.until("a file is published", |daemon| !daemon.folder.published("out").is_empty());
    let mut daemon = Daemon::start_in(daemon.kill(), &eager);
    daemon.until("all has arrived", |daemon| daemon.lines().contains(&"199999".into()));
    assert_eq!(daemon.stop().lines("out").len(), 200_000);
}

#[test]
fn what_a_failing_upload_holds_back_survives_a_kill() {
    let (mut stream, bucket, store, folder) = (Stream::new(1), Bucket::new(), Proxy::to(moto().port), Folder::new());
    store.down();
    stream.produce(&numbers(0..100));
    let topology = format!("{}\n{}", topology(&stream.input()), scenarios::upload(&bucket, &store));
    let mut daemon = Daemon::start_in(folder, &topology);
    daemon.until("an upload has failed", |_| store.count(|_| true) > 0);
    let folder = daemon.kill();
    store.up();
    Daemon::start_in(folder, &topology).until("all is uploaded", |_| sorted(bucket.lines()) == numbers(0..100));
}

#[test]
fn a_key_keeps_its_order_through_a_split_and_a_merge() {
    let stream = Stream::new(1);
    stream.put(Some("k"), &numbers(0..100));
    stream.split(0);
    stream.put(Some("k"), &numbers(100..200));
    stream.merge(1, 2);
    stream.put(Some("k"), &numbers(200..300));
    let mut daemon = Daemon::start(&stream.input());
    daemon.receives(0..300);
    assert_eq!(daemon.stop().lines("out"), numbers(0..300));
}

#[test]
fn latest_skips_the_past_but_not_what_comes_while_it_is_down() {
    let (mut stream, proxy) = (Stream::new(2), Proxy::to(kinesalite().port));
    stream.produce(&numbers(0..20));
    stream.split(0);
    let input = input(&stream.name, &proxy.url(), "LATEST");
    let mut daemon = Daemon::start(&input);
    daemon.until("it reads", |_| proxy.count(|request| request.operation() == "GetRecords") > 0);
    let folder = daemon.stop();
    stream.produce(&numbers(20..80));
    stream.split(1);
    stream.produce(&numbers(80..100));
    // Its place does not depend on how it is tuned.
    let mut daemon = Daemon::start_in(folder, &topology(&input.replace("'100ms'", "'90ms'")));
    daemon.receives(20..100);
    assert_eq!(sorted(daemon.stop().lines("out")), numbers(20..100));
}

#[test]
fn unpacks_aggregates_and_compressed_records_and_rejects_damaged_ones() {
    let body = b"\x0a\x01k\x1a\x05\x08\x00\x1a\x010\x1a\x07\x08\x00\x1a\x031\n2";
    let aggregate = [b"\xf3\x89\x9a\xc2", &body[..], &Md5::digest(body)[..]].concat();
    let (stream, packed) = (Stream::new(1), gzip("3\n4"));
    stream.put(None, &[&aggregate[..], &aggregate[..30], &packed, &packed[..12], b"\"open", b"5\"x", b"6\n"]);
    let mut daemon = Daemon::with_rejects(&stream.input());
    daemon.receives(6..7);
    let folder = daemon.stop();
    assert_eq!(folder.lines("out").len(), 7);
    let rejects = folder.published("rejects").iter().map(|name| folder.text(name)).collect::<String>();
    for expected in ["KPL aggregate is damaged", "compressed message is damaged", "open"] {
        assert!(rejects.contains(expected), "no {expected:?} in {rejects}");
    }
}

#[test]
fn outlasts_expired_iterators_throttling_and_lost_replies() {
    let (mut stream, proxy) = (Stream::new(1), Proxy::to(kinesalite().port));
    stream.produce(&numbers(0..50));
    let error = |code: &str| Fault::reply(400, json!({"__type": code, "message": "no"}).to_string());
    let (expired, throttled) = (error("ExpiredIteratorException"), error("ProvisionedThroughputExceededException"));
    let mut faults = [expired.clone(), Fault::Cut(20), Fault::None, expired, throttled, Fault::LoseReply].into_iter();
    proxy.rule(move |request| {
        (request.operation() == "GetRecords").then(|| faults.next()).flatten().unwrap_or(Fault::None)
    });
    let mut daemon = Daemon::start(&input(&stream.name, &proxy.url(), "TRIM_HORIZON"));
    daemon.until("the faults are over", |_| proxy.count(|request| request.operation() == "GetRecords") > 6);
    stream.produce(&numbers(50..100));
    daemon.receives(0..100);
    assert_eq!(daemon.stop().lines("out"), numbers(0..100));
}

#[test]
fn follows_the_pages_of_a_listing() {
    let (mut stream, proxy) = (Stream::new(2), Proxy::to(kinesalite().port));
    stream.produce(&numbers(0..50));
    let shards = stream.call("ListShards", json!({}))["Shards"].clone();
    proxy.rule(move |request| match (request.operation(), serde_json::from_slice::<Value>(&request.body).unwrap()) {
        ("ListShards", body) if body == json!({"NextToken": "t"}) => {
            Fault::reply(200, json!({"Shards": [shards[1]]}).to_string())
        }
        ("ListShards", _) => Fault::reply(200, json!({"Shards": [shards[0]], "NextToken": "t"}).to_string()),
        _ => Fault::None,
    });
    Daemon::start(&input(&stream.name, &proxy.url(), "TRIM_HORIZON")).receives(0..50);
}

#[test]
fn a_wrong_stream_or_a_refused_read_fails_by_name() {
    let (stream, proxy) = (Stream::new(1), Proxy::to(kinesalite().port));
    let run = |name: &str| Folder::new().run(&topology(&input(name, &proxy.url(), "LATEST"))).status(1);
    run("absent").says("cannot read stream \"absent\"");
    let denied = Fault::reply(400, r#"{"__type": "AccessDeniedException", "message": "no"}"#);
    proxy.fail(1, denied, |request| request.operation() == "GetRecords");
    run(&stream.name).says(&format!("kinesis://{}/{}: AccessDeniedException", stream.name, shard_id(0)));
}
