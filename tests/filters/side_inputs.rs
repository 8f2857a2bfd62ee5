//! Tables that change while a daemon runs.

use super::{batch, daemon, send};
use crate::program::{Folder, eventually, free_port};

#[test]
fn a_refresh_takes_a_new_table_and_survives_a_bad_one() {
    let (folder, port) = (Folder::new(), free_port());
    let replace =
        |table: &str| std::fs::rename(folder.put("next", table).path("next"), folder.path("table.csv")).unwrap();
    replace("a,b\nkey,old\n");
    let running =
        folder.start(&daemon(port, "Lookup", "File = 'table.csv'\nOn = ['a']\nAdd = ['b']\nRefreshEvery = '20ms'"));
    let comes_out = |line: &str| {
        let seen = running.stdout().len();
        eventually(line, || {
            send(port, "key\n");
            running.stdout()[seen..].contains(line)
        });
    };
    comes_out("key,old\n");
    replace("a,b\nkey,new\n");
    comes_out("key,new\n");
    replace("a,b\nkey,one\nkey,two\n");
    eventually("the refresh fails", || running.stderr().contains("the old table stays in use"));
    comes_out("key,new\n");
    running.stop().status(0);
}

#[test]
fn a_missing_table_fails_the_run_but_not_the_check() {
    let folder = Folder::new();
    folder.put("in.csv", "a\n1\n");
    folder.run(&batch("Lookup", "File = 'absent.csv'\nOn = ['a']\nAdd = ['b']")).status(1).says("absent.csv");
    assert!(folder.published("out").is_empty());
    folder.call(&["check", "topology.toml"]).status(0);
}

#[test]
fn a_table_need_not_share_the_separator_of_the_sources() {
    let folder = Folder::new();
    folder.put("in.csv", "a\x1ec\nkey\x1e1\n");
    for table in ["a\x1eb\nkey\x1ex,y\n", "a,b\nkey,\"x,y\"\n", "\u{feff}A;B\r\nkey;x,y"] {
        let lookup = batch("Lookup", "File = 'table.csv'\nOn = ['a']\nAdd = ['b']");
        folder.put("table.csv", table).run(&format!("csv.field_separator = \"\\u001e\"\n{lookup}")).status(0);
        assert_eq!(folder.lines("out"), ["key\x1e1\x1ex,y"]);
    }
}
