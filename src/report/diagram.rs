//! Boxes and arrows, before they are drawn in any one way.

use indicatif::HumanCount;

use super::{count, printable};
use crate::metrics::Stats;
use crate::topology::{Outline, Step};

/// One topology of a picture.
pub(crate) struct Drawn {
    pub name: String,
    pub outline: Outline,
    /// The topologies whose files it reads.
    pub needs: Vec<String>,
}

pub(super) struct Node {
    /// Names its style.
    pub class: String,
    pub title: String,
    /// Its place in the topology, as in `filter 2`.
    pub place: String,
    pub details: Vec<String>,
    /// What became of records here, each with whether that is a fault.
    pub counts: Vec<(String, bool)>,
    /// The earlier nodes that feed it, each with the label of the arrow.
    pub feeders: Vec<(usize, String)>,
}

impl Node {
    pub fn new(class: &str, title: &str) -> Node {
        let (place, details, counts, feeders) = Default::default();
        Node { class: class.into(), title: printable(title), place, details, counts, feeders }
    }

    fn of_step(class: &str, step: &Step) -> Node {
        const MOST_PATHS: usize = 4;
        let mut node = Node::new(class, &step.name);
        node.place = step.label.rsplit_once(" (").map_or("", |(place, _)| place).into();
        node.details = step.paths.iter().take(MOST_PATHS).map(|path| printable(path)).collect();
        node.details
            .extend((step.paths.len() > MOST_PATHS).then(|| format!("and {} more", step.paths.len() - MOST_PATHS)));
        node.details.extend(step.upload.iter().map(|upload| format!("upload: {upload}")));
        node
    }

    fn count(&mut self, number: u64, word: &str, fault: bool) {
        self.counts.extend((number > 0).then(|| (format!("{} {word}", HumanCount(number)), fault)));
    }

    /// What a box without styles says.
    pub fn lines(&self) -> impl Iterator<Item = &String> {
        [&self.title].into_iter().chain(&self.details)
    }
}

/// The stages of one topology, with a run's counts if there are any. The input is the first.
pub(super) fn stages(outline: &Outline, stats: Option<&Stats>) -> Vec<Node> {
    let (mut nodes, mut labels, mut rejects) = (vec![Node::of_step("input", &outline.input)], vec![None], None);
    if let Some(stats) = stats {
        nodes[0].counts.push((format!("{} read", count(stats.read, "record")), false));
        nodes[0].count(stats.unparsable, "unparsable", true);
        nodes[0].count(stats.invalid.values().sum(), "invalid", true);
    }
    for step in &outline.steps {
        let feeder = match &step.after {
            Some(after) => labels.iter().position(|label| *label == Some(after)).unwrap_or(0),
            None if step.of_rejects => *rejects.get_or_insert_with(|| {
                nodes.push(Node { place: "any stage".into(), ..Node::new("rejects", "Rejects") });
                labels.push(None);
                nodes.len() - 1
            }),
            None => 0,
        };
        let mut node = Node::of_step(if step.is_output { "output" } else { "filter" }, step);
        let own = stats.and_then(|stats| stats.stages.iter().find(|stage| stage.label == step.label));
        if let Some(own) = own {
            node.count(
                if own.is_output { own.passed } else { own.made },
                if own.is_output { "written" } else { "made" },
                false,
            );
            node.count(own.dropped, "dropped", false);
            node.count(own.rejected, "rejected", true);
        }
        let arrow: Vec<String> =
            step.tag.iter().cloned().chain(own.map(|own| HumanCount(own.received).to_string())).collect();
        node.feeders.push((feeder, printable(&arrow.join(": "))));
        nodes.push(node);
        labels.push(Some(&step.label));
    }
    nodes
}

/// The nodes that one feeds, each with the label of its arrow.
pub(super) fn fed_by(nodes: &[Node], feeder: usize) -> impl Iterator<Item = (usize, &str)> {
    let arrow = move |(index, node): (usize, &'_ Node)| {
        node.feeders.iter().position(|(own, _)| *own == feeder).map(|at| (index, at))
    };
    nodes.iter().enumerate().filter_map(arrow).map(|(index, at)| (index, nodes[index].feeders[at].1.as_str()))
}
