//! Rows as text, for `psql` or `sqlite3`.

use perfcore_core::Result;

use super::{Destination, Dialect, Mode, Table, Value, statements, storable};
use crate::output::Lines;
use crate::output::export_file::ExportFile;

/// A statement fills one table, but the rows of several come mixed. Each collects this much.
const BATCH_SIZE: usize = 256 << 10;

pub struct Script<'a> {
    file: &'a mut ExportFile,
    dialect: Dialect,
    mode: Mode,
    batches: [Lines; Table::COUNT],
}

impl<'a> Script<'a> {
    pub fn new(file: &'a mut ExportFile, dialect: Dialect, mode: Mode) -> Self {
        Script { file, dialect, mode, batches: Default::default() }
    }

    fn flush(&mut self, table: Table) -> Result<()> {
        let (rows, name) =
            (&mut self.batches[table as usize].buffer, statements::target(table, self.mode));
        if rows.is_empty() {
            return Ok(());
        }
        let (start, end) = match self.dialect {
            Dialect::Postgresql => (format!("COPY {name} FROM stdin;\n"), "\n\\.\n"),
            Dialect::Sqlite => {
                (format!("{} {name} VALUES\n(", statements::insert_into(self.dialect)), ");\n")
            }
        };
        [start.as_bytes(), rows, end.as_bytes()].iter().try_for_each(|part| self.file.put(part))?;
        rows.clear();
        Ok(())
    }
}

impl Destination for Script<'_> {
    fn execute(&mut self, statements: &str) -> Result<()> {
        Table::all().try_for_each(|table| self.flush(table))?;
        self.file.put(statements.as_bytes())
    }

    fn row(&mut self, table: Table, values: &[Value<'_>]) -> Result<()> {
        let (between_rows, between_values, null) = match self.dialect {
            Dialect::Postgresql => ("\n", b'\t', "\\N"),
            Dialect::Sqlite => ("),\n(", b',', "NULL"),
        };
        let batch = &mut self.batches[table as usize];
        if !batch.buffer.is_empty() {
            batch.raw(between_rows);
        }
        for value in values {
            match *value {
                Value::Null => _ = batch.raw(null),
                // Half of a sample's columns.
                Value::Number(0) => batch.buffer.push(b'0'),
                Value::Number(number) => {
                    batch.buffer.extend((number < 0).then_some(b'-'));
                    batch.number::<10>(number.unsigned_abs(), 0, b' ');
                }
                Value::Text(name) if self.dialect == Dialect::Sqlite => {
                    write_literal(batch, &storable(name));
                }
                Value::Text(name) => write_copy_field(batch, &storable(name)),
            }
            batch.buffer.push(between_values);
        }
        batch.buffer.pop();
        if batch.buffer.len() >= BATCH_SIZE { self.flush(table) } else { Ok(()) }
    }
}

fn write_copy_field(out: &mut Lines, text: &str) {
    for byte in text.bytes() {
        match byte {
            b'\\' => _ = out.raw("\\\\"),
            _ if byte.is_ascii_control() => write!(out, "\\{byte:03o}"),
            _ => out.buffer.push(byte),
        }
    }
}

fn write_literal(out: &mut Lines, text: &str) {
    // The sqlite3 program reads by lines, and drops a carriage return at the end of one.
    if text.contains(char::is_control) {
        out.raw("CAST(x'");
        text.bytes().for_each(|byte| _ = out.number::<16>(byte.into(), 2, b'0'));
        out.raw("' AS text)");
    } else {
        out.raw("'").raw(&text.replace('\'', "''")).raw("'");
    }
}
