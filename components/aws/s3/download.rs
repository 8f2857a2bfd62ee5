//! Reads an object as ranges that are fetched ahead, several at once.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::JoinHandle;

use super::{CONFLICT, Object, TRANSIENT};
use crate::components::aws::{root_cause, runtime};

const RANGE_SIZE: u64 = 4 << 20;
/// Smaller, because every object that waits in the engine's queue holds one.
const FIRST_RANGE_SIZE: u64 = 2 << 20;
/// The most ranges that one download fetches ahead.
const WINDOW: usize = 8;
/// Every download may fetch one range ahead. More come out of this allowance, which all share and
/// none waits for, so that memory is bounded and no download can starve another.
static EXTRA_RANGES: Semaphore = Semaphore::const_new(12);

/// The bytes of an object. A broken connection is resumed where it broke.
pub struct Download {
    object: Arc<Object>,
    /// Where the first range that has not been asked for starts.
    asked: u64,
    ahead: VecDeque<Fetch>,
    current: Cursor<Vec<u8>>,
    failed: bool,
}

struct Fetch {
    task: JoinHandle<io::Result<Vec<u8>>>,
    allowance: Option<SemaphorePermit<'static>>,
}

impl Drop for Fetch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Object {
    /// Its bytes. Nothing is fetched before [`Download::prefetch`] or the first read.
    pub fn download(self) -> Download {
        Download { object: Arc::new(self), asked: 0, ahead: VecDeque::new(), current: Cursor::default(), failed: false }
    }

    async fn fetch(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        let mut failures = 0;
        loop {
            let before = bytes.len();
            match self.append(range.start + before as u64..range.end, &mut bytes).await {
                Ok(()) => return Ok(bytes),
                Err(error) if error.kind() == CONFLICT => {
                    return Err(io::Error::other("the object was replaced while it was being read; run again"));
                }
                Err(error) if bytes.len() > before => {
                    failures = 0;
                    tracing::debug!("{}: {error}; resuming", self.bucket.url(&self.key));
                }
                Err(error) => self.bucket.back_off(&self.key, error, &mut failures).await?,
            }
        }
    }

    /// Makes one request for a range, and keeps what arrives of it.
    async fn append(&self, range: Range<u64>, bytes: &mut Vec<u8>) -> io::Result<()> {
        let span = format!("{}-{}", range.start, range.end - 1);
        let request = |client: aws_sdk_s3::Client| {
            let get = client.get_object().bucket(&*self.bucket.name).key(&self.key);
            get.range(format!("bytes={span}")).set_if_match(self.etag.clone()).send()
        };
        let mut reply = self.bucket.call(request).await?;
        let exact = |given: &String| given.starts_with(&format!("bytes {span}/"));
        if !reply.content_range.as_ref().map_or(range == (0..self.size), exact) {
            return Err(io::Error::other("the store did not send the range of bytes that it was asked for"));
        }
        let full = bytes.len() + (range.end - range.start) as usize;
        let cause = loop {
            match reply.body.next().await {
                Some(Ok(piece)) if bytes.len() + piece.len() <= full => bytes.extend_from_slice(&piece),
                Some(Ok(_)) => return Err(CONFLICT.into()),
                Some(Err(error)) => break root_cause(&error),
                None => break "it ended early".into(),
            }
        };
        if bytes.len() == full {
            Ok(())
        } else {
            Err(io::Error::new(TRANSIENT, format!("the reply broke off: {cause}")))
        }
    }
}

impl Download {
    /// Starts to fetch the first range. The others follow once reading begins.
    pub fn prefetch(&mut self) {
        self.fetch_ahead(1);
    }

    fn fetch_ahead(&mut self, window: usize) {
        while self.ahead.len() < window && self.asked < self.object.size {
            let mut allowance = None;
            if !self.ahead.is_empty() {
                let Ok(permit) = EXTRA_RANGES.try_acquire() else { return };
                allowance = Some(permit);
            }
            let range = self.asked
                ..self.object.size.min(self.asked + if self.asked == 0 { FIRST_RANGE_SIZE } else { RANGE_SIZE });
            self.asked = range.end;
            let object = self.object.clone();
            self.ahead.push_back(Fetch { task: runtime().spawn(async move { object.fetch(range).await }), allowance });
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.failed {
            return Err(io::Error::other("an earlier part of the object could not be read"));
        }
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = Cursor::default();
            self.prefetch();
            let Some(mut next) = self.ahead.pop_front() else { return Ok(0) };
            if let Some(first) = self.ahead.front_mut() {
                first.allowance = None;
            }
            self.fetch_ahead(WINDOW);
            let fetched = runtime().block_on(&mut next.task).map_err(io::Error::other).flatten();
            self.failed = fetched.is_err();
            self.current = Cursor::new(fetched?);
        }
        self.current.read(buffer)
    }
}
