//! Ends a run whose state outgrows the memory, before the system kills it without a word.

use std::fs::read_to_string;
use std::sync::LazyLock;

use anyhow::ensure;

use crate::Result;

/// The memory of the machine, or of the container if that is less.
static LIMIT: LazyLock<Option<u64>> = LazyLock::new(|| {
    let group = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = std::path::Path::new("/sys/fs/cgroup")
        .join(group.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or(""));
    let limits =
        group.ancestors().filter_map(|group| read_to_string(group.join("memory.max")).ok()?.trim().parse().ok());
    limits.chain(bytes("/proc/meminfo", "MemTotal:")).min()
});

fn bytes(file: &str, key: &str) -> Option<u64> {
    let text = read_to_string(file).ok()?;
    Some(text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

pub(super) fn check() -> Result<()> {
    if let Some((used, limit)) = bytes("/proc/self/status", "RssAnon:").zip(*LIMIT) {
        ensure!(
            used < limit / 8 * 7,
            "the run holds {} MiB of the {} MiB of memory that it may have; bound its state (Dedup's Within, a smaller \
             lookup table or [general] buffer_memory), or give it more memory",
            used >> 20,
            limit >> 20
        );
    }
    Ok(())
}
