use processor::{Output, Records, Result, Setup};
use schemars::JsonSchema;
use serde::Deserialize;

use super::selection::Selection;

/// Logs each record, to debug a topology.
///
/// Each is an entry at the info level, which `-q` hides, with the values of the output's `fields` (by
/// default, all) under `line`.
#[derive(Deserialize, JsonSchema)]
pub struct Config {}

pub struct OpLog(Selection);

impl Output for OpLog {
    const NAME: &str = "OpLog";
    type Config = Config;

    fn build(_: Config, setup: &mut Setup) -> Result<Self> {
        setup.resumable();
        Ok(OpLog(Selection::fields_or_all(setup)))
    }

    fn write(&mut self, records: &mut Records) -> Result<()> {
        if !tracing::event_enabled!(tracing::Level::INFO) {
            return Ok(());
        }
        let mut json = Vec::new();
        for record in records.iter() {
            json.clear();
            self.0.write_json(record, &mut json)?;
            tracing::info!(json.line = str::from_utf8(&json)?, ".");
        }
        Ok(())
    }
}
