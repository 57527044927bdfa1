//! Writes the records of a [`Sampler`] as perf.data.
//!
//! The caller's thread only empties the rings. A second one does all that can be slow: reading
//! binaries, unwinding, compressing and writing.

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
use std::time::Duration;

use perfcore_core::collections::Vec;
use perfcore_core::format::{AttrFlags, Metadata, Record, Sample, SampleType};
use perfcore_core::unwind::Tally;
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};

use super::existing::KernelMappings;
use super::{Error, Notes, Result, Sampler, Scope, System};
use crate::locate::Cache;
pub use destination::Destination;
pub use features::{describe_machine, describe_topology};
use scribe::Scribe;
pub use writer::{EventUpdate, Writer};

/// The longest wait between calls of [`Recorder::pump`]. A record is on disk within two of them.
pub const ROUND_INTERVAL: Duration = Duration::from_millis(200);

/// The most bytes that wait for the second thread. Beyond that the rings are left to fill.
const BACKLOG_LIMIT: usize = 64 << 20;
/// Beyond this, samples are kept without their copies of the stack.
const STACK_BACKLOG_LIMIT: usize = 48 << 20;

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
    /// The records that the kernel could not deliver.
    pub lost: u64,
    /// How often the kernel paused an event for taking too many samples.
    pub throttled: u64,
    /// How the stacks that were unwound ended.
    pub stacks: Tally,
    /// The samples whose callers were given up because unwinding had fallen behind.
    pub not_unwound: u64,
}

enum Message {
    Round(Vec<u8>),
    Finish { lost: u64 },
}

/// A recording in progress. Its descriptor becomes readable when [`Recorder::pump`] is urgent.
#[derive(Debug)]
pub struct Recorder {
    heap: Heap,
    sampler: Sampler,
    to_scribe: Sender<Message>,
    /// The length of each round that was taken, and a buffer to fill again.
    from_scribe: Receiver<(usize, Vec<u8>)>,
    backlog: usize,
    /// The events, if their copies of stacks are to be unwound.
    unwound: Option<Metadata>,
    not_unwound: u64,
    scribe: JoinHandle<Result<Summary>>,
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
        let unwound = options.unwind.then(|| sampler.metadata(&heap)).transpose()?;
        let mut scribe =
            Scribe::new(&heap, [sampler.metadata(&heap)?, stored], writer, kernel, &options)?;
        let ((to_scribe, messages), (emptied, from_scribe)) = (mpsc::channel(), mpsc::channel());
        let work = move || {
            scribe.start(&scope)?;
            loop {
                match messages.recv().unwrap_or(Message::Finish { lost: 0 }) {
                    Message::Round(round) => {
                        let len = round.len();
                        _ = emptied.send((len, scribe.take_round(round)?));
                    }
                    Message::Finish { lost } => return scribe.finish(lost),
                }
            }
        };
        let scribe = thread::Builder::new()
            .spawn(work)
            .map_err(|error| Error::cannot("start a thread", error))?;
        Ok(Recorder {
            heap,
            sampler,
            to_scribe,
            from_scribe,
            backlog: 0,
            scribe,
            unwound,
            not_unwound: 0,
        })
    }
}

impl Recorder {
    /// Empties the rings. False if the recording cannot go on; [`Recorder::finish`] says why.
    pub fn pump(&mut self) -> Result<bool> {
        let mut round = Vec::new(&self.heap);
        while let Some((taken, emptied)) = if self.backlog > BACKLOG_LIMIT {
            self.from_scribe.recv().ok()
        } else {
            self.from_scribe.try_recv().ok()
        } {
            self.backlog -= taken;
            round = emptied;
        }
        round.clear();
        let (mut out, mut copied) = (Encoder::new(&mut round, Endian::NATIVE), Ok(()));
        let mut room_for_stacks = STACK_BACKLOG_LIMIT.saturating_sub(self.backlog);
        let mut copy = |record: &Record<'_>| {
            let layout = self
                .unwound
                .as_ref()
                .and_then(|live| Some(live.events()[live.event_of(record)?].layout()));
            let Some((layout, mut sample)) =
                layout.and_then(|layout| Some((layout, Sample::parse(record, layout)?)))
            else {
                return out.copy_record(record);
            };
            // Most stacks fill only a part of the room that the kernel keeps for them.
            sample.user_stack.reserved = 0;
            match room_for_stacks.checked_sub(sample.user_stack.bytes.len()) {
                Some(left) => room_for_stacks = left,
                None => (sample.user_stack.bytes, self.not_unwound) = (&[], self.not_unwound + 1),
            }
            out.sample(record.misc, &sample, layout)
        };
        self.sampler.drain(&mut |record| copied = copied.and_then(|()| copy(record)));
        copied?;
        self.backlog += round.len();
        Ok(self.to_scribe.send(Message::Round(round)).is_ok())
    }

    /// Stops sampling, and completes the file.
    pub fn finish(mut self) -> Result<Summary> {
        let stopped = self.sampler.set_enabled(false).and_then(|()| self.pump());
        // If the other thread has ended, its result says why.
        let _ = self.to_scribe.send(Message::Finish { lost: self.sampler.lost() });
        drop(self.sampler);
        let summary =
            self.scribe.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        stopped.map(|_| Summary { not_unwound: self.not_unwound, ..summary })
    }
}

impl AsFd for Recorder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.sampler.as_fd()
    }
}
