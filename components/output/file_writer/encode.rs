//! Records to rows, in the output's format.

use std::sync::Arc;

use anyhow::anyhow;
use processor::format::{CsvEncoder, JsonEncoder, Values, distinct_titles};
use processor::{Column, Reason, RecordRef, Result, Setup};
use serde::{Deserialize, Serialize};

use super::columns::{Selected, Type};
use super::config::{Format, Settings};
use super::rows;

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
    values: Values,
    /// `[csv] decimal`.
    mark: u8,
    /// What stands before each selected value in JSON, as in `,"price":`.
    keys: Vec<String>,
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
            values: Values::default(),
            mark: setup.csv().decimal,
            keys: settings.columns.iter().enumerate().map(key).collect(),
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

    /// Appends a row. On an error the buffer is left as it was.
    #[inline]
    pub fn encode(&mut self, record: RecordRef, out: &mut Vec<u8>) -> Result<(), Reason> {
        let start = out.len();
        let written = match (self.settings.format, self.settings.columns.is_empty()) {
            (Format::Csv | Format::Tsv, true) => return self.csv.encode(record, out),
            (Format::Jsonl, true) => return self.json.encode(record, out),
            (Format::Parquet, true) => rows::whole(record, &mut self.values, out),
            (Format::Csv | Format::Tsv, false) => self.selected_csv(record, out),
            (Format::Jsonl, false) => self.selected_json(record, out),
            (Format::Parquet, false) => rows::selected(record, &self.settings.columns, self.mark, out),
        };
        written.inspect_err(|_| out.truncate(start))
    }

    fn selected_csv(&mut self, record: RecordRef, out: &mut Vec<u8>) -> Result<(), Reason> {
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
