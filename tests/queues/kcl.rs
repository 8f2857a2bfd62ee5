use std::collections::BTreeMap;

use processor::testing::conformance::Subject;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::scenarios::{self, Daemon, numbers, sorted, topology};
use super::services::{Stream, Table, dynalite, kinesalite, shard_id};
use crate::program::Folder;

/// No lease runs out, however slow the machine.
const LEASES: &str = "LeaseDuration = '5m'\nShardSync = '200ms'";

struct Fleet {
    stream: Stream,
    table: Table,
    sequences: Vec<String>,
    leases: &'static str,
}

impl Fleet {
    fn new(shards: u32) -> Fleet {
        let table = Table::new().create(&[("ShardID", "S")]);
        Fleet { stream: Stream::new(shards), table, sequences: Vec::new(), leases: LEASES }
    }

    /// One attribute of each row that has it, by shard.
    fn column(&self, name: &str) -> BTreeMap<String, String> {
        let text = |item: &Value, name: &str| item[name]["S"].as_str().map(String::from);
        self.table.items().iter().filter_map(|item| text(item, "ShardID").zip(text(item, name))).collect()
    }

    /// How many leases each worker holds.
    fn shares(&self) -> Vec<usize> {
        let mut shares = BTreeMap::new();
        self.column("AssignedTo").into_values().for_each(|owner| *shares.entry(owner).or_default() += 1);
        shares.into_values().collect()
    }

    /// Writes a row as Baker does.
    fn put_lease(&self, shard: usize, timeout: &str, checkpoint: &str) {
        let item = json!({
            "ShardID": {"S": shard_id(shard)},
            "AssignedTo": {"S": "other-worker"},
            "LeaseTimeout": {"S": timeout},
            "Checkpoint": {"S": checkpoint},
        });
        self.table.call("PutItem", json!({"Item": item}));
    }
}

impl Subject for Fleet {
    fn input(&self) -> String {
        let (stream, table, kinesis, dynamodb) =
            (&self.stream.name, &self.table.name, kinesalite().url(), dynalite().url());
        format!(
            "[input]\nname = 'KCL'\n[input.config]\nStream = '{stream}'\nAppName = '{table}'\nEndpoint = '{kinesis}'\n\
            DynamoDBEndpoint = '{dynamodb}'\nInitialPosition = 'TRIM_HORIZON'\n{}",
            self.leases
        )
    }

    fn produce(&mut self, records: &[String]) {
        self.sequences.extend(self.stream.put(None, records));
    }
}

#[test]
fn conforms() {
    scenarios::conforms_on_aws("queues::kcl::conforms", || Fleet::new(2));
}

#[test]
fn one_of_two_is_killed_while_a_shard_splits() {
    let mut fleet = Fleet { leases: "LeaseDuration = '3s'", ..Fleet::new(4) };
    scenarios::one_of_two_is_killed(&mut fleet, |fleet| fleet.stream.split(0));
}

#[test]
fn the_upload_fails_and_recovers() {
    scenarios::the_upload_fails_and_recovers(&mut Fleet::new(1), |fleet| {
        let checkpoint = fleet.column("Checkpoint").remove(&shard_id(0));
        let read = checkpoint.map_or(0, |at| fleet.sequences.iter().position(|sequence| *sequence == at).unwrap() + 1);
        read as f64 / fleet.sequences.len() as f64
    });
}

#[test]
fn shards_rebalance_as_workers_come_and_go_and_nothing_repeats() {
    let (mut fleet, mut next) = (Fleet::new(4), 0);
    let input = fleet.input();
    let mut first = Daemon::start(&input);
    scenarios::until_all_have_a_share(&mut fleet, &mut [&mut first], &mut next);
    let mut second = Daemon::start(&input);
    scenarios::until_all_have_a_share(&mut fleet, &mut [&mut second], &mut next);
    second.until("the shares are equal", |_| fleet.shares() == [2, 2]);
    let left = first.stop().lines("out");
    fleet.produce(&numbers(next..next + 100));
    second.receives(next..next + 100);
    assert_eq!(fleet.shares(), [4]);
    assert_eq!(sorted([left, second.stop().lines("out")].concat()), numbers(0..next + 100));
    assert!(fleet.shares().is_empty());
}

#[test]
fn goes_on_from_bakers_checkpoints_and_keeps_its_layout() {
    let mut fleet = Fleet::new(1);
    fleet.produce(&numbers(0..10));
    fleet.stream.split(0);
    fleet.produce(&numbers(10..40));
    fleet.put_lease(0, "2020-01-01T00:00:00Z", &fleet.sequences[4]);
    let mut daemon = Daemon::start(&fleet.input().replace("TRIM_HORIZON", "LATEST"));
    daemon.receives(5..40);
    assert_eq!(sorted(daemon.stop().lines("out")), numbers(5..40));
    let checkpoints = fleet.column("Checkpoint");
    assert_eq!(checkpoints[&shard_id(0)], "SHARD_END");
    assert!(checkpoints.values().any(|checkpoint| *checkpoint == fleet.sequences[39]));
    assert_eq!(fleet.column("ParentShardId")[&shard_id(2)], shard_id(0));
    assert!(jiff::civil::DateTime::strptime("%FT%TZ", &fleet.column("LeaseTimeout")[&shard_id(1)]).is_ok());
}

#[test]
fn a_worker_that_lost_its_lease_cannot_move_the_checkpoint() {
    let mut fleet = Fleet::new(1);
    fleet.produce(&numbers(0..10));
    let mut daemon = Daemon::start(&fleet.input());
    daemon.receives(0..10);
    daemon.process.signal(Signal::STOP);
    fleet.put_lease(0, "2999-01-01T00:00:00Z", &fleet.sequences[2]);
    fleet.produce(&numbers(10..20));
    daemon.process.signal(Signal::CONT);
    daemon.until("it notices", |daemon| daemon.process.stderr().contains("lost the lease"));
    daemon.stop();
    assert_eq!(fleet.column("Checkpoint")[&shard_id(0)], fleet.sequences[2]);
    assert_eq!(fleet.column("AssignedTo")[&shard_id(0)], "other-worker");
}

#[test]
fn creates_its_table_starts_at_latest_and_keeps_to_max_shards() {
    let mut fleet = Fleet { table: Table::new(), ..Fleet::new(3) };
    fleet.produce(&numbers(0..30));
    let mut daemon = Daemon::start(&(fleet.input().replace("TRIM_HORIZON", "LATEST") + "\nMaxShards = 2"));
    daemon.until("it has leases", |daemon| daemon.process.stderr().matches("took the lease").count() >= 2);
    fleet.produce(&numbers(30..130));
    daemon.until("it has checkpoints", |_| fleet.column("Checkpoint").len() == 2);
    assert_eq!(fleet.shares(), [2]);
    let mut other = Daemon::start(&fleet.input());
    other.until("all has arrived", |other| {
        let mut lines = sorted([daemon.lines(), other.lines()].concat());
        lines.dedup();
        lines == numbers(30..130)
    });
}

#[test]
fn a_wrong_stream_or_table_fails_at_start_up() {
    let run = |input: &str| Folder::new().run(&topology(input)).status(1);
    let mut fleet = Fleet::new(1);
    run(&fleet.input().replace(&fleet.stream.name, "absent")).says("cannot read stream \"absent\"");
    fleet.put_lease(0, "2020-01-01T00:00:00Z", "SHARD_END");
    run(&fleet.input()).says("those of another stream");
    fleet.table = Table::new().create(&[("user", "S")]);
    run(&fleet.input()).says(&format!("cannot use table \"{}\": its key is not ShardID", fleet.table.name));
}
