//! Files, partitioned and rotated.
//!
//! Each worker encodes and compresses pieces by itself, and they are appended in order. So a
//! partition costs a buffer, and neither a compressor nor a descriptor.

mod columns;
mod compress;
mod config;
mod encode;
mod pack;
#[cfg(feature = "parquet")]
mod parquet;
mod path;
mod series;
mod sort;
mod spill;
mod strips;

use std::ops::Range;
use std::sync::Arc;

use processor::{Column, Commit, Output, Records, Result, Run, Setup};

use self::config::{Config, Settings};
use self::encode::Encoder;
use self::pack::Packer;
use self::series::{AllSeries, Piece};
use self::sort::Sorter;

pub struct FileWriter {
    settings: Arc<Settings>,
    encoder: Encoder,
    packer: Packer,
    /// The columns of the last batch, which are known to fit the heading.
    agreed: Option<Vec<Column>>,
    /// Set by `open`.
    all: Option<Arc<AllSeries>>,
    sorter: Sorter,
    /// One batch's rows, and for each part of them the group and the place.
    text: Vec<u8>,
    parts: Vec<(usize, Range<usize>)>,
    pieces: Vec<Piece>,
    /// The emptied buffer of the last row group, which saves mapping a new one.
    spare: Vec<u8>,
}

impl FileWriter {
    fn new(settings: Arc<Settings>, encoder: Encoder, all: Option<Arc<AllSeries>>) -> FileWriter {
        let (agreed, sorter, text, parts, pieces, spare) = Default::default();
        FileWriter {
            packer: Packer::new(settings.codec),
            settings,
            encoder,
            agreed,
            all,
            sorter,
            text,
            parts,
            pieces,
            spare,
        }
    }

    fn all(&self) -> Arc<AllSeries> {
        self.all.clone().expect("the engine opens an output first")
    }
}

impl Output for FileWriter {
    const NAME: &str = "FileWriter";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let settings = Arc::new(Settings::new(config, setup));
        Ok(FileWriter::new(settings.clone(), Encoder::new(settings, setup), None))
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.all = Some(Arc::new(AllSeries::open(self.settings.clone(), run)?));
        Ok(())
    }

    fn fork(&self) -> Option<Self> {
        Some(FileWriter::new(self.settings.clone(), self.encoder.clone(), self.all.clone()))
    }

    fn write(&mut self, records: &mut Records) -> Result<()> {
        let all = self.all();
        self.text.clear();
        self.parts.clear();
        if self.agreed.as_deref() != Some(records.columns()) {
            // JSON records without a key settle nothing.
            let known = !records.columns().is_empty() || !self.settings.columns.is_empty();
            if let Some(heading) = self.encoder.heading(records.columns())?.filter(|_| known) {
                all.agree_on(heading, records.source())?;
            }
            self.agreed = Some(records.columns().into());
        }
        self.sorter.sort(records, &self.settings.path, &all);
        for (group, indexes) in self.sorter.groups() {
            let mut start = self.text.len();
            self.encoder.encode(records, indexes, &mut self.text, |end| {
                self.parts.extend((end > start).then_some((group, start..end)));
                start = end;
            });
        }
        records.in_order(|| {
            for (group, part) in self.parts.drain(..) {
                self.pieces.extend(all.add(self.sorter.series(group), &mut self.text, part, &mut self.spare));
            }
            Ok(())
        })?;
        for piece in self.pieces.drain(..) {
            let buffer = all.store(piece, &self.text, &mut self.packer)?;
            if buffer.capacity() > self.spare.capacity() {
                self.spare = buffer;
            }
        }
        all.keep_to_budget(&mut self.packer)
    }

    fn tick(&mut self) -> Result<()> {
        self.all().rotate_due(&mut self.packer)
    }

    fn can_checkpoint(&self) -> bool {
        self.all().can_checkpoint()
    }

    fn checkpoint(&mut self, commit: &mut Commit) -> Result<()> {
        self.all().checkpoint(commit)
    }
}
