//! The recorded system: its threads and mappings, as they change from record to record.

mod by_pid;
mod describe;
mod files;
mod jit;
mod naming;
mod present;
mod recent;
mod spaces;
mod sweep;
mod threads;

use core::fmt::Write;

use crate::collections::Vec;
use crate::format::{BuildIdEntry, Comm, CpuMode, KernelSymbol, Metadata, Mmap};
use crate::format::{Record, RecordKind, Task};
use crate::module::{Frame, Identity, Level, ModuleId, ModuleKind, Modules};
use crate::{AddressRole, FileOffset, Heap, Result, RuntimeAddress};
pub use describe::Describer;
pub use naming::{is_generated, is_jit_dump};
use recent::RecentMappings;
pub use spaces::Mapping;
use spaces::{Space, Spaces};
pub use sweep::IsRunning;
pub(crate) use sweep::Roots;
use threads::Threads;
pub use threads::{Thread, ThreadId, ThreadLabel};

/// The recorded machine's threads and address spaces, as its `MMAP`, `COMM`, `FORK` and `KSYMBOL`
/// records build them. It turns a thread's addresses into frames. Give it every record in time
/// order.
#[derive(Debug)]
pub struct Machine {
    heap: Heap,
    modules: Modules,
    threads: Threads,
    spaces: Spaces,
    /// The kernel image is kept apart, since old recorders let it cover the modules too.
    kernel_image: Option<Mapping>,
    kernel_modules: Space,
    /// Generated functions that count where nothing is mapped, in order of process and address.
    listed_code: Vec<(u32, Mapping)>,
    kernel_version: u64,
    last_version: u64,
    /// The time of the next record that is no sample, or 0 if it has none.
    pub time: u64,
    recent: RecentMappings,
    /// Set if this is the running system, whose stacks can then be read beyond their copies.
    pub read_memory: Option<ReadMemory>,
    /// Set once any of its processes is one of the running system.
    pub is_running: Option<IsRunning>,
    /// The ID of the clock of a sampler whose rings may hold records.
    pub sampler_clock: Option<i32>,
    /// What is ahead of those records, the oldest first, and whether it has been undone for them.
    changes: Vec<present::Change>,
    is_rewound: bool,
    /// Among several files: what was there before each one that has been entered.
    earlier: Vec<files::EarlierFile>,
}

/// Fills a buffer from an address of a thread, as it is now. False if it cannot.
pub type ReadMemory = fn(u32, u64, &mut [u8]) -> bool;

const LEVELS: [Level; 5] =
    [Level::User, Level::Kernel, Level::GuestUser, Level::GuestKernel, Level::Hypervisor];

impl From<CpuMode> for Level {
    #[inline]
    fn from(mode: CpuMode) -> Level {
        match mode {
            CpuMode::User => Level::User,
            CpuMode::Kernel => Level::Kernel,
            CpuMode::GuestUser => Level::GuestUser,
            CpuMode::GuestKernel => Level::GuestKernel,
            CpuMode::Hypervisor | CpuMode::Unknown => Level::Hypervisor,
        }
    }
}

impl core::ops::Index<ThreadId> for Machine {
    type Output = Thread;

    fn index(&self, id: ThreadId) -> &Thread {
        &self.threads.all[id.index()]
    }
}

impl Machine {
    /// A system with no threads and no mappings.
    pub fn new(heap: &Heap) -> Result<Self> {
        let mut modules = Modules::new(heap);
        // These come first, so that each has the number of its level.
        for level in LEVELS {
            modules.add(ModuleKind::Unmapped(level), b"[unknown]", b"[unknown]", None)?;
        }
        Ok(Machine {
            heap: heap.clone(),
            modules,
            threads: Threads::new(heap),
            spaces: Spaces::new(heap),
            kernel_image: None,
            kernel_modules: Space::EMPTY,
            listed_code: Vec::new(heap),
            kernel_version: 0,
            last_version: 0,
            time: 0,
            recent: RecentMappings::new(),
            read_memory: None,
            is_running: None,
            sampler_clock: None,
            changes: Vec::new(heap),
            is_rewound: false,
            earlier: Vec::new(heap),
        })
    }

    /// About how many bytes its threads and mappings take.
    pub fn estimated_size(&self) -> usize {
        (self.threads.all.len() + self.spaces.nodes.len()) * 64
    }

    /// Whether its records come from a sampler of the running system.
    #[inline]
    pub(crate) fn is_sampled(&self) -> bool {
        self.read_memory.is_some()
    }

    /// Every module that was mapped, until it is swept away.
    #[inline]
    pub fn modules(&self) -> &Modules {
        &self.modules
    }

    /// Takes in the architecture and the table of build IDs.
    pub fn describe(&mut self, metadata: &Metadata) -> Result<()> {
        self.modules.set_arch(metadata.arch());
        metadata.build_ids().try_for_each(|entry| self.list_build_id(&entry))
    }

    /// Takes in a record, and returns false if it is malformed. Most types change nothing.
    pub fn apply(&mut self, record: &Record<'_>) -> Result<bool> {
        let is_guests = matches!(record.cpu_mode(), CpuMode::GuestKernel | CpuMode::GuestUser);
        let applied = match record.kind {
            _ if is_guests => Some(Ok(())),
            RecordKind::MMAP | RecordKind::MMAP2 => Mmap::parse(record).map(|mmap| self.map(&mmap)),
            RecordKind::COMM => Comm::parse(record)
                .map(|comm| self.threads.rename(&comm, self.time, &mut self.spaces)),
            RecordKind::FORK => Task::parse(record).map(|task| self.fork(&task)),
            RecordKind::KSYMBOL => {
                KernelSymbol::parse(record).map(|symbol| self.map_function(&symbol))
            }
            RecordKind::BUILD_ID => {
                Some(BuildIdEntry::parse(record).map_or(Ok(()), |entry| self.list_build_id(&entry)))
            }
            // A thread is kept after its exit, since the kernel samples it for a little longer.
            RecordKind::EXIT => {
                Task::parse(record).inspect(|task| self.threads.note_exit(task.tid));
                Some(Ok(()))
            }
            _ => Some(Ok(())),
        };
        Ok(applied.transpose()?.is_some())
    }

    fn fork(&mut self, task: &Task) -> Result<()> {
        if let parent @ Some(_) = self.threads.fork(task, self.time, &mut self.spaces)? {
            // The child may go on to generate other code than its parent, at the same addresses.
            let process = self.threads.process(task.pid)? as usize;
            self.threads.processes[process].version = self.next_version();
            self.add_jit_module(process, task.pid, parent, 0)?;
        }
        Ok(())
    }

    fn list_build_id(&mut self, entry: &BuildIdEntry<'_>) -> Result<()> {
        let key = naming::listing_key(&self.heap, entry)?;
        key.map_or(Ok(()), |key| self.modules.list_build_id(&key, entry.build_id))
    }

    fn next_version(&mut self) -> u64 {
        self.last_version += 1;
        self.last_version
    }

    /// Adds a mapping, in place of whatever it overlaps.
    pub fn map(&mut self, mmap: &Mmap<'_>) -> Result<()> {
        self.map_stamped(mmap, 0)
    }

    /// Adds a mapping that the caller knows of. A process that is made by this stays until
    /// [`end_process`](Self::end_process).
    pub fn map_described(&mut self, mmap: &Mmap<'_>) -> Result<()> {
        if !mmap.is_kernel {
            let index = self.threads.process(mmap.pid)? as usize;
            let process = &self.threads.processes[index];
            if process.space.is_empty() && !process.is_live {
                // An earlier process with this ID must not lend it a name.
                let first = self.find_thread(mmap.pid, mmap.pid)?;
                if self[first].life != threads::Life::Running {
                    self.threads.add(mmap.pid, mmap.pid, None)?;
                }
                self.threads.processes[index].is_described = true;
            }
        }
        self.map(mmap)
    }

    /// Adds a mapping of a process that is running, whose file was found to be `identity`.
    pub(crate) fn map_live(&mut self, mmap: &Mmap<'_>, identity: Identity) -> Result<()> {
        let mut mmap = *mmap;
        mmap.build_id = mmap.build_id.or(identity.build_id);
        if mmap.build_id.is_some() {
            // The kernel states no inode beside an ID, and one build must be one module.
            (mmap.inode, mmap.inode_generation) = (0, 0);
        } else {
            mmap.inode_generation |= u64::from(identity.digest) << 32;
        }
        self.map_stamped(&mmap, identity.stamp)?;
        let process = self.threads.process(mmap.pid)? as usize;
        self.threads.processes[process].is_live = true;
        Ok(())
    }

    fn map_stamped(&mut self, mmap: &Mmap<'_>, stamp: u32) -> Result<()> {
        let (start, end) = (mmap.start, mmap.start.saturating_add(mmap.len));
        let is_executable = mmap.is_executable();
        if mmap.is_kernel {
            let (module, offset) = naming::kernel_module(&self.heap, &mut self.modules, mmap)?;
            self.kernel_version = self.next_version();
            if matches!(self.modules[module].kind, ModuleKind::Kernel { .. }) {
                // Both are zero where the kernel hid its addresses.
                let end = if end == 0 { u64::MAX } else { end };
                self.kernel_image = Some(Mapping { start, end, offset, module, is_executable });
            } else if start < end && !mmap.path.starts_with(b"__entry_SYSCALL_64_trampoline") {
                let mapping = Some(Mapping { start, end, offset, module, is_executable });
                self.spaces.replace(&mut self.kernel_modules, start, end, mapping)?;
            }
            return Ok(());
        }
        let process = self.threads.process(mmap.pid)? as usize;
        if start == end || self.is_text_moved_to_huge_pages(process, mmap) {
            return Ok(());
        }
        let (module, offset) = match naming::is_generated(mmap) && !naming::is_jit_dump(mmap) {
            true => (self.add_jit_module(process, mmap.pid, None, stamp)?, start),
            false => naming::user_module(&mut self.modules, mmap, stamp)?,
        };
        if naming::is_jit_dump(mmap) {
            let code = self.add_jit_module(process, mmap.pid, None, 0)?;
            self.modules.set_jit_dump(code, module)?;
        }
        let module = self.modules.note_mapping(module, mmap)?;
        let version = self.next_version();
        let process = &mut self.threads.processes[process];
        process.version = version;
        if is_executable || self.spaces.has_code(&process.space, start, end) {
            process.code_version = version;
        }
        let mapping = Some(Mapping { start, end, offset, module, is_executable });
        self.spaces.replace(&mut process.space, start, end, mapping)
    }

    /// A program may copy its own code to huge pages at the same addresses. The kernel reports no
    /// unmapping, so a JIT's memory could also lie where a library was; but it would not be whole
    /// huge pages inside one mapping of that library.
    fn is_text_moved_to_huge_pages(&self, process: usize, mmap: &Mmap<'_>) -> bool {
        const HUGE_PAGE_SIZE: u64 = 2 << 20;
        let holds_all = |old: Mapping| {
            matches!(self.modules[old.module].kind, ModuleKind::File(_))
                && old.end - mmap.start >= mmap.len
        };
        naming::is_anonymous(mmap.path)
            && (mmap.start | mmap.len).is_multiple_of(HUGE_PAGE_SIZE)
            && self
                .spaces
                .find(&self.threads.processes[process].space, mmap.start)
                .is_some_and(holds_all)
    }

    fn map_function(&mut self, symbol: &KernelSymbol<'_>) -> Result<()> {
        let (start, end) = (symbol.start, symbol.start.saturating_add(symbol.len.into()));
        if start == end {
            return Ok(());
        }
        let module =
            self.modules.add(ModuleKind::KernelFunction, symbol.name, symbol.name, None)?;
        let mapping = (!symbol.is_removed).then_some(Mapping {
            start,
            end,
            offset: 0,
            module,
            is_executable: true,
        });
        self.kernel_version = self.next_version();
        self.spaces.replace(&mut self.kernel_modules, start, end, mapping)
    }

    /// The thread that has these IDs now, which is added if it is new.
    #[inline(always)]
    pub fn find_thread(&mut self, pid: u32, tid: u32) -> Result<ThreadId> {
        self.threads.find(pid, tid)
    }

    /// Every thread that was met, in order of its number. A sweep leaves some numbers vacant.
    #[inline]
    pub fn threads(&self) -> &[Thread] {
        &self.threads.all
    }

    /// The last thread that had this ID.
    pub fn last_thread(&self, tid: u32) -> Option<ThreadId> {
        self.threads.by_tid.get(&tid).copied()
    }

    /// Whether a record has told of the end of the last thread that had this ID.
    pub fn has_exited(&self, tid: u32) -> bool {
        self.last_thread(tid).is_some_and(|id| self[id].life != threads::Life::Running)
    }

    /// A thread's name, or its ID after a colon if it has none yet.
    #[inline]
    pub fn thread_label(&self, thread: ThreadId) -> ThreadLabel<'_> {
        let Thread { tid, name, .. } = self[thread];
        if let Some(name) = name {
            return ThreadLabel::Name(&self.threads.names[name]);
        }
        let mut text = heapless::String::new();
        // A colon, a sign and ten digits fit.
        let _ = write!(text, ":{}", tid.cast_signed());
        ThreadLabel::Number(text)
    }

    /// The mapping that holds an address of `thread`, or of the kernel.
    #[inline]
    pub fn mapping(
        &self,
        thread: ThreadId,
        level: Level,
        address: RuntimeAddress,
    ) -> Option<Mapping> {
        self.with_mapping(thread, level, address, |found| found)
    }

    /// Calls `take` from two places, so that the usual answer never passes through memory.
    #[inline(always)]
    fn with_mapping<T>(
        &self,
        thread: ThreadId,
        level: Level,
        address: RuntimeAddress,
        take: impl Fn(Option<Mapping>) -> T,
    ) -> T {
        let (space, version) = match level {
            Level::User => (&self.process(thread).space, self.process(thread).version),
            Level::Kernel => (&self.kernel_modules, self.kernel_version),
            Level::GuestUser | Level::GuestKernel | Level::Hypervisor => return take(None),
        };
        match self.recent.get(version, address.0) {
            Some(recent) => take(Some(recent)),
            None => take(self.search(thread, space, version, level, address.0)),
        }
    }

    #[inline(always)]
    pub(crate) fn is_in_recent_gap(&self, thread: ThreadId, address: u64) -> bool {
        self.listed_code.is_empty() && self.recent.is_gap(self.process(thread).version, address)
    }

    /// A number that changes when the executable mappings of `thread`'s process do. Only processes
    /// with equal ones share it.
    #[inline]
    pub(crate) fn code_version(&self, thread: ThreadId) -> u64 {
        self.process(thread).code_version
    }

    /// The lowest mapping of `thread`'s process that `is_wanted`. It looks at all until then.
    #[cfg(feature = "java")]
    pub(crate) fn find_mapping(
        &self,
        thread: ThreadId,
        is_wanted: &mut dyn FnMut(&Mapping) -> bool,
    ) -> Option<Mapping> {
        self.spaces.scan(&self.process(thread).space, is_wanted)
    }

    /// Whether the files of compiled Java that are mapped from now on share a name in reports.
    #[cfg(feature = "java")]
    pub(crate) fn join_jit_caches(&mut self, joins: bool) {
        self.modules.joins_jit_caches = joins;
    }

    /// The module and the place in its file that an address of `thread`'s process stands for, if
    /// code may run there.
    #[inline]
    pub fn file_offset(
        &self,
        thread: ThreadId,
        address: RuntimeAddress,
    ) -> Option<(ModuleId, FileOffset)> {
        self.with_mapping(thread, Level::User, address, |found| {
            let mapping = found.filter(|it| it.is_executable)?;
            Some((mapping.module, FileOffset(mapping.offset_of(address.0))))
        })
    }

    #[inline(never)]
    fn search(
        &self,
        thread: ThreadId,
        space: &Space,
        version: u64,
        level: Level,
        address: u64,
    ) -> Option<Mapping> {
        if !self.recent.is_gap(version, address) {
            match self.spaces.find_or_gap(space, address) {
                Ok(mut found) => {
                    if let ModuleKind::Generated(_) = self.modules[found.module].kind {
                        found = self.jit_mapping(thread, found, address);
                    }
                    self.recent.add(version, address, found);
                    return Some(found);
                }
                Err(gap) => self.recent.add_gap(version, gap),
            }
        }
        // These are not remembered: they may have mappings on top of them.
        match level {
            Level::Kernel => self.kernel_image.filter(|it| it.contains(address)),
            _ if self.listed_code.is_empty() => None,
            _ => self.listed_mapping(thread, address),
        }
    }

    /// The place in the code that an address stands for.
    #[inline]
    pub fn frame(
        &self,
        thread: ThreadId,
        level: Level,
        address: RuntimeAddress,
        role: AddressRole,
    ) -> Frame {
        let inside = RuntimeAddress(address.0.wrapping_sub(role.call_adjustment()));
        let (module, offset) = self.with_mapping(thread, level, inside, |found| match found {
            Some(found) => (found.module, found.offset_of(address.0)),
            None => (self.unmapped(level), address.0),
        });
        Frame { module, offset, role }
    }

    /// The module of addresses that no mapping holds.
    #[inline]
    pub fn unmapped(&self, level: Level) -> ModuleId {
        ModuleId(level as u32)
    }

    #[inline]
    fn process(&self, thread: ThreadId) -> &threads::Process {
        &self.threads.processes[self.threads.all[thread.index()].process as usize]
    }
}
