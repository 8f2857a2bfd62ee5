//! A Markdown page, and the way in which its code blocks are run.
//!
//! In a `console` block, a line that starts with `$ ` is a command and the lines below are what it
//! prints. `...` stands for any text within a line, or on its own for any lines. A command must
//! succeed unless the next one is `echo $?`. A `toml` block that starts with `# NAME.toml` is saved
//! under that name first. `sh` blocks are not run.

use std::fs;

use regex::Regex;

use super::{checkout, example, repository};
use crate::program::{Folder, Running};

pub struct Page {
    pub name: String,
    pub text: String,
}

pub struct Block {
    /// As in `README.md:12`.
    pub place: String,
    pub language: String,
    pub code: String,
}

impl Block {
    /// The name in a first line such as `# job.toml`.
    pub fn file_name(&self) -> Option<&str> {
        let name = self.code.lines().next()?.strip_prefix("# ")?;
        (self.language == "toml" && name.ends_with(".toml") && !name.contains(' ')).then_some(name)
    }
}

impl Page {
    pub fn read(name: &str) -> Page {
        Page { name: name.into(), text: fs::read_to_string(repository().join(name)).unwrap() }
    }

    pub fn blocks(&self) -> Vec<Block> {
        let fenced = Regex::new(r"(?ms)^```(\w*)\n(.*?)^```$").unwrap();
        let block = |found: regex::Captures| Block {
            place: format!("{}:{}", self.name, self.text[..found.get_match().start()].lines().count() + 1),
            language: found[1].into(),
            code: found[2].into(),
        };
        fenced.captures_iter(&self.text).map(block).collect()
    }

    /// Runs the page's commands in order, in one folder, and compares what they print.
    pub fn run(&self) {
        let (folder, mut faults, mut commands) = (checkout(), Vec::new(), 0);
        for block in self.blocks() {
            if let Some(name) = block.file_name() {
                folder.put(name, &block.code);
            }
            if block.language == "console" {
                let session = format!("\n{}", block.code.trim_end());
                let steps: Vec<_> =
                    session.split("\n$ ").skip(1).map(|step| step.split_once('\n').unwrap_or((step, ""))).collect();
                commands += steps.len();
                faults.extend(play(&folder, &steps).into_iter().map(|fault| format!("{}: {fault}", block.place)));
            }
        }
        assert!(commands > 0, "{} has no commands", self.name);
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}

/// Runs commands, each with the text that it should print, and returns what went otherwise.
fn play(folder: &Folder, steps: &[(&str, &str)]) -> Vec<String> {
    let cargo = Regex::new(r"cargo run -q --example (\S+) --").unwrap();
    let (mut faults, mut status) = (Vec::new(), 0);
    for (index, (command, expected)) in steps.iter().enumerate() {
        let direct =
            cargo.replace_all(command, |found: &regex::Captures| format!("'{}'", example(&found[1]).display()));
        let script = format!("exec 2>&1; (exit {status}); {direct}");
        let ended = Running::spawn(folder.command_of("sh").env("LC_ALL", "C").args(["-c", &script])).wait();
        status = ended.code.unwrap();
        let status_is_shown = steps.get(index + 1).is_some_and(|(next, _)| *next == "echo $?");
        if !fits(&ended.stdout, expected) || status != 0 && !status_is_shown {
            faults.push(format!("`{command}` ended with {status} and printed:\n{}", ended.stdout));
        }
    }
    faults
}

fn fits(printed: &str, expected: &str) -> bool {
    let line = |line: &str| match line {
        "..." => "(?:.*\n)*".to_owned(),
        _ => line.split("...").map(regex::escape).collect::<Vec<_>>().join(".*") + " *\n",
    };
    Regex::new(&format!(r"\A{}\z", expected.lines().map(line).collect::<String>())).unwrap().is_match(printed)
}

#[test]
fn only_dots_stand_for_other_text() {
    assert!(fits("a\nb\nc 1 d\n", "...\nc ... d"));
    assert!(fits("", ""));
    assert!(!fits("a\nb\n", "a"));
    assert!(!fits("a\nb\n", "a...b"));
    assert!(!fits("abc\n", "a.c"));
}
