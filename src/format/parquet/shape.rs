//! Puts a value together from the columns below it, as JSON.
//!
//! Each column gives two levels with every entry: how many of the optional or repeated nodes above it
//! are present, and at which repeated node it starts a new item.

use std::ops::Range;

use anyhow::ensure;
use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::Type;

use super::leaf::Leaf;
use crate::Result;

/// A list takes two levels of the schema and one of JSON, so this is within the limit for that.
const MAX_DEPTH: usize = 100;

pub(super) enum Shape {
    /// The value of the column with this index.
    Value(usize),
    /// Each member with what stands before its value, as in `,"price":`.
    Object(Vec<(String, Shape)>),
    /// A member of a map.
    Entry(usize, Box<Shape>),
    Optional(Gate, Box<Shape>),
    /// With the brackets around the items.
    Repeated(Gate, [u8; 2], Box<Shape>),
}

/// A node that may have nothing below it.
pub(super) struct Gate {
    levels: Levels,
    columns: Range<usize>,
}

#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    depth: usize,
}

/// Walks a schema, and counts the columns that it has passed.
struct Builder(usize);

impl Builder {
    /// A node as a member of its parent.
    fn member(&mut self, node: &Type, levels: Levels) -> Result<Shape> {
        match node.get_basic_info().repetition() {
            Repetition::REQUIRED => self.content(node, levels),
            Repetition::REPEATED => self.repeated(levels, *b"[]", |builder, levels| builder.content(node, levels)),
            Repetition::OPTIONAL => {
                let (first, levels) = (self.0, Levels { definition: levels.definition + 1, ..levels });
                let inner = self.content(node, levels)?;
                Ok(Shape::Optional(Gate { levels, columns: first..self.0 }, inner.into()))
            }
        }
    }

    fn repeated(
        &mut self,
        Levels { definition, repetition, depth }: Levels,
        brackets: [u8; 2],
        item: impl FnOnce(&mut Builder, Levels) -> Result<Shape>,
    ) -> Result<Shape> {
        let (first, levels) = (self.0, Levels { definition: definition + 1, repetition: repetition + 1, depth });
        let item = item(self, levels)?;
        Ok(Shape::Repeated(Gate { levels, columns: first..self.0 }, brackets, item.into()))
    }

    /// A node that is known to be present.
    fn content(&mut self, node: &Type, levels: Levels) -> Result<Shape> {
        ensure!(levels.depth < MAX_DEPTH, "its schema nests deeper than the limit of {MAX_DEPTH} levels");
        let levels = Levels { depth: levels.depth + 1, ..levels };
        if node.is_primitive() {
            self.0 += 1;
            return Ok(Shape::Value(self.0 - 1));
        }
        let is = |node: &Type, repetition| node.get_basic_info().repetition() == repetition;
        let (ConvertedType::LIST | ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [item]) =
            (node.get_basic_info().converted_type(), node.get_fields())
        else {
            return self.object(node, levels);
        };
        let is_list = node.get_basic_info().converted_type() == ConvertedType::LIST;
        // Early writers left out the level between a list and its elements.
        let is_element = item.name() == "array" || item.name() == format!("{}_tuple", node.name());
        match if item.is_group() { item.get_fields() } else { &[] } {
            _ if !is(item, Repetition::REPEATED) => self.object(node, levels),
            [element] if !is_element && !is(element, Repetition::REPEATED) => {
                self.repeated(levels, *b"[]", |builder, levels| builder.member(element, levels))
            }
            [key, value] if !is_list && key.is_primitive() && is(key, Repetition::REQUIRED) => {
                self.repeated(levels, *b"{}", |builder, levels| {
                    builder.0 += 1;
                    Ok(Shape::Entry(builder.0 - 1, builder.member(value, levels)?.into()))
                })
            }
            _ => self.member(item, levels),
        }
    }

    fn object(&mut self, node: &Type, levels: Levels) -> Result<Shape> {
        ensure!(!node.get_fields().is_empty(), "the group {:?} of its schema has no columns", node.name());
        let mut members = Vec::new();
        for field in node.get_fields() {
            let lead =
                format!("{}{}:", if members.is_empty() { '{' } else { ',' }, serde_json::Value::from(field.name()));
            members.push((lead, self.member(field, levels)?));
        }
        Ok(Shape::Object(members))
    }
}

impl Shape {
    /// Also says how many stored columns it has.
    pub fn of_column(column: &Type) -> Result<(Shape, usize)> {
        let mut builder = Builder(0);
        Ok((builder.member(column, Levels::default())?, builder.0))
    }

    /// Appends the next value. `None` if a column runs out, which takes a damaged file.
    pub fn write(&self, leaves: &mut [Leaf], out: &mut Vec<u8>) -> Option<()> {
        match self {
            Shape::Value(column) => out.extend_from_slice(leaves[*column].take()?),
            Shape::Object(members) => {
                for (lead, member) in members {
                    out.extend_from_slice(lead.as_bytes());
                    member.write(leaves, out)?;
                }
                out.push(b'}');
            }
            Shape::Entry(column, value) => {
                let key = leaves[*column].take()?;
                let quote: &[u8] = if key.starts_with(b"\"") { b"" } else { b"\"" };
                [quote, key, quote, b":"].iter().for_each(|part| out.extend_from_slice(part));
                value.write(leaves, out)?;
            }
            Shape::Optional(gate, inner) => match gate.enter(leaves)? {
                true => inner.write(leaves, out)?,
                false => out.extend_from_slice(b"null"),
            },
            Shape::Repeated(gate, [open, close], item) => {
                out.push(*open);
                if gate.enter(leaves)? {
                    item.write(leaves, out)?;
                    while leaves[gate.columns.start].repetition() == gate.levels.repetition {
                        out.push(b',');
                        item.write(leaves, out)?;
                    }
                }
                out.push(*close);
            }
        }
        Some(())
    }
}

impl Gate {
    /// Whether anything is below. If not, steps over the entry that says so in each column.
    #[inline]
    fn enter(&self, leaves: &mut [Leaf]) -> Option<bool> {
        let present = leaves[self.columns.start].definition()? >= self.levels.definition;
        if !present {
            leaves[self.columns.clone()].iter_mut().for_each(Leaf::skip);
        }
        Some(present)
    }
}
