//! Keeps a source's batches in order at the few steps where that matters.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

/// The batches of one source that are on workers, oldest first, each with the step that it is at.
///
/// Every batch takes the steps in the same order and may skip any. It enters a step when all older
/// batches are past it. The oldest never waits, so there is no deadlock.
#[derive(Default)]
pub(crate) struct Order {
    state: Mutex<(u64, Vec<(u64, u32)>)>,
    moved: Condvar,
}

impl Order {
    pub fn admit(self: &Arc<Self>) -> Turn {
        let (next, active) = &mut *self.state.lock();
        *next += 1;
        active.push((*next, 0));
        Turn { order: Some(self.clone()), ticket: *next, step: 0 }
    }
}

/// One batch's place in its order. The default has none, and never waits.
#[derive(Default)]
pub(crate) struct Turn {
    order: Option<Arc<Order>>,
    ticket: u64,
    pub step: u32,
}

impl Turn {
    /// Waits until the older batches are past `self.step`.
    pub fn wait(&mut self) {
        self.reach(self.step);
        self.wait_past(self.step);
    }

    /// Waits until the older batches are done, and lets no later one by.
    pub fn wait_until_oldest(&self) {
        self.wait_past(u32::MAX);
    }

    fn wait_past(&self, last: u32) {
        let Some(order) = &self.order else { return };
        let mut state = order.state.lock();
        while state.1.iter().any(|&(ticket, step)| ticket < self.ticket && step <= last) {
            order.moved.wait(&mut state);
        }
    }

    /// Lets the next batch into `self.step`, and moves on to the following one.
    pub fn pass(&mut self) {
        self.step += 1;
        self.reach(self.step);
    }

    fn reach(&self, reached: u32) {
        let Some(order) = &self.order else { return };
        order
            .state
            .lock()
            .1
            .iter_mut()
            .filter(|(ticket, _)| *ticket == self.ticket)
            .for_each(|(_, step)| *step = reached.max(*step));
        order.moved.notify_all();
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(order) = &self.order {
            order.state.lock().1.retain(|(ticket, _)| *ticket != self.ticket);
            order.moved.notify_all();
        }
    }
}
