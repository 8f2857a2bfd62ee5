//! Bytes to records and back: the decoders that every input shares, and encoders for outputs.

mod binder;
mod chunker;
mod columnar;
mod csv;
mod digits;
mod gzip;
mod json;
mod lines;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg_attr(not(feature = "parquet"), expect(dead_code))]
mod slice;
mod table;
#[cfg_attr(not(feature = "parquet"), expect(dead_code))]
mod texts;
mod unpack;
mod values;

use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use self::csv::Dialect;
pub use self::csv::{CsvEncoder, CsvOptions};
pub(crate) use binder::{Binder, Header};
pub(crate) use chunker::{Chunker, Cut};
pub(crate) use columnar::ascend;
pub use columnar::{Columnar, Dictionary, FieldTexts, Numbers};
pub use digits::short_digits;
pub use json::JsonEncoder;
pub(crate) use json::Keys;
pub(crate) use slice::{Slice, Slicer, Unreadable};
pub use table::Table;
pub use unpack::decompress;
pub use values::{Values, append_value, distinct_titles};

use crate::Reason;
use crate::config::Size;
use crate::record::{Batch, Row, Syntax};

/// How a source's bytes hold records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    /// Separated values.
    Csv,
    /// A JSON object on each line.
    Jsonl,
    /// Each line is the field `line`.
    Lines,
    /// Parquet files.
    Parquet,
}

impl Format {
    fn of_name(name: &str) -> Format {
        let name = strip_any(name, &COMPRESSED);
        let ends_in = |extensions| strip_any(name, extensions) != name;
        if ends_in(&[".jsonl", ".ndjson", ".json"]) {
            Format::Jsonl
        } else if ends_in(&[".parquet"]) {
            Format::Parquet
        } else {
            Format::Csv
        }
    }
}

const COMPRESSED: [&str; 3] = [".gz", ".zst", ".zstd"];
const FORMATS: [&str; 8] = [".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".log", ".txt"];

fn strip_any<'a>(name: &'a str, extensions: &[&str]) -> &'a str {
    let strip = |extension: &&str| {
        let (stem, end) = name.split_at_checked(name.len().checked_sub(extension.len())?)?;
        (end.eq_ignore_ascii_case(extension) && !stem.is_empty()).then_some(stem)
    };
    extensions.iter().find_map(strip).unwrap_or(name)
}

/// A file's name without its compression and format extensions: `a/b.csv.gz` gives `a/b`.
pub fn stem(name: &str) -> &str {
    strip_any(strip_any(name, &COMPRESSED), &FORMATS)
}

/// How much of an oversized record its reject keeps.
const OVERSIZED_START: usize = 1024;

fn oversized(limit: usize) -> Reason {
    format!("the record is larger than {}; raise [general] max_record_size", Size(limit as u64)).into()
}

/// Finds the records in a batch's chunk. It changes nothing else, so it may be run on a guess.
#[derive(Default)]
pub(crate) struct Framer {
    pub max_record: usize,
    /// The rows that are not records, with the reason.
    pub faults: Vec<(Row, Reason)>,
    csv: csv::Scratch,
    json: json::Scanner,
}

/// How far a chunk was framed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Framed {
    /// The bytes that hold whole records. The rest is a record that goes on in the next chunk.
    pub bytes: usize,
    pub lines: u32,
}

impl Framer {
    pub fn new(max_record: usize) -> Framer {
        Framer { max_record, ..Framer::default() }
    }

    /// Frames the first `length` bytes of the chunk, which end in a newline. If `closed`, no record
    /// goes on past them.
    pub fn frame(&mut self, batch: &mut Batch, length: usize, closed: bool) -> Framed {
        batch.clear();
        self.faults.clear();
        match batch.layout.syntax {
            Syntax::Csv(dialect) => csv::frame(self, batch, length, closed, dialect),
            Syntax::Json => json::frame(self, batch, length),
            Syntax::Plain | Syntax::Columns => lines::frame(self, batch, length),
        }
    }

    /// Whether a row is within the size limit. If not, it becomes a fault.
    #[inline]
    fn fits(&mut self, row: Row) -> bool {
        let fits = (row.end - row.start) as usize <= self.max_record;
        if !fits {
            self.refuse(row, oversized(self.max_record));
        }
        fits
    }

    #[cold]
    fn refuse(&mut self, mut row: Row, reason: Reason) {
        if (row.end - row.start) as usize > self.max_record {
            row.end = row.end.min(row.start + OVERSIZED_START as u32);
        }
        self.faults.push((row, reason));
    }
}
