//! Past runs: a JSON file each in the state folder, of which only the latest are kept.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::metrics::Stats;
use crate::topology::Outline;

/// The format of a run's file. Keys may be added without a new one.
pub(super) const VERSION: u32 = 1;
const MOST_RUNS: usize = 1000;
const MOST_BYTES: u64 = 32 << 20;
/// How many sources, and how many files, one run names.
pub(super) const MOST_NAMES: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    #[default]
    Running,
    Done,
    Rejects,
    Failed,
    Interrupted,
    /// Its process ended without saying how the run did.
    Killed,
}

impl State {
    pub fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Run {
    pub format: u32,
    pub id: u64,
    /// The topology's file.
    pub topology: String,
    /// `run` or `build`.
    pub command: String,
    pub started: Timestamp,
    pub seconds: f64,
    pub status: State,
    pub message: Option<String>,
    /// Why a build read every source.
    pub cause: Option<String>,
    /// The topologies of the build whose files it reads.
    pub needs: Vec<String>,
    pub outline: Outline,
    pub stats: Stats,
    /// The first sources and the last files. The stats count them all.
    pub sources: Vec<String>,
    pub files: VecDeque<Published>,
    /// How many stale files a build removed.
    pub removed: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Published {
    pub location: String,
    /// The one source that it is made from, if it has just one.
    pub source: Option<String>,
}

pub(crate) struct History {
    pub(super) folder: PathBuf,
}

impl History {
    pub fn new(state_dir: &Path) -> History {
        History { folder: state_dir.join("history") }
    }

    pub(super) fn path(&self, id: u64) -> PathBuf {
        self.folder.join(format!("{id:06}.json"))
    }

    /// The latest first.
    pub(super) fn ids(&self) -> Result<Vec<u64>> {
        let children = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.with_context(|| format!("cannot list {}", self.folder.display()))?,
        };
        let id = |child: fs::DirEntry| child.file_name().to_str()?.strip_suffix(".json")?.parse().ok();
        let mut ids: Vec<u64> = children.flatten().filter_map(id).collect();
        ids.sort_unstable_by(|one, other| other.cmp(one));
        Ok(ids)
    }

    /// The latest first. One that cannot be read is logged and left out.
    pub fn runs(&self) -> Result<impl Iterator<Item = Run>> {
        let read = |id| self.run(id).inspect_err(|error| tracing::warn!("{error:#}")).ok().flatten();
        Ok(self.ids()?.into_iter().filter_map(read))
    }

    pub fn run(&self, id: u64) -> Result<Option<Run>> {
        #[derive(Deserialize)]
        struct Format {
            format: u32,
        }
        let path = self.path(id);
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // A run holds its file locked for as long as it lives.
        let alive = file.try_lock_shared().is_err();
        let content = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let damaged = |cause| anyhow!("the history file {} is damaged ({cause}); remove it", path.display());
        let Format { format } = serde_json::from_slice(&content).map_err(damaged)?;
        ensure!(
            format <= VERSION,
            "the history file {} has format {format}, from a newer release, and this one reads up to {VERSION}",
            path.display()
        );
        let mut run: Run = serde_json::from_slice(&content).map_err(damaged)?;
        if run.status == State::Running && !alive {
            run.status = State::Killed;
        }
        Ok(Some(run))
    }

    /// Makes room for one more run.
    pub(super) fn trim(&self, ids: &[u64]) {
        let mut bytes = 0;
        for (&id, count) in ids.iter().zip(1..) {
            bytes += fs::metadata(self.path(id)).map_or(0, |file| file.len());
            if count >= MOST_RUNS || bytes > MOST_BYTES && count > 1 {
                let _ = fs::remove_file(self.path(id));
                let _ = fs::remove_file(self.path(id).with_extension("draft"));
            }
        }
    }
}
