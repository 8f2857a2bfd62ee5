//! `PathString`: its placeholders, and how a value becomes part of a path without leaving the folder.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use processor::{Field, RecordRef, Result, Setup};
use serde::{Deserialize, Serialize};
use tinytemplate::TinyTemplate;

const KEY: &str = "PathString";
const PLACEHOLDER: &str = "write a placeholder with a dot and double braces, as in {{.country}}";
const EMPTY: &str = "__HIVE_DEFAULT_PARTITION__";
const TIMES: [(&str, &str); 6] =
    [("Year", "%Y"), ("Month", "%m"), ("Day", "%d"), ("Hour", "%H"), ("Minute", "%M"), ("Second", "%S")];
const OTHERS: [&str; 5] = ["Index", "Rotation", "UUID", "Source", "Partition"];

/// What tells one series of files from another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    /// As they stand in the path.
    values: Vec<String>,
    index: usize,
    /// The source's name, and what the path shows of it.
    pub source: Option<(String, String)>,
}

/// Whether it holds `{country}` or `{.country}`, which is far more often a slip than a file's name.
fn has_single_braces(text: &str) -> bool {
    let is_name = |inner: &str| !inner.is_empty() && inner.chars().all(|c| c.is_alphanumeric() || "_. ".contains(c));
    text.replace("{{", "")
        .split('{')
        .skip(1)
        .any(|after| after.split_once('}').is_some_and(|(inner, _)| is_name(inner)))
}

#[derive(Default)]
pub struct PathTemplate {
    /// In the syntax of `tinytemplate`. The fields are `v0`, `v1` and so on.
    template: String,
    glob: String,
    /// The folder that no placeholder changes.
    root: String,
    used: Vec<&'static str>,
    pub fields: Vec<Field>,
    /// The longest that a value may be, so that a name with several stays within 255 bytes.
    longest: usize,
    partition: u32,
}

impl PathTemplate {
    pub fn new(text: &str, setup: &mut Setup) -> PathTemplate {
        let fixed = &text[..text.find("{{").unwrap_or(text.len())];
        let root = fixed[..fixed.rfind('/').map_or(0, |slash| slash + 1)].into();
        let room = |name: &str| 236usize.saturating_sub(name.len()) / name.matches("{{").count().max(1);
        let longest = text.split('/').map(room).fold(200, usize::min).max(40);
        let partition = setup.partition().map_or(0, |(index, _)| index);
        let mut path = PathTemplate { root, longest, partition, ..PathTemplate::default() };
        if matches!(text.rsplit('/').next(), Some("" | "." | "..")) {
            setup.mistake(KEY, "it names a folder; add a file name, such as part-{{.Rotation}}.csv");
        } else if fixed.contains("://") {
            setup.mistake(KEY, "it must be a local path; to send files elsewhere, add an [upload]");
        } else if text.starts_with("~/") {
            setup.mistake(KEY, "only a shell expands ~; write ${HOME} instead");
        }
        if has_single_braces(text) {
            setup.mistake(KEY, PLACEHOLDER);
        }
        let mut rest = text;
        while let Some((literal, after)) = rest.split_once("{{") {
            path.push_literal(literal);
            let placeholder =
                after.split_once("}}").and_then(|(inner, after)| Some((inner.trim().strip_prefix('.')?, after)));
            let Some((name, after)) = placeholder else {
                setup.mistake(KEY, PLACEHOLDER);
                return path;
            };
            path.push_placeholder(name, setup);
            rest = after;
        }
        path.push_literal(rest);
        path
    }

    fn push_literal(&mut self, literal: &str) {
        self.template += &literal.replace('{', "{brace}").replace('\\', "{backslash}");
        self.glob += &globset::escape(literal);
    }

    fn push_placeholder(&mut self, name: &str, setup: &mut Setup) {
        if name == "Source" {
            // It may hold folders.
            self.glob += if self.glob.is_empty() || self.glob.ends_with('/') { "**/*" } else { "*" };
        } else if !self.glob.ends_with('*') {
            self.glob.push('*');
        }
        if let Some(known) = TIMES.map(|(name, _)| name).into_iter().chain(OTHERS).find(|known| *known == name) {
            self.used.push(known);
            let _ = write!(self.template, "{{{known}}}");
            return;
        }
        let field = match (name, setup.output_fields().first()) {
            ("Field0", Some(&(_, field))) => field,
            ("Field0", None) => {
                return setup.mistake(KEY, "{{.Field0}} is the first of the output's fields; set fields = [\"name\"]");
            }
            _ => setup.field(name),
        };
        let _ = write!(self.template, "{{v{}}}", self.fields.len());
        self.fields.push(field);
    }

    /// Tells the engine where the files go, and refuses a path under which they could be overwritten.
    pub fn declare(&self, setup: &mut Setup) {
        setup.resumable();
        setup.writes_below(&self.root);
        setup.writes(&self.glob);
        if self.has("Source") {
            setup.per_source();
        }
        if setup.is_endless() && !self.changes_between_rotations() {
            setup.mistake(
                KEY,
                "the input never ends, so a file of this name would never be finished; add {{.Rotation}}",
            );
        }
        let shared = setup.partition().is_some_and(|(_, count)| count > 1) && !setup.is_endless();
        // A retried partition must replace all its first attempt's files, and it may rotate fewer times.
        if shared
            && (!self.has("Partition") && !self.has("Source") || self.has("UUID") || self.changes_between_rotations())
        {
            setup.mistake(KEY, "under --partition each share, and its retry, needs names of its own; use {{.Partition}} or {{.Source}}, and no time, {{.Rotation}} or {{.UUID}}");
        }
    }

    fn has(&self, placeholder: &str) -> bool {
        self.used.contains(&placeholder)
    }

    pub fn changes_between_rotations(&self) -> bool {
        self.has("Rotation") || TIMES.iter().any(|(name, _)| self.has(name))
    }

    /// What of a batch's shard and source tells its series apart.
    pub fn context(&self, shard: usize, source: u64) -> (usize, u64) {
        (if self.has("Index") { shard } else { 0 }, if self.has("Source") { source } else { 0 })
    }

    pub fn identify(&self, record: RecordRef, shard: usize) -> Identity {
        let source = record.source();
        let shown = || {
            let relative = source.relative.as_deref().unwrap_or(source.name.rsplit('/').next().unwrap_or_default());
            let folders = processor::format::stem(relative).split('/').filter(|name| !name.is_empty());
            // A file's name is fit for a path already, unless it is hidden, a way out, or too long.
            let fit = |name: &str| !name.starts_with('.') && name.len() <= self.longest;
            folders
                .map(|name| if fit(name) { name.into() } else { escape(name.as_bytes(), self.longest) })
                .collect::<Vec<_>>()
                .join("/")
        };
        Identity {
            values: self.fields.iter().map(|&field| escape(record.get(field), self.longest)).collect(),
            index: self.context(shard, 0).0,
            source: self.has("Source").then(|| (source.name.clone(), shown())),
        }
    }

    pub fn render(&self, identity: &Identity, uuid: &str, rotation: u64) -> Result<PathBuf> {
        let now = jiff::Timestamp::now();
        let times = TIMES
            .iter()
            .filter(|(name, _)| self.has(name))
            .map(|(name, layout)| (name.to_string(), now.strftime(layout).to_string()));
        let others = [
            ("Index", format!("{:04}", identity.index)),
            ("Rotation", format!("{rotation:06}")),
            ("UUID", uuid.into()),
            ("Source", identity.source.clone().unwrap_or_default().1),
            ("Partition", format!("{:04}", self.partition)),
            ("brace", "{".into()),
            ("backslash", "\\".into()),
        ];
        let values = identity.values.iter().enumerate().map(|(index, value)| (format!("v{index}"), value.clone()));
        let context: BTreeMap<String, String> =
            times.chain(others.map(|(name, value)| (name.into(), value))).chain(values).collect();
        let mut renderer = TinyTemplate::new();
        renderer.set_default_formatter(&tinytemplate::format_unescaped);
        renderer.add_template("path", &self.template)?;
        Ok(renderer.render("path", &context)?.into())
    }
}

/// Different values give different text, which is one visible name.
fn escape(value: &[u8], longest: usize) -> String {
    if value.is_empty() {
        return EMPTY.into();
    }
    let mut text = String::new();
    let encode = |text: &mut String, byte: u8| text.push_str(percent_encoding::percent_encode_byte(byte));
    for chunk in value[..value.len().min(longest + 4)].utf8_chunks() {
        for c in chunk.valid().chars() {
            let first = text.is_empty() && (c == '.' || value == EMPTY.as_bytes());
            if first || c.is_ascii_control() || "/\\%".contains(c) { encode(&mut text, c as u8) } else { text.push(c) }
        }
        chunk.invalid().iter().for_each(|&byte| encode(&mut text, byte));
    }
    if text.len() > longest {
        use sha2::Digest;
        text.truncate(text.floor_char_boundary(longest - 33));
        text.push('~');
        text += &faster_hex::hex_string(&sha2::Sha256::digest(value)[..16]);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_is_one_visible_name_of_its_own() {
        let mut random = fastrand::Rng::with_seed(3);
        let pieces: [&[u8]; 10] =
            [b".", b"/", b"%2F", b"%", b"\0", b"\xff", "é".as_bytes(), b" ", EMPTY.as_bytes(), &[b'x'; 30]];
        let mut seen = BTreeMap::new();
        for _ in 0..20_000 {
            let value: Vec<u8> = (0..random.usize(..6)).flat_map(|_| random.choice(pieces).unwrap().to_vec()).collect();
            let name = escape(&value, 60);
            assert!(
                !name.is_empty() && name.len() <= 60 && !name.starts_with('.') && !name.contains(['/', '\0']),
                "{name}"
            );
            assert_eq!(*seen.entry(name).or_insert(value.clone()), value);
        }
        assert_eq!(escape("São Paulo & Co.".as_bytes(), 60), "São Paulo & Co.");
    }
}
