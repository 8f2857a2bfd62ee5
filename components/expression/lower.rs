//! Reduces the parser's many forms to names, constants, casts and calls, and refuses the rest.

use processor::config::suggest;
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DataType, DateTimeField, DuplicateTreatment,
    ExactNumberInfo, Expr, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, InTarget,
    OrderBySort, Subscript, TrimWhereField, UnaryOperator,
};
use sqlparser::tokenizer::Location;

use super::decimal::MAX_SCALE;
use super::syntax::{Call, Direction, Form, MAX_DEPTH, Sort, Term, too_deep};
use super::value::Target;
use super::{Problem, Type, Value};

const WHOLE: Target = Target::Rounded { digits: 38, scale: 0 };
const TYPES: [(&[&str], Target); 8] = [
    (&["text", "varchar", "string"], Target::Plain(Type::Text)),
    (&["int", "integer", "bigint", "hugeint", "smallint", "tinyint", "long", "int4", "int8", "int64"], WHOLE),
    (&["decimal", "numeric"], Target::Plain(Type::Number)),
    (&["double", "double precision", "float", "real", "float8"], Target::Plain(Type::Float)),
    (&["boolean", "bool"], Target::Plain(Type::Bool)),
    (&["date"], Target::Plain(Type::Date)),
    (&["timestamp", "timestamptz", "timestamp with time zone", "datetime"], Target::Plain(Type::Timestamp)),
    (&["interval"], Target::Plain(Type::Interval)),
];

type Lowered = Result<Term, Problem>;

pub struct Lowering {
    /// The last name or constant seen. The parser records no place for operators and keywords.
    near: Location,
    depth: usize,
}

impl Lowering {
    pub fn at(near: Location) -> Lowering {
        Lowering { near, depth: 0 }
    }

    pub fn term(&mut self, expr: &Expr) -> Lowered {
        if self.depth > MAX_DEPTH {
            return Err(too_deep(self.near));
        }
        self.depth += 1;
        let term = self.form(expr);
        self.depth -= 1;
        term
    }

    pub fn sort(&mut self, item: &ast::OrderByExpr) -> Result<Sort, Problem> {
        let descending = match item.options.sort {
            Some(OrderBySort::Using(_)) => return Err(self.unsupported("USING")),
            ref sort => *sort == Some(OrderBySort::Desc),
        };
        let direction = Direction { descending, nulls_first: item.options.nulls_first == Some(true) };
        Ok(Sort { term: self.term(&item.expr)?, direction })
    }

    fn form(&mut self, expr: &Expr) -> Lowered {
        match expr {
            Expr::Identifier(name) => Ok(self.leaf(name.span.start, Form::Name(name.value.clone()))),
            Expr::Value(value) => self.constant(value),
            Expr::Nested(inner) => self.term(inner),
            Expr::Function(function) => self.function(function),
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.call("NOT", [expr]),
            Expr::UnaryOp { op: op @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
                self.call(&op.to_string(), [expr])
            }
            Expr::Cast { kind, expr, data_type, format: None } => {
                let operand = self.term(expr)?;
                cast(operand, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))
            }
            Expr::TypedString(typed) => cast(self.constant(&typed.value)?, &typed.data_type, false),
            Expr::Case { operand, conditions, else_result, .. } => {
                let arms = conditions.iter().flat_map(|arm| [&arm.condition, &arm.result]);
                let name = if operand.is_some() { "CASE OF" } else { "CASE" };
                self.call_of(name, operand.as_deref().into_iter().chain(arms).chain(else_result.as_deref()))
            }
            Expr::Tuple(items) => self.call_of("ROW", items),
            _ => self.predicate(expr),
        }
    }

    fn predicate(&mut self, expr: &Expr) -> Lowered {
        let term = match expr {
            Expr::IsNull(operand) | Expr::IsNotNull(operand) => self.call("IS NULL", [operand]),
            Expr::IsTrue(operand) | Expr::IsNotTrue(operand) => self.call("IS TRUE", [operand]),
            Expr::IsFalse(operand) | Expr::IsNotFalse(operand) => self.call("IS FALSE", [operand]),
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                self.call("IS DISTINCT FROM", [left, right])
            }
            Expr::Between { expr, low, high, .. } => self.call("BETWEEN", [expr, low, high]),
            Expr::In { expr, target: InTarget::List(list), .. } => {
                self.call_of("IN", [&**expr].into_iter().chain(list))
            }
            Expr::Like { expr, pattern, escape_char, any: false, .. } => {
                self.call("LIKE", [expr, pattern].into_iter().chain(escape_char))
            }
            Expr::ILike { expr, pattern, escape_char, any: false, .. } => {
                self.call("ILIKE", [expr, pattern].into_iter().chain(escape_char))
            }
            _ => return self.special(expr),
        }?;
        Ok(match expr {
            Expr::IsNotNull(_)
            | Expr::IsNotTrue(_)
            | Expr::IsNotFalse(_)
            | Expr::IsNotDistinctFrom(..)
            | Expr::Between { negated: true, .. }
            | Expr::In { negated: true, .. }
            | Expr::Like { negated: true, .. }
            | Expr::ILike { negated: true, .. } => not(term),
            _ => term,
        })
    }

    /// Functions with a syntax of their own.
    fn special(&mut self, expr: &Expr) -> Lowered {
        const NO_UNIT: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match expr {
            Expr::Ceil { expr, field } if *field == NO_UNIT => self.call("ceil", [expr]),
            Expr::Floor { expr, field } if *field == NO_UNIT => self.call("floor", [expr]),
            Expr::Position { expr, r#in } => self.call("strpos", [r#in, expr]),
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.call("substr", [expr, from].into_iter().chain(substring_for))
            }
            Expr::Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.call_of(name, [&**expr].into_iter().chain(characters))
            }
            Expr::Extract { field, expr, .. } => self.with_unit("date_part", field, expr),
            Expr::Interval(ast::Interval { value, leading_field, last_field: None, .. }) => match leading_field {
                Some(unit) => self.with_unit("INTERVAL", unit, value),
                None => cast(self.term(value)?, &DataType::Interval { fields: None, precision: None }, false),
            },
            Expr::CompoundFieldAccess { root, access_chain } => match &access_chain[..] {
                [AccessExpr::Subscript(Subscript::Index { index })] => self.call_of("list_extract", [&**root, index]),
                _ => Err(self.term(root)?.problem("only one index may follow a list; read JSON with ->>")),
            },
            Expr::CompoundIdentifier(parts) => Err(Problem::new(
                parts[0].span.start,
                "a name cannot hold a dot; quote it as \"a.b\", or read nested JSON with a->>'b'",
            )),
            Expr::AtTimeZone { timestamp, .. } => Err(self.term(timestamp)?.problem(
                "AT TIME ZONE is not supported; give the zone to strptime or strftime, as their third argument",
            )),
            _ => Err(self.unsupported("this kind of expression")),
        }
    }

    fn binary<'a>(&mut self, mut left: &'a Expr, op: &BinaryOperator, right: &'a Expr) -> Lowered {
        use BinaryOperator::*;
        match op {
            // One call for a whole chain, so that its length does not count as depth.
            And | Or | StringConcat => {
                let mut operands = vec![right];
                while let Expr::BinaryOp { left: earlier, op: same, right } = left
                    && same == op
                {
                    operands.push(right);
                    left = earlier;
                }
                operands.push(left);
                self.call_of(&op.to_string(), operands.into_iter().rev())
            }
            Plus | Minus | Multiply | Divide | DuckIntegerDivide | Modulo | Eq | NotEq | Lt | LtEq | Gt | GtEq => {
                self.call_of(&op.to_string(), [left, right])
            }
            Arrow => self.call_of("json_extract", [left, right]),
            LongArrow => self.call_of("json_extract_string", [left, right]),
            PGRegexMatch => self.call_of("regexp_matches", [left, right]),
            PGRegexNotMatch => self.call_of("regexp_matches", [left, right]).map(not),
            BitwiseXor => Err(self.term(left)?.problem("the operator ^ is not supported; use pow(x, y)")),
            _ => Err(self.term(left)?.problem(format!("the operator {op} is not supported"))),
        }
    }

    fn function(&mut self, function: &ast::Function) -> Lowered {
        let last = function.name.0.last().and_then(|part| part.as_ident());
        let at = last.map_or(self.near, |name| name.span.start);
        self.near = at;
        let plain = function.over.is_none()
            && function.within_group.is_empty()
            && function.null_treatment.is_none()
            && function.parameters == FunctionArguments::None;
        let (FunctionArguments::List(list), true) = (&function.args, plain) else {
            return Err(self.unsupported("this form of call"));
        };
        let distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        let mut call = Call { name: function.name.to_string().to_lowercase(), distinct, ..Call::default() };
        for arg in &list.args {
            match arg {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => call.args.push(self.term(expr)?),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if call.name == "count" && list.args.len() == 1 => {}
                _ => return Err(self.unsupported("this kind of argument")),
            }
        }
        for clause in &list.clauses {
            let FunctionArgumentClause::OrderBy(items) = clause else { return Err(self.unsupported("this clause")) };
            call.order = items.iter().map(|item| self.sort(item)).collect::<Result<_, _>>()?;
        }
        call.filter = function.filter.as_ref().map(|filter| self.term(filter).map(Box::new)).transpose()?;
        Ok(Term { at, form: Form::Call(call) })
    }

    fn constant(&mut self, value: &ast::ValueWithSpan) -> Lowered {
        self.near = value.span.start;
        let form = match &value.value {
            ast::Value::Null => Form::Constant(Value::Null),
            ast::Value::Boolean(truth) => Form::Constant(Value::Bool(*truth)),
            ast::Value::SingleQuotedString(text) => Form::Text(text.clone()),
            ast::Value::Number(digits, _) => {
                let number = match digits.contains(['e', 'E']) {
                    true => super::convert::float(digits.as_bytes(), b'.').map(Value::Float),
                    false => super::convert::number(digits.as_bytes(), b'.').map(Value::Number),
                };
                Form::Constant(number.map_err(|why| Problem::new(self.near, why))?)
            }
            _ => return Err(self.unsupported("this kind of constant")),
        };
        Ok(Term { at: self.near, form })
    }

    fn with_unit(&mut self, name: &str, unit: &DateTimeField, operand: &Expr) -> Lowered {
        let operand = self.term(operand)?;
        Ok(operand.call(name, vec![operand.with(Form::Text(unit.to_string())), operand.clone()]))
    }

    fn call<'a>(&mut self, name: &str, args: impl IntoIterator<Item = &'a Box<Expr>>) -> Lowered {
        self.call_of(name, args.into_iter().map(|arg| &**arg))
    }

    fn call_of<'a>(&mut self, name: &str, args: impl IntoIterator<Item = &'a Expr>) -> Lowered {
        let args: Vec<Term> = args.into_iter().map(|arg| self.term(arg)).collect::<Result<_, _>>()?;
        let at = args.first().map_or(self.near, |first| first.at);
        Ok(Term { at, form: Form::Call(Call { name: name.into(), args, ..Call::default() }) })
    }

    fn leaf(&mut self, at: Location, form: Form) -> Term {
        self.near = at;
        Term { at, form }
    }

    fn unsupported(&self, what: &str) -> Problem {
        Problem::new(self.near, format!("{what} is not supported; docs/expressions.md lists what is"))
    }
}

fn not(term: Term) -> Term {
    Term { at: term.at, form: Form::Call(Call { name: "NOT".into(), args: vec![term], ..Call::default() }) }
}

fn cast(operand: Term, kind: &DataType, lenient: bool) -> Lowered {
    let rounded = |digits: u64, scale: i64| match (u8::try_from(digits), u8::try_from(scale)) {
        (Ok(digits @ 1..=38), Ok(scale)) if scale <= digits.min(MAX_SCALE) => Ok(Target::Rounded { digits, scale }),
        _ => Err(operand.problem(format!("a decimal has 1 to 38 digits, at most {MAX_SCALE} of them after the mark"))),
    };
    let target = match kind {
        DataType::Decimal(ExactNumberInfo::Precision(digits))
        | DataType::Numeric(ExactNumberInfo::Precision(digits)) => rounded(*digits, 0)?,
        DataType::Decimal(ExactNumberInfo::PrecisionAndScale(digits, scale))
        | DataType::Numeric(ExactNumberInfo::PrecisionAndScale(digits, scale)) => rounded(*digits, *scale)?,
        DataType::Array(_) => return Err(operand.problem("a list cannot be cast; cast its items after an Explode")),
        DataType::Varchar(_) => Target::Plain(Type::Text),
        _ => {
            let name = kind.to_string().to_lowercase();
            let known = TYPES.iter().find(|(names, _)| names.contains(&name.as_str()));
            let choices = || suggest(&name, &TYPES.map(|(names, _)| names[0]));
            known.ok_or_else(|| operand.problem(format!("no type {name:?}; {}", choices())))?.1
        }
    };
    Ok(Term { at: operand.at, form: Form::Cast { operand: Box::new(operand), target, lenient } })
}
