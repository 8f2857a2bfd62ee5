//! Files in progress. Each has a hidden name until a checkpoint publishes it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use anyhow::{Context, anyhow, bail, ensure};
use parking_lot::Mutex;

use super::disk::{crash_point, place, same_content, sync_files};
use super::early_sync::EarlySync;
use super::{FileEntry, Manifest, Store};
use crate::Result;
use crate::metrics::Counter;

/// Where a file for the upload waits.
pub(crate) type Stager = Box<dyn Fn(&Path) -> Result<Option<PathBuf>> + Send + Sync>;

struct Tracked {
    entry: FileEntry,
    size: AtomicU64,
    /// The length at the last checkpoint.
    synced: AtomicU64,
    /// The first checkpoint that holds records in it.
    born: AtomicU64,
    source: std::sync::OnceLock<String>,
}

/// A file under any of its names. The time of birth tells it from a later one with the same inode.
type Identity = (u64, u64, Option<SystemTime>);

fn identity(file: fs::Metadata) -> Identity {
    (file.dev(), file.ino(), file.created().ok())
}

fn overwrites_source(path: &Path) -> crate::Error {
    anyhow!(
        "{} is both a source and an output, so the run would replace what it reads; \
         write where the input does not look",
        path.display()
    )
}

#[derive(Default)]
struct Lists {
    next: u64,
    open: BTreeMap<u64, Arc<Tracked>>,
    sealed: Vec<Arc<Tracked>>,
    /// Every name that a batch has used.
    claimed: foldhash::HashSet<PathBuf>,
    /// The local files that a batch reads, and those that its files will replace.
    sources: foldhash::HashSet<Identity>,
    replaced: foldhash::HashSet<Identity>,
    /// The hidden folder for each output folder.
    hidden: BTreeMap<PathBuf, PathBuf>,
}

/// All the files that one run's outputs are writing.
pub(crate) struct Files {
    lists: Mutex<Lists>,
    /// The number of the next checkpoint.
    epoch: AtomicU64,
    store: Arc<Store>,
    stager: Stager,
    replace: bool,
    written: Counter,
    pub early_sync: EarlySync,
}

/// The files at one checkpoint.
pub(crate) struct FileSnapshot {
    pub epoch: u64,
    pub next: u64,
    pub open: Vec<FileEntry>,
    /// Each with the first checkpoint that holds records in it.
    pub sealed: Vec<(FileEntry, u64)>,
    pub unsynced: Vec<PathBuf>,
    /// The first checkpoint with records in a file for the upload that is still open.
    pub oldest_open: u64,
}

impl Files {
    pub fn new(store: Arc<Store>, stager: Stager, endless: bool, written: Counter) -> Arc<Files> {
        let manifest = store.recovered();
        let tracked = |entry: &FileEntry| {
            let (size, synced) = (entry.size.into(), entry.size.into());
            (
                entry.id,
                Arc::new(Tracked { entry: entry.clone(), size, synced, born: 0.into(), source: Default::default() }),
            )
        };
        let lists = Lists {
            next: manifest.next_file,
            open: manifest.open.iter().map(tracked).collect(),
            claimed: store.published().iter().chain(&manifest.open).map(|entry| entry.path.clone()).collect(),
            ..Lists::default()
        };
        let (lists, early_sync) = (Mutex::new(lists), EarlySync::default());
        Arc::new(Files { lists, epoch: 1.into(), store, stager, replace: !endless, written, early_sync })
    }

    /// Marks names as used, though not by this run.
    pub fn claim(&self, paths: Vec<PathBuf>) {
        self.lists.lock().claimed.extend(paths);
    }

    /// Keeps a batch from replacing a source, if that is a local file.
    pub fn protect(&self, source: &Path) -> Result<()> {
        let Some(file) = fs::metadata(source).ok().filter(|_| self.replace).map(identity) else { return Ok(()) };
        let mut lists = self.lists.lock();
        lists.sources.insert(file);
        if lists.replaced.contains(&file) { Err(overwrites_source(source)) } else { Ok(()) }
    }

    pub fn create(self: &Arc<Self>, path: &Path, folders: &[PathBuf], upload: bool) -> Result<PendingFile> {
        let path = absolute(path)?;
        ensure!(!path.is_dir(), "cannot write {}: it is a folder", path.display());
        let folders: Vec<PathBuf> = folders.iter().map(|folder| absolute(folder)).collect::<Result<_>>()?;
        let folder = folders.into_iter().find(|folder| path.starts_with(folder));
        let folder = folder.with_context(|| format!("{} is outside the output's folder", path.display()))?;
        let staged = if upload { (self.stager)(&path)? } else { None };
        let replaced = fs::symlink_metadata(staged.as_ref().unwrap_or(&path)).ok().filter(|_| self.replace);

        let mut lists = self.lists.lock();
        if let Some(file) = replaced.map(identity) {
            lists.replaced.insert(file);
            if lists.sources.contains(&file) {
                return Err(overwrites_source(&path));
            }
        }
        if !lists.hidden.contains_key(&folder) {
            let hidden =
                self.store.hidden_folder(&folder).with_context(|| format!("cannot write {}", path.display()))?;
            lists.hidden.insert(folder.clone(), hidden);
        }
        if self.replace && !lists.claimed.insert(staged.clone().unwrap_or(path.clone())) {
            bail!(
                "two outputs, values or sources would share the file {}; add to the path what tells them apart",
                path.display()
            );
        }
        let (id, upload) = (lists.next, staged.is_some());
        lists.next += 1;
        let hidden = lists.hidden[&folder].join(format!(".{id}"));
        drop(lists);
        File::create(&hidden).with_context(|| format!("cannot write {}", path.display()))?;
        let entry = FileEntry {
            id,
            hidden,
            path: staged.unwrap_or(path),
            size: 0,
            upload,
            replace: self.replace,
            source: None,
        };
        let tracked = Arc::new(Tracked {
            entry,
            size: 0.into(),
            synced: u64::MAX.into(),
            born: u64::MAX.into(),
            source: Default::default(),
        });
        self.lists.lock().open.insert(id, tracked.clone());
        Ok(PendingFile { tracked, files: self.clone(), flushed: 0 })
    }

    /// A copy goes to the upload, which deletes what it has sent.
    pub fn adopt(self: &Arc<Self>, path: &Path, upload: bool) -> Result<()> {
        let path = absolute(path)?;
        if !upload || (self.stager)(&path)?.is_none() {
            return sync_files([&*path]);
        }
        let file = self.create(&path, &[path.parent().unwrap_or(&path).into()], true)?;
        fs::copy(&path, file.hidden_path()).with_context(|| format!("cannot copy {}", path.display()))?;
        file.publish();
        Ok(())
    }

    pub fn reopen(self: &Arc<Self>, id: u64) -> Option<PendingFile> {
        let tracked = self.lists.lock().open.get(&id)?.clone();
        Some(PendingFile { flushed: tracked.size.load(Relaxed), tracked, files: self.clone() })
    }

    /// Whether a finished file waits for a checkpoint.
    pub fn has_sealed(&self) -> bool {
        !self.lists.lock().sealed.is_empty()
    }

    /// To be called while no output writes.
    pub fn snapshot(&self) -> FileSnapshot {
        let mut lists = self.lists.lock();
        let sealed = std::mem::take(&mut lists.sealed);
        let entry = |file: &Arc<Tracked>| {
            let source = file.source.get().or(file.entry.source.as_ref()).cloned();
            FileEntry { size: file.size.load(Relaxed), source, ..file.entry.clone() }
        };
        let grown =
            |file: &&Arc<Tracked>| file.synced.swap(file.size.load(Relaxed), Relaxed) != file.size.load(Relaxed);
        let unsynced = lists.open.values().filter(grown).chain(&sealed).map(|file| file.entry.hidden.clone());
        let mut unsynced: Vec<PathBuf> = unsynced.collect();
        if !unsynced.is_empty() {
            unsynced.extend(lists.hidden.values().cloned());
        }
        FileSnapshot {
            epoch: self.epoch.fetch_add(1, Relaxed),
            next: lists.next,
            open: lists.open.values().map(entry).collect(),
            sealed: sealed.iter().map(|file| (entry(file), file.born.load(Relaxed))).collect(),
            unsynced,
            oldest_open: lists
                .open
                .values()
                .filter(|file| file.entry.upload)
                .map(|file| file.born.load(Relaxed))
                .min()
                .unwrap_or(u64::MAX),
        }
    }
}

/// Without `.` and `..`, so that two spellings of a name are equal.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf> {
    let mut clean = PathBuf::new();
    for part in std::path::absolute(Path::new(".").join(path))?.components() {
        match part {
            Component::ParentDir if !clean.is_symlink() => drop(clean.pop()),
            part => clean.push(part),
        }
    }
    Ok(clean)
}

/// Writes the manifest, and then gives its sealed files their names, each inside `around`. Those
/// that have them already are skipped, so this also finishes an interrupted commit.
pub(crate) fn publish(
    manifest: &mut Manifest,
    path: &Path,
    around: impl Fn(&FileEntry, &dyn Fn() -> io::Result<()>) -> io::Result<()> + Sync,
) -> Result<()> {
    let wanted: Vec<PathBuf> = manifest.sealed.iter().map(|entry| entry.path.clone()).collect();
    let mut waiting: Vec<usize> = (0..wanted.len()).collect();
    loop {
        let mut chosen = foldhash::HashSet::default();
        for &index in &waiting {
            let entry = &mut manifest.sealed[index];
            let mut nth = 0;
            while !entry.replace && entry.hidden.exists() && (entry.path.exists() || !chosen.insert(entry.path.clone()))
            {
                nth += 1;
                entry.path = super::alternative(&wanted[index], nth);
            }
        }
        manifest.write(path)?;
        crash_point();
        let name = |indexes: &[usize]| -> Result<Vec<usize>> {
            let mut taken = Vec::new();
            for &index in indexes.iter().filter(|&&index| manifest.sealed[index].hidden.exists()) {
                let entry = &manifest.sealed[index];
                match around(entry, &|| place(&entry.hidden, &entry.path, entry.replace)) {
                    // A replica took the name in the meantime.
                    Err(error)
                        if error.kind() == io::ErrorKind::AlreadyExists && entry.path.exists() && !entry.replace =>
                    {
                        taken.push(index)
                    }
                    other => other.with_context(|| format!("cannot publish {}", entry.path.display()))?,
                }
                crash_point();
            }
            Ok(taken)
        };
        // Making folders and renaming take different locks, so two threads get through many files sooner.
        waiting = match waiting.split_at(waiting.len() / 2) {
            (first, second) if first.len() >= 250 => std::thread::scope(|scope| {
                let (other, own) = (scope.spawn(|| name(second)), name(first));
                anyhow::Ok([own?, other.join().expect("it does not panic")?].concat())
            })?,
            _ => name(&waiting)?,
        };
        if waiting.is_empty() {
            // A new folder's own name must be durable too, up to the one that holds the hidden folder.
            let folders = manifest.sealed.iter().flat_map(|entry| {
                let root = entry.hidden.ancestors().nth(2).unwrap_or(&entry.hidden);
                entry.path.ancestors().skip(1).take_while(move |folder| *folder == root || !root.starts_with(folder))
            });
            return sync_files(folders.filter(|folder| folder.exists()));
        }
    }
}

/// Removes the hidden twin of a file that a crash left half moved: by a link or a copy, it has both names.
pub(super) fn drop_twin(entry: &FileEntry) -> Result<()> {
    if !entry.replace && entry.hidden.exists() && entry.path.is_file() {
        let (hidden, named) = (fs::metadata(&entry.hidden)?, fs::metadata(&entry.path)?);
        if hidden.ino() == named.ino() || hidden.dev() != named.dev() && same_content(&entry.hidden, &entry.path)? {
            fs::remove_file(&entry.hidden)?;
        }
    }
    Ok(())
}

/// A file that an output is writing, from [`Run::create_file`](crate::Run::create_file).
///
/// Readers do not see it until it is published. It may stay open across checkpoints, each of which
/// makes what has been appended durable. It holds no descriptor, so any number can be open.
pub struct PendingFile {
    tracked: Arc<Tracked>,
    files: Arc<Files>,
    /// Its length when it was last given to the early sync.
    flushed: u64,
}

impl PendingFile {
    /// Names it across a restart, for [`Run::reopen_file`](crate::Run::reopen_file).
    pub fn id(&self) -> u64 {
        self.tracked.entry.id
    }

    /// The bytes appended so far.
    pub fn size(&self) -> u64 {
        self.tracked.size.load(Relaxed)
    }

    /// Where it is for now, for a library that writes it itself. What is written so is durable only
    /// once the file is published.
    pub fn hidden_path(&self) -> &Path {
        &self.tracked.entry.hidden
    }

    /// Says that all its records are from this source.
    pub fn made_from(&mut self, source: &crate::Source) {
        let _ = self.tracked.source.set(source.name.clone());
    }

    /// Appends bytes.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let entry = &self.tracked.entry;
        let failed = || format!("cannot write {}", entry.path.display());
        let mut file = File::options().append(true).open(&entry.hidden).with_context(failed)?;
        file.write_all(bytes).with_context(failed)?;
        let size = self.tracked.size.fetch_add(bytes.len() as u64, Relaxed) + bytes.len() as u64;
        self.tracked.born.fetch_min(self.files.epoch.load(Relaxed), Relaxed);
        self.files.written.add(bytes.len() as u64);
        if size - self.flushed >= (size / 8).clamp(1 << 20, 4 << 20) && self.files.early_sync.offer(file, &entry.path) {
            self.flushed = size;
        }
        Ok(())
    }

    /// Finishes it. The next checkpoint syncs it, names it and hands it to the upload.
    pub fn publish(self) {
        self.tracked.born.fetch_min(self.files.epoch.load(Relaxed), Relaxed);
        let mut lists = self.files.lists.lock();
        lists.open.remove(&self.id());
        lists.sealed.push(self.tracked.clone());
    }

    /// Gives it up, and frees its name. Its bytes go when the run ends.
    pub fn discard(self) {
        let mut lists = self.files.lists.lock();
        lists.open.remove(&self.id());
        lists.claimed.remove(&self.tracked.entry.path);
    }
}
