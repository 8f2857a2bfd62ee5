//! What is wrong with a topology, and what was probably meant.

use std::fmt;

/// One fault in a topology.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    /// Its line, from 1, or 0 if it has none.
    pub line: u32,
    /// The fault and its remedy.
    pub message: String,
}

/// Every fault in one topology, shown a line each as `file:line: message`.
#[derive(Clone, Debug)]
pub struct Mistakes {
    file: String,
    all: Vec<Mistake>,
}

impl Mistakes {
    pub(crate) fn new(file: &str) -> Mistakes {
        Mistakes { file: file.into(), all: Vec::new() }
    }

    pub(crate) fn one(file: &str, message: impl fmt::Display) -> Mistakes {
        let mut mistakes = Mistakes::new(file);
        mistakes.add(0, message);
        mistakes
    }

    /// The faults, in the order of their lines.
    pub fn all(&self) -> &[Mistake] {
        &self.all
    }

    pub(crate) fn add(&mut self, line: u32, message: impl fmt::Display) {
        let mistake = Mistake { line, message: message.to_string() };
        if !self.all.contains(&mistake) {
            self.all.insert(self.all.partition_point(|other| other.line <= line), mistake);
        }
    }

    pub(crate) fn place(&self, line: u32) -> String {
        if line == 0 { self.file.clone() } else { format!("{}:{line}", self.file) }
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lines: Vec<_> = self.all.iter().map(|one| format!("{}: {}", self.place(one.line), one.message)).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Mistakes {}

/// The remedy for a wrong name: the nearest choice if one is near, or else the choices.
pub fn suggest(word: &str, choices: &[impl AsRef<str>]) -> String {
    suggest_or(word, choices, "")
}

/// [`suggest`], with a further remedy, unless it is empty, after a list of choices.
pub(crate) fn suggest_or(word: &str, choices: &[impl AsRef<str>], remedy: &str) -> String {
    const SHOWN: usize = 40;
    let word = word.chars().take(100).collect::<String>().to_lowercase();
    let length = word.chars().count();
    let distance = |choice: &str| strsim::osa_distance(&word, &choice.to_lowercase());
    let choices: Vec<&str> = choices.iter().map(AsRef::as_ref).collect();
    let or = if remedy.is_empty() { String::new() } else { format!("; {remedy}") };
    match choices.iter().min_by_key(|choice| distance(choice)) {
        None => "there are none".into(),
        Some(near) if distance(near) <= length / 3 || distance(near) <= 1 && length > 1 => {
            format!("did you mean {near:?}?")
        }
        Some(_) if choices.len() > SHOWN => format!("the choices begin {}{or}", choices[..SHOWN].join(", ")),
        Some(_) => format!("the choices are {}{or}", choices.join(", ")),
    }
}
