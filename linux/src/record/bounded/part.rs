//! A file that stands alone, wherever in the recording it begins, and that stays within a size.

use perfcore_core::format::{Feature, Record, RecordKind, SampleId};
use perfcore_core::machine::{Describer, Machine};
use perfcore_core::symbols::NamesDue;
use perfcore_core::wait::Waker;

use super::counts::Counts;
use crate::measure::{Error, Result};
use crate::record::Destination;
use crate::record::file::RecordFile;
use crate::record::state::RecorderState;

/// More than the last few records and the features that are set at the end can take.
const SLACK: u64 = 512;
/// An entry in the table of build IDs, without its path.
const BUILD_ID_ENTRY: u64 = 48;

/// A file's place among those of its run.
#[derive(Clone, Copy)]
pub(super) struct PartNumber {
    pub run: u64,
    /// The samples of the run before the file's first.
    pub first: u64,
}

/// What a [`Part`] would take if it ended now, beyond what has been written or appended.
#[derive(Clone, Copy, Default)]
struct Owed {
    names: NamesDue,
    /// The entries of the table of build IDs, and their bytes.
    modules: usize,
    table: u64,
}

pub(super) struct Part {
    pub file: RecordFile,
    pub limit: u64,
    describer: Describer,
    counts: Counts,
    end_size: u64,
    has_generated_code: bool,
    /// These two are as of the last record that was [kept](Self::keep).
    owed: Owed,
    appended: usize,
}

impl Part {
    pub fn new(state: &RecorderState, destination: Destination, limit: u64) -> Result<Self> {
        Ok(Part {
            file: RecordFile::new(state, destination)?,
            limit,
            describer: Describer::new(state.heap(), state.layout(0)),
            counts: Counts::default(),
            end_size: 0,
            has_generated_code: false,
            owed: Owed::default(),
            appended: 0,
        })
    }

    /// Writes the header. The names and build IDs of all that was hit `since` then will follow.
    pub fn begin(
        &mut self,
        state: &mut RecorderState,
        number: Option<PartNumber>,
        since: u64,
    ) -> Result<()> {
        if let Some(PartNumber { run, first }) = number {
            state.stored.encode_feature(Feature::PART, &mut |_, out| out.words([run, first]))?;
        }
        state.names.writer.begin_file(since)?;
        state.sampled.begin_file(state.machine.modules(), since);
        self.file.forget_earlier_file(state)?;
        self.file.begin(state)?;
        self.end_size = self.file.data.end_size(&state.stored)? + SLACK;
        Ok(())
    }

    /// Appends the kernel's mappings, which come first.
    pub fn append_kernel(&mut self, machine: &Machine) -> Result<()> {
        Ok(self.describer.kernel(machine, &mut self.file.data.records())?)
    }

    /// Writes the names that are due. False if they do not fit.
    pub fn begin_with_names(&mut self, state: &mut RecorderState) -> Result<bool> {
        // Many names together take far less than each would alone.
        state.names.writer.write_new(state.machine.modules(), &mut self.file.data.records())?;
        if !self.fits(state) {
            return Ok(false);
        }
        self.flush(state).map(|()| true)
    }

    /// Appends what a sample needs of threads and mappings. `machine` is as of its time.
    pub fn introduce(
        &mut self,
        machine: &Machine,
        origin: &SampleId,
        waker: Waker<'_>,
    ) -> Result<()> {
        let out = &mut self.file.data.records();
        if let Waker::Thread { pid, tid } = waker {
            let mut waker = *origin;
            (waker.pid, waker.tid) = (pid, tid);
            self.describer.thread(machine, &waker, out)?;
        }
        Ok(self.describer.thread(machine, origin, out)?)
    }

    /// Appends a sample that was introduced, and whose counters are [changes](Counts::changes).
    pub fn append_sample(
        &mut self,
        state: &mut RecorderState,
        record: &Record<'_>,
        event: usize,
    ) -> Result<()> {
        let record = self.counts.sums(state, record, event);
        self.file.append_sample(state, &record)
    }

    /// Appends what is needed of another record, which `machine` has taken in.
    pub fn append_other(
        &mut self,
        machine: &Machine,
        record: &Record<'_>,
        origin: &SampleId,
    ) -> Result<()> {
        Ok(self.describer.follow(machine, record, origin, &mut self.file.data.records())?)
    }

    /// Keeps what was appended for one record. If that does not fit, it is taken back with its names,
    /// and the part can only be completed.
    pub fn keep(
        &mut self,
        state: &mut RecorderState,
        record: &Record<'_>,
        origin: &SampleId,
    ) -> Result<bool> {
        if !self.fits(state) {
            self.file.data.records.truncate(self.appended);
            state.names.writer.take_back(self.owed.names);
            state.sampled.listed.truncate(self.owed.modules);
            return Ok(false);
        }
        match record.kind == RecordKind::SAMPLE {
            true => self.file.count_sample(origin.time),
            false => self.file.count_losses(record),
        }
        // Names and compressed records take less than was reckoned, so near the limit it flushes early.
        let pending = (self.appended + self.owed.names.bytes) as u64;
        if self.file.is_full() || pending > self.room().max(4 * SLACK) {
            self.flush(state)?;
        }
        Ok(true)
    }

    /// Whether all that was appended fits, which then counts as kept.
    pub fn fits(&mut self, state: &RecorderState) -> bool {
        let modules = state.machine.modules();
        let new = &state.sampled.listed[self.owed.modules..];
        let entries = new.iter().map(|&(id, _)| BUILD_ID_ENTRY + modules.path(id).len() as u64);
        let owed = Owed {
            names: state.names.writer.due(modules, self.owed.names),
            modules: state.sampled.listed.len(),
            table: self.owed.table + entries.sum::<u64>(),
        };
        self.has_generated_code = state.names.writer.has_generated_code();
        let fits = self.size_with(owed) <= self.limit;
        if fits {
            (self.owed, self.appended) = (owed, self.file.data.records.len());
            self.file.room = self.limit - self.end_size - owed.table;
        }
        fits
    }

    fn size_with(&self, owed: Owed) -> u64 {
        // A compiler may write down its code at any time, and put more at the same addresses.
        let unforeseen = if self.has_generated_code { (self.limit / 8).min(4 << 20) } else { 0 };
        self.file.data.size() + self.end_size + owed.table + owed.names.bytes as u64 + unforeseen
    }

    /// The bytes that are surely left.
    pub fn room(&self) -> u64 {
        self.limit.saturating_sub(self.size_with(self.owed))
    }

    pub fn flush(&mut self, state: &mut RecorderState) -> Result<()> {
        self.file.flush(state)?;
        self.owed.names = state.names.writer.due(state.machine.modules(), NamesDue::default());
        self.appended = 0;
        Ok(())
    }

    /// For a part in which not even one sample fits.
    pub fn too_small(&self, name: &dyn std::fmt::Display) -> Error {
        let cause =
            format!("{} bytes are too few for its header, names and one sample", self.limit);
        Error::cannot(format_args!("write {name}"), format_args!("{cause}; allow a larger size"))
    }
}
