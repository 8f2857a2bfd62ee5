use std::collections::BTreeMap;

use processor::config::Character;
use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use super::parts::Parts;

/// Splits a field, and copies chosen items to other fields.
///
/// Items are not trimmed. An empty source, or an index past its last item, leaves a field as it was.
///
/// ```toml
/// Source = "tags"
/// Fields = { 0 = "first_tag", 1 = "second_tag" }
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field that holds the list.
    source: String,
    /// The field to write for each index, counted from 0.
    fields: BTreeMap<String, String>,
    /// What stands between two items.
    #[serde(default = "default_separator")]
    separator: Character,
}

fn default_separator() -> Character {
    Character(b';')
}

#[derive(Clone)]
pub struct ExpandList {
    source: Field,
    /// In ascending order of index.
    targets: Vec<(usize, Field)>,
    separator: u8,
    parts: Parts,
}

impl Filter for ExpandList {
    const NAME: &str = "ExpandList";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let source = setup.field(&config.source);
        let mut names = BTreeMap::<usize, _>::new();
        for (index, name) in &config.fields {
            if !index.parse().is_ok_and(|index| names.insert(index, name).is_none()) {
                setup.mistake("Fields", format!("{index:?} is not an index of its own; write 0, 1, 2 and so on"));
            }
        }
        let targets = names.into_iter().map(|(index, name)| (index, setup.target(name))).collect();
        Ok(ExpandList { source, targets, separator: config.separator.0, parts: Parts::default() })
    }

    fn process(&mut self, record: &mut Record) -> Verdict {
        let list = record.get(self.source);
        if list.is_empty() {
            return Verdict::Keep;
        }
        self.parts.clear();
        let mut items = list.split(|&byte| byte == self.separator).enumerate().scan(0, |start, (index, item)| {
            let range = *start..*start + item.len();
            *start = range.end + 1;
            Some((index, range))
        });
        for &(wanted, field) in &self.targets {
            let Some((_, range)) = items.find(|(index, _)| *index == wanted) else { break };
            self.parts.range(field, range);
        }
        self.parts.apply(record, self.source);
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::{fault, rows};

    #[test]
    fn treats_each_index_on_its_own() {
        let config = "Source = 'a'\nFields = { 0 = 'a', 10 = 'c', 2 = 'b' }";
        let done = rows("ExpandList", config, &[["x;y; z", "b", "c"], ["x;;", "b", "c"], ["", "b", "c"]]);
        assert_eq!(done, [["x", " z", "c"], ["x", "", "c"], ["", "b", "c"]]);
        assert!(fault("ExpandList", "Source = 'a'\nFields = { -1 = 'b' }").contains("not an index"));
    }
}
