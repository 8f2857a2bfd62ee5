use processor::config::Pattern;
use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// Keeps the records in which every listed field matches its regular expression.
///
/// ```toml
/// Fields = ["url", "status"]
/// Regexs = ['^https://', '^2\d\d$']
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The fields to test.
    #[serde(default)]
    fields: Vec<String>,
    /// One regular expression for each field.
    #[serde(default)]
    regexs: Vec<Pattern>,
    /// Keep the records in which no field matches instead.
    #[serde(default)]
    invert_match: bool,
}

#[derive(Clone)]
pub struct RegexMatch {
    tests: Vec<(Field, Pattern)>,
    invert: bool,
}

impl Filter for RegexMatch {
    const NAME: &str = "RegexMatch";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let (fields, patterns) = (config.fields.len(), config.regexs.len());
        if fields != patterns {
            setup.mistake("Regexs", format!("it has {patterns} and Fields has {fields}; give one for each field"));
        }
        let tests = setup.fields(&config.fields).into_iter().zip(config.regexs).collect();
        Ok(RegexMatch { tests, invert: config.invert_match })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        Verdict::keep_if(self.tests.iter().all(|(field, pattern)| pattern.is_match(record.get(*field)) != self.invert))
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::{fault, rows};

    #[test]
    fn wants_all_to_match_or_none() {
        let (config, input) = ("Fields = ['a', 'b']\nRegexs = ['x', 'y']", [["x", "y"], ["x", "-"], ["-", "-"]]);
        assert_eq!(rows("RegexMatch", config, &input), [["x", "y"]]);
        assert_eq!(rows("RegexMatch", &format!("{config}\nInvertMatch = true"), &input), [["-", "-"]]);
        assert!(fault("RegexMatch", "Fields = ['a']").contains("one for each field"));
    }
}
