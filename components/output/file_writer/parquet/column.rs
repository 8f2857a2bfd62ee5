//! One column of one row group: by dictionary if its values repeat, and otherwise plain.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use parquet::basic::Encoding;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};
use processor::Result;

use super::super::columns::Type;
use super::super::compress::Compressor;
use super::super::rows::{take_sized, take_typed};
use super::page::{self, Pages};

/// The size at which a page of plain values is compressed.
const PAGE: usize = 256 << 10;
/// Past either of these, a dictionary is given up.
const MOST_ENTRIES: usize = 1 << 15;
const MOST_BYTES: usize = 1 << 20;
/// Longer bounds are left out of the footer, which every reader loads whole.
const LONGEST_BOUND: usize = 256;

/// What the footer says of a column in a row group.
pub struct Chunk {
    /// The size of the dictionary page at its start, or 0.
    pub dictionary: usize,
    pub stored: usize,
    pub unpacked: usize,
    pub statistics: Statistics,
}

/// Values are in Parquet's plain encoding throughout, but for truth values, which take a byte each.
pub struct ColumnEncoder<'a> {
    kind: Type,
    dictionary: Option<Dictionary<'a>>,
    /// The present page: its values unless they are in the dictionary, its rows, and those that are null.
    plain: Vec<u8>,
    rows: usize,
    nulls: Vec<u32>,
    pages: Pages,
    all_nulls: u64,
    /// The least and the greatest value.
    bounds: Option<(&'a [u8], &'a [u8])>,
    /// The values of one block.
    block: Vec<&'a [u8]>,
}

#[derive(Default)]
struct Dictionary<'a> {
    hasher: foldhash::fast::RandomState,
    table: HashTable<u16>,
    /// The distinct values, one after the other, and where each starts and ends.
    content: Vec<u8>,
    places: Vec<(u32, u32)>,
    /// The same values, where they stand in the rows.
    entries: Vec<&'a [u8]>,
    indexes: Vec<u16>,
}

impl<'a> Dictionary<'a> {
    #[inline]
    fn add(&mut self, value: &'a [u8]) {
        let Dictionary { hasher, table, content, places, entries, indexes } = self;
        let hash = hasher.hash_one(value);
        let same = |&index: &u16| {
            let (start, end) = places[usize::from(index)];
            content[start as usize..end as usize] == *value
        };
        let index = table.find(hash, same).copied().unwrap_or_else(|| {
            let index = entries.len() as u16;
            places.push((content.len() as u32, (content.len() + value.len()) as u32));
            content.extend_from_slice(value);
            entries.push(value);
            *table.insert_unique(hash, index, |&index| hasher.hash_one(entries[usize::from(index)])).get()
        });
        indexes.push(index);
    }

    /// Whether it is too large, or so few values have come twice that it will be.
    fn is_hopeless(&self) -> bool {
        let (distinct, all) = (self.entries.len(), self.indexes.len());
        distinct > MOST_ENTRIES || self.content.len() > MOST_BYTES || all >= 2048 && distinct > all - all / 16
    }
}

impl<'a> ColumnEncoder<'a> {
    pub fn new(kind: Type) -> ColumnEncoder<'a> {
        let (plain, rows, nulls, pages, all_nulls, bounds, block) = Default::default();
        let dictionary = (kind != Type::Bool).then(Dictionary::default);
        ColumnEncoder { kind, dictionary, plain, rows, nulls, pages, all_nulls, bounds, block }
    }

    /// Takes the first value off each of `rows`.
    pub fn take(&mut self, rows: &mut [&'a [u8]], compressor: &mut Compressor) -> Result<()> {
        let mut block = std::mem::take(&mut self.block);
        block.clear();
        if self.kind == Type::Text {
            block.extend(rows.iter_mut().map(take_sized));
        } else {
            let width = match self.kind {
                Type::Bool => 1,
                Type::Date => 4,
                _ => 8,
            };
            for (row, number) in rows.iter_mut().zip(self.rows as u32..) {
                match take_typed(row) {
                    Some(value) => block.push(&value[..width]),
                    None => self.nulls.push(number),
                }
            }
        }
        self.rows += rows.len();
        if let Some(dictionary) = &mut self.dictionary {
            block.iter().for_each(|value| dictionary.add(value));
            if dictionary.is_hopeless() {
                self.drop_dictionary();
            }
        } else {
            self.widen_bounds(&block);
            block.iter().for_each(|value| self.plain.extend_from_slice(value));
        }
        self.block = block;
        if self.plain.len() >= PAGE { self.end_plain_page(compressor) } else { Ok(()) }
    }

    /// Appends the column's pages.
    pub fn finish(mut self, compressor: &mut Compressor, out: &mut Vec<u8>) -> Result<Chunk> {
        let mut dictionary_size = 0;
        match self.dictionary.take_if(|dictionary| dictionary.entries.len() < dictionary.indexes.len() / 4 * 3) {
            Some(Dictionary { content, entries, indexes, .. }) => {
                self.widen_bounds(&entries);
                self.pages.dictionary(&content, entries.len(), compressor)?;
                dictionary_size = self.pages.stored.len();
                let values = |out: &mut Vec<u8>| page::indexes(&indexes, entries.len(), out);
                self.pages.data(self.rows, &self.nulls, Encoding::RLE_DICTIONARY, compressor, values)?;
                self.all_nulls = self.nulls.len() as u64;
            }
            None => {
                self.drop_dictionary();
                self.end_plain_page(compressor)?;
            }
        }
        out.extend_from_slice(&self.pages.stored);
        let (stored, unpacked) = (self.pages.stored.len(), self.pages.unpacked);
        Ok(Chunk { dictionary: dictionary_size, stored, unpacked, statistics: self.statistics() })
    }

    fn drop_dictionary(&mut self) {
        if let Some(Dictionary { entries, indexes, .. }) = self.dictionary.take() {
            self.widen_bounds(&entries);
            indexes.iter().for_each(|&index| self.plain.extend_from_slice(entries[usize::from(index)]));
        }
    }

    fn end_plain_page(&mut self, compressor: &mut Compressor) -> Result<()> {
        if self.rows > 0 {
            self.pages.data(self.rows, &self.nulls, Encoding::PLAIN, compressor, |out| match self.kind {
                Type::Bool => page::pack(&self.plain, 1, out),
                _ => out.extend_from_slice(&self.plain),
            })?;
        }
        self.all_nulls += self.nulls.len() as u64;
        self.plain.clear();
        self.nulls.clear();
        self.rows = 0;
        Ok(())
    }

    fn widen_bounds(&mut self, values: &[&'a [u8]]) {
        fn by<'a, K: PartialOrd + Copy>(
            bounds: &mut Option<(&'a [u8], &'a [u8])>,
            values: &[&'a [u8]],
            key: impl Fn(&'a [u8]) -> K,
        ) {
            let Some(first) = values.first() else { return };
            let (least, greatest) = bounds.get_or_insert((first, first));
            let (mut low, mut high) = (key(least), key(greatest));
            for &value in values {
                let own = key(value);
                if own < low {
                    (low, *least) = (own, value);
                } else if own > high {
                    (high, *greatest) = (own, value);
                }
            }
        }
        match self.kind {
            Type::Text => by(&mut self.bounds, values, |value| &value[4..]),
            Type::Int | Type::Timestamp => by(&mut self.bounds, values, int),
            Type::Float => by(&mut self.bounds, values, float),
            Type::Date => by(&mut self.bounds, values, days),
            Type::Bool => by(&mut self.bounds, values, truth),
        }
    }

    fn statistics(&self) -> Statistics {
        let bounds = self.bounds.filter(|(least, greatest)| least.len().max(greatest.len()) <= LONGEST_BOUND);
        let ((least, greatest), nulls) = (bounds.unzip(), Some(self.all_nulls));
        let text = |value: &[u8]| ByteArray::from(value[4..].to_vec());
        match self.kind {
            Type::Text => Statistics::byte_array(least.map(text), greatest.map(text), None, nulls, false),
            Type::Int | Type::Timestamp => Statistics::int64(least.map(int), greatest.map(int), None, nulls, false),
            Type::Date => Statistics::int32(least.map(days), greatest.map(days), None, nulls, false),
            Type::Bool => Statistics::boolean(least.map(truth), greatest.map(truth), None, nulls, false),
            Type::Float => {
                let statistics = ValueStatistics::new(least.map(float), greatest.map(float), None, nulls, false);
                Statistics::Double(statistics.with_nan_count(Some(0)))
            }
        }
    }
}

fn int(value: &[u8]) -> i64 {
    i64::from_le_bytes(value.try_into().expect("it has eight bytes"))
}

fn float(value: &[u8]) -> f64 {
    f64::from_bits(int(value) as u64)
}

fn days(value: &[u8]) -> i32 {
    i32::from_le_bytes(value.try_into().expect("it has four bytes"))
}

fn truth(value: &[u8]) -> bool {
    value[0] != 0
}
