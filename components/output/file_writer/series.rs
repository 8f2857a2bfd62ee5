//! Series of files: each one's buffer, its open file and its rotation.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use processor::{Commit, Delivery, PendingFile, Result, Run, Source};
use serde::{Deserialize, Serialize};

use super::compress::Compressor;
use super::config::Settings;
use super::path::Identity;

/// A daemon forgets a series that has had no file for this long.
const FORGET_AFTER: Duration = Duration::from_secs(600);

pub struct Series {
    identity: Identity,
    filling: Mutex<Filling>,
    sink: Mutex<Sink>,
}

#[derive(Default)]
struct Filling {
    text: Vec<u8>,
    /// How many pieces have been cut. They are appended in that order, whichever is compressed first.
    tickets: u64,
    /// When the present file got its first record.
    since: Option<Instant>,
}

struct Sink {
    names: Names,
    file: Option<PendingFile>,
    next_ticket: u64,
    /// Pieces that are ahead of their turn, and whether each finishes the file.
    early: BTreeMap<u64, (Vec<u8>, bool)>,
    finished: Instant,
}

#[derive(Clone, Serialize, Deserialize)]
struct Names {
    uuid: String,
    /// The next file's number.
    rotation: u64,
    /// What the template gave for the last file.
    last: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
struct Saved {
    /// The number from which a daemon's series count, so that it never reuses a name.
    first_rotation: u64,
    header: Option<Vec<u8>>,
    /// A batch's series, each with its open file.
    series: Vec<(Identity, Names, Option<u64>)>,
}

/// Text that has its place in a series and is still to be compressed.
pub struct Piece {
    series: Arc<Series>,
    ticket: u64,
    text: Range<usize>,
    finishes: bool,
}

pub struct AllSeries {
    settings: Arc<Settings>,
    run: Run,
    series: Mutex<foldhash::HashMap<Identity, Arc<Series>>>,
    /// Changes when series are forgotten, so that the workers forget them too.
    generation: AtomicU64,
    first_rotation: AtomicU64,
    header: OnceLock<Vec<u8>>,
    /// The room that the buffers take.
    buffered: AtomicUsize,
    /// Held while they are being emptied.
    trimming: Mutex<()>,
}

impl AllSeries {
    pub fn open(settings: Arc<Settings>, run: &Run) -> Result<AllSeries> {
        let saved: Saved = run.saved()?.unwrap_or_default();
        let restore = |(identity, names, file): (Identity, Names, Option<u64>)| {
            (identity.clone(), Series::new(identity, names, file.and_then(|id| run.reopen_file(id))))
        };
        Ok(AllSeries {
            series: Mutex::new(saved.series.into_iter().map(restore).collect()),
            first_rotation: saved.first_rotation.into(),
            header: saved.header.map(OnceLock::from).unwrap_or_default(),
            generation: 0.into(),
            buffered: 0.into(),
            trimming: Mutex::default(),
            run: run.clone(),
            settings,
        })
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    pub fn series(&self, identity: Identity) -> Arc<Series> {
        let names = || Names {
            uuid: uuid::Uuid::new_v4().to_string(),
            rotation: self.first_rotation.load(Relaxed),
            last: PathBuf::new(),
        };
        self.series
            .lock()
            .entry(identity)
            .or_insert_with_key(|identity| Series::new(identity.clone(), names(), None))
            .clone()
    }

    fn list(&self) -> Vec<Arc<Series>> {
        self.series.lock().values().cloned().collect()
    }

    pub fn agree_on_header(&self, header: &[u8], source: &Source) -> Result<()> {
        ensure!(
            self.header.get_or_init(|| header.into()) == header,
            "{} has other columns than an earlier source, so one header cannot fit both; choose some with Columns",
            source.name
        );
        Ok(())
    }

    /// Adds a part of `text` to a series. If that fills a piece, the piece is left in `text`.
    pub fn add(&self, series: &Arc<Series>, text: &mut Vec<u8>, part: Range<usize>) -> Option<Piece> {
        let (mut filling, piece) = (series.filling.lock(), self.settings.piece);
        filling.since.get_or_insert_with(Instant::now);
        let length = filling.text.len() + part.len();
        if filling.text.is_empty() && length >= piece / 2 {
            return Some(filling.cut(series, part, false));
        }
        if length >= piece {
            let start = text.len();
            text.append(&mut filling.text);
            text.extend_from_within(part);
            return Some(filling.cut(series, start..text.len(), false));
        }
        let room = filling.text.capacity();
        if length > room {
            let more = (length * 2).min(piece) - filling.text.len();
            filling.text.reserve_exact(more);
            self.buffered.fetch_add(filling.text.capacity() - room, Relaxed);
        }
        filling.text.extend_from_slice(&text[part]);
        None
    }

    /// Compresses a piece and appends it, with any that were waiting for it.
    pub fn store(&self, piece: Piece, text: &[u8], compressor: &mut Compressor) -> Result<()> {
        let (series, packed) = (&piece.series, compressor.compress(&text[piece.text])?);
        let mut sink = series.sink.lock();
        if piece.ticket != sink.next_ticket {
            sink.early.insert(piece.ticket, (packed.into(), piece.finishes));
            return Ok(());
        }
        self.append(series, &mut sink, packed, piece.finishes)?;
        while let Some((packed, finishes)) = {
            let next = sink.next_ticket;
            sink.early.remove(&next)
        } {
            self.append(series, &mut sink, &packed, finishes)?;
        }
        Ok(())
    }

    fn append(&self, series: &Series, sink: &mut Sink, packed: &[u8], finishes: bool) -> Result<()> {
        sink.next_ticket += 1;
        let mut header = Vec::new();
        let starts = !packed.is_empty()
            && if self.settings.stdout { sink.names.last.as_os_str().is_empty() } else { sink.file.is_none() };
        if let Some(text) = self.header.get().filter(|_| starts) {
            header = Compressor::new(self.settings.codec).compress(text)?.into();
        }
        if self.settings.stdout {
            sink.names.last.extend(starts.then_some("-"));
            return self.print(&[&header, packed]);
        }
        if starts {
            sink.file = Some(self.start_file(&series.identity, &mut sink.names)?);
        }
        let Some(file) = &mut sink.file else { return Ok(()) };
        [&header, packed].into_iter().filter(|bytes| !bytes.is_empty()).try_for_each(|bytes| file.append(bytes))?;
        let full = self.settings.rotate_size.is_some_and(|most| file.size() > most);
        if let Some(file) = sink.file.take_if(|_| finishes || full) {
            file.publish();
            sink.finished = Instant::now();
            if !finishes {
                series.filling.lock().since = Some(sink.finished);
            }
        }
        Ok(())
    }

    fn print(&self, pieces: &[&[u8]]) -> Result<()> {
        let mut stdout = std::io::stdout().lock();
        let written = pieces.iter().try_for_each(|bytes| stdout.write_all(bytes)).and_then(|()| stdout.flush());
        if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            self.run.reader_left();
        }
        written.context("cannot write to stdout")
    }

    fn start_file(&self, identity: &Identity, names: &mut Names) -> Result<PendingFile> {
        let mut path = self.settings.path.render(identity, &names.uuid, names.rotation)?;
        // A name that holds only the time repeats if files rotate faster than it changes.
        if std::mem::replace(&mut names.last, path.clone()) == path {
            path = Delivery::alternative(&path, names.rotation);
        }
        names.rotation += 1;
        let mut file = self.run.create_file(&path)?;
        identity.source.iter().for_each(|(name, _)| file.made_from(&Source::new(name)));
        Ok(file)
    }

    /// Writes out a series' buffer, and frees it.
    fn flush(&self, series: &Arc<Series>, finishes: bool, compressor: &mut Compressor) -> Result<()> {
        let mut filling = series.filling.lock();
        let text = std::mem::take(&mut filling.text);
        self.buffered.fetch_sub(text.capacity(), Relaxed);
        filling.since.take_if(|_| finishes);
        let piece = filling.cut(series, 0..text.len(), finishes);
        drop(filling);
        self.store(piece, &text, compressor)
    }

    /// Empties the largest buffers when all together pass the budget.
    pub fn keep_to_budget(&self, compressor: &mut Compressor) -> Result<()> {
        let budget = self.run.buffer_memory();
        if self.buffered.load(Relaxed) <= budget {
            return Ok(());
        }
        // The other workers go on meanwhile, but only so far.
        let far_over = self.buffered.load(Relaxed) > budget + budget / 8;
        let Some(_turn) = (if far_over { Some(self.trimming.lock()) } else { self.trimming.try_lock() }) else {
            return Ok(());
        };
        let mut all = self.list();
        all.sort_by_cached_key(|series| std::cmp::Reverse(series.filling.lock().text.capacity()));
        all.iter()
            .take_while(|_| self.buffered.load(Relaxed) > budget / 4 * 3)
            .try_for_each(|series| self.flush(series, false, compressor))
    }

    pub fn rotate_due(&self, compressor: &mut Compressor) -> Result<()> {
        // Somebody may be watching stdout.
        let Some(interval) = self.settings.rotate_interval.or(self.settings.stdout.then_some(Duration::ZERO)) else {
            return Ok(());
        };
        let now = Instant::now();
        let due = |series: &&Arc<Series>| series.filling.lock().since.is_some_and(|since| now - since >= interval);
        self.list().iter().filter(due).try_for_each(|series| self.flush(series, true, compressor))
    }

    pub fn checkpoint(&self, commit: &mut Commit) -> Result<()> {
        let (all, next, finishes) = (self.list(), AtomicUsize::new(0), commit.is_final());
        let flush_some = || {
            let mut compressor = Compressor::new(self.settings.codec);
            std::iter::from_fn(|| all.get(next.fetch_add(1, Relaxed)))
                .try_for_each(|series| self.flush(series, finishes, &mut compressor))
        };
        // The workers stand still, so their cores are free.
        std::thread::scope(|scope| {
            let others: Vec<_> = (1..self.run.workers().min(all.len() / 4)).map(|_| scope.spawn(flush_some)).collect();
            let own = flush_some();
            others
                .into_iter()
                .map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .fold(own, Result::and)
        })?;

        let mut saved = Saved::default();
        if self.run.is_endless() {
            let highest = all.iter().map(|series| series.sink.lock().names.rotation).max();
            saved.first_rotation = highest.unwrap_or(0).max(self.first_rotation.load(Relaxed));
            self.forget_idle();
        } else if !finishes {
            let save = |series: &Arc<Series>| {
                let sink = series.sink.lock();
                (series.identity.clone(), sink.names.clone(), sink.file.as_ref().map(PendingFile::id))
            };
            (saved.series, saved.header) = (all.iter().map(save).collect(), self.header.get().cloned());
        }
        commit.save(&saved)
    }

    fn forget_idle(&self) {
        self.series.lock().retain(|_, series| {
            let sink = series.sink.lock();
            let idle = !self.settings.stdout && sink.file.is_none() && sink.finished.elapsed() > FORGET_AFTER;
            if idle {
                self.first_rotation.fetch_max(sink.names.rotation, Relaxed);
                self.generation.fetch_add(1, Relaxed);
            }
            !idle
        });
    }
}

impl Series {
    fn new(identity: Identity, names: Names, file: Option<PendingFile>) -> Arc<Series> {
        let filling = Filling { since: file.as_ref().map(|_| Instant::now()), ..Filling::default() };
        let sink = Sink { names, file, next_ticket: 0, early: BTreeMap::new(), finished: Instant::now() };
        Arc::new(Series { identity, filling: Mutex::new(filling), sink: Mutex::new(sink) })
    }
}

impl Filling {
    fn cut(&mut self, series: &Arc<Series>, text: Range<usize>, finishes: bool) -> Piece {
        self.tickets += 1;
        Piece { series: series.clone(), ticket: self.tickets - 1, text, finishes }
    }
}
