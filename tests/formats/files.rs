//! What `FileWriter` puts in its files, and when it starts new ones.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::{copy, list, numbered, numbers, writer};
use crate::program::{Folder, eventually};

#[test]
fn format_and_compression_follow_the_name_unless_they_are_set() {
    let (csv, tsv, json) = ("a,b\n1,x y\n", "a\tb\n1\tx y\n", "{\"a\":\"1\",\"b\":\"x y\"}\n");
    let (gzip, zstd) = (&b"\x1f\x8b"[..], &b"\x28\xb5"[..]);
    let cases = [
        ("a.dat", "", &b"a,"[..], csv),
        ("b.CSV.GZ", "", gzip, csv),
        ("c.tsv.zst", "", zstd, tsv),
        ("d.jsonl.zstd", "CompressionLevel = 19", zstd, json),
        ("e.gz", "Compression = 'none'\nFormat = 'tsv'", b"a\t", tsv),
        ("f.csv", "Compression = 'gzip'\nFormat = 'jsonl'", gzip, json),
    ];
    let folder = Folder::new();
    let outputs: String = cases.iter().map(|(name, config, ..)| writer(name, config)).collect();
    folder.put("in.csv", csv).run(&(list("in.csv") + &outputs)).status(0);
    for (name, _, start, text) in cases {
        assert!(fs::read(folder.path(name)).unwrap().starts_with(start), "{name}");
        assert_eq!(folder.text(name), text);
    }
    folder.run(&copy("in.csv", "a.gz", "CompressionLevel = 13")).status(2).says("the highest level is 12");
}

#[test]
fn there_is_a_header_unless_fields_are_declared() {
    let folder = Folder::new();
    folder.put("in.csv", "Top Ten,b\n1,2\n");
    let declared = "fields.names = ['top_ten', 'b']\n";
    for (fields, config, expected) in [
        ("", "", "Top Ten,b\n1,2\n"),
        ("", "Header = false", "1,2\n"),
        (declared, "", "1,2\n"),
        (declared, "Header = true", "top_ten,b\n1,2\n"),
    ] {
        folder.run(&format!("{fields}{}", copy("in.csv", "out.csv", config))).status(0);
        assert_eq!(folder.text("out.csv"), expected);
    }
}

#[test]
fn no_records_make_no_file() {
    let folder = Folder::new();
    folder.put("in.csv", "a,b\n").run(&copy("in.csv", "out/all.csv", "")).status(0);
    assert!(folder.published("out").is_empty());
}

#[test]
fn files_rotate_near_their_size_and_keep_the_order() {
    for extension in ["csv", "csv.gz", "csv.zst"] {
        let folder = Folder::new();
        let path = format!("out/{{{{.Rotation}}}}.{extension}");
        folder.put("in.csv", numbered(30_000, 1)).run(&copy("in.csv", &path, "RotateSize = '100KB'")).status(0);
        let files = folder.published("out");
        assert_eq!(files[0], format!("out/000000.{extension}"));
        for name in &files[..files.len() - 1] {
            let size = fs::metadata(folder.path(name)).unwrap().len();
            assert!((100_000..160_000).contains(&size), "{name} has {size} bytes");
        }
        assert!(files.len() > 3 && files.iter().flat_map(|name| numbers(&folder.text(name))).eq(0..30_000));
    }
}

#[test]
fn a_name_that_cannot_change_does_not_rotate_and_suits_no_daemon() {
    let folder = Folder::new();
    folder.put("in.csv", numbered(1000, 1)).run(&copy("in.csv", "out/all.csv", "RotateSize = '1KB'")).status(0);
    assert_eq!(folder.published("out"), ["out/all.csv"]);
    let daemon = format!("{}config.Follow = true\n{}", list("in.csv"), writer("out/all.csv", ""));
    folder.run(&daemon).status(2).says("add {{.Rotation}}");
}

#[test]
fn a_daemon_rotates_by_the_clock_and_never_reuses_a_name() {
    let folder = Folder::new();
    let output = writer("out/{{.Rotation}}.csv", "RotateInterval = '100ms'");
    let topology = format!("{}config.Follow = true\n{output}", list("in/*"));
    for round in 0..2 {
        let program = folder.put(&format!("in/{round}.csv"), format!("n,m\n{round},x\n")).start(&topology);
        eventually("the file is published", || folder.published("out").len() > round);
        program.stop().status(0);
    }
    assert_eq!(folder.published("out"), ["out/000000.csv", "out/000001.csv"]);
    assert_eq!(folder.lines("out"), ["n,m", "0,x", "n,m", "1,x"]);
}

#[test]
fn partitions_beyond_the_memory_and_the_descriptors_keep_their_order() {
    let folder = Folder::new();
    let topology = format!("general.buffer_memory = '1MiB'\n{}", copy("in.csv", "out/{{.key}}/part.csv.gz", ""));
    folder.put("in.csv", numbered(60_000, 600)).put("topology.toml", topology);
    let mut shell = folder.command_of("sh");
    shell.args(["-c", "ulimit -n 128 && exec \"$0\" topology.toml", env!("CARGO_BIN_EXE_processor")]);
    crate::program::Running::spawn(&mut shell).wait().status(0);
    assert_eq!(folder.published("out").len(), 600);
    for key in 0..600 {
        assert!(numbers(&folder.text(&format!("out/k{key}/part.csv.gz"))).into_iter().eq((key..60_000).step_by(600)));
    }
}

#[test]
fn stdout_holds_the_records_alone() {
    let (folder, rows) = (Folder::new(), numbered(20_000, 1));
    let ended = folder.put("in.csv", &rows).run(&copy("in.csv", "-", "")).status(0);
    assert!(ended.stdout == rows && ended.stderr.contains("20000 written"), "{}", ended.stderr);
    let ended = folder.run(&copy("in.csv", "-", "Format = 'jsonl'\nColumns = ['n:int']")).status(0);
    assert!(ended.stdout.starts_with("{\"n\":0}\n{\"n\":1}\n"));
}

#[test]
fn a_reader_of_stdout_may_leave_early() {
    let folder = Folder::new();
    folder.put("in.csv", numbered(50_000, 1)).put("topology.toml", copy("in.csv", "-", ""));
    let mut child = folder.command(&["topology.toml"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!((&*first, child.wait().unwrap().code()), ("n,key,noise", Some(0)));
}
