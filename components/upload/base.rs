//! What a file is called in the store, and how the store's copy is recognised.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

/// A file's path below `base`. For a file elsewhere it is its path below the working directory, or
/// else its whole path. It never has a `..`, so it cannot leave the folder that it is joined to.
pub fn relative(path: &Path, base: &Path) -> io::Result<PathBuf> {
    let (path, base) = (absolute(path)?, absolute(base)?);
    let below = |path: &Path, folder: &Path| path.strip_prefix(folder).ok().map(PathBuf::from);
    let here = std::env::current_dir()?;
    Ok(below(&path, &base)
        .or_else(|| below(&resolve(&path), &resolve(&base)))
        .or_else(|| below(&path, &here))
        .unwrap_or_else(|| path.components().skip(1).collect()))
}

/// An absolute path without `.` and `..`.
pub fn absolute(path: &Path) -> io::Result<PathBuf> {
    let mut clean = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        match part {
            Component::ParentDir => _ = clean.pop(),
            part => clean.push(part),
        }
    }
    Ok(clean)
}

/// An absolute path with the links followed in as much of it as exists.
pub fn resolve(path: &Path) -> PathBuf {
    let real = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(real).unwrap_or_else(|| path.into())
}

/// A hash of a file's content and time. The time tells one file that is sent twice from two files
/// that happen to hold the same records, of which both must be kept.
pub fn fingerprint(path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(256 << 10, File::open(path)?);
    let metadata = file.get_ref().metadata()?;
    let mut hash = Xxh3::new();
    while let length @ 1.. = file.fill_buf()?.len() {
        hash.update(file.buffer());
        file.consume(length);
    }
    Ok(format!("{:032x}-{}.{:09}", hash.digest128(), metadata.mtime(), metadata.mtime_nsec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_gets_a_name_inside_the_store() {
        let name = |path: &str, base: &str| relative(path.as_ref(), base.as_ref()).unwrap().display().to_string();
        assert_eq!(name("/data/out/a/b.gz", "/data/out/"), "a/b.gz");
        assert_eq!(name("./out/a/../b.gz", "out"), "b.gz");
        assert_eq!(name("out/b.gz", "/data/out"), "out/b.gz");
        assert_eq!(name("/data/outer/b.gz", "/data/out"), "data/outer/b.gz");
        assert_eq!(name("/data/out/../../../b.gz", "/data/out"), "b.gz");
    }
}
