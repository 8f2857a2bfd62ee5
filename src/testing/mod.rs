//! Tests for components, through the real engine.

pub mod conformance;

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::bail;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::NoConfig;
use crate::format::{CsvEncoder, CsvOptions, Values};
use crate::metrics::Stats;
use crate::{Feed, Input, Loader, Output, Records, Registry, Result, RunOptions, Setup, Source, Status};

/// What filters made of some rows.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Applied {
    /// The columns at the end of the chain, if any record got there.
    pub titles: Vec<String>,
    /// The records that got there, as text.
    pub rows: Vec<Vec<String>>,
    /// The same, byte for byte.
    pub bytes: Vec<Vec<Vec<u8>>>,
    /// The reason for each reject.
    pub rejects: Vec<String>,
    /// The run's totals.
    pub stats: Stats,
}

/// Runs rows through the `[[filter]]` sections in `filters`, with `fields` as `[fields]`. The error
/// holds the topology's mistakes, or the run's failure.
///
/// ```
/// let filters = "[[filter]]\nname = 'NotNull'\nconfig.Fields = ['city']";
/// let rows = [["1", "Oslo"], ["2", ""]];
/// let applied = processor::testing::apply(&processor::components::builtin(), filters, &["id", "city"], &rows)?;
/// assert_eq!(applied.rows, [["1", "Oslo"]]);
/// # processor::Result::<()>::Ok(())
/// ```
pub fn apply<Row, Value>(registry: &Registry, filters: &str, fields: &[&str], rows: &[Row]) -> Result<Applied>
where
    Row: AsRef<[Value]>,
    Value: AsRef<[u8]>,
{
    let (encoder, mut text) = (CsvEncoder::new(&CsvOptions::default()), Vec::new());
    for row in rows {
        encoder.encode_values(row.as_ref(), &mut text).map_err(anyhow::Error::msg)?;
    }
    let applied = Arc::new(Mutex::new(Applied::default()));
    let (mut registry, sink) = (registry.clone(), applied.clone());
    registry.input_with(move |_, _| Ok(Rows(text.clone())));
    registry.output_with(move |config: Taking, _| Ok(Capture { applied: sink.clone(), rejects: config.rejects }));
    let topology = format!(
        "{filters}\n[fields]\nnames = {}\n[input]\nname = 'Rows'\n[[output]]\nname = 'Capture'\n\
         [[output]]\nname = 'Capture'\nfrom = 'rejects'\nconfig.rejects = true",
        serde_json::to_string(fields)?.replace('$', "$$")
    );
    let state = tempfile::tempdir()?;
    let summary = Loader::new(&registry).parse("test", &topology)?.run(&RunOptions::in_folder(state.path()));
    if summary.status != Status::Done {
        bail!("{}", summary.message.unwrap_or_default());
    }
    Ok(Applied { stats: summary.stats, ..std::mem::take(&mut *applied.lock()) })
}

struct Rows(Vec<u8>);

impl Input for Rows {
    const NAME: &str = "Rows";
    type Config = NoConfig;

    fn build(_: NoConfig, _: &mut Setup) -> Result<Self> {
        Ok(Rows(Vec::new()))
    }

    fn run(&mut self, feed: &Feed) -> Result<()> {
        feed.stream(Source::new("rows"))?.send(std::mem::take(&mut self.0), Default::default())
    }
}

#[derive(Deserialize, JsonSchema)]
struct Taking {
    #[serde(default)]
    rejects: bool,
}

struct Capture {
    applied: Arc<Mutex<Applied>>,
    rejects: bool,
}

impl Output for Capture {
    const NAME: &str = "Capture";
    type Config = Taking;

    fn build(config: Taking, _: &mut Setup) -> Result<Self> {
        Ok(Capture { applied: Arc::default(), rejects: config.rejects })
    }

    fn write(&mut self, records: &mut Records) -> Result<()> {
        let (mut applied, mut values) = (self.applied.lock(), Values::default());
        for record in records.iter() {
            let mut row = Vec::new();
            let Ok(()) = values.each::<Infallible>(record, |_, value| {
                row.push(value.to_vec());
                Ok(())
            });
            let mut text: Vec<String> = row.iter().map(|value| String::from_utf8_lossy(value).into()).collect();
            if self.rejects {
                applied.rejects.push(text.swap_remove(3));
            } else {
                applied.titles = records.columns().iter().map(|column| column.title().into()).collect();
                applied.rows.push(text);
                applied.bytes.push(row);
            }
        }
        Ok(())
    }
}
