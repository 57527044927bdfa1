//! Finds the faults of a recording, and writes what can be saved of it.

mod header;
mod rewrite;
mod shape;

use crate::collections::HashMap;
use crate::format::tracing_data::TracingData;
use crate::format::{Attr, Feature, Metadata, Mmap, Reading, Record, RecordKind};
use crate::format::{Sample, SampleId, SampleType, Words};
use crate::read::{Entry, Sink};
use crate::{BuildId, Fault, FaultKind, Result};
pub use header::{Outline, check_header};
pub use rewrite::Rewriter;

/// The records that reports are made of. Only these are saved.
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

/// A record from the kernel, if it has the fields that its type and its event call for. A sample is
/// cut down to those.
fn well_formed<'a>(metadata: &Metadata, entry: &Entry<'a>) -> Option<Record<'a>> {
    let (event, mut record) = (&metadata.events()[entry.event?], entry.record);
    let is_sound = if record.kind == RecordKind::SAMPLE {
        let excess = Sample::default().fill(&record, event.layout())?;
        record.body = &record.body[..record.body.len() - excess];
        true
    } else {
        // A name must end before the trailer, or other readers run past it.
        let fields = SampleId::strip_trailer(&record, event.layout())?;
        let has_reading = || {
            let reading = fields.body.get(8..).unwrap_or_default();
            Reading::parse(reading, record.endian, event.attr().read_format).is_some()
        };
        let has_long_id = record.kind == RecordKind::MMAP2
            && record.misc & Mmap::MISC_BUILD_ID != 0
            && fields.body.get(32).is_some_and(|&len| usize::from(len) > BuildId::MAX_LEN);
        shape::fits_record(&fields)
            && !has_long_id
            && (record.kind != RecordKind::READ || has_reading())
    };
    (is_sound && record.size().is_multiple_of(8)).then_some(record)
}

/// What is wrong with a recorder's own record.
fn fault_of_own(metadata: &Metadata, record: &Record<'_>) -> Option<FaultKind> {
    if !shape::fits_record(record) {
        return Some(FaultKind::ShortRecord);
    }
    let words = Words::new(record.body, record.endian);
    let is_unknown =
        |at: usize| words.get(at).is_some_and(|id| id != 0 && metadata.event_with_id(id).is_none());
    let has_unknown_id = match record.kind {
        RecordKind::STAT => is_unknown(0),
        RecordKind::EVENT_UPDATE => is_unknown(1),
        RecordKind::ID_INDEX => (0..words.get(0)? as usize).any(|entry| is_unknown(1 + 4 * entry)),
        // An empty one only marks the end of the features.
        RecordKind::FEATURE if record.body.len() > 8 => {
            let feature = Feature(u8::try_from(words.get(0)?).unwrap_or(0));
            let is_sound = header::is_sound_feature(metadata, feature, &record.body[8..]);
            return (!is_sound).then_some(FaultKind::MalformedFeature(feature));
        }
        // A length comes first, which some versions of perf pad to eight bytes.
        RecordKind::TRACING_DATA | RecordKind::SIMPLEPERF_TRACING_DATA => {
            let mut starts = [4, 8].into_iter().filter_map(|at| record.body.get(at..));
            let is_sound = starts.any(shape::fits_tracing_data);
            return (!is_sound).then_some(FaultKind::MalformedFeature(Feature::TRACING_DATA));
        }
        _ => false,
    };
    has_unknown_id.then_some(FaultKind::UnknownCounter)
}

/// The IDs of the tracepoints whose formats the recording has.
fn known_tracepoints(metadata: &Metadata) -> Result<HashMap<u64, ()>> {
    let mut ids = HashMap::new(metadata.heap());
    let tracing_data = metadata.feature(Feature::TRACING_DATA).and_then(TracingData::parse);
    for format in tracing_data.into_iter().flat_map(TracingData::formats).filter(shape::fits_format)
    {
        ids.insert(format.id, ())?;
    }
    Ok(ids)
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

/// A sink that shows `report` each fault among the records and the events. [`check_header`] does the rest.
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
        let record = &entry.record;
        let fault = match well_formed(metadata, entry) {
            None if !record.kind.is_kernel() => fault_of_own(metadata, record),
            // The reader itself reports a sample of no event.
            None => entry.event.and(Some(FaultKind::ShortRecord)),
            Some(_) if has_unknown_id(metadata, record) => Some(FaultKind::UnknownCounter),
            Some(fields) => {
                self.samples += u64::from(record.kind == RecordKind::SAMPLE);
                (fields.size() != record.size()).then_some(FaultKind::LongRecord)
            }
        };
        fault.map_or(Ok(()), |kind| self.fault(&Fault::of(entry, kind)))
    }

    fn finish(&mut self, metadata: &Metadata) -> Result<()> {
        let (events, tracepoints) = (metadata.events(), known_tracepoints(metadata)?);
        let has_formats = metadata.feature(Feature::TRACING_DATA).is_some();
        for (index, event) in events.iter().enumerate() {
            let Attr { kind, config, sample_type: fields, .. } = *event.attr();
            let has_id = event.layout().has_id_where(events[0].layout());
            let problem = if event.ids().iter().any(|&id| metadata.event_with_id(id) != Some(index))
            {
                "two events have the same ID"
            } else if index != 0 && self.samples != 0 && !has_id {
                "the records of two events cannot be told apart"
            } else if fields.has(SampleType::WEIGHT) && fields.has(SampleType::WEIGHT_STRUCT) {
                "an event has both kinds of weight"
            } else if kind == Attr::KIND_TRACEPOINT
                && has_formats
                && tracepoints.get(&config).is_none()
            {
                "the tracing data lacks the format of a tracepoint"
            } else {
                continue;
            };
            let kind = FaultKind::MalformedEvent(problem);
            self.fault(&Fault { kind, file: 0, offset: 0, count: 1 })?;
        }
        Ok(())
    }

    fn fault(&mut self, fault: &Fault) -> Result<()> {
        (self.report)(fault)
    }
}
