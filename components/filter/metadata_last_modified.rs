use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// Writes the time at which a record's source was last modified, in Unix seconds.
///
/// If the input does not know it, the field stays as it was.
///
/// ```toml
/// DstField = "modified"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field to write.
    dst_field: String,
}

#[derive(Clone)]
pub struct MetadataLastModified {
    to: Field,
}

impl Filter for MetadataLastModified {
    const NAME: &str = "MetadataLastModified";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        Ok(MetadataLastModified { to: setup.target(&config.dst_field) })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        if let Some(Ok(time)) = record.read().source().modified.map(jiff::Timestamp::try_from) {
            record.set(self.to, itoa::Buffer::new().format(time.as_second()).as_bytes());
        }
        Verdict::Keep
    }
}
