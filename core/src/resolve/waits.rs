//! The way of samples through a resolver in a recording that has waits.
//!
//! ```text
//!   switches, wake-ups -> WaitTracker --+-> offcpu-time --+
//!   recorded waits ---------------------+                 +-> wall-time
//!   cpu-clock or cycles ----------------------------------+
//! ```

use super::pass::{Parsed, Pass};
use super::{Namer, ResolvedSample, Resolver, StackEntry};
use crate::collections::Vec;
use crate::format::{AttrFlags, Comm, Context, CpuMode, Metadata, OnCpu, Record, Sample, SampleId};
use crate::format::{RecordKind, SampleType, WaitEvents, Words};
use crate::module::Level;
use crate::read::Entry;
use crate::wait::{State, Wait, WaitTracker, Waker, is_summed_at_end, unpack_bpf_sample};
use crate::write::Encoder;
use crate::{AddressRole, Endian, Fault, FaultKind, Result};

/// The stack as a callchain, in which a marker comes before each address that follows no call.
fn to_callchain(stack: &[StackEntry], words: &mut Vec<[u8; 8]>) -> Result<()> {
    words.clear();
    for entry in stack {
        let marker = match entry.level {
            Level::User => Context::USER,
            Level::Kernel => Context::KERNEL,
            Level::GuestUser => Context::GUEST_USER,
            Level::GuestKernel => Context::GUEST_KERNEL,
            Level::Hypervisor => Context::HYPERVISOR,
        };
        let marker = (entry.role == AddressRole::ProgramCounter).then_some(marker);
        words.extend(marker.into_iter().chain([entry.address.0]).map(u64::to_ne_bytes))?;
    }
    Ok(())
}

/// Whether the recording has every wait as a sample, and a clock that leaves out the kernel.
fn misses_kernel_time(metadata: &Metadata) -> bool {
    let Some(&WaitEvents { off_cpu, switches: None, wall_time: Some((_, OnCpu::Clock(clock))) }) =
        metadata.waits()
    else {
        return false;
    };
    let events = metadata.events();
    !events[off_cpu].is_bpf_output() && events[clock].attr().flags.has(AttrFlags::EXCLUDE_KERNEL)
}

impl Pass<'_> {
    /// Makes the tracker, if waits have to be put together from switches.
    pub(super) fn start_waits(&mut self, metadata: &Metadata) {
        if let Some(&WaitEvents { off_cpu, switches: Some(events), wall_time }) = metadata.waits()
            && self.resolver.waits.is_none()
        {
            let layout = *metadata.events()[off_cpu].layout();
            let mut tracker = WaitTracker::new(metadata, events, (layout, None));
            tracker.samples_running = matches!(wall_time, Some((_, OnCpu::Switches)));
            self.resolver.waits = Some(tracker);
        }
    }

    /// Shows the tracker a record that is no sample.
    pub(super) fn track_other(
        &mut self,
        metadata: &Metadata,
        entry: &Entry<'_>,
        origin: Option<SampleId>,
    ) -> Result<()> {
        self.start_waits(metadata);
        if let Some(origin) = origin.filter(|_| misses_kernel_time(metadata)) {
            let (record, kernel_time) = (&entry.record, &mut self.resolver.kernel_time);
            match record.kind {
                RecordKind::LOST => kernel_time.lose_records(),
                RecordKind::COMM if Comm::parse(record).is_some_and(|comm| comm.is_exec) => {
                    self.deliver_kernel_time(metadata, entry, origin, 0)?
                }
                RecordKind::EXIT => {
                    self.deliver_kernel_time(metadata, entry, origin, 0)?;
                    self.resolver.kernel_time.forget(origin.tid);
                }
                _ => {}
            }
        }
        let Resolver { waits: Some(tracker), machine, .. } = self.resolver else { return Ok(()) };
        tracker.other(machine, &entry.record, origin)?;
        self.deliver_made(metadata, entry)
    }

    /// Ends the waits of the threads that never woke.
    pub(super) fn finish_waits(&mut self, metadata: &Metadata) -> Result<()> {
        let Some(tracker) = &mut self.resolver.waits else { return Ok(()) };
        tracker.finish(None)?;
        tracker.conclude(&mut self.resolver.faults);
        let nothing =
            Record { kind: RecordKind::SAMPLE, misc: 0, body: &[], endian: Endian::NATIVE };
        self.deliver_made(metadata, &Entry::new(nothing, None))?;
        self.resolver.waits = None;
        Ok(())
    }

    /// Takes the place of [`Pass::deliver`].
    #[inline(never)]
    pub(super) fn deliver_among_waits(
        &mut self,
        (metadata, events): (&Metadata, &WaitEvents),
        parsed: Parsed<'_>,
        user_part: Words<'_>,
    ) -> Result<()> {
        let Parsed { entry, event, sample, thread } = parsed;
        let recorded = &metadata.events()[event];
        let is_clock = matches!(events.wall_time, Some((_, OnCpu::Clock(it))) if it == event);
        if (recorded.has_waits() || is_clock) && misses_kernel_time(metadata) {
            self.deliver_kernel_time(metadata, entry, sample.origin, sample.period)?;
        }
        if recorded.has_waits() {
            return self.deliver_wait(metadata, entry, event, *sample);
        }
        self.start_waits(metadata);
        let Resolver { machine, symbolizer, selection, stacks, waits, .. } = self.resolver;
        let is_selected = selection.includes(&sample.origin);
        // A wait may begin before the times that are selected.
        let is_switch = waits.as_ref().is_some_and(|tracker| tracker.wants_stack(event));
        let max_frames = if is_selected || is_switch { selection.max_frames } else { 0 };
        let namer = &mut Namer { machine, symbolizer, locator: self.locator };
        stacks.build(namer, recorded.attr(), parsed, user_part, max_frames)?;
        let mut running = None;
        if let Some(tracker) = waits {
            let mut whole = *sample;
            let words = &mut Vec::new(metadata.heap());
            if is_switch {
                to_callchain(stacks.last_built(), words)?;
                whole.callchain = Words::new(words.as_flattened(), Endian::NATIVE);
            }
            tracker.sample((metadata, machine), event, (&whole, entry.record.cpu_mode()))?;
            running = recorded.is_cycles().then(|| tracker.take_running_time(&sample.origin));
        }
        let period = match events.wall_time {
            _ if is_clock => sample.period,
            Some((_, OnCpu::Cycles)) if recorded.is_cycles() => {
                let has_frequency = recorded.attr().flags.has(AttrFlags::FREQ);
                let interval = 1_000_000_000u64.checked_div(recorded.attr().period_or_frequency);
                running.or(interval.filter(|_| has_frequency)).unwrap_or(0)
            }
            _ => 0,
        };
        self.deliver_built(metadata, parsed, is_selected)?;
        // The idle thread's time is nobody's.
        if let Some((event, _)) =
            events.wall_time.filter(|_| is_selected && period != 0 && sample.origin.tid != 0)
        {
            let Resolver { machine, symbolizer, stacks, .. } = self.resolver;
            let top = StackEntry::sampled(sample, entry.record.cpu_mode().into());
            let namer = &mut Namer { machine, symbolizer, locator: self.locator };
            let (top, stack) = stacks.shown(namer, thread, top)?;
            let resolved = ResolvedSample {
                event,
                period,
                thread,
                top,
                stack,
                fields: sample,
                entry,
                wait: None,
            };
            self.observer.sample(metadata, namer, &resolved)?;
        }
        self.deliver_made(metadata, entry)
    }

    /// Adds to `wall-time` what a thread has spent in the kernel, before something that has lasted
    /// for `length` at the time of `origin`.
    fn deliver_kernel_time(
        &mut self,
        metadata: &Metadata,
        cause: &Entry<'_>,
        mut origin: SampleId,
        length: u64,
    ) -> Result<()> {
        let time = origin.time.filter(|&time| time != 0 && origin.tid.cast_signed() > 0);
        let Some((time, events)) = time.zip(metadata.waits()) else { return Ok(()) };
        let period = self.resolver.kernel_time.account(origin.tid, time, length)?;
        let mut raw = Vec::new(metadata.heap());
        if period != 0 {
            Wait::RUNNING.encode(&mut Encoder::new(&mut raw, Endian::NATIVE))?;
            origin.time = Some(time.saturating_sub(length));
            let misc = CpuMode::User as u16;
            let record =
                Record { kind: RecordKind::SAMPLE, misc, body: &[], endian: Endian::NATIVE };
            let entry = &Entry { record, event: Some(events.off_cpu), ..*cause };
            let sample = Sample { origin, ip: Some(0), period, raw: &raw, ..Sample::default() };
            self.deliver_wait(metadata, entry, events.off_cpu, sample)?;
        }
        Ok(())
    }

    /// Delivers the samples that the tracker has made. `cause` is the record that completed them.
    fn deliver_made(&mut self, metadata: &Metadata, cause: &Entry<'_>) -> Result<()> {
        let (Some(tracker), Some(events)) = (&mut self.resolver.waits, metadata.waits()) else {
            return Ok(());
        };
        let mut made = tracker.made.take();
        for record in Record::all(&made, Endian::NATIVE) {
            let entry = &Entry { record, event: Some(events.off_cpu), ..*cause };
            if let Some(sample) = Sample::parse(&record, metadata.events()[events.off_cpu].layout())
            {
                self.deliver_wait(metadata, entry, events.off_cpu, sample)?;
            }
        }
        made.clear();
        if let Some(tracker) = &mut self.resolver.waits {
            tracker.made = made;
        }
        Ok(())
    }

    /// Delivers a sample of `offcpu-time`, and the same as one of `wall-time`.
    fn deliver_wait(
        &mut self,
        metadata: &Metadata,
        entry: &Entry<'_>,
        event: usize,
        mut sample: Sample<'_>,
    ) -> Result<()> {
        let Resolver { machine, symbolizer, selection, stacks, faults, .. } = self.resolver;
        let recorded = &metadata.events()[event];
        let (mut entry, mut attr) = (*entry, *recorded.attr());
        let mut wait = Wait::parse(sample.raw, entry.record.endian).unwrap_or_default();
        if recorded.is_bpf_output() {
            if !sample.raw.is_empty() {
                if unpack_bpf_sample(&mut sample, entry.record.endian, machine).is_none() {
                    faults.note(Fault::of(&entry, FaultKind::ShortRecord));
                    return Ok(());
                }
                entry.record.misc = CpuMode::User as u16;
                attr.sample_type |= SampleType::CALLCHAIN;
            }
            // perf leaves out the threads that only wait for a CPU.
            wait = Wait { state: State::Sleeping, ..Wait::default() };
            if sample.origin.time.is_some_and(is_summed_at_end) {
                (sample.origin.time, sample.origin.cpu) = (None, None);
            }
        }
        let period = selection.overlap(&sample.origin, sample.period);
        wait.runnable = selection.overlap(&sample.origin, wait.runnable.min(sample.period));
        if period == 0 {
            return Ok(());
        }
        if sample.ip == Some(0)
            && wait.state != State::Running
            && attr.flags.has(AttrFlags::EXCLUDE_KERNEL)
        {
            faults.note(Fault::of(&entry, FaultKind::WaitsWithoutStacks));
        }
        let (entry, sample) = (&entry, &sample);
        if let Waker::Thread { pid, tid } = wait.waker {
            machine.find_thread(pid, tid)?;
        }
        let thread = machine.find_thread(sample.origin.pid, sample.origin.tid)?;
        let namer = &mut Namer { machine, symbolizer, locator: self.locator };
        let parsed = Parsed { entry, event, sample, thread };
        stacks.build(namer, &attr, parsed, Words::default(), selection.max_frames)?;
        let top = StackEntry::sampled(sample, entry.record.cpu_mode().into());
        let (top, stack) = stacks.shown(namer, thread, top)?;
        let wall_time = metadata.waits().and_then(|events| Some(events.wall_time?.0));
        for event in
            [(wait.state != State::Running).then_some(event), wall_time].into_iter().flatten()
        {
            let wait = Some(&wait);
            let resolved =
                ResolvedSample { event, period, thread, top, stack, fields: sample, entry, wait };
            self.observer.sample(metadata, namer, &resolved)?;
        }
        Ok(())
    }
}
