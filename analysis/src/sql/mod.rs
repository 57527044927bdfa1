//! A recording as the rows of a database. Samples are written as they are read.

#[cfg(feature = "sqlite")]
mod database;
mod fingerprint;
mod ids;
mod rows;
mod schema;
mod script;
mod statements;

use perfcore_core::escape::{write_escaped, write_visibly};
use perfcore_core::read::{Reader, Sink};
use perfcore_core::{Error, Query, Warning, WarningKind};

use crate::{Recording, Result, Warn};
use fingerprint::Fingerprinter;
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
#[derive(Clone, Copy)]
pub struct SqlExport<'a> {
    /// The kind of database.
    pub dialect: Dialect,
    /// Whether it may have other recordings already.
    pub appends: bool,
    /// The recording's name there.
    pub label: &'a [u8],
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
fn storable(name: &[u8]) -> String {
    let mut text = String::new();
    let _ = write_escaped(&mut text, name, |c| c == '\0', write_visibly);
    text
}

/// Where rows go. One that fails keeps the cause, and returns `Error::Stopped`.
trait RowSink {
    /// Runs statements, after all the rows so far.
    fn execute(&mut self, _statements: &str) -> perfcore_core::Result<()> {
        Ok(())
    }

    fn row(&mut self, _: SqlTable, _: &[SqlValue<'_>]) -> perfcore_core::Result<()> {
        Ok(())
    }
}

/// Drops the rows of a rehearsal.
impl RowSink for () {}

impl SqlExport<'_> {
    /// Rows that were written cannot be taken back. So under a memory limit a file is first read
    /// with no output, and again with less detail until it fits. At worst each sample keeps only
    /// its module, which takes the same memory whatever the limit.
    fn load(
        self,
        recording: &mut Recording,
        mut query: Query,
        out: &mut dyn RowSink,
        warn: &mut Warn<'_>,
    ) -> Result<()> {
        let mut dropped = None;
        let rehearses = recording.session.heap().is_limited() && recording.input.is_seekable();
        while rehearses && dropped != Some(WarningKind::FunctionsDropped) {
            match self.write_rows(recording, &query, dropped, &mut (), &mut |_| {}) {
                Err(error) if error.cause() == Some(Error::OutOfMemory) => {}
                Err(error) => return Err(error),
                Ok(()) => break,
            }
            dropped = Some(match query.depth() != 0 && recording.metadata().has_stacks() {
                true => WarningKind::CallersDropped,
                false => WarningKind::FunctionsDropped,
            });
            query = query.max_stack(0);
        }
        self.write_rows(recording, &query, dropped, out, warn)
    }

    fn write_rows(
        self,
        recording: &mut Recording,
        query: &Query,
        dropped: Option<WarningKind>,
        out: &mut dyn RowSink,
        warn: &mut Warn<'_>,
    ) -> Result<()> {
        out.execute(&statements::opening(self))?;
        let has_functions = dropped != Some(WarningKind::FunctionsDropped);
        let mut rows = RowWriter::new(recording.session.heap(), &query.filter, has_functions, out)?;
        let mut fingerprint = 0;
        recording.pass(|session, feed| {
            let feed = &mut |reader: &mut Reader, next: &mut dyn Sink| {
                feed(reader, &mut Fingerprinter { next, sum: &mut fingerprint })
            };
            session.observe(query, feed, &mut rows)
        })?;
        let (samples, name) = (rows.samples, recording.input.name().0);
        dropped.into_iter().for_each(|kind| warn(Warning::new(kind, name, samples)));
        if samples == 0 {
            let is_filtered = query.filter.filters_threads() || query.filter.filters_code();
            let why = recording.session.why_empty(query);
            warn(recording.warning(if is_filtered { WarningKind::NoneKept } else { why }));
        }
        rows.write_recording(recording.metadata(), self.label, fingerprint)?;
        rows.finish(recording, warn)?;
        Ok(out.execute(&statements::closing(self, samples))?)
    }
}
