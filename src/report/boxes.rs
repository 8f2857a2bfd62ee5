//! Topologies as boxes in a terminal: the chain runs down, and branches leave it to the right.

use comfy_table::Table;
use comfy_table::presets::UTF8_BORDERS_ONLY;

use super::diagram::{Drawn, Node, fed_by, stages};
use super::printable;

pub(crate) fn boxes(topologies: &[Drawn]) -> String {
    let draw = |topology: &Drawn| {
        let after =
            if topology.needs.is_empty() { String::new() } else { format!(", after {}", topology.needs.join(", ")) };
        let nodes = stages(&topology.outline, None);
        let roots = (0..nodes.len()).filter(|&index| nodes[index].feeders.is_empty());
        let trees: Vec<String> = roots.map(|root| tree(&nodes, root).join("\n")).collect();
        format!("{}\n{}\n", printable(&format!("{}{after}", topology.name)), trees.join("\n\n"))
    };
    topologies.iter().map(draw).collect::<Vec<_>>().join("\n")
}

fn tree(nodes: &[Node], root: usize) -> Vec<String> {
    let (mut lines, mut next) = (Vec::new(), Some(root));
    while let Some(index) = next {
        // The table knows how wide each character is.
        let mut table = Table::new();
        table.load_style(UTF8_BORDERS_ONLY).add_row([nodes[index].lines().cloned().collect::<Vec<_>>().join("\n")]);
        lines.extend(table.lines());
        let mut branches: Vec<_> = fed_by(nodes, index).collect();
        // The main chain's filters come before any output's stages.
        let onward = branches.iter().position(|(fed, _)| nodes[*fed].place.starts_with("filter"));
        let Some(onward) = onward.or(branches.len().checked_sub(1)).map(|at| branches.remove(at)) else { break };
        if let Some(bottom) = lines.last_mut() {
            *bottom = bottom.replacen("└──", "└─┬", 1);
        }
        for (branch, label) in branches {
            let arrow = format!("  ├─{label}─▶");
            let beside = format!("  │{}", " ".repeat(arrow.chars().count() - 3));
            let margin = |row| if row == 1 { &arrow } else { &beside };
            lines.extend(tree(nodes, branch).iter().enumerate().map(|(row, line)| format!("{}{line}", margin(row))));
        }
        lines.push(format!("  ▼ {}", onward.1).trim_end().into());
        next = Some(onward.0);
    }
    lines
}
