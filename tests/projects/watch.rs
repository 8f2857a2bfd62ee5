//! `build --watch`.

use std::fs::File;
use std::time::{Duration, SystemTime};

use super::{Project, above, project, topology};
use crate::program::{Folder, Running, eventually, gzip};

fn watch(folder: &Folder, settle: &str) -> Running {
    let watch = Running::spawn(&mut folder.command(&["build", "--watch", "--settle", settle]));
    eventually("it watches", || watch.stderr().contains("watching"));
    watch
}

#[test]
fn it_builds_what_arrives_and_outlives_failures_and_mistakes() {
    let folder = project();
    let watch = watch(&folder, "50ms");
    let arrive = |name: &str, content: &[u8]| {
        std::fs::rename(folder.put("draft", content).path("draft"), folder.path(name)).unwrap()
    };
    let built = |totals: &str| eventually(totals, || folder.totals() == totals);
    std::fs::create_dir(folder.path("in")).unwrap();
    arrive("in/a.csv", b"who,amount\nann,1\nann,5\n");
    built("ann,6");

    let packed = gzip("who,amount\nbo,2\n");
    arrive("in/b.csv.gz", &packed[..20]);
    eventually("it fails", || watch.stdout().contains("z-clean.toml: failed"));
    arrive("z-clean.toml", b"[input");
    eventually("it names the mistake", || watch.stderr().contains("not valid TOML"));
    arrive("in/b.csv.gz", &packed);
    built("ann,6 bo,2");
    arrive("z-clean.toml", topology("in/*", "clean/{{.who}}/{{.Source}}.csv", &above(2)).as_bytes());
    built("ann,5");
    let ended = watch.stop().status(0);
    assert_eq!((ended.stdout.matches("failed").count(), ended.stderr.matches("not valid TOML").count()), (1, 1));
}

#[test]
fn a_source_that_is_still_arriving_waits_and_holds_no_other_back() {
    let folder = project();
    folder.source("in/growing.csv", "bo,2").source("in/old.csv", "ann,1");
    File::open(folder.path("in/old.csv")).unwrap().set_modified(SystemTime::now() - Duration::from_secs(7200)).unwrap();
    watch(&folder, "1h").stop().status(0);
    assert_eq!(folder.totals(), "ann,1");
    folder.build(&[]).status(0).says("read 1 of 2");
}
