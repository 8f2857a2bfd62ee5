//! The whole processor, with one filter more.

use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// Hides the part of an email address that comes before the `@`.
///
/// An empty value stays empty, and any other that is not an address is a reject.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
struct Config {
    /// The field that holds the address.
    field: String,
    /// How many of its first characters stay.
    #[serde(default)]
    show: usize,
}

#[derive(Clone)]
struct MaskEmail {
    field: Field,
    show: usize,
}

impl Filter for MaskEmail {
    const NAME: &str = "MaskEmail";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        Ok(MaskEmail { field: setup.field(&config.field), show: config.show })
    }

    fn process(&mut self, record: &mut Record) -> Verdict {
        if record.get(self.field).is_empty() {
            return Verdict::Keep;
        }
        record.set_with(self.field, |old, masked| {
            let address = str::from_utf8(old.get(self.field)).ok();
            let Some((name, domain)) = address.and_then(|address| address.rsplit_once('@')) else {
                return Verdict::reject("not an email address");
            };
            let shown = name.char_indices().nth(self.show).map_or(name, |(end, _)| &name[..end]);
            for part in [shown, "***@", domain] {
                masked.extend_from_slice(part.as_bytes());
            }
            Verdict::Keep
        })
    }
}

fn main() -> std::process::ExitCode {
    let mut registry = processor::components::builtin();
    registry.filter::<MaskEmail>();
    processor::cli::run(registry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_addresses_and_rejects_the_rest() -> Result<()> {
        let mut registry = processor::Registry::default();
        registry.filter::<MaskEmail>();
        let filter = "[[filter]]\nname = 'MaskEmail'\nconfig = { Field = 'email', Show = 1 }";
        let rows = [["1", "élan@example.org"], ["2", "nobody"], ["3", ""]];
        let applied = processor::testing::apply(&registry, filter, &["id", "email"], &rows)?;
        assert_eq!(applied.rows, [["1", "é***@example.org"], ["3", ""]]);
        assert_eq!(applied.rejects, ["not an email address"]);
        Ok(())
    }
}
