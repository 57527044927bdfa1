//! A recording as the rows of a database. Samples are written as they are read.

#[cfg(feature = "sqlite")]
mod database;
mod fingerprint;
mod names;
mod rows;
mod schema;
mod script;
mod statements;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use perfcore_core::bytes::file_name;
use perfcore_core::escape::{write_escaped, write_visibly};
use perfcore_core::profile::View;
use perfcore_core::read::{Reader, Sink};
use perfcore_core::session::unnamed_warnings;

use crate::failure::Result;
use crate::options::Arguments;
#[cfg(feature = "sqlite")]
pub use database::Database;
use fingerprint::Fingerprinter;
use perfcore::{Query, Recording, WarningKind};
use rows::Rows;
use schema::Table;
pub use script::Script;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Postgresql,
    Sqlite,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Create,
    Append,
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Null,
    Number(i64),
    Text(&'a [u8]),
}

impl Value<'_> {
    /// SQL has no unsigned numbers, so one above 2^63 becomes negative and keeps its bits.
    fn bits(number: u64) -> Self {
        Value::Number(number.cast_signed())
    }

    /// A process, thread or processor, where all ones stand for -1.
    fn small(number: u32) -> Self {
        Value::Number(number.cast_signed().into())
    }
}

/// A name as both databases can hold it: UTF-8 with no zero byte.
fn storable(name: &[u8]) -> String {
    let mut text = String::new();
    let _ = write_escaped(&mut text, name, |c| c == '\0', write_visibly);
    text
}

/// Where rows go. One that fails keeps the cause, and returns `Error::Stopped`.
pub trait Destination {
    /// Runs statements, after all the rows so far.
    fn execute(&mut self, statements: &str) -> perfcore_core::Result<()>;

    fn row(&mut self, table: Table, values: &[Value<'_>]) -> perfcore_core::Result<()>;
}

/// Reads the recording into the destination, and returns the warnings.
pub fn load(
    destination: &mut dyn Destination,
    dialect: Dialect,
    mode: Mode,
    recording: &mut Recording,
    query: &Query,
    arguments: &Arguments,
) -> Result<Vec<String>> {
    destination.execute(&statements::opening(dialect, mode))?;
    let heap = &recording.session.heap().clone();
    let mut rows = Rows::new(heap, query, destination)?;
    let mut fingerprint = String::new();
    recording.pass(|session, feed| {
        let feed = &mut |reader: &mut Reader, sink: &mut dyn Sink| {
            let mut sink = Fingerprinter::new(sink);
            feed(reader, &mut sink).map(|()| fingerprint = sink.fingerprint())
        };
        session.observe(query, feed, &mut rows)
    })?;

    let name = file_name(recording.input.name().0);
    let label = arguments.value("label").map_or(name, OsStr::as_bytes);
    rows.write_recording(recording.metadata(), label, &fingerprint)?;
    let (profile, mut sites, samples) = rows.finish(&mut recording.session.namer())?;
    destination.execute(&statements::closing(dialect, mode, samples))?;
    if samples == 0 {
        let is_filtered = query.filter.filters_threads() || query.filter.filters_code();
        let kind =
            if is_filtered { WarningKind::NoneKept } else { recording.session.why_empty(query) };
        return Ok(vec![recording.warning(kind).to_string()]);
    }
    let (metadata, namer) = recording.session.metadata_and_namer();
    let view =
        View { metadata, profile: &profile, filter: &query.filter, sites: &mut sites, namer };
    let unnamed = unnamed_warnings(&view)?.filter(|_| !arguments.has("quiet"));
    Ok(unnamed.map(|warning| warning.to_string()).collect())
}
