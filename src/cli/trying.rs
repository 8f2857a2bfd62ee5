//! `test` and `preview`.

use std::path::{Path, PathBuf};

use indicatif::HumanCount;

use super::{FAILED, WRONG_USE, complain, say, table};
use crate::metrics::StageStats;
use crate::project::trial::{self, Preview, Rows};
use crate::report::{count, printable, shorten};
use crate::topology::{Draft, Tap};
use crate::{Loader, Result, project};

/// How much of a value a preview shows.
const WIDEST: usize = 60;

pub(super) fn test(loader: &Loader, paths: &[PathBuf]) -> Result<u8> {
    let (mut passed, mut failed, mut wrong) = (0, 0, false);
    let mut test = |draft: Draft| -> Result<()> {
        for ((line, case), number) in draft.tests()?.iter().zip(1..) {
            let name = case.name.clone().unwrap_or(format!("test {number}"));
            let place = printable(&format!("{}:{line}: {name}", draft.name));
            if let Some(failure) = trial::test(&draft, case)? {
                let lines: String = failure.split('\n').map(|line| format!("\n        {}", printable(line))).collect();
                say(&format!("FAILED  {place}{lines}"));
                failed += 1;
            } else {
                say(&format!("ok      {place}"));
                passed += 1;
            }
        }
        Ok(())
    };
    for draft in project::drafts(loader, paths)? {
        if let Err(mistakes) = draft.and_then(&mut test) {
            complain(&format!("{mistakes:#}"));
            wrong = true;
        }
    }
    anyhow::ensure!(wrong || passed + failed > 0, "there are no tests; add a [[test]] with input and expect");
    say(&format!("{passed} passed, {failed} failed"));
    Ok(if wrong { WRONG_USE } else { u8::from(failed > 0) })
}

pub(super) fn preview(loader: &Loader, path: &Path, file: Option<&Path>, size: usize, shown: usize) -> Result<u8> {
    let Preview { input, count: sampled, reading, tried } =
        match trial::preview(loader.draft(path)?, file, size, shown)? {
            Ok(preview) => preview,
            Err(failure) => {
                complain(&format!("{failure:#}"));
                return Ok(FAILED);
            }
        };
    let first = if sampled == size { "the first " } else { "" };
    let mut heading = format!("input: {first}{}", count(sampled, "record"));
    heading.extend(
        reading.reasons.iter().map(|(reason, number)| format!("; {} unparsable: {reason}", HumanCount(*number))),
    );
    let mut parts = vec![part(&heading, Some(&input))];
    let mut outputs = 0..;
    for stage in &tried.stats.stages {
        let place = stage.label.rsplit_once(" (").map_or("", |(place, _)| place);
        if !stage.is_output {
            parts.push(part(&heading_of(stage), tried.rows(&Tap::Filter(place.into()))));
        } else if outputs.next().is_some_and(|index| tried.rows(&Tap::Output(index)).is_some()) {
            parts.push(format!("{place}: would get {}", count(stage.received, "record")));
        }
    }
    let rejects = tried.rejects();
    let rejected = tried.stats.rejected() + tried.stats.invalid.values().sum::<u64>();
    parts.extend(
        (!rejects.rows.is_empty()).then(|| part(&format!("rejects: {}", count(rejected, "record")), Some(&rejects))),
    );
    say(&parts.join("\n\n"));
    Ok(0)
}

fn heading_of(stage: &StageStats) -> String {
    let lost = [(stage.dropped, "dropped"), (stage.rejected, "rejected")].into_iter().filter(|(number, _)| *number > 0);
    let lost: String = lost.map(|(number, word)| format!(", {} {word}", HumanCount(number))).collect();
    format!("{}: {}{lost}", stage.label, count(stage.passed, "record"))
}

fn part(heading: &str, rows: Option<&Rows>) -> String {
    let Some(Rows { titles, rows }) = rows.filter(|rows| !rows.rows.is_empty()) else { return printable(heading) };
    let rows = rows.iter().map(|row| row.iter().map(|value| shorten(value, WIDEST)).collect());
    format!("{}\n{}", printable(heading), table::framed(titles, rows))
}
