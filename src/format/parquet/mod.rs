//! Parquet files. A row group is cut into stripes, which workers sift and decompress side by side,
//! and a stripe into slices, each of which is a batch.

mod buffer;
mod cutter;
mod flat;
mod group;
mod leaf;
mod limits;
mod page;
mod pieces;
mod plain;
mod runs;
mod shape;
mod sift;
mod stripe;
mod value;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, ensure};
use bytes::Bytes;
use parking_lot::Mutex;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use rustix::buffer::spare_capacity;

use self::cutter::Cutter;
use self::shape::Shape;
use super::slice::Slicer;
use super::unpack::{Reader, decompress};
use crate::Result;
use crate::metrics::Counter;

const MAGIC: [u8; 4] = *b"PAR1";
const DAMAGED: &str = "the Parquet file is damaged, or uses what cannot be read";

/// `file` is what `reader` reads, if that is a regular file. What does not pass through `reader` is
/// added to `progress`. `None` if the source is empty.
pub(super) fn open(reader: Reader, file: Option<File>, progress: Counter) -> Result<Option<Box<dyn Slicer>>> {
    let has_magic = |file: &File, at: u64| {
        let mut bytes = [0; 4];
        file.read_exact_at(&mut bytes, at).is_ok() && bytes == MAGIC
    };
    let (file, progress) = match file.filter(|file| has_magic(file, 0)) {
        Some(file) => (file, progress),
        None => {
            // The description of the rows comes last.
            let mut copy = tempfile::tempfile().context("cannot make a copy in the folder that TMPDIR names")?;
            io::copy(&mut decompress(reader)?, &mut copy)?;
            (copy, Counter::default())
        }
    };
    let size = file.metadata()?.len();
    // As the `_SUCCESS` that Spark leaves beside its files.
    if size == 0 {
        return Ok(None);
    }
    ensure!(has_magic(&file, 0), "it is not Parquet, or it is encrypted; set format under [input] to what it is");
    ensure!(size >= 12 && has_magic(&file, size - 4), "it lacks the end of a Parquet file; it is cut or unfinished");
    let stored = Stored { file: file.into(), at: 0, size };
    let reader = SerializedFileReader::new(stored.clone()).context(DAMAGED)?;
    let fields = reader.metadata().file_metadata().schema().get_fields();
    ensure!(!fields.is_empty(), "its schema has no columns");
    let (titles, mut columns) = (fields.iter().map(|field| field.name().into()).collect(), Vec::<Column>::new());
    for field in fields {
        let (first, (shape, leaves)) = (columns.last().map_or(0, |last| last.leaves.end), Shape::of_column(field)?);
        columns.push(Column { shape, leaves: first..first + leaves, wanted: AtomicBool::new(false) });
    }
    Ok(Some(Box::new(Cutter::new(Opened { stored, reader, titles, columns }, progress))))
}

struct Opened {
    stored: Stored,
    reader: SerializedFileReader<Stored>,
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

/// A place in a file. It leaves alone the position that the file's other handles share.
#[derive(Clone)]
struct Stored {
    file: Arc<File>,
    at: u64,
    size: u64,
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.at).inspect(|&length| self.at += length as u64)
    }
}

impl Length for Stored {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Stored {
    type T = BufReader<Stored>;

    fn get_read(&self, at: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(1024, Stored { at, ..self.clone() }))
    }

    fn get_bytes(&self, at: u64, length: usize) -> parquet::errors::Result<Bytes> {
        if length as u64 > self.size.saturating_sub(at) {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let at = at + bytes.len() as u64;
            if rustix::io::pread(&self.file, spare_capacity(&mut bytes), at).map_err(io::Error::from)? == 0 {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
        }
        bytes.truncate(length);
        Ok(bytes.into())
    }
}
