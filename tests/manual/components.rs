//! One small component of each kind, on the public API alone. `docs/extending.md` quotes them.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Context;
use processor::config::NoConfig;
use processor::metrics::Stats;
use processor::{Commit, Delivery, Emitter, Feed, Field, Filter, Input, Journal, MergeFilter, Metrics, Output};
use processor::{PendingFile, Receipt, Record, Records, Registry, Result, Run, Setup, Source, Upload, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// Counts from 1.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
struct Numbers {
    /// The last number.
    last: u64,
}

impl Input for Numbers {
    const NAME: &str = "Numbers";
    type Config = Numbers;

    fn build(config: Numbers, _: &mut Setup) -> Result<Self> {
        Ok(config)
    }

    fn run(&mut self, feed: &Feed) -> Result<()> {
        let mut stream = feed.stream(Source::new("numbers"))?;
        let mut done = feed.saved().get("done").map_or(Ok(0), |saved| saved.parse())?;
        while done < self.last && !feed.run().is_stopping() {
            let end = self.last.min(done + 1000);
            let lines: String = (done + 1..=end).map(|number| format!("{number}\n")).collect();
            stream.send(lines.into_bytes(), Receipt::default().save("done", end.to_string()))?;
            done = end;
        }
        Ok(())
    }
}

/// Adds the field `digits`: the length of `n`.
#[derive(Clone)]
struct Digits {
    n: Field,
    digits: Field,
}

impl Filter for Digits {
    const NAME: &str = "Digits";
    type Config = NoConfig;

    fn build(_: NoConfig, setup: &mut Setup) -> Result<Self> {
        Ok(Digits { n: setup.field("n"), digits: setup.add_field("digits") })
    }

    fn process(&mut self, record: &mut Record) -> Verdict {
        let _ = record.set_with(self.digits, |old, new| write!(new, "{}", old.get(self.n).len()));
        Verdict::Keep
    }
}

/// Replaces all records by one, whose `n` is their count.
#[derive(Clone)]
struct Count {
    n: Field,
    count: u64,
}

impl Filter for Count {
    const NAME: &str = "Count";
    type Config = NoConfig;

    fn build(_: NoConfig, setup: &mut Setup) -> Result<Self> {
        Ok(Count { n: setup.replace_fields(&["n"])[0], count: 0 })
    }

    fn process(&mut self, _: &mut Record) -> Verdict {
        self.count += 1;
        Verdict::Absorb
    }
}

impl MergeFilter for Count {
    fn merge(&mut self, part: &mut Self) -> Result<()> {
        self.count += std::mem::take(&mut part.count);
        Ok(())
    }

    fn release(&mut self, watermark: i64, out: &mut Emitter) -> Result<()> {
        if watermark == i64::MAX {
            out.emit(|record| {
                record.set(self.n, self.count.to_string().as_bytes());
                Verdict::Keep
            })?;
        }
        Ok(())
    }

    fn save(&mut self, journal: &mut Journal) -> Result<()> {
        journal.restart()?;
        journal.append(&self.count.to_le_bytes())
    }

    fn load(&mut self, entry: &[u8]) -> Result<()> {
        self.count = u64::from_le_bytes(entry.try_into()?);
        Ok(())
    }
}

/// Where to write.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
struct Place {
    /// The file.
    path: PathBuf,
}

/// Writes the output's `fields` as `name=value` pairs, a record to a line.
struct Pairs {
    path: PathBuf,
    fields: Vec<(String, Field)>,
    file: Option<PendingFile>,
}

impl Output for Pairs {
    const NAME: &str = "Pairs";
    type Config = Place;

    fn build(config: Place, setup: &mut Setup) -> Result<Self> {
        setup.writes_below(config.path.parent().context("Path names no file")?);
        Ok(Pairs { path: config.path, fields: setup.output_fields().into(), file: None })
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.file = Some(run.create_file(&self.path)?);
        Ok(())
    }

    fn write(&mut self, records: &mut Records) -> Result<()> {
        let mut text = Vec::new();
        for record in records.iter() {
            for (name, field) in &self.fields {
                write!(text, "{name}=\"{}\" ", record.get(*field).escape_ascii())?;
            }
            text.push(b'\n');
        }
        self.file.as_mut().context("the file is finished")?.append(&text)
    }

    fn checkpoint(&mut self, commit: &mut Commit) -> Result<()> {
        if let Some(file) = self.file.take_if(|_| commit.is_final()) {
            file.publish();
        }
        Ok(())
    }
}

/// Keeps finished files in the program's memory, by name.
#[derive(Clone, Default)]
pub struct Shelf(pub Arc<Mutex<BTreeMap<String, String>>>);

impl Upload for Shelf {
    const NAME: &str = "Shelf";
    type Config = NoConfig;

    fn build(_: NoConfig, _: &mut Setup) -> Result<Self> {
        Ok(Shelf::default())
    }

    fn send(&self, delivery: &Delivery) -> Result<()> {
        let name = delivery.path.file_name().context("the path names no file")?;
        let text = std::fs::read_to_string(&delivery.path)?;
        self.0.lock().unwrap().insert(name.display().to_string(), text);
        Ok(())
    }
}

/// Keeps a file up to date with the run's totals.
struct Progress(PathBuf);

impl Metrics for Progress {
    const NAME: &str = "Progress";
    type Config = Place;

    fn build(config: Place, _: &mut Setup) -> Result<Self> {
        Ok(Progress(config.path))
    }

    fn report(&mut self, stats: &Stats) -> Result<()> {
        Ok(std::fs::write(&self.0, format!("{} read, {} written", stats.read, stats.written()))?)
    }
}

/// The built-in components and those above, with the shelf that the upload fills.
pub fn registry() -> (Registry, Shelf) {
    let mut registry = processor::components::builtin();
    registry.input::<Numbers>().filter::<Digits>().merge_filter::<Count>().output::<Pairs>().metrics::<Progress>();
    let shelf = Shelf::default();
    let shared = shelf.clone();
    registry.upload_with(move |_, _| Ok(shared.clone()));
    (registry, shelf)
}
