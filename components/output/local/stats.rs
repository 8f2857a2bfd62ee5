use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use foldhash::HashMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use processor::format::CsvEncoder;
use processor::{Commit, Field, Output, Records, Result, Run, Setup};
use schemars::JsonSchema;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_128;

const PERCENTILES: [u64; 9] = [1, 5, 10, 25, 50, 75, 90, 95, 99];

/// Writes a report on the records when the run ends.
///
/// The report is CSV. It gives the distribution of the records' sizes, of their times and, for each of the
/// output's `fields`, of the number of records that share a value. Percentiles are exact. Each distinct
/// value takes about 50 bytes, and the run fails if they outgrow `[general] buffer_memory`.
///
/// ```toml
/// TimestampField = "ts"
/// CSVPath = "out/stats.csv"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field that holds each record's time, in Unix seconds.
    timestamp_field: String,
    /// The report's path. Under `--partition` it must hold `{{.Partition}}`.
    #[serde(rename = "CSVPath", default = "default_path")]
    path: String,
    /// Whether the empty value counts as one of a field's values.
    #[serde(default)]
    count_empty_fields: bool,
}

fn default_path() -> String {
    "stats.csv".into()
}

#[derive(Clone)]
pub struct Stats {
    path: PathBuf,
    time: Field,
    fields: Vec<(String, Field)>,
    count_empty: bool,
    encoder: CsvEncoder,
    tally: Arc<Mutex<Tally>>,
    run: Option<Run>,
}

#[derive(Default)]
struct Tally {
    sizes: Distribution,
    refused: u64,
    times: Distribution,
    wrong_times: u64,
    empty_times: u64,
    /// For each field, the records by value. A hash stands for the value, however long that is.
    values: Vec<HashMap<[u8; 16], u64>>,
}

impl Output for Stats {
    const NAME: &str = "Stats";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let fields = setup.output_fields().to_vec();
        let tally = Tally { values: vec![HashMap::default(); fields.len()], ..Tally::default() };
        Ok(Stats {
            path: super::path::render(setup, "CSVPath", &config.path, 1).remove(0),
            time: setup.field(&config.timestamp_field),
            fields,
            count_empty: config.count_empty_fields,
            encoder: CsvEncoder::new(setup.csv()),
            tally: Arc::new(Mutex::new(tally)),
            run: None,
        })
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.run = Some(run.clone());
        // A report that cannot be written is better known now than after the last record.
        run.create_file(&self.path)?.discard();
        Ok(())
    }

    fn fork(&self) -> Option<Self> {
        Some(self.clone())
    }

    fn write(&mut self, records: &mut Records) -> Result<()> {
        let mut line = Vec::new();
        let mut tally = self.tally.lock();
        for record in records.iter() {
            line.clear();
            if let Err(reason) = self.encoder.encode(record, &mut line) {
                tally.refused += 1;
                records.reject(record, reason);
                continue;
            }
            tally.sizes.add(line.len() as i64 - 1);
            tally.add_time(record.get(self.time));
            for (&(_, field), counts) in self.fields.iter().zip(&mut tally.values) {
                let value = record.get(field);
                if self.count_empty || !value.is_empty() {
                    *counts.entry(xxh3_128(value).to_le_bytes()).or_default() += 1;
                }
            }
        }
        let entries = tally.times.0.len() + tally.values.iter().map(HashMap::len).sum::<usize>();
        ensure!(
            entries * 50 <= self.run.as_ref().context("not open")?.buffer_memory(),
            "{entries} distinct values outgrow the memory; list fewer fields, or raise [general] buffer_memory"
        );
        Ok(())
    }

    fn checkpoint(&mut self, commit: &mut Commit) -> Result<()> {
        if commit.is_final() {
            let mut file = self.run.as_ref().context("not open")?.create_file(&self.path)?;
            file.append(&self.report()?)?;
            file.publish();
        }
        Ok(())
    }
}

impl Stats {
    fn report(&self) -> Result<Vec<u8>> {
        let Tally { sizes, refused, times, wrong_times, empty_times, values } = &*self.tally.lock();
        let mut report = Report(csv::WriterBuilder::new().flexible(true).from_writer(Vec::new()));
        let bytes = sizes.0.iter().map(|(&size, count)| size as u64 * count).sum();
        report.section(
            ["log line sizes", "distribution of log lines sizes"],
            &[("num samples (log lines)", sizes.count()), ("errors", *refused), ("total bytes", bytes)],
            ["smallest", "biggest"],
            sizes.marks().map(|size| size.to_string()),
        )?;
        let all = times.count() + wrong_times + empty_times;
        let date = |time| Timestamp::from_second(time).unwrap_or_default().strftime("%F %T +0000 UTC").to_string();
        report.section(
            ["timestamps", "distribution of timestamps"],
            &[("num timestamps (valid+invalid+empty)", all), ("num errors", *wrong_times), ("num empty", *empty_times)],
            ["first", "last"],
            times.marks().map(date),
        )?;
        for ((name, _), counts) in self.fields.iter().zip(values) {
            let mut records = Distribution::default();
            counts.values().for_each(|&count| records.add(count as i64));
            report.section(
                [name, &format!("distribution of number of log lines per distinct {name} value")],
                &[(&format!("num samples ({name})"), records.count())],
                ["smallest", "biggest"],
                records.marks().map(|count| count.to_string()),
            )?;
        }
        Ok(report.0.into_inner()?)
    }
}

impl Tally {
    fn add_time(&mut self, text: &[u8]) {
        let seconds = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
        match seconds.filter(|&seconds| Timestamp::from_second(seconds).is_ok()) {
            Some(seconds) => self.times.add(seconds),
            None if text.is_empty() => self.empty_times += 1,
            None => self.wrong_times += 1,
        }
    }
}

/// How often each number was seen.
#[derive(Default)]
struct Distribution(HashMap<i64, u64>);

impl Distribution {
    fn add(&mut self, number: i64) {
        *self.0.entry(number).or_default() += 1;
    }

    fn count(&self) -> u64 {
        self.0.values().sum()
    }

    /// The least, the percentiles by nearest rank, and the greatest. Zeros if there are no numbers.
    fn marks(&self) -> impl Iterator<Item = i64> {
        let mut ranked: Vec<(i64, u64)> = self.0.iter().map(|(&number, &count)| (number, count)).collect();
        ranked.sort_unstable();
        let mut total = 0;
        for (_, count) in &mut ranked {
            total += *count;
            *count = total;
        }
        [0].into_iter().chain(PERCENTILES).chain([100]).map(move |percent| {
            let at = ranked.partition_point(|&(_, up_to)| up_to < (total * percent).div_ceil(100));
            ranked.get(at).map_or(0, |&(number, _)| number)
        })
    }
}

/// Baker's layout, with its doubled `%`: for each section a title, a header and the figures.
struct Report(csv::Writer<Vec<u8>>);

impl Report {
    fn section(
        &mut self,
        [name, title]: [&str; 2],
        totals: &[(&str, u64)],
        [least, greatest]: [&str; 2],
        marks: impl Iterator<Item = String>,
    ) -> Result<()> {
        let percentiles =
            PERCENTILES.map(|percent| format!("{percent}{} %%ile", if percent == 1 { "st" } else { "th" }));
        let header = totals.iter().map(|&(label, _)| label).chain([least]);
        self.0.write_record(["section", name, title])?;
        self.0.write_record(header.chain(percentiles.iter().map(String::as_str)).chain([greatest]))?;
        Ok(self.0.write_record(totals.iter().map(|(_, total)| total.to_string()).chain(marks))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_those_of_the_sorted_numbers() {
        let mut random = fastrand::Rng::with_seed(7);
        for length in 1..300 {
            let mut numbers: Vec<i64> = (0..length).map(|_| random.i64(-20..20)).collect();
            let mut distribution = Distribution::default();
            numbers.iter().for_each(|&number| distribution.add(number));
            numbers.sort();
            let ranks = [1].into_iter().chain(PERCENTILES.map(|p| (length * p).div_ceil(100))).chain([length]);
            assert!(distribution.marks().eq(ranks.map(|rank| numbers[rank as usize - 1])));
        }
        assert!(Distribution::default().marks().eq([0; 11]));
    }
}
