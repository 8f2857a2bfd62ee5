//! Files, partitioned and rotated.
//!
//! Each worker encodes and compresses pieces by itself, and they are appended in order. So a
//! partition costs a buffer, and neither a compressor nor a descriptor.

mod compress;
mod config;
mod path;
mod series;
mod sort;

use std::ops::Range;
use std::sync::Arc;

use processor::format::CsvEncoder;
use processor::{Commit, Output, Records, Registry, Result, Run, Setup};

use self::compress::Compressor;
use self::config::{Config, Settings};
use self::series::{AllSeries, Piece};
use self::sort::Sorter;

pub fn register(registry: &mut Registry) {
    registry.output::<FileWriter>();
}

pub struct FileWriter {
    settings: Arc<Settings>,
    encoder: CsvEncoder,
    compressor: Compressor,
    /// Set by `open`.
    all: Option<Arc<AllSeries>>,
    sorter: Sorter,
    /// One batch's rows, and for each part of them the group and the place.
    text: Vec<u8>,
    parts: Vec<(usize, Range<usize>)>,
    pieces: Vec<Piece>,
}

impl FileWriter {
    fn new(settings: Arc<Settings>, encoder: CsvEncoder, all: Option<Arc<AllSeries>>) -> FileWriter {
        let (sorter, text, parts, pieces) = Default::default();
        FileWriter { compressor: Compressor::new(settings.codec), settings, encoder, all, sorter, text, parts, pieces }
    }

    fn all(&self) -> Arc<AllSeries> {
        self.all.clone().expect("the engine opens an output first")
    }
}

impl Output for FileWriter {
    const NAME: &str = "FileWriter";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let settings = Settings::new(config, setup);
        let encoder = CsvEncoder::with_separator(setup.csv(), settings.separator).under_header(settings.header);
        Ok(FileWriter::new(Arc::new(settings), encoder, None))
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
        if self.settings.header {
            let titles = records.columns().iter().map(|column| column.title());
            self.encoder
                .encode_values(titles, &mut self.text)
                .map_err(|reason| anyhow::anyhow!("the header: {reason}"))?;
            all.agree_on_header(&self.text, records.source())?;
            self.text.clear();
        }
        self.sorter.sort(records, &self.settings.path, &all);
        for (group, indexes) in self.sorter.groups() {
            let mut start = self.text.len();
            for &index in indexes {
                let record = records.get(index as usize);
                if let Err(reason) = self.encoder.encode(record, &mut self.text) {
                    records.reject(record, reason);
                }
                if self.text.len() - start >= self.settings.largest_part {
                    self.parts.push((group, std::mem::replace(&mut start, self.text.len())..self.text.len()));
                }
            }
            self.parts.extend((self.text.len() > start).then_some((group, start..self.text.len())));
        }
        records.in_order(|| {
            for (group, part) in self.parts.drain(..) {
                self.pieces.extend(all.add(self.sorter.series(group), &mut self.text, part));
            }
            Ok(())
        })?;
        for piece in self.pieces.drain(..) {
            all.store(piece, &self.text, &mut self.compressor)?;
        }
        all.keep_to_budget(&mut self.compressor)
    }

    fn tick(&mut self) -> Result<()> {
        self.all().rotate_due(&mut self.compressor)
    }

    fn checkpoint(&mut self, commit: &mut Commit) -> Result<()> {
        self.all().checkpoint(commit)
    }
}
