//! Cuts a source's text into chunks of whole lines, or its columns into slices.

use std::io::{self, Read};

use anyhow::{anyhow, ensure};
use memchr::{memchr, memrchr};

use super::csv::unpad::Unpadded;
use super::slice::{Slice, Slicer};
use super::unpack::{Text, check_text};
use super::{Binder, Format, Header, OVERSIZED_START, oversized};
use crate::metrics::Counter;
use crate::record::{Reader, Syntax};
use crate::{Body, Reason, Reopen, Result};

/// How much text the header is looked for in.
const HEAD: usize = 64 << 10;

pub(crate) struct Chunker {
    text: Text,
    /// Set if the source has no text. Offsets then count rows.
    pub slicer: Option<Box<dyn Slicer>>,
    reopen: Option<Reopen>,
    /// Read and not yet handed out.
    pending: Vec<u8>,
    /// The offset in the text of `pending`.
    offset: u64,
    /// Whether the source may fall silent, so that what has come is handed out at once.
    live: bool,
    /// Whether lines end in a lone CR, as old Mac programs write them.
    lone_returns: bool,
    max_record: usize,
    ended: bool,
}

/// One chunk, at the start of the buffer that was given.
#[derive(Default)]
pub(crate) struct Cut {
    pub length: usize,
    /// The offset in the text at which it ends.
    pub offset: u64,
    /// Whether the source ends with it.
    pub last: bool,
    /// If set, the chunk is the start of one line that is a reject.
    pub refused: Option<Reason>,
    /// If set, the chunk is empty and these are the records.
    pub slice: Option<Box<Slice>>,
}

impl Chunker {
    /// `progress` counts the stored bytes that go by.
    pub fn open(name: &str, body: Body, progress: Counter, binder: &Binder, live: bool) -> Result<Chunker> {
        let ((reader, reopen), slicer): ((Reader, _), _) = match binder.format_of(name) {
            #[cfg(feature = "parquet")]
            Format::Parquet => ((Box::new(io::empty()), None), super::parquet::open(body, progress)?),
            #[cfg(not(feature = "parquet"))]
            Format::Parquet => anyhow::bail!("this program was built without its parquet feature"),
            _ => (body.into_counted(progress), None),
        };
        let text = Text::open(reader, binder.csv.encoding)?;
        let max_record = binder.max_record;
        Ok(Chunker {
            text,
            slicer,
            reopen,
            pending: Vec::new(),
            offset: 0,
            live,
            lone_returns: false,
            max_record,
            ended: false,
        })
    }

    /// Reads and steps over what comes before the records. `None` if the source is empty. If
    /// `patient`, a live source is read on while more lines could change the answer.
    pub fn header(&mut self, name: &str, binder: &Binder, patient: bool) -> Result<Option<Header>> {
        if let Some(slicer) = &self.slicer {
            return Ok(Some(Header {
                syntax: Syntax::Columns,
                titles: Some(slicer.titles().into()),
                ..Header::default()
            }));
        }
        let mut piece = vec![0; if self.live { 8 << 10 } else { HEAD }];
        let (mut lines, mut wanted) = (0, HEAD);
        loop {
            let length = self.read(&mut piece)?;
            self.pending.extend_from_slice(&piece[..length]);
            lines += memchr::memchr_iter(b'\n', &piece[..length]).count();
            let full = self.pending.len() >= wanted;
            if !(self.ended || full || self.live && lines > 0 && piece[..length].contains(&b'\n')) {
                continue;
            }
            check_text(name, &self.pending, self.text.compressed).map_err(|cause| anyhow!(cause))?;
            if lines == 0 && memchr(b'\r', &self.pending[..self.pending.len().saturating_sub(1)]).is_some() {
                self.lone_returns = true;
                lines = return_to_newline(&mut self.pending);
            }
            if self.ended && self.pending.last().is_some_and(|&byte| byte != b'\n') {
                self.pending.push(b'\n');
            }
            let head = &self.pending[..memrchr(b'\n', &self.pending).map_or(0, |at| at + 1)];
            let settled = self.ended || self.pending.len() > self.max_record.max(HEAD) || full && lines > 0;
            if !settled && full {
                wanted *= 2;
            }
            if !settled && (head.trim_ascii().is_empty() || patient && lines < 30 && !binder.is_plain(name, head)) {
                continue;
            }
            if self.ended && head.trim_ascii().is_empty() {
                return Ok(None);
            }
            let header = binder.sniff(name, head, self.live)?;
            self.skip_to(header.bytes as u64)?;
            if let (Syntax::Csv(dialect), true) = (header.syntax, header.padded) {
                let reader = std::mem::replace(&mut self.text.reader, Box::new(io::empty()));
                let reader = if std::mem::take(&mut self.ended) { Box::new(io::empty()) } else { reader };
                self.text.reader =
                    Box::new(Unpadded::new(io::Cursor::new(self.rest()).chain(reader), dialect, header.lines + 1));
                self.text.start = None;
            }
            return Ok(Some(header));
        }
    }

    /// Moves on to an offset at which an earlier run had stopped.
    pub fn skip_to(&mut self, offset: u64) -> Result<()> {
        if let Some(slicer) = &mut self.slicer {
            self.offset = offset;
            return slicer.skip_to(offset);
        }
        let buffered = offset.saturating_sub(self.offset).min(self.pending.len() as u64);
        self.pending.drain(..buffered as usize);
        let rest = offset.saturating_sub(self.offset + buffered);
        self.offset += buffered + rest;
        if rest == 0 {
            return Ok(());
        }
        if let Some((reopen, start)) = self.reopen.take().zip(self.text.start) {
            self.text.reader = reopen(start + offset)?;
        } else {
            let skipped = io::copy(&mut self.text.reader.by_ref().take(rest), &mut io::sink())?;
            ensure!(skipped == rest, "it is shorter than when it was last read");
        }
        Ok(())
    }

    /// Fills `buffer` with about `size` bytes of whole lines. After an error, [`Chunker::rest`] has
    /// all that was read.
    pub fn next(&mut self, buffer: &mut Vec<u8>, size: usize) -> io::Result<Cut> {
        if let Some(slicer) = &mut self.slicer {
            let slice = slicer.next().map_err(|error| io::Error::other(format!("{error:#}")))?;
            self.offset += slice.as_ref().map_or(0, Slice::len) as u64;
            return Ok(Cut {
                offset: self.offset,
                last: slice.is_none(),
                slice: slice.map(Box::new),
                ..Cut::default()
            });
        }
        let mut filled = self.pending.len();
        grow(buffer, size.max(filled + 1));
        buffer[..filled].copy_from_slice(&self.pending);
        self.pending.clear();
        let (mut searched, mut goal) = (0, size);
        let length = loop {
            if self.live || self.ended || filled >= goal {
                if self.ended && filled > 0 && buffer[filled - 1] != b'\n' {
                    grow(buffer, filled + 1);
                    buffer[filled] = b'\n';
                    filled += 1;
                }
                match memrchr(b'\n', &buffer[searched..filled]) {
                    Some(at) => break searched + at + 1,
                    None if self.ended => break 0,
                    None if filled > self.max_record + 1 => return self.skip_line(buffer, filled),
                    None => searched = filled,
                }
                if filled >= goal {
                    goal = (filled * 2).min(self.max_record + 2).max(filled + 1);
                    grow(buffer, goal);
                }
            }
            match self.read(&mut buffer[filled..goal]) {
                Ok(length) => filled += length,
                Err(error) => {
                    self.pending.extend_from_slice(&buffer[..filled]);
                    return Err(error);
                }
            }
        };
        self.pending.extend_from_slice(&buffer[length..filled]);
        self.offset += length as u64;
        Ok(Cut { length, offset: self.offset, last: self.ended, ..Cut::default() })
    }

    /// What was read and not handed out.
    pub fn rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.pending)
    }

    /// Reads past a line that is too long, and keeps only its start.
    fn skip_line(&mut self, buffer: &mut Vec<u8>, filled: usize) -> io::Result<Cut> {
        let length = filled.min(OVERSIZED_START);
        buffer.truncate(length);
        buffer.shrink_to_fit();
        self.offset += filled as u64;
        let mut piece = vec![0; HEAD];
        while !self.ended {
            let read = self.read(&mut piece).inspect_err(|_| self.pending.clone_from(buffer))?;
            if let Some(at) = memchr(b'\n', &piece[..read]) {
                self.offset += at as u64 + 1;
                self.pending.extend_from_slice(&piece[at + 1..read]);
                break;
            }
            self.offset += read as u64;
        }
        Ok(Cut {
            length,
            offset: self.offset,
            last: self.ended,
            refused: Some(oversized(self.max_record)),
            slice: None,
        })
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = loop {
            match self.text.reader.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if self.text.compressed && is_damage(&error) => {
                    return Err(io::Error::other(format!("the compressed stream is cut or damaged ({error})")));
                }
                other => break other?,
            }
        };
        self.ended = length == 0;
        if self.lone_returns {
            return_to_newline(&mut buffer[..length]);
        }
        Ok(length)
    }
}

fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData)
}

fn return_to_newline(text: &mut [u8]) -> usize {
    text.iter_mut().filter(|byte| **byte == b'\r').map(|byte| *byte = b'\n').count()
}

fn grow(buffer: &mut Vec<u8>, length: usize) {
    if buffer.is_empty() {
        // Fresh zeroed pages cost nothing until they are touched, which a small job never does.
        *buffer = vec![0; length];
    } else if buffer.len() < length {
        buffer.resize(length, 0);
    }
}
