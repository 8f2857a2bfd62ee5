//! The whole's state in the journal: a snapshot, then what each checkpoint added.
//!
//! Nothing is written when groups are emitted, but for the time up to which windows are closed.
//! After a restart those groups come back, and are dropped at the first release.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use processor::{Journal, Result};

use super::spill::Spill;
use super::state::State;
use super::store::Store;
use super::table::{self, Table};
use crate::components::expression::list;

/// The first byte of an entry. A snapshot names the spills.
const SNAPSHOT: u8 = 0;
const GROUPS: u8 = 1;
const CLOSED: u8 = 2;

const ENTRY_SIZE: usize = 1 << 20;

/// What the journal holds and lacks.
#[derive(Clone, Default)]
pub struct Saved {
    /// The workers' tables that were merged since the last checkpoint, unless a snapshot is due.
    pub changes: Vec<Table>,
    /// Whether the journal and the changes together give the state.
    pub current: bool,
    /// The files that the last checkpoint names.
    spills: Vec<PathBuf>,
    closed: Option<i64>,
    /// Whether the folder may hold files.
    used_folder: bool,
}

impl Saved {
    pub fn save(&mut self, store: &mut Store, closed: i64, journal: &mut Journal) -> Result<()> {
        let spills: Vec<PathBuf> = store.spills.iter().map(|spill| spill.path.clone()).collect();
        let bloated = journal.size() > (4 * store.table.size() + ENTRY_SIZE) as u64;
        let changes = std::mem::take(&mut self.changes);
        if !std::mem::replace(&mut self.current, true) || bloated || spills != self.spills {
            self.snapshot(store, journal)?;
        } else {
            changes.iter().try_for_each(|table| append_groups(table, journal))?;
        }
        if self.closed.replace(closed) != Some(closed) {
            journal.append(&postcard::to_extend(&closed, vec![CLOSED])?)?;
        }
        // Until this checkpoint is durable, a restart needs the files of the one before.
        self.used_folder |= !spills.is_empty();
        if self.used_folder {
            for file in fs::read_dir(store.folder()?)? {
                let path = file?.path();
                if !spills.contains(&path) && !self.spills.contains(&path) {
                    fs::remove_file(path)?;
                }
            }
        }
        self.spills = spills;
        Ok(())
    }

    fn snapshot(&mut self, store: &mut Store, journal: &mut Journal) -> Result<()> {
        let mut names = Vec::new();
        for spill in &mut store.spills {
            if !std::mem::replace(&mut spill.saved, true) {
                File::open(&spill.path)?.sync_all()?;
            }
            names.push((spill.path.file_name().unwrap_or_default().to_string_lossy().into_owned(), spill.size));
        }
        if !names.is_empty() {
            File::open(store.folder()?)?.sync_all()?;
        }
        journal.restart()?;
        self.closed = None;
        journal.append(&postcard::to_extend(&names, vec![SNAPSHOT])?)?;
        append_groups(&store.table, journal)
    }

    /// Takes back one entry.
    pub fn load(&mut self, entry: &[u8], store: &mut Store, closed: &mut i64) -> Result<()> {
        match entry {
            [SNAPSHOT, rest @ ..] => {
                for (name, size) in postcard::from_bytes::<Vec<(&str, u64)>>(rest)? {
                    let path = store.folder()?.join(name);
                    let whole = fs::metadata(&path).is_ok_and(|file| file.len() == size);
                    ensure!(whole, "{} is missing or cut short", path.display());
                    self.spills.push(path.clone());
                    self.used_folder = true;
                    store.spills.push(Spill { path, size, saved: true });
                }
            }
            [GROUPS, rest @ ..] => {
                let (mut items, mut states) = (list::items(rest), vec![State::Empty; store.table.width()]);
                while let Some((key, encoded)) = items.next().zip(items.next()) {
                    states.fill(State::Empty);
                    table::decode(encoded, &mut states)?;
                    store.merge(key, &states)?;
                }
            }
            [CLOSED, rest @ ..] => *closed = postcard::from_bytes(rest)?,
            _ => bail!("an entry is of an unknown kind"),
        }
        Ok(())
    }
}

fn append_groups(table: &Table, journal: &mut Journal) -> Result<()> {
    let (mut groups, mut entry) = (table.groups().peekable(), vec![GROUPS]);
    while let Some((key, states)) = groups.next() {
        table::encode(key, states, &mut entry)?;
        if entry.len() >= ENTRY_SIZE || groups.peek().is_none() {
            journal.append(&entry)?;
            entry.truncate(1);
        }
    }
    Ok(())
}
