//! `new`.

#[path = "../../src/project/template/main.rs"]
#[expect(dead_code, reason = "it is here to be compiled, and for its test")]
mod template;

use crate::program::{Folder, Running};

#[test]
fn the_local_commands_in_the_readme_of_a_new_project_work() {
    let folder = Folder::new();
    folder.call(&["new", "My Sales"]).status(0);
    let readme = folder.text("My Sales/README.md");
    let commands = readme.lines().filter_map(|line| line.strip_prefix("processor ")?.split('#').next());
    let commands: Vec<_> = commands.filter(|command| !command.contains("production")).collect();
    assert_eq!(commands.len(), 4);
    for command in commands {
        let words: Vec<_> = command.split_whitespace().collect();
        Running::spawn(folder.command(&words).current_dir(folder.path("My Sales"))).wait().status(0);
    }
    assert!(folder.text("My Sales/out/totals.csv").starts_with("email,orders,total\nann@example.com,2,37.25\n"));
}

#[test]
fn a_rust_project_names_its_filter_and_nothing_is_ever_replaced() {
    let folder = Folder::new();
    folder
        .put("9 lives/local.env", "mine")
        .call(&["new", "9 lives", "--rust"])
        .status(2)
        .says("local.env exists already");
    assert_eq!(folder.lines("9 lives"), ["mine"]);
    std::fs::remove_file(folder.path("9 lives/local.env")).unwrap();
    folder.call(&["new", "9 lives", "--rust"]).status(0);
    let manifest: toml::Table = folder.text("9 lives/Cargo.toml").parse().unwrap();
    assert_eq!(manifest["package"]["name"].as_str(), Some("pipeline-9-lives"));
    assert_eq!(manifest["dependencies"]["record-processor"]["path"].as_str(), Some(env!("CARGO_MANIFEST_DIR")));
    folder.call(&["test", "9 lives"]).status(2).says("no filter named \"MaskEmail\"");
}
