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
use super::spellings::{Spellings, Store, remembered};
use super::{Locator, Request, Symbolizer, Want};
use crate::collections::{Box, HashMap, StringId, Strings, Vec};
use crate::module::{Frame, ModuleId, Modules};
use crate::{Error, Heap, Result};
use module::{ModuleDwarf, Tables};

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

    /// Visits the functions at a frame, innermost first. Their strings are among those of
    /// `spellings`, which must be the same in every call.
    #[inline]
    pub fn visit(
        &mut self,
        (locator, modules): (&mut dyn Locator, &Modules),
        spellings: &mut Spellings,
        frame: Frame,
        depth: Depth,
        mut visit: impl FnMut(&mut Spellings, Site<StringId>) -> Result<()>,
    ) -> Result<()> {
        let offset = frame.offset.wrapping_sub(frame.role.call_adjustment());
        loop {
            let Some(info) = self.modules.get_mut(&frame.module) else {
                self.load(locator, modules, frame.module)?;
                continue;
            };
            let Some(ModuleInfo { dwarf, spelled }) = info else { return Ok(()) };
            let Some(address) = dwarf.placement.address(offset) else { return Ok(()) };
            let address = address.0.wrapping_add(dwarf.tables.bias);
            let Some(number) = dwarf.tables.unit_at(address) else { return Ok(()) };
            let Some(table) = &dwarf.tables.units[number] else {
                self.read_unit(locator, modules, frame.module, number)?;
                continue;
            };
            let Some(table) = table else { return Ok(()) };
            return table.visit(address, depth, |site| {
                let function = spelled.name(dwarf, site.function, spellings)?;
                let file = spelled.path(dwarf, site.file, spellings)?;
                visit(spellings, Site { function, file, ..site })
            });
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
        let spelled = Spelled { names: Vec::new(heap), paths: Vec::new(heap) };
        self.modules.insert(id, dwarf.map(|dwarf| ModuleInfo { dwarf, spelled })).map(drop)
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
        spellings: &mut Spellings,
        id: ModuleId,
        store: &mut Store<'_>,
    ) -> Result<Option<SourceMap>> {
        if self.modules.get(&id).is_none() {
            self.load(locator, modules, id)?;
        }
        let Some(Some(info)) = self.modules.get(&id) else { return Ok(None) };
        for number in Vec::collect(&self.heap, info.dwarf.tables.units_with_code())? {
            self.read_unit(locator, modules, id, number)?;
        }
        let Some(Some(ModuleInfo { dwarf, mut spelled })) = self.modules.remove(&id) else {
            return Ok(None);
        };
        self.held -= 1;
        let mut paths = Vec::new(&self.heap);
        for path in dwarf.paths.iter() {
            let path = spellings.strings.intern(path)?;
            paths.push(spellings.copy(path, store)?)?;
        }
        let mut names = Vec::filled(&self.heap, dwarf.names.iter().count(), 0)?;
        let tables = dwarf.tables.units.iter().flatten().flatten();
        for name in tables.flat_map(table::UnitTable::inlined_names) {
            if names[name.index()] == 0 {
                let spelled = spelled.name(&dwarf, name, spellings)?;
                names[name.index()] = spellings.copy_stable(spelled, store)?;
            }
        }
        Ok(Some(SourceMap { tables: dwarf.into_inner().tables, names, paths }))
    }
}

struct ModuleInfo {
    dwarf: Box<ModuleDwarf>,
    spelled: Spelled,
}

/// What a module's strings are among a symbolizer's, by their numbers. Only those that were asked
/// for are copied there, so that the rest can be freed with the module.
struct Spelled {
    names: Vec<StringId>,
    paths: Vec<StringId>,
}

impl Spelled {
    #[inline]
    fn name(&mut self, dwarf: &ModuleDwarf, id: StringId, all: &mut Spellings) -> Result<StringId> {
        remembered(&mut self.names, id, || {
            let (name, declared) = functions::split_name(&dwarf.names[id]);
            let name = all.strings.intern(name)?;
            declared.map_or(Ok(name), |place| all.declared_at(name, place))
        })
    }

    #[inline]
    fn path(&mut self, dwarf: &ModuleDwarf, id: StringId, all: &mut Spellings) -> Result<StringId> {
        remembered(&mut self.paths, id, || all.strings.intern(&dwarf.paths[id]))
    }
}

/// All lines and inlined functions of one binary. It never changes.
pub(super) struct SourceMap {
    tables: Tables,
    /// What a [`Store`] made of each string, by its number.
    names: Vec<usize>,
    paths: Vec<usize>,
}

impl SourceMap {
    /// Visits the functions at a link-time address, innermost first.
    #[inline]
    pub fn visit(
        &self,
        address: u64,
        depth: Depth,
        mut visit: impl FnMut(Site<usize>) -> Result<()>,
    ) -> Result<()> {
        let address = address.wrapping_add(self.tables.bias);
        let table = self.tables.unit_at(address).and_then(|number| self.tables.get(number));
        let Some(table) = table else { return Ok(()) };
        table.visit(address, depth, |Site { function, file, line, is_inlined }| {
            let (function, file) = (self.names[function.index()], self.paths[file.index()]);
            visit(Site { function, file, line, is_inlined })
        })
    }
}
