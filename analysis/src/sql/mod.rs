//! A recording as the rows of a database. Samples are written as they are read.

#[cfg(feature = "sqlite")]
mod database;
mod fields;
mod fingerprint;
mod ids;
mod rows;
mod schema;
mod script;
mod statements;

use perfcore_core::WarningKind::{CallersDropped, FunctionsDropped};
use perfcore_core::escape::{write_escaped, write_visibly};
use perfcore_core::{Error, Query};

use crate::{Recording, Result, Warn};
pub(crate) use fingerprint::Fingerprinter;
use rows::RowWriter;
use schema::SqlTable;

/// The database that statements are written for.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Dialect {
    Postgresql,
    Sqlite,
}

/// How a recording goes into a database, as a script or straight into a SQLite file.
pub struct SqlExport<'a> {
    /// The kind of database.
    pub dialect: Dialect,
    /// Whether it may have other recordings already.
    pub appends: bool,
    /// The recording's name there.
    pub label: &'a [u8],
    /// The samples that are wanted.
    pub query: Query,
    /// Is told what the rows lack. What the recording lacks is in its own warnings.
    pub warn: &'a mut Warn<'a>,
}

/// What one row has in one column.
#[derive(Clone, Copy)]
enum SqlValue<'a> {
    Null,
    Number(i64),
    Text(&'a [u8]),
}

impl SqlValue<'_> {
    /// SQL has no unsigned numbers, so one above 2^63 becomes negative and keeps its bits.
    fn bits(number: u64) -> Self {
        SqlValue::Number(number.cast_signed())
    }

    /// A process, thread or processor, where all ones stand for -1.
    fn small(number: u32) -> Self {
        SqlValue::Number(number.cast_signed().into())
    }
}

/// A name as both databases can hold it: UTF-8 with no zero byte.
pub(crate) fn storable(name: &[u8]) -> String {
    let mut text = String::new();
    let _ = write_escaped(&mut text, name, |c| c == '\0', write_visibly);
    text
}

/// A sink that fails keeps the cause, and returns `Error::Stopped`.
type Written = perfcore_core::Result<()>;

/// Where rows go.
trait RowSink {
    /// Runs statements, after all the rows so far.
    fn execute(&mut self, _statements: &str) -> Written {
        Ok(())
    }

    fn row(&mut self, _: SqlTable, _: &[SqlValue<'_>]) -> Written {
        Ok(())
    }
}

/// Drops the rows of a rehearsal.
impl RowSink for () {}

impl SqlExport<'_> {
    /// Rows that were written cannot be taken back. So under a memory limit a file is first read
    /// with no output, and again with less detail until it fits. At worst each sample keeps only
    /// its module, which takes the same memory whatever the limit.
    fn load(mut self, recording: &mut Recording, out: &mut dyn RowSink) -> Result<()> {
        let mut dropped = None;
        let rehearses = recording.session.heap().is_limited() && recording.input.is_seekable();
        while rehearses && dropped != Some(FunctionsDropped) {
            let rehearsed = RowWriter::new(recording, &self.query, dropped, &mut ())?.write_all(
                recording,
                self.label,
                &mut |_| {},
            );
            let has_callers = self.query.depth() != 0 && recording.metadata().has_stacks();
            // Names are worth more than callers.
            let lost_names = has_callers && recording.session.namer().symbolizer.has_given_up();
            if !lost_names
                && rehearsed.err().is_none_or(|it| it.cause() != Some(Error::OutOfMemory))
            {
                break;
            }
            dropped = Some(if has_callers { CallersDropped } else { FunctionsDropped });
            self.query = self.query.max_stack(0);
        }
        out.execute(&statements::opening(self.dialect, self.appends))?;
        let rows = RowWriter::new(recording, &self.query, dropped, out)?;
        let samples = rows.write_all(recording, self.label, self.warn)?;
        Ok(out.execute(&statements::closing(self.dialect, self.appends, samples))?)
    }
}
