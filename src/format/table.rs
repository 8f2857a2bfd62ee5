//! A whole file as rows of values, for side inputs.

use std::convert::Infallible;
use std::io::{Cursor, Read};

use anyhow::{Context, bail};
use bytes::Bytes;

use super::{Binder, Chunker, CsvOptions, Framer, Values};
use crate::config::suggest;
use crate::record::{Batch, FieldTable, Shape, View, normalize};
use crate::{Body, RecordRef, Result};

const MAX_RECORD: usize = 16 << 20;

/// A file with a header, or of JSON lines, held in memory. It is read as a topology's sources are.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// The header's cells as written, or every key that a record has.
    pub titles: Vec<String>,
    /// A value for each title.
    pub rows: Vec<Vec<Vec<u8>>>,
}

impl Table {
    /// Reads a table, which may be compressed. Its own header settles its separator. A row that
    /// would be a reject is an error, since a side input must be whole.
    pub fn read(name: &str, mut reader: impl Read, options: &CsvOptions) -> Result<Table> {
        let (failed, mut stored) = (|| format!("cannot read {name}"), Vec::new());
        reader.read_to_end(&mut stored).with_context(failed)?;
        let stored = Bytes::from(stored);
        let decode = |separator| {
            let options = CsvOptions { separator, header: None, declared: false, ..options.clone() };
            let binder = Binder::new(FieldTable::default(), options, None, MAX_RECORD);
            Table::decode(name, Cursor::new(stored.clone()).into(), &binder).with_context(failed)
        };
        // A separator that no header could settle is the topology's, unless the header lacks it.
        let unusual = options.separator.filter(|separator| !b",;\t|".contains(separator));
        let table = decode(unusual)?;
        if unusual.is_some() && table.titles.len() == 1 { decode(None) } else { Ok(table) }
    }

    fn decode(name: &str, body: Body, binder: &Binder) -> Result<Table> {
        let mut chunker = Chunker::open(name, body, Default::default(), binder, false)?;
        let header = chunker.header(name, binder, true)?.context("it is empty; it needs at least a header")?;
        let (mut batch, mut framer, mut values) = (Batch::new(0), Framer::new(MAX_RECORD), Values::default());
        (batch.layout, batch.first_line) = (binder.bind(&header)?, header.lines + 1);
        let view = View::new(&batch.layout, &Shape { source: true, written: Vec::new() }, &binder.fields);
        let mut table =
            Table { titles: view.columns.iter().map(|column| column.title.clone()).collect(), rows: Vec::new() };
        let mut buffer = Vec::new();
        loop {
            let cut = chunker.next(&mut buffer, 1 << 20)?;
            if let Some(reason) = cut.refused {
                bail!("line {}: {reason}", batch.first_line);
            }
            batch.chunk.extend_from_slice(&buffer[..cut.length]);
            let length = batch.chunk.len();
            let framed = framer.frame(&mut batch, length, cut.last);
            if let Some(slice) = cut.slice {
                (0..view.columns.len()).try_for_each(|column| slice.texts(column).map(drop))?;
                batch.clear();
                batch.slice = Some(*slice);
                super::Slice::frame(&mut batch);
            }
            if let Some((row, reason)) = framer.faults.first() {
                bail!("line {}: {reason}", batch.first_line + u64::from(row.line));
            }
            for row in 0..batch.rows.len() as u32 {
                let mut cells = Vec::with_capacity(table.titles.len());
                let record = RecordRef { batch: &batch, view: &view, row };
                let Ok(()) = values.each::<Infallible>(record, |_, value| {
                    cells.push(value.to_vec());
                    Ok(())
                });
                table.push(cells, values.stray_keys(record));
            }
            if cut.last {
                table.rows.iter_mut().for_each(|row| row.resize(table.titles.len(), Vec::new()));
                return Ok(table);
            }
            batch.chunk.drain(..framed.bytes);
            batch.first_line += u64::from(framed.lines);
        }
    }

    /// Adds a row whose last cells belong to `keys`, each of which gets a column when it first shows.
    fn push(&mut self, mut cells: Vec<Vec<u8>>, keys: Vec<String>) {
        for (value, key) in cells.split_off(cells.len() - keys.len()).into_iter().zip(keys) {
            let at = self.titles.iter().position(|title| *title == key).unwrap_or_else(|| {
                self.titles.push(key);
                self.titles.len() - 1
            });
            cells.resize(cells.len().max(at + 1), Vec::new());
            cells[at] = value;
        }
        self.rows.push(cells);
    }

    /// The index of the column with this title or field name.
    pub fn column(&self, name: &str) -> Result<usize> {
        let names: Vec<String> = self.titles.iter().map(|title| normalize(title)).collect();
        let exact = self.titles.iter().position(|title| title == name);
        let found = exact.or_else(|| names.iter().position(|own| *own == normalize(name)));
        found.with_context(|| format!("no column {name:?}; {}", suggest(name, &names)))
    }
}
