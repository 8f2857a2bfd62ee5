//! Pieces that can be appended to one another: gzip members and zstd frames.

use anyhow::anyhow;
use libdeflater::CompressionLvl;
use processor::Result;

/// With its level.
#[derive(Clone, Copy, PartialEq)]
pub enum Codec {
    None,
    Gzip(i32),
    Zstd(i32),
}

impl Codec {
    /// The size of a piece, past which the ratio hardly improves.
    pub fn piece(self) -> usize {
        match self {
            Codec::None | Codec::Gzip(_) => 128 << 10,
            Codec::Zstd(_) => 384 << 10,
        }
    }
}

/// One thread's compressor, made when it is first needed.
pub struct Compressor {
    codec: Codec,
    gzip: Option<libdeflater::Compressor>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    packed: Vec<u8>,
}

impl Compressor {
    pub fn new(codec: Codec) -> Compressor {
        Compressor { codec, gzip: None, zstd: None, packed: Vec::new() }
    }

    pub fn compress<'a>(&'a mut self, text: &'a [u8]) -> Result<&'a [u8]> {
        match self.codec {
            _ if text.is_empty() => Ok(text),
            Codec::None => Ok(text),
            Codec::Gzip(level) => {
                let level = CompressionLvl::new(level).map_err(|_| anyhow!("gzip has no level {level}"))?;
                let gzip = self.gzip.get_or_insert_with(|| libdeflater::Compressor::new(level));
                self.packed.resize(self.packed.len().max(gzip.gzip_compress_bound(text.len())), 0);
                let length = gzip.gzip_compress(text, &mut self.packed)?;
                Ok(&self.packed[..length])
            }
            Codec::Zstd(level) => {
                let zstd = match &mut self.zstd {
                    Some(zstd) => zstd,
                    none => {
                        let zstd = none.insert(zstd::bulk::Compressor::new(level)?);
                        zstd.include_checksum(true)?;
                        zstd
                    }
                };
                self.packed.clear();
                self.packed.reserve(zstd::compress_bound(text.len()));
                zstd.compress_to_buffer(text, &mut self.packed)?;
                Ok(&self.packed)
            }
        }
    }
}
