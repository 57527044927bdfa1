//! The names of frames.

use core::ops::Range;

#[cfg(feature = "dwarf")]
use super::dwarf::DebugInfo;
use super::load::{Found, Loader, Names};
#[cfg(not(feature = "dwarf"))]
use super::location::DebugInfo;
use super::recorded::{Recorded, RecordedFiles};
use super::sampled::{ModuleOffset, SampledSymbols, SymbolId};
use super::zip::Libraries;
use super::{Form, Locator, Miss, Request, Want};
use crate::collections::{CompactSort, HashMap, Vec};
use crate::format::{Metadata, Record};
use crate::module::{Frame, ModuleId, ModuleKind, Modules};
use crate::{Error, Heap, LinkAddress, Result};

const NO_ROOM: Miss = Miss::Unreadable(Error::OutOfMemory);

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
    heap: Heap,
    pub(super) recorded: Recorded,
    /// By the module, and the offset at which the binary starts in it.
    loaded: HashMap<(ModuleId, u64), Found<Names>>,
    archives: HashMap<ModuleId, Libraries>,
    misses: HashMap<ModuleId, Miss>,
    /// The modules for which [`Symbolizer::symbol_range`] found no file.
    unfound_early: HashMap<ModuleId, ()>,
    pub(super) sampled: SampledSymbols,
    pub(super) debug_info: DebugInfo,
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
            debug_info: DebugInfo::new(heap),
            tables: Vec::new(heap),
            has_given_up: false,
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

    /// Forgets all that came from files, and which were not found. Symbols get new numbers.
    pub(crate) fn forget_files(&mut self) {
        let mut fresh = Symbolizer::new(&self.heap);
        fresh.set_demangling(self.demangles());
        self.recorded = core::mem::replace(self, fresh).recorded;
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

    /// Takes in simpleperf's records, and ignores others. The tables of its versions before 2019
    /// also need the `MMAP` and `MMAP2` records, since they count from where code was mapped.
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
        let found = self.find(locator, modules, ModuleOffset { module, offset }, false)?;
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
        !modules.path(module).ends_with(b".apk") && !self.recorded.lists(modules, module)
    }

    /// A place that was not hit may be padding, which is no reason to read more of a whole file.
    fn find(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        place: ModuleOffset,
        is_hit: bool,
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
        if let Some(symbol) = self.sampled.find_in((names, start), locator, place, address.0)? {
            return Ok(Ok(symbol));
        }
        let gap = names.gap;
        let Some(Ok(names)) = self.loaded.get_mut(&(id, start)) else { return Ok(Err(gap)) };
        if names.ranges.is_none() && (is_hit || !names.is_whole()) {
            let loader = Loader { heap, locator, modules, id, path, recorded_kallsyms };
            names.ranges = Some(loader.load_ranges()?);
        }
        let range = self.sampled.find_range((names, path), place, address.0)?;
        if range.is_some() && is_hit {
            self.misses.get_or_insert(id, gap)?;
        }
        Ok(range.ok_or(gap))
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

    /// The same, with parameters also if an overload has been named since.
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
