//! The processor, with a filter of this project's own.

use processor::{Field, Filter, Record, Registry, Result, Setup, Verdict};

/// Hides the name in an email address, but for its first letter.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "PascalCase")]
struct Config {
    /// The field that holds the address.
    field: String,
}

#[derive(Clone)]
struct MaskEmail(Field);

impl Filter for MaskEmail {
    const NAME: &str = "MaskEmail";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        Ok(MaskEmail(setup.field(&config.field)))
    }

    fn process(&mut self, record: &mut Record) -> Verdict {
        let address = str::from_utf8(record.get(self.0)).ok().and_then(|text| text.rsplit_once('@'));
        let Some((name, domain)) = address else { return Verdict::reject("it has no email address") };
        let masked = format!("{name:.1}***@{domain}");
        record.set(self.0, masked.as_bytes());
        Verdict::Keep
    }
}

fn registry() -> Registry {
    let mut registry = processor::components::builtin();
    registry.filter::<MaskEmail>();
    registry
}

fn main() -> std::process::ExitCode {
    processor::cli::run(registry())
}

#[test]
fn an_address_is_masked_and_anything_else_is_rejected() -> Result<()> {
    let filter = "[[filter]]\nname = 'MaskEmail'\nconfig.Field = 'email'";
    let applied = processor::testing::apply(&registry(), filter, &["email"], &[["éva@example.com"], ["none"]])?;
    assert_eq!(applied.rows, [["é***@example.com"]]);
    assert_eq!(applied.rejects, ["it has no email address"]);
    Ok(())
}
