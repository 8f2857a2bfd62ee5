//! List over S3.

use rustix::process::Signal;

use super::{assert_once, concatenate, copy, rows, wide_rows};
use crate::program::{Folder, eventually, gzip};
use crate::servers::{Bucket, Fault, Proxy, Request, moto};

pub fn behind_proxy() -> (Folder, Bucket, Proxy) {
    let proxy = Proxy::to(moto().port);
    (Folder::new().env("AWS_ENDPOINT_URL", proxy.url()), Bucket::new(), proxy)
}

fn files(bucket: &Bucket, key: &str) -> String {
    concatenate(&format!("Files = ['{}']", bucket.url(key)))
}

fn is_download(request: &Request) -> bool {
    request.method == "GET" && !request.target.contains("list-type")
}

#[test]
fn every_form_of_entry_is_read_in_key_order() {
    let (folder, bucket, _proxy) = behind_proxy();
    for key in ["in/z.csv", "in/d=1/a b+c%25é.log.gz", "in/a.csv", "in/.hidden.csv", "inner/x.csv"] {
        bucket.put(key, gzip(format!("0,{key}\n")));
    }
    bucket.put("in/marker/", "").put("in/empty.csv", "").put("list", bucket.url("in/z.csv").replace("s3:", "s3a:"));
    let all = ["in/a.csv", "in/d=1/a b+c%25é.log.gz", "in/z.csv"];
    for (indirect, key, expected) in [
        ("", "in/", &all[..]),
        ("", "in", &all),
        ("", all[1], &all[1..2]),
        ("", "in/*.csv", &[all[0], all[2]]),
        ("", "i*/**/[ax]*.csv", &[all[0], "inner/x.csv"]),
        ("@", "in/", &all[1..2]),
        ("@", "list", &all[2..]),
    ] {
        folder.run(&concatenate(&format!("Files = ['{indirect}{}']", bucket.url(key)))).status(0);
        assert_eq!(folder.lines("out").iter().map(|line| &line[2..]).collect::<Vec<_>>(), expected, "{key}");
    }
    folder.run(&files(&bucket, "in/*.gz")).status(1).says(&bucket.url("in/*.gz"));
    folder.run(&concatenate("Files = ['s3://absent/key']")).status(1).says("NoSuchBucket");
}

#[test]
fn a_listing_goes_on_past_an_empty_page() {
    let (folder, bucket, proxy) = behind_proxy();
    bucket.put("a", rows(0..1)).put("b", rows(1..2));
    proxy.rule(|request| {
        let page = match request.target.split_once("continuation-token=") {
            _ if !request.target.contains("list-type") => return Fault::None,
            None => "<Contents><Key>a</Key><Size>12</Size></Contents><NextContinuationToken>1</NextContinuationToken>",
            Some((_, token)) if token.starts_with('1') => "<NextContinuationToken>2</NextContinuationToken>",
            Some(_) => "<Contents><Key>b</Key><Size>12</Size></Contents>",
        };
        Fault::reply(200, format!("<ListBucketResult>{page}</ListBucketResult>"))
    });
    folder.run(&files(&bucket, "")).status(0);
    assert_eq!(folder.text("out/all.csv"), rows(0..2));
}

#[test]
fn cut_bodies_are_resumed_and_refusals_waited_out() {
    let (folder, bucket, proxy) = behind_proxy();
    let content = wide_rows(0..9000);
    bucket.put("big.csv", &content);
    let mut faults = vec![Fault::Throttle, Fault::Unavailable, Fault::HangUp, Fault::Cut(0), Fault::LoseReply];
    proxy.rule(
        move |request| if is_download(request) { faults.pop().unwrap_or(Fault::Cut(1_500_000)) } else { Fault::None },
    );
    folder.run(&files(&bucket, "big.csv")).status(0);
    assert!(folder.text("out/all.csv") == content);
    assert_eq!(proxy.count(|request| request.header("range") == "bytes=1500000-4194303"), 1);
    assert_eq!(proxy.count(|request| is_download(request) && request.header("if-match").is_empty()), 0);
}

#[test]
fn an_object_that_changes_while_it_is_read_fails_the_run() {
    for (new, message) in [(Some(rows(1000..2000)), "was replaced"), (None, "NoSuchKey")] {
        let (folder, bucket, proxy) = behind_proxy();
        bucket.put("a.csv", rows(0..1000));
        let (topology, url) = (files(&bucket, "a.csv"), bucket.url("a.csv"));
        proxy.rule(move |request| {
            match &new {
                _ if !request.header("range").starts_with("bytes=100-") => return Fault::Cut(100),
                Some(content) => _ = bucket.put("a.csv", content),
                None => bucket.delete("a.csv"),
            }
            Fault::None
        });
        folder.run(&topology).status(1).says(&url).says(message);
        assert_eq!(folder.published("out"), [""; 0]);
    }
}

#[test]
fn a_bucket_in_another_region_is_found() {
    let (folder, bucket, proxy) = behind_proxy();
    bucket.put("a.csv", rows(0..3));
    let misdirected = |request: &Request| !request.header("authorization").contains("/eu-west-3/");
    proxy.fail(99, Fault::Reply(301, vec![("x-amz-bucket-region", "eu-west-3".into())], Vec::new()), misdirected);
    folder.run(&files(&bucket, "a.csv")).status(0);
    assert_eq!((folder.text("out/all.csv"), proxy.count(misdirected)), (rows(0..3), 1));
}

#[test]
fn objects_that_outgrow_the_memory_for_reading_ahead_take_turns() {
    let (folder, bucket, _proxy) = behind_proxy();
    for n in 0..3 {
        bucket.put(&n.to_string(), wide_rows(n * 9000..(n + 1) * 9000));
    }
    folder.run(&format!("general.buffer_memory = '1MiB'\n{}", files(&bucket, ""))).status(0);
    assert!(folder.text("out/all.csv") == wide_rows(0..27_000));
}

#[test]
fn a_killed_or_stopped_batch_resumes_from_s3_to_s3() {
    for (signal, status) in [(Signal::KILL, None), (Signal::TERM, Some(143))] {
        let (folder, bucket, proxy) = behind_proxy();
        let target = Bucket::new();
        for n in 0..8 {
            bucket.put(&format!("{n}.csv.gz"), gzip(rows(n * 1000..(n + 1) * 1000)));
        }
        let topology = format!(
            "[general]\ncheckpoint_interval = '20ms'\n{}RotateInterval = '50ms'\n\
             [upload]\nname = 'S3'\nconfig = {{ Bucket = '{}', SourceBasePath = 'out', StagingPath = 'staging' }}",
            copy(&format!("Files = ['{}']", bucket.url("")), "out/{{.Rotation}}.csv.gz"),
            target.name
        );
        proxy.fail(usize::MAX, Fault::Stall, |request| request.target.contains("/7.csv.gz"));
        let run = folder.start(&topology);
        eventually("all but the last object is uploaded", || target.lines().len() == 7000);
        run.signal(signal);
        assert_eq!(run.wait().code, status);

        proxy.up();
        let finished = |request: &Request| is_download(request) && !request.target.contains("/7.csv.gz");
        let before = proxy.count(finished);
        folder.run(&topology).status(0);
        assert_once(&target.lines(), 0..8000);
        assert_eq!(proxy.count(finished), before, "it started over");
    }
}

#[test]
fn a_batch_that_fails_within_an_object_is_finished_by_the_next_run() {
    let (folder, bucket, proxy) = behind_proxy();
    let content = wide_rows(0..9000);
    bucket.put("big.csv", &content);
    let topology = format!("general.checkpoint_interval = '1ms'\n{}", files(&bucket, "big.csv"));
    let denied = Fault::reply(403, "<Error><Code>AccessDenied</Code></Error>");
    proxy.fail(usize::MAX, denied, |request| request.header("range").starts_with("bytes=8"));
    folder.run(&topology).status(1).says(&bucket.url("big.csv")).says("AccessDenied");
    assert_eq!(folder.published("out"), [""; 0]);

    proxy.up();
    folder.run(&topology).status(0);
    assert!(folder.text("out/all.csv") == content);
}
