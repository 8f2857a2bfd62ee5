//! Groups in memory, and their form on disk.

use std::hint::black_box;
use std::mem::discriminant;

use processor::Result;

use super::key_set::KeySet;
use super::state::State;
use crate::components::expression::list;

/// For each key, one state for each function.
#[derive(Clone)]
pub struct Table {
    keys: KeySet,
    states: Vec<State>,
    width: usize,
    /// The memory that the states hold outside themselves. Whoever changes one adds its growth.
    pub held: usize,
}

/// One function's states.
pub struct Column<'a> {
    states: &'a mut [State],
    width: usize,
}

impl Column<'_> {
    #[inline(always)]
    pub fn get(&mut self, group: usize) -> &mut State {
        &mut self.states[group * self.width]
    }
}

impl Table {
    pub fn new(width: usize) -> Table {
        Table { keys: KeySet::default(), states: Vec::new(), width, held: 0 }
    }

    pub fn width(&self) -> usize {
        self.width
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
        std::mem::replace(self, Table::new(self.width))
    }

    /// Leaves it empty, with its memory ready for as many groups again.
    pub fn clear(&mut self) {
        self.keys.clear();
        self.states.clear();
        self.held = 0;
    }

    /// The number of a group, which is added if it is new.
    #[inline(always)]
    pub fn find(&mut self, key: &[u8]) -> usize {
        let number = self.keys.insert(key);
        if number * self.width == self.states.len() {
            self.states.resize_with(self.states.len() + self.width, State::default);
        }
        number
    }

    /// [`Table::find`] for each key of a list.
    pub fn find_all(&mut self, keys: &[u8], numbers: &mut Vec<usize>) {
        self.keys.insert_all(list::items(keys), numbers);
        self.states.resize_with(self.keys.len() * self.width, State::default);
    }

    /// The state that each group has at this index.
    pub fn column(&mut self, index: usize) -> Column<'_> {
        Column { states: self.states.get_mut(index..).unwrap_or_default(), width: self.width }
    }

    #[inline(always)]
    fn states(&mut self, number: usize) -> &mut [State] {
        &mut self.states[number * self.width..][..self.width]
    }

    pub fn merge(&mut self, key: &[u8], states: &[State]) {
        let number = self.find(key);
        self.held += merge(self.states(number), states);
    }

    fn group(&self, number: usize) -> (&[u8], &[State]) {
        (self.keys.get(number), &self.states[number * self.width..][..self.width])
    }

    pub fn groups(&self) -> impl Iterator<Item = (&[u8], &[State])> {
        (0..self.keys.len()).map(|number| self.group(number))
    }

    /// The groups, in the order of their keys.
    pub fn sorted(&self) -> impl Iterator<Item = (&[u8], &[State])> {
        const AHEAD: usize = 32;
        let order = self.keys.sorted();
        (0..order.len()).map(move |at| {
            // The groups lie all over memory. Touched together, they are fetched together.
            if at.is_multiple_of(AHEAD) {
                for (key, states) in order[at..].iter().take(AHEAD).map(|&number| self.group(number as usize)) {
                    black_box((key.first().copied(), key.last().copied()));
                    states.iter().for_each(|state| _ = black_box(discriminant(state)));
                }
            }
            self.group(order[at] as usize)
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
pub fn encode(key: &[u8], states: &[State], out: &mut Vec<u8>) -> Result<()> {
    list::push(out, key);
    list::push_with(out, |out| states.iter().try_for_each(|state| postcard::to_io(state, &mut *out).map(drop)))?;
    Ok(())
}

/// Merges the states that [`encode`] wrote into `own`.
pub fn decode(mut encoded: &[u8], own: &mut [State]) -> Result<()> {
    for own in own {
        let state;
        (state, encoded) = postcard::take_from_bytes(encoded)?;
        if let State::Empty = own { *own = state } else { own.merge(&state) }
    }
    Ok(())
}
