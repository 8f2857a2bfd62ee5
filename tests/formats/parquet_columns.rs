//! Filters that take Parquet a column at a time.

use std::collections::BTreeMap;

use processor::{Columnar, Emitter, Field, Filter, Numbers, Record, Result, Setup, Verdict, Verdicts};
use serde_json::json;

use super::copy;
use super::parquet_files::{COLUMNS, Column, DAY, FORMS, condition, draw, file, in_every_form, outcome, pages};
use crate::program::{Folder, Running};

const MORE: [Column; 6] = [
    ("required int32 side", |row| Some(draw(row, 3))),
    ("required int64 seconds", |row| Some(DAY * 86_400 + row * 7 + draw(row, 500))),
    ("required int64 millis (TIMESTAMP(MILLIS, false))", |row| Some(draw(row, 4_000_000) - 2_000_000)),
    // The square of each, which passes 64 bits and then 27 digits.
    ("optional fixed_len_byte_array(16) wide (DECIMAL(38, 3))", |row| Some((row - 9) << (row / 56))),
    ("required int64 huge", |row| Some(if row < 2000 { row << 26 } else { i64::MAX - row })),
    ("required double odd", |row| Some(if row == 1234 { i64::MAX } else { (row - 50) << (row / 60) })),
];

/// `by` and `values` have `;` between their items.
fn aggregate(by: &str, values: &str, more: &str) -> String {
    let by: Vec<_> = by.split_terminator(';').collect();
    let values: Vec<_> = values.split(';').zip(0..).map(|(value, at)| format!("{value} AS v{at}")).collect();
    format!("[[filter]]\nname = 'Aggregate'\n[filter.config]\nBy = {}\nValues = {}\n{more}\n", json!(by), json!(values))
}

#[test]
fn aggregate_gives_what_it_gives_on_json_lines() {
    let folder = in_every_form(&[&COLUMNS[..], &MORE].concat());
    let all = "count(*);sum(n);min(n);max(huge);avg(side);count(few);sum(few);min(cents);sum(big)";
    let filters = [
        aggregate("", all, ""),
        aggregate("side", all, ""),
        aggregate("word;few;ok", all, ""),
        aggregate("id", "sum(cents)", ""),
        aggregate("side", "sum(huge);sum(n - 1500);sum(0 * n);count(word);count(1)", ""),
        aggregate("side", "sum(ratio);max(ratio);min(ratio);sum(ratio::double);avg(tenths)", ""),
        aggregate("side", "sum(odd);max(odd)", ""),
        aggregate("side", "sum(odd::double);min(-odd::double)", ""),
        aggregate("side", "sum(wide);max(wide)", ""),
        aggregate("side", "sum(word)", ""),
        aggregate("word::int AS k", "count(*)", ""),
        aggregate("nullif(upper(word), 'TEA') AS k;side + few AS j;'x' AS c", "count(*)", ""),
        aggregate("date_trunc('minute', millis) AS m;day::date AS d", "max(at::timestamp);min(millis::date)", ""),
        aggregate("side", "sum(n * cents - 0.5);sum(huge * n);max(huge + huge);sum(n // side)", ""),
        aggregate("few", "sum(n) FILTER (WHERE word = 'tea');count(*) FILTER (WHERE ok AND side > 0)", ""),
        aggregate("side", "count(DISTINCT word);count(DISTINCT id);count(DISTINCT n % 9);max(id::text)", ""),
        aggregate("few", "string_agg(DISTINCT word, '|');approx_count_distinct(id);approx_quantile(n, 0.5)", ""),
        aggregate("side", "arg_max(id, few);any_value(n)", ""),
        aggregate("n // 100 AS k;few - 2 AS j", "arg_min(n, id::text);arg_max(n, ratio::double);any_value(word)", ""),
        aggregate("n;side", "count(*)", ""),
        aggregate("n % 7 AS k;n;huge // 3 AS j", "count(*)", ""),
        aggregate("cents // 0.5 AS k;cents % 0.3 AS j;side * 0.5 AS i", "count(*)", ""),
        aggregate(
            "side",
            "sum(CASE WHEN few > 1 THEN n WHEN n > 9 OR few < 1 THEN cents END);max(coalesce(few, n))",
            "",
        ),
        aggregate("few > 1 AND n > 900 AS k;few > 1 OR n < side AS j", "sum(few * n - few);count(n // (few + 1))", ""),
        aggregate("side", "sum(n / 8 + cents::double);min(few / 3 * n);count(*) FILTER (WHERE n / 2 > few / 1)", ""),
        aggregate("side", "sum(CASE WHEN side > 0 THEN n // side END);max(n / few)", ""),
        condition("few > 0 AND n > side * 900") + &aggregate("side", "string_agg(n, ' ');any_value(id)", ""),
        aggregate("side", "count(*);sum(n)", "Window = '10m'\nTime = 'seconds'"),
        aggregate("word", "count(*)", "Window = '10m'\nSlide = '4m'\nTime = 'millis'"),
        aggregate("id", "count(*)", "Window = '1ms'\nTime = 'at'"),
        aggregate("", "count(*)", "Window = '48h'\nTime = 'day'"),
        aggregate("side", "count(*)", "Window = '1ms'\nTime = 'millis'"),
        aggregate("side", "count(*)", "Window = '1h'\nTime = 'seconds + few'"),
        aggregate("side", "count(*)", "Gap = '40s'\nTime = 'seconds'"),
        condition("few > 0 AND n > side * 900") + &aggregate("word", all, ""),
        "[[filter]]\nname = 'Set'\nconfig.Values = ['n + 1 AS n']\n".to_owned() + &aggregate("side", all, ""),
        aggregate("side", "sum(n);sum(cents)", "") + "[csv]\ndecimal = ','\n",
        aggregate("word;few;side;ratio", all, "") + "[general]\nbuffer_memory = '64KiB'\n",
    ];
    for filter in filters {
        let expected = outcome(&folder, "in.jsonl", &filter);
        assert!(expected.2.contains("r:3000") && !expected.0.is_empty(), "{filter}");
        for name in FORMS {
            assert_eq!(outcome(&folder, name, &filter), expected, "{name}: {filter}");
        }
    }
}

/// A checkpoint takes a worker's groups away in the middle of a dictionary.
#[test]
fn totals_are_right_through_checkpoints_and_kills() {
    const ROWS: i64 = 300_000;
    let (folder, columns) = (Folder::new(), [COLUMNS[0], ("required int32 key", |row| Some(draw(row, 40)))]);
    let topology = copy("in.parquet", "out.csv", "Header = false") + &aggregate("key::int AS k", "count(*);sum(n)", "");
    folder.put("in.parquet", file(&columns, ROWS, ROWS as usize, pages(70_000)));
    folder.put("topology.toml", format!("general.checkpoint_interval = '1ms'\n{topology}"));
    let run =
        |step: u32| Running::spawn(folder.command(&["topology.toml"]).env("PROCESSOR_CRASH_AT", step.to_string()));
    (3..).map(|step| run(step).wait()).find(|ended| ended.code.is_some()).unwrap().status(0);
    let mut totals = BTreeMap::<i64, (i64, i64)>::new();
    for row in 0..ROWS {
        let (count, sum) = totals.entry(draw(row, 40)).or_default();
        (*count, *sum) = (*count + 1, *sum + row);
    }
    let expected: String = totals.iter().map(|(key, (count, sum))| format!("{key},{count},{sum}\n")).collect();
    assert_eq!(folder.text("out.csv"), expected);
}

/// Keeps the thousands, and rejects whatever comes as a record.
#[derive(Clone)]
struct Thousands(Field);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoConfig {}

impl Filter for Thousands {
    const NAME: &str = "Thousands";
    type Config = NoConfig;

    fn build(_: NoConfig, setup: &mut Setup) -> Result<Self> {
        Ok(Thousands(setup.field("n")))
    }

    fn process_columns(&mut self, batch: &Columnar) -> Result<Option<Verdicts>> {
        let mut numbers = Numbers::default();
        let stored = batch.numbers(self.0, &mut numbers)?;
        let kept = (0..).zip(numbers.units).filter(|(_, n)| n % 1000 == 0).map(|(at, _)| at);
        Ok(stored.then(|| Verdicts::Keep(kept.collect())))
    }

    /// What it emits must not take the place of the stored rows.
    fn end_batch(&mut self, out: &mut Emitter) -> Result<()> {
        out.emit(|_| Verdict::Drop)
    }

    fn process(&mut self, _: &mut Record) -> Verdict {
        Verdict::reject("it came as a record")
    }
}

#[test]
fn a_filter_of_ones_own_is_offered_the_columns() {
    let (folder, mut registry) = (Folder::new(), processor::components::builtin());
    registry.filter::<Thousands>();
    folder.put("in.parquet", file(&[COLUMNS[0], COLUMNS[3]], 3000, 700, pages(100)));
    let [input, output] = ["in.parquet", "out.csv"].map(|name| folder.path(name).display().to_string());
    let topology = copy(&input, &output, "") + &condition("n > 0") + "[[filter]]\nname = 'Thousands'";
    let topology = processor::Loader::new(&registry).parse("topology.toml", &topology).unwrap();
    assert_eq!(topology.run(&processor::RunOptions::in_folder(folder.path("state"))).status, processor::Status::Done);
    assert_eq!(folder.text("out.csv"), "n,id\n1000,u3006\n2000,u6006\n");
}
