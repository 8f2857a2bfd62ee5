//! The state of a keyed filter: hash tables in shards, which batches pass through one behind another.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashTable;
use parking_lot::Mutex;

use super::stage::{AnyFilter, Nature, Pass};
use crate::component::Slot;
use crate::{Emitter, Journal, KeyState, KeyedFilter, RecordRef, Result, Run};

pub(super) const SHARDS: usize = 16;
const NEVER: i64 = Slot::<()>::NEVER;

struct Entry<S> {
    /// Where its key is in the shard's `keys`.
    start: usize,
    length: u32,
    /// Whether it has changed since it was saved.
    dirty: bool,
    slot: Slot<S>,
}

impl<S> Entry<S> {
    fn key(&self) -> Range<usize> {
        self.start..self.start + self.length as usize
    }
}

struct Shard<S> {
    table: HashTable<Entry<S>>,
    keys: Vec<u8>,
    hasher: foldhash::quality::RandomState,
    /// The keys of the dirty entries.
    changed: Vec<Range<usize>>,
    /// No timer and no expiry is earlier than these.
    next_timer: i64,
    next_expiry: i64,
}

impl<S> Shard<S> {
    /// Lends a key's state, and notes what was done to it.
    #[inline]
    fn visit<T>(&mut self, hash: u64, key: &[u8], now: i64, work: impl FnOnce(&mut KeyState<S>) -> T) -> T {
        let (keys, mut fresh) = (&self.keys, Slot::VACANT);
        let found = self.table.find_mut(hash, |entry| keys[entry.key()] == *key);
        let (slot, noted) = match found {
            Some(entry) => (&mut entry.slot, Some((&mut entry.dirty, entry.start))),
            None => (&mut fresh, None),
        };
        if slot.expires <= now {
            *slot = Slot::VACANT;
        }
        let mut state = KeyState { slot, changed: false, now };
        let result = work(&mut state);
        if state.changed {
            self.next_timer = self.next_timer.min(state.slot.timer);
            self.next_expiry = self.next_expiry.min(state.slot.expires);
            match noted {
                Some((dirty @ false, start)) => {
                    *dirty = true;
                    self.changed.push(start..start + key.len());
                }
                Some(_) => {}
                None if fresh.is_vacant() => {}
                None => {
                    let entry = Entry { start: self.keys.len(), length: key.len() as u32, dirty: true, slot: fresh };
                    self.keys.extend_from_slice(key);
                    self.changed.push(entry.key());
                    self.table.insert_unique(hash, entry, |entry| self.hasher.hash_one(&self.keys[entry.key()]));
                }
            }
        }
        result
    }

    /// Drops the entries that are vacant or expired, and the room of their keys.
    fn sweep(&mut self, now: i64) {
        self.table.retain(|entry| !entry.slot.is_vacant() && entry.slot.expires > now);
        let mut keys = Vec::new();
        self.next_expiry = NEVER;
        for entry in &mut self.table {
            self.next_expiry = self.next_expiry.min(entry.slot.expires);
            let start = keys.len();
            keys.extend_from_slice(&self.keys[entry.key()]);
            entry.start = start;
        }
        self.keys = keys;
    }
}

pub(crate) struct Keyed<F: KeyedFilter> {
    filter: F,
    shards: Arc<[Mutex<Shard<F::State>>; SHARDS]>,
    hasher: foldhash::quality::RandomState,
    /// One batch's keys, and for each shard its records: index in the batch, hash and key.
    keys: Vec<u8>,
    routed: [Vec<(u32, u64, Range<u32>)>; SHARDS],
    /// For each record, what it added to the kept rows.
    kept: Vec<Range<u32>>,
    /// How many entries the journal holds, and how many have become vacant since the last sweep.
    logged: usize,
    vacated: usize,
    next_sweep: Instant,
}

fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

/// The table takes its index from the low bits and its tag from the top ones.
fn shard_of(hash: u64) -> usize {
    (hash >> 40) as usize % SHARDS
}

impl<F: KeyedFilter> Keyed<F> {
    pub fn new(filter: F) -> Self {
        let hasher = foldhash::quality::RandomState::default();
        let shard = |_| {
            let (table, hasher) = (HashTable::new(), hasher.clone());
            Mutex::new(Shard {
                table,
                keys: Vec::new(),
                hasher,
                changed: Vec::new(),
                next_timer: NEVER,
                next_expiry: NEVER,
            })
        };
        Keyed::over(filter, Arc::new(std::array::from_fn(shard)), hasher)
    }

    fn over(filter: F, shards: Arc<[Mutex<Shard<F::State>>; SHARDS]>, hasher: foldhash::quality::RandomState) -> Self {
        let (keys, routed, kept) = Default::default();
        Keyed { filter, shards, hasher, keys, routed, kept, logged: 0, vacated: 0, next_sweep: Instant::now() }
    }
}

impl<F: KeyedFilter> AnyFilter for Keyed<F> {
    fn nature(&self) -> Nature {
        Nature::Keyed
    }

    fn start(&mut self, run: &Run) -> Result<()> {
        self.filter.start(run)
    }

    fn fork(&self) -> Box<dyn AnyFilter> {
        Box::new(Keyed::over(self.filter.clone(), self.shards.clone(), self.hasher.clone()))
    }

    fn process(&mut self, Pass { batch, view, rows, sorter, turn }: Pass) -> Result<()> {
        self.keys.clear();
        self.routed.iter_mut().for_each(Vec::clear);
        for (&row, index) in rows.iter().zip(0..) {
            let start = self.keys.len();
            self.filter.key(RecordRef { batch, view, row }, &mut self.keys);
            let hash = self.hasher.hash_one(&self.keys[start..]);
            self.routed[shard_of(hash)].push((index, hash, start as u32..self.keys.len() as u32));
        }
        self.kept.resize(rows.len(), 0..0);
        let now = now();
        for (shard, records) in self.shards.iter().zip(&self.routed) {
            turn.wait();
            let mut shard = shard.lock();
            for (index, hash, key) in records {
                let before = sorter.kept.len() as u32;
                shard.visit(*hash, &self.keys[key.start as usize..key.end as usize], now, |state| {
                    sorter.judge(batch, view, rows[*index as usize], |record| self.filter.process(record, state));
                });
                self.kept[*index as usize] = before..sorter.kept.len() as u32;
            }
            drop(shard);
            turn.pass();
        }
        // Back from the shards' order to the source's.
        let kept = |range: &Range<u32>| &sorter.kept[range.start as usize..range.end as usize];
        sorter.kept = self.kept.iter().flat_map(kept).copied().collect();
        sorter.tagged.iter_mut().for_each(|rows| rows.sort_by_key(|&row| batch.line(row)));
        Ok(())
    }

    fn release(&mut self, watermark: i64, out: &mut Emitter) -> Result<()> {
        let (mut due, now) = (Vec::new(), now());
        for mut shard in
            self.shards.iter().map(Mutex::lock).filter(|shard| shard.next_timer <= watermark.min(NEVER - 1))
        {
            let mut next = NEVER;
            for entry in shard.table.iter().filter(|entry| entry.slot.timer != NEVER && entry.slot.expires > now) {
                match entry.slot.timer {
                    timer if timer <= watermark => due.push((timer, shard.keys[entry.key()].to_vec())),
                    timer => next = next.min(timer),
                }
            }
            shard.next_timer = next;
        }
        due.sort_unstable();
        for (_, key) in due {
            let hash = self.hasher.hash_one(&key[..]);
            self.shards[shard_of(hash)].lock().visit(hash, &key, now, |state| {
                (state.slot.timer, state.changed) = (NEVER, true);
                self.filter.on_timer(&key, state, out)
            })?;
        }
        if watermark == i64::MAX { self.filter.finish(out) } else { Ok(()) }
    }

    fn save(&mut self, journal: &mut Journal) -> Result<()> {
        let live: usize = self.shards.iter().map(|shard| shard.lock().table.len()).sum();
        let whole = self.logged > 2 * live + 4096;
        if whole {
            journal.restart()?;
            self.logged = 0;
        }
        let (mut buffer, now, start) = (Vec::new(), now(), Instant::now());
        for mut shard in self.shards.iter().map(Mutex::lock) {
            let Shard { table, keys, changed, .. } = &mut *shard;
            let mut save = |entry: &mut Entry<F::State>| -> Result<()> {
                entry.dirty = false;
                self.logged += 1;
                self.vacated += usize::from(entry.slot.is_vacant());
                postcard::to_io(&(&keys[entry.key()], &entry.slot), &mut buffer)?;
                if buffer.len() >= 1 << 20 {
                    journal.append(&buffer)?;
                    buffer.clear();
                }
                Ok(())
            };
            if whole || changed.len() > table.len() / 8 {
                table.iter_mut().filter(|entry| whole || entry.dirty).try_for_each(save)?;
            } else {
                for key in changed.iter() {
                    let hash = self.hasher.hash_one(&keys[key.clone()]);
                    table.find_mut(hash, |entry| entry.key() == *key).map_or(Ok(()), &mut save)?;
                }
            }
            changed.clear();
        }
        if !buffer.is_empty() {
            journal.append(&buffer)?;
        }
        // A sweep reads every entry, so it may take only a small share of the time.
        let untidy = self.vacated > live / 4;
        if start >= self.next_sweep {
            let start = Instant::now();
            self.shards
                .iter()
                .map(Mutex::lock)
                .filter(|shard| untidy || shard.next_expiry <= now)
                .for_each(|mut shard| shard.sweep(now));
            self.vacated *= usize::from(!untidy);
            self.next_sweep = start + (start.elapsed() * 30).max(Duration::from_millis(100));
        }
        Ok(())
    }

    fn load(&mut self, mut entry: &[u8]) -> Result<()> {
        let now = now();
        while !entry.is_empty() {
            let (key, slot): (&[u8], Slot<F::State>);
            ((key, slot), entry) = postcard::take_from_bytes(entry)?;
            let hash = self.hasher.hash_one(key);
            let mut shard = self.shards[shard_of(hash)].lock();
            shard.visit(hash, key, now, |state| (*state.slot, state.changed) = (slot, true));
            let Shard { table, changed, .. } = &mut *shard;
            if let Some(entry) = changed.pop().and_then(|key| table.find_mut(hash, |entry| entry.key() == key)) {
                entry.dirty = false;
            }
            self.logged += 1;
        }
        Ok(())
    }
}
