//! Writes a run into the history as it goes. A history that cannot be written never fails a run.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::history::{History, MOST_NAMES, Published, Run, State, VERSION};
use super::made::{self, Upload};
use crate::config::Variables;
use crate::engine::{Gate, Opener};
use crate::metrics::Stats;
use crate::state::{FileEntry, Manifest, Store};
use crate::{Result, RunOptions, Source, Status, Summary, Topology};

/// How often the counts of a long run are saved.
const REFRESH: Duration = Duration::from_secs(30);

pub(crate) struct Recording {
    history: History,
    variables: Variables,
    upload: Option<Upload>,
    run: Mutex<Run>,
    /// The run's file, which it holds locked, and when that was written.
    file: Mutex<Option<(File, Instant)>>,
}

impl Recording {
    /// `describe` adds what only the caller knows.
    pub fn begin(state_dir: &Path, topology: &Topology, describe: impl FnOnce(&mut Run)) -> Arc<Recording> {
        let (outline, started) = (topology.outline(), Timestamp::now());
        let uploads = outline.steps.iter().any(|step| step.upload.is_some());
        let (name, command) = (topology.name().into(), "run".into());
        let mut run = Run { format: VERSION, topology: name, command, started, outline, ..Run::default() };
        describe(&mut run);
        let recording = Recording {
            history: History::new(state_dir),
            variables: topology.variables().clone(),
            upload: uploads.then(|| topology.plan().ok()?.upload).flatten(),
            run: Mutex::new(run),
            file: Mutex::default(),
        };
        if let Err(error) = recording.create() {
            tracing::warn!(
                "this run is not in the history: cannot write in {}: {error}",
                recording.history.folder.display()
            );
        }
        Arc::new(recording)
    }

    /// Its number, or 0 if it is not in the history.
    pub fn id(&self) -> u64 {
        self.run.lock().id
    }

    pub(super) fn started(&self) -> Timestamp {
        self.run.lock().started
    }

    /// Makes a run report its sources, files and counts here too.
    pub fn observe(self: &Arc<Self>, options: &mut RunOptions) {
        options.gate = Arc::new(Observed { inner: options.gate.clone(), recording: self.clone() });
        let (recording, observer) = (self.clone(), options.on_stats.take());
        options.on_stats = Some(Arc::new(move |stats| {
            observer.iter().for_each(|observer| observer(stats));
            if recording.file.lock().as_ref().is_some_and(|(_, written)| written.elapsed() >= REFRESH) {
                recording.save(stats, |_| ());
            }
        }));
    }

    pub fn finish(&self, summary: &Summary, removed: usize) {
        self.save(&summary.stats, |run| {
            run.status = match summary.status {
                Status::Done => State::Done,
                Status::Rejects => State::Rejects,
                Status::Failed => State::Failed,
                Status::Interrupted(_) => State::Interrupted,
            };
            run.message = summary.message.as_ref().map(|message| self.variables.conceal(message));
            run.removed = removed;
        });
    }

    fn create(&self) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.history.folder)?;
        let (ids, mut run) = (self.history.ids()?, self.run.lock());
        self.history.trim(&ids);
        for id in ids.first().map_or(1, |last| last + 1).. {
            let mut draft = tempfile::NamedTempFile::new_in(&self.history.folder)?;
            draft.write_all(&serde_json::to_vec(&Run { id, ..run.clone() })?)?;
            draft.as_file().lock()?;
            match draft.persist_noclobber(self.history.path(id)) {
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => {}
                other => {
                    (*self.file.lock(), run.id) = (Some((other?, Instant::now())), id);
                    break;
                }
            }
        }
        Ok(())
    }

    fn save(&self, stats: &Stats, change: impl FnOnce(&mut Run)) {
        let mut run = self.run.lock();
        change(&mut run);
        run.seconds = Timestamp::now().duration_since(run.started).as_millis() as f64 / 1000.0;
        run.stats = stats.clone();
        run.stats.reasons =
            stats.reasons.iter().map(|(reason, count)| (self.variables.conceal(reason), *count)).collect();
        let (path, mut held) = (self.history.path(run.id), self.file.lock());
        let write = |draft: PathBuf| -> Result<File> {
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(&*run)?)?;
            file.lock()?;
            fs::rename(draft, &path)?;
            Ok(file)
        };
        if let Some((file, written)) = &mut *held {
            *written = Instant::now();
            match write(path.with_extension("draft")) {
                Ok(new) => *file = new,
                Err(error) => tracing::warn!("cannot write {}: {error}", path.display()),
            }
        }
    }

    fn note(&self, files: &[FileEntry]) {
        let mut run = self.run.lock();
        for file in &files[files.len().saturating_sub(MOST_NAMES)..] {
            if run.files.len() == MOST_NAMES {
                run.files.pop_front();
            }
            run.files.push_back(Published {
                location: made::location(self.upload.as_ref(), file),
                source: file.source.clone(),
            });
        }
    }
}

struct Observed {
    inner: Arc<dyn Gate>,
    recording: Arc<Recording>,
}

impl Gate for Observed {
    fn started(&self, store: &Store) {
        self.inner.started(store);
        let mut run = self.recording.run.lock();
        (run.sources, run.files) = Default::default();
        drop(run);
        self.recording.note(store.published());
    }

    fn wants(&self, source: &Source) -> bool {
        self.inner.wants(source)
    }

    fn offer(&self, source: &mut Source, open: Opener) -> Option<Opener> {
        let open = self.inner.offer(source, open)?;
        let sources = &mut self.recording.run.lock().sources;
        if sources.len() < MOST_NAMES {
            sources.push(source.name.clone());
        }
        Some(open)
    }

    fn excuses(&self, entry: &str) -> bool {
        self.inner.excuses(entry)
    }

    fn kept(&self) -> Vec<PathBuf> {
        self.inner.kept()
    }

    fn checkpointed(&self, manifest: &Manifest) {
        self.inner.checkpointed(manifest);
        self.recording.note(&manifest.sealed);
    }
}
