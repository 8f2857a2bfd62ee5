//! One row group, whose columns are each read at their own pace.

use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::FileReader;

use super::flat::Flat;
use super::leaf::Leaf;
use super::{Opened, shared};
use crate::Result;
use crate::format::slice::{Kind, Loaded, Rows, Texts};

pub(super) struct Group {
    pub file: Arc<Opened>,
    index: usize,
    readers: Vec<Reader>,
}

/// Each is begun when it is first needed.
enum Reader {
    Flat(Mutex<Option<Arc<Flat>>>),
    /// Any column, through the `parquet` crate's own readers, with the row that they have reached.
    Leaves(Mutex<Option<(usize, Vec<Leaf>)>>),
}

impl Group {
    pub fn new(file: Arc<Opened>, index: usize) -> Group {
        let chunks = file.reader.metadata().row_group(index).columns();
        let reader = |leaves: &[_]| match leaves {
            [only] if Flat::can_read(only) => Reader::Flat(Mutex::default()),
            _ => Reader::Leaves(Mutex::default()),
        };
        let readers = file.columns.iter().map(|column| reader(&chunks[column.leaves.clone()])).collect();
        Group { file, index, readers }
    }

    pub fn metadata(&self) -> &RowGroupMetaData {
        self.file.reader.metadata().row_group(self.index)
    }

    /// About how many bytes a row takes in a column that has been read, its index included.
    pub fn row_size(&self, column: usize) -> f64 {
        let chunks = &self.metadata().columns()[self.file.columns[column].leaves.clone()];
        let size: f64 = chunks.iter().map(|chunk| chunk.uncompressed_size() as f64).sum();
        size / self.metadata().num_rows() as f64 + 4.0
    }

    pub fn is_flat(&self, column: usize) -> bool {
        matches!(self.readers[column], Reader::Flat(_))
    }

    /// That of a flat column.
    pub fn chunk(&self, column: usize) -> &ColumnChunkMetaData {
        self.metadata().column(self.file.columns[column].leaves.start)
    }

    pub fn flat(&self, column: usize) -> Result<Arc<Flat>> {
        let Reader::Flat(begun) = &self.readers[column] else { unreachable!("the caller has asked is_flat") };
        shared(begun, || Flat::new(&self.file.stored, self.chunk(column)))
    }

    /// Reads some rows, which count from `first`, of a column that is not flat.
    pub fn assemble(&self, index: usize, first: usize, rows: &[u32]) -> Result<Texts> {
        let Reader::Leaves(begun) = &self.readers[index] else { unreachable!("the caller has asked is_flat") };
        let (column, mut begun, mut texts) = (&self.file.columns[index], begun.lock(), Texts::default());
        for run in rows.chunk_by(|row, next| row + 1 == *next) {
            let start = first + run[0] as usize;
            // Only until the column is known to be wanted can a slice come after a later one.
            let (at, mut leaves) = match begun.take() {
                Some((at, leaves)) if at <= start => (at, leaves),
                _ => (0, self.leaves(index)?),
            };
            leaves.iter_mut().try_for_each(|leaf| leaf.load(start - at, run.len()))?;
            for _ in run {
                let mut written = None;
                let cell = texts.store_json(|text| written = column.shape.write(&mut leaves, text));
                texts.cells.push(written.map(|()| cell).context("its parts do not agree on a row")?);
            }
            *begun = Some((start + run.len(), leaves));
        }
        Ok(texts)
    }

    fn leaves(&self, column: usize) -> Result<Vec<Leaf>> {
        let group = self.file.reader.get_row_group(self.index)?;
        let leaf = |at| Leaf::new(group.metadata().column(at).column_descr_ptr(), group.get_column_reader(at)?);
        self.file.columns[column].leaves.clone().map(leaf).collect()
    }
}

impl Loaded for Texts {
    fn size(&self, _: &Rows) -> usize {
        self.text.len()
    }

    fn write(&self, rows: &Rows, out: &mut Texts) {
        let base = out.store(&self.text, Kind::Bare).start();
        match &rows.live {
            None => out.cells.extend(self.cells.iter().map(|cell| cell.moved(base))),
            Some(live) => {
                out.cells.extend(live.iter().map(|&row| self.cells[row as usize - rows.all.start].moved(base)))
            }
        }
    }
}
