//! One source on its way through the workers.
//!
//! Chunks are cut at newlines, and a newline may lie inside a quoted field. A worker frames its
//! chunk on the guess that it starts a record, which lets one large file use every worker, and then
//! takes over from the chunk before. Only if that left a record open is the chunk framed again.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::order::Order;
use super::queue::Job;
use super::shared::{Shared, Stopped};
use super::{Receipt, Turn};
use crate::format::{Binder, Chunker, Cut, Framer, Header, Slicer};
use crate::metrics::Counter;
use crate::record::{Batch, Layout, Row};
use crate::state::Position;
use crate::{Body, Reason, Result, Sieve, Source};

/// Small enough to stay in a core's cache from decompression to compression.
pub(super) const CHUNK: usize = 256 << 10;

/// A source that waits to be opened.
pub(super) struct Pulled {
    pub source: Source,
    pub resume: Position,
    pub open: super::Opener,
}

pub(super) struct Lane {
    pub source: Arc<Source>,
    pub order: Arc<Order>,
    /// `None` if the source is empty.
    pub header: Option<Header>,
    pub layout: Mutex<Arc<Layout>>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The start of a record that goes on in the next chunk.
    open: Vec<u8>,
    /// Where the last chunk ended, and how many lines come before `open`.
    offset: u64,
    lines: u64,
}

pub(super) struct Chunk {
    pub lane: Arc<Lane>,
    pub data: Vec<u8>,
    pub cut: Cut,
    /// Whether no record goes on past it.
    pub closed: bool,
    pub receipt: Option<Receipt>,
}

impl Chunk {
    /// About how much memory it holds.
    pub fn size(&self) -> usize {
        if self.cut.slice.is_some() { CHUNK } else { self.data.capacity() }
    }

    /// Something that holds no records and is a reject as a whole.
    pub fn refused(shared: &Shared, source: Arc<Source>, content: &[u8], reason: Reason, receipt: Receipt) -> Chunk {
        let layout = Mutex::default();
        let lane = Arc::new(Lane { source, order: Arc::default(), header: None, layout, progress: Mutex::default() });
        let data = content[..content.len().min(shared.settings.max_record)].to_vec();
        Chunk {
            lane,
            cut: Cut { length: data.len(), refused: Some(reason), ..Cut::default() },
            data,
            closed: true,
            receipt: Some(receipt),
        }
    }
}

impl Lane {
    pub fn bind(header: Option<&Header>, binder: &Binder) -> Result<Arc<Layout>> {
        header.map_or_else(|| Ok(binder.blank()), |header| binder.bind(header))
    }

    /// Where a later run would go on, if the source can be read again.
    pub fn position(&self) -> Option<Position> {
        let progress = self.progress.lock();
        let version = self.source.version.clone()?;
        let offset = progress.offset - progress.open.len() as u64;
        Some(Position { version, offset, lines: progress.lines, done: false })
    }

    /// JSON lines take their columns from the first record, which may come after the source has begun.
    pub fn settle(&self, binder: &Binder, chunk: &[u8]) {
        let mut layout = self.layout.lock();
        if let Some(settled) = binder.settle(&layout, chunk) {
            *layout = settled;
        }
    }

    /// Frames the chunk that `batch` holds, with whatever the one before left open.
    pub fn frame(&self, batch: &mut Batch, framer: &mut Framer, cut: Cut, closed: bool, turn: &mut Turn) {
        (batch.source, batch.layout) = (self.source.clone(), self.layout.lock().clone());
        let refused = cut.refused.map(|reason| (batch.chunk[..cut.length].to_vec(), reason));
        let (mut length, closed) = if refused.is_some() { (0, true) } else { (cut.length, closed) };
        let mut framed = framer.frame(batch, length, closed);
        if let Some(slice) = cut.slice {
            framed.lines = slice.len() as u32;
            batch.clear();
            batch.slice = Some(*slice);
        }

        turn.wait();
        let mut progress = self.progress.lock();
        batch.first_line = progress.lines + 1;
        let hopeless = progress.open.len() + length < framer.max_record && !closed;
        if !progress.open.is_empty() && hopeless && memchr::memchr(b'"', &batch.chunk[..length]).is_none() {
            // Without a quote the record cannot end here, and framing it again would be quadratic.
            progress.open.extend_from_slice(&batch.chunk[..length]);
            framed = framer.frame(batch, 0, closed);
        } else {
            if !progress.open.is_empty() {
                progress.open.extend_from_slice(&batch.chunk[..length]);
                length = progress.open.len();
                batch.chunk = std::mem::take(&mut progress.open);
                framed = framer.frame(batch, length, closed);
            }
            progress.open.extend_from_slice(&batch.chunk[framed.bytes..length]);
        }
        if let Some((content, reason)) = refused {
            batch.chunk.truncate(length);
            batch.chunk.extend(content);
            let row = Row { start: length as u32, end: batch.chunk.len() as u32, line: framed.lines, ..Row::default() };
            framer.faults.push((row, reason));
            framed.lines += 1;
        }
        progress.lines += u64::from(framed.lines);
        progress.offset = progress.offset.max(cut.offset);
        drop(progress);
        turn.pass();
    }
}

/// An open source.
pub(super) struct Reading {
    pub lane: Arc<Lane>,
    /// `None` if the source is empty, or comes as messages.
    chunker: Option<Box<Chunker>>,
}

impl Reading {
    /// Reads the header, and goes to where an earlier run stopped. A `live` source may fall silent.
    pub fn open(shared: &Shared, source: Source, resume: Position, body: Body, live: bool) -> Result<Reading> {
        let counter = if source.size.is_some() { shared.counts.source_bytes_done.clone() } else { Counter::default() };
        let mut chunker = Chunker::open(&source.name, body, counter, &shared.binder(), live)?;
        let header = chunker.header(&source.name, &shared.binder(), !shared.settings.endless);
        let usable = header
            .and_then(|header| header.as_ref().map(|header| shared.binder().bind(header)).transpose().map(|_| header));
        let header = match usable {
            Ok(Some(header)) => header,
            Ok(None) => {
                return Ok(Reading { lane: Reading::lane(shared, source, None, Position::default())?, chunker: None });
            }
            Err(error) => {
                let rest = chunker.rest();
                if live && source.version.is_none() && shared.settings.endless && !rest.is_empty() {
                    let chunk = Chunk::refused(
                        shared,
                        Arc::new(source),
                        &rest,
                        format!("{error:#}").into(),
                        Receipt::default(),
                    );
                    shared.queue.push(Job::Chunk(chunk))?;
                }
                return Err(error);
            }
        };
        if header.titles.is_some() && header.lines > 0 && shared.is_news(&header) {
            let titles = if header.skipped > 0 {
                format!(", below {} title rows that are skipped", header.skipped)
            } else {
                String::new()
            };
            tracing::info!("{}: line {} is a header{titles}", source.name, header.lines);
        }
        let start = Position {
            offset: resume.offset.max(header.bytes as u64),
            lines: resume.lines.max(header.lines),
            ..resume
        };
        chunker.skip_to(start.offset)?;
        Ok(Reading { lane: Reading::lane(shared, source, Some(header), start)?, chunker: Some(Box::new(chunker)) })
    }

    pub fn of_messages(shared: &Shared, source: Source) -> Result<Reading> {
        let header = shared.binder().no_header(&source.name)?;
        Ok(Reading { lane: Reading::lane(shared, source, Some(header), Position::default())?, chunker: None })
    }

    fn lane(shared: &Shared, source: Source, header: Option<Header>, start: Position) -> Result<Arc<Lane>> {
        // Held so that a reload either sees this lane or has already changed the binder.
        let mut lanes = shared.lanes.lock();
        let binder = shared.binder();
        let layout = Lane::bind(header.as_ref(), &binder)?;
        if binder.is_settled() && !shared.settings.ordered {
            shared.queue.allow_open(shared.settings.workers);
        }
        let lane = Arc::new(Lane {
            order: if shared.settings.ordered { shared.order.clone() } else { Arc::default() },
            header,
            layout: Mutex::new(layout),
            progress: Mutex::new(Progress { open: Vec::new(), offset: start.offset, lines: start.lines }),
            source: Arc::new(source),
        });
        lanes.insert(lane.source.number, lane.clone());
        Ok(lane)
    }

    /// Tells a source that is stored by column what will be read, and which rows it may leave out.
    pub fn expect(&mut self, sieves: &[Sieve]) {
        let layout = self.lane.layout.lock().clone();
        let Some(slicer) = self.slicer() else { return };
        let sieves = sieves.iter().map_while(|sieve| Some((layout.column_of(sieve.field)?, sieve.clone()))).collect();
        slicer.expect(&layout.reads.iter().map(|&(_, at)| at as usize).collect::<Vec<_>>(), sieves);
    }

    /// Its reader, if it is stored by column.
    pub fn slicer(&mut self) -> Option<&mut Box<dyn Slicer>> {
        self.chunker.as_mut()?.slicer.as_mut()
    }

    pub fn next(&mut self, buffer: &mut Vec<u8>) -> io::Result<Cut> {
        match &mut self.chunker {
            Some(chunker) => chunker.next(buffer, CHUNK),
            None => Ok(Cut { last: true, ..Cut::default() }),
        }
    }

    fn chunk(&self, data: Vec<u8>, cut: Cut) -> Chunk {
        Chunk { lane: self.lane.clone(), data, closed: cut.last, cut, receipt: None }
    }

    /// Reads a live source to its end, on the input's thread.
    pub fn push_all(mut self, shared: &Shared) -> Result<()> {
        let (mut buffer, mut handed) = (Vec::new(), 0);
        let error = loop {
            let cut = match self.next(&mut buffer) {
                Ok(cut) => cut,
                Err(error) => break anyhow::Error::from(error),
            };
            let last = cut.last;
            handed = cut.offset;
            let data = if cut.length < CHUNK / 4 {
                buffer[..cut.length].to_vec()
            } else {
                std::mem::replace(&mut buffer, shared.spare_buffer())
            };
            shared.queue.push(Job::Chunk(self.chunk(data, cut)))?;
            if last {
                return Ok(());
            }
        };
        if self.lane.source.version.is_none() {
            let rest = self.chunker.as_mut().map(|chunker| chunker.rest()).unwrap_or_default();
            let (whole, torn) = rest.split_at(memchr::memrchr(b'\n', &rest).map_or(0, |at| at + 1));
            let cut = Cut { length: whole.len(), last: torn.is_empty(), ..Cut::default() };
            shared.queue.push(Job::Chunk(self.chunk(whole.into(), cut)))?;
            if !torn.is_empty() {
                let reason = if Stopped::caused(&error) {
                    "the run stopped in the middle of this line"
                } else {
                    "its source broke off in the middle of this line"
                };
                let cut = Cut { length: torn.len(), last: true, refused: Some(reason.into()), ..Cut::default() };
                shared.queue.push(Job::Chunk(self.chunk(torn.into(), cut)))?;
            }
        } else if shared.settings.endless {
            self.set_aside(shared, handed);
        }
        Err(error)
    }

    /// Keeps only the position, once the workers have reached it, so that the input can offer the
    /// source again in this run.
    fn set_aside(self, shared: &Shared, offset: u64) {
        while self.lane.progress.lock().offset < offset {
            if shared.is_abandoned() {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        let source = &self.lane.source;
        shared.positions.lock().extend(self.lane.position().map(|position| (source.position_key().into(), position)));
        shared.lanes.lock().remove(&source.number);
    }

    pub fn message(&mut self, mut records: Vec<u8>, receipt: Receipt) -> Result<Chunk> {
        anyhow::ensure!(records.len() < 1 << 30, "{}: a message passes the limit of 1 GiB", self.lane.source.name);
        if records.last().is_some_and(|&byte| byte != b'\n') {
            records.push(b'\n');
        }
        let cut = Cut { length: records.len(), ..Cut::default() };
        Ok(Chunk { closed: true, receipt: Some(receipt), ..self.chunk(records, cut) })
    }

    pub fn end_of_messages(self) -> Chunk {
        self.chunk(Vec::new(), Cut { last: true, ..Cut::default() })
    }
}
