mod syntax;

use std::collections::BTreeMap;

use processor::{Field, Filter, Record, Result, Setup, Sieve, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use self::syntax::Clause;
use super::value_set::ValueSet;

/// Keeps the records for which a clause is true.
///
/// `(FIELD VALUE)` tests for an exact value; `(not ...)`, `(and ...)` and `(or ...)` combine tests.
///
/// ```toml
/// Clause = '(and (country "South Korea") (not (style Cup)))'
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The clause. A blank one keeps every record.
    #[serde(default)]
    clause: String,
}

/// A clause as a flat list of tests, each of which names the next.
#[derive(Clone)]
pub struct ClauseFilter {
    tests: Vec<Test>,
    first: usize,
}

#[derive(Clone)]
struct Test {
    field: Field,
    values: ValueSet,
    yes: usize,
    no: usize,
}

/// The two places past the end of the tests.
const KEEP: usize = usize::MAX;
const DROP: usize = usize::MAX - 1;

impl ClauseFilter {
    /// Adds the tests that lead to `yes` if the clause is true and to `no` if not. Returns the first.
    fn compile(&mut self, clause: &Clause, yes: usize, no: usize, setup: &mut Setup) -> usize {
        match clause {
            Clause::Equals { field, value } => self.add(setup.field(field), &[value], yes, no),
            Clause::Not(inner) => self.compile(inner, no, yes, setup),
            Clause::All(parts) => parts.iter().rfold(yes, |yes, part| self.compile(part, yes, no, setup)),
            Clause::Any(parts) => {
                // The values that are offered for one field make one test.
                let mut choices = BTreeMap::<_, Vec<_>>::new();
                let mut no = no;
                for part in parts.iter().rev() {
                    match part {
                        Clause::Equals { field, value } => choices.entry(field).or_default().push(value),
                        _ => no = self.compile(part, yes, no, setup),
                    }
                }
                choices.iter().fold(no, |no, (field, values)| self.add(setup.field(field), values, yes, no))
            }
        }
    }

    fn add(&mut self, field: Field, values: &[&Vec<u8>], yes: usize, no: usize) -> usize {
        self.tests.push(Test { field, values: values.iter().collect(), yes, no });
        self.tests.len() - 1
    }
}

impl Filter for ClauseFilter {
    const NAME: &str = "ClauseFilter";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let mut filter = ClauseFilter { tests: Vec::new(), first: KEEP };
        match Clause::parse(&config.clause) {
            Ok(clause) => filter.first = filter.compile(&clause, KEEP, DROP, setup),
            Err(fault) => setup.mistake("Clause", fault),
        }
        // A test is a sieve if every record that is kept must take one of its two ways.
        let mut at = filter.first;
        while let Some(test) = filter.tests.get(at).filter(|test| test.yes == DROP || test.no == DROP) {
            let (values, wanted) = (test.values.clone(), test.no == DROP);
            setup.sieve(Sieve::new(test.field, move |value| values.contains(value) == wanted));
            at = if wanted { test.yes } else { test.no };
        }
        Ok(filter)
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        let mut at = self.first;
        while let Some(test) = self.tests.get(at) {
            at = if test.values.contains(record.get(test.field)) { test.yes } else { test.no };
        }
        Verdict::keep_if(at == KEEP)
    }
}

#[cfg(test)]
mod tests {
    use processor::components::builtin;
    use processor::testing::apply;

    const ROWS: [[&str; 2]; 6] = [["0", "0"], ["0", "1"], ["1", "0"], ["1", "2"], ["2", "1"], ["2", "2"]];

    /// A random clause, and whether it is true of each row.
    fn clause(random: &mut fastrand::Rng, depth: u32) -> (String, [bool; 6]) {
        let kind = if depth == 0 { 0 } else { random.u8(..4) };
        if kind == 0 {
            let (field, value) = (random.usize(..2), random.u8(..3).to_string());
            return (format!("({} {value})", ["a", "b"][field]), ROWS.map(|row| row[field] == value));
        }
        let count = if kind == 1 { 1 } else { random.usize(..4) };
        let (texts, truths): (Vec<_>, Vec<_>) = (0..count).map(|_| clause(random, depth - 1)).unzip();
        let truth = std::array::from_fn(|row| match kind {
            1 => !truths[0][row],
            2 => count > 0 && truths.iter().all(|truth| truth[row]),
            _ => count == 0 || truths.iter().any(|truth| truth[row]),
        });
        (format!("({} {})", ["", "not", "and", "or"][kind as usize], texts.join(" ")), truth)
    }

    #[test]
    fn random_clauses_keep_what_they_say() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let (text, truth) = clause(&mut random, 3);
            let filter = format!("[[filter]]\nname = 'ClauseFilter'\nconfig.Clause = '{text}'");
            let kept: Vec<_> = ROWS.into_iter().zip(truth).filter_map(|(row, keep)| keep.then_some(row)).collect();
            assert_eq!(apply(&builtin(), &filter, &["a", "b"], &ROWS).unwrap().rows, kept, "{text}");
        }
    }
}
