//! The components that a topology can name.

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;

use crate::config::{missing_key, read_config, suggest};
use crate::engine::{AnyFilter, Keyed, Merging, Stateless, guard};
use crate::metrics::Stats;
use crate::{Commit, Delivery, Feed, Filter, Input, KeyedFilter, MergeFilter, Metrics, Output, Records, Result, Run};
use crate::{Schedule, Setup, Upload};

/// The five kinds of component.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Kind {
    Input,
    Filter,
    Output,
    Upload,
    Metrics,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What help and the reference know of a component.
#[derive(Clone, Debug)]
pub struct Description {
    /// Its kind.
    pub kind: Kind,
    /// Its name.
    pub name: &'static str,
    /// The JSON Schema of its config, with the doc comments.
    pub schema: Schema,
}

pub(crate) enum Built {
    Input(Box<dyn AnyInput>),
    Filter(Box<dyn AnyFilter>),
    Output(Box<dyn AnyOutput>),
    Upload(Box<dyn AnyUpload>),
    Metrics(Box<dyn AnyMetrics>),
}

type Versions = fn(&str) -> Result<Option<String>>;
type Build = dyn Fn(&mut Setup) -> Option<Built> + Send + Sync;

#[derive(Clone)]
struct Entry {
    kind: Kind,
    name: &'static str,
    schema: fn() -> Schema,
    build: std::sync::Arc<Build>,
}

/// Components by kind and name. A name matches in any case, and a later one replaces an earlier.
#[derive(Clone, Default)]
pub struct Registry {
    entries: Vec<Entry>,
    pub(crate) versions: Option<Versions>,
}

impl Registry {
    /// Adds an input.
    pub fn input<T: Input>(&mut self) -> &mut Self {
        self.input_with(T::build)
    }

    /// Adds an input that `build` makes, for one that needs something of the program's.
    pub fn input_with<T: Input>(
        &mut self,
        build: impl Fn(T::Config, &mut Setup) -> Result<T> + Send + Sync + 'static,
    ) -> &mut Self {
        self.add(Kind::Input, T::NAME, build, |input| Built::Input(Box::new(input)))
    }

    /// Adds a stateless filter.
    pub fn filter<T: Filter>(&mut self) -> &mut Self {
        self.add(Kind::Filter, T::NAME, T::build, |filter| Built::Filter(Box::new(Stateless(filter))))
    }

    /// Adds a filter whose workers' states merge.
    pub fn merge_filter<T: MergeFilter>(&mut self) -> &mut Self {
        self.add(Kind::Filter, T::NAME, T::build, |filter| Built::Filter(Box::new(Merging(filter))))
    }

    /// Adds a filter with state for each key.
    pub fn keyed_filter<T: KeyedFilter>(&mut self) -> &mut Self {
        self.add(Kind::Filter, T::NAME, T::build, |filter| Built::Filter(Box::new(Keyed::new(filter))))
    }

    /// Adds an output.
    pub fn output<T: Output>(&mut self) -> &mut Self {
        self.output_with(T::build)
    }

    /// Adds an output that `build` makes, for one that needs something of the program's.
    pub fn output_with<T: Output>(
        &mut self,
        build: impl Fn(T::Config, &mut Setup) -> Result<T> + Send + Sync + 'static,
    ) -> &mut Self {
        self.add(Kind::Output, T::NAME, build, |output| Built::Output(Box::new(output)))
    }

    /// Adds an upload.
    pub fn upload<T: Upload>(&mut self) -> &mut Self {
        self.upload_with(T::build)
    }

    /// Adds an upload that `build` makes, for one that needs something of the program's.
    pub fn upload_with<T: Upload>(
        &mut self,
        build: impl Fn(T::Config, &mut Setup) -> Result<T> + Send + Sync + 'static,
    ) -> &mut Self {
        self.add(Kind::Upload, T::NAME, build, |upload| Built::Upload(Box::new(upload)))
    }

    /// Adds a metrics reporter.
    pub fn metrics<T: Metrics>(&mut self) -> &mut Self {
        self.add(Kind::Metrics, T::NAME, T::build, |metrics| Built::Metrics(Box::new(metrics)))
    }

    /// Sets how `build` finds the [`Source::version`](crate::Source::version) of a URL that a filter
    /// [reads](Setup::reads). Without a version, the topology is always out of date.
    pub fn versions(&mut self, find: Versions) -> &mut Self {
        self.versions = Some(find);
        self
    }

    /// Every component, by kind and then by name.
    pub fn describe(&self) -> Vec<Description> {
        let describe = |entry: &Entry| Description { kind: entry.kind, name: entry.name, schema: (entry.schema)() };
        let mut all: Vec<_> = self.entries.iter().map(describe).collect();
        all.sort_by_key(|one| (one.kind, one.name.to_lowercase()));
        all
    }

    /// The name as registered, or the mistake.
    pub(crate) fn resolve(&self, kind: Kind, name: &str) -> Result<&'static str, String> {
        let names: Vec<_> = self.entries.iter().filter(|entry| entry.kind == kind).map(|entry| entry.name).collect();
        let found = names.iter().copied().find(|own| own.eq_ignore_ascii_case(name));
        found.ok_or_else(|| format!("no {kind} named {name:?}; {}", suggest(name, &names)))
    }

    /// Builds a resolved component from `setup`'s section, to which any mistake is reported.
    pub(crate) fn build(&self, kind: Kind, name: &str, setup: &mut Setup) -> Option<Built> {
        (self.entries.iter().find(|entry| entry.kind == kind && entry.name == name)?.build)(setup)
    }

    fn add<C: DeserializeOwned + JsonSchema + 'static, T: 'static>(
        &mut self,
        kind: Kind,
        name: &'static str,
        build: impl Fn(C, &mut Setup) -> Result<T> + Send + Sync + 'static,
        erase: fn(T) -> Built,
    ) -> &mut Self {
        let schema = || schemars::schema_for!(C);
        let build = move |setup: &mut Setup| {
            let (section, label) = (setup.section, setup.label);
            let Some(config) = read_config(section, label, setup.scope.variables, &mut setup.scope.mistakes) else {
                // Serde names only the first missing key.
                let schema = schema();
                let required = schema.get("required").and_then(|keys| keys.as_array()).into_iter().flatten();
                for key in required.filter_map(|key| key.as_str()) {
                    if section.get("config").and_then(|config| config.get(key)).is_none() {
                        setup.report(section.line_of("config"), missing_key(key));
                    }
                }
                return None;
            };
            let built = guard(|| build(config, setup));
            built.map_err(|error| setup.report(section.line, format!("{error:#}"))).ok().map(erase)
        };
        self.entries.retain(|entry| entry.kind != kind || !entry.name.eq_ignore_ascii_case(name));
        self.entries.push(Entry { kind, name, schema, build: std::sync::Arc::new(build) });
        self
    }
}

/// Declares the object-safe twin of a component trait, with the one impl that forwards to it.
macro_rules! erased {
    ($twin:ident: $component:ident $(+ $bound:ident)* { $(fn $name:ident(self: $this:ty $(, $arg:ident: $kind:ty)*) -> $out:ty;)* }) => {
        pub(crate) trait $twin: Send $(+ $bound)* {
            $(fn $name(self: $this $(, $arg: $kind)*) -> $out;)*
        }

        impl<T: $component> $twin for T {
            $(fn $name(self: $this $(, $arg: $kind)*) -> $out {
                $component::$name(self $(, $arg)*)
            })*
        }
    };
}

erased!(AnyInput: Input {
    fn open(self: &mut Self, run: &Run) -> Result<()>;
    fn run(self: &mut Self, feed: &Feed) -> Result<()>;
    fn close(self: &mut Self) -> Result<()>;
});

erased!(AnyOutput: Output + ForkOutput {
    fn open(self: &mut Self, run: &Run) -> Result<()>;
    fn write(self: &mut Self, records: &mut Records) -> Result<()>;
    fn tick(self: &mut Self) -> Result<()>;
    fn can_checkpoint(self: &Self) -> bool;
    fn checkpoint(self: &mut Self, commit: &mut Commit) -> Result<()>;
});

erased!(AnyUpload: Upload + Sync {
    fn open(self: &mut Self, run: &Run) -> Result<Vec<PathBuf>>;
    fn schedule(self: &Self) -> Schedule;
    fn staged(self: &Self, path: &Path) -> Result<PathBuf>;
    fn send(self: &Self, delivery: &Delivery) -> Result<()>;
    fn destination(self: &Self, path: &Path) -> Result<Option<String>>;
    fn stored(self: &Self, paths: &[PathBuf]) -> Result<Vec<bool>>;
    fn retract(self: &Self, path: &Path) -> Result<()>;
});

erased!(AnyMetrics: Metrics {
    fn open(self: &mut Self, run: &Run) -> Result<()>;
    fn report(self: &mut Self, stats: &Stats) -> Result<()>;
});

pub(crate) trait ForkOutput {
    fn fork(&self) -> Option<Box<dyn AnyOutput>>;
}

impl<T: Output> ForkOutput for T {
    fn fork(&self) -> Option<Box<dyn AnyOutput>> {
        Some(Box::new(Output::fork(self)?))
    }
}
