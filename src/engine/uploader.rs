//! Sends published files, and acknowledges the input once its records are delivered.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};

use super::stage::guard;
use crate::component::AnyUpload;
use crate::metrics::Stats;
use crate::state::{Unsent, crash_point};
use crate::{Delivery, Error, Result, Schedule};

/// The backlog is full at this many files, however small.
const MOST_FILES: usize = 10_000;

pub(super) type Acknowledge = Box<dyn FnOnce() + Send>;

/// An upload, with its label.
type Labelled = Option<(Arc<dyn AnyUpload>, String)>;

struct Waiting {
    /// The one that staged it, which a reload may have replaced since.
    upload: Labelled,
    replace: bool,
    size: u64,
    /// The first checkpoint that holds records in it.
    born: u64,
    /// Failed attempts in a row.
    failures: u32,
    sending: bool,
}

#[derive(Default)]
struct State {
    files: foldhash::HashMap<PathBuf, Waiting>,
    /// The files that no thread is sending, by when they are due.
    due: BTreeMap<(Instant, u64), PathBuf>,
    tickets: u64,
    bytes: u64,
    threads: usize,
    sending: usize,
    schedule: Schedule,
    /// Acknowledgements by checkpoint, and the first checkpoint whose records are in an open file.
    held: VecDeque<(u64, Vec<Acknowledge>)>,
    oldest_open: u64,
    given: u64,
    errors: u64,
    /// The failure that ends the run.
    fatal: Option<Error>,
    /// The run is stopping, so nothing waits for its backoff.
    hurried: bool,
    /// No more files come, so one that fails is given up.
    ending: bool,
    closed: bool,
}

impl State {
    fn schedule(&mut self, path: PathBuf, at: Instant) {
        self.tickets += 1;
        self.due.insert((at, self.tickets), path);
    }

    /// Acknowledgements must keep their order, so they are called under the lock.
    fn acknowledge(&mut self) {
        if self.held.is_empty() {
            return;
        }
        let undelivered = self.files.values().map(|file| file.born).fold(self.oldest_open, u64::min);
        while let Some((_, calls)) = self.held.pop_front_if(|(epoch, _)| *epoch < undelivered) {
            for call in calls {
                if let Err(error) = guard(|| {
                    call();
                    Ok(())
                }) {
                    self.fatal.get_or_insert(error.context("input"));
                }
            }
        }
    }
}

/// With no upload it has no files, and acknowledges at each checkpoint.
#[derive(Default)]
pub(super) struct Uploader {
    upload: RwLock<Labelled>,
    state: Mutex<State>,
    changed: Condvar,
}

impl Uploader {
    pub fn set(&self, upload: Labelled) {
        if let Some((upload, _)) = &upload {
            self.state.lock().schedule = upload.schedule();
        }
        *self.upload.write() = upload;
    }

    pub fn staged(&self, path: &Path) -> Result<Option<PathBuf>> {
        call(self.upload.read().clone(), |upload| upload.staged(path))
    }

    /// Queues a file that `place` gives its name. An older file of that name is not being sent
    /// meanwhile, or the new one would be deleted in its stead.
    pub fn add(self: &Arc<Self>, file: Unsent, born: u64, place: &dyn Fn() -> io::Result<()>) -> io::Result<()> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.files.get(&file.path).is_some_and(|file| file.sending));
        place()?;
        let size = file.path.metadata()?.len();
        state.bytes += size;
        let older = state.files.get(&file.path).map(|older| (older.size, older.born));
        let waiting = Waiting {
            upload: self.upload.read().clone(),
            replace: file.replace,
            size,
            born: older.map_or(born, |(_, older)| older.min(born)),
            failures: 0,
            sending: false,
        };
        state.files.insert(file.path.clone(), waiting);
        match older {
            Some((size, _)) => state.bytes -= size,
            None => {
                state.given += 1;
                state.schedule(file.path, Instant::now());
            }
        }
        if state.threads < state.schedule.concurrency.min(state.files.len()) && self.upload.read().is_some() {
            let uploader = self.clone();
            std::thread::Builder::new().name("upload".into()).spawn(move || uploader.work())?;
            state.threads += 1;
        }
        self.changed.notify_all();
        Ok(())
    }

    /// Takes the acknowledgements of a checkpoint whose files have been added.
    pub fn hold(&self, epoch: u64, calls: Vec<Acknowledge>, oldest_open: u64) {
        let mut state = self.state.lock();
        state.held.extend((!calls.is_empty()).then_some((epoch, calls)));
        state.oldest_open = oldest_open;
        state.acknowledge();
    }

    fn work(&self) {
        let mut state = self.state.lock();
        while !state.closed {
            match state.due.first_key_value().map(|(&(at, _), _)| at) {
                None => self.changed.wait(&mut state),
                Some(at) if at > Instant::now() => drop(self.changed.wait_until(&mut state, at)),
                Some(_) => {
                    let (_, path) = state.due.pop_first().expect("it was just seen");
                    self.attempt(&mut state, path);
                    self.changed.notify_all();
                }
            }
        }
    }

    fn attempt(&self, state: &mut MutexGuard<State>, path: PathBuf) {
        let file = state.files.get_mut(&path).expect("a due file is listed");
        file.sending = true;
        let upload = file.upload.clone();
        let (delivery, was_ending) = (Delivery { path: path.clone(), replace: file.replace }, state.ending);
        state.sending += 1;
        let sent = MutexGuard::unlocked(state, || {
            // Another run that shares the staging folder may have sent it.
            let sent = call(upload, |upload| upload.send(&delivery))
                .map(drop)
                .or_else(|error| if path.exists() { Err(error) } else { Ok(()) });
            crash_point();
            sent.and_then(|()| match std::fs::remove_file(&path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    Err(error).context("it was sent, but cannot be removed")
                }
                _ => Ok(()),
            })
        });
        state.sending -= 1;
        let state = &mut **state;
        let Err(error) = sent else {
            state.bytes -= state.files.remove(&path).map_or(0, |file| file.size);
            return state.acknowledge();
        };
        let error = error.context(format!("cannot upload {}", path.display()));
        let file = state.files.get_mut(&path).expect("a file that is being sent is listed");
        (file.sending, file.failures) = (false, file.failures + 1);
        state.errors += 1;
        let spent = file.failures >= state.schedule.attempts;
        // The last files of a stop have not been tried before, and one lost reply must not fail it.
        let hurried = state.hurried && file.failures > 1;
        if was_ending && (spent || hurried || state.fatal.is_some()) || spent && state.schedule.exit_on_error {
            state.fatal.get_or_insert(error);
            return;
        }
        tracing::warn!("{error:#}; it will be tried again");
        let backoff = Duration::from_millis(250 << (file.failures - 1).min(6)).min(state.schedule.interval);
        let pause = if spent { state.schedule.interval } else { backoff.mul_f64(0.5 + fastrand::f64() / 2.0) };
        file.failures *= u32::from(!spent);
        let at_once = state.ending && (state.hurried || spent);
        state.schedule(path, Instant::now() + if at_once { Duration::ZERO } else { pause });
    }

    /// Ends the backoffs, for one more attempt.
    pub fn hurry(&self) {
        let mut state = self.state.lock();
        state.hurried = true;
        self.make_due(&mut state);
    }

    fn make_due(&self, state: &mut State) {
        for path in std::mem::take(&mut state.due).into_values() {
            state.schedule(path, Instant::now());
        }
        self.changed.notify_all();
    }

    /// Says that no more files come.
    pub fn end(&self) {
        let mut state = self.state.lock();
        state.ending = true;
        self.make_due(&mut state);
    }

    /// Waits a while for the last files. Returns whether each has been sent or given up.
    pub fn wait(&self, time: Duration) -> bool {
        let busy = |state: &mut State| state.threads > 0 && (state.sending > 0 || !state.due.is_empty());
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, busy, time);
        !busy(&mut state)
    }

    /// Ends the threads, and drops the acknowledgements that are left.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.held.clear();
        self.changed.notify_all();
    }

    /// The failure that ends the run, if there is one, or else the files that are left at its end.
    pub fn failure(&self) -> Option<Error> {
        let state = self.state.lock();
        let left = format!("{} unsent, kept on disk for the next run", count_files(state.files.len()));
        match &state.fatal {
            Some(error) => Some(anyhow!("{error:#}; {left}")),
            None => (state.closed && !state.files.is_empty()).then(|| anyhow!("{left}")),
        }
    }

    pub fn is_sending(&self) -> bool {
        self.state.lock().sending > 0
    }

    pub fn is_full(&self, most_bytes: u64) -> bool {
        let state = self.state.lock();
        state.bytes > most_bytes || state.files.len() > MOST_FILES
    }

    pub fn unsent(&self) -> Vec<Unsent> {
        let state = self.state.lock();
        let mut files: Vec<_> = state.files.iter().collect();
        files.sort_by_key(|(path, file)| (file.born, *path));
        files.into_iter().map(|(path, file)| Unsent { path: path.clone(), replace: file.replace }).collect()
    }

    pub fn report(&self, stats: &mut Stats) {
        let state = self.state.lock();
        (stats.uploads, stats.upload_errors) = (state.given, state.errors);
        (stats.upload_backlog, stats.upload_backlog_bytes) = (state.files.len() as u64, state.bytes);
    }
}

fn call<T>(upload: Labelled, call: impl FnOnce(&dyn AnyUpload) -> Result<T>) -> Result<Option<T>> {
    upload.map(|(upload, label)| guard(|| call(&*upload)).context(label)).transpose()
}

fn count_files(count: usize) -> String {
    if count == 1 { "1 file is".into() } else { format!("{count} files are") }
}
