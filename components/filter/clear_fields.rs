use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// Empties fields.
///
/// ```toml
/// Fields = ["ip", "email"]
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The fields to empty.
    fields: Vec<String>,
}

#[derive(Clone)]
pub struct ClearFields {
    fields: Vec<Field>,
}

impl Filter for ClearFields {
    const NAME: &str = "ClearFields";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        // A misspelt name must be an error: adding it as an empty column would let the real one through.
        setup.fields(&config.fields);
        Ok(ClearFields { fields: config.fields.iter().map(|name| setup.add_field(name)).collect() })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        self.fields.iter().for_each(|&field| record.clear(field));
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::{fault, rows};

    #[test]
    fn empties_the_listed_fields() {
        assert_eq!(rows("ClearFields", "Fields = ['a', 'c']", &[["1", "2", "3"]]), [["", "2", ""]]);
        assert!(fault("ClearFields", "Fields = ['absent']").contains("absent"));
    }
}
