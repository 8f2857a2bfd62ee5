//! `history` and `inspect`.

use serde_json::json;

use super::{Project, above, project, topology};
use crate::program::{Folder, Running, eventually};

#[test]
fn runs_are_listed_with_their_counts_for_each_stage() {
    let folder = project();
    folder.call(&["history"]).status(0).says("no runs");
    folder.call(&["z-clean.toml"]).status(1);
    folder.source("in/a.csv", "ann,1 bo,-2 cy,many").build(&[]).status(3);
    let runs = folder.json(&["history"]);
    let column = |key: &str| json!(runs.as_array().unwrap().iter().map(|run| &run[key]).collect::<Vec<_>>());
    assert_eq!((column("id"), column("status")), (json!([3, 2, 1]), json!(["done", "rejects", "failed"])));
    assert_eq!(column("command"), json!(["build", "build", "run"]));
    let stage = &folder.json(&["inspect", "2"])["stats"]["stages"][0];
    assert_eq!(["received", "passed", "dropped", "rejected"].map(|key| stage[key].as_u64().unwrap()), [3, 1, 1, 1]);

    let table = folder.call(&["history", "clean", "-n", "1"]).status(0).stdout;
    let words: Vec<&str> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(
        (table.lines().count(), &words[3..5], &words[7..]),
        (2, &["z-clean.toml", "rejects"][..], &["1", "3", "1", "1", "1", "1"][..])
    );
    folder.call(&["inspect", "1"]).status(0).says("nothing matches in/*");
    folder
        .call(&["inspect", "last"])
        .status(0)
        .says("a-totals.toml")
        .says("filter 1 (Aggregate)")
        .says("out/totals.csv");
    folder.call(&["inspect", "4"]).status(2).says("there is no run 4");
}

#[test]
fn a_file_is_traced_to_its_first_sources_after_builds_and_after_plain_runs() {
    for commands in [&["build"][..], &["z-clean.toml", "a-totals.toml"]] {
        let folder = project();
        folder.source("in/a.csv", "ann,1").source("in/b.csv", "bo,2");
        commands.iter().for_each(|command| _ = folder.call(&[command]).status(0));
        let origin =
            folder.json(&["inspect", folder.path("./out/totals.csv").canonicalize().unwrap().to_str().unwrap()]);
        assert_eq!((&origin["topology"], &origin["run"]), (&json!("a-totals.toml"), &json!(2)));
        let second = &origin["sources"][1];
        assert_eq!(
            (&second["location"], &second["sources"]),
            (&json!("clean/bo/b.csv"), &json!([{ "location": "in/b.csv" }]))
        );
        folder
            .call(&["inspect", "clean/ann/a.csv"])
            .status(0)
            .says("made by z-clean.toml in run 1")
            .says("└─ in/a.csv");
        folder.call(&["inspect", "in/a.csv"]).status(2).says("is known to have made in/a.csv");
    }
}

#[test]
fn a_run_is_running_while_it_lives_and_killed_after() {
    let folder = Folder::new();
    let daemon = topology("in/*", "out/{{.Rotation}}.csv", "").replace("'List'", "'List'\nconfig.Follow = true");
    let run: Running = folder.source("in/a.csv", "ann,1").start(&daemon);
    eventually("it is in the history", || folder.json(&["history"])[0]["status"] == "running");
    drop(run);
    assert_eq!(folder.json(&["history"])[0]["status"], "killed");
}

#[test]
fn the_history_is_bounded_and_a_bad_file_hides_no_other_run() {
    let folder = project();
    for id in 1..=1200 {
        folder.put(
            &format!(".processor/history/{id:06}.json"),
            json!({ "format": 1, "id": id, "status": "done" }).to_string(),
        );
    }
    folder
        .put(".processor/history/001199.json", "{\"format\":")
        .put(".processor/history/001200.json", "{\"format\":2}");
    folder.source("in/a.csv", "ann,1").call(&["z-clean.toml"]).status(0);
    assert_eq!(folder.published(".processor/history").len(), 1000);
    let listed =
        folder.call(&["history"]).status(0).says("001199.json is damaged").says("format 2, from a newer release");
    assert!(listed.stdout.contains("\n1201 ") && listed.stdout.contains("\n1198 "), "{}", listed.stdout);
    folder.call(&["inspect", "1199"]).status(2).says("is damaged");
}

#[test]
fn the_value_of_a_variable_in_a_filter_is_kept_nowhere() {
    let folder = Folder::new().env("KEY", "very-secret-key");
    let hash = "[[filter]]\nname = 'Set'\nconfig.Values = [\"hmac_sha256(who, '${KEY}') AS who\"]\n";
    folder.put("t.toml", topology("in/*", "out/all.csv", &(above(0) + hash))).source("in/a.csv", "ann,1 bo,x");
    let printed = ["build", "plan", "graph", "report"].map(|command| format!("{:?}", folder.call(&[command]))).concat();
    let kept: String = folder.files(".processor").into_values().collect();
    assert!(kept.contains("in/a.csv") && !(printed + &kept).contains("very-secret"));
}
