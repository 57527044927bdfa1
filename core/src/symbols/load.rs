//! Finds the best source of names for a module, and reads it.

use core::ops::Range;

use super::image::{self, DebugLink, tolerate};
use super::plt::{self, Stubs};
use super::table::{DeferredNames, SymbolIndex, SymbolRow};
use super::{
    Locator, Miss, Placement, Request, Want, elf_table, go, jit_map, kallsyms, ranges, vdso,
};
use crate::elf::{Elf, SymbolTable};
use crate::module::{ModuleId, ModuleKind, Modules};
use crate::{Error, Heap, Result, Source};

/// All that names one module's addresses: its symbols and PLT stubs, and the placement that leads
/// to them from a frame's offset.
#[derive(Debug)]
pub(super) struct Names {
    pub placement: Placement,
    pub table: SymbolIndex,
    pub stubs: Stubs,
    /// The functions that the binary can unwind. `None` until an address has had no symbol.
    pub ranges: Option<SymbolIndex>,
    /// Why an address may lie outside every symbol.
    pub gap: Miss,
}

impl Names {
    fn new(placement: Placement, table: SymbolIndex, stubs: Stubs, gap: Miss) -> Self {
        Names { placement, table, stubs, ranges: None, gap }
    }

    /// Addresses around `address` that all have its function. `None` if it has none, or is in a stub.
    pub fn symbol_range(&self, address: u64) -> Option<Range<u64>> {
        let range = match self.table.find_range(address) {
            Some((_, range)) => range,
            // A symbol of unknown size may hold the first byte.
            None => {
                let (_, range) = self.ranges.as_ref()?.find_range(address)?;
                address..range.end.min(self.nameless_range(address)?.end)
            }
        };
        common_part(range, self.stubs.gap(address), address)
    }

    /// The function around an address that has no symbol. Linkers merge the unwinding entries of
    /// neighbours, so what has a name is left out of it.
    pub fn nameless_range(&self, address: u64) -> Option<Range<u64>> {
        let entries = self.ranges.as_ref()?.find(address)?;
        let (start, size) = (entries[0].address, entries.iter().map(SymbolRow::size).max()?);
        let unnamed = common_part(self.table.gap(address), self.stubs.gap(address), address)?;
        common_part(start..start.saturating_add(size), unnamed, address)
    }

    /// Whether the table has every function, so that no other file would add any.
    pub fn is_whole(&self) -> bool {
        self.gap == Miss::NoSymbol
    }

    pub fn listed(table: SymbolIndex, shift: u64) -> Self {
        let stubs = Stubs::new(table.text.heap());
        Names::new(Placement::Shifted(shift), table, stubs, Miss::NoSymbol)
    }
}

/// What two ranges share, if it holds `address`.
fn common_part(one: Range<u64>, other: Range<u64>, address: u64) -> Option<Range<u64>> {
    Some(one.start.max(other.start)..one.end.min(other.end)).filter(|it| it.contains(&address))
}

/// Something that was looked for, or why it was not found.
pub(super) type Found<T> = core::result::Result<T, Miss>;

/// Finds the best source of [`Names`] for one module among the files that a locator offers.
pub(super) struct Loader<'a> {
    pub heap: &'a Heap,
    pub locator: &'a mut dyn Locator,
    pub modules: &'a Modules,
    pub id: ModuleId,
    /// The module's path, or that of one library inside it.
    pub path: &'a [u8],
    /// The copy of kallsyms in the recording. May be empty.
    pub recorded_kallsyms: &'a [u8],
}

impl<'a> Loader<'a> {
    pub fn load(mut self) -> Result<Found<Names>> {
        let heap = self.heap;
        match self.modules[self.id].kind {
            ModuleKind::Unmapped(_) | ModuleKind::KernelFunction => Ok(Err(Miss::Unmapped)),
            ModuleKind::File(_) | ModuleKind::Vdso { .. } => self.load_elf(),
            ModuleKind::Anonymous { .. } => Ok(Err(Miss::NoJitMap)),
            ModuleKind::Generated(_) => {
                let read = |source: &dyn Source| Ok(Names::listed(jit_map::read(heap, source)?, 0));
                Ok(self.load_list(Want::JitMap, &read)?.map_err(|miss| match miss {
                    Miss::Unreadable(_) | Miss::ForeignJitFile | Miss::Denied => miss,
                    _ => Miss::NoJitMap,
                }))
            }
            ModuleKind::Kernel { anchor, anchor_address } => {
                let anchor = self.modules.string(anchor);
                self.load_kernel_code(&|source| {
                    let (mut table, listed) = kallsyms::read_kernel(heap, source, anchor)?;
                    // Without the anchor, a list from another boot would give wrong names.
                    if listed.is_none() && anchor_address != 0 && !anchor.is_empty() {
                        table.entries.clear();
                    }
                    let listed = listed.filter(|_| anchor_address != 0);
                    Ok(Names::listed(table, listed.map_or(0, |at| at.wrapping_sub(anchor_address))))
                })
            }
            ModuleKind::KernelModule { start } => {
                let (modules, id) = (self.modules, self.id);
                self.load_kernel_code(&|source| {
                    Ok(Names::listed(kallsyms::read_module(heap, source, modules, id, start)?, 0))
                })
            }
        }
    }

    /// The functions in the unwinding tables of a process's binary. Empty if they do not fit.
    pub fn load_ranges(self) -> Result<SymbolIndex> {
        let (heap, request) = (self.heap, self.request(Want::Binary));
        let mut found = SymbolIndex::new(heap);
        if matches!(request.kind, ModuleKind::File(_) | ModuleKind::Vdso { .. }) {
            let searched = image::search(heap, self.locator, &request, None, &mut |binary| {
                found = ranges::read(binary)?;
                Ok(true)
            });
            if searched == Err(Error::OutOfMemory) || heap.is_crowded() {
                return Ok(SymbolIndex::new(heap));
            }
            searched?;
        }
        Ok(found)
    }

    fn request(&self, want: Want) -> Request<'a> {
        Request { path: self.path, ..Request::new(self.modules, self.id, want) }
    }

    /// An ELF file comes first, because it has sizes, if a build ID can prove it right.
    fn load_kernel_code(
        &mut self,
        read: &dyn Fn(&dyn Source) -> Result<Names>,
    ) -> Result<Found<Names>> {
        let is_image = matches!(self.modules[self.id].kind, ModuleKind::Kernel { .. });
        let elf_first = is_image || self.modules.build_id(self.id).is_some();
        let from_elf = match elf_first.then(|| self.load_elf()).transpose()? {
            Some(Ok(names)) if names.is_whole() => return Ok(Ok(names)),
            other => other,
        };
        let recorded = read(&self.recorded_kallsyms)?;
        if !recorded.table.entries.is_empty() {
            return Ok(Ok(recorded));
        }
        let list_miss = match self.load_list(Want::Kallsyms, read)? {
            Ok(names) => return Ok(Ok(names)),
            Err(miss) => miss,
        };
        Ok(match from_elf.map_or_else(|| self.load_elf(), Ok)? {
            Err(Miss::NotFound) if is_image && list_miss == Miss::NotFound => {
                Err(Miss::OtherKernel)
            }
            Err(Miss::NotFound) if is_image => Err(Miss::KernelHidden),
            other => other,
        })
    }

    /// Reads the first list that has a symbol for the module.
    fn load_list(
        &mut self,
        want: Want,
        read: &dyn Fn(&dyn Source) -> Result<Names>,
    ) -> Result<Found<Names>> {
        let mut found = Err(Miss::NotFound);
        let held_back = self.locator.search(&self.request(want), &mut |source| {
            let names = tolerate(read(source))?.map_err(Miss::Unreadable);
            found = names.and_then(|names| {
                if names.table.entries.is_empty() { Err(Miss::NoSymbol) } else { Ok(names) }
            });
            Ok(found.is_ok())
        })?;
        Ok(found.map_err(|miss| held_back.unwrap_or(miss)))
    }

    /// The layout comes from the binary, and the names from whichever file has them all.
    fn load_elf(&mut self) -> Result<Found<Names>> {
        let (heap, modules, id) = (self.heap, self.modules, self.id);
        let request = self.request(Want::Binary);
        let mut reader = ElfReader { may_defer: self.locator.can_keep(), deferred: None };
        let (mut found, mut has_unplaced_code) = (None, false);
        let miss = image::search(heap, self.locator, &request, None, &mut |binary| {
            let mut names = reader.read_binary(binary, Placement::new(binary, modules, id)?)?;
            if matches!(request.kind, ModuleKind::Vdso { .. }) {
                vdso::name_bodies(&mut names.table, binary)?;
            }
            has_unplaced_code = binary.has_unplaced_code;
            found = Some((names, DebugLink::of(binary)?));
            Ok(true)
        })?;
        let Some((mut names, link)) = found else { return Ok(Err(miss.unwrap_or(Miss::NotFound))) };
        if !names.is_whole() {
            link.search(heap, self.locator, &request, &mut |debug_file| {
                let Some(symbols) = debug_file.full_symbols() else { return Ok(false) };
                (names.table, names.gap) =
                    (reader.read_full(debug_file, &symbols)?, Miss::NoSymbol);
                Ok(true)
            })?;
        }
        if has_unplaced_code {
            names.gap = Miss::Unreadable(Error::Unsupported(
                "without kallsyms, a module whose stubs come before its code",
            ));
        }
        if let Some(offset) = reader.deferred {
            names.table.deferred = self.locator.keep().map(|file| DeferredNames { file, offset });
        }
        names.table.finish();
        Ok(Ok(names))
    }
}

/// `strip --keep-symbol` leaves a table that is full only in name.
fn whole_symbols(binary: &Elf<'_>) -> Option<SymbolTable> {
    let exported = binary.dynamic_symbols().map_or(0, |exported| exported.entries.size);
    binary.full_symbols().filter(|full| exported <= full.entries.size)
}

struct ElfReader {
    may_defer: bool,
    /// Where the names are in the file that was read last, if they were left there.
    deferred: Option<u64>,
}

impl ElfReader {
    fn read_binary(&mut self, binary: &Elf<'_>, placement: Placement) -> Result<Names> {
        let heap = binary.heap();
        let stubs = tolerate(plt::read(binary))?.unwrap_or_else(|_| Stubs::new(heap));
        self.deferred = None;
        if let Some(symbols) = whole_symbols(binary)
            && let Ok(table) = tolerate(self.read_full(binary, &symbols))?
        {
            return Ok(Names::new(placement, table, stubs, Miss::NoSymbol));
        }
        let mut table = SymbolIndex::new(heap);
        for symbols in [binary.dynamic_symbols(), binary.full_symbols()].iter().flatten() {
            // One broken table does not cost the other.
            let _ = tolerate(elf_table::add(&mut table, binary, symbols, false))?;
        }
        elf_table::add_mini_debug_info(&mut table, binary)?;
        let _ = tolerate(go::add(&mut table, binary))?;
        let cut = Miss::Unreadable(Error::Truncated("its section table"));
        let gap = if binary.is_cut { cut } else { Miss::Stripped };
        Ok(Names::new(placement, table, stubs, gap))
    }

    fn read_full(&mut self, elf: &Elf<'_>, symbols: &SymbolTable) -> Result<SymbolIndex> {
        let defers = self.may_defer && elf_table::is_worth_deferring(symbols);
        let in_file = elf.offset_in_file.filter(|_| defers);
        let mut table = SymbolIndex::new(elf.heap());
        elf_table::add(&mut table, elf, symbols, in_file.is_some())?;
        self.deferred = in_file.map(|start| start.saturating_add(symbols.strings.offset.0));
        Ok(table)
    }
}
