//! What a newcomer meets: the manual, the tutorials, the library's API and the first mistakes.

mod components;
#[path = "../../tutorials/custom-filter/main.rs"]
#[expect(dead_code, reason = "it is here for its tests, which would otherwise need a binary of their own")]
mod custom_filter;
mod library;
mod mistakes;
mod page;
mod pages;
mod saved;
mod tutorials;

use std::fs;
use std::path::{Path, PathBuf};

use crate::program::Folder;

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The files below a folder of the repository, sorted, relative to the repository.
fn files(folder: &str) -> Vec<String> {
    let walk = walkdir::WalkDir::new(repository().join(folder)).sort_by_file_name().into_iter().map(Result::unwrap);
    let files = walk.filter(|entry| entry.file_type().is_file());
    files.map(|file| file.path().strip_prefix(repository()).unwrap().display().to_string()).collect()
}

/// A scratch folder that is what the manual assumes: the root of the repository, with `./processor`.
fn checkout() -> Folder {
    let folder = Folder::new();
    for name in ["tutorials", "topologies"].into_iter().flat_map(files) {
        folder.put(&name, fs::read(repository().join(&name)).unwrap());
    }
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_processor"), folder.path("processor")).unwrap();
    folder
}

/// The program of an `[[example]]` target.
fn example(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_processor")).with_file_name("examples").join(name);
    assert!(path.exists(), "{} is not built; run all of `cargo test`, or `cargo build --examples`", path.display());
    path
}
