use rustix::process::Signal;
use serde_json::{Value, json};

use super::{FROM_FILE, FROM_TCP, address_of, records, send};
use crate::program::{Folder, Running, eventually, gzip};

/// Ends within the config.
const OUTPUT: &str = r#"
    [output]
    name = "SQLite"
    procs = 3
    fields = ["id", "word"]
    [output.config]
    PathString = "out/a.db"
    TableName = "t"
"#;

/// The rows of a query, by Python's own SQLite.
fn query(folder: &Folder, path: &str, sql: &str) -> Value {
    let script = "import json, sqlite3, sys\n\
        rows = sqlite3.connect(f'file:{sys.argv[1]}?mode=rw', uri=True, timeout=60).execute(sys.argv[2])\n\
        print(json.dumps(rows.fetchall(), default=lambda blob: 'blob ' + blob.decode('latin-1')))";
    let ended = Running::spawn(folder.command_of("python3").args(["-c", script, path, sql])).wait().status(0);
    serde_json::from_str(&ended.stdout).unwrap()
}

pub fn count(folder: &Folder) -> Value {
    query(folder, "out/a.db", "SELECT count(*) FROM t")[0][0].clone()
}

#[test]
fn names_are_quoted_and_values_stay_text() {
    let folder = Folder::new();
    folder.put("in.csv", b"007,'); DROP TABLE t; --\n,\xff\n1e3,\"a,b\"\n");
    let topology = format!("{FROM_FILE}{OUTPUT}RecordBlobName = 'select'")
        .replace("SQLite", "SQLiteRaw")
        .replace("\"word\"", "'a \"b'")
        .replace("\"t\"", "'my \"table'");
    folder.run(&topology).status(0);
    assert_eq!(
        query(&folder, "out/a.db", r#"SELECT id, "a ""b", "select" FROM "my ""table""#),
        json!([
            ["007", "'); DROP TABLE t; --", "blob 007,'); DROP TABLE t; --"],
            ["", "blob ÿ", "blob ,ÿ"],
            ["1e3", "a,b", "blob 1e3,\"a,b\""],
        ])
    );
}

#[test]
fn a_database_is_added_to_unless_cleared_and_keeps_the_order() {
    let folder = Folder::new();
    folder.put("in.csv", records(0..100_000));
    for (more, rows) in [("", 100_000), ("", 200_000), ("Clear = true\nVacuum = true", 100_000)] {
        folder.run(&format!("{FROM_FILE}{OUTPUT}{more}")).status(0);
        assert_eq!(count(&folder), rows);
    }
    assert_eq!(query(&folder, "out/a.db", "SELECT count(*) FROM t WHERE rowid != id + 1"), json!([[0]]));
}

#[test]
fn without_fields_every_column_goes_in_by_name() {
    let folder = Folder::new();
    let topology = FROM_FILE.replace("fields.names", "#") + &OUTPUT.replace("fields", "#");
    folder.put("in.csv", "Top Ten,n\n\"a,b\",1\n").run(&format!("{topology}Clear = true")).status(0);
    folder.put("in.csv", "n,Top Ten\n2,c\n").run(&topology).status(0);
    assert_eq!(query(&folder, "out/a.db", r#"SELECT "Top Ten", n FROM t"#), json!([["a,b", "1"], ["c", "2"]]));
    folder.put("in.csv", "n,other\n2,c\n").run(&topology).status(1).says("no column named other");
}

#[test]
fn a_failed_batch_leaves_things_as_they_were() {
    let folder = Folder::new();
    let topology = format!("{FROM_FILE}{OUTPUT}Clear = true\n");
    let whole = gzip(records(0..100_000));
    let cut = &whole[..whole.len() - 100];
    folder.put("in.csv", cut).run(&topology).status(1);
    assert_eq!(folder.published("out"), [""; 0]);
    folder.put("in.csv", records(0..3)).run(&topology).status(0);
    folder.put("in.csv", cut).run(&topology).status(1);
    folder
        .put("in.csv", records(0..5))
        .run(&format!("{topology}PostRun = ['wrong']"))
        .status(1)
        .says("PostRun statement 1");
    assert_eq!(count(&folder), 3);
    assert_eq!(
        std::fs::read_dir(folder.path("out")).unwrap().flatten().filter(|entry| entry.path().is_file()).count(),
        1
    );
}

#[test]
fn statements_and_pragmas_apply_and_a_broken_constraint_is_a_reject() {
    let folder = Folder::new();
    let more = r#"
        Wal = true
        PageSize = 8192
        PreRun = ["CREATE TABLE t (id INTEGER PRIMARY KEY, word TEXT)"]
        PostRun = ["CREATE TABLE total AS SELECT sum(id) FROM t"]
    "#;
    folder.put("in.csv", "1,a\n1,b\nx,c\n2,d\n");
    folder
        .run(&format!("{FROM_FILE}{OUTPUT}{more}"))
        .status(3)
        .says("UNIQUE constraint failed: t.id")
        .says("total[w:2 r:4");
    assert_eq!(folder.published("out"), ["out/a.db"]);
    let facts = query(&folder, "out/a.db", "SELECT * FROM total, pragma_page_size, pragma_journal_mode");
    assert_eq!(facts, json!([[3, 8192, "wal"]]));
}

#[test]
fn each_shard_has_its_database() {
    let folder = Folder::new();
    let output = OUTPUT.replace("a.db", "{{ .ShardId }}{{.Field}}.db").replace("procs", "sharding = 'word'\nprocs");
    folder.put("in.csv", records(0..300).repeat(2)).run(&format!("{FROM_FILE}{output}")).status(0);
    assert_eq!(folder.published("out"), ["out/0000.db", "out/0001.db", "out/0002.db"]);
    let words = |path: &String| query(&folder, path, "SELECT count(DISTINCT word) FROM t")[0][0].as_u64().unwrap();
    let words: Vec<u64> = folder.published("out").iter().map(words).collect();
    assert!(words.iter().sum::<u64>() == 300 && !words.contains(&0), "{words:?}");
}

#[test]
fn a_daemon_commits_as_it_goes_and_a_crash_clears_nothing() {
    let folder = Folder::new();
    let topology = format!("{FROM_TCP}{OUTPUT}Wal = true\nClear = true");
    let program = folder.start(&topology);
    send(address_of(&program, "TCP"), records(0..10));
    eventually("the rows are committed", || count(&folder) == 10);
    program.signal(Signal::KILL);
    program.wait();

    let program = folder.start(&topology);
    send(address_of(&program, "TCP"), records(10..15));
    program.stop().status(0);
    assert_eq!(folder.published("out"), ["out/a.db"]);
    assert_eq!(count(&folder), 15);
}

#[test]
fn wrong_keys_are_all_shown() {
    let output = OUTPUT.replace("a.db", "{{.Shard}}.db").replace("\"id\", ", "\"word\", ");
    let ended = Folder::new().run(&format!("{FROM_FILE}{output}PageSize = 1000")).status(2);
    ended.says("ShardId").says("power of two").says("two columns would be named \"word\"");
}
