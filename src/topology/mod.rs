//! From a topology's text to a plan that the engine can run.

mod builder;
mod hooks;
mod outline;
mod sections;
mod trial;
mod validation;

use std::cell::RefCell;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde::de::DeserializeOwned;

pub(crate) use builder::digest;
pub(crate) use hooks::Hooks;
pub(crate) use outline::{Outline, Step};
pub(crate) use sections::{TestSection, schema};
pub(crate) use trial::{Draft, Tap};

use crate::config::{self, Mistakes, Node, Variables};
use crate::engine::Plan;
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
        self.draft(path.as_ref())?.check()
    }

    /// Checks a topology's text. Messages call it `name`.
    pub fn parse(&self, name: &str, text: &str) -> Result<Topology, Mistakes> {
        self.draft_of(name, text)?.check()
    }

    pub(crate) fn draft(&self, path: &Path) -> Result<Draft, Mistakes> {
        let name = path.display().to_string();
        let text = config::read_text(path)
            .map_err(|error| Mistakes::one(&name, format!("cannot read the topology: {error}")))?;
        self.draft_of(&name, &text)
    }

    fn draft_of(&self, name: &str, text: &str) -> Result<Draft, Mistakes> {
        let mut mistakes = Mistakes::new(name);
        let root = Node::parse(text, &self.variables, &mut mistakes).ok_or(mistakes)?;
        Ok(Draft { name: name.into(), root, loader: self.clone() })
    }
}

type Adjust = Arc<dyn Fn(&mut Plan) + Send + Sync>;

/// A topology without mistakes, ready to run.
pub struct Topology {
    name: String,
    root: Arc<Node>,
    loader: Loader,
    /// The plan that checking it made, for its first run.
    checked: Option<Plan>,
    /// What a project command changes in each of its plans.
    adjust: Option<Adjust>,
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

    /// Runs it to its end, or until [`RunOptions::control`] stops it, and then its `[hooks]`.
    pub fn run(self, options: &RunOptions) -> Summary {
        self.hooks().around(self, options)
    }

    /// The same topology, with each of its plans changed.
    pub(crate) fn adjusted(&self, adjust: impl Fn(&mut Plan) + Send + Sync + 'static) -> Topology {
        let (name, root, loader) = (self.name.clone(), self.root.clone(), self.loader.clone());
        Topology { name, root, loader, checked: None, adjust: Some(Arc::new(adjust)) }
    }

    pub(crate) fn variables(&self) -> &Variables {
        &self.loader.variables
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.loader.registry
    }

    /// The values of the variables in the configs of the outputs and the upload.
    pub(crate) fn output_variables(&self) -> Vec<String> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{?([A-Za-z_][A-Za-z0-9_]*)").expect("valid"));
        let values = RefCell::new(Vec::new());
        let sections = self.root.sections("output").iter().chain(self.root.get("upload"));
        for config in sections.filter_map(|section| section.get("config")) {
            config.find(&|text| {
                let value = |name: &str| self.variables().expand(&format!("${{{name}}}"), false).ok();
                values.borrow_mut().extend(NAME.captures_iter(text).filter_map(|found| value(&found[1])));
                false
            });
        }
        values.into_inner()
    }

    pub(crate) fn take_plan(&mut self) -> Result<Plan, Mistakes> {
        self.checked.take().map_or_else(|| self.plan(), Ok)
    }

    pub(crate) fn plan(&self) -> Result<Plan, Mistakes> {
        self.plan_with(Meter::default())
    }

    /// A plan whose components go on with a running topology's series.
    pub(crate) fn plan_with(&self, meter: Meter) -> Result<Plan, Mistakes> {
        let mut plan = builder::build(&self.name, &self.root, &self.loader, meter)?;
        self.adjust.iter().for_each(|adjust| adjust(&mut plan));
        Ok(plan)
    }
}
