//! Writes the history of a flight recorder as one file, which appears whole or not at all.

use std::path::Path;

use perfcore_core::Endian;
use perfcore_core::collections::Vec;
use perfcore_core::format::{Record, RecordKind, Sample, SampleId};
use perfcore_core::write::Encoder;

use super::history::{History, apply};
use super::part::{Part, PartNumber};
use super::series::create;
use crate::file::shown;
use crate::measure::Result;
use crate::record::file::RecordFile;
use crate::record::state::{RecorderState, StoredSample};

pub(super) struct Dump<'a> {
    pub history: &'a History,
    pub path: &'a Path,
    pub run: u64,
    pub limit: u64,
}

pub(super) struct Outcome {
    /// It is complete, and still hidden.
    pub file: RecordFile,
    /// The oldest samples, for which the limit or the disk had no room.
    pub left_out: u64,
}

impl Dump<'_> {
    /// Writes the samples from `start` on, or as many of the latest as fit.
    pub fn write(&self, state: &mut RecorderState, start: u64) -> Result<Outcome> {
        let layout = state.layout(0);
        let times = || {
            let samples = self.history.records().filter(|it| it.kind == RecordKind::SAMPLE);
            samples.map(|record| layout.time(&record).unwrap_or(0))
        };
        let all = times().count() as u64;
        let too_old = times().take_while(|&time| time < start).count() as u64;
        let (mut skipped, mut start) = (too_old, start);
        loop {
            let mut part = Part::new(state, create(self.path)?, self.limit)?;
            let failure = match self.fill(state, &mut part, skipped, start) {
                Ok(true) => return Ok(Outcome { file: part.file, left_out: skipped - too_old }),
                Ok(false) => part.too_small(&shown(self.path)),
                Err(error) if part.file.data.destination.is_out_of_room => error,
                Err(error) => return Err(error),
            };
            // Fewer samples need fewer names, so even if none fitted, some may.
            let (tried, fitted) = (all - skipped, part.file.appended.samples);
            let next = (fitted - fitted.div_ceil(16)).max(tried / 4);
            if next == 0 {
                return Err(failure);
            }
            skipped = all - next;
            start = times().nth(skipped as usize).unwrap_or(start);
        }
    }

    /// Writes all but the `skipped` oldest samples. False if they do not fit.
    fn fill(
        &self,
        state: &mut RecorderState,
        part: &mut Part,
        skipped: u64,
        start: u64,
    ) -> Result<bool> {
        let number = PartNumber { run: self.run, first: self.history.dropped_samples + skipped };
        let mut machine = self.history.machine.duplicate(state.layout(0))?;
        let mut records = self.history.records().peekable();
        let mut left = skipped;
        let time = |record: &Record<'_>| state.layout(0).time(record).unwrap_or(0);
        // The records from `/proc` have no time.
        while let Some(record) = records.next_if(|it| left > 0 || time(it) < start.max(1)) {
            left -= u64::from(left > 0 && record.kind == RecordKind::SAMPLE);
            apply(&mut machine, &state.stored, &record)?;
        }
        part.begin(state, Some(number), start)?;
        part.append_kernel(&machine)?;
        if !part.begin_with_names(state)? {
            return Ok(false);
        }
        let mut clipped = Vec::new(state.heap());
        for record in records {
            let event = state.stored.event_of(&record).unwrap_or(0);
            let layout = state.layout(event);
            let origin = SampleId::of(&record, Some(&layout));
            if let Some(fields) = &Sample::parse(&record, &layout) {
                let sample = StoredSample { record: &record, fields, event };
                part.introduce(&machine, &origin, state.wait_in(sample).unwrap_or_default().waker)?;
                clip_wait(state, sample, start, &mut clipped)?;
                let record = Record::parse(&clipped, Endian::NATIVE).unwrap_or(record);
                part.append_sample(state, &record, event)?;
            } else {
                apply(&mut machine, &state.stored, &record)?;
                part.append_other(&machine, &record, &origin)?;
            }
            if !part.keep(state, &record, &origin)? {
                return Ok(false);
            }
        }
        part.file.complete(state).map(|()| true)
    }
}

/// If a sample is a wait that began before `start`, puts one for the rest of it into `clipped`.
fn clip_wait(
    state: &RecorderState,
    sample: StoredSample<'_>,
    start: u64,
    clipped: &mut Vec<u8>,
) -> Result<()> {
    clipped.clear();
    let rest = sample.fields.origin.time.unwrap_or(0).saturating_sub(start);
    let Some(mut wait) = state.wait_in(sample).filter(|_| sample.fields.period > rest) else {
        return Ok(());
    };
    wait.runnable = wait.runnable.min(rest);
    let mut raw = Vec::new(state.heap());
    wait.encode(&mut Encoder::new(&mut raw, Endian::NATIVE))?;
    let mut fields = *sample.fields;
    (fields.period, fields.raw) = (rest, &raw);
    let layout = state.layout(sample.event);
    Ok(Encoder::new(clipped, Endian::NATIVE).sample(sample.record.misc, &fields, &layout)?)
}
