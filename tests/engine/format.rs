//! What the first release left when it was killed must open in every later one. Never change the fixture.
//!
//! A state folder holds absolute paths. So that the fixture works from any place, the program runs in `/`
//! with the copy as its stdin, and reaches it as `/dev/fd/0`.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::job::records_read;
use crate::program::{Folder, Running, eventually};

fn start(folder: &Folder, args: &[&str]) -> Running {
    let mut command = folder.command(args);
    command.env("PROCESSOR_STATE_DIR", "/dev/fd/0/state");
    Running::spawn(command.current_dir("/").stdin(File::open(folder.path("")).unwrap()))
}

#[test]
fn the_first_format_opens() {
    let (folder, fixture) = (Folder::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/state-1"));
    for file in walkdir::WalkDir::new(&fixture).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let name = file.path().strip_prefix(&fixture).unwrap().to_str().unwrap();
        let copy = File::open(folder.put(name, fs::read(file.path()).unwrap()).path(name)).unwrap();
        copy.set_modified(UNIX_EPOCH + Duration::from_secs(1_700_000_000)).unwrap();
    }
    start(&folder, &["history"]).wait().status(0).says("batch.toml").says("killed");

    // It had emitted one window, and had 3 and 4 in the next.
    let daemon = start(&folder, &["/dev/fd/0/daemon.toml"]);
    let address =
        || regex::Regex::new(r"127\.0\.0\.1:\d+").unwrap().find(&daemon.stderr()).map(|at| at.as_str().to_owned());
    eventually("it listens", || address().is_some());
    TcpStream::connect(address().unwrap()).unwrap().write_all(b"4,1700003602\n5,1700003603\n6,1700009000\n").unwrap();
    eventually("it has read them", || daemon.stdout().contains(" r:3 u:"));
    daemon.stop().status(0);
    assert_eq!(folder.lines("windows")[..2], ["2023-11-14T22:00:00Z,2,3", "2023-11-14T23:00:00Z,3,12"]);

    let batch = start(&folder, &["/dev/fd/0/batch.toml"]).wait().status(0).says("resuming an unfinished run");
    assert!(records_read(&batch).unwrap() < 36);
    assert_eq!(folder.lines("rows"), (0..26).map(|n| format!("{n},w{}", n % 2)).collect::<Vec<_>>());
    assert_eq!(folder.lines("totals"), ["w0,13,156", "w1,13,169"]);
}
