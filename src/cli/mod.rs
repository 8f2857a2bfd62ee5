//! The command line.

mod arguments;
mod building;
mod past;
mod reference;
mod running;
mod stats;
mod table;
mod trying;

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;

use self::arguments::{Arguments, Command, Picture};
use crate::project::scaffold;
use crate::{Registry, report};

/// The exit status for a wrong command line or topology.
const WRONG_USE: u8 = 2;
const FAILED: u8 = 1;

/// Does what the command line says, with these components. A program's `main` returns the result.
pub fn run(registry: Registry) -> ExitCode {
    let arguments = Arguments::read();
    ExitCode::from(dispatch(&registry, &arguments).unwrap_or_else(|mistake| {
        complain(&format!("{mistake:#}"));
        WRONG_USE
    }))
}

/// The error is a mistake of the user's.
fn dispatch(registry: &Registry, arguments: &Arguments) -> crate::Result<u8> {
    match &arguments.command {
        None => return running::run(registry, arguments),
        Some(Command::Check { topologies }) => {
            let loader = arguments.loader(registry)?;
            let mut status = 0;
            for path in topologies {
                match loader.load(path) {
                    Ok(_) => say(&format!("{}: ok", path.display())),
                    Err(mistakes) => {
                        complain(&mistakes.to_string());
                        status = WRONG_USE;
                    }
                }
            }
            return Ok(status);
        }
        Some(Command::Preview { topology, file, rows, sample }) => {
            return trying::preview(&arguments.loader(registry)?, topology, file.as_deref(), sample.get(), rows.get());
        }
        Some(Command::Test(topologies)) => return trying::test(&arguments.loader(registry)?, &topologies.paths),
        Some(Command::New { folder, rust }) => {
            let (names, program) = (scaffold::create(folder, *rust)?.join(", "), scaffold::program(*rust));
            say(&format!("wrote {names}\nin {}, run: {program} --env-file local.env topology.toml", folder.display()));
        }
        Some(Command::Build { scope, watch, settle }) => {
            return building::build(registry, arguments, scope, watch.then_some(*settle));
        }
        Some(Command::Plan { scope, json }) => return building::plan(registry, arguments, scope, *json),
        Some(Command::Graph { topologies, format }) => {
            let drawn = building::load(registry, arguments, &topologies.paths)?.drawn();
            say(&match format {
                Picture::Text => report::boxes(&drawn),
                Picture::Mermaid => report::mermaid(&drawn),
                Picture::Dot => report::dot(&drawn),
            });
        }
        Some(Command::History { topology, limit, json }) => {
            past::history(arguments, topology.as_deref(), *limit, *json)?
        }
        Some(Command::Inspect { target, json }) => past::inspect(arguments, target, *json)?,
        Some(Command::Report { output }) => past::report(arguments, output.as_deref())?,
        Some(Command::Help { markdown: true, .. }) => say(&reference::markdown(registry)),
        Some(Command::Help { component, .. }) => {
            if component.is_none() {
                say(&format!("{}\n", Arguments::command().render_help()));
            }
            say(&reference::help(registry, component.as_deref()).map_err(anyhow::Error::msg)?);
        }
        Some(Command::Schema) => say(&format!("{:#}", reference::schema(registry))),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "processor", &mut script);
            say(&String::from_utf8_lossy(&script));
        }
    }
    Ok(0)
}

/// Prints a line on stdout. A reader that has left is no error.
fn say(text: &str) {
    let _ = writeln!(std::io::stdout(), "{}", text.strip_suffix('\n').unwrap_or(text));
}

fn complain(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}
