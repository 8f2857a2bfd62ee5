//! The one file that says what a checkpoint holds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use serde::{Deserialize, Serialize};

use crate::Result;

/// The version of the state folder's format. `tests/fixtures/state-1` must open in every later release.
const VERSION: u32 = 1;
const MAGIC: &str = "processor-state";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Manifest {
    /// A hash of all that shapes the result.
    pub topology: String,
    pub endless: bool,
    /// Whether a batch can go on from here.
    pub resumable: bool,
    /// Whether a batch has read a source that cannot be read again.
    pub unreplayable: bool,
    /// Whether a batch has read and written everything, and only publishing and uploads are left.
    pub complete: bool,
    pub next_file: u64,
    /// Files that are still being written, with their synced lengths.
    pub open: Vec<FileEntry>,
    /// Finished files, which get their names once this is durable.
    pub sealed: Vec<FileEntry>,
    /// Published files that wait for the upload.
    pub unsent: Vec<Unsent>,
    /// Half-read sources, by key. A daemon's finished ones are here too, and a batch's in a journal.
    pub sources: BTreeMap<String, Position>,
    /// What the input has saved.
    pub positions: BTreeMap<String, String>,
    /// What each output has saved.
    pub outputs: BTreeMap<String, serde_json::Value>,
    /// Each journal's generation and synced length.
    pub journals: BTreeMap<String, (u64, u64)>,
    pub watermarks: BTreeMap<String, i64>,
    /// The first source's header, if it set the fields.
    pub titles: Option<Vec<String>>,
    pub rejects: RejectTally,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileEntry {
    pub id: u64,
    pub hidden: PathBuf,
    /// The name that it is published under.
    pub path: PathBuf,
    pub size: u64,
    pub upload: bool,
    pub replace: bool,
    /// The one source that it is made from, if its output says so.
    pub source: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unsent {
    pub path: PathBuf,
    pub replace: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    pub version: String,
    /// In the source's text, at the start of a record.
    pub offset: u64,
    /// How many lines come before it.
    pub lines: u64,
    pub done: bool,
}

/// The rejects that no output took.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RejectTally {
    pub count: u64,
    /// The first one's source number and line, and its source, line and reason in words.
    pub first: Option<((u64, u64), String)>,
    pub path: Option<PathBuf>,
    pub size: u64,
}

/// The error for a state file that cannot be trusted.
pub(super) fn damaged(path: &Path, cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!(
        "the state file {} is damaged ({cause}); restore it from a backup, or remove the folder {} to start afresh, \
         which may repeat or lose the records of the unfinished run",
        path.display(),
        path.parent().unwrap_or(path).display()
    )
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Option<Manifest>> {
        let content = match std::fs::read(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            other => other.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let newline = memchr::memchr(b'\n', &content).ok_or_else(|| damaged(path, "it has no first line"))?;
        let (first, body) = (String::from_utf8_lossy(&content[..newline]), &content[newline + 1..]);
        let mut words = first.split(' ');
        match (words.next(), words.next().and_then(|version| version.parse::<u32>().ok())) {
            (Some(MAGIC), Some(VERSION)) => {}
            (Some(MAGIC), Some(version)) if version > VERSION => bail!(
                "the state file {} has format {version}, from a newer release, and this one reads up to {VERSION}; \
                 run the newer release, or use another --state-dir",
                path.display()
            ),
            _ => return Err(damaged(path, "its first line is wrong")),
        }
        if words.next() != Some(&checksum(body)) {
            return Err(damaged(path, "its checksum is wrong"));
        }
        serde_json::from_slice(body).map_err(|error| damaged(path, error))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let body = serde_json::to_vec(self)?;
        super::write_atomically(path, &[format!("{MAGIC} {VERSION} {}\n", checksum(&body)).as_bytes(), &body].concat())
    }
}

fn checksum(body: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(body))
}
