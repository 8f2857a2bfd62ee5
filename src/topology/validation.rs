//! `[validation]`, as the filter that stands before all others.

use crate::config::{NoConfig, Pattern};
use crate::metrics::Counter;
use crate::{Field, Filter, Reason, Record, Result, Setup, Verdict};

#[derive(Clone)]
pub(super) struct Rule {
    pub field: Field,
    pub pattern: Pattern,
    pub reason: Reason,
    pub failures: Counter,
    /// Failures that are not yet in the counter.
    pub pending: u64,
}

#[derive(Clone, Default)]
pub(super) struct Validation(pub Vec<Rule>);

impl Filter for Validation {
    const NAME: &str = "validation";
    type Config = NoConfig;

    fn build(_: NoConfig, _: &mut Setup) -> Result<Self> {
        Ok(Validation::default())
    }

    fn process(&mut self, record: &mut Record) -> Verdict {
        let Some(rule) = self.0.iter_mut().find(|rule| !rule.pattern.is_match(record.get(rule.field))) else {
            return Verdict::Keep;
        };
        rule.pending += 1;
        Verdict::Reject(rule.reason.clone())
    }

    fn end_batch(&mut self, _: &mut crate::Emitter) -> Result<()> {
        self.0.iter_mut().for_each(|rule| rule.failures.add(std::mem::take(&mut rule.pending)));
        Ok(())
    }
}
