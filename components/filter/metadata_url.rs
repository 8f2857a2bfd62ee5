use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::components::store::Location;

/// Writes the URL of a record's source, or nothing if the input gives none.
///
/// A path or an S3 key is percent-encoded: a space is `%20`.
///
/// ```toml
/// DstField = "origin"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field to write.
    dst_field: String,
}

const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

#[derive(Clone)]
pub struct MetadataUrl {
    to: Field,
    /// That of the batch in hand, whose records all have one source.
    url: Option<String>,
}

fn encode(url: &str) -> String {
    match Location::parse(url) {
        Ok(Location::Http(url)) => url.into(),
        _ => utf8_percent_encode(url, ESCAPED).collect(),
    }
}

impl Filter for MetadataUrl {
    const NAME: &str = "MetadataUrl";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        Ok(MetadataUrl { to: setup.target(&config.dst_field), url: None })
    }

    fn begin_batch(&mut self) -> Result<()> {
        self.url = None;
        Ok(())
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        let url = self.url.get_or_insert_with(|| encode(record.read().source().url.as_deref().unwrap_or_default()));
        record.set(self.to, url.as_bytes());
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn encodes_paths_and_not_urls() {
        assert_eq!(super::encode("s3://logs/a=1/5% é.gz"), "s3://logs/a=1/5%25%20%C3%A9.gz");
        assert_eq!(super::encode("https://logs.example/a%20b?c"), "https://logs.example/a%20b?c");
    }
}
