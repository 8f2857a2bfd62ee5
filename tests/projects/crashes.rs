//! Whatever happens between builds and during them, the next one leaves what runs from scratch would.

use std::collections::BTreeMap;

use rustix::process::Signal;

use super::{Project, TOTALS, above, project, topology};
use crate::program::{Folder, Running, eventually, gzip};

const OUTPUTS: [&str; 3] = ["clean", "store", "out"];

/// Three stages: by source, by source through an upload, and over all sources.
fn write_topologies(folder: &Folder, threshold: u32) {
    let often = "[general]\ncheckpoint_interval = '1ms'\n";
    let upload = "[upload]\nname = 'Local'\nconfig = { Directory = 'store', SourceBasePath = 'tmp' }\n";
    folder.put("1.toml", topology("in/*", "clean/{{.who}}/{{.Source}}.csv", &(above(threshold) + often)));
    folder.put("2.toml", topology("clean/", "tmp/{{.Source}}.csv.gz", &(above(3) + upload)));
    folder.put("3.toml", topology("store/**/*.gz", "out/{{.who}}.csv", &(TOTALS.to_owned() + often)));
}

/// Plain runs, which know nothing of a ledger.
fn from_scratch(folder: &Folder, threshold: u32) -> [BTreeMap<String, String>; 3] {
    let fresh = Folder::new();
    write_topologies(&fresh, threshold);
    for name in folder.published("in") {
        fresh.put(&name, std::fs::read(folder.path(&name)).unwrap());
    }
    for (name, input) in [("1.toml", "in"), ("2.toml", "clean"), ("3.toml", "store")] {
        if !fresh.published(input).is_empty() {
            fresh.call(&[name]).status(0);
        }
    }
    OUTPUTS.map(|output| fresh.files(output))
}

/// Returns whether it was killed before it ended.
fn build_until(folder: &Folder, step: u32, flags: &[&str]) -> bool {
    let ended =
        Running::spawn(folder.command(&["build"]).args(flags).env("PROCESSOR_CRASH_AT", step.to_string())).wait();
    ended.code.is_none()
}

#[track_caller]
fn assert_right(folder: &Folder, expected: &[BTreeMap<String, String>; 3], story: &str) {
    let built = folder.build(&["--prune"]);
    assert_eq!(built.code, Some(0), "{story}\n{built:?}");
    assert_eq!(&OUTPUTS.map(|output| folder.files(output)), expected, "{story}\n{built:?}");
}

fn change(folder: &Folder, random: &mut fastrand::Rng, threshold: &mut u32) -> String {
    let stem = format!("in/{}.csv", random.u32(..5));
    let clear = || {
        folder.published("in").iter().filter(|name| name.starts_with(&stem)).for_each(|name| _ = folder.remove(name))
    };
    match random.u32(..12) {
        0..6 => {
            let swapped = random.u32(..6) == 0;
            let row = |who: &str, amount: &str| {
                if swapped { format!("{amount},{who}\n") } else { format!("{who},{amount}\n") }
            };
            let mut text = row("who", "amount");
            for _ in 0..random.u32(..4) {
                text += &row(random.choice(["ann", "bob", "cyd"]).unwrap(), &random.u32(..10).to_string());
            }
            clear();
            _ = if random.u32(..4) == 0 {
                folder.put(&format!("{stem}.gz"), gzip(&text))
            } else {
                folder.put(&stem, &text)
            };
            format!("write {stem} {text:?}")
        }
        6..8 => {
            clear();
            format!("delete {stem}")
        }
        8 => {
            *threshold = random.u32(..3) * 3;
            write_topologies(folder, *threshold);
            format!("threshold {threshold}")
        }
        9 => {
            folder.put("in/cut.csv.gz", &gzip("who,amount\nann,1\n")[..20]).build(&[]).status(1);
            folder.remove("in/cut.csv.gz");
            "a failed build".into()
        }
        _ => {
            let lost = random.choice(OUTPUTS.map(|output| folder.published(output)).concat());
            lost.iter().for_each(|name| _ = folder.remove(name));
            format!("lose {lost:?}")
        }
    }
}

/// `PROCESSOR_TEST_SEEDS` asks for more.
#[test]
fn after_random_changes_and_kills_a_build_equals_runs_from_scratch() {
    let seeds = std::env::var("PROCESSOR_TEST_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    let mut kills = 0;
    for seed in 0..seeds {
        let (folder, mut random, mut threshold) = (Folder::new(), fastrand::Rng::with_seed(seed), 0);
        let mut story = format!("seed {seed}");
        write_topologies(&folder, threshold);
        for _ in 0..8 {
            for _ in 0..random.u32(1..4) {
                for _ in 0..random.u32(1..4) {
                    story += &format!("\n{}", change(&folder, &mut random, &mut threshold));
                }
                let (step, flags) = (random.u32(1..45), random.choice([&[][..], &["--prune"], &["--force"]]).unwrap());
                let killed = build_until(&folder, step, flags);
                story += &format!("\nbuild {flags:?} until step {step}, killed: {killed}");
                kills += u32::from(killed);
            }
            assert_right(&folder, &from_scratch(&folder, threshold), &story);
            story += "\nchecked";
        }
        assert_eq!(folder.build(&[]).status(0).stdout.matches("up to date").count(), 3, "{story}");
    }
    assert!(kills > 5 || !cfg!(debug_assertions), "{kills}");
}

#[cfg(debug_assertions)]
#[test]
fn a_change_that_is_undone_after_a_kill_at_any_step_leaves_no_trace() {
    let folder = project();
    folder.remove("a-totals.toml").source("in/a.csv", "ann,1 bo,2").source("in/b.csv", "cy,3").build(&[]).status(0);
    let before = folder.files("clean");
    for step in 1.. {
        let killed = build_until(folder.source("in/a.csv", "ann,5 di,6"), step, &[]);
        for (name, text) in folder.files("clean") {
            assert!(
                before.get(&name) == Some(&text) || text.ends_with(",5\n") || text.ends_with(",6\n"),
                "{name}: {text}"
            );
        }
        folder.source("in/a.csv", "ann,1 bo,2").build(&[]).status(0);
        assert_eq!(folder.files("clean"), before, "step {step}");
        assert_eq!(std::fs::read_dir(folder.path("clean")).unwrap().count(), 3, "step {step}");
        if !killed {
            return assert!(step > 8, "{step}");
        }
    }
}

#[test]
fn an_interrupted_build_resumes() {
    let folder = Folder::new();
    // The program holds the run up until the signal has been sent.
    let wait = "[[filter]]\nname = 'Exec'\nconfig.Fields = ['who', 'amount']\n\
                config.Command = ['sh', '-c', 'touch begun; until test -e go; do sleep 0.05; done; exec cat']\n";
    folder.put("t.toml", topology("in/*", "out/totals.csv", &format!("{wait}{TOTALS}")));
    for number in 0..40 {
        folder.source(&format!("in/{number}.csv"), &vec![format!("{},1", "a".repeat(999)); 100].join(" "));
    }
    let build = Running::spawn(&mut folder.command(&["build"]));
    eventually("the run has begun", || folder.path("begun").exists());
    build.signal(Signal::TERM);
    eventually("it is stopping", || build.stderr().contains("stopping"));
    folder.put("go", "");
    build.wait().status(143);
    folder.build(&[]).status(0).says("resuming");
    assert!(folder.totals().ends_with("a,4000"));
    folder.build(&[]).status(0).says("up to date");
}
