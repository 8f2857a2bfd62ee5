//! JSON lines, lines and Parquet in and out, and the files that `FileWriter` makes.

mod columns;
mod files;
mod json;
#[cfg(feature = "parquet")]
mod parquet_columns;
#[cfg(feature = "parquet")]
mod parquet_files;
#[cfg(feature = "parquet")]
mod parquet_input;
#[cfg(feature = "parquet")]
mod parquet_output;
#[cfg(all(feature = "aws", feature = "parquet"))]
mod parquet_remote;
#[cfg(feature = "parquet")]
mod parquet_sieves;
mod paths;

use serde_json::Value;

use crate::program::Folder;

/// An input, to which more of its config may be added.
fn list(entry: &str) -> String {
    format!("[input]\nname = 'List'\nconfig.Files = ['{entry}']\n")
}

/// An output. `config` is further lines of its config.
fn writer(path: &str, config: &str) -> String {
    format!("[[output]]\nname = 'FileWriter'\n[output.config]\nPathString = {}\n{config}\n", Value::from(path))
}

fn copy(entry: &str, path: &str, config: &str) -> String {
    list(entry) + &writer(path, config)
}

/// The output whose records [`rejects`] gives.
const REJECTS: &str = "[[output]]\nname = 'FileWriter'\nfrom = 'rejects'\nconfig.PathString = 'rejects.jsonl'\n";

fn objects(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Asserts that just these lines were rejected, each with these words in its reason.
#[track_caller]
fn rejects(folder: &Folder, expected: &[(u32, &str)]) {
    let found = objects(&folder.text("rejects.jsonl"));
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (reject, (line, words)) in found.iter().zip(expected) {
        assert!(reject["line"] == *line.to_string() && reject["reason"].as_str().unwrap().contains(words), "{reject}");
    }
}

/// CSV whose `n` counts and whose `key` takes `keys` values in turn.
fn numbered(rows: usize, keys: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let rows = (0..rows).map(|n| format!("{n},k{},{:032x}\n", n % keys, random.u128(..)));
    "n,key,noise\n".to_owned() + &rows.collect::<String>()
}

/// The first column of CSV, without its header.
fn numbers(text: &str) -> Vec<usize> {
    text.lines().skip(1).map(|line| line.split(',').next().unwrap().parse().unwrap()).collect()
}

/// Runs a function of `peers.py`, which has DuckDB and Polars, in the folder.
#[cfg(feature = "parquet")]
fn peers(folder: &Folder, function: &str) {
    let mut python = folder.command_of(crate::servers::python(&["duckdb==2.0.1", "polars==2.2.0"]));
    crate::program::Running::spawn(python.args(["-c", include_str!("peers.py"), function])).wait().status(0);
}
