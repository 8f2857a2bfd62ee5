//! Goes through a file's rows in order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Context;

use super::group::Group;
use super::stripe::Stripe;
use super::{DAMAGED, Opened};
use crate::Result;
use crate::format::slice::{Chore, Sieves, Slice, Slicer};
use crate::metrics::Counter;

/// A stripe holds about so many bytes in the columns that are read, and no more rows than this.
const STRIPE_BYTES: f64 = (8 << 20) as f64;
const STRIPE_ROWS: usize = 128 << 10;
/// The same for a slice.
const SLICE_BYTES: usize = 256 << 10;
const SLICE_ROWS: usize = 4096;

/// A remote source is asked for later row groups until they hold so many bytes, or are so many.
const AHEAD_BYTES: u64 = 32 << 20;
const AHEAD_GROUPS: usize = 32;

pub(super) struct Cutter {
    file: Arc<Opened>,
    sieves: Sieves,
    progress: Counter,
    uncounted: u64,
    /// How many row groups have been begun, the last of them, and its rows that are in no stripe yet.
    begun: usize,
    group: Option<Arc<Group>>,
    left: Range<usize>,
    /// The groups after it that a remote source has been asked for, each with the size of that.
    asked: VecDeque<(Group, u64)>,
    /// How many columns were wanted then.
    asked_for: usize,
    near_end: bool,
    stripes: VecDeque<Arc<Stripe>>,
    /// The first stripe's next row, and how many of those before it have passed the sieves.
    row: u32,
    passed: usize,
    /// How many rows the next slice takes.
    step: usize,
}

impl Cutter {
    pub fn new(file: Opened, progress: Counter) -> Cutter {
        Cutter {
            uncounted: file.stored.size,
            file: file.into(),
            sieves: Sieves::default(),
            progress,
            begun: 0,
            group: None,
            left: 0..0,
            asked: VecDeque::new(),
            asked_for: 0,
            near_end: false,
            stripes: VecDeque::new(),
            row: 0,
            passed: 0,
            step: 64,
        }
    }

    /// Goes on to a row group that has rows left, if there is one.
    fn current(&mut self) -> Result<Option<Arc<Group>>> {
        while self.left.is_empty() {
            let next = self.file.metadata.row_groups().get(self.begun);
            let stored = next.map_or(u64::MAX, |next| next.compressed_size() as u64).min(self.uncounted);
            self.progress.add(stored);
            self.uncounted -= stored;
            let Some(next) = next else { return Ok(None) };
            self.left = 0..next.num_rows().try_into().context(DAMAGED)?;
            let asked = self.asked.pop_front().map(|(group, _)| group);
            self.group = Some(Arc::new(asked.unwrap_or_else(|| Group::new(self.file.clone(), self.begun))));
            self.begun += 1;
        }
        Ok(self.group.clone())
    }

    fn on_the_way(&self) -> u64 {
        self.asked.iter().map(|(_, size)| size).sum()
    }

    fn ask_ahead(&mut self) {
        let wanted = self.file.wanted().count();
        if std::mem::replace(&mut self.asked_for, wanted) != wanted {
            self.asked.clear();
        }
        let end = self.file.metadata.num_row_groups().min(self.begun + AHEAD_GROUPS);
        for index in self.begun + self.asked.len()..end {
            if self.on_the_way() >= AHEAD_BYTES {
                break;
            }
            let group = Group::new(self.file.clone(), index);
            let size = group.ask_ahead(&self.sieves);
            self.asked.push_back((group, size));
        }
    }

    fn add_stripe(&mut self) -> Result<Option<Arc<Stripe>>> {
        let Some(group) = self.current()? else { return Ok(None) };
        if self.file.ranges.is_some() {
            group.ask_ahead(&self.sieves);
            self.ask_ahead();
        }
        let size: f64 = match self.file.wanted().next() {
            Some(_) => self.file.wanted().map(|column| group.row_size(column)).sum(),
            None => (0..self.file.columns.len()).map(|column| group.row_size(column)).sum(),
        };
        let most = ((STRIPE_BYTES / size) as usize).clamp(1, STRIPE_ROWS);
        let rows = self.left.start..self.left.start + self.left.len().div_ceil(self.left.len().div_ceil(most));
        self.left.start = rows.end;
        self.stripes.push_back(Arc::new(Stripe::new(group, rows, self.sieves.clone())));
        Ok(self.stripes.back().cloned())
    }
}

impl Slicer for Cutter {
    fn titles(&self) -> &[String] {
        &self.file.titles
    }

    fn skip_to(&mut self, mut row: u64) -> Result<()> {
        while row > 0 {
            self.current()?.context("it is shorter than when it was last read")?;
            let skipped = row.min(self.left.len() as u64);
            self.left.start += skipped as usize;
            row -= skipped;
        }
        Ok(())
    }

    fn expect(&mut self, columns: &[usize], sieves: Sieves) {
        columns.iter().for_each(|&column| self.file.want(column));
        self.sieves = sieves;
        if self.file.ranges.is_some() {
            self.ask_ahead();
        }
    }

    fn is_near_end(&mut self) -> bool {
        let all_asked = self.begun + self.asked.len() == self.file.metadata.num_row_groups();
        self.file.ranges.is_some()
            && all_asked
            && self.on_the_way() <= AHEAD_BYTES / 4
            && !std::mem::replace(&mut self.near_end, true)
    }

    fn chore(&mut self, workers: usize) -> Result<Option<Chore>> {
        if self.stripes.front().is_some_and(|first| first.is_prepared()) || self.stripes.len() > workers {
            return Ok(None);
        }
        Ok(self.add_stripe()?.map(|stripe| Box::new(move || stripe.prepare()) as Chore))
    }

    fn next(&mut self) -> Result<Option<Slice>> {
        if self.stripes.is_empty() {
            self.add_stripe()?;
        }
        let Some(stripe) = self.stripes.front().cloned() else { return Ok(None) };
        let kept = stripe.kept()?;
        let (rows, later) = kept[self.passed..].split_at(self.step.min(kept.len() - self.passed));
        let taken = self.passed..self.passed + rows.len();
        let span = self.row..later.first().copied().unwrap_or(stripe.rows.len() as u32);
        (self.row, self.passed) = (span.end, taken.end);
        if later.is_empty() {
            (self.row, self.passed) = (0, 0);
            self.stripes.pop_front();
        }
        let group = stripe.group.metadata();
        let row_size = usize::try_from(group.total_byte_size() / group.num_rows()).context(DAMAGED)?;
        let slice = Slice::new(stripe.clone(), taken, span, row_size);
        if !rows.is_empty() {
            // Nested columns must be read in order, and so here.
            let mut size = 1;
            for column in self.file.wanted() {
                size += slice.size(column)?;
            }
            self.step = (rows.len() * SLICE_BYTES / size).clamp(1, SLICE_ROWS.min(self.step * 2));
        }
        Ok(Some(slice))
    }
}
