//! The coordinator while records flow: it ticks, takes checkpoints and obeys signals.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use crossbeam_channel::{Receiver, select};
use parking_lot::Mutex;

use super::checkpoint::Checkpointer;
use super::options::Order;
use super::parts::Reporter;
use super::pipeline::Pipeline;
use super::reload::Successor;
use super::shared::{Abort, Shared};
use super::worker::Worker;
use super::{Digests, RunOptions, Settings, memory};
use crate::component::AnyInput;
use crate::{Ending, Result, Topology};

const TICK: Duration = Duration::from_millis(100);

pub(super) struct Session<'a> {
    pub shared: Arc<Shared>,
    pub options: &'a RunOptions,
    pub woken: Receiver<()>,
    pub pipeline: Arc<Pipeline>,
    pub workers: Arc<[Mutex<Worker>]>,
    pub checkpointer: Checkpointer,
    pub reporter: Reporter,
    /// The topology that runs, and what a reload compares with it.
    pub topology: &'a mut Topology,
    pub input_name: &'static str,
    pub digests: Digests,
    /// `Shared` keeps the first settings, and these follow a reload.
    pub settings: Settings,
    pub signal: Option<i32>,
    pub stopped: Option<Instant>,
    pub successor: Option<Successor>,
}

impl Session<'_> {
    /// Runs until the last checkpoint, and says what kind that was.
    pub fn supervise(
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
            shared.queue.throttle(shared.uploader.is_full(self.settings.upload_backlog));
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
        if !interrupted && !shared.settings.endless {
            // The workers' threads end, and free their memory, while the checkpoint waits for the disk.
            shared.queue.close();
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
        let settings = &self.settings;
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
                Order::Reload(topology) if let Some(next) = &mut self.successor => next.later = Some(topology),
                Order::Reload(_) if self.shared.halt.is_set() || !self.settings.endless => {}
                Order::Reload(topology) => self.reload(topology)?,
            },
            recv(self.woken) -> _ => {},
            default(time) => {},
        }
        Ok(())
    }

    fn is_overdue(&mut self) -> bool {
        let stopping = self.signal.is_some() || self.shared.trouble.lock().is_some() || self.successor.is_some();
        stopping && self.stopped.get_or_insert_with(Instant::now).elapsed() > self.settings.shutdown_timeout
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
        let leaves = |key: &str| ending.and(self.successor.as_ref()).is_some_and(|next| !next.heirs.contains(key));
        let sealed = self.checkpointer.seal(&self.pipeline, &self.workers, ending, &leaves)?;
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

    pub fn finish_uploads(&mut self) {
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
}
