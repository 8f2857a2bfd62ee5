//! A column of plain or dictionary-coded numbers or strings, with no nesting: the usual kind.
//!
//! The `parquet` crate decompresses its pages. Its own reader would count a reference for every
//! string, and each value of a dictionary would be written out again wherever it is used.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;

use super::pieces::{NULL, Piece, Pieces, Plain, Values};
use super::runs::Runs;
use super::value::Meaning;
use crate::Result;
use crate::format::slice::Texts;

const SHORT: &str = "a page has fewer values than it says";

pub(super) struct Flat {
    pages: Box<dyn PageReader>,
    kind: Type,
    meaning: Meaning,
    optional: bool,
    dictionary: Arc<Texts>,
    /// The rows that are left in the present page, which of them have a value, and the values.
    left: usize,
    levels: Runs,
    rest: Rest,
}

enum Rest {
    Plain(Bytes),
    Indexes(Runs),
}

impl Flat {
    #[expect(deprecated, reason = "writers list BIT_PACKED for the levels that a column lacks")]
    pub fn can_read(chunk: &ColumnChunkMetaData) -> bool {
        use Encoding::{BIT_PACKED, PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
        matches!(chunk.column_type(), Type::INT32 | Type::INT64 | Type::FLOAT | Type::DOUBLE | Type::BYTE_ARRAY)
            && chunk.column_path().parts().len() == 1
            && chunk.column_descr().max_rep_level() == 0
            && chunk.encodings().all(|one| matches!(one, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BIT_PACKED))
    }

    pub fn new(chunk: &ColumnChunkMetaData, pages: Box<dyn PageReader>) -> Result<Flat> {
        Ok(Flat {
            pages,
            kind: chunk.column_type(),
            meaning: Meaning::of(chunk.column_descr())?,
            optional: chunk.column_descr().max_def_level() > 0,
            dictionary: Arc::default(),
            left: 0,
            levels: Runs::default(),
            rest: Rest::Plain(Bytes::new()),
        })
    }

    /// Takes the next rows out of their pages.
    pub fn load(&mut self, mut rows: usize) -> Result<Pieces> {
        let mut pieces = Vec::new();
        while rows > 0 {
            if self.left == 0 {
                self.next_page()?;
                continue;
            }
            let length = self.left.min(rows);
            (self.left, rows) = (self.left - length, rows - length);
            let (mut count, mut places) = (length, None);
            if self.optional && !self.levels.pass_over(1, length) {
                count = 0;
                for place in places.insert(self.levels.take(length).context(SHORT)?) {
                    (*place, count) = if *place == 0 { (NULL, count) } else { (count as u32, count + 1) };
                }
            }
            let values = match &mut self.rest {
                Rest::Plain(data) => Values::Plain(Plain::take(self.kind, self.meaning, data, count).context(SHORT)?),
                Rest::Indexes(runs) => {
                    let indexes = runs.take(count).context(SHORT)?;
                    let within =
                        indexes.iter().copied().max().is_none_or(|most| (most as usize) < self.dictionary.cells.len());
                    ensure!(within, "an index is outside its dictionary");
                    Values::Indexes(self.dictionary.clone(), indexes)
                }
            };
            pieces.push(Piece { length, places, values });
        }
        Ok(Pieces(pieces))
    }

    fn next_page(&mut self) -> Result<()> {
        let page = self.pages.get_next_page()?.context("it has fewer rows than its row group")?;
        let (mut data, count) = (page.buffer().clone(), page.num_values() as usize);
        let (before, size) = match page {
            Page::DictionaryPage { .. } => {
                let (all, mut texts) =
                    (Plain::take(self.kind, self.meaning, &mut data, count).context(SHORT)?, Texts::default());
                texts.cells = (0..count).map(|index| all.store(index, &mut texts)).collect();
                ensure!(texts.text.len() < 1 << 30, "its dictionary passes the limit of 1 GiB");
                self.dictionary = texts.into();
                return Ok(());
            }
            Page::DataPage { def_level_encoding, .. } if self.optional => {
                ensure!(def_level_encoding == Encoding::RLE, "its nulls are in the encoding {def_level_encoding}");
                (0, data.try_get_u32_le().context(SHORT)? as usize)
            }
            Page::DataPage { .. } => (0, 0),
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
                (rep_levels_byte_len as usize, def_levels_byte_len as usize)
            }
        };
        ensure!(before + size <= data.len(), SHORT);
        self.levels = Runs::new(data.split_to(before + size).slice(before..), 1).context(SHORT)?;
        self.rest = match page.encoding() {
            Encoding::PLAIN => Rest::Plain(data),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                // A page of nulls may lack even the width.
                let width = data.try_get_u8().unwrap_or(0);
                Rest::Indexes(Runs::new(data, width).context("its indexes are wider than 32 bits")?)
            }
            other => bail!("a page has the encoding {other}, which its column does not list"),
        };
        self.left = count;
        Ok(())
    }
}
