//! One row group, whose columns are each read at their own pace.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Context;
use parking_lot::Mutex;
use parquet::file::reader::FileReader;

use super::flat::Flat;
use super::leaf::Leaf;
use super::shape::Shape;
use super::{DAMAGED, MOST_ROWS, Opened};
use crate::Result;
use crate::format::slice::{Columns, Loaded, Texts};

pub(super) struct Group {
    file: Arc<Opened>,
    index: usize,
    /// For each column that has been begun, the row that it has reached.
    readers: Vec<Mutex<Option<(usize, Reader)>>>,
}

enum Reader {
    Flat(Box<Flat>),
    /// Any column, through the `parquet` crate's own readers.
    Leaves(Vec<Leaf>),
}

impl Reader {
    fn next(&mut self, shape: &Shape, rows: usize) -> Result<Box<dyn Loaded>> {
        let leaves = match self {
            Reader::Flat(flat) => return Ok(Box::new(flat.load(rows)?)),
            Reader::Leaves(leaves) => leaves,
        };
        leaves.iter_mut().try_for_each(|leaf| leaf.load(rows))?;
        let mut texts = Texts::default();
        for _ in 0..rows {
            let mut written = None;
            let cell = texts.store_json(|text| written = shape.write(leaves, text));
            texts.cells.push(written.map(|()| cell).context("its parts do not agree on a row")?);
        }
        Ok(Box::new(texts))
    }
}

impl Loaded for Texts {
    fn size(&self) -> usize {
        self.text.len()
    }

    fn write(&self, _: &[u32], out: &mut Texts) {
        out.clone_from(self);
    }
}

impl Group {
    pub fn new(file: Arc<Opened>, index: usize) -> Group {
        Group { readers: file.columns.iter().map(|_| Mutex::default()).collect(), file, index }
    }

    fn begin(&self, leaves: Range<usize>) -> Result<Reader> {
        let group = self.file.reader.get_row_group(self.index)?;
        let chunk = |leaf| group.metadata().column(leaf);
        if Flat::can_read(chunk(leaves.start)) {
            let pages = group.get_column_page_reader(leaves.start)?;
            return Ok(Reader::Flat(Flat::new(chunk(leaves.start), pages)?.into()));
        }
        let leaf = |index| Ok(Leaf::new(chunk(index).column_descr_ptr(), group.get_column_reader(index)?));
        Ok(Reader::Leaves(leaves.map(leaf).collect::<Result<_>>()?))
    }

    fn read(&self, index: usize, rows: Range<usize>) -> Result<Box<dyn Loaded>> {
        let (column, mut kept) = (&self.file.columns[index], self.readers[index].lock());
        // Only until the column is known to be wanted can a slice come after a later one.
        let (mut at, mut reader) = match kept.take() {
            Some((at, reader)) if at <= rows.start => (at, reader),
            _ => (0, self.begin(column.leaves.clone())?),
        };
        while at < rows.start {
            let skipped = (rows.start - at).min(MOST_ROWS);
            reader.next(&column.shape, skipped)?;
            at += skipped;
        }
        let loaded = reader.next(&column.shape, rows.len())?;
        *kept = Some((rows.end, reader));
        Ok(loaded)
    }
}

impl Columns for Group {
    fn titles(&self) -> &[String] {
        &self.file.titles
    }

    fn load(&self, column: usize, rows: Range<usize>) -> Result<Box<dyn Loaded>> {
        self.file.columns[column].wanted.store(true, Relaxed);
        self.read(column, rows).with_context(|| format!("{DAMAGED}: the column {:?}", self.file.titles[column]))
    }
}
