//! Reads a typed config from a node, by Baker's rules, and finds all its mistakes in one go.

use std::cell::RefCell;
use std::fmt::{self, Display};

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::node::{Node, Value};
use super::{Mistakes, Offset, Variables, suggest};

/// Reads the `config` table of a section, which may be absent.
pub(crate) fn read_config<T: DeserializeOwned>(
    section: &Node,
    label: &str,
    variables: &Variables,
    mistakes: &mut Mistakes,
) -> Option<T> {
    let empty = Node { line: section.line, value: Value::Table(Vec::new()) };
    read(section.get("config").unwrap_or(&empty), label, variables, mistakes)
}

/// Serde stops at the first error, so each wrong key is reported, set aside, and the table read
/// again. The result stands, for finding further mistakes, if only optional keys were wrong.
pub(crate) fn read<T: DeserializeOwned>(
    node: &Node,
    label: &str,
    variables: &Variables,
    mistakes: &mut Mistakes,
) -> Option<T> {
    let mut reading = Reading { variables, aside: Vec::new(), notes: RefCell::default() };
    let mut wrong_keys = Vec::new();
    loop {
        let result = T::deserialize(Reader { node, key: None, reading: &reading });
        let mut report = |line, message: &str| mistakes.add(line, variables.conceal(&format!("{label}: {message}")));
        reading.notes.take().iter().for_each(|(line, message)| report(*line, message));
        let error = match result {
            Ok(config) => return Some(config),
            Err(error) => error,
        };
        let Some(Culprit { key, node: address, zero }) = error.culprit else {
            if !error.missing.is_some_and(|key| wrong_keys.contains(&key)) {
                report(error.line.unwrap_or(node.line), &error.message);
            }
            return None;
        };
        if !zero {
            report(error.line.unwrap_or(node.line), &format!("{key}: {}", error.message));
            wrong_keys.push(key);
        }
        reading.aside.push(address);
    }
}

pub(crate) fn missing_key(key: &str) -> String {
    format!("{key} is required; give it a value")
}

struct Reading<'a> {
    variables: &'a Variables,
    /// The addresses of the nodes to treat as absent.
    aside: Vec<usize>,
    notes: RefCell<Vec<(u32, String)>>,
}

#[derive(Debug)]
struct Culprit {
    key: &'static str,
    node: usize,
    /// Whether its value is a zero, which then means "not set".
    zero: bool,
}

#[derive(Debug, Default)]
struct Error {
    message: String,
    line: Option<u32>,
    culprit: Option<Culprit>,
    missing: Option<&'static str>,
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Error {
        Error { message: message.to_string(), ..Error::default() }
    }

    fn invalid_type(found: de::Unexpected, expected: &dyn de::Expected) -> Error {
        let expected = match expected.to_string() {
            list if list == "a sequence" => "a list in square brackets".into(),
            table if table == "a map" || table.starts_with("struct ") => "a table".into(),
            number if number.contains("usize") || number.ends_with("32") || number.ends_with("64") => "a number".into(),
            other => other,
        };
        let found = match found {
            de::Unexpected::Seq => "a list".into(),
            de::Unexpected::Map => "a table".into(),
            other => other.to_string(),
        };
        Error::custom(format!("expected {expected}, found {found}"))
    }

    fn unknown_variant(found: &str, choices: &'static [&'static str]) -> Error {
        Error::custom(format!("{found:?} is not a choice; {}", suggest(found, choices)))
    }

    fn missing_field(key: &'static str) -> Error {
        Error { missing: Some(key), ..Error::custom(missing_key(key)) }
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    /// Set for the value of a struct's key.
    key: Option<&'static str>,
    reading: &'a Reading<'a>,
}

impl<'a> Reader<'a> {
    fn child(self, node: &'a Node) -> Reader<'a> {
        Reader { node, key: None, ..self }
    }

    fn expand(self, text: &str, sql: bool) -> Result<String, Error> {
        self.reading.variables.expand(text, sql).map_err(de::Error::custom)
    }

    fn blame(self, mut error: Error) -> Error {
        error.line.get_or_insert(self.node.line);
        if let Some(key) = self.key {
            let zero = match &self.node.value {
                Value::Text(text) => self.expand(text, false).is_ok_and(|text| text.parse() == Ok(Offset::default())),
                value => [Value::Integer(0), Value::Float(0.0)].contains(value),
            };
            error.culprit.get_or_insert(Culprit { key, node: std::ptr::from_ref(self.node).addr(), zero });
        }
        error
    }

    fn is_unset(self) -> bool {
        let empty =
            matches!(&self.node.value, Value::Text(text) if self.expand(text, false).is_ok_and(|text| text.is_empty()));
        empty || self.reading.aside.contains(&std::ptr::from_ref(self.node).addr())
    }
}

impl<'de> IntoDeserializer<'de, Error> for Reader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// A struct's keys. An error is blamed here, not in the reader, since `try_from` fails after it.
struct Keys<'a> {
    entries: std::vec::IntoIter<Reader<'a>>,
    value: Option<Reader<'a>>,
}

impl<'de> de::MapAccess<'de> for Keys<'_> {
    type Error = Error;

    fn next_key_seed<K: de::DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        self.value = self.entries.next();
        self.value.and_then(|value| value.key).map(|key| seed.deserialize(key.into_deserializer())).transpose()
    }

    fn next_value_seed<V: de::DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let value = self.value.expect("serde asks for a key before its value");
        seed.deserialize(value).map_err(|error| value.blame(error))
    }
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Text(text) => self.expand(text, false).and_then(|text| visitor.visit_string(text)),
            Value::Integer(number) => visitor.visit_i64(*number),
            Value::Float(number) => visitor.visit_f64(*number),
            Value::Bool(truth) => visitor.visit_bool(*truth),
            Value::List(items) => {
                SeqDeserializer::new(items.iter().map(|item| self.child(item))).deserialize_any(visitor)
            }
            Value::Table(entries) => {
                let keys = entries.iter().map(|(key, _)| self.expand(key, false)).collect::<Result<Vec<_>, _>>()?;
                let values = entries.iter().map(|(_, node)| self.child(node));
                visitor.visit_map(MapDeserializer::new(keys.into_iter().zip(values)))
            }
        }
        .map_err(|error| Error { line: error.line.or(Some(self.node.line)), ..error })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Value::Table(table) = &self.node.value else {
            return Err(de::Error::custom("expected a table, with single square brackets"));
        };
        let mut entries: Vec<Reader> = Vec::new();
        for (written, node) in table {
            let note = |message| self.reading.notes.borrow_mut().push((node.line, message));
            let key = keys.iter().copied().find(|key| key.eq_ignore_ascii_case(written));
            let value = Reader { node, key, ..self };
            if key.is_none() && keys.contains(&"config") && written.starts_with(char::is_uppercase) {
                note(format!("unknown key {written:?}; a component's own keys go in its config table"));
            } else if key.is_none() {
                note(format!("unknown key {written:?}; {}", suggest(written, keys)));
            } else if entries.iter().any(|other| other.key == key) {
                note(format!("{written} is given twice; keys match in any case, so keep one spelling"));
            } else if !value.is_unset() {
                entries.push(value);
            }
        }
        visitor.visit_map(Keys { entries: entries.into_iter(), value: None })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Text(text) if name == "Sql" => {
                visitor.visit_newtype_struct(self.expand(text, true)?.into_deserializer())
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        choices: &'static [&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Text(text) => visitor.visit_enum(self.expand(text, false)?.into_deserializer()),
            _ => Err(de::Error::custom(format!("expected a string: one of {}", choices.join(", ")))),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map identifier
    }
}
