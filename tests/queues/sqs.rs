use processor::testing::conformance::Subject;
use serde_json::{Value, json};

use super::scenarios::{self, Daemon, numbers, sorted, topology};
use super::services::{Queue, unique};
use crate::program::{Folder, gzip};
use crate::servers::{Fault, Proxy, Request, moto};

fn input(endpoint: &str, keys: &str) -> String {
    format!("[input]\nname = 'SQS'\n[input.config]\nEndpoint = '{endpoint}'\nVisibilityTimeout = '3s'\n{keys}")
}

fn plain(queue: &Queue, endpoint: &str) -> String {
    input(endpoint, &format!("QueueNames = ['{}']\nMessageFormat = 'plain'", queue.name))
}

impl Subject for Queue {
    fn input(&self) -> String {
        plain(self, &moto().url())
    }

    fn produce(&mut self, records: &[String]) {
        records.chunks(50).for_each(|lines| self.announce(gzip(lines.join("\n"))));
    }
}

#[test]
fn conforms() {
    scenarios::conforms_on_aws("queues::sqs::conforms", Queue::new);
}

#[test]
fn one_of_two_is_killed() {
    scenarios::one_of_two_is_killed(&mut Queue::new(), |_| ());
}

#[test]
fn the_upload_fails_and_recovers() {
    scenarios::the_upload_fails_and_recovers(&mut Queue::new(), |queue| {
        1.0 - queue.depth().iter().sum::<u64>() as f64 / 2.0
    });
}

#[test]
fn reads_events_bare_in_sns_and_from_eventbridge_on_every_queue_of_a_prefix() {
    let prefix = unique("events");
    let queues = ["a", "b"].map(|suffix| Queue::named(&format!("{prefix}{suffix}")));
    let bucket = &queues[0].bucket;
    for (number, key) in
        ["d=1/a b+c%25.log", "1.log", "2.log", "3 x.log", "4+x.log", "5.log", "skipped.txt"].iter().enumerate()
    {
        bucket.put(key, number.to_string());
    }
    let place = |key: &str| json!({"bucket": {"name": bucket.name}, "object": {"key": key}});
    let created = |key| json!({"eventName": "ObjectCreated:Put", "s3": place(key)});
    let bridged = |key| json!({"source": "aws.s3", "detail-type": "Object Created", "detail": place(key)});
    queues[0].send(json!({"Records": [created("d%3D1/a+b%2Bc%2525.log"), created("skipped.txt"), created("1.log")]}));
    queues[0].send(json!({"Message": json!({"Records": [created("2.log")]}).to_string()}));
    queues[1].send(bridged("3+x.log"));
    queues[1].send(bridged("4+x.log"));
    queues[1].send(json!({"Message": bucket.url("5.log")}));
    queues[1].send(json!({"Event": "s3:TestEvent"}));
    let mut daemon =
        Daemon::start(&input(&moto().url(), &format!("QueuePrefixes = ['{prefix}']\nFilePathFilter = 'log$'")));
    daemon.until("the queues are empty", |_| queues.iter().all(|queue| queue.depth() == [0, 0]));
    assert_eq!(sorted(daemon.stop().lines("out")), numbers(0..6));
}

#[test]
fn finds_a_key_by_an_expression() {
    let queue = Queue::new();
    queue.bucket.put("logs/a", "0");
    queue.send(json!({"job": {"files": ["logs/a"]}}));
    let (name, bucket) = (&queue.name, &queue.bucket.name);
    let keys = format!(
        "QueueNames = ['{name}']\nBucket = '{bucket}'\nMessageFormat = 'JSON'\nMessageExpression = 'job.files[0]'"
    );
    Daemon::start(&input(&moto().url(), &keys)).receives(0..1);
}

#[test]
fn bad_messages_and_objects_become_rejects_and_block_nothing() {
    let (queue, proxy) = (Queue::new(), Proxy::to(moto().port));
    queue.send("no location");
    queue.send(queue.bucket.url("vanished"));
    queue.announce(&gzip("9\n".repeat(9))[..15]);
    queue.announce("");
    queue.announce("0\n1\n");
    let mut daemon = Daemon::with_rejects(&(plain(&queue, &proxy.url()) + "\nAttempts = 2"));
    daemon.until("the queue is empty", |_| queue.depth() == [0, 0]);
    daemon.receives(0..2);
    let rejects = daemon.stop().lines("rejects").join("\n");
    for expected in ["names no bucket", "no location", "does not exist", "cannot read s3://"] {
        assert!(rejects.contains(expected), "no {expected:?} in {rejects}");
    }
    assert!((1..=2).contains(&proxy.count(|request| request.target.contains("vanished"))));
}

#[test]
fn a_refusing_store_makes_no_rejects_and_deletes_nothing() {
    let (mut queue, proxy) = (Queue::new(), Proxy::to(moto().port));
    let fetch = |request: &Request| request.method == "GET";
    proxy.fail(2, Fault::reply(403, "<Error><Code>AccessDenied</Code></Error>"), fetch);
    queue.produce(&numbers(0..10));
    let mut daemon = Daemon::start(&(plain(&queue, &proxy.url()).replace("'3s'", "'1s'") + "\nAttempts = 1"));
    daemon.receives(0..10);
    assert!(proxy.count(fetch) >= 3);
    daemon.stop();
}

#[test]
fn a_waiting_message_stays_invisible_and_a_failed_deletion_is_repeated() {
    let (mut queue, proxy) = (Queue::new(), Proxy::to(moto().port));
    queue.produce(&numbers(0..10));
    let (mut extensions, mut deletions) = (0, 0);
    proxy.rule(move |request| match request.operation() {
        "ChangeMessageVisibilityBatch" => {
            extensions += 1;
            Fault::None
        }
        "DeleteMessageBatch" if deletions == 0 => {
            deletions += 1;
            let failed = json!({"Id": "0", "SenderFault": false, "Code": "InternalError"});
            Fault::reply(200, json!({"Successful": [], "Failed": [failed]}).to_string())
        }
        "" if extensions < 2 => Fault::Unavailable,
        _ => Fault::None,
    });
    let mut daemon = Daemon::start(&plain(&queue, &proxy.url()));
    daemon.until("the queue is empty", |_| queue.depth() == [0, 0]);
    daemon.receives(0..10);
    assert!(proxy.count(|request| request.operation() == "DeleteMessageBatch") >= 2);
    let extension = proxy.requests().into_iter().find(|request| request.operation().starts_with("Change")).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&extension.body).unwrap()["Entries"][0]["VisibilityTimeout"], 3);
}

#[test]
fn a_wrong_queue_bucket_or_credential_fails_at_start_up() {
    let run = |endpoint: &str, keys: &str| Folder::new().run(&topology(&input(endpoint, keys))).status(1);
    let (url, name) = (moto().url(), Queue::new().name);
    run(&url, "QueueNames = ['absent']").says("cannot find queue \"absent\" in us-west-2");
    run(&url, "QueuePrefixes = ['absent']").says("no queue in us-west-2 starts with \"absent\"");
    run(&url, &format!("QueueNames = ['{name}']\nBucket = 'absent'")).says("cannot read bucket \"absent\"");
    let refusing =
        Proxy::answering(|_| Fault::reply(403, r#"{"__type": "InvalidClientTokenId", "message": "bad token"}"#));
    run(&refusing.url(), "QueueNames = ['logs']").says("\"logs\"").says("InvalidClientTokenId");
}

#[test]
fn mistakes_are_shown_at_once() {
    let ended = Folder::new().run(&topology(&input("http://127.0.0.1:1", "MessageFormat = 'plan'")));
    ended.status(2).says("QueueNames: name a queue").says("did you mean \"plain\"");
}
