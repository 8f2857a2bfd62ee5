//! The values of one page or dictionary, as they are stored.

use std::sync::OnceLock;

use parquet::basic::Type;

use super::buffer::Buffer;
use super::value::{self, Meaning};
use crate::format::slice::{Cell, Kind, Texts};

/// The place of a value that is missing.
pub(super) const NULL: u32 = u32::MAX;

/// How a column stores a value.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub kind: Type,
    /// Its bytes, unless it follows its length.
    pub width: Option<usize>,
    pub meaning: Meaning,
}

pub(super) struct Plain {
    form: Form,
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
        if let [first, rest @ ..] = &mut starts[..] {
            let (data, mut at) = (&page[..], start);
            (*first, count) = (start as u32, 0);
            for next in rest {
                let Some(&length) = data[at..].first_chunk() else { break };
                at += 4 + u32::from_le_bytes(length) as usize;
                if at > data.len() {
                    break;
                }
                (*next, count) = (at as u32, count + 1);
            }
        }
        Plain { form, page, start, starts, count, texts: OnceLock::new() }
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

    /// Every value's text.
    pub fn texts(&self) -> &Texts {
        self.texts.get_or_init(|| {
            let mut texts = Texts::default();
            self.write(0..self.count as u32, &mut texts);
            texts
        })
    }

    /// Appends the values at these places.
    #[inline]
    pub fn write(&self, places: impl Iterator<Item = u32> + Clone, out: &mut Texts) {
        let Form { kind, width, meaning } = self.form;
        let (page, starts) = (&self.page[..], &self.starts[..]);
        let string = |place: usize| starts[place] as usize + 4..starts[place + 1] as usize;
        match (kind, width) {
            (Type::INT32, _) => {
                let numbers = self.numbers();
                each(places, out, |at, out| meaning.store(meaning.widen(i32::from_le_bytes(numbers[at])), out));
            }
            (Type::INT64, _) => {
                let numbers = self.numbers();
                each(places, out, |at, out| meaning.store(i64::from_le_bytes(numbers[at]), out));
            }
            (Type::FLOAT, _) => each(places, out, |at, out| {
                out.store_json(|text| value::float(f32::from_le_bytes(self.numbers()[at]), text))
            }),
            (Type::DOUBLE, _) => each(places, out, |at, out| {
                out.store_json(|text| value::float(f64::from_le_bytes(self.numbers()[at]), text))
            }),
            (_, Some(width)) => each(places, out, |at, out| {
                out.store_json(|text| meaning.bytes(&page[self.start + at * width..][..width], text))
            }),
            (_, None) => {
                // Strings are nearly always text, so they are copied first and checked together.
                let (text, cells) = (out.text.len(), out.cells.len());
                if let Meaning::Themselves = meaning {
                    each(places.clone(), out, |at, out| out.store_part(page, string(at), Kind::String));
                    if out.is_utf8_from(text, cells) {
                        return;
                    }
                }
                out.text.truncate(text);
                out.cells.truncate(cells);
                each(places, out, |at, out| out.store_json(|text| meaning.bytes(&page[string(at)], text)));
            }
        }
    }
}

/// Appends a cell for each place.
#[inline(always)]
pub(super) fn each(
    places: impl Iterator<Item = u32>,
    out: &mut Texts,
    mut cell: impl FnMut(usize, &mut Texts) -> Cell,
) {
    let mut cells = std::mem::take(&mut out.cells);
    cells.extend(places.map(|place| if place == NULL { Cell::default() } else { cell(place as usize, out) }));
    out.cells = cells;
}
