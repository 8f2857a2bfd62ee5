//! The main job on its sample and its topology, as people, Windows and spreadsheets save them.

use super::checkout;
use crate::program::{Ended, Folder};

const FIELDS: &str = "[fields]\nnames = ['review_num', 'brand', 'variety', 'style', 'country', 'stars', 'top_ten']\n";

/// The names of the files that the job delivers, and their records without the header.
fn run(folder: &Folder, topology: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> (Ended, Vec<String>) {
    let _ = std::fs::remove_dir_all(folder.path("out"));
    let ended = folder.put("job.toml", topology).put("saved.csv", data).call(&["--set=FILES=saved.csv", "job.toml"]);
    let lines = folder.lines("out");
    let rows = lines.iter().filter(|line| line.trim_start_matches('"').starts_with(char::is_numeric));
    let unquoted = |line: &String| {
        let row = csv::ReaderBuilder::new().has_headers(false).from_reader(line.as_bytes()).into_records().next();
        format!("{:?}", row.unwrap().unwrap())
    };
    (ended, folder.published("out").into_iter().chain(rows.map(unquoted)).collect())
}

fn rewritten(text: &str, writer: &mut csv::WriterBuilder) -> Vec<u8> {
    let mut writer = writer.from_writer(Vec::new());
    for row in csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes()).records() {
        writer.write_record(&row.unwrap()).unwrap();
    }
    writer.into_inner().unwrap()
}

fn as_windows_saves(text: &str) -> [Vec<u8>; 3] {
    let crlf = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    [marked.encode_utf16().flat_map(u16::to_le_bytes).collect(), marked.into(), crlf.into()]
}

#[test]
fn the_sample_gives_one_result_however_it_is_saved() {
    let folder = checkout();
    let (topology, sample) = (folder.text("topologies/ramen.toml"), folder.text("topologies/ramen.csv"));
    let (header, body) = sample.split_once('\n').unwrap();
    let mut forms = Vec::from(as_windows_saves(&sample));
    forms.extend([
        rewritten(&sample, csv::WriterBuilder::new().delimiter(b';')),
        rewritten(&sample, csv::WriterBuilder::new().delimiter(b'\t')),
        rewritten(&sample, csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always)),
        format!("Ramen reviews,,,,,,\n,,,,,,\n{sample},,,,,,\n\n").into(),
        format!("{}\n{body}", header.to_uppercase().replace(',', ", ")).into(),
        sample.trim_end().into(),
    ]);
    for topology in [format!("{FIELDS}{topology}"), topology] {
        let (_, clean) = run(&folder, &topology, &sample);
        assert_eq!(clean.len(), 4 + 7, "four countries and seven records: {clean:?}");
        for form in &forms {
            let (ended, result) = run(&folder, &topology, form);
            ended.status(0);
            assert_eq!(result, clean, "{}", form[..100].escape_ascii());
        }
    }
}

#[test]
fn the_topology_gives_one_result_however_it_is_saved() {
    let folder = checkout();
    let (topology, sample) = (folder.text("topologies/ramen.toml"), folder.text("topologies/ramen.csv"));
    let (_, clean) = run(&folder, &topology, &sample);
    for form in as_windows_saves(&topology) {
        let (ended, result) = run(&folder, form, &sample);
        ended.status(0);
        assert_eq!(result, clean);
    }
}

/// Read as they stand, the values would all start with a space, and no `top_ten` would be empty.
#[test]
fn a_space_after_each_separator_is_left_out_unless_the_separator_is_set() {
    let folder = checkout();
    let topology = folder.text("topologies/ramen.toml");
    let clean = run(&folder, &topology, "Review,Country,Top Ten\n1,Peru,\n2,Chile,\"a\"\", b\"\n3,Peru,1\" x\n").1;
    let data = "Review, Country, Top Ten\n1, Peru, \n2,  Chile, \"a\"\", b\"\n3, Peru, 1\" x\n";
    let (ended, result) = run(&folder, &topology, data);
    ended.status(0);
    assert_eq!((result.len(), result), (4, clean));
    let (ended, result) =
        run(&folder, format!("csv.field_separator = ','\n{topology}"), "Review, Country, Top Ten\n1, Peru, #1\n");
    ended.status(0);
    assert_eq!(result[0], "out/ramen/ Peru/ramens.csv.gz");
}

#[test]
fn a_stray_quote_does_not_leave_the_spaces_in_later_rows() {
    let folder = checkout();
    let topology = folder.text("topologies/ramen.toml");
    for rows in ["1, Peru, \"a\n2, Chile, b\n", "1, Peru, \"a\n2, Chile, b\n3, Peru, \"c\"\n"] {
        let (ended, result) = run(&folder, &topology, format!("Review, Country, Top Ten\n{rows}"));
        ended.status(1).says("saved.csv: line 2: a quoted field is not closed");
        assert_eq!(result, [""; 0]);
    }
    run(&folder, &topology, "Review, Country, Top Ten\n1, Peru, \"a\nb, c\"\n").0.status(0);
    assert!(folder.text("out/ramen/Peru/ramens.csv.gz").ends_with("1,Peru,\"a\nb, c\"\n"));
}
