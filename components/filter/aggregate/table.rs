//! Groups in memory, and their form on disk.

use processor::Result;

use super::intrinsics::prefetch;
use super::key_set::{KeySet, Probe, STEP, Sorted};
use super::state::State;
use super::stored;
use crate::components::expression::list;

/// For each key, one state for each function.
#[derive(Clone, Default)]
pub struct Table {
    keys: KeySet<true>,
    states: Vec<State>,
    width: usize,
    /// The memory that the states hold outside themselves. Whoever changes one adds its growth.
    pub held: usize,
    /// Goes up whenever the groups lose their numbers.
    pub generation: u64,
    /// Whether every key is taken for a new one. A group may then be there several times until [`Table::drain`].
    appending: bool,
    /// How many keys it has been asked for.
    asked: usize,
    /// The memory of the last sort.
    order: Vec<Sorted>,
}

/// One function's states.
pub struct Column<'a> {
    states: &'a mut [State],
    width: usize,
}

impl Column<'_> {
    /// Whether it is too large to stay in the cache.
    pub fn is_large(&self) -> bool {
        size_of_val(self.states) > 512 << 10
    }

    #[inline(always)]
    pub fn ask_for(&self, group: u32) {
        prefetch(self.states, group as usize * self.width);
    }

    #[inline(always)]
    pub fn get(&mut self, group: u32) -> &mut State {
        &mut self.states[group as usize * self.width]
    }
}

impl Table {
    pub fn new(width: usize) -> Table {
        Table { width, ..Table::default() }
    }

    /// An empty table for keys that all differ.
    pub fn of_keys() -> Table {
        Table { appending: true, ..Table::new(0) }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn is_empty(&self) -> bool {
        self.keys.len() == 0
    }

    /// Its memory.
    pub fn size(&self) -> usize {
        self.keys.size() + size_of_val(&self.states[..]) + self.held
    }

    /// Leaves it empty, with no memory.
    pub fn take(&mut self) -> Table {
        std::mem::replace(self, Table { generation: self.generation + 1, ..Table::new(self.width) })
    }

    /// Drops it, on another thread if that takes a while. All the workers would be waiting.
    pub fn discard(self) {
        if self.size() > 1 << 20 {
            // Without a thread it is dropped here.
            let _ = std::thread::Builder::new().spawn(move || drop(self));
        }
    }

    /// The number of a group, which is added if it is new.
    pub fn find(&mut self, key: &[u8]) -> u32 {
        let number = if self.appending { self.keys.append(key.into()) } else { self.keys.insert(key.into()) };
        self.asked += 1;
        self.states.resize_with(self.keys.len() * self.width, State::default);
        number
    }

    /// [`Table::find`] for each key.
    #[inline(never)]
    pub fn find_all<'a>(&mut self, keys: impl Iterator<Item = Probe<'a>>, numbers: &mut Vec<u32>) {
        numbers.clear();
        if self.appending {
            numbers.extend(keys.map(|key| self.keys.append(key)));
        } else {
            self.keys.insert_all(keys, |some| numbers.extend_from_slice(some));
        }
        self.asked += numbers.len();
        self.states.resize_with(self.keys.len() * self.width, State::default);
        if !self.keys.is_cached() {
            numbers.iter().take(STEP).for_each(|&number| self.ask_for(number));
        }
    }

    #[inline(always)]
    fn ask_for(&self, number: u32) {
        (0..self.width).for_each(|index| prefetch(&self.states, number as usize * self.width + index));
    }

    /// The state that each group has at this index.
    pub fn column(&mut self, index: usize) -> Column<'_> {
        Column { states: self.states.get_mut(index..).unwrap_or_default(), width: self.width }
    }

    #[inline(always)]
    fn states(&self, number: u32) -> &[State] {
        &self.states[number as usize * self.width..][..self.width]
    }

    #[inline(always)]
    fn merge_at(&mut self, number: u32, states: &[State]) {
        self.held += merge(&mut self.states[number as usize * self.width..][..self.width], states);
    }

    pub fn merge(&mut self, key: &[u8], states: &[State]) {
        let number = self.find(key);
        self.merge_at(number, states);
    }

    /// Merges all the groups of another table, which may make this one larger by as much.
    pub fn merge_all(&mut self, other: &Table) {
        let (mut keys, mut numbers) = (other.keys.probes(), Vec::new());
        for first in (0..other.keys.len() as u32).step_by(STEP) {
            self.find_all(keys.by_ref().take(STEP), &mut numbers);
            numbers.iter().zip(first..).for_each(|(&own, theirs)| self.merge_at(own, other.states(theirs)));
        }
    }

    pub fn groups(&self) -> impl Iterator<Item = (&[u8], &[State])> {
        self.keys.probes().zip(0..).map(|(probe, number)| (probe.key, self.states(number)))
    }

    /// The places of the groups, in the order of their keys.
    pub fn sorted(&mut self) -> Vec<Sorted> {
        let mut order = std::mem::take(&mut self.order);
        self.keys.sort(&mut order);
        order
    }

    /// Visits every group once, in the order of the keys. Its memory stays ready for as many again.
    #[inline]
    pub fn drain(&mut self, mut visit: impl FnMut(&[u8], &[State]) -> Result<()>) -> Result<()> {
        let (order, mut merged, mut repeats) = (self.sorted(), Vec::new(), self.asked);
        let mut groups = self.at(&order).zip(&order).peekable();
        while let Some(((key, first), item)) = groups.next() {
            let mut states = first;
            let is_same = |((other, _), next): &((&[u8], _), &Sorted)| item.ties(**next) && *other == key;
            if self.appending && groups.peek().is_some_and(is_same) {
                first.clone_into(&mut merged);
                while let Some(((_, more), _)) = groups.next_if(is_same) {
                    merge(&mut merged, more);
                }
                states = &merged;
            }
            repeats -= 1;
            visit(key, states)?;
        }
        drop(groups);
        self.order = order;
        // If hardly a key came twice before the table was full, looking for the next ones would be a waste.
        self.appending = repeats < self.asked / 8;
        self.keys.clear(self.appending);
        self.states.clear();
        (self.held, self.generation, self.asked) = (0, self.generation + 1, 0);
        Ok(())
    }

    /// The groups at some places.
    #[inline]
    pub fn at(&self, order: &[Sorted]) -> impl Iterator<Item = (&[u8], &[State])> {
        const AHEAD: usize = 6;
        (0..order.len()).map(move |at| {
            // Each step asks for what the one before has led to.
            let ahead = |steps: usize| order.get(at + steps * AHEAD).map(|item| item.place()).into_iter();
            ahead(4).for_each(|place| self.keys.ask_for(place));
            ahead(3).for_each(|place| self.ask_for(self.keys.number(place)));
            if self.held > 0 {
                let states = |steps| ahead(steps).flat_map(|place| self.states(self.keys.number(place)));
                states(2).for_each(State::ask_for);
                states(1).for_each(State::ask_for_keys);
            }
            let place = order[at].place();
            (self.keys.key(place), self.states(self.keys.number(place)))
        })
    }
}

/// Merges the states of one group. Returns by how much their memory grew.
pub fn merge(own: &mut [State], others: &[State]) -> usize {
    let grown = own.iter_mut().zip(others).map(|(own, other)| {
        let before = own.size();
        own.merge(other);
        own.size().saturating_sub(before)
    });
    grown.sum()
}

/// Appends a group as two items of a list: its key, then its states.
#[inline(always)]
pub fn encode(key: &[u8], states: &[State], out: &mut Vec<u8>) -> Result<()> {
    list::push(out, key);
    Ok(list::push_with(out, |out| states.iter().try_for_each(|state| stored::write(state, out)))?)
}

/// Merges the states that [`encode`] wrote into `own`.
#[inline(always)]
pub fn decode(mut encoded: &[u8], own: &mut [State]) -> Result<()> {
    Ok(own.iter_mut().try_for_each(|own| stored::merge(&mut encoded, own))?)
}
