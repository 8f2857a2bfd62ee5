//! `history`, `inspect` and `report`.

use std::fmt::Write;
use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context, bail};
use indicatif::HumanCount;

use super::arguments::Arguments;
use super::{say, table};
use crate::Result;
use crate::project::history::{History, Run};
use crate::project::lineage::{self, Origin};
use crate::report::{self, count, duration, printable, time};

/// How many sources or files are named in one list.
const NAMED: usize = 20;

/// It logs the runs that it cannot read.
fn open(arguments: &Arguments) -> History {
    arguments.start_log(None);
    History::new(&arguments.state_dir)
}

fn numbers<const N: usize>(counts: [u64; N]) -> impl Iterator<Item = String> {
    counts.into_iter().map(|number| HumanCount(number).to_string())
}

pub(super) fn history(arguments: &Arguments, topology: Option<&str>, most: usize, json: bool) -> Result<()> {
    let (history, state_dir) = (open(arguments), &arguments.state_dir);
    let chosen = history.runs()?.filter(|run| topology.is_none_or(|part| run.topology.contains(part)));
    let runs: Vec<Run> = chosen.take(most).collect();
    let row = |Run { id, started, topology, status, seconds, stats, .. }: &Run| {
        let counts = [stats.sources, stats.read, stats.written(), stats.dropped(), stats.rejected(), stats.files];
        [id.to_string(), time(*started), topology.clone(), status.word(), duration(*seconds)]
            .into_iter()
            .chain(numbers(counts))
            .collect()
    };
    let titles =
        ["RUN", "STARTED", "TOPOLOGY", "STATUS", "TOOK", "SOURCES", "READ", "WRITTEN", "DROPPED", "REJECTED", "FILES"];
    say(&match () {
        () if json => serde_json::to_string_pretty(&runs)?,
        () if runs.is_empty() => format!("no runs in {}", state_dir.display()),
        () => table::plain(&titles, 4, runs.iter().rev().map(row)),
    });
    Ok(())
}

pub(super) fn inspect(arguments: &Arguments, target: &str, json: bool) -> Result<()> {
    let (history, state_dir) = (open(arguments), &arguments.state_dir);
    let run = match target.parse() {
        Ok(id) => {
            history.run(id)?.with_context(|| format!("there is no run {id}; `history` lists those that are kept"))?
        }
        _ if target == "last" => {
            history.runs()?.next().with_context(|| format!("no runs in {}", state_dir.display()))?
        }
        _ => {
            let origin = lineage::trace(state_dir, target)?;
            if origin.made.is_none() {
                bail!(
                    "no run in {} is known to have made {target}; give an output's path or URL, or a run's number",
                    state_dir.display()
                );
            }
            say(&if json { serde_json::to_string_pretty(&origin)? } else { ancestry(&origin).join("\n") });
            return Ok(());
        }
    };
    say(&if json { serde_json::to_string_pretty(&run)? } else { details(&run) });
    Ok(())
}

fn ancestry(origin: &Origin) -> Vec<String> {
    let Some(made) = &origin.made else { return vec![printable(&origin.location)] };
    let head = format!("{}, made by {} in run {} at {}", origin.location, made.topology, made.run, time(made.time));
    let more = made.sources.len().saturating_sub(NAMED) as u64 + made.unnamed_sources;
    let mut branches: Vec<_> = made.sources.iter().take(NAMED).map(ancestry).collect();
    branches.extend((more > 0).then(|| vec![format!("and {}", count(more, "more source"))]));
    branches.extend(made.tables.iter().map(|table| vec![format!("{}, read by a filter", printable(table))]));
    let mut lines = vec![printable(&head)];
    for (branch, left) in branches.iter().zip((0..branches.len()).rev()) {
        let (first, further) = if left == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        lines.extend(
            branch.iter().enumerate().map(|(row, line)| format!("{}{line}", if row == 0 { first } else { further })),
        );
    }
    lines
}

fn details(run: &Run) -> String {
    let stats = &run.stats;
    let mut text = printable(&format!("run {} of {}: {}", run.id, run.topology, run.status.word()));
    let _ = writeln!(text, "\nstarted {} by {}, took {}", time(run.started), run.command, duration(run.seconds));
    text.extend(run.cause.iter().map(|cause| format!("every source was read: {}\n", printable(cause))));
    text.extend(run.message.iter().map(|message| printable(message) + "\n"));
    text.extend((run.removed > 0).then(|| format!("removed {}\n", count(run.removed, "stale file"))));

    let refused = stats.unparsable + stats.invalid.values().sum::<u64>();
    let input = (&run.outline.input.label, [stats.read, 0, stats.read.saturating_sub(refused), 0, 0, refused]);
    let stages = (stats.stages.iter())
        .map(|own| (&own.label, [own.received, own.made, own.passed, own.dropped, own.absorbed, own.rejected]));
    let rows = [input]
        .into_iter()
        .chain(stages)
        .map(|(label, counts)| [label.clone()].into_iter().chain(numbers(counts)).collect());
    let titles = ["STAGE", "RECEIVED", "MADE", "PASSED", "DROPPED", "ABSORBED", "REJECTED"];
    let _ = writeln!(text, "\n{}", table::plain(&titles, 1, rows));
    if !stats.reasons.is_empty() {
        let rows = stats.reasons.iter().map(|(reason, count)| vec![reason.clone(), HumanCount(*count).to_string()]);
        let _ = writeln!(text, "\n{}", table::plain(&["REASON", "REJECTS"], 1, rows));
    }
    let files: Vec<String> = run.files.iter().map(|file| file.location.clone()).collect();
    for (noun, names, all) in [("source", &run.sources, stats.sources), ("file", &files, stats.files)] {
        if !names.is_empty() {
            let all = all.max(names.len() as u64);
            let _ = writeln!(text, "\n{}:", count(all, noun));
            text.extend(names.iter().take(NAMED).map(|name| format!("  {}\n", printable(name))));
            text.extend((all > NAMED as u64).then(|| format!("  and {} more\n", HumanCount(all - NAMED as u64))));
        }
    }
    text
}

pub(super) fn report(arguments: &Arguments, output: Option<&Path>) -> Result<()> {
    let page = report::page(&open(arguments).runs()?.collect::<Vec<_>>());
    match output.or(std::io::stdout().is_terminal().then_some("report.html".as_ref())) {
        Some(path) if path != "-" => {
            std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))?;
            say(&format!("wrote {}", path.display()));
        }
        _ => say(&page),
    }
    Ok(())
}
