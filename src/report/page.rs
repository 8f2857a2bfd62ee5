//! The report: one HTML page with no script, which fetches nothing.

use std::fmt::{Display, Write};

use indicatif::{HumanBytes, HumanCount};

use super::diagram::{Node, stages};
use super::svg::{Text, svg};
use super::{count, duration, time};
use crate::metrics::Stats;
use crate::project::history::{Run, State};
use crate::topology::Outline;

/// How many of a topology's runs the charts show, and how many the table does.
const CHARTED: usize = 60;
const LISTED: usize = 10;

/// A web page of a run in progress, which reloads itself. It shows counts alone: no record, path or
/// reject reason, since a component's own reasons could quote a record.
pub fn live_page(stats: &Stats) -> String {
    let mut body = format!("<section><div class=\"heading\"><h2>This run</h2>{}</div>", badge(State::Running));
    let seconds = stats.elapsed.as_secs_f64();
    let mut figures = totals(stats);
    figures
        .push(("records a second, on average", HumanCount((stats.read as f64 / seconds.max(1.0)) as u64).to_string()));
    figures.push(("since the last checkpoint", duration(stats.checkpoint_age.as_secs_f64())));
    figures.extend((stats.uploads > 0).then(|| ("files to upload", HumanCount(stats.upload_backlog).to_string())));
    body += &tiles(&figures);
    body += &svg(&stages(&Outline::of_stats(stats), Some(stats)), "The stages, with their counts");
    let by_stage = stats.stages.iter().map(|stage| (stage.label.as_str(), stage.rejected));
    body += &ranking("Rejects by stage", by_stage.chain([("input", stats.unparsable)]));
    body += "</section>";
    document(
        "Live",
        &format!("Running for {}", duration(seconds)),
        "<meta http-equiv=\"refresh\" content=\"2\">",
        &body,
    )
}

/// `runs` is the history, the latest first.
pub(crate) fn page(runs: &[Run]) -> String {
    let mut latest: Vec<&Run> = Vec::new();
    for run in runs {
        if !latest.iter().any(|known| known.topology == run.topology) {
            latest.push(run);
        }
    }
    let latest = in_order(latest);
    let mut body = String::new();
    if latest.len() > 1 {
        let _ = write!(body, "<section><h2>Topologies</h2>{}</section>", svg(&overview(&latest), "The topologies"));
    }
    for run in &latest {
        body += &topology(&runs.iter().filter(|other| other.topology == run.topology).collect::<Vec<_>>());
    }
    if runs.is_empty() {
        body += "<section><p>There are no runs yet.</p></section>";
    }
    let now = jiff::ZonedDateTime::now().strftime("%F %T %Z");
    document("Report", &format!("{}, as of {now}", count(runs.len(), "run")), "", &body)
}

/// By name, and each after those that it reads from.
fn in_order(mut waiting: Vec<&Run>) -> Vec<&Run> {
    waiting.sort_by_key(|run| &run.topology);
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let free = |run: &&Run| !waiting.iter().any(|other| run.needs.contains(&other.topology));
        ordered.push(waiting.remove(waiting.iter().position(free).unwrap_or(0)));
    }
    ordered
}

fn overview(latest: &[&Run]) -> Vec<Node> {
    let node = |(index, run): (usize, &&Run)| {
        let mut node = Node::new(&run.status.word(), run.topology.rsplit('/').next().unwrap_or_default());
        node.details.push(time(run.started));
        node.counts.push((format!("{} written", count(run.stats.written(), "record")), false));
        let feeders = latest[..index].iter().enumerate().filter(|(_, other)| run.needs.contains(&other.topology));
        node.feeders = feeders.map(|(feeder, _)| (feeder, String::new())).collect();
        node
    };
    latest.iter().enumerate().map(node).collect()
}

/// One topology's runs, the latest first.
fn topology(runs: &[&Run]) -> String {
    let last = runs[0];
    let mut text = format!(
        "<section><div class=\"heading\"><h2>{}</h2>{}<span class=\"muted\">run {}, {}, took {}</span></div>",
        Text(&last.topology),
        badge(last.status),
        last.id,
        time(last.started),
        duration(last.seconds)
    );
    if let Some(message) = &last.message {
        let _ = write!(text, "<p class=\"message {}\">{}</p>", last.status.word(), Text(message));
    }
    text += &tiles(&totals(&last.stats));
    text += &svg(&stages(&last.outline, Some(&last.stats)), "The stages, with the counts of the last run");
    let charted = &runs[..runs.len().min(CHARTED)];
    if charted.len() > 1 {
        let read =
            chart("Records read", charted, |run| run.stats.read as f64, |read| HumanCount(read as u64).to_string());
        let _ = write!(
            text,
            "<div class=\"charts\">{read}{}</div>",
            chart("Time taken", charted, |run| run.seconds, duration)
        );
    }
    let mut reasons = std::collections::BTreeMap::<&str, u64>::new();
    for (reason, count) in charted.iter().flat_map(|run| &run.stats.reasons) {
        *reasons.entry(reason).or_default() += count;
    }
    let span = if charted.len() == 1 { "the last run".into() } else { format!("the last {} runs", charted.len()) };
    text += &ranking(&format!("Reject reasons in {span}"), reasons.into_iter());

    text += "<h3>Latest runs</h3><div class=\"table\"><table><tr><th>Run<th>Started<th>Status<th class=\"n\">Took";
    text.extend(
        ["Sources", "Read", "Written", "Dropped", "Rejected", "Files"].map(|title| format!("<th class=\"n\">{title}")),
    );
    for Run { id, started, status, seconds, stats, .. } in runs.iter().take(LISTED) {
        let _ = write!(
            text,
            "<tr><td>{id}<td>{}<td>{}<td class=\"n\">{}",
            time(*started),
            badge(*status),
            duration(*seconds)
        );
        let counts = [stats.sources, stats.read, stats.written(), stats.dropped(), stats.rejected(), stats.files];
        text.extend(counts.map(|number| format!("<td class=\"n\">{}", HumanCount(number))));
    }
    text + "</table></div></section>"
}

fn totals(stats: &Stats) -> Vec<(&'static str, String)> {
    let counts = [
        ("read", stats.read),
        ("written", stats.written()),
        ("dropped", stats.dropped()),
        ("rejected", stats.rejected()),
        ("files", stats.files),
    ];
    let counts = counts.map(|(name, number)| (name, HumanCount(number).to_string()));
    counts.into_iter().chain([("of input", HumanBytes(stats.bytes_read).to_string())]).collect()
}

fn tiles(figures: &[(&str, String)]) -> String {
    let tiles: String = figures.iter().map(|(name, value)| format!("<div><b>{value}</b>{name}</div>")).collect();
    format!("<div class=\"tiles\">{tiles}</div>")
}

fn badge(status: State) -> String {
    format!("<span class=\"badge {0}\">{0}</span>", status.word())
}

/// A bar for each run, from the earliest.
fn chart(title: &str, runs: &[&Run], value: fn(&Run) -> f64, show: fn(f64) -> String) -> String {
    let most = runs.iter().map(|run| value(run)).fold(0.0, f64::max);
    let bar = |run: &&Run| {
        let (status, height) = (run.status.word(), 100.0 * value(run) / most.max(f64::MIN_POSITIVE));
        let title = format!("Run {}, {}: {}, {status}", run.id, time(run.started), show(value(run)));
        format!("<i class=\"{status}\" style=\"height:{height:.1}%\" title=\"{title}\"></i>")
    };
    format!(
        "<div><h3>{title} <span class=\"muted\">at most {}</span></h3><div class=\"bars\">{}</div>\
         <div class=\"axis muted\"><span>{}</span><span>{}</span></div></div>",
        show(most),
        runs.iter().rev().map(bar).collect::<String>(),
        time(runs[runs.len() - 1].started),
        time(runs[0].started)
    )
}

/// The most frequent first. Nothing if all are zero.
fn ranking<'a>(title: &str, counts: impl Iterator<Item = (&'a str, u64)>) -> String {
    const SHOWN: usize = 12;
    let mut counts: Vec<_> = counts.filter(|(_, count)| *count > 0).collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    if counts.len() > SHOWN {
        let rest = counts.drain(SHOWN - 1..).map(|(_, count)| count).sum();
        counts.push(("all others", rest));
    }
    let Some(most) = counts.iter().map(|(_, count)| *count as f64).reduce(f64::max) else { return String::new() };
    let row = |(name, count): &(&str, u64)| {
        let width = 100.0 * *count as f64 / most;
        format!(
            "<span>{}</span><b>{}</b><div><i style=\"width:{width:.1}%\"></i></div>",
            Text(name),
            HumanCount(*count)
        )
    };
    format!("<h3>{title}</h3><div class=\"ranking\">{}</div>", counts.iter().map(row).collect::<String>())
}

fn document(title: &str, subtitle: &dyn Display, head: &str, body: &str) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none';style-src 'unsafe-inline';img-src data:\">\
         <link rel=\"icon\" href=\"data:,\">{head}<title>processor: {title}</title><style>{}</style></head>\n\
         <body><header><h1>processor <span class=\"muted\">{title}</span></h1><span class=\"muted\">{}</span></header>\n\
         <main>{body}</main></body></html>\n",
        include_str!("page.css"),
        Text(subtitle)
    )
}
