//! The values of one expression for some records.

use processor::{FieldTexts, Numbers};

use super::decimal::{Decimal, MAX_SCALE};
use super::{Value, list};

/// What an item is, if its scale does not say that it is a number of 64 bits.
pub mod tag {
    pub const NULL: u8 = processor::Numbers::EMPTY;
    /// The units are the value, or its bits.
    pub const FLOAT: u8 = 64;
    pub const BOOL: u8 = 65;
    pub const TIMESTAMP: u8 = 66;
    /// They are its place among the texts.
    pub const TEXT: u8 = 67;
    pub const LIST: u8 = 68;
    /// They are its index among the others.
    pub const OTHER: u8 = 69;
}

#[derive(Clone, Default)]
pub struct Vector {
    /// An item for each record, and perhaps more.
    pub items: Numbers,
    texts: Vec<u8>,
    others: Vec<Value<'static>>,
}

impl Vector {
    /// Forgets its values, and makes room for so many.
    pub fn reset(&mut self, count: usize) {
        self.items.resize(count.max(self.items.units.len()));
        self.texts.clear();
        self.others.clear();
    }

    /// Whether its items are all there is to its values.
    pub fn is_bare(&self) -> bool {
        self.texts.is_empty() && self.others.is_empty()
    }

    /// How much text it holds.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.texts.len()
    }

    #[inline(always)]
    pub fn set(&mut self, at: usize, value: Value) {
        let mut store = |bytes| {
            let place = self.texts.len();
            list::push(&mut self.texts, bytes);
            place as i64
        };
        (self.items.units[at], self.items.scales[at]) = match value {
            Value::Null => (0, tag::NULL),
            Value::Number(number) if let Ok(units) = number.units().try_into() => (units, number.scale()),
            Value::Float(float) => (float.to_bits() as i64, tag::FLOAT),
            Value::Bool(truth) => (truth.into(), tag::BOOL),
            Value::Timestamp(micros) => (micros, tag::TIMESTAMP),
            Value::Text(text) => (store(text), tag::TEXT),
            Value::List(items) => (store(items), tag::LIST),
            _ => {
                self.others.extend(value.unborrowed());
                (self.others.len() as i64 - 1, tag::OTHER)
            }
        };
    }

    /// [`Vector::set`] for a field's text, from the bytes at which it starts, which takes no call.
    #[inline(always)]
    pub fn set_short(&mut self, at: usize, padded: &[u8; 32], length: usize) {
        let place = self.texts.len();
        list::push_start(&mut self.texts, padded, length);
        (self.items.units[at], self.items.scales[at]) = (place as i64, if length == 0 { tag::NULL } else { tag::TEXT });
    }

    /// `None` if it holds too much text. Records are then the way, as they are computed one at a time.
    #[inline(always)]
    pub fn within_limit(&self) -> Option<()> {
        (self.size() <= 16 << 20).then_some(())
    }

    /// Sets the first `count` to a field's texts, within the limit.
    pub fn set_texts(&mut self, texts: &FieldTexts, count: usize) -> Option<()> {
        (0..count).try_for_each(|at| {
            match texts.padded(at) {
                Some((padded, length @ ..=32)) => self.set_short(at, padded, length),
                _ => self.set(at, Value::of_field(texts.get(at))),
            }
            self.within_limit()
        })
    }

    /// Sets the first few to the values of another with these indexes, within the limit.
    pub fn gather(&mut self, from: &Vector, indexes: &[u32]) -> Option<()> {
        if !from.is_bare() {
            return indexes.iter().enumerate().try_for_each(|(at, &index)| {
                self.set(at, from.get(index as usize));
                self.within_limit()
            });
        }
        let (own, Numbers { units, scales }) = (self.items.units.iter_mut().zip(&mut self.items.scales), &from.items);
        own.zip(indexes)
            .for_each(|((own, tag), &index)| (*own, *tag) = (units[index as usize], scales[index as usize]));
        Some(())
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> Value<'_> {
        let whole = |(onwards, length): (_, usize)| <[u8]>::split_at(onwards, length).0;
        match (self.items.units[at], self.items.scales[at]) {
            (units, scale @ ..=MAX_SCALE) => Value::Number(Decimal::small(units, scale)),
            (bits, tag::FLOAT) => Value::Float(f64::from_bits(bits as u64)),
            (truth, tag::BOOL) => Value::Bool(truth != 0),
            (micros, tag::TIMESTAMP) => Value::Timestamp(micros),
            (place, tag::TEXT) => Value::Text(whole(self.stored(place))),
            (place, tag::LIST) => Value::List(whole(self.stored(place))),
            (index, tag::OTHER) => self.others[index as usize],
            _ => Value::Null,
        }
    }

    /// All the bytes from a text's start on, and its length.
    #[inline(always)]
    fn stored(&self, place: i64) -> (&[u8], usize) {
        list::first(&self.texts[place as usize..]).expect("a text starts there")
    }

    /// If a value is text: the bytes at which it starts, if there are so many, and its length.
    #[inline(always)]
    pub fn padded(&self, at: usize) -> Option<(&[u8; 32], usize)> {
        let (onwards, length) = (self.items.scales[at] == tag::TEXT).then(|| self.stored(self.items.units[at]))?;
        Some((onwards.first_chunk()?, length))
    }

    /// The indexes of those of the first `count` that are true. They are all truth values or NULL.
    pub fn true_ones(&self, count: usize) -> Vec<u32> {
        let (mut indexes, mut found) = (vec![0; count], 0);
        for (at, (&truth, &own)) in self.items.units[..count].iter().zip(&self.items.scales).enumerate() {
            indexes[found] = at as u32;
            found += usize::from((truth != 0) & (own == tag::BOOL));
        }
        indexes.truncate(found);
        indexes
    }

    /// The scale or tag that the first `count` items all have.
    pub fn common(&self, count: usize) -> Option<u8> {
        let (&first, rest) = self.items.scales[..count].split_first()?;
        rest.iter().fold(true, |same, &own| same & (own == first)).then_some(first)
    }

    /// The same for those that are not NULL, unless all are.
    pub fn common_if_present(&self, count: usize) -> Option<u8> {
        let scales = &self.items.scales[..count];
        let least = scales.iter().fold(tag::NULL, |least, &own| least.min(own));
        scales.iter().fold(true, |same, &own| same & ((own == least) | (own == tag::NULL))).then_some(least)
    }
}
