//! The one source of live records, for `record`, `top` and the C sampler.
//!
//! ```text
//!   rings -> RingReader -> rounds ---+-> RecordWriter -> perf.data
//!   /proc -> Synthesizer -> records -+   or, after `pipe_header`, a Reader
//! ```
//!
//! Rings last for milliseconds, and reading `/proc` can take seconds. So the source has two halves
//! that can go to different threads. It starts no thread itself.

use std::time::{Duration, Instant};

use perfcore_core::collections::Vec;
use perfcore_core::format::{AttrFlags, SampleLayout};
use perfcore_core::write::Encoder;
use perfcore_core::{Endian, Heap};

use super::{Backlog, KernelMappings};
use crate::measure::{Event, Notes, Result, Sampler, Scope, System};
use crate::measure::{describe_machine, describe_tracepoints, processes_of, synthesize_process};

/// The longest wait between rounds. A record is passed on within two of them.
pub const ROUND_INTERVAL: Duration = Duration::from_millis(200);
/// In samples a second.
const LOW_FREQUENCY: u64 = 250;

/// Takes whole records.
pub type Pipe<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

/// What a reader needs before the records of `sampler`: the start of a recording in pipe form.
pub fn pipe_header(heap: &Heap, system: &System, sampler: &Sampler) -> Result<Vec<u8>> {
    let mut metadata = sampler.metadata(heap)?;
    describe_machine(system, &mut metadata)?;
    describe_tracepoints(sampler, &mut metadata)?;
    metadata.describe_events()?;
    let mut header = Vec::new(heap);
    Encoder::new(&mut header, Endian::NATIVE).pipe_start(&metadata)?;
    Ok(header)
}

/// A running [`Sampler`], joined with what the kernel does not report through its rings.
#[derive(Debug)]
pub struct LiveSource {
    /// The half that must keep up.
    pub rings: RingReader,
    /// The half that may be slow.
    pub synthesizer: Synthesizer,
}

impl LiveSource {
    /// Enables the sampler. That comes before seeding, so that no mapping is made unseen.
    pub fn start(
        heap: &Heap,
        mut sampler: Sampler,
        scope: Scope,
        notes: &mut Notes,
    ) -> Result<Self> {
        // The kernel is described in any case, since an event of user space can skid into it.
        let kernel = KernelMappings::find();
        if sampler.events().any(|event| !event.attr.flags.has(AttrFlags::EXCLUDE_KERNEL)) {
            kernel.warning().into_iter().for_each(|warning| notes.add(warning));
        }
        let metadata = sampler.metadata(heap)?;
        let layout = *metadata.events()[0].layout();
        let has_data = sampler.maps_data();
        sampler.start()?;
        let kernel_checked = Instant::now();
        let backlog = Backlog::new(metadata, sampler.events().map(|it| it.excludes_self).collect());
        Ok(LiveSource {
            rings: RingReader { sampler, backlog },
            synthesizer: Synthesizer {
                heap: heap.clone(),
                scope,
                layout,
                has_data,
                kernel,
                kernel_checked,
            },
        })
    }
}

/// Empties a sampler's rings into rounds, as far as the backlog has room. The sampler's descriptor
/// becomes readable when that is urgent.
#[derive(Debug)]
pub struct RingReader {
    /// Disable it before the last round.
    pub sampler: Sampler,
    /// Has no limit until one is set.
    pub backlog: Backlog,
}

impl RingReader {
    /// The longest wait before the next round.
    pub fn interval(&self) -> Duration {
        // Copies soon fill a ring, and what lies beyond one can be read only while its process lives.
        let unwinds = self.backlog.cuts_stacks && self.sampler.copies_stacks();
        // At a low rate, though, waking up would cost more than the samples do.
        let is_sparse = |event: &Event| match event.attr.flags.has(AttrFlags::FREQ) {
            true => event.attr.period_or_frequency <= LOW_FREQUENCY,
            false => event.is_trigger || event.attr.sample_stack_user == 0,
        };
        match (self.sampler.looks_for_processes(), unwinds) {
            (false, false) => ROUND_INTERVAL,
            (false, true) if self.sampler.events().all(is_sparse) => ROUND_INTERVAL / 2,
            _ => ROUND_INTERVAL / 8,
        }
    }

    /// Appends one round to `round`, and never waits. The last one also tells of the losses that the
    /// kernel had no room to report.
    ///
    /// With a `pipe`, each record goes there at once, and `round` never holds more than one.
    pub fn drain(
        &mut self,
        is_last: bool,
        round: &mut Vec<u8>,
        mut pipe: Option<&mut Pipe<'_>>,
    ) -> Result<()> {
        let RingReader { sampler, backlog } = self;
        let before = backlog.waiting;
        let mut send = |backlog: &mut Backlog, round: &mut Vec<u8>| {
            let Some(pipe) = &mut pipe else { return Ok(()) };
            backlog.waiting = 0;
            pipe(round).map(|()| round.clear())
        };
        let mut outcome = Ok(());
        sampler.drain(&mut |record| {
            if outcome.is_ok() {
                let taken = backlog.take(record, &mut Encoder::new(round, Endian::NATIVE));
                outcome = taken.map_err(Into::into).and_then(|()| send(backlog, round));
            }
        });
        outcome?;
        if is_last {
            backlog.take_kernels_total(sampler.lost());
        }
        let out = &mut Encoder::new(round, Endian::NATIVE);
        backlog.tell_losses(sampler.latest(), is_last, out)?;
        // An empty round lets the last records out, but any number of them would pile up.
        if before == 0 || backlog.waiting != before {
            out.finished_round()?;
            backlog.waiting += size_of::<Vec<u8>>();
        }
        send(backlog, round)
    }
}

/// Makes the records for what was there before sampling began, and for the kernel's modules. They
/// have no time, so they take effect at once.
#[derive(Debug)]
pub struct Synthesizer {
    heap: Heap,
    scope: Scope,
    layout: SampleLayout,
    has_data: bool,
    kernel: KernelMappings,
    kernel_checked: Instant,
}

impl Synthesizer {
    /// Sends all that there is now, for a consumer that knows nothing yet.
    pub fn seed(&mut self, pipe: &mut Pipe<'_>) -> Result<()> {
        self.kernel.described = None;
        self.follow_kernel(pipe)?;
        self.read_processes(pipe)
    }

    /// Sends the modules that were loaded since the last call. Call it for each round.
    pub fn follow_kernel(&mut self, pipe: &mut Pipe<'_>) -> Result<()> {
        if self.kernel.described.is_some() && self.kernel_checked.elapsed() < ROUND_INTERVAL / 2 {
            return Ok(());
        }
        self.kernel_checked = Instant::now();
        pipe(&self.kernel.synthesize_new(&self.heap, &self.layout)?)
    }

    /// Sends the threads and mappings. Doing so again makes up for records that were lost, but takes
    /// time when there is none to spare, and a reader takes each thread for a new one.
    pub fn read_processes(&self, pipe: &mut Pipe<'_>) -> Result<()> {
        let mut pids = processes_of(&self.scope).into_iter();
        pids.try_for_each(|pid| {
            pipe(&synthesize_process(&self.heap, pid, None, (&self.layout, self.has_data))?)
        })
    }
}
