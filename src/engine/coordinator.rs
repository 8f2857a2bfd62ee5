//! The life of a run: recover, start the threads, checkpoint, stop, and say how it went.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use crossbeam_channel::{Receiver, select};
use parking_lot::Mutex;
use tracing::{info, warn};

use super::checkpoint::Checkpointer;
use super::options::Order;
use super::pipeline::{Pipeline, Tallies};
use super::shared::{Abort, Halt, Shared, Stopped};
use super::uploader::Uploader;
use super::worker::{Worker, work};
use super::{Feed, Part, Plan, RunOptions, Status, Summary, Work, guard, memory};
use crate::component::{AnyInput, AnyMetrics, AnyUpload};
use crate::config::Mistakes;
use crate::state::{Store, Unsent};
use crate::{Ending, Result};

const TICK: Duration = Duration::from_millis(100);

type Finisher = Box<dyn FnOnce() -> Result<()>>;

enum Outcome {
    Ended(Box<Summary>, Option<Finisher>),
    /// The batch must start over, for this reason.
    Again(String),
    /// A daemon has drained, to go on with another input.
    Replaced(Box<Plan>),
}

pub(crate) fn run(plans: &mut dyn FnMut() -> Result<Plan, Mistakes>, options: &RunOptions) -> Summary {
    let (mut next, mut changed) = (None, None);
    let (summary, finisher) = loop {
        let plan = next.take().map_or_else(&mut *plans, Ok).map_err(anyhow::Error::from);
        match plan.and_then(|plan| attempt(plan, options, changed.take())) {
            Ok(Outcome::Ended(summary, finisher)) => break (*summary, finisher),
            Ok(Outcome::Again(reason)) => changed = Some(reason),
            Ok(Outcome::Replaced(plan)) => next = Some(*plan),
            Err(error) => break (Summary::failed(error), None),
        }
    };
    options.on_end.iter().for_each(|observer| observer(&summary));
    match finisher.map_or(Ok(()), |finish| finish()) {
        Ok(()) => summary,
        Err(error) => Summary { status: Status::Failed, message: Some(format!("{error:#}")), ..summary },
    }
}

/// Decides whether a batch goes on from the last checkpoint, and clears it away if not.
fn recover(store: &mut Store, plan: &Plan, changed: Option<String>) -> Result<()> {
    let last = store.recovered();
    if plan.settings.endless {
        return store.mark_daemon();
    }
    if last.topology.is_empty() {
        return Ok(());
    }
    let reason = match changed {
        _ if last.unreplayable || last.endless => return store.reset(None),
        _ if last.topology != plan.fingerprint => "the topology has changed".into(),
        Some(reason) => reason,
        None if !last.resumable && !last.complete => "an output cannot resume".into(),
        None if !last.complete && !store.resume()? => "files that it wrote are gone".into(),
        None => {
            info!("resuming an unfinished run of {}", plan.name);
            return Ok(());
        }
    };
    if last.complete {
        return store.reset(None);
    }
    warn!("starting over, and replacing what an unfinished run published: {reason}");
    let upload = plan.upload.as_ref();
    store.reset(Some(&|path| {
        upload.map_or(Ok(()), |upload| guard(|| upload.component.retract(path)).context(upload.label.clone()))
    }))
}

fn attempt(plan: Plan, options: &RunOptions, changed: Option<String>) -> Result<Outcome> {
    let mut store = Store::open(&options.state_dir, &plan.job)?;
    recover(&mut store, &plan, changed)?;
    let Plan {
        fingerprint,
        intake,
        settings,
        binder,
        input,
        stages,
        roots,
        reject_roots,
        reject_fields,
        upload,
        metrics,
        invalid,
        meter,
        ..
    } = plan;
    let resumable = stages.iter().all(|stage| stage.wishes.resumable || matches!(stage.work, Work::Filter(_)));
    let (wake, woken) = crossbeam_channel::bounded(1);
    let shared = Shared::new(settings, binder, Arc::new(store), Arc::new(Uploader::default()), wake);
    let (store, complete) = (&shared.store, shared.store.recovered().complete);

    let started = (|| {
        let metrics = open_metrics(&shared, metrics)?;
        start_upload(&shared, upload, &store.recovered().unsent)?;
        // A batch that had written everything only sees whether its sources are still the same.
        let (stages, edges) = if complete {
            (Vec::new(), (Vec::new(), Vec::new(), reject_fields))
        } else {
            (stages, (roots, reject_roots, reject_fields))
        };
        let watermark = |key: &str| store.recovered().watermarks.get(key).copied();
        anyhow::Ok((metrics, Pipeline::start(&shared, stages, edges, &|key| store.journal(key), &watermark)?))
    })();
    let (metrics, (pipeline, workers)) = started.inspect_err(|_| {
        shared.halt.set();
        shared.uploader.close();
        store.sweep();
    })?;
    *shared.tallies.write() = Tallies { stages: pipeline.tallies(), invalid, meters: vec![meter] };

    let workers: Arc<[Mutex<Worker>]> = workers.into_iter().map(Mutex::new).collect();
    let mut threads = Vec::new();
    for index in 0..workers.len() {
        let (shared, workers) = (shared.clone(), workers.clone());
        threads.push(thread::Builder::new().name("worker".into()).spawn(move || work(&shared, &workers[index]))?);
    }
    shared.queue.resume();
    let reporter = Reporter::start(&shared, metrics, options)?;
    let (input_label, input) = (input.label.clone(), start_input(&shared, input)?);
    options.on_ready.iter().for_each(|observer| observer(&()));

    let checkpointer = Checkpointer::new(shared.clone(), fingerprint, resumable);
    let (signal, stopped, successor) = (None, None, None);
    let mut session = Session {
        shared: shared.clone(),
        options,
        woken,
        pipeline,
        workers,
        checkpointer,
        reporter,
        intake,
        signal,
        stopped,
        successor,
    };
    let mut returned = None;
    let ending = session.supervise(&input, &mut returned).unwrap_or_else(|error| {
        shared.fail(error);
        None
    });
    shared.halt.set();
    shared.queue.close();
    threads.into_iter().for_each(|thread| drop(thread.join()));
    session.finish_uploads();
    if let Some(mut input) = returned.or_else(|| input.recv_timeout(Duration::from_secs(2)).ok()) {
        guard(|| input.close()).context(input_label).unwrap_or_else(|error| shared.fail(error));
    }
    session.conclude(ending)
}

fn open_metrics(
    shared: &Arc<Shared>,
    mut metrics: Option<Part<Box<dyn AnyMetrics>>>,
) -> Result<Option<Part<Box<dyn AnyMetrics>>>> {
    if let Some(Part { component, label, .. }) = &mut metrics {
        guard(|| component.open(&shared.handle("metrics", label))).context(label.clone())?;
    }
    Ok(metrics)
}

fn start_upload(shared: &Arc<Shared>, upload: Option<Part<Box<dyn AnyUpload>>>, unsent: &[Unsent]) -> Result<()> {
    let Some(Part { mut component, label, .. }) = upload else {
        unsent
            .iter()
            .for_each(|file| warn!("{} was never uploaded, and the topology has no upload now", file.path.display()));
        return Ok(());
    };
    let leftovers = guard(|| component.open(&shared.handle("upload", &label))).context(label.clone())?;
    shared.uploader.set(component, label);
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

/// The input comes back through the channel when it has ended.
fn start_input(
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

/// Gives the stats to the observer and the metrics component, on a thread that nothing waits for.
struct Reporter {
    done: Arc<Halt>,
    thread: Option<JoinHandle<()>>,
}

impl Reporter {
    fn start(
        shared: &Arc<Shared>,
        mut metrics: Option<Part<Box<dyn AnyMetrics>>>,
        options: &RunOptions,
    ) -> Result<Reporter> {
        let (shared, done, observer) = (shared.clone(), Arc::new(Halt::default()), options.on_stats.clone());
        let ended = done.clone();
        let thread = thread::Builder::new().name("stats".into()).spawn(move || {
            loop {
                let going = ended.sleep(
                    Duration::from_secs(1) - Duration::from_nanos(shared.started.elapsed().subsec_nanos().into()),
                );
                let mut stats = shared.stats();
                if let Some(Part { component, label, .. }) = &mut metrics {
                    stats.measures = shared.tallies.read().meters.iter().flat_map(|meter| meter.collect()).collect();
                    match guard(|| Ok(component.report(&stats))) {
                        Ok(reported) => reported.unwrap_or_else(|error| warn!("{label}: {error:#}")),
                        Err(panic) => shared.fail_gently(panic.context(label.clone())),
                    }
                }
                if !going {
                    return;
                }
                observer.iter().for_each(|observer| observer(&stats));
            }
        })?;
        Ok(Reporter { done, thread: Some(thread) })
    }

    fn end(&mut self) {
        self.done.set();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

struct Session<'a> {
    shared: Arc<Shared>,
    options: &'a RunOptions,
    woken: Receiver<()>,
    pipeline: Arc<Pipeline>,
    workers: Arc<[Mutex<Worker>]>,
    checkpointer: Checkpointer,
    reporter: Reporter,
    intake: String,
    signal: Option<i32>,
    stopped: Option<Instant>,
    successor: Option<Box<Plan>>,
}

impl Session<'_> {
    /// Runs until the last checkpoint, and says what kind that was.
    fn supervise(
        &mut self,
        input: &Receiver<Box<dyn AnyInput>>,
        returned: &mut Option<Box<dyn AnyInput>>,
    ) -> Result<Option<Ending>> {
        let shared = self.shared.clone();
        let (mut last, mut cost, mut ticked) = (Instant::now(), Duration::ZERO, Instant::now());
        loop {
            self.listen(self.interval(cost).saturating_sub(last.elapsed()).clamp(Duration::from_millis(2), TICK))?;
            if shared.is_abandoned() {
                return Ok(None);
            }
            *returned = returned.take().or_else(|| input.try_recv().ok());
            if returned.is_some() && shared.queue.is_drained() {
                break;
            }
            if self.is_overdue() {
                shared.fail_gently(anyhow!("the input did not stop within [general] shutdown_timeout"));
                break;
            }
            if ticked.elapsed() >= TICK {
                ticked = Instant::now();
                memory::check()?;
                self.pipeline.each_output(|output, _| output.tick())?;
            }
            if !shared.halt.is_set()
                && let Some(error) = shared.uploader.failure()
            {
                shared.fail_gently(error);
            }
            shared.queue.throttle(shared.uploader.is_full(shared.settings.upload_backlog));
            // A checkpoint that is asked for comes early, but checkpoints never take all the time.
            let asked = shared.wants_checkpoint.load(Relaxed) || shared.files.has_sealed();
            let periodic =
                self.checkpointer.manifest.resumable || shared.settings.endless || shared.unreplayable.load(Relaxed);
            let due = periodic && last.elapsed() >= self.interval(cost) || asked && last.elapsed() >= cost * 10;
            if due && !shared.store.recovered().complete && self.can_checkpoint()? {
                let start = Instant::now();
                cost = self.checkpoint(None)?.unwrap_or(cost);
                last = if shared.settings.endless { start } else { Instant::now() };
            } else if due {
                last = Instant::now();
            }
        }

        let interrupted = shared.halt.is_set() && !shared.settings.endless;
        if let Some(key) = shared.unseen.lock().keys().next().filter(|_| !interrupted && !shared.settings.endless) {
            shared.abandon(Abort::StartOver(format!("{key} is gone")));
            return Ok(None);
        }
        // What a pipe has given cannot be read again, so a stop ends it as its close would.
        let ends = !interrupted || shared.unreplayable.load(Relaxed) && self.signal.is_some();
        let ending = if ends { Ending::Finished } else { Ending::Interrupted };
        if !shared.store.recovered().complete && (ends || self.can_checkpoint()?) {
            self.checkpoint(Some(ending))?;
        }
        Ok(Some(if interrupted { Ending::Interrupted } else { ending }))
    }

    /// The time between periodic checkpoints, given how long the last held the workers still.
    fn interval(&self, cost: Duration) -> Duration {
        let settings = &self.shared.settings;
        let live = settings.endless || self.shared.unreplayable.load(Relaxed);
        settings.checkpoint_interval.unwrap_or(if live {
            Duration::from_secs(1).max(cost * 5)
        } else {
            Duration::from_secs(5).max(cost * 40)
        })
    }

    fn listen(&mut self, time: Duration) -> Result<()> {
        select! {
            recv(self.options.control.orders) -> order => match order? {
                Order::Stop(signal) => {
                    (self.signal, self.successor) = (self.signal.or(Some(signal)), None);
                    self.shared.stop();
                }
                Order::Reload(_) if self.shared.halt.is_set() => {}
                Order::Reload(plan) => self.reload(plan)?,
            },
            recv(self.woken) -> _ => {},
            default(time) => {},
        }
        Ok(())
    }

    fn reload(&mut self, plan: Box<Plan>) -> Result<()> {
        let _ = &self.intake;
        self.successor = Some(plan);
        self.shared.stop();
        Ok(())
    }

    fn is_overdue(&mut self) -> bool {
        let stopping = self.signal.is_some() || self.shared.trouble.lock().is_some() || self.successor.is_some();
        stopping && self.stopped.get_or_insert_with(Instant::now).elapsed() > self.shared.settings.shutdown_timeout
    }

    fn can_checkpoint(&self) -> Result<bool> {
        let mut can = true;
        self.pipeline.each_output(|output, _| {
            can &= output.can_checkpoint();
            Ok(())
        })?;
        Ok(can)
    }

    /// Returns how long the workers stood still, if it was taken.
    fn checkpoint(&mut self, ending: Option<Ending>) -> Result<Option<Duration>> {
        let shared = self.shared.clone();
        shared.queue.pause();
        let start = Instant::now();
        if shared.is_abandoned() || ending != Some(Ending::Finished) && !self.can_checkpoint()? {
            shared.queue.resume();
            return Ok(None);
        }
        let sealed = self.checkpointer.seal(&self.pipeline, &self.workers, ending, &|_| false)?;
        shared.wants_checkpoint.store(false, Relaxed);
        let cost = start.elapsed();
        if ending.is_none() {
            shared.queue.resume();
        }
        // A component's own thread may have failed the run while it was being drained.
        if !shared.is_abandoned() {
            self.checkpointer.commit(sealed)?;
        }
        Ok(Some(cost))
    }

    fn finish_uploads(&mut self) {
        let uploader = self.shared.uploader.clone();
        uploader.end();
        while !self.shared.is_abandoned() && !uploader.wait(TICK) && !self.is_overdue() {
            let _ = self.listen(Duration::ZERO);
        }
        uploader.close();
        // An attempt that is under way deletes its file when it succeeds, which the next run must not meet.
        if matches!(*self.shared.abort.lock(), Some(Abort::StartOver(_))) {
            while uploader.is_sending() {
                thread::sleep(Duration::from_millis(10));
            }
        }
    }

    fn conclude(mut self, ending: Option<Ending>) -> Result<Outcome> {
        self.reporter.end();
        let shared = self.shared.clone();
        let (signal, successor) = (self.signal, self.successor.take());
        drop(self);
        shared.store.sweep();
        let abort = shared.abort.lock().take();
        let reader_left = matches!(abort, Some(Abort::ReaderLeft));
        let failure = match abort {
            Some(Abort::StartOver(reason)) => {
                shared.store.unlock();
                return Ok(Outcome::Again(reason));
            }
            Some(Abort::Failed(error)) => Some(error),
            Some(Abort::ReaderLeft) => None,
            None => shared.uploader.failure().or(shared.trouble.lock().take()),
        };
        if let (Some(plan), true) = (successor, failure.is_none() && !reader_left) {
            shared.rejects.lock().message().inspect(|message| warn!("{message}"));
            shared.store.unlock();
            return Ok(Outcome::Replaced(plan));
        }
        let rejects = shared.rejects.lock();
        let interrupted = signal.filter(|_| ending == Some(Ending::Interrupted));
        let (status, message) = match (failure, interrupted, rejects.message()) {
            (Some(error), ..) => (Status::Failed, Some(format!("{error:#}"))),
            (_, Some(signal), _) if shared.unreplayable.load(Relaxed) => {
                (Status::Interrupted(signal), Some("interrupted; all that was read is written".into()))
            }
            (_, Some(signal), _) => {
                (Status::Interrupted(signal), Some("interrupted; the same command resumes the run".into()))
            }
            (.., Some(message)) if !reader_left => (Status::Rejects, Some(message)),
            _ => (Status::Done, None),
        };
        let finished = matches!(status, Status::Done | Status::Rejects) && !shared.settings.endless;
        let finisher: Option<Finisher> = if finished || !shared.store.manifest_path().exists() {
            Some(Box::new(shared.store.finisher()?))
        } else {
            shared.store.unlock();
            None
        };
        let summary = Summary {
            status,
            message,
            stats: shared.stats(),
            rejects: rejects.tally.count,
            rejects_file: rejects.tally.path.clone(),
        };
        Ok(Outcome::Ended(Box::new(summary), finisher))
    }
}
