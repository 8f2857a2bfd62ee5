//! What DuckDB cannot judge: our own functions, rejects, and mistakes in a topology.

use processor::components::builtin;
use processor::testing::{Applied, apply};

use super::{list, topology};
use crate::program::Folder;

fn set(sql: &str, x: impl AsRef<[u8]>) -> processor::Result<Applied> {
    let filter = format!("[[filter]]\nname = 'Set'\nconfig.Values = {}", list(&[format!("{sql} AS y")]));
    apply(&builtin(), &filter, &["id", "x"], &[[b"1", x.as_ref()]])
}

#[test]
fn values() {
    let hmac = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
    for (sql, x, y) in [
        ("x + 0.2", "0.1", "0.3"),
        ("x * 2", "9223372036854775807", "18446744073709551614"),
        ("x // 2", "7.5", "3"),
        ("x::decimal", " 1.23456e2", "123.456"),
        ("x <> 'n/a' AND x > 5", "n/a", "false"),
        ("try_cast(x AS date)", "soon", ""),
        ("x::date", "2024-03-01T00:30:00+02:00", "2024-02-29"),
        ("x > DATE '2024-01-01'", "2024-01-01T10:00:00Z", "true"),
        ("(x + 60)::timestamp", "1700000000", "2023-11-14T22:14:20Z"),
        ("DATE '1899-12-30' + x", "45306", "2024-01-15"),
        ("epoch_ms(x)", "1700000000123", "2023-11-14T22:13:20.123Z"),
        ("strptime(x, '%d/%b/%Y:%T %z')", "01/Mar/2024:00:30:00 +0200", "2024-02-29T22:30:00Z"),
        ("strptime(x, '%F %H:%M%z')", "2024-03-01 00:30-05:30", "2024-03-01T06:00:00Z"),
        ("strptime(x, '%F %T.%f%z', 'Asia/Tokyo')", "2024-03-01 00:30:00.5Z", "2024-03-01T00:30:00.5Z"),
        ("strptime(x, '%F %H:%M', 'Europe/Paris')", "2024-07-01 12:00", "2024-07-01T10:00:00Z"),
        ("strftime(x, '%F %H%z', 'Asia/Tokyo')", "2024-12-31T20:00:00Z", "2025-01-01 05+09"),
        ("url_param(x, 'a b')", "/p?xa+b=1&a%20b=2+%2B3&a+b=4#f", "2 +3"),
        ("url_param(x, 'a') IS NULL", "/p#?a=1", "true"),
        ("url_host(x) || url_path(x)", "https://me:pw@example.org:8080/a%20b?c=/d", "example.org/a%20b"),
        ("url_path(x)", "/go/http://example.org?x", "/go/http://example.org"),
        ("hmac_sha256(x, 'Jefe')", "what do ya want for nothing?", hmac),
        ("x->>'$.\"a.b\"[0].c'", r#"{"a.b": [{"c": "\u00e9"}]}"#, "é"),
        (&format!("{}x = 1", "x = 0 OR ".repeat(1000)), "1", "true"),
        (&format!("{}x{}", "abs(".repeat(60), ")".repeat(60)), "-1", "1"),
    ] {
        let done = set(sql, x).unwrap();
        assert_eq!(done.rows, [["1", x, y]], "{sql}: {:?}", done.rejects);
    }
}

#[test]
fn bytes_that_are_not_utf8_pass_through() {
    assert_eq!(set("upper(x) || (x LIKE '%a')", b"\xFF\xC3\xA9a").unwrap().bytes[0][2], b"\xFF\xC3\x89Atrue");
    // To a pattern each is one character, so none slips through a mask.
    assert_eq!(set("regexp_replace(x, '[^a]', '*', 'g')", b"\xE9a\xC3\xA9\x80").unwrap().rows[0][2], "*a**");
}

#[test]
fn fields_may_be_named_like_keywords() {
    let names = ["user", "time", "day", "end", "from", "interval", "left", "current_date", "order", "date"];
    let sum = format!("CASE WHEN end > 0 THEN {} END AS select", names.join(" + "));
    let filter = format!("[[filter]]\nname = 'Set'\nconfig.Values = ['{sum}']");
    assert_eq!(apply(&builtin(), &filter, &names, &[["1"; 10]]).unwrap().rows[0][10], "10");
}

#[test]
fn rejects_name_the_remedy_and_never_the_value() {
    for (sql, x, reason) in [
        ("x + 1", "n/a", "x: not a number"),
        ("x + 1", "1,234", "[csv] decimal"),
        ("x * x", "99999999999999999999", "more than 38 digits"),
        ("1 / x", "0.00", "nullif"),
        ("sqrt(x)", "-17", "undefined"),
        ("x::decimal(3, 1)", "123.4", "widen"),
        ("x::date", "01/02/2024", "strptime"),
        ("hour(x)", "1700000000000", "epoch_ms"),
        ("strptime(x, '%d/%m/%Y')", "02/13/2024", "try_strptime"),
        ("x + INTERVAL 9000 YEAR", "2024-01-01", "years 0 to 9999"),
        ("NOT x", "maybe", "not true, false"),
        ("x->>'a'", "{\"a\": 1", "json_valid"),
        ("json_valid(x)", &"[".repeat(9999), "128 levels"),
        ("repeat(x, 999999999999)", &"ab".repeat(9999), "64 MiB"),
    ] {
        let rejects = set(sql, x).unwrap().rejects;
        assert!(rejects.len() == 1 && rejects[0].contains(reason) && !rejects[0].contains(x), "{sql}: {rejects:?}");
    }
}

#[test]
fn mistakes_point_into_the_expression() {
    for (sql, message) in [
        ("1 + lowr(x)", r#"no function "lowr"; did you mean "lower"? (at character 5: lowr(x)"#),
        ("x::flot", r#"no type "flot""#),
        ("1 + (x *)", "expected an expression, found ) (at character 9"),
        ("x y", "should end here"),
        ("'open", "(at character 1)"),
        ("left(x)", "left takes (text, number), not (text)"),
        ("x > 1 AND 2", "of type number, where boolean is needed (at character 11"),
        ("x + 'one'", "not a number"),
        ("x = ''", "IS NULL"),
        ("sum(x)", "Values of an Aggregate"),
        ("regexp_matches(x, '(')", "regexp_matches:"),
        ("regexp_extract(x, 'a', 1)", "from 0 to 0"),
        ("x LIKE id", "must be a constant"),
        ("date_trunc('dya', x)", r#"no unit "dya""#),
        ("strptime(x, '%d %b')", "no year"),
        ("hmac_sha256(x, '')", "key is empty"),
        ("string_split(x, ',')", "Explode"),
        ("x IN (SELECT 1)", "not supported"),
        (&format!("{}x{}", "(".repeat(50_000), ")".repeat(50_000)), "nested more than 64 deep"),
        (&format!("{}x", "- ".repeat(5000)), "nested more than 64 deep"),
        (&format!("x{}", " + 1".repeat(4000)), "nested more than 64 deep"),
        (&format!("x{}", " + 1".repeat(50_000)), "more than 10000 tokens"),
    ] {
        let error = format!("{:#}", set(sql, "1").expect_err(sql));
        assert!(error.contains(message) && error.len() < 1000, "{sql:.80}: {error:.1000}");
    }
}

#[test]
fn numbers_follow_the_decimal_mark() {
    let folder = Folder::new();
    folder.put("in/a.csv", "k;x\na;1,25\n");
    let set = topology("Set", "Values = ['x * 1.5 AS y', 'y / 2 AS z']", "out.csv");
    folder.run(&(set + "[csv]\nfield_separator = ';'\ndecimal = ','")).status(0);
    assert_eq!(folder.text("out.csv"), "k;x;y;z\na;1,25;1,875;0,9375\n");
}

#[test]
fn a_variable_stays_text_and_stays_secret() {
    let folder = Folder::new().env("KEY", "hunter2' OR 'a");
    folder.put("in/a.csv", "x\nhunter2' OR 'a\nother\n");
    folder.run(&topology("Where", "Expr = \"x = '${KEY}'\"", "out.csv")).status(0);
    assert_eq!(folder.text("out.csv"), "x\nhunter2' OR 'a\n");
    let ended =
        folder.run(&topology("Where", "Expr = \"hmac(x, '${KEY}') = x\"", "out.csv")).status(2).says("no function");
    assert!(!ended.stderr.contains("hunter2"), "{}", ended.stderr);
}
