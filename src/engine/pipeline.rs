//! A plan's filters and outputs, started.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;

use super::clock::Clock;
use super::keyed::SHARDS;
use super::shared::Shared;
use super::stage::{AnyFilter, Nature, guard};
use super::worker::{Own, Worker};
use super::{Edge, Graph, Run, Settings, Stage, Work};
use crate::component::AnyOutput;
use crate::metrics::{Counter, Meter, StageStats};
use crate::state::Manifest;
use crate::{Field, Journal, Result};

/// The counts of one stage.
#[derive(Clone, Default)]
pub(super) struct Tally {
    pub received: Counter,
    pub made: Counter,
    pub passed: Counter,
    pub dropped: Counter,
    pub absorbed: Counter,
    pub rejected: Counter,
    pub cleared: Counter,
}

/// Where the stats find the stages' counts.
#[derive(Default)]
pub(super) struct Tallies {
    pub stages: Vec<(StageStats, Tally)>,
    pub invalid: BTreeMap<String, Counter>,
    pub meter: Meter,
}

impl Tallies {
    /// Takes in a pipeline's counts. After a reload each goes on from that of the stage with its
    /// label, and stages that have gone stay listed, so that the totals still add up.
    fn adopt(&mut self, nodes: &mut [Node], invalid: BTreeMap<String, Counter>) {
        for Node { stage, tally, .. } in nodes.iter_mut().filter(|node| !node.stage.deliberate) {
            if let Some((_, earlier)) = self.stages.iter_mut().find(|(names, _)| names.label == stage.label) {
                tally.cleared.add(earlier.cleared.get());
                earlier.cleared = tally.cleared.clone();
                *tally = earlier.clone();
                continue;
            }
            let (name, label, of_rejects) = (stage.name.into(), stage.label.clone(), stage.of_rejects);
            let is_output = matches!(stage.work, Live::Output { .. });
            let after = stage.wishes.after.clone();
            let names = StageStats { name, label, is_output, of_rejects, after, ..StageStats::default() };
            self.stages.push((names, tally.clone()));
        }
        for (field, count) in invalid {
            count.add(self.invalid.get(&field).map_or(0, Counter::get));
            self.invalid.insert(field, count);
        }
    }

    pub fn stages(&self) -> Vec<StageStats> {
        let now = |(names, tally): &(StageStats, Tally)| StageStats {
            received: tally.received.get(),
            made: tally.made.get(),
            passed: tally.passed.get(),
            dropped: tally.dropped.get(),
            absorbed: tally.absorbed.get(),
            rejected: tally.rejected.get(),
            cleared: tally.cleared.get(),
            ..names.clone()
        };
        self.stages.iter().map(now).collect()
    }
}

pub(super) enum Live {
    Filter { whole: Mutex<Box<dyn AnyFilter>>, journal: Option<Mutex<Journal>>, clock: Mutex<Clock> },
    Output { instances: Vec<Mutex<Box<dyn AnyOutput>>>, sharding: Option<Field> },
}

pub(super) struct Node {
    pub stage: Stage<Live>,
    pub tally: Tally,
    /// Its first step in a batch's order.
    pub step: u32,
}

pub(super) struct Pipeline {
    pub nodes: Vec<Node>,
    pub roots: Vec<Edge>,
    pub reject_roots: Vec<Edge>,
    pub reject_fields: Vec<Field>,
}

/// Names what an instance of an output has saved.
fn instance_key(key: &str, name: &str, instance: usize) -> String {
    format!("{key}-{name}-{instance}")
}

impl Pipeline {
    /// Starts the filters that hold no state, which may run beside those of another pipeline.
    pub fn start_stateless(shared: &Arc<Shared>, graph: &mut Graph, settings: &Settings) -> Result<()> {
        for Stage { work, key, label, .. } in graph.stages.iter_mut().filter(|_| !graph.prepared) {
            if let Work::Filter(filter) = work
                && filter.nature() == Nature::Stateless
            {
                let run = Run { buffer_memory: settings.buffer_share, ..shared.handle(key, label) };
                guard(|| filter.start(&run)).with_context(|| label.clone())?;
            }
        }
        graph.prepared = true;
        Ok(())
    }

    /// Starts every stage, gives it its state at a checkpoint, and makes the workers' copies.
    pub fn start(
        shared: &Arc<Shared>,
        mut graph: Graph,
        settings: &Settings,
        from: &Manifest,
    ) -> Result<(Arc<Pipeline>, Vec<Worker>)> {
        Pipeline::start_stateless(shared, &mut graph, settings)?;
        let Graph { stages, roots, reject_roots, reject_fields, invalid, .. } = graph;
        let handle = |key: &str, label: &str| Run { buffer_memory: settings.buffer_share, ..shared.handle(key, label) };
        let mut owns: Vec<Vec<Own>> = (0..shared.settings.workers).map(|_| Vec::new()).collect();
        let mut nodes = Vec::new();
        for Stage { work, name, label, fields, key, shape, after, wishes, cleared, of_rejects, deliberate, next } in
            stages
        {
            let live = guard(|| match work {
                Work::Filter(mut whole) => {
                    let stateful = whole.nature() != Nature::Stateless;
                    if stateful {
                        whole.start(&handle(&key, &label))?;
                    }
                    for own in &mut owns {
                        own.push(if wishes.single { Own::Nothing } else { Own::Filter(whole.fork()) });
                    }
                    let journal = stateful.then(|| shared.store.journal(&key, from));
                    journal.iter().try_for_each(|journal| journal.replay(|entry| whole.load(entry)))?;
                    Ok(Live::Filter {
                        whole: Mutex::new(whole),
                        journal: journal.map(Mutex::new),
                        clock: Mutex::new(Clock::new(from.watermarks.get(&key).copied())),
                    })
                }
                Work::Output { instances, sharding, upload } => {
                    let mut opened = Vec::new();
                    for (index, mut instance) in instances.into_iter().enumerate() {
                        let run = handle(&instance_key(&key, name, index), &label);
                        instance.open(&Run { folders: wishes.folders.clone().into(), upload, ..run })?;
                        let mut forked = false;
                        for own in owns.iter_mut().filter(|_| index == 0) {
                            let fork = instance.fork();
                            forked = fork.is_some();
                            own.push(fork.map_or(Own::Nothing, Own::Output));
                        }
                        opened.push(Mutex::new(instance));
                        if forked {
                            break;
                        }
                    }
                    Ok(Live::Output { instances: opened, sharding })
                }
            });
            let work = live.with_context(|| label.clone())?;
            let tally = Tally { cleared: cleared.clone(), ..Tally::default() };
            nodes.push(Node {
                stage: Stage {
                    work,
                    name,
                    label,
                    fields,
                    key,
                    shape,
                    after,
                    wishes,
                    cleared,
                    of_rejects,
                    deliberate,
                    next,
                },
                tally,
                step: 0,
            });
        }

        // Steps are numbered in the order in which a batch meets them. Step 0 is framing.
        let mut waiting: Vec<Edge> = roots.iter().chain(&reject_roots).rev().copied().collect();
        let mut step = 1;
        while let Some(edge) = waiting.pop() {
            nodes[edge.to].step = step;
            step += SHARDS as u32;
            waiting.extend(nodes[edge.to].stage.next.iter().rev());
        }
        shared.tallies.write().adopt(&mut nodes, invalid);
        let pipeline = Arc::new(Pipeline { nodes, roots, reject_roots, reject_fields });
        let workers = owns.into_iter().map(|own| Worker::new(shared.clone(), pipeline.clone(), own)).collect();
        Ok((pipeline, workers))
    }

    /// The stage that the input feeds, unless there are several.
    pub fn only_root(&self) -> Option<&Node> {
        if let [only] = self.roots[..] { Some(&self.nodes[only.to]) } else { None }
    }

    /// Calls something on each instance of each output, with the key of what it saves.
    pub fn each_output(
        &self,
        mut call: impl FnMut(&mut dyn AnyOutput, &dyn Fn() -> String) -> Result<()>,
    ) -> Result<()> {
        for Node { stage, .. } in &self.nodes {
            let Live::Output { instances, .. } = &stage.work else { continue };
            for (index, instance) in instances.iter().enumerate() {
                guard(|| call(&mut **instance.lock(), &|| instance_key(&stage.key, stage.name, index)))
                    .with_context(|| stage.label.clone())?;
            }
        }
        Ok(())
    }
}
