//! Made-up Parquet, and what a topology makes of it.

use std::fs;

use parquet::basic::{Compression, ZstdLevel};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::{REJECTS, copy, objects};
use crate::program::Folder;

/// A column's declaration, and its value in each row.
pub type Column = (&'static str, fn(i64) -> Option<i64>);

/// From 0 to `count`, with no order.
pub fn draw(row: i64, count: i64) -> i64 {
    fastrand::Rng::with_seed((row * 7919 + count) as u64).i64(0..count)
}

const WORDS: [&str; 6] = ["7", "n/a", "", "é,\"", "12.5", "tea"];
/// 2024-01-01.
pub const DAY: i64 = 19_723;

pub const COLUMNS: [Column; 11] = [
    ("required int64 n", Some),
    ("optional int32 few", |row| Some(draw(row, 9) - 3).filter(|_| draw(row, 5) > 0)),
    ("optional binary word (STRING)", |row| Some(draw(row, 6)).filter(|_| draw(row, 11) > 0)),
    ("required binary id (STRING)", |row| Some(row * 3 + 6)),
    ("optional int64 cents (DECIMAL(12, 2))", |row| Some(row - 700).filter(|_| row % 500 > 100)),
    // As "infinity" is written, which is no time.
    ("optional int32 day (DATE)", |row| Some(if row == 2500 { i32::MAX.into() } else { DAY + row / 300 })),
    ("optional int64 at (TIMESTAMP(NANOS, true))", |row| Some(DAY * 86_400_000_000_000 + row * 500)),
    ("optional int32 big (UINT_32)", |row| Some(-row)),
    ("optional double ratio", |row| Some(draw(row, 40)).filter(|_| row % 3 > 0)),
    ("optional boolean ok", |row| Some(draw(row, 2)).filter(|_| row % 7 > 0)),
    ("required float tenths", |row| Some(if row == 900 { i64::MAX } else { draw(row, 30) - 3 })),
];

pub fn file(columns: &[Column], rows: i64, group: usize, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let schema: String = columns.iter().map(|(declared, _)| format!("{declared};")).collect();
    let schema = parse_message_type(&format!("message m {{ {schema} }}")).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), properties.build().into()).unwrap();
    let text = |at: i64| match WORDS.get(at as usize) {
        Some(&word) => word.into(),
        None if at < 0 => format!("{at:x<10000}"),
        None => format!("u{at}"),
    };
    for first in (0..rows).step_by(group) {
        let mut writer = file.next_row_group().unwrap();
        for (declared, value) in columns {
            let cells: Vec<_> = (first..rows.min(first + group as i64)).map(value).collect();
            let levels: Vec<i16> = cells.iter().map(|cell| cell.is_some().into()).collect();
            let levels = declared.starts_with("optional").then_some(&levels[..]);
            let mut column = writer.next_column().unwrap().unwrap();
            macro_rules! write_as {
                ($writer:expr, $convert:expr) => {
                    $writer.write_batch(&cells.into_iter().flatten().map($convert).collect::<Vec<_>>(), levels, None)
                };
            }
            match column.untyped() {
                ColumnWriter::BoolColumnWriter(own) => write_as!(own, |n| n == 1),
                ColumnWriter::Int32ColumnWriter(own) => write_as!(own, |n| n as i32),
                ColumnWriter::Int64ColumnWriter(own) => write_as!(own, |n| n),
                ColumnWriter::FloatColumnWriter(own) => {
                    write_as!(own, |n| if n == i64::MAX { f32::NAN } else { n as f32 / 10.0 })
                }
                ColumnWriter::DoubleColumnWriter(own) => {
                    write_as!(own, |n| if n == i64::MAX { f64::NAN } else { n as f64 / 8.0 })
                }
                ColumnWriter::ByteArrayColumnWriter(own) => write_as!(own, |n| ByteArray::from(&*text(n))),
                ColumnWriter::FixedLenByteArrayColumnWriter(own) => {
                    write_as!(own, |n| (i128::from(n) * i128::from(n).abs()).to_be_bytes().to_vec().into())
                }
                _ => unreachable!(),
            }
            .unwrap();
            column.close().unwrap();
        }
        writer.close().unwrap();
    }
    file.into_inner().unwrap()
}

pub fn pages(rows: usize) -> WriterPropertiesBuilder {
    WriterProperties::builder().set_write_batch_size(rows).set_data_page_row_count_limit(rows)
}

pub fn condition(expr: &str) -> String {
    format!("[[filter]]\nname = 'Where'\nconfig.Expr = \"{expr}\"\n")
}

/// The rows that are written, each reject's line and reason, and the totals.
pub fn outcome(folder: &Folder, source: &str, filter: &str) -> (String, Vec<String>, String) {
    let _ = fs::remove_file(folder.path("rejects.jsonl"));
    let _ = fs::remove_file(folder.path("out.jsonl"));
    let ended = folder.run(&(copy(source, "out.jsonl", "") + REJECTS + filter)).status(0);
    let read = |name| fs::read_to_string(folder.path(name)).unwrap_or_default();
    let rejects = objects(&read("rejects.jsonl"));
    let rejects = rejects.iter().map(|reject| format!("{} {} {}", reject["line"], reject["reason"], reject["record"]));
    let totals = ended.stdout.rsplit_once("total[").unwrap().1;
    let counts =
        totals.split([' ', '[', ']']).filter(|word| ["w:", "r:", "f:"].iter().any(|own| word.starts_with(own)));
    (read("out.jsonl"), rejects.collect(), counts.take(3).collect())
}

pub const FORMS: [&str; 4] = ["0.parquet", "1.parquet", "2.parquet", "3.parquet"];

/// A folder with the same 3,000 rows in each of [`FORMS`], and in `in.jsonl`.
pub fn in_every_form(columns: &[Column]) -> Folder {
    let folder = Folder::new();
    let second =
        pages(100).set_writer_version(WriterVersion::PARQUET_2_0).set_encoding(parquet::basic::Encoding::PLAIN);
    let files = [
        pages(1000).set_compression(Compression::SNAPPY),
        pages(70).set_dictionary_enabled(false).set_compression(Compression::LZ4_RAW),
        // The dictionaries fill up, and plain pages follow.
        second.set_dictionary_page_size_limit(900).set_compression(Compression::ZSTD(ZstdLevel::default())),
        pages(300).set_writer_version(WriterVersion::PARQUET_2_0).set_dictionary_enabled(false),
    ];
    for (name, properties) in FORMS.iter().zip(files) {
        folder.put(name, file(columns, 3000, 700, properties));
    }
    folder.run(&copy("3.parquet", "in.jsonl", "")).status(0);
    folder
}
