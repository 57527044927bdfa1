//! Adds recordings to a folder of Parquet files, one file each. Samples are written as they are read.

mod folder;
mod rows;
mod table;

use std::path::{Path, PathBuf};

use perfcore_core::format::{Feature, Metadata, simpleperf};
use perfcore_core::read::{Reader, Sink};
use perfcore_core::{FaultKind, Query, WarningKind};

use crate::clock::{ReferenceTime, SECOND};
use crate::sql::Fingerprinter;
use crate::{Recording, Result};
use folder::NewFile;
use rows::RowWriter;
use table::Table;

/// How a recording goes into a folder.
pub struct FleetExport<'a> {
    /// The folder, which is made if it is not there.
    pub folder: &'a Path,
    /// The device's name. The default is the recording's host name, or else its file name.
    pub label: Option<&'a [u8]>,
    /// The only event that is wanted. The default is all but `wall-time`, which repeats the others.
    pub event: Option<&'a [u8]>,
    /// The samples that are wanted.
    pub query: Query,
}

/// What became of a recording.
pub enum Outcome {
    /// It has a new file.
    Added,
    /// The same, but it does not tell the time of day, so no row has a `time`.
    AddedUndated,
    /// The folder has it already, as this file.
    Known(PathBuf),
    /// Its recorder has not finished it. It is not added, since its finished form would be too.
    Unfinished,
    /// It gave no rows, for this reason, and so has no file.
    Empty(WarningKind),
}

impl FleetExport<'_> {
    /// Reads the recording, and adds its file unless the folder has one.
    pub fn add(&self, recording: &mut Recording) -> Result<Outcome> {
        recording.input.read_file_metadata(&mut recording.session.reader)?;
        let estimate = match simpleperf_end(recording.metadata()) {
            Some(wall) => {
                Some(ReferenceTime { clock_id: 0, wall, clock: *recording.time_span()?.end() })
            }
            None => None,
        };
        let file = NewFile::create(self.folder)?;
        let unwritable = |error| folder::unwritable(self.folder, &error);
        let table = Table::new(file.file(), recording.session.heap()).map_err(unwritable)?;
        let mut rows = RowWriter::new(self, recording.input.name().0, estimate, table);
        let mut fingerprint = 0;
        let read = recording.pass(None, |session, feed| {
            let feed = &mut |reader: &mut Reader, next: &mut dyn Sink| {
                feed(reader, &mut Fingerprinter { next, sum: &mut fingerprint })
            };
            session.observe(&self.query, feed, &mut rows)?;
            session.find_gaps(&self.query)
        });
        rows.failure.take().map(unwritable).map_or(read, Err)?;

        if recording.session.faults().any(|fault| fault.kind == FaultKind::Unfinished) {
            return Ok(Outcome::Unfinished);
        }
        let Some(origin) = rows.origin.take().filter(|_| !rows.table.is_empty()) else {
            return self.why_empty(recording).map(Outcome::Empty);
        };
        let metadata = recording.metadata();
        if origin.reference.is_none()
            && (ReferenceTime::of(metadata).is_some() || simpleperf_end(metadata).is_some())
        {
            let problem = "its time of day comes after its samples; save it to a file first";
            return Err(recording.error(problem));
        }
        rows.table.finish().map_err(unwritable)?;
        Ok(match file.publish(&origin.label, rows.start, fingerprint)? {
            Some(known) => Outcome::Known(known),
            None if rows.start.is_none() => Outcome::AddedUndated,
            None => Outcome::Added,
        })
    }

    fn why_empty(&self, recording: &Recording) -> Result<WarningKind> {
        let event = self.event.map(|name| recording.event_named(name)).transpose()?;
        let filter = &self.query.filter;
        Ok(match event.is_some() || filter.filters_threads() || filter.filters_code() {
            true => WarningKind::NoneKept,
            false => recording.session.why_empty(&self.query),
        })
    }
}

/// When simpleperf finished the file, in nanoseconds since 1970. It stores no closer reference.
fn simpleperf_end(metadata: &Metadata) -> Option<u64> {
    let mut facts = simpleperf::meta_info(metadata.feature_bytes(Feature::SIMPLEPERF_META_INFO));
    let (_, seconds) = facts.find(|&(key, _)| key == b"timestamp")?;
    str::from_utf8(seconds).ok()?.parse::<u64>().ok()?.checked_mul(SECOND)
}
