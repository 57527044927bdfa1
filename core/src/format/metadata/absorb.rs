//! Learns events, names and groups from the records and feature sections that describe them.

use super::Metadata;
use crate::bytes::{Bytes, until_nul};
use crate::collections::{HashMap, Vec};
use crate::format::encoder::Encoder;
use crate::format::tracing_data::TracingData;
use crate::format::{Attr, Feature, Record, RecordKind, Words, simpleperf};
use crate::{Error, Result};

const UPDATE_NAME: u64 = 2;

impl Metadata {
    /// Takes in a recorder's record. Those that describe nothing, and broken ones, change nothing.
    pub(crate) fn absorb(&mut self, record: &Record<'_>) -> Result<()> {
        let mut bytes = record.bytes();
        match record.kind {
            RecordKind::ATTR => {
                let attr = Attr::parse(record.body, record.endian);
                let attr = attr.ok_or(Error::Corrupt("an event's attribute"))?;
                let index = self.add_event(attr)?;
                let ids = record.body.get((attr.size as usize).max(Attr::MIN_SIZE)..);
                let mut ids = Words::new(ids.unwrap_or_default(), record.endian).iter();
                ids.try_for_each(|id| self.add_id(index, id))?;
            }
            RecordKind::FEATURE => {
                // An empty one only marks the end of the features.
                if let Some(Ok(id)) = bytes.u64().filter(|_| !bytes.is_empty()).map(u8::try_from) {
                    let is_kept = self.keeps(Feature(id), bytes.rest().len() as u64);
                    let kept = if is_kept { bytes.rest() } else { &[] };
                    self.absorb_feature(Feature(id), Vec::from_slice(self.heap(), kept)?)?;
                }
            }
            RecordKind::EVENT_TYPE => self.absorb_piece(record)?,
            RecordKind::BUILD_ID => {
                let table = self.feature_mut(Feature::BUILD_ID)?;
                Encoder::new(table, record.endian).copy_record(record)?;
            }
            RecordKind::EVENT_UPDATE => {
                if let (Some(UPDATE_NAME), Some(id)) = (bytes.u64(), bytes.u64())
                    && let Some(index) = self.event_with_id(id)
                {
                    self.set_name(index, until_nul(bytes.rest()))?;
                }
                self.absorb_piece(record)?;
            }
            RecordKind::SIMPLEPERF_EVENT_ID => {
                let _count = bytes.u64();
                while let (Some(index), Some(id)) = (bytes.u64(), bytes.u64()) {
                    self.add_id(usize::try_from(index).unwrap_or(usize::MAX), id)?;
                }
            }
            RecordKind::TRACING_DATA | RecordKind::SIMPLEPERF_TRACING_DATA => {
                // A length comes first, which some versions of perf pad to eight bytes.
                let mut starts = [4, 8].into_iter().filter_map(|at| record.body.get(at..));
                if let Some(data) = starts.find(|data| TracingData::parse(data).is_some()) {
                    let data = Vec::from_slice(self.heap(), data)?;
                    self.absorb_feature(Feature::TRACING_DATA, data)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes in a piece of one of perfcore's own features.
    fn absorb_piece(&mut self, record: &Record<'_>) -> Result<()> {
        if let Some((feature, piece)) =
            Feature::piece_in(record).filter(|it| it.0 != Feature::NAMES)
        {
            self.feature_mut(feature)?.extend_from_slice(piece)?;
            if feature == Feature::EARLY_COPY && piece.is_empty() {
                return self.absorb_early_copy();
            }
        }
        Ok(())
    }

    /// Takes in the copy whose pieces have all come. It counts only if the section itself has not.
    fn absorb_early_copy(&mut self) -> Result<()> {
        let mut copy = self.feature_mut(Feature::EARLY_COPY)?.take();
        self.features.retain(|(feature, _)| *feature != Feature::EARLY_COPY);
        let Some(&id) = copy.first() else { return Ok(()) };
        copy.remove_range(0..1);
        self.absorb_feature(Feature(id), copy)
    }

    /// Takes in the sections that follow the text of the version, and returns where that text ends.
    fn absorb_carried(&mut self, mut bytes: Bytes<'_>) -> Result<usize> {
        let whole = bytes.rest().len();
        let Some(_version) = bytes.counted_string() else { return Ok(whole) };
        let text_end = whole - bytes.rest().len();
        while let Some(label) = bytes.take(8usize)
            && let Some(&[id]) = label.strip_prefix(Feature::CARRIED_MARK)
            && Feature(id).is_carried()
            && let Some(section) = bytes.u64().and_then(|len| bytes.take(len))
        {
            self.absorb_feature(Feature(id), Vec::from_slice(self.heap(), section)?)?;
        }
        Ok(text_end)
    }

    /// Whether perfcore began a pipe, and its end has not come.
    pub(crate) fn awaits_pipe_end(&self) -> bool {
        self.feature(Feature::PIPE_PROGRESS) == Some(&[Feature::PIPE_BEGUN])
    }

    /// Takes in a whole feature section. Only the first with each number counts, so that the work
    /// that it causes for every event cannot be repeated.
    pub(crate) fn absorb_feature(&mut self, feature: Feature, mut section: Vec<u8>) -> Result<()> {
        if self.feature(feature).is_some() {
            return Ok(());
        }
        let bytes = Bytes::new(&section, self.endian);
        match feature {
            Feature::VERSION => {
                let text = &section[..self.absorb_carried(bytes)?];
                section = Vec::from_slice(self.heap(), text)?;
            }
            Feature::EVENT_DESC => self.name_from_descriptions(bytes)?,
            Feature::GROUP_DESC => self.group_from_descriptions(bytes),
            Feature::TRACING_DATA => self.name_tracepoints(&section)?,
            Feature::SIMPLEPERF_META_INFO => self.name_from_simpleperf(bytes)?,
            _ => {}
        }
        self.set_feature(feature, section)
    }

    fn name_from_descriptions(&mut self, mut bytes: Bytes<'_>) -> Result<()> {
        let (Some(count), Some(attr_size)) = (bytes.u32(), bytes.u32()) else { return Ok(()) };
        let mut next_description = || {
            bytes.take(attr_size)?;
            let id_count = bytes.u32()?;
            Some((bytes.counted_string()?, Words::read(&mut bytes, id_count.into())?.get(0)))
        };
        for position in 0..count as usize {
            let Some((name, first_id)) = next_description() else { break };
            let index = first_id.and_then(|id| self.event_with_id(id));
            self.set_name(index.unwrap_or(position), name)?;
        }
        Ok(())
    }

    fn group_from_descriptions(&mut self, mut bytes: Bytes<'_>) {
        let _count = bytes.u32();
        let mut grouped = 0;
        while let (Some(_name), Some(leader), Some(members)) =
            (bytes.counted_string(), bytes.u32(), bytes.u32())
        {
            let end = (leader.saturating_add(members) as usize).min(self.events.len());
            // Groups are runs of events, in order. One that overlaps another is corrupt.
            if leader as usize >= grouped {
                (leader as usize..end).for_each(|index| self.set_leader(index, leader as usize));
                grouped = end;
            }
        }
    }

    fn name_tracepoints(&mut self, section: &[u8]) -> Result<()> {
        let heap = self.heap().clone();
        let mut names = HashMap::new(&heap);
        for format in TracingData::parse(section).into_iter().flat_map(|data| data.formats()) {
            names.insert(format.id, (format.system, format.name))?;
        }
        for index in 0..self.events.len() {
            let event = &self.events[index];
            if event.attr.kind == Attr::KIND_TRACEPOINT
                && !event.has_stored_name
                && let Some((system, name)) = names.get(&event.attr.config)
            {
                let mut full_name = Vec::new(&heap);
                [*system, b":", name]
                    .iter()
                    .try_for_each(|part| full_name.extend_from_slice(part))?;
                self.set_name(index, &full_name)?;
            }
        }
        Ok(())
    }

    fn name_from_simpleperf(&mut self, meta_info: Bytes<'_>) -> Result<()> {
        // simpleperf lists the names in the order of the attributes.
        for (index, (name, kind, config)) in simpleperf::event_names(meta_info).enumerate() {
            let attr = self.events.get(index).map(|event| &event.attr);
            if attr.is_some_and(|attr| (attr.kind, attr.config) == (kind, config)) {
                self.set_name(index, name)?;
            }
        }
        Ok(())
    }
}
