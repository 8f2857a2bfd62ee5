//! The suite that every acknowledging input must pass.
//!
//! It runs the input in the real engine, in this process, between an output and an upload that fail
//! on demand.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use crossbeam_channel::Receiver;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::config::NoConfig;
use crate::{Commit, Control, Delivery, Field, Loader, Output, Records, Registry, Result, Run, RunOptions};
use crate::{Setup, Status, Summary, Upload};

/// A queue or stream, as the suite drives it.
pub trait Subject {
    /// Whether the input's position is in the state folder, not on the server. If it is not, each
    /// restart is on a new, empty disk.
    const KEEPS_ITS_OWN_POSITION: bool = false;
    /// How long records may take to come, or to come again, before they count as lost.
    const PATIENCE: Duration = Duration::from_secs(120);

    /// The `[input]` section of a topology that reads the feed from its beginning, as CSV.
    fn input(&self) -> String;

    /// Puts these records into the feed, in any number of messages. Each is a line without its end.
    fn produce(&mut self, records: &[String]);
}

/// Runs every case at once, each on a new and empty feed from `subject`. The error names each promise
/// that the input breaks. `registry` gives a registry that has the input.
pub fn check<S: Subject>(registry: impl Fn() -> Registry + Sync, subject: impl Fn() -> S + Sync) -> Result<()> {
    let cases: [fn(Trial<S>) -> Result<()>; 3] = [
        |trial| trial.stops_cleanly().context("what is delivered must be acknowledged by a stop"),
        |trial| trial.survives(Fault::Output).context("nothing may be acknowledged before a checkpoint"),
        |trial| trial.survives(Fault::Upload).context("nothing may be acknowledged before its upload"),
    ];
    let trial = || anyhow::Ok(Trial { registry: registry(), subject: subject(), disk: tempfile::tempdir()? });
    let outcomes = thread::scope(|scope| {
        let running = cases.map(|case| scope.spawn(move || case(trial()?)));
        running.map(|case| case.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let broken: Vec<_> = outcomes.into_iter().filter_map(|outcome| Some(format!("{:#}", outcome.err()?))).collect();
    ensure!(broken.is_empty(), "{}", broken.join("\n"));
    Ok(())
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Fault {
    #[default]
    None,
    /// The output takes records and keeps none.
    Output,
    Upload,
}

struct Trial<S> {
    registry: Registry,
    subject: S,
    disk: TempDir,
}

impl<S: Subject> Trial<S> {
    fn stops_cleanly(mut self) -> Result<()> {
        self.produce(0..100);
        let first = self.start(Fault::None)?;
        first.until("earlier records are delivered", |seen| covers(&seen.delivered, 0..100))?;
        self.produce(100..200);
        first.until("later records are taken", |seen| covers(&seen.taken, 100..200))?;
        let delivered = first.stop(Status::Done)?;
        ensure!(covers(&delivered, 0..200), "records were lost");

        self.produce(200..300);
        let second = self.start(Fault::None)?;
        second.until("records are delivered after a restart", |seen| covers(&seen.delivered, 200..300))?;
        ensure!(second.stop(Status::Done)?.is_disjoint(&delivered), "records were repeated after a restart");
        Ok(())
    }

    fn survives(mut self, fault: Fault) -> Result<()> {
        self.produce(0..100);
        let first = self.start(fault)?;
        first.until("the records are taken", |seen| covers(&seen.taken, 0..100))?;
        first.stop(Status::Failed)?;
        let second = self.start(Fault::None)?;
        second.until("the records come again", |seen| covers(&seen.delivered, 0..100))?;
        second.stop(Status::Done).map(drop)
    }

    fn produce(&mut self, numbers: Range<u32>) {
        self.subject.produce(&numbers.map(|number| number.to_string()).collect::<Vec<_>>());
    }

    fn start(&mut self, fault: Fault) -> Result<Running> {
        if !S::KEEPS_ITS_OWN_POSITION {
            self.disk = tempfile::tempdir()?;
        }
        let seen = Arc::new(Mutex::new(Seen { fault, ..Seen::default() }));
        let (mut registry, folder) = (self.registry.clone(), self.disk.path().join("out"));
        let (for_output, for_upload) = (seen.clone(), seen.clone());
        registry.output_with(move |_, setup| Ok(Witness::new(for_output.clone(), folder.clone(), setup)));
        registry.upload_with(move |_, _| Ok(Store(for_upload.clone())));
        let text = format!(
            "general.checkpoint_interval = '100ms'\nfields.names = ['n']\noutput.name = 'Witness'\nupload.name = 'Store'\n{}",
            self.subject.input()
        );
        let topology = Loader::new(&registry).parse("conformance", &text)?;
        let options = RunOptions::in_folder(self.disk.path().join("state"));
        let (control, (end, ended)) = (options.control.clone(), crossbeam_channel::bounded(1));
        thread::spawn(move || drop(end.send(topology.run(&options))));
        Ok(Running { seen, control, ended, patience: S::PATIENCE })
    }
}

fn covers(records: &BTreeSet<String>, mut numbers: Range<u32>) -> bool {
    numbers.all(|number| records.contains(&number.to_string()))
}

/// What one run's output and upload have got.
#[derive(Default)]
struct Seen {
    fault: Fault,
    taken: BTreeSet<String>,
    delivered: BTreeSet<String>,
}

struct Running {
    seen: Arc<Mutex<Seen>>,
    control: Control,
    ended: Receiver<Summary>,
    patience: Duration,
}

impl Running {
    fn until(&self, what: &str, condition: impl Fn(&Seen) -> bool) -> Result<()> {
        let started = Instant::now();
        while !condition(&self.seen.lock()) {
            ensure!(started.elapsed() < self.patience, "gave up waiting until {what}");
            if let Ok(summary) = self.ended.recv_timeout(Duration::from_millis(10)) {
                bail!("the run ended before {what}: {}", summary.message.unwrap_or_default());
            }
        }
        Ok(())
    }

    /// Returns what was delivered.
    fn stop(self, expected: Status) -> Result<BTreeSet<String>> {
        self.control.stop();
        let Summary { status, message, .. } =
            self.ended.recv_timeout(self.patience).context("the run does not stop")?;
        ensure!(status == expected, "the run ended as {status:?}: {}", message.unwrap_or_default());
        Ok(std::mem::take(&mut self.seen.lock().delivered))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.control.stop();
    }
}

/// Writes a file at each checkpoint.
struct Witness {
    seen: Arc<Mutex<Seen>>,
    folder: PathBuf,
    field: Field,
    run: Option<Run>,
    lines: String,
}

impl Witness {
    fn new(seen: Arc<Mutex<Seen>>, folder: PathBuf, setup: &mut Setup) -> Witness {
        setup.writes_below(&folder);
        Witness { seen, folder, field: setup.field("n"), run: None, lines: String::new() }
    }
}

impl Output for Witness {
    const NAME: &str = "Witness";
    type Config = NoConfig;

    fn build(_: NoConfig, _: &mut Setup) -> Result<Self> {
        bail!("only the suite builds it")
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.run = Some(run.clone());
        Ok(())
    }

    fn write(&mut self, records: &mut Records) -> Result<()> {
        for record in records.iter() {
            let value = String::from_utf8_lossy(record.get(self.field));
            self.lines.extend([&value, "\n"]);
            self.seen.lock().taken.insert(value.into());
        }
        Ok(())
    }

    fn can_checkpoint(&self) -> bool {
        self.seen.lock().fault != Fault::Output
    }

    fn checkpoint(&mut self, _: &mut Commit) -> Result<()> {
        ensure!(self.can_checkpoint(), "the output fails on purpose");
        if let Some(run) = self.run.as_ref().filter(|_| !self.lines.is_empty()) {
            let mut file = run.create_file(&self.folder.join(uuid::Uuid::new_v4().to_string()))?;
            file.append(std::mem::take(&mut self.lines).as_bytes())?;
            file.publish();
        }
        Ok(())
    }
}

struct Store(Arc<Mutex<Seen>>);

impl Upload for Store {
    const NAME: &str = "Store";
    type Config = NoConfig;

    fn build(_: NoConfig, _: &mut Setup) -> Result<Self> {
        bail!("only the suite builds it")
    }

    fn send(&self, delivery: &Delivery) -> Result<()> {
        let mut seen = self.0.lock();
        ensure!(seen.fault != Fault::Upload, "the upload fails on purpose");
        seen.delivered.extend(std::fs::read_to_string(&delivery.path)?.lines().map(String::from));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Feed, Input, Receipt, Source};

    /// Feeds in memory, which forget a record as soon as it is read.
    static LOGS: Mutex<Vec<Vec<String>>> = Mutex::new(Vec::new());

    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Log {
        id: usize,
    }

    impl Subject for Log {
        const PATIENCE: Duration = Duration::from_secs(3);

        fn input(&self) -> String {
            format!("input = {{ name = 'Log', config = {{ id = {} }} }}", self.id)
        }

        fn produce(&mut self, records: &[String]) {
            LOGS.lock()[self.id].extend_from_slice(records);
        }
    }

    impl Input for Log {
        const NAME: &str = "Log";
        type Config = Log;

        fn build(config: Log, setup: &mut Setup) -> Result<Self> {
            setup.endless();
            Ok(config)
        }

        fn run(&mut self, feed: &Feed) -> Result<()> {
            let mut stream = feed.stream(Source::new("log"))?;
            while feed.run().sleep(Duration::from_millis(5)) {
                let records = std::mem::take(&mut LOGS.lock()[self.id]);
                stream.send(records.join("\n").into(), Receipt::default())?;
            }
            Ok(())
        }
    }

    #[test]
    fn catches_an_input_that_acknowledges_as_it_reads() {
        let registry = || {
            let mut registry = Registry::default();
            registry.input::<Log>();
            registry
        };
        let log = || {
            let mut logs = LOGS.lock();
            logs.push(Default::default());
            Log { id: logs.len() - 1 }
        };
        let error = format!("{:#}", check(registry, log).unwrap_err());
        assert!(error.contains("before a checkpoint") && error.contains("before its upload"), "{error}");
    }
}
