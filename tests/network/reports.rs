//! The outputs that tell about records: OpLog and Stats.

use serde_json::json;

use super::{FROM_FILE, log_entries};
use crate::program::Folder;

#[test]
fn op_log_logs_the_fields_unless_quiet() {
    let folder = Folder::new();
    folder.put("in.csv", "1,\"a\"\"b\"\n2,\n");
    let ended = folder.run(&format!("{FROM_FILE}[output]\nname = 'OpLog'\nfields = ['word', 'id']")).status(0);
    let entries = log_entries(&ended.stderr).filter(|entry| entry["msg"] == "." && entry["level"] == "info");
    assert_eq!(
        entries.map(|entry| entry["line"].clone()).collect::<Vec<_>>(),
        [json!(["a\"b", "1"]), json!(["", "2"])]
    );
    assert_eq!(folder.call(&["-q", "topology.toml"]).status(0).says("total[w:2 ").stderr, "");
    folder.run(&format!("{FROM_FILE}[output]\nname = 'OpLog'")).status(0).says(r#""line":["2",""]"#);
}

fn stats(input: &str, more: &str) -> Vec<String> {
    let folder = Folder::new();
    let output = "[output]\nname = 'Stats'\nprocs = 4\nfields = ['word']\nconfig.TimestampField = 'id'\n";
    folder.put("in.csv", input).run(&format!("{FROM_FILE}{output}{more}")).status(0);
    folder.text("stats.csv").lines().map(String::from).collect()
}

#[test]
fn stats_has_bakers_layout() {
    let p = "1st %%ile,5th %%ile,10th %%ile,25th %%ile,50th %%ile,75th %%ile,90th %%ile,95th %%ile,99th %%ile";
    let (early, late) = ("1970-01-01 00:01:40 +0000 UTC", "2001-09-09 01:46:40 +0000 UTC");
    let input = "1000000000,a\n100,a\nsoon,b\n,a\n100\n";
    let expected = [
        "section,log line sizes,distribution of log lines sizes",
        &format!("num samples (log lines),errors,total bytes,smallest,{p},biggest"),
        "5,0,28,2,2,2,2,3,5,6,12,12,12,12",
        "section,timestamps,distribution of timestamps",
        &format!("num timestamps (valid+invalid+empty),num errors,num empty,first,{p},last"),
        &format!("5,1,1,{},{}", [early; 6].join(","), [late; 5].join(",")),
        "section,word,distribution of number of log lines per distinct word value",
        &format!("num samples (word),smallest,{p},biggest"),
        "2,1,1,1,1,1,1,3,3,3,3,3",
    ];
    assert_eq!(stats(input, ""), expected);
    assert!(stats(input, "config.CountEmptyFields = true")[8].starts_with("3,1,"));
}

#[test]
fn stats_merges_all_workers_and_is_zero_without_records() {
    let report = stats(&super::records(0..200_000), "");
    assert!(report[2].starts_with("200000,0,") && report[8].starts_with("200000,1,"), "{report:?}");
    assert_eq!(stats("", "")[2], ["0"; 14].join(","));
}

#[test]
fn stats_fails_clearly_rather_than_outgrow_its_memory() {
    let folder = Folder::new();
    let rest = "[general]\nbuffer_memory = '4MiB'\n[output]\nname = 'Stats'\nconfig.TimestampField = 'id'";
    folder.put("in.csv", super::records(0..200_000)).run(&format!("{FROM_FILE}{rest}")).status(1).says("buffer_memory");
    assert!(!folder.path("stats.csv").exists());
}
