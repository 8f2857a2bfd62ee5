//! Groups one batch's records by series, without a lock for a series that the worker has met.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;
use processor::Records;

use super::path::PathTemplate;
use super::series::{AllSeries, Series};

struct Known {
    context: (usize, u64),
    key: Box<[u8]>,
    hash: u64,
    series: Arc<Series>,
    /// While a batch is sorted: how many records it has, and then where its next one goes.
    count: u32,
}

#[derive(Default)]
pub struct Sorter {
    known: Vec<Known>,
    table: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
    generation: u64,
    key: Vec<u8>,
    /// For each record, its place in `known`.
    owners: Vec<u32>,
    /// The series of this batch, each with where its records end in `order`.
    groups: Vec<(u32, u32)>,
    order: Vec<u32>,
}

impl Sorter {
    pub fn sort(&mut self, records: &Records, path: &PathTemplate, all: &AllSeries) {
        if std::mem::replace(&mut self.generation, all.generation()) != self.generation {
            self.known.clear();
            self.table.clear();
        }
        self.owners.clear();
        self.groups.clear();
        let context = path.context(records.shard(), records.source().number);
        let salt = self.hasher.hash_one(context);
        let looked_up = if path.fields.is_empty() { 1 } else { records.len() };
        for record in records.iter().take(looked_up) {
            let key = match path.fields[..] {
                [field] => record.get(field),
                ref fields => {
                    self.key.clear();
                    for value in fields.iter().map(|&field| record.get(field)) {
                        self.key.extend_from_slice(&value.len().to_le_bytes());
                        self.key.extend_from_slice(value);
                    }
                    &self.key
                }
            };
            let (hash, known) = (self.hasher.hash_one(key) ^ salt, &self.known);
            let found =
                self.table.find(hash, |&at| *known[at as usize].key == *key && known[at as usize].context == context);
            let at = found.copied().unwrap_or_else(|| {
                let series = all.series(path.identify(record, records.shard()));
                self.known.push(Known { context, key: key.into(), hash, series, count: 0 });
                *self.table.insert_unique(hash, self.known.len() as u32 - 1, |&at| self.known[at as usize].hash).get()
            });
            let count = &mut self.known[at as usize].count;
            self.groups.extend((*count == 0).then_some((at, 0)));
            *count += 1;
            self.owners.push(at);
        }

        self.order.clear();
        self.order.extend(0..records.len() as u32);
        if let [(_, end)] = &mut self.groups[..] {
            *end = records.len() as u32;
        } else {
            let mut start = 0;
            for (at, end) in &mut self.groups {
                start += std::mem::replace(&mut self.known[*at as usize].count, start);
                *end = start;
            }
            for (&at, index) in self.owners.iter().zip(0..) {
                let next = &mut self.known[at as usize].count;
                self.order[*next as usize] = index;
                *next += 1;
            }
        }
        self.groups.iter().for_each(|&(at, _)| self.known[at as usize].count = 0);
    }

    /// Each group, with the indexes of its records in order.
    pub fn groups(&self) -> impl Iterator<Item = (usize, &[u32])> {
        let mut start = 0;
        self.groups.iter().map(move |&(at, end)| {
            (at as usize, &self.order[std::mem::replace(&mut start, end as usize)..end as usize])
        })
    }

    pub fn series(&self, group: usize) -> &Arc<Series> {
        &self.known[group].series
    }
}
