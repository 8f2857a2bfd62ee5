//! One row group's part of a column of plain or dictionary-coded values, with no nesting: the usual kind.
//!
//! Its pages are read in any order and by any worker. The `parquet` crate's readers go through all of
//! them in turn, and would count a reference for every string.

use std::ops::Range;
use std::sync::{Arc, Weak};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use parquet::basic::{Encoding, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use super::buffer::Buffer;
use super::page::{Content, Page};
use super::pieces::{Piece, Pieces};
use super::plain::{Form, NULL, Plain};
use super::runs::Runs;
use super::value::Meaning;
use super::{Stored, shared};
use crate::Result;

const SHORT: &str = "a page has fewer values than it says";

pub(super) struct Flat {
    file: Stored,
    form: Form,
    optional: bool,
    dictionary: Option<(Page, Mutex<Option<Arc<Opened>>>)>,
    /// Each with its rows, and its content while someone holds that.
    pages: Vec<(Page, Range<usize>, Mutex<Weak<Opened>>)>,
    /// Holds the furthest page that goes on past the stripe that read it.
    furthest: Mutex<Option<(usize, Arc<Opened>)>>,
}

/// A page, decompressed.
struct Opened {
    /// Where it says which rows have a value. The values or indexes follow.
    levels: Range<usize>,
    values: Arc<Plain>,
}

impl Flat {
    #[expect(deprecated, reason = "writers list BIT_PACKED for the levels that a column lacks")]
    pub fn can_read(chunk: &ColumnChunkMetaData) -> bool {
        use Encoding::{BIT_PACKED, PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
        !matches!(chunk.column_type(), Type::BOOLEAN | Type::INT96)
            && chunk.column_path().parts().len() == 1
            && chunk.column_descr().max_rep_level() == 0
            && chunk.encodings().all(|one| matches!(one, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BIT_PACKED))
            && Page::knows(chunk.compression())
    }

    pub fn new(file: &Stored, chunk: &ColumnChunkMetaData) -> Result<Flat> {
        let (column, kind) = (chunk.column_descr(), chunk.column_type());
        let width = match kind {
            Type::BYTE_ARRAY => None,
            Type::INT32 | Type::FLOAT => Some(4),
            Type::INT64 | Type::DOUBLE => Some(8),
            _ => Some(usize::try_from(column.type_length())?),
        };
        ensure!(width != Some(0), "its values have no length");
        let (mut dictionary, mut pages, mut row) = (None, Vec::new(), 0);
        for page in Page::all(file, chunk)? {
            if page.content == Content::Dictionary {
                ensure!(dictionary.replace((page, Mutex::default())).is_none(), "it has two dictionaries");
            } else {
                let rows = row..row + page.count;
                row = rows.end;
                pages.push((page, rows, Mutex::default()));
            }
        }
        let form = Form { kind, width, meaning: Meaning::of(column)? };
        let optional = column.max_def_level() > 0;
        Ok(Flat { file: file.clone(), form, optional, dictionary, pages, furthest: Mutex::default() })
    }

    /// Reads the pages that hold the `wanted` rows, which ascend and count from the start of `stripe`.
    pub fn load(&self, stripe: Range<usize>, wanted: &[u32]) -> Result<Pieces> {
        let (mut pieces, mut first, start) = (Vec::new(), 0, stripe.start);
        while let rest @ &[row, ..] = &wanted[first..] {
            let number = self.pages.partition_point(|(_, rows, _)| rows.end <= start + row as usize);
            let (page, rows, _) = self.pages.get(number).context("it has fewer rows than its row group")?;
            let own = &rest[..rest.partition_point(|&row| start + (row as usize) < rows.end)];
            // A page has under 2^31 rows, so this cannot be `NULL`.
            let shift = start.wrapping_sub(rows.start) as u32;
            let (mut indexes, opened) = (Buffer::new(own.len()), self.page(number, rows.end > stripe.end)?);
            let (mut values, shared) =
                (self.find(page, &opened, own, shift, &mut indexes)?, page.content == Content::Indexes);
            if !shared && own.len() < rows.len().min(stripe.len()) / 8 {
                // The page's memory can then serve the next column.
                values = values.pick(&mut indexes).into();
            }
            pieces.push(Piece { first, values, indexes, shared });
            first += own.len();
        }
        Ok(Pieces(pieces))
    }

    /// Finds the indexes of some rows, which `shift` moves into the page, and gives the values that those lead to.
    fn find(&self, page: &Page, opened: &Opened, wanted: &[u32], shift: u32, rows: &mut [u32]) -> Result<Arc<Plain>> {
        let (levels, data) = (opened.levels.clone(), opened.values.page());
        let (rest, levels) = (&data[levels.end..], Runs::new(&data[levels], 1).context(SHORT)?);
        let count = |rows: Range<usize>| if self.optional { levels.count(rows).context(SHORT) } else { Ok(rows.len()) };
        let span = wanted[0].wrapping_add(shift) as usize..wanted[wanted.len() - 1].wrapping_add(shift) as usize + 1;
        let first = count(0..span.start)?;
        let present = first..first + count(span.clone())?;
        let is_dense = rows.len() == span.len() && present.len() == span.len();
        if !is_dense {
            rows.iter_mut().zip(wanted).for_each(|(own, row)| *own = row.wrapping_add(shift));
        } else if page.content == Content::Values {
            rows.iter_mut().enumerate().for_each(|(at, own)| *own = (first + at) as u32);
        }
        if !is_dense && present != span {
            let (mut all, mut next) = (Buffer::new(span.len()), first as u32);
            levels.read(span.start, &mut all).context(SHORT)?;
            for level in all.iter_mut() {
                (*level, next) = if *level == 0 { (NULL, next) } else { (next, next + 1) };
            }
            rows.iter_mut().for_each(|row| *row = all[*row as usize - span.start]);
        }
        if page.content == Content::Values {
            ensure!(present.end <= opened.values.len(), SHORT);
            return Ok(opened.values.clone());
        }
        // A page of nulls may lack even the width.
        let (&width, runs) = rest.split_first().unwrap_or((&0, &[]));
        let runs = Runs::new(runs, width).context("its indexes are wider than 32 bits")?;
        if is_dense { runs.read(first, rows) } else { runs.replace(present, rows) }.context(SHORT)?;
        let dictionary = self.dictionary()?;
        let size = dictionary.len() as u32;
        let outside = rows.iter().fold(false, |any, &index| any | (index >= size) & (is_dense | (index != NULL)));
        ensure!(!outside, "an index is outside its dictionary");
        Ok(dictionary)
    }

    fn dictionary(&self) -> Result<Arc<Plain>> {
        let (page, kept) = self.dictionary.as_ref().context("it lacks its dictionary")?;
        let opened = shared(kept, || self.open(page))?;
        ensure!(opened.values.len() == page.count, SHORT);
        Ok(opened.values.clone())
    }

    fn page(&self, number: usize, goes_on: bool) -> Result<Arc<Opened>> {
        let (page, _, held) = &self.pages[number];
        let mut held = held.lock();
        let opened = held.upgrade().map_or_else(|| self.open(page).map(Arc::new), Ok)?;
        *held = Arc::downgrade(&opened);
        let mut furthest = self.furthest.lock();
        if goes_on && furthest.as_ref().is_none_or(|(other, _)| *other < number) {
            *furthest = Some((number, opened.clone()));
        }
        Ok(opened)
    }

    fn open(&self, page: &Page) -> Result<Opened> {
        let data = page.read(&self.file)?;
        let levels = match &page.levels {
            Some(levels) => levels.clone(),
            None if self.optional && page.content != Content::Dictionary => {
                4..4 + u32::from_le_bytes(*data.first_chunk().context(SHORT)?) as usize
            }
            None => 0..0,
        };
        ensure!(levels.end <= data.len(), SHORT);
        let most = if page.content == Content::Indexes { 0 } else { page.count };
        Ok(Opened { values: Plain::new(self.form, data, levels.end, most).into(), levels })
    }
}
