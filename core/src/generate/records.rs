//! Chooses the records.

use super::plan::traits::*;
use super::plan::{COUNTERS, Generator};
use super::tables::{self, RecordRow};
use crate::collections::Vec;
use crate::format::encoder::Encoder;
use crate::format::{Feature, RecordKind, SampleLayout, SampleType};
use crate::{Endian, Result};

impl Generator {
    /// The records of the main file, and those of a directory's other files.
    pub fn records(&mut self) -> Result<(Vec<u8>, [Vec<u8>; 2])> {
        let (mut main, mut members) = (self.buffer(), [self.buffer(), self.buffer()]);
        let out = &mut Encoder::new(&mut main, self.endian);
        self.move_to(0, 0, 1_000_000_000);
        self.write_opening(out)?;
        if self.is(STAT) {
            self.write_counts(out)?;
        } else if self.is(COMPRESSED) {
            self.write_rounds(&mut members[..1])?;
            self.compress(out, &members[0].take())?;
        } else if self.is(DIRECTORY) {
            self.write_rounds(&mut members)?;
        } else {
            self.write_rounds(&mut members[..1])?;
            out.bytes(&members[0].take())?;
        }
        if self.is(PERFCORE | PIPE) {
            out.pipe_end()?;
        }
        Ok((main, members))
    }

    fn write_opening(&mut self, out: &mut Encoder<'_>) -> Result<()> {
        for row in tables::OPENING {
            if self.takes(row.2) && !(self.is(STAT) && row.0.is_kernel()) {
                self.write_row(out, row)?;
            }
        }
        let mut section = self.buffer();
        let inner = &mut Encoder::new(&mut section, self.endian);
        if self.is(SIMPLEPERF | TRACEPOINT) {
            Self::write_tracing_data(inner)?;
            out.record(RecordKind::SIMPLEPERF_TRACING_DATA, 0, &mut |out| {
                out.count(section.len())?;
                out.bytes(&section)?;
                out.zeros(section.len().wrapping_neg() % 64)
            })?;
        } else if self.is(PERFCORE) {
            self.expand(inner, tables::NAMES)?;
            out.pipe_feature(Feature::NAMES, &section)?;
            if self.is(PIPE) {
                return out.promise_pipe_end();
            }
            out.early_copy(Feature::NRCPUS, &[4, 0, 0, 0, 4, 0, 0, 0])?;
        }
        Ok(())
    }

    #[inline(never)]
    fn write_row(&mut self, out: &mut Encoder<'_>, row: &RecordRow) -> Result<()> {
        let &(kind, misc, _, template) = row;
        let end = template.bytes().position(|byte| byte == b'|').unwrap_or(template.len());
        let (layout, origin) = (SampleLayout::new(&self.attrs[self.event])?, self.origin);
        let write_body = &mut |out: &mut Encoder<'_>| {
            self.expand(out, &template[..end])?;
            if kind == RecordKind::READ { self.write_reading(out, false) } else { Ok(()) }
        };
        match kind.is_kernel() {
            true => out.sideband((kind, misc), &layout, &origin, write_body)?,
            false => out.record(kind, misc, write_body)?,
        }
        if kind == RecordKind::FORK {
            let tid = self.number(b"new") as u32;
            self.threads
                .push((if template.starts_with("4:new") { tid } else { origin.pid }, tid))?;
        }
        self.expand(out, template.get(end + 1..).unwrap_or_default())
    }

    fn write_counts(&mut self, out: &mut Encoder<'_>) -> Result<()> {
        for round in 1..2 + self.random.below(3) {
            for index in 0..COUNTERS * self.attrs.len() {
                self.move_to(index / COUNTERS, (index % COUNTERS) as u32, round * 100_000_000);
                self.write_row(out, &tables::COUNT)?;
            }
            self.write_row(out, &tables::END_OF_COUNTS)?;
        }
        Ok(())
    }

    /// Deals the records out to `streams` by their CPU.
    #[inline(never)]
    fn write_rounds(&mut self, streams: &mut [Vec<u8>]) -> Result<()> {
        let has_rounds = self.is(PERF) && !self.is(DIRECTORY) && self.random.one_in(2);
        for round in 0..1 + self.random.below(6) {
            for position in 0..2 + self.random.below(29) {
                // A counter that samples read must rise with their times.
                let delay = if self.is(READS) { position } else { self.random.below(30) };
                // No two times are equal, so that they tell the samples apart in any order.
                let time = 2_000_000_000 + 30_000 * round + 1000 * delay + 2 * position;
                let cpu = if position < 2 { position } else { self.random.below(4) };
                let event = self.random.below(self.attrs.len() as u64) as usize;
                // Where the leader's samples read the group, its members take none.
                let is_led = self.attrs[0].sample_type.has(SampleType::READ);
                let event = if is_led && event < self.group_size { 0 } else { event };
                self.move_to(event, cpu as u32, time);
                (self.origin.pid, self.origin.tid) = self.random.pick(&self.threads);
                let stream = &mut streams[cpu as usize % streams.len()];
                let out = &mut Encoder::new(stream, self.endian);
                let row = &self.random.pick(tables::SIDEBAND);
                if position != 0 && self.is(row.2) && self.random.one_in(3) {
                    self.write_row(out, row)?;
                } else if self.is(SIMPLEPERF) && self.random.one_in(8) {
                    self.write_split_sample(out)?;
                } else {
                    self.write_sample(out)?;
                }
            }
            if has_rounds {
                let out = &mut Encoder::new(&mut streams[0], self.endian);
                self.write_row(out, &tables::END_OF_ROUND)?;
            }
        }
        Ok(())
    }

    /// Writes a sample in pieces, as simpleperf does with a record of more than 64 KiB.
    fn write_split_sample(&mut self, out: &mut Encoder<'_>) -> Result<()> {
        let mut sample = self.buffer();
        self.write_sample(&mut Encoder::new(&mut sample, Endian::Little))?;
        for piece in sample.chunks(20 + self.random.below(40) as usize) {
            out.record(RecordKind::SIMPLEPERF_SPLIT, 0, &mut |out| out.bytes(piece))?;
        }
        out.record(RecordKind::SIMPLEPERF_SPLIT_END, 0, &mut |_| Ok(()))
    }

    /// Packs the records as the stored blocks of one endless zstd frame, which they straddle.
    fn compress(&mut self, out: &mut Encoder<'_>, plain: &[u8]) -> Result<()> {
        let mut frame_header: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38];
        let is_padded = self.is(RECENT);
        let kind = if is_padded { RecordKind::COMPRESSED2 } else { RecordKind::COMPRESSED };
        for block in plain.chunks(100 + self.random.below(2000) as usize) {
            let len = frame_header.len() + 3 + block.len();
            out.record(kind, 0, &mut |out| {
                out.words(is_padded.then_some(len as u64))?;
                out.bytes(core::mem::take(&mut frame_header))?;
                out.bytes(&((block.len() as u32) << 3).to_le_bytes()[..3])?;
                out.bytes(block)?;
                out.zeros(if is_padded { len.wrapping_neg() % 8 } else { 0 })
            })?;
        }
        Ok(())
    }
}
