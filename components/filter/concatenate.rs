use processor::config::Character;
use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// Joins the values of fields, empty ones included, into one.
///
/// ```toml
/// Fields = ["country", "city"]
/// Target = "place"
/// Separator = "/"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The fields to join, in order.
    #[serde(default)]
    fields: Vec<String>,
    /// The field to write.
    target: String,
    /// What goes between two values.
    separator: Option<Character>,
}

#[derive(Clone)]
pub struct Concatenate {
    fields: Vec<Field>,
    target: Field,
    separator: Option<u8>,
}

impl Filter for Concatenate {
    const NAME: &str = "Concatenate";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        Ok(Concatenate {
            fields: setup.fields(&config.fields),
            target: setup.target(&config.target),
            separator: config.separator.map(|Character(byte)| byte),
        })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        record.set_with(self.target, |record, joined| {
            for (index, &field) in self.fields.iter().enumerate() {
                joined.extend(self.separator.filter(|_| index > 0));
                joined.extend_from_slice(record.get(field));
            }
        });
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::rows;

    #[test]
    fn joins_into_one_of_its_own_fields() {
        let config = "Fields = ['c', 'b', 'a']\nTarget = 'a'\nSeparator = '-'";
        assert_eq!(rows("Concatenate", config, &[["1", "", "3"]]), [["3--1", "", "3"]]);
    }
}
