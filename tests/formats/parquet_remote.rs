//! Parquet on S3, which is fetched in parts.

use super::copy;
use super::parquet_files::{COLUMNS, Column, condition, file, pages};
use crate::program::Folder;
use crate::servers::{Bucket, Fault, Proxy, Request, moto};

/// Just over the 32 MiB from which an object is read in parts, nearly all of it in `long`.
fn large(group: usize) -> Vec<u8> {
    let long: Column = ("required binary long (STRING)", |row| Some(-row - 1));
    file(&[COLUMNS[0], long, COLUMNS[1], COLUMNS[9]], 3400, group, pages(50).set_dictionary_enabled(false))
}

#[test]
fn a_large_object_is_fetched_only_where_it_is_needed() {
    let content = large(200);
    let (proxy, bucket) = (Proxy::to(moto().port), Bucket::new());
    let folder = Folder::new().env("AWS_ENDPOINT_URL", proxy.url());
    folder.put("in.parquet", &content);
    bucket.put("in.parquet", &content);
    let asked = || -> usize {
        let length = |request: &Request| {
            let (first, last) = request.header("range").strip_prefix("bytes=")?.split_once('-')?;
            Some(last.parse::<usize>().ok()? + 1 - first.parse::<usize>().ok()?)
        };
        proxy.requests().iter().filter_map(length).sum()
    };
    let narrow = "Columns = ['n', 'ok']";
    for (config, expr, most) in
        [(narrow, "few = 2", 1 << 20), ("", "n > 3000 AND few = 2", 5 << 20), ("", "ok", 40 << 20)]
    {
        let run = |source: &str| folder.run(&(copy(source, "-", config) + &condition(expr))).status(0).stdout;
        let (before, expected) = (asked(), run("in.parquet"));
        assert!(expected.lines().count() > 10 && run(&bucket.url("in.parquet")) == expected, "{expr}");
        assert!((1..most).contains(&(asked() - before)), "{expr}: {}", asked() - before);
    }

    proxy.rule(|request| match request.header("range").starts_with("bytes=4-") {
        true => Fault::reply(403, "<Error><Code>AccessDenied</Code></Error>"),
        false => Fault::None,
    });
    for config in [narrow, ""] {
        let ended = folder.run(&copy(&bucket.url("in.parquet"), "out/all.csv", config)).status(1).says("AccessDenied");
        assert!(!ended.stderr.contains("damaged") && folder.published("out").is_empty(), "{}", ended.stderr);
    }
    bucket.put("cut.parquet", &content[..content.len() - 9]);
    folder.run(&copy(&bucket.url("cut.parquet"), "-", "")).status(1).says("cut or unfinished");
}

/// Each is opened while those before it are read. The row group of the second does not stay in memory.
#[test]
fn several_large_objects_are_each_read_once_and_in_order() {
    let (proxy, bucket) = (Proxy::to(moto().port), Bucket::new());
    let folder = Folder::new().env("AWS_ENDPOINT_URL", proxy.url());
    for (name, group) in [("a", 200), ("b", 3400), ("c", 900), ("d", 200)] {
        bucket.put(&format!("in/{name}.parquet"), large(group));
    }
    let trim = "[[filter]]\nname = 'Set'\nconfig.Values = [\"rtrim(long, 'x') AS long\"]\n";
    let expected: String = (0..3400).map(|row| format!("{row},{}\n", -row - 1)).collect();
    let config = "Columns = ['n', 'long']\nHeader = false";
    folder.run(&(copy(&bucket.url("in/"), "out/{{.Source}}.csv", config) + trim)).status(0);
    assert!(["a", "b", "c", "d"].iter().all(|name| folder.text(&format!("out/{name}.csv")) == expected));
    let ordered = folder.run(&(copy(&bucket.url("in/"), "-", config) + trim + "[filterchain]\nprocs = 1")).status(0);
    assert!(ordered.stdout == expected.repeat(4));
}
