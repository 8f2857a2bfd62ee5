//! Finds the separator, the title rows and the header at the start of a CSV source.

use std::borrow::Cow;

use anyhow::{Context, bail, ensure};

use super::{Cell, CsvOptions, Dialect, cell, unquote};
use crate::Result;
use crate::format::Header;
use crate::record::{Syntax, normalize, normalize_into};

const SEPARATORS: [u8; 4] = *b",;\t|";
const MOST_TITLES: usize = 20;
const ROWS: usize = 60;

/// What the topology, or an earlier source, leads one to expect.
pub(in crate::format) enum Expected<'a> {
    /// `[fields]`, and whether the topology reads past the first of them.
    Declared(&'a [String], bool),
    /// The first source's header.
    Titles(&'a [String]),
    /// Only some names that the topology reads.
    Needed(Vec<&'a str>),
}

/// The normalised names that are looked for.
struct Names {
    /// Each with its number, and how often it is among them.
    distinct: foldhash::HashMap<String, (usize, usize)>,
    count: usize,
    /// The first letters of those that start in ASCII, as bits. Most cells are told from all by theirs.
    initials: u128,
}

impl Names {
    fn new(names: &[impl AsRef<str>]) -> Names {
        let (mut distinct, mut initials) = (foldhash::HashMap::default(), 0);
        for (number, name) in names.iter().map(|name| normalize(name.as_ref())).enumerate() {
            initials |= name.bytes().next().and_then(|first| 1u128.checked_shl(first.into())).unwrap_or(0);
            distinct.entry(name).or_insert((number, 0)).1 += 1;
        }
        Names { distinct, count: names.len(), initials }
    }

    fn may_hold(&self, cell: &[u8]) -> bool {
        cell.first()
            .is_none_or(|first| !first.is_ascii_alphanumeric() || self.initials >> first.to_ascii_lowercase() & 1 != 0)
    }
}

struct Row<'a> {
    cells: Vec<Cow<'a, [u8]>>,
    /// The cells up to the last that holds anything, since spreadsheets pad every row.
    filled: usize,
    after_gap: bool,
    /// Where it ends in the head.
    end: usize,
}

impl Row<'_> {
    fn names(&self) -> Vec<String> {
        self.cells[..self.filled].iter().map(|cell| normalize(&String::from_utf8_lossy(cell))).collect()
    }

    /// How many of the names it holds.
    fn matches(&self, names: &Names) -> usize {
        let (mut name, mut found) = (String::new(), Vec::new());
        for cell in self.cells[..self.filled].iter().filter(|cell| names.may_hold(cell)) {
            normalize_into(&String::from_utf8_lossy(cell), &mut name);
            found.extend(names.distinct.get(&name).copied());
        }
        found.sort_unstable();
        found.dedup();
        found.iter().map(|(_, times)| times).sum()
    }

    /// Whether it could be a header: distinct words, of which only the first may be missing.
    fn is_wordy(&self) -> bool {
        let names = self.names();
        let is_word =
            |(index, name): (usize, &String)| name.contains(char::is_alphabetic) || index == 0 && name.is_empty();
        names.iter().enumerate().all(is_word) && names.iter().collect::<foldhash::HashSet<_>>().len() == names.len()
    }
}

/// The first rows that hold anything, as one separator splits them.
struct Reading<'a> {
    dialect: Dialect,
    rows: Vec<Row<'a>>,
}

impl Reading<'_> {
    fn new(head: &[u8], mut at: usize, dialect: Dialect) -> Reading<'_> {
        let (mut rows, mut cells, mut after_gap) = (Vec::new(), Vec::new(), false);
        while at < head.len() && rows.len() < ROWS {
            let (end, quoted) = match cell(head, at, dialect) {
                Cell::EndsAt(end) => (end, dialect.quote && head[at] == b'"'),
                _ => (at + memchr::memchr(b'\n', &head[at..]).expect("the head ends in a newline"), false),
            };
            let raw = &head[at..end];
            let raw = if head[end] == b'\n' { raw.strip_suffix(b"\r").unwrap_or(raw) } else { raw };
            let mut value = Cow::Borrowed(if quoted { &raw[..0] } else { raw });
            if quoted {
                unquote(&raw[1..raw.len() - 1], value.to_mut());
            }
            cells.push(value);
            at = end + 1;
            if head[end] == b'\n' {
                let next = Vec::with_capacity(cells.len());
                let cells = std::mem::replace(&mut cells, next);
                let last = cells.iter().rposition(|cell| !cell.trim_ascii().is_empty());
                rows.extend(last.map(|last| Row { cells, filled: last + 1, after_gap, end: at }));
                after_gap = last.is_none();
            }
        }
        Reading { dialect, rows }
    }

    fn has_titles_before(&self, index: usize) -> bool {
        index <= MOST_TITLES && self.rows[..index].iter().all(|row| row.filled < self.rows[index].filled)
    }

    /// The row that holds most of the names, and how many, if that is more than half.
    fn named_header(&self, names: &Names) -> Option<(usize, usize)> {
        let mut best = None;
        for (index, row) in self.rows.iter().enumerate() {
            let (matches, possible) = (row.matches(names), row.filled.min(names.count));
            // Past the titles, only a full match is a misplaced header and not a coincidence.
            let convincing = if self.has_titles_before(index) {
                matches * 2 > possible
            } else {
                matches == names.count && matches > 1
            };
            if convincing
                && best
                    .is_none_or(|(first, most): (usize, usize)| matches > most && self.rows[first].filled < row.filled)
            {
                best = Some((index, matches));
            }
        }
        best
    }

    /// The header by shape alone, and whether the first row could be it as well.
    fn shaped_header(&self) -> (usize, bool) {
        let count = |width: usize| self.rows.iter().filter(|row| row.cells.len() == width).count();
        // A long title block must not outvote a short table, so the last row has a say.
        let last = self.rows.last().map_or(0, |row| row.cells.len());
        let usual = self
            .rows
            .iter()
            .map(|row| row.cells.len())
            .filter(|&width| width > 1 && (count(width) > 1 || width == last));
        let Some(width) = usual.max_by_key(|&width| (count(width), std::cmp::Reverse(width))) else {
            return (0, false);
        };
        let widest = self.rows.iter().filter(|row| row.cells.len() == width).map(|row| row.filled).max().unwrap_or(0);
        let index = self.rows.iter().position(|row| row.filled >= widest).unwrap_or(0);
        if index == 0 || !self.has_titles_before(index) {
            return (0, index > MOST_TITLES && self.rows[0].filled == 1 && self.rows[index].is_wordy());
        }
        let (header, titles) = (&self.rows[index], &self.rows[..index]);
        let plain_titles = titles.iter().all(|row| row.filled == 1);
        match header.is_wordy() {
            true if index + 1 == self.rows.len() && !header.after_gap => (0, false),
            true => (index, !plain_titles && !header.after_gap),
            false if plain_titles && header.after_gap => (index, false),
            false => (0, false),
        }
    }

    /// The share, in thousandths, of the rows after one that are as wide as it.
    fn regularity(&self, index: usize) -> usize {
        let body = &self.rows[index + 1..];
        let regular = body.iter().filter(|row| row.cells.len() == self.rows[index].cells.len()).count();
        (regular * 1000).checked_div(body.len()).unwrap_or(if index == 0 { 1000 } else { 0 })
    }

    fn header(&self, head: &[u8], index: usize, exact: bool, options: &CsvOptions) -> Result<Header> {
        let row = &self.rows[index];
        let line = 1 + memchr::memchr_iter(b'\n', &head[..row.end - 1]).count() as u64;
        ensure!(
            self.has_titles_before(index),
            "line {line} is a header, but the rows above it are too wide or more than {MOST_TITLES} to be titles; \
             remove them, or set [csv] header = false if it is a record"
        );
        // Else the names would lose their spaces and the values not, so `country = 'Peru'` would match nothing.
        let padded = options.separator.is_none()
            && row.filled > 1
            && row.cells[1..row.filled].iter().all(|cell| cell.starts_with(b" "));
        let title = |cell: &[u8]| match exact {
            true => String::from_utf8(cell.to_vec())
                .context("the header is not UTF-8; set [csv] encoding, as in \"windows-1252\""),
            false => Ok(String::from_utf8_lossy(cell).into()),
        };
        let cells = row.cells[..row.filled].iter().map(|cell| if padded { cell.trim_ascii_start() } else { cell });
        let titles = Some(cells.map(title).collect::<Result<_>>()?);
        Ok(Header { syntax: Syntax::Csv(self.dialect), titles, bytes: row.end, lines: line, skipped: index, padded })
    }
}

/// `head` is whole lines. The rows of a `live` source are only those that have come so far.
pub(in crate::format) fn sniff(head: &[u8], options: &CsvOptions, expected: Expected, live: bool) -> Result<Header> {
    // Excel writes, and obeys, a first line such as `sep=;`.
    let (start, hinted) = match *head {
        [b's', b'e', b'p', b'=', separator, b'\n', ..] => (6, Some(separator)),
        [b's', b'e', b'p', b'=', separator, b'\r', b'\n', ..] => (7, Some(separator)),
        _ => (0, None),
    };
    let given = options.separator.or(hinted);
    let first_line = &head[..head.len().min(4096)];
    let separators = SEPARATORS.into_iter().filter(|&one| one == b',' || first_line.contains(&one));
    let separators: Vec<u8> = given.map_or_else(|| separators.collect(), |given| vec![given]);
    let readings: Vec<_> =
        separators.iter().map(|&separator| Reading::new(head, start, options.dialect(separator))).collect();
    let headerless = Header {
        syntax: Syntax::Csv(readings[0].dialect),
        titles: None,
        bytes: start,
        lines: start.min(1) as u64,
        skipped: 0,
        padded: false,
    };

    let (names, declared) = match &expected {
        Expected::Declared(names, _) => (Names::new(names), true),
        Expected::Titles(names) => (Names::new(names), false),
        Expected::Needed(names) => (Names::new(names), false),
    };
    if options.header != Some(false) && !matches!(expected, Expected::Needed(_)) {
        let found = readings.iter().rev().filter_map(|reading| Some((reading, reading.named_header(&names)?)));
        if let Some((reading, (index, _))) = found.max_by_key(|(_, (_, matches))| *matches) {
            return reading.header(head, index, !declared, options);
        }
    }
    if let Expected::Declared(names, reads_on) = expected
        && options.header != Some(true)
    {
        let rows =
            |reading: &Reading, test: &dyn Fn(usize) -> bool| reading.rows.iter().all(|row| test(row.cells.len()));
        let other = readings[1..].iter().find(|other| rows(other, &|width| width == names.len()));
        let no_comma = rows(&readings[0], &|width| width == 1) && (!live || readings.len() > 1);
        let misfit = other.is_some() && rows(&readings[0], &|width| width != names.len());
        if given.is_none() && reads_on && !readings[0].rows.is_empty() && (no_comma || misfit) {
            let likely =
                char::from(other.or(readings.last()).map_or(b',', |reading| reading.dialect.separator)).to_string();
            bail!(
                "it has no header, and commas do not split its first rows into the declared fields; set [csv] field_separator, as in {likely:?}"
            );
        }
        return Ok(headerless);
    }

    let mut choices = Vec::new();
    for reading in readings.iter().filter(|reading| !reading.rows.is_empty()) {
        let (mut index, mut doubt) = reading.shaped_header();
        if doubt && options.header == Some(true) {
            (index, doubt) = (0, false);
        }
        // The names that the topology reads outweigh the shape.
        let matches = |index: usize| reading.rows[index].matches(&names);
        let named = (0..reading.rows.len())
            .rev()
            .filter(|&other| reading.has_titles_before(other))
            .max_by_key(|&other| matches(other));
        match named {
            Some(named) if matches(named) > matches(index) => (index, doubt) = (named, false),
            _ => doubt &= index == 0 || matches(index) == matches(0),
        }
        let width = reading.rows[index].filled;
        choices.push(((matches(index), width > 1, reading.regularity(index), width), reading, index, doubt));
    }
    choices.sort_by_key(|(score, ..)| std::cmp::Reverse(*score));
    match &choices[..] {
        [] => Ok(headerless),
        [(best, one, ..), (next, other, ..), ..] if best == next && best.1 => {
            let [one, other] = [one, other].map(|reading| char::from(reading.dialect.separator));
            bail!("both {one:?} and {other:?} could be its separator; set [csv] field_separator")
        }
        [(.., true), ..] => bail!(
            "its first row is narrower than the rows below, so it may be a title or the header; \
             set [csv] header = true if it is the header, or declare the columns in [fields]"
        ),
        [(_, reading, index, _), ..] => reading.header(head, *index, !declared, options),
    }
}
