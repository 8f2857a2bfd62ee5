//! The values of one page or dictionary, as they are stored.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parquet::basic::Type;

use super::buffer::Buffer;
use super::value::{self, Meaning};
use crate::format::texts::{Cell, Kind, Texts};

/// The index of a value that is missing.
pub(super) const NULL: u32 = u32::MAX;

/// A value of up to so many bytes is copied at this fixed length, which takes no call.
const SHORT: usize = 32;

/// How a column stores a value.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub kind: Type,
    /// Its bytes, unless it follows its length.
    pub width: Option<usize>,
    pub meaning: Meaning,
}

pub(super) struct Plain {
    /// No other has it.
    pub id: u64,
    pub form: Form,
    page: Buffer<u8>,
    /// Where the first value starts.
    start: usize,
    /// Where each string's length starts, and where the last ends.
    starts: Buffer<u32>,
    count: usize,
    texts: OnceLock<Texts>,
}

impl Plain {
    /// Takes the values from `start` on, as many as there are up to `most`.
    pub fn new(form: Form, page: Buffer<u8>, start: usize, most: usize) -> Plain {
        let mut count = most.min((page.len() - start) / form.width.unwrap_or(4));
        let mut starts = Buffer::new(if form.width.is_none() { count + 1 } else { 0 });
        if form.width.is_none() {
            count = find_strings(&page, start, &mut starts);
        }
        static MADE: AtomicU64 = AtomicU64::new(0);
        Plain { id: MADE.fetch_add(1, Relaxed), form, page, start, starts, count, texts: OnceLock::new() }
    }

    pub fn page(&self) -> &[u8] {
        &self.page
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// The bytes that the values take.
    pub fn size(&self) -> usize {
        self.page.len() - self.start
    }

    /// The values, which are numbers of `N` bytes.
    #[inline]
    pub fn numbers<const N: usize>(&self) -> &[[u8; N]] {
        &self.page[self.start..].as_chunks().0[..self.count]
    }

    /// One of the values, which have `width` bytes.
    #[inline]
    pub fn fixed(&self, index: usize, width: usize) -> &[u8] {
        &self.page[self.start + index * width..][..width]
    }

    /// A copy of the values with these indexes, which are changed to lead there.
    pub fn pick(&self, indexes: &mut [u32]) -> Plain {
        let (page, starts) = (&self.page[..], &self.starts[..]);
        let stored = |index: usize| match self.form.width {
            Some(width) => self.start + index * width..self.start + (index + 1) * width,
            None => starts[index] as usize..starts[index + 1] as usize,
        };
        let size =
            indexes.iter().filter(|index| **index != NULL).map(|&index| stored(index as usize).len()).sum::<usize>();
        let (mut picked, mut count, mut end) = (Buffer::new(size + SHORT), 0, 0);
        for index in indexes.iter_mut().filter(|index| **index != NULL) {
            let value = stored(std::mem::replace(index, count) as usize);
            match page[value.start..].first_chunk::<SHORT>() {
                Some(padded) if value.len() <= SHORT => picked[end..end + SHORT].copy_from_slice(padded),
                _ => picked[end..end + value.len()].copy_from_slice(&page[value.clone()]),
            }
            (count, end) = (count + 1, end + value.len());
        }
        Plain::new(self.form, picked, 0, count as usize)
    }

    /// Every value's text.
    pub fn texts(&self) -> &Texts {
        self.texts.get_or_init(|| {
            let mut texts = Texts::default();
            self.write(&Buffer::of(0..self.count as u32), &mut texts);
            texts
        })
    }

    /// Appends the values with these indexes.
    #[inline]
    pub fn write(&self, indexes: &[u32], out: &mut Texts) {
        let Form { kind, width, meaning } = self.form;
        let (page, starts) = (&self.page[..], &self.starts[..]);
        let string = |at: usize| starts[at] as usize + 4..starts[at + 1] as usize;
        match (kind, width) {
            (Type::INT32, _) => {
                let numbers = self.numbers();
                each(indexes, out, |at, out| meaning.store(meaning.widen(i32::from_le_bytes(numbers[at])), out));
            }
            (Type::INT64, _) => {
                let numbers = self.numbers();
                each(indexes, out, |at, out| meaning.store(i64::from_le_bytes(numbers[at]), out));
            }
            (Type::FLOAT, _) => each(indexes, out, |at, out| {
                out.store_json(|text| value::float(f32::from_le_bytes(self.numbers()[at]), text))
            }),
            (Type::DOUBLE, _) => each(indexes, out, |at, out| {
                out.store_json(|text| value::float(f64::from_le_bytes(self.numbers()[at]), text))
            }),
            (_, Some(width)) => {
                each(indexes, out, |at, out| out.store_json(|text| meaning.bytes(self.fixed(at, width), text)))
            }
            (_, None) => {
                // Strings are nearly always text, so they are copied first and checked together.
                let (text, cells) = (out.text.len(), out.cells.len());
                if let Meaning::Themselves = meaning {
                    each(indexes, out, |at, out| out.store_part(page, string(at), Kind::String));
                    if out.is_utf8_from(text, cells) {
                        return;
                    }
                }
                out.text.truncate(text);
                out.cells.truncate(cells);
                each(indexes, out, |at, out| out.store_json(|text| meaning.bytes(&page[string(at)], text)));
            }
        }
    }
}

/// Notes where each string starts, and where the last ends. Returns how many whole ones there are.
fn find_strings(page: &[u8], mut at: usize, starts: &mut [u32]) -> usize {
    let size = |at: usize| Some(4 + u32::from_le_bytes(*page.get(at..)?.first_chunk()?) as usize);
    let mut count = 0;
    starts[0] = at as u32;
    for four in starts[1..].chunks_mut(4) {
        // Each length must be loaded before the next can be found, unless they prove to be the same.
        if let Some(same) = size(at)
            && let (Ok(four), Some(all)) = (<&mut [u32; 4]>::try_from(&mut *four), page[at..].get(..4 * same))
            && (1..4).fold(true, |alike, next| alike & (all[next * same..][..4] == all[..4]))
        {
            *four = std::array::from_fn(|next| (at + (next + 1) * same) as u32);
            (at, count) = (at + 4 * same, count + 4);
            continue;
        }
        for start in four {
            let Some(end) = size(at).map(|size| at + size).filter(|&end| end <= page.len()) else { return count };
            (*start, at, count) = (end as u32, end, count + 1);
        }
    }
    count
}

/// Appends a cell for each index.
#[inline(always)]
pub(super) fn each(indexes: &[u32], out: &mut Texts, mut cell: impl FnMut(usize, &mut Texts) -> Cell) {
    // As locals, the two vectors can stay in registers.
    let (mut cells, mut texts) = (std::mem::take(&mut out.cells), std::mem::take(out));
    let first = cells.len();
    cells.resize(first + indexes.len(), Cell::default());
    for (own, &index) in cells[first..].iter_mut().zip(indexes).filter(|(_, index)| **index != NULL) {
        *own = cell(index as usize, &mut texts);
    }
    *out = Texts { cells, ..texts };
}
