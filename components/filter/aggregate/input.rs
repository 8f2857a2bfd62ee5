//! The values of one argument for some records.

use processor::Numbers;

use crate::components::expression::decimal::{Decimal, MAX_SCALE};
use crate::components::expression::{Value, list};

/// In place of a scale: the units are then a place in `texts`, or an index into `others`.
const TEXT: u8 = Numbers::EMPTY - 1;
const OTHER: u8 = Numbers::EMPTY - 2;

#[derive(Clone, Default)]
pub struct Input {
    /// An item for each record, and perhaps more. Most values are numbers of 64 bits or NULL.
    pub numbers: Numbers,
    texts: Vec<u8>,
    others: Vec<Value<'static>>,
}

impl Input {
    /// Forgets its values, and makes room for so many.
    pub fn reset(&mut self, count: usize) {
        self.numbers.resize(count.max(self.numbers.units.len()));
        self.texts.clear();
        self.others.clear();
    }

    /// How much text it holds.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.texts.len()
    }

    #[inline(always)]
    pub fn set(&mut self, at: usize, value: Value) {
        let numbers = &mut self.numbers;
        (numbers.units[at], numbers.scales[at]) = match value {
            Value::Null => (0, Numbers::EMPTY),
            Value::Number(number) if let Ok(units) = number.units().try_into() => (units, number.scale()),
            Value::Text(text) => {
                let place = self.texts.len();
                list::push(&mut self.texts, text);
                (place as i64, TEXT)
            }
            _ => {
                self.others.push(value.unborrowed().unwrap_or(Value::Null));
                (self.others.len() as i64 - 1, OTHER)
            }
        };
    }

    /// [`Input::set`] for a field's text, from the bytes at which it starts. A short one is copied with no call.
    #[inline(always)]
    pub fn set_short(&mut self, at: usize, padded: &[u8; 32], length: usize) {
        let place = self.texts.len();
        self.texts.extend_from_slice(&(length as u32).to_le_bytes());
        self.texts.extend_from_slice(padded);
        self.texts.truncate(place + 4 + length);
        (self.numbers.units[at], self.numbers.scales[at]) =
            (place as i64, if length == 0 { Numbers::EMPTY } else { TEXT });
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> Value<'_> {
        match (self.numbers.units[at], self.numbers.scales[at]) {
            (units, scale @ ..=MAX_SCALE) => Value::Number(Decimal::small(units, scale)),
            (_, TEXT) if let Some((onwards, length)) = self.text(at) => Value::Text(&onwards[..length]),
            (index, OTHER) => self.others[index as usize],
            _ => Value::Null,
        }
    }

    /// If a value is text: all the bytes from its start on, and its length.
    #[inline(always)]
    fn text(&self, at: usize) -> Option<(&[u8], usize)> {
        (self.numbers.scales[at] == TEXT).then_some(())?;
        let (length, onwards) = self.texts[self.numbers.units[at] as usize..].split_first_chunk()?;
        Some((onwards, u32::from_le_bytes(*length) as usize))
    }

    /// If a value is text: the bytes at which it starts, if there are so many, and its length.
    #[inline(always)]
    pub fn padded(&self, at: usize) -> Option<(&[u8; 32], usize)> {
        self.text(at).and_then(|(onwards, length)| Some((onwards.first_chunk()?, length)))
    }

    /// The scale of the first `count` values, if they are all numbers of 64 bits with the same.
    pub fn common_scale(&self, count: usize) -> Option<u8> {
        let (&first, rest) = self.numbers.scales[..count].split_first()?;
        (first <= MAX_SCALE && rest.iter().fold(true, |same, &scale| same & (scale == first))).then_some(first)
    }
}
