//! Lines and inlined functions, from DWARF.
//!
//! ```text
//! address -> unit -> row: file, line, scope -> scope: name, place of its call -> its caller -> ...
//!            units   table, from lines         functions
//! ```
//!
//! A unit is read once, when an address in it is first asked about, into a table that needs no
//! further parsing. Sections and tables live on our heap, and a module whose DWARF does not fit has
//! no lines. `gimli` keeps abbreviations and the header of a line program on the global heap.

// The interface of `gimli` calls for `Arc`.
#![allow(clippy::disallowed_types)]

mod allowance;
mod entry;
mod forget;
mod functions;
mod lines;
mod linked;
mod module;
mod sections;
mod spans;
mod table;
mod units;

use core::fmt;

use super::location::{Depth, Site};
use super::spellings::{Copies, Spellings, Store};
use super::{Form, Location, Locator, PREFETCHED, Request, Symbolizer, Want};
use crate::collections::{Box, HashMap, StringId, Strings, Vec};
use crate::module::{Frame, ModuleId, Modules};
use crate::{Error, Heap, Result};
use module::{ModuleDwarf, Tables};
use table::UnitTable;

/// The DWARF of each module that was asked about.
pub(super) struct DebugInfo {
    heap: Heap,
    modules: HashMap<ModuleId, Option<ModuleInfo>>,
    /// How many of `modules` have any.
    held: u64,
    /// How many have none for lack of memory.
    pub dropped: u64,
    /// The paths of the `.dwo` files that were not found.
    missing_units: Strings,
    /// Those of the `dwz` supplements.
    missing_supplements: Strings,
}

impl Symbolizer {
    /// The paths of the `.dwo` files that were needed and not found, and those of the supplements.
    pub(crate) fn missing_dwarf(&self) -> [&Strings; 2] {
        [&self.debug_info.missing_units, &self.debug_info.missing_supplements]
    }
}

impl fmt::Debug for DebugInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DebugInfo").finish_non_exhaustive()
    }
}

impl DebugInfo {
    pub fn new(heap: &Heap) -> Self {
        DebugInfo {
            heap: heap.clone(),
            modules: HashMap::new(heap),
            held: 0,
            dropped: 0,
            missing_units: Strings::new(heap),
            missing_supplements: Strings::new(heap),
        }
    }

    /// Frees all that was read, and returns whether there was any. Unless it is freed `for_good`,
    /// it is read again if it is needed again.
    pub fn free(&mut self, for_good: bool) -> bool {
        let held = core::mem::take(&mut self.held);
        if held != 0 {
            self.modules.retain(|info| info.take().is_none() || for_good);
            self.dropped += if for_good { held } else { 0 };
        }
        held != 0
    }

    /// Visits the functions at a frame, innermost first.
    pub fn locations(
        &mut self,
        files: (&mut dyn Locator, &Modules),
        names: &mut Spellings,
        frame: Frame,
        visit: &mut dyn FnMut(&Location<'_>) -> Result<()>,
    ) -> Result<()> {
        self.with_unit(files, frame, |dwarf, _, table, address| {
            table.visit(address, Depth::All, |Site { function, file, line, is_inlined }| {
                let stored = stored_name(dwarf, function, names)?;
                // Views name the outermost function by its symbol.
                let function = match is_inlined {
                    true => names.stable(stored)?,
                    false => names.spell(stored, Form::Short)?,
                };
                let (function, file) = (&names.strings[function], &dwarf.paths[file]);
                visit(&Location { function, file, line, is_inlined })
            })
        })
    }

    /// The same, with the numbers that `store` gives the strings.
    #[inline(always)]
    pub fn sites(
        &mut self,
        files: (&mut dyn Locator, &Modules),
        (names, store): (&mut Spellings, &mut Store<'_>),
        frame: Frame,
        depth: Depth,
        mut visit: impl FnMut(Site<usize>) -> Result<()>,
    ) -> Result<()> {
        self.with_unit(files, frame, |dwarf, copied, table, address| {
            if core::mem::replace(&mut copied.serial, names.serial) != names.serial {
                copied.names.0.clear();
                copied.paths.0.clear();
            }
            table.visit(address, depth, |Site { function, file, line, is_inlined }| {
                let function = copied.name(dwarf, function, names, store)?;
                let file = copied.paths.get_or(file, || store(&dwarf.paths[file]))?;
                visit(Site { function, file, line, is_inlined })
            })
        })
    }

    /// Prefetches the rows of those offsets whose units have been read.
    #[inline(always)]
    pub fn prefetch(&self, module: ModuleId, offsets: impl Iterator<Item = u64>) {
        let Some(Some(ModuleInfo { dwarf, .. })) = self.modules.get(&module) else { return };
        let find = |offset| {
            let address = dwarf.address(offset)?;
            Some((dwarf.tables.table_at(address)?, address))
        };
        // Finding a unit has branches that cannot be predicted, which would end the overlap.
        let places =
            heapless::Vec::<_, PREFETCHED>::from_iter(offsets.take(PREFETCHED).filter_map(find));
        places.iter().for_each(|&(table, address)| table.prefetch(address));
    }

    /// Reads what is needed, and runs `run` with a frame's unit and DWARF's address for it, if any.
    #[inline(always)]
    fn with_unit(
        &mut self,
        (locator, modules): (&mut dyn Locator, &Modules),
        frame: Frame,
        run: impl FnOnce(&ModuleDwarf, &mut Copied, &UnitTable, u64) -> Result<()>,
    ) -> Result<()> {
        let offset = frame.offset.wrapping_sub(frame.role.call_adjustment());
        loop {
            let Some(info) = self.modules.get_mut(&frame.module) else {
                self.load(locator, modules, frame.module)?;
                continue;
            };
            let Some(ModuleInfo { dwarf, copied }) = info else { return Ok(()) };
            let Some(address) = dwarf.address(offset) else { return Ok(()) };
            let Some(number) = dwarf.tables.unit_at(address) else { return Ok(()) };
            match &dwarf.tables.units[number] {
                Some(Some(table)) => return run(dwarf, copied, table, address),
                Some(None) => return Ok(()),
                None => self.read_unit(locator, modules, frame.module, number)?,
            }
        }
    }

    #[cold]
    fn load(&mut self, locator: &mut dyn Locator, modules: &Modules, id: ModuleId) -> Result<()> {
        let heap = &self.heap;
        self.modules.reserve(1)?;
        let missing = &mut self.missing_supplements;
        let dwarf = match ModuleDwarf::load(heap, locator, modules, id, missing) {
            Ok(Some(_)) if heap.is_crowded() => Err(Error::OutOfMemory),
            dwarf => dwarf,
        };
        let does_not_fit = matches!(dwarf, Err(Error::OutOfMemory));
        let dwarf = if does_not_fit { None } else { dwarf? };
        self.dropped += u64::from(does_not_fit);
        self.held += u64::from(dwarf.is_some());
        let [names, paths] = [(); 2].map(|()| Copies(Vec::new(heap)));
        let copied = Copied { names, paths, serial: 0 };
        self.modules.insert(id, dwarf.map(|dwarf| ModuleInfo { dwarf, copied })).map(drop)
    }

    /// Reads a unit, unless that was done. If it does not fit, the module's DWARF is dropped.
    #[cold]
    fn read_unit(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        id: ModuleId,
        number: usize,
    ) -> Result<()> {
        let Some(slot) = self.modules.get_mut(&id) else { return Ok(()) };
        let unread = slot.as_mut().filter(|info| info.dwarf.tables.units[number].is_none());
        let Some(ModuleInfo { dwarf, .. }) = unread else { return Ok(()) };
        let binary = &Request::new(modules, id, Want::Binary);
        match dwarf.read_unit(number, locator, binary, &mut self.missing_units) {
            Ok(()) if !self.heap.is_crowded() => {}
            Ok(()) | Err(Error::OutOfMemory | Error::OverLimit(_)) => {
                *slot = None;
                self.held -= 1;
                self.dropped += 1;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Reads all units of a module, and hands them over. Its sections are freed.
    pub fn take_whole(
        &mut self,
        (locator, modules): (&mut dyn Locator, &Modules),
        (names, store): (&mut Spellings, &mut Store<'_>),
        id: ModuleId,
    ) -> Result<Option<SourceMap>> {
        if self.modules.get(&id).is_none() {
            self.load(locator, modules, id)?;
        }
        let Some(Some(info)) = self.modules.get(&id) else { return Ok(None) };
        for number in Vec::collect(&self.heap, info.dwarf.tables.units_with_code())? {
            self.read_unit(locator, modules, id, number)?;
        }
        let Some(Some(ModuleInfo { dwarf, mut copied })) = self.modules.remove(&id) else {
            return Ok(None);
        };
        self.held -= 1;
        let units = dwarf.tables.units.iter().flatten().flatten();
        for name in units.flat_map(UnitTable::inlined_names) {
            copied.name(&dwarf, name, names, store)?;
        }
        let paths = &mut copied.paths.0;
        paths.clear();
        paths.push(0)?;
        dwarf.paths.iter().skip(1).try_for_each(|path| paths.push(store(path)?))?;
        Ok(Some(SourceMap { tables: dwarf.into_inner().tables, copied }))
    }
}

struct ModuleInfo {
    dwarf: Box<ModuleDwarf>,
    copied: Copied,
}

/// What a [`Store`] made of a module's strings.
struct Copied {
    names: Copies,
    paths: Copies,
    /// That of the [`Spellings`] which the names come from.
    serial: usize,
}

impl Copied {
    #[inline(always)]
    fn name(
        &mut self,
        dwarf: &ModuleDwarf,
        id: StringId,
        names: &mut Spellings,
        store: &mut Store<'_>,
    ) -> Result<usize> {
        self.names.get_or(id, || {
            let stored = stored_name(dwarf, id, names)?;
            names.copy_stable(stored, store)
        })
    }
}

/// A function's name among a symbolizer's. Only those that are asked for are copied there, so that
/// the rest can be freed with their module.
fn stored_name(dwarf: &ModuleDwarf, id: StringId, names: &mut Spellings) -> Result<StringId> {
    let (name, declared) = functions::split_name(&dwarf.names[id]);
    let name = names.strings.intern(name)?;
    declared.map_or(Ok(name), |place| names.declared_at(name, place))
}

/// All lines and inlined functions of one binary. It never changes.
pub(super) struct SourceMap {
    tables: Tables,
    copied: Copied,
}

impl SourceMap {
    /// Visits the functions at a link-time address, innermost first.
    #[inline(always)]
    pub fn visit(
        &self,
        address: u64,
        depth: Depth,
        mut visit: impl FnMut(Site<usize>) -> Result<()>,
    ) -> Result<()> {
        let address = address.wrapping_add(self.tables.bias);
        let Some(table) = self.tables.table_at(address) else { return Ok(()) };
        table.visit(address, depth, |Site { function, file, line, is_inlined }| {
            let (function, file) = (self.copied.names.get(function), self.copied.paths.get(file));
            visit(Site { function, file, line, is_inlined })
        })
    }
}
