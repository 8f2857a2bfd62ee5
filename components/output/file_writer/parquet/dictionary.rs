//! A column's distinct values, and which of them each row has.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::super::columns::Type;
use super::strip::Strip;

/// Past either of these, a dictionary is given up.
const MOST_ENTRIES: usize = 1 << 15;
const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Dictionary {
    hasher: foldhash::fast::RandomState,
    table: HashTable<Entry>,
    /// The distinct values, in the plain encoding.
    pub content: Vec<u8>,
    pub indexes: Vec<u16>,
}

#[derive(Clone, Copy)]
struct Entry {
    head: u128,
    /// Where the value stands in `content`.
    start: u32,
    length: u32,
    index: u16,
}

impl Entry {
    #[inline]
    fn value<'a>(&self, content: &'a [u8]) -> &'a [u8] {
        &content[self.start as usize..][..self.length as usize]
    }
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The distinct values, as [`Strip::iter`] gives values.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], u128)> {
        self.table.iter().map(|entry| (entry.value(&self.content), entry.head))
    }

    /// Becomes the dictionary of a column, unless it finds that this does not pay.
    pub fn fill(&mut self, strips: &[Strip], kind: Type) -> bool {
        let Dictionary { hasher, table, content, indexes } = self;
        table.clear();
        content.clear();
        indexes.clear();
        let hash =
            |value: &[u8], head: u128| if value.len() <= 16 { hasher.hash_one(head) } else { hasher.hash_one(value) };
        for strip in strips {
            for (value, head) in strip.iter(kind) {
                let same = |entry: &Entry| {
                    entry.head == head
                        && entry.length as usize == value.len()
                        && (value.len() <= 16 || entry.value(content) == value)
                };
                let own = hash(value, head);
                if let Some(entry) = table.find(own, same) {
                    indexes.push(entry.index);
                    continue;
                }
                let (distinct, all) = (table.len(), indexes.len());
                // If so few values have come twice, there will be too many.
                let hopeless = all >= 2048 && distinct > all - all / 16;
                if hopeless || distinct == MOST_ENTRIES || content.len() + value.len() > MOST_BYTES {
                    return false;
                }
                let length = value.len() as u32;
                content.extend((kind == Type::Text).then_some(length.to_le_bytes()).into_iter().flatten());
                let entry = Entry { head, start: content.len() as u32, length, index: distinct as u16 };
                content.extend_from_slice(value);
                table.insert_unique(own, entry, |entry| hash(entry.value(content), entry.head));
                indexes.push(entry.index);
            }
        }
        table.len() < indexes.len() / 4 * 3
    }
}
