//! Where files come from and where they go: disk, HTTP and S3.

mod follow;
mod http;
mod list;
mod local;
#[cfg(feature = "aws")]
mod s3_input;
#[cfg(feature = "aws")]
mod s3_upload;

use std::ops::Range;

/// Copies records of two fields, with `config` for List, into files named by `path`.
fn copy(config: &str, path: &str) -> String {
    format!(
        "[fields]\nnames = ['n', 'text']\n\
         [input]\nname = 'List'\n[input.config]\n{config}\n\
         [output]\nname = 'FileWriter'\nprocs = 1\n[output.config]\nPathString = '{path}'\n"
    )
}

/// The same into `out/all.csv`, one source after the other.
fn concatenate(config: &str) -> String {
    format!("[filterchain]\nprocs = 1\n{}", copy(config, "out/all.csv"))
}

/// Records whose first field counts.
fn rows(numbers: Range<usize>) -> String {
    numbers.map(|n| format!("{n},some text\n")).collect()
}

/// The same with a kilobyte of text each.
#[cfg(feature = "aws")]
fn wide_rows(numbers: Range<usize>) -> String {
    let text = "x".repeat(1000);
    numbers.map(|n| format!("{n},{text}\n")).collect()
}

/// Asserts that lines hold these numbers, each once.
#[track_caller]
fn assert_once(lines: &[String], numbers: Range<usize>) {
    let mut found: Vec<usize> = lines.iter().map(|line| line.split(',').next().unwrap().parse().unwrap()).collect();
    found.sort_unstable();
    let wrong = found.iter().zip(numbers.clone()).find(|(found, wanted)| *found != wanted);
    assert_eq!((found.len(), wrong), (numbers.len(), None));
}
