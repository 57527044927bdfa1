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

use super::viewers;
use crate::failure::Result;
use crate::options::Arguments;
use crate::recording::{self, Recording};
#[cfg(feature = "sqlite")]
pub use database::Database;
use fingerprint::Fingerprinter;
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
    arguments: &Arguments,
) -> Result<Vec<String>> {
    let Recording { heap, input, reader, resolver, locator, .. } = recording;
    let filter = recording::filter(arguments, heap)?;
    destination.execute(&statements::opening(dialect, mode))?;
    let mut rows = Rows::new(heap, &filter, destination)?;
    let mut pass = resolver.sink(locator, &mut rows);
    let mut sink = Fingerprinter::new(&mut pass);
    input.read(reader, &mut sink)?;
    let fingerprint = sink.fingerprint();

    let name = file_name(input.path().as_os_str().as_bytes());
    let label = arguments.value("label").map_or(name, OsStr::as_bytes);
    rows.write_recording(reader.metadata(), label, &fingerprint)?;
    let (profile, sites, samples) = rows.finish(&mut resolver.namer(locator))?;
    destination.execute(&statements::closing(dialect, mode, samples))?;
    viewers::warnings(recording, &profile, &sites, arguments, samples != 0)
}
