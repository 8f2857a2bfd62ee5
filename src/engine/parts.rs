//! Starts the components that stand outside the chain: input, upload and metrics.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Context;
use crossbeam_channel::Receiver;
use parking_lot::Mutex;
use tracing::warn;

use super::shared::{Halt, Shared, Stopped};
use super::{Feed, Part, RunOptions, guard};
use crate::Result;
use crate::component::{AnyInput, AnyMetrics, AnyUpload};
use crate::metrics::Stats;
use crate::state::Unsent;

pub(super) fn start_upload(
    shared: &Arc<Shared>,
    upload: Option<Part<Box<dyn AnyUpload>>>,
    unsent: &[Unsent],
) -> Result<()> {
    let Some(Part { mut component, label, .. }) = upload else {
        shared.uploader.set(None);
        unsent
            .iter()
            .for_each(|file| warn!("{} was never uploaded, and the topology has no upload now", file.path.display()));
        return Ok(());
    };
    let leftovers = guard(|| component.open(&shared.handle("upload", &label))).context(label.clone())?;
    shared.uploader.set(Some((component.into(), label)));
    let leftovers = leftovers.into_iter().map(|path| Unsent { path, replace: !shared.settings.endless });
    for file in leftovers.chain(unsent.iter().cloned()) {
        // It may have been sent in the meantime.
        if let Err(error) = shared.uploader.add(file.clone(), 0, &|| Ok(()))
            && file.path.exists()
        {
            return Err(error).with_context(|| format!("cannot upload {}", file.path.display()));
        }
    }
    Ok(())
}

pub(super) fn open_input(shared: &Arc<Shared>, input: &mut Part<Box<dyn AnyInput>>) -> Result<()> {
    guard(|| input.component.open(&shared.handle("input", &input.label))).context(input.label.clone())
}

/// The input comes back through the channel when it has ended.
pub(super) fn start_input(
    shared: &Arc<Shared>,
    Part { mut component, label, .. }: Part<Box<dyn AnyInput>>,
) -> Result<Receiver<Box<dyn AnyInput>>> {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    let shared = shared.clone();
    thread::Builder::new().name("input".into()).spawn(move || {
        match guard(|| component.run(&Feed { run: shared.handle("input", &label) })).context(label) {
            Err(error) if Stopped::caused(&error) => {}
            Err(error) if shared.settings.endless => shared.fail_gently(error),
            Err(error) => shared.fail(error),
            Ok(()) => {}
        }
        let _ = sender.send(component);
        shared.wake();
    })?;
    Ok(receiver)
}

type MetricsPart = Option<Part<Box<dyn AnyMetrics>>>;

/// Gives the stats to the observer and the metrics component, on a thread that nothing waits for.
#[derive(Default)]
pub(super) struct Reporter {
    metrics: Arc<Mutex<MetricsPart>>,
    done: Arc<Halt>,
    thread: Option<JoinHandle<()>>,
}

impl Reporter {
    /// Opens a metrics component in place of the present one, which makes its last report and frees its
    /// port first.
    pub fn open(&self, shared: &Arc<Shared>, mut metrics: MetricsPart) -> Result<()> {
        let mut slot = self.metrics.lock();
        report(shared, &mut slot.take(), &mut shared.stats());
        if let Some(Part { component, label, .. }) = &mut metrics {
            guard(|| component.open(&shared.handle("metrics", label))).context(label.clone())?;
        }
        *slot = metrics;
        Ok(())
    }

    pub fn start(&mut self, shared: &Arc<Shared>, options: &RunOptions) -> Result<()> {
        let (shared, done, metrics) = (shared.clone(), self.done.clone(), self.metrics.clone());
        let observer = options.on_stats.clone();
        let each_second = move || loop {
            let past_second = Duration::from_nanos(shared.started.elapsed().subsec_nanos().into());
            let going = done.sleep(Duration::from_secs(1) - past_second);
            // Totals taken before the lock could be older than those that a reload has just reported.
            let mut slot = metrics.lock();
            let mut stats = shared.stats();
            report(&shared, &mut slot, &mut stats);
            drop(slot);
            if !going {
                return;
            }
            observer.iter().for_each(|observer| observer(&stats));
        };
        self.thread = Some(thread::Builder::new().name("stats".into()).spawn(each_second)?);
        Ok(())
    }
}

fn report(shared: &Shared, metrics: &mut MetricsPart, stats: &mut Stats) {
    let Some(Part { component, label, .. }) = metrics else { return };
    stats.measures = shared.tallies.read().meter.collect();
    match guard(|| Ok(component.report(stats))) {
        Ok(reported) => reported.unwrap_or_else(|error| warn!("{label}: {error:#}")),
        Err(panic) => shared.fail_gently(panic.context(label.clone())),
    }
}

/// The last report is made as it goes.
impl Drop for Reporter {
    fn drop(&mut self) {
        self.done.set();
        drop(self.thread.take().map(JoinHandle::join));
    }
}
