use processor::{Output, Records, Result, Setup};
use schemars::JsonSchema;
use serde::Deserialize;

/// Counts records and discards them.
#[derive(Deserialize, JsonSchema)]
pub struct Config {}

pub struct Nop;

impl Output for Nop {
    const NAME: &str = "Nop";
    type Config = Config;

    fn build(_: Config, setup: &mut Setup) -> Result<Self> {
        setup.resumable();
        Ok(Nop)
    }

    fn fork(&self) -> Option<Self> {
        Some(Nop)
    }

    fn write(&mut self, _: &mut Records) -> Result<()> {
        Ok(())
    }
}
