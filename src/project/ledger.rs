//! What `build` knows of one topology: its sources, and the files made from them.
//!
//! The file is a first line with the format, and then changes, each with its length and checksums.
//! So one new source costs one small append. It is written anew once it is mostly outdated changes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use serde::{Deserialize, Serialize};

use super::content::Hash;
use super::made::Made;
use crate::state::{crash_point, is_remote, write_atomically};
use crate::{Result, Source};

/// Changes are not self-describing, so any change to the types in them needs a new version.
const VERSION: u32 = 1;
const MAGIC: &str = "processor-ledger";

/// All that shapes the result, apart from the sources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Recipe {
    pub topology: String,
    pub program: String,
    /// For each file that a filter reads, what tells its content from another, if anything does.
    pub tables: BTreeMap<String, Option<String>>,
    /// The first source's header, where that sets the columns of the files made from the others.
    pub titles: Option<Vec<String>>,
}

/// A run of the history, which may have forgotten it since.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub run: u64,
    /// In Unix milliseconds.
    pub time: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Head {
    /// The topology's file.
    pub name: String,
    pub recipe: Recipe,
    /// A hash of the upload's config, under which an unfinished run has sent its files.
    pub upload: String,
    /// The first sources with their headers, up to one that has one.
    pub leads: Vec<(String, Hash, Option<Vec<String>>)>,
    /// A hash of the names of the sources, in their order.
    pub listing: u64,
    /// The last run that finished.
    pub finished: Option<Mark>,
    /// Whether one has begun since.
    pub unfinished: bool,
    /// The files that are made from all the sources.
    pub shared: Vec<Made>,
    /// Files that are to be removed unless the next run to finish makes them again.
    pub loose: Vec<Made>,
}

/// What tells cheaply that a source has not changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sighting {
    pub version: Option<String>,
    pub size: Option<u64>,
    /// Whether it had only just been written, so that a further write may have left its time the same.
    pub young: bool,
}

impl Sighting {
    pub fn of(source: &Source) -> Sighting {
        // The coarsest file times in use.
        const TICK: Duration = Duration::from_secs(2);
        let age = source.modified.map(|time| time.elapsed().unwrap_or_else(|ahead| ahead.duration()));
        let young = age.is_some_and(|age| age < TICK) && !is_remote(&source.name);
        Sighting { version: source.version.clone(), size: source.size, young }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Entry {
    pub seen: Sighting,
    /// Unknown if an interrupted run read it.
    pub hash: Option<Hash>,
    pub mark: Mark,
    /// Whether its files may not be what it and the recipe would make.
    pub stale: bool,
    /// The key of the topology that made it, if that is in the project.
    pub maker: Option<String>,
    pub files: Vec<Made>,
}

type Change = (Head, Vec<(String, Option<Entry>)>);

#[derive(Clone, Default)]
pub(super) struct Ledger {
    pub head: Head,
    /// By the source's key.
    entries: foldhash::HashMap<String, Entry>,
    path: PathBuf,
    saved_head: Head,
    touched: Vec<String>,
    /// The length of the file's whole changes, and how many heads and entries they hold.
    length: u64,
    weight: usize,
}

pub(super) fn folder(state_dir: &Path) -> PathBuf {
    state_dir.join("build")
}

impl Ledger {
    pub fn open(state_dir: &Path, key: &str) -> Result<Ledger> {
        Ledger::read(&folder(state_dir).join(format!("{key}.ledger")))
    }

    pub fn read(path: &Path) -> Result<Ledger> {
        let mut ledger = Ledger { path: path.into(), ..Ledger::default() };
        let content = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(ledger),
            other => other.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let damaged = |cause: &str| {
            anyhow!(
                "the state file {} is damaged ({cause}); restore it from a backup, or remove it: the next build \
                 then makes every file again, but cannot remove stale ones from before",
                path.display()
            )
        };
        let first = content.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        let version = str::from_utf8(first).ok().and_then(|line| line.strip_prefix(MAGIC)?.trim().parse().ok());
        match version {
            Some(VERSION) => {}
            Some(version) if version > VERSION => bail!(
                "the state file {} has format {version}, from a newer release, and this one reads up to {VERSION}; \
                 run the newer release, or use another --state-dir",
                path.display()
            ),
            _ => return Err(damaged("its first line is wrong")),
        }
        let mut rest = &content[first.len()..];
        // A change that is cut short was being appended when a build was killed, and so never counted.
        while let Some((frame, after)) = rest.split_first_chunk::<16>() {
            let length = u64::from_le_bytes(*frame.first_chunk().expect("it is longer"));
            if frame[8..12] != checksum(&frame[..8]) {
                return Err(damaged("a length is wrong"));
            }
            let Some((body, after)) = after.split_at_checked(length as usize) else { break };
            let change = (frame[12..] == checksum(body)).then(|| postcard::from_bytes::<Change>(body).ok()).flatten();
            let (head, entries) = change.ok_or_else(|| damaged("a checksum is wrong"))?;
            (ledger.head, ledger.weight, rest) = (head, ledger.weight + entries.len() + 1, after);
            ledger.entries.reserve(entries.len().saturating_sub(ledger.entries.len()));
            for (key, entry) in entries {
                match entry {
                    Some(entry) => ledger.entries.insert(key, entry),
                    None => ledger.entries.remove(&key),
                };
            }
        }
        if ledger.weight == 0 {
            return Err(damaged("it is cut short"));
        }
        (ledger.saved_head, ledger.length) = (ledger.head.clone(), (content.len() - rest.len()) as u64);
        Ok(ledger)
    }

    pub fn entries(&self) -> &foldhash::HashMap<String, Entry> {
        &self.entries
    }

    pub fn edit(&mut self, key: &str) -> &mut Entry {
        self.touched.push(key.into());
        self.entries.entry(key.into()).or_default()
    }

    /// Forgets a source, whose files become loose.
    pub fn forget(&mut self, key: &str) {
        self.touched.push(key.into());
        self.head.loose.extend(self.entries.remove(key).into_iter().flat_map(|entry| entry.files));
    }

    /// The files that are to stay, each with its source if it has just one.
    pub fn files(&self) -> impl Iterator<Item = (Option<&String>, &Made)> {
        let own = self.entries.iter().flat_map(|(key, entry)| entry.files.iter().map(move |file| (Some(key), file)));
        own.chain(self.head.shared.iter().map(|file| (None, file)))
    }

    /// Makes the changes durable, all or none.
    pub fn save(&mut self) -> Result<()> {
        let mut touched = std::mem::take(&mut self.touched);
        if touched.is_empty() && self.head == self.saved_head {
            return Ok(());
        }
        touched.sort_unstable();
        touched.dedup();
        // The shared files are in every head.
        self.weight += touched.len() + 1 + self.head.shared.len() + self.head.loose.len();
        crash_point();
        if self.length == 0 || self.weight > self.entries.len() + self.entries.len() / 2 + 64 {
            let content = [format!("{MAGIC} {VERSION}\n").into_bytes(), self.change(self.entries.keys())?].concat();
            write_atomically(&self.path, &content)?;
            (self.length, self.weight) = (content.len() as u64, self.entries.len() + 1);
        } else {
            let change = self.change(touched.iter())?;
            let append = |file: File| {
                file.set_len(self.length)?;
                file.write_all_at(&change, self.length)?;
                file.sync_data()
            };
            let appended = File::options().write(true).open(&self.path).and_then(append);
            appended.with_context(|| format!("cannot write {}", self.path.display()))?;
            self.length += change.len() as u64;
        }
        crash_point();
        self.saved_head = self.head.clone();
        Ok(())
    }

    fn change<'a>(&self, keys: impl Iterator<Item = &'a String>) -> Result<Vec<u8>> {
        let entries: Vec<_> = keys.map(|key| (key, self.entries.get(key))).collect();
        let body = postcard::to_stdvec(&(&self.head, entries))?;
        let length = (body.len() as u64).to_le_bytes();
        Ok([&length[..], &checksum(&length), &checksum(&body), &body].concat())
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(bytes).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_loses_only_the_last_change_and_any_other_damage_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.ledger");
        let mut ledger = Ledger::read(&path).unwrap();
        let [first, _] = ["a", "b"].map(|key| {
            ledger.edit(key).hash = Some(7);
            ledger.save().unwrap();
            ledger.length as usize
        });
        let whole = fs::read(&path).unwrap();
        let read = |content: &[u8]| fs::write(&path, content).map(|()| Ledger::read(&path)).unwrap();
        for at in 0..whole.len() {
            assert_eq!(read(&whole[..at]).ok().map(|ledger| ledger.entries.len()), (at >= first).then_some(1));
            let mut changed = whole.clone();
            changed[at] ^= 0x40;
            assert!(read(&changed).is_err(), "{at}");
        }
        let mut cut = read(&whole[..whole.len() - 1]).unwrap();
        cut.edit("c");
        cut.save().unwrap();
        assert!(Ledger::read(&path).unwrap().entries.contains_key("c"));
    }
}
