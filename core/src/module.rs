//! Modules, which are the things that code is mapped from, and frames, which are places in them.

mod circumstances;
mod scope;
mod sweep;

use core::ops::Index;

use crate::collections::{HashMap, Interner, StringId, Strings, Vec, index_type};
use crate::format::Mmap;
use crate::{AddressRole, Arch, BuildId, Heap, Result};
pub use circumstances::Circumstances;
pub(crate) use scope::{FileScopes, Scope, folded};

index_type! {
    /// A module's number in one [`Modules`].
    ModuleId
}

/// One place in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The module that holds the place.
    pub module: ModuleId,
    /// The place in the module. [`ModuleKind`] says what it counts from.
    pub offset: u64,
    /// Whether `offset` is the instruction itself or follows a call.
    pub role: AddressRole,
}

/// The privilege with which code ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// A process.
    User,
    /// The kernel.
    Kernel,
    /// A process in a virtual machine.
    GuestUser,
    /// The kernel of a virtual machine.
    GuestKernel,
    /// The hypervisor, or a level that was not recorded.
    Hypervisor,
}

impl Level {
    /// The letter that reports show in brackets before a symbol.
    pub fn letter(self) -> char {
        match self {
            Level::User => '.',
            Level::Kernel => 'k',
            Level::GuestUser => 'u',
            Level::GuestKernel => 'g',
            Level::Hypervisor => 'H',
        }
    }
}

/// Which file was mapped, among all that were ever at its path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Inode {
    /// 0 if it was not recorded.
    pub number: u64,
    /// Changes when the file system uses the number again. 0 if the file system has none, or if
    /// the mapping is older than the recording.
    pub generation: u32,
    /// The [checksum of its code](crate::elf::Elf::digest), which perfcore notes for a file that has
    /// no build ID. Otherwise 0.
    pub digest: u32,
}

/// What tells the build that a running process has mapped from other builds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// Its build ID.
    pub build_id: Option<BuildId>,
    /// [Its digest](Inode::digest), where that is needed. 0 for a file that is no binary.
    pub digest: u32,
    /// [Its stamp](Module::stamp).
    pub stamp: u32,
}

/// Whose generated code a module is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Generated {
    /// The process, whose jitdump or `perf-PID.map` may name the code.
    pub pid: u32,
    /// When the process began to run its program. 0 if that was before the recording.
    pub born: u64,
    /// The module of the process that it was forked from. For later code, that of its own process.
    pub parent: Option<ModuleId>,
    /// If the module is one function that took the place of earlier code: when. Otherwise 0.
    pub loaded: u64,
}

impl From<&Mmap<'_>> for Inode {
    fn from(mmap: &Mmap<'_>) -> Self {
        // The kernel's generations have 32 bits, which leaves the upper half for the digest.
        let generation = mmap.inode_generation;
        Inode {
            number: mmap.inode,
            generation: generation as u32,
            digest: (generation >> 32) as u32,
        }
    }
}

/// How a file's code was mapped. It tells apart files whose segments differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeMapping {
    /// The runtime address.
    pub start: u64,
    /// The file offset of `start`.
    pub offset: u64,
    /// The length in bytes.
    pub len: u64,
}

impl CodeMapping {
    /// The smallest page of any machine.
    pub(crate) const PAGE_SIZE: u64 = 4096;

    /// Whether all of `other`'s part of the file is in this one's.
    fn holds(self, other: CodeMapping) -> bool {
        let skipped = other.offset.checked_sub(self.offset);
        skipped.is_some_and(|skipped| skipped.saturating_add(other.len) <= self.len)
    }

    /// `None` for a mapping that no loader would make of an ELF file's code.
    fn of(mmap: &Mmap<'_>) -> Option<Self> {
        const READ_AND_EXECUTE: u32 = 5;
        let Mmap { start, len, file_offset: offset, .. } = *mmap;
        // Other protections are for patching, or are simpleperf's mark of compiled Java.
        let is_plain = mmap.protection | 1 == READ_AND_EXECUTE;
        // `perf inject --jit` makes up mappings of single functions.
        let is_whole_pages = (start | len | offset).is_multiple_of(Self::PAGE_SIZE);
        // An APK is one module for many libraries.
        (is_plain && is_whole_pages && !mmap.path.ends_with(b".apk")).then_some(CodeMapping {
            start,
            offset,
            len,
        })
    }
}

/// What a module is, which decides where its names come from and what a frame's offset means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ModuleKind {
    /// No mapping held the address. Offsets are runtime addresses.
    Unmapped(Level),
    /// A program or library. Offsets are file offsets.
    File(Inode),
    /// The code that the kernel lends to processes. Offsets count from its start.
    Vdso {
        /// Whether it was mapped below 4 GiB, as that of a 32-bit process is.
        low: bool,
    },
    /// Data with no file behind it, such as a stack. Offsets are runtime addresses.
    Anonymous {
        /// The process.
        pid: u32,
    },
    /// Code with no binary behind it, as a JIT compiler makes. Offsets are runtime addresses.
    Generated(Generated),
    /// The kernel image. Offsets are runtime addresses.
    Kernel {
        /// The symbol whose address was recorded, such as `_text`. May be empty.
        anchor: StringId,
        /// Where that symbol was, or 0 if the kernel hid it.
        anchor_address: u64,
    },
    /// A loadable kernel module. Offsets count from `start`.
    KernelModule {
        /// The runtime address of the module's code.
        start: u64,
    },
    /// One function that the kernel made at run time, such as a BPF program. The module's path is
    /// the function's name, and offsets count from its start.
    KernelFunction,
}

/// A file, or something like one, that holds code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Module {
    /// What the module is.
    pub kind: ModuleKind,
    /// The path as recorded, such as `/usr/lib/libc.so.6` or `[kernel.kallsyms]`.
    pub path: StringId,
    /// The name that reports show, such as `libc.so.6` or `[zram]`.
    pub name: StringId,
    /// The ID in the mapping's own record. See [`Modules::build_id`] for the ID from any source.
    pub mapped_build_id: Option<BuildId>,
    /// For a module of the running system, a number by which the locator knows its file or its
    /// process again. Otherwise 0. Neither a digest nor a build ID need show a renamed function.
    /// Among several files, it is the number of those that share the module.
    pub stamp: u32,
    /// Where its code is in the file, if it has a twin whose code is elsewhere.
    moved_to: Option<u64>,
}

impl Module {
    /// What a table of build IDs lists it by.
    fn listing_key(&self) -> StringId {
        if self.level() == Level::Kernel { self.name } else { self.path }
    }

    /// The privilege with which the module's code runs.
    pub fn level(&self) -> Level {
        match self.kind {
            ModuleKind::Unmapped(level) => level,
            ModuleKind::File(_)
            | ModuleKind::Vdso { .. }
            | ModuleKind::Anonymous { .. }
            | ModuleKind::Generated(_) => Level::User,
            ModuleKind::Kernel { .. }
            | ModuleKind::KernelModule { .. }
            | ModuleKind::KernelFunction => Level::Kernel,
        }
    }
}

/// The name of the kernel image in recordings and reports.
pub const KERNEL_NAME: &[u8] = b"[kernel.kallsyms]";

/// simpleperf puts the methods that ART has compiled into many small files. If `path` is one of
/// those, the name that stands for all of its kind.
#[cfg(feature = "java")]
pub(crate) fn jit_cache_name(path: &[u8]) -> Option<&'static [u8]> {
    let has = |part: &[u8]| path.windows(part.len()).any(|window| window == part);
    match () {
        () if has(b"_jit_app_cache:") => Some(b"[JIT app cache]"),
        () if has(b"_jit_zygote_cache:") => Some(b"[JIT zygote cache]"),
        () => crate::bytes::file_name(path).starts_with(b"TemporaryFile").then_some(b"[JIT cache]"),
    }
}

/// Every module of a recording or a live system.
#[derive(Debug)]
pub struct Modules {
    modules: Interner<Module>,
    strings: Strings,
    /// From the recording's table. Kernel code is listed by its name, and the rest by its path.
    listed_build_ids: HashMap<StringId, BuildId>,
    /// For each module: the last process that mapped it, the first mapping of its code, and how many
    /// mappings had been noted at its last.
    users: HashMap<ModuleId, (u32, Option<CodeMapping>, u64)>,
    mappings: u64,
    /// The architecture of the recorded kernel, if that is known.
    pub arch: Arch,
    /// Whether the offsets in frames are link-time addresses, as for a single binary.
    pub(crate) has_link_addresses: bool,
    /// Whether those that hold compiled Java get their [`jit_cache_name`].
    #[cfg(feature = "java")]
    pub(crate) joins_jit_caches: bool,
    /// For a process's generated code, the module that is its jitdump.
    jit_dumps: HashMap<ModuleId, ModuleId>,
    /// The numbers of modules that were swept away, which new ones get.
    vacant: Vec<ModuleId>,
    joined: Option<scope::Joined>,
}

impl Modules {
    /// An empty table.
    pub fn new(heap: &Heap) -> Self {
        Modules {
            modules: Interner::new(heap),
            strings: Strings::new(heap),
            listed_build_ids: HashMap::new(heap),
            users: HashMap::new(heap),
            mappings: 0,
            arch: Arch::Unknown,
            has_link_addresses: false,
            #[cfg(feature = "java")]
            joins_jit_caches: false,
            jit_dumps: HashMap::new(heap),
            vacant: Vec::new(heap),
            joined: None,
        }
    }

    /// The module with these properties, which is added if it is new.
    pub fn add(
        &mut self,
        kind: ModuleKind,
        path: &[u8],
        name: &[u8],
        mapped_build_id: Option<BuildId>,
    ) -> Result<ModuleId> {
        self.add_stamped(kind, (path, name), mapped_build_id, 0)
    }

    /// The same, with a [stamp](Module::stamp).
    pub(crate) fn add_stamped(
        &mut self,
        kind: ModuleKind,
        (path, name): (&[u8], &[u8]),
        mapped_build_id: Option<BuildId>,
        stamp: u32,
    ) -> Result<ModuleId> {
        let (path, name) = (self.strings.intern(path)?, self.strings.intern(name)?);
        let module = Module { kind, path, name, mapped_build_id, stamp, moved_to: None };
        match &self.joined {
            Some(joined) => (joined.add)(self, module),
            None => self.older(module).map_or_else(|| self.number(module), Ok),
        }
    }

    /// A library that was mapped before the recording began stays one module when mapped again.
    fn older(&self, module: Module) -> Option<ModuleId> {
        let ModuleKind::File(inode) = module.kind else { return None };
        let kind = ModuleKind::File(Inode { generation: 0, ..inode });
        self.modules.find(&Module { kind, ..module }).map(ModuleId)
    }

    fn number(&mut self, module: Module) -> Result<ModuleId> {
        match self.vacant.last() {
            Some(&id) if self.modules.find(&module).is_none() => {
                self.modules.replace_unlisted(id.0, module)?;
                self.vacant.pop();
                Ok(id)
            }
            _ => self.modules.intern(module).map(ModuleId),
        }
    }

    /// The module of a function that was `loaded` over earlier code of the module `parent`.
    pub(crate) fn add_later_code(&mut self, parent: ModuleId, loaded: u64) -> Result<ModuleId> {
        let mut module = self[parent];
        if let ModuleKind::Generated(generated) = &mut module.kind {
            generated.parent = Some(parent);
            generated.loaded = loaded;
        }
        self.number(module)
    }

    /// Notes that the file `dump` describes the generated code `id`.
    pub fn set_jit_dump(&mut self, id: ModuleId, dump: ModuleId) -> Result<()> {
        self.jit_dumps.insert(id, dump).map(drop)
    }

    /// The jitdump that describes the generated code `id`.
    pub(crate) fn jit_dump(&self, id: ModuleId) -> Option<ModuleId> {
        self.jit_dumps.get(&id).copied()
    }

    /// Whether any process has a jitdump.
    #[inline]
    pub(crate) fn has_jit_dumps(&self) -> bool {
        !self.jit_dumps.is_empty()
    }

    /// Stores a string that a [`ModuleKind`] refers to.
    pub fn intern(&mut self, string: &[u8]) -> Result<StringId> {
        self.strings.intern(string)
    }

    /// Notes a build ID for the files at path `key`, or for the kernel code named `key`.
    pub fn list_build_id(&mut self, key: &[u8], build_id: BuildId) -> Result<()> {
        let key = self.strings.intern(key)?;
        match &self.joined {
            Some(joined) => (joined.list)(self, key, build_id),
            None => self.listed_build_ids.insert(key, build_id).map(drop),
        }
    }

    /// Notes that a process mapped the module, and returns the module that the mapping is of.
    ///
    /// That is another one if the same code now comes from elsewhere in the file. `patchelf` moves
    /// code, and keeps the path, the inode and the build ID.
    ///
    /// It is also another for a different part of the file, if the record is a bare `MMAP`. Before
    /// 2019 simpleperf did not mark data in those, and its tables count from the start of a mapping.
    pub fn note_mapping(&mut self, mut id: ModuleId, mmap: &Mmap<'_>) -> Result<ModuleId> {
        let code = CodeMapping::of(mmap).filter(|_| matches!(self[id].kind, ModuleKind::File(_)));
        let is_bare = mmap.inode == 0 && mmap.flags == 0 && mmap.build_id.is_none();
        if let Some((first, code)) = self.code_mapping(id).zip(code)
            && first.offset != code.offset
            && (first.len == code.len || is_bare && !first.holds(code))
        {
            id = self.number(Module { moved_to: Some(code.offset), ..self[id] })?;
        }
        self.mappings += 1;
        self.users.insert(id, (mmap.pid, self.code_mapping(id).or(code), self.mappings)).map(|_| id)
    }

    /// The modules that were last mapped after `id` was. Their numbers do not tell, being used again.
    pub(crate) fn mapped_after(&self, id: ModuleId) -> impl Iterator<Item = ModuleId> + Clone {
        let order = |id: ModuleId| (self.users.get(&id).map_or(0, |user| user.2), id);
        let own = order(id);
        (0..self.modules.len() as u32).map(ModuleId).filter(move |&other| order(other) > own)
    }

    /// The last process that mapped the module, through whose root the file may be found.
    pub fn user(&self, id: ModuleId) -> Option<u32> {
        self.users.get(&id).map(|user| user.0)
    }

    /// The first mapping of the module's code. Later ones may be what `mprotect` made of it.
    pub fn code_mapping(&self, id: ModuleId) -> Option<CodeMapping> {
        self.users.get(&id)?.1
    }

    /// The build ID that the module had when it was recorded.
    pub fn build_id(&self, id: ModuleId) -> Option<BuildId> {
        let module = &self[id];
        module.mapped_build_id.or_else(|| match &self.joined {
            Some(joined) => joined.build_id(module, module.listing_key()),
            None => self.listed_build_ids.get(&module.listing_key()).copied(),
        })
    }

    /// What two modules share only if they have the same code at the same offsets.
    pub fn build(&self, id: ModuleId) -> (StringId, Option<BuildId>, u64) {
        let more = match self[id].kind {
            ModuleKind::File(inode) => u64::from(self.stamp(id)) << 32 | u64::from(inode.digest),
            ModuleKind::Generated(generated) => generated.born.max(generated.loaded),
            _ => 0,
        };
        (self[id].path, self.build_id(id), more)
    }

    /// The [stamp](Module::stamp) of a module of the running system, and otherwise 0.
    pub(crate) fn stamp(&self, id: ModuleId) -> u32 {
        if self.is_joined() { 0 } else { self[id].stamp }
    }

    /// The path as recorded.
    pub fn path(&self, id: ModuleId) -> &[u8] {
        &self.strings[self[id].path]
    }

    /// The name that reports show.
    pub fn name(&self, id: ModuleId) -> &[u8] {
        &self.strings[self[id].name]
    }

    /// The text of a string in a [`Module`].
    pub fn string(&self, id: StringId) -> &[u8] {
        &self.strings[id]
    }

    /// Every module, in order of its number. A number that is vacant stands for no mapping.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = ModuleId> + use<> {
        (0..self.modules.len() as u32).map(ModuleId)
    }
}

impl Index<ModuleId> for Modules {
    type Output = Module;

    fn index(&self, id: ModuleId) -> &Module {
        &self.modules[id.index()]
    }
}
