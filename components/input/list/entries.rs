//! Turns the entries of `Files` into files, in a fixed order.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, ensure};
use crossbeam_channel::Sender;
use processor::config::Pattern;
use processor::{Feed, Result, Source};

use super::handover::open_stdin;
use super::{Item, List};
use crate::components::store::{Content, Entry, Location};

/// Entries that are looked up at once, so that a list of objects does not cost a round trip each.
const LOOKUPS: usize = 32;
const MAX_NESTING: usize = 32;
const MAX_LINE: u64 = 64 << 10;

/// Baker's default for `MatchPath`.
static LOG_FILES: LazyLock<Pattern> = LazyLock::new(|| Pattern::new(r".*\.log\.gz").expect("a valid pattern"));

impl List {
    /// What a path must match, if it was found by an entry with or without `@`.
    pub(super) fn selection(&self, indirect: bool) -> Option<&Pattern> {
        self.match_path.as_ref().or_else(|| indirect.then(|| &*LOG_FILES))
    }

    /// Sends every file, until the receiver is gone.
    pub(super) fn find(&self, feed: &Feed, found: &Sender<Box<Entry>>) -> Result<()> {
        let mut finder = Finder { list: self, feed, found, stopped: false, lists: vec![] };
        let found = self.files.chunks(LOOKUPS).try_for_each(|texts| finder.entries(texts));
        // A stop breaks off the wait for stdin or for a store with an error.
        if finder.is_over() { Ok(()) } else { found }
    }

    /// The file that an entry names, if it names just one.
    fn file(&self, text: &str) -> Result<Option<Entry>> {
        let Item { indirect: false, location: Some(location) } = Item::parse(text)? else { return Ok(None) };
        let mut found = self.store.file(location)?;
        if let Some(entry) = found.as_mut().filter(|_| !matches!(location, Location::Http(_))) {
            entry.source.url = Some(text.into());
        }
        Ok(found)
    }
}

struct Finder<'a> {
    list: &'a List,
    feed: &'a Feed,
    found: &'a Sender<Box<Entry>>,
    stopped: bool,
    /// The lists that are being read, outermost first.
    lists: Vec<String>,
}

impl Finder<'_> {
    fn entries(&mut self, texts: &[String]) -> Result<()> {
        let list = self.list;
        std::thread::scope(|scope| {
            let in_s3 = |text: &str| text.starts_with("s3") && text.contains("://");
            let lookups: Vec<_> =
                texts.iter().map(|text| in_s3(text).then(|| scope.spawn(|| list.file(text)))).collect();
            for (text, lookup) in texts.iter().zip(lookups) {
                if self.is_over() {
                    break;
                }
                let file = match lookup {
                    Some(lookup) => lookup.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                    None => list.file(text),
                };
                match file? {
                    Some(entry) => self.send(entry),
                    None => self.expand(Item::parse(text)?)?,
                }
            }
            Ok(())
        })
    }

    fn expand(&mut self, item: Item) -> Result<()> {
        match (item.indirect, item.location) {
            (false, None) => {
                self.send(Entry { source: Source::new("stdin"), content: Content::Stdin });
                Ok(())
            }
            (true, None) => self.read_list("stdin".into(), self.feed.interruptible(open_stdin()?, None)),
            (true, Some(list)) if !list.is_folder() => self.read_list(list.to_string(), self.list.store.open(list)?),
            (indirect, Some(location)) => self.search(location, self.list.selection(indirect)),
        }
    }

    fn search(&mut self, location: Location, keep: Option<&Pattern>) -> Result<()> {
        let mut any = false;
        self.list.store.list(location, keep, &mut |entry| {
            any = true;
            self.send(entry);
            !self.is_over()
        })?;
        if any {
            return Ok(());
        }
        let remedy = match (keep, location) {
            (Some(pattern), _) => format!("check the name, or set MatchPath, which is now '{}'", pattern.as_str()),
            (_, Location::Local(path)) if path.starts_with("~/") => "only a shell expands ~; write ${HOME}".into(),
            (_, Location::Local(path)) if Path::new(path).is_relative() => {
                format!("check the name, which is relative to {}", std::env::current_dir()?.display())
            }
            _ => "check the name".into(),
        };
        self.feed.nothing_matches(&location.to_string(), &remedy)
    }

    fn read_list(&mut self, name: String, reader: impl Read + Send + 'static) -> Result<()> {
        ensure!(!self.lists.contains(&name), "the list {name} includes itself");
        ensure!(self.lists.len() < MAX_NESTING, "lists are nested more than {MAX_NESTING} deep at {name}");
        self.lists.push(name.clone());
        let read = self.read_lines(reader);
        self.lists.pop();
        read.with_context(|| format!("in the list {name}"))
    }

    fn read_lines(&mut self, reader: impl Read + Send + 'static) -> Result<()> {
        let mut reader = BufReader::new(processor::format::decompress(reader)?);
        let mut texts = Vec::new();
        while !self.is_over() {
            let mut line = String::new();
            let length = reader.by_ref().take(MAX_LINE).read_line(&mut line)?;
            ensure!(
                (length as u64) < MAX_LINE,
                "a line is over {MAX_LINE} bytes; to read a file as data, remove the @"
            );
            let text = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            if !text.trim().is_empty() {
                texts.push(text.to_owned());
            }
            // What has come is not held back for lines that a slow writer has yet to send.
            if texts.len() == LOOKUPS || !reader.buffer().contains(&b'\n') {
                self.entries(&std::mem::take(&mut texts))?;
            }
            if length == 0 {
                break;
            }
        }
        Ok(())
    }

    fn send(&mut self, entry: Entry) {
        self.feed.expect(1, entry.source.size.unwrap_or(0));
        self.stopped = self.found.send(Box::new(entry)).is_err();
    }

    fn is_over(&self) -> bool {
        self.stopped || self.feed.run().is_stopping()
    }
}
