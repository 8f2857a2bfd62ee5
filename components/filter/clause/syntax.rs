//! The text of a clause.

/// How deep parentheses may nest.
const MAX_DEPTH: usize = 200;

/// A condition on a record.
#[derive(Debug, PartialEq)]
pub enum Clause {
    Equals {
        field: String,
        value: Vec<u8>,
    },
    Not(Box<Clause>),
    /// True if it has no parts.
    All(Vec<Clause>),
    /// False if it has no parts.
    Any(Vec<Clause>),
}

impl Clause {
    /// Parses a clause. A blank one is true.
    pub fn parse(text: &str) -> Result<Clause, String> {
        let mut parser = Parser { rest: text };
        parser.whole().map_err(|fault| match parser.rest.lines().next() {
            Some(line) => format!("{fault}, at {:?}", line.chars().take(30).collect::<String>()),
            None => format!("{fault}, at the end"),
        })
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn whole(&mut self) -> Result<Clause, String> {
        let clause = if self.peek().is_some() { self.clause(1)? } else { Clause::All(Vec::new()) };
        match self.peek() {
            Some(')') => Err("a ) closes nothing".into()),
            Some(_) => Err("text follows the clause; join several with (and ...) or (or ...)".into()),
            None => Ok(clause),
        }
    }

    /// The next character that is neither a space nor in a comment.
    fn peek(&mut self) -> Option<char> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            let Some(comment) = self.rest.strip_prefix(';') else { return self.rest.chars().next() };
            self.rest = comment.split_once('\n').map_or("", |(_, rest)| rest);
        }
    }

    fn eat(&mut self, mark: char) -> bool {
        let found = self.peek() == Some(mark);
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn expect(&mut self, mark: char, fault: &str) -> Result<(), String> {
        if self.eat(mark) { Ok(()) } else { Err(fault.into()) }
    }

    fn clause(&mut self, depth: usize) -> Result<Clause, String> {
        if depth > MAX_DEPTH {
            return Err(format!("the clause nests deeper than {MAX_DEPTH}"));
        }
        self.expect('(', "expected (FIELD VALUE), (not ...), (and ...) or (or ...)")?;
        let head = String::from_utf8_lossy(&self.atom("expected a field, not, and or or")?).into_owned();
        let clause = match head.as_str() {
            "not" => Clause::Not(self.clause(depth + 1)?.into()),
            "and" | "or" => {
                let mut parts = Vec::new();
                while !matches!(self.peek(), Some(')') | None) {
                    parts.push(self.clause(depth + 1)?);
                }
                // Baker's `(and)` is false and its `(or)` true, the reverse of logic's.
                if (head == "and") != parts.is_empty() { Clause::All(parts) } else { Clause::Any(parts) }
            }
            _ if self.eat('(') => {
                self.expect(')', "a value cannot be a list; for several values write (or (f a) (f b))")?;
                return self.expect(')', "expected )").map(|()| Clause::Equals { field: head, value: Vec::new() });
            }
            _ => {
                let value = self.atom("expected a value; the empty one is \"\"")?;
                self.expect(')', "expected ) after the value; put one that has spaces in quotes")?;
                return Ok(Clause::Equals { field: head, value });
            }
        };
        self.expect(')', "expected )").map(|()| clause)
    }

    fn atom(&mut self, missing: &str) -> Result<Vec<u8>, String> {
        let (atom, rest) = match self.peek() {
            None | Some('(' | ')') => return Err(missing.into()),
            Some('"') => return self.quoted(),
            Some('`') => self.rest[1..].split_once('`').ok_or("a ` is never closed")?,
            Some(_) => {
                let end = self.rest.find(|c: char| c.is_ascii_whitespace() || c == ')' || c == ';');
                self.rest.split_at(end.unwrap_or(self.rest.len()))
            }
        };
        self.rest = rest;
        Ok(atom.into())
    }

    fn quoted(&mut self) -> Result<Vec<u8>, String> {
        let mut value = Vec::new();
        let mut rest = &self.rest[1..];
        loop {
            let (plain, marked) = rest.split_at(rest.find(['"', '\\']).ok_or("a \" is never closed")?);
            value.extend(plain.as_bytes());
            if let Some(after) = marked.strip_prefix('"') {
                self.rest = after;
                return Ok(value);
            }
            let Some(length) = unescape(marked, &mut value) else {
                self.rest = marked;
                return Err(r#"the escapes are \a \b \f \n \r \t \v \\ \" \xHH \uHHHH and \UHHHHHHHH"#.into());
            };
            rest = &marked[length..];
        }
    }
}

/// Appends the meaning of the escape that starts `text`, and returns its length.
fn unescape(text: &str, value: &mut Vec<u8>) -> Option<usize> {
    let letter = *text.as_bytes().get(1)?;
    let digits = match letter {
        b'x' => 2,
        b'u' => 4,
        b'U' => 8,
        _ => {
            value.push(b"\x07\x08\x0c\n\r\t\x0b\\\""[b"abfnrtv\\\"".iter().position(|&known| known == letter)?]);
            return Some(2);
        }
    };
    let code = text.get(2..2 + digits)?.chars().try_fold(0, |code, digit| Some(code << 4 | digit.to_digit(16)?))?;
    match letter {
        b'x' => value.push(code as u8),
        _ => value.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).as_bytes()),
    }
    Some(2 + digits)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reads_every_spelling_of_a_value() {
        for (text, value) in [
            ("(f a(b\"c)", &b"a(b\"c"[..]),
            ("(f `a \\n)`) ; why", b"a \\n)"),
            (r#"("f" "\t\"\xff\u00e9\U0001F680")"#, b"\t\"\xff\xc3\xa9\xf0\x9f\x9a\x80"),
            ("(f;why\n())", b""),
        ] {
            assert_eq!(Clause::parse(text), Ok(Clause::Equals { field: "f".into(), value: value.into() }), "{text}");
        }
    }

    #[test]
    fn says_what_is_wrong_and_where() {
        for (text, fault) in [
            ("(and (a 1)", "expected ), at the end"),
            ("(a 1))", "closes nothing"),
            ("(a 1) (b 2)", "(or ...), at \"(b 2)\""),
            ("(a (1 2))", "cannot be a list"),
            ("(a new york)", "in quotes, at \"york)\""),
            ("(not (a 1) (b 2))", "expected )"),
            ("(a \"\\q\")", "the escapes are"),
            ("(a)", "expected a value"),
            (&"(not ".repeat(100_000), "deeper than 200"),
        ] {
            let error = Clause::parse(text).unwrap_err();
            assert!(error.contains(fault), "{error}");
        }
    }

    /// A clause, and one way to write it.
    fn written() -> impl Strategy<Value = (String, Clause)> {
        let test = ("[b-m]{1,3}", vec(any::<u8>(), 0..4)).prop_map(|(field, value)| {
            let escaped: String = value.iter().map(|byte| format!("\\x{byte:02x}")).collect();
            (format!("({field} \"{escaped}\")"), Clause::Equals { field, value })
        });
        test.prop_recursive(5, 30, 4, |part| {
            (vec(part, 1..4), 0..3, select(&[" ", "\n\t", " ; (why\n"][..])).prop_map(|(parts, kind, gap)| {
                let (texts, mut parts): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
                match kind {
                    0 => (format!("(not{gap}{})", texts[0]), Clause::Not(parts.remove(0).into())),
                    1 => (format!("(and {})", texts.join(gap)), Clause::All(parts)),
                    _ => (format!("({gap}or {}{gap})", texts.concat()), Clause::Any(parts)),
                }
            })
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn reads_any_clause_and_refuses_it_cut_short((text, clause) in written(), cut: prop::sample::Index) {
            prop_assert_eq!(Clause::parse(&text), Ok(clause));
            prop_assert!(Clause::parse(&text[..1 + cut.index(text.len() - 1)]).is_err());
        }

        #[test]
        fn any_text_is_a_clause_or_a_fault_with_its_place(text in r#"(\(|\(a |\(not|\(or|[)"`;\\ \néxuU0d8]|.){0,12}"#) {
            prop_assert!(Clause::parse(&text).err().is_none_or(|fault| fault.contains(", at ")));
        }
    }
}
