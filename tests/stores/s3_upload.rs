//! The S3 upload.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError::Timeout;

use super::s3_input::behind_proxy;
use super::{assert_once, copy, rows, wide_rows};
use crate::program::{Folder, Running, eventually, gzip};
use crate::servers::{Bucket, Fault, Request, moto};

fn upload(bucket: &Bucket, more: &str) -> String {
    let paths = "SourceBasePath = 'out'\nStagingPath = 'staging'";
    format!("[upload]\nname = 'S3'\n[upload.config]\nBucket = '{}'\n{paths}\n{more}\n", bucket.name)
}

fn batch(input: &str, path: &str, bucket: &Bucket, more: &str) -> String {
    copy(&format!("Files = ['{input}']"), path) + &upload(bucket, more)
}

/// Starts a daemon on `in.csv`, and waits until it has read so many records.
fn daemon(folder: &Folder, bucket: &Bucket, rotation: &str, more: &str, records: usize) -> Running {
    let topology = copy("Files = ['in.csv']\nFollow = true", "out/{{.Rotation}}.csv");
    let run = folder.start(&format!("{topology}RotateInterval = '{rotation}'\n{}", upload(bucket, more)));
    eventually("the records are read", || run.stdout().contains(&format!("r:{records}")));
    run
}

fn is_put(request: &Request) -> bool {
    request.method == "PUT"
}

fn denied() -> Fault {
    Fault::reply(403, "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")
}

#[test]
fn the_ramen_topology_puts_a_file_per_country_into_the_bucket() {
    let (folder, bucket) = (Folder::new().env("AWS_ENDPOINT_URL", moto().url()), Bucket::named("myBucket"));
    let kept = ["1,Ama,\"Miso, hot\",Cup,Japan,5,2016 #1\n", "3,Bori,Kimchi,Pack,South Korea,4.5,2015 #9\n"];
    folder.put("db.csv.gz", gzip([kept[0], "2,Cho,Plain,Bowl,Peru,1,\n", kept[1]].concat()));
    let topology = r#"
        [fields]
        names = ["review_num", "brand", "variety", "style", "country", "stars", "top_ten"]
        [input]
        name = "List"
            [input.config]
            Files = ["/tmp/db.csv.gz"]
        [[filter]]
        name = "NotNull"
            [filter.config]
            Fields = ["top_ten"]
        [output]
        name = "FileWriter"
        procs = 1
        fields = ["country"]
            [output.config]
            PathString = "/tmp/out/{{.Field0}}/ramens.csv.gz"
        [upload]
        name = "S3"
            [upload.config]
            Region = "us-east-1"
            Bucket = "myBucket"
            Prefix = "ramens/"
            StagingPath = "/tmp/staging/"
            SourceBasePath = "/tmp/out/"
            Interval = "60s"
            ExitOnError = true
    "#;
    folder.run(&topology.replace("/tmp/", folder.path("").to_str().unwrap())).status(0);
    assert_eq!(bucket.keys(), ["ramens/Japan/ramens.csv.gz", "ramens/South Korea/ramens.csv.gz"]);
    assert_eq!(bucket.keys().iter().map(|key| bucket.text(key)).collect::<Vec<_>>(), kept);
    assert_eq!([folder.published("out"), folder.published("staging")].concat(), [""; 0]);
}

#[test]
fn files_are_sent_from_anywhere_and_replaced_by_the_next_batch() {
    let (folder, bucket) = (Folder::new(), Bucket::new());
    // Where there is a /dev/shm, it is another file system.
    let staging = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let more = format!("Endpoint = '{}'\nPrefix = '/a//b'", moto().url());
    let topology = batch("in.csv", "else/f.csv", &bucket, &more).replace("'staging'", &format!("{:?}", staging.path()));
    for content in ["1,a\n", "1,b\n"] {
        folder.put("in.csv", content).run(&topology).status(0);
        assert_eq!(bucket.keys(), ["a/b/else/f.csv"]);
        assert_eq!(bucket.text("a/b/else/f.csv"), content);
    }
}

#[test]
fn a_large_file_goes_in_parts_which_are_removed_if_it_fails() {
    let (folder, bucket, proxy) = behind_proxy();
    let content = wide_rows(0..18_000);
    let topology = batch("in.csv", "out/big.csv", &bucket, "Retries = 1");
    let second_part = |request: &Request| request.target.contains("partNumber=2");
    proxy.fail(99, denied(), second_part);
    folder.put("in.csv", &content).run(&topology).status(1).says("AccessDenied");
    assert_eq!([bucket.keys(), bucket.unfinished()].concat(), [""; 0]);

    proxy.fail(2, Fault::Throttle, second_part);
    folder.run(&topology).status(0);
    assert!(bucket.get("big.csv") == content.as_bytes());
    assert_eq!(bucket.unfinished(), [""; 0]);
}

#[test]
fn a_failed_upload_deletes_nothing_and_the_next_run_for_its_destination_sends_it() {
    let (folder, bucket, proxy) = behind_proxy();
    let other = Bucket::new();
    folder.put("a.csv", rows(0..3)).put("b.csv", rows(3..6));
    proxy.fail(99, denied(), is_put);
    folder
        .run(&batch("a.csv", "out/a.csv", &bucket, "Retries = 2\nExitOnError = true"))
        .status(1)
        .says(&bucket.url("a.csv"));
    assert_eq!(proxy.count(is_put), 2);
    assert_once(&folder.lines("staging"), 0..3);

    proxy.up();
    folder.run(&batch("b.csv", "out/b.csv", &other, "")).status(0).says("unsent files");
    assert_eq!(other.keys(), ["b.csv"]);

    folder.put("staging/old/baker.csv", rows(6..9));
    folder.run(&batch("b.csv", "out/b.csv", &bucket, "")).status(0);
    assert_eq!(bucket.keys(), ["a.csv", "b.csv", "old/baker.csv"]);
    assert_once(&bucket.lines(), 0..9);
    assert_eq!(folder.published("staging"), [""; 0]);
}

#[test]
fn daemons_never_replace_an_object_even_with_the_same_records() {
    let bucket = Bucket::new();
    for _ in 0..2 {
        let folder = Folder::new().env("AWS_ENDPOINT_URL", moto().url());
        daemon(folder.put("in.csv", rows(0..2)), &bucket, "1h", "", 2).stop().status(0);
    }
    assert_eq!(bucket.keys(), ["000000-1.csv", "000000.csv"]);
}

#[test]
fn a_daemon_that_loses_the_race_for_a_key_takes_another() {
    let (folder, bucket, proxy) = behind_proxy();
    bucket.put("000000.csv", rows(0..1));
    proxy.fail(1, Fault::reply(404, ""), |request| request.method == "HEAD");
    daemon(folder.put("in.csv", rows(1..3)), &bucket, "1h", "", 2).stop().status(0);
    assert_once(&bucket.lines(), 0..3);
}

#[test]
fn a_daemon_can_write_to_a_store_without_conditional_writes() {
    let (folder, bucket, proxy) = behind_proxy();
    bucket.put("000000.csv", rows(0..1));
    let refusal = Fault::reply(501, "<Error><Code>NotImplemented</Code></Error>");
    proxy.fail(usize::MAX, refusal, |request| request.header("if-none-match") == "*");
    daemon(folder.put("in.csv", rows(1..3)), &bucket, "1h", "", 2).stop().status(0);
    assert_once(&bucket.lines(), 0..3);
}

#[test]
fn a_lost_reply_does_not_store_a_file_twice() {
    for (content, last_request) in [(rows(0..2), "PUT"), (wide_rows(0..18_000), "POST")] {
        let (folder, bucket, proxy) = behind_proxy();
        let storing = move |request: &Request| request.method == last_request && request.header("if-none-match") == "*";
        proxy.fail(1, Fault::LoseReply, storing);
        let count = content.lines().count();
        let run = daemon(folder.put("in.csv", &content), &bucket, "1h", "", count);
        run.stop().status(0);
        assert_eq!((bucket.keys(), proxy.count(storing)), (vec!["000000.csv".into()], 1));
        assert_once(&bucket.lines(), 0..count);
    }
}

#[test]
fn a_store_that_is_down_fills_a_bounded_backlog_which_drains_when_it_returns() {
    let (folder, bucket, proxy) = behind_proxy();
    proxy.down();
    let topology = copy("Files = ['-']", "out/{{.Rotation}}.csv") + "RotateSize = '1MB'\n";
    let more = upload(&bucket, "Interval = '100ms'\nRetries = 1");
    folder.put("t.toml", format!("general.upload_backlog = '2MB'\n{topology}{more}"));
    let mut run = Running::spawn(folder.command(&["t.toml"]).stdin(Stdio::piped()));

    let (mut pipe, (go_on, enough)) = (run.child.stdin.take().unwrap(), crossbeam_channel::bounded::<()>(0));
    let writer = std::thread::spawn(move || {
        let mut sent = 0;
        while sent < 300_000 && enough.recv_timeout(Duration::from_millis(2)) == Err(Timeout) {
            pipe.write_all(wide_rows(sent..sent + 50).as_bytes()).unwrap();
            sent += 50;
        }
        sent
    });
    eventually("the program has taken nothing for a second", || {
        assert!(!writer.is_finished(), "it took 300 MB with the store down");
        let stats = run.stdout();
        let last = stats.lines().rfind(|line| line.starts_with("Stats:")).unwrap_or_default();
        last.contains("1s[w:0 r:0]") && folder.published("staging").len() >= 2
    });
    drop(go_on);
    proxy.up();
    let sent = writer.join().unwrap();
    run.wait().status(0);
    assert_once(&bucket.lines(), 0..sent);
    assert_eq!(folder.published("staging"), [""; 0]);
}

#[test]
fn a_stop_during_a_backoff_tries_once_more() {
    for is_back in [true, false] {
        let (folder, bucket, proxy) = behind_proxy();
        proxy.fail(99, Fault::Unavailable, is_put);
        let run = daemon(folder.put("in.csv", rows(0..5)), &bucket, "50ms", "Interval = '1h'\nRetries = 1", 5);
        eventually("the upload has failed", || run.stderr().contains("503"));
        if is_back {
            proxy.up();
        }
        run.stop().status(if is_back { 0 } else { 1 });
        let (sent, kept) = (bucket.lines(), folder.lines("staging"));
        assert_eq!((sent.len(), kept.len()), if is_back { (5, 0) } else { (0, 5) });
    }
}
