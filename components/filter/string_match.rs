use processor::{Field, Filter, Record, Result, Setup, Sieve, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use super::value_set::ValueSet;

/// Drops the records in which a field is exactly one of some strings.
///
/// ```toml
/// Field = "agent"
/// Strings = ["crawler", "monitor"]
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field to test.
    field: String,
    /// The strings, at least one. `""` matches an empty field.
    strings: Vec<String>,
    /// Keep only the records that match instead.
    #[serde(default)]
    invert_match: bool,
}

#[derive(Clone)]
pub struct StringMatch {
    field: Field,
    strings: ValueSet,
    invert: bool,
}

impl StringMatch {
    #[inline]
    fn keeps(&self, value: &[u8]) -> bool {
        self.strings.contains(value) == self.invert
    }
}

impl Filter for StringMatch {
    const NAME: &str = "StringMatch";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        if config.strings.is_empty() {
            setup.mistake("Strings", "list at least one string");
        }
        let strings = config.strings.iter().collect();
        let filter = StringMatch { field: setup.field(&config.field), strings, invert: config.invert_match };
        let copy = filter.clone();
        setup.sieve(Sieve::new(filter.field, move |value| copy.keeps(value)));
        Ok(filter)
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        Verdict::keep_if(self.keeps(record.get(self.field)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::rows;

    #[test]
    fn drops_matches_unless_inverted() {
        let (config, input) = ("Field = 'b'\nStrings = ['bot', '']", [["1", "bot"], ["2", "Bot"], ["3", ""]]);
        assert_eq!(rows("StringMatch", config, &input), [input[1]]);
        assert_eq!(rows("StringMatch", &format!("{config}\nInvertMatch = true"), &input), [input[0], input[2]]);
    }
}
