//! Swaps a daemon's topology between two batches, while its input goes on.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, ensure};
use tracing::{error, info, warn};

use super::lane::Lane;
use super::parts::start_upload;
use super::pipeline::Pipeline;
use super::session::Session;
use super::{Graph, Plan};
use crate::format::Binder;
use crate::record::Layout;
use crate::{Ending, Error, Result, Topology};

/// The topology to start once the running one has drained, because its input is another.
pub(super) struct Successor {
    pub topology: Box<Topology>,
    /// The keys of the stages whose state it takes over.
    pub heirs: HashSet<String>,
    /// A reload that was asked for during the drain.
    pub later: Option<Box<Topology>>,
}

pub(super) fn refuse(error: Error) {
    error!("not reloaded; the old topology goes on: {error:#}");
}

fn keys(graph: &Graph) -> HashSet<String> {
    graph.stages.iter().map(|stage| stage.key.clone()).collect()
}

impl Session<'_> {
    /// The error is the run's. A topology that cannot start is logged, and the old one goes on.
    pub(super) fn reload(&mut self, topology: Box<Topology>) -> Result<()> {
        let shared = self.shared.clone();
        let meter = shared.tallies.read().meter.clone();
        let Ok(plan) = topology.plan_with(meter.clone()).map_err(|mistakes| refuse(mistakes.into())) else {
            return Ok(());
        };
        if plan.digests.intake != self.digests.intake {
            self.hand_over(topology, &plan).unwrap_or_else(refuse);
            return Ok(());
        }
        let Ok(plan) = self.prepare(plan).map_err(refuse) else { return Ok(()) };

        shared.queue.pause();
        // A filter that the new topology lacks gives up what it holds, as at the end of input.
        let heirs = keys(&plan.graph);
        let leaves = |key: &str| !heirs.contains(key);
        let sealed = self.checkpointer.seal(&self.pipeline, &self.workers, Some(Ending::Finished), &leaves)?;
        if shared.is_abandoned() {
            return Ok(());
        }
        self.checkpointer.commit(sealed)?;
        let name = plan.name.clone();
        match self.swap(plan) {
            Ok(()) => {
                *self.topology = *topology;
                info!("reloaded {name}");
            }
            Err(error) => {
                refuse(error);
                self.swap(self.topology.plan_with(meter)?)?;
            }
        }
        shared.queue.resume();
        self.options.on_ready.iter().for_each(|observer| observer(&()));
        Ok(())
    }

    /// Stops the input, to start again with another.
    fn hand_over(&mut self, topology: Box<Topology>, plan: &Plan) -> Result<()> {
        ensure!(plan.settings.endless, "the new input is not endless");
        // One component's positions mean nothing to another, which therefore starts with no state.
        let mut heirs = HashSet::new();
        if plan.input.name == self.input_name {
            self.shared.store.also_known_as(&plan.digests.job)?;
            heirs = keys(&plan.graph);
        }
        info!("the input has changed; draining, to start again with {}", plan.name);
        self.successor = Some(Successor { topology, heirs, later: None });
        self.shared.stop();
        Ok(())
    }

    /// Does what can fail while the old topology still runs.
    fn prepare(&self, mut plan: Plan) -> Result<Plan> {
        let (new, first) = (&plan.settings, &self.shared.settings);
        if (new.workers, new.max_record) != (first.workers, first.max_record) {
            warn!("the number of workers and max_record_size stay as they are until the next start");
        }
        self.bind(&plan.binder, self.shared.lanes.lock().values())?;
        Pipeline::start_stateless(&self.shared, &mut plan.graph, &plan.settings)?;
        self.shared.store.also_known_as(&plan.digests.job)?;
        Ok(plan)
    }

    /// Binds the open sources, which go on from their headers, to a topology's fields.
    fn bind<'a>(&self, binder: &Binder, lanes: impl Iterator<Item = &'a Arc<Lane>>) -> Result<Vec<Arc<Layout>>> {
        if let Some(titles) = self.shared.binder().titles.get() {
            binder.titles.get_or_init(|| titles.clone());
        }
        lanes
            .map(|lane| {
                Lane::bind(lane.header.as_ref(), binder).with_context(|| format!("cannot read {}", lane.source.name))
            })
            .collect()
    }

    fn swap(&mut self, plan: Plan) -> Result<()> {
        let shared = self.shared.clone();
        // The old outputs go first, since the new ones may want their ports and files.
        self.install(Graph::default())?;
        let Plan { digests, settings, mut binder, graph, upload, metrics, .. } = plan;
        binder.max_record = shared.settings.max_record;
        if std::mem::replace(&mut self.digests.metrics, digests.metrics.clone()) != digests.metrics {
            self.reporter.open(&shared, metrics)?;
        }
        if std::mem::replace(&mut self.digests.upload, digests.upload.clone()) != digests.upload {
            start_upload(&shared, upload, &[])?;
        }
        let lanes = shared.lanes.lock();
        for (layout, lane) in self.bind(&binder, lanes.values())?.into_iter().zip(lanes.values()) {
            *lane.layout.lock() = layout;
        }
        *shared.binder.write() = Arc::new(binder);
        drop(lanes);
        shared.store.replace_saved_outputs(&self.checkpointer.manifest);
        self.checkpointer.idle_timeout = settings.idle_timeout;
        (self.digests, self.settings) = (digests, settings);
        self.install(graph)
    }

    fn install(&mut self, graph: Graph) -> Result<()> {
        let (pipeline, workers) = Pipeline::start(&self.shared, graph, &self.settings, &self.checkpointer.manifest)?;
        self.pipeline = pipeline;
        self.workers.iter().zip(workers).for_each(|(seat, worker)| *seat.lock() = worker);
        Ok(())
    }
}
