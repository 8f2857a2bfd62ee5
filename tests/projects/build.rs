//! What `build` reads, makes and removes, and what `plan` says of it.

use std::fs::{self, File};
use std::time::SystemTime;

use super::{Project, TOTALS, above, project, topology};
use crate::program::{Folder, Running, gzip};

fn set_time(folder: &Folder, name: &str, time: SystemTime) {
    File::open(folder.path(name)).unwrap().set_modified(time).unwrap();
}

#[test]
fn only_new_and_changed_sources_are_read() {
    let folder = project();
    folder.source("in/mon.csv", "ann,1 bo,2 bo,-1").source("in/tue.csv", "ann,4");
    folder.build(&[]).status(0).says("z-clean.toml: read 2 of 2 sources, wrote 3 records to 3 files");
    set_time(&folder, "in/mon.csv", SystemTime::UNIX_EPOCH);
    assert_eq!(folder.build(&[]).status(0).stdout, "z-clean.toml: up to date\na-totals.toml: up to date\n");

    folder.source("in/wed.csv", "cy,8").source("in/mon.csv", "ann,7 bo,0 bo,-1");
    let plan = folder.call(&["plan"]).status(0).stdout;
    let expected = "z-clean.toml: would read 2 of 3 sources\n  in/mon.csv: changed\n  in/wed.csv: new\n\
                    a-totals.toml: would run if its sources change with z-clean.toml\n";
    assert_eq!(plan, expected);
    folder.build(&[]).status(0).says("read 2 of 3 sources, wrote 2 records to 2 files, removed 1 stale file");
    assert_eq!(folder.totals(), "ann,11 cy,8");
    assert!(!folder.path("clean/bo").exists());
    folder.build(&["--force"]).status(0).says("z-clean.toml: read 3 of 3 sources");
}

#[test]
fn a_change_that_leaves_a_stage_the_same_stops_there() {
    let folder = project();
    folder.source("in/a.csv", "ann,1 bo,-1").build(&[]).status(0);
    folder
        .source("in/a.csv", "ann,1 bo,-22")
        .build(&[])
        .status(0)
        .says("read 1 of 1")
        .says("a-totals.toml: up to date");
}

#[test]
fn an_edit_within_one_tick_of_the_file_clock_is_seen() {
    let folder = project();
    // Just ahead, so that the source is young at the first build even on a slow machine.
    for _ in 0..5 {
        let time = SystemTime::now() + std::time::Duration::from_millis(1900);
        set_time(folder.source("in/a.csv", "ann,1"), "in/a.csv", time);
        folder.build(&["z-clean.toml"]).status(0);
        if time.elapsed().is_ok_and(|age| age.as_secs() >= 2) {
            continue;
        }
        set_time(folder.source("in/a.csv", "ann,2"), "in/a.csv", time);
        folder.build(&[]).status(0);
        return assert_eq!(folder.totals(), "ann,2");
    }
}

#[test]
fn the_topology_a_variable_a_table_and_the_program_each_outdate_everything() {
    let folder = Folder::new();
    let lookup = "[[filter]]\nname = 'Lookup'\nconfig = { File = 'teams.csv', On = ['who'], Add = ['team'] }\n";
    let text = topology("in/*.csv", "out/{{.team}}/{{.Source}}.csv", &(above("${LEAST:-0}") + lookup));
    folder
        .put("t.toml", &text)
        .put("teams.csv", "who,team\nann,red\n")
        .source("in/a.csv", "ann,1")
        .source("in/b.csv", "ann,5");
    folder.build(&[]).status(0);
    folder.put("t.toml", format!("# A comment.\n{text}")).put("teams.csv", "who,team\nann,red\n");
    folder.build(&[]).status(0).says("up to date");

    folder.put("teams.csv", "who,team\nann,tan\n").call(&["plan"]).says("2 of 2 sources: teams.csv has changed");
    folder.build(&[]).status(0);
    assert_eq!(folder.published("out"), ["out/tan/a.csv", "out/tan/b.csv"]);
    folder.build(&["--set", "LEAST=2"]).status(0);
    assert_eq!(folder.published("out"), ["out/tan/b.csv"]);
    folder.put("t.toml", text.replace("{{.team}}/", "")).build(&[]).status(0);
    assert_eq!(folder.published("out"), ["out/a.csv", "out/b.csv"]);

    // The shell writes the copy, since a program that this process held open for writing could not start.
    let script = r#"cp "$0" other; ./other plan; cp "$0" longer; echo >> longer; ./longer plan"#;
    let plans = Running::spawn(folder.command_of("sh").args(["-c", script, env!("CARGO_BIN_EXE_processor")])).wait();
    assert_eq!(plans.stdout, "t.toml: up to date\nt.toml: would read 2 of 2 sources: the program has changed\n");
}

#[test]
fn variables_that_name_other_outputs_leave_the_earlier_ones_alone() {
    let folder = Folder::new();
    folder.put("t.toml", topology("in/${DAY}.csv", "out/${DAY}/totals.csv", TOTALS));
    folder.source("in/1.csv", "ann,1").source("in/2.csv", "bo,2");
    for day in ["DAY=1", "DAY=2"] {
        folder.build(&["--prune", "--set", day]).status(0);
    }
    assert_eq!(folder.published("out"), ["out/1/totals.csv", "out/2/totals.csv"]);
    folder.build(&["--set", "DAY=1"]).says("up to date");

    folder.put("t.toml", topology("in/1.csv", "${TO}", ""));
    for to in ["TO=here/{{.Source}}.csv", "TO=there/{{.Source}}.csv"] {
        folder.build(&["--set", to]).status(0);
    }
    assert_eq!(folder.text("here/1.csv"), folder.text("there/1.csv"));
}

#[test]
fn the_files_of_a_deleted_source_stay_until_pruned() {
    let folder = project();
    folder.source("in/a.csv", "ann,1").source("in/b.csv", "bo,2").build(&[]).status(0);
    folder.remove("in/b.csv").build(&["--force"]).status(0);
    assert_eq!(folder.totals(), "ann,1 bo,2");
    folder.call(&["plan", "--prune"]).says("in/b.csv: gone; would remove clean/bo/b.csv");
    folder.build(&["--prune"]).status(0);
    assert_eq!(folder.totals(), "ann,1");

    // As when a disk is not mounted.
    folder.remove("in").build(&[]).status(1).says("nothing matches in/*, where in/a.csv was before");
    assert_eq!(folder.totals(), "ann,1");
    folder.build(&["--prune"]).status(0);
    assert!(folder.published("clean").is_empty() && folder.published("out").is_empty());
    folder.build(&[]).status(0).says("z-clean.toml: nothing matches in/*");
}

#[test]
fn a_stale_file_takes_its_descendants_along_but_one_cleared_away_by_hand_does_not() {
    let folder = project();
    folder.put("a-totals.toml", topology("clean/", "out/{{.Source}}.csv", ""));
    folder.source("in/a.csv", "ann,1 bo,2").source("in/b.csv", "cy,3").build(&[]).status(0);
    folder.source("in/a.csv", "ann,1").remove("in/b.csv").remove("clean/cy").build(&[]).status(0);
    assert_eq!(folder.published("out"), ["out/ann/a.csv", "out/cy/b.csv"]);
}

#[test]
fn a_missing_or_altered_output_is_made_again() {
    let folder = project();
    folder.source("in/a.csv", "ann,1").source("in/b.csv", "bo,2").source("in/c.csv", "cy,3").build(&[]).status(0);
    let before = folder.files(".");
    folder.remove("clean/ann").put("clean/bo/b.csv", "who,amount\nbo,99\n").remove("out");
    folder.call(&["plan"]).says("in/a.csv: clean/ann/a.csv is missing or altered");
    folder.build(&[]).status(0).says("read 2 of 3 sources");
    assert_eq!(folder.files("."), before);
}

#[test]
fn only_files_that_it_made_are_removed() {
    let folder = project();
    folder.source("in/a.csv", "ann,1 bo,2").put("clean/ann/notes.txt", "mine").build(&[]).status(0);
    folder.source("clean/bo/a.csv", "by-hand,5").remove("in/a.csv");
    // A copy of the project, with its state, has files of its own.
    let copy = Folder::new();
    Running::spawn(folder.command_of("cp").arg("-r").arg(".").arg(copy.path(""))).wait().status(0);
    copy.build(&["--prune"]).status(0).says("clean/bo/a.csv is stale, but stays");
    assert_eq!(copy.published("clean"), ["clean/ann/notes.txt", "clean/bo/a.csv"]);
    assert_eq!(folder.published("clean").len(), 3);
}

#[test]
fn an_output_that_moves_to_another_topology_stays() {
    let folder = Folder::new();
    folder.put("b.toml", topology("in/*", "x/all.csv", "")).source("in/a.csv", "ann,1").build(&[]).status(0);
    folder.put("a.toml", topology("in/*", "x/all.csv", "")).put("b.toml", topology("in/*", "y/all.csv", ""));
    folder.build(&[]).status(0);
    assert_eq!(folder.text("x/all.csv"), folder.text("y/all.csv"));
}

#[test]
fn a_new_source_is_bound_to_the_first_header_as_from_scratch() {
    let folder = project();
    folder.source("in/b.csv", "ann,1").build(&[]).status(0);
    folder.put("in/c.csv", "amount,who\n2,bo\n").build(&[]).status(0).says("read 1 of 2");
    assert_eq!(folder.text("clean/bo/c.csv"), "who,amount\nbo,2\n");
    folder.put("in/a.csv", "amount,who\n3,cy\n").build(&[]).status(0).says("read 3 of 3");
    assert_eq!(folder.text("clean/ann/b.csv"), "amount,who\n1,ann\n");
    folder.put("in/d.csv", "amount,who,note\n3,cy,x\n").build(&[]).status(1).says("in/d.csv");
}

#[test]
fn a_new_source_cannot_replace_the_file_of_one_that_is_still_there() {
    let folder = project();
    folder.source("in/a.csv", "ann,1").build(&[]).status(0);
    folder.put("in/a.csv.gz", gzip("who,amount\nann,2\n")).build(&[]).status(1).says("would share the file");
    assert_eq!(folder.text("clean/ann/a.csv"), "who,amount\nann,1\n");
    folder.remove("in/a.csv").build(&[]).status(0);
    folder.build(&["--prune"]).status(0);
    assert_eq!(folder.totals(), "ann,2");
}

#[test]
fn a_failure_stops_only_what_depends_on_it_and_rejects_stop_nothing() {
    let folder = project();
    folder
        .put("zz-other.toml", topology("other/*.csv", "copy/all.csv", ""))
        .source("in/a.csv", "ann,1")
        .build(&[])
        .status(0);
    folder
        .put("in/b.csv.gz", &gzip("who,amount\nbo,2\n")[..20])
        .source("in/a.csv", "ann,3")
        .source("other/a.csv", "cy,1");
    folder.build(&[]).status(1).says("in/b.csv.gz").says("a-totals.toml: not built, since z-clean.toml was not");
    assert_eq!((&*folder.totals(), folder.lines("clean").len(), folder.lines("copy").len()), ("ann,1", 2, 2));
    folder.remove("in/b.csv.gz").source("in/c.csv", "bo,many bo,4").build(&[]).status(3).says("rejected 1");
    assert_eq!(folder.totals(), "ann,3 bo,4");
}

#[test]
fn a_cycle_and_a_shared_path_name_both_topologies() {
    let folder = project();
    folder.source("in/a.csv", "ann,1").put("back.toml", topology("out/", "in/again.csv", ""));
    let cycle = folder
        .build(&[])
        .status(2)
        .says("a cycle")
        .says("z-clean.toml reads in/*, where back.toml writes in/again.csv");
    cycle.says("a-totals.toml reads clean/**/*.csv");
    folder.put("back.toml", topology("in/*", "./out/{{.who}}.csv", ""));
    folder.build(&[]).status(2).says("a-totals.toml writes out/totals.csv and back.toml writes ./out/*.csv");
    folder
        .put("back.toml", topology("x/*.csv", "x/all.csv", ""))
        .call(&["plan"])
        .status(2)
        .says("back.toml reads x/*.csv, where back.toml");
    folder.call(&["build", "in"]).status(2).says("in holds no topology");
    assert!(!folder.path(".processor").exists() && !folder.path("clean").exists());
}

#[test]
fn a_plan_touches_nothing_and_other_files_and_daemons_are_left_out() {
    let folder = project();
    let daemon = topology("logs/*", "live/{{.Rotation}}.csv", "").replace("'List'", "'List'\nconfig.Follow = true");
    folder.put("Cargo.toml", "[package]\nname = 'x'\n").put("daemon.toml", daemon).source("in/a.csv", "ann,1");
    let plans = folder.json(&["plan"]);
    assert_eq!((&plans[0]["endless"], &plans[1]["changes"][0]["source"]), (&true.into(), &"in/a.csv".into()));
    assert!(!folder.path(".processor").exists() && !folder.path("clean").exists());
    folder.build(&[]).status(0).says("daemon.toml: left out");
}

#[test]
fn the_order_is_found_through_an_upload_and_its_stale_files_are_removed() {
    let folder = project();
    let upload = "[upload]\nname = 'Local'\nconfig = { Directory = 'clean', SourceBasePath = 'tmp' }\n";
    folder.put("z-clean.toml", topology("in/*", "tmp/{{.who}}/{{.Source}}.csv", upload));
    folder.source("in/a.csv", "ann,1 bo,2").source("in/b.csv", "cy,3").build(&[]).status(0);
    folder.source("in/a.csv", "ann,5").remove("clean/cy/b.csv").build(&[]).status(0);
    assert_eq!(folder.totals(), "ann,5 cy,3");
}

#[cfg(feature = "sqlite")]
#[test]
fn a_deleted_database_is_made_again() {
    let folder = Folder::new();
    let output = "[output]\nname = 'SQLite'\nfields = ['who']\nconfig = { PathString = 'all.db', TableName = 't', Clear = true }";
    folder
        .put("t.toml", format!("[input]\nname = 'List'\nconfig.Files = ['in/']\n{output}"))
        .source("in/a.csv", "ann,1");
    folder.build(&[]).status(0);
    folder.build(&[]).says("up to date");
    folder.remove("all.db").build(&[]).status(0);
    assert!(folder.path("all.db").exists());
}

#[test]
fn builds_at_once_do_the_work_once() {
    let folder = project();
    for number in 0..200 {
        folder.source(&format!("in/{number}.csv"), "ann,1");
    }
    let builds = [(); 3].map(|()| Running::spawn(&mut folder.command(&["build"])));
    let printed = builds.map(|build| build.wait().status(0).stdout).concat();
    assert_eq!(
        (printed.matches("read 200 of 200").count(), printed.matches("up to date").count()),
        (2, 4),
        "{printed}"
    );
    assert_eq!(folder.totals(), "ann,200");
}

#[test]
fn a_damaged_or_newer_ledger_is_refused_and_the_first_format_opens() {
    let folder = project();
    folder.remove("a-totals.toml").source("in/a.csv", "ann,1").build(&[]).status(0);
    let name = folder.published(".processor/build").into_iter().find(|name| name.ends_with(".ledger")).unwrap();
    let mut content = fs::read(folder.path(&name)).unwrap();
    *content.last_mut().unwrap() ^= 1;
    folder.put(&name, content).build(&[]).status(1).says("is damaged (a checksum is wrong)");
    folder.put(&name, "processor-ledger 2\n").build(&[]).status(1).says("has format 2, from a newer release");

    // It was left by a build of in/old.csv, whose file is here as that build made it.
    folder.put(&name, include_bytes!("ledger-1")).source("clean/bo/old.csv", "bo,2").build(&["--prune"]).status(0);
    assert_eq!(folder.published("clean"), ["clean/ann/a.csv"]);
}
