//! A topology's components, built and wired, that have not yet done anything.

use std::collections::BTreeMap;
use std::time::Duration;

use super::AnyFilter;
use super::stage::Nature;
use crate::Field;
use crate::component::{AnyInput, AnyMetrics, AnyOutput, AnyUpload, Wishes};
use crate::format::Binder;
use crate::metrics::{Counter, Meter};
use crate::record::Shape;

pub(crate) struct Plan {
    /// The topology's file.
    pub name: String,
    pub digests: Digests,
    pub settings: Settings,
    pub binder: Binder,
    pub input: Part<Box<dyn AnyInput>>,
    pub graph: Graph,
    pub upload: Option<Part<Box<dyn AnyUpload>>>,
    pub metrics: Option<Part<Box<dyn AnyMetrics>>>,
    pub meter: Meter,
}

/// Hashes of parts of a topology, with its variables expanded.
pub(crate) struct Digests {
    /// The input and the outputs. It names the job's state.
    pub job: String,
    /// All that shapes the result.
    pub result: String,
    /// The input and how it is read.
    pub intake: String,
    pub upload: String,
    pub metrics: String,
}

#[derive(Default)]
pub(crate) struct Graph {
    /// Filters and outputs. Each comes after the one that feeds it.
    pub stages: Vec<Stage>,
    /// The stages that the input feeds.
    pub roots: Vec<Edge>,
    /// The stages that the rejects feed, and the fields of a reject.
    pub reject_roots: Vec<Edge>,
    pub reject_fields: Vec<Field>,
    /// `[validation]` failures, by field.
    pub invalid: BTreeMap<String, Counter>,
    /// Whether the stateless filters have been started.
    pub prepared: bool,
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub endless: bool,
    pub workers: usize,
    /// Whether the sources are read one after another.
    pub ordered: bool,
    pub max_record: usize,
    pub buffer_share: usize,
    pub checkpoint_interval: Option<Duration>,
    pub shutdown_timeout: Duration,
    pub idle_timeout: Duration,
    pub upload_backlog: u64,
    pub partition: Option<(u32, u32)>,
}

/// A component with its names.
#[derive(Clone)]
pub(crate) struct Part<T> {
    pub component: T,
    pub name: &'static str,
    /// As in `filter 2 (NotNull)`.
    pub label: String,
    pub wishes: Wishes,
}

impl<T> Part<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> Option<U>) -> Option<Part<U>> {
        Some(Part { component: convert(self.component)?, name: self.name, label: self.label, wishes: self.wishes })
    }
}

pub(crate) struct Stage<W = Work> {
    pub work: W,
    pub name: &'static str,
    pub label: String,
    /// How many fields the topology had named by then. It can hold no later one.
    pub fields: usize,
    /// Names its state.
    pub key: String,
    /// What the records that reach it hold, and those that leave it.
    pub shape: Shape,
    pub after: Shape,
    pub wishes: Wishes,
    pub cleared: Counter,
    pub of_rejects: bool,
    /// Whether its rejects are meant, as those of `[validation]` are.
    pub deliberate: bool,
    pub next: Vec<Edge>,
}

pub(crate) enum Work {
    Filter(Box<dyn AnyFilter>),
    Output { instances: Vec<Box<dyn AnyOutput>>, sharding: Option<Field>, upload: bool },
}

#[derive(Clone, Copy)]
pub(crate) struct Edge {
    /// The tag whose records take it, or else those that are kept.
    pub tag: Option<usize>,
    pub to: usize,
    /// Whether it is the main chain's.
    pub chain: bool,
}

impl Stage {
    /// Whether it takes a share of `buffer_memory`.
    pub fn buffers(&self) -> bool {
        match &self.work {
            Work::Filter(filter) => filter.nature() == Nature::Merging,
            Work::Output { .. } => !self.wishes.folders.is_empty(),
        }
    }

    /// Whether its result would depend on how sources interleave.
    pub fn needs_order(&self) -> bool {
        matches!(&self.work, Work::Filter(filter) if filter.nature() == Nature::Keyed || self.wishes.single)
    }
}
