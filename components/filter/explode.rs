use processor::config::Sql;
use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::components::expression::{Expression, Row, Type, Value, compile_as, list, reported, syntax};

/// Makes a copy of the record for each item of a list.
///
/// The list comes from `string_split`, `regexp_extract_all` or `regexp_split_to_array`, or is text
/// that holds a JSON array. A record whose list is empty or NULL is dropped.
///
/// ```toml
/// Value = "regexp_extract_all(lower(line), '[a-z]+') AS word"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The list, followed by `AS` and the field that gets each item.
    value: Sql,
}

#[derive(Clone)]
pub struct Explode {
    list: Expression,
    field: Field,
    /// A copy of the list, which would otherwise borrow the record while it is copied.
    items: Vec<u8>,
}

impl Filter for Explode {
    const NAME: &str = "Explode";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let mut name = String::new();
        let list = reported(setup, "Value", &config.value, |setup, sql| {
            let term;
            (term, name) = syntax::parse_named(sql)?;
            compile_as(&term, setup, |_| Type::List)
        });
        Ok(Explode { list: list.unwrap_or_default(), field: setup.add_field(&name), items: Vec::new() })
    }

    fn process(&mut self, record: &mut Record) -> Verdict {
        match self.list.evaluate(&Row::Record(record.read())) {
            Ok(Value::List(items)) if !items.is_empty() => items.clone_into(&mut self.items),
            Ok(_) => return Verdict::Drop,
            Err(reason) => return Verdict::Reject(reason),
        }
        for item in list::items(&self.items) {
            record.emit(|copy| {
                copy.set(self.field, item);
                Verdict::Keep
            });
        }
        Verdict::Absorb
    }
}

#[cfg(test)]
mod tests {
    use processor::components::builtin;
    use processor::testing::apply;

    #[test]
    fn splits_text() {
        let filter = "[[filter]]\nname = 'Explode'\nconfig.Value = \"string_split(tags, ';') AS tags\"";
        let done = apply(&builtin(), filter, &["id", "tags"], &[["1", "a;;b"], ["2", ""], ["3", "c"]]).unwrap();
        assert_eq!(done.rows, [["1", "a"], ["1", ""], ["1", "b"], ["3", "c"]]);
    }

    #[test]
    fn reads_json_arrays() {
        let filter = "[[filter]]\nname = 'Explode'\nconfig.Value = 'items'";
        let rows = [["1", r#"["a\"b", 1.50, null, {"k": []}]"#], ["2", "[]"], ["3", "{}"], ["4", "[1,"]];
        let done = apply(&builtin(), filter, &["id", "items"], &rows).unwrap();
        assert_eq!(done.rows, [["1", "a\"b"], ["1", "1.50"], ["1", ""], ["1", r#"{"k": []}"#]]);
        assert!(done.rejects[0].contains("not a JSON array") && done.rejects[1].contains("not valid JSON"));
    }
}
