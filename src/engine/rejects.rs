//! Rejects on their way to an output, and the file for those that no output takes.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use anyhow::Context;

use crate::format::{CsvEncoder, CsvOptions};
use crate::state::{RejectTally, Store};
use crate::{Reason, Result, Source};

pub(super) struct Reject {
    pub line: u64,
    /// The stage that refused it, or else the input.
    pub stage: Option<usize>,
    pub reason: Reason,
    /// Where its text is in `Rejected::text`.
    pub record: std::ops::Range<usize>,
}

/// One batch's rejects.
#[derive(Default)]
pub(super) struct Rejected {
    pub list: Vec<Reject>,
    pub text: Vec<u8>,
}

impl Rejected {
    pub fn push(&mut self, line: u64, stage: Option<usize>, reason: Reason, record: impl FnOnce(&mut Vec<u8>)) {
        let start = self.text.len();
        record(&mut self.text);
        self.list.push(Reject { line, stage, reason, record: start..self.text.len() });
    }

    pub fn clear(&mut self) {
        self.list.clear();
        self.text.clear();
    }

    /// A reject's values, in the order of the reject fields.
    pub fn values<'a>(
        &'a self,
        reject: &'a Reject,
        source: &'a Source,
        stage: &'a str,
        digits: &'a mut itoa::Buffer,
    ) -> [&'a [u8]; 5] {
        let line = digits.format(reject.line).as_bytes();
        [source.name.as_bytes(), line, stage.as_bytes(), reject.reason.as_bytes(), &self.text[reject.record.clone()]]
    }
}

/// CSV, so that a record's bytes are kept whatever they are. It is cut back on resume, as outputs are.
pub(super) struct RejectFile {
    store: Arc<Store>,
    endless: bool,
    file: Option<File>,
    pub tally: RejectTally,
    /// Whether it has grown since the last checkpoint.
    pub grown: bool,
}

impl RejectFile {
    /// A daemon's earlier runs have reported their own rejects.
    pub fn new(store: Arc<Store>, endless: bool) -> RejectFile {
        let tally = if endless { RejectTally::default() } else { store.recovered().rejects.clone() };
        RejectFile { store, endless, file: None, tally, grown: false }
    }

    pub fn encoder() -> CsvEncoder {
        CsvEncoder::new(&CsvOptions::default())
    }

    /// Appends `count` encoded rejects, of which `first` is the earliest.
    pub fn append(&mut self, rows: &[u8], count: u64, source: &Source, first: &Reject) -> Result<()> {
        const HEADER: &[u8] = b"source,line,stage,reason,record\n";
        let path = self.tally.path.clone().map_or_else(|| self.store.rejects_path(self.endless), Ok);
        let path = path.with_context(|| format!("cannot write rejects in {}", self.store.root().display()))?;
        self.tally.path = Some(path.clone());
        let mut write = || -> std::io::Result<u64> {
            let file = match &mut self.file {
                Some(file) => file,
                none => {
                    std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
                    let file = none.insert(File::options().append(true).create(true).mode(0o600).open(&path)?);
                    file.set_len(self.tally.size.min(file.metadata()?.len()))?;
                    if file.metadata()?.len() == 0 {
                        file.write_all(HEADER)?;
                    }
                    file
                }
            };
            file.write_all(rows)?;
            Ok(file.metadata()?.len())
        };
        self.tally.size = write().with_context(|| format!("cannot write rejects to {}", path.display()))?;
        let place = (source.number, first.line);
        if self.tally.first.as_ref().is_none_or(|(earliest, _)| place < *earliest) {
            let words = format!("{} line {}: {}", source.name, first.line, first.reason);
            if self.tally.count == 0 {
                tracing::warn!("rejected {words}; rejects go to {}", path.display());
            }
            self.tally.first = Some((place, words));
        }
        self.tally.count += count;
        self.grown = true;
        Ok(())
    }

    /// What the run says at its end, if there were any.
    pub fn message(&self) -> Option<String> {
        let (count, (_, first), path) = (self.tally.count, self.tally.first.as_ref()?, self.tally.path.as_ref()?);
        let records = if count == 1 { "1 record was".into() } else { format!("{count} records were") };
        Some(format!(
            "{records} rejected, first {first}. They are in {}; an output with from = \"rejects\" would take them",
            path.display()
        ))
    }
}
