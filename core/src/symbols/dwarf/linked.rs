//! The further files that DWARF refers to: `dwz` supplements, `.dwo` files and `.dwp` packages.

use addr2line::SplitDwarfLoad;
use gimli::{Dwarf, DwarfPackage};

use super::reader::SharedSection;
use super::sections;
use crate::bytes::Bytes;
use crate::collections::{Strings, Vec};
use crate::elf::Elf;
use crate::symbols::{Locator, Request, Want, image};
use crate::{BuildId, Heap, Result};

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
    ) -> Result<Option<Dwarf<SharedSection>>> {
        let build_id = self.id.filter(|_| !self.is_standard);
        let request = Request { want: Want::Supplement, build_id, link: &self.path, ..*binary };
        let found = image::find(self.path.heap(), locator, &request, |file| {
            let is_it = !self.is_standard || Self::of(file)?.is_some_and(|own| own.id == self.id);
            is_it.then(|| sections::read(file)).transpose()
        });
        noting(found?.ok(), &self.path, missing)
    }
}

pub(super) fn read_package(
    heap: &Heap,
    locator: &mut dyn Locator,
    binary: &Request<'_>,
) -> Result<Option<DwarfPackage<SharedSection>>> {
    let request = Request { want: Want::DwarfPackage, build_id: None, ..*binary };
    Ok(image::find(heap, locator, &request, |file| sections::read_package(file).map(Some))?.ok())
}

/// The `.dwo` file that holds the wanted unit, which its ID proves. If there is none, its path is
/// added to `missing`.
pub(super) fn read_split(
    heap: &Heap,
    locator: &mut dyn Locator,
    binary: &Request<'_>,
    wanted: &SplitDwarfLoad<SharedSection>,
    missing: &mut Strings,
) -> Result<Option<Dwarf<SharedSection>>> {
    let Some(path) = wanted.path.as_ref().map(SharedSection::bytes) else { return Ok(None) };
    let mut link = Vec::new(heap);
    if let Some(folder) = wanted.comp_dir.as_ref().filter(|_| !path.starts_with(b"/")) {
        link.extend_from_slice(folder.bytes())?;
        link.push(b'/')?;
    }
    link.extend_from_slice(path)?;
    let request = Request { want: Want::SplitDwarf, build_id: None, link: &link, ..*binary };
    let found = image::find(heap, locator, &request, |file| {
        let mut dwarf = sections::read_split(file)?;
        dwarf.make_dwo(&wanted.parent);
        let mut headers = dwarf.units();
        let mut units = core::iter::from_fn(|| headers.next().ok()?);
        let is_wanted = |it| dwarf.unit(it).is_ok_and(|unit| unit.dwo_id == Some(wanted.dwo_id));
        Ok(units.any(is_wanted).then_some(dwarf))
    });
    noting(found?.ok(), &link, missing)
}

fn noting<T>(found: Option<T>, path: &[u8], missing: &mut Strings) -> Result<Option<T>> {
    if found.is_none() {
        missing.intern(path)?;
    }
    Ok(found)
}
