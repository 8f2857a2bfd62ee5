//! The sections of a topology, apart from the components' own configs.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::config::{self, Character, Mistakes, Node, Pattern, Period, Size, Value, Variables};
use crate::format::Format;

/// A table that is read later, and by another type.
#[derive(Deserialize, JsonSchema)]
#[schemars(inline, description = "")]
pub(super) struct Later(#[schemars(with = "serde_json::Map<String, serde_json::Value>")] IgnoredAny);

/// One table, or a list of them.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[expect(dead_code, reason = "only the schema uses it")]
enum Several<T> {
    One(T),
    Many(Vec<T>),
}

/// A topology: input, filters, outputs and upload.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Topology")]
#[expect(dead_code, reason = "it checks the section names and makes the schema; each section is read by itself")]
pub(super) struct Document {
    #[schemars(with = "Option<FieldsSection>")]
    fields: Option<Later>,
    #[schemars(with = "Option<CsvSection>")]
    csv: Option<Later>,
    #[schemars(with = "Option<GeneralSection>")]
    general: Option<Later>,
    /// A pattern for each field to check. A record that fails one goes no further.
    #[schemars(with = "Option<BTreeMap<String, Pattern>>")]
    validation: Option<Later>,
    #[schemars(with = "InputSection")]
    input: Option<Later>,
    #[schemars(with = "Option<ChainSection>")]
    filterchain: Option<Later>,
    #[schemars(with = "Option<Vec<FilterSection>>")]
    filter: Option<Later>,
    #[schemars(with = "Several<OutputSection>")]
    output: Option<Later>,
    #[schemars(with = "Option<UploadSection>")]
    upload: Option<Later>,
    #[schemars(with = "Option<MetricsSection>")]
    metrics: Option<Later>,
    #[schemars(with = "Option<Vec<UserSection>>")]
    user: Option<Later>,
    #[schemars(with = "Option<super::Hooks>")]
    hooks: Option<Later>,
    #[schemars(with = "Option<Vec<TestSection>>")]
    test: Option<Later>,
}

/// The names of the columns. Without it they come from the header, or from the JSON keys.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FieldsSection {
    /// The names, in the order of a file that has no header.
    pub names: Vec<String>,
}

/// How CSV is read and written.
#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct CsvSection {
    /// By default the header settles it among comma, semicolon, tab and bar, and output has commas.
    pub field_separator: Option<Character>,
    /// Whether sources start with a header. By default it is found.
    pub header: Option<bool>,
    /// Whether double quotes enclose values. On, unless the separator is a control character other than tab.
    pub quote: Option<bool>,
    /// The sources' encoding, such as `windows-1252`. UTF-8 by default; a byte-order mark wins.
    pub encoding: Option<String>,
    /// The decimal mark of numbers: `.` (the default) or `,`.
    pub decimal: Option<Character>,
}

/// Limits and timing.
#[derive(Clone, Deserialize, serde::Serialize, JsonSchema)]
#[serde(default)]
pub(crate) struct GeneralSection {
    /// Skips `[validation]`.
    pub dont_validate_fields: bool,
    /// A larger record is a reject. At most 512 MiB.
    pub max_record_size: Size,
    /// The memory that outputs and aggregations may use for buffers, in all.
    pub buffer_memory: Size,
    /// The time between checkpoints: 1 s for an endless input, and for a batch what keeps their cost under 5%.
    pub checkpoint_interval: Option<Period>,
    /// How long a stop may take before the run fails.
    pub shutdown_timeout: Period,
    /// How long a silent source holds back the watermark.
    pub idle_timeout: Period,
    /// The size of the files waiting for the upload at which the input is held back.
    pub upload_backlog: Size,
}

impl Default for GeneralSection {
    fn default() -> Self {
        GeneralSection {
            dont_validate_fields: false,
            max_record_size: Size(16 << 20),
            buffer_memory: Size(256 << 20),
            checkpoint_interval: None,
            shutdown_timeout: Period::seconds(60),
            idle_timeout: Period::seconds(30),
            upload_backlog: Size(1 << 30),
        }
    }
}

/// Where records come from.
#[derive(Deserialize, JsonSchema)]
pub(super) struct InputSection {
    /// The component.
    pub name: String,
    /// How sources hold records. By default their names tell, and otherwise it is `csv`.
    pub format: Option<Format>,
    /// Baker's queue length. It has no effect.
    #[serde(rename = "chansize")]
    _chansize: Option<usize>,
    #[serde(rename = "config")]
    _config: Option<Later>,
}

/// The workers.
#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct ChainSection {
    /// At most this many workers, and never more than the CPUs. With 1, sources do not interleave.
    pub procs: Option<NonZeroUsize>,
}

/// One step of a chain.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FilterSection {
    /// The component.
    pub name: String,
    /// Names the point after this filter, for an output's `from`.
    pub id: Option<String>,
    #[serde(rename = "config")]
    _config: Option<Later>,
}

/// Where records go.
#[derive(Deserialize, JsonSchema)]
pub(super) struct OutputSection {
    /// The component.
    pub name: String,
    /// A filter's `id`, `id.tag` or `rejects`. By default, the end of the chain.
    pub from: Option<String>,
    /// The fields that the output is given.
    #[serde(default)]
    pub fields: Vec<String>,
    /// How many instances there are: 1 by default, and at most 1,024.
    pub procs: Option<NonZeroUsize>,
    /// The field whose value chooses the instance. By default the source does.
    pub sharding: Option<String>,
    /// Whether its files go to the upload: true by default, but false for rejects.
    pub upload: Option<bool>,
    /// Baker's queue length. It has no effect.
    #[serde(rename = "chansize")]
    _chansize: Option<usize>,
    /// Filters for this output alone.
    #[serde(rename = "filter")]
    #[schemars(with = "Option<Vec<FilterSection>>")]
    _filter: Option<Later>,
    #[serde(rename = "config")]
    _config: Option<Later>,
}

/// A case for `processor test`. Its text is taken as written: it has no variables.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct TestSection {
    /// What it shows.
    pub name: Option<String>,
    /// The content of one source, in the topology's format.
    pub input: String,
    /// The name of that source: by default `test.csv`, or `test.jsonl` if it starts with a brace.
    pub source: Option<String>,
    /// The records that reach the output, as CSV under a header. Only the columns that it names are compared.
    pub expect: Option<String>,
    /// Which output that is, from 1. By default, the first.
    pub output: Option<NonZeroUsize>,
    /// For each reject, in order, a part of its reason. By default there must be none.
    #[serde(default)]
    pub rejects: Vec<String>,
}

impl TestSection {
    pub(super) fn read(section: &Node, number: usize, mistakes: &mut Mistakes) -> Option<TestSection> {
        fn literal(node: &mut Node) {
            match &mut node.value {
                Value::Text(text) => *text = text.replace('$', "$$"),
                Value::List(items) => items.iter_mut().for_each(literal),
                Value::Table(entries) => entries.iter_mut().for_each(|(_, node)| literal(node)),
                _ => {}
            }
        }
        let (mut section, label) = (section.clone(), format!("test {number}"));
        literal(&mut section);
        if section.get("expect").is_none() && section.get("rejects").is_none() {
            mistakes.add(section.line, format!("{label}: it checks nothing; add expect or rejects"));
        }
        config::read(&section, &label, &Variables::default(), mistakes)
    }
}

/// A section that only names a component.
#[derive(Deserialize, JsonSchema)]
pub(super) struct NamedSection {
    /// The component.
    pub name: Option<String>,
    #[serde(rename = "config")]
    _config: Option<Later>,
}

/// Where finished files go.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only the schema uses it")]
struct UploadSection(#[schemars(with = "Inline")] NamedSection);

/// Where the run's figures go.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only the schema uses it")]
struct MetricsSection(#[schemars(with = "Inline")] NamedSection);

/// Settings for a program that embeds the processor.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only the schema uses it")]
struct UserSection(#[schemars(with = "Inline")] NamedSection);

/// Gives each named section a schema of its own, to which its components can be attached.
struct Inline;

impl JsonSchema for Inline {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        NamedSection::schema_name()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        NamedSection::json_schema(generator)
    }
}

/// The JSON Schema of a topology, in which each `config` is a free table.
pub(crate) fn schema() -> schemars::Schema {
    schemars::schema_for!(Document)
}
