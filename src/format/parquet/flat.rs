//! A column of plain or dictionary-coded numbers or strings, with no nesting: the usual kind.
//!
//! The `parquet` crate decompresses its pages. Its own reader would count a reference for every
//! string, and each value of a dictionary would be written out again wherever it is used.

use anyhow::{Context, bail, ensure};
use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;

use super::runs::Runs;
use super::value::{self, Meaning};
use crate::Result;
use crate::format::slice::{Cell, Kind, Texts};

const SHORT: &str = "a page has fewer values than it says";
/// A dictionary's value up to this size is copied for each use, and a longer one once for a slice.
const COPIED: usize = 32;

pub(super) struct Flat {
    pages: Box<dyn PageReader>,
    kind: Type,
    meaning: Meaning,
    optional: bool,
    dictionary: Texts,
    /// The rows that are left in the present page, which of them have a value, and the values.
    left: usize,
    levels: Runs,
    values: Values,
    /// Where the slice that is being read has the dictionary's long values.
    placed: foldhash::HashMap<u32, Cell>,
    present: Vec<u32>,
    indexes: Vec<u32>,
}

enum Values {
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
            dictionary: Texts::default(),
            left: 0,
            levels: Runs::default(),
            values: Values::Plain(Bytes::new()),
            placed: Default::default(),
            present: Vec::new(),
            indexes: Vec::new(),
        })
    }

    /// Fills `out` with the next rows.
    pub fn load(&mut self, rows: usize, out: &mut Texts) -> Result<()> {
        self.placed.clear();
        while out.cells.len() < rows {
            if self.left == 0 {
                self.next_page()?;
                continue;
            }
            let (first, count) = (out.cells.len(), self.left.min(rows - out.cells.len()));
            self.left -= count;
            let mut values = count;
            if self.optional {
                self.levels.take(count, &mut self.present).context(SHORT)?;
                values = self.present.iter().filter(|&&level| level != 0).count();
            }
            match &mut self.values {
                Values::Plain(data) => plain(self.kind, self.meaning, data, values, out).context(SHORT)?,
                Values::Indexes(runs) => {
                    runs.take(values, &mut self.indexes).context(SHORT)?;
                    self.look_up(out).context("an index is outside its dictionary")?;
                }
            }
            if values < count {
                let mut values = out.cells.split_off(first).into_iter();
                let or_null = |&level: &u32| if level == 0 { None } else { values.next() }.unwrap_or_default();
                out.cells.extend(self.present.iter().map(or_null));
            }
        }
        Ok(())
    }

    fn look_up(&mut self, out: &mut Texts) -> Option<()> {
        let dictionary = &self.dictionary;
        for &index in &self.indexes {
            let cell = *dictionary.cells.get(index as usize)?;
            let (start, length) = (out.text.len(), (cell.end - cell.start) as usize);
            let copy = Cell { start: start as u32, end: (start + length) as u32, ..cell };
            out.cells.push(if length <= COPIED {
                out.text.extend_from_slice(&dictionary.text[cell.start as usize..][..COPIED]);
                out.text.truncate(start + length);
                copy
            } else {
                *self.placed.entry(index).or_insert_with(|| {
                    out.text.extend_from_slice(dictionary.get(cell));
                    copy
                })
            });
        }
        Some(())
    }

    fn next_page(&mut self) -> Result<()> {
        let page = self.pages.get_next_page()?.context("it has fewer rows than its row group")?;
        let (mut data, count) = (page.buffer().clone(), page.num_values() as usize);
        let (before, size) = match page {
            Page::DictionaryPage { .. } => {
                self.dictionary = Texts::default();
                plain(self.kind, self.meaning, &mut data, count, &mut self.dictionary).context(SHORT)?;
                self.dictionary.text.extend([0; COPIED]);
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
        self.values = match page.encoding() {
            Encoding::PLAIN => Values::Plain(data),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                // A page of nulls may lack even the width.
                let width = data.try_get_u8().unwrap_or(0);
                Values::Indexes(Runs::new(data, width).context("its indexes are wider than 32 bits")?)
            }
            other => bail!("a page has the encoding {other}, which its column does not list"),
        };
        self.left = count;
        Ok(())
    }
}

/// Moves `count` values from the front of `data` to `out`.
fn plain(kind: Type, meaning: Meaning, data: &mut Bytes, count: usize, out: &mut Texts) -> Option<()> {
    fn each<const SIZE: usize>(
        data: &mut Bytes,
        count: usize,
        out: &mut Texts,
        write: impl Fn([u8; SIZE], &mut Vec<u8>),
    ) -> Option<()> {
        for &value in data.get(..count * SIZE)?.as_chunks().0 {
            let cell = out.store_json(|text| write(value, text));
            out.cells.push(cell);
        }
        data.advance(count * SIZE);
        Some(())
    }
    match kind {
        Type::INT32 => each(data, count, out, |bytes, text| meaning.narrow(i32::from_le_bytes(bytes), text)),
        Type::INT64 => each(data, count, out, |bytes, text| meaning.integer(i64::from_le_bytes(bytes), text)),
        Type::FLOAT => each(data, count, out, |bytes, text| value::float(f32::from_le_bytes(bytes), text)),
        Type::DOUBLE => each(data, count, out, |bytes, text| value::float(f64::from_le_bytes(bytes), text)),
        _ => strings(meaning, data, count, out),
    }
}

/// The strings are copied all at once, with the lengths that stand between them.
fn strings(meaning: Meaning, data: &mut Bytes, count: usize, out: &mut Texts) -> Option<()> {
    let (first, base, mut at) = (out.cells.len(), out.text.len(), 0);
    for _ in 0..count {
        let start = at + 4;
        at = start + u32::from_le_bytes(*data.get(at..)?.first_chunk()?) as usize;
        out.cells.push(Cell { start: (base + start) as u32, end: (base + at) as u32, kind: Kind::String });
    }
    out.text.extend_from_slice(data.get(..at)?);
    let (all, are_text) = (data.split_to(at), matches!(meaning, Meaning::Themselves));
    if are_text && all.is_ascii() {
        return Some(());
    }
    for index in first..out.cells.len() {
        let cell = out.cells[index];
        let bytes = all.get((cell.start as usize).checked_sub(base)?..(cell.end as usize).checked_sub(base)?)?;
        if !are_text || simdutf8::basic::from_utf8(bytes).is_err() {
            out.cells[index] = out.store_json(|text| meaning.bytes(bytes, text));
        }
    }
    Some(())
}
