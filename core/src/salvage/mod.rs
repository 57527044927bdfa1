//! Finds the faults of a recording, and writes what can be saved of it.

mod rewrite;

use crate::format::{Metadata, Record, RecordKind, Sample, SampleId};
use crate::read::{Entry, Sink, overrun};
use crate::{Fault, FaultKind, Result};
pub use rewrite::Rewriter;

/// The records that reports are made of. Only these are checked, and so only these are saved.
const KEPT: &[RecordKind] = &[
    RecordKind::SAMPLE,
    RecordKind::MMAP,
    RecordKind::MMAP2,
    RecordKind::COMM,
    RecordKind::FORK,
    RecordKind::EXIT,
    RecordKind::LOST,
    RecordKind::LOST_SAMPLES,
    RecordKind::THROTTLE,
    RecordKind::UNTHROTTLE,
    RecordKind::SWITCH,
    RecordKind::SWITCH_CPU_WIDE,
    RecordKind::KSYMBOL,
    RecordKind::CALLCHAIN_DEFERRED,
];

/// Whether a record from the kernel has all the fields that its type and its event call for.
fn is_well_formed(metadata: &Metadata, entry: &Entry<'_>) -> bool {
    let Some(layout) = entry.event.map(|event| metadata.events()[event].layout()) else {
        return false;
    };
    if entry.record.kind == RecordKind::SAMPLE {
        return Sample::parse(&entry.record, layout).is_some();
    }
    let Some(record) = &SampleId::strip_trailer(&entry.record, layout) else { return false };
    // A name must end before the trailer, or other readers run past it.
    !KEPT.contains(&record.kind)
        || overrun::fields_size(record).is_some_and(|size| size <= record.body.len())
}

/// Whether a record that is no sample has an ID that no event has. Linux perf stops at one.
fn has_unknown_id(metadata: &Metadata, record: &Record<'_>) -> bool {
    let [first, _, ..] = metadata.events() else { return false };
    let id = first
        .layout()
        .id(record)
        .filter(|_| record.kind.is_kernel() && record.kind != RecordKind::SAMPLE);
    id.is_some_and(|id| id != 0 && metadata.event_with_id(id).is_none())
}

/// A sink that shows `report` each fault among the records, with its own offset.
pub struct Checker<'a> {
    /// The samples that are whole.
    pub samples: u64,
    report: &'a mut dyn FnMut(&Fault) -> Result<()>,
}

impl<'a> Checker<'a> {
    /// A checker that has seen nothing yet.
    pub fn new(report: &'a mut dyn FnMut(&Fault) -> Result<()>) -> Self {
        Checker { samples: 0, report }
    }
}

impl Sink for Checker<'_> {
    fn record(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        // The reader itself reports a sample of no event.
        if entry.event.is_some() && !is_well_formed(metadata, entry) {
            return self.fault(&Fault::of(entry, FaultKind::ShortRecord));
        }
        if has_unknown_id(metadata, &entry.record) {
            self.fault(&Fault::of(entry, FaultKind::UnknownCounter))?;
        }
        self.samples += u64::from(entry.event.is_some() && entry.record.kind == RecordKind::SAMPLE);
        Ok(())
    }

    fn fault(&mut self, fault: &Fault) -> Result<()> {
        (self.report)(fault)
    }
}
