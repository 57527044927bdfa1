//! The tables. Their names and columns are a stored format, which `VERSION` numbers.
//!
//! All but `recordings`, `symbol_totals` and `sample_fields` have exactly the columns of Linux perf's export.

use SqlType::{Boolean, Integer, Key, Number, Reference, Text};

use super::Dialect;

/// Version 1 lacks `sample_fields` and its view, which an append adds.
pub const VERSION: u32 = 2;

/// Recording N has the machine N, and in every other table the IDs from `(N - 1) * ID_SPAN + 1`.
pub const ID_SPAN: u64 = 1_000_000_000_000;

/// What a column holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SqlType {
    /// The row's ID.
    Key,
    /// The ID of a row in this table.
    Reference(SqlTable),
    Number,
    Integer,
    Boolean,
    Text,
}

impl SqlType {
    pub fn name(self, dialect: Dialect) -> &'static str {
        match self {
            Key if dialect == Dialect::Sqlite => "integer PRIMARY KEY",
            Key => "bigint NOT NULL",
            Reference(_) | Number => "bigint",
            Integer => "integer",
            Boolean => "boolean",
            Text => "text",
        }
    }
}

macro_rules! tables {
    ($($table:ident $name:literal $columns:expr,)*) => {
        /// A table of the database. It comes after those that it refers to.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum SqlTable { $($table),* }

        const TABLES: &[(SqlTable, &str, &[(&str, SqlType)])] = &[$((SqlTable::$table, $name, &$columns)),*];
    };
}

const MACHINE_ID: (&str, SqlType) = ("machine_id", Reference(SqlTable::Machines));

tables! {
    Machines "machines" [("id", Key), ("pid", Integer), ("root_dir", Text)],
    Recordings "recordings" [
        ("id", Key), ("label", Text), ("fingerprint", Text), ("hostname", Text),
        ("os_release", Text), ("arch", Text), ("command", Text), ("sample_count", Number),
    ],
    Events "selected_events" [("id", Key), ("name", Text)],
    Threads "threads" [
        ("id", Key), MACHINE_ID, ("process_id", Reference(SqlTable::Threads)), ("pid", Integer),
        ("tid", Integer),
    ],
    Comms "comms" [
        ("id", Key), ("comm", Text), ("c_thread_id", Reference(SqlTable::Threads)),
        ("c_time", Number), ("exec_flag", Boolean),
    ],
    CommThreads "comm_threads" [
        ("id", Key), ("comm_id", Reference(SqlTable::Comms)), ("thread_id", Reference(SqlTable::Threads)),
    ],
    Dsos "dsos" [
        ("id", Key), MACHINE_ID, ("short_name", Text), ("long_name", Text), ("build_id", Text),
    ],
    Symbols "symbols" [
        ("id", Key), ("dso_id", Reference(SqlTable::Dsos)), ("sym_start", Number), ("sym_end", Number),
        ("binding", Integer), ("name", Text),
    ],
    CallPaths "call_paths" [
        ("id", Key), ("parent_id", Reference(SqlTable::CallPaths)),
        ("symbol_id", Reference(SqlTable::Symbols)), ("ip", Number),
    ],
    SymbolTotals "symbol_totals" [
        ("id", Key), MACHINE_ID, ("evsel_id", Reference(SqlTable::Events)),
        ("symbol_id", Reference(SqlTable::Symbols)), ("self_samples", Number), ("self_period", Number),
        ("total_samples", Number), ("total_period", Number),
    ],
    Samples "samples" [
        ("id", Key), ("evsel_id", Reference(SqlTable::Events)), MACHINE_ID,
        ("thread_id", Reference(SqlTable::Threads)), ("comm_id", Reference(SqlTable::Comms)),
        ("dso_id", Reference(SqlTable::Dsos)), ("symbol_id", Reference(SqlTable::Symbols)),
        ("sym_offset", Number), ("ip", Number), ("time", Number), ("cpu", Integer),
        ("to_dso_id", Reference(SqlTable::Dsos)), ("to_symbol_id", Reference(SqlTable::Symbols)),
        ("to_sym_offset", Number), ("to_ip", Number), ("period", Number), ("weight", Number),
        ("transaction", Number), ("data_src", Number), ("branch_type", Integer), ("in_tx", Boolean),
        ("call_path_id", Reference(SqlTable::CallPaths)), ("insn_count", Number),
        ("cyc_count", Number), ("flags", Integer),
    ],
    ContextSwitches "context_switches" [
        ("id", Key), MACHINE_ID, ("time", Number), ("cpu", Integer),
        ("thread_out_id", Reference(SqlTable::Threads)), ("comm_out_id", Reference(SqlTable::Comms)),
        ("thread_in_id", Reference(SqlTable::Threads)), ("comm_in_id", Reference(SqlTable::Comms)),
        ("flags", Integer),
    ],
    SampleFields "sample_fields" [
        ("id", Key), ("sample_id", Reference(SqlTable::Samples)), ("name", Text), ("number", Number),
        ("text", Text),
    ],
}

pub const INDEXES: &[(&str, &str)] = &[
    ("samples", "call_path_id"),
    ("samples", "symbol_id"),
    ("call_paths", "parent_id"),
    ("sample_fields", "sample_id"),
];

/// The rows that all recordings share.
pub const FIXED_ROWS: &[(&str, &str)] = &[
    ("machines", "0, 0, 'unknown'"),
    ("selected_events", "0, 'unknown'"),
    ("threads", "0, 0, 0, -1, -1"),
    ("comms", "0, 'unknown', 0, 0, '0'"),
    ("dsos", "0, 0, 'unknown', 'unknown', ''"),
    ("symbols", "0, 0, 0, 0, 0, 'unknown'"),
    ("call_paths", "0, 0, 0, 0"),
    ("samples", "0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, '0', 0, 0, 0, 0"),
    ("branch_types", "0, 'no branch'"),
];

impl SqlTable {
    pub const COUNT: usize = TABLES.len();

    pub fn all() -> impl Iterator<Item = SqlTable> {
        TABLES.iter().map(|table| table.0)
    }

    pub fn name(self) -> &'static str {
        TABLES[self as usize].1
    }

    pub fn columns(self, dialect: Dialect) -> impl Iterator<Item = (&'static str, SqlType)> {
        TABLES[self as usize].2.iter().map(move |&(name, kind)| match (name, dialect) {
            // A reserved word there, which perf avoids in the same way.
            ("transaction", Dialect::Sqlite) => ("transaction_", kind),
            _ => (name, kind),
        })
    }

    /// Whether its IDs are the numbers of recordings.
    pub fn has_one_row_a_recording(self) -> bool {
        matches!(self, SqlTable::Machines | SqlTable::Recordings)
    }

    /// Whether it grows with the length of a recording.
    pub fn is_streamed(self) -> bool {
        matches!(self, SqlTable::Samples | SqlTable::ContextSwitches | SqlTable::SampleFields)
    }
}
