//! Reading Parquet.

use std::fs::{self, File};

use parquet::data_type::{Int32Type, Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use super::{copy, list, numbered, objects, peers, writer};
use crate::program::{Folder, Running};

/// A Parquet file with the rows of this CSV.
fn parquet(csv: &str) -> Vec<u8> {
    let folder = Folder::new();
    folder.put("in.csv", csv).run(&copy("in.csv", "out.parquet", "")).status(0);
    fs::read(folder.path("out.parquet")).unwrap()
}

#[test]
fn every_type_and_nesting_that_duckdb_and_polars_write_is_read() {
    let folder = Folder::new();
    peers(&folder, "write_parquet");
    folder.run(&copy("types.parquet", "types.jsonl", "")).status(0);
    let text = folder.text("types.jsonl");
    let expected = concat!(
        r#"{"tiny":-8,"unsigned":4294967295,"huge":18446744073709551615,"single":0.1,"double":1e+300,"nan":"NaN","#,
        r#""cents":-0.05,"wide":-12345678901234567890.1234567890,"ok":true,"text":"é\"\n","blob":"a\\xFF","#,
        r#""day":"1969-12-31","time":"12:30:00.5","local":"2024-02-29T12:00:00","nanos":"1969-12-31T23:59:59.999999999","#,
        r#""utc":"2024-02-29T10:00:00.25Z","id":"00112233-4455-6677-8899-aabbccddeeff","span":"P14M3DT4.500S","#,
        r#""map":{"1":"a","2":null},"none":null}"#,
    );
    assert_eq!(text.trim_end(), expected);

    folder.run(&copy("nested/*.parquet", "out/{{.Source}}.jsonl", "")).status(0);
    let expected = objects(&folder.text("nested.jsonl"));
    assert_eq!(folder.published("out").len(), 7);
    for name in folder.published("out") {
        let found = objects(&folder.text(&name));
        assert_eq!(found.len(), expected.len(), "{name}");
        assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != expected), None, "{name}");
    }
}

#[test]
fn the_lists_and_timestamps_of_early_writers_are_read() {
    let schema =
        "message m { optional group old (LIST) { repeated int32 array; } repeated int32 bare; required int96 at; }";
    let folder = Folder::new();
    let file = File::create(folder.path("in.parquet")).unwrap();
    let mut file =
        SerializedFileWriter::new(file, parse_message_type(schema).unwrap().into(), Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    for definitions in [[2, 2, 0], [1, 1, 0]] {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int32Type>().write_batch(&[1, 2], Some(&definitions), Some(&[0, 1, 0])).unwrap();
        column.close().unwrap();
    }
    let mut column = group.next_column().unwrap().unwrap();
    let times = [vec![500_000_000, 0, 2_440_589], vec![0, 0, 5_373_484]].map(Int96::from);
    column.typed::<Int96Type>().write_batch(&times, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    file.close().unwrap();
    assert_eq!(
        objects(&folder.run(&copy("in.parquet", "-", "Format = 'jsonl'")).status(0).stdout),
        [
            json!({"old": [1, 2], "bare": [1, 2], "at": "1970-01-02T00:00:00.5Z"}),
            json!({"old": null, "bare": [], "at": "9999-12-31T00:00:00Z"}),
        ]
    );
}

#[test]
fn columns_are_bound_by_name_as_under_a_header() {
    let folder = Folder::new();
    folder.put("in/1.parquet", parquet("Top Ten,b\n1,x\n")).put("in/2.parquet", parquet("b,top_ten\ny,2\n"));
    let in_order = |config| format!("filterchain.procs = 1\n{}", copy("in", "-", config));
    assert_eq!(folder.put("in/_SUCCESS", "").run(&in_order("")).status(0).stdout, "Top Ten,b\n1,x\n2,y\n");
    folder.run(&in_order("Columns = ['top_tan']")).status(1).says("did you mean \"top_ten\"?");
    folder.put("in/3.parquet", parquet("b,c\n1,2\n")).run(&in_order("")).status(1).says("3.parquet").says("lacks");
}

#[test]
fn stdin_and_names_without_an_extension_need_the_format() {
    let (folder, rows) = (Folder::new(), numbered(10_000, 3));
    folder.put("data", parquet(&rows)).run(&copy("data", "-", "")).status(1).says("format = \"parquet\"");
    folder.put("topology.toml", format!("{}format = 'parquet'\n{}", list("-"), writer("-", "")));
    let piped = Running::spawn(folder.command(&["topology.toml"]).stdin(File::open(folder.path("data")).unwrap()));
    assert!(piped.wait().status(0).stdout == rows);
}

#[test]
fn a_cut_or_damaged_file_fails_the_run_and_is_named() {
    let whole = parquet(&numbered(2000, 3));
    let mut damaged = whole.clone();
    damaged[whole.len() / 2] ^= 0x55;
    for (content, cause) in
        [(&whole[..whole.len() - 9], "cut or unfinished"), (&damaged, "damaged"), (b"a,b\n", "not Parquet")]
    {
        let folder = Folder::new();
        folder
            .put("in.parquet", content)
            .run(&copy("in.parquet", "out/all.csv", ""))
            .status(1)
            .says("in.parquet")
            .says(cause);
        assert!(folder.published("out").is_empty());
    }
}

#[test]
fn damage_at_any_place_is_an_error_or_goes_unseen() {
    let (whole, mut random) = (parquet(&numbered(300, 3)), fastrand::Rng::with_seed(1));
    let folder = Folder::new();
    folder.put("in.parquet", &whole).run(&copy("in.parquet", "bare.parquet", "Compression = 'none'")).status(0);
    let whole = fs::read(folder.path("bare.parquet")).unwrap();
    for _ in 0..100 {
        let mut damaged = whole.clone();
        damaged[random.usize(..whole.len())] = random.u8(..);
        let ended = folder.put("in.parquet", damaged).run(&copy("in.parquet", "-", ""));
        if ended.code != Some(0) {
            ended.status(1).says("cannot read in.parquet");
        }
    }
}

#[test]
fn a_column_that_is_first_needed_late_is_read_from_the_right_row() {
    let row = |n: u32| format!("{n},{},{:040}\n", if n % 9001 == 9000 { "x" } else { "1" }, n % 7);
    let folder = Folder::new();
    folder.put("in.parquet", parquet(&format!("n,price,note\n{}", (0..30_000).map(row).collect::<String>())));
    let ended = folder.run(&copy("in.parquet", "-", "Columns = ['price:int']")).status(3).says("line 9001");
    assert_eq!(ended.stdout.lines().count(), 1 + 30_000 - 3);
    let rejects = folder.lines(".processor/rejects").concat().replace("\"\"", "'");
    for n in [9000, 18_001, 27_002] {
        assert!(rejects.contains(&format!("{{'n':'{n}','price':'x','note':'{:040}'}}", n % 7)), "{rejects}");
    }
}

#[test]
fn a_batch_that_is_killed_goes_on_at_its_row() {
    let (folder, rows) = (Folder::new(), numbered(60_000, 3));
    let topology = format!("general.checkpoint_interval = '1ms'\n{}", copy("in.parquet", "out.csv", ""));
    folder.put("in.parquet", parquet(&rows)).put("topology.toml", topology);
    let run =
        |step: u32| Running::spawn(folder.command(&["topology.toml"]).env("PROCESSOR_CRASH_AT", step.to_string()));
    (3..).map(|step| run(step).wait()).find(|ended| ended.code.is_some()).unwrap().status(0);
    assert!(folder.text("out.csv") == rows);
}

/// A field is filled in only for the rows that reach the first stage to name it.
#[test]
fn filters_and_branches_give_what_they_give_on_csv() {
    let row = |n: u32| format!("{n},{},k{};j,{},{}\n", n % 11, n % 3, "é".repeat(n as usize % 50), n % 997);
    let rows = format!("n,few,tags,note,last\n{}", (0..20_000).map(row).collect::<String>());
    let folder = Folder::new();
    folder
        .put("in.csv", rows)
        .run(&copy("in.csv", "in.parquet", "Columns = ['n:int', 'few:int', 'tags', 'note', 'last']"))
        .status(0);
    let stages = r#"
        filter = [
            { name = "Where", config.Expr = "few > 6" },
            { name = "Explode", config.Value = "string_split(tags, ';') AS tags" },
            { name = "Where", id = "some", config.Expr = "note <> 'é'" },
            { name = "Where", config.Expr = "last < 500" },
        ]
        output = [
            { name = "FileWriter", from = "some", config = { PathString = "TO/some.csv", Columns = ["last", "tags"] } },
            { name = "FileWriter", config.PathString = "TO/all.csv" },
        ]"#;
    for format in ["csv", "parquet"] {
        folder.run(&format!("{}\n{}", stages.replace("TO", format), list(&format!("in.{format}")))).status(0);
    }
    assert!(folder.lines("csv").len() > 10_000 && folder.lines("csv") == folder.lines("parquet"));
}

#[test]
fn an_edit_to_one_column_leaves_the_others_their_types() {
    let folder = Folder::new();
    folder
        .put("in.csv", "a,b,c\n1,2,\n")
        .run(&copy("in.csv", "in.parquet", "Columns = ['a:int', 'b:int', 'c:int']"))
        .status(0);
    let edit = "[[filter]]\nname = 'ClearFields'\nconfig.Fields = ['a']\n";
    let ended = folder.run(&(copy("in.parquet", "-", "Format = 'jsonl'") + edit)).status(0);
    assert_eq!(objects(&ended.stdout), [json!({"a": "", "b": 2, "c": null})]);
}

#[cfg(feature = "aws")]
#[test]
fn sources_and_lookup_tables_come_from_disk_and_from_s3() {
    use crate::servers::{Bucket, moto};
    let (folder, bucket) = (Folder::new().env("AWS_ENDPOINT_URL", moto().url()), Bucket::new());
    for (name, csv) in [("bids.parquet", "bidder,price\n1,10\n2,20\n"), ("users.parquet", "id,name\n2,Bo\n")] {
        let content = parquet(csv);
        folder.put(name, &content);
        bucket.put(name, &content);
    }
    for place in [String::new(), bucket.url("")] {
        let lookup = format!(
            "[[filter]]\nname = 'Lookup'\nconfig = {{ File = '{place}users.parquet', On = ['bidder = id'], Add = ['name'] }}\n"
        );
        let ended = folder.run(&(copy(&format!("{place}bids.parquet"), "-", "") + &lookup)).status(0);
        assert_eq!(ended.stdout, "bidder,price,name\n1,10,\n2,20,Bo\n");
    }
}
