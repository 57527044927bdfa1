//! Passes on the records of a [`Series`] as those of one recording.
//!
//! Each file has a reader of its own. The sink gets that file's metadata, but with the events of all
//! files, and is told to finish after each.

use super::sequencer::Release;
use super::series::Series;
use super::{Entry, Reader, Sink};
use crate::collections::{HashMap, Vec};
use crate::format::{Lost, Metadata, Part, Record, RecordKind, SampleType};
use crate::{Error, Fault, FaultKind, Result};

/// Reads the file that has this place in a series from its start.
pub type ReadMember<'a> = dyn FnMut(usize, &mut Reader, &mut dyn Sink) -> Result<()> + 'a;

/// The sink of one file's reader.
struct Joiner<'a> {
    next: &'a mut dyn Sink,
    joined: &'a mut Metadata,
    part: Part,
    /// For each event of the file, its index in `joined`.
    places: &'a [usize],
    /// How many of its first samples earlier files had.
    overlap: u64,
    samples: u64,
    /// The losses among those.
    lost_in_overlap: u64,
    /// The samples of events that the file announced only after its first sample.
    unknown: Option<Fault>,
    /// Whether `next` has had a part of the file, and not its end.
    is_open: bool,
    /// What `next` failed with, which is no fault of the file.
    outcome: Result<()>,
}

impl Joiner<'_> {
    fn pass_on(&mut self, own: &Metadata, entry: &Entry<'_>) -> Result<()> {
        use RecordKind as K;
        let kind = entry.record.kind;
        if !self.is_open
            || matches!(kind, K::TRACING_DATA | K::SIMPLEPERF_TRACING_DATA | K::SIMPLEPERF_EVENT_ID)
        {
            self.describe(own)?;
        }
        let event = entry.event.and_then(|event| self.places.get(event).copied());
        let mut joined = Entry { event, file: self.part.file, ..*entry };
        let is_in_overlap = self.samples < self.overlap;
        self.samples += u64::from(kind == K::SAMPLE);
        match kind {
            K::SAMPLE if is_in_overlap => {
                if !own.has_sample_field(SampleType::READ) {
                    return Ok(());
                }
                joined.record = Record { kind: K::REPEATED_SAMPLE, ..entry.record };
            }
            K::SAMPLE if event.is_none() && entry.event.is_some() => {
                let first = Fault { count: 0, ..Fault::of(&joined, FaultKind::UnknownEvent) };
                self.unknown.get_or_insert(first).count += 1;
            }
            K::LOST | K::LOST_SAMPLES if is_in_overlap => {
                let lost = Lost::parse(&entry.record).map_or(0, |lost| lost.count);
                self.lost_in_overlap = self.lost_in_overlap.saturating_add(lost);
            }
            _ => {}
        }
        self.next.record(self.joined, &joined)
    }
}

impl Sink for Joiner<'_> {
    fn record(&mut self, own: &Metadata, entry: &Entry<'_>) -> Result<()> {
        self.outcome = self.pass_on(own, entry);
        self.outcome
    }

    fn describe(&mut self, own: &Metadata) -> Result<()> {
        self.is_open = true;
        let entered = self.joined.enter(self.part, own, self.places);
        self.outcome = entered.and_then(|()| self.next.describe(self.joined));
        self.outcome
    }

    fn fault(&mut self, fault: &Fault) -> Result<()> {
        self.outcome = self.next.fault(&Fault { file: self.part.file, ..*fault });
        self.outcome
    }

    fn finish(&mut self, _: &Metadata) -> Result<()> {
        self.is_open = false;
        self.outcome = self.next.finish(self.joined);
        self.outcome
    }
}

impl Series {
    /// Reads all files in order. `reader` gets the sums of their counts and faults. A file that
    /// cannot be read is a fault, and no error.
    #[cold]
    pub fn read(
        &self,
        reader: &mut Reader,
        sink: &mut dyn Sink,
        read: &mut ReadMember<'_>,
    ) -> Result<()> {
        reader.begin(reader.metadata().endian(), None);
        let (heap, all_places) = (&reader.heap.clone(), self.summarize(reader)?);
        // For each run, how many of its samples lie before the end of the files so far.
        let mut covered = HashMap::new(heap);
        let mut last_run = 0;
        let outcome = self.members.iter().try_for_each(|member| {
            let (mut part, before) = (member.part, member.samples_before);
            let places = member.events.iter().map(|&event| all_places[event]);
            let places = &Vec::collect(heap, places.take_while(|&place| place != usize::MAX))?;
            let mut own = Reader::new(heap);
            own.derive_events(reader.derives_events);
            if reader.sequencer.release == Release::AtOnce {
                own = own.in_file_order();
            }
            let covered: &mut u64 = covered.get_or_insert(part.run, 0)?;
            part.continues = core::mem::replace(&mut last_run, part.run) == part.run
                && before.is_some_and(|before| before <= *covered);
            let mut joiner = Joiner {
                next: sink,
                joined: &mut reader.sequencer.metadata,
                part,
                places,
                overlap: before.map_or(0, |before| covered.saturating_sub(before)),
                samples: 0,
                lost_in_overlap: 0,
                unknown: None,
                is_open: false,
                outcome: Ok(()),
            };
            let failure = read(part.file.into(), &mut own, &mut joiner).err();
            joiner.outcome?;
            if failure == Some(Error::OutOfMemory) {
                return Err(Error::OutOfMemory);
            }
            if joiner.is_open {
                joiner.finish(own.metadata())?;
            }
            let Joiner { overlap, samples, lost_in_overlap, unknown, .. } = joiner;
            *covered = before.map_or(0, |before| before.saturating_add(samples).max(*covered));
            reader.sequencer.counts.add_file(own.counts(), overlap.min(samples))?;
            reader.sequencer.add_loss(own.lost_samples().saturating_sub(lost_in_overlap));
            let unread = failure.map(FaultKind::Unreadable);
            let unread = unread.map(|kind| Fault { kind, file: 0, offset: 0, count: 1 });
            for fault in own.faults().iter().copied().chain(unknown).chain(unread) {
                match fault.kind {
                    FaultKind::Lost => {}
                    kind if kind.is_of_one_file() => {
                        reader.sequencer.file_faults.push(Fault { file: part.file, ..fault })?
                    }
                    _ => reader.sequencer.faults.note(fault),
                }
            }
            Ok(())
        });
        outcome.and(self.describe(reader))
    }
}
