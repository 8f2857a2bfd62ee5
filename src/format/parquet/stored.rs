//! The bytes of a source, or some of them, where they can be read at any place.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytes::Bytes;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::buffer::Buffer;
use super::remote::Remote;
use crate::format::unpack::decompress;
use crate::metrics::Counter;
use crate::{Body, Ranges, Result};

/// A place in a source. It leaves alone the position that a file's other handles share.
#[derive(Clone)]
pub(super) struct Stored {
    /// The ranges that are here, in order.
    parts: Arc<[(Range<u64>, Held)]>,
    pub at: u64,
    pub size: u64,
}

#[derive(Clone)]
pub(super) enum Held {
    /// It has the bytes at their places in the source.
    File(Arc<File>),
    Memory(Arc<Buffer<u8>>),
}

impl Stored {
    pub fn new(mut parts: Vec<(Range<u64>, Held)>, size: u64) -> Stored {
        parts.sort_by_key(|(range, _)| range.start);
        Stored { parts: parts.into(), at: 0, size }
    }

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
        Ok(Stored::new(vec![(0..size, Held::File(file.into()))], size))
    }

    /// The description of the rows alone. `None` if the source does not end as Parquet does.
    pub fn of_end(ranges: &Ranges) -> Result<Option<Stored>> {
        let (remote, size, mut last) = (Remote::new(ranges.clone()), ranges.size(), [0; 8]);
        if size < 12 {
            return Ok(None);
        }
        remote.wait_for([ranges.end()])?.read_exact_at(&mut last, size - 8)?;
        let [a, b, c, d, b'P', b'A', b'R', b'1'] = last else { return Ok(None) };
        let footer = (size - 8).saturating_sub(u32::from_le_bytes([a, b, c, d]).into())..size;
        remote.wait_for([footer]).map(Some)
    }

    pub fn onwards(&self, at: u64) -> Stored {
        Stored { at, ..self.clone() }
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], at: u64) -> io::Result<()> {
        self.onwards(at).read_exact(buffer)
    }

    /// The part that holds a byte.
    fn part(&self, at: u64) -> Option<&(Range<u64>, Held)> {
        self.parts.get(self.parts.partition_point(|(range, _)| range.end <= at)).filter(|(range, _)| range.start <= at)
    }

    /// Some bytes, if they lie together in memory.
    pub fn borrow(&self, range: Range<u64>) -> Option<&[u8]> {
        let (own, Held::Memory(bytes)) = self.part(range.start)? else { return None };
        bytes.get((range.start - own.start) as usize..(range.end - own.start) as usize)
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
        let Some((range, held)) = self.part(self.at) else { return Ok(0) };
        let most = (range.end - self.at).min(buffer.len() as u64) as usize;
        let length = match held {
            Held::File(file) => file.read_at(&mut buffer[..most], self.at)?,
            Held::Memory(bytes) => (&bytes[(self.at - range.start) as usize..]).read(buffer)?,
        };
        self.at += length as u64;
        Ok(length)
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
        Ok(BufReader::with_capacity(1024, self.onwards(at)))
    }

    fn get_bytes(&self, at: u64, length: usize) -> parquet::errors::Result<Bytes> {
        if length as u64 > self.size.saturating_sub(at) {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let mut bytes = vec![0; length];
        self.read_exact_at(&mut bytes, at)?;
        Ok(bytes.into())
    }
}
