//! Supplies a growing file to the engine, and records how much of it that was.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::{Condvar, Mutex};
use processor::{Body, Feed, Receipt, Result, Source};
use serde::{Deserialize, Serialize};

use super::identity::{Id, Print};

/// What a checkpoint keeps of a followed file. The engine keeps the offset of its next record.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Memo {
    /// The path at which it was first seen.
    pub name: String,
    pub relative: Option<String>,
    /// When that was.
    pub since: SystemTime,
    pub id: Id,
    /// All that has been read. It is saved ahead of the records, so it covers the engine's offset.
    pub print: Print,
    /// Whether the engine has every complete record within `print`.
    pub settled: bool,
}

impl Memo {
    pub fn save(&self, key: &str, feed: &Feed) -> Result<()> {
        feed.mark(Receipt::default().save(key, serde_json::to_string(self)?))
    }
}

/// What a reader does when there is nothing more to read.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Wait,
    /// Gives up its thread. Another can go on from there.
    Pause,
    /// Ends the source, which makes a record of a last line without a newline.
    End,
}

pub struct State {
    pub memo: Memo,
    /// `None` while nothing reads it, if too many files are open.
    pub file: Option<File>,
    pub order: Order,
    /// Set by a reader that leaves: whether it ended the source, or paused.
    pub ended: Option<bool>,
}

/// What the scan and the reader of a file share.
pub struct Shared {
    pub state: Mutex<State>,
    pub changed: Condvar,
}

impl Shared {
    pub fn memo(&self) -> Memo {
        self.state.lock().memo.clone()
    }
}

/// Feeds a file until it is told to pause or end. Returns whether the source has ended.
pub fn feed_file(key: &str, shared: Arc<Shared>, feed: &Feed) -> Result<bool> {
    let memo = shared.memo();
    let mut source = Source::new(&memo.name);
    source.relative = memo.relative;
    source.url = Some(memo.name);
    source.modified = shared.state.lock().file.as_ref().and_then(|file| file.metadata().ok()?.modified().ok());
    source.key = Some(key.into());
    source.version = Some("followed".into());
    shared.state.lock().ended = None;
    let reader = Reader { key: key.into(), shared: shared.clone(), feed: feed.clone(), offset: 0, saved: None };
    let start = Box::new(reader.clone());
    feed.read(source, Body::Resumable(start, Box::new(move |offset| Ok(Box::new(Reader { offset, ..reader })))))?;

    let ended = shared.state.lock().ended;
    match ended {
        Some(false) => shared.memo().save(key, feed).map(|()| false),
        Some(true) => Ok(true),
        // The engine skips a source that it has seen end, which a crash kept from being forgotten.
        None => Ok(!feed.run().is_stopping()),
    }
}

#[derive(Clone)]
struct Reader {
    key: String,
    shared: Arc<Shared>,
    feed: Feed,
    offset: u64,
    saved: Option<Memo>,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut state = self.shared.state.lock();
        loop {
            let stopping = self.feed.run().is_stopping();
            // The next run could not find a deleted file, so that one is finished now.
            let deleted = || state.file.as_ref().is_some_and(|file| file.metadata().is_ok_and(|m| m.nlink() == 0));
            if stopping && !deleted() {
                break;
            }
            let length = state.read_at(buffer, self.offset)?;
            if length > 0 {
                self.offset += length as u64;
                if self.saved.as_ref() != Some(&state.memo) {
                    let memo = self.saved.insert(state.memo.clone());
                    drop(state);
                    memo.save(&self.key, &self.feed).map_err(io::Error::other)?;
                }
                return Ok(length);
            }
            match if stopping { Order::End } else { state.order } {
                Order::Wait => _ = self.shared.changed.wait_for(&mut state, Duration::from_secs(1)),
                Order::End if self.offset == state.memo.print.length => {
                    state.ended = Some(true);
                    return Ok(0);
                }
                Order::End | Order::Pause => break,
            }
        }
        state.ended = Some(false);
        state.memo.settled |= self.offset == state.memo.print.length;
        Err(Feed::stopped())
    }
}

impl State {
    /// Reads nothing from a file that has been truncated: what it holds now is another source.
    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let Some(file) = &self.file else { return Ok(0) };
        let length = file.read_at(buffer, offset)?;
        let print = Print::of(file, self.memo.print.length.max(offset + length as u64))?;
        // Checking last catches a truncation at any moment before.
        match print {
            Some(print) if length > 0 && self.memo.print.is_in(file)? => {
                self.memo.settled &= print == self.memo.print;
                self.memo.print = print;
                Ok(length)
            }
            _ => Ok(0),
        }
    }
}
