//! Regular expressions in Go's RE2 syntax.

use std::ops::Deref;

use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

/// A regular expression in Go's RE2 syntax, searched unanchored.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Pattern(Regex);

impl Pattern {
    /// Compiles a pattern. The error says what is wrong with it.
    pub fn new(text: &str) -> Result<Pattern, String> {
        Regex::new(text).map(Pattern).map_err(|error| error.to_string())
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Pattern, String> {
        Pattern::new(&text)
    }
}

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.0
    }
}
