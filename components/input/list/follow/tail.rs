//! One followed file: where it is now, and whether to read it, leave it or end it.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex};
use processor::{Feed, Result, Source};
use tracing::{info, warn};

use super::identity::{Id, Print};
use super::reader::{Memo, Order, Shared, State, feed_file};

/// How long a file that no entry matches any more must be quiet before it is let go. Its writer may
/// not have reopened the path yet.
const LINGER: Duration = Duration::from_secs(300);
/// The same for a deleted file, and for one whose last line would otherwise wait that long.
const SHORT_LINGER: Duration = Duration::from_secs(5);

pub struct Tail<'scope> {
    pub key: String,
    /// The path at which it was first seen.
    pub name: String,
    /// Where an entry matched it at the last look.
    path: Option<PathBuf>,
    shared: Arc<Shared>,
    reader: Option<ScopedJoinHandle<'scope, Result<bool>>>,
    /// When it last got a reader.
    pub started: Option<Instant>,
    /// Its size and change time at the last look.
    stamp: Option<(u64, i64, i64)>,
    /// When they last differed.
    pub changed: Instant,
    /// When an entry last matched it.
    listed: Instant,
    /// Whether it could not be found.
    lost: bool,
    /// Whether its inode now holds other content, which is a new file.
    replaced: bool,
    ended: bool,
}

impl<'scope> Tail<'scope> {
    pub fn new(key: String, memo: Memo) -> Self {
        let name = memo.name.clone();
        let state = Mutex::new(State { memo, file: None, order: Order::Wait, ended: None });
        let (shared, now) = (Arc::new(Shared { state, changed: Condvar::new() }), Instant::now());
        Tail {
            key,
            name,
            path: None,
            shared,
            reader: None,
            started: None,
            stamp: None,
            changed: now,
            listed: now,
            lost: false,
            replaced: false,
            ended: false,
        }
    }

    pub fn first_seen(key: String, source: Source, id: Id, path: &Path) -> Self {
        let Source { name, relative, .. } = source;
        let memo = Memo { name, relative, since: SystemTime::now(), id, print: Print::empty(), settled: false };
        Tail { path: Some(path.into()), ..Tail::new(key, memo) }
    }

    /// The file that it stands for.
    pub fn id(&self) -> Option<Id> {
        (!self.replaced).then(|| self.shared.state.lock().memo.id)
    }

    pub fn is_read(&self) -> bool {
        self.reader.is_some()
    }

    pub fn is_open(&self) -> bool {
        self.shared.state.lock().file.is_some()
    }

    /// Whether a file holds just the start of this one, as a copy in the making does.
    pub fn begins_with(&self, other: &File) -> io::Result<bool> {
        let print = Print::of(other, other.metadata()?.len())?;
        print.zip(self.shared.state.lock().file.as_ref()).map_or(Ok(false), |(print, file)| print.is_in(file))
    }

    /// Looks at the file, which is `listed` if an entry matches it. `taken` are the files that are
    /// spoken for. Returns a copy of it that holds nothing new, if it has just been truncated.
    pub fn look(&mut self, listed: Option<&(PathBuf, Metadata)>, taken: &HashSet<Id>) -> io::Result<Option<Id>> {
        let shared = self.shared.clone();
        let state = &mut *shared.state.lock();
        self.path = listed.map(|(path, _)| path.clone());
        if listed.is_some() {
            (self.listed, self.lost) = (Instant::now(), false);
        }
        let metadata = match &state.file {
            Some(file) => Some(file.metadata()?),
            None => listed.map(|(_, metadata)| metadata.clone()),
        };
        let stamp = metadata.as_ref().map(|metadata| (metadata.len(), metadata.ctime(), metadata.ctime_nsec()));
        let mut spent = None;
        if !self.replaced && !self.lost && (stamp != self.stamp || stamp.is_none()) {
            self.changed = Instant::now();
            if state.file.is_none() {
                state.file = find(&state.memo, self.path.as_deref())?;
            }
            match &state.file {
                Some(file) if state.memo.print.is_in(file)? => self.stamp = stamp,
                _ => spent = self.turn_to_copy(state, taken)?,
            }
        }
        let hurry = !state.memo.print.whole || metadata.is_some_and(|metadata| metadata.nlink() == 0);
        let linger = if hurry { SHORT_LINGER } else { LINGER };
        if self.replaced || self.listed.max(self.changed).elapsed() > linger {
            state.order = Order::End;
        }
        if state.order == Order::End || self.stamp.is_some_and(|(size, ..)| size > state.memo.print.length) {
            shared.changed.notify_one();
        }
        Ok(spent)
    }

    /// Goes on in the copy that `copytruncate` made, if there is one.
    fn turn_to_copy(&mut self, state: &mut State, taken: &HashSet<Id>) -> io::Result<Option<Id>> {
        let State { memo, file, .. } = state;
        let mut spent = None;
        for (path, metadata) in neighbours(&memo.name)? {
            let id = Id::of(&metadata);
            let fresh = metadata.modified().is_ok_and(|time| time >= memo.since);
            if !is_named_after(&path, &memo.name) || !fresh || taken.contains(&id) {
                continue;
            }
            let Some(copy) = open(&path, id)? else { continue };
            if memo.print.is_in(&copy)? {
                info!("{} was truncated; reading its end from {}", memo.name, path.display());
                (memo.id, memo.settled, *file, self.stamp) = (id, false, Some(copy), None);
                return Ok(None);
            }
            if memo.print.extends(&copy)? {
                spent = Some(id);
            }
        }
        (self.replaced, self.lost, self.stamp) = (file.is_some(), file.is_none(), None);
        match file.take() {
            Some(_) => info!("{} was truncated; what it holds now is read from its start", memo.name),
            None if memo.settled && memo.print.whole => {
                info!("{} is gone after {} bytes", memo.name, memo.print.length)
            }
            None => warn!("{} is gone, perhaps before all of it was read", memo.name),
        }
        Ok(spent)
    }

    /// Whether it has records for the engine, but no reader.
    pub fn needs_reader(&self) -> bool {
        let State { memo, order, .. } = &*self.shared.state.lock();
        let grown = self.stamp.is_some_and(|(size, ..)| size > memo.print.length);
        let unread = grown || !memo.settled || *order == Order::End && !memo.print.whole;
        unread && self.reader.is_none() && !(self.ended || self.lost || self.replaced)
    }

    /// Starts a reader. If the file has just gone, the next look finds out.
    pub fn read(&mut self, scope: &'scope Scope<'scope, '_>, feed: &'scope Feed) -> io::Result<()> {
        if !self.is_open() {
            let Some(file) = find(&self.shared.memo(), self.path.as_deref())? else { return Ok(()) };
            self.shared.state.lock().file = Some(file);
        }
        self.order(Order::Wait);
        self.started = Some(Instant::now());
        let (key, shared) = (self.key.clone(), self.shared.clone());
        let thread = std::thread::Builder::new().name("follow".into());
        self.reader = Some(thread.spawn_scoped(scope, move || feed_file(&key, shared, feed))?);
        Ok(())
    }

    /// Tells the reader what to do once it has read all there is. An end is final.
    pub fn order(&self, order: Order) {
        let mut state = self.shared.state.lock();
        if state.order != Order::End {
            state.order = order;
        }
        self.shared.changed.notify_one();
    }

    /// Closes the file, which must have no reader, if a listing can find it again.
    pub fn close(&mut self) {
        if self.path.is_some() {
            self.shared.state.lock().file = None;
        }
    }

    /// Collects a reader that has finished, or with `wait` any. Returns whether the file is done with.
    pub fn is_done(&mut self, wait: bool) -> Result<bool> {
        if let Some(reader) = self.reader.take_if(|reader| wait || reader.is_finished()) {
            self.ended = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        let ending = self.shared.state.lock().order == Order::End;
        Ok(self.ended || ending && self.reader.is_none() && !self.needs_reader())
    }
}

/// Whether a path is another with a suffix, as rotation makes them: `app.log.1`, `app.log-0102.gz`.
pub fn is_named_after(path: &Path, original: &str) -> bool {
    path.to_string_lossy().strip_prefix(original).is_some_and(|suffix| suffix.starts_with(['.', '-', '_']))
}

/// Opens a path if it is still the file with this id.
pub fn open(path: &Path, id: Id) -> io::Result<Option<File>> {
    match File::open(path) {
        Ok(file) => Ok((Id::of(&file.metadata()?) == id).then_some(file)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Opens a file where it is listed, or under the name that it has been given in its folder.
fn find(memo: &Memo, listed: Option<&Path>) -> io::Result<Option<File>> {
    if let Some(file) = listed.map(|path| open(path, memo.id)).transpose()?.flatten() {
        return Ok(Some(file));
    }
    let renamed = neighbours(&memo.name)?.find(|(_, metadata)| Id::of(metadata) == memo.id);
    renamed.map_or(Ok(None), |(path, _)| open(&path, memo.id))
}

/// The files in the same folder as a path.
fn neighbours(path: &str) -> io::Result<impl Iterator<Item = (PathBuf, Metadata)> + use<>> {
    let folder = Path::new(path).parent().unwrap_or(Path::new("")).to_owned();
    let children = match fs::read_dir(Path::new(".").join(&folder)) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        children => Some(children?),
    };
    Ok(children.into_iter().flatten().flatten().filter_map(move |child| {
        Some((folder.join(child.file_name()), child.metadata().ok().filter(Metadata::is_file)?))
    }))
}
