//! `Aggregate` over an endless input: watermarks, late records and restarts.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write;

use crate::program::{Folder, eventually, free_port};

/// Follows `in.csv`. The output `seen` shows which records a checkpoint has covered.
fn topology(aggregate: &str) -> String {
    format!(
        r#"
        [fields]
        names = ["ts", "k", "x"]

        [general]
        checkpoint_interval = "50ms"
        idle_timeout = "1h"
        buffer_memory = "256KiB"

        [input]
        name = "List"
        config = {{ Files = ["in.csv"], Follow = true }}

        [[filter]]
        id = "all"
        name = "Where"
        config.Expr = "true"

        [[filter]]
        name = "Aggregate"
        [filter.config]
        By = ["k"]
        Values = ["count(*) AS n", "sum(x) AS total"]
        {aggregate}

        [[output]]
        name = "FileWriter"
        config = {{ PathString = "out/{{{{.UUID}}}}-{{{{.Rotation}}}}.csv", RotateInterval = "50ms" }}

        [[output]]
        name = "FileWriter"
        from = "all"
        config = {{ PathString = "seen/{{{{.UUID}}}}-{{{{.Rotation}}}}.csv", RotateInterval = "50ms" }}

        [[output]]
        name = "FileWriter"
        from = "rejects"
        config = {{ PathString = "rejects/{{{{.UUID}}}}-{{{{.Rotation}}}}.csv", RotateInterval = "50ms" }}
        "#
    )
}

/// Appends records, and waits until a checkpoint has covered them.
fn feed(folder: &Folder, records: &str) {
    File::options().append(true).open(folder.path("in.csv")).unwrap().write_all(records.as_bytes()).unwrap();
    let count = fs::read_to_string(folder.path("in.csv")).unwrap().lines().count();
    eventually("the records are checkpointed", || folder.lines("seen").len() >= count);
}

fn emitted(folder: &Folder) -> Vec<String> {
    let mut lines: Vec<String> = folder.lines("out").iter().map(|line| line.replace("1970-01-01T", "")).collect();
    lines.sort();
    lines
}

#[test]
fn a_daemon_killed_mid_window_emits_it_once() {
    let (folder, topology) = (Folder::new(), topology("Window = '1m'\nTime = 'ts'\nLateness = '10s'"));
    folder.put("in.csv", "");
    // Enough groups to spill, so that the state is partly in files and partly in the journal.
    let many = (0..3000).fold(String::new(), |mut text, k| writeln!(text, "30,k{k:04},1").map(|()| text).unwrap());

    let daemon = folder.start(&topology);
    feed(&folder, &many);
    feed(&folder, "5,a,0.25\n65,a,10\n");
    drop(daemon);
    assert!(emitted(&folder).is_empty());

    let daemon = folder.start(&topology);
    feed(&folder, &format!("{many}59,a,0.5\n"));
    feed(&folder, "70,a,20\n");
    eventually("the first window is emitted", || emitted(&folder).len() >= 3001);
    feed(&folder, "71,a,30\n");
    drop(daemon);

    let daemon = folder.start(&topology);
    feed(&folder, "58,a,1000\n99999999999,a,1000\n119,a,40\n");
    daemon.stop().status(0);

    let daemon = folder.start(&topology);
    feed(&folder, "100,a,50\n130,b,1\n");
    eventually("the second window is emitted", || emitted(&folder).len() >= 3002);
    daemon.stop().status(0);

    let mut expected = vec!["00:00:00Z,a,2,0.75".to_string()];
    expected.extend((0..3000).map(|k| format!("00:00:00Z,k{k:04},2,2")));
    expected.push("00:01:00Z,a,5,150".into());
    assert_eq!(emitted(&folder), expected);
    let rejects = folder.lines("rejects").join("\n");
    assert!(rejects.contains("raise Lateness") && rejects.contains("ahead of the clock"), "{rejects}");
}

#[test]
fn sessions_close_one_by_one_across_a_kill() {
    let (folder, topology) = (Folder::new(), topology("Gap = '30s'\nTime = 'ts'"));
    folder.put("in.csv", "");
    let daemon = folder.start(&topology);
    feed(&folder, "0,a,1\n1,b,1\n25,a,1\n");
    feed(&folder, "50,a,1\n");
    eventually("b's session is emitted", || !emitted(&folder).is_empty());
    drop(daemon);

    let daemon = folder.start(&topology);
    feed(&folder, "20,b,100\n75,a,1\n76,b,1\n200,c,1\n");
    eventually("the other sessions are emitted", || emitted(&folder).len() >= 3);
    daemon.stop().status(0);
    assert_eq!(emitted(&folder), ["00:00:00Z,a,4,4", "00:00:01Z,b,1,1", "00:01:16Z,b,1,1"]);
}

#[test]
fn an_endless_input_needs_a_window() {
    Folder::new().put("in.csv", "").run(&topology("")).status(2).says("set Window or Gap");
}

#[test]
fn records_that_share_a_source_and_line_across_a_restart_all_count() {
    let (folder, port) = (Folder::new(), free_port());
    let topology = topology("Window = '1m'\nTime = 'ts'").replace("sum(x)", "string_agg(x, '+')");
    let follow = r#"config = { Files = ["in.csv"], Follow = true }"#;
    let topology =
        topology.replace("\"List\"", "'TCP'").replace(follow, &format!("config.Listener = '127.0.0.1:{port}'"));
    for (records, seen) in [("1,a,x\n", 1), ("1,a,x\n60,a,x\n", 3)] {
        let daemon = folder.start(&topology);
        crate::filters::send(port, records);
        eventually("the records are checkpointed", || folder.lines("seen").len() == seen);
        daemon.stop().status(0);
    }
    assert_eq!(emitted(&folder), ["00:00:00Z,a,2,x+x"]);
}
