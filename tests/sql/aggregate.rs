//! `Aggregate` over finite inputs: ties, spills, partitions and mistakes.

use std::collections::{BTreeMap, BTreeSet};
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

/// Runs on one worker and on several, in memory and from spills.
fn in_every_setting(folder: &Folder, topology: &str, check: impl Fn(crate::program::Ended, &str)) {
    for (procs, memory) in [(1, "256MiB"), (3, "256MiB"), (1, "1MiB"), (4, "1MiB")] {
        let settings = format!("\n[filterchain]\nprocs = {procs}\n[general]\nbuffer_memory = '{memory}'");
        check(folder.run(&(topology.to_owned() + &settings)), &settings);
    }
}

#[test]
fn keys_that_start_unique_and_then_repeat_are_each_one_group() {
    let (folder, mut random, mut groups) = (Folder::new(), fastrand::Rng::with_seed(6), BTreeMap::new());
    let mut text = String::from("k,x\n");
    for n in 0..90_000u64 {
        // They differ late, and in their length.
        let number = if n % 45_000 < 30_000 { n * 7919 % 100_003 } else { random.u64(..300) };
        let key = format!("https://shop.example/items/{number}");
        writeln!(text, "{key},{n}").unwrap();
        let (count, sum, _) = groups.entry(key).or_insert((0, 0, n));
        (*count, *sum) = (*count + 1, *sum + n);
    }
    folder.put("in/0.csv", text);
    let rows = groups.iter().map(|(key, (count, sum, first))| format!("{key},{count},{sum},{first}\n"));
    let expected = "k,n,s,f\n".to_owned() + &rows.collect::<String>();
    let config = "By = ['k']\nValues = ['count(*) AS n', 'sum(x) AS s', 'any_value(x) AS f']";
    in_every_setting(&folder, &topology("Aggregate", config, "out.csv"), |ended, settings| {
        ended.status(0);
        assert!(folder.text("out.csv") == expected, "{settings}");
    });
}

#[test]
fn many_groups_keep_their_order_and_lines_through_later_stages() {
    let folder = numbered(3, 10_000, 100_000);
    let first = topology("Aggregate", "By = ['k']\nValues = ['5000 // (max(n) % 5000) AS y']", "out.csv");
    let second = "[[filter]]\nname = 'Aggregate'\nconfig.Values = [\"string_agg(k, ' ') AS all\"]\n\
                  [[output]]\nname = 'FileWriter'\nfrom = 'rejects'\n\
                  config = { PathString = 'bad.csv', Columns = ['line', 'record'] }";
    let kept: Vec<_> = (0..30_000).filter(|k| k % 5000 > 0).map(|k| format!("{k:05}")).collect();
    let bad: String = (0..30_000).step_by(5000).map(|k| format!("{},\"{k:05},\"\n", k + 1)).collect();
    in_every_setting(&folder, &(first.replace("[output]", "[[output]]") + second), |ended, settings| {
        ended.status(0);
        assert!(folder.text("out.csv") == format!("all\n{}\n", kept.join(" ")), "{settings}");
        assert_eq!(folder.text("bad.csv"), format!("line,record\n{bad}"), "{settings}");
    });
}

#[test]
fn a_limit_takes_the_first_of_many_groups() {
    let folder = numbered(3, 10_000, 100_000);
    for (limit, order) in [(3, ""), (12_000, ""), (3, "'x DESC'"), (12_000, "'x DESC'")] {
        let config = format!("By = ['k']\nValues = ['max(x) AS x']\nLimit = {limit}\nOrderBy = [{order}]");
        let keys = (0..30_000).filter(|k| order.is_empty() || k % 2 == 1).take(limit);
        let expected = "k,x\n".to_owned() + &keys.map(|k| format!("{k:05},{}\n", k % 2)).collect::<String>();
        in_every_setting(&folder, &topology("Aggregate", &config, "out.csv"), |ended, settings| {
            ended.status(0);
            assert!(folder.text("out.csv") == expected, "{config}{settings}");
        });
    }
}

#[test]
fn a_group_with_no_values_takes_none_from_the_one_before() {
    let folder = Folder::new();
    let value = |k: u32| if k % 3 == 1 { String::new() } else { format!("v{k}") };
    folder.put(
        "in/0.csv",
        "k,x\n".to_owned() + &(10_000..30_000).map(|k| format!("{k},{}\n", value(k))).collect::<String>(),
    );
    let rows = (10_000..30_000).map(|k| format!("{k},{},{},{}\n", value(k), k % 3 == 1, value(k).len().min(1)));
    let expected = "k,s,none,n\n".to_owned() + &rows.collect::<String>();
    let config = "By = ['k']\nValues = ['string_agg(DISTINCT x) AS s', 'string_agg(DISTINCT x) IS NULL AS none', \
                  'count(DISTINCT x) AS n']";
    in_every_setting(&folder, &topology("Aggregate", config, "out.csv"), |ended, settings| {
        ended.status(0);
        assert!(folder.text("out.csv") == expected, "{settings}");
    });
}

#[test]
fn distinct_counts_are_exact_where_common_and_rare_values_meet() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(7));
    let mut groups = BTreeMap::<u32, BTreeSet<String>>::new();
    for file in 0..4 {
        let mut text = String::from("k,x\n");
        for _ in 0..12_000 {
            let (key, kinds) = (random.u32(10_000..19_000), if random.u8(..20) == 0 { 400 } else { 9 });
            let value = (file + random.u32(..kinds)).to_string().repeat(if key % 500 == 0 { 300 } else { 1 });
            writeln!(text, "{key},{value}").unwrap();
            groups.entry(key).or_default().insert(value);
        }
        folder.put(&format!("in/{file}.csv"), text);
    }
    let rows = groups.iter().map(|(key, values)| format!("{key},{0},{0}\n", values.len()));
    let expected = "k,n,m\n".to_owned() + &rows.collect::<String>();
    let config = "By = ['k']\nValues = ['count(DISTINCT x) AS n', 'approx_count_distinct(x) AS m']";
    in_every_setting(&folder, &topology("Aggregate", config, "out.csv"), |ended, settings| {
        ended.status(0);
        assert!(folder.text("out.csv") == expected, "{settings}");
    });
}
