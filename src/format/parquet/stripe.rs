//! As many rows of a row group as one worker sifts and decompresses at a time. Slices are cut from it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Context;
use parking_lot::Mutex;

use super::buffer::Buffer;
use super::group::Group;
use super::pieces::Pieces;
use super::sift::Sifter;
use super::{DAMAGED, shared};
use crate::Result;
use crate::format::slice::{Columns, Loaded, Sieves};

pub(super) struct Stripe {
    pub group: Arc<Group>,
    /// Its rows in the group.
    pub rows: Range<usize>,
    sieves: Sieves,
    kept: Mutex<Option<Arc<Buffer<u32>>>>,
    /// The flat columns that have been read. They hold the kept rows alone.
    columns: Vec<Mutex<Option<Arc<Pieces>>>>,
    prepared: AtomicBool,
    /// Whether the sieves have shown that the filter keeps all that they let through.
    settled: AtomicBool,
}

impl Stripe {
    pub fn new(group: Arc<Group>, rows: Range<usize>, sieves: Sieves) -> Stripe {
        let columns = group.file.columns.iter().map(|_| Mutex::default()).collect();
        Stripe { group, rows, sieves, kept: Mutex::default(), columns, prepared: false.into(), settled: false.into() }
    }

    /// Does ahead what cutting slices would otherwise wait for.
    pub fn prepare(&self) -> Result<()> {
        let mut wanted: Vec<usize> = self.group.file.wanted().filter(|&column| self.group.is_flat(column)).collect();
        // Stripes that share pages then seldom wait for the same one.
        fastrand::shuffle(&mut wanted);
        self.kept()?;
        wanted.into_iter().try_for_each(|column| self.pieces(column).map(drop))?;
        self.prepared.store(true, Relaxed);
        Ok(())
    }

    pub fn is_prepared(&self) -> bool {
        self.prepared.load(Relaxed)
    }

    /// The rows that the sieves let through, counted from its first.
    pub fn kept(&self) -> Result<Arc<Buffer<u32>>> {
        shared(&self.kept, || self.sift())
    }

    fn sift(&self) -> Result<Buffer<u32>> {
        if self.group.is_ruled_out(&self.sieves) {
            return Ok(Buffer::new(0));
        }
        let (mut rows, mut read) = (Buffer::of(0..self.rows.len() as u32), Vec::<(usize, Pieces)>::new());
        let mut keeps = true;
        for &(column, ref sieve) in self.sieves.iter().take_while(|(column, _)| self.group.is_flat(*column)) {
            let mut sifter = Sifter::new(sieve, self.group.chunk(column));
            if sifter.drops_all() {
                return Ok(Buffer::new(0));
            }
            let at = read.iter().position(|(other, _)| *other == column).unwrap_or(read.len());
            if at == read.len() {
                read.push((column, self.read(column, &rows)?));
            }
            let passed = sifter.sift(&read[at].1, rows.len());
            if passed.len() < rows.len() {
                read.iter_mut().for_each(|(_, pieces)| pieces.keep(&passed));
                let is_whole = rows.len() == self.rows.len();
                rows = if is_whole { passed } else { Buffer::of(passed.iter().map(|&at| rows[at as usize])) };
            }
            keeps &= sifter.keeps;
            self.settled.store(keeps && sieve.is_last, Relaxed);
            if sifter.unsure {
                break;
            }
        }
        read.into_iter().for_each(|(column, pieces)| *self.columns[column].lock() = Some(pieces.into()));
        Ok(rows)
    }

    fn pieces(&self, column: usize) -> Result<Arc<Pieces>> {
        let kept = self.kept()?;
        shared(&self.columns[column], || self.read(column, &kept))
    }

    fn read(&self, column: usize, rows: &[u32]) -> Result<Pieces> {
        if rows.is_empty() {
            return Ok(Pieces(Vec::new()));
        }
        let stored = self.group.fetch(column)?;
        let pieces = self.group.flat(column, &stored).and_then(|flat| flat.load(self.rows.clone(), rows));
        pieces.with_context(|| self.damaged(column))
    }

    fn damaged(&self, column: usize) -> String {
        format!("{DAMAGED}: the column {:?}", self.titles()[column])
    }
}

impl Columns for Stripe {
    fn titles(&self) -> &[String] {
        &self.group.file.titles
    }

    fn is_settled(&self) -> bool {
        self.settled.load(Relaxed)
    }

    fn places(&self, rows: Range<usize>) -> Vec<u32> {
        self.kept.lock().as_ref().expect("slices are cut from the kept rows")[rows].into()
    }

    fn load(&self, column: usize, rows: Range<usize>) -> Result<Arc<dyn Loaded>> {
        self.group.file.want(column);
        if self.group.is_flat(column) {
            return Ok(self.pieces(column)?);
        }
        let stored = self.group.fetch(column)?;
        let texts = self.group.assemble(column, &stored, self.rows.start, &self.kept()?[rows]);
        Ok(Arc::new(texts.with_context(|| self.damaged(column))?))
    }
}
