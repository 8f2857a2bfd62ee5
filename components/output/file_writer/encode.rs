//! Records to rows, in the output's format.

use std::sync::Arc;

use anyhow::anyhow;
use processor::format::{CsvEncoder, JsonEncoder, distinct_titles};
use processor::{Column, Field, Reason, RecordRef, Records, Result, Setup};
use serde::{Deserialize, Serialize};

use super::columns::{Selected, Type};
use super::config::{Format, Settings};
use super::strips::Splitter;

/// What all the rows of a file must agree on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Heading {
    /// The header of CSV.
    Row(Vec<u8>),
    /// The columns of Parquet.
    Schema(Vec<(String, Type)>),
}

#[derive(Clone)]
pub struct Encoder {
    settings: Arc<Settings>,
    csv: CsvEncoder,
    json: JsonEncoder,
    splitter: Splitter,
    /// `[csv] decimal`.
    mark: u8,
    /// What stands before each selected value in JSON, as in `,"price":`.
    keys: Vec<String>,
    /// The selected fields, if none has a type.
    texts: Option<Vec<Field>>,
    /// The typed values of one row of CSV, and where each ends.
    respelled: Vec<u8>,
    ends: Vec<usize>,
}

impl Encoder {
    pub fn new(settings: Arc<Settings>, setup: &Setup) -> Encoder {
        let key = |(index, column): (usize, &Selected)| {
            format!("{}{}:", if index == 0 { '{' } else { ',' }, serde_json::Value::from(&*column.title))
        };
        Encoder {
            csv: CsvEncoder::with_separator(setup.csv(), settings.separator).under_header(settings.header),
            json: JsonEncoder::new(setup.csv()),
            splitter: Splitter::default(),
            mark: setup.csv().decimal,
            keys: settings.columns.iter().enumerate().map(key).collect(),
            texts: settings.columns.iter().map(|column| (column.kind == Type::Text).then_some(column.field)).collect(),
            respelled: Vec::new(),
            ends: Vec::new(),
            settings,
        }
    }

    /// The heading of files of records with these columns, if the format has one.
    pub fn heading(&self, columns: &[Column]) -> Result<Option<Heading>> {
        let selected = &self.settings.columns;
        if self.settings.format == Format::Parquet {
            return Ok(Some(Heading::Schema(match selected.is_empty() {
                true => distinct_titles(columns).into_iter().map(|title| (title, Type::Text)).collect(),
                false => selected.iter().map(|column| (column.title.clone(), column.kind)).collect(),
            })));
        }
        if !self.settings.header {
            return Ok(None);
        }
        let mut row = Vec::new();
        let written = match selected.is_empty() {
            true => self.csv.encode_values(columns.iter().map(Column::title), &mut row),
            false => self.csv.encode_values(selected.iter().map(|column| &column.title), &mut row),
        };
        written.map_err(|reason| anyhow!("the header: {reason}"))?;
        Ok(Some(Heading::Row(row)))
    }

    /// Appends the records at `indexes`, or rejects them. `cut` is told each length of `out` at which
    /// a part ends.
    pub fn encode(&mut self, records: &mut Records, indexes: &[u32], out: &mut Vec<u8>, mut cut: impl FnMut(usize)) {
        let Settings { format, largest_part, .. } = *self.settings;
        let mut start = out.len();
        if format == Format::Parquet {
            let rows = largest_part / records.get(indexes[0] as usize).size().max(32);
            for indexes in indexes.chunks(rows.max(1)) {
                match &self.settings.columns[..] {
                    [] => self.splitter.whole(records, indexes, out),
                    columns => self.splitter.selected(records, indexes, columns, self.mark, out),
                }
                cut(out.len());
            }
            return;
        }
        let (json, whole) = (format == Format::Jsonl, self.settings.columns.is_empty());
        for &index in indexes {
            // Made anew for each call, since a copy of one would wait for the stores of its parts.
            let (record, before) = (|| records.get(index as usize), out.len());
            let written = match (json, whole, &self.texts) {
                (false, true, _) => self.csv.encode(record(), out),
                (true, true, _) => self.json.encode(record(), out),
                (false, false, Some(fields)) => self.csv.encode_fields(record(), fields, out),
                (false, false, None) => self.typed_csv(record(), out),
                (true, false, _) => self.selected_json(record(), out),
            };
            if let Err(reason) = written {
                out.truncate(before);
                records.reject(record(), reason);
            }
            if out.len() - start >= largest_part {
                start = out.len();
                cut(start);
            }
        }
        cut(out.len());
    }

    fn typed_csv(&mut self, record: RecordRef, out: &mut Vec<u8>) -> Result<(), Reason> {
        let columns = &self.settings.columns;
        self.respelled.clear();
        self.ends.clear();
        for column in columns.iter().filter(|column| column.kind != Type::Text) {
            let text = record.get(column.field);
            if !text.is_empty() {
                column.respell(text, self.mark, self.mark, &mut self.respelled)?;
            }
            self.ends.push(self.respelled.len());
        }
        let mut start = 0;
        let mut typed = self.ends.iter().map(|&end| &self.respelled[std::mem::replace(&mut start, end)..end]);
        let value = |column: &Selected| match column.kind {
            Type::Text => record.get(column.field),
            _ => typed.next().unwrap_or_default(),
        };
        self.csv.encode_values(columns.iter().map(value), out)
    }

    fn selected_json(&self, record: RecordRef, out: &mut Vec<u8>) -> Result<(), Reason> {
        for (column, key) in self.settings.columns.iter().zip(&self.keys) {
            out.extend_from_slice(key.as_bytes());
            let text = record.get(column.field);
            match column.kind {
                Type::Text => JsonEncoder::string(text, out).map_err(|reason| column.refuse(&reason))?,
                _ if text.is_empty() => out.extend_from_slice(b"null"),
                Type::Date | Type::Timestamp => {
                    out.push(b'"');
                    column.respell(text, self.mark, b'.', out)?;
                    out.push(b'"');
                }
                _ => column.respell(text, self.mark, b'.', out)?,
            }
        }
        out.extend_from_slice(b"}\n");
        Ok(())
    }
}
