//! What outlives the process: the state folder, and files on their way to being published.
//! `docs/guarantees.md` describes the commit and the format.

mod disk;
mod early_sync;
mod files;
mod journal;
mod manifest;
mod names;
mod store;

pub(crate) use disk::{crash_point, remove_if_there, sync_files, write_atomically};
pub use files::PendingFile;
pub(crate) use files::{FileSnapshot, Files, absolute, publish};
pub use journal::Journal;
pub(crate) use manifest::{FileEntry, Manifest, Position, RejectTally, Unsent};
pub(crate) use names::{HERE, alternative, is_remote, locate};
pub(crate) use store::Store;
