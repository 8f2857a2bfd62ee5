//! `test` and `preview`.

use super::{Project, TOTALS, above, topology};
use crate::program::Folder;

/// Nothing outside the filters could run, or even be checked.
fn cut_off(more: &str) -> Folder {
    let folder = Folder::new();
    let outside = "[upload]\nname = 'S3'\nconfig.Bucket = '${BUCKET}'\n[hooks]\non_finish = ['touch', 'hooked']\n";
    folder.put(
        "t.toml",
        topology("${INPUT}", "${OUTPUT}", &format!("{outside}{more}")).replacen("[output]", "[[output]]", 1),
    );
    folder
}

fn case(input: &str, checks: &str) -> String {
    format!("[[test]]\ninput = '''\n{}'''\n{checks}\n", input.replace(' ', "\n"))
}

fn expect(rows: &str) -> String {
    format!("expect = '''\n{}'''\n", rows.replace(' ', "\n"))
}

#[test]
fn cases_pass_without_the_input_the_outputs_or_their_variables() {
    let cases = [
        case("who,amount $USD,1 $USD,2 bo,-1", &expect("who,total $USD,3")),
        case("who,amount ann,1 bo,x", &(expect("total 1") + "rejects = ['amount']")),
        case(r#"{"who":"ann","amount":4}"#, &expect("total,who 4,ann")),
        case("who,amount bo,-1", "expect = 'who,total'"),
        case("who,amount ann,1 bo,x", &(expect("line,record 3,\"bo,x\"") + "output = 2\nrejects = ['']")),
    ];
    let folder =
        cut_off(&format!("{}{TOTALS}[[output]]\nname = 'FileWriter'\nfrom = 'rejects'\n{}", above(0), cases.concat()));
    folder.call(&["test"]).status(0).says("5 passed, 0 failed");
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1);
}

#[test]
fn a_failing_case_says_what_differs() {
    let cases = [
        case("who,amount ann,1 bo,2 cy,3", &(expect("who,amount ann,1 bo,5 cy,3") + "name = 'sums'")),
        case("who,amount ann,x", &expect("who")),
        case("who,amount ann,1", &expect("whom ann")),
        case("who,count ann,1", &expect("who ann")),
        case("who,amount ann,1", &(expect("who") + "output = 3")),
    ];
    let ended = cut_off(&(above(0) + &cases.concat())).call(&["test", "t.toml"]).status(1).says("0 passed, 5 failed");
    let difference = "FAILED  t.toml:15: sums\n        the records differ (- expected, + got):\n          who,amount\n          \
                      ann,1\n        - bo,5\n        + bo,2\n          cy,3\n";
    let ended = ended.says(difference).says("but there were 1\n          line 2: filter 1 (Where)");
    ended.says("no column \"whom\"; did you mean \"who\"?").says("\"amount\"").says("there is no output 3");
}

#[test]
fn a_wrong_case_or_none_is_a_mistake() {
    cut_off("").call(&["test"]).status(2).says("there are no tests");
    let folder = cut_off(&case("a 1", "expected = 'a'"));
    folder.call(&["test"]).status(2).says("did you mean \"expect\"?").says("it checks nothing");
    folder.call(&["check", "t.toml"]).status(2).says("did you mean \"expect\"?");
}

#[test]
fn a_preview_shows_each_stage_of_a_sample_and_writes_nothing() {
    let folder = cut_off(&(above(0) + TOTALS)).env("INPUT", "in/*");
    folder.put("in/a.csv", "Sales of May\nWho;Amount\nann;1\nbo;-2\n\"c,\x1by\";x\n");
    folder.put("in/b.csv", format!("Amount;Who\n{}", "2;ann\n".repeat(100_000)));
    let shown = folder.call(&["preview", "t.toml", "-n", "2", "--sample", "50"]).status(0);
    let shown = shown.says("input: the first 50 records").says("filter 1 (Where): 48 records, 1 dropped, 1 rejected");
    let shown = shown.says("│ ann ┆ 95    │").says("would get 1 record").says("rejects: 1 record").says(r"c,\u{1b}y");
    assert_eq!(shown.stdout.matches("│ ann").count(), 4, "{}", shown.stdout);
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 2);
    folder.remove("in").call(&["preview", "t.toml"]).status(1).says("nothing matches");
}

#[test]
fn a_preview_takes_nothing_from_an_endless_input_but_reads_a_file_instead() {
    let folder = Folder::new();
    let daemon =
        topology("logs/*", "out/{{.Rotation}}.csv", &above(1)).replace("'List'", "'List'\nconfig.Follow = true");
    folder.put("t.toml", daemon).call(&["preview", "t.toml"]).status(2).says("name a file of sample records");
    folder.put("some.jsonl", "{\"who\":\"ann\"}\n{\"who\":\"bo\",\"amount\":2}\nbroken\n");
    let shown = folder.call(&["preview", "t.toml", "some.jsonl"]).status(0).says("input: 2 records; 1 unparsable");
    shown.says("filter 1 (Where): 1 record, 1 dropped");
}
