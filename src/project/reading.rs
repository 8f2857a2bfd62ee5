//! One run of a build: it reads only the chosen sources, and enters what it made in the ledger.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::area::literal;
use super::content::{self, Hash, Hashing};
use super::ledger::{Ledger, Mark, Sighting};
use super::made::{Kind, Made, Stamp};
use super::survey::Survey;
use super::work::{Upstream, Work};
use super::{Member, locate};
use crate::config::NoConfig;
use crate::engine::{Gate, Opener};
use crate::metrics::Stats;
use crate::state::{FileEntry, Manifest, Store, absolute};
use crate::{Body, Feed, Input, Result, Setup, Source, Topology};

/// A source as the run found it, with the hash that reading it gives.
type Read = (Sighting, Arc<OnceLock<Hash>>);

pub(super) struct Reading {
    /// `None` is every source.
    wanted: Option<foldhash::HashSet<String>>,
    listing: u64,
    /// How many they are, and their size.
    totals: (u64, u64),
    unmatched: Vec<String>,
    /// The files of the sources that are not read.
    kept: Vec<String>,
    /// The files that outputs may write in place, as they were before the run.
    in_place: Vec<(String, Option<Stamp>)>,
    read: Mutex<foldhash::HashMap<String, Read>>,
    published: Mutex<Vec<FileEntry>>,
}

impl Gate for Reading {
    fn started(&self, store: &Store) {
        self.read.lock().clear();
        *self.published.lock() = store.published().into();
    }

    fn wants(&self, source: &Source) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| wanted.contains(source.position_key()))
    }

    fn offer(&self, source: &mut Source, open: Opener) -> Option<Opener> {
        if !self.wants(source) {
            return None;
        }
        let hash = Arc::new(OnceLock::new());
        self.read.lock().insert(source.position_key().into(), (Sighting::of(source), hash.clone()));
        Some(Box::new(move || match open()? {
            // Hashed before it is read, so that a write in between shows as a change next time.
            Body::File(file) => {
                let _ = hash.set(content::of_file(&file)?);
                Ok(Body::File(file))
            }
            // A reader that is given up for a later offset never reaches its end, and so gives no hash.
            Body::Resumable(reader, reopen) => Ok(Body::Resumable(Box::new(Hashing::new(reader, hash)), reopen)),
            Body::Ranged(ranges) => Ok(Body::Reader(Box::new(Hashing::new(ranges.all(), hash)))),
            Body::Reader(reader) => Ok(Body::Reader(Box::new(Hashing::new(reader, hash)))),
        }))
    }

    fn excuses(&self, entry: &str) -> bool {
        self.wanted.is_none() || self.unmatched.iter().any(|own| own == entry)
    }

    fn kept(&self) -> Vec<PathBuf> {
        let here = absolute(".".as_ref()).unwrap_or_default();
        self.kept.iter().map(|path| here.join(path)).collect()
    }

    fn checkpointed(&self, manifest: &Manifest) {
        self.published.lock().extend_from_slice(&manifest.sealed);
    }
}

/// Stands in for the input when the survey still holds every source to read.
struct Held(Vec<(Source, Opener)>);

impl Input for Held {
    const NAME: &str = "Held";
    type Config = NoConfig;

    fn build(_: NoConfig, _: &mut Setup) -> Result<Self> {
        Ok(Held(Vec::new()))
    }

    fn run(&mut self, feed: &Feed) -> Result<()> {
        feed.expect(self.0.len() as u64, self.0.iter().filter_map(|(source, _)| source.size).sum());
        self.0.drain(..).try_for_each(|(source, open)| feed.add(source, open))
    }
}

impl Reading {
    /// The gate of the run, and the topology to run as `job`.
    pub fn new(member: &Member, ledger: &Ledger, work: &mut Work, job: String, intent: String) -> (Reading, Topology) {
        let wanted: foldhash::HashSet<String> = work.wanted().map(|source| source.key.clone()).collect();
        let listing = Survey::listing(work.wanted());
        let streams = work.survey.streams;
        let held = (!streams && work.wanted().all(|source| source.held.is_some())).then(|| {
            let sources = work.survey.listed.iter_mut().filter(|source| wanted.contains(&source.key));
            Held(sources.filter_map(|source| source.held.take()).map(|held| *held).collect())
        });
        let (held, titles) = (Mutex::new(held), work.recipe.titles.clone());
        let topology = member.topology.adjusted(move |plan| {
            (plan.digests.job, plan.digests.result) = (job.clone(), intent.clone());
            if let Some(titles) = titles.clone() {
                let _ = plan.binder.titles.set(titles);
            }
            if let Some(held) = held.lock().take() {
                plan.input.component = Box::new(held);
            }
        });

        let others = work.survey.listed.iter().filter(|source| work.cause.is_none() && !wanted.contains(&source.key));
        let files = others.filter_map(|source| ledger.entries().get(&source.key)).flat_map(|entry| &entry.files);
        let staged =
            |file: &Made| if let Kind::Uploaded(staged) = &file.kind { staged } else { &file.location }.clone();
        let named = member.outline.writes().filter_map(|glob| literal(glob)).map(|path| locate(&path));
        let reading = Reading {
            kept: files.map(staged).collect(),
            wanted: (!streams).then_some(wanted),
            listing,
            totals: work.wanted().fold((0, 0), |(count, bytes), own| (count + 1, bytes + own.seen.size.unwrap_or(0))),
            unmatched: work.survey.unmatched.clone(),
            in_place: named.map(|path| (path.clone(), Stamp::of(&path))).collect(),
            read: Mutex::default(),
            published: Mutex::default(),
        };
        (reading, topology)
    }

    /// An input announces every source that it finds, and these totals are of those that are read.
    pub fn correct(&self, mut stats: Stats) -> Stats {
        if self.wanted.is_some() {
            (stats.sources, stats.source_bytes) = self.totals;
        }
        stats
    }

    /// Enters a finished run. What its sources had made before, and it has not made again, becomes loose.
    pub fn commit(
        &self,
        member: &Member,
        ledger: &mut Ledger,
        work: &Work,
        upstream: &Upstream,
        mark: Mark,
    ) -> Result<()> {
        let mut made = Vec::new();
        for file in self.published.lock().iter() {
            made.extend(Made::of(member, file)?.map(|made| (file.source.clone(), made)));
        }
        let mut locations: foldhash::HashSet<String> = made.iter().map(|(_, file)| file.location.clone()).collect();
        for (path, before) in &self.in_place {
            let file = Made { location: path.clone(), kind: Kind::InPlace };
            let written = |now| Some(now) != *before || ledger.head.shared.contains(&file);
            if Stamp::of(path).is_some_and(written) && locations.insert(path.clone()) {
                made.push((None, file));
            }
        }

        let (read, mut replaced) = (self.read.lock(), std::mem::take(&mut ledger.head.shared));
        for (key, (seen, hash)) in read.iter() {
            let maker = upstream.iter().find(|(_, files)| files.contains(&locate(key))).map(|(key, _)| key.to_string());
            let entry = ledger.edit(key);
            replaced.append(&mut entry.files);
            (entry.seen, entry.hash, entry.mark, entry.stale, entry.maker) =
                (seen.clone(), hash.get().copied(), mark, false, maker);
        }
        // A new source may have taken the name of a file that a deleted one had left.
        for (key, _) in &work.gone {
            let taken = |file: &Made| locations.contains(&file.location);
            if ledger.entries().get(key).is_some_and(|entry| entry.files.iter().any(taken)) {
                let entry = ledger.edit(key);
                entry.files.retain(|file| !taken(file));
                entry.stale = true;
            }
        }
        for (source, file) in made {
            match source.filter(|source| read.contains_key(source)) {
                Some(source) => ledger.edit(&source).files.push(file),
                None => ledger.head.shared.push(file),
            }
        }
        let head = &mut ledger.head;
        head.loose.append(&mut replaced);
        head.loose.retain(|file| !locations.contains(&file.location));
        (head.finished, head.unfinished, head.listing) = (Some(mark), false, self.listing);
        Ok(())
    }
}
