//! The Local upload.

use std::fs;
use std::os::unix::fs::symlink;

use super::{assert_once, copy, rows};
use crate::program::{Folder, eventually};

fn moving(list: &str, path: &str, directory: &str) -> String {
    let upload = format!("[upload]\nname = 'Local'\nconfig = {{ Directory = '{directory}', SourceBasePath = 'out' }}");
    copy(list, path) + &upload
}

#[test]
fn a_batch_moves_its_files_and_replaces_those_of_the_last_run() {
    // Where there is a /dev/shm, it is another file system.
    let store = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let folder = Folder::new();
    for content in ["1,a\n", "1,b\n"] {
        folder.put("in.csv", content);
        folder.run(&moving("Files = ['in.csv']", "out/{{.n}}/f.csv", store.path().to_str().unwrap())).status(0);
        assert_eq!(fs::read_to_string(store.path().join("1/f.csv")).unwrap(), content);
        assert_eq!((fs::read_dir(store.path().join("1")).unwrap().count(), folder.published("out").len()), (1, 0));
    }
}

#[test]
fn a_daemon_never_replaces_a_file() {
    let folder = Folder::new();
    folder.put("in.csv", rows(1..3)).put("store/000000.csv", rows(0..1));
    let run = folder.start(&moving("Files = ['in.csv']\nFollow = true", "out/{{.Rotation}}.csv", "store"));
    eventually("the records are read", || run.stdout().contains("r:2"));
    run.stop().status(0);
    assert_eq!(folder.published("store"), ["store/000000-1.csv", "store/000000.csv"]);
    assert_once(&folder.lines("store"), 0..3);
}

#[test]
fn a_file_that_cannot_be_moved_is_kept() {
    let folder = Folder::new();
    folder.put("in.csv", rows(0..3)).put("store", "not a folder");
    folder.run(&moving("Files = ['in.csv']", "out/a.csv", "store")).status(1).says("store/a.csv");
    assert_eq!(folder.text("out/a.csv"), rows(0..3));
}

#[test]
fn a_file_is_never_moved_onto_itself() {
    let folder = Folder::new();
    folder.put("in.csv", rows(0..3)).put("out/a.csv", "old");
    symlink("out", folder.path("link")).unwrap();
    folder.run(&moving("Files = ['in.csv']", "out/a.csv", "./out/")).status(2).says("same folder");
    folder.run(&moving("Files = ['in.csv']", "out/a.csv", "link")).status(1).says("onto itself");
    assert_eq!(folder.text("out/a.csv"), "old");
}
