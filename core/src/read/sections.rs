//! Reads the attributes and the feature sections of the file form, wherever they lie.

use crate::bytes::Bytes;
use crate::collections::Vec;
use crate::format::{Attr, FileHeader, Metadata, Section, Words};
use crate::{Error, Fault, FaultKind, Faults, Result, Source};

const EVENTS: &str = "the list of events";

pub(super) fn read_events(
    source: &dyn Source,
    header: &FileHeader,
    into: &mut Metadata,
) -> Result<()> {
    let heap = into.heap().clone();
    let stride = usize::try_from(header.attr_stride).unwrap_or(0);
    if stride < Attr::MIN_SIZE + Section::SIZE || header.attrs.size < header.attr_stride {
        return Err(Error::Corrupt(EVENTS));
    }
    let attrs = source.read_vec(&heap, header.attrs.offset, header.attrs.size, EVENTS)?;
    // Sections could overlap, so it is their sum that must fit in the file.
    let mut unclaimed = source.size();
    for entry in attrs.chunks_exact(stride) {
        let (stored, ids) = entry.split_at(stride - Section::SIZE);
        let attr = Attr::parse(stored, header.endian).ok_or(Error::Corrupt(EVENTS))?;
        let index = into.add_event(attr)?;
        let ids = Section::read(&mut Bytes::new(ids, header.endian)).unwrap_or_default();
        if ids.size != 0 {
            unclaimed = unclaimed.checked_sub(ids.size).ok_or(Error::Truncated(EVENTS))?;
            let ids = source.read_vec(&heap, ids.offset, ids.size, EVENTS)?;
            Words::new(&ids, header.endian).iter().try_for_each(|id| into.add_id(index, id))?;
        }
    }
    Ok(())
}

/// A section that cannot be read is noted and left out, since the samples do not depend on it.
pub(super) fn read_features(
    source: &dyn Source,
    header: &FileHeader,
    into: &mut Metadata,
    faults: &mut Faults,
) -> Result<()> {
    // An unfinished file has the bits but no sections, and a truncated one says so itself.
    if header.data.size == 0 || header.data.end() > source.size() {
        return Ok(());
    }
    let (heap, mut unclaimed) = (into.heap().clone(), source.size());
    for (feature, place) in header.features().zip((header.data.end()..).step_by(Section::SIZE)) {
        let mut read_section = || {
            let mut entry = [0; Section::SIZE];
            source.read_exact(place, &mut entry, "a section")?;
            let section = Section::read(&mut Bytes::new(&entry, header.endian)).unwrap_or_default();
            if !into.keeps(feature, section.size) {
                return Ok(Vec::new(&heap));
            }
            unclaimed = unclaimed.checked_sub(section.size).ok_or(Error::Truncated("a section"))?;
            source.read_vec(&heap, section.offset, section.size, "a section")
        };
        match read_section() {
            Ok(section) => into.absorb_feature(feature, section)?,
            Err(Error::Truncated(_)) => {
                let (kind, offset) = (FaultKind::MissingFeature(feature), place.min(source.size()));
                faults.note(Fault { kind, file: 0, offset, count: 1 });
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The end of a file, which is all that is still at hand when it is read in sequence.
pub(super) struct Tail<'a> {
    pub offset: u64,
    pub bytes: &'a [u8],
}

impl Source for Tail<'_> {
    fn size(&self) -> u64 {
        self.offset.saturating_add(self.bytes.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        offset.checked_sub(self.offset).map_or(Ok(0), |offset| self.bytes.read_at(offset, buffer))
    }
}
