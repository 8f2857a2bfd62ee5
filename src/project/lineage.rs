//! Where a file came from: the ledgers know it for builds, and the history for other runs.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use super::history::History;
use super::ledger::{self, Ledger, Mark};
use super::locate;
use crate::Result;

#[derive(Clone, Serialize)]
pub(crate) struct Origin {
    pub location: String,
    /// `None` if no known run made it.
    #[serde(flatten)]
    pub made: Option<Making>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Making {
    pub topology: String,
    pub run: u64,
    pub time: Timestamp,
    /// What the filters read.
    pub tables: Vec<String>,
    pub sources: Vec<Origin>,
    /// How many further sources the history has not kept the names of.
    pub unnamed_sources: u64,
}

/// The latest run that made each file, with the file's sources by name.
type Index = foldhash::HashMap<String, std::rc::Rc<Making>>;

/// Follows a file back through every topology that led to it.
pub(crate) fn trace(state_dir: &Path, name: &str) -> Result<Origin> {
    let mut index = Index::default();
    let mut enter = |locations: &mut dyn Iterator<Item = &String>, making: Making| {
        let making = std::rc::Rc::new(making);
        for location in locations {
            let known = index.entry(location.clone()).or_insert(making.clone());
            if known.time.as_millisecond() < making.time.as_millisecond() {
                *known = making.clone();
            }
        }
    };
    let source = |name: &String| Origin { location: name.clone(), made: None };

    let children = std::fs::read_dir(ledger::folder(state_dir)).into_iter().flatten().flatten();
    for path in children.map(|child| child.path()).filter(|path| path.extension().is_some_and(|end| end == "ledger")) {
        let ledger = Ledger::read(&path)?;
        let head = &ledger.head;
        let making = |mark: Mark, sources| Making {
            topology: head.name.clone(),
            run: mark.run,
            time: Timestamp::from_millisecond(mark.time).unwrap_or_default(),
            tables: head.recipe.tables.keys().cloned().collect(),
            sources,
            unnamed_sources: 0,
        };
        for (key, entry) in ledger.entries() {
            enter(&mut entry.files.iter().map(|file| &file.location), making(entry.mark, vec![source(key)]));
        }
        if let Some(mark) = head.finished.filter(|_| !head.shared.is_empty()) {
            let mut keys: Vec<_> =
                ledger.entries().iter().filter(|(_, entry)| entry.mark == mark).map(|(key, _)| key).collect();
            keys.sort_unstable();
            enter(
                &mut head.shared.iter().map(|file| &file.location),
                making(mark, keys.into_iter().map(source).collect()),
            );
        }
    }
    // The ledgers also know which of a build's files have been removed since.
    for run in History::new(state_dir).runs()?.filter(|run| run.command != "build") {
        let making = |sources: &[String], all: u64| Making {
            topology: run.topology.clone(),
            run: run.id,
            time: run.started,
            tables: run.outline.tables().cloned().collect(),
            sources: sources.iter().map(source).collect(),
            unnamed_sources: all.saturating_sub(sources.len() as u64),
        };
        let mut shared = run.files.iter().filter(|file| file.source.is_none()).map(|file| &file.location);
        enter(&mut shared, making(&run.sources, run.stats.sources));
        for file in run.files.iter().filter(|file| file.source.is_some()) {
            enter(&mut [&file.location].into_iter(), making(file.source.as_slice(), 1));
        }
    }
    Ok(follow(&index, &locate(name), &mut Vec::new()))
}

/// `path` holds the topologies on the way here, since plain runs can feed each other in a ring.
fn follow(index: &Index, name: &str, path: &mut Vec<String>) -> Origin {
    let making = index.get(&locate(name)).filter(|making| !path.contains(&making.topology));
    let made = making.map(|making| {
        path.push(making.topology.clone());
        let sources = making.sources.iter().map(|source| follow(index, &source.location, path)).collect();
        path.pop();
        let (topology, tables) = (making.topology.clone(), making.tables.clone());
        Making { topology, tables, sources, ..**making }
    });
    Origin { location: name.into(), made }
}
