use jiff::SignedDuration;
use processor::metrics::Counter;
use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use super::time::{Layout, Moment, integer};

/// Rewrites a time in another format.
///
/// A format is `unix`, `unixms`, `unixns`, a Go layout such as `2006-01-02 15:04:05`, or one of the
/// names `ANSIC`, `UnixDate`, `RubyDate`, `RFC822`, `RFC822Z`, `RFC850`, `RFC1123`, `RFC1123Z`,
/// `RFC3339` and `RFC3339Nano`. A value that does not fit clears the destination, and the stats
/// count it.
///
/// ```toml
/// SrcField = "ts"
/// DstField = "day"
/// SrcFormat = "unix"
/// DstFormat = "2006-01-02"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field to read.
    src_field: String,
    /// The field to write.
    dst_field: String,
    /// The format to read.
    #[serde(default = "default_src_format")]
    src_format: String,
    /// The format to write.
    #[serde(default = "default_dst_format")]
    dst_format: String,
}

fn default_src_format() -> String {
    "UnixDate".into()
}

fn default_dst_format() -> String {
    "unixms".into()
}

#[derive(Clone)]
enum Format {
    Seconds,
    Millis,
    Nanos,
    Layout(Layout),
}

impl Format {
    fn new(key: &str, text: &str, setup: &mut Setup) -> Format {
        match text {
            "unix" => Format::Seconds,
            "unixms" => Format::Millis,
            "unixns" => Format::Nanos,
            _ => {
                let layout = Layout::new(text);
                if layout.is_constant() {
                    let remedy = "use unix, unixms, unixns, RFC3339, or a Go layout such as \"2006-01-02 15:04:05\"";
                    setup.mistake(key, format!("{text:?} shows no part of a time; {remedy}"));
                }
                Format::Layout(layout)
            }
        }
    }

    #[inline]
    fn parse<'a>(&self, text: &'a [u8]) -> Option<Moment<'a>> {
        Moment::from_epoch(match self {
            Format::Seconds => SignedDuration::from_secs(integer(text)?),
            Format::Millis => SignedDuration::from_millis(integer(text)?),
            Format::Nanos => SignedDuration::from_nanos(integer(text)?),
            Format::Layout(layout) => return layout.parse(text),
        })
    }

    #[inline]
    fn print(&self, time: &Moment, out: &mut Vec<u8>) -> Option<()> {
        let number = match self {
            Format::Seconds => {
                time.since_epoch().map(|time| time.as_secs() - i64::from(time.subsec_nanos() < 0))?.into()
            }
            Format::Millis => time.since_epoch()?.as_millis(),
            Format::Nanos => time.since_epoch()?.as_nanos(),
            Format::Layout(layout) => return layout.print(time, out),
        };
        out.extend_from_slice(itoa::Buffer::new().format::<i128>(number).as_bytes());
        Some(())
    }
}

#[derive(Clone)]
pub struct FormatTime {
    from: Field,
    to: Field,
    reads: Format,
    writes: Format,
    /// The last value and its result. Neighbours in a log mostly have the same time.
    value: Vec<u8>,
    result: Vec<u8>,
    cleared: Counter,
}

impl Filter for FormatTime {
    const NAME: &str = "FormatTime";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        Ok(FormatTime {
            from: setup.field(&config.src_field),
            to: setup.target(&config.dst_field),
            reads: Format::new("SrcFormat", &config.src_format, setup),
            writes: Format::new("DstFormat", &config.dst_format, setup),
            value: Vec::new(),
            result: Vec::new(),
            cleared: setup.meter().cleared(),
        })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        let value = record.get(self.from);
        if value != self.value {
            self.value.clear();
            self.result.clear();
            if self.reads.parse(value).and_then(|time| self.writes.print(&time, &mut self.result)).is_some() {
                self.value.extend_from_slice(value);
            } else if !value.is_empty() {
                self.result.clear();
                self.cleared.add(1);
            }
        }
        record.set(self.to, &self.result);
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::{convert, fault};

    fn format(from: &str, to: &str, values: &[&str]) -> (Vec<String>, u64) {
        convert("FormatTime", &format!("SrcFormat = '{from}'\nDstFormat = '{to}'"), values)
    }

    #[test]
    fn numbers_are_exact_and_rounded_as_in_go() {
        assert_eq!(format("unixns", "unix", &["-1", "1999999999"]).0, ["-1", "1"]);
        assert_eq!(format("unixns", "unixms", &["-1999999"]).0, ["-1"]);
        assert_eq!(format("2006", "unixns", &["3000"]).0, ["32503680000000000000"]);
    }

    #[test]
    fn counts_each_value_that_it_clears() {
        let (values, cleared) = format("unix", "15:04", &["60", "60", "x", "x", "60", "", "9223372036854775807"]);
        assert_eq!(values, ["00:01", "00:01", "", "", "00:01", "", ""]);
        assert_eq!(cleared, 3);
    }

    #[test]
    fn a_strftime_format_is_a_mistake() {
        assert!(fault("FormatTime", "SrcField = 'a'\nDstField = 'a'\nDstFormat = '%Y-%m-%d'").contains("Go layout"));
    }
}
