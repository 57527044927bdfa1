//! Reads the sections of DWARF that lines and inlined functions need.

use gimli::{Dwarf, DwarfPackage, SectionId};

use super::reader::SharedSection;
use crate::bytes::Bytes;
use crate::collections::Vec;
use crate::elf::{Elf, Relocation};
use crate::{Endian, Error, Result};

/// Added to the addresses in a kernel module's DWARF, because 0 there means discarded code.
pub(super) const MODULE_BIAS: u64 = 1 << 20;

pub(super) fn has_dwarf(file: &Elf<'_>) -> bool {
    file.section(".debug_info").is_some()
}

/// The DWARF of a binary, a debug file or a supplement.
pub(super) fn read(file: &Elf<'_>) -> Result<Dwarf<SharedSection>> {
    let mut symbols = Vec::new(file.heap());
    if let Some(table) = file.full_symbols().filter(|_| file.is_relocatable()) {
        file.visit_symbols(&table, &mut |symbol| {
            let is_loaded = file.section_of(&symbol).is_some_and(|section| section.is_loaded());
            symbols.push(symbol.address.0.wrapping_add(if is_loaded { MODULE_BIAS } else { 0 }))
        })?;
    }
    Dwarf::load(|id| read_section(file, is_needed(id).then(|| id.name()), &symbols))
}

/// The DWARF of a `.dwo` file.
pub(super) fn read_split(file: &Elf<'_>) -> Result<Dwarf<SharedSection>> {
    Dwarf::load(|id| read_section(file, id.dwo_name().filter(|_| is_needed(id)), &[]))
}

/// Every section is read, since the package's index is checked against them all.
pub(super) fn read_package(file: &Elf<'_>) -> Result<DwarfPackage<SharedSection>> {
    /// `gimli` wants an error type that its own converts to.
    struct PackageError(Error);
    impl From<gimli::Error> for PackageError {
        fn from(_: gimli::Error) -> Self {
            PackageError(Error::Corrupt("the DWARF package"))
        }
    }
    let empty = SharedSection::new(Vec::new(file.heap()), file.header().endian);
    DwarfPackage::load(|id| read_section(file, id.dwo_name(), &[]).map_err(PackageError), empty)
        .map_err(|PackageError(error)| error)
}

fn is_needed(id: SectionId) -> bool {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes)
}

/// Applies relocations if there are `symbols`, which are the values of the file's symbols.
fn read_section(file: &Elf<'_>, name: Option<&str>, symbols: &[u64]) -> Result<SharedSection> {
    let endian = file.header().endian;
    let Some(index) = name.and_then(|name| file.section_index(name)) else {
        return Ok(SharedSection::new(Vec::new(file.heap()), endian));
    };
    let mut contents = file.section_bytes(&file.sections()[index])?;
    let list =
        file.sections().iter().find(|list| list.holds_relocations() && list.info as usize == index);
    if let Some(list) = list.filter(|_| !symbols.is_empty()) {
        let absolute = file.header().arch.info().absolute_relocations;
        if absolute.is_empty() {
            return Err(Error::Unsupported("relocating DWARF for this architecture"));
        }
        file.visit_relocations(list, &mut |relocation| {
            // The other kinds locate variables.
            let Some(&(_, width)) = absolute.iter().find(|it| it.0 == relocation.kind) else {
                return Ok(());
            };
            apply(relocation, width, symbols, endian, &mut contents)
                .ok_or(Error::Corrupt("a relocation of DWARF"))
        })?;
    }
    Ok(SharedSection::new(contents, endian))
}

fn apply(
    relocation: Relocation,
    width: usize,
    symbols: &[u64],
    endian: Endian,
    contents: &mut [u8],
) -> Option<()> {
    let place = contents.get_mut(usize::try_from(relocation.place).ok()?..)?.get_mut(..width)?;
    let addend = relocation.addend.or_else(|| Bytes::new(place, endian).u32().map(u64::from))?;
    let value = symbols.get(relocation.symbol as usize)?.wrapping_add(addend);
    endian.store(value, place);
    Some(())
}
