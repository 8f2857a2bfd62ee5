//! `Aggregate` over finite inputs: ties, spills, partitions and mistakes.

use std::fmt::Write;

use processor::components::builtin;
use processor::testing::{Applied, apply};

use super::topology;
use crate::program::{Folder, Running};

fn aggregate(config: &str, rows: &[[&str; 3]]) -> processor::Result<Applied> {
    apply(&builtin(), &format!("[[filter]]\nname = 'Aggregate'\n[filter.config]\n{config}"), &["k", "x", "ts"], rows)
}

#[test]
fn a_total_over_no_records_is_one_row() {
    assert_eq!(aggregate("Values = ['count(*) AS n', 'sum(x) AS s']", &[]).unwrap().rows, [["0", ""]]);
    assert!(aggregate("By = ['k']", &[]).unwrap().rows.is_empty());
}

#[test]
fn a_rejected_record_counts_nowhere() {
    let rows =
        [["a", "1.50", ""], ["a", "n/a", ""], ["b", "n/a", ""], ["a", "1e30", ""], ["a", "2", ""], ["a", "", ""]];
    let done = aggregate("By = ['k']\nValues = ['count(*) AS n', 'sum(x) AS s']", &rows).unwrap();
    assert_eq!(done.rows, [["a", "3", "3.50"]]);
    assert_eq!(done.rejects.len(), 3);
}

#[test]
fn a_group_whose_value_fails_is_a_reject() {
    let done = aggregate("By = ['k']\nValues = ['1 / sum(x) AS y']", &[["a", "0", ""], ["b", "2", ""]]).unwrap();
    assert_eq!(done.rows, [["b", "0.5"]]);
    assert!(done.rejects[0].contains("division by zero"));
}

#[test]
fn a_session_ends_a_gap_after_its_last_record() {
    let rows = ["119", "0", "179", "60", "59"].map(|ts| ["a", "", ts]);
    let done =
        aggregate("Gap = '1m'\nTime = 'ts'\nValues = ['epoch(window_end) AS end', 'count(*) AS n']", &rows).unwrap();
    assert_eq!(done.rows, [["1970-01-01T00:00:00Z", "179", "4"], ["1970-01-01T00:02:59Z", "239", "1"]]);
}

#[test]
fn estimates_are_exact_for_few_small_values() {
    let rows = ["5", "1", "5", "9", "7"].map(|x| ["a", x, ""]);
    let done = aggregate("Values = ['approx_count_distinct(x) AS n', 'approx_quantile(x, 0.5) AS median']", &rows);
    assert_eq!(done.unwrap().rows, [["4", "5"]]);
}

#[test]
fn mistakes_name_the_remedy() {
    for (config, message) in [
        ("", "set it, or By"),
        ("Values = ['count(*)']", "end the expression with AS"),
        ("By = ['k']\nValues = ['x']", "must be in By"),
        ("By = ['k']\nValues = ['count(*) AS k']", "already has a field"),
        ("Values = ['sum(max(x)) AS s']", "outside other aggregates"),
        ("Values = ['sum(DISTINCT x) AS s']", "sum takes (x)"),
        ("Values = ['approx_quantile(x, 95) AS s']", "from 0 to 1"),
        ("By = ['k']\nOrderBy = ['1']", "name a field"),
        ("By = ['k']\nWindow = '1m'", "windows need each record's time"),
        ("By = ['k']\nTime = 'ts'", "needs a Window or a Gap"),
        ("Time = 'ts'\nBy = ['k']\nWindow = '1m'\nSlide = '2m'", "would skip records"),
        ("Time = 'ts'\nBy = ['k']\nWindow = '1m'\nGap = '2m'", "not both"),
        ("Time = 'ts'\nBy = ['k']\nWindow = '1m'\nLimit = 1\nOrderBy = ['window_start DESC']", "within each"),
        ("Partial = true\nValues = ['avg(x) AS a']", "emit sum(x) and count(x)"),
        ("Partial = true\nValues = ['count(DISTINCT x) AS a']", "add x to By"),
        ("Partial = true\nValues = ['sum(x) / count(*) AS a']", "in the second stage"),
        ("Partial = true\nBy = ['k']\nLimit = 3", "move it to the second stage"),
    ] {
        let error = format!("{:#}", aggregate(config, &[]).expect_err(config));
        assert!(error.contains(message), "{config}: {error}");
    }
}

/// Files in which record `n` has the key `n % keys`.
fn numbered(files: usize, each: usize, keys: usize) -> Folder {
    let folder = Folder::new();
    for file in 0..files {
        let mut text = String::from("n,k,x\n");
        (file * each..(file + 1) * each).for_each(|n| writeln!(text, "{n},{:05},{}", n % keys, n % 2).unwrap());
        folder.put(&format!("in/{file:03}.csv"), text);
    }
    folder
}

#[test]
fn ties_go_to_the_earliest_record_whatever_the_workers_and_memory() {
    // With little memory every file is a spill, and there are more than can be merged at once.
    let folder = numbered(150, 200, 5001);
    let config = "By = ['k']\nOrderBy = ['k DESC']\n\
                  Values = ['arg_max(n, x) AS odd', 'any_value(n) AS first', \"string_agg(n, ' ') AS all\"]";
    let mut expected = String::from("k,odd,first,all\n");
    for k in (0..5001).rev() {
        let all: Vec<String> = (k..30_000).step_by(5001).map(|n: usize| n.to_string()).collect();
        writeln!(expected, "{k:05},{},{k},{}", all[1 - k % 2], all.join(" ")).unwrap();
    }
    for (procs, memory) in [(1, "256MiB"), (4, "256MiB"), (3, "64KiB")] {
        let settings = format!("[filterchain]\nprocs = {procs}\n[general]\nbuffer_memory = '{memory}'");
        folder.run(&(topology("Aggregate", config, "out.csv") + &settings)).status(0);
        assert!(folder.text("out.csv") == expected, "{settings}");
    }
}

#[test]
fn a_batch_killed_at_any_checkpoint_gives_the_same_groups() {
    let folder = numbered(30, 300, 1001);
    let config =
        "By = ['k']\nValues = ['sum(n) AS total', 'count(DISTINCT x) AS kinds', \"string_agg(n, ' ') AS all\"]";
    let topology = |output| topology("Aggregate", config, output);
    folder.run(&topology("straight.csv")).status(0);
    let settings = "[general]\ncheckpoint_interval = '1ms'\nbuffer_memory = '256KiB'";
    folder.put("t.toml", topology("killed.csv") + settings);
    // Each run gets a little further, until one has fewer steps left than it may take.
    let run =
        |step: u32| Running::spawn(folder.command(&["t.toml"]).env("PROCESSOR_CRASH_AT", step.to_string())).wait();
    let ended = (1..).map(run).find(|ended| ended.code.is_some());
    ended.unwrap().status(0);
    assert!(folder.text("killed.csv") == folder.text("straight.csv"));
}

#[test]
fn one_group_that_outgrows_memory_is_a_clear_error() {
    let folder = numbered(4, 100, 1);
    let config = "Values = [\"string_agg(repeat(repeat(n, 100), 500)) AS all\"]";
    let topology = topology("Aggregate", config, "out/all.csv") + "[general]\nbuffer_memory = '1MiB'";
    folder.run(&topology).status(1).says("raise [general] buffer_memory");
    assert!(folder.published("out").is_empty());
}

#[test]
fn partial_results_merge_into_those_of_one_process() {
    let folder = numbered(8, 50, 3);
    let first = "By = ['k']\nValues = ['count(*) AS n', 'max(n) AS last']\n";
    folder.run(&topology("Aggregate", first, "whole.csv")).status(0);
    folder.put("first.toml", topology("Aggregate", first, "parts/{{.Partition}}.csv"));
    folder.call(&["first.toml", "--partition", "0/2"]).status(2).says("set Partial = true");
    folder.put("first.toml", topology("Aggregate", &format!("{first}Partial = true"), "parts/{{.Partition}}.csv"));
    for share in ["0/2", "1/2"] {
        folder.call(&["first.toml", "--partition", share]).status(0);
    }
    assert_eq!(folder.published("parts").len(), 2);
    let second = topology("Aggregate", "By = ['k']\nValues = ['sum(n) AS n', 'max(last) AS last']", "merged.csv");
    folder.run(&second.replace("in/*", "parts/*")).status(0);
    assert_eq!(folder.text("merged.csv"), folder.text("whole.csv"));
}

#[test]
fn large_sets_from_several_workers_count_each_value_once() {
    let folder = Folder::new();
    for file in 0..4 {
        let rows = (file * 50_000..(file + 2) * 50_000).map(|n| format!("k{},value-{n}\n", n % 2 + 2 * (n / 200_000)));
        folder.put(&format!("in/{file}.csv"), "k,x\n".to_owned() + &rows.collect::<String>());
    }
    let topology = r#"
        input = { name = "List", config.Files = ["in"] }
        filter = [{ name = "Aggregate", config = { By = ["k"], Values = ["count(DISTINCT x) AS n", "count(*) AS total"] } }]
        output = { name = "FileWriter", config.PathString = "-" }"#;
    let expected = "k,n,total\nk0,100000,175000\nk1,100000,175000\nk2,25000,25000\nk3,25000,25000\n";
    assert_eq!(folder.run(topology).status(0).stdout, expected);
}
