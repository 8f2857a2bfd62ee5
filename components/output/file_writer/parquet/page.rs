//! Pages: their levels, their packed bits, their compression and their headers.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use processor::Result;

use super::super::compress::Compressor;

/// One column's pages in one row group.
#[derive(Default)]
pub struct Pages {
    pub stored: Vec<u8>,
    /// Their size without compression.
    pub unpacked: usize,
    content: Vec<u8>,
}

impl Pages {
    /// Adds the page of a column's `count` distinct values.
    pub fn dictionary(&mut self, values: &[u8], count: usize, compressor: &mut Compressor) -> Result<()> {
        let buf = Bytes::copy_from_slice(compressor.compress(values)?);
        let page = Page::DictionaryPage { buf, num_values: count as u32, encoding: Encoding::PLAIN, is_sorted: false };
        self.add(page, values.len())
    }

    /// Adds a page of `rows`, of which those at `nulls` have no value. `values` appends the others'.
    pub fn data(
        &mut self,
        rows: usize,
        nulls: &[u32],
        encoding: Encoding,
        compressor: &mut Compressor,
        values: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        self.content.clear();
        levels(rows, nulls, &mut self.content);
        values(&mut self.content);
        let page = Page::DataPage {
            buf: Bytes::copy_from_slice(compressor.compress(&self.content)?),
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.add(page, self.content.len())
    }

    fn add(&mut self, page: Page, unpacked: usize) -> Result<()> {
        let mut sink = TrackedWrite::new(&mut self.stored);
        let written = SerializedPageWriter::new(&mut sink).write_page(CompressedPage::new(page, unpacked))?;
        self.unpacked += written.uncompressed_size;
        sink.into_inner()?;
        Ok(())
    }
}

/// Appends which rows have a value: one repeated level, or a bit for each.
fn levels(rows: usize, nulls: &[u32], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 4]);
    if nulls.is_empty() {
        varint(rows << 1, out);
        out.push(1);
    } else {
        varint(rows.div_ceil(8) << 1 | 1, out);
        let bits = out.len();
        out.resize(bits + rows.div_ceil(8), 0xff);
        nulls.iter().for_each(|&row| out[bits + row as usize / 8] &= !(1 << (row % 8)));
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Appends indexes into a dictionary of `count` values.
pub fn indexes(indexes: &[u16], count: usize, out: &mut Vec<u8>) {
    let width = match count.next_power_of_two().ilog2() {
        // The codec looks at bytes, so it does best if no index straddles two.
        narrow @ ..=8 => narrow.next_power_of_two(),
        wide => wide,
    };
    out.push(width as u8);
    // Readers hold a whole run unpacked.
    for run in indexes.chunks(4096) {
        varint(run.len().div_ceil(8) << 1 | 1, out);
        pack(run, width, out);
    }
}

/// Appends values of `width` bits each, padded to a multiple of eight values.
pub fn pack<T: Copy + Into<u128>>(values: &[T], width: u32, out: &mut Vec<u8>) {
    for group in values.chunks(8) {
        let bits = group.iter().rev().fold(0, |bits: u128, &value| bits << width | value.into());
        let end = out.len() + width as usize;
        out.extend_from_slice(&bits.to_le_bytes());
        out.truncate(end);
    }
}

fn varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
