//! The folders below `StagingPath` in which files wait.
//!
//! Each is named `s3-DESTINATION-N`, with a hash of where its files go, and is locked by the process
//! that uses it. So a run takes over what dead runs left for its own destination, and nothing else.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;
use xxhash_rust::xxh3::xxh3_64;

use crate::components::upload::base::{absolute, resolve};

pub struct Staging {
    root: PathBuf,
    destination: String,
    /// The number of this process's own folder.
    number: u32,
    locks: Vec<File>,
}

impl Staging {
    pub fn new(root: &Path, destination: &str) -> io::Result<Staging> {
        let destination = format!("{:016x}", xxh3_64(destination.as_bytes()));
        Ok(Staging { root: absolute(root)?, destination, number: 0, locks: Vec::new() })
    }

    /// Where this process's files wait.
    pub fn folder(&self) -> PathBuf {
        self.root.join(format!("s3-{}-{}", self.destination, self.number))
    }

    /// Takes a folder, and returns the files that are this run's to send.
    pub fn open(&mut self, source_base: &Path) -> io::Result<Vec<PathBuf>> {
        loop {
            fs::create_dir_all(self.folder())?;
            if let Some(lock) = lock(&self.folder())? {
                self.locks.push(lock);
                break;
            }
            self.number += 1;
        }
        // Loose files are the user's own if the outputs or the working directory are in here too.
        let inside = |path: &Path| absolute(path).map(|path| resolve(&path).starts_with(resolve(&self.root)));
        if !inside(source_base)? && !inside(".".as_ref())? {
            self.claim_loose_files()?;
        }

        let mut waiting = files(&self.folder())?;
        for child in fs::read_dir(&self.root)? {
            let folder = child?.path();
            let Some(destination) = folder.file_name().and_then(destination_of) else { continue };
            let Some(lock) = lock(&folder)? else { continue };
            let left = files(&folder)?;
            if left.is_empty() {
                continue;
            }
            if destination == self.destination {
                self.locks.push(lock);
                waiting.extend(left);
            } else {
                tracing::warn!("{} holds unsent files for another Bucket, Prefix or Endpoint", folder.display());
            }
        }
        Ok(waiting)
    }

    /// Takes over files that lie directly below the root, as Baker leaves them.
    fn claim_loose_files(&self) -> io::Result<()> {
        for loose in files(&self.root)? {
            let claimed = self.folder().join(loose.strip_prefix(&self.root).map_err(io::Error::other)?);
            if !claimed.exists() {
                fs::create_dir_all(claimed.parent().unwrap_or(&self.root))?;
                // Another process may have been quicker.
                fs::rename(&loose, claimed).or_else(|error| if loose.exists() { Err(error) } else { Ok(()) })?;
            }
        }
        Ok(())
    }
}

/// A waiting file's path below its folder, whichever run staged it.
pub fn name(path: &Path) -> Option<PathBuf> {
    let mut parts = path.iter();
    parts.find(|part| destination_of(part).is_some())?;
    Some(parts.collect())
}

fn destination_of(folder: &OsStr) -> Option<&str> {
    let (hash, number) = folder.to_str()?.strip_prefix("s3-")?.split_once('-')?;
    (hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok() && number.parse::<u32>().is_ok()).then_some(hash)
}

/// `None` if the folder is in use.
fn lock(folder: &Path) -> io::Result<Option<File>> {
    let folder = File::open(folder)?;
    match folder.try_lock() {
        Ok(()) => Ok(Some(folder)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// The finished files below a folder, but not those in the folders of runs below it.
fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let plain = |name: &OsStr| !name.as_encoded_bytes().starts_with(b".") && destination_of(name).is_none();
    let walk = WalkDir::new(folder).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || plain(entry.file_name())) {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_takes_only_what_dead_runs_left_for_its_destination() {
        let root = tempfile::tempdir().unwrap();
        let open = |destination| {
            let mut staging = Staging::new(root.path(), destination).unwrap();
            let waiting = staging.open("/out".as_ref()).unwrap();
            (staging, waiting.iter().map(|path| name(path).unwrap().display().to_string()).collect::<Vec<_>>())
        };
        let stage = |destination, name| {
            let (staging, waiting) = open(destination);
            assert!(waiting.is_empty(), "{waiting:?}");
            fs::write(staging.folder().join(name), "").unwrap();
            staging
        };
        let (_alive, dead) = (stage("a", "alive"), stage("a", "dead"));
        drop((dead, stage("b", "other")));
        fs::write(root.path().join("loose"), "").unwrap();
        assert_eq!(open("a").1, ["dead", "loose"]);
    }
}
