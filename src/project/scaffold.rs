//! `new`: a project to start from.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};

use crate::Result;

const MASK: &str = "[[filter]]\nname = \"MaskEmail\"\nconfig.Field = \"email\"\n\n[output]";
const RUST_NOTE: &str = "\n`src/main.rs` adds the filter `MaskEmail`, and `cargo test` tests it.\n";

/// How the README says to start the program.
pub(crate) fn program(rust: bool) -> &'static str {
    if rust { "cargo run --release --" } else { "processor" }
}

/// Writes a project, unless one of its files exists. Returns their names.
pub(crate) fn create(folder: &Path, rust: bool) -> Result<Vec<&'static str>> {
    let name = package_name(folder);
    let mut topology = include_str!("template/topology.toml").to_owned();
    let mut readme = include_str!("template/README.md").replace("PROGRAM", program(rust)).replace("NAME", &name);
    let mut files = Vec::new();
    if rust {
        topology = topology.replace("[output]", MASK).replace("ann@example.com,2,", "a***@example.com,2,");
        readme += RUST_NOTE;
        // The source that this program was built from is the one whose interface the filter is sure to fit.
        let source = match env!("CARGO_MANIFEST_DIR") {
            built if Path::new(built).join("Cargo.toml").exists() => format!("path = {}", toml::Value::from(built)),
            _ => format!("version = {:?}", env!("CARGO_PKG_VERSION")),
        };
        files.push((
            "Cargo.toml",
            include_str!("template/manifest.txt").replace("NAME", &name).replace("SOURCE", &source),
        ));
        files.push(("src/main.rs", include_str!("template/main.rs").into()));
    }
    files.extend([
        ("topology.toml", topology),
        ("data/orders.csv", include_str!("template/orders.csv").into()),
        ("local.env", include_str!("template/local.env").into()),
        ("production.env", include_str!("template/production.env").into()),
        ("README.md", readme),
        (".gitignore", include_str!("template/gitignore").into()),
    ]);
    for path in files.iter().map(|(name, _)| folder.join(name)) {
        ensure!(path.symlink_metadata().is_err(), "{} exists already; name a new folder", path.display());
    }
    for (name, content) in &files {
        let path = folder.join(name);
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::File::create_new(&path)?.write_all(content.as_bytes())
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(files.into_iter().map(|(name, _)| name).collect())
}

/// The folder's name, as Cargo accepts it.
fn package_name(folder: &Path) -> String {
    const TAKEN: [&str; 6] = ["build", "deps", "examples", "incremental", "record-processor", "test"];
    let own = super::area::resolve(folder).file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<&str> = own.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = words.join("-");
    let fits = name.starts_with(|c: char| c.is_ascii_alphabetic()) && !TAKEN.contains(&&*name);
    if fits { name } else { format!("pipeline-{name}").trim_end_matches('-').into() }
}
