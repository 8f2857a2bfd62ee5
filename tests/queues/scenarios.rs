//! What every queue and stream must survive, through the real program.

use std::collections::BTreeSet;
use std::ops::Range;

use processor::components::builtin;
use processor::testing::conformance::{self, Subject};

use crate::program::{AWS_ENV, Folder, Running, eventually};
use crate::servers::{Bucket, Proxy, moto};

/// A topology that writes an input's records, of one field, below `out`.
pub fn topology(input: &str) -> String {
    format!(
        r#"
        general.checkpoint_interval = "100ms"
        fields.names = ["n"]
        {input}
        [output]
        name = "FileWriter"
        config = {{ PathString = "out/{{{{.UUID}}}}-{{{{.Rotation}}}}.csv", RotateInterval = "200ms" }}
        "#
    )
}

/// A process in a folder of its own.
pub struct Daemon {
    pub process: Running,
    pub folder: Folder,
}

impl Daemon {
    pub fn start(input: &str) -> Daemon {
        Daemon::start_in(Folder::new(), &topology(input))
    }

    pub fn start_in(folder: Folder, topology: &str) -> Daemon {
        Daemon { process: folder.start(topology), folder }
    }

    /// One whose rejects go below `rejects`.
    pub fn with_rejects(input: &str) -> Daemon {
        let rejects = r#"[[output]]
            name = "FileWriter"
            from = "rejects"
            config = { PathString = "rejects/{{.UUID}}-{{.Rotation}}.csv", RotateInterval = "200ms" }"#;
        Daemon::start_in(Folder::new(), &(topology(input).replace("[output]", "[[output]]") + rejects))
    }

    pub fn lines(&self) -> Vec<String> {
        self.folder.lines("out")
    }

    /// Waits until something is true, and shows the log if the process ends first.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut condition: impl FnMut(&Daemon) -> bool) {
        eventually(what, || {
            assert!(
                self.process.child.try_wait().unwrap().is_none(),
                "it ended before {what}:\n{}",
                self.process.stderr()
            );
            condition(self)
        });
    }

    /// Waits for these records.
    #[track_caller]
    pub fn receives(&mut self, range: Range<u32>) {
        self.until(&format!("records {range:?} arrive"), |daemon| covers(daemon.lines(), range.clone()));
    }

    /// Waits until its outputs have taken so many records.
    #[track_caller]
    pub fn has_written(&mut self, count: usize) {
        self.until("all is written", |daemon| daemon.process.stdout().contains(&format!("total[w:{count} ")));
    }

    /// Stops it, and returns its folder.
    pub fn stop(self) -> Folder {
        self.process.stop().status(0);
        self.folder
    }

    /// Kills it, and returns its folder.
    pub fn kill(self) -> Folder {
        self.folder
    }
}

pub fn numbers(range: Range<u32>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

pub fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort_by_key(|line| (line.len(), line.clone()));
    lines
}

fn covers(lines: Vec<String>, range: Range<u32>) -> bool {
    BTreeSet::from_iter(lines).is_superset(&numbers(range).into_iter().collect())
}

/// Runs the conformance suite. It runs the input in the test's own process, so the test named `test`
/// starts itself again with the environment that keeps the SDK away from real accounts.
pub fn conforms_on_aws<S: Subject>(test: &str, subject: impl Fn() -> S + Sync) {
    if AWS_ENV.iter().all(|(name, value)| std::env::var(name).as_deref() == Ok(value)) {
        return conformance::check(builtin, subject).unwrap();
    }
    let mut again = Folder::new().command_of(std::env::current_exe().unwrap());
    Running::spawn(again.current_dir(".").args(["--exact", test])).wait().status(0).says("1 passed");
}

/// Produces records from `next` on until each daemon has written some new ones.
pub fn until_all_have_a_share(subject: &mut impl Subject, daemons: &mut [&mut Daemon], next: &mut u32) {
    for daemon in daemons {
        let before = daemon.lines().len();
        daemon.until("it has its share", |daemon| {
            subject.produce(&numbers(*next..*next + 8));
            *next += 8;
            daemon.lines().len() > before
        });
    }
}

/// Two processes share a feed, and one is killed with records in hand. `meanwhile` runs just before.
pub fn one_of_two_is_killed<S: Subject>(subject: &mut S, meanwhile: impl FnOnce(&mut S)) {
    let mut survivor = Daemon::start(&subject.input());
    let mut victim = Daemon::start(&subject.input());
    let mut next = 0;
    until_all_have_a_share(subject, &mut [&mut survivor, &mut victim], &mut next);
    meanwhile(subject);
    subject.produce(&numbers(next..next + 500));
    let left = victim.kill();
    subject.produce(&numbers(next + 500..next + 1000));
    survivor.receives(next + 500..next + 1000);
    // What a dead process had checkpointed is acknowledged, and published by its next start.
    let republished = Daemon::start_in(left, &topology(&subject.input()));
    survivor.until("every record has arrived", |survivor| {
        covers([survivor.lines(), republished.lines()].concat(), 0..next + 1000)
    });
    survivor.stop();
}

/// While the upload fails nothing is acknowledged, and once it works everything is. `acknowledged`
/// gives the share of what was produced that the server has been told of.
pub fn the_upload_fails_and_recovers<S: Subject>(subject: &mut S, acknowledged: impl Fn(&S) -> f64) {
    let (bucket, store) = (Bucket::new(), Proxy::to(moto().port));
    store.down();
    subject.produce(&numbers(0..100));
    let mut daemon = Daemon::start(&format!("{}\n{}", subject.input(), upload(&bucket, &store)));
    let attempts = || store.count(|_| true);
    daemon.has_written(100);
    let (seconds, tried) = (daemon.process.stdout().matches("Stats:").count(), attempts());
    daemon.until("uploads have failed for a while", |daemon| {
        attempts() > tried && daemon.process.stdout().matches("Stats:").count() > seconds + 1
    });
    assert_eq!(acknowledged(subject), 0.0);
    store.up();
    daemon.until("everything is acknowledged", |_| acknowledged(subject) == 1.0);
    assert!(covers(bucket.lines(), 0..100));
    daemon.stop();
}

pub fn upload(bucket: &Bucket, store: &Proxy) -> String {
    format!(
        "[upload]\nname = 'S3'\n[upload.config]\nBucket = '{}'\nEndpoint = '{}'\n\
        SourceBasePath = 'out'\nStagingPath = 'staging'\nInterval = '200ms'\nRetries = 1",
        bucket.name,
        store.url()
    )
}
