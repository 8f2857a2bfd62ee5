//! Turns a record into an item, refusing what DynamoDB would refuse.

use std::collections::HashMap;

use anyhow::{bail, ensure};
use aws_sdk_dynamodb::types::{AttributeValue, KeyType, ScalarAttributeType, TableDescription};
use processor::{Field, RecordRef, Result};
use schemars::JsonSchema;
use serde::Deserialize;

const MAX_ITEM: usize = 400 << 10;

pub type Item = HashMap<String, AttributeValue>;

/// An attribute's type and name: `s:name` for a string, `n:name` for a number.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Column {
    pub name: String,
    number: bool,
}

impl TryFrom<String> for Column {
    type Error = String;

    fn try_from(text: String) -> Result<Column, String> {
        match text.split_once(':') {
            Some((kind @ ("s" | "n"), name)) if !name.is_empty() => {
                Ok(Column { name: name.into(), number: kind == "n" })
            }
            _ => Err(format!("{text:?} is not a column; write \"s:name\" for a string or \"n:name\" for a number")),
        }
    }
}

/// A column with its field, and what the table's keys demand of it.
#[derive(Clone)]
struct Attribute {
    column: Column,
    field: Field,
    in_primary_key: bool,
    max_length: usize,
}

#[derive(Clone)]
pub struct Items(Vec<Attribute>);

impl Items {
    pub fn new(columns: Vec<Column>, fields: impl Iterator<Item = Field>) -> Items {
        let attribute = |(column, field)| Attribute { column, field, in_primary_key: false, max_length: MAX_ITEM };
        Items(columns.into_iter().zip(fields).map(attribute).collect())
    }

    /// Learns the keys of a table and of its indexes, and checks that the columns fit them.
    pub fn fit(&mut self, table: &TableDescription) -> Result<()> {
        let global = table.global_secondary_indexes().iter().flat_map(|index| index.key_schema());
        let local = table.local_secondary_indexes().iter().flat_map(|index| index.key_schema());
        let secondary = global.chain(local).map(|key| (key, false));
        for (key, primary) in table.key_schema().iter().map(|key| (key, true)).chain(secondary) {
            let name = key.attribute_name();
            let Some(attribute) = self.0.iter_mut().find(|attribute| attribute.column.name == name) else {
                ensure!(!primary, "its key {name:?} is not in Columns");
                continue;
            };
            let definition = table.attribute_definitions().iter().find(|known| known.attribute_name() == name);
            match (definition.map(|known| known.attribute_type()), attribute.column.number) {
                (Some(ScalarAttributeType::S), true) => {
                    bail!("its key {name:?} is a string; write \"s:{name}\" in Columns")
                }
                (Some(ScalarAttributeType::N), false) => {
                    bail!("its key {name:?} is a number; write \"n:{name}\" in Columns")
                }
                (Some(ScalarAttributeType::B), _) => bail!("its key {name:?} is binary, which Columns cannot write"),
                _ => {}
            }
            attribute.in_primary_key |= primary;
            attribute.max_length = attribute.max_length.min(if *key.key_type() == KeyType::Hash { 2048 } else { 1024 });
        }
        Ok(())
    }

    /// A record's primary key, equal whenever DynamoDB finds it so, and its item.
    pub fn encode(&self, record: RecordRef) -> Result<(Vec<String>, Item), String> {
        let (mut key, mut item, mut size) = (Vec::new(), Item::with_capacity(self.0.len()), 0);
        for &Attribute { column: Column { ref name, number }, field, in_primary_key, max_length } in &self.0 {
            let text =
                str::from_utf8(record.get(field)).map_err(|_| format!("{name:?} is not UTF-8; set [csv] encoding"))?;
            if text.is_empty() {
                if in_primary_key {
                    return Err(format!("the key {name:?} is empty"));
                }
                continue;
            }
            if text.len() > max_length {
                return Err(format!("{name:?} is longer than the {max_length} bytes that DynamoDB allows"));
            }
            let parse =
                || Number::parse(text).ok_or_else(|| format!("{name:?} is not a number that DynamoDB can hold"));
            let number = number.then(parse).transpose()?;
            size += name.len() + number.as_ref().map_or(text.len(), |number| number.digits.len().div_ceil(2) + 1);
            if in_primary_key {
                key.push(number.as_ref().map_or_else(|| text.into(), Number::canonical));
            }
            // DynamoDB takes no plus sign.
            let value = if number.is_some() {
                AttributeValue::N(text.trim_start_matches('+').into())
            } else {
                AttributeValue::S(text.into())
            };
            item.insert(name.clone(), value);
        }
        if size > MAX_ITEM {
            return Err("the item is larger than the 400 KB that DynamoDB allows".into());
        }
        Ok((key, item))
    }
}

/// A decimal within DynamoDB's range, as `0.digits` times ten to the `exponent`.
struct Number {
    negative: bool,
    digits: String,
    exponent: i64,
}

impl Number {
    fn parse(text: &str) -> Option<Number> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let (all, power) = ([whole, fraction].concat(), power.parse::<i32>().ok()?);
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let significant = all.trim_start_matches('0');
        if significant.is_empty() {
            return Some(Number { negative: false, digits: String::new(), exponent: 0 });
        }
        let exponent = i64::from(power) + significant.len() as i64 - fraction.len() as i64;
        let digits = significant.trim_end_matches('0');
        (digits.len() <= 38 && (-129..=126).contains(&exponent)).then(|| Number {
            negative: text.starts_with('-'),
            digits: digits.into(),
            exponent,
        })
    }

    fn canonical(&self) -> String {
        format!("{}0.{}0e{}", if self.negative { "-" } else { "" }, self.digits, self.exponent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_to_the_documented_range() {
        let nines = "9".repeat(38);
        for right in ["0", "-0.0", "+1", "1.", ".5", "1E-130", "9.9e125", "0e999", &nines, &format!("00{nines}00")] {
            assert!(Number::parse(right).is_some(), "{right}");
        }
        for wrong in ["-", ".", "1e", "e1", "1 ", "1,5", "NaN", "--1", "0x1", "1e126", "9e-131", &format!("{nines}.9")]
        {
            assert!(Number::parse(wrong).is_none(), "{wrong}");
        }
    }

    #[test]
    fn spellings_of_one_number_are_one_key() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut seen = HashMap::new();
        for _ in 0..20_000 {
            let text: String = (0..random.usize(1..6))
                .map(|_| random.choice(b"00112.-e").map(|&byte| char::from(byte)).unwrap())
                .collect();
            if let Some(number) = Number::parse(&text) {
                let value = text.parse::<f64>().unwrap() + 0.0;
                assert_eq!(number.canonical().parse(), Ok(value), "{text}");
                assert_eq!(
                    *seen.entry(value.to_bits()).or_insert_with(|| number.canonical()),
                    number.canonical(),
                    "{text}"
                );
            }
        }
    }
}
