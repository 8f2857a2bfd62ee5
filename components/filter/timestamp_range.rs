use std::ops::Range;

use processor::{Bounds, Field, Filter, Record, Result, Setup, Sieve, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use super::time::{Layout, integer};

/// Keeps the records in which a field holds Unix seconds within a range.
///
/// A value that is not a whole number is dropped too.
///
/// ```toml
/// Field = "ts"
/// StartDatetime = "2024-03-01 00:00:00"
/// EndDatetime = "now"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field to test.
    field: String,
    /// The first time that is kept: `YYYY-MM-DD hh:mm:ss` in UTC, or `now` for the start of the run.
    start_datetime: String,
    /// The first time that is too late, in the same form.
    end_datetime: String,
}

#[derive(Clone)]
pub struct TimestampRange {
    field: Field,
    range: Range<i64>,
}

fn bound(key: &str, text: &str, setup: &mut Setup) -> i64 {
    if text == "now" {
        return jiff::Timestamp::now().as_second();
    }
    let time = Layout::new("2006-01-02 15:04:05").parse(text.as_bytes()).and_then(|time| time.since_epoch());
    if time.is_none() {
        setup.mistake(key, format!("{text:?} is not a time; write \"YYYY-MM-DD hh:mm:ss\" or \"now\""));
    }
    time.unwrap_or_default().as_secs()
}

#[inline]
fn holds(range: &Range<i64>, value: &[u8]) -> bool {
    integer(value).is_some_and(|seconds| range.contains(&seconds))
}

impl Filter for TimestampRange {
    const NAME: &str = "TimestampRange";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let start = bound("StartDatetime", &config.start_datetime, setup);
        let end = bound("EndDatetime", &config.end_datetime, setup);
        let field = setup.field(&config.field);
        let sieve = Sieve::new(field, move |value| holds(&(start..end), value));
        setup.sieve(sieve.within(Bounds::Numbers(start as f64..=end as f64)));
        Ok(TimestampRange { field, range: start..end })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        Verdict::keep_if(holds(&self.range, record.get(self.field)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::{fault, rows};

    #[test]
    fn includes_the_start_and_not_the_end() {
        let config = "Field = 'a'\nStartDatetime = '1970-01-01 00:00:10'\nEndDatetime = '1970-01-01 00:01:00'";
        let input = [["9"], ["+010"], ["59"], ["60"], ["20.0"], ["18446744073709551636"]];
        assert_eq!(rows("TimestampRange", config, &input), [["+010"], ["59"]]);
        assert!(fault("TimestampRange", &config.replace(" 00:01:00", "")).contains("EndDatetime"));
    }
}
