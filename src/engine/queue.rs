//! Hands work to the workers, and holds them still for a checkpoint.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::lane::{Chunk, Lane, Pulled, Reading};
use super::shared::Stopped;
use super::{Receipt, Turn};
use crate::Result;

/// How many sources may wait to be opened. An input fetches no further ahead than this.
const WAITING: usize = 32;

/// What an input's own thread has made.
pub(super) enum Job {
    Chunk(Chunk),
    Mark(Receipt),
}

pub(super) enum Task {
    Open { pulled: Pulled, early: bool },
    Read(Reading, Turn),
    Chunk(Chunk, Turn),
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    bytes: usize,
    waiting: VecDeque<Pulled>,
    /// Open sources that no worker is reading from just now.
    idle: VecDeque<Reading>,
    open: usize,
    most_open: usize,
    /// Whether the next source is to be opened before a worker is free for it.
    early: bool,
    busy: usize,
    /// Those of the jobs that have been taken.
    receipts: Vec<Receipt>,
    paused: bool,
    throttled: bool,
    /// Whether sources are no longer opened or read.
    stopping: bool,
    closed: bool,
}

impl State {
    fn is_drained(&self) -> bool {
        self.busy == 0 && self.jobs.is_empty() && (self.stopping || self.open == 0 && self.waiting.is_empty())
    }
}

/// Jobs are taken in the order in which they came, and a pause waits for all that were taken. So a
/// checkpoint always holds a whole prefix of each source, and need not wait for the queue to empty.
pub(super) struct Queue {
    state: Mutex<State>,
    /// Wakes the workers.
    work: Condvar,
    /// Wakes the input and the coordinator.
    room: Condvar,
    most_bytes: usize,
}

impl Queue {
    pub fn new(workers: usize, most_open: usize) -> Queue {
        let state = Mutex::new(State { most_open, paused: true, ..State::default() });
        Queue { state, work: Condvar::new(), room: Condvar::new(), most_bytes: workers << 20 }
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.work.notify_all();
        self.room.notify_all();
        result
    }

    pub fn add(&self, source: Pulled) -> Result<()> {
        let mut state = self.state.lock();
        self.room.wait_while(&mut state, |state| state.waiting.len() >= WAITING && !state.stopping);
        if state.closed {
            return Err(Stopped.into());
        }
        if !state.stopping {
            state.waiting.push_back(source);
        }
        self.work.notify_all();
        Ok(())
    }

    pub fn push(&self, job: Job) -> Result<()> {
        let mut state = self.state.lock();
        self.room.wait_while(&mut state, |state| {
            (state.bytes >= self.most_bytes || state.jobs.len() >= 4096) && !state.closed
        });
        if state.closed {
            return Err(Stopped.into());
        }
        if let Job::Chunk(chunk) = &job {
            state.bytes += chunk.size();
        }
        state.jobs.push_back(job);
        self.work.notify_one();
        Ok(())
    }

    /// Waits until the sources added so far have been read, so that a stream keeps its place after them.
    pub fn wait_for_sources(&self) -> Result<()> {
        let mut state = self.state.lock();
        self.room.wait_while(&mut state, |state| (state.open > 0 || !state.waiting.is_empty()) && !state.stopping);
        if state.closed { Err(Stopped.into()) } else { Ok(()) }
    }

    /// The next task, or `None` when the run is over. A worker stays with its own source while it
    /// can, since that source's decompressor is in its cache.
    pub fn take(&self, own: Option<&Arc<Lane>>) -> Option<Task> {
        let mut state = self.state.lock();
        let task = loop {
            if state.closed {
                return None;
            }
            if !state.paused && (!state.throttled || state.stopping) {
                if let Some(job) = state.jobs.pop_front() {
                    self.room.notify_all();
                    match job {
                        Job::Mark(receipt) => state.receipts.push(receipt),
                        Job::Chunk(mut chunk) => {
                            state.bytes -= chunk.size();
                            state.receipts.extend(chunk.receipt.take());
                            let turn = chunk.lane.order.admit();
                            break Task::Chunk(chunk, turn);
                        }
                    }
                    continue;
                }
                if !state.stopping {
                    let own =
                        state.idle.iter().position(|reading| own.is_some_and(|own| Arc::ptr_eq(own, &reading.lane)));
                    let needed = own.is_none() && state.open < state.most_open;
                    if (needed || std::mem::take(&mut state.early) && state.open < 2 * state.most_open)
                        && let Some(pulled) = state.waiting.pop_front()
                    {
                        state.open += 1;
                        // The input is woken to refill half the list at a time, not for each source.
                        if state.waiting.len() == WAITING / 2 {
                            self.room.notify_all();
                        }
                        break Task::Open { pulled, early: !needed };
                    }
                    if let Some(reading) = state.idle.remove(own.unwrap_or(0)) {
                        let turn = reading.lane.order.admit();
                        break Task::Read(reading, turn);
                    }
                }
            }
            self.work.wait(&mut state);
        };
        state.busy += 1;
        Some(task)
    }

    /// Offers a source's next chunk to any worker, or says that it has none.
    pub fn put_back(&self, reading: Option<Reading>) {
        let mut state = self.state.lock();
        match reading {
            Some(reading) => state.idle.push_back(reading),
            None => state.open -= 1,
        }
        self.work.notify_one();
        if state.open == 0 && state.waiting.is_empty() {
            self.room.notify_all();
        }
    }

    /// Ends a task. Returns whether nothing is left to do.
    pub fn finish(&self) -> bool {
        let mut state = self.state.lock();
        state.busy -= 1;
        if state.busy == 0 && state.paused {
            self.room.notify_all();
        }
        state.is_drained()
    }

    /// Has the next source opened now, so that its bytes are on their way when a worker gets to it.
    pub fn open_early(&self) {
        self.state.lock().early = true;
    }

    pub fn allow_open(&self, most: usize) {
        if std::mem::replace(&mut self.state.lock().most_open, most) < most {
            self.work.notify_all();
        }
    }

    /// Waits until every task that was taken has ended.
    pub fn pause(&self) {
        let mut state = self.state.lock();
        state.paused = true;
        self.room.wait_while(&mut state, |state| state.busy > 0);
    }

    pub fn resume(&self) {
        self.change(|state| state.paused = false);
    }

    pub fn take_receipts(&self) -> Vec<Receipt> {
        std::mem::take(&mut self.state.lock().receipts)
    }

    pub fn throttle(&self, throttled: bool) {
        if std::mem::replace(&mut self.state.lock().throttled, throttled) && !throttled {
            self.work.notify_all();
        }
    }

    /// Leaves the sources where they are. Jobs are still taken, since their bytes exist nowhere else.
    pub fn stop(&self) {
        self.change(|state| state.stopping = true);
    }

    /// Ends the workers, and fails every later call of the input.
    pub fn close(&self) {
        let left = self.change(|state| {
            (state.stopping, state.closed) = (true, true);
            (std::mem::take(&mut state.jobs), std::mem::take(&mut state.waiting), std::mem::take(&mut state.idle))
        });
        drop(left);
    }

    pub fn is_drained(&self) -> bool {
        self.state.lock().is_drained()
    }

    pub fn len(&self) -> usize {
        let state = self.state.lock();
        state.jobs.len() + state.waiting.len()
    }
}
