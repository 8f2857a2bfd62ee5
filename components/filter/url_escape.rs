use processor::metrics::Counter;
use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use super::url;

/// Escapes a field for use in a URL's query, or undoes that.
///
/// Letters, digits and `-_.~` stay, a space is `+`, and any other byte is `%XX`.
///
/// ```toml
/// SrcField = "query"
/// DstField = "query"
/// Unescape = true
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field to read.
    src_field: String,
    /// The field to write.
    dst_field: String,
    /// Decode instead. A malformed `%` clears the destination, and the stats count it.
    #[serde(default)]
    unescape: bool,
}

#[derive(Clone)]
pub struct UrlEscape {
    from: Field,
    to: Field,
    unescape: bool,
    cleared: Counter,
}

impl Filter for UrlEscape {
    const NAME: &str = "URLEscape";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        Ok(UrlEscape {
            from: setup.field(&config.src_field),
            to: setup.target(&config.dst_field),
            unescape: config.unescape,
            cleared: setup.meter().cleared(),
        })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        record.set_with(self.to, |record, out| {
            if !self.unescape {
                url::escape(record.get(self.from), out);
            } else if url::unescape(record.get(self.from), out).is_none() {
                out.clear();
                self.cleared.add(1);
            }
        });
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::convert;

    #[test]
    fn escapes_and_unescapes() {
        assert_eq!(convert("URLEscape", "", &["a b+é~/%20"]).0, ["a+b%2B%C3%A9~%2F%2520"]);
        let (values, cleared) = convert("URLEscape", "Unescape = true", &["a+b%2b%C3%A9", "50%", "%zz", ""]);
        assert_eq!(values, ["a b+é", "", "", ""]);
        assert_eq!(cleared, 2);
    }
}
