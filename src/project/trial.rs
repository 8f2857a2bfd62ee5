//! `test` and `preview`: a topology's filters, run by the real engine between stand-ins.

use std::convert::Infallible;
use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use similar::{Algorithm, ChangeTag};

use crate::config::{NoConfig, Value, suggest};
use crate::format::{CsvEncoder, CsvOptions, Values};
use crate::metrics::Stats;
use crate::record::{Syntax, normalize};
use crate::topology::{Draft, Tap, TestSection};
use crate::{Body, Commit, Feed, Input, Output, Records, Result, RunOptions, Setup, Source, Status, Summary, Topology};

/// The records that passed one point, as text.
#[derive(Clone, Default)]
pub(crate) struct Rows {
    pub titles: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Rows {
    fn take(&mut self, records: &Records, most: usize) {
        let mut values = Values::default();
        self.titles = records.columns().iter().map(|column| column.title().into()).collect();
        for record in records.iter().take(most.saturating_sub(self.rows.len())) {
            let mut row = Vec::new();
            let Ok(()) = values.each::<Infallible>(record, |_, value| {
                row.push(String::from_utf8_lossy(value).into());
                Ok(())
            });
            self.rows.push(row);
        }
    }
}

/// The columns of a reject that say what happened to which record.
const STAGE: usize = 2;
const REASON: usize = 3;

/// What a trial's run gave.
pub(crate) struct Tried {
    pub taps: Vec<(Tap, Rows)>,
    pub stats: Stats,
}

impl Tried {
    pub fn rows(&self, tap: &Tap) -> Option<&Rows> {
        self.taps.iter().find(|(own, _)| own == tap).map(|(_, rows)| rows)
    }

    /// Each reject's stage, reason and record.
    pub fn rejects(&self) -> Rows {
        let Rows { titles, rows } = self.rows(&Tap::Rejects).cloned().unwrap_or_default();
        let cut = |row: Vec<String>| row.into_iter().skip(STAGE).collect();
        Rows { titles: cut(titles), rows: rows.into_iter().map(cut).collect() }
    }
}

/// Sources with their content.
#[derive(Clone, Default)]
struct Given(Vec<(Source, Vec<u8>)>);

impl Input for Given {
    const NAME: &str = "Given";
    type Config = NoConfig;

    fn build(_: NoConfig, _: &mut Setup) -> Result<Self> {
        Ok(Given::default())
    }

    fn run(&mut self, feed: &Feed) -> Result<()> {
        let add = |(source, content)| feed.add(source, || Ok(Body::Reader(Box::new(Cursor::new(content)))));
        self.0.drain(..).try_for_each(add)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Tapped {
    tap: usize,
}

type Take = Arc<dyn Fn(usize, &Records) -> Result<()> + Send + Sync>;

struct Taker {
    tap: usize,
    take: Take,
    /// Whether the input is a real one, which must never be told that its records were delivered.
    real: bool,
}

/// Ends the reading of a real input.
const ENOUGH: &str = "the sample is complete";

impl Output for Taker {
    const NAME: &str = "Taker";
    type Config = Tapped;

    fn build(_: Tapped, _: &mut Setup) -> Result<Self> {
        bail!("it is only for trials")
    }

    fn write(&mut self, records: &mut Records) -> Result<()> {
        (self.take)(self.tap, records)
    }

    fn can_checkpoint(&self) -> bool {
        false
    }

    fn checkpoint(&mut self, _: &mut Commit) -> Result<()> {
        ensure!(!self.real, ENOUGH);
        Ok(())
    }
}

fn tap(draft: &mut Draft, filters_too: bool, real: bool, take: Take) -> Vec<Tap> {
    draft.registry().output_with(move |Tapped { tap }, _| Ok(Taker { tap, take: take.clone(), real }));
    draft.replace_outputs(Taker::NAME, filters_too)
}

fn run(topology: Topology) -> Result<Summary> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    Ok(topology.run(&RunOptions::in_folder(scratch.path())))
}

/// The outer error is a mistake in the topology, and the inner one a failure of the run.
fn try_out(mut draft: Draft, given: Given, filters_too: bool, most: usize) -> Result<Result<Tried>> {
    draft.registry().input_with(move |_, _| Ok(given.clone()));
    draft.replace_input(Given::NAME);
    let taken = Arc::new(Mutex::new(foldhash::HashMap::<usize, Rows>::default()));
    let sink = taken.clone();
    let take = move |tap, records: &Records| {
        sink.lock().entry(tap).or_default().take(records, most);
        Ok(())
    };
    let taps = tap(&mut draft, filters_too, false, Arc::new(take));
    let summary = run(draft.check()?)?;
    if !matches!(summary.status, Status::Done | Status::Rejects) {
        return Ok(Err(anyhow::Error::msg(summary.message.unwrap_or_default())));
    }
    let rows = |(tap, index)| (tap, taken.lock().remove(&index).unwrap_or_default());
    Ok(Ok(Tried { taps: taps.into_iter().zip(0..).map(rows).collect(), stats: summary.stats }))
}

/// Runs one case. The error is a mistake in the topology, and the text says how the case fails.
pub(crate) fn test(draft: &Draft, case: &TestSection) -> Result<Option<String>> {
    let default = if case.input.trim_start().starts_with('{') { "test.jsonl" } else { "test.csv" };
    let name = case.source.as_deref().unwrap_or(default);
    let source = Source { url: Some(name.into()), version: Some(String::new()), ..Source::new(name) };
    let tried = try_out(draft.clone(), Given(vec![(source, case.input.clone().into())]), false, usize::MAX)?;
    Ok(tried.and_then(|tried| compare(case, &tried)).err().map(|failure| format!("{failure:#}")))
}

fn compare(case: &TestSection, tried: &Tried) -> Result<()> {
    let number = case.output.map_or(1, usize::from);
    let got = tried.rows(&Tap::Output(number - 1)).with_context(|| format!("there is no output {number}"))?;
    let mut faults = Vec::new();
    if let Some(expect) = &case.expect {
        let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(expect.as_bytes());
        let expected = reader.into_records().map(|row| Ok(row?.iter().map(String::from).collect()));
        let mut expected: Vec<Vec<String>> = expected.collect::<Result<_>>().context("expect is not CSV")?;
        let titles = if expected.is_empty() { got.titles.clone() } else { expected.remove(0) };
        let column = |title: &String| {
            let exact = got.titles.iter().position(|own| own == title);
            let found = exact.or_else(|| got.titles.iter().position(|own| normalize(own) == normalize(title)));
            found.with_context(|| format!("the output has no column {title:?}; {}", suggest(title, &got.titles)))
        };
        let columns: Vec<usize> = titles.iter().filter(|_| !got.rows.is_empty()).map(column).collect::<Result<_>>()?;
        let chosen = |row: &Vec<String>| columns.iter().map(|&at| row.get(at).cloned().unwrap_or_default()).collect();
        let rows: Vec<Vec<String>> = got.rows.iter().map(chosen).collect();
        if rows != expected {
            faults.push(difference(&titles, &expected, &rows));
        }
    }
    let rejects = tried.rows(&Tap::Rejects).map_or(&[][..], |rejects| &rejects.rows);
    let fit = |(reject, part): (&Vec<String>, &String)| reject[REASON].contains(part);
    if rejects.len() != case.rejects.len() || !rejects.iter().zip(&case.rejects).all(fit) {
        let lines =
            rejects.iter().map(|reject| format!("\n  line {}: {}: {}", reject[1], reject[STAGE], reject[REASON]));
        let lines: String = lines.collect();
        faults.push(format!("expected rejects = {:?}, but there were {}{lines}", case.rejects, rejects.len()));
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

fn difference(titles: &[String], expected: &[Vec<String>], got: &[Vec<String>]) -> String {
    let line = |sign: &str, row: &[String]| {
        let mut text = Vec::new();
        let _ = CsvEncoder::new(&CsvOptions::default()).encode_values(row, &mut text);
        format!("{sign} {}", String::from_utf8_lossy(&text))
    };
    let mut text = format!("the records differ (- expected, + got):\n{}", line(" ", titles));
    let groups = similar::group_diff_ops(similar::capture_diff_slices(Algorithm::Myers, expected, got), 3);
    for (group, index) in groups.iter().zip(0..) {
        text += if index > 0 { "  …\n" } else { "" };
        for (tag, rows) in group.iter().flat_map(|operation| operation.iter_slices(expected, got)) {
            let sign = if tag == ChangeTag::Equal { " ".into() } else { tag.to_string() };
            text.extend(rows.iter().map(|row| line(&sign, row)));
        }
    }
    text.trim_end_matches('\n').into()
}

/// The first records of the real input, as sources that give them again.
#[derive(Default)]
struct Sample {
    given: Given,
    syntax: Option<Syntax>,
    count: usize,
    shown: Rows,
}

impl Sample {
    fn take(&mut self, records: &Records, headed: bool, size: usize, shown: usize) -> Result<()> {
        let syntax = records.batch.layout.syntax;
        let first = *self.syntax.get_or_insert(syntax);
        ensure!(self.count < size && std::mem::discriminant(&first) == std::mem::discriminant(&syntax), ENOUGH);
        let (mut encoder, is_csv) = (CsvEncoder::new(&CsvOptions::default()), matches!(syntax, Syntax::Csv(_)));
        let sources = &mut self.given.0;
        if sources.last().is_none_or(|(last, _)| last.number != records.source().number) {
            let mut header = Vec::new();
            if is_csv && headed {
                let titles = records.columns().iter().map(|column| column.title());
                encoder.encode_values(titles, &mut header).map_err(anyhow::Error::msg)?;
            }
            sources.push((records.source().clone(), header));
        }
        let (_, text) = sources.last_mut().expect("it has just been added");
        for record in records.iter().take(size - self.count) {
            match is_csv {
                true => encoder.encode(record, text).map_err(anyhow::Error::msg)?,
                false => text.extend([record.raw(), b"\n"].concat()),
            }
            self.count += 1;
        }
        self.shown.take(records, shown.min(size));
        ensure!(self.count < size, ENOUGH);
        Ok(())
    }
}

pub(crate) struct Preview {
    /// The first records of the sample, its size, and the totals of its reading.
    pub input: Rows,
    pub count: usize,
    pub reading: Stats,
    pub tried: Tried,
}

/// Takes `size` records from the input, or from `file`, and keeps the first `shown` after each stage.
/// The sample is read first and run by itself, so that filters which wait for the end see one.
/// The outer error is a mistake in the topology, and the inner one a failure of the run.
pub(crate) fn preview(mut draft: Draft, file: Option<&Path>, size: usize, shown: usize) -> Result<Result<Preview>> {
    if let Some(path) = file.map(Path::to_owned) {
        draft.registry().input_with(move |_, _| Ok(OneFile(path.clone())));
        draft.remove(&["input.config"]);
        draft.set("input", "name", Value::Text(OneFile::NAME.into()));
    }
    let mut whole = draft.clone();
    tap(&mut whole, false, true, Arc::new(|_, _| Ok(())));
    let whole = whole.check()?;
    ensure!(
        !whole.is_endless(),
        "{}: its input never ends, and a preview would take records that are meant for a run; \
         name a file of sample records after the topology",
        draft.name
    );
    // The filters stay out of it, but the fields that they need help to find the header.
    let binder = whole.plan()?.binder;
    let (headed, sample) = (!binder.csv.declared, Arc::new(Mutex::new(Sample::default())));
    let (mut bare, sink, binder) = (draft.clone(), sample.clone(), Mutex::new(Some(binder)));
    bare.remove(&["filter", "validation", "output"]);
    bare.set("output", "name", Value::Text(Taker::NAME.into()));
    let take =
        move |tap, records: &Records| if tap == 0 { sink.lock().take(records, headed, size, shown) } else { Ok(()) };
    tap(&mut bare, false, true, Arc::new(take));
    let reading = run(bare.check()?.adjusted(move |plan| {
        plan.graph.reject_roots.clear();
        binder.lock().take().into_iter().for_each(|binder| plan.binder = binder);
    }))?;
    if let Some(failure) = reading.message.filter(|message| !message.ends_with(ENOUGH)) {
        return Ok(Err(anyhow::Error::msg(failure)));
    }

    let Sample { given, syntax, count, shown: input } = std::mem::take(&mut *sample.lock());
    let format = match syntax {
        Some(Syntax::Csv(_)) => {
            draft.set("csv", "field_separator", Value::Text(",".into()));
            draft.set("csv", "quote", Value::Bool(true));
            draft.set("csv", "header", Value::Bool(headed));
            Some("csv")
        }
        Some(Syntax::Plain) => Some("lines"),
        other => other.map(|_| "jsonl"),
    };
    format.into_iter().for_each(|format| draft.set("input", "format", Value::Text(format.into())));
    Ok(try_out(draft, given, true, shown)?.map(|tried| Preview { input, count, reading: reading.stats, tried }))
}

struct OneFile(std::path::PathBuf);

impl Input for OneFile {
    const NAME: &str = "Sample";
    type Config = NoConfig;

    fn build(_: NoConfig, _: &mut Setup) -> Result<Self> {
        bail!("it is only for trials")
    }

    fn run(&mut self, feed: &Feed) -> Result<()> {
        let (name, path) = (self.0.to_string_lossy(), self.0.clone());
        let source = Source { url: Some(name.to_string()), ..Source::new(name) };
        feed.add(source, || Ok(Body::File(std::fs::File::open(path)?)))
    }
}
