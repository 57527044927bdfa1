//! Keeps the modules of several files apart, unless they are known to have the same names.
//!
//! | Code | Is one module for |
//! |---|---|
//! | A binary with a build ID | All files |
//! | Another binary | The files of one run of the recorder |
//! | The kernel, its modules and the vDSO | The files that have that kernel at the same address |
//! | Generated code, and all of simpleperf's | One file |

use super::{KERNEL_NAME, Level, Module, ModuleId, ModuleKind, Modules};
use crate::collections::{HashMap, Interner, StringId, Strings, Vec};
use crate::format::Part;
use crate::{Arch, BuildId, Endian, Heap, Result};

/// The files for which a path means the same code. The default is all files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    /// One of the numbers of a [`Part`], or 0.
    context: u32,
    /// What their tables of build IDs have for the path.
    listed: Option<BuildId>,
}

/// The exclusive or of an ID's 64-bit pieces.
pub(crate) fn folded(id: BuildId) -> u64 {
    id.as_bytes().chunks(8).fold(0, |sum, part| sum ^ Endian::Little.load(part))
}

impl Scope {
    /// What to mix into the keys of the names that files store for it. 0 for the default.
    pub fn salt(self) -> u64 {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let listed = self.listed.map_or(0, folded).wrapping_mul(GOLDEN_RATIO);
        (listed ^ u64::from(self.context)).wrapping_mul(GOLDEN_RATIO)
    }

    /// Whether the tables list the build whose ID folds to `instance`.
    pub fn lists(self, instance: u64) -> bool {
        self.listed.map(folded) == Some(instance)
    }
}

/// Gives the code of one file its scope.
#[derive(Debug)]
pub(crate) struct FileScopes {
    part: Part,
    keys: Strings,
    /// The build IDs that were known before the file's first record.
    listed: HashMap<StringId, BuildId>,
}

impl FileScopes {
    pub fn new(heap: &Heap, part: Part) -> Self {
        FileScopes { part, keys: Strings::new(heap), listed: HashMap::new(heap) }
    }

    /// See [`Modules::list_build_id`].
    pub fn list(&mut self, key: &[u8], build_id: BuildId) -> Result<()> {
        if !self.part.names_by_path {
            self.listed.insert(self.keys.intern(key)?, build_id)?;
        }
        Ok(())
    }

    /// The scope of the user code at path `key`, or of the kernel code with that name.
    pub fn of(&self, key: &[u8], is_kernels: bool) -> Scope {
        let Part { own, run, boot, is_from_perf, has_kernel_id, names_by_path, .. } = self.part;
        let listed = self.keys.find(key).and_then(|key| self.listed.get(&key)).copied();
        let is_kernels = is_kernels || key == b"[vdso]";
        let context = match listed {
            _ if names_by_path || key.starts_with(b"/tmp/perf-") && key.ends_with(b".map") => own,
            Some(_) if is_kernels => boot,
            Some(_) => 0,
            None if is_kernels && is_from_perf || key == KERNEL_NAME && has_kernel_id => boot,
            None => run,
        };
        Scope { context, listed }
    }
}

/// What is known of the system that one file is from.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct System {
    /// The file's place in the order of reading.
    pub file: u16,
    pub arch: Arch,
    pub kernel: Option<ModuleId>,
    /// How many modules there were before the file.
    first_module: usize,
}

/// What [`Modules`] has if it is that of several files. A module's stamp is then the number of its scope.
#[derive(Debug)]
pub(super) struct Joined {
    current: FileScopes,
    scopes: Interner<Scope>,
    systems: Vec<System>,
    /// The build IDs that came too late to be part of a scope, by its number and their key.
    late: HashMap<(u32, StringId), BuildId>,
    /// How many mappings had been noted before the current file.
    earlier_mappings: u64,
    /// A pointer, so that a program which reads only single files has no code for it.
    pub add: fn(&mut Modules, Module) -> Result<ModuleId>,
    pub list: fn(&mut Modules, StringId, BuildId) -> Result<()>,
}

impl Joined {
    pub fn build_id(&self, module: &Module, key: StringId) -> Option<BuildId> {
        let listed = self.scopes[module.stamp as usize].listed;
        listed.or_else(|| self.late.get(&(module.stamp, key)).copied())
    }
}

impl Modules {
    /// From now on, modules are those of another file.
    #[cold]
    pub(crate) fn enter_file(&mut self, current: FileScopes) -> Result<()> {
        let (heap, file) = (self.vacant.heap(), current.part.file);
        let (mut scopes, mut systems, late) = match self.joined.take() {
            Some(Joined { scopes, systems, late, .. }) => (scopes, systems, late),
            None => (Interner::new(heap), Vec::new(heap), HashMap::new(heap)),
        };
        let system = System { file, first_module: self.modules.len(), ..System::default() };
        let entered = scopes.intern(Scope::default()).and_then(|_| systems.push(system));
        let (earlier_mappings, add, list) = (self.mappings, Self::add_scoped, Self::list_late);
        self.joined = (!systems.is_empty()).then_some(Joined {
            current,
            scopes,
            systems,
            late,
            earlier_mappings,
            add,
            list,
        });
        entered
    }

    #[cold]
    fn add_scoped(&mut self, mut module: Module) -> Result<ModuleId> {
        let Some(joined) = &mut self.joined else { return self.number(module) };
        let is_proven = matches!(module.kind, ModuleKind::File(_))
            && module.mapped_build_id.is_some()
            && !joined.current.part.names_by_path;
        if !is_proven {
            let is_kernels = module.level() == Level::Kernel;
            let scope = joined.current.of(&self.strings[module.listing_key()], is_kernels);
            module.stamp = joined.scopes.intern(scope)?;
        }
        // In an earlier file, an inode with no generation may have been another binary.
        let earlier_mappings = joined.earlier_mappings;
        let is_current =
            |id: &ModuleId| self.users.get(id).is_some_and(|it| it.2 > earlier_mappings);
        let id = self.older(module).filter(is_current).map_or_else(|| self.number(module), Ok)?;
        if let Some(system) = self.joined.as_mut().and_then(|it| it.systems.last_mut())
            && matches!(module.kind, ModuleKind::Kernel { .. })
        {
            system.kernel.get_or_insert(id);
        }
        Ok(id)
    }

    #[cold]
    fn list_late(&mut self, key: StringId, build_id: BuildId) -> Result<()> {
        let Some(joined) = &mut self.joined else { return Ok(()) };
        for is_kernels in [false, true] {
            let scope = joined.current.of(&self.strings[key], is_kernels);
            if scope.listed.is_none() {
                joined.late.insert((joined.scopes.intern(scope)?, key), build_id)?;
            }
        }
        Ok(())
    }

    /// Notes the architecture of the file that is being read.
    pub(crate) fn set_arch(&mut self, arch: Arch) {
        self.arch = arch;
        self.joined.iter_mut().flat_map(|it| it.systems.last_mut()).for_each(|it| it.arch = arch);
    }

    /// Whether the modules are those of several files.
    #[inline]
    pub fn is_joined(&self) -> bool {
        self.joined.is_some()
    }

    /// How many modules there were before the file that is being read.
    pub(crate) fn earlier(&self) -> usize {
        self.joined.as_ref().and_then(|it| it.systems.last()).map_or(0, |it| it.first_module)
    }

    /// A number that tells the module from those which look alike in other files. 0 in a single one.
    pub fn salt(&self, id: ModuleId) -> u64 {
        self.joined.as_ref().map_or(0, |it| it.scopes[self[id].stamp as usize].salt())
    }

    /// The system of the first file that had the module.
    pub(crate) fn system(&self, id: ModuleId) -> System {
        let systems = self.joined.as_ref().map_or(&[][..], |joined| &joined.systems);
        let system = systems.iter().rfind(|system| system.first_module <= id.index());
        system.copied().unwrap_or_else(|| {
            // Recordings map the kernel before all else, so the search is cut short.
            let is_kernel = |&id: &ModuleId| matches!(self[id].kind, ModuleKind::Kernel { .. });
            let kernel = self.ids().take(1024).find(is_kernel);
            System { arch: self.arch, kernel, ..System::default() }
        })
    }
}
