//! `[hooks]`: programs that are told how a run ended.

use std::io::{Seek, Write};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{self, Mistakes};
use crate::{Result, RunOptions, Status, Summary, Topology, engine};

/// Programs to run at the end, with no shell. Each gets the run's summary as JSON on stdin.
#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct Hooks {
    /// The program and its arguments, for a run that is done, with or without rejects.
    #[serde(default)]
    on_finish: Vec<String>,
    /// The program and its arguments, for a run that has failed.
    #[serde(default)]
    on_failure: Vec<String>,
    #[serde(skip)]
    topology: String,
}

impl Topology {
    pub(crate) fn hooks(&self) -> Hooks {
        let read = |section| config::read(section, "hooks", self.variables(), &mut Mistakes::new(&self.name));
        Hooks { topology: self.name.clone(), ..self.root.get("hooks").and_then(read).unwrap_or_default() }
    }
}

impl Hooks {
    /// Calls the hook before the run is marked finished, so that a kill cannot lose the call.
    pub(super) fn around(self, topology: Topology, options: &RunOptions) -> Summary {
        let (mut own, observer, failed) = (options.clone(), options.on_end.clone(), Arc::new(OnceLock::new()));
        let noted = failed.clone();
        own.on_end = Some(Arc::new(move |summary| {
            let told = self.call(summary.clone());
            observer.iter().for_each(|observer| observer(&told));
            if told.status != summary.status {
                let _ = noted.set(told);
            }
        }));
        let summary = engine::run(topology, &own);
        failed.get().cloned().unwrap_or(summary)
    }

    /// Calls the hook for a run's status. A failure of `on_finish` makes it a failed run.
    pub fn call(&self, summary: Summary) -> Summary {
        match summary.status {
            Status::Done | Status::Rejects => match self.spawn(&self.on_finish, &summary) {
                Ok(()) => summary,
                Err(error) => {
                    let message = Some(format!("the outputs are complete, but hooks: on_finish: {error:#}"));
                    self.call(Summary { status: Status::Failed, message, ..summary })
                }
            },
            Status::Failed => {
                if let Err(error) = self.spawn(&self.on_failure, &summary) {
                    tracing::error!("hooks: on_failure: {error:#}");
                }
                summary
            }
            Status::Interrupted(_) => summary,
        }
    }

    fn spawn(&self, command: &[String], summary: &Summary) -> Result<()> {
        let Some((program, arguments)) = command.split_first() else { return Ok(()) };
        let mut json = serde_json::to_value(summary)?;
        json["topology"] = self.topology.as_str().into();
        // A file, since a pipe would block on a program that does not read.
        let mut stdin = tempfile::tempfile().context("cannot make a temporary file")?;
        stdin.write_all(format!("{json}\n").as_bytes())?;
        stdin.rewind()?;
        // Stdout may be carrying records.
        let status = Command::new(program).args(arguments).stdin(stdin).stdout(std::io::stderr()).status();
        let status = status.with_context(|| format!("cannot start {program}"))?;
        ensure!(status.success(), "{program} ended with {status}");
        Ok(())
    }
}
