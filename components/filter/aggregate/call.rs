//! Compiles calls of aggregate functions into measures and the inputs that they read.

use processor::Setup;

use super::measure::{Function, Measure, Order};
use crate::components::expression::syntax::{Call, Direction, Form, Term};
use crate::components::expression::{Expression, Problem, Type, Value, compile, compile_as};

/// Picks the type that an argument is read as, given its own.
type Reading = fn(Type) -> Type;

const AS_IT_IS: Reading = |kind| if matches!(kind, Type::List | Type::Interval) { Type::Text } else { kind };
const ORDERED: Reading = |kind| if kind == Type::Field { Type::Number } else { AS_IT_IS(kind) };
const NUMERIC: Reading = |kind| if kind == Type::Float { kind } else { Type::Number };

/// The calls met so far. Equal calls share a measure, and equal arguments an input.
pub struct Calls {
    partial: bool,
    inputs: Vec<(Term, Expression)>,
    measures: Vec<(Term, Measure)>,
}

impl Calls {
    pub fn new(partial: bool) -> Calls {
        Calls { partial, inputs: Vec::new(), measures: Vec::new() }
    }

    pub fn measures(&self) -> Vec<Measure> {
        self.measures.iter().map(|(_, measure)| measure.clone()).collect()
    }

    pub fn inputs(self) -> Vec<Expression> {
        self.inputs.into_iter().map(|(_, input)| input).collect()
    }

    /// The expression that reads a call's result. The results take the slots from `first_slot` on.
    pub fn compile(
        &mut self,
        term: &Term,
        call: &Call,
        first_slot: usize,
        setup: &mut Setup,
    ) -> Result<Expression, Problem> {
        let at = self.measures.iter().position(|(own, _)| own == term).unwrap_or(self.measures.len());
        if at == self.measures.len() {
            self.check(term, call)?;
            let measure = Arguments { inputs: &mut self.inputs, call, setup }.measure(term)?;
            self.measures.push((term.clone(), measure));
        }
        Ok(Expression::slot(first_slot + at, self.measures[at].1.kind, &call.name))
    }

    /// Refuses a call of the wrong form, or one whose partial results would not merge.
    pub fn check(&self, term: &Term, call: &Call) -> Result<(), Problem> {
        let name = call.name.as_str();
        let (counts, usage) = match name {
            "count" => (usize::from(call.distinct)..=1, "(*), (x) or (DISTINCT x)"),
            "arg_min" | "arg_max" => (2..=2, "(x, key) or (x, (key, key))"),
            "string_agg" => (1..=2, "([DISTINCT] x, 'separator' [ORDER BY key])"),
            "approx_quantile" => (2..=2, "(x, 0.95)"),
            _ => (1..=1, "(x)"),
        };
        let modified = (call.distinct && name != "count") || !call.order.is_empty();
        if !counts.contains(&call.args.len()) || (modified && name != "string_agg") {
            return Err(term.problem(format!("{name} takes {usage}")));
        }
        let remedy = match name {
            _ if !self.partial => return Ok(()),
            "avg" => "emit sum(x) and count(x), and divide their sums in the second stage",
            "approx_count_distinct" | "approx_quantile" => "add x to By, and work on its values in the second stage",
            _ if call.distinct || modified => "add x to By, and call it in the second stage",
            _ => return Ok(()),
        };
        Err(term.problem(format!("with Partial, a second stage could not merge the results of this {name}; {remedy}")))
    }
}

/// Compiles the arguments of one call.
struct Arguments<'a, 'b, 'c> {
    inputs: &'a mut Vec<(Term, Expression)>,
    call: &'a Call,
    setup: &'a mut Setup<'b, 'c>,
}

impl Arguments<'_, '_, '_> {
    fn measure(&mut self, term: &Term) -> Result<Measure, Problem> {
        let Call { name, args, distinct, filter, .. } = self.call;
        let every_record = term.with(Form::Constant(Value::Bool(true)));
        if args.is_empty() && filter.is_none() {
            return Ok(Measure { function: Function::Count, input: None, kind: Type::Number });
        }
        let reading = match name.as_str() {
            "sum" | "approx_quantile" => NUMERIC,
            "min" | "max" => ORDERED,
            "string_agg" => |_| Type::Text,
            _ => AS_IT_IS,
        };
        let (input, kind) = self.input(args.first().unwrap_or(&every_record), reading)?;
        let descending = name.ends_with("max");
        // NULL is the greatest member of a tuple.
        let direction = Direction { descending, nulls_first: descending };
        let first = |keys, by_position, needed| Function::First { order: Order { keys, by_position }, needed };
        let (function, kind) = match name.as_str() {
            "count" if *distinct => (Function::CountDistinct(Default::default()), Type::Number),
            "count" => (Function::Count, Type::Number),
            "approx_count_distinct" => (Function::Estimate, Type::Number),
            "approx_quantile" => (Function::Quantile(self.fraction(&args[1])?), kind),
            "sum" => (Function::Sum, kind),
            "min" if kind == Type::Number => (Function::Least, kind),
            "max" if kind == Type::Number => (Function::Greatest, kind),
            "min" | "max" => (first(vec![(input, direction)], false, None), kind),
            "any_value" => (first(Vec::new(), true, None), kind),
            "string_agg" => (self.join(input)?, kind),
            _ => match &args[1].form {
                Form::Call(tuple) if tuple.name == "ROW" => {
                    let keys = tuple.args.iter().map(|key| Ok((self.input(key, ORDERED)?.0, direction)));
                    (first(keys.collect::<Result<_, Problem>>()?, true, None), kind)
                }
                _ => {
                    let key = self.input(&args[1], ORDERED)?.0;
                    (first(vec![(key, direction)], true, Some(key)), kind)
                }
            },
        };
        Ok(Measure { function, input: Some(input), kind })
    }

    fn join(&mut self, input: usize) -> Result<Function, Problem> {
        let Call { args, distinct, order, .. } = self.call;
        let separator = match args.get(1) {
            None => b",".into(),
            Some(term) => match compile(term, self.setup)?.constant() {
                Some(Value::Text(separator)) => separator.into(),
                _ => return Err(term.problem("the separator must be a constant in single quotes")),
            },
        };
        let mut keys = Vec::new();
        for sort in order {
            if *distinct && sort.term != args[0] {
                return Err(sort.term.problem("with DISTINCT, only the value itself can give the order"));
            }
            keys.push((self.input(&sort.term, AS_IT_IS)?.0, sort.direction));
        }
        keys.extend(distinct.then_some((input, Direction::default())));
        Ok(Function::Join { order: Order { keys, by_position: !distinct }, separator })
    }

    fn fraction(&mut self, term: &Term) -> Result<f64, Problem> {
        match compile_as(term, self.setup, |_| Type::Float)?.constant() {
            Some(Value::Float(fraction @ 0.0..=1.0)) => Ok(fraction),
            _ => Err(term.problem("the quantile must be a constant from 0 to 1")),
        }
    }

    /// The index and type of an argument. Where the call's `FILTER` fails it is NULL, and not computed.
    fn input(&mut self, term: &Term, reading: Reading) -> Result<(usize, Type), Problem> {
        let term = match &self.call.filter {
            Some(filter) => term.call("CASE", vec![(**filter).clone(), term.clone()]),
            None => term.clone(),
        };
        let expression = compile_as(&term, self.setup, reading)?;
        let kind = expression.kind();
        let known = self.inputs.iter().position(|(own, input)| *own == term && input.kind() == kind);
        let at = known.unwrap_or_else(|| {
            self.inputs.push((term, expression));
            self.inputs.len() - 1
        });
        Ok((at, kind))
    }
}
