//! Filters with state and timers for each key.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Emitter, Record, RecordRef, Result, Run, Setup, Verdict};

/// A filter that keeps state for each key. The engine holds the state and checkpoints it.
///
/// Each key sees a source's records in order. The sources of a finite input are then read one after
/// another, so the result never depends on which worker was faster. As with a
/// [`Filter`](crate::Filter), each worker has a clone, made after `start`.
pub trait KeyedFilter: Clone + Send + 'static {
    /// The `name` that topologies use.
    const NAME: &str;
    /// `[filter.config]`.
    type Config: DeserializeOwned + JsonSchema;
    /// What is kept for one key.
    type State: Serialize + DeserializeOwned + Send + 'static;

    /// Checks the config and resolves its fields. It must not touch files or the network.
    fn build(config: Self::Config, setup: &mut Setup) -> Result<Self>;

    /// Runs once before any record: the place to load side inputs.
    fn start(&mut self, _run: &Run) -> Result<()> {
        Ok(())
    }

    /// Appends the record's key to `key`, which may already hold those of other records.
    fn key(&mut self, record: RecordRef, key: &mut Vec<u8>);

    /// Handles one record, with the state of its key.
    fn process(&mut self, record: &mut Record, state: &mut KeyState<Self::State>) -> Verdict;

    /// Runs when the watermark has reached the key's timer, or the input has ended. Timers fire in
    /// order of time, then of key. One that is set again at the end of input does not fire.
    fn on_timer(&mut self, _key: &[u8], _state: &mut KeyState<Self::State>, _out: &mut Emitter) -> Result<()> {
        Ok(())
    }

    /// Runs once when the input has ended, after the timers.
    fn finish(&mut self, _out: &mut Emitter) -> Result<()> {
        Ok(())
    }
}

/// All that the engine keeps for one key.
#[derive(Serialize, Deserialize)]
pub(crate) struct Slot<S> {
    pub value: Option<S>,
    /// Event time in Unix microseconds, or `NEVER`.
    pub timer: i64,
    /// Wall-clock time in Unix microseconds, or `NEVER`.
    pub expires: i64,
}

impl<S> Slot<S> {
    pub const NEVER: i64 = i64::MAX;
    pub const VACANT: Slot<S> = Slot { value: None, timer: Self::NEVER, expires: Self::NEVER };

    pub fn is_vacant(&self) -> bool {
        self.value.is_none() && self.timer == Self::NEVER
    }
}

/// The state and timer of one key.
pub struct KeyState<'a, S> {
    pub(crate) slot: &'a mut Slot<S>,
    pub(crate) changed: bool,
    /// Wall-clock time in Unix microseconds.
    pub(crate) now: i64,
}

impl<S> KeyState<'_, S> {
    /// The state, if the key has any.
    #[inline]
    pub fn get(&self) -> Option<&S> {
        self.slot.value.as_ref()
    }

    /// The state to change, made by `initial` if the key has none.
    #[inline]
    pub fn get_or_insert_with(&mut self, initial: impl FnOnce() -> S) -> &mut S {
        self.changed = true;
        self.slot.value.get_or_insert_with(initial)
    }

    /// Replaces the state.
    #[inline]
    pub fn set(&mut self, value: S) {
        self.changed = true;
        self.slot.value = Some(value);
    }

    /// Forgets the key and its timer, and returns its state.
    pub fn take(&mut self) -> Option<S> {
        self.changed = true;
        std::mem::replace(self.slot, Slot::VACANT).value
    }

    /// Sets the key's one timer to an event time in Unix microseconds.
    pub fn set_timer(&mut self, micros: i64) {
        self.changed = true;
        self.slot.timer = micros.min(Slot::<S>::NEVER - 1);
    }

    /// Forgets the key once this much time has passed on the clock, which bounds a daemon's memory.
    #[inline]
    pub fn expire_after(&mut self, life: Duration) {
        self.changed = true;
        self.slot.expires = self.now.saturating_add(life.as_micros().try_into().unwrap_or(i64::MAX));
    }
}
