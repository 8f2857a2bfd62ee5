//! List with `Follow = true`.

use std::fs::{self, File};
use std::io::Write;

use rustix::process::Signal;

use super::{assert_once, copy, rows};
use crate::program::{Folder, Running, eventually, gzip};

fn follow(folder: &Folder, entry: &str) -> Running {
    let topology = copy(&format!("Files = ['{entry}']\nFollow = true"), "out/{{.UUID}}-{{.Rotation}}.csv");
    folder.start(&format!("[general]\ncheckpoint_interval = '20ms'\n{topology}RotateInterval = '50ms'\n"))
}

fn append(folder: &Folder, name: &str, text: impl AsRef<[u8]>) {
    File::options().append(true).create(true).open(folder.path(name)).unwrap().write_all(text.as_ref()).unwrap();
}

fn rename(folder: &Folder, from: &str, to: &str) {
    fs::rename(folder.path(from), folder.path(to)).unwrap();
}

#[track_caller]
fn wait_for(folder: &Folder, count: usize) {
    eventually(&format!("{count} records are published"), || folder.lines("out").len() >= count);
}

#[track_caller]
fn finish(folder: &Folder, run: Running, count: usize) {
    wait_for(folder, count);
    run.stop().status(0);
    assert_once(&folder.lines("out"), 0..count);
}

#[test]
fn growing_and_new_files_are_read_and_a_line_waits_for_its_end() {
    let folder = Folder::new();
    let run = follow(&folder, "in/**/*.log");
    folder.put("in/a.log", "0,a\n1,fir");
    wait_for(&folder, 1);
    folder.put("in/sub/b.log", gzip(rows(2..4)));
    wait_for(&folder, 3);
    run.stop().status(0);

    append(&folder, "in/a.log", "st\n");
    finish(&folder, follow(&folder, "in/**/*.log"), 4);
    assert!(folder.lines("out").contains(&"1,first".into()));
}

#[test]
fn a_renamed_file_is_read_to_its_end_and_only_once() {
    let rotate = |entry| {
        let folder = Folder::new();
        let run = follow(folder.put("app.log", rows(0..2)), entry);
        wait_for(&folder, 2);
        rename(&folder, "app.log", "app.log.1");
        folder.put("app.log", rows(2..4));
        wait_for(&folder, 4);
        append(&folder, "app.log.1", rows(4..6));
        wait_for(&folder, 6);
        folder.put("app.log.1.gz", gzip(folder.text("app.log.1")));
        append(&folder, "app.log.1", "6,no newline");
        fs::remove_file(folder.path("app.log.1")).unwrap();
        finish(&folder, run, 7);
    };
    // Each waits five seconds for the deleted file to stay quiet.
    std::thread::scope(|scope| {
        ["app.log", "app.log*"].into_iter().for_each(|entry| _ = scope.spawn(move || rotate(entry)))
    });
}

#[test]
fn a_truncated_file_is_new_even_if_it_has_grown_back() {
    let folder = Folder::new();
    let run = follow(folder.put("app.log", format!("n,text\n{}", rows(0..2))), "app.log");
    wait_for(&folder, 2);
    folder.put("app.log", format!("n,text\n{}", rows(2..9)));
    wait_for(&folder, 9);
    folder.put("app.log", "n,text\n9,short\n");
    finish(&folder, run, 10);
}

#[test]
fn what_copytruncate_took_away_is_read_from_the_copy() {
    for entry in ["app.log", "app.log*"] {
        let folder = Folder::new();
        let run = follow(folder.put("app.log", rows(0..2)), entry);
        wait_for(&folder, 2);
        run.signal(Signal::STOP);
        folder.put("app.log.1", rows(0..4)).put("app.log", rows(4..6));
        run.signal(Signal::CONT);
        finish(&folder, run, 6);
    }
}

#[test]
fn rotation_while_it_is_down_loses_nothing() {
    let folder = Folder::new();
    let header = |rows| format!("n,text\n{rows}");
    let run = follow(folder.put("a.log", header(rows(0..2))).put("b.log", header(rows(2..4))), "*.log");
    wait_for(&folder, 4);
    drop(run);

    append(&folder, "a.log", rows(4..6));
    rename(&folder, "a.log", "a.old");
    // The new files may get the inode of the deleted one.
    fs::remove_file(folder.path("b.log")).unwrap();
    folder.put("b.log", header(rows(6..9))).put("a.log", header(rows(9..12)));
    finish(&folder, follow(&folder, "*.log"), 12);
}

#[test]
fn kills_at_random_moments_leave_each_record_once() {
    let (folder, mut random, mut count) = (Folder::new(), fastrand::Rng::with_seed(4), 0);
    for round in 0..8 {
        let run = follow(&folder, "app.log*");
        let published = folder.lines("out").len();
        eventually("it makes progress", || {
            let text = rows(count..count + 50);
            count += 50;
            let (start, end) = text.split_at(random.usize(..text.len()));
            append(&folder, "app.log", start);
            append(&folder, "app.log", end);
            folder.lines("out").len() > published && random.u8(..4) == 0
        });
        if random.bool() {
            rename(&folder, "app.log", &format!("app.log.{round}"));
        }
        drop(run);
    }
    append(&folder, "app.log", rows(count..count + 1));
    finish(&folder, follow(&folder, "app.log*"), count + 1);
}

#[test]
fn more_files_than_readers_take_turns() {
    let folder = Folder::new();
    for n in 0..450 {
        folder.put(&format!("in/{n}"), format!("n,text\n{}", rows(n..n + 1)));
    }
    let run = follow(&folder, "in");
    wait_for(&folder, 450);
    for n in 0..450 {
        append(&folder, &format!("in/{n}"), rows(450 + n..451 + n));
    }
    finish(&folder, run, 900);
}

#[test]
fn changed_settings_do_not_make_it_forget_where_it_was() {
    let folder = Folder::new();
    finish(&folder, follow(folder.put("a.log", rows(0..5)), "a.log"), 5);
    append(&folder, "a.log", rows(5..9));
    finish(&folder, folder.start(&folder.text("topology.toml").replace("50ms", "60ms")), 9);
}
