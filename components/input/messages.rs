//! Gathers the messages of a partition or shard into chunks for the engine.

use std::io::{Cursor, Read};

use processor::config::Size;
use processor::{Feed, Reason, Receipt, Result, Source, Stream, format};

const CHUNK: usize = 256 << 10;

/// One source whose messages each hold whole records.
pub struct Messages {
    feed: Feed,
    source: Source,
    stream: Stream,
    chunk: Vec<u8>,
}

impl Messages {
    pub fn new(feed: &Feed, name: String) -> Result<Messages> {
        let source = Source::new(name);
        Ok(Messages { feed: feed.clone(), stream: feed.stream(source.clone())?, source, chunk: Vec::new() })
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

    /// Makes a reject of a whole message.
    pub fn reject(&self, message: &[u8], reason: impl Into<Reason>) -> Result<()> {
        self.feed.reject(&self.source, message, reason, Receipt::default())
    }

    /// Hands over what is gathered, with a receipt for every message so far.
    pub fn flush(&mut self, receipt: Receipt) -> Result<()> {
        if self.chunk.is_empty() { self.feed.mark(receipt) } else { self.send(receipt) }
    }

    fn append(&mut self, text: &[u8]) -> Result<()> {
        self.chunk.extend_from_slice(text);
        if !text.ends_with(b"\n") {
            self.chunk.push(b'\n');
        }
        // A quote that one message leaves open must not be closed by the next.
        let open_quote = memchr::memchr_iter(b'"', text).count() % 2 == 1;
        if open_quote || self.chunk.len() >= CHUNK { self.send(Receipt::default()) } else { Ok(()) }
    }

    fn send(&mut self, receipt: Receipt) -> Result<()> {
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
