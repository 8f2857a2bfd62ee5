use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// Writes the present time, in Unix seconds.
///
/// ```toml
/// Field = "processed_at"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field to write.
    field: String,
}

#[derive(Clone)]
pub struct Timestamp {
    to: Field,
    now: String,
}

impl Filter for Timestamp {
    const NAME: &str = "Timestamp";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        Ok(Timestamp { to: setup.target(&config.field), now: String::new() })
    }

    fn begin_batch(&mut self) -> Result<()> {
        self.now = jiff::Timestamp::now().as_second().to_string();
        Ok(())
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        record.set(self.to, self.now.as_bytes());
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::rows;

    #[test]
    fn writes_the_time_of_the_run() {
        let before = jiff::Timestamp::now().as_second();
        let written: i64 = rows("Timestamp", "Field = 'a'", &[["old"]])[0][0].parse().unwrap();
        assert!((before..=jiff::Timestamp::now().as_second()).contains(&written));
    }
}
