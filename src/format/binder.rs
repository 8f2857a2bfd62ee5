//! Binds each source's columns to the topology's fields.

use std::sync::{Arc, OnceLock};

use anyhow::{bail, ensure};
use parking_lot::Mutex;

use super::csv::sniff::{Expected, sniff};
use super::{CsvOptions, Format, Keys, json};
use crate::config::suggest_or;
use crate::record::{FieldTable, Layout, Syntax, normalize};
use crate::{Column, Result};

/// What stands before a source's records.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Header {
    pub syntax: Syntax,
    pub titles: Option<Vec<String>>,
    /// Its length, with the title rows.
    pub bytes: usize,
    pub lines: u64,
    /// How many title rows stood above it.
    pub skipped: usize,
    /// Whether a space follows each of its separators, and so is no part of a value.
    pub padded: bool,
}

pub(crate) struct Binder {
    pub fields: FieldTable,
    pub csv: CsvOptions,
    pub format: Option<Format>,
    pub max_record: usize,
    /// Without `[fields]`, the first source's header.
    pub titles: OnceLock<Vec<String>>,
    last: Mutex<Option<(Header, Arc<Layout>)>>,
}

impl Binder {
    pub fn new(fields: FieldTable, csv: CsvOptions, format: Option<Format>, max_record: usize) -> Binder {
        Binder { fields, csv, format, max_record, titles: OnceLock::new(), last: Mutex::default() }
    }

    pub fn format_of(&self, name: &str) -> Format {
        self.format.unwrap_or_else(|| Format::of_name(name))
    }

    /// Whether the fields are known, so that sources may be opened in any order.
    pub fn is_settled(&self) -> bool {
        self.fields.declared.is_some() || self.titles.get().is_some()
    }

    /// Whether the first lines of a stream leave no room for a title above a header.
    pub fn is_plain(&self, name: &str, head: &[u8]) -> bool {
        let Some(declared) = &self.fields.declared else { return self.format_of(name) != Format::Csv };
        let first = head.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let cells = first.trim_ascii_end().split(|&byte| byte == self.csv.separator.unwrap_or(b','));
        self.format_of(name) != Format::Csv || cells.filter(|cell| !cell.is_empty()).count() >= declared.len().min(2)
    }

    /// The header of a stream of messages, which has none.
    pub fn no_header(&self, name: &str) -> Result<Header> {
        let syntax = match self.format_of(name) {
            Format::Csv => {
                ensure!(
                    self.fields.declared.is_some(),
                    "messages have no header; declare [fields], or set format under [input]"
                );
                Syntax::Csv(self.csv.dialect(self.csv.separator.unwrap_or(b',')))
            }
            Format::Jsonl => Syntax::Json,
            Format::Lines => Syntax::Plain,
            Format::Parquet => bail!("Parquet comes in files, not in messages; change format under [input]"),
        };
        Ok(Header { syntax, ..Header::default() })
    }

    pub fn sniff(&self, name: &str, head: &[u8], live: bool) -> Result<Header> {
        match self.format_of(name) {
            Format::Csv => {}
            Format::Jsonl => return Ok(Header { titles: json::sniff(head)?, ..self.no_header(name)? }),
            Format::Lines | Format::Parquet => return self.no_header(name),
        }
        let first_line = head.trim_ascii_start().split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        ensure!(
            self.format.is_some() || self.fields.declared.is_some() || json::first_keys(first_line).is_none(),
            "it is JSON lines, not CSV; set format = \"jsonl\" under [input]"
        );
        let needed: Vec<&str> =
            self.fields.named.iter().filter(|named| named.needed_by.is_some()).map(|named| &*named.name).collect();
        let expected = match (&self.fields.declared, self.titles.get()) {
            (Some(names), _) => Expected::Declared(names, needed.iter().any(|name| *name != names[0])),
            (None, Some(titles)) => Expected::Titles(titles),
            (None, None) => Expected::Needed(needed),
        };
        sniff(head, &self.csv, expected, live)
    }

    pub fn bind(&self, header: &Header) -> Result<Arc<Layout>> {
        let mut last = self.last.lock();
        if let Some((_, layout)) =
            last.as_ref().filter(|(known, _)| known.syntax == header.syntax && known.titles == header.titles)
        {
            return Ok(layout.clone());
        }
        let layout = Arc::new(match header.syntax {
            Syntax::Json => self.by_key(header)?,
            _ => {
                let width = header.titles.as_ref().map(|titles| titles.len() as u32);
                self.attach(
                    Layout { syntax: header.syntax, columns: self.columns(header)?, width, ..Layout::default() },
                    header,
                )?
            }
        });
        *last = Some((header.clone(), layout.clone()));
        Ok(layout)
    }

    /// The layout of a JSON source that was bound before it had shown a record, once `chunk` has one.
    pub fn settle(&self, layout: &Layout, chunk: &[u8]) -> Option<Arc<Layout>> {
        let awaited = layout.syntax == Syntax::Json && layout.width.is_none();
        let titles = awaited.then(|| json::first_keys(chunk))??;
        // Keys that cannot be bound must not end a daemon, and the next chunk may have others.
        self.bind(&Header { syntax: layout.syntax, titles: Some(titles), ..Header::default() }).ok()
    }

    fn columns(&self, header: &Header) -> Result<Vec<Column>> {
        Ok(match (&self.fields.declared, &header.titles) {
            (Some(names), _) if header.syntax == Syntax::Plain => {
                let line = names.iter().position(|name| name == "line").unwrap_or(0);
                names.iter().enumerate().map(|(index, name)| column(name, (index == line).then_some(0))).collect()
            }
            (Some(names), None) => names.iter().enumerate().map(|(at, name)| column(name, Some(at))).collect(),
            (Some(names), Some(titles)) => by_declared_name(names, titles),
            (None, Some(titles)) => by_first_header(self.titles.get_or_init(|| titles.clone()), titles)?,
            (None, None) => bail!("it has no header to take the fields from; declare them in [fields]"),
        })
    }

    /// Binds JSON, whose titles are the keys of the source's first record. Any other record may have
    /// other keys.
    fn by_key(&self, header: &Header) -> Result<Layout> {
        let own = header.titles.as_deref().unwrap_or_default();
        if self.fields.declared.is_none() && !own.is_empty() && self.titles.set(own.into()).is_ok() {
            self.warn_of_absent(own);
        }
        let names = self.fields.declared.as_ref().or(self.titles.get()).map_or(&[][..], Vec::as_slice);
        let (places, taken) = pair(names, own);
        let carried =
            own.iter().zip(taken).filter(|(_, taken)| !taken && self.fields.declared.is_some()).map(|(key, _)| key);
        let columns =
            names.iter().chain(carried).enumerate().map(|(at, title)| column(title, Some(at))).collect::<Vec<_>>();
        let width = header.titles.as_ref().map(|_| columns.len() as u32);
        let mut layout =
            self.attach(Layout { syntax: header.syntax, columns, width, ..Layout::default() }, &Header::default())?;
        let spellings = places.into_iter().zip(0..).filter_map(|(place, at)| Some((&*own[place?], at)));
        Keys::bind(&mut layout, &self.fields, spellings);
        Ok(layout)
    }

    /// A misspelt key cannot be told from an optional one, and would read as empty without a word.
    fn warn_of_absent(&self, keys: &[String]) {
        let names: Vec<String> = keys.iter().map(|key| normalize(key)).collect();
        for named in self.fields.named.iter().filter(|named| !names.contains(&normalize(&named.name))) {
            if let Some(place) = &named.needed_by {
                tracing::warn!(
                    "{place}: the first record has no key {:?}; it reads as empty wherever it is missing",
                    named.name
                );
            }
        }
    }

    /// The layout of records that a filter makes from nothing.
    pub fn blank(&self) -> Arc<Layout> {
        let titles = self.fields.declared.as_ref().or(self.titles.get()).cloned().unwrap_or_default();
        let columns = titles.iter().enumerate().map(|(at, title)| column(title, Some(at))).collect();
        Arc::new(self.attach(Layout { columns, ..Layout::default() }, &Header::default()).unwrap_or_default())
    }

    /// Gives each field of the topology its column.
    fn attach(&self, mut layout: Layout, header: &Header) -> Result<Layout> {
        let own = self.fields.declared.as_ref().map_or(layout.columns.len(), Vec::len);
        let names: Vec<String> = match self.fields.declared {
            Some(_) => Vec::new(),
            None => layout.columns.iter().map(|column| normalize(&column.title)).collect(),
        };
        let mut missing = Vec::new();
        for (field, named) in self.fields.iter().filter(|(_, named)| named.from_source) {
            let mut found: Vec<usize> = (0..own).filter(|&index| layout.columns[index].title == named.name).collect();
            if found.is_empty() {
                let name = normalize(&named.name);
                found.extend((0..names.len()).filter(|&index| names[index] == name));
            }
            ensure!(
                found.len() < 2,
                "{} of its columns are named {:?}; rename them, or use the cell as written",
                found.len(),
                named.name
            );
            let at = found.first().and_then(|&index| layout.columns[index].at);
            layout.reads.extend(at.map(|at| (field, at)));
            if let Some(&index) = found.first() {
                let first = *layout.columns[index].field.get_or_insert(field);
                let others = layout.aliases.iter().filter(|(one, _)| *one == first).map(|&(_, other)| other);
                for other in others.chain([first]).filter(|&other| other != field).collect::<Vec<_>>() {
                    layout.aliases.extend([(field, other), (other, field)]);
                }
            }
            if let (Some(place), None, Some(titles)) = (&named.needed_by, at, &header.titles) {
                let choices: Vec<String> = titles.iter().map(|title| normalize(title)).collect();
                missing.push(format!(
                    "{place}: its header has no {:?}; {}",
                    named.name,
                    suggest_or(&named.name, &choices, named.remedy)
                ));
            }
        }
        ensure!(missing.is_empty(), "{}", missing.join("\n"));
        Ok(layout)
    }
}

fn column(title: &str, at: Option<usize>) -> Column {
    Column { title: title.into(), at: at.map(|at| at as u32), field: None }
}

/// For each name, the position of a title that it is: as written first, and then as a field name.
fn pair(names: &[String], titles: &[String]) -> (Vec<Option<usize>>, Vec<bool>) {
    let (mut places, mut taken) = (vec![None; names.len()], vec![false; titles.len()]);
    for spell in [str::to_owned, normalize] {
        let mut free: foldhash::HashMap<String, Vec<usize>> = Default::default();
        for at in (0..titles.len()).rev().filter(|&at| !taken[at]) {
            free.entry(spell(&titles[at])).or_default().push(at);
        }
        for (name, place) in names.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
            *place = free.get_mut(&spell(name)).and_then(Vec::pop).inspect(|&at| taken[at] = true);
        }
    }
    (places, taken)
}

fn by_declared_name(names: &[String], titles: &[String]) -> Vec<Column> {
    let (mut places, mut taken) = pair(names, titles);
    for at in 0..names.len().min(titles.len()) {
        let (name, title) = (normalize(&names[at]), normalize(&titles[at]));
        if places[at].is_none() && !taken[at] && (name.starts_with(&title) || title.starts_with(&name)) {
            (places[at], taken[at]) = (Some(at), true);
        }
    }
    let carried = (0..titles.len()).filter(|&at| !taken[at]).map(|at| column(&titles[at], Some(at)));
    names.iter().zip(places).map(|(name, at)| column(name, at)).chain(carried).collect()
}

fn by_first_header(first: &[String], titles: &[String]) -> Result<Vec<Column>> {
    const REMEDY: &str = "give every source the same header, or declare the columns in [fields]";
    let (places, taken) = pair(first, titles);
    if let Some(index) = places.iter().position(Option::is_none) {
        bail!("it lacks the first source's column {:?}; {REMEDY}", first[index]);
    }
    if let Some(at) = taken.iter().position(|taken| !taken) {
        bail!("it has a column {:?} that the first source lacks; {REMEDY}", titles[at]);
    }
    Ok(first.iter().zip(places).map(|(title, at)| column(title, at)).collect())
}
