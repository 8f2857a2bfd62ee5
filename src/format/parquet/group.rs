//! One row group, whose columns are each read at their own pace.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use parquet::column::reader::get_column_reader;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::flat::Flat;
use super::leaf::Leaf;
use super::remote::Remote;
use super::sift::Sifter;
use super::stored::Stored;
use super::{Opened, shared};
use crate::Result;
use crate::format::slice::{Loaded, Rows, Sieves};
use crate::format::texts::{Kind, Texts};

pub(super) struct Group {
    pub file: Arc<Opened>,
    index: usize,
    readers: Vec<Reader>,
    remote: Option<Remote>,
}

/// Each is begun when it is first needed.
enum Reader {
    Flat(Mutex<Option<Arc<Flat>>>),
    /// Any column, through the `parquet` crate's own readers, with the row that they have reached.
    Leaves(Mutex<Option<(usize, Vec<Leaf>)>>),
}

impl Group {
    pub fn new(file: Arc<Opened>, index: usize) -> Group {
        let chunks = file.metadata.row_group(index).columns();
        let reader = |leaves: &[_]| match leaves {
            [only] if Flat::can_read(only) => Reader::Flat(Mutex::default()),
            _ => Reader::Leaves(Mutex::default()),
        };
        let readers = file.columns.iter().map(|column| reader(&chunks[column.leaves.clone()])).collect();
        Group { remote: file.ranges.clone().map(Remote::new), file, index, readers }
    }

    pub fn metadata(&self) -> &RowGroupMetaData {
        self.file.metadata.row_group(self.index)
    }

    /// About how many bytes a row takes in a column that has been read, its index included.
    pub fn row_size(&self, column: usize) -> f64 {
        let chunks = &self.metadata().columns()[self.file.columns[column].leaves.clone()];
        let size: f64 = chunks.iter().map(|chunk| chunk.uncompressed_size() as f64).sum();
        size / self.metadata().num_rows() as f64 + 4.0
    }

    /// Where these columns lie.
    fn ranges(&self, columns: impl Iterator<Item = usize>) -> Vec<Range<u64>> {
        let leaves = columns.flat_map(|column| self.file.columns[column].leaves.clone());
        leaves.map(|leaf| self.file.stored.range_of(self.metadata().column(leaf))).collect()
    }

    /// Asks a remote source for the wanted columns, unless no row can pass. Returns their size.
    pub fn ask_ahead(&self, sieves: &Sieves) -> u64 {
        let Some(remote) = self.remote.as_ref().filter(|_| !self.is_ruled_out(sieves)) else { return 0 };
        let ranges = self.ranges(self.file.wanted());
        let size = ranges.iter().map(|range| range.end - range.start).sum();
        remote.begin_all(ranges);
        size
    }

    /// The bytes of a column, which may have to be waited for.
    pub fn fetch(&self, column: usize) -> Result<Stored> {
        let Some(remote) = &self.remote else { return Ok(self.file.stored.clone()) };
        let ranges = self.ranges([column].into_iter());
        // What reads a column that the topology does not name reads them all.
        if !ranges.iter().all(|range| remote.has_begun(range)) {
            remote.begin_all(self.ranges(0..self.readers.len()));
        }
        remote.wait_for(ranges)
    }

    /// Whether the statistics show, with no page read, that the sieves drop every row.
    pub fn is_ruled_out(&self, sieves: &Sieves) -> bool {
        let flat = sieves.iter().take_while(|(column, _)| self.is_flat(*column));
        for sifter in flat.map(|(column, sieve)| Sifter::new(sieve, self.chunk(*column))) {
            if sifter.drops_all() || !sifter.is_sure() {
                return sifter.drops_all();
            }
        }
        false
    }

    pub fn is_flat(&self, column: usize) -> bool {
        matches!(self.readers[column], Reader::Flat(_))
    }

    /// That of a flat column.
    pub fn chunk(&self, column: usize) -> &ColumnChunkMetaData {
        self.metadata().column(self.file.columns[column].leaves.start)
    }

    pub fn flat(&self, column: usize, stored: &Stored) -> Result<Arc<Flat>> {
        let Reader::Flat(begun) = &self.readers[column] else { unreachable!("the caller has asked is_flat") };
        shared(begun, || Flat::new(stored, self.chunk(column)))
    }

    /// Reads some rows, which count from `first`, of a column that is not flat.
    pub fn assemble(&self, index: usize, stored: &Stored, first: usize, rows: &[u32]) -> Result<Texts> {
        let Reader::Leaves(begun) = &self.readers[index] else { unreachable!("the caller has asked is_flat") };
        let (column, mut begun, mut texts) = (&self.file.columns[index], begun.lock(), Texts::default());
        for run in rows.chunk_by(|row, next| row + 1 == *next) {
            let start = first + run[0] as usize;
            // Only until the column is known to be wanted can a slice come after a later one.
            let (at, mut leaves) = match begun.take() {
                Some((at, leaves)) if at <= start => (at, leaves),
                _ => (0, self.leaves(index, stored)?),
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

    fn leaves(&self, column: usize, stored: &Stored) -> Result<Vec<Leaf>> {
        let (group, stored) = (self.metadata(), Arc::new(stored.clone()));
        let leaf = |chunk: &ColumnChunkMetaData| {
            let pages = SerializedPageReader::new(stored.clone(), chunk, group.num_rows().try_into()?, None)?;
            Leaf::new(chunk.column_descr_ptr(), get_column_reader(chunk.column_descr_ptr(), Box::new(pages)))
        };
        group.columns()[self.file.columns[column].leaves.clone()].iter().map(leaf).collect()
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
