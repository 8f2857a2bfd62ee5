//! Help, the component reference and the JSON Schema, all made from the config types.

use serde_json::{Value, json};

use crate::config::suggest;
use crate::{Description, Kind, Registry};

/// Each kind, with its heading and the definition of its section in the topology's schema.
const KINDS: [(Kind, &str, &str); 5] = [
    (Kind::Input, "Inputs", "InputSection"),
    (Kind::Filter, "Filters", "FilterSection"),
    (Kind::Output, "Outputs", "OutputSection"),
    (Kind::Upload, "Uploads", "UploadSection"),
    (Kind::Metrics, "Metrics", "MetricsSection"),
];

/// Without a name, every component in a line. With one, in any case, its keys and example; `*` is all.
pub fn help(registry: &Registry, name: Option<&str>) -> Result<String, String> {
    let all = entries(registry);
    let Some(name) = name else {
        let width = all.iter().map(|entry| entry.name.len()).max().unwrap_or(0);
        let line = |entry: &Entry| format!("  {:width$}  {}\n", entry.name, entry.summary());
        return Ok(by_kind(&all, |heading| format!("{heading}:\n"), line));
    };
    let chosen = all.iter().filter(|entry| name == "*" || entry.name.eq_ignore_ascii_case(name));
    let pages: Vec<String> = chosen.map(Entry::text).collect();
    if pages.is_empty() {
        let names: Vec<&str> = all.iter().map(|entry| entry.name).collect();
        return Err(format!("no component {name:?}; {}", suggest(name, &names)));
    }
    Ok(pages.join("\n"))
}

/// The whole reference, as the page `docs/components.md`.
pub fn markdown(registry: &Registry) -> String {
    let all = entries(registry);
    let row = |entry: &Entry| {
        format!("| [{}](#{}-{}) | {} |\n", entry.name, entry.name.to_lowercase(), entry.kind, cell(&entry.summary()))
    };
    format!(
        "# Components\n\nThis page is the output of `processor help --markdown`. `processor help NAME` shows one entry. \
         Names and keys match in any case.\n\n{}\n{}",
        by_kind(&all, |heading| format!("| {heading} | |\n|---|---|\n"), row),
        by_kind(&all, |heading| format!("## {heading}\n"), Entry::markdown),
    )
}

/// The JSON Schema of a topology, in which a section's `name` selects the keys of its `config`.
/// It knows each name and key only as the reference spells it.
pub fn schema(registry: &Registry) -> Value {
    let mut root = crate::topology::schema().to_value();
    let all = entries(registry);
    for (kind, _, section) in KINDS {
        let (mut names, mut cases) = (Vec::new(), Vec::new());
        for entry in all.iter().filter(|entry| entry.kind == kind) {
            let key = format!("{kind}.{}", entry.name);
            let place = format!("#/$defs/{key}");
            root["$defs"][&key] = entry.definition(&place);
            names.push(json!({ "const": entry.name, "description": entry.summary() }));
            cases.push(json!({
                "if": { "properties": { "name": { "const": entry.name } }, "required": ["name"] },
                "then": { "properties": { "config": { "$ref": place } } },
            }));
        }
        if !names.is_empty() {
            let section = &mut root["$defs"][section];
            section["properties"]["name"]["oneOf"] = names.into();
            section["allOf"] = cases.into();
        }
    }
    root
}

fn entries(registry: &Registry) -> Vec<Entry> {
    let entry = |Description { kind, name, schema, .. }| Entry { kind, name, schema: schema.to_value() };
    let mut all: Vec<Entry> = registry.describe().into_iter().map(entry).collect();
    all.sort_by_key(|entry| (KINDS.iter().position(|(kind, ..)| *kind == entry.kind), entry.name.to_lowercase()));
    all
}

fn by_kind(all: &[Entry], heading: impl Fn(&str) -> String, item: impl Fn(&Entry) -> String) -> String {
    let groups = KINDS.iter().filter_map(|(kind, title, _)| {
        let items: String = all.iter().filter(|entry| entry.kind == *kind).map(&item).collect();
        (!items.is_empty()).then(|| heading(title) + &items)
    });
    groups.collect::<Vec<_>>().join("\n")
}

/// One component, with the schema of its config.
struct Entry {
    kind: Kind,
    name: &'static str,
    schema: Value,
}

/// One key of a config, ready to print.
struct Key {
    name: String,
    shape: String,
    required: bool,
    default: Option<String>,
    meaning: String,
}

impl Entry {
    fn summary(&self) -> String {
        one_line(description(&self.schema).split("\n\n").next().unwrap_or_default())
    }

    /// The description, with its example made into a whole section.
    fn prose(&self) -> String {
        let (kind, name) = (self.kind, self.name);
        let mut section = if kind == Kind::Filter { format!("[[{kind}]]\n") } else { format!("[{kind}]\n") };
        section += &format!("name = \"{name}\"\n");
        let text = description(&self.schema);
        match text.split_once("```toml\n") {
            Some((before, after)) => format!("{before}```toml\n{section}\n[{kind}.config]\n{after}"),
            None => format!("{text}\n\n```toml\n{section}```"),
        }
    }

    fn text(&self) -> String {
        let mut page = format!("{} ({})\n\n", self.name, self.kind);
        let prose = self.prose();
        for (part, depth) in prose.split("```").zip([2, 6].into_iter().cycle()) {
            let part = if depth == 2 { part } else { part.split_once('\n').map_or(part, |(_language, code)| code) };
            page += &indent(part.trim_matches('\n'), depth);
        }
        for Key { name, shape, required, default, meaning } in self.keys(&self.schema, "") {
            let note = if required {
                ", required".into()
            } else {
                default.map(|value| format!(", default {value}")).unwrap_or_default()
            };
            page += &format!("  {name} ({shape}{note})\n{}", indent(&meaning, 6));
        }
        page.trim_end().to_owned() + "\n"
    }

    fn markdown(&self) -> String {
        let mut page = format!("\n### {} ({})\n\n{}\n", self.name, self.kind, self.prose());
        let keys = self.keys(&self.schema, "");
        if !keys.is_empty() {
            page += "\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n";
        }
        for Key { name, shape, required, default, meaning } in keys {
            let default = if required {
                "required".into()
            } else {
                default.map(|value| format!("`{value}`")).unwrap_or_default()
            };
            page += &format!("| `{name}` | {} | {} | {} |\n", cell(&shape), cell(&default), cell(&meaning));
        }
        page
    }

    /// The keys of a table, each followed by those of the tables within it.
    fn keys(&self, table: &Value, prefix: &str) -> Vec<Key> {
        let mut keys = Vec::new();
        for (name, property) in table["properties"].as_object().into_iter().flatten() {
            let resolved = self.resolve(property);
            let mut meaning = description(property).to_owned();
            for choice in alternatives(resolved).filter(|choice| !description(choice).is_empty()) {
                if let Some(value) = choice["const"].as_str() {
                    meaning += &format!("\n`{value}`: {}", description(choice));
                }
            }
            keys.push(Key {
                name: format!("{prefix}{name}"),
                shape: self.shape(property, prefix.is_empty()),
                required: table["required"].as_array().is_some_and(|required| required.iter().any(|key| key == name)),
                default: toml::Value::try_from(&property["default"]).ok().map(|value| value.to_string()),
                meaning,
            });
            // One level is enough to read, and a config type may be recursive.
            if prefix.is_empty() {
                keys.extend(self.keys(self.resolve(resolved.get("items").unwrap_or(resolved)), &format!("{name}.")));
            }
        }
        keys
    }

    /// What a reference stands for, and an optional value without its `null`.
    fn resolve<'a>(&'a self, schema: &'a Value) -> &'a Value {
        let schema = match alternatives(schema).collect::<Vec<_>>()[..] {
            [only] if only.get("const").is_none() => only,
            _ => schema,
        };
        schema["$ref"].as_str().and_then(|place| self.schema.pointer(place.strip_prefix('#')?)).unwrap_or(schema)
    }

    /// A type in words; with `deep`, that of its items too.
    fn shape(&self, schema: &Value, deep: bool) -> String {
        let schema = self.resolve(schema);
        let one_or_many = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
        let holding = |container: &str, item: &Value| match deep && item.is_object() {
            true => format!("{container} of {}", self.shape(item, false)),
            false => container.to_owned(),
        };
        let words: Vec<String> = if let Some(values) = schema.get("const").or(schema.get("enum")) {
            one_or_many(values).iter().filter(|value| !value.is_null()).map(Value::to_string).collect()
        } else if alternatives(schema).next().is_some() {
            alternatives(schema).map(|choice| self.shape(choice, deep)).collect()
        } else {
            match schema["format"].as_str() {
                Some("go-duration") => vec!["duration".into()],
                Some("sql") => vec!["SQL".into()],
                Some(format @ ("size" | "character" | "regex")) => vec![format.into()],
                _ => (one_or_many(&schema["type"]).iter())
                    .filter_map(|name| match name.as_str()? {
                        "null" => None,
                        "array" => Some(holding("list", &schema["items"])),
                        "object" => Some(holding("table", &schema["additionalProperties"])),
                        other => Some(other.into()),
                    })
                    .collect(),
            }
        };
        if words.is_empty() { "any".into() } else { words.join(" or ") }
    }

    /// The config's schema, to be kept at `place` in another.
    fn definition(&self, place: &str) -> Value {
        fn relocate(schema: &mut Value, place: &str) {
            match schema {
                Value::Object(object) => {
                    if let Some(Value::String(target)) = object.get_mut("$ref") {
                        *target = target.replacen('#', place, 1);
                    }
                    object.values_mut().for_each(|inner| relocate(inner, place));
                }
                Value::Array(items) => items.iter_mut().for_each(|inner| relocate(inner, place)),
                _ => {}
            }
        }
        let mut schema = self.schema.clone();
        relocate(&mut schema, place);
        // An editor sees a topology before its variables are expanded.
        let keys = schema.get_mut("properties").and_then(Value::as_object_mut);
        for key in keys.into_iter().flat_map(|keys| keys.values_mut()) {
            let variable = json!({ "type": "string", "pattern": r"\$[{A-Z]" });
            *key = json!({ "description": description(key), "anyOf": [key, variable] });
        }
        if let Some(object) = schema.as_object_mut() {
            object.shift_remove("$schema");
            object.insert("title".into(), self.name.into());
            object.entry("additionalProperties").or_insert(false.into());
        }
        schema
    }
}

fn description(schema: &Value) -> &str {
    schema["description"].as_str().unwrap_or_default()
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    let choices = schema["oneOf"].as_array().or(schema["anyOf"].as_array());
    choices.into_iter().flatten().filter(|choice| choice["type"] != "null")
}

fn one_line(text: &str) -> String {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

fn cell(text: &str) -> String {
    one_line(text).replace('|', "\\|")
}

/// A paragraph, with the empty line after it.
fn indent(text: &str, depth: usize) -> String {
    let lines = text.lines().map(|line| format!("{:depth$}{line}", "").trim_end().to_owned() + "\n");
    lines.chain((!text.is_empty()).then(|| "\n".into())).collect()
}
