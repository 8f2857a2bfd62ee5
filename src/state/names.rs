//! How files are named and spelt.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::absolute;

pub(crate) static HERE: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_dir().unwrap_or_default());

pub(crate) fn is_remote(location: &str) -> bool {
    location.contains("://")
}

/// The one spelling of a location: a URL as it is, and a path from the working directory if it is
/// below that. So a project that is copied with its state never touches the original's files.
pub(crate) fn locate(name: &str) -> String {
    if is_remote(name) || name.split('/').all(|part| !["", ".", ".."].contains(&part)) {
        return name.into();
    }
    let path = absolute(&HERE.join(name)).unwrap_or_else(|_| name.into());
    path.strip_prefix(&*HERE).unwrap_or(&path).to_string_lossy().into()
}

/// The `nth` other name for a file.
pub(crate) fn alternative(path: &Path, nth: u64) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut stem = crate::format::stem(&name);
    if stem.len() == name.len() {
        stem = name.rsplit_once('.').map_or(stem, |(stem, _)| stem);
    }
    path.with_file_name(format!("{stem}-{nth}{}", &name[stem.len()..]))
}
