//! The manual's commands, topologies, excerpts and links, and the files in `topologies/`.

use std::fs;
use std::path::Path;

use regex::Regex;

use super::page::Page;
use super::{checkout, files, repository};
use crate::program::Folder;

fn pages() -> impl Iterator<Item = Page> {
    let names = ["docs", "tutorials", "benches"].into_iter().flat_map(files);
    let names = names.chain(["README.md".into(), "CHANGELOG.md".into()]);
    names.filter(|name| name.ends_with(".md")).map(|name| Page::read(&name))
}

/// Asserts that `check` passes, with a value for each variable that has no default.
#[track_caller]
fn check(folder: &Folder, names: &[String]) {
    assert!(!names.is_empty());
    let (variable, mut arguments) = (Regex::new(r"\$\{(\w+)\}").unwrap(), vec!["check".to_owned()]);
    for name in names {
        let text = folder.text(name);
        arguments.extend(variable.captures_iter(&text).map(|found| format!("--set={}=example", &found[1])));
    }
    let arguments: Vec<_> = arguments.iter().chain(names).map(String::as_str).collect();
    folder.call(&arguments).status(0);
}

#[test]
fn the_readme_runs() {
    Page::read("README.md").run();
}

#[test]
fn the_page_on_topologies_runs() {
    Page::read("docs/topology.md").run();
}

#[test]
fn every_ready_made_topology_passes_check() {
    let names: Vec<_> = files("topologies").into_iter().filter(|name| name.ends_with(".toml")).collect();
    check(&checkout(), &names);
}

/// A block of whole sections is given the input or output that it lacks.
#[test]
fn every_topology_in_the_docs_passes_check() {
    let (folder, mut names) = (Folder::new(), Vec::new());
    let stage = Regex::new(r"(?m)^\[\[?(input|filter|output|upload|metrics)\]").unwrap();
    // The reference has a test of its own.
    let docs = pages().filter(|page| page.name.starts_with("docs/") && page.name != "docs/components.md");
    for mut block in docs.flat_map(|page| page.blocks()) {
        if block.language == "toml" && stage.is_match(&block.code) && block.file_name().is_none() {
            for (section, name) in [("[input]", "List"), ("[output]", "Nop")] {
                if !block.code.contains(section) {
                    block.code += &format!("{section}\nname = '{name}'\n");
                }
            }
            folder.put(&block.place, &block.code);
            names.push(block.place);
        }
    }
    check(&folder, &names);
}

#[test]
fn quoted_code_is_the_code_that_runs() {
    let unindented = |text: &str| text.lines().map(|line| format!("{}\n", line.trim())).collect::<String>();
    let mut wrong = Vec::new();
    for page in pages() {
        let quoted = match page.name.as_str() {
            "README.md" => files("topologies"),
            "docs/extending.md" => [files("tests/manual"), files("tutorials")].concat(),
            name if name.starts_with("tutorials/") => files(name.rsplit_once('/').unwrap().0),
            _ => continue,
        };
        let sources = quoted.iter().filter(|name| name.ends_with(".rs") || name.ends_with(".toml"));
        let code: String =
            sources.map(|name| unindented(&fs::read_to_string(repository().join(name)).unwrap())).collect();
        let excerpts = page.blocks().into_iter().filter(|block| ["rust", "toml"].contains(&block.language.as_str()));
        wrong.extend(excerpts.filter(|block| !code.contains(&unindented(&block.code))).map(|block| block.place));
    }
    assert!(wrong.is_empty(), "these blocks are in no file that they could quote: {wrong:?}");
}

#[test]
fn every_link_leads_somewhere() {
    let (link, mut wrong) = (Regex::new(r"\]\(([^)#:\s]*)(?:#([^)\s]+))?\)").unwrap(), Vec::new());
    let code = Regex::new(r"(?s)```.*?```|`[^`]*`").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
    };
    for page in pages() {
        let path = repository().join(&page.name);
        for found in link.captures_iter(&code.replace_all(&page.text, "")) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(Path::new(&found[1])) };
            let has_heading = |name: regex::Match| {
                let text = fs::read_to_string(&target).unwrap_or_default();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == name.as_str())
            };
            if !target.exists() || !found.get(2).is_none_or(has_heading) {
                wrong.push(format!("{}: {}", page.name, &found[0]));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
