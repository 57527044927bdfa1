//! The statements before and after the rows.
//!
//! Rows always have the IDs of a database's first recording. To append, they go to temporary
//! tables, and are then copied under a lock with their IDs moved up.

use super::Dialect;
use super::schema::{FIXED_ROWS, ID_SPAN, INDEXES, SqlTable, SqlType, VERSION};

const HAS_TABLES: &str = "the database already has these tables; add to it with --append";
const IS_FOREIGN: &str = "the database has tables that perfcore did not make; use a new database";
const OTHER_VERSION: &str = "the database has another version of the schema; use a new database";
const IS_LOADED: &str = "the database already has this recording; see its table recordings";
const ROWS_FAILED: &str = "some rows could not be written, so none were kept";

const FIELDS_VIEW: &str = include_str!("fields_view.sql");
const HAS_FINGERPRINT: &str =
    "EXISTS (SELECT 1 FROM recordings JOIN new_recordings USING (fingerprint))";
const NEXT_RECORDING: &str = "SELECT coalesce(max(id), 0) AS earlier FROM machines";

/// The table that rows are written to.
pub fn target(table: SqlTable, appends: bool) -> String {
    format!("{}{}", if appends { "new_" } else { "" }, table.name())
}

pub fn opening(dialect: Dialect, appends: bool) -> String {
    let staging = || each(SqlTable::all(), |table| create_table(table, dialect, true));
    match (dialect, appends) {
        (Dialect::Postgresql, false) => format!(
            "{POSTGRESQL_START}{POSTGRESQL_LOCK}DO $$ BEGIN\n{}END $$;\n{}",
            refuse_if(dialect, &postgresql_has("perfcore_schema"), HAS_TABLES),
            create_schema(dialect)
        ),
        (Dialect::Postgresql, true) => format!("{POSTGRESQL_START}{}", staging()),
        (Dialect::Sqlite, false) => format!(
            "BEGIN IMMEDIATE;\n{SQLITE_PROBLEMS}{}{}",
            refuse_if(dialect, &sqlite_has_tables(), HAS_TABLES),
            create_schema(dialect)
        ),
        (Dialect::Sqlite, true) => {
            format!("PRAGMA busy_timeout = {};\n{}BEGIN;\n", i32::MAX, staging())
        }
    }
}

/// `samples` is the number of rows that were written to that table.
pub fn closing(dialect: Dialect, appends: bool, samples: u64) -> String {
    let other_version =
        format!("EXISTS (SELECT 1 FROM perfcore_schema WHERE version <> {VERSION})");
    let conflicts = refuse_if(dialect, &other_version, OTHER_VERSION)
        + &refuse_if(dialect, HAS_FINGERPRINT, IS_LOADED);
    let (copy, keys) = (copy_staged(dialect), each(SqlTable::all(), postgresql_keys) + &indexes());
    let analyze = each(SqlTable::all(), |table| format!("ANALYZE {};\n", table.name()));
    match (dialect, appends) {
        (Dialect::Postgresql, false) => format!("{keys}{analyze}COMMIT;\n"),
        (Dialect::Postgresql, true) => format!(
            "{POSTGRESQL_LOCK}DO $$ DECLARE is_new boolean := NOT {}; BEGIN\n\
             IF is_new THEN\n{}{}END IF;\n{}{conflicts}\
             CREATE TEMPORARY TABLE new_position ON COMMIT DROP AS {NEXT_RECORDING};\n{copy}\
             IF is_new THEN\n{keys}END IF;\nEND $$;\n{analyze}COMMIT;\n",
            postgresql_has("perfcore_schema"),
            refuse_if(dialect, &postgresql_has("samples"), IS_FOREIGN),
            create_schema(dialect),
            postgresql_upgrade(),
        ),
        (Dialect::Sqlite, false) => sqlite_commit("0", samples),
        (Dialect::Sqlite, true) => {
            let schema = create_schema(dialect)
                .replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS")
                .replace("CREATE VIEW", "CREATE VIEW IF NOT EXISTS");
            let has = |name| format!("EXISTS (SELECT 1 FROM sqlite_master WHERE name = '{name}')");
            let is_foreign = format!(
                "{} AND NOT {} OR {} AND NOT {}",
                sqlite_has_tables(),
                has("perfcore_schema"),
                has("sample_fields"),
                has("sample_fields_view")
            );
            // The lock is taken before anything is read, or two loads could each wait for the other.
            format!(
                "COMMIT;\nBEGIN IMMEDIATE;\n{SQLITE_PROBLEMS}{}{schema}\
                 DELETE FROM perfcore_schema WHERE version = 1;\n{conflicts}\
                 CREATE TEMPORARY TABLE new_position AS {NEXT_RECORDING};\n{copy}{}",
                refuse_if(dialect, &is_foreign, IS_FOREIGN),
                sqlite_commit(&format!("(SELECT earlier * {ID_SPAN} FROM new_position)"), samples)
            )
        }
    }
}

fn each<T>(items: impl IntoIterator<Item = T>, text: impl FnMut(T) -> String) -> String {
    items.into_iter().map(text).collect()
}

fn create_table(table: SqlTable, dialect: Dialect, is_staging: bool) -> String {
    let column = |(name, kind): (_, SqlType)| format!("{name} {}", kind.name(dialect));
    let columns = table.columns(dialect).map(column).collect::<Vec<_>>().join(", ");
    let ending = if dialect == Dialect::Postgresql { " ON COMMIT DROP" } else { "" };
    match is_staging {
        true => format!("CREATE TEMPORARY TABLE new_{} ({columns}){ending};\n", table.name()),
        false => format!("CREATE TABLE {} ({columns});\n", table.name()),
    }
}

/// The start of a statement that adds rows. In SQLite it passes over those that are there.
pub fn insert_into(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Postgresql => "INSERT INTO",
        Dialect::Sqlite => "INSERT OR IGNORE INTO",
    }
}

fn create_schema(dialect: Dialect) -> String {
    let (insert, views) = (insert_into(dialect), [include_str!("views.sql"), FIELDS_VIEW].concat());
    let views = match dialect {
        Dialect::Postgresql => views,
        Dialect::Sqlite => views.replace("to_hex(", "printf('%x', "),
    };
    format!(
        "CREATE TABLE perfcore_schema (version integer PRIMARY KEY);\n\
         {insert} perfcore_schema VALUES ({VERSION});\n\
         CREATE TABLE branch_types (id integer PRIMARY KEY, name text);\n{}{}{views}",
        each(SqlTable::all(), |table| create_table(table, dialect, false)),
        each(FIXED_ROWS, |(table, row)| format!("{insert} {table} VALUES ({row});\n"))
    )
}

fn copy_staged(dialect: Dialect) -> String {
    each(SqlTable::all(), |table| {
        let moved = |(name, kind)| {
            let target = match kind {
                SqlType::Key => table,
                SqlType::Reference(target) => target,
                _ => return format!("n.{name}"),
            };
            let span = if target.has_one_row_a_recording() { 1 } else { ID_SPAN };
            format!("CASE n.{name} WHEN 0 THEN 0 ELSE n.{name} + earlier * {span} END")
        };
        let (columns, name) = (table.columns(dialect).map(moved).collect::<Vec<_>>(), table.name());
        // A load that will be refused copies nothing.
        let guard = match dialect {
            Dialect::Postgresql => "",
            Dialect::Sqlite => " WHERE NOT EXISTS (SELECT 1 FROM new_problems)",
        };
        let columns = columns.join(", ");
        format!("INSERT INTO {name} SELECT {columns} FROM new_position, new_{name} n{guard};\n")
    })
}

fn indexes() -> String {
    each(INDEXES, |(table, column)| {
        format!("CREATE INDEX IF NOT EXISTS {table}_{column} ON {table} ({column});\n")
    })
}

const POSTGRESQL_START: &str = "\\set ON_ERROR_STOP on\n\\set QUIET on\n\\encoding UTF8\n\
    BEGIN ISOLATION LEVEL READ COMMITTED;\n";

/// Held until the commit. The number is "perfcore" in ASCII.
const POSTGRESQL_LOCK: &str =
    "DO $$ BEGIN PERFORM pg_advisory_xact_lock(8099005288976183909); END $$;\n";

fn postgresql_has(table: &str) -> String {
    format!(
        "EXISTS (SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = '{table}')"
    )
}

/// The streamed tables get no foreign keys, which every later append would check row by row.
fn postgresql_keys(table: SqlTable) -> String {
    let add = format!("ALTER TABLE {} ADD", table.name());
    each(table.columns(Dialect::Postgresql), |(column, kind)| match kind {
        SqlType::Key => format!("{add} PRIMARY KEY (id);\n"),
        SqlType::Reference(target) if !table.is_streamed() => {
            format!("{add} FOREIGN KEY ({column}) REFERENCES {};\n", target.name())
        }
        _ => String::new(),
    })
}

/// Brings a database of version 1 up to date. In SQLite, making whatever is missing does that.
fn postgresql_upgrade() -> String {
    format!(
        "IF EXISTS (SELECT 1 FROM perfcore_schema WHERE version = 1) THEN\n{}{}{FIELDS_VIEW}{}\
         UPDATE perfcore_schema SET version = {VERSION} WHERE version = 1;\nEND IF;\n",
        create_table(SqlTable::SampleFields, Dialect::Postgresql, false),
        postgresql_keys(SqlTable::SampleFields),
        indexes()
    )
}

// The sqlite3 program goes on after an error, and would commit what follows a rollback statement
// by statement. So problems are noted as they are found, and acted on just before the commit.
const SQLITE_PROBLEMS: &str = "CREATE TEMPORARY TABLE new_problems (message text);\n";

fn sqlite_has_tables() -> String {
    let names = each(SqlTable::all(), |table| format!("'{}', ", table.name()));
    format!("EXISTS (SELECT 1 FROM sqlite_master WHERE name IN ({names}'branch_types'))")
}

/// A statement that makes the load fail with `message`, if the condition holds.
fn refuse_if(dialect: Dialect, condition: &str, message: &str) -> String {
    match dialect {
        Dialect::Postgresql => {
            format!("IF {condition} THEN RAISE 'perfcore: {message}'; END IF;\n")
        }
        Dialect::Sqlite => {
            format!("INSERT INTO new_problems SELECT '{message}' WHERE {condition};\n")
        }
    }
}

/// `base` is what was added to the IDs.
fn sqlite_commit(base: &str, samples: u64) -> String {
    let is_short = format!("(SELECT count(*) FROM samples WHERE id > {base}) <> {samples}");
    let raises = each([HAS_TABLES, IS_FOREIGN, OTHER_VERSION, IS_LOADED, ROWS_FAILED], |message| {
        format!("SELECT RAISE(ROLLBACK, '{message}') WHERE old.message = '{message}';\n")
    });
    format!(
        "{}{}CREATE TEMPORARY TRIGGER new_refusal BEFORE DELETE ON new_problems BEGIN\n{raises}END;\n\
         DELETE FROM new_problems;\nCOMMIT;\n",
        indexes(),
        refuse_if(Dialect::Sqlite, &is_short, ROWS_FAILED)
    )
}
