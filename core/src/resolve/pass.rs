//! The way of each record through a resolver.

use super::{FlatSample, Namer, Observer, ResolvedSample, Resolver, StackEntry, deferred};
use crate::collections::Vec;
use crate::format::{Attr, AttrFlags, DeferredCallchain, Metadata, Record, RecordKind};
use crate::format::{PlainSample, Sample, SampleId, Words};
use crate::machine::ThreadId;
use crate::module::{Level, Modules};
use crate::read::{Entry, Sink};
use crate::symbols::Locator;
use crate::{Error, Fault, FaultKind, Result};

/// See [`Resolver::sink`].
pub(super) struct Pass<'a> {
    pub(super) resolver: &'a mut Resolver,
    pub(super) locator: &'a mut dyn Locator,
    pub(super) observer: &'a mut dyn Observer,
    pub(super) gives_flat_samples: bool,
}

/// A sample and what was known of it when it came.
#[derive(Clone, Copy)]
pub(super) struct Parsed<'a> {
    pub(super) entry: &'a Entry<'a>,
    pub(super) event: usize,
    pub(super) sample: &'a Sample<'a>,
    pub(super) thread: ThreadId,
}

impl Sink for Pass<'_> {
    #[inline]
    fn record(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        if !self.gives_flat_samples {
            self.observer.record(metadata, &mut self.resolver.namer(self.locator), entry)?;
        }
        if entry.record.kind != RecordKind::SAMPLE {
            return self.other(metadata, entry);
        }
        let Some(event) = entry.event else { return Ok(()) };
        let layout = metadata.events()[event].layout();
        if self.gives_flat_samples
            && metadata.waits().is_none()
            && !self.resolver.stacks.rewrites()
            && !self.resolver.machine.modules().has_jit_dumps()
            && let Some(PlainSample { ip, pid, tid, period, .. }) =
                layout.parse_plain(&entry.record)
        {
            let thread = self.resolver.machine.find_thread(pid, tid)?;
            let top = StackEntry::exact(ip, entry.record.cpu_mode().into());
            let resolved = &FlatSample { event, period, thread, top };
            return self.observer.flat_sample(&mut self.resolver.namer(self.locator), resolved);
        }
        self.sample(metadata, entry, event)
    }

    fn describe(&mut self, metadata: &Metadata) -> Result<()> {
        if let Some(part) = metadata.part.filter(|_| metadata.file() != self.resolver.file) {
            let enter = self.resolver.enter_file.ok_or(Error::Unsupported("several files"))?;
            enter(self.resolver, part, metadata)?;
        }
        self.resolver.stacks.describe(metadata);
        // The build IDs of a file that is fed come last, and what was read before them may be wrong.
        let modules = self.resolver.machine.modules();
        let own_ids = |modules: &Modules| modules.ids().skip(modules.earlier());
        let mut is_doubted = Vec::filled(metadata.heap(), modules.ids().len(), false)?;
        own_ids(modules).for_each(|id| is_doubted[id.index()] = modules.build_id(id).is_none());
        self.resolver.machine.describe(metadata)?;
        let modules = self.resolver.machine.modules();
        own_ids(modules).for_each(|id| is_doubted[id.index()] &= modules.build_id(id).is_some());
        if is_doubted.contains(&true) {
            self.resolver.forget_modules(self.locator, &|id| is_doubted[id.index()]);
        }
        self.resolver.symbolizer.add_metadata(metadata)?;
        #[cfg(feature = "java")]
        self.resolver.look_for_java();
        self.resolver.machine.list_code(&self.resolver.symbolizer.take_listed_code())
    }

    fn finish(&mut self, metadata: &Metadata) -> Result<()> {
        while let Some(tid) = self.resolver.waiting.any_thread() {
            self.release_waiting(metadata, tid, None)?;
        }
        self.finish_waits(metadata)?;
        core::mem::take(&mut self.resolver.stacks.callchains).conclude(&mut self.resolver.faults);
        Ok(())
    }
}

impl Pass<'_> {
    #[inline(never)]
    fn sample(&mut self, metadata: &Metadata, entry: &Entry<'_>, event: usize) -> Result<()> {
        self.resolver.symbolizer.make_room();
        let sample = &mut Sample::default();
        if sample.fill(&entry.record, metadata.events()[event].layout()).is_none() {
            self.resolver.faults.note(Fault::of(entry, FaultKind::ShortRecord));
            return Ok(());
        }
        self.catch_up(sample.origin.time);
        let thread = self.resolver.machine.find_thread(sample.origin.pid, sample.origin.tid)?;
        self.follow_jit(Some(sample.origin))?;
        let parsed = Parsed { entry, event, sample, thread };
        match deferred::cookie(sample) {
            Some(cookie) => self.resolver.waiting.hold(cookie, parsed),
            None => self.deliver(metadata, parsed, Words::default()),
        }
    }

    #[inline(never)]
    fn other(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        let record = &entry.record;
        if record.kind == RecordKind::REPEATED_SAMPLE {
            return self.follow_counters(metadata, entry);
        }
        let origin = trailer(metadata, record, entry.event);
        self.catch_up(origin.and_then(|origin| origin.time));
        // A child inherits the code that its parent has at this moment.
        self.follow_jit(origin.filter(|_| record.kind == RecordKind::FORK))?;
        let resolver = &mut *self.resolver;
        resolver.symbolizer.make_room();
        resolver.machine.time = origin.and_then(|origin| origin.time).unwrap_or(0);
        let is_sound = if resolver.machine.is_sampled() {
            if record.kind == RecordKind::FINISHED_ROUND {
                resolver.symbolizer.start_round();
            }
            let flags = entry.event.map(|event| metadata.events()[event].attr().flags);
            let has_clock = flags.is_some_and(|flags| flags.has(AttrFlags::USE_CLOCKID));
            let time = Some(resolver.machine.time).filter(|&time| has_clock && time != 0);
            resolver.apply_live(self.locator, record, time)?
        } else {
            resolver.symbolizer.add_record(record)?;
            resolver.machine.apply(record)?
        };
        if !is_sound {
            resolver.faults.note(Fault::of(entry, FaultKind::ShortRecord));
        }
        if let (Some(chain), Some(origin)) = (DeferredCallchain::parse(record), origin) {
            self.release_waiting(metadata, origin.tid, Some(chain))?;
        }
        if metadata.waits().is_some() {
            self.track_other(metadata, entry, origin)?;
        }
        let resolver = &mut *self.resolver;
        if origin.is_some_and(|origin| !resolver.selection.includes(&origin)) {
            return Ok(());
        }
        let thread = origin.map(|origin| resolver.machine.find_thread(origin.pid, origin.tid));
        let origin = origin.zip(thread.transpose()?);
        self.observer.other(metadata, &mut resolver.namer(self.locator), entry, origin)
    }

    /// Takes only the values of the counters from a sample.
    #[cold]
    fn follow_counters(&mut self, metadata: &Metadata, entry: &Entry<'_>) -> Result<()> {
        let Some(event) = entry.event.map(|event| &metadata.events()[event]) else { return Ok(()) };
        let record = Record { kind: RecordKind::SAMPLE, ..entry.record };
        let Some(sample) = &Sample::parse(&record, event.layout()) else { return Ok(()) };
        for (counter, position) in sample.reading.iter().flat_map(|it| it.counters()).zip(0..) {
            let key = (counter.id.unwrap_or(position), counting_thread(event.attr(), sample));
            self.resolver.counter_values.insert(key, counter.value)?;
        }
        Ok(())
    }

    /// Brings what was read from the running system up to a record's time.
    #[inline]
    fn catch_up(&mut self, time: Option<u64>) {
        if let Some(time) = time.filter(|_| self.resolver.machine.is_rewound()) {
            self.resolver.machine.catch_up(time);
        }
    }

    /// Brings the generated code of a record's process up to the record's time.
    #[inline]
    fn follow_jit(&mut self, origin: Option<SampleId>) -> Result<()> {
        let Resolver { machine, symbolizer, .. } = self.resolver;
        match origin {
            Some(SampleId { pid, tid, time: Some(time), .. })
                if machine.modules().has_jit_dumps() =>
            {
                let thread = machine.find_thread(pid, tid)?;
                symbolizer.follow_jit(self.locator, machine, thread, time)
            }
            _ => Ok(()),
        }
    }

    /// Delivers a thread's samples that wait for the user part of their callchains.
    fn release_waiting(
        &mut self,
        metadata: &Metadata,
        tid: u32,
        arrived: Option<DeferredCallchain<'_>>,
    ) -> Result<()> {
        for held in self.resolver.waiting.take(tid) {
            let (entry, event, thread) = (&held.entry(metadata.endian()), held.event, held.thread);
            let arrived = arrived.filter(|arrived| arrived.cookie == held.cookie);
            if arrived.is_none() {
                self.resolver.faults.note(Fault::of(entry, FaultKind::MissingCallchain));
            }
            if let Some(sample) = &Sample::parse(&entry.record, metadata.events()[event].layout()) {
                let user_part = arrived.unwrap_or_default().callchain;
                self.deliver(metadata, Parsed { entry, event, sample, thread }, user_part)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn deliver(
        &mut self,
        metadata: &Metadata,
        parsed: Parsed<'_>,
        user_part: Words<'_>,
    ) -> Result<()> {
        if let Some(events) = metadata.waits() {
            return self.deliver_among_waits((metadata, events), parsed, user_part);
        }
        let Resolver { machine, symbolizer, selection, stacks, .. } = self.resolver;
        let namer = &mut Namer { machine, symbolizer, locator: self.locator };
        let is_selected = selection.includes(&parsed.sample.origin);
        let max_frames = if is_selected { selection.max_frames } else { 0 };
        stacks.build(
            namer,
            metadata.events()[parsed.event].attr(),
            parsed,
            user_part,
            max_frames,
        )?;
        self.deliver_built(metadata, parsed, is_selected)
    }

    /// Shows the observer a sample whose stack was the last to be built.
    #[inline(always)]
    pub(super) fn deliver_built(
        &mut self,
        metadata: &Metadata,
        parsed: Parsed<'_>,
        is_selected: bool,
    ) -> Result<()> {
        let Parsed { entry, event, sample, thread } = parsed;
        let Resolver { machine, symbolizer, stacks, counter_values, .. } = self.resolver;
        let namer = &mut Namer { machine, symbolizer, locator: self.locator };
        let attr = metadata.events()[event].attr();
        let top = StackEntry::sampled(sample, Level::from(entry.record.cpu_mode()));
        let (top, stack) =
            if is_selected { stacks.shown(namer, thread, top)? } else { (top, &[][..]) };
        let mut resolved = ResolvedSample {
            event,
            period: sample.period,
            thread,
            top,
            stack,
            fields: sample,
            entry,
            wait: None,
        };

        let Some(reading) = &sample.reading else {
            return if is_selected {
                self.observer.sample(metadata, namer, &resolved)
            } else {
                Ok(())
            };
        };
        // The period is the change in each counter, so unselected samples must be followed too.
        let counting_thread = counting_thread(attr, sample);
        for (counter, position) in reading.counters().zip(0..) {
            let key = (counter.id.unwrap_or(position), counting_thread);
            let before = counter_values.insert(key, counter.value)?.unwrap_or(0);
            let event = counter.id.and_then(|id| metadata.event_with_id(id));
            resolved.period = counter.value.saturating_sub(before);
            resolved.event =
                event.unwrap_or_else(|| metadata.event_after(parsed.event, position as usize));
            if is_selected && resolved.period != 0 && resolved.event < metadata.events().len() {
                self.observer.sample(metadata, namer, &resolved)?;
            }
        }
        Ok(())
    }
}

/// The thread that has counters of its own, or 0 where all share them.
#[inline]
fn counting_thread(attr: &Attr, sample: &Sample<'_>) -> u32 {
    if attr.flags.has(AttrFlags::INHERIT) { sample.origin.tid } else { 0 }
}

fn trailer(metadata: &Metadata, record: &Record<'_>, event: Option<usize>) -> Option<SampleId> {
    SampleId::parse_trailer(record, metadata.events()[event?].layout())
}
