//! Topologies in the languages of Mermaid and Graphviz.

use std::fmt::Write;

use super::diagram::{Drawn, Node, stages};
use super::printable;

/// For each topology that reads another's files: the indexes of that one and of itself.
fn links(topologies: &[Drawn]) -> impl Iterator<Item = (usize, usize)> {
    let index = |name: &String| topologies.iter().position(|other| other.name == *name);
    let needs = topologies.iter().enumerate().flat_map(|(to, own)| own.needs.iter().map(move |name| (name, to)));
    needs.filter_map(move |(name, to)| Some((index(name)?, to)))
}

pub(crate) fn mermaid(topologies: &[Drawn]) -> String {
    // A label is HTML and Markdown at once, and its entities are written with a hash.
    let quote = |text: &String| -> String {
        let plain = |own: char| own.is_alphanumeric() || " ./-:,".contains(own);
        text.chars().map(|own| if plain(own) { own.to_string() } else { format!("#{};", u32::from(own)) }).collect()
    };
    let mut text = "flowchart TB\n".to_owned();
    for (number, topology) in topologies.iter().enumerate() {
        let _ = writeln!(text, "  subgraph t{number}[\"{}\"]\n    direction LR", quote(&printable(&topology.name)));
        for (index, node) in stages(&topology.outline, None).iter().enumerate() {
            let _ = writeln!(
                text,
                "    t{number}n{index}[\"{}\"]",
                node.lines().map(quote).collect::<Vec<_>>().join("<br>")
            );
            for (feeder, label) in &node.feeders {
                let label = if label.is_empty() { String::new() } else { format!("|\"{}\"|", quote(label)) };
                let _ = writeln!(text, "    t{number}n{feeder} -->{label} t{number}n{index}");
            }
        }
        text += "  end\n";
    }
    text.extend(links(topologies).map(|(from, to)| format!("  t{from} -.-> t{to}\n")));
    text
}

pub(crate) fn dot(topologies: &[Drawn]) -> String {
    let quote = |text: &String| text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    let mut text = "digraph {\n  compound=true\n  node [shape=box style=rounded]\n".to_owned();
    let all: Vec<Vec<Node>> = topologies.iter().map(|topology| stages(&topology.outline, None)).collect();
    for (number, (topology, nodes)) in topologies.iter().zip(&all).enumerate() {
        let _ = writeln!(text, "  subgraph cluster_{number} {{\n    label=\"{}\"", quote(&printable(&topology.name)));
        for (index, node) in nodes.iter().enumerate() {
            let label = node.lines().map(quote).collect::<Vec<_>>().join("\\n");
            let _ = writeln!(text, "    t{number}n{index} [label=\"{label}\"]");
            for (feeder, label) in &node.feeders {
                let label = if label.is_empty() { String::new() } else { format!(" [label=\"{}\"]", quote(label)) };
                let _ = writeln!(text, "    t{number}n{feeder} -> t{number}n{index}{label}");
            }
        }
        text += "  }\n";
    }
    for (from, to) in links(topologies) {
        let output = all[from].iter().position(|node| node.class == "output").unwrap_or(0);
        let _ = writeln!(text, "  t{from}n{output} -> t{to}n0 [ltail=cluster_{from} lhead=cluster_{to} style=dashed]");
    }
    text + "}\n"
}
