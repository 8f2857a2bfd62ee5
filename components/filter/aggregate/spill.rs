//! Files of groups in the order of their keys, and the merge of many such files.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use processor::Result;
use processor::config::Size;

use super::state::State;
use super::table;

const BUFFER: usize = 128 << 10;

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
    /// Writes the groups that `fill` gives, in order, to a new file.
    pub fn write(folder: &Path, fill: impl FnOnce(Visit) -> Result<()>) -> Result<Spill> {
        let path = folder.join(uuid::Uuid::new_v4().simple().to_string());
        let failed = || format!("cannot spill groups to {}; free some space or use --state-dir", path.display());
        let mut file = File::create_new(&path).with_context(failed)?;
        let mut buffer = Vec::new();
        fill(&mut |key, states| {
            table::encode(key, states, &mut buffer)?;
            if buffer.len() >= BUFFER {
                file.write_all(&buffer).with_context(failed)?;
                buffer.clear();
            }
            Ok(())
        })?;
        file.write_all(&buffer).with_context(failed)?;
        Ok(Spill { size: file.metadata()?.len(), path, saved: false })
    }
}

/// Visits each key of the files once, in order, with its states merged, and then removes the files
/// that no checkpoint names. One group may take up to `limit` bytes.
pub fn merge(spills: Vec<Spill>, width: usize, limit: usize, visit: Visit) -> Result<()> {
    let mut cursors = BinaryHeap::new();
    for spill in &spills {
        let file = File::open(&spill.path).with_context(|| unreadable(&spill.path))?;
        let mut cursor =
            Box::new(Cursor { head: 0, key: Vec::new(), reader: BufReader::with_capacity(BUFFER, file), spill });
        if cursor.advance()? {
            cursors.push(cursor);
        }
    }
    let (mut key, mut encoded, mut states) = (Vec::new(), Vec::new(), vec![State::Empty; width]);
    while let Some(first) = cursors.peek() {
        let head = first.head;
        key.clone_from(&first.key);
        states.fill(State::Empty);
        while let Some(mut cursor) = cursors.peek_mut().filter(|cursor| cursor.head == head && cursor.key == key) {
            let Cursor { reader, spill, .. } = &mut **cursor;
            let read = read_item(reader, &mut encoded).and_then(|()| table::decode(&encoded, &mut states));
            read.with_context(|| unreadable(&spill.path))?;
            check_size(&states, limit)?;
            if !cursor.advance()? {
                PeekMut::pop(cursor);
            }
        }
        visit(&key, &states)?;
    }
    for spill in spills.iter().filter(|spill| !spill.saved) {
        fs::remove_file(&spill.path)?;
    }
    Ok(())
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

fn unreadable(path: &Path) -> String {
    format!("cannot read the spilled groups in {}", path.display())
}

/// A file that has been read up to the end of a key. Its states stay on disk until their turn.
struct Cursor<'a> {
    /// The key's first bytes, which settle most comparisons.
    head: u128,
    key: Vec<u8>,
    reader: BufReader<File>,
    spill: &'a Spill,
}

impl Cursor<'_> {
    /// Reads the next key, if there is one.
    fn advance(&mut self) -> Result<bool> {
        let mut read = || -> Result<bool> {
            Ok(!self.reader.fill_buf()?.is_empty() && read_item(&mut self.reader, &mut self.key).map(|()| true)?)
        };
        let more = read().with_context(|| unreadable(&self.spill.path))?;
        let length = self.key.len();
        self.key.extend_from_slice(&[0; 16]);
        self.head = u128::from_be_bytes(*self.key.first_chunk().expect("they were added"));
        self.key.truncate(length);
        Ok(more)
    }
}

fn read_item(reader: &mut BufReader<File>, item: &mut Vec<u8>) -> Result<()> {
    let mut length = [0; 4];
    reader.read_exact(&mut length)?;
    item.resize(u32::from_le_bytes(length) as usize, 0);
    Ok(reader.read_exact(item)?)
}

/// Reversed, as the heap gives its greatest first.
impl Ord for Cursor<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.head.cmp(&self.head).then_with(|| other.key.cmp(&self.key))
    }
}

impl PartialOrd for Cursor<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Cursor<'_> {}
