//! Finds a column's pages, and decompresses one.

use std::cell::RefCell;
use std::io::BufReader;
use std::ops::Range;

use anyhow::{Context, bail, ensure};
use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;
use polars_parquet_format::thrift::protocol::TCompactInputProtocol;
use polars_parquet_format::{Encoding, PageHeader, PageType};

use super::Stored;
use super::buffer::Buffer;
use crate::Result;

/// The limit of a page's header, which may hold its least and greatest values.
const LARGEST_HEADER: usize = 64 << 20;

thread_local! {
    static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

pub(super) struct Page {
    /// Where its content lies in the file, and how long that is when decompressed.
    stored: Range<u64>,
    size: usize,
    codec: Compression,
    /// How many values it has, nulls included.
    pub count: usize,
    pub content: Content,
    /// Where the second version of a page has its levels, which are not compressed.
    pub levels: Option<Range<usize>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Dictionary,
    Values,
    Indexes,
}

impl Page {
    pub fn knows(codec: Compression) -> bool {
        use Compression::*;
        matches!(codec, UNCOMPRESSED | SNAPPY | ZSTD(_) | GZIP(_) | LZ4_RAW)
    }

    /// Reads the headers of a column's pages in one row group.
    pub fn all(file: &Stored, chunk: &ColumnChunkMetaData) -> Result<Vec<Page>> {
        let (Range { start: mut at, end }, mut pages) = (file.range_of(chunk), Vec::new());
        while at < end {
            let mut reader = BufReader::with_capacity(256, file.onwards(at));
            let header =
                PageHeader::read_from_in_protocol(&mut TCompactInputProtocol::new(&mut reader, LARGEST_HEADER))?;
            let content = reader.get_ref().at - reader.buffer().len() as u64;
            at = content + u64::try_from(header.compressed_page_size)?;
            ensure!(at <= end, "a page ends after its column");
            if header.type_ != PageType::INDEX_PAGE {
                pages.push(Page::new(header, content..at, chunk)?);
            }
        }
        Ok(pages)
    }

    fn new(header: PageHeader, stored: Range<u64>, chunk: &ColumnChunkMetaData) -> Result<Page> {
        let content = |encoding| match encoding {
            Encoding::PLAIN => Ok(Content::Values),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => Ok(Content::Indexes),
            Encoding(other) => bail!("a page has encoding {other}, which its column does not list"),
        };
        let (mut codec, mut levels) = (chunk.compression(), None);
        let (count, content) = match header.type_ {
            PageType::DICTIONARY_PAGE if let Some(page) = header.dictionary_page_header => {
                (page.num_values, Content::Dictionary)
            }
            PageType::DATA_PAGE if let Some(page) = header.data_page_header => {
                let in_runs = page.definition_level_encoding == Encoding::RLE;
                ensure!(in_runs || chunk.column_descr().max_def_level() == 0, "its nulls are not stored as runs");
                (page.num_values, content(page.encoding)?)
            }
            PageType::DATA_PAGE_V2 if let Some(page) = header.data_page_header_v2 => {
                let start = usize::try_from(page.repetition_levels_byte_length)?;
                levels = Some(start..start + usize::try_from(page.definition_levels_byte_length)?);
                if page.is_compressed == Some(false) {
                    codec = Compression::UNCOMPRESSED;
                }
                (page.num_values, content(page.encoding)?)
            }
            _ => bail!("a page is of no known kind"),
        };
        Ok(Page {
            stored,
            size: header.uncompressed_page_size.try_into()?,
            codec,
            count: count.try_into()?,
            content,
            levels,
        })
    }

    pub fn read(&self, file: &Stored) -> Result<Buffer<u8>> {
        const WRONG_SIZE: &str = "a page is not as long as it says";
        let copy = || {
            let mut copy = Buffer::new((self.stored.end - self.stored.start) as usize);
            file.read_exact_at(&mut copy, self.stored.start).map(|()| copy)
        };
        let copied;
        let stored = match file.borrow(self.stored.clone()) {
            _ if self.codec == Compression::UNCOMPRESSED => return Ok(copy()?),
            Some(stored) => stored,
            None => {
                copied = copy()?;
                &copied[..]
            }
        };
        let (mut page, bare) = (Buffer::new(self.size), self.levels.as_ref().map_or(0, |levels| levels.end));
        let (levels, packed) = stored.split_at_checked(bare).context(WRONG_SIZE)?;
        let (head, out) = page.split_at_mut_checked(bare).context(WRONG_SIZE)?;
        head.copy_from_slice(levels);
        let written = match self.codec {
            // A page of nulls.
            _ if out.is_empty() => 0,
            Compression::SNAPPY => snap::raw::Decoder::new().decompress(packed, out)?,
            Compression::ZSTD(_) => ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(packed, out))?,
            Compression::LZ4_RAW => lz4_flex::block::decompress_into(packed, out).map_err(anyhow::Error::msg)?,
            _ => std::io::copy(&mut flate2::bufread::MultiGzDecoder::new(packed), &mut &mut *out)? as usize,
        };
        ensure!(written == out.len(), WRONG_SIZE);
        Ok(page)
    }
}
