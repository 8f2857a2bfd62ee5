//! One fuzz target for each parser, picked by `FUZZ_TARGET`. None may panic or hang.

#![no_main]

#[allow(dead_code)]
#[path = "../components/filter/time/mod.rs"]
mod time;

use std::io::Cursor;
use std::sync::LazyLock;

use processor::Loader;
use processor::config::Variables;
use processor::format::{CsvOptions, Table};
use serde_json::{Map, Value};

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap());
static LOADER: LazyLock<Loader> = LazyLock::new(|| {
    let mut variables = Variables::default();
    variables.set("A", "x\"'\n[upload]\nname = 'Local'\n${A}\\");
    Loader::new(&processor::components::builtin()).variables(variables)
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    let quoted = Value::from(&*text);
    match TARGET.as_str() {
        "csv" => csv(data),
        "json" => json(data),
        "layout" => layout(&text),
        "clause" => load(&format!("name = 'Nop'\n[[filter]]\nname = 'ClauseFilter'\nconfig.Clause = {quoted}")),
        "path" => load(&format!("name = 'FileWriter'\nfields = ['a']\nconfig.PathString = {quoted}")),
        "variables" => load(&format!("name = 'Nop'\n[[filter]]\nname = 'NotNull'\nconfig.Fields = [{text}]")),
        other => panic!("no target {other}"),
    }
});

fn table(name: &str, parts: &[&[u8]]) -> Option<Table> {
    Table::read(name, Cursor::new(parts.concat()), &CsvOptions::default()).ok()
}

/// Rows that are accepted under a plain header must be those of the `csv` crate.
fn csv(data: &[u8]) {
    table("in.csv", &[data]);
    let head = "a,b,c\n".to_owned() + &"1,2,3\n".repeat(30);
    let Some(table) = table("in.csv", &[head.as_bytes(), data]) else { return };
    // To that crate a CR ends a row wherever it stands.
    if data.iter().enumerate().any(|(at, &byte)| byte == b'\r' && data.get(at + 1) != Some(&b'\n')) {
        return;
    }
    let rows = csv::ReaderBuilder::new().flexible(true).from_reader(std::io::Read::chain(head.as_bytes(), data));
    let cells = |row: csv::Result<csv::ByteRecord>| row.unwrap().iter().map(Vec::from).collect();
    let filled = |rows: Vec<Vec<Vec<u8>>>| -> Vec<_> {
        let trimmed = |row: Vec<Vec<u8>>| Some(row[..=row.iter().rposition(|cell| !cell.is_empty())?].to_vec());
        rows.into_iter().filter_map(trimmed).collect()
    };
    assert_eq!(filled(table.rows), filled(rows.into_byte_records().map(cells).collect()));
}

/// A line must be accepted just if `serde_json` accepts it, and give the same string.
fn json(data: &[u8]) {
    table("in.jsonl", &[data]);
    let line = data.split(|&byte| byte == b'\n').next().unwrap();
    let head = "{\"a\":1}\n".repeat(70);
    match (table("in.jsonl", &[head.as_bytes(), line]), serde_json::from_slice::<Map<String, Value>>(line)) {
        (Some(table), Ok(ref object)) if let Some(Value::String(text)) = object.get("a") => {
            assert_eq!(table.rows[70][0], text.as_bytes())
        }
        (None, Ok(_)) => panic!("refused"),
        // That crate has limits which JSON lacks.
        (Some(table), Err(error)) if table.rows.len() > 70 => {
            assert!(
                ["out of range", "recursion limit"].iter().any(|limit| error.to_string().contains(limit)),
                "{error}"
            )
        }
        _ => {}
    }
}

/// The text is a layout, and after a newline a value. Whatever is read can be written.
fn layout(text: &str) {
    let (layout, value) = text.split_once('\n').unwrap_or((text, text));
    let layout = time::Layout::new(layout);
    if let Some(read) = layout.parse(value.as_bytes()) {
        assert!(layout.print(&read, &mut Vec::new()).is_some() || read.since_epoch().is_none());
        read.to_utc();
    }
}

fn load(from_output: &str) {
    let topology = format!("input = {{ name = 'List', config.Files = ['in.csv'] }}\n[output]\n{from_output}");
    if let Err(mistakes) = LOADER.parse("topology.toml", &topology) {
        assert!(!mistakes.to_string().contains("panicked"), "{mistakes}");
    }
}
