//! Copies some parts of a remote source to their places in a file with holes. What has not been
//! waited for is given up when this is dropped.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::buffer::Buffer;
use super::shared;
use super::stored::{Stored, temporary};
use crate::{Ranges, Result};

/// Ranges that are no further apart are fetched as one, since a request costs more than these bytes.
const GAP: u64 = 256 << 10;

pub(super) struct Remote {
    ranges: Ranges,
    /// Made when the first part is waited for.
    file: Mutex<Option<Arc<File>>>,
    /// Those that have been asked for, by their ends. They do not overlap.
    parts: Mutex<BTreeMap<u64, Arc<Part>>>,
}

struct Part {
    range: Range<u64>,
    /// Until it is all in the file: where the rest starts, and its bytes.
    rest: Mutex<Option<(u64, Box<dyn Read + Send>)>>,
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
                    let rest = Mutex::new(Some((start, self.ranges.fetch(range.clone()))));
                    parts.entry(range.end).or_insert(Arc::new(Part { range, rest })).clone()
                }
            };
            start = part.range.end;
            found.push(part);
        }
        found
    }

    /// Waits until a range is in the file.
    pub fn copy(&self, range: Range<u64>) -> Result<Stored> {
        let file = shared(&self.file, temporary)?;
        let mut buffer = Buffer::<u8>::new(GAP as usize);
        for part in self.begin(range.clone()) {
            let mut rest = part.rest.lock();
            while let Some((at, reader)) = rest.as_mut().filter(|(at, _)| *at < range.end) {
                let piece = &mut buffer[..(part.range.end - *at).min(GAP) as usize];
                // After a failure the reader's place is unknown, so it is given up.
                if let Err(error) = reader.read_exact(piece).and_then(|()| file.write_all_at(piece, *at)) {
                    *reader = Box::new(Failed(error.to_string()));
                    return Err(error.into());
                }
                *at += piece.len() as u64;
                rest.take_if(|(at, _)| *at == part.range.end);
            }
        }
        Ok(Stored { file, at: 0, size: self.ranges.size() })
    }
}

struct Failed(String);

impl Read for Failed {
    fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
        Err(std::io::Error::other(self.0.clone()))
    }
}
