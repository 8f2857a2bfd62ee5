//! Where rows for Parquet wait when there are too many partitions to buffer in memory.
//!
//! Writing them out early, as text is, would make row groups so small that readers crawl, and their
//! descriptions would fill the memory instead.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use processor::{Result, Run};

/// One nameless file in the state folder, made when it is first needed, and its length.
#[derive(Default)]
pub struct Spill(Mutex<Option<(Arc<File>, u64)>>);

impl Spill {
    /// Stores rows, and says where.
    pub fn put(&self, rows: &[u8], run: &Run) -> Result<Range<u64>> {
        let failed = "cannot set rows aside in the state folder";
        let mut state = self.0.lock();
        let (file, length) = match &mut *state {
            Some(state) => state,
            none => none.insert((tempfile::tempfile_in(run.state_folder()?).context(failed)?.into(), 0)),
        };
        let (file, place) = (file.clone(), *length..*length + rows.len() as u64);
        *length = place.end;
        drop(state);
        file.write_all_at(rows, place.start).context(failed)?;
        Ok(place)
    }

    /// Moves the rows at `places` to the front of `rows`.
    pub fn take(&self, places: &[Range<u64>], rows: &mut Vec<u8>) -> Result<()> {
        let Some((file, _)) = self.0.lock().clone().filter(|_| !places.is_empty()) else { return Ok(()) };
        let length = |place: &Range<u64>| (place.end - place.start) as usize;
        let (later, earlier) = (rows.len(), places.iter().map(length).sum());
        rows.resize(earlier + later, 0);
        rows.copy_within(..later, earlier);
        let mut at = 0;
        for place in places {
            file.read_exact_at(&mut rows[at..][..length(place)], place.start)
                .context("cannot read the rows that were set aside")?;
            at += length(place);
            // Freeing the room early is a courtesy, and not worth a call for a few blocks.
            #[cfg(target_os = "linux")]
            if length(place) >= 32 << 10 {
                use rustix::fs::{FallocateFlags as Flags, fallocate};
                let _ = fallocate(&file, Flags::PUNCH_HOLE | Flags::KEEP_SIZE, place.start, place.end - place.start);
            }
        }
        Ok(())
    }

    /// Frees all the room, once everything has been taken.
    pub fn clear(&self) {
        *self.0.lock() = None;
    }
}
