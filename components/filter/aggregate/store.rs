//! Any number of groups in bounded memory: a table, and the files that it has spilled to.

use std::path::PathBuf;

use processor::{Result, Run};

use super::key_set::Probe;
use super::merge::Merge;
use super::part::{self, Part, Parts};
use super::spill::{self, Spill, Visit, Writer};
use super::state::State;
use super::table::Table;

/// The most files that are merged, and so open, at once.
const FAN_IN: usize = 128;
/// Two tables of this size can still be merged.
const LARGEST_TABLE: usize = 6 << 30;
/// What one group may take however small `buffer_memory` is.
const LEAST_GROUP_LIMIT: usize = 32 << 20;

/// A key may be in the table and in several files, and once there are files, in the table several times.
/// Its states meet in [`Store::drain`].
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

    /// One for each worker's keys while this is drained, with a share of the memory that it leaves.
    pub fn for_keys(&self) -> Store {
        let taken = if self.spills.is_empty() { self.table.size() / (self.run().workers() + 1) } else { 0 };
        let budget = self.budget.saturating_sub(taken).max(self.budget / 4);
        Store { table: Table::of_keys(), budget, ..self.sibling(0) }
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

    /// Adds the keys of a list.
    pub fn add_keys(&mut self, keys: &[u8]) -> Result<()> {
        self.table.find_all(Probe::each(keys), &mut Vec::new());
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
        let folder = self.folder()?;
        let spill = Spill::of(&mut self.table, &folder)?;
        if self.table.size() > self.budget / 2 {
            self.table.take();
        }
        self.adopt([spill])
    }

    /// Moves some tables to files, all at once.
    pub fn spill_all(&mut self, tables: Vec<Table>) -> Result<()> {
        if tables.is_empty() {
            return Ok(());
        }
        let folder = &self.folder()?;
        let spills = std::thread::scope(|scope| {
            let write = |mut table: Table| move || Spill::of(&mut table, folder);
            let start = |table| std::thread::Builder::new().spawn_scoped(scope, write(table));
            let ends = tables.into_iter().map(start).collect::<Result<Vec<_>, _>>()?.into_iter().map(|own| own.join());
            ends.map(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect::<Result<Vec<_>>>()
        })?;
        self.adopt(spills)
    }

    /// Takes files over. Merging the smaller half of too many rewrites each group only a few times.
    pub fn adopt(&mut self, spills: impl IntoIterator<Item = Spill>) -> Result<()> {
        self.spills.extend(spills);
        while self.spills.len() > FAN_IN {
            self.spills.sort_by_key(|spill| spill.size);
            let smallest =
                Store { spills: self.spills.drain(..FAN_IN / 2).collect(), ..self.sibling(self.table.width()) };
            let mut writer = Writer::new(&self.folder()?)?;
            smallest.drain(&mut |key, states| writer.write(key, states))?;
            self.spills.push(writer.finish()?);
        }
        Ok(())
    }

    /// Visits every group once, in the order of the keys.
    pub fn drain(self, visit: Visit) -> Result<()> {
        self.drain_parts(|parts| Iterator::try_for_each(&mut { parts }, |part| part?.each(&mut *visit)))
    }

    /// The same, in parts.
    pub fn drain_parts(mut self, take: impl FnOnce(Parts) -> Result<()>) -> Result<()> {
        if self.spills.is_empty() {
            let order = self.table.sorted();
            take(&mut order.chunks(part::GROUPS).map(|places| Ok(Part::Stored(&self.table, places))))?;
            self.table.discard();
            return Ok(());
        }
        self.spill_above(0)?;
        let (width, limit) = (self.table.take().width(), self.group_limit());
        take(&mut Merge::new(&self.spills, width, limit)?)?;
        spill::remove(&self.spills)
    }
}
