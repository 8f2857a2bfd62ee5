//! Builds every component of a topology and wires them, gathering all mistakes on the way.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use super::Loader;
use super::sections::*;
use super::validation::{Rule, Validation};
use crate::component::{Built, Scope, Wishes};
use crate::config::{self, Mistakes, Node, Pattern, suggest};
use crate::engine::{Digests, Edge, Graph, Nature, Part, Plan, Settings, Stage, Stateless, Work};
use crate::format::{Binder, CsvOptions, Format};
use crate::metrics::{Counter, Meter};
use crate::record::{FieldTable, Shape};
use crate::{Kind, Setup};

const REJECT_FIELDS: [&str; 5] = ["source", "line", "stage", "reason", "record"];

/// A point that records flow from.
#[derive(Clone)]
struct Point {
    /// The stage and its tag, or else the input or the rejects.
    after: Option<(usize, Option<usize>)>,
    shape: Shape,
    of_rejects: bool,
    /// The filter before it whose records no longer belong to one source.
    mixed_by: Option<String>,
}

struct Builder<'a> {
    loader: &'a Loader,
    scope: Scope<'a>,
    stages: Vec<Stage>,
    roots: Vec<Edge>,
    reject_roots: Vec<Edge>,
    /// What `from` can name.
    points: Vec<(String, Point)>,
}

pub(super) fn build(name: &str, root: &Node, loader: &Loader, meter: Meter) -> Result<Plan, Mistakes> {
    let scope = Scope {
        fields: FieldTable::default(),
        mistakes: Mistakes::new(name),
        variables: &loader.variables,
        csv: CsvOptions::default(),
        meter,
        users: Vec::new(),
        broken: Vec::new(),
        endless: false,
        partition: loader.partition,
    };
    let mut builder =
        Builder { loader, scope, stages: Vec::new(), roots: Vec::new(), reject_roots: Vec::new(), points: Vec::new() };
    let plan = builder.plan(name, root);
    plan.filter(|_| builder.scope.mistakes.all().is_empty()).ok_or(builder.scope.mistakes)
}

impl<'a> Builder<'a> {
    fn plan(&mut self, name: &str, root: &'a Node) -> Option<Plan> {
        self.read::<Document>(root, "topology");
        let general: GeneralSection = self.section(root, "general").unwrap_or_default();
        if general.max_record_size.0 > 512 << 20 {
            self.wrong(
                root.get("general")?.line_of("max_record_size"),
                "general: max_record_size: the limit is 512MiB",
            );
        }
        let chain: ChainSection = self.section(root, "filterchain").unwrap_or_default();
        let head: Option<InputSection> = self.section(root, "input");
        let format = head.as_ref().and_then(|head| head.format);
        self.fields_and_csv(root, format);
        for section in root.sections("user") {
            let name = self.read::<NamedSection>(section, "user").and_then(|user| user.name).unwrap_or_default();
            let allowed = self.loader.users.iter().any(|user| user.eq_ignore_ascii_case(&name));
            self.scope.users.push((name, section, allowed));
        }

        for (key, heading) in [("input", "[input]"), ("output", "[output]")] {
            if root.sections(key).is_empty() {
                self.wrong(0, format!("the topology has no {key}; add {heading} with a name"));
            }
        }
        let input = root.get("input").zip(head).and_then(|(section, head)| self.part(Kind::Input, section, &head.name));
        let mut end = Point {
            after: None,
            shape: Shape { source: true, written: Vec::new() },
            of_rejects: false,
            mixed_by: None,
        };
        let invalid = self.validation(root, general.dont_validate_fields, &mut end);
        self.chain(root, "", &mut end);
        let outputs = root.sections("output");
        let reject_fields = REJECT_FIELDS.map(|name| self.scope.fields.intern(name));
        let rejects = Point {
            after: None,
            shape: Shape { source: false, written: reject_fields.into() },
            of_rejects: true,
            mixed_by: None,
        };
        self.points.push(("rejects".into(), rejects));
        for (section, number) in outputs.iter().zip(1..) {
            self.output(section, if outputs.len() > 1 { format!("output {number}") } else { "output".into() }, &end);
        }
        if self.reject_roots.is_empty() {
            // Every field costs a little for each record, so these go unless something uses them.
            self.drop_unused(&reject_fields);
        }
        self.section::<super::Hooks>(root, "hooks");
        for (section, number) in root.sections("test").iter().zip(1..) {
            TestSection::read(section, number, &mut self.scope.mistakes);
        }
        let upload = self.optional(root, Kind::Upload);
        let metrics = self.optional(root, Kind::Metrics);
        for (name, section, _) in std::mem::take(&mut self.scope.users).into_iter().filter(|(.., used)| !used) {
            self.wrong(
                section.line,
                format!("user: nothing in this program reads a [[user]] named {name:?}; remove it"),
            );
        }

        let hash = |keys: &[&str]| {
            let mut text = format!("{:?}", (std::env::current_dir().ok(), self.loader.partition));
            keys.iter()
                .filter_map(|key| root.get(key))
                .for_each(|node| node.canonical(self.scope.variables, &mut text));
            digest(&text)
        };
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let buffered = self.stages.iter().filter(|stage| stage.buffers()).count();
        let settings = Settings {
            endless: self.scope.endless,
            workers: chain.procs.map_or(cpus, |procs| cpus.min(procs.get())),
            ordered: !self.scope.endless
                && (chain.procs.is_some_and(|procs| procs.get() == 1) || self.stages.iter().any(Stage::needs_order)),
            max_record: general.max_record_size.0 as usize,
            buffer_share: general.buffer_memory.0 as usize / buffered.max(1),
            checkpoint_interval: general.checkpoint_interval.map(|period| period.0),
            shutdown_timeout: general.shutdown_timeout.0,
            idle_timeout: general.idle_timeout.0,
            upload_backlog: general.upload_backlog.0,
            partition: self.loader.partition,
        };
        Some(Plan {
            name: name.into(),
            digests: Digests {
                job: if settings.endless { self.daemon(root, input.as_ref()) } else { hash(&["input", "output"]) },
                result: hash(&["fields", "csv", "validation", "input", "filter", "output", "upload", "user"]),
                intake: hash(&["csv", "input"]),
                upload: hash(&["upload"]),
                metrics: hash(&["metrics"]),
            },
            binder: Binder::new(self.scope.fields.clone(), self.scope.csv.clone(), format, settings.max_record),
            settings,
            input: input
                .and_then(|part| part.map(|built| if let Built::Input(input) = built { Some(input) } else { None }))?,
            upload: upload
                .and_then(|part| part.map(|built| if let Built::Upload(upload) = built { Some(upload) } else { None })),
            metrics: metrics.and_then(|part| {
                part.map(|built| if let Built::Metrics(metrics) = built { Some(metrics) } else { None })
            }),
            graph: Graph {
                stages: std::mem::take(&mut self.stages),
                roots: std::mem::take(&mut self.roots),
                reject_roots: std::mem::take(&mut self.reject_roots),
                reject_fields: reject_fields.into(),
                invalid,
                prepared: false,
            },
            meter: self.scope.meter.clone(),
        })
    }

    /// Names a daemon by what it reads and writes. Were it named by its whole config, a tuned
    /// setting would lose its positions.
    fn daemon(&self, root: &Node, input: Option<&Part<Built>>) -> String {
        let outputs = self.stages.iter().filter(|stage| matches!(stage.work, Work::Output { .. }));
        let ends = input.map(|part| (part.name, &part.wishes)).into_iter();
        let ends = ends.chain(outputs.map(|stage| (stage.name, &stage.wishes)));
        let mut text = format!("{:?}", (std::env::current_dir().ok(), self.loader.partition));
        for ((name, wishes), section) in ends.zip(root.sections("input").iter().chain(root.sections("output"))) {
            text += &format!("{:?}", (name, &wishes.paths, &wishes.subjects));
            if wishes.paths.is_empty() && wishes.subjects.is_empty() {
                section.canonical(self.scope.variables, &mut text);
            }
        }
        digest(&text)
    }

    /// Removes the last fields of the table if only the rejects would have had them.
    fn drop_unused(&mut self, fields: &[crate::Field]) {
        let in_use = |field| self.stages.iter().any(|stage| stage.shape.written.contains(&field));
        while let Some((field, named)) = self.scope.fields.iter().last()
            && fields.contains(&field)
            && !named.from_source
            && !in_use(field)
        {
            self.scope.fields.named.pop();
        }
    }

    fn wrong(&mut self, line: u32, message: impl ToString) {
        self.scope.mistakes.add(line, self.scope.variables.conceal(&message.to_string()));
    }

    fn read<T: DeserializeOwned>(&mut self, node: &Node, label: &str) -> Option<T> {
        config::read(node, label, self.scope.variables, &mut self.scope.mistakes)
    }

    fn section<T: DeserializeOwned>(&mut self, root: &Node, key: &str) -> Option<T> {
        self.read(root.get(key)?, key)
    }

    fn fields_and_csv(&mut self, root: &Node, format: Option<Format>) {
        let declared = self.section::<FieldsSection>(root, "fields").map(|fields| fields.names);
        if let Some((names, section)) = declared.as_ref().zip(root.get("fields")) {
            let mut seen = foldhash::HashSet::default();
            for name in names.iter().filter(|name| !seen.insert(*name)) {
                self.wrong(section.line_mentioning(name), format!("fields: {name:?} is declared twice; rename one"));
            }
            if names.is_empty() {
                self.wrong(
                    section.line,
                    "fields: names is empty; name the columns, or remove [fields] to use the header",
                );
            }
        }
        let csv: CsvSection = self.section(root, "csv").unwrap_or_default();
        let mut wrong = |key: &str, fault: &str| {
            self.wrong(root.get("csv").map_or(0, |csv| csv.line_of(key)), format!("csv: {key}: {fault}"))
        };
        let separator = csv.field_separator.map(|separator| separator.0);
        if matches!(separator, Some(b'\n' | b'\r')) || separator == Some(b'"') && csv.quote != Some(false) {
            wrong("field_separator", "a line end or a quote cannot separate fields");
        }
        let encoding = csv.encoding.map(|label| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()));
        if encoding == Some(None) {
            wrong("encoding", "no such encoding; use a name such as \"windows-1252\", \"utf-16le\" or \"shift_jis\"");
        }
        let decimal = csv.decimal.map_or(b'.', |decimal| decimal.0);
        if !b".,".contains(&decimal) {
            wrong("decimal", "it must be \".\" or \",\"");
        }
        if csv.header == Some(false) && declared.is_none() && format.is_none_or(|format| format == Format::Csv) {
            wrong("header", "with no header the columns need names; declare them in [fields]");
        }
        let encoding = encoding.flatten().filter(|&encoding| encoding != encoding_rs::UTF_8);
        self.scope.csv = CsvOptions {
            separator,
            header: csv.header,
            quote: csv.quote,
            decimal,
            encoding,
            declared: declared.is_some(),
        };
        self.scope.fields.declared = declared.or((format == Some(Format::Lines)).then(|| vec!["line".into()]));
    }

    /// Looks a component up and builds it. `place` is as in `filter 2`.
    fn component(
        &mut self,
        kind: Kind,
        section: &Node,
        name: &str,
        place: &str,
        shape: &mut Shape,
        mut wishes: Wishes,
    ) -> Option<Part<Built>> {
        let registry = &self.loader.registry;
        let name = registry
            .resolve(kind, name)
            .map_err(|fault| self.wrong(section.line_of("name"), format!("{place}: {fault}")))
            .ok()?;
        let label = format!("{place} ({name})");
        let built = registry.build(
            kind,
            name,
            &mut Setup { scope: &mut self.scope, shape, wishes: &mut wishes, section, label: &label },
        )?;
        Some(Part { component: built, name, label, wishes })
    }

    fn part(&mut self, kind: Kind, section: &Node, name: &str) -> Option<Part<Built>> {
        self.component(
            kind,
            section,
            name,
            &kind.to_string(),
            &mut Shape { source: true, written: Vec::new() },
            Wishes::default(),
        )
    }

    fn optional(&mut self, root: &Node, kind: Kind) -> Option<Part<Built>> {
        let section = root.get(&kind.to_string())?;
        let name = self.read::<NamedSection>(section, &kind.to_string())?.name;
        if name.is_none() && section.get("name").is_none() && section.get("config").is_some() {
            self.wrong(section.line, format!("{kind}: {}", config::missing_key("name")));
        }
        self.part(kind, section, &name?)
    }

    fn validation(&mut self, root: &Node, skip: bool, point: &mut Point) -> BTreeMap<String, Counter> {
        let mut rules = BTreeMap::new();
        for (name, node) in root.get("validation").map_or(&[][..], Node::entries) {
            let (shape, wishes) = (&mut point.shape, &mut Wishes::default());
            let field = Setup { scope: &mut self.scope, shape, wishes, section: node, label: "validation" }.field(name);
            if let Some(pattern) = self.read::<Pattern>(node, &format!("validation: {name}")) {
                let reason = format!("{name} does not match its [validation] pattern").into();
                rules.insert(name.clone(), Rule { field, pattern, reason, failures: Counter::default(), pending: 0 });
            }
        }
        let counters = rules.iter().map(|(name, rule)| (name.clone(), rule.failures.clone())).collect();
        if !skip && !rules.is_empty() {
            let work = Work::Filter(Box::new(Stateless(Validation(rules.into_values().collect()))));
            let part =
                Part { component: work, name: "validation", label: "validation".into(), wishes: Wishes::default() };
            let index = self.wire(part, "validation".into(), point.shape.clone(), point);
            self.stages[index].deliberate = true;
        }
        counters
    }

    /// Adds a stage after a point, which moves on to it.
    fn wire(&mut self, part: Part<Work>, key: String, shape: Shape, point: &mut Point) -> usize {
        let to = self.stages.len();
        let (edges, tag) = match point.after {
            Some((stage, tag)) => (&mut self.stages[stage].next, tag),
            None if point.of_rejects => (&mut self.reject_roots, None),
            None => (&mut self.roots, None),
        };
        // The chain goes last, so that outputs see records before its filters edit them.
        edges.insert(edges.iter().position(|edge| edge.chain).unwrap_or(edges.len()), Edge { tag, to, chain: false });
        let Part { component: work, name, label, mut wishes } = part;
        let feeder = point.after.map(|(stage, _)| &self.stages[stage]).filter(|stage| !stage.deliberate);
        wishes.after = feeder.map(|stage| stage.label.clone());
        // A filter's state follows its config, wherever a later topology moves it.
        let key = format!("{key}-{}", self.stages.iter().filter(|stage| stage.key.starts_with(&key)).count());
        let (cleared, of_rejects) = (self.scope.meter.cleared(), point.of_rejects);
        self.stages.push(Stage {
            work,
            name,
            label,
            fields: self.scope.fields.named.len(),
            key,
            shape,
            after: point.shape.clone(),
            wishes,
            cleared,
            of_rejects,
            deliberate: false,
            next: Vec::new(),
        });
        point.after = Some((to, None));
        to
    }

    /// Builds the filters of the topology, or of the output that `owner` names.
    fn chain(&mut self, parent: &'a Node, owner: &str, point: &mut Point) {
        for (section, number) in parent.sections("filter").iter().zip(1..) {
            let place = format!("{owner}filter {number}");
            let head = self.read::<FilterSection>(section, &place);
            let shape = point.shape.clone();
            self.scope.meter.next_stage();
            let part = head.as_ref().and_then(|head| {
                self.component(Kind::Filter, section, &head.name, &place, &mut point.shape, Wishes::default())
            });
            let part = part.and_then(|part| {
                part.map(|built| if let Built::Filter(filter) = built { Some(Work::Filter(filter)) } else { None })
            });
            let mut tags = Vec::new();
            if let Some(part) = part {
                let mut config = part.name.to_owned();
                section.get("config").inspect(|node| node.canonical(self.scope.variables, &mut config));
                tags = part.wishes.tags.clone();
                self.check_span(&part, section, point);
                let (before, key) = (point.after, format!("filter-{}", digest(&config)));
                let index = self.wire(part, key, shape, point);
                let edges = before.map_or(&mut self.roots, |(stage, _)| &mut self.stages[stage].next);
                edges.iter_mut().filter(|edge| edge.to == index).for_each(|edge| edge.chain = owner.is_empty());
            } else {
                self.scope.broken.push(section);
            }
            let Some(id) = head.and_then(|head| head.id) else { continue };
            if id == "rejects" || id.contains('.') || self.points.iter().any(|(other, _)| *other == id) {
                self.wrong(
                    section.line_of("id"),
                    format!("{place}: the id {id:?} is taken or holds a dot; choose another"),
                );
            }
            for (index, tag) in tags.iter().enumerate() {
                let after = point.after.map(|(stage, _)| (stage, Some(index)));
                self.points.push((format!("{id}.{tag}"), Point { after, ..point.clone() }));
            }
            self.points.push((id, point.clone()));
        }
    }

    /// Refuses a filter that needs every record where this process has only a share, and notes one
    /// that makes its records of several sources'.
    fn check_span(&mut self, part: &Part<Work>, section: &Node, point: &mut Point) {
        let Work::Filter(filter) = &part.component else { return };
        let partial = section.get("config").and_then(|config| config.get("Partial"));
        let partial = partial.is_some_and(|node| node.value == config::Value::Bool(true));
        if self.scope.partition.is_some() && filter.nature() != Nature::Stateless && !partial {
            let fault = "it spans records, and under --partition this process sees only its share of them; \
                         set Partial = true, and merge the shares' results in a second topology";
            self.wrong(section.line, format!("{}: {fault}", part.label));
        }
        if filter.nature() == Nature::Merging || (part.wishes.single && !point.shape.source) {
            point.mixed_by = Some(part.label.clone());
        }
    }

    fn output(&mut self, section: &'a Node, place: String, end: &Point) -> Option<()> {
        let head: OutputSection = self.read(section, &place)?;
        let mut point = end.clone();
        if let Some(from) = &head.from {
            if let Some((_, named)) = self.points.iter().find(|(id, _)| id == from) {
                point = named.clone();
            } else {
                let ids: Vec<&str> = self.points.iter().map(|(id, _)| id.as_str()).collect();
                self.wrong(
                    section.line_of("from"),
                    format!("{place}: from: no filter id or tag {from:?}; {}", suggest(from, &ids)),
                );
            }
        }
        self.chain(section, &format!("{place}, "), &mut point);
        self.scope.meter.next_stage();
        let procs = head.procs.map_or(1, usize::from);
        if procs > 1024 {
            self.wrong(section.line_of("procs"), format!("{place}: procs: the limit is 1024"));
            return None;
        }
        let mut setup = Setup {
            scope: &mut self.scope,
            shape: &mut point.shape,
            wishes: &mut Wishes::default(),
            section,
            label: &place,
        };
        let output_fields: Vec<_> = head.fields.iter().map(|name| (name.clone(), setup.field(name))).collect();
        let sharding = head.sharding.map(|name| setup.field(&name));

        let (mut instances, mut first) = (Vec::new(), None);
        for instance in 0..procs {
            let wishes = Wishes { output_fields: output_fields.clone(), instance, procs, ..Wishes::default() };
            let part = self.component(Kind::Output, section, &head.name, &place, &mut point.shape.clone(), wishes)?;
            let part = part.map(|built| {
                if let Built::Output(output) = built {
                    instances.push(output);
                    Some(())
                } else {
                    None
                }
            })?;
            first.get_or_insert_with(|| part.clone()).wishes.folders.extend(part.wishes.folders);
        }
        let upload = head.upload.unwrap_or(!point.of_rejects);
        let part = first?.map(|()| Some(Work::Output { instances, sharding, upload }))?;
        if let Some(filter) = point.mixed_by.as_ref().filter(|_| part.wishes.per_source) {
            let fault = format!(
                "it writes a file for each source, but the records of {filter} have none; put the source in a \
                 field before that filter, with MetadataUrl, and name the files by that field"
            );
            self.wrong(section.line, format!("{}: {fault}", part.label));
        }
        self.wire(part, "output".into(), point.shape.clone(), &mut point);
        Some(())
    }
}

/// A short name for a text.
pub(crate) fn digest(text: &str) -> String {
    use sha2::Digest;
    faster_hex::hex_string(&sha2::Sha256::digest(text)[..8])
}
