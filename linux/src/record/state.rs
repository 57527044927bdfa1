//! What a recorder knows apart from its files.

use perfcore_core::format::{Attr, AttrFlags, CpuMode, Metadata, Record, Sample, SampleLayout};
use perfcore_core::machine::{Machine, ThreadId};
use perfcore_core::wait::{Wait, Waker};
use perfcore_core::{Endian, Heap, Text};

use super::RecordOptions;
use super::keep::CacheSummary;
use super::sampled::SampledModules;
use super::unwinding::Unwinding;
use crate::locate::{Cache, StoredNames};
use crate::measure::{Notes, Result};
use crate::sys;

/// A sample as the recording has it.
#[derive(Clone, Copy)]
pub(super) struct StoredSample<'a> {
    pub record: &'a Record<'a>,
    pub fields: &'a Sample<'a>,
    pub event: usize,
}

/// The recorded system as of the latest record, and the names of what was sampled in it. It outlasts
/// each file, so that no table is read twice.
pub(super) struct RecorderState {
    /// The events as the recording has them, and its features.
    pub stored: Metadata,
    /// The index of `offcpu-time`.
    pub wait_event: Option<usize>,
    pub compresses: bool,
    pub machine: Machine,
    pub names: StoredNames,
    pub sampled: SampledModules,
    pub unwinding: Option<Unwinding>,
    cache: Option<Cache>,
    pub kept: CacheSummary,
    pub notes: Notes,
}

impl RecorderState {
    pub fn new(
        stored: Metadata,
        wait_event: Option<usize>,
        is_pipe: bool,
        options: &RecordOptions,
    ) -> Result<Self> {
        let mut machine = Machine::new(stored.heap())?;
        machine.read_memory = Some(crate::live::read_memory);
        Ok(RecorderState {
            wait_event,
            compresses: options.compress,
            machine,
            names: StoredNames::new(&stored, is_pipe)?,
            sampled: SampledModules::new(options.build_ids),
            unwinding: options.unwind.then(|| Unwinding::new(stored.heap(), stored.arch())),
            cache: options.cache.clone(),
            kept: CacheSummary::default(),
            notes: Notes::default(),
            stored,
        })
    }

    pub fn heap(&self) -> &Heap {
        self.stored.heap()
    }

    /// The clock of the records. Before Linux 4.1 it is the kernel's own, which cannot be read.
    pub fn clock(&self) -> Option<libc::clockid_t> {
        clock_of(self.stored.events()[0].attr())
    }

    /// The time by that clock, or else `latest`.
    pub fn now(&self, latest: u64) -> u64 {
        self.clock().map_or(latest, sys::nanoseconds)
    }

    pub fn layout(&self, event: usize) -> SampleLayout {
        *self.stored.events()[event].layout()
    }

    /// What a sample says of its wait, if it is one.
    pub fn wait_in<'a>(&self, sample: StoredSample<'a>) -> Option<Wait<'a>> {
        self.wait_event.filter(|&event| event == sample.event)?;
        Wait::parse(sample.fields.raw, Endian::NATIVE)
    }

    /// Looks up the names that a sample needs.
    pub fn note(&mut self, thread: ThreadId, sample: StoredSample<'_>) -> Result<()> {
        let waker = self.wait_in(sample).unwrap_or_default().waker;
        let RecorderState { sampled, machine, names, .. } = self;
        sampled.note(machine, names, thread, sample.record.cpu_mode(), sample.fields)?;
        if let Waker::Interrupt { callchain, .. } = waker {
            let mut handler = *sample.fields;
            (handler.ip, handler.callchain) = (None, callchain);
            sampled.note(machine, names, thread, CpuMode::Kernel, &handler)?;
        }
        Ok(())
    }

    /// Adds a note if a module's names were left out.
    pub fn note_lack_of_names(&mut self) {
        if let Some(module) = self.names.writer.left_out {
            let path = Text(self.machine.modules().path(module));
            self.notes.add(format!(
                "the names of {path} did not fit in memory, so a report will need that file"
            ));
        }
    }

    /// Adds the binaries of the file that was just finished to the cache.
    pub fn keep_binaries(&mut self) {
        if let Some(cache) = &self.cache {
            let (locator, modules) = (&mut self.names.locator, self.machine.modules());
            self.sampled.keep_binaries((cache, &mut self.kept), locator, modules);
        }
    }
}

pub(super) fn clock_of(attr: &Attr) -> Option<libc::clockid_t> {
    attr.flags.has(AttrFlags::USE_CLOCKID).then_some(attr.clock_id)
}
