//! Help, the reference page and the schema.

use serde_json::Value;

use crate::program::{Folder, Running};

fn print(args: &[&str]) -> String {
    Folder::new().call(args).status(0).stdout
}

#[test]
#[cfg(all(feature = "aws", feature = "kafka", feature = "parquet", feature = "sqlite"))]
fn the_page_is_current() {
    let (path, page) = (concat!(env!("CARGO_MANIFEST_DIR"), "/docs/components.md"), print(&["help", "--markdown"]));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let current = std::fs::read_to_string(path).is_ok_and(|stored| stored == page);
    assert!(current, "docs/components.md is out of date; run UPDATE_DOCS=1 cargo test reference");
}

#[test]
fn every_example_builds() {
    let page = print(&["help", "--markdown"]);
    let entries: Vec<&str> = page.split("\n### ").skip(1).collect();
    assert_eq!(entries.len(), processor::components::builtin().describe().len());
    let mut failures = String::new();
    for entry in entries {
        let (title, rest) = entry.split_once("\n\n").unwrap();
        assert!(rest.starts_with(|c: char| !c.is_whitespace()), "{title} has no description");
        assert!(!rest.contains("|  |\n"), "{title} has a key with no description");
        let example = rest.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0;
        assert!(example.contains(".config]") || !rest.contains("| Key |"), "{title} has no example");
        let mut topology = example.to_owned();
        for (section, name) in [("[input]", "List"), ("[output]", "Nop")] {
            if !example.starts_with(section) {
                topology += &format!("{section}\nname = \"{name}\"\n");
            }
        }
        let mut folder = Folder::new();
        for (variable, _) in example.split("${").skip(1).filter_map(|rest| rest.split_once('}')) {
            // A Fernet key, which is also a fine name, password or path.
            folder = folder.env(variable, format!("{}=", "A".repeat(43)));
        }
        let ended = folder.put("example.toml", topology).call(&["check", "example.toml"]);
        if ended.code != Some(0) {
            failures += &format!("{title}: {}\n", ended.stderr);
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn help_lists_describes_and_suggests() {
    assert!(print(&["help"]).lines().any(|line| line.starts_with("  Nop ") && line.ends_with("discards them.")));
    let tcp = print(&["help", "tcp"]);
    for part in
        ["TCP (input)\n", "[input.config]", "Listener (string, default \"127.0.0.1:6000\")", "IdleTimeout (duration)"]
    {
        assert!(tcp.contains(part), "no {part} in:\n{tcp}");
    }
    assert!(print(&["help", "NotNull"]).contains("Fields (list of string, required)"));
    assert!(print(&["help", "*"]).contains(&tcp));
    Folder::new().call(&["help", "WebSockt"]).status(2).says("did you mean \"WebSocket\"");
}

#[test]
fn the_schema_has_every_component_and_no_loose_reference() {
    let text = print(&["schema"]);
    let schema: Value = serde_json::from_str(&text).unwrap();
    for component in processor::components::builtin().describe() {
        assert!(text.contains(&format!("\"#/$defs/{}.{}\"", component.kind, component.name)), "{}", component.name);
    }
    for reference in text.split("\"#/").skip(1) {
        let place = format!("/{}", reference.split('"').next().unwrap());
        assert!(schema.pointer(&place).is_some(), "{place}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let folder = Folder::new();
    folder.put("completions", print(&["completions", "bash"]));
    for (start, whole) in [("sch", "schema\n"), ("--part", "--partition\n")] {
        let script = r#". ./completions; COMP_WORDS=(processor "$1") COMP_CWORD=1
            _processor processor "$1" processor; echo "${COMPREPLY[@]}""#;
        let ended = Running::spawn(folder.command_of("bash").args(["-c", script, "bash", start])).wait();
        assert_eq!(ended.status(0).stdout, whole);
    }
}
