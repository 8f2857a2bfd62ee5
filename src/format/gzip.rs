//! Reads gzip, member after member.
//!
//! `sirocco` inflates twice as fast as `zlib-rs`. It is a backend of `flate2` too, but one that
//! loses to whichever the `parquet` crate turns on, so it is called directly.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use sirocco::inflate::Decoder;

pub(super) struct Members<R> {
    stored: BufReader<R>,
    decoder: Box<Decoder>,
    /// The decoder's history and output, and the part of it that has not been read.
    window: Vec<u8>,
    unread: Range<usize>,
    full: bool,
    between_members: bool,
}

impl<R: Read> Members<R> {
    pub fn new(stored: BufReader<R>) -> Members<R> {
        let decoder = Box::new(Decoder::new(sirocco::Format::Gzip));
        Members { stored, decoder, window: vec![0; 256 << 10], unread: 0..0, full: false, between_members: false }
    }
}

impl<R: Read> Read for Members<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let mut start = if self.between_members { 0 } else { self.unread.end };
            let (input, ended) = if self.full {
                // The decoder may hold more output, which must not wait for a quiet connection.
                start -= self.decoder.make_room(&mut self.window);
                (self.stored.buffer(), false)
            } else {
                self.stored.fill_buf().map(|input| (input, input.is_empty()))?
            };
            if ended && self.between_members {
                return Ok(0);
            }
            let progress = self.decoder.decompress(input, &mut self.window, ended)?;
            self.stored.consume(progress.consumed);
            self.unread = start..start + progress.output.len();
            (self.full, self.between_members) = (progress.full, progress.done);
        }
        let length = (&self.window[self.unread.clone()]).read(buffer)?;
        self.unread.start += length;
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn inflate(stored: &[u8], step: usize) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        Members::new(BufReader::with_capacity(step, stored)).read_to_end(&mut text).map(|_| text)
    }

    #[test]
    fn reads_what_flate2_writes_and_refuses_it_cut() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..40 {
            let (mut text, mut stored) = (Vec::new(), Vec::new());
            for _ in 0..random.usize(1..4) {
                let length = *random.choice(&[0, 1, 5000, (256 << 10) - 1, 256 << 10, 600_000]).unwrap();
                let word: Vec<u8> = (0..random.usize(1..40_000)).map(|_| random.u8(b'a'..b'f')).collect();
                let member = &word.repeat(length / word.len() + 1)[..length];
                let level = flate2::Compression::new(random.u32(..4));
                let mut encoder = flate2::GzBuilder::new().filename("a.csv").write(&mut stored, level);
                encoder.write_all(member).unwrap();
                encoder.finish().unwrap();
                text.extend_from_slice(member);
            }
            let step = *random.choice(&[7, 4096, 1 << 20]).unwrap();
            assert!(inflate(&stored, step).unwrap() == text);
            assert!(inflate(&stored[..stored.len() - random.usize(1..20)], step).is_err());
        }
    }
}
