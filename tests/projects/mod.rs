//! Builds, history, pictures, trials and scaffolding.

mod build;
mod crashes;
mod history;
mod hooks;
mod pictures;
#[cfg(feature = "aws")]
mod s3;
mod scaffold;
mod trials;
mod watch;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::program::{Ended, Folder};

const TOTALS: &str = "[[filter]]\nname = 'Aggregate'\n\
                      config = { By = ['who'], Values = ['sum(amount) AS total'], OrderBy = ['who'] }\n";

fn above(threshold: impl std::fmt::Display) -> String {
    format!("[[filter]]\nname = 'Where'\nconfig.Expr = 'amount > {threshold}'\n")
}

/// `more` is further sections.
fn topology(input: &str, output: &str, more: &str) -> String {
    format!(
        "[input]\nname = 'List'\nconfig.Files = ['{input}']\n\
         [output]\nname = 'FileWriter'\nconfig.PathString = '{output}'\n{more}"
    )
}

/// Two stages, named so that their alphabetical order is the wrong one.
fn project() -> Folder {
    let folder = Folder::new();
    folder.put("z-clean.toml", topology("in/*", "clean/{{.who}}/{{.Source}}.csv", &above(0)));
    folder.put("a-totals.toml", topology("clean/**/*.csv", "out/totals.csv", TOTALS));
    folder
}

trait Project {
    /// Writes a source whose rows are given with spaces between them.
    fn source(&self, name: &str, rows: &str) -> &Self;
    fn remove(&self, name: &str) -> &Self;
    fn build(&self, flags: &[&str]) -> Ended;
    fn json(&self, args: &[&str]) -> Value;
    /// The rows of the totals, with spaces between them.
    fn totals(&self) -> String;
    /// Every published file below a folder, with its text.
    fn files(&self, folder: &str) -> BTreeMap<String, String>;
}

impl Project for Folder {
    fn source(&self, name: &str, rows: &str) -> &Folder {
        self.put(name, format!("who,amount\n{}\n", rows.replace(' ', "\n")))
    }

    fn remove(&self, name: &str) -> &Folder {
        let path = self.path(name);
        if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }.unwrap();
        self
    }

    fn build(&self, flags: &[&str]) -> Ended {
        self.call(&[&["build"], flags].concat())
    }

    #[track_caller]
    fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.call(&[args, &["--json"]].concat()).status(0).stdout).unwrap()
    }

    fn totals(&self) -> String {
        let text = std::fs::read_to_string(self.path("out/totals.csv")).unwrap_or_default();
        text.lines().skip(1).collect::<Vec<_>>().join(" ")
    }

    fn files(&self, folder: &str) -> BTreeMap<String, String> {
        self.published(folder).into_iter().map(|name| (name.clone(), self.text(&name))).collect()
    }
}
