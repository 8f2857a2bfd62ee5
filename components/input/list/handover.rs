//! Hands files to the engine in the order of the listing, with objects already on their way.
//!
//! One thread lists, one begins downloads, and the input's own waits for their first bytes. A worker
//! that waited for them instead would leave its core idle and hold up checkpoints.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use anyhow::Context;
use crossbeam_channel::{Receiver, Sender, bounded};
use processor::{Body, Feed, Result};
use rustix::fs::{Mode, OFlags};

use super::List;
use crate::components::store::{self, Content, Entry, Opener};

/// How many files the listing may be ahead of the reading.
const LISTED_AHEAD: usize = 1 << 13;
/// How many downloads may have begun beyond those that the engine has.
const BEGUN_AHEAD: usize = 192;

pub fn feed_all(list: &List, feed: &Feed) -> Result<()> {
    let ((to_listed, listed), (to_begun, begun)) = (bounded(LISTED_AHEAD), bounded(BEGUN_AHEAD));
    // Each side fails the run itself, because that is what wakes the others.
    let report = |result: Result<()>| result.unwrap_or_else(|error| feed.run().fail(error));
    std::thread::scope(|scope| {
        scope.spawn(move || report(list.find(feed, &to_listed)));
        scope.spawn(move || begin_downloads(listed, to_begun, feed));
        report(begun.into_iter().take_while(|_| !feed.run().is_stopping()).try_for_each(|entry| add(*entry, feed)));
    });
    Ok(())
}

#[cfg_attr(not(feature = "aws"), expect(unused))]
fn begin_downloads(listed: Receiver<Box<Entry>>, begun: Sender<Box<Entry>>, feed: &Feed) {
    #[cfg(feature = "aws")]
    let ahead = crate::components::aws::s3::ReadAhead::new(feed.run());
    for mut entry in listed {
        #[cfg(feature = "aws")]
        if let Content::Object(download) = &mut entry.content
            && feed.wants(&entry.source)
            && !in_parts(&entry.source, feed)
        {
            ahead.begin(download);
        }
        if begun.send(entry).is_err() {
            return;
        }
    }
}

/// Each part must wait for the one that says where it is, so a small object is quicker fetched whole and ahead.
#[cfg(feature = "aws")]
fn in_parts(source: &processor::Source, feed: &Feed) -> bool {
    source.size > Some(32 << 20) && feed.reads_in_parts(source)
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
        Content::Object(download) if in_parts(&source, feed) => {
            let ranges = download.object().clone().ranges();
            if feed.wants(&source) {
                ranges.ask_for_end();
            }
            Box::new(|| Ok(Body::Ranged(ranges)))
        }
        #[cfg(feature = "aws")]
        Content::Object(mut download) => {
            download.wait_for_start();
            let object = download.object().clone();
            Box::new(|| Ok(Body::Resumable(download, Box::new(|offset| Ok(Box::new(object.download_from(offset)))))))
        }
    };
    feed.add(source, open)
}

/// Stdin without the standard library's buffer, in which `poll` would not see waiting bytes.
pub fn open_stdin() -> Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned().context("cannot read stdin")?.into())
}
