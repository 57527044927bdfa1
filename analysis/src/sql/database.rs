//! Rows straight into a SQLite file.

use std::path::Path;

use perfcore_core::Text;
use rusqlite::types::Null;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{RowSink, SqlExport, SqlTable, SqlValue, Written, statements, storable};
use crate::{Error, Recording, Result};

/// A new database needs no journal, since it has no name until it is whole.
const NO_JOURNAL: &str = "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;";

impl SqlExport<'_> {
    /// Reads the recording into the SQLite file at `path`, which errors call `name`. That
    /// path must be absolute, or it could be taken for a URI or for `:memory:`.
    pub fn write_database(self, recording: &mut Recording, path: &Path, name: &Path) -> Result<()> {
        let explain = |error| explain(name, &error);
        let flags = OpenFlags::default() | OpenFlags::SQLITE_OPEN_NOFOLLOW;
        // Dropping it rolls back what was not committed.
        let connection = Connection::open_with_flags(path, flags).map_err(explain)?;
        connection.execute_batch(if self.appends { "" } else { NO_JOURNAL }).map_err(explain)?;
        let insert = |table: SqlTable| {
            let values = vec!["?"; table.columns(self.dialect).count()].join(",");
            format!("INSERT INTO {} VALUES ({values})", statements::target(table, self.appends))
        };
        let inserts = SqlTable::all().map(insert).collect();
        let mut database = Database { connection, inserts, failure: None };
        let loaded = self.load(recording, &mut database);
        database.failure.map(explain).map_or(loaded, Err)?;
        database.connection.close().map_err(|(_, error)| explain(error))
    }
}

struct Database {
    connection: Connection,
    /// For each table, the statement that adds a row.
    inserts: Vec<String>,
    failure: Option<rusqlite::Error>,
}

impl Database {
    fn insert(&self, table: SqlTable, values: &[SqlValue<'_>]) -> rusqlite::Result<()> {
        let mut statement = self.connection.prepare_cached(&self.inserts[table as usize])?;
        for (value, position) in values.iter().zip(1usize..) {
            match *value {
                SqlValue::Null => statement.raw_bind_parameter(position, Null)?,
                SqlValue::Number(number) => statement.raw_bind_parameter(position, number)?,
                SqlValue::Text(name) => statement.raw_bind_parameter(position, storable(name))?,
            }
        }
        statement.raw_execute().map(drop)
    }

    fn stop(&mut self, error: rusqlite::Error) -> perfcore_core::Error {
        self.failure = Some(error);
        perfcore_core::Error::Stopped
    }
}

impl RowSink for Database {
    fn execute(&mut self, statements: &str) -> Written {
        self.connection.execute_batch(statements).map_err(|error| self.stop(error))
    }

    fn row(&mut self, table: SqlTable, values: &[SqlValue<'_>]) -> Written {
        self.insert(table, values).map_err(|error| self.stop(error))
    }
}

fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    const OTHER_TABLES: &str = "; its tables are not those of this export, so use a new database";
    let (cause, advice) = match (error, error.sqlite_error_code()) {
        // A refusal of our own, which says what to do.
        (_, Some(ErrorCode::ConstraintViolation)) => (error.to_string(), ""),
        (_, Some(ErrorCode::DiskFull)) => (error.to_string(), "; make room there and in $TMPDIR"),
        (rusqlite::Error::SqlInputError { msg, .. }, _) => (msg.clone(), OTHER_TABLES),
        (_, Some(ErrorCode::Unknown)) => (error.to_string(), OTHER_TABLES),
        _ => (error.to_string(), "; choose another file with -o"),
    };
    Error::about(path, format_args!("{}{advice}", Text(cause.as_bytes())))
}
