//! Commands and flags.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::config::Variables;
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
    partition: Option<(u32, u32)>,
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

impl Arguments {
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
        Arguments::parse_from(words)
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
