//! One job in several processes.

use std::fs;

use super::{records, sorted};
use crate::program::{Ended, Folder, Running, eventually};

const FROM_FILES: &str = r#"
    fields.names = ["id", "word"]
    input = { name = "List", config.Files = ["in/*.csv"] }
"#;

/// A folder with `files` sources of `each` records.
fn sources(files: usize, each: usize) -> Folder {
    let folder = Folder::new();
    (0..files).for_each(|file| _ = folder.put(&format!("in/{file}.csv"), records(file * each..(file + 1) * each)));
    folder
}

fn to_files(path: &str) -> String {
    format!("[output]\nname = 'FileWriter'\nconfig.PathString = '{path}'\n")
}

fn run(folder: &Folder, share: &str, rest: &str) -> Ended {
    folder.put("topology.toml", format!("{FROM_FILES}{rest}")).call(&["--partition", share, "topology.toml"])
}

#[test]
fn partitions_that_run_at_once_read_each_source_once() {
    let folder = sources(40, 10);
    folder.put("topology.toml", FROM_FILES.to_owned() + &to_files("out/{{.Partition}}.csv"));
    let start = |share, variable, index| {
        let mut command = folder.command(&["--partition", share, "topology.toml"]);
        Running::spawn(command.env_remove("JOB_COMPLETION_INDEX").env(variable, index))
    };
    let shares = [("0/3", "JOB_COMPLETION_INDEX", "2"), ("env/3", "JOB_COMPLETION_INDEX", "1")];
    let shares = shares.into_iter().chain([("env/3", "AWS_BATCH_JOB_ARRAY_INDEX", "2")]);
    let programs: Vec<Running> = shares.map(|(share, variable, index)| start(share, variable, index)).collect();
    programs.into_iter().for_each(|program| drop(program.wait().status(0)));
    assert_eq!(folder.published("out"), ["out/0000.csv", "out/0001.csv", "out/0002.csv"]);
    assert_eq!(sorted(&folder), records(0..400));
}

#[test]
fn a_partition_may_have_nothing_to_read() {
    let folder = sources(1, 10);
    (0..3).for_each(|index| drop(run(&folder, &format!("{index}/3"), &to_files("out/{{.Source}}.csv")).status(0)));
    assert_eq!(sorted(&folder), records(0..10));
}

#[test]
fn a_retry_leaves_no_duplicates_with_or_without_its_state() {
    for path in ["out/{{.Partition}}.csv", "out/{{.Source}}.csv"] {
        let folder = sources(8, 40_000);
        let rest = format!("general.checkpoint_interval = '1ms'\n{}", to_files(path));
        folder.put("topology.toml", format!("{FROM_FILES}{rest}"));
        for (share, same_machine) in [("0/2", true), ("1/2", false)] {
            let mut first = Running::spawn(&mut folder.command(&["--partition", share, "topology.toml"]));
            eventually("it has a checkpoint or is done", || {
                folder.published(".processor").iter().any(|name| name.ends_with("/manifest"))
                    || first.child.try_wait().unwrap().is_some()
            });
            drop(first);
            if !same_machine {
                fs::remove_dir_all(folder.path(".processor")).unwrap();
            }
            run(&folder, share, &rest).status(0);
        }
        // A scheduler may also lose the news that an attempt has succeeded.
        run(&folder, "0/2", &rest).status(0);
        assert!(sorted(&folder) == records(0..320_000), "{path}");
    }
}

#[test]
fn names_that_could_collide_or_outlive_a_retry_are_refused() {
    let folder = sources(1, 1);
    for name in ["all", "{{.word}}", "{{.UUID}}", "{{.Partition}}-{{.Hour}}", "{{.Source}}-{{.Rotation}}"] {
        let ended = run(&folder, "0/2", &to_files(&format!("out/{name}.csv")));
        ended.status(2).says("topology.toml:6").says("use {{.Partition}} or {{.Source}}");
    }
    run(&folder, "0/2", "[output]\nname = 'Stats'\nconfig.TimestampField = 'id'").status(2).says("{{.Partition}}");
    if cfg!(feature = "sqlite") {
        let output = "[output]\nname = 'SQLite'\nconfig = { PathString = 'a.db', TableName = 't' }";
        run(&folder, "0/2", output).status(2).says("{{.Partition}}").says("set Clear = true");
    }
}

#[test]
fn a_filter_that_spans_records_must_say_that_it_is_partial() {
    let folder = sources(4, 1);
    for (name, config) in [("Dedup", "Fields = ['id']"), ("Aggregate", "By = ['id']")] {
        let rest = format!("[output]\nname = 'Nop'\n[[filter]]\nname = '{name}'\n[filter.config]\n{config}\n");
        run(&folder, "0/2", &rest).status(2).says(name).says("set Partial = true");
        run(&folder, "0/2", &format!("{rest}Partial = true")).status(0);
    }
}

#[test]
fn two_stages_give_what_one_process_gives() {
    let folder = sources(12, 50);
    let stage = |input: &str, config: &str, path: &str| {
        let filter = format!("filter = [{{ name = 'Aggregate', config = {{ {config} }} }}]");
        let topology = format!("input = {{ name = 'List', config.Files = ['{input}'] }}\n{filter}\n");
        topology + &to_files(path) + "config.Header = true"
    };
    let (fields, sums) =
        ("fields.names = ['id', 'word']\n", "By = ['id % 7 AS day'], Values = ['count(*) AS n', 'max(id) AS last']");
    let first = stage("in/*.csv", &format!("{sums}, Partial = true"), "partial/{{.Partition}}.csv");
    folder.put("first.toml", fields.to_owned() + &first);
    (0..3).for_each(|index| drop(folder.call(&["--partition", &format!("{index}/3"), "first.toml"]).status(0)));
    let merge = "By = ['day'], Values = ['sum(n) AS n', 'max(last) AS last']";
    folder.run(&stage("partial/*.csv", merge, "two.csv")).status(0);
    folder.run(&(fields.to_owned() + &stage("in/*.csv", sums, "one.csv"))).status(0);
    assert!(folder.text("one.csv").starts_with("day,n,last\n0,86,595\n"));
    assert_eq!(folder.text("two.csv"), folder.text("one.csv"));
}

#[test]
fn a_wrong_partition_says_what_to_write() {
    let (folder, output) = (sources(1, 1), to_files("out/{{.Partition}}.csv"));
    for (share, remedy) in [("3/3", "count from 0"), ("0/0", "count from 0"), ("3", "as in 0/8"), ("a/3", "as in 0/8")]
    {
        run(&folder, share, &output).status(2).says(remedy);
    }
    let mut command = folder.command(&["--partition", "env/3", "topology.toml"]);
    command.env_remove("JOB_COMPLETION_INDEX").env_remove("AWS_BATCH_JOB_ARRAY_INDEX");
    Running::spawn(&mut command).wait().status(2).says("Indexed Job");
    assert!(!folder.path("out").exists());
}
