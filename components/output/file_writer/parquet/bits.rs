//! Parquet's runs of repeated or bit-packed numbers.

use super::super::strips::sized;
use super::strip::Strip;

/// Appends which of the strips' `rows` have a value: one repeated level, or a bit for each.
pub fn levels(strips: &[Strip], rows: usize, out: &mut Vec<u8>) {
    sized(out, |out| {
        if strips.iter().all(|strip| strip.nulls().len() == 0) {
            varint(rows << 1, out);
            return out.push(1);
        }
        varint(rows.div_ceil(8) << 1 | 1, out);
        let mut first = out.len() * 8;
        out.resize(out.len() + rows.div_ceil(8), 0xff);
        for strip in strips {
            strip.nulls().map(|row| first + row).for_each(|bit| out[bit / 8] &= !(1 << (bit % 8)));
            first += strip.rows;
        }
    });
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
