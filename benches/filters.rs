//! Times each filter on the same records, with one worker.
//!
//! `cargo bench --bench filters [PART OF A NAME]` prints what each adds to a run with no filter.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use processor::{Loader, Result, RunOptions, Status};

const RECORDS: u32 = 200_000;
const RUNS: usize = 7;
const KEY: &str = "ZXhhbXBsZS1rZXktZG8tbm90LXVzZS10aGlzLW9uZSE=";

/// A filter's name, perhaps a remark, and its config.
const CASES: &[(&str, &str)] = &[
    ("Aggregate, 4 groups", "By = ['kind'], Values = ['count(*) AS n', 'sum(ts) AS out']"),
    ("Aggregate, 86,000 groups", "By = ['user'], Values = ['count(*) AS n', 'arg_max(url, ts) AS out']"),
    ("Aggregate, sliding", "Window = '1h', Slide = '5m', Time = 'time', By = ['kind'], Values = ['count(*) AS out']"),
    ("ClauseFilter, one test", "Clause = '(kind purchase)'"),
    ("ClauseFilter, four tests", "Clause = '(and (or (kind click) (kind view) (kind purchase)) (not (user u1)))'"),
    ("ClearFields", "Fields = ['user']"),
    ("Concatenate", "Fields = ['kind', 'user', 'ts'], Target = 'out', Separator = '/'"),
    ("CountAndTag", "Metric = 'seen', Field = 'kind', DefaultValue = 'none'"),
    ("Crypt, encrypt", "Algorithm = 'fernet', SrcField = 'user', DstField = 'out', AlgorithmConfig.Key = 'KEY'"),
    (
        "Crypt, decrypt",
        "Algorithm = 'fernet', SrcField = 'token', DstField = 'out', AlgorithmConfig.Key = 'KEY', Decrypt = true",
    ),
    ("Dedup", "Fields = ['user', 'kind']"),
    ("Exec, cat", "Command = ['cat'], Fields = ['user', 'out']"),
    ("ExpandJSON, paths", "Source = 'json', Fields = { 'user.id' = 'user', 'items[0].price' = 'out' }"),
    ("ExpandJSON, function", "Source = 'json', Fields = { 'sum(items[*].price)' = 'out' }"),
    ("ExpandList", "Source = 'tags', Fields = { 0 = 'kind', 2 = 'out' }"),
    ("Explode, 4 items", r#"Value = "string_split(tags, ';') AS out""#),
    ("ExternalMatch", "Files = ['file://FOLDER/list.csv'], FieldName = 'user'"),
    ("FormatTime, from unix", "SrcField = 'ts', DstField = 'out', SrcFormat = 'unix', DstFormat = 'RFC3339'"),
    ("FormatTime, to unix", "SrcField = 'time', DstField = 'out', SrcFormat = 'RFC3339', DstFormat = 'unix'"),
    ("Hash, md5", "SrcField = 'user', DstField = 'out', Function = 'md5', Encoding = 'hex'"),
    ("Hash, sha256", "SrcField = 'user', DstField = 'out', Function = 'sha256', Encoding = 'hex'"),
    ("Lookup", "File = 'FOLDER/users.csv', On = ['user'], Add = ['country']"),
    ("MetadataLastModified", "DstField = 'out'"),
    ("MetadataUrl", "DstField = 'out'"),
    ("NotNull", "Fields = ['user']"),
    ("Parse, logfmt", "Field = 'pairs', Preset = 'logfmt', Keys = ['level', 'msg']"),
    ("Parse, nginx", "Preset = 'nginx'"),
    ("Parse, pattern", r"Field = 'url', Pattern = '^https://(?P<host>[^/]+)(?P<path>[^?]*)'"),
    ("PartialClone", "Fields = ['ts', 'user']"),
    ("RegexMatch", r"Fields = ['url'], Regexs = ['/p/\d+7\?.*mail']"),
    ("ReplaceFields", "CopyFields = ['user', 'out'], ReplaceFields = ['web', 'kind']"),
    ("Set, arithmetic", "Values = ['round(ts * 1.2 + 5, 1) AS out']"),
    ("Set, date", "Values = ['time::date AS out']"),
    ("Set, hmac_sha256", r#"Values = ["hmac_sha256(lower(user), 'secret') AS out"]"#),
    ("Set, JSON path", r#"Values = ["json->>'$$.user.id' AS out"]"#),
    ("Set, strftime", r#"Values = ["strftime(ts, '%Y/%m/%d %H') AS out"]"#),
    ("Set, timestamp", "Values = ['ts::timestamp AS out']"),
    ("Set, url_param", r#"Values = ["url_param(url, 'ref') AS out"]"#),
    ("SetStringFromURL", "Field = 'out', Strings = ['archive', 'records']"),
    ("Slice", "Src = 'time', Dst = 'out', EndIdx = 10"),
    ("StringMatch", "Field = 'kind', Strings = ['click', 'purchase']"),
    ("Timestamp", "Field = 'out'"),
    ("TimestampRange", "Field = 'ts', StartDatetime = '2023-11-15 00:00:00', EndDatetime = 'now'"),
    ("URLEscape", "SrcField = 'url', DstField = 'out'"),
    ("URLParam", "SrcField = 'url', DstField = 'out', Param = 'utm_source'"),
    ("Where, LIKE", r#"Expr = "url LIKE '%mail%'""#),
    ("Where, two tests", r#"Expr = "ts > 1700000100 AND kind IN ('click', 'view')""#),
];

/// No two records have the same time, which is the worst case for the filters that read one.
fn generate(folder: &Path) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let token = fernet::Fernet::new(KEY).expect("the key is valid").encrypt(b"u123456");
    let mut file = BufWriter::new(File::create(folder.join("records"))?);
    for ts in (1_700_000_000..).take(RECORDS as usize) {
        let time = jiff::Timestamp::from_second(ts)?;
        let (user, item, price) = (random.u32(..100_000), random.u32(..90_000), random.u32(..10_000));
        let kind = ["view", "impression", "click", "purchase"][random.usize(..4)];
        let path = format!("/p/{item}?utm_source={}&ref={price}", ["search", "mail", "social"][random.usize(..3)]);
        let logged = time.strftime("%d/%b/%Y:%H:%M:%S +0000");
        let values = [
            format!("{ts}\x1e{time}\x1eu{user}\x1e{kind}\x1ehttps://shop{}.example{path}", item % 500),
            format!("{kind};{item};u{user};web\x1e{token}"),
            format!(r#"{{"kind":"{kind}","user":{{"id":"u{user}"}},"items":[{{"sku":"s{item}","price":{price}}}]}}"#),
            format!(r#"level=info user=u{user} msg="{kind} of item {item}" took={price}ms"#),
            format!(
                r#"192.0.2.{} - - [{logged}] "GET {path} HTTP/1.1" 200 {price} "-" "Mozilla/5.0 (X11)""#,
                user % 256
            ),
        ];
        writeln!(file, "{}\x1e", values.join("\x1e"))?;
    }
    let users: String = (0..100_000).step_by(10).map(|user| format!("u{user}\x1ec{}\n", user % 7)).collect();
    std::fs::write(folder.join("users.csv"), format!("user\x1ecountry\n{users}"))?;
    std::fs::write(folder.join("list.csv"), users.replace('\x1e', ","))?;
    Ok(file.flush()?)
}

/// The best time of a topology with these filters.
fn time(folder: &Path, filters: &str) -> Result<Duration> {
    let text = format!(
        r#"fields.names = ['ts', 'time', 'user', 'kind', 'url', 'tags', 'token', 'json', 'pairs', 'line', 'out']
        csv.field_separator = "\u001e"
        filterchain.procs = 1
        input = {{ name = 'List', config.Files = ['FOLDER/records'] }}
        filter = [{filters}]
        output = {{ name = 'Nop', fields = ['out'] }}"#
    );
    let text = text.replace("KEY", KEY).replace("FOLDER", &folder.to_string_lossy());
    let mut best = Duration::MAX;
    for _ in 0..RUNS {
        let topology = Loader::new(&processor::components::builtin()).parse("bench", &text)?;
        let start = Instant::now();
        let summary = topology.run(&RunOptions::in_folder(folder.join("state")));
        best = best.min(start.elapsed());
        ensure!(summary.status == Status::Done, "{filters}: {}", summary.message.unwrap_or_default());
    }
    Ok(best)
}

fn main() -> Result<()> {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let folder = tempfile::tempdir()?;
    generate(folder.path())?;
    let nanos = |time: Duration| time.as_secs_f64() * 1e9 / f64::from(RECORDS);
    let bare = nanos(time(folder.path(), "")?);
    println!("{:26} {bare:6.0} ns a record", "no filter");
    for (case, config) in CASES.iter().filter(|(case, _)| case.contains(&wanted)) {
        let name = case.split_once(',').map_or(*case, |(name, _)| name);
        let took = nanos(time(folder.path(), &format!("{{ name = '{name}', config = {{ {config} }} }}"))?);
        println!("{case:26} {:+6.0}", took - bare);
    }
    Ok(())
}
