use std::num::NonZeroUsize;

use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// Copies a range of a field's bytes. It may cut a character in two.
///
/// ```toml
/// Src = "time"
/// Dst = "day"
/// EndIdx = 10
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field to read.
    src: String,
    /// The field to write.
    dst: String,
    /// The first byte to copy, counted from 0.
    #[serde(default)]
    start_idx: usize,
    /// The first byte not to copy. Unset, the copy runs to the end.
    end_idx: Option<NonZeroUsize>,
}

#[derive(Clone)]
pub struct Slice {
    from: Field,
    to: Field,
    start: usize,
    end: usize,
}

impl Filter for Slice {
    const NAME: &str = "Slice";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let (start, end) = (config.start_idx, config.end_idx.map_or(usize::MAX, NonZeroUsize::get));
        if end <= start {
            setup.mistake("EndIdx", format!("it must be above StartIdx, which is {start}"));
        }
        Ok(Slice { from: setup.field(&config.src), to: setup.target(&config.dst), start, end })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        let length = record.get(self.from).len();
        record.copy_part(self.from, self.start.min(length)..self.end.min(length), self.to);
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::{fault, rows};

    #[test]
    fn clamps_the_range_to_the_value() {
        let slice =
            |range: &str| rows("Slice", &format!("Src = 'a'\nDst = 'a'\n{range}"), &[["abcde"], ["abc"], ["a"]]);
        assert_eq!(slice("StartIdx = 2\nEndIdx = 4"), [["cd"], ["c"], [""]]);
        assert_eq!(slice("StartIdx = 2\nEndIdx = 0"), [["cde"], ["c"], [""]]);
        assert!(fault("Slice", "Src = 'a'\nDst = 'a'\nStartIdx = -1").contains("StartIdx"));
    }
}
