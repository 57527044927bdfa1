//! A sampler that feeds a session on the caller's own thread.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use perfcore_core::collections::{CompactSort, Vec};
use perfcore_core::symbols::Locator;
use perfcore_core::{Heap, Session};

use super::{LiveSource, Pipe, read_process};
use crate::measure::{Notes, Result, Sampler, Scope, processes_of};

/// After reading `/proc` anew, it waits so many times as long as that took before it does so again.
const PAUSE_FACTOR: u32 = 20;

/// Sends a [`LiveSource`] on record by record, so that it takes little of a session's memory.
#[derive(Debug)]
pub struct SessionSampler {
    heap: Heap,
    source: LiveSource,
    /// The records that had been lost when `/proc` was last read, and the end of the pause after it.
    recovered: (u64, Instant),
    has_ended: bool,
}

impl SessionSampler {
    /// Starts sampling. Call [`seed`](Self::seed) next.
    pub fn start(
        heap: &Heap,
        mut sampler: Sampler,
        scope: Scope,
        notes: &mut Notes,
    ) -> Result<Self> {
        sampler.merge_rings();
        sampler.wake_at_end();
        let mut source = LiveSource::start(heap, sampler, scope, notes)?;
        source.rings.backlog.cuts_stacks = true;
        let recovered = (0, Instant::now());
        Ok(SessionSampler { heap: heap.clone(), source, recovered, has_ended: false })
    }

    /// Sends the threads and mappings that were there before.
    pub fn seed(&mut self, pipe: &mut Pipe<'_>) -> Result<()> {
        self.source.synthesizer.seed(pipe)
    }

    /// Sends enough for a reader to pass on all that was sampled before the call. A reader holds
    /// each round back until the end of the next, so that is two rounds.
    pub fn drain(&mut self, pipe: &mut Pipe<'_>) -> Result<()> {
        self.send_round(false, pipe)?;
        self.source.rings.sampler.let_writers_finish();
        self.send_round(false, pipe)
    }

    /// Sends all that is left, once the sampler has been disabled.
    pub fn drain_last(&mut self, pipe: &mut Pipe<'_>) -> Result<()> {
        self.send_round(true, pipe)
    }

    fn send_round(&mut self, is_last: bool, pipe: &mut Pipe<'_>) -> Result<()> {
        self.source.synthesizer.follow_kernel(pipe)?;
        self.source.rings.drain(is_last, &mut Vec::new(&self.heap), Some(pipe))
    }

    /// Reads `/proc` again if records were lost. One may have told of an exec or a mapping, and
    /// without it a process would have the wrong names for as long as it lives.
    pub fn recover_losses(&mut self, session: &mut Session<'_, impl Locator>) -> Result<()> {
        let (lost, began) = (self.source.rings.backlog.lost(), Instant::now());
        if lost == self.recovered.0 || began < self.recovered.1 {
            return Ok(());
        }
        // A target's children are sampled too.
        let mut pids = processes_of(self.sampler().scope());
        pids.extend(session.machine().pids());
        pids.sort_compactly();
        pids.dedup();
        // One that has ended has no mappings left to read, but may have samples that need them.
        pids.retain(|pid| std::fs::read_link(format!("/proc/{pid}/exe")).is_ok());
        pids.into_iter().try_for_each(|pid| read_process(session, pid))?;
        let pause = (began.elapsed() * PAUSE_FACTOR).min(Duration::from_secs(60));
        self.recovered = (lost, Instant::now() + pause);
        Ok(())
    }

    /// The events and their rings.
    pub fn sampler(&self) -> &Sampler {
        &self.source.rings.sampler
    }

    /// The samples that have been taken from the rings.
    pub fn samples(&self) -> u64 {
        self.source.rings.backlog.samples
    }

    /// The records that have found a ring full. It reads each descriptor.
    pub fn lost(&self) -> u64 {
        self.source.rings.backlog.lost().max(self.sampler().lost())
    }

    /// Whether the target has ended. That stays so, whoever gets its ID or its name.
    pub fn has_ended(&mut self) -> bool {
        self.has_ended = self.has_ended || self.sampler().has_ended();
        self.has_ended
    }
}

impl AsFd for SessionSampler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.sampler().as_fd()
    }
}
