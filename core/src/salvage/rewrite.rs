//! Writes the sound parts of a recording as a new file.
//!
//! Other readers trust what they are given, so only what was understood here is written: records
//! that parse, and header sections encoded afresh.

use super::{KEPT, has_unknown_id, known_tracepoints, shape, well_formed};
use crate::collections::Vec;
use crate::format::tracing_data::{TracingData, TracingFiles};
use crate::format::{Attr, AttrFlags, Feature, Metadata, RecordKind, SampleType};
use crate::read::{Entry, Sink, overrun};
use crate::write::Encoder;
use crate::{Heap, Result};

const ROUND_SIZE: usize = 256 << 10;

/// A sink that passes the bytes of the new file to `output`. Once reading has ended, the start of
/// that file must be overwritten with [`Rewriter::final_start`].
pub struct Rewriter<'a> {
    /// The samples that were written.
    pub samples: u64,
    /// The records that were left out as malformed.
    pub malformed: u64,
    /// The records that were left out because perfcore cannot tell whether they are sound.
    pub unchecked: u64,
    metadata: Metadata,
    buffer: Vec<u8>,
    data_size: u64,
    output: &'a mut dyn FnMut(&[u8]) -> Result<()>,
}

impl<'a> Rewriter<'a> {
    /// `original` is all the metadata of the recording, from an earlier reading.
    pub fn new(
        heap: &Heap,
        original: &Metadata,
        output: &'a mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<Self> {
        let mut metadata = Metadata::new(heap, original.endian());
        let buffer = Vec::new(heap);
        copy_events(original, &mut metadata)?;
        copy_features(original, &mut metadata)?;
        let rewriter = Rewriter {
            samples: 0,
            malformed: 0,
            unchecked: 0,
            metadata,
            buffer,
            data_size: 0,
            output,
        };
        let start = rewriter.final_start()?;
        (rewriter.output)(&start)?;
        Ok(rewriter)
    }

    /// The start of the file, with the length of its data.
    pub fn final_start(&self) -> Result<Vec<u8>> {
        let mut start = Vec::new(self.buffer.heap());
        Encoder::new(&mut start, self.metadata.endian())
            .file_start(&self.metadata, self.data_size)?;
        Ok(start)
    }

    fn end_round(&mut self) -> Result<()> {
        Encoder::new(&mut self.buffer, self.metadata.endian()).finished_round()?;
        (self.output)(&self.buffer)?;
        self.data_size += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}

impl Sink for Rewriter<'_> {
    fn record(&mut self, _: &Metadata, entry: &Entry<'_>) -> Result<()> {
        let kind = entry.record.kind;
        // A pipe may add events after a record, but the new file is read with all of them.
        let mut record = entry.record;
        while overrun::trim(&self.metadata, &mut record).is_some() {}
        let entry = Entry::new(record, self.metadata.event_of(&record));
        if let Some((Feature::NAMES, names)) = Feature::piece_in(&record) {
            Encoder::new(&mut self.buffer, record.endian).pipe_feature(Feature::NAMES, names)?;
        } else if !KEPT.contains(&kind) {
            // What the others say is in the new header, or in the records that they held.
            let is_absorbed = matches!(kind.0, 64..=69 | 78 | 80..=83);
            self.unchecked += u64::from(!is_absorbed);
        } else if let Some(record) = well_formed(&self.metadata, &entry) {
            self.samples += u64::from(kind == RecordKind::SAMPLE);
            Encoder::new(&mut self.buffer, record.endian).copy_record(&record)?;
            if has_unknown_id(&self.metadata, &entry.record)
                && let Some(from_end) = self.metadata.events()[0].layout().id_from_end()
            {
                // Readers take 0 for the first event.
                let at = self.buffer.len() - from_end;
                self.buffer[at..at + 8].fill(0);
            }
        } else {
            self.malformed += 1;
        }
        if self.buffer.len() < ROUND_SIZE { Ok(()) } else { self.end_round() }
    }

    fn finish(&mut self, _: &Metadata) -> Result<()> {
        self.end_round()?;
        Encoder::new(&mut self.buffer, self.metadata.endian())
            .file_end(&self.metadata, self.data_size)?;
        (self.output)(&self.buffer)
    }
}

fn copy_events(original: &Metadata, copy: &mut Metadata) -> Result<()> {
    const DUMMY: u64 = 9;
    let formats = known_tracepoints(original)?;
    for (index, event) in original.events().iter().enumerate() {
        let mut attr = *event.attr();
        // Linux perf refuses a file with a tracepoint whose format is lost.
        if attr.kind == Attr::KIND_TRACEPOINT && formats.get(&attr.config).is_none() {
            (attr.kind, attr.config) = (Attr::KIND_SOFTWARE, DUMMY);
        }
        // Nor does it read one whose events cannot be told apart. The first event's word holds.
        if let Some(first) = copy.events().first()
            && !first.layout().has_id_where(event.layout())
        {
            if !first.layout().has_id_where(first.layout()) {
                break;
            }
            attr.sample_type = first.attr().sample_type;
            attr.read_format = first.attr().read_format;
            attr.flags
                .set(AttrFlags::SAMPLE_ID_ALL, first.attr().flags.has(AttrFlags::SAMPLE_ID_ALL));
        }
        // Older versions refuse an attribute that is long enough for this, and no report needs it.
        attr.config3 = 0;
        if attr.sample_type.has(SampleType::WEIGHT_STRUCT) {
            attr.sample_type.set(SampleType::WEIGHT, false);
        }
        copy.add_event(attr)?;
        let mut ids = event.ids().iter().filter(|&&id| original.event_with_id(id) == Some(index));
        ids.try_for_each(|&id| copy.add_id(index, id))?;
        copy.set_name(index, event.name())?;
        copy.set_leader(index, event.leader());
    }
    copy.describe_events()
}

fn copy_features(original: &Metadata, copy: &mut Metadata) -> Result<()> {
    use Feature as F;
    for feature in original.features() {
        let section = original.feature(feature).unwrap_or_default();
        let is_sound = match feature {
            F::HOSTNAME | F::OSRELEASE | F::VERSION | F::ARCH | F::CPUDESC | F::CPUID => {
                original.text(feature).map_or(Ok(()), |text| copy.set_text(feature, text))?;
                false
            }
            F::CMDLINE => {
                copy.set_command_line(&Vec::collect(original.heap(), original.command_line())?)?;
                false
            }
            F::BUILD_ID => {
                copy.encode_feature(feature, &mut |_, out| {
                    original.build_ids().try_for_each(|entry| out.build_id(&entry))
                })?;
                false
            }
            F::NRCPUS | F::TOTAL_MEM => section.len() == 8,
            F::TRACING_DATA if shape::fits_tracing_data(section) => true,
            F::TRACING_DATA => {
                TracingData::parse(section).map_or(Ok(()), |data| copy_formats(data, copy))?;
                false
            }
            F::BRANCH_STACK => copy.has_sample_field(SampleType::BRANCH_STACK),
            F::PIPE_PROGRESS => false,
            // simpleperf's sections and ours hold names, and go where Linux perf does not look.
            _ => feature.is_carried(),
        };
        if is_sound {
            copy.set_feature(feature, Vec::from_slice(original.heap(), section)?)?;
        }
    }
    Ok(())
}

/// Makes new tracing data of the formats that are whole.
fn copy_formats(data: TracingData<'_>, copy: &mut Metadata) -> Result<()> {
    let (formats, long_size) =
        (&Vec::collect(copy.heap(), data.formats().filter(shape::fits_format))?, data.long_size);
    let files = TracingFiles::of_formats(long_size, formats);
    copy.encode_feature(Feature::TRACING_DATA, &mut |_, out| files.encode(out))
}
