//! When to try the way by column.

use processor::Result;

/// Spares a filter its attempts at batches by column while they keep failing.
#[derive(Clone, Default)]
pub struct Patience {
    /// How many batches it lets pass after a failure, and how many of those are left.
    pause: u32,
    left: u32,
}

impl Patience {
    /// What `attempt` gives, unless it is not made.
    pub fn attempt<T>(&mut self, attempt: impl FnOnce() -> Result<Option<T>>) -> Result<Option<T>> {
        if let Some(left) = self.left.checked_sub(1) {
            self.left = left;
            return Ok(None);
        }
        let result = attempt()?;
        (self.left, self.pause) = if result.is_some() { (0, 0) } else { (self.pause, (2 * self.pause).clamp(1, 64)) };
        Ok(result)
    }
}
