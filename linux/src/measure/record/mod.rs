//! Writes the records of a [`Sampler`] as perf.data.
//!
//! The caller's thread only empties the rings. A second one does all that can be slow: reading
//! binaries, unwinding, compressing and writing.

mod backlog;
mod destination;
mod features;
mod hits;
mod identity;
mod keep;
mod scribe;
mod unwinding;
mod writer;

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use perfcore_core::collections::Vec;
use perfcore_core::format::{AttrFlags, Metadata, SampleType};
use perfcore_core::unwind::Tally;
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};

use super::existing::KernelMappings;
use super::{Error, Notes, Result, Sampler, Scope, System};
use crate::locate::Cache;
use backlog::Backlog;
pub use destination::Destination;
pub use features::{describe_machine, describe_topology};
pub use keep::Kept;
use scribe::Scribe;
pub use writer::{EventUpdate, Writer};

/// The longest wait between calls of [`Recorder::pump`]. A record is on disk within two of them.
pub const ROUND_INTERVAL: Duration = Duration::from_millis(200);

/// How long the end of a pipe is waited for before the command is ended.
const PIPE_PATIENCE: Duration = Duration::from_secs(1);

/// Whose build IDs go into the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BuildIds {
    /// Every module in any callchain.
    #[default]
    Callchains,
    /// The modules of the sampled addresses.
    Sampled,
    /// None.
    None,
}

/// The settings of a [`Recorder`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Whether records are compressed with zstd.
    pub compress: bool,
    /// Whether copies of stacks are unwound, and stored as callchains.
    pub unwind: bool,
    /// Whose build IDs go into the table.
    pub build_ids: BuildIds,
    /// Whether the records of mappings get a build ID where the kernel gave none.
    pub build_ids_in_mappings: bool,
    /// Where the binaries with those IDs are kept.
    pub cache: Option<Cache>,
}

/// What a finished recording holds.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The size of the file.
    pub bytes: u64,
    /// The samples in it.
    pub samples: u64,
    /// The records that found a ring full, or that were dropped.
    pub lost: u64,
    /// The records that were dropped because writing had fallen behind.
    pub dropped: u64,
    /// How often the kernel paused an event for taking too many samples.
    pub throttled: u64,
    /// How the stacks that were unwound ended.
    pub stacks: Tally,
    /// The samples whose callers were given up because unwinding had fallen behind.
    pub not_unwound: u64,
    /// What was added to the cache.
    pub kept: Kept,
    /// The other ways in which the recording is less than was asked for.
    pub notes: std::vec::Vec<String>,
}

/// A recording in progress. Its descriptor becomes readable when [`Recorder::pump`] is urgent.
#[derive(Debug)]
pub struct Recorder {
    heap: Heap,
    sampler: Sampler,
    backlog: Backlog,
    /// Each round, with its share of the backlog.
    to_scribe: Sender<(usize, Vec<u8>)>,
    /// The share of each round that was taken, and a buffer to fill again.
    from_scribe: Receiver<(usize, Vec<u8>)>,
    /// Its result, and the samples that it wrote.
    scribe: JoinHandle<(Result<Summary>, u64)>,
    is_pipe: bool,
}

/// A recorder that is sampling, but has not touched its file. Start the command at this stage: if
/// that fails, an older recording is still in its place.
#[derive(Debug)]
pub struct Prepared {
    heap: Heap,
    sampler: Sampler,
    options: Options,
    stored: Metadata,
    kernel: KernelMappings,
}

impl Prepared {
    /// Gathers what the file says about the machine, and enables the sampler.
    pub fn new(
        heap: &Heap,
        system: &System,
        sampler: Sampler,
        mut options: Options,
        notes: &mut Notes,
    ) -> Result<Self> {
        options.unwind &=
            sampler.events().any(|event| event.attr.sample_type.has(SampleType::STACK_USER));
        let mut stored = if options.unwind {
            sampler.metadata_with(heap, unwinding::as_stored)
        } else {
            sampler.metadata(heap)
        }?;
        describe_machine(system, &mut stored)?;
        features::describe_tracepoints(
            sampler.events().filter_map(|event| event.tracepoint.as_ref()).collect(),
            &mut stored,
        )?;
        let samples_kernel =
            sampler.events().any(|event| !event.attr.flags.has(AttrFlags::EXCLUDE_KERNEL));
        let kernel = KernelMappings::find();
        // It is described in any case, since an event of user space can skid into it.
        if let Some(warning) = kernel.warning().filter(|_| samples_kernel) {
            notes.add(warning);
        }
        sampler.set_enabled(true)?;
        Ok(Prepared { heap: heap.clone(), sampler, options, stored, kernel })
    }

    /// Starts the file, with the threads and mappings that `scope` already has.
    pub fn start(self, scope: Scope, destination: Destination) -> Result<Recorder> {
        let Prepared { heap, sampler, options, stored, kernel } = self;
        let writer = Writer::new(&heap, destination, options.compress)?;
        let backlog = Backlog::new(&heap, &sampler, options.unwind)?;
        let is_pipe = writer.is_pipe();
        let mut scribe =
            Scribe::new(&heap, [sampler.metadata(&heap)?, stored], writer, kernel, &options)?;
        let ((to_scribe, rounds), (emptied, from_scribe)) = (mpsc::channel(), mpsc::channel());
        let work = move || {
            let written = scribe.start(&scope).and_then(|()| {
                for (share, round) in &rounds {
                    _ = emptied.send((share, scribe.take_round(round)?));
                }
                scribe.finish()
            });
            (written, scribe.samples_written())
        };
        let scribe = thread::Builder::new()
            .spawn(work)
            .map_err(|error| Error::cannot("start a thread", error))?;
        Ok(Recorder { heap, sampler, backlog, to_scribe, from_scribe, scribe, is_pipe })
    }
}

impl Recorder {
    /// Empties the rings, and never waits. False if the recording cannot go on;
    /// [`Recorder::finish`] says why.
    pub fn pump(&mut self) -> Result<bool> {
        self.send_round(false)?;
        Ok(!self.scribe.is_finished())
    }

    fn send_round(&mut self, is_last: bool) -> Result<()> {
        let (backlog, mut spare) = (&mut self.backlog, None);
        for (share, emptied) in self.from_scribe.try_iter() {
            backlog.waiting -= share;
            spare = Some(emptied);
        }
        // A large buffer that waits with little in it would take memory that is not counted.
        let mut round = spare.filter(|_| backlog.waiting == 0).unwrap_or(Vec::new(&self.heap));
        round.clear();
        let before = backlog.waiting;
        let (mut out, mut taken) = (Encoder::new(&mut round, Endian::NATIVE), Ok(()));
        self.sampler
            .drain(&mut |record| taken = taken.and_then(|()| backlog.take(record, &mut out)));
        taken?;
        if is_last {
            backlog.take_kernels_total(self.sampler.lost());
        }
        backlog.tell_losses(self.sampler.latest(), is_last, &mut out)?;
        // An empty round lets the last records out, but any number of them would pile up.
        if before == 0 || !round.is_empty() {
            backlog.waiting += size_of_val(&round);
            // If the other thread has ended, its result says why.
            _ = self.to_scribe.send((backlog.waiting - before, round));
        }
        Ok(())
    }

    /// Stops sampling, and completes the file.
    ///
    /// `end_command` is called once the command's files are no longer needed. Where a pipe's reader
    /// is slow it is called sooner than that, with `true`.
    pub fn finish(mut self, end_command: &mut dyn FnMut(bool)) -> Result<Summary> {
        let stopped = self.sampler.set_enabled(false).and_then(|()| self.send_round(true));
        let notes = self.sampler.late_notes().to_vec();
        drop((self.to_scribe, self.sampler));
        let deadline = Instant::now() + PIPE_PATIENCE;
        // The channel closes when the other thread ends.
        let is_late = loop {
            let left = deadline.saturating_duration_since(Instant::now());
            match self.from_scribe.recv_timeout(if self.is_pipe { left } else { Duration::MAX }) {
                Ok(_) => {}
                Err(error) => break error == mpsc::RecvTimeoutError::Timeout,
            }
        };
        drop(self.from_scribe);
        end_command(is_late);
        let (summary, written) =
            self.scribe.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let Backlog { samples, dropped, not_unwound, .. } = self.backlog;
        match (summary, samples + dropped - written) {
            (Err(Error::Refused(cause)), unwritten @ 1..) => {
                Err(Error::Refused(format!("{cause} (up to {unwritten} samples were not written)")))
            }
            (summary, _) => summary
                .and_then(|it| stopped.map(|()| Summary { dropped, not_unwound, notes, ..it })),
        }
    }
}

impl AsFd for Recorder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.sampler.as_fd()
    }
}
