use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use processor::{Delivery, Result, Setup, Upload};
use schemars::JsonSchema;
use serde::Deserialize;
use tempfile::TempPath;
use xxhash_rust::xxh3::xxh3_64;

use super::base::{absolute, fingerprint, relative, resolve};

/// Moves finished files into a folder, which may be on another file system.
///
/// A file appears there whole and synced, or not at all.
///
/// ```toml
/// Directory = "archive"
/// SourceBasePath = "out"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The folder that receives the files. It is created if need be.
    directory: PathBuf,
    /// Files keep their path below this folder. One that is elsewhere keeps its path below the
    /// working directory, or else its whole path.
    #[serde(default = "working_directory")]
    source_base_path: PathBuf,
}

fn working_directory() -> PathBuf {
    ".".into()
}

pub struct Local(Config);

impl Upload for Local {
    const NAME: &str = "Local";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        if absolute(&config.directory)? == absolute(&config.source_base_path)? {
            setup.mistake("Directory", "it is the same folder as SourceBasePath; choose another, or remove [upload]");
        }
        Ok(Local(config))
    }

    fn staged(&self, path: &Path) -> Result<PathBuf> {
        // The engine deletes what has been sent, and that would be the only copy.
        let same = resolve(&self.target(path)?) == resolve(path);
        ensure!(!same, "{} would be moved onto itself; choose another Directory", path.display());
        Ok(path.into())
    }

    fn send(&self, delivery: &Delivery) -> Result<()> {
        let target = self.target(&self.staged(&delivery.path)?)?;
        copy(delivery, &target).with_context(|| format!("cannot write {}", target.display()))
    }

    fn destination(&self, path: &Path) -> Result<Option<String>> {
        Ok(Some(absolute(&self.target(path)?)?.display().to_string()))
    }

    fn stored(&self, paths: &[PathBuf]) -> Result<Vec<bool>> {
        paths.iter().map(|path| Ok(self.target(path)?.try_exists()?)).collect()
    }

    fn retract(&self, path: &Path) -> Result<()> {
        let target = self.target(path)?;
        remove(&target).with_context(|| format!("cannot remove {}", target.display()))
    }
}

impl Local {
    fn target(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(std::path::absolute(&self.0.directory)?.join(relative(path, &self.0.source_base_path)?))
    }
}

fn copy(delivery: &Delivery, target: &Path) -> io::Result<()> {
    let folder = target.parent().ok_or(ErrorKind::InvalidInput)?;
    let existing = folder.ancestors().position(Path::is_dir).unwrap_or(0);
    fs::create_dir_all(folder)?;

    // The name is the same at every attempt, so that the next one clears what a killed one left.
    let modified = delivery.path.metadata()?.modified()?;
    let attempt = format!("{:?} {modified:?} {:?}", delivery.path, gethostname::gethostname());
    let hidden = TempPath::try_from_path(folder.join(format!(".{:016x}.upload", xxh3_64(attempt.as_bytes()))))?;
    remove(&hidden)?;
    if fs::hard_link(&delivery.path, &hidden).is_err() {
        fs::copy(&delivery.path, &hidden)?;
        File::open(&hidden)?.set_modified(modified)?;
    }
    File::open(&hidden)?.sync_all()?;

    if delivery.replace {
        // A rename leaves both names if an earlier attempt made them one file. Dropping `hidden` sees to that.
        fs::rename(&hidden, target)?;
        drop(hidden);
    } else {
        keep_beside(hidden, target)?;
    }
    folder.ancestors().take(existing + 1).try_for_each(|folder| File::open(folder)?.sync_all())
}

/// Gives a file the first free name, unless an earlier attempt has already done so.
fn keep_beside(mut hidden: TempPath, target: &Path) -> io::Result<()> {
    let modified = hidden.metadata()?.modified()?;
    for name in super::names(target) {
        match hidden.persist_noclobber(&name) {
            Ok(()) => break,
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => hidden = taken.path,
            Err(failed) => return Err(failed.error),
        }
        if name.symlink_metadata()?.modified()? == modified && fingerprint(&name)? == fingerprint(&hidden)? {
            break;
        }
    }
    Ok(())
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
