//! Fetches some parts of a remote source. What has not been waited for is given up when this is dropped.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::buffer::Buffer;
use super::shared;
use super::stored::{Held, Stored, temporary};
use crate::record::Reader;
use crate::{Ranges, Result};

/// Parts are kept in memory up to so many bytes in all. The others go to a temporary file.
const IN_MEMORY: u64 = 16 << 20;
/// Ranges that are no further apart are fetched as one, since a request costs more than these bytes.
const GAP: u64 = 256 << 10;

pub(super) struct Remote {
    ranges: Ranges,
    /// It has holes for the parts that are not in it, and is made when it is first needed.
    file: Mutex<Option<Arc<File>>>,
    /// Those that have been asked for, by their ends. They do not overlap.
    parts: Mutex<BTreeMap<u64, Arc<Part>>>,
}

struct Part {
    range: Range<u64>,
    in_memory: bool,
    progress: Mutex<Progress>,
}

struct Progress {
    /// Until it is all held: where the rest starts, and its bytes.
    rest: Option<(u64, Reader)>,
    memory: Option<Arc<Buffer<u8>>>,
}

impl Remote {
    pub fn new(ranges: Ranges) -> Remote {
        Remote { ranges, file: Mutex::default(), parts: Mutex::default() }
    }

    /// Asks for some ranges, without waiting.
    pub fn begin_all(&self, mut ranges: Vec<Range<u64>>) {
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, joined| {
            let near = next.start <= joined.end + GAP;
            joined.end = if near { joined.end.max(next.end) } else { joined.end };
            near
        });
        ranges.into_iter().for_each(|range| drop(self.begin(range)));
    }

    /// Whether a range's start has been asked for.
    pub fn has_begun(&self, range: &Range<u64>) -> bool {
        self.parts.lock().range(range.start + 1..).next().is_some_and(|(_, part)| part.range.start <= range.start)
    }

    /// Asks for what has not been asked for of a range, and gives the parts that hold it.
    fn begin(&self, Range { mut start, end }: Range<u64>) -> Vec<Arc<Part>> {
        let (mut parts, mut found) = (self.parts.lock(), Vec::new());
        while start < end {
            let part = match parts.range(start + 1..).next().map(|(_, next)| next.clone()) {
                Some(next) if next.range.start <= start => next,
                next => {
                    let range = start..next.map_or(end, |next| next.range.start.min(end));
                    let taken: u64 = parts.values().filter(|part| part.in_memory).map(|part| part.size()).sum();
                    let in_memory = taken + range.end - start <= IN_MEMORY;
                    let progress =
                        Mutex::new(Progress { rest: Some((start, self.ranges.fetch(range.clone()))), memory: None });
                    parts.entry(range.end).or_insert(Arc::new(Part { range, in_memory, progress })).clone()
                }
            };
            start = part.range.end;
            found.push(part);
        }
        found
    }

    /// Waits until some ranges are here.
    pub fn wait_for(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Result<Stored> {
        let mut held = Vec::new();
        for range in ranges {
            for part in self.begin(range.clone()) {
                let file = (!part.in_memory).then(|| shared(&self.file, temporary)).transpose()?;
                held.push((part.range.clone(), part.read_to(range.end, file)?));
            }
        }
        Ok(Stored::new(held, self.ranges.size()))
    }
}

impl Part {
    fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Without a file, it is read whole into memory.
    fn read_to(&self, end: u64, file: Option<Arc<File>>) -> Result<Held> {
        let Progress { rest, memory } = &mut *self.progress.lock();
        while let Some((at, reader)) = rest.as_mut().filter(|(at, _)| *at < end) {
            let length = (self.range.end - *at).min(if self.in_memory { IN_MEMORY } else { GAP });
            let mut piece = Buffer::new(length as usize);
            let read = reader
                .read_exact(&mut piece)
                .and_then(|()| file.as_ref().map_or(Ok(()), |file| file.write_all_at(&piece, *at)));
            // After a failure the reader's place is unknown, so it is given up.
            if let Err(error) = read {
                *reader = Box::new(Failed(error.to_string()));
                return Err(error.into());
            }
            (*at, *memory) = (*at + length, file.is_none().then(|| piece.into()));
            rest.take_if(|(at, _)| *at == self.range.end);
        }
        Ok(file.map(Held::File).or(memory.clone().map(Held::Memory)).expect("a part is not empty"))
    }
}

struct Failed(String);

impl Read for Failed {
    fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
        Err(std::io::Error::other(self.0.clone()))
    }
}
