//! What comes before and after the records, in a file and in a pipe.

use super::Encoder;
use super::features::stored_attr_size;
use crate::format::{Feature, FileHeader, Metadata, Preamble, Record, RecordKind, Section};
use crate::{Endian, Result};

/// The most bytes of a feature that fit in one record.
const MAX_FEATURE_PIECE: usize = (u16::MAX as usize - Record::HEADER_SIZE - 8) & !7;

/// The mark, the feature's number and the length.
const CARRIED_PREFIX_SIZE: usize = 16;

/// The sections in the order of their numbers, which is the order of the file's table.
fn sections(metadata: &Metadata) -> impl Iterator<Item = (Feature, &[u8])> {
    let kept = (0..=u8::MAX).map(Feature).filter(|feature| !feature.is_skipped());
    kept.filter_map(|feature| Some((feature, metadata.feature(feature)?)))
}

/// The features that have a bit and a place in a file's table.
fn listed(metadata: &Metadata) -> impl Iterator<Item = (Feature, &[u8])> {
    let carries = sections(metadata).any(|(feature, _)| feature.is_carried());
    let no_text: &[u8] = match metadata.endian() {
        Endian::Little => &[4, 0, 0, 0, 0, 0, 0, 0],
        Endian::Big => &[0, 0, 0, 4, 0, 0, 0, 0],
    };
    let features = (0..=u8::MAX).map(Feature).filter(|it| !it.is_skipped() && !it.is_carried());
    features.filter_map(move |feature| {
        let stand_in = (carries && feature == Feature::VERSION).then_some(no_text);
        Some((feature, metadata.feature(feature).or(stand_in)?))
    })
}

/// The sections that follow the bytes of `carrier`, each after [`CARRIED_PREFIX_SIZE`] bytes.
fn carried(metadata: &Metadata, carrier: Feature) -> impl Iterator<Item = (Feature, &[u8])> {
    sections(metadata)
        .filter(move |(feature, _)| carrier == Feature::VERSION && feature.is_carried())
}

/// Where a file's attributes start, and where its records do.
fn offsets(metadata: &Metadata) -> (u64, u64) {
    let id_count: usize = metadata.events().iter().map(|event| event.ids().len()).sum();
    let attrs = FileHeader::SIZE + 8 * id_count;
    let stride = stored_attr_size(metadata) + Section::SIZE;
    (attrs as u64, (attrs + stride * metadata.events().len()) as u64)
}

impl Encoder<'_> {
    /// Appends all that comes before the records of a file. Its length depends only on the events
    /// and their IDs, so it can be written again in place. With a `data_size` of 0 it marks an
    /// unfinished file, whose records run to its end.
    pub fn file_start(&mut self, metadata: &Metadata, data_size: u64) -> Result<()> {
        let attr_size = stored_attr_size(metadata);
        let (attrs, data) = offsets(metadata);
        let mut feature_bits = [0u64; 4];
        for (Feature(id), _) in listed(metadata).filter(|_| data_size != 0) {
            feature_bits[usize::from(id / 64)] |= 1 << (id % 64);
        }
        self.words([Preamble::MAGIC, FileHeader::SIZE as u64, (attr_size + Section::SIZE) as u64])?;
        self.words([attrs, data - attrs, data, data_size, 0, 0])?;
        self.words(feature_bits)?;
        self.words(metadata.events().iter().flat_map(|event| event.ids()).copied())?;
        let mut ids_offset = FileHeader::SIZE as u64;
        for event in metadata.events() {
            let ids_size = 8 * event.ids().len() as u64;
            self.attr(event, attr_size)?;
            self.words([ids_offset, ids_size])?;
            ids_offset += ids_size;
        }
        Ok(())
    }

    /// Appends the feature sections that follow `data_size` bytes of records.
    pub fn file_end(&mut self, metadata: &Metadata, data_size: u64) -> Result<()> {
        let table_size = (listed(metadata).count() * Section::SIZE) as u64;
        let mut offset = offsets(metadata).1 + data_size + table_size;
        for (feature, section) in listed(metadata) {
            let more = carried(metadata, feature).map(|(_, more)| CARRIED_PREFIX_SIZE + more.len());
            let size = (section.len() + more.sum::<usize>()) as u64;
            self.words([offset, size])?;
            offset += size;
        }
        for (feature, section) in listed(metadata) {
            self.bytes(section)?;
            for (feature, section) in carried(metadata, feature) {
                self.carried_prefix(feature, section.len() as u64)?;
                self.bytes(section)?;
            }
        }
        Ok(())
    }

    /// Appends the start of a pipe: the events, and the features that are known so far.
    pub fn pipe_start(&mut self, metadata: &Metadata) -> Result<()> {
        self.words([Preamble::MAGIC, Preamble::SIZE as u64])?;
        let attr_size = stored_attr_size(metadata);
        for event in metadata.events() {
            self.record(RecordKind::ATTR, 0, &mut |out| {
                out.attr(event, attr_size)?;
                out.words(event.ids().iter().copied())
            })?;
        }
        // `perf evlist` cannot skip the formats of tracepoints, and stops before them if they are last.
        for is_last in [false, true] {
            let mut now =
                sections(metadata).filter(|it| is_last == (it.0 == Feature::TRACING_DATA));
            now.try_for_each(|(feature, section)| self.pipe_feature(feature, section))?;
        }
        Ok(())
    }

    /// Appends records with copies of the sections that a file cannot be read well without. The
    /// sections themselves come last, so a recorder that is killed leaves none.
    pub fn early_copies(&mut self, metadata: &Metadata) -> Result<()> {
        use Feature as F;
        let needed = [
            F::TRACING_DATA,
            F::HOSTNAME,
            F::OSRELEASE,
            F::ARCH,
            F::NRCPUS,
            F::CPU_TOPOLOGY,
            F::GROUP_DESC,
            F::STAT,
            F::CLOCK_DATA,
            F::PART,
        ];
        let mut copied = sections(metadata).filter(|(it, _)| needed.contains(it));
        copied.try_for_each(|(feature, section)| self.early_copy(feature, section))
    }

    pub(crate) fn early_copy(&mut self, feature: Feature, section: &[u8]) -> Result<()> {
        self.own_feature_piece(Feature::EARLY_COPY, &[feature.0])?;
        self.pipe_feature(Feature::EARLY_COPY, section)?;
        self.own_feature_piece(Feature::EARLY_COPY, &[])
    }

    /// Appends the promise that [`pipe_end`](Self::pipe_end) will come. Without that, the pipe reads
    /// as unfinished.
    pub fn promise_pipe_end(&mut self) -> Result<()> {
        self.own_feature_piece(Feature::PIPE_PROGRESS, &[Feature::PIPE_BEGUN])
    }

    /// Appends the last record of a pipe whose end was promised.
    pub fn pipe_end(&mut self) -> Result<()> {
        self.own_feature_piece(Feature::PIPE_PROGRESS, &[Feature::PIPE_ENDED])
    }

    /// Appends a feature section as the records that stand for it in a pipe.
    pub fn pipe_feature(&mut self, feature: Feature, section: &[u8]) -> Result<()> {
        let padding = section.len().wrapping_neg() % 8;
        match feature {
            Feature::BUILD_ID => self.bytes(section),
            Feature::TRACING_DATA => {
                self.record(RecordKind::TRACING_DATA, 0, &mut |out| {
                    out.count(section.len() + padding)?;
                    out.u32(0)
                })?;
                self.bytes(section)?;
                self.zeros(padding)
            }
            _ if feature.is_own() => section
                .chunks(MAX_FEATURE_PIECE - 8)
                .try_for_each(|piece| self.own_feature_piece(feature, piece)),
            // Linux perf cannot join pieces, so a longer section is left out. Only the command line and
            // the names of thousands of events get that long.
            _ if section.len() > MAX_FEATURE_PIECE => Ok(()),
            _ => self.record(RecordKind::FEATURE, 0, &mut |out| {
                out.u64(feature.0.into())?;
                out.bytes(section)
            }),
        }
    }

    /// Linux perf ignores an `EVENT_UPDATE` of an unknown type, here the mark, and `perf inject` passes
    /// it on. Version 7.2 aborts at a size that is no multiple of eight, so the piece is padded, and
    /// `misc` says by how much.
    fn own_feature_piece(&mut self, feature: Feature, piece: &[u8]) -> Result<()> {
        // perf fails if no event has the ID, and takes this one for the first event's.
        const ANY_EVENT: u64 = 0;
        let padding = piece.len().wrapping_neg() % 8;
        self.record(RecordKind::EVENT_UPDATE, padding as u16, &mut |out| {
            out.carried_prefix(feature, ANY_EVENT)?;
            out.bytes(piece)?;
            out.zeros(padding)
        })
    }

    fn carried_prefix(&mut self, feature: Feature, word: u64) -> Result<()> {
        self.bytes(Feature::CARRIED_MARK)?;
        self.bytes(&[feature.0])?;
        self.u64(word)
    }
}
