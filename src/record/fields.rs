//! The names that a topology uses, each resolved once to an index.

/// A field, resolved by [`Setup`](crate::Setup). It is the same for every source, whatever column
/// holds it there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field(pub(crate) u32);

impl Field {
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// One field that some component named. Only these are ever cut out of a record.
#[derive(Clone, Debug)]
pub(crate) struct Named {
    pub name: String,
    /// Whether it is looked for in the sources at all.
    pub from_source: bool,
    /// The first component that reads it before any filter has written it, as errors name it.
    pub needed_by: Option<String>,
    /// What else that component's user may have meant by the name.
    pub remedy: &'static str,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct FieldTable {
    /// `[fields] names`.
    pub declared: Option<Vec<String>>,
    pub named: Vec<Named>,
}

impl FieldTable {
    pub fn find(&self, name: &str) -> Option<Field> {
        self.named.iter().position(|named| named.name == name).map(|index| Field(index as u32))
    }

    pub fn intern(&mut self, name: &str) -> Field {
        self.find(name).unwrap_or_else(|| {
            self.named.push(Named { name: name.into(), from_source: false, needed_by: None, remedy: "" });
            Field(self.named.len() as u32 - 1)
        })
    }

    pub fn name(&self, field: Field) -> &str {
        &self.named[field.index()].name
    }

    pub fn iter(&self) -> impl Iterator<Item = (Field, &Named)> {
        (0..).map(Field).zip(&self.named)
    }
}

/// What records hold at one point of a topology.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    /// Whether they still have their source's columns.
    pub source: bool,
    /// The fields that filters have written, in order. Those that are not source columns follow them.
    pub written: Vec<Field>,
}

/// The field name for a header cell: `Top Ten` is `top_ten`.
pub(crate) fn normalize(cell: &str) -> String {
    let mut name = String::with_capacity(cell.len());
    normalize_into(cell, &mut name);
    name
}

/// [`normalize`], in a buffer that is used again.
pub(crate) fn normalize_into(cell: &str, name: &mut String) {
    name.clear();
    for word in cell.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        name.extend((!name.is_empty()).then_some('_'));
        name.push_str(word);
    }
    if name.is_ascii() { name.make_ascii_lowercase() } else { *name = name.to_lowercase() }
}
