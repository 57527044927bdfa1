//! The names of frames.

use core::ops::Range;

use super::demangle::demangle;
#[cfg(feature = "dwarf")]
use super::dwarf::DebugInfo;
use super::jit::JitDump;
use super::load::{Found, Loader, Names};
#[cfg(not(feature = "dwarf"))]
use super::location::DebugInfo;
use super::recorded::{Recorded, RecordedFiles};
use super::sampled::{ModuleOffset, SampledSymbols, SymbolId};
use super::zip::Libraries;
use super::{Locator, Miss, Request, Want};
use crate::collections::{CompactSort, HashMap, Vec};
use crate::format::{Metadata, Record};
use crate::module::{Frame, ModuleId, ModuleKind, Modules};
use crate::{Error, Heap, LinkAddress, Result};

const NO_ROOM: Miss = Miss::Unreadable(Error::OutOfMemory);

/// What is known of a frame's function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lookup {
    /// The function.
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
    heap: Heap,
    pub(super) recorded: Recorded,
    /// By the module, and the offset at which the binary starts in it.
    loaded: HashMap<(ModuleId, u64), Found<Names>>,
    archives: HashMap<ModuleId, Libraries>,
    misses: HashMap<ModuleId, Miss>,
    /// The modules for which [`Symbolizer::symbol_range`] found no file.
    unfound_early: HashMap<ModuleId, ()>,
    pub(super) sampled: SampledSymbols,
    /// By the module of their processes' code.
    pub(super) dumps: HashMap<ModuleId, JitDump>,
    pub(super) debug_info: DebugInfo,
    pub(super) demangles: bool,
    /// The size of each table in `loaded`, where the heap counts, and its key.
    tables: Vec<(usize, (ModuleId, u64))>,
    has_given_up: bool,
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
            debug_info: DebugInfo::new(heap),
            demangles: true,
            tables: Vec::new(heap),
            has_given_up: false,
        }
    }

    pub(super) fn heap(&self) -> &Heap {
        &self.heap
    }

    /// Whether names are demangled, which they are at first.
    pub fn set_demangling(&mut self, demangles: bool) {
        self.demangles = demangles;
    }

    /// Whether they are.
    pub fn demangles(&self) -> bool {
        self.demangles
    }

    /// Forgets all that came from files, and which were not found. Symbols get new numbers.
    pub(crate) fn forget_files(&mut self) {
        let fresh = Symbolizer { demangles: self.demangles, ..Symbolizer::new(&self.heap) };
        // What was known of a dump at which time cannot be learnt again.
        Symbolizer { recorded: self.recorded, dumps: self.dumps, .. } =
            core::mem::replace(self, fresh);
        self.recorded.round += 1;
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

    /// Takes in the names in a recording's features. Call it again if more features arrive.
    pub fn add_metadata(&mut self, metadata: &Metadata) -> Result<()> {
        self.recorded.add_metadata(metadata)
    }

    /// Takes in the records that carry names, and ignores others. The tables of simpleperf before
    /// 2019 also need the `MMAP` and `MMAP2` records, since they count from where code was mapped.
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
        let found = match self.find(locator, modules, ModuleOffset { module: frame.module, offset })
        {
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

    /// The symbol at an offset, and offsets around it that are sure to be in the same one.
    ///
    /// This is asked before the whole recording is read. A file that is not found may yet be found
    /// through a later process, so a failure leaves no trace.
    pub(crate) fn symbol_range(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        module: ModuleId,
        offset: u64,
    ) -> Result<Option<(SymbolId, Range<u64>)>> {
        if !self.has_one_table(modules, module) || self.unfound_early.get(&module).is_some() {
            return Ok(None);
        }
        let found = self.find(locator, modules, ModuleOffset { module, offset })?;
        let Some(Ok(names)) = self.loaded.get(&(module, 0)) else {
            self.loaded.remove(&(module, 0));
            return self.unfound_early.insert(module, ()).map(|_| None);
        };
        let range = || {
            let address = names.placement.address(offset)?.0;
            let (symbol, addresses) = (found.ok()?, names.symbol_range(address)?);
            let start = offset.checked_sub(address - addresses.start)?;
            let end = offset.checked_add(addresses.end - address)?;
            let is_placed =
                |offset, wanted| names.placement.address(offset) == Some(LinkAddress(wanted));
            (is_placed(start, addresses.start) && is_placed(end - 1, addresses.end - 1))
                .then_some((symbol, start..end))
        };
        Ok(range())
    }

    /// An archive has a table for each library, and a recording may carry a second one.
    fn has_one_table(&self, modules: &Modules, module: ModuleId) -> bool {
        let is_generated = matches!(modules[module].kind, ModuleKind::Generated(_));
        !is_generated
            && !self.prefers_stored(modules, module)
            && !modules.path(module).ends_with(b".apk")
            && !self.recorded.lists(modules, module)
    }

    fn find(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        place: ModuleOffset,
    ) -> Result<Found<SymbolId>> {
        let id = place.module;
        if modules[id].kind == ModuleKind::KernelFunction {
            return self.sampled.add(place, place.offset, (0, 0), modules.path(id)).map(Ok);
        }
        if let Some((table, address)) = self.recorded.find(modules, id, place.offset)
            && let Some(symbol) = self.sampled.find(table, locator, place, address)?
        {
            return Ok(Ok(symbol));
        }
        if matches!(modules[id].kind, ModuleKind::Generated(_)) {
            return self.find_generated(locator, modules, place);
        }
        if self.prefers_stored(modules, id)
            && let Some(symbol) = self.find_stored(locator, modules, place)?
        {
            return Ok(Ok(symbol));
        }
        let in_file = self.find_in_file(locator, modules, id, place)?;
        if in_file.is_err()
            && let Some(symbol) = self.find_stored(locator, modules, place)?
        {
            return Ok(Ok(symbol));
        }
        Ok(in_file.map_err(|miss| match miss {
            Miss::NotFound | Miss::OtherKernel if self.recorded.has_dropped_names => NO_ROOM,
            miss => miss,
        }))
    }

    /// Only a build ID proves that a file has the names of what ran: a digest misses a function that
    /// was renamed. With that proof the file comes first, since it knows where all its functions end.
    fn prefers_stored(&self, modules: &Modules, id: ModuleId) -> bool {
        modules.build_id(id).is_none() && self.recorded.has_hits(modules, id)
    }

    /// Looks among the names that perfcore stored for user code.
    pub(super) fn find_stored(
        &mut self,
        locator: &dyn Locator,
        modules: &Modules,
        place: ModuleOffset,
    ) -> Result<Option<SymbolId>> {
        let Some((table, address)) = self.recorded.find_hit(modules, place.module, place.offset)
        else {
            return Ok(None);
        };
        self.sampled.find(table, locator, place, address)
    }

    /// Looks in the binary or the list of module `id`.
    pub(super) fn find_in_file(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        id: ModuleId,
        place: ModuleOffset,
    ) -> Result<Found<SymbolId>> {
        let (heap, recorded_kallsyms) = (&self.heap, &self.recorded.kallsyms[..]);
        let locator = &mut self.recorded.files(locator);
        if modules.path(id).ends_with(b".apk") && self.archives.get(&id).is_none() {
            let request = Request::new(modules, id, Want::Binary);
            self.archives.insert(id, Libraries::list(heap, locator, &request)?)?;
        }
        let library = self.archives.get(&id).and_then(|libraries| libraries.at(place.offset));
        let (start, path) = library.unwrap_or((0, modules.path(id)));
        let names = loop {
            match self.loaded.get(&(id, start)) {
                Some(Ok(names)) => break names,
                Some(Err(miss)) => return Ok(Err(*miss)),
                None => self.loaded.reserve(1)?,
            }
            let used = heap.used();
            let names =
                match (Loader { heap, locator, modules, id, path, recorded_kallsyms }).load() {
                    // One large table that does not fit is no reason to go without the others.
                    Err(Error::OutOfMemory) => Err(NO_ROOM),
                    Ok(Ok(_)) if heap.is_crowded() => Err(NO_ROOM),
                    result => result?,
                };
            if names.is_ok() {
                self.tables.push((heap.used().saturating_sub(used), (id, start)))?;
            }
            self.loaded.insert((id, start), names)?;
        };
        let Some(address) = names.placement.address(place.offset - start) else {
            return Ok(Err(Miss::NoSymbol));
        };
        Ok(self.sampled.find_in((names, id, start), locator, place, address.0)?.ok_or(names.gap))
    }

    /// Why a frame in this module had no symbol, if one had none.
    pub fn miss_reason(&self, module: ModuleId) -> Option<Miss> {
        self.misses.get(&module).copied()
    }

    /// The name to show: C++ without its parameters, and Rust without its hash.
    pub fn name(&mut self, id: SymbolId) -> Result<&[u8]> {
        let SampledSymbols { symbols, names, .. } = &mut self.sampled;
        let symbol = &mut symbols[id.index()];
        if self.demangles && symbol.demangled.is_none() {
            let mut text = Vec::new(&self.heap);
            let is_mangled = demangle(&names[symbol.raw_name], &mut text)?;
            symbol.demangled =
                Some(if is_mangled { names.intern(&text)? } else { symbol.raw_name });
        }
        Ok(&names[symbol.demangled.filter(|_| self.demangles).unwrap_or(symbol.raw_name)])
    }

    /// The name as its table has it.
    pub fn raw_name(&self, id: SymbolId) -> &[u8] {
        &self.sampled.names[self.sampled.symbols[id.index()].raw_name]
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
