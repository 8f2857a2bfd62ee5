//! A daemon's files across stops and kills.

use std::io::Write;
use std::net::TcpStream;
use std::ops::Range;

use rustix::process::Signal;

use super::job::manifest;
use crate::program::{Folder, Running, eventually, free_port};

fn topology(port: u16, folder: &str) -> String {
    format!(
        r#"fields.names = ["n", "text"]
        general.checkpoint_interval = "20ms"
        input = {{ name = "TCP", config.Listener = "127.0.0.1:{port}" }}
        filter = [{{ name = "Dedup", config = {{ Fields = ["n"], Within = "1h" }} }}]
        output = {{ name = "FileWriter", config.PathString = "{folder}/{{{{.Rotation}}}}.csv.gz" }}"#
    )
}

fn records(numbers: Range<u32>) -> Vec<String> {
    numbers.map(|n| format!("{n},text")).collect()
}

/// Starts a daemon, and leaves a client connected that has sent these records.
fn feed(folder: &Folder, port: u16, out: &str, numbers: Range<u32>) -> (Running, TcpStream) {
    let (daemon, mut client) = (folder.start(&topology(port, out)), None);
    eventually("it listens", || {
        client = TcpStream::connect(("127.0.0.1", port)).ok();
        client.is_some()
    });
    let (mut client, count) = (client.unwrap(), numbers.len());
    client.write_all((records(numbers).join("\n") + "\n").as_bytes()).unwrap();
    eventually("it has read them", || daemon.stdout().contains(&format!(" r:{count} u:")));
    (daemon, client)
}

/// Kills it once a checkpoint has an open file with all that was read.
fn kill(folder: &Folder, daemon: Running) {
    let lines = daemon.stdout().lines().count();
    eventually("a later checkpoint is durable", || {
        let saved = manifest(folder).and_then(|path| std::fs::read_to_string(path).ok());
        daemon.stdout().lines().count() > lines + 1 && saved.is_some_and(|saved| saved.contains(r#""open":[{"#))
    });
    daemon.signal(Signal::KILL);
    daemon.wait();
}

#[test]
fn stops_and_kills_lose_nothing_and_no_name_is_used_twice() {
    let (folder, port) = (Folder::new(), free_port());
    let (daemon, _idle) = feed(&folder, port, "out", 0..100);
    daemon.stop().status(0);
    assert_eq!(folder.lines("out"), records(0..100));

    kill(&folder, feed(&folder, port, "out", 50..200).0);
    assert_eq!(folder.published("out").len(), 1);
    feed(&folder, port, "out", 150..300).0.stop().status(0).says("which an earlier run had checkpointed");
    assert_eq!(folder.published("out").len(), 3);
    let mut lines = folder.lines("out");
    lines.sort_by_key(|line| line.split(',').next().unwrap().parse::<u32>().unwrap());
    assert_eq!(lines, records(0..300));
}

#[test]
fn what_a_dead_daemon_had_checkpointed_is_published_by_another_topology() {
    let (folder, port) = (Folder::new(), free_port());
    kill(&folder, feed(&folder, port, "old", 0..100).0);
    feed(&folder, port, "new", 100..110).0.stop().status(0);
    assert_eq!((folder.lines("old"), folder.lines("new")), (records(0..100), records(100..110)));
}
