//! The log: JSON lines or readable text on stderr, and a copy for whoever subscribes.
//!
//! Components log with the macros of [`tracing`]. A field named `json.NAME` holds JSON text, and is
//! logged under `NAME` as the value that the text stands for.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};

use crossbeam_channel::{Receiver, Sender, TrySendError};
use indicatif::ProgressBar;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// The crates whose events are a dependency's. Any other may be a user's component.
const DEPENDENCIES: [&str; 10] =
    ["aws", "axum", "h2", "hyper", "librdkafka", "rdkafka", "rustls", "tokio", "tower", "tungstenite"];

static SUBSCRIBERS: Mutex<Vec<Sender<Entry>>> = Mutex::new(Vec::new());

/// One line of the log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// When it was logged.
    pub time: Timestamp,
    /// How grave it is.
    pub level: Level,
    /// What happened.
    pub message: String,
    /// The event's other fields.
    pub fields: Map<String, Value>,
}

/// The entries logged from now on. A receiver that is 1,024 behind misses new ones.
pub fn subscribe() -> Receiver<Entry> {
    let (sender, receiver) = crossbeam_channel::bounded(1024);
    SUBSCRIBERS.lock().push(sender);
    receiver
}

/// Starts logging from `level`, above `bar` if there is one. A program that has a subscriber keeps it.
pub(crate) fn init(level: Level, pretty: bool, bar: Option<ProgressBar>) {
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Log { level, pretty, bar }));
}

struct Log {
    level: Level,
    pretty: bool,
    bar: Option<ProgressBar>,
}

impl<S: Subscriber> Layer<S> for Log {
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        let limit = if is_dependency(metadata.target()) { self.level.min(Level::WARN) } else { self.level };
        metadata.is_event() && *metadata.level() <= limit
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level.into())
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let entry = Entry::new(event);
        let line = if self.pretty { entry.readable() } else { entry.json() };
        // A closed stderr must not stop the records.
        let print = || drop(io::stderr().write_all(line.as_bytes()));
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
        SUBSCRIBERS
            .lock()
            .retain(|sender| !matches!(sender.try_send(entry.clone()), Err(TrySendError::Disconnected(_))));
    }
}

fn is_dependency(target: &str) -> bool {
    target.split([':', '_']).next().is_some_and(|family| DEPENDENCIES.contains(&family))
}

impl Entry {
    fn new(event: &Event) -> Entry {
        let metadata = event.metadata();
        let mut entry =
            Entry { time: Timestamp::now(), level: *metadata.level(), message: String::new(), fields: Map::new() };
        event.record(&mut Fields(&mut entry));
        if is_dependency(metadata.target()) {
            // Their fields can hold whole requests, with keys and tokens.
            entry.fields = Map::from_iter([("from".into(), metadata.target().into())]);
        }
        entry
    }

    /// `debug`, `info`, `warning` or `error`.
    pub fn level_name(&self) -> &'static str {
        match self.level {
            Level::ERROR => "error",
            Level::WARN => "warning",
            Level::INFO => "info",
            _ => "debug",
        }
    }

    /// Keys are sorted, as Baker's are.
    fn json(&self) -> String {
        let mut object = self.fields.clone();
        object.insert("level".into(), self.level_name().into());
        object.insert("msg".into(), self.message.as_str().into());
        object.insert("time".into(), format!("{:.0}", self.time).into());
        object.sort_keys();
        format!("{}\n", Value::Object(object))
    }

    fn readable(&self) -> String {
        let time = self.time.to_zoned_datetime(jiff::tz::TimeZone::system());
        let mut line = format!("{} {:<7} ", time.strftime("%T"), self.level_name());
        for character in self.to_string().chars() {
            // A file's name must not be able to drive the terminal.
            if character.is_control() && !matches!(character, '\n' | '\t') {
                line.extend(character.escape_default());
            } else {
                line.push(character);
            }
        }
        line + "\n"
    }
}

/// The message, then ` key=value` for each field.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)?;
        self.fields.iter().try_for_each(|(key, value)| match value {
            Value::String(word) if !word.is_empty() && !word.contains(char::is_whitespace) => {
                write!(f, " {key}={word}")
            }
            other => write!(f, " {key}={other}"),
        })
    }
}

struct Fields<'a>(&'a mut Entry);

impl Fields<'_> {
    fn add(&mut self, name: &str, value: impl Into<Value>) {
        self.0.fields.insert(name.into(), value.into());
    }
}

impl Visit for Fields<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let mut text = String::new();
        // A value that fails to format still logs its start.
        let _ = write!(text, "{value:?}");
        self.record_str(field, &text);
    }

    fn record_str(&mut self, field: &Field, text: &str) {
        match field.name().strip_prefix("json.") {
            Some(name) => self.add(name, serde_json::from_str(text).unwrap_or_else(|_| Value::from(text))),
            None if field.name() == "message" => self.0.message = text.into(),
            None => self.add(field.name(), text),
        }
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field.name(), value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_keep_their_fields_and_dependencies_say_little() {
        let entries = subscribe();
        let log = Log { level: Level::DEBUG, pretty: false, bar: None };
        tracing::subscriber::with_default(tracing_subscriber::registry().with(log), || {
            tracing::warn!(target: "my_filter", count = 2, json.line = r#"["a"]"#, file = "a b", "odd \x1b[2J");
            tracing::info!(target: "aws_config::profile", "chatter");
            tracing::warn!(target: "aws_config::profile", token = "secret", "no profile");
        });
        let [mut own, dependency] = entries.try_iter().collect::<Vec<_>>().try_into().unwrap();
        own.time = Timestamp::new(100, 5).unwrap();
        let json = r#"{"count":2,"file":"a b","level":"warning","line":["a"],"msg":"odd \u001b[2J","time":"1970-01-01T00:01:40Z"}"#;
        assert_eq!(own.json(), format!("{json}\n"));
        assert!(own.readable().ends_with("warning odd \\u{1b}[2J count=2 line=[\"a\"] file=\"a b\"\n"));
        assert_eq!(dependency.to_string(), "no profile from=aws_config::profile");
    }
}
