//! The SQLite outputs: their keys, and which database a record goes to.

mod database;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use database::{Database, Plan, Row};
use parking_lot::Mutex;
use processor::config::Sql;
use processor::format::CsvEncoder;
use processor::{Commit, Output, Records, Result, Run, Setup};
use schemars::JsonSchema;
use serde::Deserialize;

use super::selection::Selection;

/// Declares a config with the keys that both outputs have, then its own.
macro_rules! config {
    ($(#[$doc:meta])* $name:ident { $($own:tt)* }) => {
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        #[serde(rename_all = "PascalCase")]
        pub struct $name {
            /// The database's path. With `{{.ShardId}}` each of the output's `procs` has a database of its own.
            /// Under `--partition` it must hold `{{.Partition}}`.
            path_string: String,
            /// The table, which is created if it is missing. The output's `fields` fill its columns by position.
            table_name: String,
            $($own)*
            /// Statements to run first, such as a `CREATE TABLE` with types and constraints. A daemon runs
            /// them at each start and reload, so write `IF NOT EXISTS`.
            #[serde(default)]
            pre_run: Vec<Sql>,
            /// Statements to run after the last record, such as `CREATE INDEX IF NOT EXISTS`.
            #[serde(default)]
            post_run: Vec<Sql>,
            /// Whether the table's rows are deleted first. A daemon does that only at its first start, and never at
            /// a reload. Under `--partition` it must be set, so that a retry repeats no row.
            #[serde(default)]
            clear: bool,
            /// Whether the database is compacted at the end.
            #[serde(default)]
            vacuum: bool,
            /// Whether it uses a write-ahead log, so that its readers and a daemon never wait for each other.
            #[serde(default)]
            wal: bool,
            /// The page size of a new database, in bytes: a power of two from 512 to 65536.
            page_size: Option<std::num::NonZeroU32>,
        }

        impl $name {
            fn writer(self, line: Option<String>, setup: &mut Setup) -> Writer {
                let Self { path_string, table_name: table, pre_run, post_run, clear, vacuum, wal, page_size, .. } = self;
                let fields = setup.output_fields().iter().map(|(name, _)| name.clone()).collect();
                let plan = Plan { table, fields, line, pre_run, post_run, clear, vacuum, wal, page_size };
                Writer::new(plan, &path_string, setup)
            }
        }
    };
}

config! {
    /// Inserts records into a table of an SQLite database.
    ///
    /// The columns are the output's `fields`, or else all of a record's, which then go in by name.
    /// Values are text, or blobs where they are not UTF-8. A database that exists is added to. A batch is one
    /// transaction, so one that fails changes nothing; a daemon commits at each checkpoint. A record that
    /// breaks a constraint is a reject. The database goes to the upload once it is closed. Two outputs cannot
    /// share a database.
    ///
    /// ```toml
    /// PathString = "out/events.db"
    /// TableName = "events"
    /// Clear = true
    /// ```
    Config {}
}

config! {
    /// Inserts records into a table of an SQLite database, each whole beside the output's `fields`.
    ///
    /// It works as the `SQLite` output does. The last column is a blob that holds the record as a line of CSV.
    ///
    /// ```toml
    /// PathString = "out/events.db"
    /// TableName = "events"
    /// RecordBlobName = "record"
    /// ```
    RawConfig {
        /// The name of the last column, which holds the record.
        record_blob_name: String,
    }
}

/// Declares an output that is a [`Writer`] under a name and a config of its own.
macro_rules! output {
    ($type:ident, $name:literal, $config:ident, $line:expr) => {
        pub struct $type(Writer);

        impl Output for $type {
            const NAME: &str = $name;
            type Config = $config;

            fn build(config: $config, setup: &mut Setup) -> Result<Self> {
                let line = $line(&config);
                Ok(Self(config.writer(line, setup)))
            }

            fn open(&mut self, run: &Run) -> Result<()> {
                self.0.open(run)
            }

            fn fork(&self) -> Option<Self> {
                Some(Self(self.0.clone()))
            }

            fn write(&mut self, records: &mut Records) -> Result<()> {
                self.0.write(records)
            }

            fn can_checkpoint(&self) -> bool {
                self.0.endless
            }

            fn checkpoint(&mut self, commit: &mut Commit) -> Result<()> {
                self.0.checkpoint(commit)
            }
        }
    };
}

output!(Sqlite, "SQLite", Config, |_| None);
output!(SqliteRaw, "SQLiteRaw", RawConfig, |config: &RawConfig| Some(config.record_blob_name.clone()));

/// One writer for each database, whatever `procs` says: two would lock each other out.
#[derive(Clone)]
struct Writer {
    plan: Arc<Plan>,
    paths: Vec<PathBuf>,
    row: Row,
    endless: bool,
    databases: Arc<[Mutex<Option<Database>>]>,
}

impl Writer {
    fn new(plan: Plan, path: &str, setup: &mut Setup) -> Writer {
        if plan.page_size.is_some_and(|size| !size.is_power_of_two() || !(512..=65536).contains(&size.get())) {
            setup.mistake("PageSize", "it must be a power of two from 512 to 65536");
        }
        if setup.partition().is_some() && !setup.is_endless() && !plan.clear {
            setup.mistake("Clear", "under --partition a retry would add its rows again; set Clear = true");
        }
        setup.subject(&plan.table);
        let names: Vec<&String> = plan.fields.iter().chain(&plan.line).collect();
        for (at, name) in names.iter().enumerate() {
            if names[..at].iter().any(|earlier| earlier.eq_ignore_ascii_case(name)) {
                setup.mistake_in(name, format!("two columns would be named {name:?}"));
            }
        }
        Writer {
            paths: super::path::render(setup, "PathString", path, setup.procs()),
            plan: Arc::new(plan),
            row: Row { selection: Selection::fields_or_all(setup), encoder: CsvEncoder::new(setup.csv()) },
            endless: setup.is_endless(),
            databases: Arc::default(),
        }
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        // What a daemon committed before a restart or a reload is acknowledged, and exists nowhere else.
        // A reload may have moved this output, so that it finds nothing saved.
        let clear = self.plan.clear && !run.saved()?.unwrap_or(false) && run.stats().checkpoints == 0;
        let open = |path: &PathBuf| {
            let database = Database::open(path, self.plan.clone(), clear, run);
            Ok(Mutex::new(Some(database.with_context(|| format!("cannot open {}", path.display()))?)))
        };
        self.databases = self.paths.iter().map(open).collect::<Result<_>>()?;
        Ok(())
    }

    fn write(&mut self, records: &mut Records) -> Result<()> {
        let (at, columns, rows) = (records.shard() % self.paths.len(), records.columns(), records.iter());
        let refused = records.in_order(|| {
            let inserted =
                self.databases[at].lock().as_mut().context("it is closed")?.insert(columns, rows, &mut self.row);
            inserted.with_context(|| format!("cannot insert into {}", self.paths[at].display()))
        })?;
        refused.into_iter().for_each(|(record, reason)| records.reject(record, reason));
        Ok(())
    }

    fn checkpoint(&mut self, commit: &mut Commit) -> Result<()> {
        for (database, path) in self.databases.iter().zip(&self.paths) {
            let mut database = database.lock();
            let done = if commit.is_final() {
                database.take().map_or(Ok(()), Database::finish)
            } else if self.endless {
                database.as_ref().map_or(Ok(()), Database::commit)
            } else {
                // An interrupted batch starts over.
                database.take().map_or(Ok(()), Database::abandon)
            };
            done.with_context(|| format!("cannot commit {}", path.display()))?;
        }
        commit.save(&self.endless)
    }
}
