//! The further files that DWARF refers to: `dwz` supplements, `.dwo` files and `.dwp` packages.

use super::allowance::{Allowance, Parsed, unless_damaged};
use super::lines::join;
use super::sections::{Dwarf, Package, Sections, UnitRef};
use super::units::Units;
use crate::bytes::Bytes;
use crate::collections::{Strings, Vec};
use crate::elf::Elf;
use crate::symbols::{Locator, Request, Want, image};
use crate::{BuildId, Result};

/// The path and the identity of a supplement. One that follows DWARF 5 states its own identity in
/// the same way, and one that follows GNU has it as its build ID.
pub(super) struct SupplementLink {
    path: Vec<u8>,
    id: Option<BuildId>,
    is_standard: bool,
}

impl SupplementLink {
    pub fn of(file: &Elf<'_>) -> Result<Option<Self>> {
        let gnu = file.section(".gnu_debugaltlink");
        let Some(section) = gnu.or(file.section(".debug_sup")) else { return Ok(None) };
        let contents = file.section_bytes(section)?;
        let is_standard = gnu.is_none();
        let mut bytes = Bytes::new(&contents, file.header().endian);
        // The standard form has a version and a flag before the path, and a length after it.
        bytes.take(if is_standard { 3 } else { 0 });
        let path = Vec::from_slice(file.heap(), bytes.c_string().unwrap_or_default())?;
        bytes.take(u8::from(is_standard));
        Ok(Some(SupplementLink { path, id: BuildId::new(bytes.rest()), is_standard }))
    }

    /// Adds its path to `missing` if it is not found.
    pub fn read(
        &self,
        locator: &mut dyn Locator,
        binary: &Request<'_>,
        missing: &mut Strings,
    ) -> Result<Option<Sections>> {
        let build_id = self.id.filter(|_| !self.is_standard);
        let request = Request { want: Want::Supplement, build_id, link: &self.path, ..*binary };
        let found = image::find(self.path.heap(), locator, &request, |file| {
            let is_it = !self.is_standard || Self::of(file)?.is_some_and(|own| own.id == self.id);
            is_it.then(|| Sections::read(file)).transpose()
        });
        noting(found?.ok(), &self.path, missing)
    }
}

/// Looks at a unit that was split off.
type VisitUnit<'v> = dyn FnMut(UnitRef<'_, '_>) -> Parsed<()> + 'v;

/// Finds the units that were split off.
#[derive(Default)]
pub(super) struct SplitUnits {
    /// `None` until it has been searched for.
    package: Option<Option<Package>>,
}

impl SplitUnits {
    /// If `skeleton` is what is left of a split unit, shows `visit` the rest: from the package, or
    /// from the `.dwo` file that its ID proves right. If there is none, the path is added to `missing`.
    pub fn with_unit(
        &mut self,
        skeleton: UnitRef<'_, '_>,
        (locator, binary): (&mut dyn Locator, &Request<'_>),
        allowance: &Allowance,
        missing: &mut Strings,
        visit: &mut VisitUnit<'_>,
    ) -> Parsed<()> {
        let Some(id) = skeleton.dwo_id else { return Ok(()) };
        let heap = &missing.heap().clone();
        // Returns whether the unit is among these.
        let mut offer = |dwarf: &Dwarf<'_>| -> Result<bool> {
            let mut units = Units::list(heap, dwarf)?;
            for number in 0..units.len() {
                if let Some((mut unit, _charge)) =
                    unless_damaged(units.open(dwarf, number, allowance))?
                    && unit.dwo_id == Some(id)
                {
                    unit.low_pc = skeleton.low_pc;
                    unit.addr_base = skeleton.addr_base;
                    if unit.header.version() < 5 {
                        unit.rnglists_base = skeleton.rnglists_base;
                    }
                    return Ok(unless_damaged(visit(unit.unit_ref(dwarf)))?.is_some());
                }
            }
            Ok(false)
        };
        if self.package.is_none() {
            let request = Request { want: Want::DwarfPackage, build_id: None, ..*binary };
            let read = |file: &Elf<'_>| Package::read_package(file).map(Some);
            let package = image::find(heap, locator, &request, read)?.ok();
            package.iter().for_each(|package| allowance.grant(package.size));
            self.package = Some(package);
        }
        let packed = self.package.iter().flatten().find_map(|it| it.find(id, skeleton.dwarf));
        if packed.map_or(Ok(false), |dwarf| offer(&dwarf))? {
            return Ok(());
        }
        let Some(path) = skeleton.dwo_name()? else { return Ok(()) };
        let mut link = Vec::from_slice(heap, skeleton.comp_dir.map_or(&[], |it| it.slice()))?;
        join(&mut link, skeleton.attr_string(path)?.slice())?;
        let request = Request { want: Want::SplitDwarf, build_id: None, link: &link, ..*binary };
        let found = image::find(heap, locator, &request, |file| {
            let sections = Sections::read_split(file)?;
            allowance.grant(sections.size);
            let mut dwarf = sections.borrow(None);
            dwarf.make_dwo(skeleton.dwarf);
            Ok(offer(&dwarf)?.then_some(()))
        });
        noting(found?.ok(), &link, missing)?;
        Ok(())
    }
}

fn noting<T>(found: Option<T>, path: &[u8], missing: &mut Strings) -> Result<Option<T>> {
    if found.is_none() {
        missing.intern(path)?;
    }
    Ok(found)
}
