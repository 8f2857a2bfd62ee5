//! The entries of List that are on this machine.

use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use super::{assert_once, concatenate, copy, rows};
use crate::program::{Folder, Running, eventually, gzip};

/// Each file holds its own name.
fn tree(names: &[&str]) -> Folder {
    let folder = Folder::new();
    for name in names {
        folder.put(name, format!("0,{name}\n"));
    }
    folder
}

#[track_caller]
fn read(folder: &Folder, config: &str) -> Vec<String> {
    folder.run(&concatenate(config)).status(0);
    folder.lines("out").iter().map(|line| line[2..].to_owned()).collect()
}

fn piped(folder: &Folder, config: &str) -> Running {
    Running::spawn(folder.put("t.toml", concatenate(config)).command(&["t.toml"]).stdin(Stdio::piped()))
}

#[test]
fn globs_and_directories_are_read_in_name_order_without_hidden_files() {
    let folder = tree(&["in/z.csv", "in/b/y.log.gz", "in/a.csv", "in/b/c/x.csv", "in/.h.csv", "in/.git/g.csv"]);
    symlink("..", folder.path("in/b/loop")).unwrap();
    assert_eq!(read(&folder, "Files = ['in']"), ["in/a.csv", "in/b/c/x.csv", "in/b/y.log.gz", "in/z.csv"]);
    assert_eq!(read(&folder, "Files = ['in/*.csv']"), ["in/a.csv", "in/z.csv"]);
    assert_eq!(read(&folder, "Files = ['i?/**/*.csv']"), ["in/a.csv", "in/b/c/x.csv", "in/z.csv"]);
    assert_eq!(read(&folder, "Files = ['in/b/*/{z,x}.csv']"), ["in/b/c/x.csv", "in/z.csv"]);
    assert_eq!(read(&folder, "Files = ['in/.*.csv']"), ["in/.h.csv"]);
}

#[test]
fn match_path_has_a_default_only_after_an_at_sign() {
    let folder = tree(&["in/a.csv", "in/b.log.gz", "in/c.log.gz/d.txt"]);
    assert_eq!(read(&folder, "Files = ['@in']"), ["in/b.log.gz", "in/c.log.gz/d.txt"]);
    assert_eq!(read(&folder, "Files = ['@in/', 'in', 'in/*']\nMatchPath = 'csv'"), ["in/a.csv"; 3]);
}

#[test]
fn names_are_literal() {
    let names = ["50%25 #1?.csv", "a[1].csv", "a1.csv", "b[2.csv"];
    assert_eq!(read(&tree(&names), &format!("Files = {names:?}")), names);
}

#[test]
fn lists_nest() {
    let folder = tree(&["a.csv", "b.csv", "in/c.csv"]);
    let outer = format!("b.csv\r\n\r\n@inner.gz\nfile://{}", folder.path("a.csv").display());
    folder.put("outer", outer).put("inner.gz", gzip("in/*\nb.csv\n"));
    assert_eq!(read(&folder, "Files = ['@outer']"), ["b.csv", "in/c.csv", "b.csv", "a.csv"]);
}

#[test]
fn a_wrong_entry_fails_the_run_and_publishes_nothing() {
    let folder = tree(&["in/a.csv"]);
    folder.put("loop", "in/a.csv\n@loop\n").put("long", "x".repeat(1 << 20)).put("list", "gone.csv\n");
    for (entry, message) in [
        ("missing.csv", "missing.csv"),
        ("in/*.gz", "in/*.gz"),
        ("@in", "MatchPath"),
        ("@missing", "cannot read missing"),
        ("@list", "in the list list"),
        ("@loop", "includes itself"),
        ("@long", "remove the @"),
    ] {
        folder.run(&concatenate(&format!("Files = ['in/a.csv', '{entry}']"))).status(1).says(message);
        assert_eq!(folder.published("out"), [""; 0]);
    }
}

#[test]
fn mistakes_in_the_config_are_found_before_the_run() {
    let folder = Folder::new();
    folder.run(&concatenate("Files = ['', 'ftp://host/a']")).status(2).says("is empty").says("ftp:// is not supported");
    folder.run(&concatenate("MatchPath = '('")).status(2).says("MatchPath");
    folder.run(&concatenate("Follow = true")).status(2).says("only local files");
}

#[test]
fn source_is_the_path_below_the_glob() {
    let folder = tree(&["in/2027/a.csv", "in/b.csv", "else/c.csv"]);
    folder.run(&copy("Files = ['in/**/*.csv', 'else/c.csv']", "out/{{.Source}}.csv")).status(0);
    assert_eq!(folder.published("out"), ["out/2027/a.csv", "out/b.csv", "out/c.csv"]);
}

#[test]
fn stdin_holds_data_or_entries() {
    let folder = tree(&["a.csv"]);
    for (config, input) in [("", gzip("0,a.csv\n")), ("Files = ['@-']", "a.csv\n".into())] {
        let mut run = piped(&folder, config);
        run.child.stdin.take().unwrap().write_all(&input).unwrap();
        run.wait().status(0);
        assert_eq!(folder.text("out/all.csv"), "0,a.csv\n");
    }
}

#[test]
fn a_silent_list_on_stdin_holds_back_neither_its_entries_nor_a_stop() {
    let folder = Folder::new();
    folder.put("a.csv", rows(0..7));
    let mut run = piped(&folder, "Files = ['@-']");
    run.child.stdin.as_mut().unwrap().write_all(b"a.csv\n").unwrap();
    eventually("the file is read", || run.stdout().contains("r:7"));
    run.stop().status(143);
}

#[test]
fn a_named_pipe_is_read_to_its_end() {
    let folder = Folder::new();
    assert!(Command::new("mkfifo").arg(folder.path("pipe")).status().unwrap().success());
    let (run, pipe) = (folder.start(&concatenate("Files = ['pipe']")), folder.path("pipe"));
    std::thread::spawn(move || std::fs::write(pipe, rows(0..50_000)));
    run.wait().status(0);
    assert_once(&folder.lines("out"), 0..50_000);
}
