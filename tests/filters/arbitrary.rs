//! No value, and no text in a config, makes a filter panic or lose count of a record.

use processor::components::builtin;
use processor::testing::{Applied, apply};

/// What the filters' grammars are made of, so that random text gets past their first checks.
const PIECES: &str = r#"( ) (and (or (not (a " ` \ \u00 \ud83d \x ; { } [ ] [: :] : , . - + * ? | ^ $ @ # % %2 %41 & = / // < > <13>
    "a" a k k= é 0 1 9 00 06 15 -07 Z07:00 2006 2024 _2 002 .000 .999 e Jan Mon MST GMT PM T Z true null http: gAAAAA
    99999999999999999999 \Q \E \p \pL (?i) (?P<n> sum( &a"#;

fn text(random: &mut fastrand::Rng) -> String {
    let pieces: Vec<_> = PIECES.split_whitespace().chain([" ", " ", "\n"]).collect();
    (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

fn values(count: usize) -> Vec<[Vec<u8>; 2]> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut value = || {
        let mut value = text(&mut random).into_bytes();
        for _ in 0..random.usize(..8).saturating_sub(4) {
            value.insert(random.usize(..=value.len()), random.u8(..));
        }
        value
    };
    (0..count).map(|_| [value(), b"old".into()]).collect()
}

fn run(name: &str, config: &str, rows: &[[Vec<u8>; 2]]) -> processor::Result<Applied> {
    apply(&builtin(), &format!("[[filter]]\nname = '{name}'\nconfig = {{ {config} }}"), &["a", "b"], rows)
}

#[test]
fn every_filter_takes_any_bytes() {
    let table = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&table, "a,c\nk,1\n").unwrap();
    let (table, rows) = (table.path().display(), values(3000));
    let both = "SrcField = 'a', DstField = 'a'";
    let key = format!("{both}, Algorithm = 'fernet', AlgorithmConfig.Key = '{}'", "0".repeat(64));
    for (name, config) in [
        ("ClauseFilter", "Clause = '(or (a k) (not (b old)))'"),
        ("ClearFields", "Fields = ['a']"),
        ("Concatenate", "Fields = ['a', 'b', 'a'], Target = 'a'"),
        ("CountAndTag", "Metric = 'm', Field = 'a', DefaultValue = 'none'"),
        ("Crypt", &key),
        ("Crypt", &format!("{key}, Decrypt = true")),
        ("Dedup", "Fields = ['a', 'b']"),
        ("Exec", "Command = ['cat'], Fields = ['a', 'b']"),
        ("ExpandJSON", "Source = 'a', Fields = { '@' = 'a', '[-1].a' = 'b', '[*] || abs(@)' = 'b' }"),
        ("ExpandList", "Source = 'a', Fields = { 0 = 'a', 1 = 'b' }"),
        ("ExternalMatch", &format!("Files = ['file://{table}'], FieldName = 'a'")),
        ("FormatTime", &format!("{both}, SrcFormat = 'unix', DstFormat = 'RFC850'")),
        ("FormatTime", &format!("{both}, SrcFormat = 'MST'")),
        ("Hash", &format!("{both}, Function = 'md5'")),
        ("Lookup", &format!("File = '{table}', On = ['a'], Add = ['c']")),
        ("MetadataLastModified", "DstField = 'a'"),
        ("MetadataUrl", "DstField = 'a'"),
        ("NotNull", "Fields = ['a']"),
        ("Parse", r"Field = 'a', Pattern = '(?P<a>.)(?P<b>\B.*)?'"),
        ("Parse", "Field = 'a', Preset = 'logfmt', Keys = ['k', 'a']"),
        ("Parse", "Field = 'a', Preset = 'syslog'"),
        ("PartialClone", "Fields = ['a']"),
        ("RegexMatch", r"Fields = ['a'], Regexs = ['^\W.\b']"),
        ("ReplaceFields", "CopyFields = ['a', 'b'], ReplaceFields = ['', 'a']"),
        ("Set", "Values = ['upper(a) || url_param(a, b) AS b', 'try_cast(a AS timestamp) AS t', 'json_valid(a) AS a']"),
        ("SetStringFromURL", "Field = 'a', Strings = ['k']"),
        ("Slice", "Src = 'a', Dst = 'a', StartIdx = 3, EndIdx = 7"),
        ("StringMatch", "Field = 'a', Strings = ['k', '']"),
        ("Timestamp", "Field = 'a'"),
        ("TimestampRange", "Field = 'a', StartDatetime = '1970-01-01 00:00:00', EndDatetime = 'now'"),
        ("URLEscape", &format!("{both}, Unescape = true")),
        ("URLParam", &format!("{both}, Param = 'k'")),
        ("Where", "Expr = 'a * 2 > 1'"),
    ] {
        let done = run(name, config, &rows).unwrap_or_else(|error| panic!("{name}: {error:#}"));
        let dropped = done.stats.dropped() as usize;
        assert_eq!(done.rows.len() + done.rejects.len() + dropped, rows.len(), "{name}");
    }
}

#[test]
fn any_bytes_are_keys_and_items() {
    let rows = values(3000);
    let mut counts = std::collections::BTreeMap::<Vec<u8>, usize>::new();
    let items = rows.iter().filter(|[a, _]| !a.is_empty()).flat_map(|[a, _]| a.split(|&byte| byte == b' '));
    items.for_each(|item| *counts.entry(item.into()).or_default() += 1);
    let filters = r#"filter = [
        { name = 'Explode', config.Value = "string_split(a, ' ') AS a" },
        { name = 'Aggregate', config = { By = ['a'], Values = ['count(*) AS n'], OrderBy = ['a NULLS FIRST'] } },
    ]"#;
    let expected: Vec<_> = counts.into_iter().map(|(item, count)| [item, count.to_string().into()]).collect();
    assert!(apply(&builtin(), filters, &["a", "b"], &rows).unwrap().bytes == expected);
}

#[test]
fn what_is_escaped_or_encrypted_comes_back() {
    let rows = values(1000);
    let crypt = format!("Algorithm = 'fernet', AlgorithmConfig.Key = '{}', Decrypt", "0".repeat(64));
    for (name, undo) in [("URLEscape", "Unescape"), ("Crypt", &crypt)] {
        let filter = |back| {
            format!("[[filter]]\nname = '{name}'\nconfig = {{ SrcField = 'a', DstField = 'a', {undo} = {back} }}\n")
        };
        assert_eq!(apply(&builtin(), &(filter(false) + &filter(true)), &["a", "b"], &rows).unwrap().bytes, rows);
    }
}

#[test]
fn any_text_in_a_config_works_or_is_a_mistake() {
    let (mut random, rows) = (fastrand::Rng::with_seed(2), values(50));
    for (name, config) in [
        ("ClauseFilter", "Clause = TEXT"),
        ("RegexMatch", "Fields = ['a'], Regexs = [TEXT]"),
        ("ExpandJSON", "Source = 'a', Fields = { TEXT = 'b' }"),
        ("FormatTime", "SrcField = 'a', DstField = 'b', SrcFormat = TEXT, DstFormat = TEXT"),
    ] {
        let nested = ["(", "(not ", "[", "!", "a.", ".000"].map(|piece| piece.repeat(20_000));
        let (mut worked, mut refused) = (0, 0);
        for text in std::iter::repeat_with(|| text(&mut random)).take(300).chain(nested) {
            let quoted = serde_json::to_string(&text.replace('$', "$$")).unwrap();
            match run(name, &config.replace("TEXT", &quoted), &rows) {
                Ok(_) => worked += 1,
                Err(error) => {
                    let error = format!("{error:#}");
                    assert!(error.contains(name) && !error.contains("panic"), "{text:?}: {error}");
                    refused += 1;
                }
            }
        }
        assert!(worked > 0 && refused > 0, "{name}");
    }
}
