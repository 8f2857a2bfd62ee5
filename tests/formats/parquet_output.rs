//! Writing Parquet.

use std::fs::File;
use std::io::Write;

use parquet::file::reader::{FileReader, SerializedFileReader};
use rustix::process::Signal;

use super::{REJECTS, copy, list, numbered, peers, rejects, writer};
use crate::program::{Folder, Running, eventually};

/// The rows of each row group of a file.
fn row_groups(folder: &Folder, name: &str) -> Vec<i64> {
    let file = SerializedFileReader::new(File::open(folder.path(name)).unwrap()).unwrap();
    file.metadata().row_groups().iter().map(|group| group.num_rows()).collect()
}

/// The first column of the files below `out`, in the order of their names.
fn written(folder: &Folder) -> Vec<usize> {
    let first = |name: &String| {
        let rows = SerializedFileReader::new(File::open(folder.path(name)).unwrap()).unwrap().into_iter();
        rows.map(|row| row.unwrap().into_columns()[0].1.to_string().parse::<usize>().unwrap()).collect::<Vec<_>>()
    };
    folder.published("out").iter().flat_map(first).collect()
}

const COUNTED: &str = "Columns = ['n:int', 'noise']\n";

#[test]
fn duckdb_and_polars_read_partitions_with_their_types_and_values() {
    let folder = Folder::new();
    peers(&folder, "write_typed_csv");
    let columns = "Columns = ['n:int', 'few:int', 'unique', 'word', 'shifting', 'price:float', 'ok:bool', \
                   'day:date', 'at:timestamp', 'nothing:int', 'constant']";
    let outputs = ["zstd", "gzip", "none"].map(|codec| {
        writer(&format!("{codec}/part={{{{.part}}}}/data.parquet"), &format!("{columns}\nCompression = '{codec}'"))
    });
    let topology = format!("general.buffer_memory = '24MiB'\n{}{}", list("in.csv"), outputs.concat());
    folder.run(&topology).status(0);
    peers(&folder, "check_typed_parquet");
}

#[test]
fn without_columns_every_column_is_text() {
    let folder = Folder::new();
    folder.put("in.jsonl", "{\"a\":1,\"b\":null}\n{\"a\":[2],\"c\":3}\n{\"b\":\"é\"}\n");
    folder.run(&(copy("in.jsonl", "out.parquet", "") + REJECTS)).status(0);
    rejects(&folder, &[(2, "Columns")]);
    let read = folder.run(&copy("out.parquet", "-", "Format = 'jsonl'")).status(0);
    assert_eq!(read.stdout, "{\"a\":\"1\",\"b\":\"\"}\n{\"a\":\"\",\"b\":\"é\"}\n");
    folder.put("in.csv", b"a,b\ncaf\xe9,1\n").run(&copy("in.csv", "out.parquet", "")).status(3).says("[csv] encoding");
}

#[test]
fn one_file_keeps_the_order_across_row_groups() {
    let folder = Folder::new();
    let topology = format!("general.buffer_memory = '1MiB'\n{}", copy("in.csv", "out/all.parquet", COUNTED));
    folder.put("in.csv", numbered(80_000, 1)).run(&topology).status(0);
    assert!(row_groups(&folder, "out/all.parquet").len() > 2);
    assert!(written(&folder).into_iter().eq(0..80_000));
}

#[test]
fn partitions_beyond_the_memory_do_not_get_small_row_groups() {
    let folder = Folder::new();
    let topology = format!("general.buffer_memory = '1MiB'\n{}", copy("in.csv", "out/{{.key}}.parquet", COUNTED));
    folder.put("in.csv", numbered(80_000, 10)).run(&topology).status(0);
    assert!(folder.published("out").iter().all(|name| row_groups(&folder, name) == [8000]));
    assert!(written(&folder).into_iter().eq((0..10).flat_map(|key| (key..80_000).step_by(10))));
}

#[test]
fn a_batch_that_rotates_and_is_killed_at_any_step_writes_each_record_once() {
    let output = format!("{COUNTED}RotateSize = '100KB'\nRotateInterval = '1ms'");
    let (topology, rows) = (copy("in.csv", "out/{{.Rotation}}.parquet", &output), numbered(30_000, 1));
    for step in [1, 2, 3, 4, 6, 9, 14] {
        let folder = Folder::new();
        folder.put("in.csv", &rows).put("topology.toml", &topology);
        let first =
            Running::spawn(folder.command(&["topology.toml"]).env("PROCESSOR_CRASH_AT", step.to_string())).wait();
        assert!(written(&folder).is_sorted());
        if first.code != Some(0) {
            folder.call(&["topology.toml"]).status(0);
        }
        assert!(folder.published("out").len() > 3);
        assert!(written(&folder).into_iter().eq(0..30_000), "step {step}");
    }
}

fn daemon(folder: &Folder, rotation: &str) -> Running {
    let output = writer("out/{{.Rotation}}.parquet", &format!("{COUNTED}{rotation}"));
    folder.start(&format!("{}config.Follow = true\n{output}", list("in.csv")))
}

#[test]
fn a_daemon_publishes_whole_files_and_a_kill_loses_nothing() {
    let (folder, rows) = (Folder::new(), numbered(30_000, 1));
    let (early, late) = rows.split_at(rows.len() / 2);
    let program = daemon(folder.put("in.csv", early), "RotateInterval = '200ms'");
    eventually("a file has rotated", || !written(&folder).is_empty());
    File::options().append(true).open(folder.path("in.csv")).unwrap().write_all(late.as_bytes()).unwrap();
    program.signal(Signal::KILL);
    program.wait();

    let program = daemon(&folder, "RotateInterval = '200ms'");
    eventually("the rest is written", || written(&folder).len() >= 30_000);
    program.stop().status(0);
    assert!(written(&folder).into_iter().eq(0..30_000));
}

#[test]
fn a_daemon_without_an_interval_publishes_by_size() {
    let folder = Folder::new();
    let program = daemon(folder.put("in.csv", numbered(10_000, 1)), "RotateInterval = -1\nRotateSize = '50KB'");
    eventually("a file has rotated", || !written(&folder).is_empty());
    program.stop().status(0);
    let found = written(&folder);
    assert!(found.iter().copied().eq(0..found.len()));
}

#[test]
fn parquet_needs_a_file_that_is_not_compressed_again() {
    Folder::new().run(&copy("in.csv", "-", "Format = 'parquet'")).status(2).says("cannot go to stdout");
    Folder::new().run(&copy("in.csv", "a.parquet.gz", "")).status(2).says("set Compression");
}
