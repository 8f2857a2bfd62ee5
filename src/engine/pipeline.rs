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
use super::{Edge, Run, Stage, Work};
use crate::component::AnyOutput;
use crate::metrics::{Counter, Meter, StageStats};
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
    pub meters: Vec<Meter>,
}

impl Tallies {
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
    pub reject_fields: [Field; 5],
}

/// Names what an instance of an output has saved.
pub(super) fn instance_key(key: &str, instance: usize) -> String {
    format!("{key}-{instance}")
}

impl Pipeline {
    /// Starts every stage, gives back its state, and makes the workers' copies. `journal` and
    /// `watermark` find a stage's state by its key.
    pub fn start(
        shared: &Arc<Shared>,
        stages: Vec<Stage>,
        (roots, reject_roots, reject_fields): (Vec<Edge>, Vec<Edge>, [Field; 5]),
        journal: &dyn Fn(&str) -> Journal,
        watermark: &dyn Fn(&str) -> Option<i64>,
    ) -> Result<(Arc<Pipeline>, Vec<Worker>)> {
        let mut owns: Vec<Vec<Own>> = (0..shared.settings.workers).map(|_| Vec::new()).collect();
        let mut nodes = Vec::new();
        for Stage { work, name, label, key, shape, wishes, cleared, of_rejects, deliberate, next } in stages {
            let live = guard(|| match work {
                Work::Filter(mut whole) => {
                    whole.start(&shared.handle(&key, &label))?;
                    for own in &mut owns {
                        own.push(if wishes.single { Own::Nothing } else { Own::Filter(whole.fork()) });
                    }
                    let journal = (whole.nature() != Nature::Stateless).then(|| journal(&key));
                    journal.iter().try_for_each(|journal| journal.replay(|entry| whole.load(entry)))?;
                    Ok(Live::Filter {
                        whole: Mutex::new(whole),
                        journal: journal.map(Mutex::new),
                        clock: Mutex::new(Clock::new(watermark(&key))),
                    })
                }
                Work::Output { instances, sharding, upload } => {
                    let mut opened = Vec::new();
                    for (index, mut instance) in instances.into_iter().enumerate() {
                        let run = shared.handle(&instance_key(&key, index), &label);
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
                stage: Stage { work, name, label, key, shape, wishes, cleared, of_rejects, deliberate, next },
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
        let pipeline = Arc::new(Pipeline { nodes, roots, reject_roots, reject_fields });
        let workers = owns.into_iter().map(|own| Worker::new(shared.clone(), pipeline.clone(), own)).collect();
        Ok((pipeline, workers))
    }

    pub fn tallies(&self) -> Vec<(StageStats, Tally)> {
        let names = |stage: &Stage<Live>| StageStats {
            name: stage.name.into(),
            label: stage.label.clone(),
            is_output: matches!(stage.work, Live::Output { .. }),
            of_rejects: stage.of_rejects,
            ..StageStats::default()
        };
        self.nodes
            .iter()
            .filter(|node| !node.stage.deliberate)
            .map(|node| (names(&node.stage), node.tally.clone()))
            .collect()
    }

    /// Calls something on each instance of each output, with the key of what it saves.
    pub fn each_output(
        &self,
        mut call: impl FnMut(&mut dyn AnyOutput, &dyn Fn() -> String) -> Result<()>,
    ) -> Result<()> {
        for Node { stage, .. } in &self.nodes {
            let Live::Output { instances, .. } = &stage.work else { continue };
            for (index, instance) in instances.iter().enumerate() {
                guard(|| call(&mut **instance.lock(), &|| instance_key(&stage.key, index)))
                    .with_context(|| stage.label.clone())?;
            }
        }
        Ok(())
    }
}
