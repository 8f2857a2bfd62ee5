//! Locations, and the sets of them that globs stand for.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::state::{HERE, absolute, is_remote};

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];
/// Past this many, the alternatives in braces stand for any text.
const MOST_BRANCHES: usize = 256;

/// An absolute path, with the links followed in as much of it as exists.
pub(super) fn resolve(path: impl AsRef<Path>) -> PathBuf {
    let path = absolute(&HERE.join(&path)).unwrap_or_else(|_| path.as_ref().into());
    let real = |start: &Path| Some(start.canonicalize().ok()?.iter().chain(path.strip_prefix(start).ok()?).collect());
    path.ancestors().find_map(real).unwrap_or_else(|| path.clone())
}

#[derive(Clone, Debug)]
enum Token {
    Char(char),
    /// One character of a name: in the ranges or, if negated, outside them.
    Class {
        ranges: Vec<(char, char)>,
        negated: bool,
    },
    /// Any text, with slashes if deep.
    Any {
        deep: bool,
    },
    /// The next two tokens may be left out.
    Optional,
}

/// Every location that a glob can match.
#[derive(Clone)]
pub(super) struct Area {
    /// As the topology has it.
    pub glob: String,
    branches: Vec<Vec<Token>>,
    matcher: Option<GlobMatcher>,
}

impl Area {
    pub fn new(glob: &str) -> Area {
        let whole = if is_remote(glob) {
            glob.to_owned()
        } else {
            let fixed = &glob[..glob.find(SPECIAL).unwrap_or(glob.len())];
            let (folder, rest) = glob.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1));
            format!("{}/{rest}", globset::escape(&resolve(folder).to_string_lossy()).trim_end_matches('/'))
        };
        let built = GlobBuilder::new(&whole).literal_separator(true).empty_alternates(true).build();
        let matcher = built.ok().map(|glob| glob.compile_matcher());
        // What is no glob can only be a name.
        let branches = if matcher.is_some() { parse(&whole) } else { vec![whole.chars().map(Token::Char).collect()] };
        Area { glob: glob.into(), branches, matcher }
    }

    /// What an input's entry can find: the files that it matches and, if it may name folders, those below.
    pub fn of_entry(entry: &str) -> Vec<Area> {
        let below = format!("{}/**", entry.trim_end_matches('/'));
        let folders = entry.ends_with('/') || !entry.contains(SPECIAL);
        [entry].into_iter().chain(folders.then_some(&*below)).map(Area::new).collect()
    }

    pub fn holds(&self, location: &str) -> bool {
        let path = Path::new(location);
        let whole = match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) if !is_remote(location) => resolve(folder).join(name),
            _ => path.into(),
        };
        self.matcher.as_ref().map_or(location == self.glob, |matcher| matcher.is_match(whole))
    }

    /// Whether some location is in both.
    pub fn meets(&self, other: &Area) -> bool {
        self.branches.iter().any(|one| other.branches.iter().any(|other| meet(one, other)))
    }
}

/// The one location that a glob matches, if it has no wildcard.
pub(super) fn literal(glob: &str) -> Option<String> {
    let [tokens] = &parse(glob)[..] else { return None };
    tokens.iter().map(|token| if let Token::Char(own) = token { Some(*own) } else { None }).collect()
}

/// A list of tokens for each choice among the braces.
fn parse(glob: &str) -> Vec<Vec<Token>> {
    // For each open brace, the branches before it and those that its earlier choices have made.
    let (mut branches, mut open) = (vec![Vec::new()], Vec::<(Vec<Vec<Token>>, Vec<Vec<Token>>)>::new());
    let mut rest = glob;
    while let Some(first) = rest.chars().next() {
        let starts_name = rest.len() == glob.len() || glob[..glob.len() - rest.len()].ends_with(['/', '{', ',']);
        rest = &rest[first.len_utf8()..];
        let tokens = match first {
            '*' if starts_name && rest.starts_with("*/") => {
                rest = &rest[2..];
                vec![Token::Optional, Token::Any { deep: true }, Token::Char('/')]
            }
            '*' => vec![Token::Any { deep: starts_name && rest.starts_with('*') }],
            '?' => vec![Token::Class { ranges: Vec::new(), negated: true }],
            '[' => vec![class(&mut rest).unwrap_or(Token::Char('['))],
            '\\' => {
                let escaped = rest.chars().next().unwrap_or('\\');
                rest = rest.get(escaped.len_utf8()..).unwrap_or_default();
                vec![Token::Char(escaped)]
            }
            '{' => {
                open.push((branches.clone(), Vec::new()));
                continue;
            }
            ',' | '}' if !open.is_empty() => {
                let (before, mut made) = open.pop().unwrap_or_default();
                made.append(&mut branches);
                if first == ',' {
                    branches.clone_from(&before);
                    open.push((before, made));
                } else if made.len() > MOST_BRANCHES {
                    branches = before;
                    branches.iter_mut().for_each(|branch| branch.push(Token::Any { deep: true }));
                } else {
                    branches = made;
                }
                continue;
            }
            other => vec![Token::Char(other)],
        };
        branches.iter_mut().for_each(|branch| branch.extend_from_slice(&tokens));
    }
    branches
}

/// Reads what follows a `[`.
fn class(rest: &mut &str) -> Option<Token> {
    let inner = rest.strip_prefix(['!', '^']);
    let (negated, inner) = (inner.is_some(), inner.unwrap_or(rest));
    let (end, _) = inner.char_indices().skip(1).find(|(_, own)| *own == ']')?;
    let members: Vec<char> = inner[..end].chars().collect();
    *rest = &inner[end + 1..];
    if let ([only], false) = (&members[..], negated) {
        return Some(Token::Char(*only));
    }
    let (mut ranges, mut left) = (Vec::new(), &members[..]);
    while let [low, '-', high, more @ ..] | [low @ high, more @ ..] = left {
        ranges.push((*low, *high));
        left = more;
    }
    Some(Token::Class { ranges, negated })
}

impl Token {
    fn takes(&self, character: char) -> bool {
        match self {
            Token::Char(own) => *own == character,
            Token::Class { ranges, negated } => {
                character != '/' && ranges.iter().any(|(low, high)| (low..=high).contains(&&character)) != *negated
            }
            Token::Any { deep } => *deep || character != '/',
            Token::Optional => false,
        }
    }

    /// Characters of which one is in both tokens if any is.
    fn samples(&self) -> Vec<char> {
        match self {
            Token::Char(own) => vec![*own],
            Token::Class { ranges, .. } => {
                ranges.iter().flat_map(|&(low, high)| [Some(low), char::from_u32(high as u32 + 1)]).flatten().collect()
            }
            _ => Vec::new(),
        }
    }

    /// How far ahead the match can be without taking a character.
    fn skips(&self) -> &'static [usize] {
        match self {
            Token::Any { .. } => &[1],
            Token::Optional => &[1, 3],
            _ => &[],
        }
    }
}

/// Walks both patterns at once, over every text.
fn meet(one: &[Token], other: &[Token]) -> bool {
    let (mut seen, mut waiting) = (foldhash::HashSet::default(), vec![(0, 0)]);
    while let Some((i, j)) = waiting.pop() {
        if (i, j) == (one.len(), other.len()) {
            return true;
        }
        if !seen.insert((i, j)) {
            continue;
        }
        waiting.extend(one.get(i).into_iter().flat_map(Token::skips).map(|skip| (i + skip, j)));
        waiting.extend(other.get(j).into_iter().flat_map(Token::skips).map(|skip| (i, j + skip)));
        if let Some((a, b)) = one.get(i).zip(other.get(j))
            && a.samples().into_iter().chain(b.samples()).chain(['\u{1}']).any(|own| a.takes(own) && b.takes(own))
        {
            let step = |token: &Token| usize::from(!matches!(token, Token::Any { .. }));
            waiting.push((i + step(a), j + step(b)));
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn areas_meet_when_a_path_is_in_both() {
        let meets = |one, other| Area::new(one).meets(&Area::new(other));
        assert!(meets("clean/**/*.csv", "./clean/*/**/*.csv") && meets("a/../b/x.csv", "b/**"));
        assert!(meets("s3://b/{x,y}/*", "s3://b/y/[a-c].gz") && meets("o/[!a]", "o/[a-b]"));
        assert!(!meets("out/*.csv", "out/*.csv.gz") && !meets("out/*", "out/a/b") && !meets("**", "s3://b/a"));
        assert!(!meets("o/[0-9]*", "o/[a-z]*") && !meets("o/**/a", "o/ba"));
        assert_eq!(literal(&globset::escape("a[1]{x}*.csv")).as_deref(), Some("a[1]{x}*.csv"));
    }

    #[test]
    fn a_path_meets_a_glob_just_when_the_glob_matches_it() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut path = |parts: &[&str]| {
            let parts: Vec<_> = (0..random.usize(1..4)).map(|_| *random.choice(parts).unwrap()).collect();
            format!("s3://b/{}", parts.join("/"))
        };
        let mut matches = 0;
        for _ in 0..120 {
            let area = Area::new(&path(&["a", "*", "**", "?b", "[ab]", "[!a]*", "{a,b}", "{a/b,ab}", "a*"]));
            for _ in 0..25 {
                let file = path(&["a", "b", "ab"]);
                let met = area.branches.iter().any(|branch| meet(branch, &parse(&file)[0]));
                assert_eq!(met, area.holds(&file), "{} {file}", area.glob);
                matches += usize::from(met);
            }
        }
        assert!(matches > 300, "{matches}");
    }
}
