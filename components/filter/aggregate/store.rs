//! Any number of groups in bounded memory: a table, and the files that it has spilled to.

use std::path::PathBuf;

use processor::{Result, Run};

use super::spill::{self, Spill, Visit};
use super::state::State;
use super::table::Table;

/// The most files that are merged, and so open, at once.
const FAN_IN: usize = 128;
/// Two tables of this size can still be merged.
const LARGEST_TABLE: usize = 6 << 30;
/// What one group may take however small `buffer_memory` is.
const LEAST_GROUP_LIMIT: usize = 32 << 20;

/// A key may be in the table and in several files. Its states meet in [`Store::drain`].
#[derive(Clone)]
pub struct Store {
    pub table: Table,
    pub spills: Vec<Spill>,
    run: Option<Run>,
    /// The table's memory limit.
    pub budget: usize,
}

impl Store {
    pub fn new(width: usize) -> Store {
        Store { table: Table::new(width), spills: Vec::new(), run: None, budget: usize::MAX }
    }

    /// Each worker has a store, and so has the whole.
    pub fn start(&mut self, run: &Run) {
        self.budget = (run.buffer_memory() / (run.workers() + 1)).min(LARGEST_TABLE);
        self.run = Some(run.clone());
    }

    /// An empty store with the same limits.
    pub fn sibling(&self, width: usize) -> Store {
        Store { run: self.run.clone(), budget: self.budget, ..Store::new(width) }
    }

    fn run(&self) -> &Run {
        self.run.as_ref().expect("the filter has started")
    }

    pub fn folder(&self) -> Result<PathBuf> {
        self.run().state_folder()
    }

    /// The memory that one group may take.
    pub fn group_limit(&self) -> usize {
        self.run().buffer_memory().max(LEAST_GROUP_LIMIT)
    }

    pub fn merge(&mut self, key: &[u8], states: &[State]) -> Result<()> {
        self.table.merge(key, states);
        self.spill_above(self.budget)
    }

    /// Merges a worker's table. While the workers stand still, it may take their shares of the memory too.
    pub fn merge_all(&mut self, table: &Table) -> Result<()> {
        self.table.merge_all(table);
        self.spill_above(LARGEST_TABLE)
    }

    /// Moves the table to a file if it takes more than `size`.
    #[inline]
    pub fn spill_above(&mut self, size: usize) -> Result<()> {
        if self.table.size() <= size || self.table.is_empty() {
            return Ok(());
        }
        let spill = Spill::write(&self.folder()?, |write| self.table.sorted().try_for_each(|(k, s)| write(k, s)))?;
        self.table.clear();
        if self.table.size() > self.budget / 2 {
            self.table.take();
        }
        self.adopt([spill])
    }

    /// Takes files over. Merging the smaller half of too many rewrites each group only a few times.
    pub fn adopt(&mut self, spills: impl IntoIterator<Item = Spill>) -> Result<()> {
        self.spills.extend(spills);
        while self.spills.len() > FAN_IN {
            self.spills.sort_by_key(|spill| spill.size);
            let smallest = self.spills.drain(..FAN_IN / 2).collect();
            let merge = |write: Visit| spill::merge(smallest, self.table.width(), self.group_limit(), write);
            self.spills.push(Spill::write(&self.folder()?, merge)?);
        }
        Ok(())
    }

    /// Visits every group once, in the order of the keys.
    pub fn drain(mut self, visit: Visit) -> Result<()> {
        if self.spills.is_empty() {
            self.table.sorted().try_for_each(|(key, states)| visit(key, states))?;
            self.table.discard();
            return Ok(());
        }
        self.spill_above(0)?;
        let (width, limit) = (self.table.take().width(), self.group_limit());
        spill::merge(self.spills, width, limit, visit)
    }
}
