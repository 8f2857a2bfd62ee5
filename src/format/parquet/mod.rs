//! Parquet files, cut into slices of rows.

mod flat;
mod group;
mod leaf;
mod pieces;
mod runs;
mod shape;
mod value;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, ensure};
use bytes::Bytes;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use rustix::buffer::spare_capacity;

use self::group::Group;
use self::shape::Shape;
use super::slice::{Slice, Slicer};
use super::unpack::{Reader, decompress};
use crate::Result;
use crate::metrics::Counter;

const MAGIC: [u8; 4] = *b"PAR1";
const DAMAGED: &str = "the Parquet file is damaged, or uses what cannot be read";
/// A slice holds about so much text in the columns that are read, and no more rows than this.
const TEXT: usize = 256 << 10;
const MOST_ROWS: usize = 4096;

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
    let reader = SerializedFileReader::new(Stored { file: file.into(), at: 0, size }).context(DAMAGED)?;
    let fields = reader.metadata().file_metadata().schema().get_fields();
    ensure!(!fields.is_empty(), "its schema has no columns");
    let (titles, mut columns) = (fields.iter().map(|field| field.name().into()).collect(), Vec::<Column>::new());
    for field in fields {
        let (first, (shape, leaves)) = (columns.last().map_or(0, |last| last.leaves.end), Shape::of_column(field)?);
        columns.push(Column { shape, leaves: first..first + leaves, wanted: AtomicBool::new(false) });
    }
    let file = Arc::new(Opened { reader, titles, columns });
    Ok(Some(Box::new(Rows {
        file,
        progress,
        uncounted: size,
        begun: 0,
        group: None,
        left: 0..0,
        row_size: 0,
        step: 64,
    })))
}

struct Opened {
    reader: SerializedFileReader<Stored>,
    titles: Vec<String>,
    columns: Vec<Column>,
}

/// A column at the top of the schema.
struct Column {
    shape: Shape,
    leaves: Range<usize>,
    /// Set once it has been asked for. From then on it is decoded as each slice is cut, and so in order.
    wanted: AtomicBool,
}

struct Rows {
    file: Arc<Opened>,
    progress: Counter,
    uncounted: u64,
    /// How many row groups have been begun, the last of them, its rows that are left, and their mean size.
    begun: usize,
    group: Option<Arc<Group>>,
    left: Range<usize>,
    row_size: usize,
    /// How many rows to take next.
    step: usize,
}

impl Rows {
    /// Goes on to a row group that has rows left, if there is one.
    fn current(&mut self) -> Result<Option<Arc<Group>>> {
        while self.left.is_empty() {
            let next = self.file.reader.metadata().row_groups().get(self.begun);
            let stored = next.map_or(u64::MAX, |next| next.compressed_size() as u64).min(self.uncounted);
            self.progress.add(stored);
            self.uncounted -= stored;
            let Some(next) = next else { return Ok(None) };
            self.left = 0..next.num_rows().try_into().context(DAMAGED)?;
            self.row_size = usize::try_from(next.total_byte_size()).context(DAMAGED)? / self.left.len().max(1);
            self.group = Some(Arc::new(Group::new(self.file.clone(), self.begun)));
            self.begun += 1;
        }
        Ok(self.group.clone())
    }
}

impl Slicer for Rows {
    fn titles(&self) -> &[String] {
        &self.file.titles
    }

    fn skip_to(&mut self, mut row: u64) -> Result<()> {
        while row > 0 {
            self.current()?.context("it is shorter than when it was last read")?;
            let skipped = row.min(self.left.len() as u64);
            self.left.start += skipped as usize;
            row -= skipped;
        }
        Ok(())
    }

    fn next(&mut self) -> Result<Option<Slice>> {
        let Some(stored) = self.current()? else { return Ok(None) };
        let rows = self.left.start..self.left.end.min(self.left.start + self.step);
        self.left.start = rows.end;
        let slice = Slice::new(stored, rows.clone(), rows.len().saturating_mul(self.row_size));
        let mut text = 1;
        for (index, _) in self.file.columns.iter().enumerate().filter(|(_, column)| column.wanted.load(Relaxed)) {
            text += slice.load(index)?.size();
        }
        self.step = (slice.len() * TEXT / text).clamp(1, MOST_ROWS.min(self.step * 2));
        Ok(Some(slice))
    }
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
