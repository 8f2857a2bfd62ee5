use processor::config::{Character, Period};
use processor::{Field, KeyState, KeyedFilter, Record, RecordRef, Result, Run, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use super::key;

/// Keeps the first record for each key, and drops the rest.
///
/// ```toml
/// Fields = ["user", "day"]
/// Within = "24h"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The fields that make the key.
    fields: Vec<String>,
    /// How long a key is remembered after the record that was kept, by the clock. Unset, it is
    /// remembered for the whole run, so a daemon's memory grows with each new key.
    within: Option<Period>,
    /// Allows `--partition`: each process drops the duplicates within its share, and none across shares.
    #[serde(default)]
    partial: bool,
    /// Accepted for Baker's sake. Keys are compared field by field, so they need no separator.
    #[serde(rename = "KeySeparator")]
    _key_separator: Option<Character>,
}

#[derive(Clone)]
pub struct Dedup {
    fields: Vec<Field>,
    within: Option<Period>,
}

impl KeyedFilter for Dedup {
    const NAME: &str = "Dedup";
    type Config = Config;
    type State = ();

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        if setup.partition().is_some() && !config.partial {
            setup.mistake(
                "Partial",
                "under --partition this process sees only its share of the records; set Partial = true, and drop the \
                 duplicates across shares with a second Dedup",
            );
        }
        Ok(Dedup { fields: setup.fields(&config.fields), within: config.within })
    }

    fn start(&mut self, run: &Run) -> Result<()> {
        if run.is_endless() && self.within.is_none() {
            tracing::warn!("Dedup remembers every key of an endless input; set Within to bound its memory");
        }
        Ok(())
    }

    #[inline]
    fn key(&mut self, record: RecordRef, key: &mut Vec<u8>) {
        key::append(self.fields.iter().map(|&field| record.get(field)), key);
    }

    #[inline]
    fn process(&mut self, _: &mut Record, seen: &mut KeyState<()>) -> Verdict {
        if seen.get().is_some() {
            return Verdict::Drop;
        }
        seen.set(());
        if let Some(Period(within)) = self.within {
            seen.expire_after(within);
        }
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::rows;

    #[test]
    fn compares_field_by_field() {
        let input = [["x|", "y", "1"], ["x", "|y", "2"], ["x|", "y", "3"], ["", "x|y", "4"]];
        assert_eq!(rows("Dedup", "Fields = ['a', 'b']\nKeySeparator = '|'", &input), [input[0], input[1], input[3]]);
    }
}
