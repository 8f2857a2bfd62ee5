use super::super::trial::{fault, run};

const ACCESS: &str =
    r#"192.0.2.1 - jo [doe] [01/Mar/2024:01:30:00 +0200] "GET /a b?c HTTP/1.1" 200 - "-" "say \"hi\"" extra"#;
const ALB: &str = r#"h2 2024-03-01T10:00:00.250000Z app/shop/1 2001:db8::1:4433 - -1 -1 -1 400 - 34 366 "- http://shop.example:80- - " "-" - - arn:group "Root=1-a" "shop.example" "-" 0 2024-03-01T10:00:00.100000Z "forward" "-" "-" "-" later"#;
const STRUCTURED: &str = r#"<165>1 2024-03-01T10:00:00.5+01:00 web shop 71 - [a x="]\""][b] paid [in full]"#;

/// The added fields, joined by `|`, or the reason for the reject.
fn parse(config: &str, line: &str) -> String {
    let mut done = run("Parse", &format!("Field = 'a'\n{config}"), &[[line]]).unwrap();
    done.rejects.pop().unwrap_or_else(|| done.rows[0][1..].join("|"))
}

#[test]
fn a_pattern_adds_its_named_groups_and_may_replace_its_source() {
    let config = r"Field = 'a'
        Pattern = '^(\w+) (?P<a>\S+)(?: (?P<size>\d+))?$'";
    let done = run("Parse", config, &[[&b"get caf\xe9 12"[..]], [b"put -"], [b"?"]]).unwrap();
    assert_eq!(done.titles, ["a", "size"]);
    assert_eq!(done.bytes, [[&b"caf\xe9"[..], b"12"], [b"-", b""]]);
    assert_eq!(done.rejects, ["it does not match Pattern"]);
}

#[test]
fn reads_access_logs() {
    let fields = r#"192.0.2.1|jo [doe]|2024-02-29T23:30:00Z|GET|/a b?c|HTTP/1.1|200|||say \"hi\""#;
    assert_eq!(parse("Preset = 'nginx'", ACCESS), fields);
    let common = r#"::1 - "" [01/Mar/2024:01:30:00 +0000] "\x16\x03 x" 400 0"#;
    assert_eq!(parse("Preset = 'apache'", common), r#"::1|""|2024-03-01T01:30:00Z||\x16\x03 x||400|0||"#);
    for wrong in
        [common, &ACCESS.replace("01/Mar", "30/Feb"), &ACCESS.replace("200", "OK"), &ACCESS[..ACCESS.len() - 7]]
    {
        assert!(parse("Preset = 'nginx'", wrong).starts_with("it is not a line"), "{wrong}");
    }
}

#[test]
fn reads_load_balancer_logs() {
    let fields = "h2|2024-03-01T10:00:00.25Z|app/shop/1|2001:db8::1|4433||-1|-1|-1|400||34|366||http://shop.example:80-|||||\
                  arn:group|Root=1-a|shop.example||0|2024-03-01T10:00:00.100000Z|forward||";
    assert_eq!(parse("Preset = 'alb'", ALB), fields);
}

#[test]
fn reads_syslog() {
    for (line, fields) in [
        (STRUCTURED, r#"local4|notice|2024-03-01T09:00:00.5Z|web|shop|71||[a x="]\""][b]|paid [in full]"#),
        ("<0>1 - - - - - -", "kern|emerg|||||||"),
        ("2024-03-01T10:00:00Z web sshd[9]: bye: now", "||2024-03-01T10:00:00Z|web|sshd|9|||bye: now"),
        ("2024-03-01T10:00:00Z web said twice", "||2024-03-01T10:00:00Z|web|||||said twice"),
        ("<192>1 - - - - - -", "it is not a syslog line"),
    ] {
        assert_eq!(parse("Preset = 'syslog'", line), fields);
    }
    assert!(
        parse("Preset = 'syslog'", "<13>Feb  5 17:32:18 web cron: ran").ends_with("-02-05T17:32:18Z|web|cron||||ran")
    );
}

#[test]
fn reads_logfmt() {
    let config = "Preset = 'logfmt'\nKeys = ['time', 'msg', 'n', 'dry', 'absent']";
    let line = r#"n=1 time=2024-03-01T10:00:00+01:00  msg="a \"b\" n=3" dry other= n=-"#;
    assert_eq!(parse(config, line), r#"2024-03-01T09:00:00Z|a "b" n=3|-|true|"#);
    for wrong in ["plain words", "msg=\"open"] {
        assert!(parse(config, wrong).starts_with("it has no key=value"));
    }
}

#[test]
fn damaged_lines_are_parsed_or_rejected() {
    let mut random = fastrand::Rng::with_seed(1);
    for (preset, whole) in [
        ("'apache'", ACCESS),
        ("'alb'", ALB),
        ("'syslog'", STRUCTURED),
        ("'syslog'", "<13>Feb  5 17:32:18 web cron[1]: ran"),
        ("'logfmt'\nKeys = ['x', 'time']", r#"x="a\"b" time=2024-03-01T10:00:00Z y"#),
    ] {
        let damaged = std::iter::repeat_with(|| {
            let mut line = whole.as_bytes().to_vec();
            let at = random.usize(1..line.len());
            let end = if random.bool() { line.len() } else { line.len().min(at + random.usize(..30)) };
            line.splice(at..end, random.choice(*b" \"\\[]<>:=-1\xff"));
            [line]
        });
        let done =
            run("Parse", &format!("Field = 'a'\nPreset = {preset}"), &damaged.take(3000).collect::<Vec<_>>()).unwrap();
        assert!(!done.rows.is_empty() && !done.rejects.is_empty(), "{preset}");
        assert_eq!(done.rows.len() + done.rejects.len(), 3000);
    }
}

#[test]
fn refuses_a_config_that_gives_no_fields() {
    for (config, message) in [("", "either"), ("Pattern = '(a)'", "no named group"), ("Preset = 'logfmt'", "Keys")] {
        assert!(fault("Parse", &format!("Field = 'a'\n{config}")).contains(message), "{config}");
    }
}
