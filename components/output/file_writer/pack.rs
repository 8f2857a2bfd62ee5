//! From rows to the bytes of a file: what it starts with, its pieces, and what it ends with.

use std::borrow::Cow;

use processor::Result;

use super::compress::{Codec, Compressor};
use super::encode::Heading;
#[cfg(feature = "parquet")]
use super::parquet;

/// What a Parquet file starts with.
pub const MAGIC: &[u8] = b"PAR1";

/// What the end of a file says of the pieces in it.
#[derive(Default)]
pub struct Index {
    #[cfg(feature = "parquet")]
    groups: Vec<parquet::RowGroup>,
}

/// A piece as it is stored.
#[derive(Default)]
pub struct Packed<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub index: Index,
}

/// One thread's means of packing pieces.
pub struct Packer {
    compressor: Compressor,
    #[cfg(feature = "parquet")]
    group: Vec<u8>,
}

impl Packer {
    pub fn new(codec: Codec) -> Packer {
        Packer {
            compressor: Compressor::new(codec),
            #[cfg(feature = "parquet")]
            group: Vec::new(),
        }
    }

    pub fn pack<'a>(&'a mut self, rows: &'a [u8], heading: Option<&Heading>) -> Result<Packed<'a>> {
        match heading {
            _ if rows.is_empty() => Ok(Packed::default()),
            #[cfg(feature = "parquet")]
            Some(Heading::Schema(schema)) => {
                self.group.clear();
                let groups = vec![parquet::encode(rows, schema, &mut self.compressor, &mut self.group)?];
                Ok(Packed { bytes: self.group[..].into(), index: Index { groups } })
            }
            _ => Ok(Packed { bytes: self.compressor.compress(rows)?.into(), index: Index::default() }),
        }
    }
}

impl Packed<'_> {
    pub fn into_owned(self) -> Packed<'static> {
        Packed { bytes: self.bytes.into_owned().into(), index: self.index }
    }
}

/// What each file starts with.
pub fn opening(heading: &Heading, codec: Codec) -> Result<Vec<u8>> {
    Ok(match heading {
        Heading::Row(row) => Compressor::new(codec).compress(row)?.into(),
        Heading::Schema(_) => MAGIC.into(),
    })
}

#[cfg_attr(not(feature = "parquet"), expect(unused_variables))]
impl Index {
    pub fn extend(&mut self, more: Index) {
        #[cfg(feature = "parquet")]
        self.groups.extend(more.groups);
    }

    /// What the file ends with.
    pub fn closing(self, heading: Option<&Heading>, codec: Codec) -> Result<Vec<u8>> {
        match heading {
            #[cfg(feature = "parquet")]
            Some(Heading::Schema(schema)) => parquet::footer(schema, self.groups, codec),
            _ => Ok(Vec::new()),
        }
    }
}
