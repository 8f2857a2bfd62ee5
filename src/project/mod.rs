//! Several topologies as one project: their order, incremental builds, history, and trials.
//! `docs/projects.md` describes it for users.

mod area;
mod build;
mod content;
pub(crate) mod history;
mod ledger;
pub(crate) mod lineage;
mod made;
mod reading;
mod recording;
pub(crate) mod scaffold;
mod survey;
pub(crate) mod trial;
mod turn;
mod work;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use self::area::Area;
pub(crate) use self::build::{Build, Outcome, Planned, Watch};
pub(crate) use self::recording::Recording;
use crate::engine::{Nature, Plan, Work};
use crate::report::Drawn;
use crate::state::{is_remote, locate};
use crate::topology::{Draft, Outline, digest};
use crate::{Loader, Result, Topology};

/// Topologies, each after those whose files it reads.
pub(crate) struct Project {
    pub members: Vec<Member>,
}

pub(crate) struct Member {
    pub topology: Topology,
    /// The indexes of the members whose files it reads.
    pub needs: Vec<usize>,
    /// A plan that is only looked at.
    plan: Plan,
    outline: Outline,
    reads: Vec<Area>,
    writes: Vec<Area>,
}

/// The topologies that are named, and those directly in the folders that are.
pub(crate) fn drafts(loader: &Loader, paths: &[PathBuf]) -> Result<Vec<Result<Draft>>> {
    let (mut drafts, mut seen) = (Vec::new(), foldhash::HashSet::default());
    for path in paths {
        let is_folder = path.is_dir();
        let files = if is_folder { toml_files(path)? } else { vec![path.clone()] };
        let all = files.into_iter().map(|file| (area::resolve(&file), loader.draft(&file)));
        let meant: Vec<_> =
            all.filter(|(_, draft)| !is_folder || draft.as_ref().map_or(true, Draft::is_topology)).collect();
        ensure!(!meant.is_empty(), "{} holds no topology; name a folder of .toml files, or the files", path.display());
        drafts.extend(meant.into_iter().filter(|(file, _)| seen.insert(file.clone())).map(|(_, draft)| Ok(draft?)));
    }
    Ok(drafts)
}

fn toml_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = std::fs::read_dir(folder).and_then(|children| children.map(|child| Ok(child?.path())).collect());
    let mut files: Vec<PathBuf> = listed.with_context(|| format!("cannot list {}", folder.display()))?;
    let hidden = |file: &Path| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    files.retain(|file| file.extension().is_some_and(|end| end == "toml") && !hidden(file) && !file.is_dir());
    files.sort();
    Ok(files.iter().map(|file| file.strip_prefix(".").unwrap_or(file).into()).collect())
}

impl Project {
    /// The error holds every mistake.
    pub fn load(loader: &Loader, paths: &[PathBuf]) -> Result<Project> {
        let (mut members, mut mistakes) = (Vec::new(), Vec::new());
        for draft in drafts(loader, paths)? {
            match draft.and_then(|draft| Member::new(draft.check()?)) {
                Ok(member) => members.push(member),
                Err(mistake) => mistakes.push(format!("{mistake:#}")),
            }
        }
        for (index, one) in members.iter().enumerate() {
            for other in &members[index + 1..] {
                mistakes.extend(meeting(&one.writes, &other.writes).map(|(own, others)| {
                    let (own, others, one, other) = (one.show(own), one.show(others), one.name(), other.name());
                    format!("{one} writes {own} and {other} writes {others}, which can be one file; give each its own folder")
                }));
            }
        }
        let order = order(&members).map_err(|cycle| mistakes.push(cycle)).unwrap_or_default();
        ensure!(mistakes.is_empty(), "{}", mistakes.join("\n"));

        let mut waiting: Vec<Option<Member>> = members.into_iter().map(Some).collect();
        let mut members: Vec<Member> = Vec::new();
        for mut member in order.into_iter().filter_map(|index| waiting[index].take()) {
            member.needs = (0..members.len()).filter(|&index| member.reads_from(&members[index]).is_some()).collect();
            members.push(member);
        }
        Ok(Project { members })
    }

    pub fn drawn(&self) -> Vec<Drawn> {
        let drawn =
            |own: &Member| Drawn { name: own.name().into(), outline: own.topology.outline(), needs: self.needs(own) };
        self.members.iter().map(drawn).collect()
    }

    /// The names of the topologies whose files a member reads.
    fn needs(&self, member: &Member) -> Vec<String> {
        member.needs.iter().map(|&index| self.members[index].name().into()).collect()
    }
}

fn meeting<'a>(one: &'a [Area], other: &'a [Area]) -> Option<(&'a Area, &'a Area)> {
    one.iter().find_map(|one| Some((one, other.iter().find(|other| one.meets(other))?)))
}

/// The order in which to run them, or else a cycle in words.
fn order(members: &[Member]) -> Result<Vec<usize>, String> {
    let needs: Vec<Vec<usize>> = (members.iter())
        .map(|member| (0..members.len()).filter(|&other| member.reads_from(&members[other]).is_some()).collect())
        .collect();
    let (mut order, mut placed) = (Vec::new(), vec![false; members.len()]);
    let awaited = |index: usize, placed: &[bool]| needs[index].iter().copied().find(|&need| !placed[need]);
    while let Some(next) = (0..members.len()).find(|&index| !placed[index] && awaited(index, &placed).is_none()) {
        placed[next] = true;
        order.push(next);
    }
    let Some(stuck) = placed.iter().position(|placed| !placed) else { return Ok(order) };
    // Each one that is left waits for another, so following them leads into a cycle.
    let follow = |start| std::iter::successors(Some(start), |&index| awaited(index, &placed));
    let start = follow(stuck).nth(members.len()).unwrap_or(stuck);
    let mut links = Vec::new();
    for (reader, writer) in follow(start).zip(follow(start).skip(1)) {
        let (one, other) = (&members[reader], &members[writer]);
        links.extend(one.reads_from(other).map(|(read, written)| {
            format!("{} reads {}, where {} writes {}", one.name(), one.show(read), other.name(), one.show(written))
        }));
        if writer == start {
            break;
        }
    }
    Err(format!("a cycle: {}; write to a folder that is not read before", links.join(", and ")))
}

impl Member {
    fn new(topology: Topology) -> Result<Member> {
        let plan = topology.plan()?;
        let outline = Outline::of_plan(&plan);
        let entries = outline.input.paths.iter().flat_map(|entry| Area::of_entry(entry));
        let reads = entries.chain(outline.tables().map(|glob| Area::new(glob))).collect();
        let writes = outline.writes().map(|glob| Area::new(glob)).collect();
        Ok(Member { topology, needs: Vec::new(), plan, outline, reads, writes })
    }

    pub fn name(&self) -> &str {
        self.topology.name()
    }

    fn show(&self, area: &Area) -> String {
        self.topology.variables().conceal(&area.glob)
    }

    fn reads_from<'a>(&'a self, other: &'a Member) -> Option<(&'a Area, &'a Area)> {
        meeting(&self.reads, &other.writes)
    }

    /// Whether each file depends on one source alone.
    fn is_per_source(&self) -> bool {
        self.plan.graph.stages.iter().all(|stage| match stage.work {
            Work::Filter(ref filter) => filter.nature() == Nature::Stateless && !stage.wishes.single,
            Work::Output { .. } => stage.wishes.per_source,
        })
    }

    /// Names its ledger. An edit keeps the name, so that stale files are found. Variables that send
    /// the outputs elsewhere change it, so that building one day, or for one bucket, leaves the others alone.
    fn key(&self, state_dir: &Path) -> String {
        let mut values = self.topology.output_variables();
        // A value may be a whole template or be tidied on its way into a path, so any word of it counts.
        let in_a_path = |word: &str| !word.is_empty() && self.outline.writes().any(|glob| glob.contains(word));
        values.retain(|value| is_remote(value) || value.split(|c: char| !c.is_alphanumeric()).any(in_a_path));
        let (here, state) = (area::resolve("."), area::resolve(state_dir));
        let place = (state.parent() != Some(&here)).then_some(&here);
        digest(&format!("{:?}", (place, locate(&area::resolve(self.name()).to_string_lossy()), values)))
    }
}
