//! The merge of many spills into parts whose keys ascend.
//!
//! Only the keys are read here. The states are copied as they are, for any worker to decode.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, ensure};
use processor::Result;

use super::key_set::head;
use super::part::{self, Encoded};
use super::spill::{BUFFER, Spill, check_size};
use super::state::State;
use super::table;
use crate::components::expression::list;

/// Longer states are merged at once. A part could otherwise hold a huge group once for each file.
const LONG_STATES: usize = 32 << 10;

/// A tournament of the files' next keys.
pub struct Merge<'a> {
    cursors: Vec<Cursor<'a>>,
    /// The winner, and then the loser of each match. Those at `2n` and `2n + 1` lead to that at `n`.
    tree: Vec<Entrant>,
    width: usize,
    /// The memory that one group may take.
    limit: usize,
}

/// A key's first bytes, which settle most matches, and in the lowest two the index of its cursor.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Entrant(u128);

impl Entrant {
    fn index(self) -> usize {
        usize::from(self.0 as u16)
    }

    fn ties(self, other: Entrant) -> bool {
        (self.0 ^ other.0) >> u16::BITS == 0
    }
}

impl<'a> Merge<'a> {
    /// There is at least one file.
    pub fn new(spills: &'a [Spill], width: usize, limit: usize) -> Result<Merge<'a>> {
        let cursors = spills.iter().map(|spill| Cursor::open(&spill.path)).collect::<Result<Vec<_>>>()?;
        let count = usize::from(u16::try_from(cursors.len())?);
        let mut merge = Merge { cursors, tree: vec![Entrant(0); count], width, limit };
        let mut winners: Vec<Entrant> = (0..2 * count).map(|at| merge.entrant(at % count)).collect();
        for at in (1..count).rev() {
            (winners[at], merge.tree[at]) = play(&merge.cursors, winners[2 * at], winners[2 * at + 1]);
        }
        merge.tree[0] = winners[1];
        Ok(merge)
    }

    #[inline(always)]
    fn entrant(&self, index: usize) -> Entrant {
        let Cursor { buffer, key, ended, .. } = &self.cursors[index];
        let first = if *ended { u128::MAX } else { head(&buffer[key.start..], key.len()).swap_bytes() };
        Entrant(first >> u16::BITS << u16::BITS | index as u128)
    }

    /// Finds the next winner, after the last one's cursor has moved on.
    #[inline(always)]
    fn replay(&mut self, index: usize) -> Entrant {
        let (mut winner, mut at) = (self.entrant(index), (index + self.cursors.len()) / 2);
        while at > 0 {
            (winner, self.tree[at]) = play(&self.cursors, winner, self.tree[at]);
            at /= 2;
        }
        self.tree[0] = winner;
        winner
    }

    fn part(&mut self) -> Result<Encoded> {
        let (mut part, mut winner) = (Encoded::new(self.width), self.tree[0]);
        while !self.cursors[winner.index()].ended && !part.is_full() {
            let (first, cursor, mut count) = (winner, &self.cursors[winner.index()], 0);
            let key = part.items.len() + list::HEADER..part.items.len() + list::HEADER + cursor.key.len();
            list::push_start(&mut part.items, &cursor.buffer[cursor.key.start..], cursor.key.len());
            loop {
                let cursor = &mut self.cursors[winner.index()];
                let states = cursor.item().with_context(|| unreadable(cursor.path))?;
                if states.len() <= LONG_STATES {
                    list::push_start(&mut part.items, &cursor.buffer[states.start..], states.len());
                    count += 1;
                } else {
                    part.last.resize(self.width, State::Empty);
                    table::decode(&cursor.buffer[states], &mut part.last).with_context(|| unreadable(cursor.path))?;
                    check_size(&part.last, self.limit)?;
                    cursor.fill(0).with_context(|| unreadable(cursor.path))?;
                }
                cursor.advance()?;
                winner = self.replay(winner.index());
                if !winner.ties(first) || self.cursors[winner.index()].key() != Some(&part.items[key.clone()]) {
                    break;
                }
            }
            part.counts.push(count);
        }
        Ok(part)
    }
}

impl<'a> Iterator for Merge<'a> {
    type Item = Result<part::Part<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.cursors[self.tree[0].index()].ended).then(|| self.part().map(part::Part::Encoded))
    }
}

/// The winner and the loser.
#[inline(always)]
fn play(cursors: &[Cursor], one: Entrant, other: Entrant) -> (Entrant, Entrant) {
    let rank = |entrant: Entrant| (cursors[entrant.index()].ended, cursors[entrant.index()].key());
    let wins = if one.ties(other) { rank(one) < rank(other) } else { one < other };
    let winner = std::hint::select_unpredictable(wins, one.0, other.0);
    (Entrant(winner), Entrant(winner ^ one.0 ^ other.0))
}

fn unreadable(path: &Path) -> String {
    format!("cannot read the spilled groups in {}", path.display())
}

/// A file that has been read up to the end of a key. Its states stay on disk until their turn.
struct Cursor<'a> {
    path: &'a Path,
    file: File,
    buffer: Vec<u8>,
    /// In the buffer: the key, and where the next item starts.
    key: Range<usize>,
    next: usize,
    ended: bool,
}

impl<'a> Cursor<'a> {
    fn open(path: &'a Path) -> Result<Cursor<'a>> {
        let file = File::open(path).with_context(|| unreadable(path))?;
        let mut cursor = Cursor { path, file, buffer: Vec::new(), key: 0..0, next: 0, ended: false };
        cursor.advance().map(|()| cursor)
    }

    fn key(&self) -> Option<&[u8]> {
        (!self.ended).then(|| &self.buffer[self.key.clone()])
    }

    /// Reads the next key, if there is one.
    #[inline(always)]
    fn advance(&mut self) -> Result<()> {
        if self.next == self.buffer.len() {
            self.fill(0).with_context(|| unreadable(self.path))?;
            self.ended = self.buffer.is_empty();
        }
        if !self.ended {
            self.key = self.item().with_context(|| unreadable(self.path))?;
        }
        Ok(())
    }

    /// Reads an item of the list, and gives its place in the buffer.
    #[inline(always)]
    fn item(&mut self) -> Result<Range<usize>> {
        loop {
            let rest = &self.buffer[self.next..];
            let size = list::first_size(rest);
            if size <= rest.len() {
                let start = self.next + list::HEADER;
                self.next += size;
                return Ok(start..self.next);
            }
            self.fill(size)?;
        }
    }

    /// Forgets what has been read, and reads on to hold at least `size` bytes.
    #[cold]
    fn fill(&mut self, size: usize) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.next));
        let more = size.max(BUFFER).saturating_sub(self.buffer.len());
        self.buffer.shrink_to(2 * size.max(BUFFER));
        (&self.file).take(more as u64).read_to_end(&mut self.buffer)?;
        ensure!(self.buffer.len() >= size, "the file is cut short");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::spill::Writer;
    use super::*;

    /// Each key with the size of its list.
    fn merged(spills: &[Spill]) -> Result<Vec<(Vec<u8>, usize)>> {
        let mut all = Vec::new();
        for part in Merge::new(spills, 1, usize::MAX)? {
            part?.each(|key, states| {
                let [State::List(list)] = states else { panic!("it was a list") };
                all.push((key.into(), list.len()));
                Ok(())
            })?;
        }
        Ok(all)
    }

    #[test]
    fn each_key_comes_once_with_all_its_states_unless_a_file_is_cut() {
        let (mut random, folder) = (fastrand::Rng::with_seed(8), tempfile::tempdir().unwrap());
        let (mut spills, mut expected) = (Vec::new(), BTreeMap::<Vec<u8>, usize>::new());
        for count in [900, 0, 6000, 1, 3000, 40, 2000] {
            let mut own = BTreeMap::new();
            for _ in 0..count {
                // Some keys look like the end of a file, and some differ only in their length.
                let mut key = vec![[0, 255][random.usize(..2)]; random.usize(..20)];
                key.extend(random.u16(..700).to_be_bytes().iter().filter(|_| random.u8(..9) > 0));
                own.insert(key, if random.u16(..300) == 0 { random.usize(..2 * BUFFER) } else { random.usize(..40) });
            }
            let mut writer = Writer::new(folder.path()).unwrap();
            for (key, size) in own {
                writer.write(&key, &[State::List(vec![1; size])]).unwrap();
                *expected.entry(key).or_default() += size;
            }
            spills.push(writer.finish().unwrap());
            assert!(merged(&spills).unwrap() == Vec::from_iter(expected.clone()));
        }
        File::options().write(true).open(&spills[2].path).unwrap().set_len(spills[2].size - 1).unwrap();
        assert!(format!("{:#}", merged(&spills).unwrap_err()).ends_with("the file is cut short"));
    }
}
