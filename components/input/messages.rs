//! Gathers the messages of a partition or shard into chunks for the engine.

use std::io::{Cursor, Read};

use processor::config::Size;
use processor::{Feed, Reason, Receipt, Result, Source, Stream, format};

const CHUNK: usize = 256 << 10;
/// More than one Kinesis record holds, unless its parts are compressed.
const LARGEST_CHUNK: usize = 16 << 20;

/// One source whose messages each hold whole records.
///
/// Its owner flushes it whenever it is full, so that a chunk and its position share a checkpoint.
pub struct Messages {
    feed: Feed,
    source: Source,
    stream: Stream,
    chunk: Vec<u8>,
    /// Whether the last message left a quote open, which the next must not close.
    open_quote: bool,
}

impl Messages {
    pub fn new(feed: &Feed, name: String) -> Result<Messages> {
        let source = Source::new(name);
        let stream = feed.stream(source.clone())?;
        Ok(Messages { feed: feed.clone(), stream, source, chunk: Vec::new(), open_quote: false })
    }

    /// Takes a message, which may be compressed.
    #[inline]
    pub fn push(&mut self, message: &[u8]) -> Result<()> {
        match message {
            [] => Ok(()),
            [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => match self.inflate(message) {
                Ok(text) => self.append(&text),
                Err(reason) => self.reject(message, reason),
            },
            _ => self.append(message),
        }
    }

    /// Whether it is time to flush.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.open_quote || self.chunk.len() >= CHUNK
    }

    /// Makes a reject of a whole message.
    pub fn reject(&self, message: &[u8], reason: impl Into<Reason>) -> Result<()> {
        self.feed.reject(&self.source, message, reason, Receipt::default())
    }

    /// Hands over what is gathered, with a receipt for every message so far.
    pub fn flush(&mut self, receipt: Receipt) -> Result<()> {
        if self.chunk.is_empty() { self.feed.mark(receipt) } else { self.send(receipt) }
    }

    fn append(&mut self, text: &[u8]) -> Result<()> {
        // Only the parts of a KPL aggregate, which have no positions of their own, get this far.
        if self.open_quote || self.chunk.len() >= LARGEST_CHUNK {
            self.send(Receipt::default())?;
        }
        self.chunk.extend_from_slice(text);
        if !text.ends_with(b"\n") {
            self.chunk.push(b'\n');
        }
        self.open_quote = memchr::memchr_iter(b'"', text).count() % 2 == 1;
        Ok(())
    }

    fn send(&mut self, receipt: Receipt) -> Result<()> {
        self.open_quote = false;
        self.stream.send(std::mem::take(&mut self.chunk), receipt)
    }

    #[cold]
    fn inflate(&self, message: &[u8]) -> Result<Vec<u8>, String> {
        let limit = self.feed.run().max_record_size() as u64;
        let mut text = Vec::new();
        let read = format::decompress(Cursor::new(message.to_vec()))
            .and_then(|reader| reader.take(limit + 1).read_to_end(&mut text))
            .map_err(|error| format!("the compressed message is damaged: {error}"))?;
        if read as u64 > limit {
            return Err(format!("the message expands to over {}; raise [general] max_record_size", Size(limit)));
        }
        Ok(text)
    }
}
