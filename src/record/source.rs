//! What is known of the place that records come from.

use std::time::SystemTime;

/// One file, connection or shard. Its records keep their order.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Source {
    /// How messages and rejects name it. The extension gives the default format.
    pub name: String,
    /// Its path below the glob or directory that found it, if it is a file.
    pub relative: Option<String>,
    /// Baker's `url` metadata.
    pub url: Option<String>,
    /// Baker's `last_modified` metadata.
    pub modified: Option<SystemTime>,
    /// Its size as stored, for the progress bar.
    pub size: Option<u64>,
    /// Changes whenever the content does: an ETag, or size and time. A source without one cannot
    /// be read again, so nothing resumes within it.
    pub version: Option<String>,
    /// The key under which its position is checkpointed, if that is not its name.
    pub key: Option<String>,
    /// Its place among the run's sources, from 0. The engine sets it.
    pub number: u64,
}

impl Source {
    /// A source of which only the name is known.
    pub fn new(name: impl Into<String>) -> Self {
        Source { name: name.into(), ..Source::default() }
    }

    pub(crate) fn position_key(&self) -> &str {
        self.key.as_deref().unwrap_or(&self.name)
    }
}
