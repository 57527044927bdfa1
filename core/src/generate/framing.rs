//! Puts the events and features around the records.
//!
//! perfcore's own writer would not do: it has one layout, and leaves out what it has no use for.

use core::fmt::Write;

use super::plan::traits::*;
use super::plan::{COUNTERS, Generator, TRACEPOINT_ID, id_of};
use super::sample::write_words;
use super::tables;
use crate::collections::Vec;
use crate::format::encoder::Encoder;
use crate::format::tracing_data::{FormatText, TracingFiles};
use crate::format::{Attr, Feature, FileHeader, Preamble, RecordKind, Section};
use crate::{Error, Result};

const IDS_SIZE: usize = 8 * COUNTERS;

impl Generator {
    pub fn frame(&mut self, records: &[u8]) -> Result<Vec<u8>> {
        let mut sections = Vec::new(self.attrs.heap());
        for &(feature, needs, template) in tables::FEATURES {
            if self.takes(needs) && (feature != Feature::GROUP_DESC || self.group_size > 1) {
                sections.push((feature, self.section(feature, template)?))?;
            }
        }
        let mut whole = self.buffer();
        let out = &mut Encoder::new(&mut whole, self.endian);
        match self.is(PIPE) {
            true => self.write_pipe(out, &sections, records)?,
            false => self.write_file(out, &sections, records)?,
        }
        Ok(whole)
    }

    /// Where the records of a file start.
    pub fn data_offset(&self) -> u64 {
        (FileHeader::SIZE + self.attrs.len() * (IDS_SIZE + self.attr_size + Section::SIZE)) as u64
    }

    fn write_file(
        &mut self,
        out: &mut Encoder<'_>,
        sections: &[(Feature, Vec<u8>)],
        records: &[u8],
    ) -> Result<()> {
        let (count, data) = (self.attrs.len() as u64, self.data_offset());
        let (start, stride) = (FileHeader::SIZE as u64, (self.attr_size + Section::SIZE) as u64);
        let (attrs_size, data_size) = (count * stride, records.len() as u64);
        let mut feature_bits = [0; 4];
        for (Feature(id), _) in sections {
            feature_bits[usize::from(id / 64)] |= 1 << (id % 64);
        }
        let attrs = data - attrs_size;
        write_words(
            out,
            &[Preamble::MAGIC, start, stride, attrs, attrs_size, data, data_size, 0, 0],
        )?;
        write_words(out, &feature_bits)?;
        (0..self.attrs.len()).try_for_each(|event| write_ids(out, event))?;
        for event in 0..self.attrs.len() {
            self.write_attr(out, event)?;
            write_words(out, &[start + (event * IDS_SIZE) as u64, IDS_SIZE as u64])?;
        }
        out.bytes(records)?;
        let mut offset = data + data_size + (sections.len() * Section::SIZE) as u64;
        for (_, section) in sections {
            write_words(out, &[offset, section.len() as u64])?;
            offset += section.len() as u64;
        }
        sections.iter().try_for_each(|(_, section)| out.bytes(section))
    }

    fn write_pipe(
        &mut self,
        out: &mut Encoder<'_>,
        sections: &[(Feature, Vec<u8>)],
        records: &[u8],
    ) -> Result<()> {
        write_words(out, &[Preamble::MAGIC, Preamble::SIZE as u64])?;
        for event in 0..self.attrs.len() {
            out.record(RecordKind::ATTR, 0, &mut |out| {
                self.write_attr(out, event).and_then(|()| write_ids(out, event))
            })?;
        }
        let (formats, others) = sections.split_at(usize::from(self.is(TRACEPOINT)));
        others.iter().try_for_each(|(feature, section)| out.pipe_feature(*feature, section))?;
        // An empty one, with the first number that the recorder does not know, ends the features.
        out.pipe_feature(Feature(if self.is(RECENT) { 35 } else { 32 }), &[])?;
        formats.iter().try_for_each(|(feature, section)| out.pipe_feature(*feature, section))?;
        out.bytes(records)
    }

    #[inline(never)]
    fn write_attr(&self, out: &mut Encoder<'_>, event: usize) -> Result<()> {
        let attr = Attr { size: self.attr_size as u32, ..self.attrs[event] };
        let known = self.attr_size.min(Attr::KNOWN_SIZE);
        out.bytes(&attr.to_bytes(self.endian)[..known])?;
        out.zeros(self.attr_size - known)
    }

    fn section(&mut self, feature: Feature, template: &str) -> Result<Vec<u8>> {
        let mut section = self.buffer();
        let out = &mut Encoder::new(&mut section, self.endian);
        self.expand(out, template)?;
        match feature {
            Feature::TRACING_DATA => Self::write_tracing_data(out)?,
            // The mark `perfcor`, the number 240, the length and the version come before the names.
            Feature::VERSION if self.is(PERFCORE | FILE) => {
                out.bytes(Feature::CARRIED_MARK)?;
                self.expand(out, "1:240 8:66 4:1")?;
                self.expand(out, tables::NAMES)?;
            }
            Feature::EVENT_DESC => {
                out.pair(self.attrs.len() as u32, self.attr_size as u32)?;
                for event in 0..self.attrs.len() {
                    self.write_attr(out, event)?;
                    out.count(COUNTERS)?;
                    let mut name = *b"event0";
                    name[5] += event as u8;
                    out.counted_string(&name)?;
                    write_ids(out, event)?;
                }
            }
            Feature::GROUP_DESC => {
                self.expand(out, "4:1 s:{anon_group} 4:0")?;
                out.count(self.group_size)?;
            }
            Feature::SIMPLEPERF_META_INFO => {
                out.c_string(b"event_type_info")?;
                for (event, Attr { kind, config, .. }) in self.attrs.iter().enumerate() {
                    let end = if event + 1 == self.attrs.len() { "\0" } else { "\n" };
                    write!(section, "event{event},{kind},{config}{end}")
                        .map_err(|_| Error::OutOfMemory)?;
                }
            }
            _ => {}
        }
        Ok(section)
    }

    #[inline(never)]
    pub fn write_tracing_data(out: &mut Encoder<'_>) -> Result<()> {
        let (text, header_page) = (tables::FORMAT.as_bytes(), tables::HEADER_PAGE.as_bytes());
        let formats =
            &[FormatText { system: b"generated", name: b"tick", id: TRACEPOINT_ID, text }];
        TracingFiles { long_size: 8, page_size: 4096, header_page, header_event: b"", formats }
            .encode(out)
    }
}

fn write_ids(out: &mut Encoder<'_>, event: usize) -> Result<()> {
    write_words(out, &core::array::from_fn::<_, COUNTERS, _>(|counter| id_of(event, counter)))
}
