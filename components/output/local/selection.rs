//! The values that an output writes: its `fields`, or else every named column.

use processor::format::Values;
use processor::{Column, Field, RecordRef, Result, Setup};

#[derive(Clone)]
pub struct Selection {
    /// `None` is every column.
    fields: Option<Vec<(String, Field)>>,
    whole: Values,
}

impl Selection {
    pub fn fields_or_all(setup: &Setup) -> Selection {
        let fields = Some(setup.output_fields().to_vec()).filter(|fields| !fields.is_empty());
        Selection { fields, whole: Values::default() }
    }

    /// The values' names, for records with these columns.
    pub fn names<'a>(&'a self, columns: &'a [Column]) -> Vec<&'a str> {
        match &self.fields {
            Some(fields) => fields.iter().map(|(name, _)| name.as_str()).collect(),
            None => columns.iter().map(Column::title).collect(),
        }
    }

    /// Visits each value with its index among the names.
    pub fn each(&mut self, record: RecordRef, mut visit: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        match &self.fields {
            Some(fields) => fields.iter().enumerate().try_for_each(|(at, &(_, field))| visit(at, record.get(field))),
            None => {
                self.whole.each(record, |at, value| if at < record.columns().len() { visit(at, value) } else { Ok(()) })
            }
        }
    }

    /// Appends the values as a JSON array of strings. It is for watching, so U+FFFD stands for what is not UTF-8.
    pub fn write_json(&mut self, record: RecordRef, json: &mut Vec<u8>) -> Result<()> {
        json.push(b'[');
        self.each(record, |at, value| {
            json.extend((at > 0).then_some(b','));
            Ok(serde_json::to_writer(&mut *json, &String::from_utf8_lossy(value))?)
        })?;
        json.push(b']');
        Ok(())
    }
}
