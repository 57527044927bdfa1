//! Rows straight into a SQLite file.

use std::path::{Path, PathBuf};

use perfcore_core::Error;
use perfcore_core::escape::Text;
use perfcore_linux::file::with_suffix;
use perfcore_linux::output::{OutputFile, Replace, real_path};
use rusqlite::types::Null;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{Destination, Mode, Table, Value, statements, storable};
use crate::failure::{Failure, Result};
use crate::output::export_file::create_for_export;
use crate::output::file::unwritable;

pub struct Database {
    /// Dropping it rolls back what was not committed.
    connection: Connection,
    path: PathBuf,
    /// A new database, which needs no journal since it has no name until it is whole.
    pending: Option<OutputFile>,
    /// For each table, the statement that adds a row.
    inserts: Vec<String>,
    failure: Option<rusqlite::Error>,
}

impl Database {
    pub fn open(path: &Path, mode: Mode, replace: Replace) -> Result<Database> {
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(Failure::about(path, "not a regular file; use --format sqlite-sql"));
        }
        let (pending, setup) = match mode {
            Mode::Create => (
                Some(create_for_export(path, replace)?),
                "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;",
            ),
            Mode::Append => (None, ""),
        };
        let hidden = pending.as_ref().and_then(OutputFile::names).map(|(hidden, _)| hidden);
        // It is absolute, so no name is taken for a URI or for `:memory:`.
        let real = real_path(hidden.unwrap_or(path)).map_err(unwritable(path))?;
        let flags = OpenFlags::default() | OpenFlags::SQLITE_OPEN_NOFOLLOW;
        let connection =
            Connection::open_with_flags(real, flags).map_err(|error| explain(path, &error))?;
        connection.execute_batch(setup).map_err(|error| explain(path, &error))?;
        let insert = |table: Table| {
            let values = vec!["?"; table.columns(super::Dialect::Sqlite).count()].join(",");
            format!("INSERT INTO {} VALUES ({values})", statements::target(table, mode))
        };
        let inserts = Table::all().map(insert).collect();
        Ok(Database { connection, path: path.to_owned(), pending, inserts, failure: None })
    }

    /// Keeps a new database if the `work` that filled it went well.
    pub fn finish<T>(self, work: Result<T>) -> Result<T> {
        if let Some(error) = &self.failure {
            return Err(explain(&self.path, error));
        }
        let result = work?;
        self.connection.close().map_err(|(_, error)| explain(&self.path, &error))?;
        if let Some(mut pending) = self.pending
            && let Some(target) = pending.names().map(|(_, target)| target.to_owned())
        {
            pending.commit().map_err(unwritable(&self.path))?;
            // SQLite would apply what an older database left behind to this one.
            for suffix in ["-journal", "-wal", "-shm"] {
                let _ = std::fs::remove_file(with_suffix(&target, suffix));
            }
        }
        Ok(result)
    }

    fn insert(&self, table: Table, values: &[Value<'_>]) -> rusqlite::Result<()> {
        let mut statement = self.connection.prepare_cached(&self.inserts[table as usize])?;
        for (value, position) in values.iter().zip(1usize..) {
            match *value {
                Value::Null => statement.raw_bind_parameter(position, Null)?,
                Value::Number(number) => statement.raw_bind_parameter(position, number)?,
                Value::Text(name) => statement.raw_bind_parameter(position, storable(name))?,
            }
        }
        statement.raw_execute().map(drop)
    }

    fn stop(&mut self, error: rusqlite::Error) -> Error {
        self.failure = Some(error);
        Error::Stopped
    }
}

impl Destination for Database {
    fn execute(&mut self, statements: &str) -> perfcore_core::Result<()> {
        self.connection.execute_batch(statements).map_err(|error| self.stop(error))
    }

    fn row(&mut self, table: Table, values: &[Value<'_>]) -> perfcore_core::Result<()> {
        self.insert(table, values).map_err(|error| self.stop(error))
    }
}

fn explain(path: &Path, error: &rusqlite::Error) -> Failure {
    const OTHER_TABLES: &str = "; its tables are not those of this export, so use a new database";
    let (cause, advice) = match (error, error.sqlite_error_code()) {
        // A refusal of our own, which says what to do.
        (_, Some(ErrorCode::ConstraintViolation)) => (error.to_string(), ""),
        (_, Some(ErrorCode::DiskFull)) => (error.to_string(), "; make room there and in $TMPDIR"),
        (rusqlite::Error::SqlInputError { msg, .. }, _) => (msg.clone(), OTHER_TABLES),
        (_, Some(ErrorCode::Unknown)) => (error.to_string(), OTHER_TABLES),
        _ => (error.to_string(), "; choose another file with -o"),
    };
    Failure::about(path, format_args!("{}{advice}", Text(cause.as_bytes())))
}
