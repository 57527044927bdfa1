//! Turns records into samples: samples with their thread and their whole stack.

mod ahead;
mod callchain_check;
mod deferred;
#[cfg(feature = "java")]
mod java;
mod observer;
mod pass;
mod stack;
mod supplied;
mod waits;
mod waker;

use core::ops::RangeInclusive;

use crate::collections::{CompactSort, HashMap, Vec};
use crate::format::{CpuMode, Metadata, Mmap, Part, Record, SampleId};
use crate::machine::{Machine, Roots};
use crate::module::ModuleId;
use crate::read::Sink;
use crate::symbols::{Locator, Symbolizer};
use crate::unwind::Tally;
use crate::wait::{KernelTime, WaitTracker};
use crate::{Faults, Heap, Result};
pub(crate) use ahead::{UnwindingAhead, can_unwind_ahead};
pub use callchain_check::CallchainCheck;
use deferred::Waiting;
pub use observer::{FlatSample, Namer, Observer, ResolvedSample};
use pass::Parsed;
use pass::Pass;
pub use stack::StackEntry;
use stack::Stacks;
pub use supplied::SuppliedFiles;

/// Which samples are looked at, and how deeply.
#[derive(Debug)]
struct Selection {
    /// Nanoseconds. Empty for all times.
    times: Vec<RangeInclusive<u64>>,
    /// Empty for all processors.
    cpus: Vec<RangeInclusive<u32>>,
    /// The most frames of a stack. With 0, no callchain is read and no stack unwound.
    max_frames: usize,
}

impl Selection {
    #[inline]
    fn includes(&self, origin: &SampleId) -> bool {
        origin.is_within(&self.times, &self.cpus)
    }

    /// How many of the `nanoseconds` before a record's time are selected.
    fn overlap(&self, origin: &SampleId, nanoseconds: u64) -> u64 {
        let (Some(end), [_, ..]) = (origin.time, &self.times[..]) else {
            return if self.includes(origin) { nanoseconds } else { 0 };
        };
        // The ranges are in order of their starts, and may overlap each other.
        let (mut sum, mut start) = (0, end.saturating_sub(nanoseconds));
        for range in &self.times {
            let from = start.max(*range.start());
            let to = end.min(range.end().saturating_add(1));
            if from < to && self.includes(&SampleId { time: Some(from), ..*origin }) {
                (sum, start) = (sum + (to - from), to);
            }
        }
        sum
    }
}

/// The state of one recording between its records. It joins each sample with the thread and the
/// mappings that were current at its time, and gives it its stack. Only a session makes one.
pub(crate) struct Resolver {
    /// The threads and modules.
    pub machine: Machine,
    /// The symbols, including those that the recording brings.
    pub symbolizer: Symbolizer,
    selection: Selection,
    faults: Faults,
    pub stacks: Stacks,
    waiting: Waiting,
    /// Set while waits are put together from context switches.
    waits: Option<WaitTracker>,
    kernel_time: KernelTime,
    /// The last value of each counter that samples read, by its ID and thread.
    counter_values: HashMap<(u64, u32), u64>,
    /// Which of several files is being read.
    file: Option<u16>,
    /// [`Resolver::enter_file`]. A pointer, so that a program which reads only single files has no
    /// code for it.
    pub enter_file: Option<EnterFile>,
}

type EnterFile = fn(&mut Resolver, Part, &Metadata) -> Result<()>;

impl Resolver {
    /// A resolver that has seen nothing yet.
    pub fn new(heap: &Heap) -> Result<Self> {
        Ok(Resolver {
            machine: Machine::new(heap)?,
            symbolizer: Symbolizer::new(heap),
            selection: Selection {
                times: Vec::new(heap),
                cpus: Vec::new(heap),
                max_frames: usize::MAX,
            },
            faults: Faults::default(),
            stacks: Stacks::new(heap),
            waiting: Waiting::new(heap),
            waits: None,
            kernel_time: KernelTime::new(heap),
            counter_values: HashMap::new(heap),
            file: None,
            enter_file: None,
        })
    }

    /// Starts on one of several files, whose samples nothing of the others may name or weigh.
    pub fn enter_file(&mut self, part: Part, metadata: &Metadata) -> Result<()> {
        self.file = Some(part.file);
        self.counter_values.clear();
        self.kernel_time = KernelTime::new(metadata.heap());
        self.stacks.unwinder.renew_search_limit();
        self.symbolizer.enter_file(self.machine.scopes_of(part, metadata)?);
        self.machine.enter_file(self.machine.scopes_of(part, metadata)?)
    }

    /// Looks only at samples from `times` and `cpus`, if those are not empty.
    pub fn select(
        &mut self,
        times: &[RangeInclusive<u64>],
        cpus: &[RangeInclusive<u32>],
        max_frames: usize,
    ) -> Result<()> {
        let heap = self.selection.times.heap();
        let mut times = Vec::collect(heap, times.iter().cloned())?;
        times.sort_compactly_by_key(|range| *range.start());
        let cpus = Vec::collect(heap, cpus.iter().cloned())?;
        self.selection = Selection { times, cpus, max_frames };
        Ok(())
    }

    /// Whether the stacks of Java are rewritten, if the recording has any. Call it after `select`.
    #[cfg(feature = "java")]
    pub fn want_java(&mut self, is_wanted: bool) {
        self.stacks.java.is_wanted = is_wanted;
        self.stacks.java.depth = self.selection.max_frames;
        self.machine.join_jit_caches(is_wanted);
        self.look_for_java();
    }

    #[cfg(feature = "java")]
    fn look_for_java(&mut self) {
        self.stacks.java.is_active = self.stacks.java.is_wanted && self.symbolizer.has_java();
        if self.stacks.java.is_active {
            self.selection.max_frames = usize::MAX;
        }
    }

    /// Forgets which files were found and which were not, so that they are searched for again.
    pub fn forget_files(&mut self) {
        self.symbolizer.forget_files();
        self.stacks.unwinder.forget_files();
    }

    /// The same for some modules, and for the generated code that is named by their files.
    pub fn forget_modules(
        &mut self,
        locator: &mut dyn Locator,
        is_forgotten: &dyn Fn(ModuleId) -> bool,
    ) {
        let modules = self.machine.modules();
        self.symbolizer.forget_modules(&|id| modules.ancestors(id).any(is_forgotten));
        self.stacks.unwinder.forget_modules(is_forgotten);
        locator.release(modules, is_forgotten);
    }

    /// See [`Machine::sweep`]. It also drops all that is known of what the machine drops.
    pub fn sweep(
        &mut self,
        locator: &mut dyn Locator,
        mut roots: Roots,
        spared: usize,
    ) -> Result<()> {
        self.waiting.sweep().for_each(|thread| roots.threads[thread.index()] = true);
        let swept = self.machine.sweep(roots, spared);
        // Even a sweep that fails may have freed the numbers of threads.
        let is_vacant = &|id: ModuleId| swept.as_ref().is_ok_and(|it| it[id.index()]);
        self.forget_modules(locator, is_vacant);
        self.stacks.unwinder.renew_search_limit();
        let machine = &self.machine;
        self.counter_values.remove_if(|&(_, tid)| tid != 0 && machine.last_thread(tid).is_none());
        self.symbolizer.sweep(is_vacant);
        swept.map(drop)
    }

    /// Takes in a record of the running system, and returns false if it is malformed. `time` is its
    /// own, if that is by the sampler's clock.
    pub fn apply_live(
        &mut self,
        locator: &mut dyn Locator,
        record: &Record<'_>,
        time: Option<u64>,
    ) -> Result<bool> {
        self.symbolizer.make_room();
        match Mmap::parse(record).filter(|_| record.cpu_mode() == CpuMode::User) {
            Some(mmap) => {
                self.machine.map_live(&mmap, locator.identify(&mmap, time)).map(|()| true)
            }
            None => self.machine.apply(record),
        }
    }

    /// The records that had to be dropped. The reader has a list of its own.
    pub fn faults(&self) -> &Faults {
        &self.faults
    }

    /// How the stacks that were unwound from copies ended.
    pub fn unwinding(&self) -> Tally {
        self.stacks.unwinder.tally()
    }

    /// Names frames from this recording.
    pub fn namer<'a>(&'a mut self, locator: &'a mut dyn Locator) -> Namer<'a> {
        Namer { machine: &self.machine, symbolizer: &mut self.symbolizer, locator }
    }

    /// What to give the reader, so that `observer` gets the samples.
    pub fn sink<'a>(
        &'a mut self,
        locator: &'a mut dyn Locator,
        observer: &'a mut dyn Observer,
    ) -> impl Sink + 'a {
        let selects_all = self.selection.times.is_empty() && self.selection.cpus.is_empty();
        let gives_flat_samples =
            selects_all && !self.machine.is_rewound() && observer.takes_flat_samples();
        Pass { resolver: self, locator, observer, gives_flat_samples }
    }
}
