//! What a batch makes of an unfinished run.

use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;

use super::job::{Job, crash_at, leave_unfinished, manifest, records_read};
use crate::program::{Folder, Running, eventually};

const JOB: Job = Job { sources: 12, records: 4000, rotate: "4KB" };

fn unfinished() -> Folder {
    let folder = JOB.lay_out(Folder::new(), "");
    leave_unfinished(&folder);
    folder
}

#[test]
fn it_goes_on_from_the_checkpoint_and_the_next_run_is_new() {
    let folder = unfinished();
    let ended = folder.call(&["topology.toml"]).status(0).says("resuming an unfinished run");
    assert!(records_read(&ended).unwrap() < JOB.total());
    JOB.check_folder(&folder, "resumed");
    assert_eq!(records_read(&folder.call(&["topology.toml"]).status(0)), Some(JOB.total()));
}

#[test]
fn a_changed_topology_replaces_what_was_published() {
    let folder = unfinished();
    folder.put("topology.toml", folder.text("topology.toml").replace(r#"["key"]"#, r#"["part"]"#));
    folder.call(&["topology.toml"]).status(0).says("starting over").says("the topology has changed");
    assert_eq!(folder.lines("out").iter().filter(|line| line.ends_with("from")).count(), 3);
}

#[test]
fn a_changed_source_starts_it_over() {
    let folder = unfinished();
    folder.put("in/000.csv", folder.text("in/000.csv"));
    let ended = folder.call(&["topology.toml"]).status(0).says("in/000.csv has changed");
    assert_eq!(records_read(&ended), Some(JOB.total()));
    JOB.check_folder(&folder, "started over");
}

#[test]
fn a_deleted_output_folder_starts_it_over() {
    let folder = unfinished();
    std::fs::remove_dir_all(folder.path("out")).unwrap();
    folder.call(&["topology.toml"]).status(0).says("files that it wrote are gone");
    JOB.check_folder(&folder, "started over");
}

#[test]
fn a_signal_interrupts_it_and_the_same_command_resumes() {
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let job = Job { sources: 40, ..JOB };
        let folder = job.lay_out(Folder::new(), "");
        // A pipe that lists the sources keeps the batch from ending by itself.
        folder.put("topology.toml", folder.text("topology.toml").replace("in/*.csv", "@-"));
        let listing = |count: usize| {
            let mut running = Running::spawn(folder.command(&["topology.toml"]).stdin(Stdio::piped()));
            let names: String = (0..count).map(|source| format!("in/{source:03}.csv\n")).collect();
            running.child.stdin.as_mut().unwrap().write_all(names.as_bytes()).unwrap();
            running
        };
        let running = listing(5);
        eventually("a file is published", || !folder.published("out").is_empty());
        running.signal(signal);
        running.wait().status(status).says("the same command resumes");

        let mut running = listing(job.sources);
        drop(running.child.stdin.take());
        assert!(records_read(&running.wait().status(0)).unwrap() < job.total());
        job.check_folder(&folder, "resumed");
    }
}

#[test]
fn a_fixed_name_and_the_rejects_come_out_whole_after_any_kill() {
    let text: String =
        (0..30_000).map(|n| if n % 1000 == 7 { format!("{n},a,extra\n") } else { format!("{n},{n:030}\n") }).collect();
    let folder = Folder::new();
    folder.put("in.csv", format!("n,text\n{text}")).put(
        "topology.toml",
        r#"general.checkpoint_interval = "1ms"
        input = { name = "List", config.Files = ["in.csv"] }
        output = { name = "FileWriter", config.PathString = "out/all.csv.zst" }"#,
    );
    let ended = (3..).map(|step| crash_at(&folder, step)).find(|ended| ended.code.is_some()).unwrap();
    ended.status(3).says("30 records were rejected, first in.csv line 9");
    let good: String = text.split_inclusive('\n').filter(|line| !line.contains("extra")).collect();
    assert!(folder.text("out/all.csv.zst") == format!("n,text\n{good}"));
    let rejects = folder.published(".processor/rejects").into_iter().map(|name| folder.text(&name).lines().count());
    assert_eq!(rejects.collect::<Vec<_>>(), [31]);
}

#[test]
fn a_signal_keeps_all_that_a_pipe_has_given() {
    let folder = Folder::new();
    folder.put(
        "topology.toml",
        r#"fields.names = ["a", "b"]
        input = { name = "List", config.Files = ["-"] }
        output = { name = "FileWriter", config.PathString = "out/all.csv" }"#,
    );
    let mut running = Running::spawn(folder.command(&["topology.toml"]).stdin(Stdio::piped()));
    running.child.stdin.as_mut().unwrap().write_all(b"1,x\n2,y\n").unwrap();
    eventually("there is a checkpoint", || manifest(&folder).is_some());
    running.stop().status(143).says("all that was read is written");
    assert_eq!(folder.text("out/all.csv"), "1,x\n2,y\n");
}
