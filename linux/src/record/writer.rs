//! Turns rounds of records into a recording: orders them, follows the mappings and writes.

use std::sync::mpsc::{Receiver, Sender};

use perfcore_core::collections::Vec;
use perfcore_core::format::event_name::GenericName;
use perfcore_core::format::{Feature, Lost, Metadata, Record, RecordKind, Sample, SampleId};
use perfcore_core::machine::Machine;
use perfcore_core::read::{Entry, Rounds, TimeQueue};
use perfcore_core::symbols::EMBEDDED_NAMES_FEATURE;
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap, Text};

use super::identity::identify_mappings;
use super::sampled::SampledModules;
use super::unwinding::Unwinding;
use super::{EventUpdate, PerfDataWriter, RecordOptions, RecordSummary, Round};
use crate::live::Synthesizer;
use crate::locate::{Cache, StoredNames};
use crate::measure::Result;

/// Takes records from the rings, orders them, unwinds their stacks and writes the file. It has its
/// own thread, so slow writes do not stall the rings.
pub(super) struct RecordWriter {
    heap: Heap,
    /// The events as the kernel's records have them.
    live: Metadata,
    /// The events as the recording has them, and its features.
    stored: Metadata,
    file: PerfDataWriter,
    machine: Machine,
    build_ids_in_mappings: bool,
    names: StoredNames,
    sampled: SampledModules,
    unwinding: Option<Unwinding>,
    summary: RecordSummary,
    cache: Option<Cache>,
    /// The samples that have surely been written.
    pub samples_written: u64,
    lost_in_rings: u64,
    sample_times: Option<[u64; 2]>,
}

impl RecordWriter {
    pub fn new(
        heap: &Heap,
        [live, stored]: [Metadata; 2],
        file: PerfDataWriter,
        options: &RecordOptions,
    ) -> Result<Self> {
        let mut machine = Machine::new(heap)?;
        machine.read_memory = Some(crate::live::read_memory);
        Ok(RecordWriter {
            heap: heap.clone(),
            unwinding: options.unwind.then(|| Unwinding::new(heap, stored.arch())),
            names: StoredNames::new(&stored, file.is_pipe())?,
            live,
            stored,
            file,
            machine,
            build_ids_in_mappings: options.build_ids_in_mappings,
            sampled: SampledModules::new(options.build_ids),
            summary: RecordSummary::default(),
            samples_written: 0,
            lost_in_rings: 0,
            sample_times: None,
            cache: options.cache.clone(),
        })
    }

    /// Writes the whole recording, from the rounds that come until their channel closes. Each buffer
    /// goes back through `emptied`.
    pub fn run(
        &mut self,
        mut synthesizer: Synthesizer,
        filled: Receiver<Round>,
        emptied: &Sender<Round>,
    ) -> Result<RecordSummary> {
        self.start()?;
        synthesizer.seed(&mut |bytes| self.take_synthesized(bytes))?;
        self.file.flush()?;
        // The last two rounds. Each is all released by the end of the next.
        let mut buffers = [Vec::new(&self.heap), Vec::new(&self.heap)];
        // Holds only where each record is in `buffers`, which saves copying its stack.
        let mut queue = TimeQueue::new(&self.heap, Endian::NATIVE);
        let mut rounds = Rounds::default();
        for ((share, mut round), newest) in filled.iter().zip([0, 1].into_iter().cycle()) {
            // The sooner a file is opened, the likelier it is still there.
            self.identify(&mut round)?;
            let mut offset = 0;
            let records = Record::all(&round, Endian::NATIVE);
            for record in records.take_while(|it| it.kind != RecordKind::FINISHED_ROUND) {
                let event = self.live.event_of(&record).unwrap_or(0);
                let time = rounds.note(self.live.events()[event].layout().time(&record));
                let place = usize::to_ne_bytes(2 * offset + newest);
                offset += record.size();
                let mut stand_in = record;
                stand_in.body = &place;
                queue.push(time, &Entry::new(stand_in, Some(event)))?;
            }
            buffers[newest] = round;
            synthesizer.follow_kernel(&mut |bytes| self.take_synthesized(bytes))?;
            self.release(&mut queue, &buffers, rounds.end_round())?;
            _ = emptied.send((share, buffers[newest ^ 1].take()));
        }
        self.release(&mut queue, &buffers, u64::MAX)?;
        self.finish()
    }

    fn start(&mut self) -> Result<()> {
        self.file.start(&mut self.stored)?;
        // The section with the names of events is written last, so a recorder that is killed leaves none.
        for event in self.stored.events() {
            if let Some(&id) = event.ids().first()
                && event.name() != GenericName(event.attr()).to_string().as_bytes()
            {
                self.file.update_event(id, EventUpdate::Name, event.name())?;
            }
        }
        Ok(())
    }

    fn release(&mut self, queue: &mut TimeQueue, buffers: &[Vec<u8>], limit: u64) -> Result<()> {
        let mut outcome = Ok(());
        let drained = queue.drain(limit, 0, |_, entry| {
            let place = entry.record.body.first_chunk().copied().map(usize::from_ne_bytes);
            let record =
                place.and_then(|at| Record::parse(buffers[at % 2].get(at / 2..)?, Endian::NATIVE));
            let record = record.ok_or(perfcore_core::Error::Corrupt("the queue"))?;
            outcome = self.take(&record, entry.event.unwrap_or(0));
            outcome.as_ref().map_err(|_| perfcore_core::Error::Stopped).copied()
        });
        outcome.and(drained.map_err(Into::into))?;
        self.end_round()
    }

    fn finish(&mut self) -> Result<RecordSummary> {
        if self.lost_in_rings != 0 {
            // The heading of `perf report` counts only this kind. With no time, it restates the rest.
            let event = &self.stored.events()[0];
            let mut origin = SampleId::default();
            origin.id = event.ids().first().copied();
            let kind = (RecordKind::LOST_SAMPLES, 0);
            let body = &mut |out: &mut Encoder<'_>| out.u64(self.lost_in_rings);
            self.file.records().sideband(kind, event.layout(), &origin, body)?;
        }
        if let Some(times) = self.sample_times {
            self.stored.encode_feature(Feature::SAMPLE_TIME, &mut |_, out| out.words(times))?;
        }
        let modules = self.machine.modules();
        self.sampled.describe(modules, &mut self.stored)?;
        let names = self.names.finish(modules, &mut self.file.records())?;
        self.summary.notes.extend(self.names.left_out().map(|module| {
            let path = Text(modules.path(module));
            format!("the names of {path} did not fit in memory, so a report will need that file")
        }));
        if self.file.is_pipe() {
            self.file.records().pipe_feature(EMBEDDED_NAMES_FEATURE, &names)?;
        } else if !names.is_empty() {
            self.stored.set_feature(EMBEDDED_NAMES_FEATURE, names)?;
        }
        self.summary.stacks = self.unwinding.as_ref().map(Unwinding::tally).unwrap_or_default();
        self.summary.bytes = self.file.finish(&mut self.stored)?;
        if let Some(cache) = &self.cache {
            self.summary.kept =
                self.sampled.keep_binaries(cache, &mut self.names.locator, self.machine.modules());
        }
        Ok(std::mem::take(&mut self.summary))
    }

    fn identify(&mut self, records: &mut [u8]) -> Result<()> {
        let held = self.names.locator.held.get_or_insert_default();
        Ok(identify_mappings(held, &self.live, self.build_ids_in_mappings, records)?)
    }

    fn take_synthesized(&mut self, bytes: &[u8]) -> Result<()> {
        let mut bytes = Vec::from_slice(&self.heap, bytes)?;
        self.identify(&mut bytes)?;
        Record::all(&bytes, Endian::NATIVE).try_for_each(|record| match record.kind {
            // The file lists only the build IDs of what was sampled.
            RecordKind::BUILD_ID => Ok(self.machine.apply(&record).map(drop)?),
            _ => self.take(&record, 0),
        })
    }

    fn take(&mut self, record: &Record<'_>, event: usize) -> Result<()> {
        let layout = *self.live.events()[event].layout();
        if let Some(sample) = Sample::parse(record, &layout) {
            self.take_sample(record, event, sample)?;
        } else {
            let lost = Lost::parse(record).map_or(0, |lost| lost.count);
            self.summary.lost += lost;
            self.lost_in_rings += if record.kind == RecordKind::LOST { lost } else { 0 };
            self.summary.throttled += u64::from(record.kind == RecordKind::THROTTLE);
            self.machine.time = layout.time(record).unwrap_or(0);
            self.machine.apply(record)?;
            self.file.records().copy_record(record)?;
        }
        if self.file.is_full() { self.end_round() } else { Ok(()) }
    }

    fn take_sample(&mut self, record: &Record<'_>, event: usize, sample: Sample<'_>) -> Result<()> {
        let thread = self.machine.find_thread(sample.origin.pid, sample.origin.tid)?;
        self.summary.samples += 1;
        let time = sample.origin.time.unwrap_or(0);
        self.sample_times.get_or_insert([time; 2])[1] = time;
        let is_unwound = self.unwinding.is_some();
        let mut sample = sample;
        let (attr, mode) = (self.live.events()[event].attr(), record.cpu_mode());
        if let Some(unwinding) = &mut self.unwinding {
            let locator = &mut self.names.locator;
            sample.callchain =
                unwinding.callchain(locator, &self.machine, thread, attr, (&sample, mode))?;
        }
        let chains = [sample.callchain, Default::default()];
        let user = sample.user_callchain(mode);
        self.summary.callchains.note(
            &self.machine,
            thread,
            attr,
            chains,
            [user.get(0), user.get(1)],
        );
        self.sampled.note(&self.machine, &mut self.names, thread, mode, &sample)?;
        if self.file.is_pipe() {
            self.sampled.announce_new(self.machine.modules(), &mut self.file.records())?;
        }
        let out = &mut self.file.records();
        Ok(if is_unwound {
            out.sample(record.misc, &sample, self.stored.events()[event].layout())
        } else {
            out.copy_record(record)
        }?)
    }

    /// What is written is in order, so a round may end anywhere.
    fn end_round(&mut self) -> Result<()> {
        self.names.write_new(self.machine.modules(), &mut self.file.records())?;
        self.file.end_round()?;
        self.samples_written = self.summary.samples;
        Ok(())
    }
}
