//! A topology before it is checked, which `test` and `preview` cut loose from the world.

use std::sync::Arc;

use super::{Loader, TestSection, Topology};
use crate::Registry;
use crate::config::{Mistakes, Node, Value};

#[derive(Clone)]
pub(crate) struct Draft {
    pub name: String,
    pub(super) root: Node,
    pub(super) loader: Loader,
}

/// A point whose records a trial takes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Tap {
    /// An output, from 0.
    Output(usize),
    /// What a filter keeps, with the filter's place, as in `filter 2`.
    Filter(String),
    Rejects,
}

impl Draft {
    pub fn check(self) -> Result<Topology, Mistakes> {
        let Draft { name, root, loader } = self;
        let mut topology = Topology { name, root: Arc::new(root), loader, checked: None, adjust: None };
        topology.checked = Some(topology.plan()?);
        Ok(topology)
    }

    /// Whether it is meant as a topology, and is not some other TOML file.
    pub fn is_topology(&self) -> bool {
        self.root.get("input").is_some() || self.root.get("output").is_some()
    }

    /// The `[[test]]` cases, each with its line.
    pub fn tests(&self) -> Result<Vec<(u32, TestSection)>, Mistakes> {
        let mut mistakes = Mistakes::new(&self.name);
        let sections = self.root.sections("test").iter().zip(1..);
        let read =
            |(section, number): (&Node, _)| Some((section.line, TestSection::read(section, number, &mut mistakes)?));
        let tests = sections.filter_map(read).collect();
        if mistakes.all().is_empty() { Ok(tests) } else { Err(mistakes) }
    }

    pub fn registry(&mut self) -> &mut Registry {
        &mut self.loader.registry
    }

    /// Removes sections, or keys of them, given as in `csv.quote`.
    pub fn remove(&mut self, keys: &[&str]) {
        for key in keys {
            match key.split_once('.') {
                Some((section, key)) => sections(&mut self.root, section).iter_mut().for_each(|node| remove(node, key)),
                None => remove(&mut self.root, key),
            }
        }
    }

    pub fn set(&mut self, section: &str, key: &str, value: Value) {
        if self.root.get(section).is_none() {
            set(&mut self.root, section, Value::Table(Vec::new()));
        }
        sections(&mut self.root, section).iter_mut().for_each(|node| set(node, key, value.clone()));
    }

    /// Puts another input in place. The text that it gives is UTF-8, and never a binary format.
    pub fn replace_input(&mut self, name: &str) {
        let format = self.root.get("input").and_then(|input| input.get("format"));
        if format.is_some_and(|format| format.find(&|text| text == "parquet").is_some()) {
            self.remove(&["input.format"]);
        }
        self.remove(&["input.config", "csv.encoding"]);
        self.set("input", "name", Value::Text(name.into()));
    }

    /// Puts the output `name` in place of every output, on the rejects and, if asked, after every
    /// filter. Its config's `tap` is an index into the result. Nothing else that acts on the world stays.
    pub fn replace_outputs(&mut self, name: &str, filters_too: bool) -> Vec<Tap> {
        self.remove(&["upload", "metrics", "hooks", "test", "output.config", "output.fields"]);
        self.remove(&["output.procs", "output.sharding", "output.upload"]);
        self.set("filterchain", "procs", Value::Integer(1));
        let users = self.root.sections("user").iter().filter_map(|user| text(user, "name"));
        self.loader.users.extend(users);

        let mut points = Vec::new();
        if filters_too {
            name_filters(&mut self.root, "", &mut points);
            for (output, number) in sections(&mut self.root, "output").iter_mut().zip(1..) {
                name_filters(output, &format!("output {number}, "), &mut points);
            }
        }
        points.push((Tap::Rejects, "rejects".into()));
        let mut outputs = self.root.sections("output").to_vec();
        let mut taps: Vec<Tap> = (0..outputs.len()).map(Tap::Output).collect();
        for (tap, from) in points {
            outputs.push(table("from", Value::Text(from)));
            taps.push(tap);
        }
        for (output, index) in outputs.iter_mut().zip(0..) {
            set(output, "name", Value::Text(name.into()));
            set(output, "config", table("tap", Value::Integer(index)).value);
        }
        set(&mut self.root, "output", Value::List(outputs));
        taps
    }
}

/// Gives an id to each filter of a chain that has none.
fn name_filters(parent: &mut Node, owner: &str, points: &mut Vec<(Tap, String)>) {
    for (filter, number) in sections(parent, "filter").iter_mut().zip(1..) {
        let place = format!("{owner}filter {number}");
        let id = text(filter, "id").filter(|id| !id.is_empty()).unwrap_or(place.clone());
        set(filter, "id", Value::Text(id.clone()));
        points.push((Tap::Filter(place), id));
    }
}

fn text(node: &Node, key: &str) -> Option<String> {
    if let Value::Text(text) = &node.get(key)?.value { Some(text.clone()) } else { None }
}

fn table(key: &str, value: Value) -> Node {
    Node { line: 0, value: Value::Table(vec![(key.into(), Node { line: 0, value })]) }
}

fn sections<'a>(parent: &'a mut Node, key: &str) -> &'a mut [Node] {
    let Value::Table(entries) = &mut parent.value else { return &mut [] };
    match entries.iter_mut().find(|(own, _)| own.eq_ignore_ascii_case(key)) {
        Some((_, Node { value: Value::List(items), .. })) => items,
        Some((_, one)) => std::slice::from_mut(one),
        None => &mut [],
    }
}

fn remove(node: &mut Node, key: &str) {
    if let Value::Table(entries) = &mut node.value {
        entries.retain(|(own, _)| !own.eq_ignore_ascii_case(key));
    }
}

fn set(node: &mut Node, key: &str, value: Value) {
    let line = node.line_of(key);
    remove(node, key);
    if let Value::Table(entries) = &mut node.value {
        entries.push((key.into(), Node { line, value }));
    }
}
