//! Syncs large files while they are being written, so that little is left for the checkpoint to wait for.
//!
//! Only starting the write is not enough: a disk may keep all of it in its own cache until a sync.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread;

use anyhow::bail;
use crossbeam_channel::{Sender, bounded};
use parking_lot::{Mutex, MutexGuard};

use crate::Result;

#[derive(Default)]
pub(crate) struct EarlySync {
    /// To the thread, which starts with the first file.
    queue: OnceLock<Sender<(File, PathBuf)>>,
    /// The first. It is locked during a sync.
    failure: Arc<Mutex<Option<String>>>,
}

impl EarlySync {
    /// Returns whether it has room for the file, which is to have this name.
    pub fn offer(&self, file: File, name: &Path) -> bool {
        self.queue.get_or_init(|| self.start()).try_send((file, name.into())).is_ok()
    }

    fn start(&self) -> Sender<(File, PathBuf)> {
        let ((queue, files), failure) = (bounded::<(File, PathBuf)>(1), self.failure.clone());
        // Without a thread, the checkpoint does it all.
        let _ = thread::Builder::new().name("sync".into()).spawn(move || {
            for (file, name) in files {
                let mut failure = failure.lock();
                if let Err(error) = file.sync_data() {
                    failure.get_or_insert(format!("cannot sync {}: {error}", name.display()));
                }
                MutexGuard::unlock_fair(failure);
            }
        });
        queue
    }

    /// The system reports a failed write to one sync only. So a checkpoint must ask here after its own.
    pub fn check(&self) -> Result<()> {
        match &*self.failure.lock() {
            Some(failure) => bail!("{failure}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_kept_for_every_later_checkpoint() {
        let (early, name) = (EarlySync::default(), Path::new("out.csv"));
        let offer = |file: &dyn Fn() -> File| {
            while !early.offer(file(), name) {
                thread::yield_now();
            }
        };
        // Once two more have found room, the one before them is done.
        let flush = || (0..2).for_each(|_| offer(&|| tempfile::tempfile().unwrap()));
        flush();
        early.check().unwrap();
        offer(&|| std::os::fd::OwnedFd::from(std::io::pipe().unwrap().1).into());
        for _ in 0..2 {
            flush();
            assert!(early.check().unwrap_err().to_string().starts_with("cannot sync out.csv: "));
        }
    }
}
