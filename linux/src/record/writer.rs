//! Turns rounds of records into a recording: orders them, follows the mappings and writes.

use std::time::{Duration, Instant};

use perfcore_core::collections::Vec;
use perfcore_core::format::{
    CpuMode, Lost, Metadata, Record, RecordKind, Sample, SampleId, Switch,
};
use perfcore_core::read::{Entry, Rounds, TimeQueue};
use perfcore_core::wait::Waker;
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Fault, Faults};

use super::channel::End;
use super::identity::identify_mappings;
use super::output::{Output, SwitchCause};
use super::sleepers::add_sleepers;
use super::state::{RecorderState, StoredSample};
use super::unwinding::Unwinding;
use super::waits::RecordedWaits;
use super::{RecordSummary, Round, Step};
use crate::live::Synthesizer;
use crate::measure::Result;

/// The room that is kept for each thread's open wait, with its names, where files have a limit.
const WAIT_RESERVE: u64 = 1024;
/// After a switch, an event makes the next no sooner than so many nanoseconds later, and than so
/// many times as long as the last one took.
const TRIGGER_PAUSE: (u64, u64) = (100_000_000, 4);

/// Takes records from the rings, orders them, unwinds their stacks and writes the file. It has its
/// own thread, so slow writes do not stall the rings.
pub(super) struct RecordWriter {
    /// The events as the kernel's records have them.
    live: Metadata,
    state: RecorderState,
    pub output: Box<dyn Output>,
    build_ids_in_mappings: bool,
    waits: Option<RecordedWaits>,
    /// The events that switch the output, if there can be more than one file.
    triggers: Option<std::vec::Vec<usize>>,
    is_triggered: bool,
    /// The time before which a trigger has to wait.
    next_trigger: u64,
    /// The time up to which all records have been taken.
    time: u64,
    /// A sample as it is stored, where that differs from the kernel's.
    rewritten: Vec<u8>,
    summary: RecordSummary,
}

impl RecordWriter {
    pub fn new(
        (live, state): (Metadata, RecorderState),
        output: Box<dyn Output>,
        (waits, triggers): (Option<RecordedWaits>, Option<std::vec::Vec<usize>>),
        build_ids_in_mappings: bool,
    ) -> Self {
        RecordWriter {
            rewritten: Vec::new(live.heap()),
            live,
            state,
            output,
            build_ids_in_mappings,
            waits,
            triggers,
            is_triggered: false,
            next_trigger: 0,
            time: 0,
            summary: RecordSummary::default(),
        }
    }

    /// Writes the whole recording, from the rounds that come until their channel closes. Each buffer
    /// goes back through `emptied`.
    pub fn run(
        &mut self,
        mut synthesizer: Synthesizer,
        filled: End<Round>,
        emptied: &End<Round>,
    ) -> Result<RecordSummary> {
        let heap = self.live.heap().clone();
        self.output.start(&mut self.state)?;
        synthesizer.seed(&mut |bytes| self.take_synthesized(bytes))?;
        // The last two rounds. Each is all released by the end of the next.
        let mut buffers = [Vec::new(&heap), Vec::new(&heap)];
        // Holds only where each record is in `buffers`, which saves copying its stack.
        let mut queue = TimeQueue::new(&heap, Endian::NATIVE);
        let mut rounds = Rounds::default();
        let coming = std::iter::from_fn(|| filled.receive(Duration::MAX));
        for (round, newest) in coming.zip([0, 1].into_iter().cycle()) {
            let Round { share, records: mut round, step } = round;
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
            let settled = rounds.end_round();
            if let Some((step, time)) = step {
                self.release(&mut queue, &buffers, time)?;
                self.time = self.time.max(time);
                self.take_step(step)?;
            }
            self.release(&mut queue, &buffers, settled)?;
            self.end_round()?;
            emptied.send(Round { share, records: buffers[newest ^ 1].take(), step: None });
            if self.output.written().is_at_limit {
                break;
            }
        }
        self.release(&mut queue, &buffers, u64::MAX)?;
        self.finish()
    }

    fn take_step(&mut self, step: Step) -> Result<()> {
        match (step, &mut self.waits) {
            (Step::Switch, _) if self.triggers.is_some() => self.switch(SwitchCause::Request),
            (Step::Start, Some(RecordedWaits { tracker, threads, .. })) => {
                let RecorderState { machine, names, stored, .. } = &mut self.state;
                let moment = (stored.arch(), stored.events()[0].attr().clock_id, self.time);
                Ok(add_sleepers(
                    tracker,
                    (machine, &mut names.locator),
                    threads.as_deref(),
                    moment,
                )?)
            }
            (Step::Stop, Some(waits)) => {
                waits.tracker.finish(Some(self.time))?;
                self.write_waits()
            }
            _ => Ok(()),
        }
    }

    /// A thread that still waits is in the file that ends, for as long as it has waited.
    fn switch(&mut self, cause: SwitchCause) -> Result<()> {
        let began = Instant::now();
        if let Some(waits) = &mut self.waits {
            waits.tracker.split(self.time)?;
            self.write_waits()?;
        }
        self.output.switch(&mut self.state, self.time, cause)?;
        let (least, times) = TRIGGER_PAUSE;
        self.next_trigger = self.time + least.max(times * began.elapsed().as_nanos() as u64);
        self.is_triggered &= cause != SwitchCause::Request;
        Ok(())
    }

    fn switch_if_due(&mut self, now: u64) -> Result<()> {
        let threads = self.waits.as_ref().map_or(0, |waits| waits.tracker.thread_count());
        let reserve = threads as u64 * WAIT_RESERVE;
        if self.is_triggered && now >= self.next_trigger {
            self.switch(SwitchCause::Request)
        } else if reserve != 0 && self.output.is_due(reserve) {
            self.switch(SwitchCause::Size(reserve))
        } else {
            Ok(())
        }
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
        outcome.and(drained.map_err(Into::into))
    }

    fn end_round(&mut self) -> Result<()> {
        // A trigger that had to wait may be the last record for a long time.
        self.switch_if_due(self.state.now(self.time))?;
        self.output.end_round(&mut self.state, self.time)
    }

    fn finish(&mut self) -> Result<RecordSummary> {
        let mut faults = Faults::default();
        self.waits.iter().for_each(|waits| waits.tracker.conclude(&mut faults));
        faults.iter().for_each(|fault| self.state.notes.add(Fault::to_string(fault)));
        self.output.finish(&mut self.state, self.time)?;
        Ok(RecordSummary {
            written: self.output.written(),
            stacks: self.state.unwinding.as_ref().map(Unwinding::tally).unwrap_or_default(),
            kept: std::mem::take(&mut self.state.kept),
            notes: self.state.notes.all().to_vec(),
            ..std::mem::take(&mut self.summary)
        })
    }

    fn identify(&mut self, records: &mut [u8]) -> Result<()> {
        let held = self.state.names.locator.held.get_or_insert_default();
        Ok(identify_mappings(held, &self.live, self.build_ids_in_mappings, records)?)
    }

    fn take_synthesized(&mut self, bytes: &[u8]) -> Result<()> {
        let mut bytes = Vec::from_slice(self.live.heap(), bytes)?;
        self.identify(&mut bytes)?;
        Record::all(&bytes, Endian::NATIVE).try_for_each(|record| match record.kind {
            // The file lists only the build IDs of what was sampled.
            RecordKind::BUILD_ID => Ok(self.state.machine.apply(&record).map(drop)?),
            _ => self.take(&record, 0),
        })
    }

    fn take(&mut self, record: &Record<'_>, event: usize) -> Result<()> {
        let layout = *self.live.events()[event].layout();
        if let Some(sample) = Sample::parse(record, &layout) {
            self.time = self.time.max(sample.origin.time.unwrap_or(0));
            self.is_triggered |= self.triggers.as_ref().is_some_and(|it| it.contains(&event));
            self.take_sample(record, event, sample)?;
        } else {
            self.summary.lost += Lost::parse(record).map_or(0, |lost| lost.count);
            self.summary.throttled += u64::from(record.kind == RecordKind::THROTTLE);
            let origin = SampleId::parse_trailer(record, &layout);
            let machine = &mut self.state.machine;
            machine.time = layout.time(record).unwrap_or(0);
            self.time = self.time.max(machine.time);
            machine.apply(record)?;
            let is_switch = Switch::parse(record).is_some();
            if !is_switch || self.waits.as_ref().is_none_or(|waits| waits.keeps_switches) {
                self.output.other(&mut self.state, record, &origin.unwrap_or_default())?;
            }
            if let Some(waits) = &mut self.waits {
                waits.follow_threads(record);
                waits.tracker.other(&self.state.machine, record, origin)?;
                self.write_waits()?;
            }
        }
        self.switch_if_due(self.time)
    }

    fn take_sample(&mut self, record: &Record<'_>, event: usize, sample: Sample<'_>) -> Result<()> {
        let (attr, mut mode) = (self.live.events()[event].attr(), record.cpu_mode());
        let RecorderState { machine, names, unwinding, stored, .. } = &mut self.state;
        // The tracepoints that serve the tracker have no stack to unwind.
        if let Some(waits) = self.waits.as_mut().filter(|waits| event > waits.event) {
            return Ok(waits.tracker.sample((&self.live, machine), event, (&sample, mode))?);
        }
        let thread = machine.find_thread(sample.origin.pid, sample.origin.tid)?;
        let mut sample = sample;
        if let Some(unwinding) = unwinding {
            sample.callchain =
                unwinding.callchain(&mut names.locator, machine, thread, attr, (&sample, mode))?;
        }
        let chains = [sample.callchain, Default::default()];
        let user = sample.user_callchain(mode);
        let mut misc = record.misc;
        // A MIPS kernel gives no address of its own for a switch or a tracepoint.
        if sample.ip == Some(0) && mode == CpuMode::Kernel && !user.is_empty() {
            (sample.ip, mode) = (user.get(0), CpuMode::User);
            misc = misc & !(CpuMode::Kernel as u16) | mode as u16;
        }
        self.summary.callchains.note(machine, thread, attr, chains, [user.get(0), user.get(1)]);
        if let Some(waits) = self.waits.as_mut().filter(|waits| event == waits.event) {
            return Ok(waits.tracker.sample((&self.live, machine), event, (&sample, mode))?);
        }
        let layout = *stored.events()[event].layout();
        self.rewritten.clear();
        if layout != *self.live.events()[event].layout() {
            Encoder::new(&mut self.rewritten, Endian::NATIVE).sample(misc, &sample, &layout)?;
        }
        let record = &Record::parse(&self.rewritten, Endian::NATIVE).unwrap_or(*record);
        let Some(fields) = &Sample::parse(record, &layout) else { return Ok(()) };
        self.output.sample(&mut self.state, thread, StoredSample { record, fields, event })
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
        let layout = self.state.layout(waits.event);
        let state = &mut self.state;
        let Some(fields) = &Sample::parse(record, &layout) else { return Ok(()) };
        let sample = StoredSample { record, fields, event: waits.event };
        if let Waker::Thread { pid, tid } = state.wait_in(sample).unwrap_or_default().waker {
            let mut origin = fields.origin;
            (origin.pid, origin.tid) = (pid, tid);
            let comm = waits.name_waker(&mut state.machine, &origin, &layout)?;
            for comm in Record::all(&comm, Endian::NATIVE) {
                state.machine.apply(&comm)?;
                self.output.other(state, &comm, &origin)?;
            }
        }
        let thread = state.machine.find_thread(fields.origin.pid, fields.origin.tid)?;
        self.output.sample(state, thread, sample)
    }
}
