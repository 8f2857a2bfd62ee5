//! Reads the objects of one message, and decides what becomes of the message.

use std::io::{self, ErrorKind, Read};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use processor::{Feed, Receipt, Result, Run, Source};
use tracing::warn;

use super::notice::{Notices, Object};
use super::{Config, Message};
use crate::components::aws::s3::{Bucket, Download};

/// How long an object that is being read may hold up a stop.
const GRACE: Duration = Duration::from_secs(5);

/// Why an object was not read to its end.
#[derive(Clone)]
enum Trouble {
    /// S3 does not have it, or not yet.
    Missing,
    /// S3 could not be read, or refused. That is no fault of the message.
    Store(String),
    /// The same bytes would fail again.
    Damaged(String),
    Stopped,
}

impl From<&io::Error> for Trouble {
    fn from(error: &io::Error) -> Trouble {
        if error.kind() == ErrorKind::NotFound { Trouble::Missing } else { Trouble::Store(error.to_string()) }
    }
}

pub struct Fetcher<'a> {
    pub feed: &'a Feed,
    pub config: &'a Config,
    pub notices: &'a Notices,
}

impl Fetcher<'_> {
    pub fn handle(&self, message: Message) -> Result<()> {
        let Message { queue, body, receptions, ticket } = message;
        let objects = match self.notices.objects(&body) {
            Ok(objects) => objects,
            Err(reason) => {
                return self.feed.reject(&Source::new(&queue.url), body.as_bytes(), reason, ticket.receipt());
            }
        };
        let (mut hopeless, mut again) = (Vec::new(), false);
        for object in &objects {
            let url = format!("s3://{}/{}", object.bucket, object.key);
            let cause = match self.read(object) {
                Ok(()) => continue,
                Err(Trouble::Stopped) => return Ok(()),
                Err(Trouble::Damaged(cause)) => {
                    hopeless.push((url, cause));
                    continue;
                }
                Err(Trouble::Missing) if receptions >= self.config.attempts.get() => {
                    hopeless.push((url, "the object does not exist".into()));
                    continue;
                }
                Err(Trouble::Missing) => "it does not exist".into(),
                Err(Trouble::Store(_)) if self.feed.run().is_stopping() => return Ok(()),
                Err(Trouble::Store(cause)) => cause,
            };
            warn!("cannot read {url}, so its message will come again: {cause}");
            again = true;
        }
        if again {
            ticket.retry_later();
            return Ok(());
        }
        for (url, reason) in hopeless {
            self.feed.reject(&Source::new(url), body.as_bytes(), reason, Receipt::default())?;
        }
        self.feed.mark(ticket.receipt())
    }

    fn read(&self, object: &Object) -> Result<(), Trouble> {
        let bucket = self.config.bucket(&object.bucket).within(Some(self.feed.run()));
        let download = open(&bucket, object).map_err(|error| Trouble::from(&error))?;
        let mut source = download.object().source();
        // The queue says what is left to read, not the state folder.
        source.version = None;
        source.url = Some(object.path.clone());
        self.feed.expect(1, source.size.unwrap_or_default());
        let trouble = Arc::new(OnceLock::new());
        let body = Watched { download, run: self.feed.run().clone(), stopped: None, trouble: trouble.clone() };
        let read = self.feed.read(source, body);
        // If it is the run that has failed, making the reject fails too.
        trouble.get().cloned().map_or(read.map_err(|error| Trouble::Damaged(format!("{error:#}"))), Err)
    }
}

fn open(bucket: &Bucket, object: &Object) -> io::Result<Download> {
    match (bucket.open(&object.key), &object.undecoded) {
        (Err(error), Some(key)) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            bucket.open(key)
        }
        (found, _) => found,
    }
}

/// Tells a failure to download from one to decode, which the engine reports alike.
struct Watched<R> {
    download: R,
    run: Run,
    stopped: Option<Instant>,
    trouble: Arc<OnceLock<Trouble>>,
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.run.is_stopping() && self.stopped.get_or_insert_with(Instant::now).elapsed() > GRACE {
            self.trouble.get_or_init(|| Trouble::Stopped);
            return Err(Feed::stopped());
        }
        self.download.read(buffer).inspect_err(|error| {
            self.trouble.get_or_init(|| error.into());
        })
    }
}
