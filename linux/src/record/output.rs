//! Where a recorder's records go once they are in order and unwound.

use perfcore_core::format::{Record, SampleId};
use perfcore_core::machine::ThreadId;

use super::file::RecordFile;
use super::state::{RecorderState, StoredSample};
use crate::measure::Result;

/// What an [`Output`] has written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Written {
    /// The size of the files.
    pub bytes: u64,
    /// The samples in them.
    pub samples: u64,
    /// Whether the last has a timestamp in its name.
    pub is_stamped: bool,
    /// Whether a limit on the size ended the recording.
    pub is_at_limit: bool,
}

/// One file, a series of them, or the memory of a flight recorder.
pub(super) trait Output: Send {
    /// Comes before any record.
    fn start(&mut self, state: &mut RecorderState) -> Result<()>;

    fn sample(
        &mut self,
        state: &mut RecorderState,
        thread: ThreadId,
        sample: StoredSample<'_>,
    ) -> Result<()>;

    /// Takes a record that is no sample, after the state's machine has.
    fn other(
        &mut self,
        state: &mut RecorderState,
        record: &Record<'_>,
        origin: &SampleId,
    ) -> Result<()>;

    /// Says that all records up to `time` have come.
    fn end_round(&mut self, state: &mut RecorderState, time: u64) -> Result<()>;

    /// Whether it is time to switch, if the waits that are still open take so many bytes.
    fn is_due(&self, _reserve: u64) -> bool {
        false
    }

    /// Ends a file or writes a dump. The records up to `time` have come, and no later ones.
    fn switch(&mut self, _: &mut RecorderState, _time: u64, _cause: SwitchCause) -> Result<()> {
        Ok(())
    }

    /// Ends the recording at `time`.
    fn finish(&mut self, state: &mut RecorderState, time: u64) -> Result<()>;

    /// Tidies up after any of those has failed.
    fn abandon(&mut self) {}

    /// So far.
    fn written(&self) -> Written;
}

/// Why an [`Output`] is switched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SwitchCause {
    /// A signal, a command, a timer or an event.
    Request,
    /// It was [due](Output::is_due) with this reserve.
    Size(u64),
}

impl Output for RecordFile {
    fn start(&mut self, state: &mut RecorderState) -> Result<()> {
        self.begin(state)?;
        self.data.destination.commit()
    }

    fn sample(
        &mut self,
        state: &mut RecorderState,
        thread: ThreadId,
        sample: StoredSample<'_>,
    ) -> Result<()> {
        state.note(thread, sample)?;
        self.append_sample(state, sample.record)?;
        self.count_sample(sample.fields.origin.time);
        if self.is_full() { self.flush(state) } else { Ok(()) }
    }

    fn other(
        &mut self,
        state: &mut RecorderState,
        record: &Record<'_>,
        _: &SampleId,
    ) -> Result<()> {
        self.data.records().copy_record(record)?;
        self.count_losses(record);
        if self.is_full() { self.flush(state) } else { Ok(()) }
    }

    fn end_round(&mut self, state: &mut RecorderState, _: u64) -> Result<()> {
        self.flush(state)
    }

    fn finish(&mut self, state: &mut RecorderState, _: u64) -> Result<()> {
        self.complete(state)?;
        state.keep_binaries();
        Ok(())
    }

    fn written(&self) -> Written {
        Written { bytes: self.size, samples: self.flushed.samples, ..Written::default() }
    }
}
