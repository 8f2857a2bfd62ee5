//! One column of one row group: by dictionary if its values repeat, and otherwise plain.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use processor::Result;

use super::super::columns::Type;
use super::super::compress::Compressor;
use super::dictionary::Dictionary;
use super::strip::Strip;
use super::{bits, bounds};

/// The size at which a page of plain values is compressed.
const PAGE: usize = 192 << 10;

/// What the footer says of a column in a row group.
pub struct Chunk {
    /// The size of the dictionary page at its start, or 0.
    pub dictionary: usize,
    pub stored: usize,
    pub unpacked: usize,
    pub statistics: Statistics,
}

/// Holds the buffers that encoding takes, so keep one for many columns.
#[derive(Default)]
pub struct ColumnEncoder {
    dictionary: Dictionary,
    page: Vec<u8>,
}

impl ColumnEncoder {
    /// Appends a column's pages.
    pub fn encode(
        &mut self,
        strips: &[Strip],
        kind: Type,
        compressor: &mut Compressor,
        out: &mut Vec<u8>,
    ) -> Result<Chunk> {
        let ColumnEncoder { dictionary, page } = self;
        let mut pages = Pages { sink: TrackedWrite::new(out), unpacked: 0, compressor };
        let (nulls, mut dictionary_size) = (strips.iter().map(|strip| strip.nulls().len()).sum(), 0);
        let statistics = if kind != Type::Bool && dictionary.fill(strips, kind) {
            let (num_values, encoding) = (dictionary.len() as u32, Encoding::PLAIN);
            pages.add(&dictionary.content, |buf| Page::DictionaryPage {
                buf,
                num_values,
                encoding,
                is_sorted: false,
            })?;
            dictionary_size = pages.sink.bytes_written();
            pages.add_data(strips, Encoding::RLE_DICTIONARY, page, |page| {
                bits::indexes(&dictionary.indexes, dictionary.len(), page)
            })?;
            bounds::statistics(dictionary.entries(), kind, nulls)
        } else {
            let mut size = 0;
            let fills_page = |strip: &Strip| {
                size = if size >= PAGE { 0 } else { size } + strip.values.len();
                size >= PAGE
            };
            for strips in strips.split_inclusive(fills_page) {
                let values = strips.iter().map(|strip| strip.values);
                pages.add_data(strips, Encoding::PLAIN, page, |page| match kind {
                    Type::Bool => bits::pack(&values.collect::<Vec<_>>().concat(), 1, page),
                    _ => values.for_each(|values| page.extend_from_slice(values)),
                })?;
            }
            bounds::statistics(strips.iter().flat_map(|strip| strip.iter(kind)), kind, nulls)
        };
        let stored = pages.sink.bytes_written();
        pages.sink.into_inner()?;
        Ok(Chunk { dictionary: dictionary_size, stored, unpacked: pages.unpacked, statistics })
    }
}

struct Pages<'a> {
    sink: TrackedWrite<&'a mut Vec<u8>>,
    /// Their size without compression.
    unpacked: usize,
    compressor: &'a mut Compressor,
}

impl Pages<'_> {
    fn add(&mut self, content: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<()> {
        let page = CompressedPage::new(page(Bytes::copy_from_slice(self.compressor.compress(content)?)), content.len());
        self.unpacked += SerializedPageWriter::new(&mut self.sink).write_page(page)?.uncompressed_size;
        Ok(())
    }

    /// Adds the page of some strips, whose values `fill` appends.
    fn add_data(
        &mut self,
        strips: &[Strip],
        encoding: Encoding,
        buffer: &mut Vec<u8>,
        fill: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let rows = strips.iter().map(|strip| strip.rows).sum();
        buffer.clear();
        bits::levels(strips, rows, buffer);
        fill(buffer);
        self.add(buffer, |buf| Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })
    }
}
