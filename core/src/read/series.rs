//! Learns from the starts of several files what they have together, and in which order to read them.

use super::{Entry, Reader, Sink};
use crate::collections::{CompactSort, HashMap, Strings, Vec};
use crate::format::tracing_data::{FormatText, TracingData, TracingFiles};
use crate::format::{Attr, Feature, Metadata, Mmap, Part, RecordKind};
use crate::module::KERNEL_NAME;
use crate::{Endian, Error, Heap, Result};

/// Reads one file from its start.
pub type ReadFile<'a> = dyn FnMut(&mut Reader, &mut dyn Sink) -> Result<()> + 'a;

/// The sections that tell where and how a recording was made. Those of the first file stand for all.
const FACTS: [Feature; 9] = [
    Feature::HOSTNAME,
    Feature::OSRELEASE,
    Feature::VERSION,
    Feature::ARCH,
    Feature::NRCPUS,
    Feature::CPUDESC,
    Feature::CPUID,
    Feature::TOTAL_MEM,
    Feature::CMDLINE,
];

/// One file of a [`Series`].
#[derive(Debug)]
pub(super) struct Member {
    /// How many were added before it.
    pub added: usize,
    pub part: Part,
    /// How many samples of its run came before its first, if it says so.
    pub samples_before: Option<u64>,
    /// For each of its events, the index among those of all files.
    pub events: Vec<usize>,
    first_time: u64,
}

/// Several files that are read as one recording, one after the other.
#[derive(Debug)]
pub struct Series {
    pub(super) members: Vec<Member>,
    /// The events of all files, in the order in which they were met, and the facts of the first.
    all: Metadata,
    /// The index of each event, by its name and how many of that name come before it in a file.
    by_name: HashMap<(u64, u32), u64>,
    /// Numbers the names of events, and whatever tells files, runs and boots apart.
    keys: Strings,
    /// The system and the format of each tracepoint.
    formats: Vec<[Vec<u8>; 2]>,
    /// The times of the first and the last sample, unless a file does not state its own.
    times: Option<(u64, u64)>,
}

impl Series {
    /// The most files.
    pub const MOST_FILES: usize = u16::MAX as usize;

    /// A series with no file.
    pub fn new(heap: &Heap) -> Self {
        Series {
            members: Vec::new(heap),
            all: Metadata::new(heap, Endian::NATIVE),
            by_name: HashMap::new(heap),
            keys: Strings::new(heap),
            formats: Vec::new(heap),
            times: Some((u64::MAX, 0)),
        }
    }

    /// Adds a file, of which mostly just the start is read. Returns why it has no events, if so. It
    /// is added even then, and each reading of the series notes a fault for it.
    #[cold]
    pub fn add(&mut self, read: &mut ReadFile<'_>) -> Result<Option<Error>> {
        if self.members.len() == Self::MOST_FILES {
            return Err(Error::OverLimit("the number of files"));
        }
        let mut reader = Reader::new(self.all.heap()).in_file_order();
        reader.derive_events(true);
        let (mut first_time, mut anchor, mut has_names) = (None, 0, false);
        let outcome = read(&mut reader, &mut |metadata: &Metadata, entry: &Entry<'_>| {
            if let (RecordKind::SAMPLE, Some(event)) = (entry.record.kind, entry.event) {
                first_time = first_time.or(metadata.events()[event].layout().time(&entry.record));
                // perfcore's pipes tell their kernel last.
                return if metadata.awaits_pipe_end() { Ok(()) } else { Err(Error::Stopped) };
            }
            let kernel = Mmap::parse(&entry.record).filter(|it| it.path.starts_with(KERNEL_NAME));
            anchor = kernel.map_or(anchor, |kernel| kernel.file_offset);
            has_names |= Feature::piece_in(&entry.record).is_some();
            Ok(())
        });
        let own = reader.metadata();
        let stated = own.sample_times().filter(|&(first, _)| first != 0);
        if first_time.is_some() {
            let both = self.times.zip(stated);
            self.times = both.map(|(all, own)| (all.0.min(own.0), all.1.max(own.1)));
        }
        let mut words = own.feature_bytes(Feature::PART);
        let run = words.u64().zip(words.u64());
        let member = Member {
            added: self.members.len(),
            part: self.identify(own, run.map(|(run, _)| run), (anchor, has_names))?,
            samples_before: run.map(|(_, before)| before),
            events: self.add_events(own)?,
            first_time: stated.map(|(first, _)| first).or(first_time).unwrap_or(0),
        };
        self.members.push(member)?;
        Ok(outcome.err().filter(|_| own.events().is_empty()))
    }

    /// The number for some byte strings, which is never 0.
    #[cold]
    fn number(&mut self, parts: &[&[u8]]) -> Result<u32> {
        let mut key = Vec::new(self.all.heap());
        for part in parts {
            key.extend_from_slice(&part.len().to_ne_bytes())?;
            key.extend_from_slice(part)?;
        }
        Ok(self.keys.intern(&key)?.index() as u32)
    }

    /// `anchor` is the address of the file's kernel, and `has_names` whether its records had any.
    #[cold]
    fn identify(
        &mut self,
        own: &Metadata,
        run: Option<u64>,
        (anchor, has_names): (u64, bool),
    ) -> Result<Part> {
        let [host, release, arch, version] =
            [Feature::HOSTNAME, Feature::OSRELEASE, Feature::ARCH, Feature::VERSION]
                .map(|feature| own.text(feature).unwrap_or_default());
        // The oldest simpleperf shows only by its lack of a version.
        let names_by_path = own.is_from_simpleperf() || version.is_empty() && run.is_none();
        let has_names = has_names || own.features().any(Feature::is_own);
        let is_from_perf =
            version.first().is_some_and(u8::is_ascii_digit) && !host.is_empty() && !has_names;
        let kernel = own.build_ids().find(|entry| entry.path.starts_with(KERNEL_NAME));
        let kernel = kernel.as_ref().map_or(&[][..], |entry| entry.build_id.as_bytes());
        let boot = self.number(&[host, release, arch, kernel, &anchor.to_ne_bytes()])?;
        let alone = self.number(&[b"file", &self.members.len().to_ne_bytes()])?;
        let counter = own.events().first().and_then(|event| event.ids().first());
        let run = match (run, counter) {
            (Some(run), _) => self.number(&[b"run", &run.to_ne_bytes()])?,
            // No two counters of a boot have one ID.
            (None, Some(id)) if is_from_perf => {
                self.number(&[&boot.to_ne_bytes(), &id.to_ne_bytes()])?
            }
            _ => alone,
        };
        Ok(Part {
            file: 0,
            own: alone,
            run,
            boot,
            continues: false,
            is_from_perf,
            has_kernel_id: !kernel.is_empty(),
            names_by_path,
        })
    }

    #[cold]
    fn add_events(&mut self, own: &Metadata) -> Result<Vec<usize>> {
        let (heap, known) = (&self.all.heap().clone(), self.all.events().len());
        if known == 0 {
            self.all = Metadata::new(heap, own.endian());
            for (fact, section) in FACTS.iter().filter_map(|&it| Some((it, own.feature(it)?))) {
                self.all.set_feature(fact, Vec::from_slice(heap, section)?)?;
            }
        }
        let (mut places, mut namesakes) = (Vec::new(heap), HashMap::new(heap));
        let mut new_tracepoints = HashMap::new(heap);
        for event in own.events() {
            let name = u64::from(self.number(&[event.name()])?);
            let earlier = namesakes.get_or_insert(name, 0u32)?;
            let next = self.all.events().len() as u64;
            let place = *self.by_name.get_or_insert((name, *earlier), next)? as usize;
            *earlier += 1;
            self.all.join_event(place, event)?;
            places.push(place)?;
            if place >= known && event.attr().kind == Attr::KIND_TRACEPOINT {
                new_tracepoints.insert(event.attr().config, 0u32)?;
            }
        }
        // A group is a run of events, so one whose members were not all new cannot be kept.
        for members in own.groups().map(|members| &places[members]) {
            if members.iter().all(|&place| place >= known) {
                members.iter().for_each(|&place| self.all.set_leader(place, members[0]));
            }
        }
        self.all.join_waits(own, &places);
        let data = own.feature(Feature::TRACING_DATA).and_then(TracingData::parse);
        for format in data.into_iter().flat_map(TracingData::formats) {
            if new_tracepoints.remove(&format.id).is_some() {
                let [system, text] =
                    [format.system, format.text].map(|it| Vec::from_slice(heap, it));
                self.formats.push([system?, text?])?;
            }
        }
        Ok(places)
    }

    /// Puts the files in the order of their first samples. Gives for each how many were added
    /// before it.
    #[cold]
    pub fn sort(&mut self) -> impl Iterator<Item = usize> {
        let members = &mut self.members[..];
        members.sort_compactly_by_key(|it| (it.part.run, it.samples_before, it.added));
        // A run that counts its samples is in that order, whatever their times are.
        for at in 1..members.len() {
            let Member { part, samples_before, first_time, .. } = members[at - 1];
            if samples_before.is_some() && part.run == members[at].part.run {
                members[at].first_time = members[at].first_time.max(first_time);
            }
        }
        members.sort_compactly_by_key(|it| (it.first_time, it.samples_before, it.added));
        members.iter_mut().zip(0..=u16::MAX).for_each(|(member, file)| member.part.file = file);
        members.iter().map(|member| member.added)
    }

    /// Gives `reader` the metadata of the whole series, in place of its own.
    pub fn describe(&self, reader: &mut Reader) -> Result<()> {
        self.summarize(reader).map(drop)
    }

    /// The same. Returns the index that each event has there, where the derived ones come last.
    /// One that the reader does not want has an index that is too large.
    #[cold]
    pub(super) fn summarize(&self, reader: &mut Reader) -> Result<Vec<usize>> {
        let (heap, events) = (&reader.heap, self.all.events());
        let mut joined = Metadata::new(heap, self.all.endian());
        let mut places = Vec::filled(heap, events.len(), usize::MAX)?;
        for is_derived in [false, true].into_iter().filter(|&it| !it || reader.derives_events) {
            for (index, event) in events.iter().enumerate() {
                if event.is_derived() == is_derived {
                    places[index] = joined.events().len();
                    joined.join_event(places[index], event)?;
                    joined.set_leader(places[index], places[event.leader()]);
                }
            }
        }
        if reader.derives_events {
            joined.join_waits(&self.all, &places);
        }
        joined.copy_features(&self.all)?;
        if let Some((first, last)) = self.times.filter(|(first, last)| first <= last) {
            joined.encode_feature(Feature::SAMPLE_TIME, &mut |_, out| out.words([first, last]))?;
        }
        // These only tell which fields there are. Samples are read by the formats of their own file.
        let formats = self.formats.iter().filter_map(|[system, it]| FormatText::parse(system, it));
        let formats = Vec::collect(heap, formats)?;
        if !formats.is_empty() {
            let files = TracingFiles::of_formats(8, &formats);
            joined.encode_feature(Feature::TRACING_DATA, &mut |_, out| files.encode(out))?;
        }
        reader.sequencer.metadata = joined;
        Ok(places)
    }
}
