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

use super::Stored;
use super::buffer::Buffer;
use super::page::{Content, Page};
use super::pieces::{Piece, Pieces, Places};
use super::plain::{Form, NULL, Plain};
use super::runs::Runs;
use super::value::Meaning;
use crate::Result;

const SHORT: &str = "a page has fewer values than it says";

pub(super) struct Flat {
    file: Stored,
    pub form: Form,
    optional: bool,
    dictionary: Option<(Page, Mutex<Option<Arc<Opened>>>)>,
    /// Each with its rows, and its content while someone holds that.
    pages: Vec<(Page, Range<usize>, Mutex<Weak<Opened>>)>,
    /// Holds the furthest page that has been read, since the next stripe may begin in it.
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

    /// Reads the pages that hold the `wanted` rows, which count from the start of `stripe`.
    pub fn load(&self, stripe: Range<usize>, mut wanted: &[u32]) -> Result<Pieces> {
        let mut pieces = Vec::new();
        while let Some(&first) = wanted.first() {
            let index = self.pages.partition_point(|(_, rows, _)| rows.end <= stripe.start + first as usize);
            let (_, held, _) = self.pages.get(index).context("it has fewer rows than its row group")?;
            let own;
            (own, wanted) = wanted.split_at(wanted.partition_point(|&row| stripe.start + (row as usize) < held.end));
            let rows = first..own[own.len() - 1] + 1;
            let start = stripe.start + first as usize - held.start;
            let (values, places) = self.place(index, start..start + rows.len())?;
            pieces.push(Piece { rows, values, places, shared: self.pages[index].0.content == Content::Indexes });
        }
        Ok(Pieces(pieces))
    }

    /// The values that some rows of a page draw on, and each row's place among them.
    fn place(&self, index: usize, rows: Range<usize>) -> Result<(Arc<Plain>, Places)> {
        let opened = self.page(index)?;
        let (levels, data) = (opened.levels.clone(), opened.values.page());
        let (rest, levels) = (&data[levels.end..], Runs::new(&data[levels], 1).context(SHORT)?);
        let count = |rows: Range<usize>| if self.optional { levels.count(rows).context(SHORT) } else { Ok(rows.len()) };
        let (first, present) = (count(0..rows.start)?, count(rows.clone())?);
        let (values, places) = if self.pages[index].0.content == Content::Values {
            ensure!(first + present <= opened.values.len(), SHORT);
            (opened.values.clone(), Places::From(first as u32))
        } else {
            let (dictionary, mut indexes) = (self.dictionary()?, Buffer::new(present));
            // A page of nulls may lack even the width.
            let (&width, runs) = rest.split_first().unwrap_or((&0, &[]));
            let runs = Runs::new(runs, width).context("its indexes are wider than 32 bits")?;
            runs.read(first, &mut indexes).context(SHORT)?;
            let size = dictionary.len() as u32;
            ensure!(!indexes.iter().fold(false, |any, &at| any | (at >= size)), "an index is outside its dictionary");
            (dictionary, Places::Listed(indexes))
        };
        if present == rows.len() {
            return Ok((values, places));
        }
        let (mut all, mut next) = (Buffer::new(rows.len()), 0);
        levels.read(rows.start, &mut all).context(SHORT)?;
        for level in all.iter_mut() {
            let place = match &places {
                Places::From(first) => first + next,
                Places::Listed(indexes) => indexes.get(next as usize).copied().unwrap_or(NULL),
            };
            (*level, next) = if *level == 0 { (NULL, next) } else { (place, next + 1) };
        }
        Ok((values, Places::Listed(all)))
    }

    fn dictionary(&self) -> Result<Arc<Plain>> {
        let (page, kept) = self.dictionary.as_ref().context("it lacks its dictionary")?;
        let mut kept = kept.lock();
        let opened = kept.take().map_or_else(|| self.open(page), Ok)?;
        ensure!(opened.values.len() == page.count, SHORT);
        Ok(kept.insert(opened).values.clone())
    }

    fn page(&self, index: usize) -> Result<Arc<Opened>> {
        let (page, _, held) = &self.pages[index];
        let mut held = held.lock();
        let opened = held.upgrade().map_or_else(|| self.open(page), Ok)?;
        *held = Arc::downgrade(&opened);
        let mut furthest = self.furthest.lock();
        if furthest.as_ref().is_none_or(|(other, _)| *other < index) {
            *furthest = Some((index, opened.clone()));
        }
        Ok(opened)
    }

    fn open(&self, page: &Page) -> Result<Arc<Opened>> {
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
        Ok(Arc::new(Opened { values: Plain::new(self.form, data, levels.end, most).into(), levels }))
    }
}
