use std::collections::HashSet;

use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// Copies fields to other fields, then writes constants.
///
/// ```toml
/// CopyFields = ["country", "market"]
/// ReplaceFields = ["web", "channel"]
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// Pairs: the field to read, then the field to write. Each copy sees the earlier ones.
    #[serde(default)]
    copy_fields: Vec<String>,
    /// Pairs: a value, then the field to write it to.
    #[serde(default)]
    replace_fields: Vec<String>,
}

#[derive(Clone)]
pub struct ReplaceFields {
    copies: Vec<(Field, Field)>,
    constants: Vec<(String, Field)>,
}

impl Filter for ReplaceFields {
    const NAME: &str = "ReplaceFields";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let mut written = HashSet::new();
        let [copies, constants] =
            [("CopyFields", &config.copy_fields), ("ReplaceFields", &config.replace_fields)].map(|(key, list)| {
                let (pairs, rest) = list.as_chunks::<2>();
                if !rest.is_empty() {
                    setup.mistake(key, "its length is odd; it takes pairs, each ending with the field to write");
                }
                for [_, to] in pairs.iter().filter(|[_, to]| !written.insert(to)) {
                    setup.mistake(key, format!("{to:?} is written twice"));
                }
                pairs
            });
        anyhow::ensure!(config.copy_fields.len() + config.replace_fields.len() > 0, "set CopyFields or ReplaceFields");
        for [from, _] in copies.iter().filter(|[from, to]| from == to) {
            setup.mistake("CopyFields", format!("{from:?} is copied onto itself"));
        }
        Ok(ReplaceFields {
            copies: copies.iter().map(|[from, to]| (setup.field(from), setup.target(to))).collect(),
            constants: constants.iter().map(|[value, to]| (value.clone(), setup.target(to))).collect(),
        })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        self.copies.iter().for_each(|&(from, to)| record.copy(from, to));
        self.constants.iter().for_each(|(value, to)| record.set(*to, value.as_bytes()));
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::{fault, rows};

    #[test]
    fn copies_in_order_before_the_constants() {
        let config = "ReplaceFields = ['new', 'a']\nCopyFields = ['a', 'b', 'b', 'c']";
        assert_eq!(rows("ReplaceFields", config, &[["1", "2", "3"]]), [["new", "1", "1"]]);
    }

    #[test]
    fn refuses_lists_that_make_no_sense() {
        for (config, message) in [
            ("", "set CopyFields"),
            ("CopyFields = ['a']", "odd"),
            ("CopyFields = ['a', 'a']", "onto itself"),
            ("CopyFields = ['a', 'b']\nReplaceFields = ['x', 'b']", "twice"),
        ] {
            assert!(fault("ReplaceFields", config).contains(message), "{config}");
        }
    }
}
