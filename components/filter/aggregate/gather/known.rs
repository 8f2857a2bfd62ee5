//! Remembers the group of each combination of a pane and of the keys' codes, so that it is looked up once.

use std::ops::Range;

use super::axis::Axis;
use crate::components::expression::choose;

/// The most combinations.
const MOST: usize = 1 << 18;
/// In place of a group's number.
const UNKNOWN: u32 = u32::MAX;

#[derive(Clone, Default)]
pub struct Known {
    /// What the combinations and the groups' numbers refer to: the axes, the table's generation, and the start of
    /// the first pane.
    basis: (Vec<Axis>, u64, i64),
    groups: Vec<u32>,
    /// Those of the batch so far, and each record's combination of their codes.
    axes: Vec<Axis>,
    combinations: Vec<u32>,
    /// Each record's, for the next axis.
    pub codes: Vec<u32>,
}

/// Those of a batch, if there are windows: each record's, the pane of the earliest, and the latest.
pub struct Times<'a> {
    pub all: &'a [i64],
    pub pane: Range<i64>,
    pub last: i64,
}

impl Known {
    pub fn begin_batch(&mut self) {
        self.axes.clear();
    }

    fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.codes()).product()
    }

    /// The most codes that the next axis may have.
    pub fn room(&self) -> usize {
        MOST / self.count()
    }

    /// Takes the codes into the combinations.
    pub fn add(&mut self, axis: Axis) {
        let count = self.count() as u32;
        if self.axes.is_empty() {
            std::mem::swap(&mut self.combinations, &mut self.codes);
        } else {
            self.combinations.iter_mut().zip(&self.codes).for_each(|(own, code)| *own += code * count);
        }
        self.axes.push(axis);
    }

    /// Takes the panes in last. Returns whether the combinations are few enough.
    pub fn finish(&mut self, records: usize, Times { all: times, pane, last }: Times, generation: u64) -> bool {
        let (count, Known { basis, groups, axes, combinations, .. }) = (self.count(), self);
        if axes.is_empty() {
            combinations.clear();
            combinations.resize(records, 0);
        }
        let width = (pane.end - pane.start).max(1);
        let panes = |start: i64| if times.is_empty() { 1 } else { ((last - start) / width + 1) as usize };
        let fits = |start: i64| start <= pane.start && panes(start) <= MOST / count;
        if !fits(pane.start) {
            return false;
        }
        if (&basis.0, basis.1) != (&*axes, generation) || groups.is_empty() || !fits(basis.2) {
            *basis = (axes.clone(), generation, pane.start);
            groups.clear();
        }
        groups.resize(groups.len().max(panes(basis.2) * count), UNKNOWN);
        // Most times lie in the pane of the earliest, and need no division.
        let place = |time: i64| ((time - basis.2) / width) as u32 * count as u32;
        let earliest = place(pane.start);
        if last >= pane.end {
            let each = combinations.iter_mut().zip(times);
            each.for_each(|(own, &time)| *own += if time < pane.end { earliest } else { place(time) });
        } else if earliest > 0 {
            combinations.iter_mut().for_each(|own| *own += earliest);
        }
        true
    }

    /// Gives each record's group. Returns whether all are known.
    pub fn look_up(&self, out: &mut Vec<u32>) -> bool {
        let (groups, last) = (&self.groups[..], self.groups.len().checked_sub(1).expect("there is a combination"));
        out.clear();
        // The limit changes none, and spares a branch.
        out.extend(self.combinations.iter().map(|&combination| groups[last.min(combination as usize)]));
        // No group's number has the top bit.
        out.iter().fold(0, |bits, group| bits | group) != UNKNOWN
    }

    /// The first record of each combination that is not known.
    pub fn choose(&mut self) -> Vec<u32> {
        choose(&self.combinations, |combination| {
            let group = &mut self.groups[combination];
            (*group == UNKNOWN).then(|| *group = 0).is_some()
        })
    }

    /// Notes the groups of the chosen records.
    pub fn learn(&mut self, asked: &[u32], groups: &[u32]) {
        asked.iter().zip(groups).for_each(|(&at, &group)| self.groups[self.combinations[at as usize] as usize] = group);
    }

    /// Must follow a choice whose groups cannot be found.
    pub fn forget(&mut self) {
        self.groups.clear();
    }
}
