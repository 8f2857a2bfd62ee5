//! `Columns`: which fields are written, in which order and as which types.

use processor::config::suggest;
use processor::{Field, Reason, Setup};
use serde::{Deserialize, Serialize};

use crate::components::expression::{Value, convert};

const KEY: &str = "Columns";
const TYPES: [(&str, Type); 6] = [
    ("text", Type::Text),
    ("int", Type::Int),
    ("float", Type::Float),
    ("bool", Type::Bool),
    ("date", Type::Date),
    ("timestamp", Type::Timestamp),
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Type {
    Text,
    Int,
    Float,
    Bool,
    Date,
    Timestamp,
}

impl Type {
    /// The bytes of a value in a [strip](super::strips), or 0 if its length comes first.
    #[inline]
    pub fn width(self) -> usize {
        match self {
            Type::Text => 0,
            Type::Bool => 1,
            Type::Date => 4,
            Type::Int | Type::Float | Type::Timestamp => 8,
        }
    }
}

/// One item of `Columns`.
#[derive(Clone)]
pub struct Selected {
    pub title: String,
    pub field: Field,
    pub kind: Type,
}

impl Selected {
    pub fn all(items: &[String], setup: &mut Setup) -> Vec<Selected> {
        if items.is_empty() {
            setup.mistake(KEY, "it is empty; name some columns, or leave it out to write them all");
        }
        let mut all: Vec<Selected> = Vec::new();
        for item in items {
            let (title, kind) = item.rsplit_once(':').unwrap_or((item, "text"));
            let (title, kind) = (title.trim(), kind.trim());
            let known = TYPES.iter().find(|(name, _)| name.eq_ignore_ascii_case(kind));
            let Some(&(_, kind)) = known else {
                let choices = suggest(kind, &TYPES.map(|(name, _)| name));
                setup.mistake_in(item, format!("{KEY}: {title:?} has no type {kind:?}; {choices}"));
                continue;
            };
            if all.iter().any(|earlier| earlier.title == title) {
                setup.mistake_in(item, format!("{KEY}: {title:?} stands twice; copy it under another name with Set"));
            }
            all.push(Selected { title: title.into(), field: setup.field(title), kind });
        }
        all
    }

    /// A value that is neither text nor empty, in 64 bits: a number, days, microseconds or a float's bits.
    #[inline]
    pub fn read(&self, text: &[u8], mark: u8) -> Result<i64, Reason> {
        let bits = match self.kind {
            Type::Int => convert::integer(text, mark),
            Type::Float => convert::float(text, mark).map(|float| (float + 0.0).to_bits() as i64),
            Type::Bool => convert::boolean(text).map(i64::from),
            Type::Date => convert::date(text).map(i64::from),
            Type::Timestamp => convert::timestamp(text),
            Type::Text => unreachable!("text is not converted"),
        };
        bits.map_err(|refusal| self.refuse(refusal))
    }

    /// Appends such a value in the one spelling that its type has.
    pub fn respell(&self, text: &[u8], mark: u8, new_mark: u8, out: &mut Vec<u8>) -> Result<(), Reason> {
        let bits = self.read(text, mark)?;
        let value = match self.kind {
            Type::Float => Value::Float(f64::from_bits(bits as u64)),
            Type::Bool => Value::Bool(bits != 0),
            Type::Date => Value::Date(bits as i32),
            Type::Timestamp => Value::Timestamp(bits),
            Type::Int | Type::Text => Value::from(bits),
        };
        value.write(new_mark, out);
        Ok(())
    }

    #[cold]
    pub fn refuse(&self, cause: &str) -> Reason {
        format!("{}: {cause}", self.title).into()
    }
}
