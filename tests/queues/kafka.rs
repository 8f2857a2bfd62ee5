use std::collections::BTreeMap;
use std::process::Command;

use processor::components::builtin;
use processor::testing::conformance::{self, Subject};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use super::scenarios::{self, Daemon, numbers, sorted, topology};
use super::services::Topic;
use crate::program::{Ended, Folder};
use crate::servers::{Server, python};

/// The mock cluster takes most of a session's timeout to rebalance.
const QUICK: &str = "Options = { 'session.timeout.ms' = '3000', 'heartbeat.interval.ms' = '200' }";

impl Subject for Topic {
    fn input(&self) -> String {
        let brokers = self.cluster.bootstrap_servers();
        format!(
            "[input]\nname = 'Kafka'\n[input.config]\nBrokers = ['{brokers}']\nTopics = ['events']\nGroup = 'g'\n{QUICK}"
        )
    }

    fn produce(&mut self, records: &[String]) {
        self.put(records);
    }
}

fn write(brokers: &str, keys: &str, rows: &str) -> Ended {
    Folder::new().put("in.csv", format!("user,n\n{rows}")).run(&format!(
        "input = {{ name = 'List', config.Files = ['in.csv'] }}\n\
        [output]\nname = 'Kafka'\n[output.config]\nBrokers = ['{brokers}']\nTopic = 'events'\n{keys}"
    ))
}

#[test]
fn conforms() {
    conformance::check(builtin, || Topic::new(2)).unwrap();
}

#[test]
fn one_of_two_is_killed() {
    scenarios::one_of_two_is_killed(&mut Topic::new(4), |_| ());
}

#[test]
fn the_upload_fails_and_recovers() {
    scenarios::the_upload_fails_and_recovers(&mut Topic::new(2), |topic| topic.committed("g") as f64 / 100.0);
}

/// A second member would not do: the mock cluster, unlike a broker, refuses commits while one is joining.
#[test]
fn partitions_are_checkpointed_and_committed_before_they_are_given_up() {
    let mut topic = Topic::new(2);
    topic.produce(&numbers(0..100));
    // Only the rebalance can bring about a checkpoint, and with this strategy it takes every partition.
    let input = topic.input().replace(" }", ", 'partition.assignment.strategy' = 'range' }");
    let rare = topology(&input).replace("\"100ms\"", "\"1h\"").replace("\"200ms\"", "\"1h\"");
    let mut daemon = Daemon::start_in(Folder::new(), &rare);
    daemon.has_written(100);
    assert_eq!(topic.committed("g"), 0);
    topic.cluster.request_errors(RDKafkaApiKey::Heartbeat, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS]);
    daemon.until("they are back", |daemon| daemon.process.stderr().matches("was assigned 2").count() > 1);
    assert_eq!(topic.committed("g"), 100);
    topic.produce(&numbers(100..110));
    daemon.has_written(110);
    assert_eq!(sorted(daemon.stop().lines("out")), numbers(0..110));
}

#[test]
fn brokers_that_are_gone_do_not_hold_up_a_stop() {
    let mut topic = Topic::new(1);
    topic.produce(&numbers(0..10));
    let mut daemon = Daemon::start(&topic.input());
    daemon.receives(0..10);
    drop(topic);
    daemon.until("it notices", |daemon| daemon.process.stderr().contains("Kafka: "));
    daemon.stop();
}

#[test]
fn bad_and_empty_messages_block_nothing() {
    let topic = Topic::new(1);
    topic.put(&[&b"0\n1"[..], b"\"never closed", b"\x1f\x8bdamaged", b"2", b""]);
    let mut daemon = Daemon::with_rejects(&topic.input());
    daemon.until("all is committed", |_| topic.committed("g") == 5);
    let folder = daemon.stop();
    assert_eq!(folder.lines("out"), numbers(0..3));
    assert_eq!(folder.lines("rejects").iter().filter(|line| line.starts_with("kafka://events/0")).count(), 2);
}

#[test]
fn a_wrong_topic_or_group_fails_by_name() {
    let topic = Topic::new(1);
    topic
        .cluster
        .request_errors(RDKafkaApiKey::JoinGroup, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED]);
    Folder::new().run(&topology(&topic.input())).status(1).says("as group \"g\"");
    topic.cluster.topic_error("events", RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART).unwrap();
    Folder::new().run(&topology(&topic.input())).status(1).says("there is no topic \"events\"");
    write(&topic.cluster.bootstrap_servers(), "", "").status(1).says("there is no topic \"events\"");
}

#[test]
fn options_cannot_weaken_delivery_and_their_values_stay_out_of_errors() {
    let keys = "Options = { acks = '0', 'sasl.pasword' = 'hunter2' }";
    let ended = write("127.0.0.1:1", keys, "").status(2).says("\"acks\" is set by").says("sasl.pasword");
    assert!(!ended.stderr.contains("hunter2"));
}

#[test]
fn the_output_keeps_each_keys_order_through_retries() {
    let topic = Topic::new(4);
    topic.cluster.request_errors(RDKafkaApiKey::Produce, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS; 2]);
    let rows: Vec<_> = (0..5000).map(|number| format!("u{},{number}", number % 10)).collect();
    write(&topic.cluster.bootstrap_servers(), "Key = 'user'", &rows.join("\n")).status(0);
    let mut by_key: BTreeMap<_, Vec<_>> = BTreeMap::new();
    topic
        .messages()
        .into_iter()
        .for_each(|(partition, key, value)| by_key.entry((key, partition)).or_default().push(value));
    assert_eq!(by_key.len(), 10);
    for ((key, _), values) in by_key {
        assert!(values.iter().eq(rows.iter().filter(|row| row.starts_with(&key))), "{key}");
    }
}

#[test]
fn the_output_writes_json() {
    let topic = Topic::new(1);
    write(&topic.cluster.bootstrap_servers(), "Format = 'jsonl'\nKey = 'user'", "ann,1").status(0);
    assert_eq!(topic.messages(), [(0, "ann".into(), r#"{"user":"ann","n":"1"}"#.into())]);
}

#[test]
fn an_oversized_record_is_a_reject_and_a_refused_write_fails_the_run() {
    let topic = Topic::new(1);
    let brokers = topic.cluster.bootstrap_servers();
    write(&brokers, "", &format!("ann,{}\nbob,1", "9".repeat(1_100_000))).status(3).says("too large for a message");
    assert_eq!(topic.messages(), [(0, String::new(), "bob,1".into())]);
    topic
        .cluster
        .request_errors(RDKafkaApiKey::Produce, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
    write(&brokers, "", "ann,1").status(1).says("cannot write to topic \"events\"");
}

#[test]
fn logs_in_over_tls() {
    let (topic, folder) = (Topic::new(1), Folder::new());
    let (upstream, certificate) = (topic.cluster.bootstrap_servers(), folder.path("broker.pem").display().to_string());
    let gate = Server::start(|port| {
        let mut command = Command::new(python(&["trustme==1.2.1"]));
        command.args(["-c", include_str!("kafka_gate.py"), &port.to_string(), &upstream, &certificate]);
        command
    });
    let brokers = format!("127.0.0.1:{}", gate.port);
    let login = |password| format!("Sasl = {{ Mechanism = 'PLAIN', Username = 'ann', Password = '{password}' }}");
    let trusting = |password| format!("{}\nTls.CaFile = '{certificate}'", login(password));
    write(&brokers, &login("sesame"), "").status(1).says("certificate verify failed");
    let refused =
        write(&brokers, &trusting("hunter2"), "").status(1).says("cannot reach topic \"events\"").says("SASL");
    assert!(!refused.stderr.contains("hunter2"));
    write(&brokers, &trusting("sesame"), "0,0").status(0);
    let mut daemon = Daemon::start(&format!("{}\n{}", topic.input().replace(&upstream, &brokers), trusting("sesame")));
    daemon.until("the record is back", |daemon| daemon.lines() == ["0,0"]);
}
