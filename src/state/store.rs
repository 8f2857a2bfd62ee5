//! One job's folder in the state folder: its lock, and what start-up makes of the last run's leavings.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tracing::{info, warn};

use super::disk::remove_if_there;
use super::files::{drop_twin, publish};
use super::manifest::damaged;
use super::{FileEntry, Journal, Manifest, Unsent};
use crate::Result;

const MANIFEST: &str = "manifest";
/// Lists the hidden folders beside the outputs, from before they are made, so that none is forgotten.
const FOLDERS: &str = "folders";
/// Holds the name of an unfinished batch's rejects file, from before a checkpoint does.
const REJECTS: &str = "rejects";

/// Takes back from the upload's store what was sent from a path.
type Retract<'a> = &'a dyn Fn(&Path) -> Result<()>;

pub(crate) struct Store {
    root: PathBuf,
    folder: PathBuf,
    lock: File,
    recovered: Manifest,
    /// The versions of the sources that a batch had read to the end, by key.
    done: foldhash::HashMap<String, String>,
    published: Vec<FileEntry>,
    /// What the outputs had saved at the last reload.
    reloaded: Mutex<Option<BTreeMap<String, serde_json::Value>>>,
    hidden_name: String,
    hidden: Mutex<Vec<PathBuf>>,
}

impl Store {
    /// The names of the engine's own journals.
    pub const DONE: &str = "sources";
    pub const PUBLISHED: &str = "files";

    /// Locks a job, and finishes the commit in which its last run may have died.
    pub fn open(root: &Path, job: &str) -> Result<Store> {
        let unusable =
            || format!("cannot use the state folder {}; make it writable, or pass --state-dir", root.display());
        let root = std::path::absolute(root).with_context(unusable)?;
        let folder = root.join("jobs").join(job);
        let Some(lock) = lock(&folder, true).with_context(unusable)? else {
            bail!("another run with the same input and outputs holds {}; wait for it, or stop it", folder.display());
        };
        for other in fs::read_dir(root.join("jobs")).with_context(unusable)?.flatten().map(|entry| entry.path()) {
            if other != folder && other.join("daemon").exists() {
                let rescued = self::lock(&other, false).ok().flatten().map(|lock| Store::recover(&root, &other, lock));
                if let Some(Err(error)) = rescued {
                    warn!("cannot publish what another daemon left: {error:#}");
                }
            }
        }
        Store::recover(&root, &folder, lock)
    }

    fn recover(root: &Path, folder: &Path, lock: File) -> Result<Store> {
        let listed = fs::read(folder.join(FOLDERS)).unwrap_or_default();
        let hidden = listed.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect();
        let mut store = Store {
            root: root.into(),
            folder: folder.into(),
            lock,
            recovered: Manifest::read(&folder.join(MANIFEST))?.unwrap_or_default(),
            done: Default::default(),
            published: Vec::new(),
            reloaded: Mutex::default(),
            hidden_name: format!(".processor-{:016x}", fastrand::u64(..)),
            hidden: Mutex::new(hidden),
        };
        let (mut done, mut published) = (foldhash::HashMap::default(), Vec::new());
        store.journal(Store::DONE, &store.recovered).replay(|entry| {
            Ok(serde_json::from_slice::<Vec<(String, String)>>(entry).map(|more| done.extend(more))?)
        })?;
        store
            .journal(Store::PUBLISHED, &store.recovered)
            .replay(|entry| Ok(serde_json::from_slice::<Vec<FileEntry>>(entry).map(|more| published.extend(more))?))?;
        (store.done, store.published) = (done, published);

        let path = store.manifest_path();
        let manifest = &mut store.recovered;
        manifest.sealed.iter().try_for_each(drop_twin)?;
        // Nobody will send these records again, so they are published as they stand.
        if manifest.endless || manifest.unreplayable {
            for entry in std::mem::take(&mut manifest.open).into_iter().filter(|entry| entry.size > 0) {
                cut_back(&entry, &path)?;
                let path = match manifest.endless {
                    true => entry.path.clone(),
                    false => super::alternative(&entry.path, 1),
                };
                info!("publishing {}, which an earlier run had checkpointed", path.display());
                manifest.sealed.push(FileEntry { replace: false, path, ..entry });
            }
        }
        if !manifest.sealed.is_empty() {
            publish(manifest, &path, |_, rename| rename())?;
            for entry in std::mem::take(&mut manifest.sealed).into_iter().filter(|entry| entry.upload) {
                manifest.unsent.push(Unsent { path: entry.path, replace: entry.replace });
            }
            manifest.write(&path)?;
        }
        manifest.unsent.retain(|file| file.path.exists());
        store.sweep();
        remove_if_there(&folder.join("daemon"))?;
        Ok(store)
    }

    /// Cuts the open files back to the checkpoint, to go on from it. False if one is gone.
    pub fn resume(&self) -> Result<bool> {
        let open = &self.recovered.open;
        if !open.iter().all(|entry| entry.hidden.exists())
            || self.published.iter().any(|entry| !entry.upload && !entry.path.exists())
        {
            return Ok(false);
        }
        open.iter().try_for_each(|entry| cut_back(entry, &self.manifest_path())).map(|()| true)
    }

    /// Forgets the last run, but for its unsent files. With `retract`, what it published is removed.
    pub fn reset(&mut self, retract: Option<Retract>) -> Result<()> {
        let mut unsent = std::mem::take(&mut self.recovered.unsent);
        for entry in std::mem::take(&mut self.published) {
            let Some(retract) = retract else { break };
            if entry.upload {
                retract(&entry.path)?;
            }
            remove_if_there(&entry.path)?;
        }
        if retract.is_none() {
            remove_if_there(&self.folder.join(REJECTS))?;
        }
        unsent.retain(|file| file.path.exists());
        self.recovered = Manifest { unsent, next_file: self.recovered.next_file, ..Manifest::default() };
        self.done.clear();
        self.recovered.write(&self.manifest_path())?;
        self.sweep();
        self.remove_unused(&self.recovered, true);
        Ok(())
    }

    /// Lets the next run of any job know that there may be files to publish here.
    pub fn mark_daemon(&self) -> Result<()> {
        File::create(self.folder.join("daemon"))
            .map(drop)
            .with_context(|| format!("cannot write in {}", self.folder.display()))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where the rejects go that no output takes. A batch keeps one name until it is finished, since
    /// what it rejects again must replace what a killed run had written.
    pub fn rejects_path(&self, endless: bool) -> std::io::Result<PathBuf> {
        let (note, folder) = (self.folder.join(REJECTS), self.root.join("rejects"));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        if let Some(name) = fs::read_to_string(&note).ok().filter(|name| name.ends_with(".csv") && !endless) {
            return Ok(folder.join(name));
        }
        let name = format!("{}-{:08x}.csv", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), fastrand::u32(..));
        fs::write(note, &name)?;
        Ok(folder.join(name))
    }

    pub fn manifest_path(&self) -> PathBuf {
        self.folder.join(MANIFEST)
    }

    /// The checkpoint that this run starts from.
    pub fn recovered(&self) -> &Manifest {
        &self.recovered
    }

    pub fn done(&self, key: &str) -> Option<&str> {
        self.done.get(key).map(String::as_str)
    }

    pub fn published(&self) -> &[FileEntry] {
        &self.published
    }

    pub fn journal(&self, name: &str, at: &Manifest) -> Journal {
        Journal::new(&self.folder, name, at.journals.get(name).copied().unwrap_or_default())
    }

    pub fn saved_output<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let saved = self
            .reloaded
            .lock()
            .as_ref()
            .unwrap_or(&self.recovered.outputs)
            .get(key)
            .cloned()
            .map(serde_json::from_value)
            .transpose();
        saved.map_err(|error| damaged(&self.manifest_path(), error))
    }

    pub fn replace_saved_outputs(&self, at: &Manifest) {
        *self.reloaded.lock() = Some(at.outputs.clone());
    }

    /// Links another job's name to this state, so that a daemon whose outputs a reload has changed
    /// finds it when it starts again. What an earlier daemon of that name left is set aside.
    pub fn also_known_as(&self, job: &str) -> Result<()> {
        let (name, own) = (self.root.join("jobs").join(job), self.folder.canonicalize()?);
        if name.canonicalize().is_ok_and(|other| other == own) {
            return Ok(());
        }
        if name.exists() {
            let held = || format!("another run with the same input and outputs holds {}", name.display());
            let _lock = lock(&name, false)?.with_context(held)?;
            fs::rename(&name, name.with_extension(format!("{:08x}", fastrand::u32(..))))?;
        }
        std::os::unix::fs::symlink(own.file_name().unwrap_or_default(), &name)?;
        super::sync_files([&*self.root.join("jobs")])
    }

    pub fn saved_positions(&self) -> BTreeMap<String, String> {
        self.recovered.positions.clone()
    }

    pub fn private_folder(&self, key: &str) -> Result<PathBuf> {
        let folder = self.folder.join(key);
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(folder)
    }

    /// Makes this run's folder for unfinished files inside an output's folder.
    pub fn hidden_folder(&self, below: &Path) -> Result<PathBuf> {
        let folder = below.join(&self.hidden_name);
        let mut list = File::options().append(true).create(true).open(self.folder.join(FOLDERS))?;
        list.write_all(format!("\n{}", serde_json::to_string(&folder)?).as_bytes())?;
        self.hidden.lock().push(folder.clone());
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// Removes the journals, and with `folders` the private folders, that a manifest does not use.
    pub fn remove_unused(&self, manifest: &Manifest, folders: bool) {
        let used: Vec<String> =
            manifest.journals.iter().map(|(name, (generation, _))| Journal::file_name(name, *generation)).collect();
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.ends_with(".journal") && !used.contains(&name) {
                let _ = fs::remove_file(entry.path());
            } else if folders && entry.path().is_dir() {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    /// Removes the hidden files that the manifest on disk does not name. What cannot be removed now
    /// is harmless, and is tried again by the next run.
    pub fn sweep(&self) {
        let Ok(manifest) = Manifest::read(&self.manifest_path()).map(Option::unwrap_or_default) else { return };
        let kept: foldhash::HashSet<&Path> =
            manifest.open.iter().chain(&manifest.sealed).map(|entry| &*entry.hidden).collect();
        let mut hidden = self.hidden.lock();
        for folder in hidden.iter() {
            for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
                if !kept.contains(&*path) {
                    let _ = fs::remove_file(path);
                }
            }
            let _ = fs::remove_dir(folder);
        }
        hidden.retain(|folder| folder.exists());
        if hidden.is_empty() {
            let _ = fs::remove_file(self.folder.join(FOLDERS));
        }
    }

    /// Frees the job at once, though a component's thread may hold on to the run for a while.
    pub fn unlock(&self) {
        let _ = self.lock.unlock();
    }

    /// Readies a finished batch's job to be removed, and gives the act that removes it.
    pub fn finisher(&self) -> Result<impl FnOnce() -> Result<()> + use<>> {
        let (folder, lock) = (self.folder.clone(), self.lock.try_clone()?);
        let (manifest, kept) = (self.manifest_path(), Manifest::read(&self.manifest_path())?.unwrap_or_default());
        self.remove_unused(&kept, true);
        Ok(move || {
            super::crash_point();
            remove_if_there(&manifest)?;
            let _ = fs::remove_dir_all(folder);
            let _ = lock.unlock();
            Ok(())
        })
    }
}

fn cut_back(entry: &FileEntry, manifest: &Path) -> Result<()> {
    let lost = |cause: &dyn std::fmt::Display| {
        damaged(manifest, format!("its unfinished file {} {cause}", entry.hidden.display()))
    };
    let file =
        File::options().write(true).open(&entry.hidden).map_err(|error| lost(&format!("cannot be opened: {error}")))?;
    if file.metadata()?.len() < entry.size {
        return Err(lost(&"has been cut short"));
    }
    file.set_len(entry.size)
        .and_then(|()| file.sync_all())
        .with_context(|| format!("cannot write {}", entry.hidden.display()))
}

/// `None` if another process holds it. `own` makes the folder, and waits a moment for a run that is
/// only looking in or is just ending.
fn lock(folder: &Path, own: bool) -> std::io::Result<Option<File>> {
    for _ in 0..if own { 50 } else { 1 } {
        if own {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let file = match File::open(folder) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
            other => other?,
        };
        match file.try_lock() {
            // The holder may have removed the folder as its last act.
            Ok(())
                if fs::metadata(folder).is_ok_and(|now| file.metadata().is_ok_and(|held| held.ino() == now.ino())) =>
            {
                return Ok(Some(file));
            }
            Ok(()) => {}
            Err(TryLockError::WouldBlock) if own => std::thread::sleep(std::time::Duration::from_millis(20)),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Ok(None)
}
