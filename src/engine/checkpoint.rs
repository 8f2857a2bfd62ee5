//! The checkpoint: drain and seal while the workers stand still, then sync, write the manifest,
//! rename, upload and acknowledge while they go on.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::Mutex;

use super::crew::Crew;
use super::pipeline::{Live, Node, Pipeline};
use super::shared::Shared;
use super::stage::guard;
use super::uploader::Acknowledge;
use super::worker::Worker;
use crate::state::{FileSnapshot, Manifest, Position, Store, Unsent, crash_point, publish, sync_files};
use crate::{Commit, Ending, Journal, Result};

pub(super) struct Checkpointer {
    shared: Arc<Shared>,
    /// The last checkpoint.
    pub manifest: Manifest,
    pub idle_timeout: Duration,
    done: Journal,
    published: Journal,
    /// How many records had been read and made by then.
    activity: u64,
}

/// A checkpoint that is not yet durable.
pub(super) struct Sealed {
    at: Instant,
    files: FileSnapshot,
    acknowledgements: Vec<Acknowledge>,
    /// Whether it differs from the last.
    changed: bool,
}

impl Checkpointer {
    pub fn new(shared: Arc<Shared>, topology: String, resumable: bool) -> Checkpointer {
        let store = &shared.store;
        let manifest = Manifest { topology, resumable, endless: shared.settings.endless, ..store.recovered().clone() };
        Checkpointer {
            manifest,
            done: store.journal(Store::DONE, store.recovered()),
            published: store.journal(Store::PUBLISHED, store.recovered()),
            activity: 0,
            idle_timeout: shared.settings.idle_timeout,
            shared,
        }
    }

    /// The part for which the workers must be paused. `flush` names the filters whose state ends here.
    pub fn seal(
        &mut self,
        pipeline: &Pipeline,
        workers: &[Mutex<Worker>],
        ending: Option<Ending>,
        flush: &dyn Fn(&str) -> bool,
    ) -> Result<Sealed> {
        let (shared, at) = (self.shared.clone(), Instant::now());
        let before = (self.manifest.journals.clone(), self.manifest.outputs.clone());
        let complete = ending == Some(Ending::Finished) && !shared.settings.endless;
        let mut unsynced = Vec::new();
        self.manifest.journals.clear();
        self.manifest.watermarks.clear();
        for (index, node) in pipeline.nodes.iter().enumerate() {
            let ended = complete || flush(&node.stage.key);
            guard(|| self.drain(pipeline, index, workers, ended, &mut unsynced))
                .with_context(|| node.stage.label.clone())?;
        }
        pipeline.each_output(|output, key| {
            let mut commit = Commit { ending, state: None };
            output.checkpoint(&mut commit)?;
            self.manifest.outputs.extend(commit.state.map(|state| (key(), state)));
            Ok(())
        })?;
        crash_point();

        let mut files = shared.files.snapshot();
        files.unsynced.append(&mut unsynced);
        let (acknowledgements, moved) = self.note_positions()?;
        if !shared.settings.endless && !files.sealed.is_empty() {
            self.published
                .append(&serde_json::to_vec(&files.sealed.iter().map(|(entry, _)| entry).collect::<Vec<_>>())?)?;
        }
        for journal in [&mut self.done, &mut self.published] {
            note_journal(journal, &mut self.manifest, &mut files.unsynced)?;
        }
        let mut rejects = shared.rejects.lock();
        files.unsynced.extend(rejects.tally.path.clone().filter(|_| std::mem::take(&mut rejects.grown)));
        self.manifest.rejects = rejects.tally.clone();
        self.manifest.titles = shared.binder().titles.get().cloned();
        self.manifest.unreplayable = shared.unreplayable.load(Relaxed);
        self.manifest.complete = complete;

        let activity = shared.counts.read.get() + pipeline.nodes.iter().map(|node| node.tally.made.get()).sum::<u64>();
        let same =
            before == (self.manifest.journals.clone(), self.manifest.outputs.clone()) && files.unsynced.is_empty();
        let changed = std::mem::replace(&mut self.activity, activity) != activity || moved || !same || ending.is_some();
        Ok(Sealed { at, files, acknowledgements, changed })
    }

    /// Lets one filter emit what it holds back or has completed, and saves its state.
    fn drain(
        &mut self,
        pipeline: &Pipeline,
        index: usize,
        workers: &[Mutex<Worker>],
        ended: bool,
        unsynced: &mut Vec<PathBuf>,
    ) -> Result<()> {
        let (Node { stage, tally, .. }, settings) = (&pipeline.nodes[index], &self.shared.settings);
        let Live::Filter { whole, journal, clock } = &stage.work else { return Ok(()) };
        let mut whole = whole.lock();
        for worker in workers {
            worker.lock().with_part(index, |worker, part| {
                worker.emit(index, Crew::default(), |out| part.drain(ended, out))?;
                whole.merge(part)
            })?;
        }
        let watermark = if settings.endless { clock.lock().advance(self.idle_timeout) } else { i64::MIN };
        let mut journal = journal.as_ref().map(Mutex::lock);
        // The topology that drops a daemon's filter may yet fail to start. The filter then goes on
        // with the state that it had here, unless it has emitted from that.
        if let Some(journal) = journal.as_mut().filter(|_| ended && settings.endless) {
            whole.save(journal)?;
        }
        let made = tally.made.get();
        workers[0].lock().emit(index, Crew::new(&workers[1..], index), |out| {
            if stage.wishes.single {
                whole.drain(ended, out)?;
            }
            whole.release(if ended { i64::MAX } else { watermark }, out)
        })?;
        let lasts =
            if settings.endless { !ended || tally.made.get() == made } else { !ended && self.manifest.resumable };
        if let Some(journal) = journal.as_mut().filter(|_| lasts) {
            if !ended {
                whole.save(journal)?;
            }
            note_journal(journal, &mut self.manifest, unsynced)?;
            self.manifest.watermarks.insert(stage.key.clone(), watermark);
        }
        Ok(())
    }

    /// Also says whether the input has saved anything or ended a source.
    fn note_positions(&mut self) -> Result<(Vec<Acknowledge>, bool)> {
        let shared = &self.shared;
        let ended = std::mem::take(&mut *shared.ended.lock());
        let open: BTreeMap<String, Position> = (shared.lanes.lock().values())
            .filter_map(|lane| Some((lane.source.position_key().into(), lane.position()?)))
            .collect();
        let mut positions = shared.positions.lock();
        positions.extend(open);
        let mut moved = !ended.is_empty();
        if shared.settings.endless {
            positions.extend(
                ended.into_iter().map(|(key, version)| (key, Position { version, done: true, ..Position::default() })),
            );
        } else if moved {
            ended.iter().for_each(|(key, _)| drop(positions.remove(key)));
            self.done.append(&serde_json::to_vec(&ended)?)?;
        }
        let mut acknowledgements = Vec::new();
        for receipt in shared.queue.take_receipts() {
            acknowledgements.extend(receipt.on_delivery);
            for (key, position) in receipt.saves {
                moved = true;
                match position {
                    Some(position) => drop(self.manifest.positions.insert(key, position)),
                    None => {
                        self.manifest.positions.remove(&key);
                        shared.lanes.lock().retain(|_, lane| lane.source.position_key() != key);
                        positions.remove(&key);
                    }
                }
            }
        }
        self.manifest.sources = positions.clone();
        Ok((acknowledgements, moved))
    }

    /// The part that the workers need not wait for.
    pub fn commit(&mut self, Sealed { at, files, acknowledgements, changed }: Sealed) -> Result<()> {
        let (shared, manifest) = (&self.shared, &mut self.manifest);
        if changed {
            sync_files(files.unsynced.iter().map(PathBuf::as_path))?;
            shared.files.early_sync.check()?;
            crash_point();
            let born: BTreeMap<u64, u64> = files.sealed.iter().map(|(entry, born)| (entry.id, *born)).collect();
            (manifest.next_file, manifest.open, manifest.unsent) = (files.next, files.open, shared.uploader.unsent());
            manifest.sealed = files.sealed.into_iter().map(|(entry, _)| entry).collect();
            publish(manifest, &shared.store.manifest_path(), |entry, place| match entry.upload {
                true => shared.uploader.add(
                    Unsent { path: entry.path.clone(), replace: entry.replace },
                    born[&entry.id],
                    place,
                ),
                false => place(),
            })?;
            shared.gate.checkpointed(manifest);
            shared.counts.files.add(born.len() as u64);
            shared.counts.checkpoints.add(1);
            shared.store.remove_unused(manifest, false);
        }
        shared.uploader.hold(files.epoch, acknowledgements, files.oldest_open);
        *shared.last_checkpoint.lock() = at;
        Ok(())
    }
}

fn note_journal(journal: &mut Journal, manifest: &mut Manifest, unsynced: &mut Vec<PathBuf>) -> Result<()> {
    unsynced.extend(journal.seal(&mut manifest.journals)?);
    Ok(())
}
