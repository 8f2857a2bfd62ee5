//! A JMESPath expression, and the shortcut for one that is only a path.

use jmespath::ast::Ast;
use jmespath::{ErrorReason, Expression};

use crate::components::expression::json::Value;

/// The library parses and evaluates by recursion, one level for each of these at most.
const OPERATORS: &str = ".[({|&!*<>=";
const MAX_OPERATORS: usize = 200;

#[derive(Clone)]
pub enum Query {
    /// Keys and indexes alone, which need no tree.
    Path(Vec<Step>),
    General(Expression<'static>),
}

#[derive(Clone)]
pub enum Step {
    Key(String),
    /// From the end, if negative.
    Index(i32),
}

impl Query {
    /// Compiles an expression. The error says what is wrong with it.
    pub fn new(text: &str) -> Result<Query, String> {
        if text.matches(|c| OPERATORS.contains(c)).count() > MAX_OPERATORS {
            return Err(format!("an expression has more than {MAX_OPERATORS} operators"));
        }
        let wrong = |fault: &str| format!("{text:?} is not JMESPath: {fault}");
        let expression = jmespath::compile(text).map_err(|error| match error.reason {
            ErrorReason::Parse(fault) => wrong(&fault),
            reason => wrong(&reason.to_string()),
        })?;
        check(expression.as_ast()).map_err(|fault| wrong(&fault))?;
        Ok(steps(expression.as_ast()).map_or(Query::General(expression), Query::Path))
    }
}

/// Notes the keys of the document that an expression starts from. False if it may read any.
pub fn note_keys(ast: &Ast, keys: &mut Vec<String>) -> bool {
    match ast {
        Ast::Field { name, .. } => keys.push(name.clone()),
        // A function applies an `&expression` to its other arguments, never to the document.
        Ast::Literal { .. } | Ast::Expref { .. } => {}
        Ast::Subexpr { lhs: first, .. }
        | Ast::Projection { lhs: first, .. }
        | Ast::Flatten { node: first, .. }
        | Ast::ObjectValues { node: first, .. }
        | Ast::Not { node: first, .. } => return note_keys(first, keys),
        Ast::Comparison { lhs, rhs, .. } | Ast::And { lhs, rhs, .. } | Ast::Or { lhs, rhs, .. } => {
            return note_keys(lhs, keys) && note_keys(rhs, keys);
        }
        Ast::Function { args: parts, .. } | Ast::MultiList { elements: parts, .. } => {
            return parts.iter().all(|part| note_keys(part, keys));
        }
        Ast::MultiHash { elements, .. } => return elements.iter().all(|pair| note_keys(&pair.value, keys)),
        Ast::Identity { .. } | Ast::Index { .. } | Ast::Slice { .. } | Ast::Condition { .. } => return false,
    }
    true
}

/// The value at the end of a path.
#[inline]
pub fn follow<'a>(path: &[Step], root: Value<'a>) -> Option<Value<'a>> {
    path.iter().try_fold(root, |value, step| match *step {
        Step::Key(ref name) => value.member(name.as_bytes()),
        Step::Index(index) => value.item(index.into()),
    })
}

fn steps(ast: &Ast) -> Option<Vec<Step>> {
    match ast {
        Ast::Identity { .. } => Some(Vec::new()),
        Ast::Field { name, .. } => Some(vec![Step::Key(name.clone())]),
        Ast::Index { idx, .. } => Some(vec![Step::Index(*idx)]),
        Ast::Subexpr { lhs, rhs, .. } => Some([steps(lhs)?, steps(rhs)?].concat()),
        _ => None,
    }
}

/// Finds the mistakes that the library leaves to evaluation, where they would pass for `null`.
fn check(ast: &Ast) -> Result<(), String> {
    match ast {
        Ast::Function { name, .. } if jmespath::DEFAULT_RUNTIME.get_function(name).is_none() => {
            Err(format!("there is no function {name}"))
        }
        Ast::Slice { step, .. } if *step == 0 || step.unsigned_abs() > 1 << 24 => {
            Err("a slice's step is out of range".into())
        }
        Ast::Function { args: parts, .. } | Ast::MultiList { elements: parts, .. } => parts.iter().try_for_each(check),
        Ast::MultiHash { elements, .. } => elements.iter().try_for_each(|pair| check(&pair.value)),
        Ast::Comparison { lhs, rhs, .. }
        | Ast::Condition { predicate: lhs, then: rhs, .. }
        | Ast::Projection { lhs, rhs, .. }
        | Ast::And { lhs, rhs, .. }
        | Ast::Or { lhs, rhs, .. }
        | Ast::Subexpr { lhs, rhs, .. } => check(lhs).and_then(|()| check(rhs)),
        Ast::Expref { ast: node, .. }
        | Ast::Flatten { node, .. }
        | Ast::Not { node, .. }
        | Ast::ObjectValues { node, .. } => check(node),
        Ast::Identity { .. } | Ast::Field { .. } | Ast::Index { .. } | Ast::Literal { .. } | Ast::Slice { .. } => {
            Ok(())
        }
    }
}
