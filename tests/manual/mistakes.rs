//! Ordinary mistakes. Each message gives the place, the cause and the remedy.

use crate::program::Folder;

const DATA: &str = "Brand,Style,Country,Stars\nRed Kettle,Cup,Japan,4\nSlurpwell,Pack,Peru,3\n";
const TOPOLOGY: &str = r#"[input]
name = "List"
config.Files = ["data.csv"]

[[filter]]
name = "Where"
config.Expr = "country = 'Japan'"

[output]
name = "FileWriter"
config.PathString = "out/{{.style}}.csv"
"#;

/// Runs the topology with one edit, and asserts the status, the message and that nothing has changed.
#[track_caller]
fn mistake(right: &str, wrong: &str, status: i32, parts: &[&str]) {
    assert!(TOPOLOGY.contains(right));
    let folder = Folder::new();
    let ended = folder.put("data.csv", DATA).run(&TOPOLOGY.replace(right, wrong)).status(status);
    parts.iter().fold(ended, |ended, part| ended.says(part));
    assert_eq!(folder.published(""), ["data.csv", "topology.toml"]);
    assert_eq!(folder.text("data.csv"), DATA);
}

#[test]
fn in_toml() {
    mistake("\"Where\"", "Where", 2, &["topology.toml:6: not valid TOML", "put text in quotes"]);
    mistake("\"Where\"", "“Where”", 2, &["topology.toml:6: not valid TOML", "curly quotes"]);
    mistake("name = \"Where", "name =\u{a0}\"Where", 2, &["topology.toml:6: not valid TOML", "no-break"]);
    mistake("name = \"Where", "name: \"Where", 2, &["topology.toml:6: not valid TOML", "key = value"]);
    mistake("= 'Japan'", r"~ '\w+'", 2, &["topology.toml:7: not valid TOML", "backslashes in single quotes"]);
    mistake("[output]", "[output]\nname = 'Nop'\n[output]", 2, &["topology.toml:11: not valid TOML", "[[output]]"]);
    mistake(TOPOLOGY, &DATA.repeat(50), 2, &["topology.toml:11: and 140 more", "check that this file is the topology"]);
}

#[test]
fn in_sections_and_keys() {
    mistake("[[filter]]", "[[filters]]", 2, &["topology.toml:5:", "\"filters\"", "did you mean \"filter\"?"]);
    mistake("\"List\"", "\"File\"", 2, &["topology.toml:2:", "no input named \"File\"", "List"]);
    mistake("config.Files", "Files", 2, &["topology.toml:3:", "\"Files\"", "config table"]);
    mistake("[\"data.csv\"]", "\"data.csv\"", 2, &["topology.toml:3:", "Files", "square brackets"]);
    mistake("name = \"Where\"\n", "", 2, &["topology.toml:5:", "name is required"]);
    mistake("data.csv", "${INPUT_FILE}", 2, &["topology.toml:3:", "INPUT_FILE is not set", "--set INPUT_FILE="]);
}

#[test]
fn in_expressions() {
    mistake("country", "contry", 1, &["topology.toml:7:", "data.csv", "\"contry\"", "did you mean \"country\"?"]);
    mistake("'Japan'", "Japan", 1, &["topology.toml:7:", "\"Japan\"", "put it in single quotes"]);
    mistake("country", "lowr(country)", 2, &["topology.toml:7:", "no function \"lowr\"", "did you mean \"lower\"?"]);
}

#[test]
fn in_paths() {
    mistake("data.csv", "dta.csv", 1, &["input (List)", "nothing matches dta.csv", "relative to"]);
    mistake("data.csv", "~/data.csv", 1, &["input (List)", "nothing matches ~/data.csv", "${HOME}"]);
    mistake("out/", "~/out/", 2, &["topology.toml:11:", "~", "${HOME}"]);
    mistake("out/", "s3://bucket/", 2, &["topology.toml:11:", "local path", "[upload]"]);
    mistake("{{.style}}.csv", "", 2, &["topology.toml:11:", "folder", "add a file name"]);
    for placeholder in ["{{style}}", "{style}", "{.style}"] {
        mistake("{{.style}}", placeholder, 2, &["topology.toml:11:", "a dot and double braces"]);
    }
}

#[test]
fn an_output_never_replaces_a_source() {
    for path in ["data.csv", "./{{.Source}}.csv"] {
        mistake("out/{{.style}}.csv", path, 1, &["data.csv is both a source and an output"]);
    }
    // A second run would otherwise read the first one's result, and write its records twice.
    let (folder, topology) = (Folder::new(), TOPOLOGY.replace("data.csv", "**/*.csv"));
    folder.put("data.csv", DATA).put("out/Cup.csv", DATA);
    folder.run(&topology).status(1).says("Cup.csv is both a source and an output");
    assert_eq!(folder.text("out/Cup.csv"), DATA);
}

#[test]
fn on_the_command_line() {
    let folder = Folder::new();
    folder.put("job.toml", TOPOLOGY);
    folder.call(&["run", "job.toml"]).status(2).says("no command \"run\"").says("give only its file");
    folder.call(&["chek", "job.toml"]).status(2).says("did you mean \"check\"?");
    folder.call(&["jbo.toml"]).status(2).says("jbo.toml: cannot read the topology");
    folder.call(&["help", "Wher"]).status(2).says("did you mean \"Where\"?");
    folder.call(&["--set", "NAME", "job.toml"]).status(2).says("write NAME=VALUE");
}
