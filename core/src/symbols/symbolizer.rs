//! The names of frames.

#[cfg(feature = "dwarf")]
use super::dwarf::DebugInfo;
#[cfg(feature = "java")]
use super::java::{JavaCache, JavaOptions};
use super::jit::JitDump;
use super::load::{Found, Names};
#[cfg(not(feature = "dwarf"))]
use super::location::DebugInfo;
use super::miss::NO_ROOM;
use super::recorded::{Recorded, RecordedFiles};
use super::sampled::{ModuleOffset, SampledSymbols, SymbolId};
use super::zip::Libraries;
use super::{Form, Locator, Miss, RunAll};
use crate::collections::{CompactSort, HashMap, Vec};
use crate::format::{Metadata, Record};
use crate::module::{FileScopes, Frame, ModuleId, Modules};
use crate::{Error, Heap, Result};

/// What is known of a frame's function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lookup {
    /// The function, which may be only a [range](Symbolizer::is_range).
    pub symbol: Option<SymbolId>,
    /// How far into the function the frame is, or 0.
    pub offset: u64,
    /// The number to show in place of a name: a file offset, or else a runtime address.
    pub address: u64,
    /// Why there is no symbol.
    pub miss: Option<Miss>,
}

/// Turns frames into symbols. It reads a module's tables when a frame in it is first looked up.
///
/// A session owns it together with the [`Locator`] and the [`Modules`] that its numbers refer to.
#[derive(Debug)]
pub struct Symbolizer {
    pub(super) heap: Heap,
    pub(super) recorded: Recorded,
    /// By the module, and the offset at which the binary starts in it.
    pub(super) loaded: HashMap<(ModuleId, u64), Found<Names>>,
    pub(super) archives: HashMap<ModuleId, Libraries>,
    pub(super) misses: HashMap<ModuleId, Miss>,
    /// The modules for which [`Symbolizer::symbol_range`] found no file.
    pub(super) unfound_early: HashMap<ModuleId, ()>,
    pub(super) sampled: SampledSymbols,
    /// By the module of their processes' code.
    pub(super) dumps: HashMap<ModuleId, JitDump>,
    /// The generated code whose files are known to be as they were read.
    pub(super) up_to_date: HashMap<ModuleId, ()>,
    pub(super) debug_info: DebugInfo,
    /// The size of each table in `loaded`, where the heap counts, and its key.
    pub(super) tables: Vec<(usize, (ModuleId, u64))>,
    has_given_up: bool,
    pub(crate) run_all: Option<RunAll>,
    #[cfg(feature = "java")]
    pub(crate) java: JavaOptions,
    #[cfg(feature = "java")]
    pub(super) java_cache: JavaCache,
}

impl Symbolizer {
    /// A symbolizer that has read nothing yet.
    pub fn new(heap: &Heap) -> Self {
        Symbolizer {
            heap: heap.clone(),
            recorded: Recorded::new(heap),
            loaded: HashMap::new(heap),
            archives: HashMap::new(heap),
            misses: HashMap::new(heap),
            unfound_early: HashMap::new(heap),
            sampled: SampledSymbols::new(heap),
            dumps: HashMap::new(heap),
            up_to_date: HashMap::new(heap),
            debug_info: DebugInfo::new(heap),
            tables: Vec::new(heap),
            has_given_up: false,
            run_all: None,
            #[cfg(feature = "java")]
            java: JavaOptions::new(heap),
            #[cfg(feature = "java")]
            java_cache: JavaCache::new(heap),
        }
    }

    /// Whether names are demangled, which they are at first.
    pub fn set_demangling(&mut self, demangles: bool) {
        self.sampled.names.demangles = demangles;
    }

    /// Whether they are.
    pub fn demangles(&self) -> bool {
        self.sampled.names.demangles
    }

    /// Takes over what the user chose for `other`, which is about to be dropped.
    pub(crate) fn take_options(&mut self, other: &mut Symbolizer) {
        self.set_demangling(other.demangles());
        self.run_all = other.run_all;
        #[cfg(feature = "java")]
        core::mem::swap(&mut self.java, &mut other.java);
    }

    /// Forgets all that came from files, and which were not found. Symbols get new numbers.
    pub(crate) fn forget_files(&mut self) {
        let mut fresh = Symbolizer::new(&self.heap);
        fresh.take_options(self);
        // What was known of a dump at which time cannot be learnt again.
        Symbolizer { recorded: self.recorded, dumps: self.dumps, .. } =
            core::mem::replace(self, fresh);
        self.recorded.round += 1;
    }

    /// The same for some modules. Symbols keep their numbers, but those modules get new ones.
    pub(crate) fn forget_modules(&mut self, is_forgotten: &dyn Fn(ModuleId) -> bool) {
        self.loaded.remove_if(|&(id, _)| is_forgotten(id));
        self.tables.retain(|&mut (_, (id, _))| !is_forgotten(id));
        self.archives.remove_if(|&id| is_forgotten(id));
        self.misses.remove_if(|&id| is_forgotten(id));
        self.unfound_early.remove_if(|&id| is_forgotten(id));
        self.sampled.forget_modules(is_forgotten);
        self.debug_info.forget_modules(is_forgotten);
        self.forget_java();
        self.recorded.round += 1;
    }

    #[cold]
    fn forget_java(&mut self) {
        #[cfg(feature = "java")]
        {
            self.java_cache = JavaCache::new(&self.heap);
        }
    }

    /// Frees what is left of modules that no longer exist. Symbols may get new numbers.
    pub(crate) fn sweep(&mut self, is_vacant: &dyn Fn(ModuleId) -> bool) {
        self.dumps.remove_if(|&id| is_vacant(id));
        self.expect_new_code();
        self.sampled.sweep();
    }

    /// Lets the tables that did not fit be tried again.
    pub(crate) fn retry_tables(&mut self) {
        self.loaded.retain(|names| !matches!(names, Err(NO_ROOM)));
        self.misses.retain(|miss| *miss != NO_ROOM);
    }

    /// Says that JIT compilers may have written more since their files were read.
    pub(crate) fn expect_new_code(&mut self) {
        self.up_to_date.clear();
    }

    /// The same, and has each jitdump read on whether or not it seems to have changed.
    pub(crate) fn start_round(&mut self) {
        self.recorded.round += 1;
        self.expect_new_code();
    }

    /// Frees the symbol tables and the DWARF, which are read again if they are needed again.
    pub(crate) fn free_tables(&mut self) {
        self.debug_info.free(false);
        while let Some((_, key)) = self.tables.pop() {
            self.loaded.remove(&key);
        }
    }

    /// Frees them for good if other things need their memory: the DWARF, and then the largest
    /// tables. Reading them again and again would take for ever.
    #[inline]
    pub(crate) fn make_room(&mut self) {
        if self.heap.is_crowded() {
            self.give_up();
        }
    }

    #[cold]
    fn give_up(&mut self) {
        self.has_given_up |= self.debug_info.free(true);
        self.tables.sort_compactly();
        while self.heap.is_crowded()
            && let Some((_, key)) = self.tables.pop()
        {
            self.has_given_up = true;
            self.loaded.get_mut(&key).into_iter().for_each(|names| *names = Err(NO_ROOM));
        }
    }

    /// Whether that has left a module with names for only some of its frames.
    pub fn has_given_up(&self) -> bool {
        self.has_given_up
    }

    /// The number of modules whose DWARF did not fit.
    pub(crate) fn debug_info_dropped(&self) -> u64 {
        self.debug_info.dropped
    }

    /// From now on, the names that are taken in are those of another file.
    pub(crate) fn enter_file(&mut self, scopes: FileScopes) {
        self.recorded.enter_file(scopes);
    }

    /// Takes in the names in a recording's features. Call it again if more features arrive.
    pub fn add_metadata(&mut self, metadata: &Metadata) -> Result<()> {
        self.forget_java();
        self.recorded.add_metadata(metadata)
    }

    /// The process, start and end of each function that those features have newly brought from a
    /// perf map.
    pub(crate) fn take_listed_code(&mut self) -> Vec<(u32, u64, u64)> {
        self.recorded.listed_code.take()
    }

    /// Takes in the records that carry names, and ignores others.
    pub fn add_record(&mut self, record: &Record<'_>) -> Result<()> {
        self.recorded.add_record(record)
    }

    /// `others`, together with the files that the recording holds. Use it to unwind and annotate.
    pub fn files<'a>(&'a self, others: &'a mut dyn Locator) -> RecordedFiles<'a> {
        self.recorded.files(others)
    }

    /// The function of a frame. A return address is looked up one byte earlier.
    pub fn lookup(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        frame: Frame,
    ) -> Result<Lookup> {
        let offset = frame.offset.wrapping_sub(frame.role.call_adjustment());
        let mut lookup = Lookup { symbol: None, offset: 0, address: frame.offset, miss: None };
        self.make_room();
        let place = ModuleOffset { module: frame.module, offset };
        let found = match self.find(locator, modules, place, true) {
            Err(Error::OutOfMemory) if self.heap.is_limited() => {
                self.has_given_up = true;
                Err(NO_ROOM)
            }
            found => found?,
        };
        match found {
            Ok(id) => {
                (lookup.symbol, lookup.offset) =
                    (Some(id), frame.offset.wrapping_sub(self.start(id)))
            }
            Err(NO_ROOM) => {
                lookup.miss = self.misses.insert(frame.module, NO_ROOM).map(|_| Some(NO_ROOM))?
            }
            Err(miss) => lookup.miss = Some(*self.misses.get_or_insert(frame.module, miss)?),
        }
        Ok(lookup)
    }

    /// Why a frame in this module had no symbol or only a range, if one had.
    pub fn miss_reason(&self, module: ModuleId) -> Option<Miss> {
        self.misses.get(&module).copied()
    }

    /// Whether the function has no name, and is known only as a range of an unwinding table. It
    /// then goes by its file and address, as in `libz.so+0x1100`.
    pub fn is_range(&self, id: SymbolId) -> bool {
        self.sampled.symbols[id.index()].is_range
    }

    /// The name to show: Rust without its hash, and C++ without its parameters, unless an overload
    /// was named before it.
    pub fn name(&mut self, id: SymbolId) -> Result<&[u8]> {
        let SampledSymbols { symbols, names, .. } = &mut self.sampled;
        names.stable(symbols[id.index()].raw_name).map(|name| &names.strings[name])
    }

    /// A number that changes when a function loses the [name](Self::name) that it had.
    #[inline]
    pub fn name_serial(&self) -> usize {
        self.sampled.names.serial
    }

    /// The [name](Self::name), with parameters also if an overload has been named since.
    pub fn distinct_name(&mut self, id: SymbolId) -> Result<&[u8]> {
        let SampledSymbols { symbols, names, .. } = &mut self.sampled;
        let stable = names.stable(symbols[id.index()].raw_name)?;
        names.distinct(stable).map(|name| &names.strings[name])
    }

    /// The same for the name of an inlined function.
    pub(crate) fn distinct_inlined(&mut self, name: &[u8]) -> Result<&[u8]> {
        let names = &mut self.sampled.names;
        let name = names.strings.intern(name)?;
        names.distinct(name).map(|name| &names.strings[name])
    }

    /// Whether two functions that were named are overloads of one name.
    pub fn has_overloads(&self) -> bool {
        cfg!(feature = "cpp-demangle") && self.sampled.names.has_overloads
    }

    /// The name in one form, whatever other functions are called.
    pub fn name_as(&mut self, id: SymbolId, form: Form) -> Result<&[u8]> {
        let SampledSymbols { symbols, names, .. } = &mut self.sampled;
        names.spell(symbols[id.index()].raw_name, form).map(|name| &names.strings[name])
    }

    /// The same for a name that was shown.
    pub fn respell(&mut self, name: &[u8], form: Form) -> Result<&[u8]> {
        let names = &mut self.sampled.names;
        let name = names.strings.intern(name)?;
        names.respell(name, form).map(|name| &names.strings[name])
    }

    /// The name as its table has it.
    pub fn raw_name(&self, id: SymbolId) -> &[u8] {
        &self.sampled.names.strings[self.sampled.symbols[id.index()].raw_name]
    }

    /// The address as its table has it, which for an ELF file is the link-time address.
    pub fn address(&self, id: SymbolId) -> u64 {
        self.sampled.symbols[id.index()].address
    }

    /// The offset that a frame at the symbol's first instruction has.
    pub fn start(&self, id: SymbolId) -> u64 {
        self.sampled.symbols[id.index()].start
    }

    /// The length in bytes. 0 for a [`ModuleKind::KernelFunction`].
    pub fn size(&self, id: SymbolId) -> u64 {
        self.sampled.symbols[id.index()].size
    }

    /// The module that holds the symbol.
    pub fn module(&self, id: SymbolId) -> ModuleId {
        self.sampled.symbols[id.index()].module
    }
}
