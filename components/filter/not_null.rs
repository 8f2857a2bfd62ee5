use processor::{Field, Filter, Record, Result, Setup, Sieve, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// Drops records in which any of some fields is empty.
///
/// A space, or the word `null`, is not empty.
///
/// ```toml
/// Fields = ["country"]
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The fields that must have a value.
    fields: Vec<String>,
}

#[derive(Clone)]
pub struct NotNull {
    fields: Vec<Field>,
}

impl Filter for NotNull {
    const NAME: &str = "NotNull";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let fields = setup.fields(&config.fields);
        fields.iter().for_each(|&field| setup.sieve(Sieve::new(field, |value| !value.is_empty())));
        Ok(NotNull { fields })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        Verdict::keep_if(self.fields.iter().all(|&field| !record.get(field).is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use processor::components::builtin;
    use processor::testing::apply;

    #[test]
    fn drops_only_empty_values() {
        let filter = "[[filter]]\nname = 'NotNull'\nconfig.Fields = ['b']";
        let done = apply(&builtin(), filter, &["a", "b"], &[["1", ""], ["2", " "], ["", "null"]]).unwrap();
        assert_eq!(done.rows, [["2", " "], ["", "null"]]);
    }
}
