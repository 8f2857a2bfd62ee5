use processor::config::Sql;
use processor::{Columnar, Filter, Record, Result, Setup, Verdict, Verdicts};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::components::expression::{ByColumn, Expression, Patience, Type, Vector, compile_as, reported, syntax};

/// Keeps the records for which an SQL condition is true.
///
/// An empty field is NULL, and a comparison with NULL is not true. A value that does not convert
/// makes its record a reject. docs/expressions.md describes the language.
///
/// ```toml
/// Expr = "status < 400 AND country IN ('FR', 'JP')"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The condition.
    expr: Sql,
    /// If set, the other records are not dropped but rejected, with this reason.
    reject: Option<String>,
}

#[derive(Clone)]
pub struct Where {
    condition: Expression,
    reject: Option<String>,
    by_column: Option<ByColumn>,
    truths: Vector,
    patience: Patience,
}

impl Filter for Where {
    const NAME: &str = "Where";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let condition =
            reported(setup, "Expr", &config.expr, |setup, sql| compile_as(&syntax::parse(sql)?, setup, |_| Type::Bool));
        let condition = condition.unwrap_or_default();
        if config.reject.is_none() {
            condition.sieves().into_iter().for_each(|sieve| setup.sieve(sieve));
        }
        let (by_column, (truths, patience)) = (ByColumn::new(&condition), Default::default());
        Ok(Where { condition, reject: config.reject, by_column, truths, patience })
    }

    fn process_columns(&mut self, batch: &Columnar) -> Result<Option<Verdicts>> {
        let Some(condition) = &mut self.by_column else { return Ok(None) };
        self.patience.attempt(|| {
            let kept = condition.evaluate(batch, &mut self.truths)?.then(|| self.truths.true_ones(batch.len()));
            Ok(kept.filter(|kept| self.reject.is_none() || kept.len() == batch.len()).map(Verdicts::Keep))
        })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        match self.condition.holds(record.read()) {
            Ok(true) => Verdict::Keep,
            Ok(false) => self.reject.clone().map_or(Verdict::Drop, Verdict::reject),
            Err(reason) => Verdict::Reject(reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use processor::components::builtin;
    use processor::testing::apply;

    const ROWS: [[&str; 2]; 4] = [["10", "9"], ["9", "10"], ["", "1"], ["n/a", "1"]];

    #[test]
    fn orders_fields_as_numbers_and_rejects_what_is_none() {
        let done = apply(&builtin(), "[[filter]]\nname = 'Where'\nconfig.Expr = 'a > b'", &["a", "b"], &ROWS).unwrap();
        assert_eq!(done.rows, [["10", "9"]]);
        assert!(matches!(&done.rejects[..], [reason] if reason.starts_with("a: not a number")), "{:?}", done.rejects);
    }

    #[test]
    fn rejects_instead_of_dropping_if_asked() {
        let filter = "[[filter]]\nname = 'Where'\nconfig = { Expr = \"a::text > b\", Reject = 'too low' }";
        let done = apply(&builtin(), filter, &["a", "b"], &ROWS).unwrap();
        assert_eq!(done.rows, [["9", "10"], ["n/a", "1"]]);
        assert_eq!(done.rejects, ["too low", "too low"]);
    }
}
