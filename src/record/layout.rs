//! How one source's columns map to the topology's fields.

use std::sync::OnceLock;

use super::{Field, FieldTable, Shape};
use crate::format::{Dialect, Keys};

/// What a record's raw text is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Syntax {
    Csv(Dialect),
    /// A JSON object.
    Json,
    /// A row of the batch's slice, which is made into a JSON object on demand.
    Columns,
    /// A bare value, or nothing: every column is held by a field.
    #[default]
    Plain,
}

/// One column of a whole record.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub(crate) title: String,
    /// Its position in the source's rows.
    pub(crate) at: Option<u32>,
    /// The field that addresses it, if the topology names it.
    pub(crate) field: Option<Field>,
}

impl Column {
    /// The name that a header shows.
    pub fn title(&self) -> &str {
        &self.title
    }
}

/// The binding of one source. Sources with the same header share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub syntax: Syntax,
    /// The source's columns, in the order in which outputs show them.
    pub columns: Vec<Column>,
    /// The header's width, if the source has one.
    pub width: Option<u32>,
    /// Each field that is cut out of a row, with its position there.
    pub reads: Vec<(Field, u32)>,
    /// Pairs of spellings (`Top Ten`, `top_ten`) of one column: an edit of the first reaches the second.
    pub aliases: Vec<(Field, Field)>,
    /// For JSON, which is read by key and not by position.
    pub keys: Keys,
}

impl Layout {
    /// The position from which a field is read, if it is.
    pub fn column_of(&self, field: Field) -> Option<usize> {
        self.reads.iter().find(|(own, _)| *own == field).map(|&(_, at)| at as usize)
    }
}

/// A layout as one stage sees it, after the filters before it.
#[derive(Clone, Debug, Default)]
pub(crate) struct View {
    pub columns: Vec<Column>,
    /// Whether rows still carry their source's columns.
    pub source: bool,
    /// Whether the columns are the source's own, in its order, so that its raw text is a right row.
    pub in_place: bool,
    /// The position from which a headerless row's columns are unnamed and carried along.
    pub carried: Option<u32>,
    /// The source positions that a filter may have written, ascending.
    pub edited: Vec<(u32, Field)>,
    /// The columns as JSON keys, once an encoder has needed them.
    pub json_keys: OnceLock<Vec<Vec<u8>>>,
}

impl View {
    pub fn new(layout: &Layout, shape: &Shape, fields: &FieldTable) -> View {
        let mut columns = if shape.source { layout.columns.clone() } else { Vec::new() };
        let own = columns.len();
        for &field in &shape.written {
            let same = |other: Field| other == field || (shape.source && layout.aliases.contains(&(field, other)));
            if !columns.iter().any(|column| column.field.is_some_and(same)) {
                columns.push(Column { title: fields.name(field).into(), at: None, field: Some(field) });
            }
        }
        let ordered = columns.iter().zip(0..).all(|(column, at)| column.at == Some(at));
        let headerless = shape.source && layout.width.is_none() && matches!(layout.syntax, Syntax::Csv(_));
        View {
            source: shape.source,
            in_place: shape.source && ordered && layout.width.is_none_or(|width| width as usize == own),
            carried: headerless.then_some(own as u32),
            edited: columns.iter().filter_map(|column| column.at.zip(column.field)).collect(),
            json_keys: OnceLock::new(),
            columns,
        }
    }
}
