//! One open database and its transaction.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use processor::config::Sql;
use processor::format::CsvEncoder;
use processor::{Column, PendingFile, Reason, RecordRef, Result, Run};
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, ErrorCode};

use crate::components::output::local::selection::Selection;

/// What is done to each database.
pub struct Plan {
    pub table: String,
    pub fields: Vec<String>,
    /// The column for the whole record.
    pub line: Option<String>,
    pub pre_run: Vec<Sql>,
    pub post_run: Vec<Sql>,
    pub clear: bool,
    pub vacuum: bool,
    pub wal: bool,
    pub page_size: Option<NonZeroU32>,
}

impl Plan {
    /// Whether the columns are the records' own, which only the data can tell.
    fn takes_all(&self) -> bool {
        self.fields.is_empty() && self.line.is_none()
    }
}

/// What turns a record into a row.
#[derive(Clone)]
pub struct Row {
    pub selection: Selection,
    pub encoder: CsvEncoder,
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Dropping it rolls back what is not committed.
pub struct Database {
    connection: Connection,
    plan: Arc<Plan>,
    place: Place,
}

enum Place {
    /// A batch's new database, which appears when it is complete.
    Hidden(PendingFile),
    /// One that others may have open. Renaming a copy over it would lose their writes.
    Shared(PathBuf, Run),
}

impl Database {
    pub fn open(path: &Path, plan: Arc<Plan>, clear: bool, run: &Run) -> Result<Database> {
        // SQLite gives `:memory:` and `file:` a meaning that an absolute path cannot have.
        let path = std::path::absolute(path)?;
        let (connection, place) = if run.is_endless() || path.try_exists()? {
            std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
            (Connection::open(&path)?, Place::Shared(path, run.clone()))
        } else {
            let file = run.create_file(&path)?;
            (Connection::open(std::path::absolute(file.hidden_path())?)?, Place::Hidden(file))
        };
        connection.busy_timeout(Duration::from_secs(30))?;
        if let Some(size) = plan.page_size {
            connection.pragma_update(None, "page_size", size.get())?;
        }
        let database = Database { connection, plan, place };
        match database.place {
            // A crash discards the file, and a journal beside it would stay behind.
            Place::Hidden(_) => database.connection.pragma_update(None, "journal_mode", "MEMORY")?,
            Place::Shared(..) => database.choose_journal()?,
        }
        database.begin()?;
        database.execute("PreRun", &database.plan.pre_run)?;
        if !database.plan.takes_all() {
            database.prepare(&[])?;
        }
        if clear && database.connection.table_exists(None, database.plan.table.as_str())? {
            database.connection.execute(&format!("DELETE FROM {}", quote(&database.plan.table)), [])?;
        }
        if run.is_endless() {
            database.commit()?;
        }
        Ok(database)
    }

    /// Returns the records that the table refuses.
    pub fn insert<'a>(
        &mut self,
        columns: &[Column],
        records: impl Iterator<Item = RecordRef<'a>>,
        Row { selection, encoder }: &mut Row,
    ) -> Result<Vec<(RecordRef<'a>, Reason)>> {
        self.begin()?;
        let mut statement = self.prepare(&selection.names(columns))?;
        let (mut line, mut refused) = (Vec::new(), Vec::new());
        let (last, has_values) = (statement.parameter_count(), self.plan.takes_all() || !self.plan.fields.is_empty());
        for record in records {
            if has_values {
                selection.each(record, |at, bytes| {
                    let value =
                        if str::from_utf8(bytes).is_ok() { ValueRef::Text(bytes) } else { ValueRef::Blob(bytes) };
                    Ok(statement.raw_bind_parameter(at + 1, value)?)
                })?;
            }
            if self.plan.line.is_some() {
                line.clear();
                if let Err(reason) = encoder.encode(record, &mut line) {
                    refused.push((record, reason));
                    continue;
                }
                statement.raw_bind_parameter(last, &line[..line.len() - 1])?;
            }
            match statement.raw_execute() {
                // A constraint may also end the whole transaction, which is no longer one record's fault.
                Err(error) if is_refusal(&error) && !self.connection.is_autocommit() => {
                    refused.push((record, error.to_string().into()));
                }
                other => drop(other?),
            }
        }
        Ok(refused)
    }

    pub fn commit(&self) -> Result<()> {
        if !self.connection.is_autocommit() {
            self.connection.execute_batch("COMMIT")?;
        }
        Ok(())
    }

    /// Commits and closes it, which empties a write-ahead log into it, and hands it to the engine.
    pub fn finish(self) -> Result<()> {
        self.begin()?;
        self.execute("PostRun", &self.plan.post_run)?;
        self.commit()?;
        // The rows are committed: failing now would have them inserted again by the next run.
        if self.plan.vacuum
            && let Err(error) = self.connection.execute_batch("VACUUM")
        {
            tracing::warn!("cannot compact the database of table {:?}: {error}", self.plan.table);
        }
        self.choose_journal()?;
        // Closing does this too, but not while another program has the database open.
        self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        self.connection.close().map_err(|(_, error)| error)?;
        match self.place {
            Place::Hidden(file) => file.publish(),
            Place::Shared(path, run) => run.adopt_file(&path)?,
        }
        Ok(())
    }

    pub fn abandon(self) -> Result<()> {
        self.connection.close().map_err(|(_, error)| error)?;
        if let Place::Hidden(file) = self.place {
            file.discard();
        }
        Ok(())
    }

    /// Creates the table if it is missing, and gives the statement that inserts a row. `own` are the names of
    /// the records' own columns.
    fn prepare(&self, own: &[&str]) -> Result<CachedStatement<'_>> {
        let Plan { table, fields, line, .. } = &*self.plan;
        let columns: Vec<String> = match self.plan.takes_all() {
            true => own.iter().map(|name| quote(name)).collect(),
            false => {
                fields.iter().map(|name| quote(name)).chain(line.iter().map(|name| quote(name) + " BLOB")).collect()
            }
        };
        let (table, list, places) = (quote(table), columns.join(", "), vec!["?"; columns.len()].join(", "));
        let names = if self.plan.takes_all() { format!("({list})") } else { String::new() };
        self.connection.prepare_cached(&format!("CREATE TABLE IF NOT EXISTS {table} ({list})"))?.execute([])?;
        let insert = self.connection.prepare_cached(&format!("INSERT INTO {table} {names} VALUES ({places})"));
        insert.context("the table does not fit the records; list its columns in the output's fields")
    }

    fn begin(&self) -> Result<()> {
        if self.connection.is_autocommit() {
            self.connection.execute_batch("BEGIN IMMEDIATE")?;
        }
        Ok(())
    }

    fn choose_journal(&self) -> Result<()> {
        if self.plan.wal {
            self.connection.pragma_update(None, "journal_mode", "WAL")?;
        }
        Ok(())
    }

    fn execute(&self, key: &str, statements: &[Sql]) -> Result<()> {
        statements.iter().zip(1..).try_for_each(|(Sql(statement), number)| {
            self.connection.execute_batch(statement).map_err(|error| match error {
                // Its usual text repeats the statement, which may hold the values of variables.
                rusqlite::Error::SqlInputError { msg, .. } => anyhow::anyhow!("{key} statement {number}: {msg}"),
                other => anyhow::anyhow!("{key} statement {number}: {other}"),
            })
        })
    }
}

fn is_refusal(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig)
    )
}
