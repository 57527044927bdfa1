//! Decides what is kept when records come faster than they can be unwound or written.
//!
//! The rings are always emptied, so that it is perfcore and not the kernel that chooses. Copies of
//! stacks go first, then samples, and last the threads and mappings that later samples need.

use perfcore_core::format::{Lost, Metadata, Record, RecordKind, Sample, SampleId};
use perfcore_core::write::Encoder;
use perfcore_core::{Heap, Result};

use crate::measure::Sampler;

/// What has been taken from the rings and is not yet written.
#[derive(Debug)]
pub(super) struct Backlog {
    /// The events as the kernel's records have them.
    live: Metadata,
    unwinds: bool,
    limit: usize,
    /// The bytes that wait.
    pub waiting: usize,
    /// The records that were lost, and that no `LOST` record has told of yet.
    untold: u64,
    /// The sum of the kernel's `LOST` records.
    told_by_kernel: u64,
    /// The samples that were kept.
    pub samples: u64,
    /// Those of them that were kept without their copies of the stack.
    pub not_unwound: u64,
    /// The records that found no room.
    pub dropped: u64,
}

impl Backlog {
    pub fn new(heap: &Heap, sampler: &Sampler, unwinds: bool) -> crate::measure::Result<Self> {
        Ok(Backlog {
            live: sampler.metadata(heap)?,
            unwinds,
            limit: sampler.backlog_limit(),
            waiting: 0,
            untold: 0,
            told_by_kernel: 0,
            samples: 0,
            not_unwound: 0,
            dropped: 0,
        })
    }

    fn is_within(&self, eighths: usize) -> bool {
        self.waiting < self.limit / 8 * eighths
    }

    /// Appends as much of a record to `out` as there is room for.
    pub fn take(&mut self, record: &Record<'_>, out: &mut Encoder<'_>) -> Result<()> {
        if record.kind == RecordKind::LOST {
            let count = Lost::parse(record).map_or(0, |lost| lost.count);
            self.told_by_kernel += count;
            if !self.is_within(8) {
                self.untold += count;
                return Ok(());
            }
        }
        let is_frequent = matches!(
            record.kind,
            RecordKind::SAMPLE | RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE
        );
        if !self.is_within(if is_frequent { 7 } else { 8 }) {
            (self.untold, self.dropped) = (self.untold + 1, self.dropped + 1);
            return Ok(());
        }
        self.samples += u64::from(record.kind == RecordKind::SAMPLE);
        let event = self.live.event_of(record).filter(|_| self.unwinds);
        let layout = event.map(|event| self.live.events()[event].layout());
        let Some((layout, mut sample)) =
            layout.and_then(|layout| Some((layout, Sample::parse(record, layout)?)))
        else {
            self.waiting += record.size();
            return out.copy_record(record);
        };
        // Most stacks fill only a part of the room that the kernel keeps for them.
        let reserved = std::mem::take(&mut sample.user_stack.reserved) as usize;
        if !self.is_within(6) && !sample.user_stack.bytes.is_empty() {
            (sample.user_stack.bytes, self.not_unwound) = (&[], self.not_unwound + 1);
        }
        self.waiting += record.size() - reserved + sample.user_stack.bytes.len();
        out.sample(record.misc, &sample, layout)
    }

    /// Takes the kernel's own total, which covers the losses that it had no room to report.
    pub fn take_kernels_total(&mut self, lost: u64) {
        self.untold += lost.saturating_sub(self.told_by_kernel);
    }

    /// Appends a `LOST` record as of `time` for what has been dropped, once there is room again.
    pub fn tell_losses(&mut self, time: u64, is_last: bool, out: &mut Encoder<'_>) -> Result<()> {
        if self.untold == 0 || !(is_last || self.is_within(7)) {
            return Ok(());
        }
        let (event, mut origin) = (&self.live.events()[0], SampleId::default());
        (origin.time, origin.id) = (Some(time), event.ids().first().copied());
        let body = [origin.id.unwrap_or(0), std::mem::take(&mut self.untold)];
        out.sideband((RecordKind::LOST, 0), event.layout(), &origin, &mut |out| out.words(body))
    }
}
