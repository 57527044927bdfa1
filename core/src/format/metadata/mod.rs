//! All that a recording says about itself.

mod absorb;
mod joined;
mod waits;

use core::fmt::Write;
use core::ops::Range;

use super::event_name::GenericName;
use super::{Attr, BuildIdEntry, Feature, Record, RecordKind, SampleLayout, SampleType};
use crate::bytes::{Bytes, Endian};
use crate::collections::{HashMap, Vec};
use crate::{Arch, Error, Heap, Result};
pub(crate) use joined::Part;
pub use waits::{OFF_CPU_TIME, OnCpu, SwitchEvents, SwitchIn, WALL_TIME, WaitEvents};

/// The most events in a recording. One with every tracepoint of a kernel has about 3,000.
const MAX_EVENTS: usize = 1 << 16;

/// Something that was counted or sampled.
#[derive(Debug)]
pub struct Event {
    attr: Attr,
    layout: SampleLayout,
    ids: Vec<u64>,
    name: Vec<u8>,
    has_stored_name: bool,
    is_derived: bool,
    is_absent: bool,
    leader: usize,
}

impl Event {
    /// The attribute that the event was opened with.
    #[inline]
    pub fn attr(&self) -> &Attr {
        &self.attr
    }

    /// How to parse the event's records.
    #[inline]
    pub fn layout(&self) -> &SampleLayout {
        &self.layout
    }

    /// The IDs of the event's counters.
    pub fn ids(&self) -> &[u64] {
        &self.ids
    }

    /// The stored name, or else one made from the attribute.
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// The index of the first event in this one's group, or its own if it is in none.
    pub fn leader(&self) -> usize {
        self.leader
    }

    /// Whether its samples have callchains or copies of the stack.
    pub fn has_stacks(&self) -> bool {
        // Linux perf keeps the callchain of a wait in its raw data.
        self.attr.sample_type.has(SampleType::CALLCHAIN | SampleType::STACK_USER)
            || self.is_bpf_output()
                && self.has_waits()
                && self.attr.sample_type.has(SampleType::RAW)
    }

    /// Whether its samples are worked out from those of other events, as `wall-time`'s are.
    pub fn is_derived(&self) -> bool {
        self.is_derived
    }
}

/// A recording's events and feature sections. In a pipe these arrive among the records, so the
/// metadata grows while it is read.
#[derive(Debug)]
pub struct Metadata {
    endian: Endian,
    events: Vec<Event>,
    events_by_id: HashMap<u64, u32>,
    features: Vec<(Feature, Vec<u8>)>,
    /// Whether `offcpu-time` and `wall-time` may yet be added.
    pub(crate) may_derive: bool,
    /// How many of the events they are.
    derived: usize,
    waits: Option<WaitEvents>,
    /// Set while one of several files is read.
    pub(crate) part: Option<Part>,
    /// For each event of that file, its index.
    places: Vec<usize>,
}

impl Metadata {
    /// Whether the samples of some event have callchains or copies of the stack.
    pub fn has_stacks(&self) -> bool {
        self.events.iter().any(Event::has_stacks)
    }

    /// Metadata with no events and no features.
    #[doc(hidden)]
    pub fn new(heap: &Heap, endian: Endian) -> Self {
        Metadata {
            endian,
            events: Vec::new(heap),
            events_by_id: HashMap::new(heap),
            features: Vec::new(heap),
            may_derive: false,
            derived: 0,
            waits: None,
            part: None,
            places: Vec::new(heap),
        }
    }

    #[doc(hidden)]
    pub fn heap(&self) -> &Heap {
        self.events.heap()
    }

    /// The byte order of the recording.
    #[inline]
    pub fn endian(&self) -> Endian {
        self.endian
    }

    /// The events, in the file's order. A session adds the [derived](Event::is_derived) ones.
    #[inline]
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The events before the first derived one.
    #[doc(hidden)]
    pub fn recorded_events(&self) -> &[Event] {
        self.events.split(Event::is_derived).next().unwrap_or_default()
    }

    /// The indexes of each group's events. An event in no group is a group of one.
    pub fn groups(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        self.events.chunk_by(|a, b| a.leader == b.leader).map(move |members| {
            end += members.len();
            end - members.len()..end
        })
    }

    /// Whether the samples of some event have one of these fields.
    pub fn has_sample_field(&self, fields: SampleType) -> bool {
        self.events.iter().any(|event| event.attr.sample_type.has(fields))
    }

    /// Whether some event records context switches.
    #[doc(hidden)]
    pub fn has_switch_records(&self) -> bool {
        self.events.iter().any(|event| event.attr.flags.has(super::AttrFlags::CONTEXT_SWITCH))
    }

    /// The index of the event that has a counter with this ID.
    #[inline]
    pub fn event_with_id(&self, id: u64) -> Option<usize> {
        self.events_by_id.get(&id).map(|&index| index as usize)
    }

    /// The index of the event that made a record.
    #[inline(always)]
    pub fn event_of(&self, record: &Record<'_>) -> Option<usize> {
        let first = self.events.first().filter(|_| record.kind.is_kernel())?;
        if self.events.len() - self.derived == 1 {
            return Some(0);
        }
        // A recorder puts the ID at the same place for all events, and 0 in records that it makes.
        match first.layout.id(record) {
            None | Some(0) => Some(0),
            Some(id) if record.kind == RecordKind::SAMPLE => self.event_with_id(id),
            Some(id) => self.event_with_id(id).or(Some(0)),
        }
    }

    /// The features that the recording has, in the order of their arrival.
    pub fn features(&self) -> impl Iterator<Item = Feature> {
        self.features.iter().map(|(feature, _)| *feature)
    }

    /// The bytes of a feature section. One that perfcore never uses reads as empty if it is large.
    pub fn feature(&self, wanted: Feature) -> Option<&[u8]> {
        self.features.iter().find(|(feature, _)| *feature == wanted).map(|(_, bytes)| &bytes[..])
    }

    /// Whether the recording has a section whose bytes were too many to keep.
    pub fn has_dropped(&self, feature: Feature) -> bool {
        feature.is_skipped() && self.feature(feature).is_some_and(<[u8]>::is_empty)
    }

    /// Whether a section of `size` bytes is worth its memory.
    pub(crate) fn keeps(&self, feature: Feature, size: u64) -> bool {
        !feature.is_skipped() || size <= (self.heap().limit() / 256).min(1 << 20) as u64
    }

    /// A reader of a feature section, which is empty if the recording has none.
    #[doc(hidden)]
    pub fn feature_bytes(&self, feature: Feature) -> Bytes<'_> {
        Bytes::new(self.feature(feature).unwrap_or_default(), self.endian)
    }

    /// The text of a feature that is one string, such as [`Feature::HOSTNAME`].
    pub fn text(&self, feature: Feature) -> Option<&[u8]> {
        self.feature_bytes(feature).counted_string()
    }

    /// The architecture of the kernel.
    pub fn arch(&self) -> Arch {
        self.text(Feature::ARCH)
            .map_or(Arch::Unknown, |name| Arch::from_uname_in(name, self.endian()))
    }

    /// The version of the kernel, as `uname -r` prints it.
    pub fn os_release(&self) -> Option<&[u8]> {
        self.text(Feature::OSRELEASE)
    }

    /// The recorder's own arguments.
    pub fn command_line(&self) -> impl Iterator<Item = &[u8]> {
        let mut bytes = self.feature_bytes(Feature::CMDLINE);
        (0..bytes.u32().unwrap_or(0)).map_while(move |_| bytes.counted_string())
    }

    /// The processors that the machine has room for, and those that were online.
    pub fn cpu_counts(&self) -> Option<(u32, u32)> {
        let mut counts = self.feature_bytes(Feature::NRCPUS);
        counts.u32().zip(counts.u32())
    }

    /// The bytes of the machine's memory.
    pub fn total_memory(&self) -> Option<u64> {
        self.feature_bytes(Feature::TOTAL_MEM).u64().map(|kib| kib.saturating_mul(1024))
    }

    /// The times of the first and the last sample.
    pub fn sample_times(&self) -> Option<(u64, u64)> {
        let mut times = self.feature_bytes(Feature::SAMPLE_TIME);
        times.u64().zip(times.u64())
    }

    /// The table of build IDs. Mappings may carry more.
    pub fn build_ids(&self) -> impl Iterator<Item = BuildIdEntry<'_>> {
        let table = self.feature_bytes(Feature::BUILD_ID).rest();
        Record::all(table, self.endian).filter_map(|record| BuildIdEntry::parse(&record))
    }

    /// Whether Android's simpleperf made the recording. Its oldest versions do not tell.
    pub fn is_from_simpleperf(&self) -> bool {
        let own = Feature::SIMPLEPERF_FILE..=Feature::SIMPLEPERF_FILE2;
        self.features().any(|feature| own.contains(&feature))
    }

    /// Adds an event with no IDs and a generic name, and returns its index.
    #[doc(hidden)]
    pub fn add_event(&mut self, attr: Attr) -> Result<usize> {
        let heap = self.events.heap();
        let index = self.events.len();
        if index == MAX_EVENTS {
            return Err(Error::OverLimit("the number of events"));
        }
        let layout = SampleLayout::new(&attr)?;
        let ids = Vec::new(heap);
        let mut name = Vec::new(heap);
        write!(name, "{}", GenericName(&attr)).map_err(|_| Error::OutOfMemory)?;
        self.events.push(Event {
            attr,
            layout,
            ids,
            name,
            has_stored_name: false,
            is_derived: false,
            is_absent: false,
            leader: index,
        })?;
        Ok(index)
    }

    /// Says that a counter belongs to the event at `index`.
    #[doc(hidden)]
    pub fn add_id(&mut self, index: usize, id: u64) -> Result<()> {
        let Some(event) = self.events.get_mut(index) else { return Ok(()) };
        event.ids.reserve(1)?;
        self.events_by_id.insert(id, index as u32)?;
        event.ids.push(id)
    }

    /// Names the event at `index`.
    #[doc(hidden)]
    pub fn set_name(&mut self, index: usize, name: &[u8]) -> Result<()> {
        if let Some(event) = self.events.get_mut(index).filter(|_| !name.is_empty()) {
            event.name = Vec::from_slice(event.name.heap(), name)?;
            event.has_stored_name = true;
        }
        Ok(())
    }

    /// Puts the event at `index` in the group of an earlier one.
    #[doc(hidden)]
    pub fn set_leader(&mut self, index: usize, leader: usize) {
        if let Some(event) = self.events.get_mut(index).filter(|_| leader <= index) {
            event.leader = leader;
        }
    }

    /// Adds a feature section, or replaces the one with that number.
    #[doc(hidden)]
    pub fn set_feature(&mut self, feature: Feature, bytes: Vec<u8>) -> Result<()> {
        *self.feature_mut(feature)? = bytes;
        Ok(())
    }

    fn feature_mut(&mut self, wanted: Feature) -> Result<&mut Vec<u8>> {
        let at = self.features().position(|feature| feature == wanted);
        if at.is_none() {
            self.features.push((wanted, Vec::new(self.events.heap())))?;
        }
        let at = at.unwrap_or(self.features.len() - 1);
        Ok(&mut self.features[at].1)
    }
}
