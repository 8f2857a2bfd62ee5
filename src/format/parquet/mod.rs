//! Parquet files, read as the JSON lines that hold the same rows.
//!
//! So typed and nested values, rejects and resuming all work as they do for JSON.

mod leaf;
mod shape;
mod value;

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytes::Bytes;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};

use self::leaf::Leaf;
use self::shape::Shape;
use super::unpack::{Reader, Text, decompress};
use crate::Result;

const MAGIC: [u8; 4] = *b"PAR1";
/// About how much text is made at a time.
const BATCH: usize = 128 << 10;

/// `file` is what `reader` reads, if that is a regular file.
pub(super) fn open(mut reader: Reader, file: Option<File>) -> Result<Text> {
    let has_magic = |file: &File, at: u64| {
        let mut bytes = [0; 4];
        file.read_exact_at(&mut bytes, at).is_ok() && bytes == MAGIC
    };
    let file = match file.filter(|file| has_magic(file, 0)) {
        Some(file) => file,
        None => {
            // The description of the rows comes last.
            let mut copy = tempfile::tempfile().context("cannot make a copy in the folder that TMPDIR names")?;
            io::copy(&mut decompress(std::mem::replace(&mut reader, Box::new(io::empty())))?, &mut copy)?;
            copy
        }
    };
    let size = file.metadata()?.len();
    let text = |reader| Ok(Text { reader, start: None, compressed: false });
    // As the `_SUCCESS` that Spark leaves beside its files.
    if size == 0 {
        return text(reader);
    }
    ensure!(has_magic(&file, 0), "it is not Parquet, or it is encrypted; set format under [input] to what it is");
    ensure!(size >= 12 && has_magic(&file, size - 4), "it lacks the end of a Parquet file; it is cut or unfinished");
    let file = SerializedFileReader::new(Stored { file: file.into(), at: 0, size }).context(DAMAGED)?;
    let shape = Shape::of_rows(file.metadata().file_metadata().schema())?;
    let (leaves, text_made) = Default::default();
    text(Box::new(Rows { file, shape, stored: reader, next_group: 0, left: 0, batch: 1, leaves, text: text_made }))
}

const DAMAGED: &str = "the Parquet file is damaged, or uses what cannot be read";

struct Rows {
    file: SerializedFileReader<Stored>,
    shape: Shape,
    /// The stored bytes, which are passed over as the rows go by: progress is measured on them.
    stored: Reader,
    next_group: usize,
    /// The rows that are left in the present row group, and how many to take next.
    left: usize,
    batch: usize,
    leaves: Vec<Leaf>,
    text: Cursor<Vec<u8>>,
}

impl Rows {
    /// Replaces the text by that of further rows, or by none at the end.
    fn refill(&mut self) -> Result<()> {
        self.text.set_position(0);
        let text = self.text.get_mut();
        text.clear();
        while self.left == 0 {
            if self.next_group == self.file.num_row_groups() {
                io::copy(&mut self.stored, &mut io::sink())?;
                return Ok(());
            }
            let group = self.file.get_row_group(self.next_group)?;
            let (metadata, columns) = (group.metadata(), group.metadata().schema_descr().columns());
            let leaf = |(index, column)| Ok(Leaf::new(Arc::clone(column), group.get_column_reader(index)?));
            self.leaves = columns.iter().enumerate().map(leaf).collect::<Result<_>>()?;
            (self.left, self.next_group) = (metadata.num_rows().try_into()?, self.next_group + 1);
            io::copy(&mut self.stored.by_ref().take(metadata.compressed_size() as u64), &mut io::sink())?;
        }
        let rows = self.batch.min(self.left);
        self.leaves.iter_mut().try_for_each(|leaf| leaf.load(rows))?;
        for _ in 0..rows {
            self.shape.write(&mut self.leaves, text).context("its columns do not agree on a row")?;
            text.push(b'\n');
        }
        self.left -= rows;
        self.batch = (rows * BATCH / text.len()).clamp(1, self.batch * 2);
        Ok(())
    }
}

impl Read for Rows {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.text.position() == self.text.get_ref().len() as u64 {
            self.refill().map_err(|error| io::Error::other(format!("{DAMAGED}: {error}")))?;
        }
        self.text.read(buffer)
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
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, at)?;
        Ok(bytes.into())
    }
}
