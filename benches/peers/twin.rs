//! The processor with a user's own `NotNull` and `Slice`, to time against the built-in ones.

use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Required {
    fields: Vec<String>,
}

#[derive(Clone)]
struct OwnNotNull(Vec<Field>);

impl Filter for OwnNotNull {
    const NAME: &str = "OwnNotNull";
    type Config = Required;

    fn build(config: Required, setup: &mut Setup) -> Result<Self> {
        Ok(OwnNotNull(setup.fields(&config.fields)))
    }

    fn process(&mut self, record: &mut Record) -> Verdict {
        if self.0.iter().any(|&field| record.get(field).is_empty()) { Verdict::Drop } else { Verdict::Keep }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
struct Prefix {
    src: String,
    dst: String,
    end_idx: usize,
}

#[derive(Clone)]
struct OwnSlice {
    from: Field,
    to: Field,
    end: usize,
}

impl Filter for OwnSlice {
    const NAME: &str = "OwnSlice";
    type Config = Prefix;

    fn build(config: Prefix, setup: &mut Setup) -> Result<Self> {
        Ok(OwnSlice { from: setup.field(&config.src), to: setup.target(&config.dst), end: config.end_idx })
    }

    fn process(&mut self, record: &mut Record) -> Verdict {
        let end = record.get(self.from).len().min(self.end);
        record.copy_part(self.from, 0..end, self.to);
        Verdict::Keep
    }
}

fn main() -> std::process::ExitCode {
    let mut registry = processor::components::builtin();
    registry.filter::<OwnNotNull>().filter::<OwnSlice>();
    processor::cli::run(registry)
}
