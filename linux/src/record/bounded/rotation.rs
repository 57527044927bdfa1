//! Writes a recording as a series of files, which together hold each sample once.

use perfcore_core::format::{Record, SampleId};
use perfcore_core::machine::ThreadId;

use super::counts::Counts;
use super::part::{Part, PartNumber};
use super::series::{Series, create};
use super::sweeper::Sweeper;
use crate::file::shown;
use crate::measure::Result;
use crate::record::Destination;
use crate::record::output::{Output, SwitchCause, Written};
use crate::record::state::{RecorderState, StoredSample};

type Append<'a> = dyn FnMut(&mut Part, &mut RecorderState) -> Result<()> + 'a;

/// The current file has the output's own name, and gets its timestamp when it is finished.
pub(super) struct Rotation {
    series: Series,
    part: Part,
    /// False once the last file is finished.
    is_open: bool,
    /// No sample of the current file is older.
    begun: u64,
    counts: Counts,
    sweeper: Sweeper,
}

impl Rotation {
    pub fn new(state: &RecorderState, first: Destination, mut series: Series) -> Result<Self> {
        let part = Part::new(state, first, series.make_room(0))?;
        let (counts, sweeper) = (Counts::default(), Sweeper::default());
        Ok(Rotation { series, part, is_open: true, begun: 0, counts, sweeper })
    }

    /// False if there is no room for a file.
    fn begin(&mut self, state: &mut RecorderState) -> Result<bool> {
        let number = PartNumber { run: self.series.run, first: self.series.written.samples };
        state.names.writer.forget_hits_before(u64::MAX)?;
        self.part.begin(state, self.series.bounds.switches.then_some(number), u64::MAX)?;
        self.part.append_kernel(&state.machine)?;
        if !self.part.fits(state) {
            return Ok(false);
        }
        self.part.file.data.destination.commit().map(|()| true)
    }

    fn complete(&mut self, state: &mut RecorderState) -> Result<()> {
        self.is_open = false;
        let file = &mut self.part.file;
        self.begun = self.begun.max(file.appended.sample_times[1]);
        file.complete(state)?;
        let path = self.series.bounds.stamps_last.then(|| self.series.stamp()).transpose()?;
        self.series.add(path, file.size, file.flushed.samples);
        file.data.destination.sync();
        state.keep_binaries();
        Ok(())
    }

    /// Finishes the current file, and begins the next if there is room.
    fn next(&mut self, state: &mut RecorderState, is_full: bool) -> Result<()> {
        let is_last = is_full && self.series.is_last_room(self.part.limit);
        self.complete(state)?;
        if !is_last {
            let expected = self.series.bounds.file_size.unwrap_or(2 * self.part.file.size);
            let limit = self.series.make_room(expected);
            self.part = Part::new(state, create(&self.series.path)?, limit)?;
            self.is_open = self.begin(state)?;
        }
        self.series.written.is_at_limit = !self.is_open;
        Ok(())
    }

    /// Puts a record in the current file, or if that is full in the next.
    fn add(
        &mut self,
        state: &mut RecorderState,
        (record, origin): (&Record<'_>, &SampleId),
        append: &mut Append<'_>,
    ) -> Result<()> {
        let mut is_new = false;
        while self.is_open {
            append(&mut self.part, state)?;
            if self.part.keep(state, record, origin)? {
                break;
            }
            if is_new && !self.series.is_last_room(self.part.limit) {
                self.complete(state)?;
                return Err(self.part.too_small(&shown(&self.series.path)));
            }
            self.next(state, true)?;
            is_new = true;
        }
        Ok(())
    }
}

impl Output for Rotation {
    fn start(&mut self, state: &mut RecorderState) -> Result<()> {
        if self.series.bounds.switches {
            self.series.save_leftover();
        }
        match self.begin(state)? {
            true => Ok(()),
            false => Err(self.part.too_small(&shown(&self.series.path))),
        }
    }

    fn sample(
        &mut self,
        state: &mut RecorderState,
        thread: ThreadId,
        sample: StoredSample<'_>,
    ) -> Result<()> {
        let mut counts = std::mem::take(&mut self.counts);
        let record = counts.changes(state, sample.record, sample.event);
        let origin = &sample.fields.origin;
        let added = self.add(state, (&record, origin), &mut |part, state| {
            state.note(thread, sample)?;
            part.introduce(
                &state.machine,
                origin,
                state.wait_in(sample).unwrap_or_default().waker,
            )?;
            part.append_sample(state, &record, sample.event)
        });
        self.counts = counts;
        added
    }

    fn other(
        &mut self,
        state: &mut RecorderState,
        record: &Record<'_>,
        origin: &SampleId,
    ) -> Result<()> {
        self.add(state, (record, origin), &mut |part, state| {
            part.append_other(&state.machine, record, origin)
        })
    }

    fn end_round(&mut self, state: &mut RecorderState, time: u64) -> Result<()> {
        if !self.is_open {
            return Ok(());
        }
        self.part.flush(state)?;
        if self.sweeper.is_due(time) {
            self.sweeper.sweep(state, time, self.begun)?;
            self.counts.sweep(&state.machine);
        }
        Ok(())
    }

    fn is_due(&self, reserve: u64) -> bool {
        // The pieces of many waits would fill each file. They can stay whole if another will follow.
        let limit = self.part.limit;
        let splits = reserve <= limit / 4 || self.series.is_last_room(limit);
        self.is_open && splits && self.part.room() < reserve.min(limit / 2)
    }

    fn switch(&mut self, state: &mut RecorderState, _: u64, cause: SwitchCause) -> Result<()> {
        match cause {
            SwitchCause::Request if self.is_open && self.series.bounds.switches => {
                self.next(state, false)
            }
            // The waits may have filled the file, and begun the next.
            SwitchCause::Size(reserve) if self.is_due(reserve) => self.next(state, true),
            _ => Ok(()),
        }
    }

    fn finish(&mut self, state: &mut RecorderState, _: u64) -> Result<()> {
        if self.is_open { self.complete(state) } else { Ok(()) }
    }

    fn abandon(&mut self) {
        let file = &self.part.file;
        let has_name = file.data.destination.new_path().is_none();
        if !self.series.bounds.stamps_last || !has_name || file.size != 0 {
            return;
        }
        // A disk that is full may have had room for only the header.
        match file.flushed.samples {
            0 => _ = std::fs::remove_file(&self.series.path),
            _ => _ = self.series.stamp(),
        }
    }

    fn written(&self) -> Written {
        let is_counted = !self.is_open && self.part.file.size != 0;
        let current = if is_counted { 0 } else { self.part.file.flushed.samples };
        Written { samples: self.series.written.samples + current, ..self.series.written }
    }
}
