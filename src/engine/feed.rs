//! How an input hands its bytes to the engine.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Run;
use super::lane::{Chunk, Pulled, Reading};
use super::queue::Job;
use super::shared::Stopped;
use crate::{Body, Reason, Result, Source};

/// What an input wants to happen once the records before it are safe.
#[derive(Default)]
pub struct Receipt {
    pub(super) saves: Vec<(String, Option<String>)>,
    pub(super) on_delivery: Option<Box<dyn FnOnce() + Send>>,
}

impl Receipt {
    /// Saves a position in the same checkpoint as the records, for [`Feed::saved`]. A reload that
    /// changes the input's config keeps the positions, so a key must name its source in full.
    pub fn save(mut self, key: impl Into<String>, position: impl Into<String>) -> Receipt {
        self.saves.push((key.into(), Some(position.into())));
        self
    }

    /// Removes a saved position, and the engine's own for the source with this key.
    pub fn forget(mut self, key: impl Into<String>) -> Receipt {
        self.saves.push((key.into(), None));
        self
    }

    /// Calls `acknowledge` after delivery: the upload if there is one, else a synced checkpoint.
    /// Calls come in the order of the receipts and must not block. If the records are never
    /// delivered, it is dropped without a call.
    pub fn on_delivery(mut self, acknowledge: impl FnOnce() + Send + 'static) -> Receipt {
        self.on_delivery = Some(Box::new(acknowledge));
        self
    }
}

/// An input's way into the engine. Clones can go to the input's own threads.
///
/// Every call that hands something over waits while the engine is behind. It fails if the run has
/// failed; the input should then return that error.
#[derive(Clone)]
pub struct Feed {
    pub(super) run: Run,
}

impl Feed {
    /// The run.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Queues a source whose bytes all exist already: a file or an object. The workers open and read
    /// it, several sources at once, and a failure to do so fails the run. With a
    /// [`Source::version`], a resumed run skips what it has read. Only a few sources wait at a time.
    /// Once the run is stopping, the source is left for the next run.
    pub fn add(&self, mut source: Source, open: impl FnOnce() -> Result<Body> + Send + 'static) -> Result<()> {
        let shared = &self.run.shared;
        let mut open: super::Opener = Box::new(open);
        if shared.is_own_share(&source) {
            let Some(passed) = shared.gate.offer(&mut source, open) else { return Ok(()) };
            open = passed;
        }
        match shared.admit(&mut source)? {
            Some(resume) => shared.queue.add(Pulled { source, resume, open }),
            None => Ok(()),
        }
    }

    /// Whether [`Feed::add`] would read this source. Ask before fetching ahead.
    pub fn wants(&self, source: &Source) -> bool {
        self.run.shared.wants(source)
    }

    /// Whether only parts of this source may be needed, so that it is best given as [`Body::Ranged`].
    pub fn reads_in_parts(&self, source: &Source) -> bool {
        self.run.shared.binder().format_of(&source.name) == crate::format::Format::Parquet
    }

    /// Says that an entry of the config matches no source. The result is the error to return.
    pub fn nothing_matches(&self, entry: &str, remedy: impl std::fmt::Display) -> Result<()> {
        anyhow::ensure!(self.run.shared.gate.excuses(entry), "nothing matches {entry}; {remedy}");
        Ok(())
    }

    /// Adds to the totals of the progress bar, for an input that lists ahead of [`Feed::add`].
    pub fn expect(&self, sources: u64, bytes: u64) {
        self.run.shared.counts.expect(sources, bytes);
    }

    /// Reads a stream that may fall silent, such as a connection, to its end on this thread. It may
    /// be compressed. With a [`Source::version`], a resumed run skips what it has read.
    ///
    /// If it breaks, its complete records are kept and the error is returned, for the input to pass
    /// on or to log. An unfinished last record is then a reject, unless the source has a version and
    /// so can be read again. Being stopped through [`Feed::interruptible`] is no error.
    pub fn read(&self, mut source: Source, body: impl Into<Body>) -> Result<()> {
        let shared = &self.run.shared;
        let Some(resume) = shared.admit(&mut source)? else { return Ok(()) };
        let name = source.name.clone();
        shared.queue.wait_for_sources()?;
        let pushed =
            Reading::open(shared, source, resume, body.into(), true).and_then(|reading| reading.push_all(shared));
        match pushed {
            Err(error) if Stopped::caused(&error) => Ok(()),
            other => other.with_context(|| format!("cannot read {name}")),
        }
    }

    /// Wraps a socket or pipe for [`Feed::read`], so that a stop ends the read once what has already
    /// arrived is taken. With `idle`, silence for that long is a `TimedOut` error.
    pub fn interruptible<R: Read + AsFd + Send>(&self, inner: R, idle: Option<Duration>) -> impl Read + Send + use<R> {
        Interruptible { inner, idle, run: self.run.clone(), stopped: None }
    }

    /// The error with which a reader of the input's own tells [`Feed::read`] that the run is stopping.
    pub fn stopped() -> io::Error {
        io::Error::other(Stopped)
    }

    /// Starts a source that comes as messages of whole, uncompressed records, such as a shard.
    pub fn stream(&self, mut source: Source) -> Result<Stream> {
        source.version = None;
        source.number = self.run.shared.number_source();
        Ok(Stream { feed: self.clone(), source: Some(source), reading: None })
    }

    /// Queues a receipt behind all that [`Feed::read`] and [`Stream::send`] have handed over.
    pub fn mark(&self, receipt: Receipt) -> Result<()> {
        self.run.shared.queue.push(Job::Mark(receipt))
    }

    /// Makes a reject of something that holds no records, such as an unparsable message.
    pub fn reject(&self, source: &Source, content: &[u8], reason: impl Into<Reason>, receipt: Receipt) -> Result<()> {
        let chunk = Chunk::refused(&self.run.shared, Arc::new(source.clone()), content, reason.into(), receipt);
        self.run.shared.queue.push(Job::Chunk(chunk))
    }

    /// The positions of [`Receipt::save`] that the last run had checkpointed, by key.
    pub fn saved(&self) -> std::collections::BTreeMap<String, String> {
        self.run.shared.store.saved_positions()
    }
}

/// One source of messages, from [`Feed::stream`]. Dropping it ends the source.
pub struct Stream {
    feed: Feed,
    source: Option<Source>,
    reading: Option<Reading>,
}

impl Stream {
    /// Hands over one or more whole records; the last newline is optional. Gather small messages,
    /// with a newline after each, into up to 256 KB.
    pub fn send(&mut self, records: Vec<u8>, receipt: Receipt) -> Result<()> {
        let shared = &self.feed.run.shared;
        if let Some(source) = self.source.take() {
            self.reading = Some(Reading::of_messages(shared, source)?);
        }
        let reading = self.reading.as_mut().context("the stream has failed")?;
        shared.queue.push(Job::Chunk(reading.message(records, receipt)?))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(reading) = self.reading.take() {
            // This fails only when the run has, and then nothing waits for the end of the source.
            let _ = self.feed.run.shared.queue.push(Job::Chunk(reading.end_of_messages()));
        }
    }
}

struct Interruptible<R> {
    inner: R,
    idle: Option<Duration>,
    run: Run,
    stopped: Option<Instant>,
}

impl<R: Read + AsFd> Read for Interruptible<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let since = Instant::now();
        loop {
            let stopping = self.run.is_stopping();
            // A sender that never pauses must not hold up the stop for ever.
            if stopping && self.stopped.get_or_insert(since).elapsed() > self.run.shared.settings.shutdown_timeout / 10
            {
                return Err(Feed::stopped());
            }
            let patience = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
            match poll(&mut [PollFd::new(&self.inner, PollFlags::IN)], Some(&patience)) {
                Ok(0) if stopping => return Err(Feed::stopped()),
                Ok(0) if self.idle.is_some_and(|idle| since.elapsed() >= idle) => {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                Ok(0) | Err(rustix::io::Errno::INTR) => {}
                Ok(_) => return self.inner.read(buffer),
                Err(errno) => return Err(errno.into()),
            }
        }
    }
}
