//! Lines and inlined functions, from DWARF.
//!
//! Sections live on our heap. `addr2line` keeps its indexes on the global one, so an estimate of
//! them is charged first, and a module whose DWARF does not fit has no lines.

// The interfaces of `gimli` and `addr2line` call for `Arc` and `String`.
#![allow(clippy::disallowed_types)]

mod forget;
mod linked;
mod reader;
mod sections;

use alloc::sync::Arc;
use core::fmt;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, Reader, Section};

use super::image::{self, DebugLink};
use super::location::VisitStored;
use super::{Location, Locator, Placement, Request, Symbolizer, Want};
use crate::collections::{Box, HashMap, Strings, Vec};
use crate::elf::Elf;
use crate::module::{Frame, ModuleId, ModuleKind, Modules};
use crate::{Charge, Error, Heap, Result};
use linked::SupplementLink;
use reader::SharedSection;

/// The DWARF of each module that was asked about.
pub(super) struct DebugInfo {
    heap: Heap,
    modules: HashMap<ModuleId, Option<Box<ModuleInfo>>>,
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

    pub fn visit(
        &mut self,
        locator: &mut dyn Locator,
        modules: &Modules,
        frame: Frame,
        visit: &mut VisitStored<'_>,
    ) -> Result<()> {
        let heap = &self.heap;
        let id = frame.module;
        if self.modules.get(&id).is_none() {
            self.modules.reserve(1)?;
            let missing = &mut self.missing_supplements;
            let info = match ModuleInfo::load(heap, locator, modules, id, missing) {
                Ok(Some(_)) if heap.is_crowded() => Err(Error::OutOfMemory),
                info => info,
            };
            self.dropped += u64::from(matches!(info, Err(Error::OutOfMemory)));
            self.held += u64::from(matches!(info, Ok(Some(_))));
            self.modules.insert(id, if_it_fits(info)?)?;
        }
        let Some(Some(info)) = self.modules.get_mut(&id) else { return Ok(()) };
        let ModuleInfo { placement, bias, context, split } = &mut **info;
        let offset = frame.offset.wrapping_sub(frame.role.call_adjustment());
        let Some(address) = placement.address(offset) else { return Ok(()) };
        let address = address.0.wrapping_add(*bias);
        // addr2line adds one to the address.
        if address == u64::MAX {
            return Ok(());
        }
        let mut lookup = context.find_frames(address);
        let mut frames = loop {
            match lookup {
                LookupResult::Output(Ok(frames)) => break frames,
                LookupResult::Output(Err(_)) => return Ok(()),
                LookupResult::Load { load, continuation } => {
                    let binary = &Request::new(modules, id, Want::Binary);
                    let unit = split.find(locator, binary, &load, &mut self.missing_units);
                    lookup = continuation.resume(if_it_fits(unit)?.map(Arc::new));
                }
            }
        };
        if is_discarded(context, address) == Some(true) {
            return Ok(());
        }
        let mut next = frames.next().unwrap_or_default();
        while let Some(found) = next {
            next = frames.next().unwrap_or_default();
            let name = found.function.as_ref().map_or(&[][..], |function| function.name.bytes());
            let place = found.location.as_ref();
            let location = Location {
                function: name,
                is_inlined: next.is_some(),
                file: place.and_then(|place| place.file).unwrap_or_default().as_bytes(),
                line: place.and_then(|place| place.line).unwrap_or(0),
            };
            let declared = location.is_inlined.then(|| declaration(context, address, &found));
            visit(&location, declared.flatten())?;
        }
        Ok(())
    }
}

/// The line and column that declare an inlined C++ function which has no linkage name. GCC gives
/// none to what is local to a file, so nothing else tells such overloads apart.
fn declaration(
    context: &Context<SharedSection>,
    address: u64,
    frame: &addr2line::Frame<'_, SharedSection>,
) -> Option<[u64; 2]> {
    use gimli::AttributeValue::{Language, UnitRef};
    use gimli::{DW_LANG_C_plus_plus, DW_LANG_C_plus_plus_11, DW_LANG_C_plus_plus_14};
    if matches!(frame.function.as_ref()?.name.bytes(), [] | [b'_', b'Z' | b'R', ..]) {
        return None;
    }
    let unit = context.find_dwarf_and_unit(address).skip_all_loads()?;
    // A frame has the language of the skeleton, which has none if its unit was split off.
    let root = unit.entry(unit.header.root_offset()).ok()?;
    let Language(language) = root.attr_value(gimli::DW_AT_language)? else { return None };
    if ![DW_LANG_C_plus_plus, DW_LANG_C_plus_plus_11, DW_LANG_C_plus_plus_14].contains(&language) {
        return None;
    }
    let follow = |entry: &gimli::DebuggingInformationEntry<_>, link| match entry.attr_value(link)? {
        UnitRef(offset) => unit.entry(offset).ok(),
        _ => None,
    };
    let origin = follow(&unit.entry(frame.dw_die_offset?).ok()?, gimli::DW_AT_abstract_origin)?;
    let declared = follow(&origin, gimli::DW_AT_specification).unwrap_or(origin);
    let number = |name| declared.attr_value(name)?.udata_value();
    Some([number(gimli::DW_AT_decl_line)?, number(gimli::DW_AT_decl_column).unwrap_or(0)])
}

/// Linkers leave the DWARF of discarded functions in, at address 0, from where a long one covers
/// real code.
fn is_discarded(context: &Context<SharedSection>, address: u64) -> Option<bool> {
    if address >= sections::MODULE_BIAS {
        return Some(false);
    }
    let mut frames = context.find_frames(address).skip_all_loads().ok()?;
    let function = core::iter::from_fn(|| frames.next().ok()?).last()?.dw_die_offset?;
    let unit = context.find_dwarf_and_unit(address).skip_all_loads()?;
    Some(unit.die_ranges(&unit.entry(function).ok()?).ok()?.next().ok()??.begin == 0)
}

fn if_it_fits<T>(result: Result<Option<T>>) -> Result<Option<T>> {
    match result {
        Err(Error::OutOfMemory) => Ok(None),
        result => result,
    }
}

struct ModuleInfo {
    placement: Placement,
    bias: u64,
    context: Context<SharedSection>,
    split: SplitUnits,
}

impl ModuleInfo {
    fn load(
        heap: &Heap,
        locator: &mut dyn Locator,
        modules: &Modules,
        id: ModuleId,
        missing: &mut Strings,
    ) -> Result<Option<Box<Self>>> {
        use ModuleKind::{Anonymous, KernelFunction, Unmapped};
        if matches!(modules[id].kind, Unmapped(_) | Anonymous { .. } | KernelFunction) {
            return Ok(None);
        }
        let request = Request::new(modules, id, Want::Binary);
        let read = |file: &Elf<'_>| -> Result<_> {
            sections::has_dwarf(file)
                .then(|| Ok((sections::read(file)?, SupplementLink::of(file)?)))
                .transpose()
        };
        let (mut layout, mut found) = (None, None);
        image::search(heap, locator, &request, None, &mut |binary| {
            let bias = if binary.is_relocatable() { sections::MODULE_BIAS } else { 0 };
            layout = Some((Placement::new(binary, modules, id)?, bias, DebugLink::of(binary)?));
            found = read(binary)?;
            Ok(true)
        })?;
        let Some((placement, bias, link)) = layout else { return Ok(None) };
        if found.is_none() {
            link.search(heap, locator, &request, &mut |debug_file| {
                found = read(debug_file)?;
                Ok(found.is_some())
            })?;
        }
        let Some((mut dwarf, supplement)) = found else { return Ok(None) };
        let mut split = SplitUnits { package: None, charges: Vec::new(heap) };
        split.charge(&dwarf)?;
        if let Some(link) = supplement
            && let Some(shared) = link.read(locator, &request, missing)?
        {
            split.charge(&shared)?;
            dwarf.set_sup(shared);
        }
        let Ok(context) = Context::from_dwarf(dwarf) else { return Ok(None) };
        Box::new(heap, ModuleInfo { placement, bias, context, split }).map(Some)
    }
}

/// Finds the units that were split off, and accounts for the indexes of all units.
struct SplitUnits {
    /// `None` until it has been searched for.
    package: Option<Option<DwarfPackage<SharedSection>>>,
    charges: Vec<Charge>,
}

impl SplitUnits {
    fn find(
        &mut self,
        locator: &mut dyn Locator,
        binary: &Request<'_>,
        wanted: &SplitDwarfLoad<SharedSection>,
        missing: &mut Strings,
    ) -> Result<Option<Dwarf<SharedSection>>> {
        let heap = self.charges.heap().clone();
        if self.package.is_none() {
            self.package = Some(if_it_fits(linked::read_package(&heap, locator, binary))?);
        }
        let package = self.package.as_ref().and_then(Option::as_ref);
        let packed = package.and_then(|it| it.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        let unit = match packed {
            None => linked::read_split(&heap, locator, binary, wanted, missing)?,
            unit => unit,
        };
        unit.iter().try_for_each(|unit| self.charge(unit))?;
        Ok(unit)
    }

    /// With every unit indexed, functions take about as much as their entries, and a row of the line
    /// table 24 bytes for the 4 or so that encode it.
    fn charge(&mut self, dwarf: &Dwarf<SharedSection>) -> Result<()> {
        let (entries, lines) = (dwarf.debug_info.reader().len(), dwarf.debug_line.reader().len());
        let charge = self.charges.heap().charge(lines.saturating_mul(6).saturating_add(entries))?;
        self.charges.push(charge)
    }
}
