//! Compiles an `Aggregate`'s expressions: those over records, and those over finished groups.

use processor::Setup;
use processor::config::suggest;

use super::Config;
use super::call::Calls;
use super::gather::Gatherer;
use super::report::{Report, WINDOW_SLOTS};
use super::window::Windows;
use crate::components::expression::syntax::{self, Call, Direction, Form, Term};
use crate::components::expression::{AGGREGATES, Expression, Problem, Scope, Type, compile, compile_as, reported};

/// A column of the result.
struct Column {
    name: String,
    term: Term,
    expression: Expression,
}

/// What is known of a group: its window, its keys and its aggregates.
struct Plan {
    windowed: bool,
    keys: Vec<Column>,
    calls: Calls,
    /// The `Values`, once they may be named, which is in `OrderBy`.
    values: Vec<Column>,
    /// Whether an expression has read the window's start or end since this was last cleared.
    read_window: bool,
}

/// Builds the two halves of the filter, and reports every mistake.
pub fn plan(config: &Config, windows: Windows, setup: &mut Setup) -> (Gatherer, Report) {
    let time = config.time.as_ref().and_then(|sql| {
        reported(setup, "Time", sql, |setup, sql| compile_as(&syntax::parse(sql)?, setup, |_| Type::Timestamp))
    });
    let windowed = windows != Windows::Global;
    let mut names: Vec<String> = WINDOW_SLOTS[..windowed.into()].iter().map(|&name| name.into()).collect();
    let mut column = |sql: &str, scope: &mut dyn Scope| {
        let (term, name) = syntax::parse_named(sql)?;
        if names.contains(&name) {
            return Err(term.problem(format!("the result already has a field {name:?}; give another name with AS")));
        }
        names.push(name.clone());
        Ok(Column { expression: compile(&term, scope)?, name, term })
    };
    let keys = config.by.iter().filter_map(|sql| reported(setup, "By", sql, |setup, sql| column(sql, setup))).collect();
    let mut plan = Plan { windowed, keys, calls: Calls::new(config.partial), values: Vec::new(), read_window: false };
    let values = config.values.iter().filter_map(|sql| {
        reported(setup, "Values", sql, |setup, sql| {
            let column = column(sql, &mut Groups { plan: &mut plan, setup })?;
            if config.partial { check_partial(&column.term).map(|()| column) } else { Ok(column) }
        })
    });
    plan.values = values.collect();

    let per_window = matches!(windows, Windows::Fixed { .. }) && (config.limit.is_some() || setup.is_endless());
    let order = config.order_by.iter().enumerate().filter_map(|(at, sql)| {
        reported(setup, "OrderBy", sql, |setup, sql| plan.sort(sql, at == 0, per_window, setup))
    });
    let order = order.collect();

    let values: Vec<_> = plan.values.iter().map(|value| value.expression.clone()).collect();
    let measure = |value: &Expression| value.slot_index()?.checked_sub(WINDOW_SLOTS.len() + plan.keys.len());
    let report = Report {
        windows,
        keys: plan.keys.iter().map(|key| key.expression.kind()).collect(),
        measures: plan.calls.measures(),
        plain: values.iter().map(measure).collect(),
        values,
        fields: setup.replace_fields(&names),
        order,
        limit: config.limit.map_or(usize::MAX, Into::into),
        per_window,
        mark: setup.csv().decimal,
    };
    let keys = plan.keys.into_iter().map(|key| key.expression).collect();
    (Gatherer::new(windows, time.unwrap_or_default(), keys, plan.calls.inputs(), report.measures.clone()), report)
}

/// A second stage can add up sums, but not what was computed from them.
fn check_partial(term: &Term) -> Result<(), Problem> {
    match &term.form {
        Form::Call(call) if AGGREGATES.contains(&call.name.as_str()) => Ok(()),
        Form::Name(_) => Ok(()),
        _ => Err(term.problem("with Partial, emit each aggregate as it is, and compute this in the second stage")),
    }
}

impl Plan {
    fn key(&self, at: usize) -> Expression {
        Expression::slot(WINDOW_SLOTS.len() + at, self.keys[at].expression.kind(), &self.keys[at].name)
    }

    fn sort(
        &mut self,
        sql: &str,
        first: bool,
        per_window: bool,
        setup: &mut Setup,
    ) -> Result<(Expression, Direction), Problem> {
        let sort = syntax::parse_sort(sql)?;
        self.read_window = false;
        let key = compile(&sort.term, &mut Groups { plan: self, setup })?;
        if matches!(sort.term.form, Form::Constant(_) | Form::Text(_)) {
            return Err(sort.term.problem("a constant orders nothing; name a field of the result"));
        }
        if per_window && self.read_window && (!first || sort.direction.descending) {
            return Err(sort.term.problem(
                "with Limit or an endless input, windows come in order of time and OrderBy works within each; remove this",
            ));
        }
        Ok((key, sort.direction))
    }
}

/// The scope of `Values` and `OrderBy`.
struct Groups<'a, 'b, 'c> {
    plan: &'a mut Plan,
    setup: &'a mut Setup<'b, 'c>,
}

impl Scope for Groups<'_, '_, '_> {
    fn resolve(&mut self, term: &Term) -> Result<Option<Expression>, Problem> {
        let plan = &mut *self.plan;
        let named = |name: &str| matches!(&term.form, Form::Name(own) if own == name);
        if let Some(value) = plan.values.iter().find(|value| named(&value.name)) {
            return Ok(Some(value.expression.clone()));
        }
        let by_term = || plan.keys.iter().position(|key| key.term == *term && key.expression.constant().is_none());
        if let Some(at) = plan.keys.iter().position(|key| named(&key.name)).or_else(by_term) {
            return Ok(Some(plan.key(at)));
        }
        if let Some(at) = WINDOW_SLOTS.iter().position(|name| plan.windowed && named(name)) {
            plan.read_window = true;
            return Ok(Some(Expression::slot(at, Type::Timestamp, WINDOW_SLOTS[at])));
        }
        match &term.form {
            Form::Call(call) if call.name == "avg" && !call.distinct => {
                let part = |name: &str| term.with(Form::Call(Call { name: name.into(), ..call.clone() }));
                plan.calls.check(term, call)?;
                compile(&term.call("/", vec![part("sum"), part("count")]), self).map(Some)
            }
            Form::Call(call) if AGGREGATES.contains(&call.name.as_str()) => {
                plan.calls.compile(term, call, WINDOW_SLOTS.len() + plan.keys.len(), self.setup).map(Some)
            }
            Form::Name(name) => {
                let known: Vec<&str> = plan.keys.iter().chain(&plan.values).map(|column| &*column.name).collect();
                let hint = if known.is_empty() { String::new() } else { format!("; {}", suggest(name, &known)) };
                Err(term.problem(format!("{name:?} must be in By or inside an aggregate such as any_value{hint}")))
            }
            _ => Ok(None),
        }
    }

    fn mark(&self) -> u8 {
        self.setup.mark()
    }
}
