//! `[hooks]`.

use serde_json::Value;

use super::{Project, topology};
use crate::program::Folder;

const HOOKS: &str = "[hooks]\non_finish = ['tee', 'done; $$x.json']\non_failure = ['tee', 'failed.json']\n";

#[test]
fn each_hook_gets_the_summary_with_no_shell_in_runs_and_in_builds() {
    for command in ["t.toml", "build"] {
        let folder = Folder::new();
        let summary = |name: &str| serde_json::from_str::<Value>(&folder.text(name)).unwrap();
        folder.put("t.toml", topology("in/*", "-", HOOKS)).source("in/a.csv", "ann,1");
        assert_eq!(folder.call(&[command]).status(0).stdout, "who,amount\nann,1\n");
        let done = summary("done; $x.json");
        assert_eq!(
            (&done["status"], &done["stats"]["read"], &done["topology"]),
            (&"done".into(), &1.into(), &"t.toml".into())
        );
        assert!(!folder.path("failed.json").exists());

        folder.remove("done; $x.json").remove("in").call(&[command]).status(1);
        assert!(summary("failed.json")["message"].as_str().unwrap().contains("nothing matches"));
        assert!(!folder.path("done; $x.json").exists());
    }
}

#[test]
fn a_hook_that_fails_fails_the_run() {
    for (command, program, cause) in
        [("t.toml", "false", "false ended with exit status: 1"), ("build", "./none", "cannot start ./none")]
    {
        let folder = Folder::new();
        let hooks = format!("[hooks]\non_finish = ['{program}']\non_failure = ['touch', 'told']");
        folder.put("t.toml", topology("in/*", "out/all.csv", &hooks)).source("in/a.csv", "ann,1");
        folder.call(&[command]).status(1).says(&format!("the outputs are complete, but hooks: on_finish: {cause}"));
        assert!(folder.path("out/all.csv").exists() && folder.path("told").exists());
        assert_eq!(folder.json(&["history"])[0]["status"], "failed");
    }
}

#[test]
fn a_command_line_in_one_string_is_a_mistake() {
    let text = topology("in/*", "out/all.csv", "[hooks]\non_finish = 'echo done'\non_fail = []");
    Folder::new().run(&text).status(2).says("topology.toml:8: hooks: on_finish: expected a list").says("on_failure");
}
