//! Follows files as they grow, appear and rotate.
//!
//! One thread scans the entries and decides; each file that is being read has a thread of its own.
//! Polling, unlike notifications, works on every file system and cannot miss an event.

mod identity;
mod reader;
mod tail;

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use processor::{Feed, Receipt, Result, Source};
use tracing::{info, warn};

use self::identity::Id;
use self::reader::Order;
use self::tail::{Tail, is_named_after};
use super::{Item, List};
use crate::components::store::{Content, Entry};

const POLL: Duration = Duration::from_millis(100);
/// The most files that are read at once. Beyond it, those that have caught up make way.
const READERS: usize = 128;
/// The most files that stay open without a reader, so that a deletion cannot take their last lines.
const SPARE_FILES: usize = 256;
/// How long a reader waits at the end of its file before it gives up its thread and its buffer.
const IDLE: Duration = Duration::from_secs(600);
/// How long a file that may be a copy in the making must be unchanged to count as one of its own.
const COPY_PAUSE: Duration = Duration::from_secs(10);
/// What the saved keys of followed files, and of the copies that are passed over, start with.
const FILE: &str = "file ";
const COPY: &str = "copy ";

pub fn follow(list: &List, feed: &Feed) -> Result<()> {
    std::thread::scope(|scope| {
        let mut follower = Follower { list, feed, tails: Vec::new(), copies: HashMap::new(), first: true };
        // Failing the run is what stops the readers.
        follower.run(scope).unwrap_or_else(|error| feed.run().fail(error));
        follower.tails.iter().for_each(|tail| tail.order(Order::Pause));
        follower.forget_done(true)
    })
}

struct Follower<'scope> {
    list: &'scope List,
    feed: &'scope Feed,
    tails: Vec<Tail<'scope>>,
    /// What rotation made of files that have been read, and when each was last listed.
    copies: HashMap<Id, Instant>,
    first: bool,
}

/// The files that the entries match, each once however many names it has.
#[derive(Default)]
struct Listing {
    order: Vec<(Id, Source)>,
    files: HashMap<Id, (PathBuf, Metadata)>,
}

impl<'scope> Follower<'scope> {
    fn run(&mut self, scope: &'scope Scope<'scope, '_>) -> Result<()> {
        for (key, saved) in self.feed.saved() {
            let damaged = "the saved place in a followed file is not one of this release; use another --state-dir";
            if let Some(id) = key.strip_prefix(COPY) {
                self.copies.insert(serde_json::from_str(id).context(damaged)?, Instant::now());
            } else if key.starts_with(FILE) {
                self.tails.push(Tail::new(key, serde_json::from_str(&saved).context(damaged)?));
            }
        }
        loop {
            let start = Instant::now();
            let listing = self.list()?;
            // A large folder is scanned less often, so that it takes a fifth of a core at most.
            let pause = POLL.max(start.elapsed() * 4);
            self.scan(listing)?;
            self.share_readers(scope)?;
            self.forget_done(false)?;
            self.first = false;
            if !self.feed.run().sleep(pause) {
                return Ok(());
            }
        }
    }

    fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        for text in &self.list.files {
            let Item { indirect, location: Some(location) } = Item::parse(text)? else { continue };
            let mut entries = Vec::from_iter(self.list.store.file(location)?);
            if entries.is_empty() {
                self.list.store.list(location, self.list.selection(indirect), &mut |entry| {
                    entries.push(entry);
                    true
                })?;
            } else if indirect {
                bail!("Follow cannot watch the list {location}; name the files, their directory or a glob");
            }
            if self.first && entries.is_empty() {
                warn!("nothing matches {text} yet");
            }
            for Entry { source, content } in entries {
                let Content::File(path) = content else {
                    bail!("{} is no regular file; read it without Follow", source.name)
                };
                let Ok(metadata) = path.metadata() else { continue };
                let id = Id::of(&metadata);
                if listing.files.insert(id, (path, metadata)).is_none() {
                    listing.order.push((id, source));
                }
            }
        }
        Ok(listing)
    }

    fn scan(&mut self, Listing { order, files }: Listing) -> Result<()> {
        let mut taken: HashSet<_> = self.tails.iter().filter_map(Tail::id).chain(self.copies.keys().copied()).collect();
        // New files are judged before the old ones are looked at. A copy then either still resembles
        // its original, or is claimed by it below, whenever the truncation comes.
        let mut new = Vec::new();
        for (id, source) in order {
            let (path, metadata) = &files[&id];
            if !taken.contains(&id) && metadata.len() > 0 && self.is_new(id, path, metadata)? {
                new.push((id, source));
            }
        }
        let mut spent = Vec::new();
        for tail in &mut self.tails {
            let was_open = tail.is_open();
            let copy = tail.look(tail.id().and_then(|id| files.get(&id)), &taken);
            let copy = copy.with_context(|| format!("cannot follow {}", tail.name))?;
            taken.extend(tail.id().into_iter().chain(copy));
            spent.extend(copy);
            if !was_open {
                tail.close();
            }
        }
        for (id, source) in new.into_iter().filter(|(id, _)| !taken.contains(id)) {
            self.tails.push(Tail::first_seen(format!("{FILE}{}", uuid::Uuid::new_v4()), source, id, &files[&id].0));
        }
        spent.into_iter().try_for_each(|id| self.pass_over(id))?;

        self.copies.iter_mut().filter(|(id, _)| files.contains_key(id)).for_each(|(_, seen)| *seen = Instant::now());
        for (id, _) in self.copies.extract_if(|_, seen| seen.elapsed() > IDLE) {
            self.feed.mark(Receipt::default().forget(copy_key(id)?))?;
        }
        Ok(())
    }

    /// Whether a file that has not been seen before is one of its own, not a product of rotation.
    fn is_new(&mut self, id: Id, path: &Path, metadata: &Metadata) -> Result<bool> {
        let originals: Vec<_> = self.tails.iter().filter(|tail| is_named_after(path, &tail.name)).collect();
        if let Some(original) = originals.iter().find(|tail| is_archive_of(path, &tail.name)) {
            info!("skipping {}, a compressed rotation of {}", path.display(), original.name);
            return self.pass_over(id).map(|()| false);
        }
        if originals.is_empty() || metadata.modified()?.elapsed().is_ok_and(|age| age > COPY_PAUSE) {
            return Ok(true);
        }
        // A copy may not be readable until it is complete.
        let Ok(Some(file)) = tail::open(path, id) else { return Ok(false) };
        originals.iter().try_fold(true, |new, tail| Ok(new && !tail.begins_with(&file)?))
    }

    fn pass_over(&mut self, id: Id) -> Result<()> {
        self.copies.insert(id, Instant::now());
        self.feed.mark(Receipt::default().save(copy_key(id)?, ""))
    }

    /// Gives a reader to each file that needs one, in turn, and bounds the threads and the open files.
    fn share_readers(&mut self, scope: &'scope Scope<'scope, '_>) -> Result<()> {
        let free = READERS.saturating_sub(self.tails.iter().filter(|tail| tail.is_read()).count());
        let mut waiting: Vec<_> = self.tails.iter_mut().filter(|tail| tail.needs_reader()).collect();
        waiting.sort_by_key(|tail| tail.started);
        let wanted = waiting.len().saturating_sub(free);
        for tail in waiting.into_iter().take(free) {
            tail.read(scope, self.feed).with_context(|| format!("cannot follow {}", tail.name))?;
        }

        let (mut read, mut spare): (Vec<_>, Vec<_>) =
            self.tails.iter_mut().filter(|tail| tail.is_read() || tail.is_open()).partition(|tail| tail.is_read());
        read.sort_by_key(|tail| tail.changed);
        for (index, tail) in read.iter().enumerate() {
            if index < wanted || tail.changed.elapsed() > IDLE {
                tail.order(Order::Pause);
            }
        }
        spare.sort_by_key(|tail| tail.changed);
        spare.into_iter().rev().skip(SPARE_FILES).for_each(Tail::close);
        Ok(())
    }

    fn forget_done(&mut self, wait: bool) -> Result<()> {
        for index in (0..self.tails.len()).rev() {
            if self.tails[index].is_done(wait)? {
                self.feed.mark(Receipt::default().forget(self.tails.remove(index).key))?;
            }
        }
        Ok(())
    }
}

fn copy_key(id: Id) -> Result<String> {
    Ok(format!("{COPY}{}", serde_json::to_string(&id)?))
}

/// Whether a path is another with a number or a date, compressed: `app.log.2.gz`.
fn is_archive_of(path: &Path, original: &str) -> bool {
    let compressed = path.extension().is_some_and(|own| ["gz", "zst", "zstd", "bz2", "xz"].iter().any(|e| own == *e));
    let numbered = |suffix: &str| suffix.chars().all(|c| c.is_ascii_digit() || ".-_".contains(c));
    compressed && path.with_extension("").to_string_lossy().strip_prefix(original).is_some_and(numbered)
}
