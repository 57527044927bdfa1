//! One module's DWARF. Each unit is read when an address in it is first asked about.

use super::allowance::{Allowance, Parsed, unless_damaged};
use super::functions::{Functions, NameReader};
use super::lines::{Files, Lines};
use super::linked::{SplitUnits, SupplementLink};
use super::sections::{self, Sections};
use super::table::UnitTable;
use super::units::Units;
use crate::collections::{Box, Strings, Vec};
use crate::elf::Elf;
use crate::module::{ModuleId, ModuleKind, Modules};
use crate::symbols::address_map::AddressMap;
use crate::symbols::image::{self, DebugLink};
use crate::symbols::{Locator, Placement, Request, Want};
use crate::{Heap, Result};

/// The units that were read.
pub(super) struct Tables {
    /// What DWARF's addresses are greater by than link-time ones.
    pub bias: u64,
    /// The number of each address's unit plus one, or 0.
    numbers: AddressMap<u32>,
    /// `None` until the unit is read, and then `Some(None)` if it was damaged.
    pub units: Vec<Option<Option<UnitTable>>>,
}

impl Tables {
    /// The number of the unit that holds one of DWARF's addresses.
    #[inline(always)]
    pub fn unit_at(&self, address: u64) -> Option<usize> {
        (self.numbers.get(address) as usize).checked_sub(1)
    }

    /// That unit's table, if it has been read.
    #[inline(always)]
    pub fn table_at(&self, address: u64) -> Option<&UnitTable> {
        self.units[self.unit_at(address)?].as_ref()?.as_ref()
    }

    pub fn units_with_code(&self) -> impl Iterator<Item = usize> {
        self.numbers.values().filter_map(|number| (number as usize).checked_sub(1))
    }
}

pub(super) struct ModuleDwarf {
    pub placement: Placement,
    pub tables: Tables,
    /// The names of functions, and the paths of source files, that the tables refer to.
    pub names: Strings,
    pub paths: Strings,
    main: (Sections, Units),
    supplement: Option<(Sections, Units)>,
    split: SplitUnits,
    /// There is no code below this address.
    floor: u64,
    allowance: Allowance,
}

impl ModuleDwarf {
    /// DWARF's address for the offset of a frame.
    #[inline(always)]
    pub fn address(&self, offset: u64) -> Option<u64> {
        Some(self.placement.address(offset)?.0.wrapping_add(self.tables.bias))
    }

    /// Reads the sections, and finds out which unit has which addresses. The path of a supplement
    /// that is not found is added to `missing`.
    pub fn load(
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
            let code = file.sections().iter().filter(|it| it.is_code() && it.size != 0);
            let floor = code.map(|section| section.address.0).min().unwrap_or(0);
            sections::has_dwarf(file)
                .then(|| Ok((Sections::read(file)?, SupplementLink::of(file)?, floor)))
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
        let Some((main, supplement, floor)) = found else { return Ok(None) };
        let floor = floor.saturating_add(bias);
        let allowance = Allowance::default();
        let list = |sections: Sections| {
            allowance.grant(sections.size);
            Units::list(heap, &sections.borrow(None)).map(|units| (sections, units))
        };
        let supplement =
            supplement.map(|link| link.read(locator, &request, missing)).transpose()?;
        let (mut main, supplement) = (list(main)?, supplement.flatten().map(list).transpose()?);
        let dwarf = main.0.borrow(supplement.as_ref().map(|(sections, _)| sections));
        let numbers = main.1.map(&dwarf, floor, &allowance)?;
        let units = Vec::collect(heap, (0..main.1.len()).map(|_| None))?;
        drop(dwarf);
        let loaded = ModuleDwarf {
            placement,
            tables: Tables { bias, numbers, units },
            names: Strings::new(heap),
            paths: Strings::new(heap),
            main,
            supplement,
            split: SplitUnits::default(),
            floor,
            allowance,
        };
        Box::new(heap, loaded).map(Some)
    }

    /// Adds a unit to the tables. The path of a `.dwo` file that is not found is added to `missing`.
    pub fn read_unit(
        &mut self,
        number: usize,
        locator: &mut dyn Locator,
        binary: &Request<'_>,
        missing: &mut Strings,
    ) -> Result<()> {
        let table = unless_damaged(self.parse_unit(number, locator, binary, missing))?;
        self.tables.units[number] = Some(table);
        Ok(())
    }

    fn parse_unit(
        &mut self,
        number: usize,
        locator: &mut dyn Locator,
        binary: &Request<'_>,
        missing: &mut Strings,
    ) -> Parsed<UnitTable> {
        let ModuleDwarf { main, supplement, names, paths, split, floor, allowance, .. } = self;
        let (shared, shared_units) = supplement.as_mut().map(|it| (&it.0, &mut it.1)).unzip();
        let dwarf = main.0.borrow(shared);
        let (unit, _charge) = main.1.open(&dwarf, number, allowance)?;
        let unit = unit.unit_ref(&dwarf);
        // A unit that was split off leaves its lines here.
        let files = &mut Files::new(unit, paths, allowance)?;
        let lines = Lines::read(files, *floor)?;
        let mut functions = None;
        split.with_unit(unit, (locator, binary), allowance, missing, &mut |unit| {
            let reader = &mut NameReader { unit, others: [None, None], names, allowance };
            Functions::read(reader, files, *floor).map(|found| functions = Some(found))
        })?;
        let others = [Some((&dwarf, &mut main.1)), dwarf.sup().zip(shared_units)];
        let reader = &mut NameReader { unit, others, names, allowance };
        let functions = functions.map_or_else(|| Functions::read(reader, files, *floor), Ok)?;
        Ok(UnitTable::new(&lines, functions)?)
    }
}
