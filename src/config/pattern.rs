//! Regular expressions in Go's RE2 syntax, translated once into that of the `regex` crate.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::ops::{Deref, Range};

use memchr::memmem::Finder;
use regex::bytes::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};
use schemars::JsonSchema;
use serde::Deserialize;

use super::byte_runs::ByteRuns;

/// Stands for any byte that is not part of a character. No UTF-8 text holds it.
const INVALID: u8 = 0xff;
const MAX_COUNT: u32 = 1000;

/// A regular expression in Go's RE2 syntax, searched unanchored.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Pattern {
    text: String,
    regex: Regex,
    /// Whether some part of it, such as `.`, can match an invalid byte.
    takes_invalid: bool,
    runs: Option<Box<ByteRuns>>,
    /// If it is plain text. The regex searches alike, but takes as long again to get there.
    word: Option<Box<Finder<'static>>>,
}

impl Pattern {
    /// Compiles a pattern. The error says what is wrong with it.
    pub fn new(text: &str) -> Result<Pattern, String> {
        Pattern::compile(text).map_err(|fault| format!("the regular expression is wrong: {fault}"))
    }

    fn compile(text: &str) -> Result<Pattern, String> {
        let translated = Translator::new(text).run()?;
        // The library's own messages quote the translation, which the user has never seen.
        let hir = regex_syntax::ParserBuilder::new().utf8(false).build().parse(&translated);
        let hir = hir.map_err(|error| match error {
            regex_syntax::Error::Parse(error) => error.kind().to_string(),
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            error => error.to_string(),
        })?;
        let widened = admit_invalid(&hir);
        let regex = regex::bytes::RegexBuilder::new(&widened.to_string()).nest_limit(1000).build();
        Ok(Pattern {
            text: text.into(),
            regex: regex.map_err(|error| error.to_string())?,
            takes_invalid: widened != hir,
            runs: ByteRuns::of(&hir).map(Box::new),
            word: match widened.kind() {
                HirKind::Literal(word) if !word.0.contains(&INVALID) => Some(Finder::new(&word.0).into_owned().into()),
                _ => None,
            },
        })
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether the pattern occurs in `value`.
    #[inline]
    pub fn is_match(&self, value: &[u8]) -> bool {
        match &self.word {
            Some(word) => word.find(value).is_some(),
            None => self.regex.is_match(&self.haystack(value)),
        }
    }

    /// Visits every match in a [`Pattern::haystack`], but for the empty ones inside a character.
    #[inline]
    pub fn each_match(&self, haystack: &[u8], visit: impl FnMut(Range<usize>)) {
        if let Some(runs) = &self.runs {
            return runs.each(haystack, visit);
        }
        let is_inside = |at: usize| at > 0 && haystack.get(at).is_some_and(|byte| byte & 0xC0 == 0x80);
        let all = self.regex.find_iter(haystack).map(|found| found.range());
        all.filter(|found| !(found.is_empty() && is_inside(found.start))).for_each(visit)
    }

    /// What to give the [`Regex`]'s own methods so that, as in Go, each byte of invalid UTF-8 counts
    /// as one character. Positions in it are those in `value`, and valid text is not copied.
    #[inline]
    pub fn haystack<'a>(&self, value: &'a [u8]) -> Cow<'a, [u8]> {
        if !self.takes_invalid || value.is_ascii() || simdutf8::basic::from_utf8(value).is_ok() {
            return value.into();
        }
        let chunks = value.utf8_chunks();
        chunks.flat_map(|chunk| chunk.valid().bytes().chain(chunk.invalid().iter().map(|_| INVALID))).collect()
    }
}

/// Lets whatever matches U+FFFD match [`INVALID`] too, since that is how Go reads an invalid byte.
fn admit_invalid(hir: &Hir) -> Hir {
    const MARK: char = char::REPLACEMENT_CHARACTER;
    let or_invalid = |hir: Hir| Hir::alternation(vec![hir, Hir::literal([INVALID])]);
    match hir.kind() {
        HirKind::Class(Class::Unicode(class)) if class.iter().any(|r| (r.start()..=r.end()).contains(&MARK)) => {
            or_invalid(hir.clone())
        }
        HirKind::Literal(literal) => {
            let each = |c: char| Hir::literal(c.to_string().into_bytes());
            let text = String::from_utf8_lossy(&literal.0);
            Hir::concat(text.chars().map(|c| if c == MARK { or_invalid(each(c)) } else { each(c) }).collect())
        }
        HirKind::Repetition(repetition) => {
            // Printed bare, `(?:a+)?` would turn into the lazy `a+?`; an empty alternative keeps the group.
            let sub = admit_invalid(&repetition.sub);
            let nested = matches!(sub.kind(), HirKind::Repetition(_));
            Hir::repetition(repetition.with(if nested { Hir::alternation(vec![sub, Hir::fail()]) } else { sub }))
        }
        HirKind::Capture(capture) => {
            Hir::capture(regex_syntax::hir::Capture { sub: admit_invalid(&capture.sub).into(), ..capture.clone() })
        }
        HirKind::Concat(parts) => Hir::concat(parts.iter().map(admit_invalid).collect()),
        HirKind::Alternation(choices) => Hir::alternation(choices.iter().map(admit_invalid).collect()),
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => hir.clone(),
    }
}

/// Rewrites what the two dialects read differently. Groups and counts are checked by the library.
struct Translator<'a> {
    rest: &'a str,
    out: String,
    /// How much text there is from the last `:]` on, so that no `[:` after it searches for one.
    after_classes: usize,
}

impl Translator<'_> {
    fn new(text: &str) -> Translator<'_> {
        Translator { rest: text, out: String::new(), after_classes: text.len() - text.rfind(":]").unwrap_or(0) }
    }

    fn run(mut self) -> Result<String, String> {
        let mut repeated = false;
        while !self.rest.is_empty() {
            let repeats = self.repetition()?;
            if repeats && repeated {
                return Err("one repetition follows another; put the first in a group".into());
            }
            if !repeats {
                self.item()?;
            }
            repeated = repeats;
        }
        Ok(self.out)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        chars.next().inspect(|_| self.rest = chars.as_str())
    }

    fn copy(&mut self, length: usize) {
        self.out += &self.rest[..length];
        self.rest = &self.rest[length..];
    }

    fn literal(&mut self, c: char) {
        let _ = write!(self.out, "\\x{{{:x}}}", u32::from(c));
    }

    /// Copies a repetition operator, if one is next. A brace that starts no count is not one.
    fn repetition(&mut self) -> Result<bool, String> {
        let length = if self.rest.starts_with(['*', '+', '?']) {
            1
        } else if let Some(rest) = self.rest.strip_prefix('{')
            && let Some(end) = rest.find(|c: char| !c.is_ascii_digit() && c != ',')
            && rest[end..].starts_with('}')
        {
            let counts = &rest[..end];
            let counts = counts.strip_suffix(',').map_or_else(|| counts.splitn(2, ',').collect(), |min| vec![min]);
            let number = |n: &&str| n.bytes().all(|b| b.is_ascii_digit()) && (n.len() == 1 || *n >= "1");
            if !counts.iter().all(number) {
                return Ok(false);
            }
            if !counts.iter().all(|count| count.parse().is_ok_and(|count: u32| count <= MAX_COUNT)) {
                return Err(format!("a repetition count is above {MAX_COUNT}"));
            }
            end + 2
        } else {
            return Ok(false);
        };
        self.copy(length + usize::from(self.rest[length..].starts_with('?')));
        Ok(true)
    }

    fn item(&mut self) -> Result<(), String> {
        if self.rest.starts_with("(?") {
            self.group()?;
        } else if self.rest.starts_with(['(', ')', '|', '.', '^', '$']) {
            self.copy(1);
        } else if self.rest.starts_with(r"\A") || self.rest.starts_with(r"\z") {
            self.copy(2);
        } else if self.eat(r"\b") {
            self.out += r"(?-u:\b)";
        } else if self.eat(r"\B") {
            self.out += r"(?-u:\B)";
        } else if self.eat(r"\Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            quoted.chars().for_each(|c| self.literal(c));
            self.rest = rest;
        } else if self.eat("[") {
            self.class()?;
        } else if !self.named_class()? {
            let c = self.character()?;
            self.literal(c);
        }
        Ok(())
    }

    /// Copies the start of a group that has a name or flags.
    fn group(&mut self) -> Result<(), String> {
        let after = &self.rest[2..];
        if ["=", "!", "<=", "<!"].iter().any(|mark| after.starts_with(mark)) {
            return Err("RE2 has no look-ahead or look-behind".into());
        }
        let end = if after.starts_with("P<") || after.starts_with('<') {
            after.find('>').ok_or("a group's name has no closing >")?
        } else {
            let end = after.find(|c| !"imsU-".contains(c)).filter(|&end| after[end..].starts_with([':', ')']));
            end.ok_or("the flags are i, m, s and U, and end with : or )")?
        };
        self.copy(end + 3);
        Ok(())
    }

    /// Translates what follows a `[`. Every member is spelt out, so that none reads as a set operator.
    fn class(&mut self) -> Result<(), String> {
        self.out.push('[');
        self.copy(usize::from(self.rest.starts_with('^')));
        loop {
            let named = self.rest.strip_prefix("[:").filter(|rest| rest.len() >= self.after_classes);
            if let Some((name, _)) = named.and_then(|rest| rest.split_once(":]")) {
                regex_syntax::ast::ClassAsciiKind::from_name(name.strip_prefix('^').unwrap_or(name))
                    .ok_or_else(|| format!("there is no class [:{name}:]"))?;
                self.copy(name.len() + 4);
            } else if !self.named_class()? {
                let low = self.character()?;
                self.literal(low);
                if !self.rest.starts_with("-]") && self.eat("-") {
                    let high = self.character()?;
                    self.out.push('-');
                    self.literal(high);
                }
            }
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    /// Translates `\d`, `\pL` and their like, if one is next.
    fn named_class(&mut self) -> Result<bool, String> {
        let [b'\\', letter, ..] = *self.rest.as_bytes() else { return Ok(false) };
        let mut negated = letter.is_ascii_uppercase();
        let (members, length) = match letter.to_ascii_lowercase() {
            b'd' => ("0-9".into(), 2),
            b'w' => ("0-9A-Za-z_".into(), 2),
            b's' => (r"\t\n\f\r ".into(), 2),
            b'p' => {
                let (name, length) = match self.rest[2..].strip_prefix('{') {
                    Some(rest) => rest.split_once('}').map(|(name, _)| (name, name.len() + 4)),
                    None => self.rest.get(2..3).map(|name| (name, 3)),
                }
                .ok_or(r"\p needs a letter, or a name in braces")?;
                negated ^= name.starts_with('^');
                (format!(r"\p{{{}}}", name.strip_prefix('^').unwrap_or(name)), length)
            }
            _ => return Ok(false),
        };
        self.rest = &self.rest[length..];
        let _ = write!(self.out, "[{}{members}]", if negated { "^" } else { "" });
        Ok(true)
    }

    /// Reads one character, plain or escaped.
    fn character(&mut self) -> Result<char, String> {
        if !self.eat("\\") {
            return self.next().ok_or_else(|| "a [ has no closing ]".into());
        }
        let octal = self.rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        let (digits, radix, length) = if octal > 1 || self.rest.starts_with('0') {
            (self.rest.get(..octal), 8, octal)
        } else if self.eat("x{") {
            let digits = self.rest.split_once('}').map(|(digits, _)| digits);
            (digits, 16, digits.map_or(0, |digits| digits.len() + 1))
        } else if self.eat("x") {
            (self.rest.get(..2), 16, 2)
        } else {
            return match self.next().ok_or("it ends with a backslash")? {
                'a' => Ok('\x07'),
                'f' => Ok('\x0c'),
                'n' => Ok('\n'),
                'r' => Ok('\r'),
                't' => Ok('\t'),
                'v' => Ok('\x0b'),
                '1'..='9' => Err("RE2 has no back-references".into()),
                c if c.is_ascii() && !c.is_ascii_alphabetic() => Ok(c),
                c => Err(format!("\\{c} is not an escape")),
            };
        };
        let code = digits.filter(|digits| !digits.starts_with('+')).and_then(|d| u32::from_str_radix(d, radix).ok());
        let c = code.and_then(char::from_u32).ok_or(r"\x needs two hex digits, or a character's code in braces")?;
        self.rest = &self.rest[length..];
        Ok(c)
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Pattern, String> {
        Pattern::new(&text)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.regex
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn patterns_mean_what_they_mean_in_go() {
        for (pattern, hit, miss) in [
            (r"^\d\w\s$", "1_ ", "٣_ "),
            (r"^\s$", "\x0c", "\x0b"),
            (r"^[\D][^\W]$", "éa", "éé"),
            (r"\bcaf\b", "café", "cafe"),
            (r"(?i)^\p{Greek}\P{^Lu}é$", "λAÉ", "lAÉ"),
            (r"^\Qa.*\E+$", "a.**", "abc"),
            (r"\Q(a", "(a", "a"),
            (r"^a{,2}{x}{01}}$", "a{,2}{x}{01}}", "aa"),
            (r"^a{2,}b{1,2}?c{0}$", "aaab", "ab"),
            (r"\<a\>\ \_", "<a> _", "a _"),
            (r"^[]a&&b~~[-]+$", "]&~[-", "c"),
            (r"^[+--][[:^alpha:]]$", ",é", ",a"),
            (r"^\101\0\x41\x{e9}$", "A\0Aé", "A0Aé"),
            (r"^a(?:b+)?c # d$", "ac # d", "ac"),
            (r"(?m)^b$", "a\nb\nc", "a\nb\r\n"),
        ] {
            let compiled = Pattern::new(pattern).unwrap();
            assert!(compiled.is_match(hit.as_bytes()) && !compiled.is_match(miss.as_bytes()), "{pattern}");
        }
    }

    #[test]
    fn an_invalid_byte_is_one_character() {
        let is_match = |pattern, value| Pattern::new(pattern).unwrap().is_match(value);
        assert!(is_match("^caf.$", b"caf\xe9"));
        assert!(is_match(r"^[^a]\S\x{fffd}$", b"\xe2\x82\xff"));
        assert!(!is_match("^..$", "é".as_bytes()));
        assert!(!is_match(r"\xe9|\pL", b"\xe9"));
    }

    #[test]
    fn says_what_is_wrong() {
        for (pattern, fault) in [
            ("a(?=b)", "look-ahead"),
            (r"(a)\1", "back-references"),
            ("a*+", "follows another"),
            ("a{1001}", "above 1000"),
            ("(?x)a", "flags"),
            ("[a", "no closing ]"),
            ("[[:vowel:]]", "no class"),
            (r"\h", "not an escape"),
            ("(a", "unclosed group"),
            (&"(".repeat(50_000), "unclosed group"),
            (&("(".repeat(5000) + &")".repeat(5000)), "nested"),
        ] {
            let error = Pattern::new(pattern).unwrap_err();
            assert!(error.contains(fault), "{error}");
        }
    }

    fn of_pieces(pieces: &'static str) -> impl Strategy<Value = String> {
        vec(select(pieces.split(' ').collect::<Vec<_>>()), 1..8).prop_map(|pieces| pieces.concat())
    }

    /// A pattern that means the same in both dialects.
    fn common() -> impl Strategy<Value = String> {
        let atom = select(&["a", "b", ".", "^", "$", "[^a]", "[a-b]", "", r"\-"][..]).prop_map(String::from);
        atom.prop_recursive(4, 16, 3, |part| {
            let groups = select(&["(", "(?:", "(?U:", "(?i:"][..]);
            let counts = select(&["", "*", "+", "?", "{2}", "*?", "{1,2}?"][..]);
            (groups, vec(part, 1..4), select(&["", "|"][..]), counts)
                .prop_map(|(open, parts, between, count)| format!("{open}{}){count}", parts.join(between)))
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn agrees_with_the_library_where_the_dialects_agree(text in common(), values in vec("[abA-]{0,6}", 4)) {
            let (pattern, oracle) = (Pattern::new(&text).unwrap(), Regex::new(&text).unwrap());
            for value in values {
                let [ours, theirs] = [&*pattern, &oracle].map(|regex| regex.find(value.as_bytes()).map(|m| m.range()));
                prop_assert_eq!(ours, theirs, "on {}", value);
            }
        }

        #[test]
        fn any_text_is_a_pattern_or_a_fault(
            text in of_pieces(r"a é . ( ) (? (?P< (?i) > | * ? { } 1 , [ [^ ] [: :] - \ \x \x{ \p \pL \Q \E \b \W 0 &&"),
            value: Vec<u8>,
        ) {
            match Pattern::new(&text) {
                Ok(pattern) => {
                    let found = pattern.find(&pattern.haystack(&value)).map(|found| found.end());
                    prop_assert_eq!(found.is_some_and(|end| end <= value.len()), pattern.is_match(&value));
                }
                Err(fault) => prop_assert!(fault.starts_with("the regular expression is wrong: ")),
            }
        }
    }
}
