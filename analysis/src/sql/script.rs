//! Rows as text, for `psql` or `sqlite3`.

use std::io::Write;

use perfcore_core::decompress::ByteSink;

use super::{Dialect, RowSink, SqlExport, SqlTable, SqlValue, Written, statements, storable};
use crate::{Recording, Result};

/// A statement fills one table, but the rows of several come mixed. Each collects this much.
const BATCH_SIZE: usize = 256 << 10;

impl SqlExport<'_> {
    /// Reads the recording, and gives `out` the script in pieces.
    pub fn write_script(self, recording: &mut Recording, out: &mut ByteSink<'_>) -> Result<()> {
        let SqlExport { dialect, appends, .. } = self;
        self.load(
            recording,
            &mut ScriptWriter { out, dialect, appends, batches: Default::default() },
        )
    }
}

struct ScriptWriter<'a, 'o> {
    out: &'a mut ByteSink<'o>,
    dialect: Dialect,
    appends: bool,
    batches: [Vec<u8>; SqlTable::COUNT],
}

impl ScriptWriter<'_, '_> {
    fn flush(&mut self, table: SqlTable) -> Written {
        let (rows, name) =
            (&mut self.batches[table as usize], statements::target(table, self.appends));
        if rows.is_empty() {
            return Ok(());
        }
        let (start, end) = match self.dialect {
            Dialect::Postgresql => (format!("COPY {name} FROM stdin;\n"), "\n\\.\n"),
            Dialect::Sqlite => {
                (format!("{} {name} VALUES\n(", statements::insert_into(self.dialect)), ");\n")
            }
        };
        [start.as_bytes(), rows, end.as_bytes()].iter().try_for_each(|part| (self.out)(part))?;
        rows.clear();
        Ok(())
    }
}

impl RowSink for ScriptWriter<'_, '_> {
    fn execute(&mut self, statements: &str) -> Written {
        SqlTable::all().try_for_each(|table| self.flush(table))?;
        (self.out)(statements.as_bytes())
    }

    fn row(&mut self, table: SqlTable, values: &[SqlValue<'_>]) -> Written {
        let (between_rows, between_values, null) = match self.dialect {
            Dialect::Postgresql => ("\n", b'\t', "\\N"),
            Dialect::Sqlite => ("),\n(", b',', "NULL"),
        };
        let batch = &mut self.batches[table as usize];
        if !batch.is_empty() {
            batch.extend(between_rows.as_bytes());
        }
        for value in values {
            match *value {
                SqlValue::Null => batch.extend(null.as_bytes()),
                SqlValue::Number(number) => write_number(batch, number),
                SqlValue::Text(name) => write_text(batch, &storable(name), self.dialect),
            }
            batch.push(between_values);
        }
        batch.pop();
        if batch.len() >= BATCH_SIZE { self.flush(table) } else { Ok(()) }
    }
}

/// Numbers are most of the output, and `core::fmt` is several times slower at them.
fn write_number(out: &mut Vec<u8>, number: i64) {
    out.extend((number < 0).then_some(b'-'));
    let start = out.len();
    let mut rest = number.unsigned_abs();
    while rest != 0 || out.len() == start {
        out.push(b'0' + (rest % 10) as u8);
        rest /= 10;
    }
    out[start..].reverse();
}

fn write_text(out: &mut Vec<u8>, text: &str, dialect: Dialect) {
    // Writing to memory does not fail.
    let _ = match dialect {
        Dialect::Postgresql => text.bytes().try_for_each(|byte| match byte {
            b'\\' => out.write_all(b"\\\\"),
            _ if byte.is_ascii_control() => write!(out, "\\{byte:03o}"),
            _ => out.write_all(&[byte]),
        }),
        // The sqlite3 program reads by lines, and drops a carriage return at the end of one.
        Dialect::Sqlite if text.contains(char::is_control) => {
            let hex = String::from_iter(text.bytes().map(|byte| format!("{byte:02x}")));
            write!(out, "CAST(x'{hex}' AS text)")
        }
        Dialect::Sqlite => write!(out, "'{}'", text.replace('\'', "''")),
    };
}
