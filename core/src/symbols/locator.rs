//! The one way in which the core asks for files.

use super::Miss;
use crate::format::Mmap;
use crate::module::{Circumstances, CodeMapping, Identity, ModuleId, ModuleKind, Modules};
use crate::{Arch, BuildId, Result, Source};

/// Looks at a file, and returns `true` if it is the right one, which ends the search.
pub type Accept<'a> = dyn FnMut(&dyn Source) -> Result<bool> + 'a;

/// Locators for other threads.
pub type Forks<'a, 'l> = dyn Iterator<Item = &'l mut (dyn Locator + Send)> + 'a;

/// Finds files. It lends each one for the length of a call, so the core owns none.
pub trait Locator {
    /// Offers each file that may be the wanted one to `accept`, best first, until that returns
    /// `true` or an error. The core decompresses what it is offered, and checks its build ID.
    ///
    /// Returns the reason why a file was held back, if one was.
    fn search(&mut self, request: &Request<'_>, accept: &mut Accept<'_>) -> Result<Option<Miss>>;

    /// Where the user has told it to search, which advice need not suggest.
    #[doc(hidden)]
    fn circumstances(&self) -> Circumstances {
        Circumstances::default()
    }

    /// Whether [`keep`](Self::keep) will work after the next search. If so, the core leaves the
    /// names of a large library in its file until they are needed.
    fn can_keep(&self) -> bool {
        false
    }

    /// Keeps the file open that was accepted last.
    fn keep(&mut self) -> Option<KeptFile> {
        None
    }

    /// A file that was kept.
    fn kept(&self, _file: KeptFile) -> Option<&dyn Source> {
        None
    }

    /// Which build a process of the running system has mapped, at `time` if that is known.
    #[doc(hidden)]
    fn identify(&mut self, _mmap: &Mmap<'_>, _time: Option<u64>) -> Identity {
        Identity::default()
    }

    /// Whether the perf map or jitdump of a module has come or changed since it was searched for.
    #[doc(hidden)]
    fn has_changed(&self, _module: ModuleId) -> bool {
        false
    }

    /// Lends `work` up to `count` locators that find what this one would, each for one module. A file
    /// that one keeps is then kept by this one, under the same number. It may also do nothing.
    #[doc(hidden)]
    fn fork(&mut self, _count: usize, _work: &mut dyn FnMut(&mut Forks<'_, '_>)) {}

    /// Lets go of what it keeps for the modules that were forgotten, or are no longer in `modules`.
    #[doc(hidden)]
    fn release(&mut self, _modules: &Modules, _is_forgotten: &dyn Fn(ModuleId) -> bool) {}
}

/// A locator's number for a file that it keeps open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeptFile(pub u32);

/// A locator that finds nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoFiles;

impl Locator for NoFiles {
    fn search(&mut self, _: &Request<'_>, _: &mut Accept<'_>) -> Result<Option<Miss>> {
        Ok(None)
    }
}

/// Which of a module's files is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// The file with the code: a program, a library, the vDSO, `vmlinux` or a kernel module.
    Binary,
    /// The file with the symbols and DWARF that were stripped from the binary.
    DebugFile,
    /// The DWARF that `dwz` moved to a file which several debug files share.
    Supplement,
    /// The `.dwo` file of one compilation unit.
    SplitDwarf,
    /// The `.dwp` file that holds all of a binary's `.dwo` files.
    DwarfPackage,
    /// A list in the form of `/proc/kallsyms`. It is read from start to end, whatever its size.
    Kallsyms,
    /// The `perf-PID.map` that a JIT compiler wrote.
    JitMap,
    /// The `jit-PID.dump` that one wrote. The module is that file itself.
    JitDump,
}

/// What is known of the system that a recording was made on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin<'a> {
    /// The build ID of its kernel.
    pub kernel_build_id: Option<BuildId>,
    /// The symbol of its kernel whose address was recorded. May be empty.
    pub anchor: &'a [u8],
    /// Where that symbol was, or 0 if the kernel hid it.
    pub anchor_address: u64,
    /// The architecture of its kernel.
    pub arch: Option<Arch>,
    /// What `uname -r` printed. May be empty.
    pub release: &'a [u8],
    /// What `uname -n` printed. May be empty.
    pub hostname: &'a [u8],
    /// Among several files, the place of the first that had the module.
    #[doc(hidden)]
    pub file: u16,
}

/// A description of a wanted file. Its strings come from a recording, and cannot be trusted.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// Which of the module's files is wanted.
    pub want: Want,
    /// The module's number.
    #[doc(hidden)]
    pub module: ModuleId,
    /// [Its stamp](crate::module::Module::stamp).
    #[doc(hidden)]
    pub stamp: u32,
    /// What the recording's own files for it are stored under.
    #[doc(hidden)]
    pub salt: u64,
    /// What the module is.
    pub kind: ModuleKind,
    /// The module's path as recorded. For a library inside an APK, the path of the APK.
    pub path: &'a [u8],
    /// The module's name in reports.
    pub name: &'a [u8],
    /// The build ID that the file must have.
    pub build_id: Option<BuildId>,
    /// Whether that ID was noted as the module was mapped. Otherwise the recorder read it later,
    /// from whatever was at the path by then.
    pub build_id_is_certain: bool,
    /// The module's own recorded build ID, whichever of its files is wanted.
    pub module_build_id: Option<BuildId>,
    /// How the module's code was mapped, which the segments of its binary must agree with.
    pub mapping: Option<CodeMapping>,
    /// The name or path by which another file refers to the wanted one. May be empty.
    pub link: &'a [u8],
    /// A process that mapped the module.
    pub pid: Option<u32>,
    /// The system that ran the module.
    pub origin: Origin<'a>,
}

impl<'a> Request<'a> {
    /// A request for one of a module's files.
    pub fn new(modules: &'a Modules, id: ModuleId, want: Want) -> Self {
        Request {
            want,
            module: id,
            stamp: modules.stamp(id),
            salt: modules.salt(id),
            kind: modules[id].kind,
            path: modules.path(id),
            name: modules.name(id),
            build_id: modules.build_id(id),
            build_id_is_certain: modules[id].mapped_build_id.is_some(),
            module_build_id: modules.build_id(id),
            mapping: modules.code_mapping(id),
            link: b"",
            pid: modules.user(id),
            origin: Origin::of(modules, id),
        }
    }
}

impl Request<'_> {
    /// The checksum that the code of a wanted binary must have, if one was noted.
    pub fn digest(&self) -> Option<u32> {
        match (self.want, self.kind) {
            (Want::Binary, ModuleKind::File(inode)) if inode.digest != 0 => Some(inode.digest),
            _ => None,
        }
    }
}

impl<'a> Origin<'a> {
    pub(super) fn of(modules: &'a Modules, id: ModuleId) -> Self {
        let system = modules.system(id);
        let kernel = system.kernel.and_then(|id| match modules[id].kind {
            ModuleKind::Kernel { anchor, anchor_address } => Some(Origin {
                kernel_build_id: modules.build_id(id),
                anchor: modules.string(anchor),
                anchor_address,
                ..Origin::default()
            }),
            _ => None,
        });
        let arch = Some(system.arch).filter(|&arch| arch != Arch::Unknown);
        Origin { arch, file: system.file, ..kernel.unwrap_or_default() }
    }
}
