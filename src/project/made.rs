//! A file that a build has made: whether it is still there, and its removal.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::content::{self, Hash};
use super::{Member, locate};
use crate::Result;
use crate::component::AnyUpload;
use crate::engine::{Part, guard};
use crate::state::{FileEntry, absolute, crash_point, remove_if_there};

pub(super) type Upload = Part<Box<dyn AnyUpload>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Made {
    /// Where a reader finds it.
    pub location: String,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    Local(Stamp, Hash),
    /// With the path that it was sent from.
    Uploaded(String),
    /// Written in place, as a database is. It may hold what others put there, so it is never removed.
    InPlace,
}

/// A file's size and time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp(u64, i64, i64);

impl Stamp {
    pub fn of(path: &str) -> Option<Stamp> {
        fs::metadata(path).ok().map(|file| Stamp(file.len(), file.mtime(), file.mtime_nsec()))
    }
}

/// Where a reader finds a file that a run has published.
pub(super) fn location(upload: Option<&Upload>, file: &FileEntry) -> String {
    let upload = upload.filter(|_| file.upload);
    let sent = upload.and_then(|upload| guard(|| upload.component.destination(&file.path)).ok()?);
    locate(&sent.unwrap_or_else(|| file.path.to_string_lossy().into()))
}

impl Made {
    /// `None` if it is gone already.
    pub fn of(member: &Member, file: &FileEntry) -> Result<Option<Made>> {
        let location = location(member.plan.upload.as_ref(), file);
        if file.upload {
            return Ok(Some(Made { location, kind: Kind::Uploaded(locate(&file.path.to_string_lossy())) }));
        }
        let Some(stamp) = Stamp::of(&location) else { return Ok(None) };
        let hash = content::of_path(&location).with_context(|| format!("cannot read {location}"))?;
        Ok(Some(Made { location, kind: Kind::Local(stamp, hash) }))
    }

    /// Whether a local file is as it was made.
    pub fn is_intact(&self) -> bool {
        match (&self.kind, Stamp::of(&self.location)) {
            (Kind::Local(stamp, hash), Some(now)) => {
                now == *stamp || now.0 == stamp.0 && content::of_path(&self.location).is_ok_and(|own| own == *hash)
            }
            (_, now) => now.is_some(),
        }
    }

    /// Removes a stale file, unless it is no longer the one that was made. Returns whether it did.
    pub fn remove(&self, member: &Member) -> Result<bool> {
        let location = &self.location;
        match &self.kind {
            Kind::Local(..) if self.is_intact() => {
                remove_if_there(location.as_ref())?;
                remove_empty_folders(member, location.as_ref())?;
            }
            Kind::Uploaded(staged) => {
                let staged = absolute(staged.as_ref())?;
                let leads_there = |upload: &&Upload| {
                    let now = guard(|| upload.component.destination(&staged));
                    now.is_ok_and(|now| now.is_none_or(|now| locate(&now) == *location))
                };
                let Some(upload) = member.plan.upload.as_ref().filter(leads_there) else {
                    warn!("{location} is stale, but stays: the upload no longer goes there");
                    return Ok(false);
                };
                guard(|| upload.component.retract(&staged)).context(upload.label.clone())?;
            }
            Kind::Local(..) if Path::new(location).exists() => {
                warn!("{location} is stale, but stays: something else has changed it");
                return Ok(false);
            }
            _ => return Ok(false),
        }
        crash_point();
        Ok(true)
    }
}

/// Those that a removal has emptied, below an output's own folder.
fn remove_empty_folders(member: &Member, file: &Path) -> Result<()> {
    let roots = member.plan.graph.stages.iter().flat_map(|stage| &stage.wishes.folders);
    let roots: Vec<PathBuf> = roots.map(|root| absolute(root)).collect::<Result<_>>()?;
    let inside = |folder: &&Path| roots.iter().any(|root| folder.starts_with(root) && folder != root);
    for folder in absolute(file)?.ancestors().skip(1).take_while(inside) {
        if fs::remove_dir(folder).is_err_and(|error| error.kind() != ErrorKind::NotFound) {
            break;
        }
    }
    Ok(())
}

/// Those of some files that are gone, or changed, each with what came with it.
pub(super) fn missing<'a, T>(
    upload: Option<&Upload>,
    files: impl Iterator<Item = (T, &'a Made)>,
) -> Result<Vec<(T, &'a Made)>> {
    let (mut missing, mut sent, mut staged) = (Vec::new(), Vec::new(), Vec::new());
    for (tag, file) in files {
        if let Kind::Uploaded(path) = &file.kind {
            staged.push(absolute(path.as_ref())?);
            sent.push((tag, file));
        } else if !file.is_intact() {
            missing.push((tag, file));
        }
    }
    if let Some(upload) = upload.filter(|_| !sent.is_empty()) {
        let stored = guard(|| upload.component.stored(&staged)).context(upload.label.clone())?;
        missing.extend(sent.into_iter().zip(stored).filter(|(_, stored)| !stored).map(|(file, _)| file));
    }
    Ok(missing)
}
