//! The life of a run: recover, start the threads, checkpoint, stop, and say how it went.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use tracing::{info, warn};

use super::checkpoint::Checkpointer;
use super::parts::{Reporter, open_input, start_input, start_upload};
use super::pipeline::Pipeline;
use super::reload::refuse;
use super::session::Session;
use super::shared::{Abort, Shared};
use super::worker::{Worker, work};
use super::{Graph, Plan, RunOptions, Status, Summary, Work, guard};
use crate::state::Store;
use crate::{Ending, Result, Topology};

type Finisher = Box<dyn FnOnce() -> Result<()>>;

enum Outcome {
    Ended(Box<Summary>, Option<Finisher>),
    /// The batch must start over, for this reason.
    Again(String),
    /// A daemon has drained, to go on with another input.
    Replaced(Box<Topology>),
}

pub(crate) fn run(mut topology: Topology, options: &RunOptions) -> Summary {
    let (mut changed, mut replaced) = (None, None);
    let (summary, finisher) = loop {
        match attempt(&mut topology, options, changed.take()) {
            Ok(Outcome::Ended(summary, finisher)) => break (*summary, finisher),
            Ok(Outcome::Again(reason)) => changed = Some(reason),
            Ok(Outcome::Replaced(next)) => replaced = Some(std::mem::replace(&mut topology, *next)),
            Err(error) => {
                let Some(old) = replaced.take() else { break (Summary::failed(error), None) };
                refuse(error);
                topology = old;
            }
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
        _ if last.topology != plan.digests.result => "the topology has changed".into(),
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

fn attempt(topology: &mut Topology, options: &RunOptions, changed: Option<String>) -> Result<Outcome> {
    let plan = topology.take_plan()?;
    let mut store = Store::open(&options.state_dir, &plan.digests.job)?;
    recover(&mut store, &plan, changed)?;
    let Plan { digests, settings, binder, mut input, graph, upload, metrics, meter, .. } = plan;
    let resumable = graph.stages.iter().all(|stage| stage.wishes.resumable || matches!(stage.work, Work::Filter(_)));
    let (wake, woken) = crossbeam_channel::bounded(1);
    let shared = Shared::new(settings.clone(), binder, Arc::new(store), options.gate.clone(), wake);
    shared.gate.started(&shared.store);
    shared.files.claim(shared.gate.kept());
    shared.tallies.write().meter = meter;

    let recovered = shared.store.recovered();
    // A batch that had written everything only sees whether its sources are still the same.
    let graph = if recovered.complete { Graph::default() } else { graph };
    let mut reporter = Reporter::default();
    let started = (reporter.open(&shared, metrics))
        .and_then(|()| start_upload(&shared, upload, &recovered.unsent))
        .and_then(|()| Pipeline::start(&shared, graph, &settings, recovered))
        .and_then(|started| open_input(&shared, &mut input).map(|()| started));
    let (pipeline, workers) = started.inspect_err(|_| {
        shared.halt.set();
        shared.uploader.close();
        shared.store.sweep();
        shared.store.unlock();
    })?;

    let workers: Arc<[Mutex<Worker>]> = workers.into_iter().map(Mutex::new).collect();
    let mut threads = Vec::new();
    for index in 0..workers.len() {
        let (shared, workers) = (shared.clone(), workers.clone());
        threads.push(thread::Builder::new().name("worker".into()).spawn(move || work(&shared, &workers[index]))?);
    }
    shared.queue.resume();
    reporter.start(&shared, options)?;
    let (input_name, input_label, input) = (input.name, input.label.clone(), start_input(&shared, input)?);
    options.on_ready.iter().for_each(|observer| observer(&()));

    let mut session = Session {
        checkpointer: Checkpointer::new(shared.clone(), digests.result.clone(), resumable),
        shared: shared.clone(),
        options,
        woken,
        pipeline,
        workers,
        reporter,
        topology,
        input_name,
        digests,
        settings,
        signal: None,
        stopped: None,
        successor: None,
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
    // An input that is stuck in a read must not hang a run that has failed.
    if let Some(mut input) = returned.or_else(|| input.recv_timeout(Duration::from_secs(2)).ok()) {
        guard(|| input.close()).context(input_label).unwrap_or_else(|error| shared.fail(error));
    }
    conclude(session, ending)
}

fn conclude(mut session: Session, ending: Option<Ending>) -> Result<Outcome> {
    let shared = session.shared.clone();
    let (signal, successor, options) = (session.signal, session.successor.take(), session.options);
    drop(session);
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
    if let (Some(successor), true) = (successor, failure.is_none() && !reader_left) {
        shared.rejects.lock().message().inspect(|message| warn!("{message}"));
        shared.store.unlock();
        successor.later.into_iter().for_each(|topology| options.control.reload(*topology));
        return Ok(Outcome::Replaced(successor.topology));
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
