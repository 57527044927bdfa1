//! The three ways into a database, behind one interface.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use rusqlite::types::ValueRef;

use crate::support::{Ran, Sandbox};

/// A server that lives until this is dropped.
pub struct Postgres {
    child: Child,
    /// Shell code that points `psql` at it.
    environment: String,
}

impl Postgres {
    pub fn start() -> Self {
        // Left to themselves, two that start at once pick the same port.
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut child = Command::new("pg_virtualenv")
            .args(["-t", "sh", "-c", "export -p | grep '^export PG'; echo ready; cat"])
            .env("PGPORT", port.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let lines =
            lines.take_while(|line| line != "ready").filter(|line| line.starts_with("export"));
        let environment: String = lines.map(|line| line + "\n").collect();
        assert!(environment.contains("PGPORT"), "pg_virtualenv started no server");
        Postgres { child, environment }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // This closes its input first.
        self.child.wait().unwrap();
    }
}

#[derive(Clone, Copy)]
pub enum Route<'a> {
    Sqlite,
    /// Through the `sqlite3` program, which is not even told to stop at an error.
    SqliteText,
    Postgres(&'a Postgres),
}

pub struct Database<'a> {
    pub sandbox: &'a Sandbox,
    pub route: Route<'a>,
}

impl<'a> Database<'a> {
    /// An empty one.
    pub fn new(sandbox: &'a Sandbox, route: Route<'a>) -> Self {
        let database = Database { sandbox, route };
        let wipe = match route {
            Route::Postgres(_) => "psql -qc 'DROP SCHEMA public CASCADE; CREATE SCHEMA public'",
            _ => "rm -f db",
        };
        database.shell(wipe).ok();
        database
    }

    pub fn shell(&self, line: &str) -> Ran {
        let environment =
            if let Route::Postgres(server) = self.route { &server.environment } else { "" };
        self.sandbox.shell(&format!("{environment}{line}"))
    }

    /// The shell line that loads a recording.
    pub fn loader(&self, flags: &str) -> String {
        let ending = match self.route {
            Route::Sqlite => "sqlite -o db",
            Route::SqliteText => "sqlite-sql | sqlite3 db",
            Route::Postgres(_) => "postgresql | psql",
        };
        format!("perfcore export {flags} --format {ending}")
    }

    /// Loads with the sandbox's `kallsyms`.
    pub fn load(&self, flags: &str) -> Ran {
        self.shell(&self.loader(&format!("--kallsyms kallsyms {flags}")))
    }

    /// The rows, with `|` between their values.
    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<String> {
        if let Route::Postgres(_) = self.route {
            self.sandbox.write("query.sql", sql);
            let rows = self.shell("psql -Atq0 -v ON_ERROR_STOP=1 -f query.sql").ok();
            return rows.split_terminator('\0').map(str::to_owned).collect();
        }
        let connection = rusqlite::Connection::open(self.sandbox.path("db")).unwrap();
        let mut statement = connection.prepare(sql).unwrap();
        let width = statement.column_count();
        let shown = |value: ValueRef<'_>| match value {
            ValueRef::Null => String::new(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => number.to_string(),
            text => text.as_str().unwrap().to_owned(),
        };
        let rows = statement.query_map([], |row| {
            Ok((0..width).map(|at| shown(row.get_ref_unwrap(at))).collect::<Vec<_>>().join("|"))
        });
        rows.unwrap().map(Result::unwrap).collect()
    }

    pub fn tables(&self) -> Vec<String> {
        self.query(match self.route {
            Route::Postgres(_) => "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
            _ => "SELECT name FROM sqlite_master",
        })
    }
}

/// The queries in the manual, in their order.
pub fn documented_queries() -> Vec<&'static str> {
    sql_blocks(include_str!("../../../docs/sql.md"))
}

pub fn sql_blocks(page: &str) -> Vec<&str> {
    let blocks = page.split("```sql\n").skip(1);
    blocks.map(|block| block.split("```").next().unwrap()).collect()
}
