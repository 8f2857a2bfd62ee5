//! Mistakes in an expression, and how they are shown.

use processor::Setup;
use processor::config::Sql;
use sqlparser::tokenizer::Location;

use super::syntax;

/// A mistake at one place in an expression.
#[derive(Debug)]
pub struct Problem {
    pub(super) at: Location,
    pub(super) message: String,
}

impl Problem {
    pub(super) fn new(at: Location, message: impl Into<String>) -> Problem {
        Problem { at, message: message.into() }
    }

    /// The message with its place. The excerpt is cut between tokens, never within a string, so
    /// that the engine still finds and hides any variable's value in it.
    pub(super) fn show(&self, text: &str) -> String {
        let Location { line, column } = self.at;
        if line == 0 {
            return format!("{} (at the end of the expression)", self.message);
        }
        let tokens = syntax::tokenize(text).unwrap_or_default();
        let mut rest = tokens.iter().skip_while(|token| token.span.start < self.at).map(|token| token.to_string());
        let excerpt = rest.by_ref().take(12).collect::<String>().replace('\n', " ");
        let more = if rest.next().is_some() { "…" } else { "" };
        let line = if line > 1 { format!("line {line}, ") } else { String::new() };
        let colon = if excerpt.is_empty() { "" } else { ": " };
        format!("{} (at {line}character {column}{colon}{}{more})", self.message, excerpt.trim_end())
    }
}

/// Runs `attempt` on the SQL under a config key, and reports its problem as a topology mistake.
pub fn reported<T>(
    setup: &mut Setup,
    key: &str,
    sql: &Sql,
    attempt: impl FnOnce(&mut Setup, &str) -> Result<T, Problem>,
) -> Option<T> {
    let result = attempt(setup, &sql.0);
    result.map_err(|problem| setup.mistake_in(&sql.0, format!("{key}: {}", problem.show(&sql.0)))).ok()
}
