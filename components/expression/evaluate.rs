//! Compiled expressions, and their value for one record.

use std::cmp::Ordering;
use std::sync::Arc;

use processor::{Field, Reason, RecordRef};
use smallvec::SmallVec;

use super::convert::{Refusal, short_number};
use super::decimal::Decimal;
use super::function::Kernel;
use super::value::Target;
use super::{Type, Value};

/// What an expression's names are read from.
pub enum Row<'a> {
    Record(RecordRef<'a>),
    /// The keys and results of a group, for [`Expression::slot`].
    Slots(&'a [Value<'a>]),
    /// The text of the one field that the expression reads.
    Only(&'a [u8]),
}

/// A compiled expression. The default is NULL, and stands in for one with a mistake.
#[derive(Clone, Default)]
pub struct Expression {
    pub(super) node: Node,
    pub(super) kind: Type,
    /// The field or function that a reject names. Constants may be secrets, so it never holds one.
    pub(super) label: Arc<str>,
}

#[derive(Clone, Default)]
pub(super) enum Node {
    #[default]
    Null,
    Constant(Value<'static>),
    Text(Box<[u8]>),
    /// A field, read as the expression's type, with this decimal mark.
    Field(Field, u8),
    Slot(usize),
    Operation(Box<Operation>),
}

#[derive(Clone)]
pub(super) struct Operation {
    pub operator: Operator,
    pub args: Vec<Expression>,
    /// Holds the result, if that is new text.
    pub buffer: Vec<u8>,
}

#[derive(Clone)]
pub(super) enum Operator {
    /// A function. A strict one is NULL if any argument is.
    Call {
        kernel: Box<dyn Kernel>,
        strict: bool,
    },
    Cast {
        target: Target,
        lenient: bool,
        mark: u8,
    },
    /// The result for less, equal and greater.
    Compare([bool; 3]),
    /// `AND`, which the first false settles, or `OR`, which the first true does.
    Until(bool),
    /// Pairs of test and result, then perhaps a default. A subject comes before them all.
    Case {
        subject: bool,
    },
    Coalesce,
    /// `IN` over constants, sorted, and whether NULL was among them.
    Among(Arc<[Constant]>, bool),
}

/// A value that owns its text.
pub(super) enum Constant {
    Plain(Value<'static>),
    Text(Box<[u8]>),
}

impl Constant {
    pub fn value(&self) -> Value<'_> {
        match self {
            Constant::Plain(value) => *value,
            Constant::Text(text) => Value::Text(text),
        }
    }
}

impl Expression {
    /// Reads one of [`Row::Slots`].
    pub fn slot(index: usize, kind: Type, label: &str) -> Expression {
        Expression { node: Node::Slot(index), kind, label: label.into() }
    }

    /// The slot, if the expression only reads one.
    pub fn slot_index(&self) -> Option<usize> {
        if let Node::Slot(index) = self.node { Some(index) } else { None }
    }

    pub fn kind(&self) -> Type {
        self.kind
    }

    /// The field or function to name in a reject.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The value, if no record can change it.
    pub fn constant(&self) -> Option<Value<'_>> {
        match &self.node {
            Node::Null => Some(Value::Null),
            Node::Constant(value) => Some(*value),
            Node::Text(text) => Some(Value::Text(text)),
            _ => None,
        }
    }

    /// The field, if the expression only reads one as it is.
    pub fn field(&self) -> Option<Field> {
        match self.node {
            Node::Field(field, _) if self.kind.is_text() => Some(field),
            _ => None,
        }
    }

    /// The text of the field, if the expression only reads one as this type. It lets a hot loop take
    /// the usual values without building a [`Value`].
    #[inline(always)]
    pub fn text_of<'a>(&self, kind: Type, record: RecordRef<'a>) -> Option<&'a [u8]> {
        match self.node {
            Node::Field(field, _) if self.kind == kind => Some(record.get(field)),
            _ => None,
        }
    }

    /// The fields that it reads, each as often as it does. `None` if its value depends on more than those.
    pub fn fields(&self) -> Option<Vec<Field>> {
        match &self.node {
            Node::Field(field, _) => Some(vec![*field]),
            _ if self.calls("now") => None,
            Node::Operation(call) => {
                call.args.iter().map(Expression::fields).collect::<Option<Vec<_>>>().map(|all| all.concat())
            }
            _ => Some(Vec::new()),
        }
    }

    /// The one field that its value depends on, so that it can be given [`Row::Only`].
    pub fn only_field(&self) -> Option<Field> {
        let fields = self.fields()?;
        fields.first().copied().filter(|first| fields.iter().all(|field| field == first))
    }

    /// Whether it calls this function.
    pub(super) fn calls(&self, name: &str) -> bool {
        matches!(&self.node, Node::Operation(own) if matches!(own.operator, Operator::Call { .. }))
            && self.label() == name
    }

    /// The value, if the expression only reads a field as a number and that is [short](short_number).
    #[inline(always)]
    pub fn short_number(&self, record: RecordRef) -> Option<Decimal> {
        match self.node {
            Node::Field(field, mark) if self.kind == Type::Number => short_number(record, field, mark),
            _ => None,
        }
    }

    /// Whether a condition is true of a record. A plain one takes no call of `evaluate`.
    #[inline(always)]
    pub fn holds(&mut self, record: RecordRef) -> Result<bool, Reason> {
        let row = Row::Record(record);
        match self.plain_truth(&row) {
            Some(truth) => Ok(truth),
            None => Ok(self.evaluate(&row)?.is_true()),
        }
    }

    /// The value of a condition that tests a field against a constant, unless that is NULL or a fault.
    #[inline(always)]
    pub(super) fn plain_truth(&mut self, row: &Row) -> Option<bool> {
        let Node::Operation(operation) = &mut self.node else { return None };
        let Operation { operator, args, buffer } = &mut **operation;
        match (operator, &args[..]) {
            (Operator::Compare(answers), [left, right]) => compare_plainly(answers, left, right, row),
            (Operator::Call { kernel, .. }, [left, Expression { node: Node::Text(constant), .. }]) => {
                let text = match (left.field()?, row) {
                    (field, Row::Record(record)) => record.get(field),
                    (_, Row::Only(text)) => text,
                    (_, Row::Slots(_)) => return None,
                };
                buffer.clear();
                let values = (!text.is_empty()).then_some([Value::Text(text), Value::Text(constant)]);
                if let Ok(Value::Bool(truth)) = kernel.call(values.as_ref()?, buffer) { Some(truth) } else { None }
            }
            _ => None,
        }
    }

    /// The value for one row, or why the row is a reject.
    #[inline(always)]
    pub fn evaluate<'a>(&'a mut self, row: &Row<'a>) -> Result<Value<'a>, Reason> {
        match (&mut self.node, row) {
            (Node::Field(field, mark), Row::Record(record)) => {
                Value::read(record.get(*field), self.kind, *mark).map_err(|why| reason(&self.label, why))
            }
            (Node::Field(_, mark), Row::Only(text)) => {
                Value::read(text, self.kind, *mark).map_err(|why| reason(&self.label, why))
            }
            (Node::Operation(operation), _) => operation.evaluate(row, &self.label),
            (Node::Constant(value), _) => Ok(*value),
            (Node::Text(text), _) => Ok(Value::Text(text)),
            (Node::Slot(index), Row::Slots(values)) => Ok(values[*index]),
            (Node::Null | Node::Field(..) | Node::Slot(_), _) => Ok(Value::Null),
        }
    }
}

#[cold]
fn reason(label: &str, why: Refusal) -> Reason {
    if label.is_empty() { why.into() } else { [label, ": ", why].concat().into() }
}

impl Operation {
    fn evaluate<'a>(&'a mut self, row: &Row<'a>, label: &str) -> Result<Value<'a>, Reason> {
        let Operation { operator, args, buffer } = self;
        buffer.clear();
        match (operator, &mut args[..]) {
            (Operator::Compare(answers), [left, right]) => {
                if let Some(truth) = compare_plainly(answers, left, right, row) {
                    return Ok(Value::Bool(truth));
                }
                let ordering = left.evaluate(row)?.compare(&right.evaluate(row)?);
                Ok(ordering.map_or(Value::Null, |ordering| Value::Bool(answer(answers, ordering))))
            }
            (Operator::Call { kernel, strict: true }, [left, right]) => {
                let left = left.evaluate(row)?;
                let values = [left, if left.is_null() { left } else { right.evaluate(row)? }];
                if values[1].is_null() {
                    Ok(Value::Null)
                } else {
                    kernel.call(&values, buffer).map_err(|why| reason(label, why))
                }
            }
            (Operator::Call { kernel, strict }, args) => {
                let mut values = SmallVec::<[Value; 12]>::new();
                for arg in args {
                    match arg.evaluate(row)? {
                        Value::Null if *strict => return Ok(Value::Null),
                        value => values.push(value),
                    }
                }
                kernel.call(&values, buffer).map_err(|why| reason(label, why))
            }
            (Operator::Cast { target, lenient, mark }, [operand]) => {
                match operand.evaluate(row)?.cast(*target, *mark, buffer) {
                    Err(_) if *lenient => Ok(Value::Null),
                    result => result.map_err(|why| reason(label, why)),
                }
            }
            (Operator::Until(settling), args) => {
                let mut result = Value::Bool(!*settling);
                for arg in args {
                    match arg.evaluate(row)? {
                        Value::Bool(truth) if truth == *settling => return Ok(Value::Bool(truth)),
                        Value::Null => result = Value::Null,
                        _ => {}
                    }
                }
                Ok(result)
            }
            (Operator::Case { subject: true }, [subject, arms @ ..]) => choose(subject.evaluate(row)?, arms, row),
            (Operator::Case { .. }, arms) => choose(Value::Bool(true), arms, row),
            (Operator::Coalesce, args) => {
                let mut values = args.iter_mut().map(|arg| arg.evaluate(row));
                values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
            }
            (Operator::Among(sorted, with_null), [needle]) => {
                let needle = needle.evaluate(row)?;
                let found = sorted.binary_search_by(|item| item.value().compare(&needle).unwrap_or(Ordering::Less));
                let unknown = found.is_err() && (*with_null || needle.is_null());
                Ok(if unknown { Value::Null } else { Value::Bool(found.is_ok()) })
            }
            _ => unreachable!("the compiler counted the arguments"),
        }
    }
}

/// Most comparisons are of a field with a constant, which needs no [`Value`] of the field.
#[inline(always)]
fn compare_plainly(answers: &[bool; 3], left: &Expression, right: &Expression, row: &Row) -> Option<bool> {
    let Row::Record(record) = *row else { return None };
    match &right.node {
        Node::Text(constant) => {
            let text = left.text_of(Type::Text, record).filter(|text| !text.is_empty())?;
            // For `=` and `<>`, a difference in length settles it.
            let is_equality = answers[0] == answers[2];
            Some(if is_equality {
                answers[usize::from(*text == **constant)]
            } else {
                answer(answers, text.cmp(constant))
            })
        }
        Node::Constant(Value::Number(constant)) => Some(answer(answers, left.short_number(record)?.compare(*constant))),
        _ => None,
    }
}

#[inline(always)]
fn answer(answers: &[bool; 3], ordering: Ordering) -> bool {
    answers[(ordering as i8 + 1) as usize]
}

fn choose<'a>(subject: Value, arms: &'a mut [Expression], row: &Row<'a>) -> Result<Value<'a>, Reason> {
    let (pairs, default) = arms.as_chunks_mut();
    for [test, result] in pairs {
        if test.evaluate(row)?.compare(&subject) == Some(Ordering::Equal) {
            return result.evaluate(row);
        }
    }
    default.first_mut().map_or(Ok(Value::Null), |default| default.evaluate(row))
}
