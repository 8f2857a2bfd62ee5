//! The input for files: on disk, in S3, over HTTP or on stdin.

mod entries;
mod follow;
mod handover;

use std::path::Path;

use anyhow::bail;
use processor::config::Pattern;
use processor::{Feed, Input, Result, Setup};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::components::store::{Location, Store};

/// Reads files from disk, S3, HTTP or stdin, and ends when all are read.
///
/// Compression is found from the content. Several files are read at once, each in its own order.
/// An entry that matches nothing is an error.
///
/// ```toml
/// Files = ["logs/**/*.csv.gz", "extra.csv"]
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// What to read. An entry is a path, a `file://`, `s3://` or `http(s)://` location, `-` for stdin,
    /// a directory or S3 prefix, or a glob with `*`, `**`, `?`, `[a-z]` or `{a,b}`. Directories and
    /// globs skip hidden files. `@` before a file or `-` reads entries from it, one a line; `@` before
    /// a directory, or a prefix that ends in `/`, takes the files that `MatchPath` selects.
    #[serde(default = "stdin")]
    files: Vec<String>,
    /// A regular expression that must be found in the path of a file from a directory or a glob.
    /// If it is not set, `@directory` takes `.*\.log\.gz` and other entries take every file.
    match_path: Option<Pattern>,
    /// Keeps reading local files as they grow, and new ones as they appear, through rotation by rename
    /// or truncation. The run is then a daemon, and goes on where it stopped when it is started again.
    #[serde(default)]
    follow: bool,
    /// The AWS region to ask first; a bucket in another one is found. Default: that of the environment.
    region: Option<String>,
    /// The URL of an S3-compatible store. Default: `AWS_ENDPOINT_URL`, or else Amazon S3.
    endpoint: Option<String>,
}

fn stdin() -> Vec<String> {
    vec!["-".into()]
}

pub struct List {
    files: Vec<String>,
    match_path: Option<Pattern>,
    follow: bool,
    store: Store,
}

/// One entry of `Files`, or one line of a list.
#[derive(Clone, Copy)]
struct Item<'a> {
    /// Whether it starts with `@`.
    indirect: bool,
    /// `None` is stdin.
    location: Option<Location<'a>>,
}

impl Item<'_> {
    fn parse(text: &str) -> Result<Item<'_>> {
        let rest = text.strip_prefix('@');
        let location = match rest.unwrap_or(text) {
            "-" => None,
            "" => bail!("an entry is empty; write a path, a URL, or \"-\" for stdin"),
            location => Some(Location::parse(location)?),
        };
        Ok(Item { indirect: rest.is_some(), location })
    }
}

impl Input for List {
    const NAME: &str = "List";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let files = if config.files.is_empty() { stdin() } else { config.files };
        for text in &files {
            match Item::parse(text) {
                Ok(item) if config.follow && !matches!(item.location, Some(Location::Local(_))) => {
                    setup.mistake_in(text, "Follow watches only local files; name some in Files, or remove Follow");
                }
                Ok(Item { location: Some(location), .. }) => declare(location, setup),
                Ok(_) => {}
                Err(error) => setup.mistake_in(text, format!("Files: {error}")),
            }
        }
        if config.follow {
            setup.endless();
            if setup.partition().is_some() {
                setup.mistake(
                    "Follow",
                    "followed files cannot be shared by --partition; give each process its own Files",
                );
            }
        }
        let store = Store { region: config.region, endpoint: config.endpoint, run: None };
        Ok(List { files, match_path: config.match_path, follow: config.follow, store })
    }

    fn run(&mut self, feed: &Feed) -> Result<()> {
        self.store.run = Some(feed.run().clone());
        if self.follow { follow::follow(self, feed) } else { handover::feed_all(self, feed) }
    }
}

/// Tells `build` what an entry may read. A name without an extension is taken for a folder too,
/// since the topology that makes it may not have run yet.
fn declare(location: Location, setup: &mut Setup) {
    let text = location.to_string();
    let glob = text.contains(['*', '?', '[', '{']);
    if !text.ends_with('/') {
        setup.reads(&text);
    }
    if text.ends_with('/') || !glob && Path::new(&text).extension().is_none() {
        setup.reads(&format!("{}/**", text.trim_end_matches('/')));
    }
}
