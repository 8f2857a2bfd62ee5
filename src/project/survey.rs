//! Lists a topology's sources through its own input, and compares each with the ledger.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, bail};
use parking_lot::Mutex;
use xxhash_rust::xxh3::Xxh3Default;

use super::Member;
use super::area::Area;
use super::content::{self, Hash, Hashing};
use super::ledger::{Entry, Ledger, Sighting};
use crate::engine::{self, Gate, Graph, Opener};
use crate::format::{Binder, Chunker};
use crate::state::is_remote;
use crate::{Body, Control, Result, RunOptions, Source, Status};

/// Up to this many local sources are kept ready to read, which saves the run a second listing.
const MOST_HELD: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Same,
    /// Its content is the same, though what the ledger saw of it is outdated.
    Touched,
    New,
    Changed,
    /// It is new or changed, and may still be growing.
    Arriving,
}

pub(super) struct Listed {
    pub key: String,
    pub seen: Sighting,
    pub state: State,
    pub held: Option<Box<(Source, Opener)>>,
}

/// How `--watch` tells that a source has finished arriving.
#[derive(Clone, Default)]
pub(super) struct Patience {
    /// The versions at the last look, of the sources that the ledger does not have so.
    pub earlier: foldhash::HashMap<String, Option<String>>,
    pub settle: Duration,
    /// Where the topologies before this one write: their files are whole when they appear.
    pub trusted: Vec<Area>,
}

#[derive(Default)]
pub(super) struct Survey {
    pub listed: Vec<Listed>,
    /// The entries of the input's config that match nothing.
    pub unmatched: Vec<String>,
    /// Whether the input has sources that cannot be listed, such as stdin.
    pub streams: bool,
    /// Whether a source's name does not tell it from the others.
    pub ambiguous: bool,
    pub leads: Vec<(String, Hash, Option<Vec<String>>)>,
}

impl Survey {
    pub fn take(
        member: &Member,
        ledger: &Arc<Ledger>,
        patience: Option<Patience>,
        control: &Control,
    ) -> Result<Survey> {
        // An input that names no files may be one that acknowledges what it is asked for.
        if member.outline.input.paths.is_empty() {
            return Ok(Survey { streams: true, ..Survey::default() });
        }
        let binder = member.is_per_source().then(|| member.topology.plan()).transpose()?.map(|plan| plan.binder);
        let binder = binder.filter(|binder| !binder.is_settled());
        let surveyor = Surveyor { ledger: ledger.clone(), patience, binder, held: 0, survey: Survey::default() };
        let gate = Arc::new(Mutex::new(Some(surveyor)));
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let options =
            RunOptions { control: control.clone(), gate: gate.clone(), ..RunOptions::in_folder(scratch.path()) };
        let input_alone =
            member.topology.adjusted(|plan| (plan.graph, plan.upload, plan.metrics) = (Graph::default(), None, None));
        let summary = engine::run(input_alone, &options);
        match (summary.status, gate.lock().take()) {
            (Status::Done, Some(surveyor)) => Ok(surveyor.survey),
            _ => bail!("{}", summary.message.unwrap_or_default()),
        }
    }

    /// A hash of the keys of some sources, in their order.
    pub fn listing<'a>(listed: impl Iterator<Item = &'a Listed>) -> u64 {
        let mut hasher = Xxh3Default::new();
        listed.flat_map(|source| [source.key.as_bytes(), b"\0"]).for_each(|bytes| hasher.update(bytes));
        hasher.digest()
    }
}

struct Surveyor {
    ledger: Arc<Ledger>,
    patience: Option<Patience>,
    /// Set until a source's header has set the fields.
    binder: Option<Binder>,
    held: usize,
    survey: Survey,
}

impl Gate for Mutex<Option<Surveyor>> {
    fn wants(&self, source: &Source) -> bool {
        if source.version.is_none() {
            self.lock().iter_mut().for_each(|surveyor| surveyor.survey.streams = true);
        }
        false
    }

    fn offer(&self, source: &mut Source, open: Opener) -> Option<Opener> {
        self.lock().as_mut()?.examine(source, open);
        None
    }

    fn excuses(&self, entry: &str) -> bool {
        self.lock().iter_mut().for_each(|surveyor| surveyor.survey.unmatched.push(entry.into()));
        true
    }
}

/// A source, opened no more than it must be.
struct Content {
    open: Option<Opener>,
    file: Option<File>,
}

impl Content {
    /// With `again`, a stream is saved to a temporary file, so that its header can be read too.
    fn hash(&mut self, again: bool) -> Result<Hash> {
        let mut reader = match self.body()? {
            Body::File(file) => return Ok(content::of_file(self.file.insert(file))?),
            Body::Ranged(ranges) => ranges.all(),
            Body::Reader(reader) | Body::Resumable(reader, _) => reader,
        };
        if again {
            let file = self.file.insert(tempfile::tempfile()?);
            io::copy(&mut reader, file)?;
            return Ok(content::of_file(file)?);
        }
        let hash = Arc::new(OnceLock::new());
        io::copy(&mut Hashing::new(reader, hash.clone()), &mut io::sink())?;
        hash.get().copied().context("it has no end")
    }

    fn body(&mut self) -> Result<Body> {
        match self.open.take().map(|open| open()).transpose()? {
            Some(Body::File(file)) => self.file = Some(file),
            Some(stream) => return Ok(stream),
            None => {}
        }
        let mut file = self.file.as_ref().context("it cannot be read twice")?.try_clone()?;
        file.rewind()?;
        Ok(Body::File(file))
    }
}

impl Surveyor {
    fn examine(&mut self, source: &Source, open: Opener) {
        let (key, seen, ledger) = (source.position_key(), Sighting::of(source), self.ledger.clone());
        let (entry, mut content) = (ledger.entries().get(key), Content { open: Some(open), file: None });
        let same_version = seen.version.is_some() && entry.is_some_and(|entry| entry.seen.version == seen.version);
        let state = match entry {
            Some(entry) if same_version && (!entry.seen.young || entry.hash.is_none()) => State::Same,
            _ if !same_version && self.is_arriving(source) => State::Arriving,
            None => State::New,
            Some(Entry { hash: Some(hash), seen: before, .. }) if before.size == seen.size || seen.size.is_none() => {
                // The run says what is wrong with one that cannot be read.
                match content.hash(self.binder.is_some()).is_ok_and(|now| now == *hash) {
                    true if *before == seen => State::Same,
                    true => State::Touched,
                    false => State::Changed,
                }
            }
            Some(_) => State::Changed,
        };
        if self.binder.is_some() && seen.size != Some(0) {
            self.find_header(source, state, entry, &mut content);
        }
        let wanted = matches!(state, State::New | State::Changed) || entry.is_some_and(|entry| entry.stale);
        let held = (wanted && self.held < MOST_HELD && !is_remote(&source.name)).then(|| {
            self.held += 1;
            Box::new((source.clone(), Box::new(move || content.body()) as Opener))
        });
        self.survey.ambiguous |= key != source.name;
        self.survey.listed.push(Listed { key: key.into(), seen, state, held });
    }

    fn is_arriving(&self, source: &Source) -> bool {
        self.patience.as_ref().is_some_and(|patience| {
            let age = source.modified.and_then(|time| time.elapsed().ok());
            patience.earlier.get(source.position_key()) != Some(&source.version)
                && age.is_none_or(|age| age < patience.settle)
                && !patience.trusted.iter().any(|area| area.holds(&source.name))
        })
    }

    /// A run from scratch takes its columns from the first header, so a run of other sources must too.
    fn find_header(&mut self, source: &Source, state: State, entry: Option<&Entry>, content: &mut Content) {
        let (key, Some(binder)) = (source.position_key(), &self.binder) else { return };
        let version = xxhash_rust::xxh3::xxh3_128(source.version.as_deref().unwrap_or_default().as_bytes());
        let known = self.ledger.head.leads.iter().find(|(own, ..)| own == key).filter(|(_, own, _)| match state {
            State::Same => *own == version && source.version.is_some(),
            State::Arriving => entry.is_some(),
            _ => false,
        });
        let mut read = || -> Result<Option<Vec<String>>> {
            let mut chunker = Chunker::open(&source.name, content.body()?, Default::default(), binder, false)?;
            chunker.header(&source.name, binder, true)?.map(|header| binder.bind(&header)).transpose()?;
            Ok(binder.titles.get().cloned())
        };
        let lead = match known {
            Some(known) => known.clone(),
            None if state == State::Arriving => return,
            None => match read() {
                Ok(titles) => (key.into(), version, titles),
                // The run will fail on it, and until that is mended the other sources' files stand.
                Err(_) => (key.into(), 0, self.ledger.head.recipe.titles.clone()),
            },
        };
        self.binder.take_if(|_| lead.2.is_some());
        self.survey.leads.push(lead);
    }
}
