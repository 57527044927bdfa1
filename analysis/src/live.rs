//! Follows the running system without end, in bounded memory.

use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{mem, thread};

use perfcore_core::collections::Vec;
use perfcore_core::format::Metadata;
use perfcore_core::read::{Entry, Reader, Sink};
use perfcore_core::resolve::{Namer, Observer};
use perfcore_core::{Fault, FaultKind, Faults, Heap, Query, Session};
use perfcore_linux::file::cause;
use perfcore_linux::live::{self, LiveSource, RingReader, Synthesizer, pipe_header};
use perfcore_linux::locate::{self, DiskLocator};
use perfcore_linux::measure::{Clock, Error, Notes, Result, Sampler, Scope, System, wait_readable};

/// The most bytes that wait to be taken, where memory is ample and stacks are not copied.
const BACKLOG_LIMIT: usize = 32 << 20;
/// Nothing is forgotten of a process or a file, so the session restarts once it has grown by this.
const MOST_NEW_BYTES: usize = 8 << 20;
const MOST_NEW_MODULES: usize = 2000;

/// Joins a [`LiveSource`] to a [`Session`], which orders and resolves its records.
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
    session: Session<'static, DiskLocator>,
    /// How far the session may grow.
    most_bytes: usize,
    most_modules: usize,
    /// The throttling before the last restart.
    earlier_pauses: Option<Fault>,
}

/// The rings, and the rounds that have come from them since the last update.
struct Drained {
    rings: RingReader,
    rounds: Vec<u8>,
    outcome: Result<()>,
    is_stopped: bool,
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
        let LiveSource { mut rings, synthesizer } =
            LiveSource::start(&heap, sampler, scope, &mut notes)?;
        let most = if rings.sampler.copies_stacks() { usize::MAX } else { BACKLOG_LIMIT };
        rings.backlog.limit = rings.sampler.backlog_limit().min(most);
        rings.backlog.cuts_stacks = true;
        rings.backlog.sample_eighths = 6;
        let no_thread = |error| Error::Refused(format!("cannot start a thread: {}", cause(&error)));
        let wakeups = rings.sampler.as_fd().try_clone_to_owned().map_err(no_thread)?;
        let interval = rings.interval();
        let drained =
            Drained { rings, rounds: Vec::new(&heap), outcome: Ok(()), is_stopped: false };
        let drained = Arc::new(Mutex::new(drained));
        let theirs = Arc::downgrade(&drained);
        let work = move || {
            while drain(&theirs) {
                wait_readable(&[wakeups.as_fd()], interval);
            }
        };
        thread::Builder::new().spawn(work).map_err(no_thread)?;
        let mut new = LiveSession {
            session: Session::with_locator(&heap, None)?,
            files,
            most_bytes: 0,
            most_modules: 0,
            notes,
            lost: 0,
            lost_before: 0,
            drained,
            synthesizer,
            header,
            earlier_pauses: None,
        };
        new.restart().map(|()| new)
    }

    /// Gives `observer` the samples that have come since the last call. With `is_last` it ends the
    /// sampling, and later calls do nothing.
    pub fn update(&mut self, is_last: bool, observer: &mut dyn Observer) -> Result<()> {
        let rounds = {
            let Drained { rings, rounds, outcome, is_stopped } = &mut *lock(&self.drained);
            outcome.clone()?;
            if *is_stopped {
                return Ok(());
            } else if is_last {
                *is_stopped = true;
                rings.sampler.set_enabled(false)?;
                rings.drain(true, rounds, None)?;
            }
            rings.backlog.waiting = 0;
            self.lost = rings.backlog.lost();
            rings.sampler.late_notes().iter().for_each(|note| self.notes.add(note));
            rounds.take()
        };
        // However long it is until the restart, the session grows no further.
        if self.is_overgrown() {
            return Ok(());
        }
        self.synthesizer.follow_kernel(&mut |bytes| live::apply(&mut self.session, bytes))?;
        let feed = &mut |reader: &mut Reader, sink: &mut dyn Sink| {
            reader.feed(&rounds, sink)?;
            if is_last { reader.finish(sink) } else { Ok(()) }
        };
        Ok(self.session.observe(&Query::default().call_graphs(true), feed, observer)?)
    }

    /// Gives `observer` the records that still wait for their turn, which a restart would drop.
    pub fn release_records(&mut self, observer: &mut dyn Observer) -> Result<()> {
        let feed = &mut |reader: &mut Reader, sink: &mut dyn Sink| reader.finish(sink);
        Ok(self.session.observe(&Query::default().call_graphs(true), feed, observer)?)
    }

    /// Reads `/proc` again if records were lost, since some may have been of threads and mappings.
    pub fn recover_losses(&mut self) -> Result<()> {
        if mem::replace(&mut self.lost_before, self.lost) == self.lost
            || lock(&self.drained).is_stopped
        {
            return Ok(());
        }
        self.synthesizer.read_processes(&mut |bytes| live::apply(&mut self.session, bytes))
    }

    /// Whether it takes no more records until [`restart`](Self::restart) is called.
    pub fn is_overgrown(&self) -> bool {
        let machine = self.session.machine();
        machine.estimated_size() > self.most_bytes
            || machine.modules().ids().len() > self.most_modules
    }

    /// Forgets all threads and modules, and reads `/proc` anew. Earlier frames lose their meaning.
    pub fn restart(&mut self) -> Result<()> {
        self.earlier_pauses = self.pauses();
        // The locator keeps files open, so it is replaced too.
        let locator = DiskLocator::new(self.files.clone());
        self.session = Session::with_locator(&Heap::global(), Some(locator))?;
        live::follow_sampler(&mut self.session, Clock::default());
        self.session.reader.feed(&self.header, &mut |_: &Metadata, _: &Entry<'_>| Ok(()))?;
        self.synthesizer.seed(&mut |bytes| live::apply(&mut self.session, bytes))?;
        let machine = self.session.machine();
        self.most_bytes = machine.estimated_size() + MOST_NEW_BYTES;
        self.most_modules = machine.modules().ids().len() + MOST_NEW_MODULES;
        Ok(())
    }

    /// How often and how long the kernel has throttled the events, if it has.
    pub fn pauses(&self) -> Option<Fault> {
        let mut sum = Faults::default();
        let faults = self.session.faults().chain(&self.earlier_pauses);
        faults.filter(|it| matches!(it.kind, FaultKind::Throttled(_))).for_each(|it| sum.note(*it));
        sum.iter().next().copied()
    }

    /// The events, and the machine.
    pub fn metadata(&self) -> &Metadata {
        self.session.metadata()
    }

    /// The same, with what names frames.
    pub fn names(&mut self) -> (&Metadata, Namer<'_>) {
        self.session.metadata_and_namer()
    }
}
