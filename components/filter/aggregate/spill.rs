//! Files of groups in the order of their keys.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use processor::Result;
use processor::config::Size;

use super::state::State;
use super::table::{self, Table};

/// So many bytes are written or read at once.
pub const BUFFER: usize = 128 << 10;

/// Takes groups one at a time.
pub type Visit<'a> = &'a mut dyn FnMut(&[u8], &[State]) -> Result<()>;

/// One file of groups.
#[derive(Clone)]
pub struct Spill {
    pub path: PathBuf,
    pub size: u64,
    /// Whether a checkpoint names it, so that it must outlive being read.
    pub saved: bool,
}

impl Spill {
    /// Moves a table's groups to a new file.
    pub fn of(table: &mut Table, folder: &Path) -> Result<Spill> {
        let mut writer = Writer::new(folder)?;
        table.drain(|key, states| writer.write(key, states))?;
        writer.finish()
    }
}

/// A spill that is being written.
pub struct Writer {
    path: PathBuf,
    file: File,
    buffer: Vec<u8>,
}

impl Writer {
    pub fn new(folder: &Path) -> Result<Writer> {
        let path = folder.join(uuid::Uuid::new_v4().simple().to_string());
        Ok(Writer { file: File::create_new(&path).with_context(|| unwritable(&path))?, path, buffer: Vec::new() })
    }

    /// Adds a group, whose key follows the last.
    #[inline(always)]
    pub fn write(&mut self, key: &[u8], states: &[State]) -> Result<()> {
        table::encode(key, states, &mut self.buffer)?;
        if self.buffer.len() >= BUFFER { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_all(&self.buffer).with_context(|| unwritable(&self.path))?;
        self.buffer.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Spill> {
        self.flush()?;
        Ok(Spill { size: self.file.metadata()?.len(), path: self.path, saved: false })
    }
}

fn unwritable(path: &Path) -> String {
    format!("cannot spill groups to {}; free some space or use --state-dir", path.display())
}

/// Removes the files that no checkpoint names.
pub fn remove(spills: &[Spill]) -> Result<()> {
    Ok(spills.iter().filter(|spill| !spill.saved).try_for_each(|spill| fs::remove_file(&spill.path))?)
}

/// Groups spill, but each must fit in memory on its own.
pub fn check_size(states: &[State], limit: usize) -> Result<()> {
    ensure!(
        states.iter().map(State::size).sum::<usize>() <= limit,
        "the count(DISTINCT) or string_agg of one group needs more than {}; raise [general] buffer_memory, use \
         approx_count_distinct, or group by the counted value first and count in a second Aggregate",
        Size(limit as u64 >> 20 << 20)
    );
    Ok(())
}
