//! A table that filters load before the first record, and perhaps again from time to time.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use processor::config::Period;
use processor::{Result, Run};

/// One worker's view of a table that all share.
#[derive(Default)]
pub struct SideInput<T> {
    current: Arc<T>,
    latest: Arc<Mutex<Arc<T>>>,
}

impl<T: Send + Sync + 'static> SideInput<T> {
    /// Loads the table now, and then every so often on a thread of its own, so that no record waits.
    /// Only the first load can fail the run.
    pub fn load(run: &Run, every: Option<Period>, load: impl Fn() -> Result<T> + Send + 'static) -> Result<Self> {
        let current = Arc::new(load()?);
        let latest = Arc::new(Mutex::new(current.clone()));
        if let Some(Period(every)) = every {
            let (run, latest) = (run.clone(), Arc::downgrade(&latest));
            std::thread::Builder::new().name("refresh".into()).spawn(move || {
                // A reload drops the filter while the run goes on.
                while run.sleep(every)
                    && let Some(latest) = latest.upgrade()
                {
                    match load() {
                        Ok(table) => *latest.lock() = Arc::new(table),
                        Err(error) => tracing::warn!("the refresh failed, so the old table stays in use: {error:#}"),
                    }
                }
            })?;
        }
        Ok(SideInput { current, latest })
    }

    /// Moves on to the latest table.
    pub fn update(&mut self) {
        let latest = self.latest.lock().clone();
        self.current = latest;
    }
}

impl<T> Clone for SideInput<T> {
    fn clone(&self) -> Self {
        SideInput { current: self.current.clone(), latest: self.latest.clone() }
    }
}

impl<T> Deref for SideInput<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.current
    }
}
