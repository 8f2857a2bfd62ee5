//! What a topology reads, does and writes, without its configs, which may hold keys.

use serde::{Deserialize, Serialize};

use crate::Topology;
use crate::engine::{Plan, Stage, Work};
use crate::metrics::Stats;
use crate::state::{absolute, locate};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Outline {
    pub input: Step,
    /// Filters and outputs. Each comes after the one that feeds it.
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Step {
    /// As in `filter 2 (NotNull)`.
    pub label: String,
    pub name: String,
    /// The label of the filter that feeds it, unless the input or the rejects do.
    pub after: Option<String>,
    /// The tag of that filter whose records it takes.
    pub tag: Option<String>,
    pub is_output: bool,
    pub of_rejects: bool,
    /// What it reads or writes, as globs. An uploaded file is shown where it ends up.
    pub paths: Vec<String>,
    /// The name of the upload that takes its files.
    pub upload: Option<String>,
}

impl Outline {
    pub fn of_plan(plan: &Plan) -> Outline {
        let stages = &plan.graph.stages;
        let step = |(index, stage): (usize, &Stage)| {
            let tag = stages.iter().find_map(|feeder| {
                let tag = feeder.next.iter().find(|edge| edge.to == index)?.tag?;
                Some(feeder.wishes.tags[tag].clone())
            });
            let sends = matches!(stage.work, Work::Output { upload: true, .. }) && !stage.wishes.paths.is_empty();
            let upload = plan.upload.as_ref().filter(|_| sends);
            let destination = |glob: &String| {
                let upload = &upload?.component;
                let staged = upload.staged(&absolute(glob.as_ref()).ok()?).ok()?;
                upload.destination(&staged).ok()?.map(|location| locate(&location))
            };
            Step {
                label: stage.label.clone(),
                name: stage.name.into(),
                after: stage.wishes.after.clone(),
                tag,
                is_output: matches!(stage.work, Work::Output { .. }),
                of_rejects: stage.of_rejects,
                paths: stage.wishes.paths.iter().map(|glob| destination(glob).unwrap_or(glob.clone())).collect(),
                upload: upload.map(|upload| upload.name.into()),
            }
        };
        let (label, name, paths) = (plan.input.label.clone(), plan.input.name.into(), plan.input.wishes.paths.clone());
        Outline {
            input: Step { label, name, paths, ..Step::default() },
            steps: stages.iter().enumerate().filter(|(_, stage)| !stage.deliberate).map(step).collect(),
        }
    }

    /// As much as a run's figures tell.
    pub fn of_stats(stats: &Stats) -> Outline {
        let steps = stats.stages.iter().map(|stage| Step {
            label: stage.label.clone(),
            name: stage.name.clone(),
            after: stage.after.clone(),
            is_output: stage.is_output,
            of_rejects: stage.of_rejects,
            ..Step::default()
        });
        Outline { input: Step { name: "Input".into(), ..Step::default() }, steps: steps.collect() }
    }

    /// The globs that the outputs write.
    pub fn writes(&self) -> impl Iterator<Item = &String> {
        self.steps.iter().filter(|step| step.is_output).flat_map(|step| &step.paths)
    }

    /// The globs that filters read.
    pub fn tables(&self) -> impl Iterator<Item = &String> {
        self.steps.iter().filter(|step| !step.is_output).flat_map(|step| &step.paths)
    }
}

impl Topology {
    /// Its outline for people to see: paths show the names of variables, and not their values.
    pub(crate) fn outline(&self) -> Outline {
        let made = || self.plan().map(|plan| Outline::of_plan(&plan)).unwrap_or_default();
        let mut outline = self.checked.as_ref().map_or_else(made, Outline::of_plan);
        for step in outline.steps.iter_mut().chain([&mut outline.input]) {
            // An input declares a bare name twice, as a file and as a folder.
            step.paths.dedup_by(|folder, file| folder.strip_suffix("/**") == Some(file));
            step.paths.iter_mut().for_each(|path| *path = self.variables().conceal(path));
        }
        outline
    }
}
