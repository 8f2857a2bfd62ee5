//! From a topology's text to a plan that the engine can run.

mod builder;
mod sections;
mod validation;

use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;

pub(crate) use sections::schema;

use crate::config::{self, Mistakes, Node, Variables};
use crate::engine::{self, Plan};
use crate::metrics::Meter;
use crate::{Registry, RunOptions, Summary};

/// Loads topologies with a registry's components.
#[derive(Clone)]
pub struct Loader {
    registry: Registry,
    variables: Variables,
    partition: Option<(u32, u32)>,
    users: Vec<String>,
}

impl Loader {
    /// A loader whose variables are the environment's.
    pub fn new(registry: &Registry) -> Loader {
        Loader { registry: registry.clone(), variables: Variables::default(), partition: None, users: Vec::new() }
    }

    /// Sets the variables.
    pub fn variables(self, variables: Variables) -> Loader {
        Loader { variables, ..self }
    }

    /// Makes the process read share `index` (from 0) of `count` shares of the sources.
    ///
    /// # Panics
    /// If `index` is not below `count`.
    pub fn partition(self, index: u32, count: u32) -> Loader {
        assert!(index < count, "partitions count from 0");
        Loader { partition: Some((index, count)), ..self }
    }

    /// Allows a `[[user]]` section that no component asks for, to be read by [`Topology::user`].
    pub fn user(mut self, name: &str) -> Loader {
        self.users.push(name.into());
        self
    }

    /// Reads and checks a topology file.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Topology, Mistakes> {
        let name = path.as_ref().display().to_string();
        let text = config::read_text(path.as_ref())
            .map_err(|error| Mistakes::one(&name, format!("cannot read the topology: {error}")))?;
        self.parse(&name, &text)
    }

    /// Checks a topology's text. Messages call it `name`.
    pub fn parse(&self, name: &str, text: &str) -> Result<Topology, Mistakes> {
        let mut mistakes = Mistakes::new(name);
        let root = Node::parse(text, &self.variables, &mut mistakes).ok_or(mistakes)?;
        let mut topology = Topology { name: name.into(), root: Arc::new(root), loader: self.clone(), checked: None };
        topology.checked = Some(topology.plan()?);
        Ok(topology)
    }
}

/// A topology without mistakes, ready to run.
pub struct Topology {
    name: String,
    root: Arc<Node>,
    loader: Loader,
    /// The plan that checking it made, for its first run.
    checked: Option<Plan>,
}

impl Topology {
    /// Reads and checks a topology file. [`Loader`] has the options.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Topology, Mistakes> {
        Loader::new(registry).load(path)
    }

    /// Its file's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether its input never ends by itself.
    pub fn is_endless(&self) -> bool {
        self.checked.as_ref().is_some_and(|plan| plan.settings.endless)
    }

    /// Whether an output writes to stdout.
    pub fn uses_stdout(&self) -> bool {
        self.checked.iter().flat_map(|plan| &plan.graph.stages).any(|stage| stage.wishes.stdout)
    }

    /// The config of the `[[user]]` section with this name, if there is one.
    pub fn user<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Mistakes> {
        let mut mistakes = Mistakes::new(&self.name);
        let named = |section: &&Node| {
            section.get("name").is_some_and(|own| own.find(&|own| own.eq_ignore_ascii_case(name)).is_some())
        };
        let section = self.root.sections("user").iter().find(named);
        let config = section.and_then(|section| {
            config::read_config(section, &format!("user {name}"), &self.loader.variables, &mut mistakes)
        });
        if mistakes.all().is_empty() { Ok(config) } else { Err(mistakes) }
    }

    /// Runs it to its end, or until [`RunOptions::control`] stops it.
    pub fn run(self, options: &RunOptions) -> Summary {
        engine::run(self, options)
    }

    pub(crate) fn take_plan(&mut self) -> Result<Plan, Mistakes> {
        self.checked.take().map_or_else(|| self.plan(), Ok)
    }

    fn plan(&self) -> Result<Plan, Mistakes> {
        self.plan_with(Meter::default())
    }

    /// A plan whose components go on with a running topology's series.
    pub(crate) fn plan_with(&self, meter: Meter) -> Result<Plan, Mistakes> {
        builder::build(&self.name, &self.root, &self.loader, meter)
    }
}
