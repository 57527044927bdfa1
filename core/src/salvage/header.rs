//! Checks all of a file that is no record: its header, attributes, IDs and feature sections.
//!
//! The reader passes over what it can do without. Other readers do not, so here nothing is forgiven.

use super::shape;
use crate::bytes::Bytes;
use crate::collections::{CompactSort, Vec};
use crate::format::{Attr, Feature, FileHeader, Metadata, Preamble, Section};
use crate::{Error, Fault, FaultKind, Heap, Result, Source};

/// Shows `report` each fault in the layout of a file that a reader has taken `metadata` from.
/// A pipe has no such layout.
pub fn check_header(
    source: &dyn Source,
    metadata: &Metadata,
    report: &mut dyn FnMut(&Fault) -> Result<()>,
) -> Result<()> {
    let mut start = [0; FileHeader::SIZE];
    source.read_at(0, &mut start)?;
    let preamble = Preamble::parse(&start)?;
    if preamble.is_pipe() {
        return Ok(());
    }
    let header = FileHeader::parse(&start, preamble)?;
    let mut check = HeaderCheck { source, metadata, report, claimed: Vec::new(metadata.heap()) };
    // The oldest headers end before the bits of the features.
    let size = preamble.header_size;
    let is_sound = size == 72 || size >= FileHeader::SIZE as u64 && size.is_multiple_of(8);
    check.require(is_sound, 8, "no version has a header of this size")?;
    check.claim(Section { offset: 0, size }, 8)?;
    check.claim(header.attrs, 24)?;
    let event_types = Section::read(&mut Bytes::new(&start[56..], header.endian));
    check.claim(event_types.unwrap_or_default(), 56)?;
    check.events(&header)?;
    // The reader tells of a file that is unfinished or cut, and neither has its features.
    if header.data.size != 0 && header.data.end() <= source.size() {
        check.claim(header.data, 40)?;
        check.features(&header)?;
    }
    check.overlaps()
}

struct HeaderCheck<'a> {
    source: &'a dyn Source,
    metadata: &'a Metadata,
    report: &'a mut dyn FnMut(&Fault) -> Result<()>,
    /// The parts of the file so far, each with the offset at which it is stated.
    claimed: Vec<(Section, u64)>,
}

impl HeaderCheck<'_> {
    #[inline(never)]
    fn require(&mut self, holds: bool, offset: u64, problem: &'static str) -> Result<()> {
        let kind = FaultKind::MalformedHeader(problem);
        if holds { Ok(()) } else { (self.report)(&Fault { kind, file: 0, offset, count: 1 }) }
    }

    #[inline(never)]
    fn claim(&mut self, section: Section, stated_at: u64) -> Result<()> {
        match section.end() <= self.source.size() {
            _ if section.size == 0 => Ok(()),
            true => self.claimed.push((section, stated_at)),
            false => self.require(false, stated_at, "a section lies outside the file"),
        }
    }

    fn section_at(&self, offset: u64) -> Result<Option<Section>> {
        let mut stored = [0; Section::SIZE];
        let len = self.source.read_at(offset, &mut stored)?;
        Ok(Section::read(&mut Bytes::new(&stored[..len], self.metadata.endian())))
    }

    fn events(&mut self, header: &FileHeader) -> Result<()> {
        let FileHeader { attrs, attr_stride: stride, .. } = *header;
        self.require(stride.is_multiple_of(8), 16, "an attribute's size is no multiple of 8")?;
        let is_whole = attrs.size.is_multiple_of(stride);
        self.require(is_whole, 32, "the list of events ends inside an attribute")?;
        let room = stride.saturating_sub(Section::SIZE as u64);
        // Records may have added events of their own.
        let listed = attrs.size.checked_div(stride).unwrap_or(0);
        for (event, index) in self.metadata.events().iter().zip(0..listed) {
            let at = attrs.offset + index * stride;
            let size = u64::from(event.attr().size);
            // simpleperf may leave more room than its attributes take. Zero is the first version's size.
            let is_sound = size == 0 || (Attr::MIN_SIZE as u64..=room).contains(&size);
            let problem = "an attribute states a size that it cannot have";
            self.require(is_sound && size.is_multiple_of(8), at + 4, problem)?;
            let ids = self.section_at(at + room)?.unwrap_or_default();
            let problem = "the size of an ID section is no multiple of 8";
            self.require(ids.size.is_multiple_of(8), at + room + 8, problem)?;
            self.claim(ids, at + room)?;
        }
        Ok(())
    }

    fn features(&mut self, header: &FileHeader) -> Result<()> {
        let (table, mut unread) = (header.data.end(), self.source.size());
        for (feature, at) in header.features().zip((table..).step_by(Section::SIZE)) {
            // The reader tells of a missing section that it has looked for.
            let Some(section) = self.section_at(at)? else { break };
            self.claim(Section { offset: at, size: Section::SIZE as u64 }, 72)?;
            if section.end() > self.source.size() && !feature.is_skipped() {
                continue;
            }
            self.claim(section, at)?;
            // Sections that overlap could have the file read once for each.
            let Some(left) = unread.checked_sub(section.size) else { continue };
            unread = left;
            let (heap, offset) = (self.metadata.heap(), section.offset);
            let stored;
            let contents = match self.metadata.feature(feature) {
                // Names can take megabytes, which the reader holds already.
                Some(held) if held.len() as u64 == section.size => held,
                _ if feature == Feature::SIMPLEPERF_DEBUG_UNWIND_FILE => continue,
                _ => match self.source.read_vec(heap, offset, section.size, "a section") {
                    Err(Error::Truncated(_)) => continue,
                    read => {
                        stored = read?;
                        &stored
                    }
                },
            };
            if !is_sound_feature(self.metadata, feature, contents) {
                let kind = FaultKind::MalformedFeature(feature);
                (self.report)(&Fault { kind, file: 0, offset, count: 1 })?;
            }
        }
        Ok(())
    }

    fn overlaps(&mut self) -> Result<()> {
        let (mut claimed, mut end) = (self.claimed.take(), 0);
        claimed.sort_compactly_by_key(|(section, _)| section.offset);
        claimed.iter().try_for_each(|&(section, stated_at)| {
            let is_apart = section.offset >= end;
            end = end.max(section.end());
            self.require(is_apart, stated_at, "a section overlaps another")
        })
    }
}

/// Whether a feature section has its fields, and those agree with the events.
pub(super) fn is_sound_feature(metadata: &Metadata, feature: Feature, section: &[u8]) -> bool {
    let mut bytes = Bytes::new(section, metadata.endian());
    let cpus = metadata.feature_bytes(Feature::NRCPUS).u32().unwrap_or(0);
    if !shape::fits_feature(feature, bytes, cpus.into()) {
        return false;
    }
    match feature {
        // Groups are runs of events, in order.
        Feature::GROUP_DESC => {
            let count = bytes.u32().unwrap_or(0);
            let next = |end: u32, _| {
                let (_name, leader, members) =
                    (bytes.counted_string()?, bytes.u32()?, bytes.u32()?);
                leader.checked_add(members).filter(|_| leader >= end && members != 0)
            };
            (0..count).try_fold(0, next).is_some_and(|end| end as usize <= metadata.events().len())
        }
        // perfcore's own sections follow the text.
        Feature::VERSION => {
            bytes.counted_string();
            while bytes.rest().starts_with(Feature::CARRIED_MARK) {
                if bytes.take(8).and(bytes.u64()).and_then(|len| bytes.take(len)).is_none() {
                    return false;
                }
            }
            true
        }
        _ => true,
    }
}

/// What [`check_header`] needs of a file that is read in sequence: all but the records.
#[derive(Debug)]
pub struct Outline {
    kept: Vec<u8>,
    /// The bytes that were left out.
    gap: Section,
    /// Where the records are, once the header has come.
    records: Option<Section>,
}

impl Outline {
    /// The outline of nothing.
    pub fn new(heap: &Heap) -> Self {
        Outline { kept: Vec::new(heap), gap: Section::default(), records: None }
    }

    /// Takes the next bytes.
    pub fn feed(&mut self, mut input: &[u8]) -> Result<()> {
        while !input.is_empty() {
            let at = self.size();
            let (end, is_kept) = match self.records {
                None => (FileHeader::SIZE as u64, true),
                Some(records) if at < records.offset => (records.offset, true),
                Some(records) if at < records.end() => (records.end(), false),
                Some(_) => (u64::MAX, true),
            };
            let piece;
            (piece, input) = input.split_at((end - at).min(input.len() as u64) as usize);
            if is_kept {
                self.kept.extend_from_slice(piece)?;
            } else {
                let offset = self.kept.len() as u64;
                self.gap = Section { offset, size: self.gap.size + piece.len() as u64 };
            }
            if self.records.is_none() && self.kept.len() == FileHeader::SIZE {
                let header = Preamble::parse(&self.kept)
                    .and_then(|preamble| FileHeader::parse(&self.kept, preamble));
                // In a pipe and in an unfinished file, the records run to the end.
                self.records = Some(match header.map(|header| header.data) {
                    Ok(data @ Section { size: 1.., .. }) => data,
                    data => Section { size: u64::MAX, ..data.unwrap_or_default() },
                });
            }
        }
        Ok(())
    }
}

/// The records read as nothing.
impl Source for Outline {
    fn size(&self) -> u64 {
        self.kept.len() as u64 + self.gap.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        match offset >= self.gap.end() {
            true => self.kept.read_at(offset - self.gap.size, buffer),
            false => (&self.kept[..self.gap.offset as usize]).read_at(offset, buffer),
        }
    }
}
