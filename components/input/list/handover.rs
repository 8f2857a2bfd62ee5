//! Hands files to the engine in the order of the listing, with objects already on their way.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use anyhow::Context;
use processor::{Body, Feed, Result};
use rustix::fs::{Mode, OFlags};

use super::List;
use crate::components::store::{self, Content, Entry, Opener};

/// How many files the listing may be ahead of the reading.
const LISTED_AHEAD: usize = 1 << 16;

pub fn feed_all(list: &List, feed: &Feed) -> Result<()> {
    let (sender, found) = crossbeam_channel::bounded(LISTED_AHEAD);
    // Each side fails the run itself, because that is what wakes the other.
    let report = |result: Result<()>| result.unwrap_or_else(|error| feed.run().fail(error));
    std::thread::scope(|scope| {
        scope.spawn(move || report(list.find(feed, &sender)));
        report(found.into_iter().take_while(|_| !feed.run().is_stopping()).try_for_each(|entry| add(*entry, feed)));
    });
    Ok(())
}

fn add(Entry { mut source, content }: Entry, feed: &Feed) -> Result<()> {
    let open: Opener = match content {
        Content::Stdin => return feed.read(source, feed.interruptible(open_stdin()?, None)),
        Content::Pipe(path) => {
            // Opening a pipe would otherwise wait for its writer, deaf to a stop.
            let pipe = rustix::fs::open(&path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
                .with_context(|| format!("cannot read {}", source.name))?;
            return feed.read(source, feed.interruptible(File::from(pipe), None));
        }
        Content::File(path) => Box::new(|| Ok(Body::File(File::open(path)?))),
        Content::Url(url) => store::request(url, &mut source)?,
        #[cfg(feature = "aws")]
        Content::Object(object) => {
            let mut download = object.download();
            if feed.wants(&source) {
                download.prefetch();
            }
            Box::new(|| Ok(Body::Reader(Box::new(download))))
        }
    };
    feed.add(source, open)
}

/// Stdin without the standard library's buffer, in which `poll` would not see waiting bytes.
pub fn open_stdin() -> Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned().context("cannot read stdin")?.into())
}
