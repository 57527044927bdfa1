//! One file of a recording, with the names and build IDs of its samples.

use std::collections::VecDeque;

use perfcore_core::collections::Vec;
use perfcore_core::format::event_name::GenericName;
use perfcore_core::format::{Feature, Lost, Record, RecordKind, SampleId};
use perfcore_core::symbols::EMBEDDED_NAMES_FEATURE;
use perfcore_core::write::Encoder;

use super::state::RecorderState;
use super::{Destination, EventUpdate, PerfDataWriter};
use crate::measure::{Result, describe_clock};

/// A disk that fills up costs a file its last flush, which is a sixteenth of it within these bounds.
const FILE_FLUSH_BYTES: [u64; 2] = [4 << 10, 64 << 10];
/// A pipe's reader waits for one round only, in which the names of generated code should come.
const PIPE_FLUSH_BYTES: u64 = 256 << 10;
/// The places at which a file can be cut lie at least so far apart, and so many are remembered.
const CUT_SPACING: u64 = 2048;
const MOST_CUTS: usize = 1024;

/// How far a file has come.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    data_size: u64,
    pub samples: u64,
    pub sample_times: [u64; 2],
}

/// Joins a [`PerfDataWriter`] to the names that the recorder has found.
pub(super) struct RecordFile {
    pub data: PerfDataWriter,
    /// The size that the names of generated code may not make it pass. Their size is known too late
    /// for their samples to go elsewhere.
    pub room: u64,
    pub appended: Progress,
    pub flushed: Progress,
    /// The ends of earlier flushes. The samples before each have their names before it.
    cuts: VecDeque<Progress>,
    lost_in_rings: u64,
    /// Once it is complete.
    pub size: u64,
}

impl RecordFile {
    pub fn new(state: &RecorderState, destination: Destination) -> Result<Self> {
        Ok(RecordFile {
            data: PerfDataWriter::new(state.heap(), destination, state.compresses)?,
            room: u64::MAX,
            appended: Progress::default(),
            flushed: Progress::default(),
            cuts: VecDeque::new(),
            lost_in_rings: 0,
            size: 0,
        })
    }

    /// Empties the features that summed up the last file, which may have been large.
    pub fn forget_earlier_file(&mut self, state: &mut RecorderState) -> Result<()> {
        if state.stored.feature(Feature::BUILD_ID).is_some() {
            state.stored.set_feature(Feature::BUILD_ID, Vec::new(&state.heap().clone()))?;
        }
        set_names(state, Vec::new(state.heap()))
    }

    /// Writes the header. The file does not have its name yet.
    pub fn begin(&mut self, state: &mut RecorderState) -> Result<()> {
        set_clock(state)?;
        self.data.start_hidden(&mut state.stored)?;
        // The section with the names of events is written last, so a recorder that is killed leaves none.
        for event in state.stored.events() {
            if let Some(&id) = event.ids().first()
                && event.name() != GenericName(event.attr()).to_string().as_bytes()
            {
                self.data.update_event(id, EventUpdate::Name, event.name())?;
            }
        }
        Ok(())
    }

    /// The state must have [noted](RecorderState::note) it.
    pub fn append_sample(&mut self, state: &mut RecorderState, record: &Record<'_>) -> Result<()> {
        if self.data.is_pipe() {
            state.sampled.announce_new(state.machine.modules(), &mut self.data.records())?;
        }
        Ok(self.data.records().copy_record(record)?)
    }

    pub fn count_sample(&mut self, time: Option<u64>) {
        let Progress { samples, sample_times: [first, last], .. } = &mut self.appended;
        *last = time.unwrap_or(0);
        *first = if *samples == 0 { *last } else { *first };
        *samples += 1;
    }

    pub fn count_losses(&mut self, record: &Record<'_>) {
        let lost = Lost::parse(record).filter(|_| record.kind == RecordKind::LOST);
        self.lost_in_rings += lost.map_or(0, |lost| lost.count);
    }

    /// Whether enough has been appended for a flush to be due.
    pub fn is_full(&self) -> bool {
        let [least, most] = FILE_FLUSH_BYTES;
        let of_file = (self.data.plain_size / 16).clamp(least, most);
        self.data.records.len() as u64
            >= if self.data.is_pipe() { PIPE_FLUSH_BYTES } else { of_file }
    }

    /// Writes what was appended, with its names. It is in order, so a round may end anywhere.
    pub fn flush(&mut self, state: &mut RecorderState) -> Result<()> {
        let modules = state.machine.modules();
        state.names.writer.write_new(modules, &mut self.data.records())?;
        let before = self.data.records.len();
        state.names.write_generated(modules, &mut self.data.records())?;
        self.keep_within_room(state, before, 0);
        let written = self.data.end_round();
        written.inspect_err(|_| self.rescue(state))?;
        self.flushed = Progress { data_size: self.data.data_size, ..self.appended };
        if self.flushed.data_size >= self.cuts.back().map_or(1, |it| it.data_size + CUT_SPACING) {
            if self.cuts.len() == MOST_CUTS {
                self.cuts.pop_front();
            }
            self.cuts.push_back(self.flushed);
        }
        Ok(())
    }

    /// Takes back the names that were appended after `before`, unless they and `more` bytes fit.
    fn keep_within_room(&mut self, state: &mut RecorderState, before: usize, more: usize) -> bool {
        let has_names = self.data.records.len() > before || more > 0;
        let fits = !has_names || self.data.size() + more as u64 <= self.room;
        if !fits {
            self.data.records.truncate(before);
            state.notes.add("some names did not fit in their file's size; allow larger files");
        }
        fits
    }

    /// Writes the rest, and the features.
    pub fn complete(&mut self, state: &mut RecorderState) -> Result<()> {
        if self.lost_in_rings != 0 {
            // The heading of `perf report` counts only this kind. With no time, it restates the rest.
            let event = &state.stored.events()[0];
            let mut origin = SampleId::default();
            origin.id = event.ids().first().copied();
            let kind = (RecordKind::LOST_SAMPLES, 0);
            let body = &mut |out: &mut Encoder<'_>| out.u64(self.lost_in_rings);
            self.data.records().sideband(kind, event.layout(), &origin, body)?;
        }
        state.names.writer.write_new(state.machine.modules(), &mut self.data.records())?;
        self.describe(state)?;
        let finished = self.data.finish(&mut state.stored);
        self.size = finished.inspect_err(|_| self.rescue(state))?;
        self.flushed = self.appended;
        Ok(())
    }

    /// Sets the features that sum up the file.
    fn describe(&mut self, state: &mut RecorderState) -> Result<()> {
        let (modules, before) = (state.machine.modules(), self.data.records.len());
        state.sampled.describe(modules, &mut state.stored)?;
        let mut names = state.names.finish(modules, &mut self.data.records())?;
        state.note_lack_of_names();
        if self.data.is_pipe() {
            self.data.records().pipe_feature(EMBEDDED_NAMES_FEATURE, &names.take())?;
        }
        if !self.keep_within_room(state, before, names.len()) {
            names.clear();
        }
        set_names(state, names)?;
        // A device may learn the time of day only after it has begun to record.
        set_clock(state)?;
        set_times(state, self.appended)
    }

    /// After a failure, finishes the file at the cost of its last records, if lack of room was the cause.
    #[cold]
    fn rescue(&mut self, state: &mut RecorderState) {
        let destination = &self.data.destination;
        if destination.is_out_of_room && !destination.is_pipe && destination.new_path().is_none() {
            _ = self.describe(state).and_then(|()| self.cut_and_finish(state));
        }
    }

    fn cut_and_finish(&mut self, state: &mut RecorderState) -> Result<()> {
        /// A file system that never writes in place needs room even for that.
        const ATTEMPTS: u32 = 4;
        let end = self.data.data_room();
        let span = end - self.cuts.front().map_or(end, |it| it.data_size);
        // The samples are worth more than a section that mostly repeats their names.
        if self.data.end_size(&state.stored)? > span / 2 {
            set_names(state, Vec::new(state.heap()))?;
        }
        let needed = self.data.end_size(&state.stored)?;
        for attempt in 0..ATTEMPTS {
            let leaves_room = |cut: &&Progress| end - cut.data_size >= needed << attempt;
            let cut = self.cuts.iter().rev().find(leaves_room).or(self.cuts.front());
            let Some(&cut) = cut else { break };
            self.flushed = cut;
            set_times(state, cut)?;
            if self.data.finish_within(&state.stored, cut.data_size).is_ok() {
                break;
            }
        }
        Ok(())
    }
}

/// An empty section takes the place of an earlier file's.
fn set_names(state: &mut RecorderState, names: Vec<u8>) -> Result<()> {
    if !names.is_empty() || state.stored.feature(EMBEDDED_NAMES_FEATURE).is_some() {
        state.stored.set_feature(EMBEDDED_NAMES_FEATURE, names)?;
    }
    Ok(())
}

fn set_times(
    state: &mut RecorderState,
    Progress { samples, sample_times, .. }: Progress,
) -> Result<()> {
    if samples > 0 || state.stored.feature(Feature::SAMPLE_TIME).is_some() {
        state.stored.encode_feature(Feature::SAMPLE_TIME, &mut |_, out| out.words(sample_times))?;
    }
    Ok(())
}

fn set_clock(state: &mut RecorderState) -> Result<()> {
    state.clock().map_or(Ok(()), |clock| describe_clock(clock, &mut state.stored))
}
