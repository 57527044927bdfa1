//! Keeps the latest samples in memory, and writes them as a dump when that is asked for.

use perfcore_core::collections::Vec;
use perfcore_core::format::{Mmap, Record, SampleId};
use perfcore_core::machine::ThreadId;
use perfcore_core::module::ModuleKind;
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, RuntimeAddress};

use super::Window;
use super::counts::Counts;
use super::dump::{Dump, Outcome};
use super::history::History;
use super::series::Series;
use super::sweeper::Sweeper;
use crate::file::shown;
use crate::measure::{Error, Result};
use crate::memory::Memory;
use crate::record::output::{Output, SwitchCause, Written};
use crate::record::state::{RecorderState, StoredSample};

/// A window of time takes at most one part in so many of the free memory.
const MEMORY_SHARE: u64 = 4;

pub(super) struct FlightRecorder {
    /// In nanoseconds, or `u64::MAX` for a window of a size.
    span: u64,
    history: History,
    series: Series,
    /// No dump begins before this.
    earliest: u64,
    counts: Counts,
    sweeper: Sweeper,
}

impl FlightRecorder {
    pub fn new(state: &RecorderState, window: Window, mut series: Series) -> Result<Self> {
        let free = Memory::now().free;
        let (span, capacity) = match window {
            Window::Time(time) => {
                (time.as_nanos().try_into().unwrap_or(u64::MAX), free / MEMORY_SHARE)
            }
            Window::Size(bytes) if bytes > free / 2 => {
                let cause = format!(
                    "only {} MiB of memory are free; keep half of that at most",
                    free >> 20
                );
                return Err(Error::cannot(format_args!("keep {} MiB", bytes >> 20), cause));
            }
            Window::Size(bytes) => {
                series.bounds.file_size = Some(bytes);
                // The rest is for the header and the names.
                (u64::MAX, bytes / 8 * 7)
            }
        };
        Ok(FlightRecorder {
            span,
            history: History::new(&state.stored, capacity.try_into().unwrap_or(usize::MAX))?,
            series,
            earliest: 0,
            counts: Counts::default(),
            sweeper: Sweeper::default(),
        })
    }

    /// The time at which a dump would begin that ends at `time`.
    fn window_start(&self, time: u64) -> u64 {
        time.saturating_sub(self.span).max(self.history.start_time).max(self.earliest)
    }

    fn warn(&self, message: String) {
        (self.series.bounds.announce)(Err(&Error::Refused(message)));
    }

    /// Writes a dump that ends at `time`. If it does not fit, its oldest samples are left out.
    fn dump(&mut self, state: &mut RecorderState, time: u64, is_stamped: bool) -> Result<()> {
        // The newest dump stays until this one is whole.
        if is_stamped && self.series.bounds.max_files != Some(1) {
            self.series.make_way();
        }
        let path = is_stamped.then(|| self.series.stamped_path());
        let limit = self.series.make_room(2 * self.history.size as u64);
        let name = path.as_ref().unwrap_or(&self.series.path).clone();
        let dump = Dump { history: &self.history, path: &name, run: self.series.run, limit };
        let wanted = self.window_start(time);
        if self.span != u64::MAX && wanted > time.saturating_sub(self.span).max(self.earliest) {
            let held = time.saturating_sub(wanted) as f64 / 1e9;
            let remedy = "sample less often, or give --keep-last a size";
            self.warn(format!("memory had room for only the last {held:.1} s; {remedy}"));
        }
        let is_last_room = self.series.is_last_room(limit);
        let outcome = dump.write(state, wanted);
        self.series.written.is_at_limit =
            is_last_room && !matches!(outcome, Ok(Outcome { left_out: 0, .. }));
        let Outcome { mut file, left_out } = outcome?;
        if is_stamped {
            self.series.make_way();
        }
        file.data.destination.commit()?;
        let is_expected = self.series.bounds.file_size == Some(limit) && file.size > limit / 2;
        if left_out > 0 && !is_expected {
            self.warn(format!(
                "{} had no room for its oldest {left_out} samples",
                shown(dump.path)
            ));
        }
        self.series.add(path, file.size, file.flushed.samples);
        file.data.destination.sync();
        state.keep_binaries();
        if self.series.bounds.dumps_once {
            self.earliest = time + 1;
        }
        Ok(())
    }
}

/// A `MMAP2` record with the inode that `machine` has for its file. The stored names go by that, and
/// a record from `/proc` lacks its generation.
fn with_known_inode(
    state: &RecorderState,
    record: &Record<'_>,
    origin: &SampleId,
) -> Result<Vec<u8>> {
    let mut changed = Vec::new(state.heap());
    let machine = &state.machine;
    if let Some(mut mmap) = Mmap::parse(record).filter(|mmap| mmap.inode != 0)
        && let Some(thread) = machine.any_thread(mmap.pid)
        && let Some((module, _)) = machine.file_offset(thread, RuntimeAddress(mmap.start))
        && let ModuleKind::File(inode) = machine.modules()[module].kind
        && inode.generation == 0
    {
        mmap.inode_generation &= !u64::from(u32::MAX);
        Encoder::new(&mut changed, Endian::NATIVE).mmap(
            record.kind,
            &mmap,
            &state.layout(0),
            origin,
        )?;
    }
    Ok(changed)
}

impl Output for FlightRecorder {
    fn start(&mut self, _: &mut RecorderState) -> Result<()> {
        Ok(())
    }

    fn sample(
        &mut self,
        state: &mut RecorderState,
        thread: ThreadId,
        sample: StoredSample<'_>,
    ) -> Result<()> {
        state.note(thread, sample)?;
        let record = self.counts.changes(state, sample.record, sample.event);
        Ok(self.history.push(&state.stored, &record, sample.fields.origin.time)?)
    }

    fn other(
        &mut self,
        state: &mut RecorderState,
        record: &Record<'_>,
        origin: &SampleId,
    ) -> Result<()> {
        let changed = with_known_inode(state, record, origin)?;
        let record = Record::parse(&changed, Endian::NATIVE).unwrap_or(*record);
        Ok(self.history.push(&state.stored, &record, origin.time)?)
    }

    fn end_round(&mut self, state: &mut RecorderState, time: u64) -> Result<()> {
        let since = self.window_start(time);
        self.history.drop_before(&state.stored, since)?;
        if self.sweeper.is_due(time) {
            state.names.writer.forget_hits_before(since)?;
            let exits = self.sweeper.sweep(state, time, since)?;
            self.counts.sweep(&state.machine);
            for exit in Record::all(&exits, Endian::NATIVE) {
                self.history.push(&state.stored, &exit, Some(time))?;
            }
        }
        Ok(())
    }

    fn switch(&mut self, state: &mut RecorderState, time: u64, _: SwitchCause) -> Result<()> {
        // The next dump may find room again.
        if !self.series.written.is_at_limit
            && let Err(error) = self.dump(state, time, true)
        {
            (self.series.bounds.announce)(Err(&error));
        }
        Ok(())
    }

    fn finish(&mut self, state: &mut RecorderState, time: u64) -> Result<()> {
        match self.series.written.is_at_limit {
            true => Ok(()),
            false => self.dump(state, time, self.series.bounds.stamps_last),
        }
    }

    fn written(&self) -> Written {
        self.series.written
    }
}
