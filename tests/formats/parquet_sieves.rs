//! Filters that drop rows of Parquet a column at a time.

use parquet::basic::Compression;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::copy;
use super::parquet_files::{COLUMNS, FORMS, condition, file, in_every_form, outcome, pages};
use crate::program::{Folder, Running};

#[test]
fn every_filter_gives_what_it_gives_on_json_lines() {
    let folder = in_every_form(&COLUMNS);
    let conditions = [
        "word = 'tea'",
        "word <> 'tea' AND n > 5",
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
        "few > 0 AND n > 5",
        "nullif(word, 'tea') <> 'x' AND n > 10.5 AND n < 2000",
        "n > 2990 AND (n % 2 = 0) AND n + few > 0",
        "n::double > 7 AND cents < 1.005",
        "n * 2 - cents > few + 2000.5 OR ratio * tenths > 9",
        "n * 4000000000000000 > 9000000000000000000 - n",
        "CASE WHEN few <> 0 THEN n % few = 1 ELSE upper(word) = 'TEA' END",
        "few > 3 OR regexp_matches(id || word, '7t')",
        "len(string_split(word, '.')) > 1 AND at::timestamp + INTERVAL 1 DAY < day::timestamp",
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
        for name in FORMS {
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
    let totals = topology.clone()
        + "[[filter]]\nname = 'Aggregate'\nconfig = { By = ['word'], Values = ['sum(cents + n) AS s'] }";
    for topology in [&topology, &totals].repeat(100) {
        let mut damaged = whole.clone();
        damaged[random.usize(..whole.len())] = random.u8(..);
        let ended = folder.put("in.parquet", damaged).run(topology);
        assert!(ended.code.is_some() && !ended.stderr.contains("panicked"), "{}", ended.stderr);
    }
}
