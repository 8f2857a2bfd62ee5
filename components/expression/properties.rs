//! No text makes the compiler panic, and no value makes what it has compiled do so.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::syntax::{self, Form, Term};
use super::{Expression, Problem, Row, Scope, Type, Value, compile, function};

/// Fields at the edges of each type. An expression names them `v0`, `v1` and so on.
const FIELDS: [&[u8]; 20] = [
    b"",
    b"0",
    b"1",
    b"-2",
    b"0.5",
    b"9223372036854775807",
    b"-9223372036854775808",
    b"99999999999999999999999999999999999999",
    b"-1e-37",
    b"1.7e308",
    b"0000-01-01",
    b"9999-12-31T23:59:59.999999Z",
    b"-19998 years",
    b"175307616 hours",
    b"true",
    b"a,\xc3\xa9 b",
    b"\xa9\xff\xc3",
    br#"{"a": [1, "\ud800", null]}"#,
    b"[[], 2]",
    b"http://[::1]:80/%?a=%zz#",
];

/// What functions need as constants: patterns, options, units, layouts, zones and paths.
const CONSTANTS: &str =
    "NULL 0 1 '' 'a' '(.)*?' '%_' 'g' '\\1' 'week' 'year' 'microsecond' '%Y%j%z' 'Asia/Tokyo' '$.a[-1]'";

const WORDS: &str = "v1|v3|v6|v7|v10|v15|v17|1|0.5|1e300|'a'|''|\"|'|NULL|true|,|,|(|)|)|)|[|]|.|+|-|*|/|%|//|=|<|::|::int|\
    ::date|::double|::interval|::decimal(|[1]|->>|~|IN (|IS|IS NULL|AND|OR|NOT|BETWEEN|LIKE|ESCAPE|CASE|WHEN|THEN|ELSE|END|AS|\
    FROM|FOR|INTERVAL|DAY|DATE|DISTINCT|ORDER BY|FILTER (WHERE|cast(|trim(|extract(|substr(|position(|round(|coalesce(|if(|\
    nullif(|greatest(|count(|é|--|/*";

struct Fields;

impl Scope for Fields {
    fn resolve(&mut self, term: &Term) -> Result<Option<Expression>, Problem> {
        let Form::Name(name) = &term.form else { return Ok(None) };
        let slot = name.strip_prefix('v').and_then(|slot| slot.parse().ok()).filter(|&slot| slot < FIELDS.len());
        Ok(slot.map(|slot| Expression::slot(slot, Type::Field, name)))
    }

    fn mark(&self) -> u8 {
        b'.'
    }
}

/// Compiles and evaluates. What is written must read back as the same value.
fn attempt(sql: &str) -> Result<(), TestCaseError> {
    let mut expression = match syntax::parse(sql).and_then(|term| compile(&term, &mut Fields)) {
        Ok(expression) => expression,
        Err(problem) => {
            prop_assert!(!problem.show(sql).is_empty());
            return Ok(());
        }
    };
    let (kind, fields, mut text) = (expression.kind(), FIELDS.map(Value::of_field), Vec::new());
    if let Ok(value) = expression.evaluate(&Row::Slots(&fields)) {
        value.write(b'.', &mut text);
        prop_assert!(text.is_empty() || Value::read(&text, kind, b'.') == Ok(value), "{sql} gave {value:?}");
    }
    Ok(())
}

/// A call of any function, with arguments of the right types and calls among them.
fn call() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        3 => (0..FIELDS.len()).prop_map(|slot| format!("v{slot}")),
        2 => select(CONSTANTS.split(' ').collect::<Vec<_>>()).prop_map(String::from),
    ];
    let apply = |(function, args): (Index, Vec<String>)| {
        // These two take long to reach their limit of length, which has a test of its own.
        let quick =
            function::all().filter(|function| !function.names().any(|name| name == "repeat" || name.ends_with("pad")));
        let function = *function.get(&quick.collect::<Vec<_>>());
        let typed = args.iter().enumerate().map(|(at, arg)| match function.parameter(at) {
            Type::Text | Type::List => arg.clone(),
            Type::Number => format!("({arg})::decimal"),
            kind => format!("({arg})::{kind}"),
        });
        let count = (0..=args.len()).rev().find(|&count| function.takes(&vec![Type::Null; count]));
        match (function.names().next().unwrap(), &typed.take(count.unwrap_or(0)).collect::<Vec<_>>()[..]) {
            (name, args) if name.starts_with(char::is_lowercase) => format!("{name}({})", args.join(", ")),
            (operator, [left, right, ..]) => format!("({left} {operator} {right})"),
            (operator, args) => format!("({operator} {})", args.concat()),
        }
    };
    let inner = leaf.prop_recursive(2, 8, 2, move |arg| (any::<Index>(), vec(arg, 2..5)).prop_map(apply));
    (any::<Index>(), vec(inner, 2..5)).prop_map(apply)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_words_are_compiled_or_refused(texts in vec(vec(select(WORDS.split('|').collect::<Vec<_>>()), 1..8), 16)) {
        for sql in texts.iter().map(|words| words.join(" ")) {
            let open = sql.matches('(').count().saturating_sub(sql.matches(')').count());
            attempt(&(sql + &")".repeat(open)))?;
        }
    }

    #[test]
    fn any_call_gives_a_value_or_a_reject(calls in vec(call(), 16)) {
        calls.iter().try_for_each(|sql| attempt(sql))?;
    }
}
