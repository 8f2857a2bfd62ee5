//! Filters that are applied to Parquet a column at a time.

use std::fs;

use parquet::basic::{Compression, ZstdLevel};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::{REJECTS, copy, objects};
use crate::program::{Folder, Running};

/// A column's declaration, and its value in each row.
type Column = (&'static str, fn(i64) -> Option<i64>);

/// From 0 to `count`, with no order.
fn draw(row: i64, count: i64) -> i64 {
    fastrand::Rng::with_seed((row * 7919 + count) as u64).i64(0..count)
}

const WORDS: [&str; 6] = ["7", "n/a", "", "é,\"", "12.5", "tea"];
/// 2024-01-01.
const DAY: i64 = 19_723;

const COLUMNS: [Column; 11] = [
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

fn file(columns: &[Column], rows: i64, group: usize, properties: WriterPropertiesBuilder) -> Vec<u8> {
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
                ColumnWriter::DoubleColumnWriter(own) => write_as!(own, |n| n as f64 / 8.0),
                ColumnWriter::ByteArrayColumnWriter(own) => write_as!(own, |n| ByteArray::from(&*text(n))),
                _ => unreachable!(),
            }
            .unwrap();
            column.close().unwrap();
        }
        writer.close().unwrap();
    }
    file.into_inner().unwrap()
}

fn pages(rows: usize) -> WriterPropertiesBuilder {
    WriterProperties::builder().set_write_batch_size(rows).set_data_page_row_count_limit(rows)
}

fn condition(expr: &str) -> String {
    format!("[[filter]]\nname = 'Where'\nconfig.Expr = \"{expr}\"\n")
}

/// The rows that are written, each reject's line and reason, and the totals.
fn outcome(folder: &Folder, source: &str, filter: &str) -> (String, Vec<String>, String) {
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

#[test]
fn every_filter_gives_what_it_gives_on_json_lines() {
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
    let names = ["0.parquet", "1.parquet", "2.parquet", "3.parquet"];
    for (name, properties) in names.iter().zip(files) {
        folder.put(name, file(&COLUMNS, 3000, 700, properties));
    }
    folder.run(&copy("3.parquet", "in.jsonl", "")).status(0);
    let conditions = [
        "word = 'tea'",
        "word IS NULL",
        "word > 10",
        "id = 'u5004'",
        "id LIKE '%7' AND upper(word) IN ('TEA', 'N/A')",
        "n >= 1399 AND 1402 > n",
        "n BETWEEN 699.5 AND 700.5",
        "n <> 5 AND few = -3",
        "few < 0 AND word > 10",
        "word > 10 AND n < 100",
        "few > 4 AND n > few",
        "few > 100 AND word::int > 0",
        "cents <= -0.01",
        "cents > 13.99 AND word = '7'",
        "day = DATE '2024-01-03'",
        "day::timestamp < '2024-01-02 00:00:01' AND few = 1",
        "at::timestamp <= '2024-01-01 00:00:00.000350'",
        "at::date > DATE '2024-01-01' OR n = 3",
        "big > 4294966000",
        "ratio > 4.5 AND ok",
        "ok AND n > 2900",
        "tenths = 0.1",
        "tenths <= 7e-1 AND 0 >= ratio",
        "few > 2 AND few < 4",
    ];
    let others = [
        "'NotNull'\nconfig.Fields = ['few', 'word', 'ratio']",
        "'StringMatch'\nconfig = { Field = 'word', Strings = ['tea', ''] }",
        "'ClauseFilter'\nconfig.Clause = '(and (not (few 1)) (or (word tea) (word 7)) (or (few 2) (ok true)))'",
        "'TimestampRange'\nconfig = { Field = 'n', StartDatetime = '1970-01-01 00:11:40', EndDatetime = '1970-01-01 00:23:20' }",
        "'Where'\nconfig = { Expr = 'n > 3', Reject = 'too early' }",
    ];
    let others = others.map(|rest| format!("[[filter]]\nname = {rest}\n"));
    for filter in conditions.map(condition).iter().chain(&others) {
        let expected = outcome(&folder, "in.jsonl", filter);
        assert!(expected.2.contains("r:3000") && !(expected.0.is_empty() && expected.1.is_empty()), "{filter}");
        for name in names {
            assert!(outcome(&folder, name, filter) == expected, "{name}: {filter}");
        }
    }
}

#[test]
fn pages_without_a_wanted_row_are_not_read() {
    let mut content = file(&COLUMNS[..4], 3000, 1000, pages(1000));
    let reader = SerializedFileReader::new(bytes::Bytes::from(content.clone())).unwrap();
    // The first group's numbers, which its statistics rule out, and the second's words.
    for (group, column) in [(0, 0), (1, 2)] {
        let (start, length) = reader.metadata().row_group(group).column(column).byte_range();
        content[start as usize..][..length as usize].fill(0xff);
    }
    let folder = Folder::new();
    let topology = copy("in.parquet", "-", "Columns = ['n', 'word']");
    folder.put("in.parquet", content).run(&topology).status(1).says("damaged");
    let ended = folder.run(&(topology + &condition("n >= 1000 AND id = 'u7506'"))).status(0);
    assert!(ended.stdout.lines().count() == 2 && ended.stdout.contains("\n2500,"), "{}", ended.stdout);
}

/// Workers take parts of the row group at once, and its pages reach from one part into the next.
#[test]
fn a_large_row_group_keeps_its_order_through_kills() {
    const ROWS: i64 = 300_000;
    let columns = [COLUMNS[0], COLUMNS[1], COLUMNS[9]];
    let topology = copy("in.parquet", "out.csv", "") + &condition("few = 2");
    let folder = Folder::new();
    folder.put("in.parquet", file(&columns, ROWS, ROWS as usize, pages(70_000).set_compression(Compression::SNAPPY)));
    folder.put("topology.toml", format!("general.checkpoint_interval = '1ms'\n{topology}"));
    let run =
        |step: u32| Running::spawn(folder.command(&["topology.toml"]).env("PROCESSOR_CRASH_AT", step.to_string()));
    (3..).map(|step| run(step).wait()).find(|ended| ended.code.is_some()).unwrap().status(0);
    let truth = |row| columns[2].1(row).map_or("", |truth| ["false", "true"][truth as usize]);
    let rows = (0..ROWS).filter(|&row| columns[1].1(row) == Some(2)).map(|row| format!("{row},2,{}\n", truth(row)));
    assert!(folder.text("out.csv") == "n,few,ok\n".to_owned() + &rows.collect::<String>());
}

#[test]
fn damage_at_any_place_never_panics() {
    let (whole, mut random) = (file(&COLUMNS[..5], 200, 100, pages(40)), fastrand::Rng::with_seed(1));
    let (folder, topology) = (Folder::new(), copy("in.parquet", "-", "") + &condition("word <> '7' AND few > 0"));
    for _ in 0..200 {
        let mut damaged = whole.clone();
        damaged[random.usize(..whole.len())] = random.u8(..);
        let ended = folder.put("in.parquet", damaged).run(&topology);
        assert!(ended.code.is_some() && !ended.stderr.contains("panicked"), "{}", ended.stderr);
    }
}

#[cfg(feature = "aws")]
#[test]
fn a_large_object_is_fetched_only_where_it_is_needed() {
    use crate::servers::{Bucket, Fault, Proxy, Request, moto};

    // Just over the 32 MiB from which an object is read in parts, nearly all of it in `long`.
    let columns = [COLUMNS[0], ("required binary long (STRING)", |row| Some(-row - 1)), COLUMNS[1], COLUMNS[9]];
    let content = file(&columns, 3400, 200, pages(50).set_dictionary_enabled(false));
    let (proxy, bucket) = (Proxy::to(moto().port), Bucket::new());
    let folder = Folder::new().env("AWS_ENDPOINT_URL", proxy.url());
    folder.put("in.parquet", &content);
    bucket.put("in.parquet", &content);
    let asked = || -> usize {
        let length = |request: &Request| {
            let (first, last) = request.header("range").strip_prefix("bytes=")?.split_once('-')?;
            Some(last.parse::<usize>().ok()? + 1 - first.parse::<usize>().ok()?)
        };
        proxy.requests().iter().filter_map(length).sum()
    };
    let narrow = "Columns = ['n', 'ok']";
    for (config, expr, most) in
        [(narrow, "few = 2", 1 << 20), ("", "n > 3000 AND few = 2", 5 << 20), ("", "ok", 40 << 20)]
    {
        let run = |source: &str| folder.run(&(copy(source, "-", config) + &condition(expr))).status(0).stdout;
        let (before, expected) = (asked(), run("in.parquet"));
        assert!(expected.lines().count() > 10 && run(&bucket.url("in.parquet")) == expected, "{expr}");
        assert!((1..most).contains(&(asked() - before)), "{expr}: {}", asked() - before);
    }

    proxy.rule(|request| match request.header("range").starts_with("bytes=4-") {
        true => Fault::reply(403, "<Error><Code>AccessDenied</Code></Error>"),
        false => Fault::None,
    });
    for config in [narrow, ""] {
        let ended = folder.run(&copy(&bucket.url("in.parquet"), "out/all.csv", config)).status(1).says("AccessDenied");
        assert!(!ended.stderr.contains("damaged") && folder.published("out").is_empty(), "{}", ended.stderr);
    }
    bucket.put("cut.parquet", &content[..content.len() - 9]);
    folder.run(&copy(&bucket.url("cut.parquet"), "-", "")).status(1).says("cut or unfinished");
}
