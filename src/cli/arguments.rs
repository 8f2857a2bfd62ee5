//! Commands and flags.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use tracing::Level;

use crate::config::{Offset, Period, Variables, suggest};
use crate::{Loader, Registry, Result};

/// Runs a topology: input, filters, output and upload, wired by one TOML file.
#[derive(Parser)]
#[command(name = "processor", version, disable_help_subcommand = true, subcommand_negates_reqs = true)]
#[command(
    arg_required_else_help = true,
    override_usage = "processor [OPTIONS] <TOPOLOGY>\n       processor [OPTIONS] <COMMAND>"
)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// The topology to run
    #[arg(required = true)]
    pub topology: Option<PathBuf>,
    /// Set a variable, ahead of the environment
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment, global = true)]
    set: Vec<(String, String)>,
    /// Read variables from a file, behind the environment
    #[arg(long, value_name = "FILE", global = true)]
    env_file: Vec<PathBuf>,
    /// Where checkpoints, rejects and history are kept
    #[arg(long, value_name = "DIR", env = "PROCESSOR_STATE_DIR", default_value = ".processor", global = true)]
    pub state_dir: PathBuf,
    /// Read only share I (from 0) of N shares of the sources; env/N takes I from Kubernetes or AWS Batch
    #[arg(long, value_name = "I/N", value_parser = partition, global = true)]
    pub partition: Option<(u32, u32)>,
    /// Write the run's summary to a file, as JSON
    #[arg(long, value_name = "FILE")]
    pub summary: Option<PathBuf>,
    /// Log from debug level
    #[arg(short, long, alias = "v", conflicts_with = "quiet", global = true)]
    pub verbose: bool,
    /// Log only warnings and errors
    #[arg(short, long, alias = "q", global = true)]
    pub quiet: bool,
    /// Log text instead of JSON, as on a terminal
    #[arg(long, global = true)]
    pub pretty: bool,
    /// Baker's Go profiler, accepted and ignored
    #[arg(long, hide = true)]
    pub pprof: Option<String>,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show every mistake in topologies, and touch nothing
    Check {
        #[arg(required = true)]
        topologies: Vec<PathBuf>,
    },
    /// Show the first records after each stage, and write nothing
    Preview {
        topology: PathBuf,
        /// A file to read in place of the topology's input
        file: Option<PathBuf>,
        /// How many records to show after each stage
        #[arg(short = 'n', long, value_name = "N", default_value = "10")]
        rows: NonZeroUsize,
        /// How many records to read
        #[arg(long, value_name = "N", default_value = "1000")]
        sample: NonZeroUsize,
    },
    /// Run the [[test]] cases of topologies, with no real input or output
    Test(Topologies),
    /// Start a project: a topology with a test, sample data and settings
    New {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Add a Rust crate with a filter of your own
        #[arg(long)]
        rust: bool,
    },
    /// Run topologies in the order that their paths imply, doing only what is out of date
    Build {
        #[command(flatten)]
        scope: Scope,
        /// Go on, and build whenever new data has finished arriving
        #[arg(long)]
        watch: bool,
        /// How often --watch looks, and so how long a source must have stayed the same
        #[arg(long, value_name = "TIME", default_value = "5s", value_parser = period, requires = "watch")]
        settle: Duration,
    },
    /// Say what build would read, and why
    Plan {
        #[command(flatten)]
        scope: Scope,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Draw topologies and their stages
    Graph {
        #[command(flatten)]
        topologies: Topologies,
        /// How to draw them
        #[arg(long, value_enum, default_value = "text")]
        format: Picture,
    },
    /// List past runs
    History {
        /// Only those of topologies whose path holds this
        topology: Option<String>,
        /// How many of the latest to list
        #[arg(short = 'n', long, value_name = "N", default_value = "20")]
        limit: usize,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show one run, or the runs and sources that made a file
    Inspect {
        /// A run's number, 'last', or a file's path or URL
        #[arg(value_name = "RUN|FILE")]
        target: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Make a web page of past runs: stages with counts, runs over time, reject reasons
    Report {
        /// Where to write it [default: stdout, or report.html if that is a terminal]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// List the components, or describe one ('*' for all)
    Help {
        component: Option<String>,
        /// Print the whole reference as Markdown
        #[arg(long)]
        markdown: bool,
    },
    /// Print the JSON Schema of topologies, for editors
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub(super) struct Topologies {
    /// Topologies, and folders that hold some
    #[arg(value_name = "DIR|TOPOLOGY", default_value = ".")]
    pub paths: Vec<PathBuf>,
}

/// What a build covers.
#[derive(Args)]
pub(super) struct Scope {
    #[command(flatten)]
    pub topologies: Topologies,
    /// Read every source, changed or not
    #[arg(long)]
    pub force: bool,
    /// Remove what was made from sources that are gone
    #[arg(long)]
    pub prune: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Picture {
    Text,
    Mermaid,
    Dot,
}

impl Arguments {
    /// Logs above `bar`, if there is one.
    pub fn start_log(&self, bar: Option<indicatif::ProgressBar>) {
        let level = match (self.verbose, self.quiet) {
            (true, _) => Level::DEBUG,
            (_, true) => Level::WARN,
            _ => Level::INFO,
        };
        crate::log::init(level, self.pretty || std::io::stderr().is_terminal(), bar);
    }

    /// Also takes Baker's spellings: long flags with one dash, and `-help NAME`.
    pub fn read() -> Arguments {
        let mut words: Vec<OsString> = Vec::new();
        let mut given = std::env::args_os().peekable();
        while let Some(word) = given.next() {
            let flag =
                word.to_str().filter(|word| word.starts_with('-')).map_or("", |word| word.trim_start_matches('-'));
            match flag.split_once('=').unwrap_or((flag, "")) {
                ("help", "") if words.len() == 1 && given.peek().is_some() => words.push("help".into()),
                ("help", name) if !name.is_empty() => words.extend(["help".into(), name.into()]),
                ("pretty" | "v" | "q", "false") => {}
                (name @ ("pretty" | "v" | "q" | "help"), _) => words.push(format!("--{name}").into()),
                ("pprof", _) => words.push(format!("--{flag}").into()),
                _ => words.push(word),
            }
        }
        Arguments::try_parse_from(&words).unwrap_or_else(|error| {
            // A misspelt command is taken for the topology, and its argument for the mistake.
            let first = words.get(1).and_then(|word| word.to_str()).unwrap_or("-");
            let mut program = Arguments::command();
            let commands: Vec<_> = program.get_subcommands().map(|command| command.get_name()).collect();
            let unknown = first.chars().all(char::is_alphabetic) && !commands.contains(&first);
            if error.kind() == ErrorKind::UnknownArgument && unknown && !Path::new(first).exists() {
                let remedy = match first {
                    "run" => "to run a topology, give only its file".into(),
                    _ => suggest(first, &commands),
                };
                program.error(ErrorKind::InvalidSubcommand, format!("no command {first:?}; {remedy}")).exit();
            }
            error.exit()
        })
    }

    pub fn loader(&self, registry: &Registry) -> Result<Loader> {
        let mut variables = Variables::default();
        for path in &self.env_file {
            variables.read_file(path)?;
        }
        for (name, value) in &self.set {
            variables.set(name, value);
        }
        let loader = Loader::new(registry).variables(variables);
        Ok(self.partition.into_iter().fold(loader, |loader, (index, count)| loader.partition(index, count)))
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

fn period(text: &str) -> Result<Duration, String> {
    Ok(Period::try_from(text.parse::<Offset>()?)?.0)
}

fn partition(text: &str) -> Result<(u32, u32), String> {
    const INDEXES: [&str; 2] = ["JOB_COMPLETION_INDEX", "AWS_BATCH_JOB_ARRAY_INDEX"];
    let wrong = || "write the share and the count, as in 0/8 or env/8".to_owned();
    let (index, count) = text.split_once('/').ok_or_else(wrong)?;
    let index = match index {
        "env" => INDEXES.iter().find_map(|name| std::env::var(name).ok()).ok_or_else(|| {
            format!(
                "neither {} is set; run it as an Indexed Job or an array job, or give the share as a number",
                INDEXES.join(" nor ")
            )
        })?,
        number => number.into(),
    };
    match (index.parse().map_err(|_| wrong())?, count.parse().map_err(|_| wrong())?) {
        (index, count) if index < count => Ok((index, count)),
        (index, count) => Err(format!("shares count from 0, so {index} must be below {count}")),
    }
}
