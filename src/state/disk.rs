//! File operations that survive a crash.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Context;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::Result;

/// Marks a step of the commit. A debug build dies at the one that `PROCESSOR_CRASH_AT` counts to,
/// so that a test can kill it at each in turn.
pub(crate) fn crash_point() {
    #[cfg(debug_assertions)]
    {
        use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
        static STEP: AtomicU64 = AtomicU64::new(1);
        if std::env::var("PROCESSOR_CRASH_AT").is_ok_and(|at| at.parse() == Ok(STEP.fetch_add(1, Relaxed))) {
            let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
        }
    }
}

/// Makes files or folders durable.
pub(crate) fn sync_files<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let paths: BTreeSet<&Path> = paths.into_iter().collect();
    let failed = |path: &Path| format!("cannot sync {}", path.display());
    // Each fsync waits for the disk, so many files are cheaper as one sync of their file system.
    #[cfg(target_os = "linux")]
    if paths.len() > 8 {
        let mut devices = BTreeMap::new();
        for path in paths {
            devices.entry(fs::metadata(path).with_context(|| failed(path))?.dev()).or_insert(path);
        }
        let sync = |path: &Path| -> io::Result<()> { Ok(rustix::fs::syncfs(File::open(path)?)?) };
        return devices.into_values().try_for_each(|path| sync(path).with_context(|| failed(path)));
    }
    // With all their writes under way, the first sync's commit of the file system's log serves the rest.
    #[cfg(target_os = "linux")]
    for file in paths.iter().filter(|_| paths.len() > 1).flat_map(File::open) {
        let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed);
    }
    paths
        .into_iter()
        .try_for_each(|path| File::open(path).and_then(|file| file.sync_all()).with_context(|| failed(path)))
}

/// Replaces a file, durably and all at once.
pub(crate) fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let draft = path.with_extension("draft");
    let write = || -> io::Result<()> {
        let mut file = File::create(&draft)?;
        file.write_all(content)?;
        file.sync_data()?;
        crash_point();
        fs::rename(&draft, path)?;
        File::open(path.parent().unwrap_or(Path::new("/")))?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Moves a synced file to its name, making its folder. Unless `replace`, a file of that name is an
/// `AlreadyExists` error.
pub(super) fn place(from: &Path, to: &Path, replace: bool) -> io::Result<()> {
    let folder = to.parent().unwrap_or(Path::new("/"));
    let rename = |from: &Path| match replace {
        true => fs::rename(from, to),
        false => match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS has no such rename, and there a link is the atomic way.
            Err(rustix::io::Errno::INVAL) => fs::hard_link(from, to).and_then(|()| fs::remove_file(from)),
            other => Ok(other?),
        },
    };
    fs::create_dir_all(folder)?;
    match rename(from) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            let copy = folder.join(format!(".{}.part", to.file_name().unwrap_or_default().display()));
            fs::copy(from, &copy)?;
            File::open(&copy)?.sync_all()?;
            rename(&copy)?;
            File::open(folder)?.sync_all()?;
            fs::remove_file(from)
        }
        other => other,
    }
}

/// Whether two files hold the same bytes.
pub(super) fn same_content(one: &Path, other: &Path) -> io::Result<bool> {
    let hash = |path: &Path| -> io::Result<u128> {
        let (mut reader, mut hasher) = (io::BufReader::new(File::open(path)?), xxhash_rust::xxh3::Xxh3::new());
        loop {
            let piece = io::BufRead::fill_buf(&mut reader)?;
            let length = piece.len();
            if length == 0 {
                return Ok(hasher.digest128());
            }
            hasher.update(piece);
            io::BufRead::consume(&mut reader, length);
        }
    };
    Ok(fs::metadata(one)?.len() == fs::metadata(other)?.len() && hash(one)? == hash(other)?)
}

pub(crate) fn remove_if_there(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}
