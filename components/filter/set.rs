use processor::config::Sql;
use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::components::expression::{Expression, Row, compile, reported, syntax};

/// Adds or replaces fields with the values of SQL expressions.
///
/// They are set in order, so each sees the earlier ones, as fields. NULL is written as an empty
/// field. docs/expressions.md describes the language.
///
/// ```toml
/// Values = ["lower(email) AS user", "ts::timestamp::date AS day"]
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The expressions, each followed by `AS` and the field to write.
    values: Vec<Sql>,
}

#[derive(Clone)]
pub struct Set {
    values: Vec<(Expression, Field)>,
    mark: u8,
}

impl Filter for Set {
    const NAME: &str = "Set";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let values = config.values.iter().filter_map(|sql| {
            reported(setup, "Values", sql, |setup, sql| {
                let (term, name) = syntax::parse_named(sql)?;
                // The field is added even after a mistake, or every later use of it would be another.
                let (value, field) = (compile(&term, setup), setup.add_field(&name));
                Ok((value?, field))
            })
        });
        Ok(Set { values: values.collect(), mark: setup.csv().decimal })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        for (value, field) in &mut self.values {
            if let Some(source) = value.field() {
                record.copy(source, *field);
                continue;
            }
            let written = record.set_with(*field, |record, out| {
                value.evaluate(&Row::Record(record)).map(|value| value.write(self.mark, out))
            });
            if let Err(reason) = written {
                return Verdict::Reject(reason);
            }
        }
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use processor::components::builtin;
    use processor::testing::apply;

    #[test]
    fn each_value_sees_the_earlier_ones() {
        let filter = "[[filter]]\nname = 'Set'\nconfig.Values = ['a AS old', 'a * 2 AS a', 'a + old AS sum']";
        let done = apply(&builtin(), filter, &["a", "b"], &[["1.50", "x"], ["", "y"]]).unwrap();
        assert_eq!(done.titles, ["a", "b", "old", "sum"]);
        assert_eq!(done.rows, [["3.00", "x", "1.50", "4.50"], ["", "y", "", ""]]);
    }
}
