//! CSV through the program: headers, order, and the account of every record.

use std::os::unix::fs::PermissionsExt;

use crate::program::{Folder, gzip};

const COPY: &str = r#"
    input = { name = "List", config.Files = ["in/*"] }
    output = { name = "FileWriter", config.PathString = "out/all.csv" }"#;
const CLEAN: &str = "Brand,Top Ten,Stars\n\"Oka, Jr\",,4.5\nMiso,2016 #1,5\n";

#[test]
fn a_file_as_people_save_it_reads_as_the_clean_one() {
    let utf16: Vec<u8> = [0xfeff].into_iter().chain(CLEAN.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let with = |separator: &str| CLEAN.replace(',', separator).replace(&format!("Oka{separator}"), "Oka,");
    let variants: [Vec<u8>; 14] = [
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        format!("\u{feff}{CLEAN}").into(),
        utf16,
        with(";").into(),
        with("\t").into(),
        with("|").into(),
        format!("sep=;\n{}", with(";")).into(),
        format!("Ramen ratings\nExported on Monday\n\n{CLEAN}").into(),
        format!("Ramen ratings,,\n,,\n{CLEAN},,\n\n").into(),
        CLEAN.replace('\n', "\n\n").into(),
        [gzip(&CLEAN[..30]), gzip(&CLEAN[30..])].concat(),
        [&CLEAN[..30], &CLEAN[30..]].map(|part| zstd::encode_all(part.as_bytes(), 1).unwrap()).concat(),
    ];
    for variant in variants {
        let folder = Folder::new();
        folder.put("in/a.csv", &variant).run(COPY).status(0);
        assert_eq!(folder.text("out/all.csv"), CLEAN, "{}", variant.escape_ascii());
        folder.run(&format!("fields.names = ['brand', 'top_ten', 'stars']{COPY}")).status(0).says("is a header");
        assert_eq!(folder.text("out/all.csv"), CLEAN.split_once('\n').unwrap().1, "{}", variant.escape_ascii());
    }
}

#[test]
fn later_files_are_bound_by_name_or_refused() {
    let (folder, in_order) = (Folder::new(), format!("filterchain.procs = 1{COPY}"));
    folder.put("in/a.csv", "x,y\n1,2\n").put("in/b.csv", "Y;X\n4;3\n").run(&in_order).status(0);
    assert_eq!(folder.text("out/all.csv"), "x,y\n1,2\n3,4\n");
    folder.put("in/b.csv", "y,x,z\n4,3,5\n").run(&in_order).status(1).says("in/b.csv").says("a column \"z\"");
}

#[test]
fn a_separator_that_no_header_settles_is_asked_for() {
    let topology = format!("fields.names = ['a', 'b']\nfilter = [{{ name = 'NotNull', config.Fields = ['b'] }}]{COPY}");
    Folder::new().put("in/a.csv", "1;2\n3;4\n").run(&topology).status(1).says("field_separator, as in \";\"");
}

#[test]
fn one_large_file_keeps_its_order_and_its_quoted_newlines() {
    let rows = (0..60_000).map(|n| format!("{n},\"one\n\"\"two\"\"\n{}\"\n", "x,".repeat(n % 20)));
    let text: String = std::iter::once("n,text\n".into()).chain(rows).collect();
    let folder = Folder::new();
    folder.put("in/a.csv", &text).run(COPY).status(0).says("60000 read = 60000 written");
    assert!(folder.text("out/all.csv") == text);
}

#[test]
fn bad_records_are_rejects_that_spare_their_neighbours() {
    let folder = Folder::new();
    let long = "s".repeat(300_000);
    folder.put("in/a.csv", format!("n,text\n1,ok\n2,\"secret\"x\n3,\n4,secret,extra\n5,{long}\n6,\"secret\n7,ok\n"));
    let filter = "general.max_record_size = '1KiB'\nfilter = [{ name = 'NotNull', config.Fields = ['text'] }]";
    let ended = folder.run(&format!("{filter}{COPY}")).status(3).says("4 records were rejected, first in/a.csv line 3");
    let ended = ended.says("7 read = 2 written + 1 dropped + 4 rejected").says("errors[p:4 i:0 f:1 o:0 u:0]");
    assert!(!ended.stdout.contains("secret") && !ended.stderr.contains("secret"));
    assert_eq!(folder.text("out/all.csv"), "n,text\n1,ok\n7,ok\n");

    let path = folder.path(&folder.published(".processor/rejects")[0]);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let rejects: Vec<_> = csv::Reader::from_path(path).unwrap().into_records().map(Result::unwrap).collect();
    let starts: Vec<_> = rejects.iter().map(|reject| (&reject[1], &reject[4][..9])).collect();
    assert_eq!(starts, [("3", "2,\"secret"), ("5", "4,secret,"), ("6", "5,sssssss"), ("7", "6,\"secret")]);
}

#[test]
fn each_output_sees_the_records_as_they_were_at_its_point() {
    let folder = Folder::new();
    folder
        .put("in.csv", "n,text\n1,a\nx,b\n2,c,extra\n3,\n")
        .run(
            r#"input = { name = "List", config.Files = ["in.csv"] }
        validation.n = '^\d+$'
        filter = [
            { name = "NotNull", id = "filled", config.Fields = ["text"] },
            { name = "ClearFields", config.Fields = ["text"] },
        ]
        [[output]]
        name = "FileWriter"
        from = "filled"
        filter = [{ name = "ClearFields", config.Fields = ["n"] }]
        config.PathString = "own.csv"
        [[output]]
        name = "FileWriter"
        from = "filled"
        config.PathString = "early.csv"
        [[output]]
        name = "FileWriter"
        config.PathString = "end.csv"
        [[output]]
        name = "FileWriter"
        from = "rejects"
        config.PathString = "rejects.csv""#,
        )
        .status(0);
    assert_eq!(
        ["own.csv", "early.csv", "end.csv"].map(|name| folder.text(name)),
        [",a", "1,a", "1,"].map(|row| format!("n,text\n{row}\n"))
    );
    let rejects = folder.text("rejects.csv");
    let places: Vec<_> =
        rejects.lines().map(|line| line.splitn(4, ',').take(3).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(places, ["source line stage", "in.csv 3 validation", "in.csv 4 input"]);
}
