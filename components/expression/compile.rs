//! Gives terms their types, and turns them into expressions with every conversion spelled out.

use std::cmp::Ordering;

use processor::Setup;
use processor::config::suggest;

use super::evaluate::{Constant, Node, Operation, Operator};
use super::function::{self, Plain, logic};
use super::syntax::{Call, Form, Term};
use super::value::Target;
use super::{Expression, Problem, Row, Type, Value};

/// The functions that only a [`Scope`] over groups can give a meaning.
pub const AGGREGATES: [&str; 11] = [
    "count",
    "sum",
    "avg",
    "min",
    "max",
    "arg_min",
    "arg_max",
    "any_value",
    "string_agg",
    "approx_count_distinct",
    "approx_quantile",
];
/// The functions whose types follow their arguments', so that the table cannot list them.
const GENERIC: [&str; 6] = ["coalesce", "ifnull", "if", "nullif", "greatest", "least"];

type Compiled = Result<Expression, Problem>;

/// Says what names mean.
pub trait Scope {
    /// The meaning of a term, or `None` to have it compiled from its parts. A name has no parts.
    fn resolve(&mut self, term: &Term) -> Result<Option<Expression>, Problem>;

    /// `[csv] decimal`.
    fn mark(&self) -> u8;
}

/// Names are the fields of a record.
impl Scope for Setup<'_, '_> {
    fn resolve(&mut self, term: &Term) -> Result<Option<Expression>, Problem> {
        let Form::Name(name) = &term.form else { return Ok(None) };
        let node = Node::Field(self.field_or(name, "if it is text, put it in single quotes"), self.mark());
        Ok(Some(Expression { node, kind: Type::Field, label: name.as_str().into() }))
    }

    fn mark(&self) -> u8 {
        self.csv().decimal
    }
}

/// Compiles a term whose value is written to a field or ordered, which lists and intervals cannot be.
pub fn compile(term: &Term, scope: &mut dyn Scope) -> Compiled {
    compile_as(term, scope, |kind| kind).and_then(|expression| match expression.kind {
        Type::List => Err(term.problem("a list is not a value; use list[1], array_to_string or an Explode")),
        Type::Interval => Err(term.problem("an interval is not a value; use epoch(x) for its seconds")),
        _ => Ok(expression),
    })
}

/// Compiles a term and reads it as the type that `wanted` picks, given the term's own.
pub fn compile_as(term: &Term, scope: &mut dyn Scope, wanted: impl FnOnce(Type) -> Type) -> Compiled {
    let mut compiler = Compiler(scope);
    let operand = compiler.operand(term)?;
    match (operand.kind(), wanted(operand.kind())) {
        (Type::Number | Type::Float, Type::Timestamp) => compiler.cast(operand, Target::Plain(Type::Timestamp), false),
        (own, kind) if own == kind => Ok(operand.expression),
        (_, kind) => compiler.convert(operand, kind),
    }
}

/// An expression that still knows where it was written.
struct Operand<'t> {
    expression: Expression,
    term: &'t Term,
}

impl Operand<'_> {
    fn kind(&self) -> Type {
        self.expression.kind
    }
}

/// Why several operands need one type.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Choice,
    Equality,
    Order,
}

struct Compiler<'a>(&'a mut dyn Scope);

impl Compiler<'_> {
    fn term(&mut self, term: &Term) -> Compiled {
        if let Some(expression) = self.0.resolve(term)? {
            return Ok(expression);
        }
        match &term.form {
            Form::Name(name) => Err(term.problem(format!("no field {name:?}"))),
            Form::Text(text) => Ok(constant(Value::Text(text.as_bytes()), Type::Text)),
            Form::Constant(value @ Value::Number(_)) => Ok(constant(*value, Type::Number)),
            Form::Constant(value @ Value::Float(_)) => Ok(constant(*value, Type::Float)),
            Form::Constant(value @ Value::Bool(_)) => Ok(constant(*value, Type::Bool)),
            Form::Constant(_) => Ok(Expression::default()),
            Form::Cast { operand, target, lenient } => {
                let operand = self.operand(operand)?;
                self.cast(operand, *target, *lenient)
            }
            Form::Call(call) if AGGREGATES.contains(&call.name.as_str()) => Err(term.problem(format!(
                "{} works across records, so it belongs in the Values of an Aggregate, outside other aggregates",
                call.name
            ))),
            Form::Call(call) if call.distinct || call.filter.is_some() || !call.order.is_empty() => {
                Err(unknown(term, &call.name, "aggregate function", AGGREGATES.into()))
            }
            Form::Call(call) => self.call(term, call),
        }
    }

    fn operand<'t>(&mut self, term: &'t Term) -> Result<Operand<'t>, Problem> {
        Ok(Operand { expression: self.term(term)?, term })
    }

    fn call(&mut self, term: &Term, call: &Call) -> Compiled {
        let args: Vec<Operand> = call.args.iter().map(|arg| self.operand(arg)).collect::<Result<_, _>>()?;
        let name = call.name.as_str();
        let lenient = |body: Plain| Operator::Call { kernel: Box::new(body), strict: false };
        let (operator, purpose, result) = match (name, args.len()) {
            ("AND" | "OR", _) => {
                let args = args.into_iter().map(|arg| self.convert(arg, Type::Bool)).collect::<Result<_, _>>()?;
                return operation(term, name, Operator::Until(name == "OR"), args, Type::Bool);
            }
            ("IS NULL", _) => {
                let args = args.into_iter().map(|arg| arg.expression).collect();
                return operation(term, name, lenient(logic::is_null), args, Type::Bool);
            }
            ("CASE" | "CASE OF", _) | ("if", 3) => return self.case(term, args, name == "CASE OF"),
            ("IN", _) => return self.among(term, args),
            ("=", _)
                if args.iter().any(|arg| arg.expression.field().is_some())
                    && args.iter().any(|arg| arg.term.form == Form::Text(String::new())) =>
            {
                return Err(term.problem("an empty field is NULL, so this is never true; write IS NULL"));
            }
            ("=", _) => (Operator::Compare([false, true, false]), Purpose::Equality, Some(Type::Bool)),
            ("<>", _) => (Operator::Compare([true, false, true]), Purpose::Equality, Some(Type::Bool)),
            ("<", _) => (Operator::Compare([true, false, false]), Purpose::Order, Some(Type::Bool)),
            ("<=", _) => (Operator::Compare([true, true, false]), Purpose::Order, Some(Type::Bool)),
            (">", _) => (Operator::Compare([false, false, true]), Purpose::Order, Some(Type::Bool)),
            (">=", _) => (Operator::Compare([false, true, true]), Purpose::Order, Some(Type::Bool)),
            ("BETWEEN", _) => (lenient(logic::between), Purpose::Order, Some(Type::Bool)),
            ("IS DISTINCT FROM", _) => (lenient(logic::is_distinct), Purpose::Equality, Some(Type::Bool)),
            ("coalesce", 1..) | ("ifnull", 2) => (Operator::Coalesce, Purpose::Choice, None),
            ("nullif", 2) => (lenient(logic::nullif), Purpose::Choice, None),
            ("greatest", 1..) => (lenient(logic::greatest), Purpose::Order, None),
            ("least", 1..) => (lenient(logic::least), Purpose::Order, None),
            ("ROW", _) => return Err(term.problem("a tuple can only be the second argument of arg_min or arg_max")),
            _ if GENERIC.contains(&name) => return Err(term.problem(format!("wrong number of arguments to {name}"))),
            _ => return self.function(term, name, args),
        };
        let (args, kind) = self.unify(args, purpose)?;
        operation(term, name, operator, args, result.unwrap_or(kind))
    }

    /// Calls the first function of this name that the arguments fit.
    fn function(&mut self, term: &Term, name: &str, args: Vec<Operand>) -> Compiled {
        let kinds: Vec<Type> = args.iter().map(Operand::kind).collect();
        let overloads: Vec<_> = function::all().filter(|function| function.names().any(|own| own == name)).collect();
        if overloads.is_empty() {
            let names = function::all().flat_map(|function| function.names()).chain(GENERIC).chain(AGGREGATES);
            return Err(unknown(term, name, "function", names.collect()));
        }
        let Some(function) = overloads.iter().find(|function| function.takes(&kinds)) else {
            let wanted: Vec<String> = overloads.iter().map(|function| function.signature()).collect();
            let given: Vec<String> = kinds.iter().map(Type::to_string).collect();
            return Err(term.problem(format!("{name} takes {}, not ({})", wanted.join(" or "), given.join(", "))));
        };
        let converted = args.into_iter().enumerate().map(|(at, arg)| self.convert(arg, function.parameter(at)));
        let args: Vec<Expression> = converted.collect::<Result<_, _>>()?;
        let constants: Vec<_> = args.iter().map(Expression::constant).collect();
        let kernel = function.prepare(&constants).map_err(|why| term.problem(format!("{name}: {why}")))?;
        operation(term, name, Operator::Call { kernel, strict: function.strict }, args, function.result)
    }

    fn case(&mut self, term: &Term, mut args: Vec<Operand>, subject: bool) -> Compiled {
        let default = (args.len() % 2 != usize::from(subject)).then(|| args.pop()).flatten();
        let mut tests: Vec<Operand> = args.drain(..usize::from(subject)).collect();
        let mut results = Vec::new();
        for (at, arg) in args.into_iter().enumerate() {
            if at % 2 == 0 { tests.push(arg) } else { results.push(arg) }
        }
        results.extend(default);
        let tests = match subject {
            true => self.unify(tests, Purpose::Equality)?.0,
            false => tests.into_iter().map(|test| self.convert(test, Type::Bool)).collect::<Result<_, _>>()?,
        };
        let (results, kind) = self.unify(results, Purpose::Choice)?;
        let (mut tests, mut results) = (tests.into_iter(), results.into_iter());
        let mut args: Vec<Expression> = tests.by_ref().take(subject.into()).collect();
        args.extend(tests.zip(results.by_ref()).flat_map(|(test, result)| [test, result]));
        args.extend(results);
        operation(term, "CASE", Operator::Case { subject }, args, kind)
    }

    fn among(&mut self, term: &Term, args: Vec<Operand>) -> Compiled {
        let (mut args, _) = self.unify(args, Purpose::Equality)?;
        if args[1..].iter().any(|item| item.constant().is_none()) {
            let operator = Operator::Call { kernel: Box::new(logic::among as Plain), strict: false };
            return operation(term, "IN", operator, args, Type::Bool);
        }
        let count = args.len() - 1;
        let constants = args.drain(1..).filter_map(|item| match item.node {
            Node::Constant(value) => Some(Constant::Plain(value)),
            Node::Text(text) => Some(Constant::Text(text)),
            _ => None,
        });
        let mut sorted: Vec<Constant> = constants.collect();
        sorted.sort_by(|left, right| left.value().compare(&right.value()).unwrap_or(Ordering::Equal));
        let with_null = sorted.len() < count;
        operation(term, "IN", Operator::Among(sorted.into(), with_null), args, Type::Bool)
    }

    /// Converts operands to the one type that they have in common. Text yields to any other.
    fn unify(&mut self, args: Vec<Operand>, purpose: Purpose) -> Result<(Vec<Expression>, Type), Problem> {
        use Type::*;
        let mut common = Null;
        for arg in &args {
            common = match (common, arg.kind()) {
                (Null, other) | (other, Null) => other,
                (Field, other) | (other, Field) => other,
                (Text, other) | (other, Text) => other,
                (one, other) if one.fits(other) => other,
                (one, other) if other.fits(one) => one,
                (one, other) => {
                    return Err(arg.term.problem(format!("{one} and {other} do not mix; cast one of them")));
                }
            };
        }
        let common = match (common, purpose) {
            (Field, Purpose::Order) => Number,
            // The text may hold a time of day, which must not be cut off before it is compared.
            (Date, Purpose::Order | Purpose::Equality) if args.iter().any(|arg| arg.kind().is_text()) => Timestamp,
            (List, Purpose::Order | Purpose::Equality) => return Err(args[0].term.problem("lists do not compare")),
            _ => common,
        };
        Ok((args.into_iter().map(|arg| self.convert(arg, common)).collect::<Result<_, _>>()?, common))
    }

    /// The conversion that needs no cast.
    fn convert(&mut self, operand: Operand, kind: Type) -> Compiled {
        if !operand.kind().fits(kind) {
            return Err(operand.term.problem(format!("this is of type {}, where {kind} is needed", operand.kind())));
        }
        self.cast(operand, Target::Plain(kind), false)
    }

    fn cast(&mut self, operand: Operand, target: Target, lenient: bool) -> Compiled {
        let Operand { expression, term } = operand;
        let (from, kind) = (expression.kind, target.kind());
        if !from.casts_to(kind) {
            return Err(term.problem(format!("{from} cannot be cast to {kind}")));
        }
        if from.is_text() && kind == Type::List {
            let label = expression.label.clone();
            return Ok(Expression { label, ..self.function(term, "ITEMS", vec![Operand { expression, term }])? });
        }
        let unchanged = from == kind || from == Type::Null || (from.is_text() && kind.is_text());
        let read_directly = expression.field().is_some() && !lenient;
        if target == Target::Plain(kind) && (unchanged || read_directly) {
            return Ok(Expression { kind, ..expression });
        }
        // Numbers in the expression itself always have a point.
        let mark = if expression.constant().is_some() { b'.' } else { self.0.mark() };
        let label = expression.label.clone();
        operation(term, &label, Operator::Cast { target, lenient, mark }, vec![expression], kind)
    }
}

fn unknown(term: &Term, name: &str, what: &str, mut names: Vec<&str>) -> Problem {
    names.retain(|name| name.starts_with(char::is_lowercase));
    names.sort_unstable();
    names.dedup();
    term.problem(format!("no {what} {name:?}; {}", suggest(name, &names)))
}

/// Builds an operation, and computes it now if its arguments are constants.
fn operation(term: &Term, label: &str, operator: Operator, args: Vec<Expression>, kind: Type) -> Compiled {
    let fixed = kind != Type::List && !args.is_empty() && args.iter().all(|arg| arg.constant().is_some());
    let node = Node::Operation(Box::new(Operation { operator, args, buffer: Vec::new() }));
    let mut expression = Expression { node, kind, label: label.into() };
    if !fixed {
        return Ok(expression);
    }
    Ok(constant(expression.evaluate(&Row::Slots(&[])).map_err(|why| term.problem(why))?, kind))
}

fn constant(value: Value, kind: Type) -> Expression {
    let node = match value {
        Value::Null => Node::Null,
        Value::Text(text) => Node::Text(text.into()),
        _ => value.unborrowed().map_or(Node::Null, Node::Constant),
    };
    Expression { node, kind, ..Expression::default() }
}
