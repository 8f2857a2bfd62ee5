//! Hands files to the engine in the order of the listing, with objects already on their way.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use anyhow::Context;
use crossbeam_channel::Receiver;
use processor::{Body, Feed, Result, Source};
use rustix::fs::{Mode, OFlags};

use super::List;
use crate::components::store::{self, Content, Entry, Opener};

/// How many files the listing may be ahead of the reading.
const LISTED_AHEAD: usize = 1 << 16;
/// Small objects are fetched this many at a time, which hides the wait for each.
const FETCHED_AHEAD: usize = 48;
/// No more objects are begun while those that wait are this large together.
const BYTES_AHEAD: u64 = 16 << 20;

pub fn feed_all(list: &List, feed: &Feed) -> Result<()> {
    let (sender, found) = crossbeam_channel::bounded(LISTED_AHEAD);
    // Each side fails the run itself, because that is what wakes the other.
    let report = |result: Result<()>| result.unwrap_or_else(|error| feed.run().fail(error));
    std::thread::scope(|scope| {
        scope.spawn(move || report(list.find(feed, &sender)));
        report(hand_over(found, feed));
    });
    Ok(())
}

/// A file in the queue.
enum Waiting {
    Idle(Content),
    #[cfg(feature = "aws")]
    Fetching(Opener),
}

fn hand_over(found: Receiver<Box<Entry>>, feed: &Feed) -> Result<()> {
    let mut queue = VecDeque::new();
    let mut bytes = 0;
    while !feed.run().is_stopping() {
        let room = queue.len() < FETCHED_AHEAD && bytes < BYTES_AHEAD;
        let next = if queue.is_empty() { found.recv().ok() } else { room.then(|| found.try_recv().ok()).flatten() };
        if let Some(entry) = next {
            bytes += entry.source.size.unwrap_or(0);
            let waiting = match entry.content {
                #[cfg(feature = "aws")]
                Content::Object(object) if feed.wants(&entry.source) => {
                    let download = object.download();
                    Waiting::Fetching(Box::new(|| Ok(Body::Reader(Box::new(download)))))
                }
                content => Waiting::Idle(content),
            };
            queue.push_back((entry.source, waiting));
        } else if let Some((source, waiting)) = queue.pop_front() {
            bytes -= source.size.unwrap_or(0);
            add(source, waiting, feed)?;
        } else {
            break;
        }
    }
    Ok(())
}

fn add(mut source: Source, waiting: Waiting, feed: &Feed) -> Result<()> {
    let open: Opener = match waiting {
        Waiting::Idle(Content::Stdin) => return feed.read(source, feed.interruptible(open_stdin()?, None)),
        Waiting::Idle(Content::Pipe(path)) => {
            // Opening a pipe would otherwise wait for its writer, deaf to a stop.
            let pipe = rustix::fs::open(&path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
                .with_context(|| format!("cannot read {}", source.name))?;
            return feed.read(source, feed.interruptible(File::from(pipe), None));
        }
        Waiting::Idle(Content::File(path)) => Box::new(|| Ok(Body::File(File::open(path)?))),
        Waiting::Idle(Content::Url(url)) => {
            let open = store::request(url, &mut source)?;
            feed.expect(0, source.size.unwrap_or(0));
            open
        }
        #[cfg(feature = "aws")]
        Waiting::Idle(Content::Object(object)) => Box::new(|| Ok(Body::Reader(Box::new(object.download())))),
        #[cfg(feature = "aws")]
        Waiting::Fetching(open) => open,
    };
    feed.add(source, open)
}

/// Stdin without the standard library's buffer, in which `poll` would not see waiting bytes.
pub fn open_stdin() -> Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned().context("cannot read stdin")?.into())
}
