//! The scalar functions and operators: a table for each family.

mod digest;
mod format;
mod json;
pub mod logic;
mod number;
mod pattern;
mod text;
pub mod time;
mod url;

use super::convert::Refusal;
use super::{Type, Value};

/// A function's value, or why its arguments have none.
pub type Outcome<'a> = Result<Value<'a>, Refusal>;
/// A function of its arguments, with an empty buffer for text that it makes.
pub type Plain = for<'a> fn(&[Value<'a>], &'a mut Vec<u8>) -> Outcome<'a>;
/// The arguments, where they are constants.
type Constants<'a> = &'a [Option<Value<'a>>];
/// A kernel, or the mistake in the constants that it was made for.
type Prepared = Result<Box<dyn Kernel>, String>;

/// A [`Plain`] function that may hold what it has prepared, such as a compiled pattern.
pub trait Kernel: Send {
    fn call<'a>(&mut self, args: &[Value<'a>], out: &'a mut Vec<u8>) -> Outcome<'a>;
    fn duplicate(&self) -> Box<dyn Kernel>;
}

impl<F> Kernel for F
where
    F: for<'a> FnMut(&[Value<'a>], &'a mut Vec<u8>) -> Outcome<'a> + Clone + Send + 'static,
{
    fn call<'a>(&mut self, args: &[Value<'a>], out: &'a mut Vec<u8>) -> Outcome<'a> {
        self(args, out)
    }

    fn duplicate(&self) -> Box<dyn Kernel> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn Kernel> {
    fn clone(&self) -> Self {
        (**self).duplicate()
    }
}

fn kernel(body: impl for<'a> FnMut(&[Value<'a>], &'a mut Vec<u8>) -> Outcome<'a> + Clone + Send + 'static) -> Prepared {
    Ok(Box::new(body))
}

enum Body {
    Plain(Plain),
    Prepared(fn(Constants) -> Prepared),
}

/// One function, for one list of types. A call takes the first of its name that fits.
pub struct Function {
    /// Its name and aliases, with commas between them.
    names: &'static str,
    parameters: &'static [Type],
    required: usize,
    /// Whether the last parameter may come any number of times.
    repeats: bool,
    /// Whether any NULL argument makes the result NULL.
    pub strict: bool,
    pub result: Type,
    body: Body,
}

const fn plain(names: &'static str, parameters: &'static [Type], result: Type, body: Plain) -> Function {
    Function::new(names, parameters, result, Body::Plain(body))
}

const fn prepared(
    names: &'static str,
    parameters: &'static [Type],
    result: Type,
    prepare: fn(Constants) -> Prepared,
) -> Function {
    Function::new(names, parameters, result, Body::Prepared(prepare))
}

impl Function {
    const fn new(names: &'static str, parameters: &'static [Type], result: Type, body: Body) -> Function {
        Function { names, parameters, required: parameters.len(), repeats: false, strict: true, result, body }
    }

    const fn optional(self, count: usize) -> Function {
        Function { required: self.required - count, ..self }
    }

    const fn repeating(self) -> Function {
        Function { repeats: true, ..self }
    }

    const fn taking_nulls(self) -> Function {
        Function { strict: false, ..self }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split(", ")
    }

    pub fn parameter(&self, at: usize) -> Type {
        self.parameters[at.min(self.parameters.len() - 1)]
    }

    pub fn takes(&self, kinds: &[Type]) -> bool {
        kinds.len() >= self.required
            && (self.repeats || kinds.len() <= self.parameters.len())
            && kinds.iter().enumerate().all(|(at, kind)| kind.fits(self.parameter(at)))
    }

    /// As in `(text, number, [number])`.
    pub fn signature(&self) -> String {
        let show = |(at, kind): (usize, &Type)| if at < self.required { kind.to_string() } else { format!("[{kind}]") };
        let parameters: Vec<String> = self.parameters.iter().enumerate().map(show).collect();
        format!("({}{})", parameters.join(", "), if self.repeats { ", …" } else { "" })
    }

    pub fn prepare(&self, constants: Constants) -> Prepared {
        match self.body {
            Body::Plain(body) => kernel(body),
            Body::Prepared(prepare) => prepare(constants),
        }
    }
}

/// Every function. Numbers come before times, so that a field in arithmetic reads as a number.
pub fn all() -> impl Iterator<Item = &'static Function> {
    [logic::ALL, number::ALL, text::ALL, pattern::ALL, time::ALL, format::ALL, json::ALL, url::ALL, digest::ALL]
        .into_iter()
        .flatten()
}

/// An argument that must be a quoted string, or `""` if it is left out.
fn literal<'a>(constants: Constants<'a>, at: usize, what: &str) -> Result<&'a str, String> {
    match constants.get(at) {
        None => Ok(""),
        Some(Some(Value::Text(text))) => str::from_utf8(text).map_err(|_| format!("the {what} is not UTF-8")),
        Some(_) => Err(format!("the {what} must be a constant in single quotes")),
    }
}

/// The item at a position that counts from 1, or from the end if it is negative.
fn nth<T, I: Iterator<Item = T>>(items: impl Fn() -> I, position: i64) -> Option<T> {
    let index = if position < 0 { items().count() as i64 + position } else { position - 1 };
    items().nth(index.try_into().ok()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reference_names_every_function() {
        let page = concat!(include_str!("../../../docs/expressions.md"), include_str!("../../../docs/windows.md"));
        let names = super::all().flat_map(|function| function.names()).chain(super::super::AGGREGATES);
        for name in names.filter(|name| name.starts_with(char::is_lowercase)) {
            assert!(page.contains(&format!("`{name}(")) || page.contains(&format!("`{name}`")), "{name}");
        }
    }
}
