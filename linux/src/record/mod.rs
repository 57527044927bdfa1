//! Writes the records of a [`LiveSource`] as perf.data.
//!
//! The caller's thread only empties the rings. A second one does all that can be slow: reading
//! binaries, unwinding, compressing and writing.

mod bounded;
mod channel;
mod destination;
mod file;
mod identity;
mod keep;
mod output;
mod perf_data;
mod sampled;
mod sleepers;
mod state;
mod unwinding;
mod waits;
mod writer;

use std::os::fd::{AsFd, BorrowedFd};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use perfcore_core::Heap;
use perfcore_core::collections::Vec;
use perfcore_core::format::{AttrFlags, SampleType};
use perfcore_core::resolve::CallchainCheck;
use perfcore_core::unwind::Tally;

use crate::live::{Backlog, LiveSource, RingReader};
use crate::locate::Cache;
use crate::measure::{Error, Event, Notes, Result, Sampler, System, WaitRole};
use crate::measure::{describe_machine, describe_tracepoints, wait_readable};
use crate::sys;
pub use bounded::{Announce, Bounds, Window};
use channel::{End, channel};
pub use destination::Destination;
use file::RecordFile;
pub use keep::CacheSummary;
pub use output::Written;
pub use perf_data::{EventUpdate, PerfDataWriter};
use state::RecorderState;
use waits::RecordedWaits;
use writer::RecordWriter;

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
pub struct RecordOptions {
    /// Whether records are compressed with zstd.
    pub compress: bool,
    /// Whether copies of stacks and link registers are unwound, and stored as callchains.
    pub unwind: bool,
    /// Whose build IDs go into the table.
    pub build_ids: BuildIds,
    /// Whether the records of mappings get a build ID where the kernel gave none.
    pub build_ids_in_mappings: bool,
    /// Where the binaries with those IDs are kept.
    pub cache: Option<Cache>,
    /// Set unless the recording is one file of any size.
    pub bounds: Option<Bounds>,
    /// Adds to what the header says of the machine.
    pub describe: Option<Describe>,
}

type Describe = fn(&System, &mut perfcore_core::format::Metadata) -> Result<()>;

/// What a finished recording holds.
#[derive(Clone, Debug, Default)]
pub struct RecordSummary {
    /// Its files.
    pub written: Written,
    /// The records that found a ring full, or that were dropped.
    pub lost: u64,
    /// The records that were dropped because writing had fallen behind.
    pub dropped: u64,
    /// How often the kernel paused an event for taking too many samples.
    pub throttled: u64,
    /// How the stacks that were unwound ended.
    pub stacks: Tally,
    /// How the kernel's callchains fall short.
    pub callchains: CallchainCheck,
    /// The samples whose callers were given up because unwinding had fallen behind.
    pub not_unwound: u64,
    /// What was added to the cache.
    pub kept: CacheSummary,
    /// The other ways in which the recording is less than was asked for.
    pub notes: std::vec::Vec<String>,
}

/// What passes between the two threads.
#[derive(Debug)]
struct Round {
    /// Of the backlog.
    share: usize,
    records: Vec<u8>,
    /// What is to follow the records up to a time. All of those have come by this round.
    step: Option<(Step, u64)>,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    /// Sampling begins, or goes on after a pause.
    Start,
    Stop,
    /// The current file ends, or a dump is written.
    Switch,
}

/// A recording in progress: joins the rings, on the caller's thread, to a `RecordWriter` on its own.
/// Its descriptor becomes readable when [`Recorder::pump`] is urgent.
#[derive(Debug)]
pub struct Recorder {
    rings: RingReader,
    to_writer: End<Round>,
    /// The share of each round that was taken, and a buffer to fill again.
    from_writer: End<Round>,
    /// Those buffers. Two may come back at once, and then none for the next round.
    spare: [Option<Vec<u8>>; 2],
    /// Its result, and the samples that it wrote.
    writer: JoinHandle<(Result<RecordSummary>, u64)>,
    is_pipe: bool,
    /// When a timer next switches the output, and how often it does.
    timer: Option<(Instant, Duration)>,
    /// How many rounds were sent to the writer, and how many it has taken.
    rounds: (u64, u64),
}

impl Recorder {
    /// Enables the sampler, calls `start_command`, and only then touches the file. So if the command
    /// cannot start, an older recording is still in its place.
    pub fn start(
        system: &System,
        sampler: Sampler,
        destination: Destination,
        mut options: RecordOptions,
        notes: &mut Notes,
        start_command: &mut dyn FnMut(&mut Notes) -> Result<()>,
    ) -> Result<Self> {
        let heap = Heap::global();
        options.unwind &=
            sampler.events().any(|event| event.attr.sample_type.has(SampleType::REGS_USER));
        let as_stored = |event: &Event| {
            let mut attr =
                if options.unwind { unwinding::as_stored(event.attr) } else { event.attr };
            if !sampler.keeps_switches {
                attr.flags.set(AttrFlags::CONTEXT_SWITCH, false);
            }
            match event.wait_role {
                None => Some(attr),
                Some(WaitRole::Stacks) => Some(waits::as_stored(attr)),
                Some(_) => None,
            }
        };
        let (mut live, mut stored) =
            (sampler.metadata(&heap)?, sampler.metadata_with(&heap, &as_stored)?);
        describe_machine(system, &mut stored)?;
        options.describe.map_or(Ok(()), |describe| describe(system, &mut stored))?;
        describe_tracepoints(&sampler, &mut stored)?;
        let waits = RecordedWaits::new(system, &sampler, &mut live, &stored)?;
        let is_pipe = destination.is_pipe;
        let wait_event = waits.as_ref().map(|waits| waits.event);
        let state = RecorderState::new(stored, wait_event, is_pipe, &options)?;
        let output = match &options.bounds {
            Some(bounds) => (bounds.open)(bounds, &state, destination)?,
            None => Box::new(RecordFile::new(&state, destination)?),
        };
        let series = options.bounds.as_ref().filter(|bounds| bounds.has_series());
        let triggers = sampler.events().enumerate().filter(|(_, event)| event.is_trigger);
        let triggers = series.map(|_| triggers.map(|(index, _)| index).collect());
        let mut writer = RecordWriter::new(
            (live, state),
            output,
            (waits, triggers),
            options.build_ids_in_mappings,
        );
        let scope = sampler.scope().clone();
        let LiveSource { mut rings, synthesizer } =
            LiveSource::start(&heap, sampler, scope, notes)?;
        let started = now(&rings.sampler);
        rings.backlog.limit = rings.sampler.backlog_limit();
        rings.backlog.cuts_stacks = options.unwind;
        start_command(notes)?;
        // Copies of stacks fill the backlog in a second, and a command with many busy threads would
        // leave the unwinder only a small share of a CPU to catch up with.
        if rings.sampler.copies_stacks() {
            sys::raise_priority();
        }
        let [to_writer, filled] = channel();
        let [emptied, from_writer] = channel();
        let work = move || {
            let summary = writer.run(synthesizer, filled, &emptied);
            (summary.inspect_err(|_| writer.output.abandon()), writer.output.written().samples)
        };
        let writer = thread::Builder::new().spawn(work);
        let writer = writer.map_err(|error| Error::cannot("start a thread", error))?;
        let interval = series.and_then(|bounds| bounds.switch_interval);
        let timer = interval.and_then(|it| Some((Instant::now().checked_add(it)?, it)));
        let step = (!rings.sampler.is_paused()).then_some((Step::Start, started));
        to_writer.send(Round { share: 0, records: Vec::new(&heap), step });
        let (spare, rounds) = ([None, None], (1, 0));
        Ok(Recorder { rings, to_writer, from_writer, spare, writer, is_pipe, timer, rounds })
    }

    /// Empties the rings, and never waits. False if the recording cannot go on;
    /// [`Recorder::finish`] says why.
    pub fn pump(&mut self) -> Result<bool> {
        match self.timer.as_mut().filter(|(due, _)| *due <= Instant::now()) {
            Some((due, interval)) => {
                // After a stall there is one switch, and not all that were missed.
                *due = (*due + *interval).max(Instant::now() + *interval / 2);
                self.switch_output()?;
            }
            None => self.send_round(false, None)?,
        }
        Ok(!self.writer.is_finished())
    }

    /// Pauses the sampling, or lets it go on.
    pub fn set_enabled(&mut self, enabled: bool) -> Result<()> {
        let (was_enabled, before) = (!self.rings.sampler.is_paused(), now(&self.rings.sampler));
        self.rings.sampler.set_enabled(enabled)?;
        match (was_enabled, enabled) {
            (false, true) => self.send_round(false, Some((Step::Start, before))),
            (true, false) => self.send_step(Step::Stop, false),
            _ => Ok(()),
        }
    }

    /// What is sampled.
    pub fn sampler(&mut self) -> &mut Sampler {
        &mut self.rings.sampler
    }

    /// Ends the current file, or writes a dump, with all that was sampled until now. It does nothing
    /// in a recording that has only one file.
    pub fn switch_output(&mut self) -> Result<()> {
        self.send_step(Step::Switch, false)
    }

    /// Keeps emptying the rings until the writer has done all that it was given so far.
    pub fn wait_for_writer(&mut self) -> Result<()> {
        const POLL_INTERVAL: Duration = Duration::from_millis(5);
        let sent = self.rounds.0;
        while self.pump()? && self.rounds.1 < sent {
            wait_readable(&[self.as_fd()], POLL_INTERVAL);
        }
        Ok(())
    }

    /// Has the writer take a step as of now. It takes two rounds for all earlier records to come.
    fn send_step(&mut self, step: Step, is_last: bool) -> Result<()> {
        let asked = now(&self.rings.sampler);
        self.send_round(false, None)?;
        self.send_round(is_last, Some((step, asked)))
    }

    /// The longest that the next [`Recorder::pump`] should wait.
    pub fn interval(&self) -> Duration {
        let left = self.timer.map(|(due, _)| due.saturating_duration_since(Instant::now()));
        self.rings.interval().min(left.unwrap_or(Duration::MAX))
    }

    fn send_round(&mut self, is_last: bool, step: Option<(Step, u64)>) -> Result<()> {
        let backlog = &mut self.rings.backlog;
        while let Some(Round { share, records, .. }) = self.from_writer.receive(Duration::ZERO) {
            backlog.waiting -= share;
            self.rounds.1 += 1;
            self.spare = [Some(records), self.spare[0].take().or(self.spare[1].take())];
        }
        // A large buffer that waits with little in it would take memory that is not counted.
        // A new one costs a fault for each page, though, which is more than copying into it.
        let is_short =
            backlog.waiting == 0 || backlog.cuts_stacks && backlog.waiting < backlog.limit / 4;
        let spare = self.spare.iter_mut().find_map(Option::take);
        let mut round = spare.filter(|_| is_short).unwrap_or(Vec::new(&Heap::global()));
        round.clear();
        let before = backlog.waiting;
        self.rings.drain(is_last, &mut round, None)?;
        if !round.is_empty() || step.is_some() {
            // If the other thread has ended, its result says why.
            let share = self.rings.backlog.waiting - before;
            self.to_writer.send(Round { share, records: round, step });
            self.rounds.0 += 1;
        }
        Ok(())
    }

    /// Stops sampling, and completes the file.
    ///
    /// `end_command` is called once the command's files are no longer needed. Where a pipe's reader
    /// is slow it is called sooner than that, with `true`.
    pub fn finish(mut self, end_command: &mut dyn FnMut(bool)) -> Result<RecordSummary> {
        let stopped = self.rings.sampler.set_enabled(false);
        let stopped = self.send_step(Step::Stop, true).and(stopped);
        let notes = self.rings.sampler.late_notes().to_vec();
        drop((self.to_writer, self.rings.sampler));
        let deadline = Instant::now() + PIPE_PATIENCE;
        // The channel closes when the other thread ends.
        let is_late = loop {
            let left = deadline.saturating_duration_since(Instant::now());
            if self.from_writer.receive(if self.is_pipe { left } else { Duration::MAX }).is_none() {
                break !self.from_writer.is_closed();
            }
        };
        drop(self.from_writer);
        end_command(is_late);
        let (summary, written) =
            self.writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let Backlog { samples, dropped, not_unwound, .. } = self.rings.backlog;
        match (summary, (samples + dropped).saturating_sub(written)) {
            (Err(Error::Refused(cause)), unwritten @ 1..) => {
                Err(Error::Refused(format!("{cause} (up to {unwritten} samples were not written)")))
            }
            (summary, _) => summary.and_then(|it| {
                stopped.map(|()| RecordSummary {
                    dropped,
                    not_unwound,
                    notes: [notes, it.notes].concat(),
                    ..it
                })
            }),
        }
    }
}

/// By the clock of the sampler's records, as far as that can be told.
fn now(sampler: &Sampler) -> u64 {
    let clock = sampler.events().next().and_then(|event| state::clock_of(&event.attr));
    clock.map_or(sampler.latest(), sys::nanoseconds)
}

impl AsFd for Recorder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.rings.sampler.as_fd()
    }
}
