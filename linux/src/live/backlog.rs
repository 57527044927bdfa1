//! Decides what is kept when records come faster than they can be processed.
//!
//! The rings are always emptied, so that it is perfcore and not the kernel that chooses. Copies of
//! stacks go first, then samples, and last the threads and mappings that later samples need.

use perfcore_core::Result;
use perfcore_core::format::{Lost, Metadata, Record, RecordKind, Sample, SampleId};
use perfcore_core::write::Encoder;

/// What has been taken from the rings and is not yet processed.
#[derive(Debug)]
pub struct Backlog {
    /// The events as the kernel's records have them.
    live: Metadata,
    /// For each event, whether its samples in this process are left out.
    excludes_self: Vec<bool>,
    own_pid: u32,
    /// Whether copies of stacks may be cut, because the consumer keeps only their callchains.
    pub cuts_stacks: bool,
    /// The most bytes that may wait.
    pub limit: usize,
    /// The eighths of that which samples may fill.
    pub sample_eighths: usize,
    /// The bytes that wait. The consumer subtracts what it has processed.
    pub waiting: usize,
    /// The records that were lost, and that no `LOST` record has told of yet.
    untold: u64,
    /// The sum of the kernel's `LOST` records, and at the end its own total.
    told_by_kernel: u64,
    /// The samples that were kept.
    pub samples: u64,
    /// Those of them that were kept without their copies of the stack.
    pub not_unwound: u64,
    /// The records that found no room.
    pub dropped: u64,
}

impl Backlog {
    pub(super) fn new(live: Metadata, excludes_self: Vec<bool>) -> Self {
        Backlog {
            live,
            excludes_self,
            own_pid: std::process::id(),
            cuts_stacks: false,
            limit: usize::MAX,
            sample_eighths: 7,
            waiting: 0,
            untold: 0,
            told_by_kernel: 0,
            samples: 0,
            not_unwound: 0,
            dropped: 0,
        }
    }

    /// The records so far that found no room, in a ring or here.
    pub fn lost(&self) -> u64 {
        self.told_by_kernel + self.dropped
    }

    fn is_within(&self, eighths: usize) -> bool {
        self.waiting < self.limit / 8 * eighths
    }

    fn is_excluded(&self, record: &Record<'_>, event: usize) -> bool {
        self.excludes_self[event]
            && record.kind == RecordKind::SAMPLE
            && SampleId::of(record, Some(self.live.events()[event].layout())).pid == self.own_pid
    }

    /// Appends as much of a record to `out` as there is room for.
    pub(super) fn take(&mut self, record: &Record<'_>, out: &mut Encoder<'_>) -> Result<()> {
        if record.kind == RecordKind::LOST {
            let count = Lost::parse(record).map_or(0, |lost| lost.count);
            self.told_by_kernel += count;
            if !self.is_within(8) {
                self.untold += count;
                return Ok(());
            }
        }
        let event = self.live.event_of(record);
        if event.is_some_and(|event| self.is_excluded(record, event)) {
            return Ok(());
        }
        let is_frequent = matches!(
            record.kind,
            RecordKind::SAMPLE | RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE
        );
        if !self.is_within(if is_frequent { self.sample_eighths } else { 8 }) {
            self.untold += 1;
            self.dropped += 1;
            return Ok(());
        }
        self.samples += u64::from(record.kind == RecordKind::SAMPLE);
        let event = event.filter(|&event| {
            self.cuts_stacks && self.live.events()[event].attr().sample_stack_user != 0
        });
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
            sample.user_stack.bytes = &[];
            self.not_unwound += 1;
        }
        self.waiting += record.size() - reserved + sample.user_stack.bytes.len();
        out.sample(record.misc, &sample, layout)
    }

    /// Takes the kernel's own total, which covers the losses that it had no room to report.
    pub(super) fn take_kernels_total(&mut self, lost: u64) {
        self.untold += lost.saturating_sub(self.told_by_kernel);
        self.told_by_kernel = self.told_by_kernel.max(lost);
    }

    /// Appends a `LOST` record as of `time` for what has been dropped, once there is room again.
    pub(super) fn tell_losses(
        &mut self,
        time: u64,
        is_last: bool,
        out: &mut Encoder<'_>,
    ) -> Result<()> {
        if self.untold == 0 || !(is_last || self.is_within(self.sample_eighths)) {
            return Ok(());
        }
        let event = &self.live.events()[0];
        let mut origin = SampleId::default();
        origin.time = Some(time);
        origin.id = event.ids().first().copied();
        self.waiting += Record::HEADER_SIZE + size_of::<[u64; 2]>();
        let body = [origin.id.unwrap_or(0), std::mem::take(&mut self.untold)];
        out.sideband((RecordKind::LOST, 0), event.layout(), &origin, &mut |out| out.words(body))
    }
}
