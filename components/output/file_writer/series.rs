//! Series of files: each one's buffer, its open file and its rotation.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use processor::{Commit, Delivery, PendingFile, Result, Run, Source};
use serde::{Deserialize, Serialize};

use super::config::{Format, Settings};
use super::encode::Heading;
use super::pack::{Index, Packed, Packer, opening};
use super::path::Identity;
use super::spill::Spill;

/// A daemon forgets a series that has had no file for this long.
const FORGET_AFTER: Duration = Duration::from_secs(600);

pub struct Series {
    identity: Identity,
    filling: Mutex<Filling>,
    sink: Mutex<Sink>,
}

#[derive(Default)]
struct Filling {
    /// Where the rows that come before `text` are set aside, and their size.
    spilled: Vec<Range<u64>>,
    spilled_size: usize,
    text: Vec<u8>,
    /// How many pieces have been cut. They are appended in that order, whichever is compressed first.
    tickets: u64,
    /// When the present file got its first record.
    since: Option<Instant>,
}

struct Sink {
    names: Names,
    file: Option<PendingFile>,
    index: Index,
    next_ticket: u64,
    /// Pieces that are ahead of their turn, and whether each finishes the file.
    early: BTreeMap<u64, (Packed<'static>, bool)>,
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
    heading: Option<Heading>,
    /// A batch's series, each with its open file.
    series: Vec<(Identity, Names, Option<u64>)>,
}

/// Text that has its place in a series and is still to be compressed.
pub struct Piece {
    series: Arc<Series>,
    ticket: u64,
    text: Text,
    finishes: bool,
}

enum Text {
    /// A part of the worker's text.
    Part(Range<usize>),
    /// What a series had set aside, and its buffer.
    Taken(Vec<Range<u64>>, Vec<u8>),
}

pub struct AllSeries {
    settings: Arc<Settings>,
    run: Run,
    series: Mutex<foldhash::HashMap<Identity, Arc<Series>>>,
    /// Changes when series are forgotten, so that the workers forget them too.
    generation: AtomicU64,
    first_rotation: AtomicU64,
    heading: OnceLock<Heading>,
    /// What each file starts with.
    opening: OnceLock<Vec<u8>>,
    /// How much text makes a piece.
    piece: usize,
    /// Whether Parquet files are due to rotate, which they all do at the next checkpoint.
    due: AtomicBool,
    spill: Spill,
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
            heading: saved.heading.map(OnceLock::from).unwrap_or_default(),
            opening: OnceLock::new(),
            // Each worker may hold one, and its encoded form, besides those that are being filled.
            piece: settings.piece.min((run.buffer_memory() / (2 * run.workers())).max(1 << 20)),
            due: false.into(),
            spill: Spill::default(),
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

    fn is_parquet(&self) -> bool {
        self.settings.format == Format::Parquet
    }

    pub fn agree_on(&self, heading: Heading, source: &Source) -> Result<()> {
        ensure!(
            *self.heading.get_or_init(|| heading.clone()) == heading,
            "{} has other columns than an earlier source, so one header cannot fit both; choose some with Columns",
            source.name
        );
        if self.opening.get().is_none() {
            let _ = self.opening.set(opening(&heading, self.settings.codec)?);
        }
        Ok(())
    }

    /// Adds a part of `text` to a series, which may fill a piece. The series may take the `spare` buffer.
    pub fn add(
        &self,
        series: &Arc<Series>,
        text: &mut Vec<u8>,
        part: Range<usize>,
        spare: &mut Vec<u8>,
    ) -> Option<Piece> {
        let (mut filling, mut full) = (series.filling.lock(), None);
        filling.since.get_or_insert_with(Instant::now);
        let waiting = filling.spilled_size + filling.text.len();
        if waiting == 0 && part.len() >= self.piece / 2 {
            return Some(filling.cut(series, Text::Part(part), false));
        }
        if waiting + part.len() >= self.piece {
            if !self.is_parquet() {
                let start = text.len();
                text.append(&mut filling.text);
                text.extend_from_within(part);
                return Some(filling.cut(series, Text::Part(start..text.len()), false));
            }
            full = Some(self.take(series, &mut filling, false));
            self.buffered.fetch_add(spare.capacity(), Relaxed);
            filling.text = std::mem::take(spare);
        }
        let (room, length) = (filling.text.capacity(), filling.text.len() + part.len());
        if length > room {
            let more = (length * 2).min(self.piece).max(length) - filling.text.len();
            filling.text.reserve_exact(more);
            self.buffered.fetch_add(filling.text.capacity() - room, Relaxed);
        }
        filling.text.extend_from_slice(&text[part]);
        full
    }

    /// Makes a piece of all that a series holds, with its buffer.
    fn take(&self, series: &Arc<Series>, filling: &mut Filling, finishes: bool) -> Piece {
        self.buffered.fetch_sub(filling.text.capacity(), Relaxed);
        filling.spilled_size = 0;
        filling.since.take_if(|_| finishes);
        let text = Text::Taken(std::mem::take(&mut filling.spilled), std::mem::take(&mut filling.text));
        filling.cut(series, text, finishes)
    }

    /// Packs a piece and appends it, with any that were waiting for it. Gives back its buffer, emptied.
    pub fn store(&self, piece: Piece, text: &[u8], packer: &mut Packer) -> Result<Vec<u8>> {
        let mut buffer = Vec::new();
        let text = match piece.text {
            Text::Part(part) => &text[part],
            Text::Taken(spilled, taken) => {
                buffer = taken;
                self.spill.take(&spilled, &mut buffer)?;
                &buffer
            }
        };
        let (series, packed) = (&piece.series, packer.pack(text, self.heading.get())?);
        let mut sink = series.sink.lock();
        if piece.ticket == sink.next_ticket {
            self.append(series, &mut sink, packed, piece.finishes)?;
        } else {
            sink.early.insert(piece.ticket, (packed.into_owned(), piece.finishes));
        }
        while let Some((packed, finishes)) = {
            let next = sink.next_ticket;
            sink.early.remove(&next)
        } {
            self.append(series, &mut sink, packed, finishes)?;
        }
        buffer.clear();
        Ok(buffer)
    }

    fn append(&self, series: &Series, sink: &mut Sink, packed: Packed, finishes: bool) -> Result<()> {
        sink.next_ticket += 1;
        let starts = !packed.bytes.is_empty()
            && if self.settings.stdout { sink.names.last.as_os_str().is_empty() } else { sink.file.is_none() };
        let opening = self.opening.get().filter(|_| starts).map_or(&[][..], Vec::as_slice);
        if self.settings.stdout {
            sink.names.last.extend(starts.then_some("-"));
            return self.print(&[opening, &packed.bytes]);
        }
        if starts {
            sink.file = Some(self.start_file(&series.identity, &mut sink.names)?);
        }
        let Some(file) = &mut sink.file else { return Ok(()) };
        let size = file.size() + (opening.len() + packed.bytes.len()) as u64;
        let mut full = self.settings.rotate_size.is_some_and(|most| size > most);
        // A daemon's finished files wait for a checkpoint, and without an interval nothing else brings one.
        if full && self.is_parquet() && self.run.is_endless() && self.settings.rotate_interval.is_none() {
            self.ask_to_rotate();
            full = false;
        }
        sink.index.extend(packed.index);
        let closing = match finishes || full {
            true => std::mem::take(&mut sink.index).closing(self.heading.get(), self.settings.codec)?,
            false => Vec::new(),
        };
        // Each append opens the file, which costs more than copying a small piece.
        let parts = [opening, &packed.bytes, &closing];
        if packed.bytes.len() < 32 << 10 {
            Some(parts.concat()).filter(|bytes| !bytes.is_empty()).map_or(Ok(()), |bytes| file.append(&bytes))?;
        } else {
            parts.into_iter().filter(|bytes| !bytes.is_empty()).try_for_each(|bytes| file.append(bytes))?;
        }
        if let Some(file) = sink.file.take_if(|_| finishes || full) {
            file.publish();
            sink.finished = Instant::now();
            // The next Parquet file inherits the age, since the finished one still waits for a checkpoint.
            if !finishes && !self.is_parquet() {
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
    fn flush(&self, series: &Arc<Series>, finishes: bool, packer: &mut Packer) -> Result<()> {
        let piece = self.take(series, &mut series.filling.lock(), finishes);
        self.store(piece, &[], packer).map(drop)
    }

    /// Frees a series' buffer, without making a small row group of it.
    fn set_aside(&self, series: &Series) -> Result<()> {
        let mut filling = series.filling.lock();
        let text = std::mem::take(&mut filling.text);
        self.buffered.fetch_sub(text.capacity(), Relaxed);
        if !text.is_empty() {
            filling.spilled.push(self.spill.put(&text, &self.run)?);
            filling.spilled_size += text.len();
        }
        Ok(())
    }

    /// Empties the largest buffers when all together pass the budget.
    pub fn keep_to_budget(&self, packer: &mut Packer) -> Result<()> {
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
        all.iter().take_while(|_| self.buffered.load(Relaxed) > budget / 4 * 3).try_for_each(|series| {
            if self.is_parquet() { self.set_aside(series) } else { self.flush(series, false, packer) }
        })
    }

    pub fn rotate_due(&self, packer: &mut Packer) -> Result<()> {
        // Somebody may be watching stdout.
        let Some(interval) = self.settings.rotate_interval.or(self.settings.stdout.then_some(Duration::ZERO)) else {
            return Ok(());
        };
        let now = Instant::now();
        let due = |series: &&Arc<Series>| series.filling.lock().since.is_some_and(|since| now - since >= interval);
        if !self.is_parquet() {
            return self.list().iter().filter(due).try_for_each(|series| self.flush(series, true, packer));
        }
        if self.list().iter().any(|series| due(&series)) {
            self.ask_to_rotate();
        }
        Ok(())
    }

    fn ask_to_rotate(&self) {
        self.due.store(true, Relaxed);
        self.run.request_checkpoint();
    }

    /// A Parquet file is of no use until it is finished, so a checkpoint finishes them all.
    pub fn can_checkpoint(&self) -> bool {
        let empty = || self.series.lock().values().all(|series| series.filling.lock().since.is_none());
        !self.is_parquet() || self.settings.path.changes_between_rotations() && (self.due.load(Relaxed) || empty())
    }

    pub fn checkpoint(&self, commit: &mut Commit) -> Result<()> {
        let (all, next, finishes) = (self.list(), AtomicUsize::new(0), commit.is_final() || self.is_parquet());
        let flush_some = || {
            let mut packer = Packer::new(self.settings.codec);
            std::iter::from_fn(|| all.get(next.fetch_add(1, Relaxed)))
                .try_for_each(|series| self.flush(series, finishes, &mut packer))
        };
        // The workers stand still, so their cores are free.
        std::thread::scope(|scope| {
            let others: Vec<_> = (1..self.run.workers().min(all.len())).map(|_| scope.spawn(flush_some)).collect();
            let own = flush_some();
            others
                .into_iter()
                .map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .fold(own, Result::and)
        })?;

        self.due.store(false, Relaxed);
        self.spill.clear();

        let mut saved = Saved::default();
        if self.run.is_endless() {
            let highest = all.iter().map(|series| series.sink.lock().names.rotation).max();
            saved.first_rotation = highest.unwrap_or(0).max(self.first_rotation.load(Relaxed));
            self.forget_idle();
        } else if !commit.is_final() {
            let save = |series: &Arc<Series>| {
                let sink = series.sink.lock();
                (series.identity.clone(), sink.names.clone(), sink.file.as_ref().map(PendingFile::id))
            };
            (saved.series, saved.heading) = (all.iter().map(save).collect(), self.heading.get().cloned());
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
        let sink = Sink {
            names,
            file,
            index: Index::default(),
            next_ticket: 0,
            early: BTreeMap::new(),
            finished: Instant::now(),
        };
        Arc::new(Series { identity, filling: Mutex::new(filling), sink: Mutex::new(sink) })
    }
}

impl Filling {
    fn cut(&mut self, series: &Arc<Series>, text: Text, finishes: bool) -> Piece {
        self.tickets += 1;
        Piece { series: series.clone(), ticket: self.tickets - 1, text, finishes }
    }
}
