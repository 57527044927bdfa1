//! Counts records, learns from those that describe the recording, and orders the rest by [`Rounds`].

use super::framer::Piece;
use super::lending::Loans;
use super::queue::TimeQueue;
use super::{Entry, RecordCounts, Rounds, Sink, Stream, Throttling, overrun};
use crate::bytes::Endian;
use crate::collections::Vec;
use crate::format::{AttrFlags, Lost, Metadata, Record, RecordKind};
use crate::{Error, Fault, FaultKind, Faults, Heap, Result};

/// What lets records out of the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Release {
    /// Nothing is queued.
    AtOnce,
    Rounds,
    /// The reader knows the times of all records to come, and calls [`Sequencer::release`].
    Lookahead,
    /// The end does, since the build IDs there say which binaries may unwind the stacks, and
    /// simpleperf's tables what the frames are.
    BuildIds,
}

#[derive(Debug)]
pub(super) struct Sequencer {
    pub metadata: Metadata,
    pub counts: RecordCounts,
    pub faults: Faults,
    /// Those that each of several files has for itself.
    pub file_faults: Vec<Fault>,
    pub release: Release,
    /// The file that the next bytes come from.
    pub file: u16,
    pub loans: Loans,
    queue: TimeQueue,
    /// With more than this in the queue, order is given up to save memory.
    max_queued_bytes: usize,
    rounds: Rounds,
    released_time: u64,
    /// The losses that the kernel's `LOST` and `LOST_SAMPLES` records state, and perf's own.
    lost: [u64; 3],
    throttling: Throttling,
    has_started: bool,
}

impl Sequencer {
    pub fn new(heap: &Heap, endian: Endian, release: Release) -> Self {
        Sequencer {
            metadata: Metadata::new(heap, endian),
            counts: RecordCounts::new(heap),
            faults: Faults::default(),
            file_faults: Vec::new(heap),
            release,
            file: 0,
            loans: Loans::default(),
            queue: TimeQueue::new(heap, endian),
            max_queued_bytes: heap.limit() / 4,
            rounds: Rounds::default(),
            released_time: 0,
            lost: [0; 3],
            throttling: Throttling::new(heap),
            has_started: false,
        }
    }

    /// Holds records back until the end, as far as there is room.
    pub fn await_build_ids(&mut self) {
        const MOST_BYTES: usize = 1 << 30;
        self.release = Release::BuildIds;
        self.max_queued_bytes = self.max_queued_bytes.min(MOST_BYTES);
    }

    /// Whether so much is waiting that the rounds are evidently missing or very long.
    pub fn is_backed_up(&self) -> bool {
        self.queue.held_bytes() + self.loans.kept_bytes > (self.max_queued_bytes / 2).min(48 << 20)
    }

    /// The time by which a record is ordered. Those that a recorder made itself have none, and
    /// without `sample_id_all` mappings have none, so that samples may not be moved past them.
    #[inline(always)]
    pub fn time_of(metadata: &Metadata, record: &Record<'_>, event: Option<usize>) -> Option<u64> {
        let event = metadata.events().get(event?)?;
        let time = event.layout().time(record)?;
        (event.attr().flags.has(AttrFlags::SAMPLE_ID_ALL) && time != 0 && time != !0)
            .then_some(time)
    }

    /// Takes the next bytes of a stream.
    #[inline(never)]
    pub fn accept_bytes(
        &mut self,
        stream: &mut Stream,
        bytes: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<()> {
        stream.feed(
            bytes,
            #[inline(always)]
            |piece, offset| self.accept(piece, offset, sink),
        )
    }

    /// Returns the bytes at the end of a record that belong to the next ones.
    #[inline(always)]
    fn accept(&mut self, piece: Piece<'_>, offset: u64, sink: &mut dyn Sink) -> Result<usize> {
        let record = match piece {
            Piece::Record(record) => record,
            Piece::Fault(kind, count) => return self.note(kind, offset, count, sink).map(|()| 0),
        };
        if record.kind == RecordKind::SAMPLE && self.has_started {
            let event = self.metadata.event_of(&record);
            if overrun::is_sound_sample(&self.metadata, &record, event) {
                self.counts.add(RecordKind::SAMPLE)?;
                return self.pass_on((record, true), event, offset, sink).map(|()| 0);
            }
        }
        self.accept_any(record, offset, sink)
    }

    #[inline(never)]
    fn accept_any(
        &mut self,
        mut record: Record<'_>,
        offset: u64,
        sink: &mut dyn Sink,
    ) -> Result<usize> {
        let covered = overrun::trim(&self.metadata, &mut record);
        if covered.is_some() {
            self.note(FaultKind::LongRecord, offset, 1, sink)?;
        }
        self.counts.add(record.kind)?;
        self.learn(&record, offset, sink)?;
        if !self.has_started && (record.kind.is_kernel() || record.kind.is_simpleperf()) {
            self.has_started = true;
            self.metadata.derive_events(true)?;
            sink.describe(&self.metadata)?;
        }
        self.pass_on((record, false), self.metadata.event_of(&record), offset, sink)?;
        Ok(covered.unwrap_or(0))
    }

    #[inline(always)]
    fn pass_on(
        &mut self,
        (record, is_as_stored): (Record<'_>, bool),
        event: Option<usize>,
        offset: u64,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let entry = Entry { file: self.file, offset, ..Entry::new(record, event) };
        if entry.event.is_none() && record.kind == RecordKind::SAMPLE {
            self.note(FaultKind::UnknownEvent, offset, 1, sink)?;
        }
        match Self::time_of(&self.metadata, &record, entry.event) {
            Some(time) if self.release != Release::AtOnce => {
                let stays = is_as_stored && self.loans.can_lend(&record);
                self.loans.count += usize::from(stays);
                let body = if stays { &[] } else { record.body };
                self.enqueue(time, Entry { record: Record { body, ..record }, ..entry }, sink)
            }
            // Lending a copy lets `entry` itself stay in registers on the usual path.
            _ => sink.record(&self.metadata, &{ entry }),
        }
    }

    #[cold]
    pub fn note(
        &mut self,
        kind: FaultKind,
        offset: u64,
        count: u64,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let fault = Fault { kind, file: self.file, offset, count };
        self.faults.note(fault);
        sink.fault(&fault)
    }

    fn learn(&mut self, record: &Record<'_>, offset: u64, sink: &mut dyn Sink) -> Result<()> {
        match record.kind {
            RecordKind::FINISHED_ROUND if self.release == Release::Rounds => {
                let limit = self.rounds.end_round();
                return self.release(limit, 0, sink);
            }
            RecordKind::LOST | RecordKind::LOST_SAMPLES => {
                // perf ends a file by restating the rings' losses as `LOST_SAMPLES` with no time.
                // Those from the kernel are the hardware's losses, and come on top.
                let time = Self::time_of(&self.metadata, record, self.metadata.event_of(record));
                let total = &mut self.lost[match (record.kind, time) {
                    (RecordKind::LOST, _) => 0,
                    (_, Some(1..)) => 1,
                    _ => 2,
                }];
                *total = total.saturating_add(Lost::parse(record).map_or(0, |lost| lost.count));
                let unreported = self.lost().saturating_sub(self.reported_loss());
                if unreported != 0 {
                    self.note(FaultKind::Lost, offset, unreported, sink)?;
                }
            }
            RecordKind::AUXTRACE => self.note(FaultKind::HardwareTrace, offset, 1, sink)?,
            RecordKind::THROTTLE | RecordKind::UNTHROTTLE => {
                if let Some(Fault { kind, count, .. }) = self.throttling.take(record) {
                    self.note(kind, offset, count, sink)?;
                }
            }
            kind if kind.name().is_none() => {
                self.note(FaultKind::UnknownRecord(kind), offset, 1, sink)?;
            }
            _ => {}
        }
        match self.metadata.absorb(record) {
            // Damage among the records may look like an event, and must not cost the samples.
            Err(error) if self.has_started && error != Error::OutOfMemory => {
                self.note(FaultKind::ShortRecord, offset, 1, sink)
            }
            absorbed => absorbed,
        }
    }

    pub fn lost(&self) -> u64 {
        self.lost[0].max(self.lost[2]).saturating_add(self.lost[1])
    }

    /// Takes the losses of one of several files.
    pub fn add_loss(&mut self, count: u64) {
        self.lost[1] = self.lost[1].saturating_add(count);
        if count != 0 {
            self.faults.note(Fault { kind: FaultKind::Lost, file: 0, offset: 0, count });
        }
    }

    fn reported_loss(&self) -> u64 {
        self.faults
            .iter()
            .find(|fault| fault.kind == FaultKind::Lost)
            .map_or(0, |fault| fault.count)
    }

    #[inline(always)]
    fn enqueue(&mut self, time: u64, entry: Entry<'_>, sink: &mut dyn Sink) -> Result<()> {
        if time < self.released_time {
            self.note(FaultKind::OutOfOrder, entry.offset, 1, sink)?;
        }
        self.rounds.note(Some(time));
        match self.queue.push(time, &entry) {
            Ok(()) if self.queue.held_bytes() <= self.max_queued_bytes => Ok(()),
            Ok(()) => self.release(u64::MAX, self.max_queued_bytes / 2, sink),
            Err(Error::OutOfMemory) => {
                self.release(time, 0, sink)?;
                self.released_time = self.released_time.max(time);
                sink.record(&self.metadata, &{ entry })
            }
            Err(error) => Err(error),
        }
    }

    /// Passes on the records up to `limit`, until no more than `keep_bytes` are left.
    pub fn release(&mut self, limit: u64, keep_bytes: usize, sink: &mut dyn Sink) -> Result<()> {
        self.queue.drain(limit, keep_bytes, |time, entry| {
            self.released_time = self.released_time.max(time);
            sink.record(&self.metadata, entry)
        })
    }

    /// Passes on all that is left, and frees the queue.
    pub fn finish(&mut self, sink: &mut dyn Sink) -> Result<()> {
        sink.describe(&self.metadata)?;
        self.release(u64::MAX, 0, sink)?;
        self.queue = TimeQueue::new(self.metadata.heap(), self.metadata.endian());
        sink.finish(&self.metadata)
    }
}
