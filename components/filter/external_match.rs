use std::io::{Cursor, Read};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, ensure};
use hashbrown::HashSet;
use processor::config::{Offset, Period};
use processor::{Field, Filter, Record, Result, Run, Setup, Verdict, format};
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::side_input::SideInput;
use super::time::{Layout, Moment};
use crate::components::store::{self, Location};

/// Drops the records in which a field has one of the values that some files list.
///
/// The files are CSV with commas and no header, whatever `[csv]` says. They may be compressed with
/// gzip, zstd, bzip2 or zlib, and are held in memory.
///
/// ```toml
/// Files = ["file://blocked.csv"]
/// FieldName = "user"
/// RefreshEvery = "10m"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The files, as `file://path` or `s3://bucket/key`.
    files: Vec<String>,
    /// The field to test.
    field_name: String,
    /// Keep only the records that match instead.
    #[serde(default)]
    keep_on_match: bool,
    /// The column that holds the values, counted from 0. Rows that are too short are skipped.
    #[serde(default, rename = "CSVColumn")]
    csv_column: usize,
    /// The AWS region of the buckets.
    #[serde(default = "default_region")]
    region: String,
    /// A Go time layout. At each load, `%s` in every file's name stands for the local time in it.
    date_time_layout: Option<String>,
    /// How far back from the present that time is.
    time_subtract: Option<Offset>,
    /// How often the files are read again. If that fails, the old values stay in use.
    refresh_every: Option<Period>,
}

fn default_region() -> String {
    "us-west-2".into()
}

type Values = HashSet<Box<[u8]>>;

#[derive(Clone)]
pub struct ExternalMatch {
    field: Field,
    config: Arc<Config>,
    values: SideInput<Values>,
}

impl Config {
    fn load(&self) -> Result<Values> {
        let mut time = Vec::new();
        if let Some(layout) = &self.date_time_layout {
            let then = jiff::Timestamp::now().checked_sub(self.time_subtract.unwrap_or_default().0)?;
            Moment::local(then, |then| Layout::new(layout).print(&then, &mut time));
        }
        let mut values = Values::new();
        for file in &self.files {
            let file = file.replace("%s", &String::from_utf8_lossy(&time));
            let text = unpack(store::open(&file, Some(&self.region))?);
            text.and_then(|text| read(&text, self.csv_column, &mut values))
                .with_context(|| format!("cannot read {file}"))?;
        }
        Ok(values)
    }
}

/// Baker takes two more kinds of compression here than it does in its inputs.
fn unpack(mut file: impl Read) -> Result<Vec<u8>> {
    let (mut stored, mut text) = (Vec::new(), Vec::new());
    file.read_to_end(&mut stored)?;
    match stored[..] {
        [b'B', b'Z', b'h', _, 0x31, 0x41, ..] | [b'B', b'Z', b'h', _, 0x17, 0x72, ..] => {
            bzip2::read::MultiBzDecoder::new(&stored[..]).read_to_end(&mut text)
        }
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => flate2::read::ZlibDecoder::new(&stored[..]).read_to_end(&mut text),
        _ => format::decompress(Cursor::new(stored))?.read_to_end(&mut text),
    }?;
    Ok(text)
}

fn read(text: &[u8], column: usize, values: &mut Values) -> Result<()> {
    // The `csv` crate forgives any quote, and one that is left open would swallow the rest of the list.
    static WELL_QUOTED: LazyLock<Regex> = LazyLock::new(|| {
        let cell = r#"(?:"(?:[^"]|"")*"|[^",]*)"#;
        Regex::new(&format!(r"(?-u)\A(?:\xef\xbb\xbf)?[\r\n]*{cell}(?:,{cell})*[\r\n]*\z")).unwrap()
    });
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text);
    let (mut row, mut start) = (csv::ByteRecord::new(), reader.position().clone());
    while reader.read_byte_record(&mut row)? {
        let raw = &text[start.byte() as usize..reader.position().byte() as usize];
        ensure!(
            !raw.contains(&b'"') || WELL_QUOTED.is_match(raw),
            "line {} has a stray quote; put the whole cell in quotes, and double those inside it",
            start.line()
        );
        values.extend(row.get(column).map(Box::from));
        start = reader.position().clone();
    }
    Ok(())
}

impl Filter for ExternalMatch {
    const NAME: &str = "ExternalMatch";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let dated = config.date_time_layout.is_some();
        for file in &config.files {
            if !["file://", "s3://", "s3n://"].iter().any(|scheme| file.starts_with(scheme)) {
                setup.mistake_in(file, "a name in Files must start with file:// or s3://");
            } else if file.contains("%s") != dated {
                setup
                    .mistake_in(file, "a name in Files needs %s if DateTimeLayout is set, and must not have it if not");
            }
            match Location::parse(file) {
                Ok(location) => setup.reads(&globset::escape(&location.to_string()).replace("%s", "*")),
                Err(error) => setup.mistake_in(file, error),
            }
        }
        if !dated && config.time_subtract.is_some_and(|offset| !offset.0.is_zero()) {
            setup.mistake("TimeSubtract", "it needs DateTimeLayout");
        }
        Ok(ExternalMatch {
            field: setup.field(&config.field_name),
            config: config.into(),
            values: SideInput::default(),
        })
    }

    fn start(&mut self, run: &Run) -> Result<()> {
        let config = self.config.clone();
        self.values = SideInput::load(run, config.refresh_every, move || config.load())?;
        Ok(())
    }

    fn begin_batch(&mut self) -> Result<()> {
        self.values.update();
        Ok(())
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        Verdict::keep_if(self.values.contains(record.get(self.field)) == self.config.keep_on_match)
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::{fault, rows};
    use super::*;

    #[test]
    fn reads_dated_and_compressed_lists() {
        let folder = tempfile::tempdir().unwrap();
        let mut packers: [Box<dyn Read>; 3] = [
            Box::new(bzip2::read::BzEncoder::new(&b"0,a\r\n\r\nshort\r\n"[..], Default::default())),
            Box::new(flate2::read::ZlibEncoder::new(&b"0,\"b,\"\"c\"\n"[..], Default::default())),
            Box::new(flate2::read::GzEncoder::new(&b"0,"[..], Default::default())),
        ];
        let mut files = Vec::new();
        for (index, packer) in packers.iter_mut().enumerate() {
            let path = format!("{}/{index}%20", folder.path().display());
            std::io::copy(packer, &mut std::fs::File::create(format!("{path}day")).unwrap()).unwrap();
            files.push(format!("file://{path}%s"));
        }
        let config =
            format!("Files = {files:?}\nFieldName = 'b'\nCSVColumn = 1\nKeepOnMatch = true\nDateTimeLayout = 'day'");
        let input = ["a", "b,\"c", "", "short", " a"].map(|value| ["1", value]);
        assert_eq!(rows("ExternalMatch", &config, &input), input[..3]);
    }

    #[test]
    fn a_stray_quote_is_an_error() {
        for text in ["a\n\"b\nc\n", "a\nb\"c\n", "a\n\"b\"c\n"] {
            let error = read(text.as_bytes(), 0, &mut Values::new()).unwrap_err();
            assert!(error.to_string().starts_with("line 2 has a stray quote"), "{text:?}");
        }
    }

    #[test]
    fn refuses_names_that_cannot_be_read() {
        for (files, message) in [("a.csv", "file://"), ("file://%s.csv", "DateTimeLayout"), ("file://absent", "absent")]
        {
            assert!(fault("ExternalMatch", &format!("FieldName = 'a'\nFiles = ['{files}']")).contains(message));
        }
    }
}
