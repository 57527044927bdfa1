//! Turns rounds of records into a recording: orders them, follows the mappings and writes.

use std::sync::mpsc::{Receiver, Sender};

use perfcore_core::collections::Vec;
use perfcore_core::format::event_name::GenericName;
use perfcore_core::format::{CpuMode, Feature, Lost, Metadata, Record, RecordKind};
use perfcore_core::format::{Sample, SampleId, Switch};
use perfcore_core::machine::Machine;
use perfcore_core::read::{Entry, Rounds, TimeQueue};
use perfcore_core::symbols::EMBEDDED_NAMES_FEATURE;
use perfcore_core::wait::{Wait, Waker};
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Fault, Faults, Heap, Text};

use super::identity::identify_mappings;
use super::sampled::SampledModules;
use super::sleepers::add_sleepers;
use super::unwinding::Unwinding;
use super::waits::RecordedWaits;
use super::{EventUpdate, PerfDataWriter, RecordOptions, RecordSummary, Round, Span};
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
    waits: Option<RecordedWaits>,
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
        waits: Option<RecordedWaits>,
        options: &RecordOptions,
    ) -> Result<Self> {
        let mut machine = Machine::new(heap)?;
        machine.read_memory = Some(crate::live::read_memory);
        Ok(RecordWriter {
            heap: heap.clone(),
            unwinding: options.unwind.then(|| Unwinding::new(heap, stored.arch())),
            names: StoredNames::new(&stored, file.is_pipe())?,
            waits,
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
        span: &Span,
        filled: Receiver<Round>,
        emptied: &Sender<Round>,
    ) -> Result<RecordSummary> {
        self.start()?;
        synthesizer.seed(&mut |bytes| self.take_synthesized(bytes))?;
        self.file.flush()?;
        if let Some(RecordedWaits { tracker, threads, .. }) = &mut self.waits {
            let moment = (self.stored.arch(), span.clock, span.start);
            add_sleepers(
                tracker,
                (&self.machine, &mut self.names.locator),
                threads.as_deref(),
                moment,
            )?;
        }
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
        self.finish_waits(span.end.get().copied())?;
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

    /// Writes the waits of the threads that never woke.
    fn finish_waits(&mut self, end: Option<u64>) -> Result<()> {
        let Some(waits) = &mut self.waits else { return Ok(()) };
        let mut faults = Faults::default();
        waits.tracker.finish(end)?;
        waits.tracker.conclude(&mut faults);
        self.summary.notes.extend(faults.iter().map(Fault::to_string));
        self.write_waits()?;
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
            let is_switch = Switch::parse(record).is_some();
            if !is_switch || self.waits.as_ref().is_none_or(|waits| waits.keeps_switches) {
                self.file.records().copy_record(record)?;
            }
            if let Some(waits) = &mut self.waits {
                waits.tracker.other(
                    &self.machine,
                    record,
                    SampleId::parse_trailer(record, &layout),
                )?;
                self.write_waits()?;
            }
        }
        if self.file.is_full() { self.end_round() } else { Ok(()) }
    }

    fn take_sample(&mut self, record: &Record<'_>, event: usize, sample: Sample<'_>) -> Result<()> {
        let (attr, mut mode) = (self.live.events()[event].attr(), record.cpu_mode());
        // The tracepoints that serve the tracker have no stack to unwind.
        if let Some(waits) = self.waits.as_mut().filter(|waits| event > waits.event) {
            return Ok(waits.tracker.sample(
                (&self.live, &self.machine),
                event,
                (&sample, mode),
            )?);
        }
        let thread = self.machine.find_thread(sample.origin.pid, sample.origin.tid)?;
        let mut sample = sample;
        if let Some(unwinding) = &mut self.unwinding {
            let locator = &mut self.names.locator;
            sample.callchain =
                unwinding.callchain(locator, &self.machine, thread, attr, (&sample, mode))?;
        }
        let chains = [sample.callchain, Default::default()];
        let user = sample.user_callchain(mode);
        let mut misc = record.misc;
        // A MIPS kernel gives no address of its own for a switch or a tracepoint.
        if sample.ip == Some(0) && mode == CpuMode::Kernel && !user.is_empty() {
            (sample.ip, mode) = (user.get(0), CpuMode::User);
            misc = misc & !(CpuMode::Kernel as u16) | mode as u16;
        }
        self.summary.callchains.note(
            &self.machine,
            thread,
            attr,
            chains,
            [user.get(0), user.get(1)],
        );
        if let Some(waits) = self.waits.as_mut().filter(|waits| event == waits.event) {
            return Ok(waits.tracker.sample(
                (&self.live, &self.machine),
                event,
                (&sample, mode),
            )?);
        }
        self.sampled.note(&self.machine, &mut self.names, thread, mode, &sample)?;
        if self.file.is_pipe() {
            self.sampled.announce_new(self.machine.modules(), &mut self.file.records())?;
        }
        let (out, layout) = (&mut self.file.records(), self.stored.events()[event].layout());
        match layout == self.live.events()[event].layout() {
            true => out.copy_record(record),
            false => out.sample(misc, &sample, layout),
        }?;
        let time = sample.origin.time;
        self.count_sample(time);
        Ok(())
    }

    fn count_sample(&mut self, time: Option<u64>) {
        self.summary.samples += 1;
        self.sample_times.get_or_insert([time.unwrap_or(0); 2])[1] = time.unwrap_or(0);
    }

    /// Writes the waits that have ended.
    fn write_waits(&mut self) -> Result<()> {
        let Some(mut waits) = self.waits.take_if(|waits| !waits.tracker.made.is_empty()) else {
            return Ok(());
        };
        let mut made = waits.tracker.made.take();
        Record::all(&made, Endian::NATIVE)
            .try_for_each(|record| self.write_wait(&mut waits, &record))?;
        made.clear();
        waits.tracker.made = made;
        self.waits = Some(waits);
        Ok(())
    }

    fn write_wait(&mut self, waits: &mut RecordedWaits, record: &Record<'_>) -> Result<()> {
        let layout = *self.stored.events()[waits.event].layout();
        let Some(sample) = Sample::parse(record, &layout) else { return Ok(()) };
        let thread = self.machine.find_thread(sample.origin.pid, sample.origin.tid)?;
        self.sampled.note(&self.machine, &mut self.names, thread, record.cpu_mode(), &sample)?;
        match Wait::parse(sample.raw, Endian::NATIVE).unwrap_or_default().waker {
            Waker::Thread { pid, tid } => {
                let mut origin = sample.origin;
                (origin.pid, origin.tid) = (pid, tid);
                let comm = waits.name_waker(&mut self.machine, &origin, &layout)?;
                Record::all(&comm, Endian::NATIVE).try_for_each(|comm| {
                    self.machine.apply(&comm).and_then(|_| self.file.records().copy_record(&comm))
                })?;
            }
            Waker::Interrupt { callchain, .. } => {
                let mut handler = sample;
                (handler.ip, handler.callchain) = (None, callchain);
                self.sampled.note(
                    &self.machine,
                    &mut self.names,
                    thread,
                    CpuMode::Kernel,
                    &handler,
                )?;
            }
            _ => {}
        }
        if self.file.is_pipe() {
            self.sampled.announce_new(self.machine.modules(), &mut self.file.records())?;
        }
        self.count_sample(sample.origin.time);
        Ok(self.file.records().copy_record(record)?)
    }

    /// What is written is in order, so a round may end anywhere.
    fn end_round(&mut self) -> Result<()> {
        self.names.write_new(self.machine.modules(), &mut self.file.records())?;
        self.file.end_round()?;
        self.samples_written = self.summary.samples;
        Ok(())
    }
}
