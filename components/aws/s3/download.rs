//! Reads an object as ranges that are fetched ahead, several at once.

use std::collections::VecDeque;
use std::io::{self, Cursor, ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;

use aws_sdk_s3::operation::get_object::GetObjectOutput;
use parking_lot::Mutex;
use processor::{Ranges, Run};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;

use super::{Bucket, CONFLICT, Object, PAST_THE_END, TRANSIENT};
use crate::components::aws::{root_cause, runtime, unless_stopped};

const RANGE_SIZE: u64 = 4 << 20;
/// The memory of ranges of this size and more is kept for others, up to so much in all.
const LEAST_REUSED: usize = 128 << 10;
const MOST_SPARE: usize = 16 << 20;
/// How many ranges a download holds at once, unless a [`ReadAhead`] says otherwise.
const WINDOW: usize = 4;
/// The most that it gives a download to begin with.
const FIRST_WINDOW: usize = 8;

/// The bytes of an object. A broken connection is resumed where it broke.
pub struct Download {
    object: Arc<Object>,
    window: usize,
    /// Where the first range that has not been asked for starts.
    asked: u64,
    end: u64,
    ahead: VecDeque<Fetch>,
    /// The range that is being read. An error is final.
    current: io::Result<Cursor<Fetched>>,
    /// Its share of a [`ReadAhead`].
    room: Option<OwnedSemaphorePermit>,
}

/// The bytes of a range. Their memory then serves another, as mapping it anew costs more than filling it.
#[derive(Default)]
struct Fetched(Vec<u8>);

static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

impl Fetched {
    fn with_room(size: usize) -> Fetched {
        if size < LEAST_REUSED {
            return Fetched(Vec::with_capacity(size));
        }
        let (room, mut spare) = (size.next_multiple_of(size.next_power_of_two() / 4), SPARE.lock());
        let fitting = spare.iter().rposition(|own| own.capacity() == room);
        Fetched(fitting.map_or_else(|| Vec::with_capacity(room), |at| spare.remove(at)))
    }
}

impl AsRef<[u8]> for Fetched {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Fetched {
    fn drop(&mut self) {
        if self.0.capacity() >= LEAST_REUSED {
            let mut spare = SPARE.lock();
            self.0.clear();
            spare.push(std::mem::take(&mut self.0));
            while spare.iter().map(Vec::capacity).sum::<usize>() > MOST_SPARE {
                spare.remove(0);
            }
        }
    }
}

struct Fetch(JoinHandle<io::Result<Fetched>>);

impl Drop for Fetch {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The memory for downloads that begin before they are read: a window for each worker, and a spare.
///
/// It is counted in bytes, so that many small objects are on their way at once, or a few large ones.
pub struct ReadAhead {
    room: Arc<Semaphore>,
    window: usize,
    run: Run,
}

impl ReadAhead {
    pub fn new(run: &Run) -> ReadAhead {
        let windows = run.workers() + 1;
        let ranges = (run.buffer_memory() / RANGE_SIZE as usize).clamp(2, windows * FIRST_WINDOW);
        let room = Arc::new(Semaphore::new(ranges * RANGE_SIZE as usize));
        ReadAhead { room, window: (ranges / windows).max(2), run: run.clone() }
    }

    /// Begins a download once there is room, which is when enough earlier ones have been dropped.
    pub fn begin(&self, download: &mut Download) {
        let bytes = download.object.size.min(self.window as u64 * RANGE_SIZE);
        let room = self.room.clone().acquire_many_owned(bytes as u32);
        if let Some(room) = runtime().block_on(unless_stopped(&self.run, room)) {
            (download.room, download.window) = (room.ok(), self.window);
            download.fetch_ahead(None);
        }
    }
}

impl Bucket {
    /// The bytes that a key holds now. It takes one request less than [`Bucket::object`] would.
    pub fn open(&self, key: &str) -> io::Result<Download> {
        let reply = match self.wait(self.persist(key, || self.get(key, Some(0..RANGE_SIZE), None))) {
            Err(error) if error.kind() == PAST_THE_END => return Ok(self.object(key)?.download()),
            reply => reply?,
        };
        let total = |range: &String| range.rsplit('/').next()?.parse().ok();
        let size = reply.content_range.as_ref().map_or(reply.content_length, total);
        let size = size.ok_or_else(|| io::Error::other("the store did not say how large the object is"))?;
        let mut download = self.describe(key.into(), Some(size), reply.e_tag.clone(), reply.last_modified).download();
        download.fetch_ahead(Some(reply));
        Ok(download)
    }

    async fn get(&self, key: &str, range: Option<Range<u64>>, etag: Option<&str>) -> io::Result<GetObjectOutput> {
        self.call(|client| {
            let get = client.get_object().bucket(&*self.name).key(key).set_if_match(etag.map(String::from));
            get.set_range(range.as_ref().map(|range| format!("bytes={}-{}", range.start, range.end - 1))).send()
        })
        .await
    }
}

impl Object {
    /// Its bytes. Nothing is fetched before [`ReadAhead::begin`] or the first read.
    pub fn download(self) -> Download {
        self.download_from(0)
    }

    /// The same from an offset on.
    pub fn download_from(self, offset: u64) -> Download {
        let (end, object, current) = (self.size, Arc::new(self), Ok(Cursor::default()));
        Download { object, window: WINDOW, asked: offset, end, ahead: VecDeque::new(), current, room: None }
    }

    /// Its parts, each of which is on its way as soon as it is asked for.
    pub fn ranges(self) -> Ranges {
        Ranges::new(self.size, move |range| {
            let mut download = self.clone().download_from(range.start);
            download.end = range.end;
            download.fetch_ahead(None);
            Box::new(download)
        })
    }

    /// `reply` is that to a first request for the range, if one has been made.
    async fn fetch(&self, range: Range<u64>, mut reply: Option<GetObjectOutput>) -> io::Result<Fetched> {
        let (mut fetched, mut failures) = (Fetched::with_room((range.end - range.start) as usize), 0);
        loop {
            let (before, bytes) = (fetched.0.len(), &mut fetched.0);
            match self.append(range.start + before as u64..range.end, reply.take(), bytes).await {
                Ok(()) => return Ok(fetched),
                Err(error) if [CONFLICT, PAST_THE_END].contains(&error.kind()) => {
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

    /// Takes one reply for a range, and keeps what arrives of it.
    async fn append(&self, range: Range<u64>, reply: Option<GetObjectOutput>, bytes: &mut Vec<u8>) -> io::Result<()> {
        let mut reply = match reply {
            Some(reply) => reply,
            None => {
                let part = Some(range.clone()).filter(|range| *range != (0..self.size));
                self.bucket.get(&self.key, part, self.etag.as_deref()).await?
            }
        };
        let exact = |given: &String| given.starts_with(&format!("bytes {}-{}/", range.start, range.end - 1));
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
    /// What it reads.
    pub fn object(&self) -> &Object {
        &self.object
    }

    /// Waits for the first bytes, if they have been asked for. A failure is left for the first read.
    pub fn wait_for_start(&mut self) {
        if !self.ahead.is_empty() {
            self.advance();
        }
    }

    fn fetch_ahead(&mut self, mut reply: Option<GetObjectOutput>) {
        while self.ahead.len() < self.window && self.asked < self.end {
            let range = self.asked..self.end.min(self.asked + RANGE_SIZE);
            self.asked = range.end;
            let (object, reply) = (self.object.clone(), reply.take());
            self.ahead.push_back(Fetch(runtime().spawn(async move { object.fetch(range, reply).await })));
        }
    }

    /// Takes more room if no other download waits for it, as when one large object is the whole input.
    fn widen(&mut self) {
        let Some(room) = self.room.as_mut().filter(|_| self.asked < self.end) else { return };
        if let Ok(more) = room.semaphore().clone().try_acquire_many_owned(RANGE_SIZE as u32) {
            room.merge(more);
            self.window += 1;
        }
    }

    fn advance(&mut self) {
        self.current = Ok(Cursor::default());
        self.fetch_ahead(None);
        if let Some(mut next) = self.ahead.pop_front() {
            self.current = self.object.bucket.wait(async { (&mut next.0).await? }).map(Cursor::new);
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.as_ref().is_ok_and(|range| range.position() == range.get_ref().0.len() as u64) {
            self.widen();
            self.advance();
        }
        match &mut self.current {
            Ok(range) => range.read(buffer),
            Err(error) => Err(std::mem::replace(error, ErrorKind::BrokenPipe.into())),
        }
    }
}
