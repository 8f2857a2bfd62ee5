//! JSON lines and plain lines.

use serde_json::json;

use super::{REJECTS, copy, list, objects, rejects, writer};
use crate::program::{Folder, gzip};

#[test]
fn untouched_keys_keep_their_values_and_types() {
    let folder = Folder::new();
    folder.put("in.jsonl", "{\"n\": 1.50, \"name\": \"Ann\", \"tags\": [1, {\"a\": null}]}\n{\"late\": true}\n");
    let set = "[[filter]]\nname = 'Set'\nconfig.Values = ['upper(name) AS name', 'n * 2 AS twice']\n";
    folder.run(&(copy("in.jsonl", "out.jsonl", "") + set)).status(0);
    assert_eq!(
        folder.text("out.jsonl"),
        "{\"n\":1.50,\"name\":\"ANN\",\"tags\":[1, {\"a\": null}],\"twice\":\"3.00\"}\n\
         {\"late\":true,\"name\":\"\",\"twice\":\"\"}\n"
    );
}

#[test]
fn csv_takes_the_keys_of_the_first_record_unless_columns_are_named() {
    let folder = Folder::new();
    folder.put("in.ndjson", "{\"a\":\"\\u00e9\\n\",\"b\":[1]}\n{\"b\":null}\n{\"a\":1,\"c\":2}\n");
    folder.run(&(copy("in.ndjson", "out.csv", "") + REJECTS)).status(0);
    assert_eq!(folder.text("out.csv"), "a,b\n\"é\n\",[1]\n,\n");
    rejects(&folder, &[(3, "Columns")]);
    folder.run(&copy("in.ndjson", "out.csv", "Columns = ['c', 'b']")).status(0);
    assert_eq!(folder.text("out.csv"), "c,b\n,[1]\n,\n2,\n");
}

#[test]
fn a_bad_line_is_a_reject_and_costs_no_other() {
    let folder = Folder::new();
    let long = format!("{{\"a\":\"{}\"}}\n", "x".repeat(600_000));
    folder.put(
        "in.jsonl",
        [b"{\"a\":1}\n\n{\"a\":\"cut\n[2]\n{\"a\":\"\xe9\"}\n", long.as_bytes(), b"{\"a\":2}"].concat(),
    );
    folder.run(&format!("general.max_record_size = '1KiB'\n{}{REJECTS}", copy("in.jsonl", "out.csv", ""))).status(3);
    assert_eq!(folder.text("out.csv"), "a\n1\n2\n");
    // The line that is not UTF-8 cannot be shown in JSON either, so it is in the state folder.
    rejects(&folder, &[(3, "ends inside"), (4, "not a JSON object"), (6, "max_record_size")]);
}

#[test]
fn files_as_people_save_them_give_the_same_records() {
    let clean = "{\"a\":\"é\"}\n{\"a\":\"2\"}\n";
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let spaced = format!("\n \n{}", clean.replace('{', " { ").replace('\n', " \n\n"));
    let texts = [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), clean.trim_end().into(), spaced];
    for content in texts.map(String::into_bytes).into_iter().chain([utf16, gzip(clean)]) {
        let folder = Folder::new();
        folder.put("in.JSONL", &content).run(&copy("in.JSONL", "out.csv", "")).status(0);
        assert_eq!(folder.text("out.csv"), "a\né\n2\n", "{}", content.escape_ascii());
    }
}

#[test]
fn json_of_another_shape_is_an_error_that_says_what_to_do() {
    for (name, content, remedy) in [
        ("in.json", "[{\"a\":1},{\"a\":2}]", "jq -c '.[]'"),
        ("in.json", "[\n  {\"a\": 1}\n]\n", "jq -c '.[]'"),
        ("in.json", "{\n  \"a\": 1\n}\n", "pretty-printed"),
        ("in.log", "{\"a\":1,\"b\":2}\n", "jsonl"),
    ] {
        Folder::new().put(name, content).run(&copy(name, "out.csv", "")).status(1).says(remedy);
    }
}

#[test]
fn any_text_survives_the_way_from_json_to_csv_and_back() {
    let mut random = fastrand::Rng::with_seed(5);
    let pieces = ["a", "word ", "\"", "\\", "\n", "\r\n", "\t", "\u{1}", ",", "é", "😀", "}", "null"];
    let mut text = || (0..random.usize(..12)).map(|_| random.choice(pieces).unwrap()).collect::<String>();
    let records: Vec<_> = (0..12_000).map(|n| json!({"n": n.to_string(), "left": text(), "a \"b\"": text()})).collect();
    let folder = Folder::new();
    folder.put("in.jsonl", records.iter().map(|record| format!("{record}\n")).collect::<String>());
    folder.run(&copy("in.jsonl", "middle.csv.zst", "")).status(0);
    folder.run(&copy("middle.csv.zst", "out.jsonl.gz", "")).status(0);
    assert!(objects(&folder.text("out.jsonl.gz")) == records);
}

#[test]
fn json_gives_every_column_a_key_of_its_own_and_needs_utf8() {
    let folder = Folder::new();
    folder.put("in.csv", b"a,,a\n1,2,3\ncaf\xe9,,\n");
    let topology = format!("csv.header = true\n{}", copy("in.csv", "out.jsonl", ""));
    folder.run(&topology).status(3).says("[csv] encoding");
    assert_eq!(folder.text("out.jsonl"), "{\"a\":\"1\",\"column_2\":\"2\",\"a_2\":\"3\"}\n");
    folder.run(&format!("csv.encoding = 'windows-1252'\n{topology}")).status(0);
    assert_eq!(objects(&folder.text("out.jsonl"))[1]["a"], "café");
}

#[test]
fn each_line_is_one_value() {
    let folder = Folder::new();
    folder.put("in.txt", "say \"a,b\r\n\n  c");
    folder.run(&format!("{}format = 'lines'\n{}", list("in.txt"), writer("out.jsonl", ""))).status(0);
    assert_eq!(objects(&folder.text("out.jsonl")), [json!({"line": "say \"a,b"}), json!({"line": "  c"})]);
}
