mod access;
mod line;
mod logfmt;
mod syslog;

use std::time::{Duration, SystemTime};

use anyhow::bail;
use processor::config::Pattern;
use processor::{Field, Filter, Record, Result, Setup, Verdict};
use regex::bytes::CaptureLocations;
use schemars::JsonSchema;
use serde::Deserialize;

use self::line::{Line, Times};
use self::logfmt::Logfmt;
use super::parts::Parts;
use super::time::Moment;

/// Cuts a line of text into new fields, by a regular expression or a known log format.
///
/// A line that does not fit is a reject. The presets write `time` as RFC 3339 in UTC.
///
/// ```toml
/// Pattern = '^(?P<level>[A-Z]+) (?P<message>.*)'
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field that holds the text.
    #[serde(default = "default_field")]
    field: String,
    /// A regular expression. Each named group, `(?P<name>...)`, becomes a field.
    pattern: Option<Pattern>,
    /// A log format, instead of `Pattern`.
    preset: Option<Preset>,
    /// The keys that become fields, with `logfmt`.
    #[serde(default)]
    keys: Vec<String>,
}

fn default_field() -> String {
    "line".into()
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Preset {
    /// The combined access log.
    Nginx,
    /// The combined or the common access log.
    Apache,
    /// RFC 5424, RFC 3164, and the files that syslog daemons write.
    Syslog,
    /// The access log of an AWS Application Load Balancer.
    Alb,
    /// Pairs of `key=value`.
    Logfmt,
}

#[derive(Clone)]
enum Grammar {
    /// With the index of each named group.
    Pattern(Pattern, CaptureLocations, Vec<usize>),
    Nginx,
    Apache,
    Syslog,
    Alb,
    Logfmt(Logfmt),
}

#[derive(Clone)]
pub struct Parse {
    from: Field,
    to: Vec<Field>,
    grammar: Grammar,
    parts: Parts,
    times: Times,
}

impl Grammar {
    fn mismatch(&self) -> &'static str {
        match self {
            Grammar::Pattern(..) => "it does not match Pattern",
            Grammar::Nginx => "it is not a line of nginx's combined log; use Pattern for a log_format of your own",
            Grammar::Apache => {
                "it is not a line of Apache's common or combined log; use Pattern for a LogFormat of your own"
            }
            Grammar::Syslog => "it is not a syslog line",
            Grammar::Alb => "it is not a line of a load balancer's access log",
            Grammar::Logfmt(_) => "it has no key=value, or a quote that is never closed",
        }
    }
}

impl Filter for Parse {
    const NAME: &str = "Parse";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let from = setup.field(&config.field);
        if config.keys.is_empty() == (config.preset == Some(Preset::Logfmt)) {
            setup.mistake("Keys", "the logfmt preset needs it, and nothing else takes it");
        }
        let (grammar, names) = match (&config.pattern, config.preset) {
            (Some(pattern), None) => {
                let named = pattern.capture_names().enumerate().filter_map(|(group, name)| Some((group, name?)));
                let (groups, names): (Vec<_>, Vec<_>) = named.unzip();
                if names.is_empty() {
                    setup.mistake("Pattern", "it has no named group; write each field as (?P<name>...)");
                }
                (Grammar::Pattern(pattern.clone(), pattern.capture_locations(), groups), names)
            }
            (None, Some(Preset::Nginx)) => (Grammar::Nginx, access::COMBINED.into()),
            (None, Some(Preset::Apache)) => (Grammar::Apache, access::COMBINED.into()),
            (None, Some(Preset::Syslog)) => (Grammar::Syslog, syslog::FIELDS.into()),
            (None, Some(Preset::Alb)) => (Grammar::Alb, access::ALB.into()),
            (None, Some(Preset::Logfmt)) => {
                (Grammar::Logfmt(Logfmt::new(config.keys.clone())), config.keys.iter().map(String::as_str).collect())
            }
            _ => bail!("set either Pattern or Preset"),
        };
        let to = names.iter().map(|name| setup.add_field(name)).collect();
        Ok(Parse { from, to, grammar, parts: Parts::default(), times: Times::default() })
    }

    fn begin_batch(&mut self) -> Result<()> {
        self.times.reset();
        Ok(())
    }

    fn process(&mut self, record: &mut Record) -> Verdict {
        self.parts.clear();
        let text = record.get(self.from);
        let line = &mut Line { text, at: 0, fields: &self.to, parts: &mut self.parts, times: &mut self.times };
        let fits = match &mut self.grammar {
            Grammar::Pattern(pattern, found, groups) => {
                pattern.captures_read(found, &pattern.haystack(text)).map(|_| {
                    for (&group, &field) in groups.iter().zip(std::mem::take(&mut line.fields)) {
                        line.parts.range(field, found.get(group).map_or(0..0, |(start, end)| start..end));
                    }
                })
            }
            Grammar::Nginx => access::combined(line, false),
            Grammar::Apache => access::combined(line, true),
            Grammar::Alb => access::alb(line),
            Grammar::Logfmt(logfmt) => logfmt.read(line),
            Grammar::Syslog => syslog::syslog(line, || {
                // The line's own zone is unknown, and may be up to a day ahead.
                let latest = record.read().source().modified.unwrap_or_else(SystemTime::now) + Duration::from_hours(24);
                Some(Moment::from_epoch(jiff::Timestamp::try_from(latest).ok()?.as_duration())?.clock)
            }),
        };
        if fits.is_none() {
            return Verdict::reject(self.grammar.mismatch());
        }
        line.give_up_rest();
        self.parts.apply(record, self.from);
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests;
