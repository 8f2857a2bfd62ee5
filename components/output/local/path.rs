//! The paths of outputs that keep one file for the whole run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use processor::Setup;
use processor::config::suggest;
use tinytemplate::TinyTemplate;

/// The distinct paths that a template gives for `shards` shards, at least one. It declares their folders.
pub fn render(setup: &mut Setup, key: &str, template: &str, shards: usize) -> Vec<PathBuf> {
    let (partition, partitions) = setup.partition().unwrap_or((0, 1));
    let paths = (0..shards.max(1)).map(|shard| fill(template, shard, partition)).collect::<Result<Vec<_>, _>>();
    let mut paths = paths.unwrap_or_else(|message| {
        setup.mistake(key, message);
        vec![template.into()]
    });
    paths.dedup();
    if partitions > 1 && fill(template, 0, 0).is_ok_and(|first| fill(template, 0, 1) == Ok(first)) {
        setup.mistake(key, "every partition would write the same file; put {{.Partition}} in the path");
    }
    for path in &paths {
        setup.writes(&globset::escape(&path.to_string_lossy()));
        setup.writes_below(path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new(".")));
    }
    paths
}

fn fill(template: &str, shard: usize, partition: u32) -> Result<PathBuf, String> {
    if template.contains("://") || template.ends_with('/') || template == "-" {
        return Err("it must name a local file; to send it elsewhere, add an [upload]".into());
    }
    // The text between placeholders goes in as values too, so that none of it is taken for syntax.
    let mut values = BTreeMap::from(
        [("ShardId", format!("{shard:04}")), ("Partition", format!("{partition:04}")), ("Field", String::new())]
            .map(|(name, value)| (name.to_owned(), value)),
    );
    let mut parts = template.split("{{");
    let mut translated = "{text0}".to_owned();
    values.insert("text0".into(), parts.next().unwrap_or_default().into());
    for (part, at) in parts.zip(1..) {
        let placeholder = part.split_once("}}").and_then(|(inner, text)| Some((inner.trim().strip_prefix('.')?, text)));
        let (name, text) = placeholder.ok_or("write a placeholder with a dot and double braces, as in {{.ShardId}}")?;
        if !["ShardId", "Partition", "Field"].contains(&name) {
            return Err(format!("no placeholder {name:?}; {}", suggest(name, &["ShardId", "Partition"])));
        }
        translated += &format!("{{{name}}}{{text{at}}}");
        values.insert(format!("text{at}"), text.into());
    }
    let mut renderer = TinyTemplate::new();
    renderer.set_default_formatter(&tinytemplate::format_unescaped);
    let rendered = renderer.add_template("path", &translated).and_then(|()| renderer.render("path", &values));
    rendered.map(PathBuf::from).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::fill;

    #[test]
    fn text_stays_text() {
        assert_eq!(fill(r"a&{b}\{{ .ShardId }}}-{{.Partition}}", 1, 2), Ok(r"a&{b}\0001}-0002".into()));
        for wrong in ["{{.Shard}}", "{{ShardId}}", "{{.ShardId", "s3://bucket/a.db", "out/", "-"] {
            assert!(fill(wrong, 0, 0).is_err(), "{wrong}");
        }
    }
}
