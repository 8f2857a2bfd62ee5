//! The stats as people see them: Baker's lines on a pipe, and a progress bar on a terminal.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::IsTerminal;

use indicatif::{HumanBytes, HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::{complain, say};
use crate::metrics::{StageStats, Stats};

pub(super) struct Display {
    bar: Option<ProgressBar>,
    print: fn(&str),
    /// Whether the lines are printed every second, and not only at the end.
    lines: bool,
    /// Records written and read at the last line.
    last: Mutex<(u64, u64)>,
}

impl Display {
    /// `terminal` is whether stderr is one.
    pub fn new(terminal: bool, stdout_has_records: bool) -> Display {
        // Records that go to the screen would be torn by a bar.
        let crowded = stdout_has_records && std::io::stdout().is_terminal();
        Display {
            bar: (terminal && !crowded).then(ProgressBar::no_length),
            print: if stdout_has_records { complain } else { say },
            lines: !(if stdout_has_records { terminal } else { terminal && std::io::stdout().is_terminal() }),
            last: Mutex::default(),
        }
    }

    /// Shows the bar alone.
    pub fn without_lines(self) -> Display {
        Display { lines: false, ..self }
    }

    /// Takes the bar off the screen, until the next run ticks.
    pub fn clear(&self) {
        if let Some(bar) = &self.bar {
            bar.set_style(ProgressStyle::with_template("").expect("the template is valid"));
            bar.finish_and_clear();
            bar.reset();
        }
    }

    pub fn bar(&self) -> Option<ProgressBar> {
        self.bar.clone()
    }

    pub fn tick(&self, stats: &Stats) {
        if self.lines {
            (self.print)(&self.baker_lines(stats));
        }
        let Some(bar) = &self.bar else { return };
        let speed = HumanBytes((stats.bytes_read as f64 / stats.elapsed.as_secs_f64()) as u64);
        let mut message =
            format!("{} read, {} written, {speed}/s", HumanCount(stats.read), HumanCount(stats.written()));
        if stats.upload_backlog > 0 {
            let _ = write!(message, ", {} to upload", stats.upload_backlog);
        }
        let template = match stats.eta() {
            Some(eta) => {
                let _ = write!(message, ", ETA {:#}", HumanDuration(eta));
                bar.set_length(stats.source_bytes);
                "{wide_bar} {percent:>3}%  {msg}"
            }
            None => "{spinner} {elapsed}  {msg}",
        };
        bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
        bar.set_message(message);
        bar.set_position(stats.source_bytes_done);
    }

    pub fn end(&self, stats: &Stats) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
        (self.print)(&(self.baker_lines(stats) + &account(stats)));
    }

    fn baker_lines(&self, stats: &Stats) -> String {
        let (w, r, seconds) = (stats.written(), stats.read, stats.elapsed.as_secs());
        let (last_w, last_r) = std::mem::replace(&mut *self.last.lock(), (w, r));
        let speed = |total: u64| total.checked_div(seconds).unwrap_or(0);
        let mut text = format!(
            "Stats: 1s[w:{} r:{}] total[w:{w} r:{r} u:{}] speed[w:{} r:{}] errors[p:{} i:{} f:{} o:{} u:{}]\n",
            w.saturating_sub(last_w),
            r.saturating_sub(last_r),
            stats.uploads,
            speed(w),
            speed(r),
            stats.unparsable,
            stats.invalid.values().sum::<u64>(),
            stats.dropped(),
            stats.refused(),
            stats.upload_errors,
        );
        if stats.source_bytes > 0 {
            let eta = stats.eta().map(|eta| {
                format!("ETA:{:#} ", jiff::SignedDuration::from_secs(eta.as_secs() as i64)).replace(" ", "") + " "
            });
            let (done, all) = (stats.sources_done, stats.sources);
            let _ = writeln!(
                text,
                "--- Input stats: map[{}ProcessedFiles:{done} TotalFiles:{all}]",
                eta.unwrap_or_default()
            );
        }
        let by_filter = |count: fn(&StageStats) -> u64| {
            let mut counts = BTreeMap::new();
            for stage in stats.stages.iter().filter(|stage| !stage.is_output && count(stage) > 0) {
                *counts.entry(format!("*filter.{}", stage.name)).or_default() += count(stage);
            }
            counts
        };
        let maps = [
            ("Validation errors", stats.invalid.clone()),
            ("Filtered lines", by_filter(|stage| stage.dropped)),
            ("Rejected lines", by_filter(|stage| stage.rejected)),
            ("Cleared values", by_filter(|stage| stage.cleared)),
        ];
        for (title, counts) in maps.iter().filter(|(_, counts)| !counts.is_empty()) {
            let entries: Vec<String> = counts.iter().map(|(name, count)| format!("{name}:{count}")).collect();
            let _ = writeln!(text, "--- {title}: map[{}]", entries.join(" "));
        }
        text
    }
}

/// Where every record went. A record that goes to several outputs is copied for each but the first.
fn account(stats: &Stats) -> String {
    let sum = |count: fn(&StageStats) -> u64| stats.sum(|stage| if stage.of_rejects { 0 } else { count(stage) });
    let (made, absorbed, invalid) =
        (sum(|stage| stage.made), sum(|stage| stage.absorbed), stats.invalid.values().sum::<u64>());
    let rejected = stats.unparsable + sum(|stage| stage.rejected);
    let (came, went) = (stats.read + made, stats.written() + stats.dropped() + absorbed + invalid + rejected);
    let optional = |count: u64, word: &str| if count > 0 { format!(" + {count} {word}") } else { String::new() };
    format!(
        "--- Records: {} read{}{} = {} written + {} dropped{}{} + {rejected} rejected{}",
        stats.read,
        optional(made, "made"),
        optional(went.saturating_sub(came), "copied"),
        stats.written(),
        stats.dropped(),
        optional(absorbed, "absorbed"),
        optional(invalid, "invalid"),
        optional(came.saturating_sub(went), "taken by no output"),
    )
}
