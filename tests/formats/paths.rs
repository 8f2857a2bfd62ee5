//! `PathString`.

use serde_json::json;

use super::{copy, list, objects, writer};
use crate::program::{Folder, gzip};

#[test]
fn no_value_leaves_the_folder_or_shares_a_file() {
    let (long, longer) = ("é".repeat(300), "é".repeat(301));
    let named = [
        ("São Paulo & <Co>", "São Paulo & <Co>"),
        ("..", "%2E."),
        ("../../up", "%2E.%2F..%2Fup"),
        ("/root", "%2Froot"),
        ("%2Froot", "%252Froot"),
        ("a\\b\n\0", "a%5Cb%0A%00"),
        ("{{.UUID}}", "{{.UUID}}"),
        ("", "__HIVE_DEFAULT_PARTITION__"),
    ];
    let values = named.iter().map(|(value, _)| *value).chain(["__HIVE_DEFAULT_PARTITION__", &long, &longer]);
    let folder = Folder::new();
    folder.put("in.jsonl", values.map(|value| format!("{}\n", json!({"k": value}))).collect::<String>());
    folder.run(&copy("in.jsonl", "a/b/out/{{.k}}/{{.k}}.jsonl", "")).status(0);
    assert_eq!((folder.published("a").len(), folder.lines("a/b/out").len()), (11, 11));
    for (value, name) in named {
        assert_eq!(objects(&folder.text(&format!("a/b/out/{name}/{name}.jsonl"))), [json!({"k": value})]);
    }
}

#[test]
fn values_that_would_share_a_file_are_an_error() {
    let folder = Folder::new();
    folder.put("in.csv", "a,b\nx-y,z\nx,y-z\n");
    folder.run(&copy("in.csv", "out/{{.a}}-{{.b}}.csv", "")).status(1).says("would share the file");
    assert!(folder.published("out").is_empty());
}

#[test]
fn source_is_the_path_below_the_entry_without_extensions() {
    let folder = Folder::new();
    folder.put("in/a.csv.gz", gzip("n,m\n1,x\n")).put("in/2027/b 1.v2.jsonl", "{\"n\":2,\"m\":3}\n");
    for entry in ["in", "in/**/*"] {
        folder.run(&copy(entry, "out/{{.Source}}.tsv", "")).status(0);
        assert_eq!(folder.published("out"), ["out/2027/b 1.v2.tsv", "out/a.tsv"]);
        assert_eq!(folder.lines("out"), ["n\tm", "2\t3", "n\tm", "1\tx"]);
    }
    folder.run(&copy("in/a.csv.gz", "one/{{.Source}}.csv", "")).status(0);
    assert_eq!(folder.published("one"), ["one/a.csv"]);
    folder.put("in/a.csv", "n,m\n4,x\n").run(&copy("in", "out/{{.Source}}.csv", "")).status(1).says("would share");
}

#[test]
fn bakers_placeholders_are_filled() {
    let folder = Folder::new();
    let path = "out/{{.Year}}{{.Month}}{{.Day}}-{{.Hour}}{{.Minute}}{{.Second}}_{{.Field0}}_{{.Index}}_{{ .Rotation }}_{{.UUID}}";
    let output = writer(path, "").replace("[output.config]", "fields = ['b']\n[output.config]");
    folder.put("in.csv", "a,b\n1,x\n").run(&(list("in.csv") + &output)).status(0);
    let name = regex::Regex::new(r"^out/20\d{6}-\d{6}_x_0000_000000_[0-9a-f-]{36}$").unwrap();
    assert!(matches!(&folder.published("out")[..], [one] if name.is_match(one)));
}

#[test]
fn mistakes_in_a_path_say_how_to_write_it() {
    for (path, remedy) in [
        ("out/{{country}}.csv", "as in {{.country}}"),
        ("out/{{.country.csv", "as in {{.country}}"),
        ("out/{{.contry}}.csv", "did you mean \"country\"?"),
        ("out/{{.Field0}}.csv", "set fields"),
        ("out/", "add a file name"),
        ("out/..", "add a file name"),
        ("s3://bucket/a.csv", "[upload]"),
    ] {
        Folder::new().run(&format!("fields.names = ['country']\n{}", copy("in.csv", path, ""))).status(2).says(remedy);
    }
}

fn arbitrary(random: &mut fastrand::Rng, pieces: &[&str]) -> String {
    (0..random.usize(..8)).map(|_| *random.choice(pieces).unwrap()).collect()
}

#[test]
fn the_text_around_placeholders_stays_as_it_is() {
    let mut random = fastrand::Rng::with_seed(8);
    let pieces = ["{@", "}", "}}", "\\", "{-", "-}", "{#", "#}", " ", "*", "[", "%", "é", "&", "'", "\"", "\n", "."];
    let around: Vec<_> =
        (0..100).map(|n| (n, arbitrary(&mut random, &pieces), arbitrary(&mut random, &pieces))).collect();
    let names = |middle: &'static str| {
        around.iter().map(move |(n, before, after)| format!("out/{n:03}{before}{middle}{after}"))
    };
    let folder = Folder::new();
    let outputs: String = names("{{.a}}").map(|path| writer(&path, "")).collect();
    folder.put("in.csv", "a,b\n{v0},2\n").run(&(list("in.csv") + &outputs)).status(0);
    assert_eq!(folder.published("out"), names("{v0}").collect::<Vec<_>>());
}

#[test]
fn any_text_is_a_path_or_a_mistake_with_its_line() {
    let mut random = fastrand::Rng::with_seed(9);
    let pieces = ["{{", "}}", "{", "}", ".", "a", "Source", "{{.a}}", "/", " ", "\\", "é", "|", "-", ".gz", ".parquet"];
    let outputs: String = (0..500).map(|_| writer(&arbitrary(&mut random, &pieces), "")).collect();
    let ended = Folder::new().run(&format!("fields.names = ['a']\n{}{outputs}", list("in.csv"))).status(2);
    assert!(ended.stderr.matches("topology.toml:").count() > 20 && !ended.stderr.contains("panic"), "{}", ended.stderr);
}
