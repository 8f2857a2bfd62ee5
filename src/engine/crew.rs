//! The workers that stand still during a checkpoint, lent to a filter that has much to emit.

use std::thread;

use parking_lot::Mutex;

use super::shared::Stopped;
use super::worker::Worker;
use crate::{Emitter, Result};

#[derive(Clone, Copy, Default)]
pub(crate) struct Crew<'a> {
    workers: &'a [Mutex<Worker>],
    /// The filter's index.
    stage: usize,
}

impl<'a> Crew<'a> {
    pub(super) fn new(workers: &'a [Mutex<Worker>], stage: usize) -> Crew<'a> {
        Crew { workers, stage }
    }

    pub fn is_empty(self) -> bool {
        self.workers.is_empty()
    }

    /// Runs `work` here with `own`, and a clone of it for each worker at the same time.
    pub fn share(
        self,
        own: &mut Emitter,
        mut work: impl FnMut(&mut Emitter) -> Result<()> + Clone + Send,
    ) -> Result<()> {
        thread::scope(|scope| {
            let start = |worker: &'a Mutex<Worker>| {
                let work = work.clone();
                let help = move || worker.lock().emit(self.stage, Crew::default(), work);
                thread::Builder::new().name("worker".into()).spawn_scoped(scope, help)
            };
            let threads = self.workers.iter().map(start).collect::<Result<Vec<_>, _>>()?;
            let mut results = vec![work(own)];
            let ends = threads.into_iter().map(|thread| thread.join());
            results.extend(ends.map(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic))));
            // A cause comes before the stops that it has led to.
            results.sort_by_key(|result| result.as_ref().is_err_and(Stopped::caused));
            results.into_iter().collect()
        })
    }
}
