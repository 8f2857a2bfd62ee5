//! What the Kafka input and output share: connection settings, logging and the start-up check.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use parking_lot::Mutex;
use processor::{Result, Run, Setup};
use rdkafka::ClientConfig;
use rdkafka::client::{Client, ClientContext};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use schemars::JsonSchema;
use serde::Deserialize;
use tracing::{debug, warn};

/// How long the brokers have to answer at start-up.
const START_TIMEOUT: Duration = Duration::from_secs(15);
/// A broker that is down fails many times a second.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// How connections are encrypted.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Tls {
    /// A PEM file of the authorities to trust. Default: the system's.
    ca_file: Option<String>,
    /// A PEM file with this client's certificate, for brokers that ask for one.
    cert_file: Option<String>,
    /// A PEM file with the private key of that certificate.
    key_file: Option<String>,
}

/// How the client logs in.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Sasl {
    /// The mechanism that the brokers expect.
    mechanism: Mechanism,
    /// The user, or the API key.
    username: String,
    /// Its password. Pass it as a variable, which keeps it out of the state folder.
    password: String,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
enum Mechanism {
    #[serde(rename = "PLAIN")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    Scram256,
    #[serde(rename = "SCRAM-SHA-512")]
    Scram512,
}

/// The keys that both components have.
pub struct Connection {
    pub brokers: Vec<String>,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
    pub options: BTreeMap<String, String>,
}

impl Connection {
    /// The client's settings. `Options` may override `defaults`, but not `fixed`, on which the
    /// component's guarantees rest.
    pub fn settings(self, defaults: &[(&str, &str)], fixed: &[(&str, &str)], setup: &mut Setup) -> ClientConfig {
        if self.brokers.is_empty() {
            setup.mistake("Brokers", "name at least one broker, as \"host:9092\"");
        }
        let mut settings = ClientConfig::new();
        settings.set_log_level(RDKafkaLogLevel::Warning);
        settings.set("bootstrap.servers", self.brokers.join(",")).set("client.id", "processor");
        // A misspelt topic must be an error, not a new topic.
        settings.set("allow.auto.create.topics", "false");
        // A password travels in clear only if `Options` asks for that.
        if let Some(tls) = self.tls.or_else(|| self.sasl.is_some().then(Tls::default)) {
            settings.set("security.protocol", if self.sasl.is_some() { "sasl_ssl" } else { "ssl" });
            let files = [("ca", tls.ca_file), ("certificate", tls.cert_file), ("key", tls.key_file)];
            settings.extend(files.into_iter().filter_map(|(kind, file)| Some((format!("ssl.{kind}.location"), file?))));
        }
        if let Some(Sasl { mechanism, username, password }) = self.sasl {
            let mechanism = match mechanism {
                Mechanism::Plain => "PLAIN",
                Mechanism::Scram256 => "SCRAM-SHA-256",
                Mechanism::Scram512 => "SCRAM-SHA-512",
            };
            settings.set("sasl.mechanism", mechanism).set("sasl.username", username).set("sasl.password", password);
        }
        settings.extend(defaults.iter().chain(fixed).map(|&(key, value)| (key.into(), value.into())));
        for (key, value) in self.options {
            if fixed.iter().any(|&(own, _)| own == key) {
                setup.mistake("Options", format!("{key:?} is set by the component itself; remove it"));
            } else {
                settings.set(key, value);
            }
        }
        if let Err(error) = settings.create_native_config() {
            setup.mistake("Options", explain(error));
        }
        settings
    }
}

/// A client's error without the value that librdkafka adds, which may be a password.
pub fn explain(error: KafkaError) -> anyhow::Error {
    match error {
        KafkaError::ClientConfig(_, description, ..) => anyhow!(description),
        KafkaError::ClientCreation(description) => anyhow!("cannot set up the Kafka client: {description}"),
        other => anyhow!("{other}"),
    }
}

/// Logs a client's errors, and keeps the one that best explains a failure to start.
#[derive(Default)]
pub struct Errors {
    last: Mutex<Option<(RDKafkaErrorCode, String)>>,
    /// When each kind of error was last a warning.
    warned: Mutex<HashMap<i32, Instant>>,
}

impl Errors {
    /// For [`ClientContext::error`].
    pub fn note(&self, error: &KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            // This only sums up the errors before it.
            Some(RDKafkaErrorCode::AllBrokersDown) | None => debug!("Kafka: {reason}"),
            Some(code) => {
                let mut warned = self.warned.lock();
                if warned.get(&(code as i32)).is_none_or(|time| time.elapsed() > WARNING_INTERVAL) {
                    warned.insert(code as i32, Instant::now());
                    warn!("Kafka: {reason}");
                }
                *self.last.lock() = Some((code, reason.into()));
            }
        }
    }

    /// For [`ClientContext::log`].
    pub fn log(facility: &str, message: &str) {
        // A failed connection is also reported as an error.
        if facility == "FAIL" { debug!("Kafka: {message}") } else { warn!("Kafka: {message}") }
    }

    /// Fails unless the brokers answer and have the topic. `poll` lets the client report its errors.
    pub fn check_topic<C: ClientContext>(
        &self,
        client: &Client<C>,
        topic: &str,
        run: &Run,
        poll: impl Fn(),
    ) -> Result<()> {
        use RDKafkaErrorCode::*;
        let started = Instant::now();
        loop {
            let answer = client.fetch_metadata(Some(topic), Duration::from_secs(2));
            poll();
            let (code, reason) = match answer {
                Ok(metadata) => match metadata.topics().iter().find_map(|topic| topic.error()).map(Into::into) {
                    None => return Ok(()),
                    Some(UnknownTopicOrPartition | UnknownTopic) => {
                        bail!("there is no topic {topic:?}; create it first")
                    }
                    Some(code) => (code, code.to_string()),
                },
                Err(error) => self.last.lock().clone().unwrap_or((BrokerTransportFailure, error.to_string())),
            };
            let refused = matches!(code, Authentication | SSL | TopicAuthorizationFailed | InvalidTopic);
            if refused || started.elapsed() > START_TIMEOUT || !run.sleep(Duration::from_millis(100)) {
                bail!("cannot reach topic {topic:?}: {reason}; check Brokers, Tls and Sasl");
            }
        }
    }
}
