//! `graph` and `report`.

use super::{Project, above, project, topology};
use crate::program::Folder;

const MARKUP: &str = "<img src=x onerror=\"alert(1)\">&amp;";

#[test]
fn a_graph_shows_branches_and_the_order_in_each_format() {
    let folder = project();
    let text = topology("in/*", "clean/日本.csv", &above(0))
        .replace("[output]", "[[output]]")
        .replace("'Where'", "'Where'\nid = 'w'");
    let more = "[[filter]]\nname = 'Dedup'\nconfig.Fields = ['who']\n[[output]]\nname = 'Nop'\nfrom = 'w'\n";
    folder.put("z-clean.toml", text + more);
    let expected = "\
z-clean.toml
┌──────┐
│ List │
│ in/* │
└─┬────┘
  ▼
┌───────┐
│ Where │
└─┬─────┘
  │   ┌─────┐
  ├──▶│ Nop │
  │   └─────┘
  ▼
┌───────┐
│ Dedup │
└─┬─────┘
  ▼
┌────────────────┐
│ FileWriter     │
│ clean/日本.csv │
└────────────────┘

a-totals.toml, after z-clean.toml
";
    folder.call(&["graph"]).status(0).says(expected);
    folder.call(&["graph", "--format", "mermaid"]).status(0).says("t0n1 --> t0n4").says("t0 -.-> t1");
    folder.call(&["graph", "--format", "dot"]).status(0).says("t0n1 -> t0n4").says("t0n3 -> t1n0");
}

#[test]
fn a_path_stays_text_in_a_graph() {
    let folder = Folder::new();
    folder.put("t.toml", topology("a\"]; <b>\\\x1b.csv", "out/all.csv", ""));
    folder.call(&["graph"]).status(0).says(r#"a"]; <b>\\u{1b}.csv"#);
    folder
        .call(&["graph", "--format", "mermaid"])
        .says("[\"List<br>a#34;#93;#59; #60;b#62;#92;#92;u#123;1b#125;.csv\"]");
    folder.call(&["graph", "--format", "dot"]).says(r#"[label="List\na\"]; <b>\\\\u{1b}.csv"]"#);
}

#[test]
fn a_report_has_the_counts_and_reasons_and_fetches_nothing() {
    let folder = project();
    folder.call(&["report"]).status(0).says("There are no runs yet");
    folder.source("in/a.csv", &format!("{}bo,-1 cy,many", "ann,1 ".repeat(1234))).build(&[]).status(3);
    folder.source("in/a.csv", &format!("{}bo,-1 cy,few", "ann,1 ".repeat(2345))).build(&[]).status(3);
    folder.call(&["report", "-o", "r.html"]).status(0);
    let (page, run) = (folder.text("r.html"), folder.json(&["inspect", "1"]));
    let reason =
        run["stats"]["reasons"].as_object().unwrap().keys().next().unwrap().split(['"', '\'', '>']).next().unwrap();
    for part in [
        ">2,347</text>",
        ">2,345</text>",
        ">1 dropped<",
        "Reject reasons in the last 2 runs",
        reason,
        "</span><b>2</b>",
        ": 1,236, rejects",
    ] {
        assert!(page.contains(part), "no {part} in {page}");
    }
    assert!(page.find("<h2>z-clean") < page.find("<h2>a-totals"));
    assert!(["<script", "http:", "https:", "src=", "url(", "many"].iter().all(|part| !page.contains(part)));
}

#[test]
fn names_and_reasons_stay_text_in_a_report() {
    let (folder, name) = (Folder::new(), format!("{MARKUP}.toml"));
    let text =
        topology(&format!("{MARKUP}/*"), &format!("out/{MARKUP}"), &format!("{}config.Reject = '{MARKUP}'", above(0)));
    folder.put(&name, text).source(&format!("{MARKUP}/{MARKUP}.csv"), "ann,-1").call(&[&name]).status(3);
    // The message of a failure can quote a header.
    folder.put("other.toml", topology("in/*", "copy/all.csv", "")).source("in/a.csv", "ann,1");
    folder.put("in/b.csv", "who,amount,<img>\n").call(&["other.toml"]).status(1);
    let page = folder.call(&["report"]).status(0).stdout;
    assert!(!page.contains("<img") && !page.contains("onerror=\""), "{page}");
    assert!(page.matches("&lt;img src=x onerror=&quot;alert(1)&quot;&gt;&amp;amp;").count() >= 5, "{page}");
}
