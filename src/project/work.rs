//! What is out of date in one topology, and why.

use std::sync::Arc;

use anyhow::{Context, bail};

use super::area::{Area, literal};
use super::ledger::{Ledger, Recipe};
use super::survey::{Listed, Patience, State, Survey};
use super::{Member, content, locate, made};
use crate::state::is_remote;
use crate::topology::digest;
use crate::{Control, Result};

/// The files of the topologies that one reads from, by their keys.
pub(super) type Upstream<'a> = [(&'a str, &'a foldhash::HashSet<String>)];

pub(super) struct Wish<'a> {
    pub force: bool,
    pub prune: bool,
    pub patience: Option<Patience>,
    pub upstream: &'a Upstream<'a>,
    pub control: &'a Control,
}

pub(super) struct Work {
    pub recipe: Recipe,
    pub survey: Survey,
    /// Whether a run reads every source.
    pub whole: bool,
    /// Why every source is read, if it is.
    pub cause: Option<String>,
    /// Whether that cause will hold again after the run.
    pub always: bool,
    /// The sources that are out of date by themselves: indexes into the survey, with the reason.
    pub outdated: Vec<(usize, String)>,
    /// The sources that are gone, each with whether its files go too.
    pub gone: Vec<(String, bool)>,
    /// Whether it must wait for a source that is still arriving.
    pub waits: bool,
}

impl Work {
    pub fn find(member: &Member, ledger: &Arc<Ledger>, wish: Wish) -> Result<Work> {
        let (head, mut recipe) = (&ledger.head, recipe(member)?);
        let (survey, missing) = std::thread::scope(|scope| {
            let (upload, checks) =
                (member.plan.upload.as_ref(), recipe.topology == head.recipe.topology && !wish.force);
            let missing = scope.spawn(move || made::missing(upload, ledger.files().filter(|_| checks)));
            let survey = Survey::take(member, ledger, wish.patience, wish.control);
            (survey, missing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let survey = survey?;
        let missing: foldhash::HashMap<_, _> = missing?.into_iter().collect();
        let whole = !member.is_per_source() || survey.streams || survey.ambiguous || !head.shared.is_empty();
        recipe.titles = match survey.leads.last() {
            Some((.., titles @ Some(_))) => titles.clone(),
            _ => head.recipe.titles.clone().filter(|_| recipe.topology == head.recipe.topology),
        };

        let lost = |file: &made::Made| format!("{} is missing or altered", file.location);
        let reason = |source: &Listed| match (source.state, ledger.entries().get(&source.key)) {
            (State::Arriving, _) => None,
            (State::Changed, _) => Some("changed".into()),
            (_, None) => Some("new".into()),
            (_, Some(entry)) if entry.stale => Some("unfinished".into()),
            _ => missing.get(&Some(&source.key)).map(|file| lost(file)),
        };
        let outdated: Vec<_> =
            survey.listed.iter().enumerate().filter_map(|(index, source)| Some((index, reason(source)?))).collect();
        let gone = gone(ledger, &survey, wish.prune, wish.upstream)?;

        let unknown = recipe.tables.iter().find(|(_, version)| version.is_none()).map(|(table, _)| table);
        let table = recipe.tables.iter().find(|(table, version)| head.recipe.tables.get(*table) != Some(version));
        let cause = match () {
            () if head.name.is_empty() => Some("it has not been built before".into()),
            () if wish.force => Some("--force".into()),
            () if recipe.topology != head.recipe.topology => Some("the topology or a variable has changed".into()),
            () if recipe.program != head.recipe.program => Some("the program has changed".into()),
            () if let Some(table) = unknown => Some(format!("nothing tells whether {table} has changed")),
            () if let Some((table, _)) = table => Some(format!("{table} has changed")),
            () if survey.streams => Some("its input cannot be listed".into()),
            () if recipe.titles != head.recipe.titles && head.recipe.titles.is_some() => {
                Some("the first source has other columns".into())
            }
            () if !whole => None,
            () if head.unfinished => Some("its last run did not finish".into()),
            () if let Some(file) = missing.get(&None) => Some(lost(file)),
            () if !outdated.is_empty() || Survey::listing(settled(&survey)) != head.listing => {
                Some("its result depends on all its sources, and they have changed".into())
            }
            () => None,
        };
        let half_replaced =
            |source: &Listed| source.state == State::Arriving && ledger.entries().contains_key(&source.key);
        let waits = whole && survey.listed.iter().any(half_replaced);
        let always = unknown.is_some() || survey.streams;
        Ok(Work { recipe, survey, whole, cause, always, outdated, gone, waits })
    }

    /// Whether the engine has to run.
    pub fn runs(&self) -> bool {
        !self.waits && (self.whole && self.cause.is_some() || self.wanted().next().is_some())
    }

    /// The sources to read.
    pub fn wanted(&self) -> impl Iterator<Item = &Listed> {
        let some = self.outdated.iter().map(|(index, _)| &self.survey.listed[*index]).filter(|_| self.cause.is_none());
        self.cause.iter().flat_map(|_| settled(&self.survey)).chain(some)
    }

    /// A hash of what a run would do. An interrupted run is resumed only if this is the same.
    pub fn intent(&self) -> String {
        let mut text = format!("{:?}", self.recipe);
        text.extend(
            self.wanted().flat_map(|source| [&source.key, "\0", source.seen.version.as_deref().unwrap_or(""), "\0"]),
        );
        digest(&text)
    }
}

fn settled(survey: &Survey) -> impl Iterator<Item = &Listed> {
    survey.listed.iter().filter(|source| source.state != State::Arriving)
}

fn recipe(member: &Member) -> Result<Recipe> {
    let version = |glob: &String| -> Result<_> {
        let version = match (literal(glob), member.topology.registry().versions) {
            (Some(path), _) if !is_remote(&path) => {
                Some(content::of_path(&path).map_or_else(|error| error.kind().to_string(), |hash| format!("{hash:x}")))
            }
            (Some(url), Some(find)) => find(&url).with_context(|| format!("cannot read {url}"))?,
            _ => None,
        };
        Ok((member.topology.variables().conceal(glob), version))
    };
    let plan = &member.plan;
    let labels: Vec<_> = plan.graph.stages.iter().map(|stage| &stage.label).collect();
    Ok(Recipe {
        topology: digest(&format!("{:?}", (&plan.digests.result, plan.settings.max_record, labels))),
        program: content::of_program(),
        tables: member.outline.tables().map(version).collect::<Result<_>>()?,
        titles: None,
    })
}

/// A source that the topology before has removed as stale takes its files along, with or without `prune`.
fn gone(ledger: &Ledger, survey: &Survey, prune: bool, upstream: &Upstream) -> Result<Vec<(String, bool)>> {
    let present: foldhash::HashSet<&String> = survey.listed.iter().map(|source| &source.key).collect();
    let withdrawn = |key: &str, maker: &Option<String>| {
        upstream.iter().any(|(own, files)| maker.as_deref() == Some(own) && !files.contains(&locate(key)))
    };
    let absent = ledger.entries().iter().filter(|(key, _)| !present.contains(key));
    let mut gone: Vec<_> = absent.map(|(key, entry)| (key.clone(), prune || withdrawn(key, &entry.maker))).collect();
    gone.sort_unstable();
    for entry in &survey.unmatched {
        let areas = Area::of_entry(entry);
        if let Some((key, _)) = gone.iter().find(|(key, goes)| !goes && areas.iter().any(|area| area.holds(key))) {
            bail!(
                "nothing matches {entry}, where {key} was before; if the sources are meant to be gone, pass --prune, \
                 which removes what was made from them"
            );
        }
    }
    Ok(gone)
}
