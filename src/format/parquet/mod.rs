//! Parquet files. A row group is cut into stripes, which workers sift and decompress side by side,
//! and a stripe into slices, each of which is a batch.

mod buffer;
mod cutter;
mod flat;
mod group;
mod leaf;
mod limits;
mod numbers;
mod page;
mod pieces;
mod plain;
mod remote;
mod runs;
mod shape;
mod sift;
mod stored;
mod stripe;
mod value;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use self::cutter::Cutter;
use self::shape::Shape;
use self::stored::Stored;
use super::slice::Slicer;
use crate::metrics::Counter;
use crate::{Body, Ranges, Result};

const DAMAGED: &str = "the Parquet file is damaged, or uses what cannot be read";

/// `progress` counts the stored bytes that go by. `None` if the source is empty.
pub(super) fn open(body: Body, progress: Counter) -> Result<Option<Box<dyn Slicer>>> {
    let (stored, ranges, progress) = match body {
        Body::Ranged(ranges) if let Some(end) = Stored::of_end(&ranges)? => (end, Some(ranges), progress),
        body => Stored::open(body, progress).map(|(stored, progress)| (stored, None, progress))?,
    };
    // As the `_SUCCESS` that Spark leaves beside its files.
    if stored.size == 0 {
        return Ok(None);
    }
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&stored).context(DAMAGED)?;
    let fields = metadata.file_metadata().schema().get_fields();
    ensure!(!fields.is_empty(), "its schema has no columns");
    let (titles, mut columns) = (fields.iter().map(|field| field.name().into()).collect(), Vec::<Column>::new());
    for field in fields {
        let (first, (shape, leaves)) = (columns.last().map_or(0, |last| last.leaves.end), Shape::of_column(field)?);
        columns.push(Column { shape, leaves: first..first + leaves, wanted: AtomicBool::new(false) });
    }
    Ok(Some(Box::new(Cutter::new(Opened { stored, ranges, metadata, titles, columns }, progress))))
}

struct Opened {
    stored: Stored,
    /// If set, `stored` has only the end, and each row group fetches its own columns.
    ranges: Option<Ranges>,
    metadata: ParquetMetaData,
    titles: Vec<String>,
    columns: Vec<Column>,
}

/// A column at the top of the schema.
struct Column {
    shape: Shape,
    leaves: Range<usize>,
    /// Set if the topology names it, or once it has been asked for. From then on it is read ahead.
    wanted: AtomicBool,
}

impl Opened {
    fn want(&self, column: usize) {
        self.columns[column].wanted.store(true, Relaxed);
    }

    fn wanted(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(|&column| self.columns[column].wanted.load(Relaxed))
    }
}

/// What `cell` holds, or else what `make` gives. Others wait meanwhile, so that nothing is made twice.
fn shared<T>(cell: &Mutex<Option<Arc<T>>>, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    let mut cell = cell.lock();
    let made = cell.take().map_or_else(|| make().map(Arc::new), Ok)?;
    Ok(cell.insert(made).clone())
}
