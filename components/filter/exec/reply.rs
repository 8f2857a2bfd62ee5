//! Makes records of the JSON lines that a program writes.

use anyhow::{bail, ensure};
use processor::config::Size;
use processor::{Emitter, Field, Result, Verdict};

use crate::components::expression::json::{Fault, Index, Kind, MAX_DEPTH};

#[derive(Clone)]
pub struct Replies {
    /// Each key, its field, and whether any line has had it.
    fields: Vec<(String, Field, bool)>,
    /// The longest line.
    pub limit: usize,
    /// The start of a line whose end is still to come.
    open: Vec<u8>,
    lines: u64,
    index: Index,
}

impl Replies {
    pub fn new(names: Vec<String>, fields: Vec<Field>) -> Replies {
        let fields = names.into_iter().zip(fields).map(|(name, field)| (name, field, false)).collect();
        Replies { fields, limit: usize::MAX, open: Vec::new(), lines: 0, index: Index::default() }
    }

    /// Emits a record for each line that ends in `text`.
    pub fn take(&mut self, text: &[u8], out: &mut Emitter) -> Result<()> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text) {
            if self.open.is_empty() {
                self.line(&text[start..end], out)?;
            } else {
                let whole = [&self.open, &text[start..end]].concat();
                self.open.clear();
                self.line(&whole, out)?;
            }
            start = end + 1;
        }
        self.open.extend_from_slice(&text[start..]);
        self.check_length(self.open.len())
    }

    /// The keys that no line has had, if there were lines.
    pub fn absent(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().filter(|(.., seen)| self.lines > 0 && !seen).map(|(name, ..)| name.as_str())
    }

    fn check_length(&self, length: usize) -> Result<()> {
        let (line, limit) = (self.lines + 1, Size(self.limit as u64));
        ensure!(
            length <= self.limit,
            "line {line} of its output is larger than {limit}; raise [general] max_record_size"
        );
        Ok(())
    }

    fn line(&mut self, text: &[u8], out: &mut Emitter) -> Result<()> {
        self.check_length(text.len())?;
        if text.trim_ascii().is_empty() {
            return Ok(());
        }
        self.lines += 1;
        let object = match self.index.read_all(text) {
            Ok(object) if object.kind() == Kind::Object => object,
            Err(Fault::TooDeep) => bail!("line {} of its output nests deeper than {MAX_DEPTH}", self.lines),
            _ => bail!(
                "line {} of its output is not a JSON object; it must write one on each line, and all else to stderr",
                self.lines
            ),
        };
        out.emit(|record| {
            for (name, field, seen) in &mut self.fields {
                let Some(value) = object.member(name.as_bytes()) else { continue };
                *seen = true;
                match value.kind() {
                    Kind::Null => {}
                    Kind::String { escaped: true } => record.set_with(*field, |_, out| value.decode(out)),
                    _ => record.set(*field, value.raw()),
                }
            }
            Verdict::Keep
        })
    }
}
