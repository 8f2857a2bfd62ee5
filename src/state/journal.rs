//! State that is saved as changes: a file of entries, of which the manifest holds the synced length.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::manifest::damaged;
use crate::Result;

/// A filter's saved state: entries that become durable with the next checkpoint.
pub struct Journal {
    folder: PathBuf,
    name: String,
    generation: u64,
    size: u64,
    /// Open while there are entries to sync.
    writer: Option<BufWriter<File>>,
}

impl Journal {
    pub(super) fn new(folder: &Path, name: &str, (generation, size): (u64, u64)) -> Journal {
        Journal { folder: folder.into(), name: name.into(), generation, size, writer: None }
    }

    pub(super) fn file_name(name: &str, generation: u64) -> String {
        format!("{name}.{generation}.journal")
    }

    fn path(&self) -> PathBuf {
        self.folder.join(Journal::file_name(&self.name, self.generation))
    }

    /// Appends an entry of under 4 GiB. Many small changes are best gathered into one.
    pub fn append(&mut self, entry: &[u8]) -> Result<()> {
        let path = self.path();
        let mut write = || -> Result<()> {
            let writer = match &mut self.writer {
                Some(writer) => writer,
                none => {
                    let mut file = File::options().write(true).create(true).truncate(false).open(&path)?;
                    file.set_len(self.size)?;
                    file.seek(SeekFrom::End(0))?;
                    none.insert(BufWriter::new(file))
                }
            };
            writer.write_all(&u32::try_from(entry.len())?.to_le_bytes())?;
            writer.write_all(&crc32fast::hash(entry).to_le_bytes())?;
            Ok(writer.write_all(entry)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        self.size += 8 + entry.len() as u64;
        Ok(())
    }

    /// Forgets the earlier entries, so that the whole state can be appended in their place. They
    /// stay on disk until the checkpoint is durable.
    pub fn restart(&mut self) -> Result<()> {
        (self.generation, self.size, self.writer) = (self.generation + 1, 0, None);
        Ok(())
    }

    /// The bytes that a restart would read back.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Writes out what is buffered. Notes itself in a manifest's list, and gives its file if that needs a sync.
    pub(crate) fn seal(
        &mut self,
        list: &mut std::collections::BTreeMap<String, (u64, u64)>,
    ) -> Result<Option<PathBuf>> {
        let flushed = self.writer.take().map(|mut writer| writer.flush()).transpose();
        let flushed = flushed.with_context(|| format!("cannot write {}", self.path().display()))?;
        list.insert(self.name.clone(), (self.generation, self.size));
        Ok(flushed.map(|()| self.path()))
    }

    /// Visits the checkpointed entries, oldest first.
    pub(crate) fn replay(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if self.size == 0 {
            return Ok(());
        }
        let path = self.path();
        let mut reader = BufReader::new(File::open(&path).map_err(|error| damaged(&path, error))?).take(self.size);
        let mut entry = Vec::new();
        while reader.limit() > 0 {
            let mut words = [[0; 4]; 2];
            reader.read_exact(words.as_flattened_mut()).map_err(|_| damaged(&path, "it is cut short"))?;
            let [length, checksum] = words.map(u32::from_le_bytes);
            entry.clear();
            reader.by_ref().take(length.into()).read_to_end(&mut entry).map_err(|error| damaged(&path, error))?;
            if entry.len() != length as usize || crc32fast::hash(&entry) != checksum {
                return Err(damaged(&path, "an entry is cut short or changed"));
            }
            visit(&entry).map_err(|error| damaged(&path, format!("{error:#}")))?;
        }
        Ok(())
    }
}
