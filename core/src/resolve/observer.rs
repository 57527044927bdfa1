//! What a resolver hands to those who observe it.

use core::fmt::Write;

use super::StackEntry;
use crate::escape::Text;
use crate::format::{Metadata, Sample, SampleId};
use crate::machine::{Machine, ThreadId};
use crate::module::{Frame, Level};
use crate::read::Entry;
use crate::symbols::{Locator, Lookup, Symbolizer};
use crate::wait::Wait;
use crate::{Error, Result};

/// One sample of one event, joined with its thread and its stack, but not yet with names. A sample that reads a group of counters gives one for each.
#[derive(Clone, Copy, Debug)]
pub struct ResolvedSample<'a> {
    /// The index of the event.
    pub event: usize,
    /// The events that the sample stands for.
    pub period: u64,
    /// The thread that was running.
    pub thread: ThreadId,
    /// The sampled instruction.
    pub top: StackEntry,
    /// The callchain, innermost first. It starts at or near `top`, and is empty if there is none.
    pub stack: &'a [StackEntry],
    /// All the fields.
    pub fields: &'a Sample<'a>,
    /// The record that they come from.
    pub entry: &'a Entry<'a>,
    /// Set if it stands for time off the CPU, or for time between switches.
    pub wait: Option<&'a Wait<'a>>,
}

impl ResolvedSample<'_> {
    /// The callers of the sampled instruction, innermost first. A precise event's address is a few
    /// instructions older than the callchain's first, and takes its place.
    #[inline]
    pub fn callers(&self) -> &[StackEntry] {
        callers_of(self.top, self.stack)
    }

    /// The sampled instruction, and then its callers.
    pub fn entries(&self) -> impl Iterator<Item = StackEntry> {
        core::iter::once(self.top).chain(self.callers().iter().copied())
    }
}

/// See [`ResolvedSample::callers`].
#[inline]
pub(super) fn callers_of(top: StackEntry, stack: &[StackEntry]) -> &[StackEntry] {
    match stack {
        [first, callers @ ..] if first.level == top.level => callers,
        callers => callers,
    }
}

/// All that a profile needs of a sample that has no stack.
#[derive(Clone, Copy, Debug)]
pub struct FlatSample {
    /// The index of the event.
    pub event: usize,
    /// The events that the sample stands for.
    pub period: u64,
    /// The thread that was running.
    pub thread: ThreadId,
    /// The sampled instruction.
    pub top: StackEntry,
}

impl From<&ResolvedSample<'_>> for FlatSample {
    #[inline]
    fn from(&ResolvedSample { event, period, thread, top, .. }: &ResolvedSample<'_>) -> Self {
        FlatSample { event, period, thread, top }
    }
}

/// What it takes to name a frame: the parts of a session that an observer or a view may use.
pub struct Namer<'a> {
    /// The threads and modules.
    pub machine: &'a Machine,
    /// The symbols read so far.
    pub symbolizer: &'a mut Symbolizer,
    /// Where more come from.
    pub locator: &'a mut dyn Locator,
}

impl Namer<'_> {
    /// The place in the code that an address of `thread` stands for now.
    #[inline]
    pub fn frame(&self, thread: ThreadId, entry: StackEntry) -> Frame {
        self.machine.frame(thread, entry.level, entry.address, entry.role)
    }

    /// Whether a user address is already known to lie in no mapping. Such addresses come in long runs,
    /// and this is quicker for them than [`frame`](Self::frame).
    #[inline(always)]
    pub fn is_surely_unmapped(&self, thread: ThreadId, entry: StackEntry) -> bool {
        let inside = entry.address.0.wrapping_sub(entry.role.call_adjustment());
        entry.level == Level::User && self.machine.is_in_recent_gap(thread, inside)
    }

    /// The symbol that a frame is in.
    pub fn lookup(&mut self, frame: Frame) -> Result<Lookup> {
        self.symbolizer.lookup(self.locator, self.machine.modules(), frame)
    }

    /// Serves as a tracepoint's [`KernelNamer`](crate::tracepoint::KernelNamer).
    pub fn write_kernel_symbol(
        &mut self,
        thread: ThreadId,
        address: u64,
        out: &mut dyn Write,
    ) -> Option<u64> {
        let found =
            self.lookup(self.frame(thread, StackEntry::exact(address, Level::Kernel))).ok()?;
        write!(out, "{}", Text(self.symbolizer.name(found.symbol?).ok()?)).ok()?;
        Some(found.offset)
    }
}

/// Takes what a session makes of a recording.
pub trait Observer {
    /// Takes one sample.
    fn sample(
        &mut self,
        metadata: &Metadata,
        namer: &mut Namer<'_>,
        resolved: &ResolvedSample<'_>,
    ) -> Result<()>;

    /// Takes each record before it has any effect, unless the observer takes flat samples.
    fn record(&mut self, _: &Metadata, _: &mut Namer<'_>, _: &Entry<'_>) -> Result<()> {
        Ok(())
    }

    /// Whether [`flat_sample`](Self::flat_sample) may be called in place of [`sample`](Self::sample).
    fn takes_flat_samples(&self) -> bool {
        false
    }

    /// Takes a sample whose sample was not parsed in full, which is three times as fast.
    fn flat_sample(&mut self, _namer: &mut Namer<'_>, _hit: &FlatSample) -> Result<()> {
        Err(Error::Unsupported("flat samples, in an observer that asked for them"))
    }

    /// Takes a selected record that is no sample, after the machine has. `origin` is its trailer.
    fn other(
        &mut self,
        _metadata: &Metadata,
        _namer: &mut Namer<'_>,
        _entry: &Entry<'_>,
        _origin: Option<(SampleId, ThreadId)>,
    ) -> Result<()> {
        Ok(())
    }
}
