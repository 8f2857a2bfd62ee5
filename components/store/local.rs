//! Finds files on disk.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use processor::{Result, Source};

use super::glob::Glob;
use super::{Content, Entry};

pub fn file(path: &str) -> Result<Option<Entry>> {
    let path = Path::new(path);
    let metadata = present(fs::metadata(path))?.filter(|metadata| !metadata.is_dir());
    Ok(metadata.map(|metadata| entry(path.into(), path.file_name().unwrap_or_default().as_ref(), &metadata)))
}

pub fn list(path: &str, keep: &dyn Fn(&[u8]) -> bool, each: &mut dyn FnMut(Entry) -> bool) -> Result<()> {
    let glob = if Path::new(path).is_dir() { Some(Glob::below(path)) } else { Glob::parse(path) };
    glob.map_or(Ok(()), |glob| Walk { glob, keep, each }.folder(Path::new(""), 0).map(drop))
}

struct Walk<'a> {
    glob: Glob,
    keep: &'a dyn Fn(&[u8]) -> bool,
    each: &'a mut dyn FnMut(Entry) -> bool,
}

impl Walk<'_> {
    /// Returns whether to go on.
    fn folder(&mut self, below: &Path, depth: usize) -> Result<bool> {
        let folder = Path::new(&self.glob.folder).join(below);
        let read = fs::read_dir(Path::new(".").join(&folder))
            .and_then(|children| children.map(|child| child.map(|child| (child.file_name(), child))).collect());
        let mut children: Vec<_> =
            present(read).with_context(|| format!("cannot list {}", folder.display()))?.unwrap_or_default();
        children.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (name, child) in children {
            if self.glob.hides(name.as_ref()) {
                continue;
            }
            let (path, relative) = (folder.join(&name), below.join(&name));
            let place = || format!("cannot read {}", path.display());
            let kind = child.file_type().with_context(place)?;
            if kind.is_dir() || kind.is_symlink() && path.is_dir() {
                if self.glob.enters(name.as_ref(), depth, kind.is_symlink()) && !self.folder(&relative, depth + 1)? {
                    return Ok(false);
                }
            } else if self.glob.matches(&relative) && (self.keep)(path.as_os_str().as_encoded_bytes()) {
                let metadata = if kind.is_symlink() { fs::metadata(&path) } else { child.metadata() };
                let metadata = present(metadata).with_context(place)?.filter(Metadata::is_file);
                if metadata.is_some_and(|metadata| !(self.each)(entry(path, &relative, &metadata))) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

fn entry(path: PathBuf, relative: &Path, metadata: &Metadata) -> Entry {
    let mut source = Source::new(path.to_string_lossy());
    source.relative = Some(relative.to_string_lossy().into());
    source.url = Some(source.name.clone());
    source.modified = metadata.modified().ok();
    if !metadata.is_file() {
        return Entry { source, content: Content::Pipe(path) };
    }
    source.size = Some(metadata.len());
    source.version = Some(format!("{}-{}.{:09}", metadata.len(), metadata.mtime(), metadata.mtime_nsec()));
    Entry { source, content: Content::File(path) }
}

/// `None` for what is not there.
fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}
