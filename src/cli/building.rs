//! `build` and `plan`.

use std::fmt::Write;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use indicatif::HumanCount;
use tracing::{error, info};

use super::arguments::{Arguments, Scope};
use super::running::{Signals, tell};
use super::stats::Display;
use super::{FAILED, complain, say};
use crate::project::{Build, Member, Outcome, Planned, Project, Watch};
use crate::report::{count, duration, printable};
use crate::{Registry, Result, RunOptions, Status};

/// How many sources `plan` names for one topology.
const NAMED: usize = 20;

pub(super) fn load(registry: &Registry, arguments: &Arguments, paths: &[PathBuf]) -> Result<Project> {
    ensure!(arguments.partition.is_none(), "--partition is for a single run; run each topology by itself");
    Project::load(&arguments.loader(registry)?, paths)
}

/// With `settle`, it goes on until it is stopped, and looks for changes that often.
pub(super) fn build(registry: &Registry, arguments: &Arguments, scope: &Scope, settle: Option<Duration>) -> Result<u8> {
    let mut project = load(registry, arguments, &scope.topologies.paths)?;
    let records_on_stdout = project.members.iter().any(|member| member.topology.uses_stdout());
    let print = if records_on_stdout { complain } else { say };
    let display = Arc::new(Display::new(std::io::stderr().is_terminal(), records_on_stdout).without_lines());
    arguments.start_log(display.bar());
    let mut options = RunOptions::in_folder(&arguments.state_dir);
    let signals = Signals::handle(options.control.clone(), None)?;
    let ticking = display.clone();
    options.on_stats = Some(Arc::new(move |stats| ticking.tick(stats)));

    let (mut watch, mut first, mut mistakes) = (settle.map(Watch::new), true, String::new());
    loop {
        let (force, prune, mut status) = (scope.force && first, scope.prune, Status::Done);
        let build = Build { project: &project, options: &options, force, prune, stopped: &signals.stopped };
        let built = build.run(watch.as_mut(), |member, outcome| {
            display.clear();
            if let Outcome::Ran { summary, .. } = outcome {
                tell(summary);
                if status != Status::Failed && summary.status != Status::Done {
                    status = summary.status;
                }
            }
            line(member, outcome, first).inspect(|line| print(line));
        });
        if let Err(failure) = built {
            error!("{failure:#}");
            return Ok(FAILED);
        }
        let Some(settle) = settle else {
            return Ok(signals.stopped.get().map_or(status, |&signal| Status::Interrupted(signal)).code());
        };
        if std::mem::take(&mut first) {
            info!("watching for changes");
        }
        if !signals.sleep(settle) {
            return Ok(0);
        }
        match load(registry, arguments, &scope.topologies.paths) {
            Ok(edited) => (project, mistakes) = (edited, String::new()),
            Err(found) if format!("{found:#}") != mistakes => {
                mistakes = format!("{found:#}");
                error!("the topologies stay as they were:\n{mistakes}");
            }
            Err(_) => {}
        }
    }
}

/// After the `first` round of a watch, only news is worth a line.
fn line(member: &Member, outcome: &Outcome, first: bool) -> Option<String> {
    let words = match outcome {
        Outcome::Current { removed: 0 } if first => "up to date".into(),
        Outcome::Current { removed: removed @ 1.. } => format!("removed {}", count(*removed, "stale file")),
        Outcome::Endless if first => "left out, since its input never ends".into(),
        Outcome::Blocked(need) if first => format!("not built, since {need} was not"),
        Outcome::Ran { run, summary, sources, removed } => {
            let stats = &summary.stats;
            let (read, all) = (HumanCount(stats.sources), count(stats.sources.max(*sources as u64), "source"));
            let mut words = match summary.status {
                Status::Failed => "failed".into(),
                Status::Interrupted(_) => "interrupted".into(),
                _ => format!(
                    "read {read} of {all}, wrote {} to {}",
                    count(stats.written(), "record"),
                    count(stats.files, "file")
                ),
            };
            words.extend((stats.rejected() > 0).then(|| format!(", rejected {}", HumanCount(stats.rejected()))));
            words.extend((*removed > 0).then(|| format!(", removed {}", count(*removed, "stale file"))));
            format!("{words} (run {run}, {})", duration(stats.elapsed.as_secs_f64()))
        }
        _ => return None,
    };
    Some(printable(&format!("{}: {words}", member.name())))
}

pub(super) fn plan(registry: &Registry, arguments: &Arguments, scope: &Scope, json: bool) -> Result<u8> {
    let project = load(registry, arguments, &scope.topologies.paths)?;
    let (options, stopped) = (RunOptions::in_folder(&arguments.state_dir), Default::default());
    let plans =
        Build { project: &project, options: &options, force: scope.force, prune: scope.prune, stopped: &stopped }
            .plan();
    say(&if json { serde_json::to_string_pretty(&plans)? } else { plans.iter().map(describe).collect() });
    Ok(if plans.iter().any(|plan| plan.error.is_some()) { FAILED } else { 0 })
}

fn describe(plan: &Planned) -> String {
    let (sources, after) = (count(plan.sources, "source"), plan.after.join(" and "));
    let words = match (&plan.error, &plan.cause) {
        _ if plan.endless => "left out, since its input never ends".into(),
        (Some(error), _) => format!("would fail: {error}"),
        (_, Some(cause)) if after.is_empty() => {
            format!("would read {} of {sources}: {cause}", HumanCount(plan.reads as u64))
        }
        (_, Some(cause)) => format!("would read all its sources, after {after}: {cause}"),
        _ if plan.runs && after.is_empty() => format!("would read {} of {sources}", HumanCount(plan.reads as u64)),
        _ if plan.runs => {
            format!("would read {} of {sources}, and what changes with {after}", HumanCount(plan.reads as u64))
        }
        _ if !after.is_empty() => format!("would run if its sources change with {after}"),
        _ if plan.changes.iter().any(|change| !change.removes.is_empty()) => "would only remove files".into(),
        _ => "up to date".into(),
    };
    let mut text = printable(&format!("{}: {words}", plan.topology)) + "\n";
    for entry in plan.unmatched.iter().filter(|_| after.is_empty()) {
        let _ = writeln!(text, "  nothing matches {}", printable(entry));
    }
    for change in plan.changes.iter().take(NAMED) {
        let removes = match &change.removes[..] {
            [] => String::new(),
            [one] => format!("; would remove {one}"),
            [first, more @ ..] => format!("; would remove {first} and {} more", more.len()),
        };
        let _ = writeln!(text, "  {}", printable(&format!("{}: {}{removes}", change.source, change.reason)));
    }
    if plan.changes.len() > NAMED {
        let _ = writeln!(text, "  and {} more, which --json lists", HumanCount((plan.changes.len() - NAMED) as u64));
    }
    text
}
