//! `${NAME}` and its kin.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use parking_lot::Mutex;

use crate::Result;

/// The values of a topology's variables: those that are set here, then the environment, then files.
#[derive(Clone, Default)]
pub struct Variables {
    set: BTreeMap<String, String>,
    files: BTreeMap<String, String>,
    /// What has been expanded, so that messages can hide it.
    used: Arc<Mutex<BTreeMap<String, String>>>,
}

/// What one `$` and the text after it stand for.
pub(super) struct Reference {
    pub length: usize,
    /// `Ok(None)` if the text is not a variable, and stays.
    pub value: Result<Option<String>, String>,
}

impl Variables {
    /// Sets a variable, as `--set` does.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) -> &mut Self {
        self.set.insert(name.into(), value.into());
        self
    }

    /// Reads `NAME=value` lines, as `--env-file` does. A later file wins.
    pub fn read_file(&mut self, path: &Path) -> Result<&mut Self> {
        let text = super::read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
        for (entry, number) in dotenvy::from_read_iter(text.as_bytes()).zip(1..) {
            // The library's error quotes the line, which may hold a key.
            let wrong =
                |_| anyhow!("{}: entry {number} is not NAME=value; quote a value that has spaces", path.display());
            let (name, value) = entry.map_err(wrong)?;
            self.files.insert(name, value);
        }
        Ok(self)
    }

    fn get(&self, name: &str) -> Option<String> {
        let value = (self.set.get(name).cloned())
            .or_else(|| std::env::var(name).ok())
            .or_else(|| self.files.get(name).cloned())?;
        self.used.lock().insert(name.into(), value.clone());
        Some(value)
    }

    /// Reads the reference at the start of `text`, which is a `$`.
    pub(super) fn reference(&self, text: &str) -> Reference {
        let name_at = |text: &'_ str| {
            let length = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
            if text.starts_with(|c: char| c.is_ascii_digit()) { 0 } else { length }
        };
        let unset = |name: &str| {
            format!("the variable {name} is not set; export it, pass --set {name}=VALUE, or write ${{{name}:-default}}")
        };
        if text.starts_with("$$") {
            return Reference { length: 2, value: Ok(Some("$".into())) };
        }
        if let Some(inner) = text.strip_prefix("${") {
            let (name, rest) = inner.split_at(name_at(inner));
            let Some(close) =
                rest.find('}').filter(|&close| !name.is_empty() && (close == 0 || rest.starts_with(":-")))
            else {
                let numbered = inner.starts_with(|c: char| c.is_ascii_digit());
                let wrong = "write a variable as ${NAME} or ${NAME:-default}, and a dollar sign as $$";
                return Reference { length: 1, value: if numbered { Ok(None) } else { Err(wrong.into()) } };
            };
            let value = match rest[..close].strip_prefix(":-") {
                Some(default) => Ok(self.get(name).filter(|value| !value.is_empty()).unwrap_or(default.into())),
                None => self.get(name).ok_or_else(|| unset(name)),
            };
            return Reference { length: name.len() + close + 3, value: value.map(Some) };
        }
        let name = &text[1..][..name_at(&text[1..])];
        let capitals =
            name.contains(|c: char| c.is_ascii_uppercase()) && !name.contains(|c: char| c.is_ascii_lowercase());
        let value = if name.is_empty() { None } else { self.get(name) };
        Reference {
            length: name.len() + 1,
            value: if value.is_none() && capitals { Err(unset(name)) } else { Ok(value) },
        }
    }

    /// Expands the variables in a string. In `sql`, a value's quotes are doubled within quotes.
    pub(crate) fn expand(&self, mut text: &str, sql: bool) -> Result<String, String> {
        let (mut out, mut quote, mut errors) = (String::new(), None, Vec::new());
        while let Some(at) = text.find('$') {
            for c in text[..at].chars().filter(|&c| sql && (c == '\'' || c == '"')) {
                quote = if quote == Some(c) { None } else { quote.or(Some(c)) };
            }
            out.push_str(&text[..at]);
            let Reference { length, value } = self.reference(&text[at..]);
            match (value, quote) {
                (Ok(Some(value)), Some(quote)) => out.push_str(&value.replace(quote, &format!("{quote}{quote}"))),
                (Ok(Some(value)), None) => out.push_str(&value),
                (Ok(None), _) => out.push_str(&text[at..at + length]),
                (Err(error), _) => errors.push(error),
            }
            text = &text[at + length..];
        }
        errors.dedup();
        if errors.is_empty() { Ok(out + text) } else { Err(errors.join("; ")) }
    }

    /// Puts the variables' names back in a message about the topology. A very short value is no
    /// secret, and would match by chance.
    pub(crate) fn conceal(&self, message: &str) -> String {
        let used = self.used.lock();
        let mut secrets: Vec<_> = used.iter().filter(|(_, value)| value.len() >= 4).collect();
        secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        secrets.into_iter().fold(message.into(), |message, (name, value)| {
            let spellings = [value.replace('\'', "''"), format!("{value:?}").trim_matches('"').into(), value.clone()];
            spellings
                .iter()
                .filter(|s| s.len() >= 4)
                .fold(message, |message, one| message.replace(one, &format!("${{{name}}}")))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(text: &str, sql: bool) -> Result<String, String> {
        Variables::default().set("A", "it's").set("low", "x").set("NONE", "").expand(text, sql)
    }

    #[test]
    fn forms() {
        let text = "$A ${A} $low $lower $1 ${1} $$A a$ ${UNSET_:-d} ${NONE:-e}${NONE}";
        assert_eq!(expand(text, false).unwrap(), "it's it's x $lower $1 ${1} $A a$ d e");
        assert!(expand("$UNSET_1", false).unwrap_err().contains("UNSET_1"));
        assert!(expand("${A", false).is_err());
    }

    #[test]
    fn a_value_stays_inside_its_sql_string() {
        assert_eq!(expand("\"'\" = 'a''${A}' || ${low}", true).unwrap(), "\"'\" = 'a''it''s' || x");
    }

    #[test]
    fn any_text_expands_or_is_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..8))
                .map(|_| *random.choice(&["$", "{", "}", ":-", "A", "é", "'", "1"]).unwrap())
                .collect();
            let _ = expand(&text, true);
            assert_eq!(expand(&text.replace('$', "$$"), true).unwrap(), text);
        }
    }
}
