use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// Empties every column but the listed ones, which keep their places.
///
/// To leave the others out of a file, use `Columns` in `FileWriter`.
///
/// ```toml
/// Fields = ["id", "country"]
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The fields to keep, at least one.
    fields: Vec<String>,
}

#[derive(Clone)]
pub struct PartialClone {
    fields: Vec<Field>,
}

impl Filter for PartialClone {
    const NAME: &str = "PartialClone";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        if config.fields.is_empty() {
            setup.mistake("Fields", "list at least one field to keep");
        }
        Ok(PartialClone { fields: setup.fields(&config.fields) })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        record.keep_only(&self.fields);
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::rows;

    #[test]
    fn kept_fields_stay_in_place() {
        assert_eq!(rows("PartialClone", "Fields = ['c', 'a']", &[["1", "2", "3"]]), [["1", "", "3"]]);
    }
}
