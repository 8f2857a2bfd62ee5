//! The state folder: its lock, its version, and damage to it.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use super::job::{Job, leave_unfinished, manifest};
use crate::program::{Folder, Running, eventually};

fn unfinished() -> (Job, Folder) {
    let job = Job { sources: 60, records: 12, rotate: "100B" };
    let folder = job.lay_out(Folder::new(), "");
    leave_unfinished(&folder);
    (job, folder)
}

/// Through the library, since thousands of processes would take too long.
fn failure_in_process(folder: &Path) -> impl Fn() -> String + use<> {
    let topology = format!(
        r#"input = {{ name = "List", config.Files = ["{0}/in/*.csv"] }}
        filter = [{{ name = "Dedup", config.Fields = ["key"] }}]
        output = {{ name = "FileWriter", config.PathString = "{0}/out/all.csv" }}
        general.checkpoint_interval = "1ms""#,
        folder.display()
    );
    let options = processor::RunOptions::in_folder(folder.join(".processor"));
    let loader = processor::Loader::new(&processor::components::builtin());
    move || {
        let summary = loader.parse("topology.toml", &topology).unwrap().run(&options);
        assert_eq!(summary.status, processor::Status::Failed);
        summary.message.unwrap()
    }
}

#[test]
fn a_state_file_cut_or_changed_at_any_byte_is_refused_by_name() {
    // A source that cannot be read fails each run, and leaves the last checkpoint.
    let folder = Job { sources: 20, records: 4, rotate: "1MB" }.lay_out(Folder::new(), "");
    folder.put("in/999.csv", b"PK\x03\x04");
    let run = failure_in_process(&folder.path(""));
    let files = || {
        let job = manifest(&folder).and_then(|path| fs::read_dir(path.parent()?).ok());
        let paths = job.into_iter().flatten().flatten().map(|entry| entry.path());
        paths
            .filter(|path| path.ends_with("manifest") || path.extension() == Some("journal".as_ref()))
            .collect::<Vec<_>>()
    };
    eventually("a checkpoint has journals", || run().contains("zip archive") && files().len() >= 3);

    for path in files() {
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 0x40;
            for content in [&whole[..at], &changed] {
                fs::write(&path, content).unwrap();
                let message = run();
                let named = message.contains(&format!("{} is damaged", path.display()));
                assert!(named && message.contains("to start afresh"), "byte {at} of {path:?}: {message}");
            }
        }
        fs::write(&path, whole).unwrap();
    }
}

#[test]
fn damage_changes_nothing_and_a_restored_file_resumes() {
    let (job, folder) = unfinished();
    let (path, published) = (manifest(&folder).unwrap(), folder.published("out"));
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    folder.call(&["topology.toml"]).status(1).says("manifest is damaged").says("restore it from a backup");
    assert_eq!(folder.published("out"), published);
    fs::write(&path, whole).unwrap();
    folder.call(&["topology.toml"]).status(0);
    job.check_folder(&folder, "restored");
}

#[test]
fn state_from_a_newer_release_is_refused() {
    let (_, folder) = unfinished();
    fs::write(manifest(&folder).unwrap(), "processor-state 99 0\n{}").unwrap();
    folder.call(&["topology.toml"]).status(1).says("manifest has format 99, from a newer release");
}

#[test]
fn one_job_runs_once_at_a_time_and_blocks_no_other() {
    let folder = Folder::new();
    folder.put(
        "topology.toml",
        r#"input = { name = "List", config.Files = ["-"] }
        output = { name = "FileWriter", config.PathString = "${OUT}.csv" }"#,
    );
    let mut first = Running::spawn(folder.command(&["topology.toml", "--set", "OUT=one"]).stdin(Stdio::piped()));
    eventually("it has begun", || first.stdout().contains("Stats:"));
    folder.call(&["topology.toml", "--set", "OUT=one"]).status(1).says("another run with the same input and outputs");
    folder.call(&["topology.toml", "--set", "OUT=two"]).status(0);
    drop(first.child.stdin.take());
    first.wait().status(0);
}
