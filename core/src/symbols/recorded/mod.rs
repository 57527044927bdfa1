//! The names that a recording carries in itself.

mod blocks;
mod embedded;
mod encode;
mod simpleperf;
mod writer;

pub(crate) use blocks::NameBlocks;
pub use embedded::EMBEDDED_NAMES_FEATURE;
pub use writer::{NameWriter, NamesDue};

use super::generated::has_jit_clock;
use super::table::SymbolIndex;
use super::{Accept, KeptFile, Locator, Miss, Request, Want};
use crate::bytes::Bytes;
use crate::collections::{HashMap, StringId, Strings, Vec};
use crate::format::{Feature, Metadata, Record, RecordKind};
use crate::module::{FileScopes, KERNEL_NAME, ModuleId, ModuleKind, Modules, Scope};
use crate::{Endian, Heap, Result, Source};

/// The symbols of one file, which are mostly just those that were hit.
#[derive(Debug)]
struct FileSymbols {
    table: SymbolIndex,
    /// The address of the frame offset `base_offset`.
    base_address: u64,
    /// `None` if it is the offset at which the file's code was mapped.
    base_offset: Option<u64>,
}

/// The two kinds of function that perfcore stores for user code.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stored {
    Symbols,
    /// Those of stripped code, which any symbol is better than.
    Ranges,
}

/// The path of a file or the name of kernel code, and which of several it is. That number has the
/// [salt](Scope::salt) of its scope mixed in.
type FileKey = (StringId, u64);

/// The symbols that a recording carries itself, from perfcore or simpleperf, which need no binary.
#[derive(Debug)]
pub(super) struct Recorded {
    strings: Strings,
    listed: HashMap<FileKey, FileSymbols>,
    /// By [`Stored`], the functions of user code that were hit. Each file has a table for each way in
    /// which its offsets relate to addresses.
    stored: [HashMap<FileKey, Vec<FileSymbols>>; 2],
    /// For each process with a jitdump, the part of it that was hit.
    excerpts: HashMap<FileKey, Vec<u8>>,
    /// The bytes that those were made of.
    taken: usize,
    /// Whether some did not fit in memory.
    pub has_dropped_names: bool,
    /// Whether times are those of a jitdump.
    pub has_jit_clock: bool,
    /// Grows whenever a jitdump may have grown.
    pub round: u64,
    /// The files that old versions of simpleperf refer to by number.
    numbered: HashMap<u64, FileKey>,
    /// The process, start and end of each function from a perf map, until the machine takes them.
    pub listed_code: Vec<(u32, u64, u64)>,
    /// By path, where the dex files start in each file that has some.
    #[cfg(feature = "java")]
    dex_starts: HashMap<FileKey, Vec<u64>>,
    /// Whether there is a table for interpreted or JIT-compiled Java.
    #[cfg(feature = "java")]
    pub has_java: bool,
    /// For each feature, how much of it has been read.
    progress: [usize; 3],
    /// Copies of kallsyms and images of the vDSO, by the names of their modules.
    images: HashMap<FileKey, Vec<u8>>,
    /// For each file, the release of its kernel and the name of its host.
    systems: Vec<[StringId; 2]>,
    /// Set while one of several files is read.
    scopes: Option<FileScopes>,
    /// The functions that those have brought, since most files repeat them. Each has its size, by
    /// a hash of its instance, its block's kind and its offset, and by its path.
    known: HashMap<(u64, u32), u64>,
}

impl Recorded {
    pub fn new(heap: &Heap) -> Self {
        Recorded {
            strings: Strings::new(heap),
            listed: HashMap::new(heap),
            stored: [HashMap::new(heap), HashMap::new(heap)],
            excerpts: HashMap::new(heap),
            taken: 0,
            has_dropped_names: false,
            has_jit_clock: false,
            round: 1,
            numbered: HashMap::new(heap),
            listed_code: Vec::new(heap),
            #[cfg(feature = "java")]
            dex_starts: HashMap::new(heap),
            #[cfg(feature = "java")]
            has_java: false,
            progress: [0; 3],
            images: HashMap::new(heap),
            systems: Vec::new(heap),
            scopes: None,
            known: HashMap::new(heap),
        }
    }

    /// Starts on one of several files.
    pub fn enter_file(&mut self, scopes: FileScopes) {
        (self.scopes, self.progress) = (Some(scopes), [0; 3]);
        self.numbered.clear();
    }

    /// See [`FileScopes::of`].
    fn scope(&self, key: &[u8], is_kernels: bool) -> Scope {
        self.scopes.as_ref().map(|scopes| scopes.of(key, is_kernels)).unwrap_or_default()
    }

    /// The copy of kallsyms or the image of the vDSO, by the name of its module. Empty if there is none.
    pub fn image(&self, name: &[u8], salt: u64) -> &[u8] {
        self.strings
            .find(name)
            .and_then(|name| self.images.get(&(name, salt)))
            .map_or(&[], |image| image)
    }

    /// The same for the file that is being read.
    fn image_mut(&mut self, name: &[u8]) -> Result<&mut Vec<u8>> {
        let key = (self.strings.intern(name)?, self.scope(name, true).salt());
        self.images.get_or_insert(key, Vec::new(self.strings.heap()))
    }

    /// Takes in what is new since the last call.
    pub fn add_metadata(&mut self, metadata: &Metadata) -> Result<()> {
        /// Reads the start of a section, and returns how much it used.
        type Read = fn(&mut Recorded, &[u8], usize) -> Result<usize>;
        let readers: [(Feature, Read); 3] = [
            (Feature::SIMPLEPERF_FILE, Self::read_simpleperf_files),
            (Feature::SIMPLEPERF_FILE2, Self::read_simpleperf_messages),
            (EMBEDDED_NAMES_FEATURE, Self::read_embedded),
        ];
        self.round += 1;
        self.has_jit_clock =
            metadata.events().iter().any(|event| !event.is_absent() && has_jit_clock(event.attr()));
        let file = usize::from(metadata.file().unwrap_or(0));
        self.systems.resize(file + 1, [StringId::EMPTY; 2])?;
        for (text, feature) in
            self.systems[file].iter_mut().zip([Feature::OSRELEASE, Feature::HOSTNAME])
        {
            *text = self.strings.intern(metadata.text(feature).unwrap_or_default())?;
        }
        for (index, (feature, read)) in readers.into_iter().enumerate() {
            if let Some(section) = metadata.feature(feature) {
                self.progress[index] =
                    read(self, section, self.progress[index].min(section.len()))?;
            }
        }
        Ok(())
    }

    pub fn add_record(&mut self, record: &Record<'_>) -> Result<()> {
        self.round += u64::from(record.kind == RecordKind::FINISHED_ROUND);
        match Feature::piece_in(record) {
            Some((Feature::NAMES, block)) => {
                self.read_blocks(&mut Bytes::new(block, Endian::Little))
            }
            _ => self.add_simpleperf_record(record),
        }
    }

    fn list(
        &mut self,
        path: &[u8],
        start: u64,
        base_address: u64,
        base_offset: Option<u64>,
    ) -> Result<(FileKey, &mut SymbolIndex)> {
        let key = (self.strings.intern(path)?, start ^ self.scope(path, true).salt());
        let listed =
            FileSymbols { table: SymbolIndex::new(self.strings.heap()), base_address, base_offset };
        Ok((key, &mut self.listed.get_or_insert(key, listed)?.table))
    }

    /// Whether the recording carries no symbol at all.
    #[inline]
    pub fn has_no_symbols(&self) -> bool {
        self.listed.is_empty() && self.stored.iter().all(HashMap::is_empty)
    }

    /// Whether [`find`](Self::find) may have an answer for the module.
    pub fn lists(&self, modules: &Modules, id: ModuleId) -> bool {
        let is_listed = |path| self.listed.get(&(path, modules.salt(id))).is_some();
        match modules[id].kind {
            ModuleKind::KernelModule { .. } => !self.listed.is_empty(),
            _ => self.strings.find(modules.path(id)).is_some_and(is_listed),
        }
    }

    /// The table that covers an offset in a module, and the offset's address in that table.
    pub fn find(
        &mut self,
        modules: &Modules,
        id: ModuleId,
        offset: u64,
    ) -> Option<(&SymbolIndex, u64)> {
        if self.listed.is_empty() {
            return None;
        }
        let places = match modules[id].kind {
            // simpleperf lists what it took from kallsyms under the kernel.
            ModuleKind::KernelModule { start } => [
                Some((modules.name(id), start, offset)),
                Some((modules.path(id), 0, offset)),
                Some((KERNEL_NAME, 0, start.wrapping_add(offset))),
            ],
            _ => [Some((modules.path(id), 0, offset)), None, None],
        };
        let (key, address) = places.into_iter().flatten().find_map(|(path, start, offset)| {
            let key = (self.strings.find(path)?, start ^ modules.salt(id));
            let listed = self.listed.get_mut(&key)?;
            let mapped = || {
                let offset = modules.code_mapping(id).map(|mapping| mapping.offset);
                offset.or((listed.base_address == 0).then_some(0))
            };
            let address = offset
                .wrapping_sub(listed.base_offset.or_else(mapped)?)
                .wrapping_add(listed.base_address);
            listed.table.finish();
            listed.table.find(address).map(|_| (key, address))
        })?;
        Some((&self.listed.get(&key)?.table, address))
    }

    fn key_of(&self, modules: &Modules, id: ModuleId) -> Option<FileKey> {
        let instance = embedded::instance(&modules[id]) ^ modules.salt(id);
        Some((self.strings.find(modules.path(id))?, instance))
    }

    /// Whether perfcore stored any function of this user code.
    pub fn has_stored(&self, modules: &Modules, id: ModuleId, kind: Stored) -> bool {
        self.key_of(modules, id).is_some_and(|key| self.stored[kind as usize].get(&key).is_some())
    }

    /// The table of those that covers an offset, and the offset's address in that table.
    pub fn find_stored(
        &mut self,
        modules: &Modules,
        id: ModuleId,
        offset: u64,
        kind: Stored,
    ) -> Option<(&SymbolIndex, u64)> {
        let key = self.key_of(modules, id)?;
        self.stored[kind as usize].get_mut(&key)?.iter_mut().find_map(
            |FileSymbols { table, base_address, .. }| {
                let address = offset.wrapping_add(*base_address);
                table.finish();
                table.find(address).is_some().then_some((&*table, address))
            },
        )
    }

    /// The part of a process's jitdump that the recording has brought so far.
    pub fn excerpt(&self, modules: &Modules, id: ModuleId) -> &[u8] {
        self.key_of(modules, id).and_then(|key| self.excerpts.get(&key)).map_or(&[], |it| it)
    }

    pub fn files<'a>(&'a self, others: &'a mut dyn Locator) -> RecordedFiles<'a> {
        RecordedFiles { recorded: self, others }
    }
}

/// A locator that offers what a recording holds, and then asks another, which it tells where the
/// recording was made.
pub struct RecordedFiles<'a> {
    recorded: &'a Recorded,
    others: &'a mut dyn Locator,
}

impl Locator for RecordedFiles<'_> {
    fn search(&mut self, request: &Request<'_>, accept: &mut Accept<'_>) -> Result<Option<Miss>> {
        let Recorded { strings, systems, .. } = self.recorded;
        if let (Want::Binary, ModuleKind::Vdso { low }) = (request.want, request.kind)
            && let vdso = self.recorded.image(b"[vdso]", request.salt)
            && vdso.get(4).is_some_and(|&class| (class == object::elf::ELFCLASS32.0) == low)
            && accept(&vdso)?
        {
            return Ok(None);
        }
        let mut request = *request;
        let system = systems.get(usize::from(request.origin.file)).copied().unwrap_or_default();
        [request.origin.release, request.origin.hostname] = system.map(|text| &strings[text]);
        self.others.search(&request, accept)
    }

    fn can_keep(&self) -> bool {
        self.others.can_keep()
    }

    fn keep(&mut self) -> Option<KeptFile> {
        self.others.keep()
    }

    fn kept(&self, file: KeptFile) -> Option<&dyn Source> {
        self.others.kept(file)
    }
}
