//! What a component may ask and declare while it is built.

use std::fmt::Display;
use std::path::PathBuf;

use serde::de::DeserializeOwned;

use crate::config::{self, Mistakes, Node, Variables, suggest_or};
use crate::format::CsvOptions;
use crate::metrics::Meter;
use crate::record::{FieldTable, Shape, normalize};
use crate::{Field, Sieve, Tag};

/// What all the components of one topology share while they are built.
pub(crate) struct Scope<'a> {
    pub fields: FieldTable,
    pub mistakes: Mistakes,
    pub variables: &'a Variables,
    pub csv: CsvOptions,
    pub meter: Meter,
    pub users: Vec<(String, &'a Node, bool)>,
    /// The sections of filters that could not be built, and so declared none of their fields.
    pub broken: Vec<&'a Node>,
    pub endless: bool,
    pub partition: Option<(u32, u32)>,
}

/// What one component has declared, or was given by its section.
#[derive(Clone, Default)]
pub(crate) struct Wishes {
    pub tags: Vec<String>,
    pub single: bool,
    pub sieves: Vec<Sieve>,
    pub resumable: bool,
    pub stdout: bool,
    pub per_source: bool,
    /// The label of the filter that feeds it.
    pub after: Option<String>,
    /// Folders in which its files will be.
    pub folders: Vec<PathBuf>,
    /// The paths that it reads or writes, as globs.
    pub paths: Vec<String>,
    /// What else it reads or writes.
    pub subjects: Vec<String>,
    pub output_fields: Vec<(String, Field)>,
    pub instance: usize,
    pub procs: usize,
}

/// A component's access to the topology while it is built.
///
/// A name that cannot be resolved is reported with its line and a suggestion, and building goes on
/// so that every mistake is shown at once. Such a topology never runs.
pub struct Setup<'a, 'b> {
    pub(crate) scope: &'a mut Scope<'b>,
    pub(crate) shape: &'a mut Shape,
    pub(crate) wishes: &'a mut Wishes,
    /// The component's section.
    pub(crate) section: &'a Node,
    /// As in `filter 2 (NotNull)`.
    pub(crate) label: &'a str,
}

impl Setup<'_, '_> {
    /// A field to read: one of the sources', or one that an earlier filter added.
    pub fn field(&mut self, name: &str) -> Field {
        self.field_or(name, "")
    }

    /// [`Setup::field`], with a further remedy for a name that is no field's and near to none.
    pub fn field_or(&mut self, name: &str, remedy: &'static str) -> Field {
        if let Some(field) = self.written(name) {
            return field;
        }
        let line = self.section.line_mentioning(name);
        if self.check_declared(name, line, remedy) {
            let place = format!("{}: {}", self.scope.mistakes.place(line), self.label);
            let field = self.source_field(name);
            let named = &mut self.scope.fields.named[field.index()];
            if named.needed_by.is_none() {
                (named.needed_by, named.remedy) = (Some(place), remedy);
            }
        }
        self.scope.fields.intern(name)
    }

    /// [`Setup::field`] for each name.
    pub fn fields(&mut self, names: &[impl AsRef<str>]) -> Vec<Field> {
        names.iter().map(|name| self.field(name.as_ref())).collect()
    }

    /// A field to write. If the topology has `[fields]` it must exist, as in Baker; if not, it is added.
    pub fn target(&mut self, name: &str) -> Field {
        if self.written(name).is_none() && self.has_declared_fields() {
            self.check_declared(name, self.section.line_mentioning(name), "");
        }
        self.add_field(name)
    }

    /// A field to write, added after the others unless it exists.
    pub fn add_field(&mut self, name: &str) -> Field {
        self.written(name).unwrap_or_else(|| {
            let field = if self.shape.source { self.source_field(name) } else { self.scope.fields.intern(name) };
            self.shape.written.push(field);
            field
        })
    }

    /// Declares that the records after this filter have these fields and no others. Resolve the
    /// fields to read first.
    pub fn replace_fields(&mut self, names: &[impl AsRef<str>]) -> Vec<Field> {
        let written: Vec<Field> = names.iter().map(|name| self.scope.fields.intern(name.as_ref())).collect();
        *self.shape = Shape { source: false, written: written.clone() };
        written
    }

    /// The names of the fields at this point, or `None` if only the data can tell.
    pub fn field_names(&self) -> Option<Vec<String>> {
        let mut names = if self.shape.source { self.scope.fields.declared.clone()? } else { Vec::new() };
        for &field in &self.shape.written {
            let name = self.scope.fields.name(field);
            if !names.iter().any(|known| known == name) {
                names.push(name.into());
            }
        }
        Some(names)
    }

    /// Declares a side output of a filter.
    pub fn tag(&mut self, name: &str) -> Tag {
        let tags = &mut self.wishes.tags;
        Tag(tags.iter().position(|tag| tag == name).unwrap_or_else(|| {
            tags.push(name.into());
            tags.len() - 1
        }))
    }

    /// Declares that a [`Filter`](crate::Filter) is not cloned: one instance gets every batch, each
    /// source's in order. What it emits outside `process` goes on at once, as a source of its own.
    pub fn single(&mut self) {
        self.wishes.single = true;
    }

    /// Declares a test that a record must pass for a filter to keep it. Several apply in this order.
    pub fn sieve(&mut self, sieve: Sieve) {
        self.wishes.sieves.push(sieve);
    }

    /// Reports a mistake on the line of a config key.
    pub fn mistake(&mut self, key: &str, message: impl Display) {
        let config = self.section.get("config");
        let line = config.and_then(|config| config.get(key)).map_or(self.section.line, |node| node.line);
        self.report(line, format!("{key}: {message}"));
    }

    /// Reports a mistake on the line of a string in the config, such as one item of a list.
    pub fn mistake_in(&mut self, value: &str, message: impl Display) {
        self.report(self.section.line_mentioning(value), message);
    }

    /// Declares that an input never ends by itself, which makes the run a daemon.
    pub fn endless(&mut self) {
        self.scope.endless = true;
    }

    /// Whether the topology's input is endless.
    pub fn is_endless(&self) -> bool {
        self.scope.endless
    }

    /// This process's share under `--partition`: its index and the count.
    pub fn partition(&self) -> Option<(u32, u32)> {
        self.scope.partition
    }

    /// `[csv]`.
    pub fn csv(&self) -> &CsvOptions {
        &self.scope.csv
    }

    /// Whether the topology has `[fields]`.
    pub fn has_declared_fields(&self) -> bool {
        self.scope.csv.declared
    }

    /// Makes counters, gauges and timers that the `[metrics]` component reports.
    pub fn meter(&self) -> &Meter {
        &self.scope.meter
    }

    /// The config of the `[[user]]` section with this name, if there is one and it is right.
    pub fn user<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let scope = &mut *self.scope;
        let (_, section, used) = scope.users.iter_mut().find(|(own, ..)| own.eq_ignore_ascii_case(name))?;
        *used = true;
        config::read_config(section, &format!("user {name}"), scope.variables, &mut scope.mistakes)
    }

    /// An output's `fields`, with their names.
    pub fn output_fields(&self) -> &[(String, Field)] {
        &self.wishes.output_fields
    }

    /// Which of an output's `procs` instances this is, from 0.
    pub fn instance(&self) -> usize {
        self.wishes.instance
    }

    /// An output's `procs`.
    pub fn procs(&self) -> usize {
        self.wishes.procs
    }

    /// Declares that what an output has checkpointed outlives the process, so that an interrupted
    /// batch may resume. Unless every output says so, a batch starts over.
    pub fn resumable(&mut self) {
        self.wishes.resumable = true;
    }

    /// Declares that an output writes to stdout, which moves the stats to stderr.
    pub fn uses_stdout(&mut self) {
        self.wishes.stdout = true;
    }

    /// Declares the folder below which an output's files will be. Unfinished ones are hidden there.
    pub fn writes_below(&mut self, folder: impl Into<PathBuf>) {
        self.wishes.folders.push(folder.into());
    }

    /// Declares, as a glob, files that an input or a filter reads. `build` orders topologies by it.
    pub fn reads(&mut self, glob: &str) {
        self.wishes.paths.push(glob.into());
    }

    /// Declares, as a glob, files that an output writes. `build` orders topologies by it.
    pub fn writes(&mut self, glob: &str) {
        self.wishes.paths.push(glob.into());
    }

    /// Names the stream, table or address that an input or output is for. A daemon finds its state
    /// by this and by the declared paths, so its other keys can be changed between runs. If a
    /// component declares neither, its whole config counts.
    pub fn subject(&mut self, name: impl Into<String>) {
        self.wishes.subjects.push(name.into());
    }

    /// Declares that each file of an output holds one source's records, and says whose with
    /// [`PendingFile::made_from`](crate::PendingFile::made_from). `build` can then redo single sources.
    pub fn per_source(&mut self) {
        self.wishes.per_source = true;
    }

    pub(crate) fn report(&mut self, line: u32, message: impl Display) {
        let message = self.scope.variables.conceal(&format!("{}: {message}", self.label));
        self.scope.mistakes.add(line, message);
    }

    /// The field of this name that an earlier filter wrote. Without `[fields]`, any spelling of it.
    fn written(&self, name: &str) -> Option<Field> {
        let fields = &self.scope.fields;
        let find = |same: &dyn Fn(&str) -> bool| self.shape.written.iter().copied().find(|&f| same(fields.name(f)));
        let loose = !self.has_declared_fields() && !self.shape.source;
        find(&|own| own == name).or_else(|| find(&|own| loose && normalize(own) == normalize(name)))
    }

    fn source_field(&mut self, name: &str) -> Field {
        let field = self.scope.fields.intern(name);
        self.scope.fields.named[field.index()].from_source = true;
        field
    }

    fn check_declared(&mut self, name: &str, line: u32, remedy: &str) -> bool {
        let Some(names) = self.field_names().filter(|names| !names.iter().any(|known| known == name)) else {
            return true;
        };
        if !self.scope.broken.iter().any(|section| section.find(&|text| text.contains(name)).is_some()) {
            self.report(line, format!("no field {name:?}; {}", suggest_or(name, &names, remedy)));
        }
        false
    }
}
