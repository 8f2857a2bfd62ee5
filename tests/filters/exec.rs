//! `Exec`, with real programs.

use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal, kill_process_group};

use super::{batch, daemon, send};
use crate::program::{Folder, Running, eventually, free_port};

/// The config of a shell script whose objects have the key `a`.
fn script(text: &str) -> String {
    format!("Command = ['sh', '-c', '''{}''']\nFields = ['a']", text.replace('$', "$$"))
}

fn numbers(count: usize) -> String {
    (0..count).map(|n| format!("{n:040}\n")).collect()
}

#[test]
fn records_come_back_in_order_across_workers_and_restarts() {
    let (folder, lines) = (Folder::new(), numbers(60_000));
    folder.put("in.csv", format!("a\n{lines}"));
    // The first answers at once, and the second only when its stdin closes.
    for command in ["cat", "tac | tac"] {
        let settings = "[filterchain]\nprocs = 3\n[general]\ncheckpoint_interval = '1ms'\n";
        folder.run(&format!("{settings}{}", batch("Exec", &script(command)))).status(0);
        assert!(folder.text("out/o.csv") == lines, "{command}");
    }
}

#[test]
fn a_program_may_drop_add_and_retype_records() {
    let folder = Folder::new();
    let program = "import json, sys
for record in map(json.loads, sys.stdin):
    for n in range(int(record['times'])):
        print(json.dumps({'n': n, 'text': record['text'], 'list': [n], 'none': None, 'other': 1}), end='\\r\\n\\n')";
    folder.put("repeat.py", program).put("in.csv", b"times,text\n0,a\n2,\"\xc3\xa9 \"\"b\"\"\"\n1,\xff\n");
    let config = "Command = ['python3', 'repeat.py']\nFields = ['text', 'n', 'list', 'none', 'typo']";
    folder.run(&batch("Exec", config)).status(3).says("not UTF-8").says("never wrote the key \"typo\"");
    assert_eq!(folder.lines("out"), ["\"é \"\"b\"\"\",0,[0],,", "\"é \"\"b\"\"\",1,[1],,"]);
}

#[test]
fn far_more_output_than_input_keeps_its_order() {
    let (folder, lines) = (Folder::new(), numbers(5000));
    folder.put("in.csv", format!("a\n{lines}"));
    let flood = r#"seq -f "{\"a\": %g, \"pad\": \"$(printf %04000d 0)\"}" 3000; cat"#;
    folder.run(&format!("general.checkpoint_interval = '1h'\n{}", batch("Exec", &script(flood)))).status(0);
    assert!(folder.text("out/o.csv") == (1..=3000).map(|n| format!("{n}\n")).collect::<String>() + &lines);
}

#[test]
fn its_records_are_a_source_of_their_own_in_one_order() {
    let (folder, lines) = (Folder::new(), numbers(20_000));
    folder.put("in.csv", format!("a\n{lines}oops\n"));
    let join = "[[filter]]\nname = 'Aggregate'\nconfig.Values = ['string_agg(a + 0) AS all']\n[output]";
    let topology = batch("Exec", &script("cat")).replace("[output]", join);
    folder.run(&format!("general.checkpoint_interval = '1ms'\n{topology}")).status(3).says("(Exec) line 20001");
    let all: Vec<_> = (0..20_000).map(|n| n.to_string()).collect();
    assert!(folder.lines("out") == [format!("\"{}\"", all.join(","))]);
}

#[test]
fn a_program_may_mend_rejects() {
    let folder = Folder::new();
    let rejects = r#"
        [[output]]
        name = 'FileWriter'
        from = 'rejects'
        filter = [{ name = 'Exec', config = { Command = ['sed', 's/twelve/12/'], Fields = ['record'] } }]
        config = { PathString = 'out/mended.csv', Columns = ['record:int'], Header = false }"#;
    let topology = batch("Where", "Expr = 'a > 0'").replace("[output]", "[[output]]") + rejects;
    folder.put("in.csv", "a\n1\ntwelve\nmany\n").run(&topology).status(3);
    assert_eq!(folder.lines("out"), ["12", "1"]);
}

#[test]
fn a_program_that_misbehaves_fails_the_run_and_publishes_nothing() {
    for count in [3, 20_000] {
        let folder = Folder::new();
        folder.put("in.csv", format!("a\n{}", numbers(count)));
        for (config, message) in [
            (script("cat; echo sorry >&2; exit 4"), "sh failed (exit status: 4)"),
            (script("kill -9 $$"), "SIGKILL"),
            (script("read line"), "ended with records unread"),
            (script("echo starting; cat"), "line 1 of its output is not a JSON object"),
            (script("cat; printf {"), "is not a JSON object"),
            (script("cat /dev/zero"), "raise [general] max_record_size"),
            (script("exec sleep 600") + "\nTimeout = '50ms'", "raise Timeout"),
            ("Command = ['cat -u']\nFields = ['a']".into(), "cannot start \"cat -u\""),
        ] {
            let settings = "general = { max_record_size = '1MiB', checkpoint_interval = '1h' }\n";
            folder
                .run(&format!("{settings}{}", batch("Exec", &config)))
                .status(1)
                .says("filter 1 (Exec)")
                .says(message);
            assert!(folder.published("out").is_empty(), "{config}");
        }
    }
}

#[test]
fn a_daemon_drains_its_program_at_checkpoints_and_on_ctrl_c() {
    let (folder, port) = (Folder::new(), free_port());
    folder.put("topology.toml", daemon(port, "Exec", &script("tee -a read | tac")));
    let running = Running::spawn(folder.command(&["topology.toml"]).process_group(0));
    send(port, "first\n");
    eventually("a checkpoint drains the program", || running.stdout() == "first\n");
    send(port, "last\n");
    eventually("the program has the record", || folder.text("read").contains("last"));
    kill_process_group(Pid::from_child(&running.child), Signal::INT).unwrap();
    assert_eq!(running.wait().status(0).stdout, "first\nlast\n");
}

#[test]
fn check_starts_nothing() {
    let folder = Folder::new();
    folder.put("topology.toml", batch("Exec", &script("touch started"))).call(&["check", "topology.toml"]).status(0);
    assert!(!folder.path("started").exists());
    folder.run(&batch("Exec", "Command = []\nFields = ['a', 'a']")).status(2).says("name a program").says("twice");
}
