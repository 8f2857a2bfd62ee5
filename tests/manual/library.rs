//! A program that embeds the processor, with components of its own.

use std::sync::mpsc;
use std::time::Duration;

use processor::config::Variables;
use processor::metrics::Stats;
use processor::{Commit, Delivery, Emitter, Feed, Filter, Input, Journal, KeyState, KeyedFilter, Loader, MergeFilter};
use processor::{Metrics, Output, Record, RecordRef, Records, Result, Run, RunOptions, Setup, Status, Summary};
use processor::{Upload, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use super::components::registry;
use crate::program::Folder;

const TOPOLOGY: &str = r#"
fields.names = ["n"]
input = { name = "Numbers", config.Last = ${LAST} }
filter = [{ name = "Digits", id = "each" }, { name = "Count" }]
output = [
    { name = "Pairs", from = "each", fields = ["n", "digits"], config.Path = "${OUT}/numbers.txt" },
    { name = "Pairs", fields = ["n"], config.Path = "${OUT}/count.txt" },
]
upload = { name = "Shelf" }
metrics = { name = "Progress", config.Path = "${OUT}/../progress.txt" }
"#;

#[test]
fn five_kinds_of_component_make_a_run() -> Result<()> {
    let ((registry, shelf), folder) = (registry(), Folder::new());
    let (out, state_folder) = (folder.path("out").display().to_string(), folder.path("state"));

    let mut variables = Variables::default();
    variables.set("LAST", "25000").set("OUT", out);
    let topology = Loader::new(&registry).variables(variables).parse("numbers", TOPOLOGY)?;
    let summary = topology.run(&RunOptions::in_folder(state_folder));
    assert_eq!(summary.status, Status::Done, "{:?}", summary.message);
    assert_eq!(summary.stats.read, 25_000);

    let files = shelf.0.lock().unwrap();
    let numbers: String = (1..=25_000u32).map(|n| format!("n=\"{n}\" digits=\"{}\" \n", n.ilog10() + 1)).collect();
    assert!(files["numbers.txt"] == numbers, "the numbers are not all there, in order");
    assert_eq!(files["count.txt"], "n=\"25000\" \n");
    assert_eq!(folder.published("out"), [""; 0], "what is uploaded is deleted");
    assert_eq!(folder.text("progress.txt"), "25000 read, 25001 written");
    Ok(())
}

#[test]
fn a_custom_config_is_checked_as_a_built_in_one_is() {
    let text =
        TOPOLOGY.replace("Last = ${LAST}", "Lost = 5").replace("${OUT}", "out").replace("\"digits\"", "\"digit\"");
    let mistakes = Loader::new(&registry().0).parse("numbers", &text).err().unwrap().to_string();
    assert!(mistakes.contains("numbers:3: input (Numbers)") && mistakes.contains("\"Last\"?"), "{mistakes}");
    assert!(mistakes.contains("numbers:6: output 1") && mistakes.contains("\"digits\"?"), "{mistakes}");
}

/// A component of any kind that panics in the method that its config names.
#[derive(Clone, Deserialize, JsonSchema)]
struct Faulty {
    method: String,
}

impl Faulty {
    fn pass(&self, method: &str) -> Result<()> {
        assert!(method != self.method, "a fault in {method}");
        Ok(())
    }
}

/// Implements a trait with methods that do nothing but pass, and any others in full.
macro_rules! faulty {
    ($kind:ident, $name:literal: $($method:ident($($argument:ty),*)),*; $($rest:tt)*) => {
        impl $kind for Faulty {
            const NAME: &str = $name;
            type Config = Faulty;

            fn build(config: Faulty, _: &mut Setup) -> Result<Self> {
                Ok(config)
            }

            $(fn $method(&mut self $(, _: $argument)*) -> Result<()> {
                self.pass(stringify!($method))
            })*
            $($rest)*
        }
    };
}

faulty!(Input, "Faulty": run(&Feed), close(););
faulty!(Output, "Faulty": open(&Run), write(&mut Records), checkpoint(&mut Commit););
faulty!(Metrics, "Faulty": open(&Run), report(&Stats););
faulty!(Upload, "Faulty": ;
    fn send(&self, _: &Delivery) -> Result<()> {
        self.pass("send")
    }
);
faulty!(Filter, "Faulty": start(&Run), begin_batch(), end_batch(&mut Emitter), drain(&mut Emitter), finish(&mut Emitter);
    fn process(&mut self, _: &mut Record) -> Verdict {
        Verdict::keep_if(self.pass("process").is_ok())
    }
);
faulty!(KeyedFilter, "FaultyKeyed": start(&Run), on_timer(&[u8], &mut KeyState<()>, &mut Emitter), finish(&mut Emitter);
    type State = ();

    fn key(&mut self, _: RecordRef, _: &mut Vec<u8>) {
        let _ = self.pass("key");
    }

    fn process(&mut self, _: &mut Record, state: &mut KeyState<()>) -> Verdict {
        state.set_timer(0);
        Verdict::keep_if(self.pass("process").is_ok())
    }
);

impl MergeFilter for Faulty {
    fn merge(&mut self, _: &mut Self) -> Result<()> {
        self.pass("merge")
    }

    fn release(&mut self, _: i64, _: &mut Emitter) -> Result<()> {
        self.pass("release")
    }

    fn save(&mut self, _: &mut Journal) -> Result<()> {
        Ok(())
    }

    fn load(&mut self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

/// Runs a job of many batches in which one section is a component that panics.
fn run_with_fault(folder: &Folder, section: &str, name: &str, method: &str) -> Summary {
    let mut registry = registry().0;
    registry.input::<Faulty>().keyed_filter::<Faulty>().output::<Faulty>().upload::<Faulty>().metrics::<Faulty>();
    if ["merge", "release"].contains(&method) {
        registry.merge_filter::<Faulty>()
    } else {
        registry.filter::<Faulty>()
    };
    let mut sections = toml::toml! {
        fields.names = ["n"]
        input = { name = "Numbers", config.Last = 50000 }
        output = { name = "FileWriter", config.PathString = (folder.path("out/n.csv").display().to_string()) }
    };
    sections.insert(section.into(), toml::toml! { name = name config.method = method }.into());
    let topology = Loader::new(&registry).parse("faulty", &sections.to_string()).unwrap();

    let (options, (sender, ended)) = (RunOptions::in_folder(folder.path("state")), mpsc::channel());
    std::thread::spawn(move || sender.send(topology.run(&options)).is_ok());
    ended.recv_timeout(Duration::from_secs(120)).unwrap_or_else(|error| panic!("{section} {method}: {error}"))
}

#[test]
fn a_panic_fails_the_run_under_the_name_of_its_component() {
    let faults = [
        ("input", "Faulty", "run close"),
        ("filter", "Faulty", "start begin_batch process end_batch drain finish merge release"),
        ("filter", "FaultyKeyed", "start key process on_timer finish"),
        ("output", "Faulty", "open write checkpoint"),
        ("upload", "Faulty", "send"),
        ("metrics", "Faulty", "open report"),
    ];
    let mut wrong = Vec::new();
    for (section, name, methods) in faults {
        for method in methods.split(' ') {
            let folder = Folder::new();
            let Summary { status, message, .. } = run_with_fault(&folder, section, name, method);
            let message = message.unwrap_or_default();
            let parts = [section.to_owned(), format!("({name})"), format!("a fault in {method}")];
            if status != Status::Failed || !parts.iter().all(|part| message.contains(part)) {
                wrong.push(format!("{section} {name} {method}: {status:?}: {message}"));
            }
            let published = folder.lines("out").len();
            assert!([0, 50_000].contains(&published), "{section} {method} published {published} records");
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
