//! Tries one filter on a few rows, whose fields are `a`, `b`, `c` and so on.

use processor::Result;
use processor::components::builtin;
use processor::testing::{Applied, apply};

pub fn run<const N: usize>(name: &str, config: &str, rows: &[[impl AsRef<[u8]>; N]]) -> Result<Applied> {
    let filter = format!("[[filter]]\nname = '{name}'\n[filter.config]\n{config}");
    apply(&builtin(), &filter, &["a", "b", "c", "d"][..N], rows)
}

/// The rows that come out.
#[track_caller]
pub fn rows<const N: usize>(name: &str, config: &str, rows: &[[&str; N]]) -> Vec<Vec<String>> {
    run(name, config, rows).unwrap().rows
}

/// What a filter with `SrcField` and `DstField` makes of each value, and how many it clears.
#[track_caller]
pub fn convert(name: &str, config: &str, values: &[&str]) -> (Vec<String>, u64) {
    let rows: Vec<_> = values.iter().map(|&value| [value, "old"]).collect();
    let done = run(name, &format!("SrcField = 'a'\nDstField = 'b'\n{config}"), &rows).unwrap();
    (done.rows.into_iter().map(|mut row| row.remove(1)).collect(), done.stats.stages[0].cleared)
}

/// The error that a config gives.
#[track_caller]
pub fn fault(name: &str, config: &str) -> String {
    format!("{:#}", run(name, config, &[["1", "2", "3"]]).expect_err("the config was accepted"))
}
