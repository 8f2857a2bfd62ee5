//! The keys of `FileWriter`, and what they come to.

use std::num::NonZero;
use std::time::Duration;

use processor::Setup;
use processor::config::{Offset, Period, Size};
use schemars::JsonSchema;
use serde::Deserialize;

use super::columns::Selected;
use super::compress::Codec;
use super::path::PathTemplate;

/// The most that the rows of one row group take before they are encoded.
const ROW_GROUP: usize = 32 << 20;

/// Writes CSV, JSON lines or Parquet files: partitioned by any fields, compressed and rotated.
///
/// A file has a hidden name until it is complete and synced. A series of files starts at its first
/// record, so there are no empty files. A path with neither `Rotation` nor a time in it does not rotate.
///
/// ```toml
/// PathString = "out/{{.country}}/part-{{.Rotation}}.csv.gz"
/// RotateSize = "128MB"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The path, or `-` for stdout. Placeholders: any field, as in `{{.country}}`; `Field0` (the first
    /// of the output's `fields`); `Year`, `Month`, `Day`, `Hour`, `Minute`, `Second` (UTC);
    /// `Rotation`; `UUID`; `Index` (of `procs`); `Source` (the input's name); `Partition`.
    #[serde(default = "default_path")]
    path_string: String,
    /// By default the extension tells (`.tsv`, `.jsonl`, `.ndjson`, `.parquet`), and otherwise it is `csv`.
    format: Option<Format>,
    /// The columns to write, in order, as in `["ts:int", "user"]`. The types are `text` (the default),
    /// `int`, `float`, `bool`, `date` and `timestamp`. A value that does not fit is a reject.
    /// By default, every column.
    columns: Option<Vec<String>>,
    /// By default the extension tells (`.gz`, `.zst`, `.zstd`), and otherwise there is none.
    /// Parquet has `zstd` by default.
    compression: Option<Compression>,
    /// 1 to 12 for gzip (1 by default), and 1 to 22 for zstd (3 by default, and 1 in Parquet).
    compression_level: Option<NonZero<u8>>,
    /// Whether each CSV file starts with a header. By default, only if the topology has no `[fields]`.
    header: Option<bool>,
    /// How long a file stays open: 60 s by default. A negative duration, or -1, means no limit.
    rotate_interval: Option<Interval>,
    /// The stored size past which a file is finished.
    rotate_size: Option<Size>,
    /// Baker's key. Empty files are never written.
    #[serde(default, rename = "DiscardEmptyFiles")]
    _discard_empty_files: bool,
    /// Baker's name for `CompressionLevel` with zstd.
    zstd_compression_level: Option<NonZero<u8>>,
    /// Baker's key. It has no effect, since each piece of under 1 MiB is compressed by itself.
    #[serde(rename = "ZstdWindowLog")]
    _zstd_window_log: Option<u8>,
}

fn default_path() -> String {
    let name = "{{.Year}}{{.Month}}{{.Day}}-{{.Hour}}{{.Minute}}{{.Second}}.{{.Index}}.log.gz";
    ["/tmp/baker/ologs/logs/{{.Year}}/{{.Month}}/{{.Day}}/baker/", name].concat()
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    Tsv,
    Jsonl,
    Parquet,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Compression {
    None,
    Gzip,
    Zstd,
}

/// `None` is "never".
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "serde_json::Value")]
#[schemars(with = "Offset", inline)]
struct Interval(Option<Duration>);

impl TryFrom<serde_json::Value> for Interval {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Interval, String> {
        if value == -1 || value == "-1" {
            return Ok(Interval(None));
        }
        let offset: Offset =
            value.as_str().ok_or("write a duration in quotes, such as \"60s\", or -1 for never")?.parse()?;
        Ok(Interval(if offset.0.is_negative() { None } else { Some(Period::try_from(offset)?.0) }))
    }
}

pub struct Settings {
    pub path: PathTemplate,
    pub stdout: bool,
    pub format: Format,
    /// Empty for whole records.
    pub columns: Vec<Selected>,
    pub separator: u8,
    pub header: bool,
    pub codec: Codec,
    pub rotate_interval: Option<Duration>,
    pub rotate_size: Option<u64>,
    /// How much text is compressed at once.
    pub piece: usize,
    /// The size at which one batch's text for one file is split, so that a rotation can fall within it.
    pub largest_part: usize,
}

impl Settings {
    pub fn new(config: Config, setup: &mut Setup) -> Settings {
        let (path, stdout) = (PathTemplate::new(&config.path_string, setup), config.path_string == "-");
        let name = config.path_string.to_lowercase();
        let (stem, by_name) = match name.rsplit_once('.') {
            Some((stem, "gz")) => (stem, Compression::Gzip),
            Some((stem, "zst" | "zstd")) => (stem, Compression::Zstd),
            _ => (&*name, Compression::None),
        };
        let format = config.format.unwrap_or(match stem.rsplit_once('.') {
            Some((_, "tsv")) => Format::Tsv,
            Some((_, "jsonl" | "ndjson" | "json")) => Format::Jsonl,
            Some((_, "parquet")) => Format::Parquet,
            _ => Format::Csv,
        });
        let parquet = format == Format::Parquet;
        if parquet && !cfg!(feature = "parquet") {
            setup.mistake("PathString", "this program was built without its parquet feature");
        } else if parquet && stdout {
            setup.mistake("PathString", "Parquet is read from its end, so it cannot go to stdout; name a file");
        } else if parquet && stem != name {
            setup.mistake("PathString", "Parquet is compressed inside; end the name in .parquet, and set Compression");
        }
        let mut level = |given: Option<NonZero<u8>>, default: u8, most: u8| {
            let level = given.map_or(default, NonZero::get);
            if level > most {
                let key = if config.compression_level.is_some() { "CompressionLevel" } else { "ZstdCompressionLevel" };
                setup.mistake(key, format!("the highest level is {most}"));
            }
            i32::from(level)
        };
        let codec = match config.compression.unwrap_or(if parquet { Compression::Zstd } else { by_name }) {
            Compression::None => Codec::None,
            Compression::Gzip => Codec::Gzip(level(config.compression_level, 1, 12)),
            Compression::Zstd => {
                let default = if parquet { 1 } else { 3 };
                Codec::Zstd(level(config.compression_level.or(config.zstd_compression_level), default, 22))
            }
        };

        if stdout {
            setup.uses_stdout();
        } else {
            path.declare(setup);
        }
        let rotates = path.changes_between_rotations();
        let rotate_size = config.rotate_size.filter(|_| rotates).map(|size| size.0);
        // A file is finished after the piece that takes it past the size, so pieces must be a fraction of that.
        let fraction =
            rotate_size.map_or(usize::MAX, |size| (size as usize / if codec == Codec::None { 16 } else { 2 }).max(1));
        Settings {
            separator: if format == Format::Tsv { b'\t' } else { setup.csv().separator.unwrap_or(b',') },
            header: matches!(format, Format::Csv | Format::Tsv)
                && config.header.unwrap_or(!setup.has_declared_fields()),
            columns: config.columns.map(|items| Selected::all(&items, setup)).unwrap_or_default(),
            rotate_interval: config
                .rotate_interval
                .map_or(Some(Duration::from_secs(60)), |interval| interval.0)
                .filter(|_| rotates),
            piece: if parquet { ROW_GROUP } else { codec.piece() }.min(fraction),
            format,
            largest_part: fraction,
            path,
            stdout,
            codec,
            rotate_size,
        }
    }
}
