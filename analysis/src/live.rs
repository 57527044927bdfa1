//! Follows the running system without end, in bounded memory.

use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{mem, thread};

use perfcore_core::collections::Vec;
use perfcore_core::format::Metadata;
use perfcore_core::resolve::{Namer, Observer};
use perfcore_core::{Fault, FaultKind, Faults, Heap, Query, Session};
use perfcore_linux::file::cause;
use perfcore_linux::live::{LiveSource, ROUND_INTERVAL, RingReader, Synthesizer, pipe_header};
use perfcore_linux::locate::{self, DiskLocator};
use perfcore_linux::measure::{Error, Notes, Result, Sampler, Scope, System, wait_readable};

/// The most bytes that wait to be taken, where memory is ample.
const BACKLOG_LIMIT: usize = 32 << 20;
/// Nothing is forgotten of a process or a file, so a session is replaced once it has grown by this.
const MOST_NEW_BYTES: usize = 8 << 20;
const MOST_NEW_MODULES: usize = 2000;

/// Joins a [`LiveSource`] to the threads, mappings and symbols that its records describe.
///
/// The rings are emptied on a thread of their own, since reading symbols or drawing on a slow line
/// takes longer than they last.
pub struct LiveSession {
    /// The ways in which the sampling is less than was asked for.
    pub notes: Notes,
    /// The records that the kernel or the backlog had no room for.
    pub lost: u64,
    /// What `lost` was when `/proc` was last read.
    lost_before: u64,
    drained: Arc<Mutex<Drained>>,
    synthesizer: Synthesizer,
    header: Vec<u8>,
    files: locate::Options,
    session: BoundedSession,
    /// The throttling that earlier sessions saw.
    earlier_pauses: Option<Fault>,
}

/// The rings, and the rounds that have come from them since the last update.
struct Drained {
    rings: RingReader,
    rounds: Vec<u8>,
    outcome: Result<()>,
    is_stopped: bool,
}

/// A session, and how far it may grow.
struct BoundedSession {
    core: Session<'static, DiskLocator>,
    most_bytes: usize,
    most_modules: usize,
}

fn lock(drained: &Mutex<Drained>) -> MutexGuard<'_, Drained> {
    drained.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Drains one round. False once no more are wanted.
fn drain(drained: &Weak<Mutex<Drained>>) -> bool {
    let Some(drained) = drained.upgrade() else { return false };
    let Drained { rings, rounds, outcome, is_stopped: false } = &mut *lock(&drained) else {
        return false;
    };
    *outcome = rings.drain(false, rounds, None);
    outcome.is_ok()
}

impl LiveSession {
    /// Starts sampling, and reads from `/proc` what is there now.
    pub fn start(
        system: &System,
        sampler: Sampler,
        scope: Scope,
        files: locate::Options,
        mut notes: Notes,
    ) -> Result<Self> {
        let heap = Heap::global();
        let header = pipe_header(&heap, system, &sampler)?;
        let LiveSource { mut rings, mut synthesizer } =
            LiveSource::start(&heap, sampler, scope, &mut notes)?;
        rings.backlog.limit = rings.sampler.backlog_limit().min(BACKLOG_LIMIT);
        rings.backlog.sample_eighths = 6;
        let no_thread = |error| Error::Refused(format!("cannot start a thread: {}", cause(&error)));
        let wakeups = rings.sampler.as_fd().try_clone_to_owned().map_err(no_thread)?;
        let drained =
            Drained { rings, rounds: Vec::new(&heap), outcome: Ok(()), is_stopped: false };
        let drained = Arc::new(Mutex::new(drained));
        let theirs = Arc::downgrade(&drained);
        let work = move || {
            while drain(&theirs) {
                wait_readable(&[wakeups.as_fd()], ROUND_INTERVAL);
            }
        };
        thread::Builder::new().spawn(work).map_err(no_thread)?;
        Ok(LiveSession {
            session: BoundedSession::seeded(&header, &mut synthesizer, &files)?,
            notes,
            lost: 0,
            lost_before: 0,
            drained,
            synthesizer,
            header,
            files,
            earlier_pauses: None,
        })
    }

    /// Gives `observer` the samples that have come since the last call. With `is_last` it ends the
    /// sampling, and later calls do nothing.
    pub fn update(&mut self, is_last: bool, observer: &mut dyn Observer) -> Result<()> {
        let rounds = {
            let Drained { rings, rounds, outcome, is_stopped } = &mut *lock(&self.drained);
            outcome.clone()?;
            if mem::replace(is_stopped, is_last) {
                *is_stopped = true;
                return Ok(());
            }
            if is_last {
                rings.sampler.set_enabled(false)?;
                rings.drain(true, rounds, None)?;
            }
            rings.backlog.waiting = 0;
            self.lost = rings.backlog.lost();
            rings.sampler.late_notes().iter().for_each(|note| self.notes.add(note));
            rounds.take()
        };
        // However long it is until the session is replaced, it grows no further.
        if self.is_overgrown() {
            return Ok(());
        }
        let session = &mut self.session;
        self.synthesizer.follow_kernel(&mut |bytes| session.feed(bytes, observer))?;
        session.feed(&rounds, observer)?;
        if is_last {
            session.core.observe(
                &with_stacks(),
                &mut |reader, sink| reader.finish(sink),
                observer,
            )?;
        }
        Ok(())
    }

    /// Reads `/proc` again if records were lost, since some may have been of threads and mappings.
    pub fn recover_losses(&mut self) -> Result<()> {
        if mem::replace(&mut self.lost_before, self.lost) == self.lost
            || lock(&self.drained).is_stopped
        {
            return Ok(());
        }
        self.synthesizer.read_processes(&mut |bytes| self.session.feed(bytes, &mut NoSamples))
    }

    /// Whether it takes no more records until [`restart`](Self::restart) is called.
    pub fn is_overgrown(&self) -> bool {
        let BoundedSession { core, most_bytes, most_modules } = &self.session;
        core.machine().estimated_size() > *most_bytes
            || core.machine().modules().ids().len() > *most_modules
    }

    /// Forgets all threads and modules, and reads `/proc` anew. Earlier frames lose their meaning.
    pub fn restart(&mut self) -> Result<()> {
        self.earlier_pauses = self.pauses();
        self.session = BoundedSession::seeded(&self.header, &mut self.synthesizer, &self.files)?;
        Ok(())
    }

    /// How often and how long the kernel has throttled the events, if it has.
    pub fn pauses(&self) -> Option<Fault> {
        let mut sum = Faults::default();
        let faults = self.session.core.faults().chain(&self.earlier_pauses);
        faults.filter(|it| matches!(it.kind, FaultKind::Throttled(_))).for_each(|it| sum.note(*it));
        sum.iter().next().copied()
    }

    /// The events, and the machine.
    pub fn metadata(&self) -> &Metadata {
        self.session.core.metadata()
    }

    /// The same, with what names frames.
    pub fn names(&mut self) -> (&Metadata, Namer<'_>) {
        self.session.core.metadata_and_namer()
    }
}

/// The observer of synthesized records, among which there is no sample.
struct NoSamples;

impl Observer for NoSamples {
    fn sample(
        &mut self,
        _: &Metadata,
        _: &mut Namer<'_>,
        _: &perfcore_core::resolve::ResolvedSample<'_>,
    ) -> perfcore_core::Result<()> {
        Ok(())
    }
}

impl BoundedSession {
    fn seeded(header: &[u8], source: &mut Synthesizer, files: &locate::Options) -> Result<Self> {
        let mut new = BoundedSession {
            core: Session::with_locator(&Heap::global(), Some(DiskLocator::new(files.clone())))?,
            most_bytes: MOST_NEW_BYTES,
            most_modules: MOST_NEW_MODULES,
        };
        new.feed(header, &mut NoSamples)?;
        source.seed(&mut |bytes| new.feed(bytes, &mut NoSamples))?;
        new.most_bytes += new.core.machine().estimated_size();
        new.most_modules += new.core.machine().modules().ids().len();
        Ok(new)
    }

    fn feed(&mut self, bytes: &[u8], observer: &mut dyn Observer) -> Result<()> {
        Ok(self.core.observe(
            &with_stacks(),
            &mut |reader, sink| reader.feed(bytes, sink),
            observer,
        )?)
    }
}

fn with_stacks() -> Query {
    Query::default().call_graphs(true)
}
