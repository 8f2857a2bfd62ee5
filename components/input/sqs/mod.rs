//! The `SQS` input.

mod custody;
mod fetch;
mod notice;

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, bail, ensure};
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::MessageSystemAttributeName::{ApproximateReceiveCount, SentTimestamp};
use crossbeam_channel::Sender;
use processor::config::{Pattern, Period, suggest};
use processor::metrics::{Gauge, Meter};
use processor::{Feed, Input, Result, Run, Setup};
use schemars::JsonSchema;
use serde::Deserialize;

use self::custody::{Custody, Ticket};
use self::fetch::Fetcher;
use self::notice::{Layout, Notices};
use crate::components::aws::s3::Bucket;
use crate::components::aws::{self, calls};

/// The most messages in one request.
const BATCH: usize = 10;

/// Reads the S3 objects that the messages of SQS queues announce.
///
/// A message stays invisible until its records are delivered, and is deleted only then. One that
/// cannot be parsed, or whose object is damaged or gone, becomes a reject. Any number of processes
/// can share a queue.
///
/// ```toml
/// QueueNames = ["new-logs"]
/// MessageFormat = "s3::ObjectCreated"
/// FilePathFilter = '\.log\.gz$'
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The queues to read, by name.
    #[serde(default)]
    queue_names: Vec<String>,
    /// Also reads every queue whose name starts with one of these, as found at start-up.
    #[serde(default)]
    queue_prefixes: Vec<String>,
    /// The region of the queues.
    #[serde(default = "calls::default_region")]
    aws_region: String,
    /// A URL to call instead of AWS.
    endpoint: Option<String>,
    /// A URL for S3, if it is not `Endpoint`.
    s3_endpoint: Option<String>,
    /// Where a message has its path: `plain` (the whole body), `json` (see `MessageExpression`), `sns`
    /// or `s3::ObjectCreated`. The last two each take a path inside SNS, and an S3 event that is bare,
    /// inside SNS or from EventBridge.
    #[serde(default = "message_format")]
    message_format: String,
    /// For the `json` format: a JMESPath expression that yields the path.
    message_expression: Option<String>,
    /// The bucket of paths that name none. In all formats but `plain` it replaces the one named.
    bucket: Option<String>,
    /// Reads only the objects in whose path this is found. The others' messages are deleted.
    file_path_filter: Option<Pattern>,
    /// How many messages' objects are read at once.
    #[serde(default = "concurrency")]
    concurrency: NonZeroU32,
    /// How soon a message comes again if its object could not be read or this process dies. It is
    /// extended while the message is being worked on.
    #[serde(default = "visibility_timeout")]
    visibility_timeout: Period,
    /// How often a message is received before a missing object makes it a reject.
    #[serde(default = "attempts")]
    attempts: NonZeroU32,
}

fn message_format() -> String {
    "sns".into()
}

fn concurrency() -> NonZeroU32 {
    const { NonZeroU32::new(8).unwrap() }
}

fn visibility_timeout() -> Period {
    Period::seconds(60)
}

fn attempts() -> NonZeroU32 {
    const { NonZeroU32::new(3).unwrap() }
}

impl Config {
    fn bucket(&self, name: &str) -> Bucket {
        Bucket::new(name, Some(&self.aws_region), self.s3_endpoint.as_deref().or(self.endpoint.as_deref()))
    }

    fn layout(&self) -> Result<Layout, (&'static str, String)> {
        let expression = self.message_expression.as_deref().filter(|text| !text.is_empty());
        match (self.message_format.to_lowercase().as_str(), expression) {
            ("plain", _) => Ok(Layout::Plain),
            ("sns" | "s3::objectcreated" | "", _) => Ok(Layout::Event),
            ("json", None) => Err(("MessageFormat", "\"json\" needs a MessageExpression".into())),
            ("json", Some(text)) => jmespath::compile(text)
                .map(Layout::Json)
                .map_err(|error| ("MessageExpression", error.reason.to_string())),
            (other, _) => {
                let choices = suggest(other, &["plain", "sns", "s3::ObjectCreated", "json"]);
                Err(("MessageFormat", format!("no format {:?}; {choices}", self.message_format)))
            }
        }
    }
}

struct Queue {
    url: String,
    lag: Gauge,
}

struct Message {
    queue: Arc<Queue>,
    body: String,
    /// How often it has been received, by any process.
    receptions: u32,
    ticket: Ticket,
}

pub struct Sqs {
    config: Config,
    notices: Notices,
    meter: Meter,
    custody: Option<Custody>,
}

impl Input for Sqs {
    const NAME: &str = "SQS";
    type Config = Config;

    fn build(mut config: Config, setup: &mut Setup) -> Result<Self> {
        setup.endless();
        setup.subject(format!("{:?} and {:?} in {}", config.queue_names, config.queue_prefixes, config.aws_region));
        if config.queue_names.is_empty() && config.queue_prefixes.is_empty() {
            setup.mistake("QueueNames", "name a queue here or in QueuePrefixes");
        }
        if config.queue_prefixes.iter().any(String::is_empty) {
            setup.mistake("QueuePrefixes", "an empty prefix would drain every queue of the account");
        }
        if !(1..=12 * 3600).contains(&config.visibility_timeout.0.as_secs()) {
            setup.mistake("VisibilityTimeout", "SQS takes \"1s\" to \"12h\"");
        }
        let layout = config.layout().unwrap_or_else(|(key, message)| {
            setup.mistake(key, message);
            Layout::Plain
        });
        let bucket = config.bucket.take().filter(|name| !name.is_empty());
        if bucket.as_ref().is_some_and(|name| !Bucket::is_name(name)) {
            setup.mistake("Bucket", "write just the bucket's name, without s3:// or a folder");
        }
        let notices = Notices { layout, bucket, filter: config.file_path_filter.take() };
        Ok(Sqs { config, notices, meter: setup.meter().clone(), custody: None })
    }

    fn run(&mut self, feed: &Feed) -> Result<()> {
        let (config, run) = (&self.config, feed.run());
        let client = &Client::new(&aws::config(Some(&config.aws_region), config.endpoint.as_deref()));
        let urls = self.find_queues(client)?;
        self.check_bucket()?;
        let custody = &*self.custody.insert(Custody::start(client.clone(), config.visibility_timeout.0));
        let fetcher = &Fetcher { feed, config, notices: &self.notices };
        // Few messages wait here, so that other processes get their share.
        let (sender, messages) = crossbeam_channel::bounded(BATCH);
        thread::scope(|scope| {
            for url in urls {
                let lag =
                    self.meter.gauge("input_lag_seconds", &[("queue", url.rsplit('/').next().unwrap_or_default())]);
                let (queue, sender) = (Arc::new(Queue { url, lag }), sender.clone());
                let poller = Poller { client, custody, run, queue, visibility: config.visibility_timeout };
                scope.spawn(move || poller.poll(&sender).unwrap_or_else(|error| run.fail(error)));
            }
            for _ in 0..config.concurrency.get() {
                let mut wanted = messages.clone().into_iter().take_while(|_| !run.is_stopping());
                scope.spawn(move || {
                    wanted.try_for_each(|message| fetcher.handle(message)).unwrap_or_else(|error| run.fail(error))
                });
            }
            drop((sender, messages));
        });
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.custody.take().into_iter().for_each(Custody::close);
        Ok(())
    }
}

impl Sqs {
    fn find_queues(&self, client: &Client) -> Result<BTreeSet<String>> {
        let (mut urls, region) = (BTreeSet::new(), &self.config.aws_region);
        for name in &self.config.queue_names {
            let found = calls::once(client.get_queue_url().queue_name(name).send());
            urls.extend(found.with_context(|| format!("cannot find queue {name:?} in {region}"))?.queue_url);
        }
        for prefix in &self.config.queue_prefixes {
            // SQS pages only if it is given a page size.
            let pages = client.list_queues().queue_name_prefix(prefix).max_results(1000).into_paginator();
            let found = calls::once(pages.items().send().try_collect());
            let found =
                found.with_context(|| format!("cannot list the queues that start with {prefix:?} in {region}"))?;
            ensure!(!found.is_empty(), "no queue in {region} starts with {prefix:?}");
            urls.extend(found);
        }
        Ok(urls)
    }

    /// With a misspelt bucket, every message would end as a reject.
    fn check_bucket(&self) -> Result<()> {
        let Some(name) = &self.notices.bucket else { return Ok(()) };
        match self.config.bucket(name).list("processor-probe", false).next() {
            // A role may read objects without being allowed to list them.
            Some(Err(error)) if error.kind() != ErrorKind::PermissionDenied => {
                bail!("cannot read bucket {name:?}: {error}")
            }
            _ => Ok(()),
        }
    }
}

struct Poller<'a> {
    client: &'a Client,
    custody: &'a Custody,
    run: &'a Run,
    queue: Arc<Queue>,
    visibility: Period,
}

impl Poller<'_> {
    /// Receives the queue's messages until the run stops.
    fn poll(&self, messages: &Sender<Message>) -> Result<()> {
        let queue = &self.queue;
        let request = self.client.receive_message().queue_url(&queue.url).wait_time_seconds(20);
        let request =
            request.max_number_of_messages(BATCH as i32).visibility_timeout(self.visibility.0.as_secs() as i32);
        let request = request.set_message_system_attribute_names(Some(vec![ApproximateReceiveCount, SentTimestamp]));
        let what = format!("receive from {}", queue.url);
        let receive = || calls::persist(self.run, &what, async || request.clone().send().await);
        while let Some(reply) = receive().with_context(|| format!("cannot {what}"))? {
            let now = jiff::Timestamp::now().as_millisecond();
            let mut oldest = now;
            // All are admitted before any waits for a fetcher.
            let admit = |message: aws_sdk_sqs::types::Message| {
                let number = |name| message.attributes.as_ref()?.get(&name)?.parse::<i64>().ok();
                oldest = oldest.min(number(SentTimestamp).unwrap_or(now));
                let receptions = number(ApproximateReceiveCount).map_or(u32::MAX, |count| count as u32);
                let ticket = self.custody.admit(queue, message.receipt_handle()?);
                Some(Message { queue: queue.clone(), body: message.body.unwrap_or_default(), receptions, ticket })
            };
            let admitted: Vec<_> = reply.messages.into_iter().flatten().filter_map(admit).collect();
            queue.lag.set((now - oldest) as f64 / 1000.0);
            if admitted.into_iter().any(|message| messages.send(message).is_err()) {
                break;
            }
        }
        Ok(())
    }
}
