//! The bytes of a source, in a file that can be read at any place.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytes::Bytes;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use rustix::buffer::spare_capacity;

use super::remote::Remote;
use crate::format::unpack::decompress;
use crate::metrics::Counter;
use crate::{Body, Ranges, Result};

/// The description of the rows mostly lies within so many bytes of the end.
const USUAL_FOOTER: u64 = 512 << 10;

/// A place in a file. It leaves alone the position that the file's other handles share.
#[derive(Clone)]
pub(super) struct Stored {
    pub file: Arc<File>,
    pub at: u64,
    pub size: u64,
}

impl Stored {
    /// The whole of a source, and what is still to be told of progress: nothing, if it had to be copied.
    pub fn open(body: Body, progress: Counter) -> Result<(Stored, Counter)> {
        match body {
            Body::File(file) if has_magic(&file, 0) => Ok((Stored::whole(file)?, progress)),
            body => {
                // The description of the rows comes last.
                let mut copy = temporary()?;
                io::copy(&mut decompress(body.into_counted(progress).0)?, &mut copy)?;
                Ok((Stored::whole(copy)?, Counter::default()))
            }
        }
    }

    fn whole(file: File) -> Result<Stored> {
        let size = file.metadata()?.len();
        if size > 0 {
            ensure!(
                has_magic(&file, 0),
                "it is not Parquet, or it is encrypted; set format under [input] to what it is"
            );
            ensure!(
                size >= 12 && has_magic(&file, size - 4),
                "it lacks the end of a Parquet file; it is cut or unfinished"
            );
        }
        Ok(Stored { file: file.into(), at: 0, size })
    }

    /// The description of the rows alone. `None` if the source does not end as Parquet does.
    pub fn of_end(ranges: &Ranges) -> Result<Option<Stored>> {
        let (remote, size, mut length) = (Remote::new(ranges.clone()), ranges.size(), [0; 4]);
        let end = remote.copy(size.saturating_sub(USUAL_FOOTER)..size)?;
        if size < 12 || !has_magic(&end.file, size - 4) {
            return Ok(None);
        }
        end.file.read_exact_at(&mut length, size - 8)?;
        remote.copy((size - 8).saturating_sub(u32::from_le_bytes(length).into())..size).map(Some)
    }

    /// Where a column of a row group lies, as far as that is within the file.
    pub fn range_of(&self, chunk: &ColumnChunkMetaData) -> Range<u64> {
        let start = chunk.dictionary_page_offset().filter(|&at| at > 0).unwrap_or(chunk.data_page_offset());
        let [start, end] =
            [start, start.saturating_add(chunk.compressed_size().max(0))].map(|at| self.size.min(at.max(0) as u64));
        start..end
    }
}

pub(super) fn temporary() -> Result<File> {
    tempfile::tempfile().context("cannot make a copy in the folder that TMPDIR names")
}

fn has_magic(file: &File, at: u64) -> bool {
    let mut bytes = [0; 4];
    file.read_exact_at(&mut bytes, at).is_ok() && bytes == *b"PAR1"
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
