//! As many rows of a row group as one worker sifts and decompresses at a time. Slices are cut from it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Context;
use parking_lot::Mutex;

use super::DAMAGED;
use super::buffer::Buffer;
use super::group::Group;
use super::pieces::Pieces;
use super::sift::Sifter;
use crate::Result;
use crate::format::slice::{Columns, Loaded, Sieves};

pub(super) struct Stripe {
    pub group: Arc<Group>,
    /// Its rows in the group. Other row numbers count from their start.
    pub rows: Range<usize>,
    sieves: Sieves,
    kept: Mutex<Option<Arc<Buffer<u32>>>>,
    /// The flat columns that have been read.
    columns: Vec<Mutex<Option<Arc<Pieces>>>>,
    prepared: AtomicBool,
}

impl Stripe {
    pub fn new(group: Arc<Group>, rows: Range<usize>, sieves: Sieves) -> Stripe {
        let columns = group.file.columns.iter().map(|_| Mutex::default()).collect();
        Stripe { group, rows, sieves, kept: Mutex::default(), columns, prepared: AtomicBool::new(false) }
    }

    /// Does ahead what cutting slices would otherwise wait for.
    pub fn prepare(&self) -> Result<()> {
        let (kept, mut wanted) = (self.kept()?, self.group.file.wanted().collect::<Vec<_>>());
        // Stripes that share pages then seldom wait for the same one.
        fastrand::shuffle(&mut wanted);
        for column in wanted.into_iter().filter(|&column| self.group.is_flat(column)) {
            self.pieces(column, &kept)?;
        }
        self.prepared.store(true, Relaxed);
        Ok(())
    }

    pub fn is_prepared(&self) -> bool {
        self.prepared.load(Relaxed)
    }

    /// The rows that the sieves let through.
    pub fn kept(&self) -> Result<Arc<Buffer<u32>>> {
        let mut known = self.kept.lock();
        let kept = known.take().map_or_else(|| self.sift().map(Arc::new), Ok)?;
        Ok(known.insert(kept).clone())
    }

    fn sift(&self) -> Result<Buffer<u32>> {
        let mut rows = Buffer::new(self.rows.len());
        rows.iter_mut().zip(0..).for_each(|(row, number)| *row = number);
        for (column, sieve) in self.sieves.iter().take_while(|(column, _)| self.group.is_flat(*column)) {
            let mut sifter = Sifter::new(sieve, self.group.chunk(*column));
            if sifter.drops_all() {
                return Ok(Buffer::new(0));
            }
            let mut passed = Buffer::new(rows.len());
            let count = sifter.sift(&*self.pieces(*column, &rows)?, &rows, &mut passed);
            passed.truncate(count);
            rows = passed;
            if sifter.unsure {
                break;
            }
        }
        Ok(rows)
    }

    /// No later call may want a row that this one does not.
    fn pieces(&self, column: usize, wanted: &[u32]) -> Result<Arc<Pieces>> {
        let mut known = self.columns[column].lock();
        let load = || match wanted {
            [] => Ok(Pieces(Vec::new())),
            _ => self.group.flat(column)?.load(self.rows.clone(), wanted),
        };
        let pieces = known.take().map_or_else(|| load().map(Arc::new), Ok).with_context(|| self.damaged(column))?;
        Ok(known.insert(pieces).clone())
    }

    fn damaged(&self, column: usize) -> String {
        format!("{DAMAGED}: the column {:?}", self.titles()[column])
    }
}

impl Columns for Stripe {
    fn titles(&self) -> &[String] {
        &self.group.file.titles
    }

    fn load(&self, column: usize, rows: &[u32]) -> Result<Arc<dyn Loaded>> {
        self.group.file.columns[column].wanted.store(true, Relaxed);
        if self.group.is_flat(column) {
            return Ok(self.pieces(column, &self.kept()?)?);
        }
        Ok(Arc::new(self.group.assemble(column, self.rows.start, rows).with_context(|| self.damaged(column))?))
    }
}
