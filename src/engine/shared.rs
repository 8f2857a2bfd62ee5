//! What all the threads of one run share.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use parking_lot::{Condvar, Mutex, RwLock};

use super::lane::Lane;
use super::order::Order;
use super::pipeline::Tallies;
use super::queue::Queue;
use super::rejects::RejectFile;
use super::uploader::Uploader;
use super::{Gate, Run, Settings};
use crate::format::{Binder, Header};
use crate::metrics::{Counter, Stats};
use crate::state::{Files, Position, Store};
use crate::{Error, Result, Source};

/// What an input is told when the run is stopping or has failed. It is no failure of its own.
#[derive(Debug)]
pub(super) struct Stopped;

impl Stopped {
    pub fn caused(error: &Error) -> bool {
        let wrapped = |cause: &(dyn std::error::Error + 'static)| {
            cause.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref::<Stopped>().map(drop)
        };
        error.chain().any(|cause| cause.is::<Stopped>() || wrapped(cause).is_some())
    }
}

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the run is stopping")
    }
}

impl std::error::Error for Stopped {}

/// Why a run ends without its last checkpoint.
pub(super) enum Abort {
    Failed(Error),
    /// The checkpoint that a batch resumed from does not fit its sources.
    StartOver(String),
    ReaderLeft,
}

/// A flag that threads can sleep on.
#[derive(Default)]
pub(super) struct Halt {
    set: Mutex<bool>,
    changed: Condvar,
}

impl Halt {
    pub fn set(&self) {
        *self.set.lock() = true;
        self.changed.notify_all();
    }

    pub fn is_set(&self) -> bool {
        *self.set.lock()
    }

    /// Returns whether it is still clear.
    pub fn sleep(&self, time: Duration) -> bool {
        let mut set = self.set.lock();
        self.changed.wait_while_for(&mut set, |set| !*set, time);
        !*set
    }
}

#[derive(Default)]
pub(super) struct Counts {
    pub read: Counter,
    pub bytes_read: Counter,
    pub unparsable: Counter,
    pub sources: Counter,
    pub sources_done: Counter,
    pub source_bytes: Counter,
    pub source_bytes_done: Counter,
    pub bytes_written: Counter,
    pub files: Counter,
    pub checkpoints: Counter,
    /// Rejects by reason.
    pub reasons: Mutex<BTreeMap<String, u64>>,
    /// What the input has announced, which may be ahead of what it has added.
    expected: (Counter, Counter),
}

impl Counts {
    /// A component could give each reject a reason of its own, so only the first are told apart.
    pub fn count_rejects(&self, reason: &str, count: u64) {
        const MOST: usize = 100;
        let mut reasons = self.reasons.lock();
        match reasons.get_mut(reason) {
            Some(total) => *total += count,
            None => {
                let reason = if reasons.len() < MOST { reason } else { "other reasons" };
                *reasons.entry(reason.into()).or_default() += count;
            }
        }
    }

    pub fn expect(&self, sources: u64, bytes: u64) {
        self.expected.0.add(sources);
        self.expected.1.add(bytes);
    }
}

pub(super) struct Shared {
    pub settings: Settings,
    pub store: Arc<Store>,
    pub files: Arc<Files>,
    pub uploader: Arc<Uploader>,
    pub gate: Arc<dyn Gate>,
    pub queue: Queue,
    pub rejects: Mutex<RejectFile>,
    pub counts: Counts,
    pub tallies: RwLock<Tallies>,
    pub binder: RwLock<Arc<Binder>>,
    /// The order of all sources, if they are read one after another.
    pub order: Arc<Order>,
    /// The open sources, by number.
    pub lanes: Mutex<BTreeMap<u64, Arc<Lane>>>,
    /// Sources that have ended since the last checkpoint: key and version.
    pub ended: Mutex<Vec<(String, String)>>,
    /// The half-read sources of the last checkpoint that the input has not yet offered again.
    pub unseen: Mutex<BTreeMap<String, Position>>,
    /// The positions of sources that are not open now.
    pub positions: Mutex<BTreeMap<String, Position>>,
    /// How often each key has been offered, since a batch may list one file twice.
    offered: Mutex<foldhash::HashMap<u128, u32>>,
    /// Tells the input to stop.
    pub halt: Halt,
    pub abort: Mutex<Option<Abort>>,
    /// A failure after which the run still drains and checkpoints.
    pub trouble: Mutex<Option<Error>>,
    pub unreplayable: AtomicBool,
    pub wants_checkpoint: AtomicBool,
    pub last_checkpoint: Mutex<Instant>,
    pub started: Instant,
    wake: Sender<()>,
    next_source: AtomicU64,
    spare: Mutex<Vec<Vec<u8>>>,
    last_header: Mutex<Option<Header>>,
}

impl Shared {
    pub fn new(
        settings: Settings,
        binder: Binder,
        store: Arc<Store>,
        gate: Arc<dyn Gate>,
        wake: Sender<()>,
    ) -> Arc<Shared> {
        let uploader = Arc::new(Uploader::default());
        let recovered = store.recovered();
        if let Some(titles) = recovered.titles.clone().filter(|_| !settings.endless) {
            let _ = binder.titles.set(titles);
        }
        let (counts, stager) = (Counts::default(), uploader.clone());
        Arc::new(Shared {
            files: Files::new(
                store.clone(),
                Box::new(move |path| stager.staged(path)),
                settings.endless,
                counts.bytes_written.clone(),
            ),
            queue: Queue::new(
                settings.workers,
                if binder.is_settled() && !settings.ordered { settings.workers } else { 1 },
            ),
            rejects: Mutex::new(RejectFile::new(store.clone(), settings.endless)),
            unseen: Mutex::new(recovered.sources.clone()),
            positions: Mutex::new(recovered.sources.clone()),
            binder: RwLock::new(Arc::new(binder)),
            last_checkpoint: Mutex::new(Instant::now()),
            started: Instant::now(),
            settings,
            store,
            uploader,
            gate,
            counts,
            wake,
            tallies: Default::default(),
            order: Default::default(),
            lanes: Default::default(),
            ended: Default::default(),
            offered: Default::default(),
            halt: Default::default(),
            abort: Default::default(),
            trouble: Default::default(),
            unreplayable: Default::default(),
            wants_checkpoint: Default::default(),
            next_source: Default::default(),
            spare: Default::default(),
            last_header: Default::default(),
        })
    }

    pub fn handle(self: &Arc<Self>, key: &str, label: &str) -> Run {
        Run {
            shared: self.clone(),
            key: key.into(),
            label: label.into(),
            folders: Arc::new([]),
            upload: false,
            buffer_memory: self.settings.buffer_share,
        }
    }

    pub fn binder(&self) -> Arc<Binder> {
        self.binder.read().clone()
    }

    /// Makes the coordinator look at the run now, and not at its next tick.
    pub fn wake(&self) {
        let _ = self.wake.try_send(());
    }

    pub fn stop(&self) {
        self.halt.set();
        self.queue.stop();
        self.uploader.hurry();
        self.wake();
    }

    /// Ends the run at once. The first cause is the one that counts.
    pub fn abandon(&self, cause: Abort) {
        self.abort.lock().get_or_insert(cause);
        self.halt.set();
        self.queue.close();
        self.wake();
    }

    pub fn fail(&self, error: Error) {
        self.abandon(Abort::Failed(error));
    }

    /// Stops as a signal does, so that nothing taken in is lost, and then fails.
    pub fn fail_gently(&self, error: Error) {
        self.trouble.lock().get_or_insert(error);
        self.stop();
    }

    pub fn is_abandoned(&self) -> bool {
        self.abort.lock().is_some()
    }

    pub fn reader_left(&self) {
        let outputs = self.tallies.read().stages.iter().filter(|(stats, _)| stats.is_output).count();
        self.abandon(if outputs == 1 {
            Abort::ReaderLeft
        } else {
            Abort::Failed(anyhow::anyhow!("the reader of stdout left before the other outputs were done"))
        });
    }

    pub fn request_checkpoint(&self) {
        self.wants_checkpoint.store(true, Relaxed);
        self.wake();
    }

    pub fn number_source(&self) -> u64 {
        self.counts.sources.add(1);
        self.next_source.fetch_add(1, Relaxed)
    }

    pub fn is_own_share(&self, source: &Source) -> bool {
        let share = |(index, count): (u32, u32)| {
            xxhash_rust::xxh3::xxh3_64(source.name.as_bytes()) % u64::from(count) == u64::from(index)
        };
        self.settings.endless || self.settings.partition.is_none_or(share)
    }

    pub fn wants(&self, source: &Source) -> bool {
        self.is_own_share(source)
            && self.gate.wants(source)
            && (source.version.is_none() || self.store.done(source.position_key()) != source.version.as_deref())
    }

    /// Numbers a source, and says from where to read it, if at all.
    pub fn admit(&self, source: &mut Source) -> Result<Option<Position>> {
        if source.version.is_some() {
            self.files.protect(source.name.as_ref())?;
        }
        source.number = self.number_source();
        self.counts.source_bytes.add(source.size.unwrap_or(0));
        let resume = if self.is_own_share(source) && self.gate.wants(source) { self.resume_at(source)? } else { None };
        if resume.is_none() {
            self.counts.sources_done.add(1);
            self.counts.source_bytes_done.add(source.size.unwrap_or(0));
        }
        Ok(resume)
    }

    fn resume_at(&self, source: &mut Source) -> Result<Option<Position>> {
        if self.settings.endless {
            let saved = self.positions.lock().get(source.position_key()).cloned();
            let saved = saved.filter(|saved| Some(&saved.version) == source.version.as_ref()).unwrap_or_default();
            return Ok((!saved.done).then_some(saved));
        }
        let mut offered = self.offered.lock();
        let times = offered.entry(xxhash_rust::xxh3::xxh3_128(source.position_key().as_bytes())).or_default();
        *times += 1;
        if *times > 1 {
            source.key = Some(format!("{}\0{times}", source.position_key()));
        }
        let (key, version) = (source.position_key(), source.version.as_deref());
        let half_read = self.unseen.lock().remove(key);
        let change = match half_read.as_ref().map(|position| &*position.version).or(self.store.done(key)) {
            Some(saved) if Some(saved) == version => return Ok(half_read),
            Some(_) => "has changed",
            None if self.store.recovered().complete => "is new",
            None => {
                self.unreplayable.fetch_or(version.is_none(), Relaxed);
                return Ok(Some(Position::default()));
            }
        };
        self.abandon(Abort::StartOver(format!("{} {change}", source.name)));
        Err(Stopped.into())
    }

    /// Notes that a source's last chunk is through.
    pub fn end_source(&self, source: &Source) {
        self.lanes.lock().remove(&source.number);
        self.counts.sources_done.add(1);
        self.ended.lock().extend(source.version.clone().map(|version| (source.position_key().into(), version)));
    }

    /// Whether a header differs from the last one, and so is worth a line in the log.
    pub fn is_news(&self, header: &Header) -> bool {
        self.last_header.lock().replace(header.clone()).as_ref() != Some(header)
    }

    /// A chunk's buffer goes round between an input's thread and the workers.
    pub fn spare_buffer(&self) -> Vec<u8> {
        self.spare.lock().pop().unwrap_or_default()
    }

    pub fn recycle(&self, buffer: Vec<u8>) {
        let mut spare = self.spare.lock();
        if buffer.len() == super::lane::CHUNK && spare.len() < self.settings.workers * 4 {
            spare.push(buffer);
        }
    }

    pub fn stats(&self) -> Stats {
        let (counts, tallies) = (&self.counts, self.tallies.read());
        let mut stats = Stats {
            elapsed: self.started.elapsed(),
            read: counts.read.get(),
            bytes_read: counts.bytes_read.get(),
            unparsable: counts.unparsable.get(),
            invalid: tallies
                .invalid
                .iter()
                .map(|(name, count)| (name.clone(), count.get()))
                .filter(|(_, count)| *count > 0)
                .collect(),
            stages: tallies.stages(),
            reasons: counts.reasons.lock().clone(),
            sources: counts.sources.get().max(counts.expected.0.get()),
            sources_done: counts.sources_done.get(),
            source_bytes: counts.source_bytes.get().max(counts.expected.1.get()),
            source_bytes_done: counts.source_bytes_done.get(),
            queued: self.queue.len() as u64,
            bytes_written: counts.bytes_written.get(),
            files: counts.files.get(),
            checkpoints: counts.checkpoints.get(),
            checkpoint_age: self.last_checkpoint.lock().elapsed(),
            ..Stats::default()
        };
        self.uploader.report(&mut stats);
        stats
    }
}
