mod query;
mod tree;

use std::cell::LazyCell;
use std::collections::BTreeMap;

use jmespath::Variable;
use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use self::query::{Query, follow, note_keys};
use self::tree::Tree;
use super::parts::Parts;
use crate::components::expression::json::{Fault, Index, Kind, MAX_DEPTH};

/// Copies values out of a field that holds JSON.
///
/// A string is written without its quotes, a number as it is spelt, and an array or object as
/// compact JSON with sorted keys. A result that is null or missing leaves its field as it was, and
/// text that is not JSON reads as null. JSON that nests deeper than 128 is a reject.
///
/// ```toml
/// Source = "payload"
/// Fields = { "user.id" = "user", "items[0].price" = "price", "length(items)" = "items" }
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field that holds the JSON.
    source: String,
    /// The field to write for each JMESPath expression. If several write one field, the first in
    /// alphabetical order that has a result wins.
    fields: BTreeMap<String, String>,
    /// What to write for true, and for false.
    #[serde(default = "default_true_false_values")]
    true_false_values: Vec<String>,
}

fn default_true_false_values() -> Vec<String> {
    vec!["true".into(), "false".into()]
}

#[derive(Clone)]
pub struct ExpandJson {
    source: Field,
    /// Those of one field are neighbours.
    queries: Vec<(Field, Query)>,
    /// All that the queries which are not paths read of the document, if that is known.
    keys: Option<Vec<String>>,
    true_false: Vec<String>,
    index: Index,
    parts: Parts,
}

impl Filter for ExpandJson {
    const NAME: &str = "ExpandJSON";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        if config.true_false_values.len() != 2 {
            setup.mistake("TrueFalseValues", "give two values: one for true, then one for false");
        }
        let source = setup.field(&config.source);
        let mut queries = Vec::new();
        for (text, name) in &config.fields {
            let field = setup.target(name);
            let after = queries.iter().rposition(|(own, _)| *own == field).map_or(queries.len(), |at| at + 1);
            match Query::new(text) {
                Ok(query) => queries.insert(after, (field, query)),
                Err(fault) => setup.mistake_in(name, fault),
            }
        }
        let mut keys = Vec::new();
        let known = queries.iter().all(|(_, query)| match query {
            Query::Path(_) => true,
            Query::General(expression) => note_keys(expression.as_ast(), &mut keys),
        });
        keys.sort();
        keys.dedup();
        let (keys, true_false) = (known.then_some(keys), config.true_false_values);
        Ok(ExpandJson { source, queries, keys, true_false, index: Index::default(), parts: Parts::default() })
    }

    fn process(&mut self, record: &mut Record) -> Verdict {
        let root = match self.index.read(record.get(self.source)) {
            Err(Fault::TooDeep) => return Verdict::reject(format!("the JSON nests deeper than {MAX_DEPTH}")),
            root => root.ok(),
        };
        let document = LazyCell::new(|| Tree::new(root, self.keys.as_deref()));
        let boolean = |truth: bool, out: &mut Vec<u8>| out.extend(self.true_false[usize::from(!truth)].as_bytes());
        let (parts, mut written) = (&mut self.parts, None);
        parts.clear();
        for &(field, ref query) in &self.queries {
            match query {
                _ if written == Some(field) => continue,
                Query::Path(path) => {
                    let Some(value) = root.and_then(|root| follow(path, root)) else { continue };
                    match value.kind() {
                        Kind::Null => continue,
                        Kind::Number | Kind::String { escaped: false } => parts.range(field, value.range()),
                        Kind::String { escaped: true } => parts.text(field, |out| value.decode(out)),
                        Kind::Bool(truth) => parts.text(field, |out| boolean(truth, out)),
                        Kind::Array | Kind::Object => parts.text(field, |out| tree::compact(value, out)),
                    }
                }
                Query::General(expression) => {
                    let Some(result) = document.search(expression) else { continue };
                    parts.text(field, |out| match &*result {
                        Variable::String(text) => out.extend(text.as_bytes()),
                        Variable::Bool(truth) => boolean(*truth, out),
                        other => document.write(other, out),
                    });
                }
            }
            written = Some(field);
        }
        drop(document);
        parts.apply(record, self.source);
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::{fault, rows, run};

    const DOCUMENT: &str =
        r#"{"n": [2.50, 1E+3, -1], "o": {"b": "<\u00e9>\n", "a": true, "a": false}, "k\u0021": 7} tail"#;

    fn search(expression: &str) -> String {
        let config = format!("Source = 'a'\nTrueFalseValues = ['y', 'n']\nFields = {{ '{expression}' = 'b' }}");
        rows("ExpandJSON", &config, &[[DOCUMENT, "old"]]).remove(0).remove(1)
    }

    #[test]
    fn paths_and_the_library_give_the_same_results() {
        for (path, result) in [
            ("n[1]", "1E+3"),
            ("n[-3]", "2.50"),
            ("n[-4]", "old"),
            ("o[0]", "old"),
            ("n.a", "old"),
            ("o.a", "n"),
            ("o.b", "<é>\n"),
            ("\"k!\"", "7"),
            ("n", "[2.50,1E+3,-1]"),
            ("o", r#"{"a":false,"b":"\u003cé\u003e\n"}"#),
        ] {
            assert_eq!(search(path), result, "{path}");
            assert_eq!(search(&format!("not_null({path})")), result, "{path}");
        }
    }

    #[test]
    fn numbers_compare_and_add() {
        assert_eq!(search("n[?@ > `2`]"), "[2.50,1E+3]");
        assert_eq!(search("[sum(n), length(n), max(n), abs(`-1e21`), abs(`1e-7`)]"), "[1001.5,3,1E+3,1e+21,1e-7]");
        assert_eq!(search("sum(o)"), "old");
    }

    #[test]
    fn a_part_of_the_tree_gives_what_the_whole_does() {
        for expression in ["{x: n[*], y: !o.a}", "absent || o.*", "map(&[@, o], n)", "[keys(@), *.a]", "n[0] < n[1]"] {
            assert_eq!(search(expression), search(&format!("@ | {expression}")), "{expression}");
            assert_ne!(search(expression), "old");
        }
    }

    #[test]
    fn the_first_result_wins_a_shared_field() {
        let config = "Source = 'a'\nFields = { x = 'a', y = 'b', z = 'a' }";
        let done = rows("ExpandJSON", config, &[[r#"{"z":1,"y":2,"x":true}"#, ""], [r#"{"z":1}"#, ""]]);
        assert_eq!(done, [["true", "2"], ["1", ""]]);
    }

    #[test]
    fn refuses_what_is_wrong_or_too_deep() {
        let wrong =
            |expression: &str| fault("ExpandJSON", &format!("Source = 'a'\nFields = {{ '{expression}' = 'b' }}"));
        assert!(wrong("a.").contains("not JMESPath"));
        assert!(wrong("a[?lenght(@)]").contains("no function lenght"));
        assert!(wrong(&"(".repeat(10_000)).contains("200 operators"));
        let done = run("ExpandJSON", "Source = 'a'\nFields = { x = 'a' }", &[["[".repeat(100_000)]]).unwrap();
        assert_eq!(done.rejects, ["the JSON nests deeper than 128"]);
    }
}
