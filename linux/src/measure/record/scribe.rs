//! Turns rounds of records into a recording: orders them, follows the mappings and writes.

use std::time::Instant;

use perfcore_core::collections::Vec;
use perfcore_core::format::event_name::GenericName;
use perfcore_core::format::{
    Feature, Lost, Metadata, Mmap, Record, RecordKind, Sample, SampleId, SampleLayout,
};
use perfcore_core::machine::Machine;
use perfcore_core::read::{Entry, TimeQueue};
use perfcore_core::symbols::EMBEDDED_NAMES_FEATURE;
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};

use super::hits::Hits;
use super::identity::MappedFiles;
use super::unwinding::Unwinding;
use super::{EventUpdate, Options, ROUND_INTERVAL, Summary, Writer};
use crate::locate::Cache;
use crate::measure::existing::{KernelMappings, describe_process, processes_of};
use crate::measure::{Result, Scope};

/// The side of a recorder that may fall behind.
pub(super) struct Scribe {
    /// Holds only where each record is in `rounds`, which saves copying its stack.
    queue: TimeQueue,
    /// The last two rounds. Each is all released by the end of the next.
    rounds: [Vec<u8>; 2],
    newest_round: usize,
    /// The latest time in the rounds so far. Once another round is in, nothing earlier can come.
    latest: u64,
    kernel: KernelMappings,
    kernel_checked: Option<Instant>,
    cache: Option<Cache>,
    ordered: Ordered,
}

/// Takes the records once they are in order.
struct Ordered {
    heap: Heap,
    /// The events as the kernel's records have them.
    live: Metadata,
    /// The events as the recording has them, and its features.
    stored: Metadata,
    writer: Writer,
    machine: Machine,
    /// Set if the records of mappings are to carry build IDs.
    mapped_files: Option<MappedFiles>,
    hits: Hits,
    unwinding: Option<Unwinding>,
    summary: Summary,
    samples_written: u64,
    lost_in_rings: u64,
    sample_times: Option<[u64; 2]>,
}

impl Scribe {
    pub fn new(
        heap: &Heap,
        [live, stored]: [Metadata; 2],
        writer: Writer,
        kernel: KernelMappings,
        options: &Options,
    ) -> Result<Self> {
        let ordered = Ordered {
            heap: heap.clone(),
            unwinding: options.unwind.then(|| Unwinding::new(heap, stored.arch())),
            live,
            stored,
            writer,
            machine: Machine::new(heap)?,
            mapped_files: options.build_ids_in_mappings.then(MappedFiles::default),
            hits: Hits::new(heap, options.build_ids),
            summary: Summary::default(),
            samples_written: 0,
            lost_in_rings: 0,
            sample_times: None,
        };
        Ok(Scribe {
            queue: TimeQueue::new(heap, Endian::NATIVE),
            rounds: [Vec::new(heap), Vec::new(heap)],
            newest_round: 0,
            latest: 0,
            kernel,
            kernel_checked: None,
            cache: options.cache.clone(),
            ordered,
        })
    }

    /// Writes the header, and the threads and mappings that were there at the start.
    pub fn start(&mut self, scope: &Scope) -> Result<()> {
        let Ordered { writer, stored, .. } = &mut self.ordered;
        writer.start(stored)?;
        // The section with the names is written last, so a recorder that is killed leaves none.
        for event in stored.events() {
            if let Some(&id) = event.ids().first()
                && event.name() != GenericName(event.attr()).to_string().as_bytes()
            {
                writer.update_event(id, EventUpdate::Name, event.name())?;
            }
        }
        self.check_kernel()?;
        for pid in processes_of(scope) {
            self.ordered.make_up(&mut |layout, out| describe_process(pid, layout, out))?;
        }
        self.ordered.writer.flush()
    }

    fn check_kernel(&mut self) -> Result<()> {
        let is_due =
            self.kernel_checked.is_none_or(|checked| checked.elapsed() >= ROUND_INTERVAL / 2);
        if !is_due {
            return Ok(());
        }
        self.kernel_checked = Some(Instant::now());
        self.ordered.make_up(&mut |layout, out| self.kernel.describe_new(layout, out))
    }

    /// Gives back the round before this one, which is no longer needed.
    pub fn take_round(&mut self, round: Vec<u8>) -> Result<Vec<u8>> {
        let (settled, mut offset) = (self.latest, 0);
        self.newest_round ^= 1;
        self.rounds[self.newest_round] = round;
        let Ordered { live, mapped_files, .. } = &mut self.ordered;
        for record in Record::all(&self.rounds[self.newest_round], Endian::NATIVE) {
            let event = live.event_of(&record).unwrap_or(0);
            let time = live.events()[event].layout().time(&record).unwrap_or(self.latest);
            self.latest = self.latest.max(time);
            let (place, mut stand_in) =
                (usize::to_ne_bytes(2 * offset + self.newest_round), record);
            stand_in.body = &place;
            self.queue.push(time, &Entry::new(stand_in, Some(event)))?;
            offset += record.size();
            // The sooner a file is read, the likelier it is still there.
            if let Some((files, mmap)) = mapped_files.as_mut().zip(Mmap::parse(&record)) {
                files.build_id(&mmap);
            }
        }
        self.check_kernel()?;
        self.release(settled)?;
        Ok(self.rounds[self.newest_round ^ 1].take())
    }

    fn release(&mut self, limit: u64) -> Result<()> {
        let mut outcome = Ok(());
        let drained = self.queue.drain(limit, 0, |_, entry| {
            let place = entry.record.body.first_chunk().copied().map(usize::from_ne_bytes);
            let record = place
                .and_then(|at| Record::parse(self.rounds[at % 2].get(at / 2..)?, Endian::NATIVE));
            let record = record.ok_or(perfcore_core::Error::Corrupt("the queue"))?;
            outcome = self.ordered.take(&record, entry.event.unwrap_or(0));
            outcome.as_ref().map_err(|_| perfcore_core::Error::Stopped).copied()
        });
        outcome.and(drained.map_err(Into::into))?;
        self.ordered.end_round()
    }

    /// The samples that have surely been written.
    pub fn samples_written(&self) -> u64 {
        self.ordered.samples_written
    }

    pub fn finish(&mut self) -> Result<Summary> {
        self.release(u64::MAX)?;
        let ordered = &mut self.ordered;
        if ordered.lost_in_rings != 0 {
            // The heading of `perf report` counts only this kind. With no time, it restates the rest.
            let (event, mut origin) = (&ordered.stored.events()[0], SampleId::default());
            origin.id = event.ids().first().copied();
            let kind = (RecordKind::LOST_SAMPLES, 0);
            let body = &mut |out: &mut Encoder<'_>| out.u64(ordered.lost_in_rings);
            ordered.writer.records().sideband(kind, event.layout(), &origin, body)?;
        }
        if let Some(times) = ordered.sample_times {
            ordered.stored.encode_feature(Feature::SAMPLE_TIME, &mut |_, out| out.words(times))?;
        }
        let modules = ordered.machine.modules();
        ordered.hits.describe(modules, &mut ordered.stored)?;
        let names = ordered.hits.local_names(&ordered.heap, modules)?;
        if ordered.writer.is_pipe() {
            ordered.writer.records().pipe_feature(EMBEDDED_NAMES_FEATURE, &names)?;
        } else if !names.is_empty() {
            ordered.stored.set_feature(EMBEDDED_NAMES_FEATURE, names)?;
        }
        ordered.summary.stacks =
            ordered.unwinding.as_ref().map(Unwinding::tally).unwrap_or_default();
        ordered.summary.bytes = ordered.writer.finish(&mut ordered.stored)?;
        if let Some(cache) = &self.cache {
            ordered.summary.kept = ordered.hits.keep_binaries(cache, ordered.machine.modules());
        }
        Ok(std::mem::take(&mut ordered.summary))
    }
}

impl Ordered {
    /// Takes the records that `encode` makes, as if the kernel had sent them.
    fn make_up(
        &mut self,
        encode: &mut dyn FnMut(&SampleLayout, &mut Encoder<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut bytes = Vec::new(&self.heap);
        encode(self.live.events()[0].layout(), &mut Encoder::new(&mut bytes, Endian::NATIVE))?;
        Record::all(&bytes, Endian::NATIVE).try_for_each(|record| self.take(&record, 0))
    }

    fn take(&mut self, record: &Record<'_>, event: usize) -> Result<()> {
        let layout = *self.live.events()[event].layout();
        if let Some(sample) = Sample::parse(record, &layout) {
            self.take_sample(record, event, sample)?;
        } else if let Some(mut mmap) = Mmap::parse(record)
            && let Some(build_id) =
                self.mapped_files.as_mut().and_then(|files| files.build_id(&mmap))
        {
            // The table goes by path, which several builds may share, as in two containers.
            mmap.build_id = Some(build_id);
            self.machine.map(&mmap)?;
            let origin = SampleId::parse_trailer(record, &layout).unwrap_or_default();
            self.writer.records().mmap(record.kind, &mmap, &layout, &origin)?;
        } else {
            let lost = Lost::parse(record).map_or(0, |lost| lost.count);
            self.summary.lost += lost;
            self.lost_in_rings += if record.kind == RecordKind::LOST { lost } else { 0 };
            self.summary.throttled += u64::from(record.kind == RecordKind::THROTTLE);
            self.machine.apply(record)?;
            self.writer.records().copy_record(record)?;
        }
        if self.writer.is_full() { self.end_round() } else { Ok(()) }
    }

    fn take_sample(&mut self, record: &Record<'_>, event: usize, sample: Sample<'_>) -> Result<()> {
        let thread = self.machine.find_thread(sample.origin.pid, sample.origin.tid)?;
        self.summary.samples += 1;
        let time = sample.origin.time.unwrap_or(0);
        self.sample_times.get_or_insert([time; 2])[1] = time;
        let (mut sample, is_unwound) = (sample, self.unwinding.is_some());
        if let Some(unwinding) = &mut self.unwinding {
            sample.callchain = unwinding.callchain(
                &self.machine,
                thread,
                self.live.events()[event].attr(),
                &sample,
            )?;
        }
        self.hits.note(&mut self.machine, thread, record.cpu_mode(), &sample)?;
        if self.writer.is_pipe() {
            self.hits.announce_new(self.machine.modules(), &mut self.writer.records())?;
        }
        let out = &mut self.writer.records();
        Ok(if is_unwound {
            out.sample(record.misc, &sample, self.stored.events()[event].layout())
        } else {
            out.copy_record(record)
        }?)
    }

    /// What is written is in order, so a round may end anywhere.
    fn end_round(&mut self) -> Result<()> {
        if self.writer.has_records() {
            self.writer.records().finished_round()?;
            self.writer.flush()?;
            self.samples_written = self.summary.samples;
            return Ok(());
        }
        self.writer.check_reader()
    }
}
