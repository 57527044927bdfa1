//! Reads on after the output was closed, since the rest of a recording may still call for a warning.

use std::cell::Cell;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use perfcore_core::format::{Metadata, RecordKind, Sample};
use perfcore_core::read::{Entry, Sink};
use perfcore_core::{Error, Fault, FaultKind, Faults, Result};

use crate::output;

/// A pipe may never end, so it is followed only for this long.
const PATIENCE: Duration = Duration::from_secs(1);

/// Passes all on to a sink that writes, until that stops because nobody reads its output.
pub struct Outlasting<'a> {
    pub writer: &'a mut dyn Sink,
    pub closed_at: &'a Cell<Option<Instant>>,
    /// What the writer would have found in the samples that it did not get.
    pub faults: &'a mut Faults,
}

impl Outlasting<'_> {
    fn pass(&mut self, call: &mut dyn FnMut(&mut dyn Sink) -> Result<()>) -> Result<()> {
        if self.closed_at.get().is_none() {
            match call(self.writer) {
                Err(Error::Stopped) if output::is_closed() => {
                    self.closed_at.set(Some(Instant::now()))
                }
                result => return result,
            }
        }
        Ok(())
    }
}

impl Sink for Outlasting<'_> {
    fn record(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        if self.closed_at.get().is_some()
            && let (RecordKind::SAMPLE, Some(event)) = (entry.record.kind, entry.event)
            && Sample::parse(&entry.record, metadata.events()[event].layout()).is_none()
        {
            self.faults.note(Fault::of(entry, FaultKind::ShortRecord));
        }
        self.pass(&mut |writer| writer.record(metadata, entry))
    }

    fn describe(&mut self, metadata: &Metadata) -> Result<()> {
        self.pass(&mut |writer| writer.describe(metadata))
    }

    fn fault(&mut self, fault: &Fault) -> Result<()> {
        self.pass(&mut |writer| writer.fault(fault))
    }

    fn finish(&mut self, metadata: &Metadata) -> Result<()> {
        self.pass(&mut |writer| writer.finish(metadata))
    }
}

/// Waits for more of a pipe whose output was closed at that time, and returns whether it came in time.
pub fn has_more_in_time(pipe: &File, closed_at: Instant) -> bool {
    let left = PATIENCE.saturating_sub(closed_at.elapsed()).as_millis() as libc::c_int;
    let mut entry = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`.
    left != 0 && unsafe { libc::poll(&raw mut entry, 1, left) } == 1
}
