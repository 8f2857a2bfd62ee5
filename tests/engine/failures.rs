//! Damaged sources and failed writes: status 1, the file by name, and nothing incomplete.

use std::process::Stdio;

use super::job::Job;
use crate::program::{Ended, Folder, gzip};

const COPY: &str = r#"
    input = { name = "List", config.Files = ["in/*"] }
    output = { name = "FileWriter", config.PathString = "out/all.csv" }"#;

fn numbered(count: usize) -> String {
    std::iter::once("n,square\n".into()).chain((0..count).map(|n| format!("{n},{}\n", n * n))).collect()
}

/// Runs `topology.toml` where no file may pass this many blocks of 512 bytes, as on a disk that fills.
fn with_room(folder: &Folder, blocks: u32) -> Ended {
    let mut command = folder.command_of("sh");
    command.args(["-c", r#"ulimit -f "$1" && exec "$0" topology.toml"#, env!("CARGO_BIN_EXE_processor")]);
    let output = command.arg(blocks.to_string()).stdout(Stdio::piped()).stderr(Stdio::piped()).output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
    Ended { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

#[test]
fn a_damaged_stream_fails_the_run_and_keeps_the_earlier_output() {
    let text = numbered(40_000);
    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    zstd.include_checksum(true).unwrap();
    std::io::Write::write_all(&mut zstd, text.as_bytes()).unwrap();
    for packed in [gzip(&text), zstd.finish().unwrap()] {
        let mut flipped = packed.clone();
        flipped[packed.len() / 2] ^= 4;
        let junk_after = [&packed[..], b"more"].concat();
        for content in [&packed[..packed.len() / 2], &packed[..packed.len() - 1], &packed[..6], &flipped, &junk_after] {
            let folder = Folder::new();
            folder.put("in/a.csv", numbered(10)).put("in/b.csv", content).put("out/all.csv", "earlier\n");
            folder.run(COPY).status(1).says("cannot read in/b.csv");
            assert_eq!(folder.lines("out"), ["earlier"]);
        }
    }
}

#[test]
fn content_that_is_not_text_is_named() {
    for (content, what) in [
        (&b"PK\x03\x04\x14\x00"[..], "a zip archive or a spreadsheet"),
        (b"\xfd7zXZ\0\0", "xz data"),
        (&gzip(gzip("a,b\n")), "compressed twice"),
        (b"a\0,\0b\0\n\0", "UTF-16 with no byte-order mark"),
    ] {
        Folder::new().put("in/a.csv", content).run(COPY).status(1).says("in/a.csv").says(what);
    }
}

#[test]
fn a_failed_write_names_the_file_and_keeps_the_earlier_output() {
    let folder = Folder::new();
    folder.put("in/a.csv", numbered(40_000)).put("out/all.csv", "earlier\n").put("topology.toml", COPY);
    with_room(&folder, 100).status(1).says("cannot write").says("out/all.csv");
    assert_eq!(folder.lines("out"), ["earlier"]);
    folder.call(&["topology.toml"]).status(0);
    assert!(folder.text("out/all.csv") == numbered(40_000));
}

/// As the room grows, the write that fails is in turn the manifest's, an output's and a journal's.
#[test]
fn a_full_disk_at_any_step_loses_nothing() {
    let job = Job { sources: 40, records: 300, rotate: "3KB" };
    let folder = job.lay_out(Folder::new(), "");
    let rooms = (0..12).chain((4..12).map(|power| 1 << power));
    let failures = rooms.map(|blocks| with_room(&folder, blocks)).take_while(|ended| ended.code != Some(0));
    let failures: Vec<_> = failures.map(|ended| ended.status(1).says("File too large")).collect();
    assert!(failures.len() > 12);
    job.check_folder(&folder, "after a full disk");
}

#[test]
fn a_reader_of_the_stats_that_leaves_stops_nothing() {
    let folder = Folder::new();
    folder.put("in/a.csv", numbered(1000)).put("topology.toml", COPY);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = folder.command(&["topology.toml"]);
    assert_eq!(command.stderr(writer.try_clone().unwrap()).stdout(writer).status().unwrap().code(), Some(0));
    assert_eq!(folder.lines("out").len(), 1001);
}
