//! One row group, whose columns are each read at their own pace.

use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::FileReader;

use super::Opened;
use super::flat::Flat;
use super::leaf::Leaf;
use crate::Result;
use crate::format::slice::{Kind, Loaded, Texts};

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

    /// About how many bytes a row has in a column.
    pub fn row_size(&self, column: usize) -> f64 {
        let chunks = &self.metadata().columns()[self.file.columns[column].leaves.clone()];
        chunks.iter().map(|chunk| chunk.uncompressed_size() as f64).sum::<f64>() / self.metadata().num_rows() as f64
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
        let mut begun = begun.lock();
        let flat = begun.take().map_or_else(|| Flat::new(&self.file.stored, self.chunk(column)).map(Arc::new), Ok)?;
        Ok(begun.insert(flat).clone())
    }

    /// Reads some rows, which count from `first`, of a column that is not flat.
    pub fn assemble(&self, index: usize, first: usize, rows: &[u32]) -> Result<Assembled> {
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
        Ok(Assembled { rows: rows.into(), texts })
    }

    fn leaves(&self, column: usize) -> Result<Vec<Leaf>> {
        let group = self.file.reader.get_row_group(self.index)?;
        let leaf = |at| Leaf::new(group.metadata().column(at).column_descr_ptr(), group.get_column_reader(at)?);
        self.file.columns[column].leaves.clone().map(leaf).collect()
    }
}

/// Some rows, each with its cell.
pub(super) struct Assembled {
    rows: Vec<u32>,
    texts: Texts,
}

impl Loaded for Assembled {
    fn size(&self, _: &[u32]) -> usize {
        self.texts.text.len()
    }

    fn write(&self, rows: &[u32], out: &mut Texts) {
        let (base, mut wanted) = (out.store(&self.texts.text, Kind::Bare).start, rows.iter().peekable());
        let cells = self.rows.iter().zip(&self.texts.cells).filter(|(row, _)| wanted.next_if_eq(row).is_some());
        out.cells.extend(cells.map(|(_, cell)| cell.moved(base)));
    }
}
