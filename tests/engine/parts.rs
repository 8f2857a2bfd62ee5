//! `Emitter::emit_parts`, from a filter of one's own.

use anyhow::{bail, ensure};
use processor::{Emitter, Field, Filter, Journal, MergeFilter, Record, Result, Setup, Status, Verdict};

use crate::program::Folder;

/// How many records each part has. Some have none, and some fill several batches.
const SIZES: [u32; 12] = [3, 0, 20_000, 1, 500, 9000, 8192, 0, 0, 70, 17_000, 2];

/// Emits the numbers from 0 on, with a fault in one part if asked.
#[derive(Clone)]
struct Numbers(Field, String);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Config {
    fault: String,
}

impl Filter for Numbers {
    const NAME: &str = "Numbers";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        Ok(Numbers(setup.replace_fields(&["n".to_owned()])[0], config.fault))
    }

    fn process(&mut self, _: &mut Record) -> Verdict {
        Verdict::Absorb
    }
}

impl MergeFilter for Numbers {
    fn merge(&mut self, _: &mut Self) -> Result<()> {
        Ok(())
    }

    fn release(&mut self, watermark: i64, out: &mut Emitter) -> Result<()> {
        let Numbers(field, fault) = &*self;
        let parts = (0..SIZES.len()).filter(|_| watermark == i64::MAX).map(|part| {
            ensure!(part != 4 || fault != "next", "no next part");
            Ok(part)
        });
        out.emit_parts(parts, |part, out| {
            match (part, &fault[..]) {
                (4, "error") => bail!("a bad part"),
                (4, "panic") => panic!("a worse part"),
                _ => {}
            }
            let first: u32 = SIZES[..part].iter().sum();
            let mut texts = (first..first + SIZES[part]).map(|n| format!("{n:05}"));
            if part % 2 == 0 {
                return texts
                    .try_for_each(|text| out.emit(|record| (record.set(*field, text.as_bytes()), Verdict::Keep).1));
            }
            let values: Vec<_> = (0..SIZES[part]).map(|at| 5 * at..5 * at + 5).collect();
            out.emit_rows(&[*field], texts.collect::<String>().as_bytes(), &values)
        })
    }

    fn save(&mut self, _: &mut Journal) -> Result<()> {
        Ok(())
    }

    fn load(&mut self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

fn run(procs: usize, fault: &str) -> (Folder, processor::Summary) {
    let (folder, mut registry) = (Folder::new(), processor::components::builtin());
    registry.merge_filter::<Numbers>();
    folder.put("in.csv", "a\n1\n");
    let [input, output] = ["in.csv", "out/n.csv"].map(|name| folder.path(name));
    let topology = format!(
        r#"filterchain.procs = {procs}
        input = {{ name = "List", config.Files = [{input:?}] }}
        filter = [{{ name = "Numbers", config.fault = "{fault}" }}, {{ name = "Where", config.Expr = "n % 3 > 0" }}]
        output = {{ name = "FileWriter", config.PathString = {output:?} }}"#
    );
    let topology = processor::Loader::new(&registry).parse("topology.toml", &topology).unwrap();
    let outcome = topology.run(&processor::RunOptions::in_folder(folder.path("state")));
    (folder, outcome)
}

#[test]
fn records_come_in_the_order_of_the_parts() {
    let expected: String =
        (0..SIZES.iter().sum()).filter(|n: &u32| !n.is_multiple_of(3)).map(|n| format!("{n:05}\n")).collect();
    for procs in [1, 2, 5] {
        let (folder, outcome) = run(procs, "none");
        assert_eq!(outcome.status, Status::Done);
        assert!(folder.text("out/n.csv") == format!("n\n{expected}"), "{procs}");
    }
}

#[test]
fn a_fault_in_one_part_fails_the_run_and_publishes_nothing() {
    for (fault, message) in [("next", "no next part"), ("error", "a bad part"), ("panic", "a worse part")] {
        let (folder, outcome) = run(3, fault);
        let error = outcome.message.expect(fault);
        assert!(error.contains("Numbers") && error.contains(message), "{error}");
        assert!(folder.published("out").is_empty());
    }
}
