//! Filters whose result depends on where, or when, a record came from.

use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

use super::{batch, daemon, send};
use crate::program::{Folder, eventually, free_port};

/// Writes a file that was last modified at 2023-01-02T00:00:00Z.
fn put_old(folder: &Folder, name: &str, content: &str) {
    let file = File::open(folder.put(name, content).path(name)).unwrap();
    file.set_modified(UNIX_EPOCH + Duration::from_secs(1_672_617_600)).unwrap();
}

#[test]
fn each_record_gets_the_metadata_of_its_own_file() {
    let folder = Folder::new();
    put_old(&folder, "in east.csv", "a\n1\n");
    put_old(&folder, "in west.csv", "a\n2\n");
    for (filter, config, expected) in [
        ("MetadataUrl", "DstField = 'b'", &["1,in%20east.csv", "2,in%20west.csv"][..]),
        ("MetadataLastModified", "DstField = 'b'", &["1,1672617600", "2,1672617600"]),
        ("SetStringFromURL", "Field = 'b'\nStrings = ['north', 'west']", &["2,west"]),
    ] {
        folder.run(&format!("[filterchain]\nprocs = 1\n{}", batch(filter, config))).status(0);
        assert_eq!(folder.lines("out"), expected);
    }
}

#[test]
fn a_syslog_line_takes_its_year_from_its_file() {
    let folder = Folder::new();
    put_old(&folder, "in.csv", "line\nDec 31 23:00:00 web a: x\nJan  2 05:00:00 web a: x\nFeb 29 00:00:00 web a: x\n");
    folder.run(&batch("Parse", "Preset = 'syslog'")).status(0);
    let times: Vec<_> = folder.lines("out").iter().map(|line| line.split(',').nth(3).unwrap().to_string()).collect();
    assert_eq!(times, ["2022-12-31T23:00:00Z", "2023-01-02T05:00:00Z", "2020-02-29T00:00:00Z"]);
}

#[test]
fn dedup_keeps_the_first_of_each_key_whatever_the_workers_do() {
    let folder = Folder::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut rows: Vec<_> = (0..80_000).map(|n| (random.u32(..30_000), n)).collect();
    let lines = |rows: &[(u32, u32)]| rows.iter().map(|(key, n)| format!("{key},{n:050}\n")).collect::<String>();
    for (index, half) in rows.chunks(40_000).enumerate() {
        folder.put(&format!("in{index}.csv"), format!("key,n\n{}", lines(half)));
    }
    folder.run(&format!("[filterchain]\nprocs = 4\n{}", batch("Dedup", "Fields = ['key']"))).status(0);
    let mut seen = std::collections::HashSet::new();
    rows.retain(|(key, _)| seen.insert(*key));
    assert!(folder.text("out/o.csv") == lines(&rows));
}

#[test]
fn dedup_forgets_a_key_after_within() {
    let (folder, port) = (Folder::new(), free_port());
    let running = folder.start(&daemon(port, "Dedup", "Fields = ['a']\nWithin = '100ms'"));
    eventually("the key comes out again", || {
        send(port, "key\n");
        running.stdout().starts_with("key\nkey\n")
    });
    running.stop().status(0);
}

#[test]
fn dedup_under_partition_must_say_that_it_is_partial() {
    let folder = Folder::new();
    folder.put("in.csv", "a\n1\n1\n");
    let topology =
        |partial| batch("Dedup", &format!("Fields = ['a']\nPartial = {partial}")).replace("/o.", "/{{.Partition}}.");
    let args = ["t.toml", "--partition", "0/1"];
    folder.put("t.toml", topology(false)).call(&args).status(2).says("set Partial = true");
    folder.put("t.toml", topology(true)).call(&args).status(0);
    assert_eq!(folder.lines("out"), ["1"]);
}
