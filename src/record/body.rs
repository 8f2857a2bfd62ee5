//! The ways in which an input can give the bytes of a source.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::metrics::Counter;

pub(crate) type Reader = Box<dyn Read + Send>;

/// The bytes of a source, compressed or not.
pub enum Body {
    /// A regular file, in which the engine can seek.
    File(File),
    /// A reader, and a way to start again at an offset, so that a resumed run need not read what it skips.
    Resumable(Box<dyn Read + Send>, Reopen),
    /// Bytes that can be fetched from any place. Of Parquet, only the columns that are needed are.
    Ranged(Ranges),
    /// Anything else.
    Reader(Box<dyn Read + Send>),
}

/// Gives the bytes of a source from an offset on.
pub type Reopen = Box<dyn FnOnce(u64) -> io::Result<Box<dyn Read + Send>> + Send>;

impl<R: Read + Send + 'static> From<R> for Body {
    fn from(reader: R) -> Body {
        Body::Reader(Box::new(reader))
    }
}

impl Body {
    /// All of it in order, counted as it is read, and a way to start again further on if it has one.
    pub(crate) fn into_counted(self, progress: Counter) -> (Reader, Option<Reopen>) {
        let (reader, reopen): (Reader, Option<Reopen>) = match self {
            Body::File(file) => {
                let mut file = Arc::new(file);
                let reader = Box::new(file.clone());
                (
                    reader,
                    Some(Box::new(move |offset| file.seek(SeekFrom::Start(offset)).map(|_| Box::new(file) as Reader))),
                )
            }
            Body::Resumable(reader, reopen) => (reader, Some(reopen)),
            Body::Ranged(ranges) => (ranges.all(), Some(Box::new(move |offset| Ok(ranges.fetch(offset..ranges.size))))),
            Body::Reader(reader) => (reader, None),
        };
        (Box::new(Counted(reader, progress)), reopen)
    }
}

/// The parts of a source, for [`Body::Ranged`].
#[derive(Clone)]
pub struct Ranges {
    size: u64,
    fetch: Arc<dyn Fn(Range<u64>) -> Reader + Send + Sync>,
    /// The end, from when it is asked for ahead until it is fetched.
    early: Arc<Mutex<Option<Reader>>>,
}

impl Ranges {
    /// `fetch` should ask for a part at once and not wait for it: the engine asks for several before it reads one.
    pub fn new(size: u64, fetch: impl Fn(Range<u64>) -> Box<dyn Read + Send> + Send + Sync + 'static) -> Ranges {
        Ranges { size, fetch: Arc::new(fetch), early: Arc::default() }
    }

    /// Asks now for the last bytes, where Parquet describes its rows, so that no worker need wait for them.
    pub fn ask_for_end(&self) {
        *self.early.lock() = Some((self.fetch)(self.end()));
    }

    /// That description mostly lies within this.
    pub(crate) fn end(&self) -> Range<u64> {
        self.size.saturating_sub(256 << 10)..self.size
    }

    /// The length of the whole source.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn fetch(&self, range: Range<u64>) -> Reader {
        let early = self.early.lock().take_if(|_| range == self.end());
        early.unwrap_or_else(|| (self.fetch)(range))
    }

    pub(crate) fn all(&self) -> Reader {
        self.fetch(0..self.size)
    }
}

struct Counted(Reader, Counter);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&length| self.1.add(length as u64))
    }
}
