use percent_encoding::percent_decode_str;
use processor::{Field, Filter, Record, Result, Setup, Source, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// Writes the first of some strings that occurs in the path of a record's source.
///
/// The host, bucket and query are not searched. If none occurs, the record is dropped.
///
/// ```toml
/// Field = "region"
/// Strings = ["eu-west-1", "us-east-1"]
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field to write.
    field: String,
    /// The strings to look for, in order.
    strings: Vec<String>,
}

#[derive(Clone)]
pub struct SetStringFromUrl {
    to: Field,
    strings: Vec<String>,
    /// What the search gave, once it is made. All the records of a batch have one source.
    found: Option<Option<usize>>,
}

fn search(source: &Source, strings: &[String]) -> Option<usize> {
    let url = source.url.as_deref()?;
    let path = match url.split_once("://") {
        Some(("http" | "https", _)) => {
            percent_decode_str(url::Url::parse(url).ok()?.path()).decode_utf8_lossy().into_owned()
        }
        Some((_, rest)) => rest[rest.find('/')?..].into(),
        None => url.into(),
    };
    strings.iter().position(|string| path.contains(string))
}

impl Filter for SetStringFromUrl {
    const NAME: &str = "SetStringFromURL";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        Ok(SetStringFromUrl { to: setup.target(&config.field), strings: config.strings, found: None })
    }

    fn begin_batch(&mut self) -> Result<()> {
        self.found = None;
        Ok(())
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        let found = self.found.get_or_insert_with(|| search(record.read().source(), &self.strings));
        let Some(index) = *found else { return Verdict::Drop };
        record.set(self.to, self.strings[index].as_bytes());
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searches_only_the_decoded_path() {
        let mut source = Source::new("-");
        let strings = ["bucket", "query", "a b", "logs"].map(String::from);
        assert_eq!(search(&source, &strings), None);
        for (url, found) in [("https://bucket/logs/a%20b?query", 2), ("s3://bucket/logs/a%20b", 3), ("bucket/a b", 0)] {
            source.url = Some(url.into());
            assert_eq!(search(&source, &strings), Some(found), "{url}");
        }
    }
}
