//! A document in the form that the JMESPath library takes, and its results as text.

use std::collections::BTreeMap;
use std::io::Write;

use hashbrown::HashMap;
use jmespath::{Context, Expression, Rcvar, Variable};

use crate::components::expression::json::{Kind, Value};

/// A document, with the spelling of each of its numbers.
pub struct Tree<'a> {
    root: Rcvar,
    /// By address: a result shares the nodes that it takes from the document.
    numbers: HashMap<*const Variable, &'a [u8]>,
}

impl<'a> Tree<'a> {
    /// Builds the tree of a value, or of `null`. Of an object it takes only `keys`, if they are given.
    pub fn new(value: Option<Value<'a>>, keys: Option<&[String]>) -> Tree<'a> {
        let mut tree = Tree { root: Variable::Null.into(), numbers: HashMap::new() };
        match (value, keys) {
            (Some(object), Some(keys)) if object.kind() == Kind::Object => {
                let member = |key: &String| Some((key.clone(), tree.node(object.member(key.as_bytes())?)));
                tree.root = Variable::Object(keys.iter().filter_map(member).collect()).into();
            }
            (Some(value), _) => tree.root = tree.node(value),
            (None, _) => {}
        }
        tree
    }

    fn node(&mut self, value: Value<'a>) -> Rcvar {
        let node = Rcvar::new(match value.kind() {
            Kind::Null => Variable::Null,
            Kind::Bool(truth) => Variable::Bool(truth),
            // Only a number past the range of a float fails to parse.
            Kind::Number => serde_json::from_slice(value.raw()).map_or(Variable::Null, Variable::Number),
            Kind::String { .. } => Variable::String(string(value)),
            Kind::Array => Variable::Array(value.items().map(|item| self.node(item)).collect()),
            Kind::Object => {
                // Duplicates go first: the address of a node that is dropped may be given to another.
                let members: BTreeMap<_, _> = value.members().map(|(k, v)| (string(k), v)).collect();
                Variable::Object(members.into_iter().map(|(key, value)| (key, self.node(value))).collect())
            }
        });
        if value.kind() == Kind::Number {
            self.numbers.insert(Rcvar::as_ptr(&node), value.raw());
        }
        node
    }

    /// The result of an expression, unless that is null or an error.
    pub fn search(&self, expression: &Expression) -> Option<Rcvar> {
        // `Expression::search` would copy the tree, and so lose the addresses.
        let mut context = Context::new(expression.as_str(), &jmespath::DEFAULT_RUNTIME);
        jmespath::interpret(&self.root, expression.as_ast(), &mut context).ok().filter(|result| !result.is_null())
    }

    /// Appends a result as compact JSON, as Go writes it.
    pub fn write(&self, node: &Variable, out: &mut Vec<u8>) {
        if let Some(spelling) = self.numbers.get(&std::ptr::from_ref(node)) {
            return out.extend_from_slice(spelling);
        }
        match node {
            Variable::Null | Variable::Expref(_) => out.extend_from_slice(b"null"),
            Variable::Bool(truth) => _ = write!(out, "{truth}"),
            Variable::Number(number) => match number.as_f64().unwrap_or_default() {
                float if float.abs() >= 1e21 => out.extend(format!("{float:e}").replace('e', "e+").bytes()),
                float if float.abs() < 1e-6 && float != 0.0 => _ = write!(out, "{float:e}"),
                float => _ = write!(out, "{float}"),
            },
            Variable::String(text) => quote(text, out),
            Variable::Array(items) => list(*b"[]", items, out, |item, out| self.write(item, out)),
            Variable::Object(members) => list(*b"{}", members, out, |(key, value), out| {
                quote(key, out);
                out.push(b':');
                self.write(value, out);
            }),
        }
    }
}

/// Appends a value as compact JSON. Sorting its keys takes a tree, but of this value alone.
pub fn compact(value: Value, out: &mut Vec<u8>) {
    let tree = Tree::new(Some(value), None);
    tree.write(&tree.root, out);
}

fn string(value: Value) -> String {
    let mut text = Vec::new();
    value.decode(&mut text);
    String::from_utf8(text).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())
}

fn list<T>(ends: [u8; 2], items: impl IntoIterator<Item = T>, out: &mut Vec<u8>, write: impl Fn(T, &mut Vec<u8>)) {
    out.push(ends[0]);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out);
    }
    out.push(ends[1]);
}

fn quote(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default().map(|c| c as u8)),
            ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => _ = write!(out, "\\u{:04x}", u32::from(c)),
            _ => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    out.push(b'"');
}
