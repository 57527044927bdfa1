//! Reads the sections of DWARF that lines and inlined functions need.

use gimli::{DwarfPackageSections, DwarfSections, EndianSlice, RunTimeEndian, SectionId};

use super::allowance::unless_damaged;
use crate::arch::Patch;
use crate::bytes::Bytes;
use crate::collections::Vec;
use crate::elf::{Elf, Relocation};
use crate::{Endian, Error, Result};

pub(super) type Slice<'a> = EndianSlice<'a, RunTimeEndian>;
pub(super) type Dwarf<'a> = gimli::Dwarf<Slice<'a>>;
pub(super) type Unit<'a> = gimli::Unit<Slice<'a>>;
pub(super) type UnitRef<'r, 'a> = gimli::UnitRef<'r, Slice<'a>>;

/// Added to the addresses in a kernel module's DWARF, because 0 there means discarded code.
pub(super) const MODULE_BIAS: u64 = 1 << 20;

pub(super) fn has_dwarf(file: &Elf<'_>) -> bool {
    file.section(".debug_info").is_some()
}

/// The contents of one file's sections, which `gimli` borrows while a unit is read.
pub(super) struct Sections<T = DwarfSections<Vec<u8>>> {
    contents: T,
    endian: RunTimeEndian,
    /// Their length in all.
    pub size: usize,
}

impl<T> Sections<T> {
    /// `load` asks for each section, and `name` gives its name in the file if it is needed.
    fn load<E: From<Error>>(
        file: &Elf<'_>,
        name: fn(SectionId) -> Option<&'static str>,
        symbols: &[u64],
        load: fn(&mut ReadSection<'_, E>) -> core::result::Result<T, E>,
    ) -> core::result::Result<Self, E> {
        let mut size = 0;
        let contents = load(&mut |id| {
            Ok(read_section(file, name(id), symbols).inspect(|bytes| size += bytes.len())?)
        })?;
        Ok(Sections { contents, endian: file.header().endian.for_gimli(), size })
    }
}

type ReadSection<'a, E> = dyn FnMut(SectionId) -> core::result::Result<Vec<u8>, E> + 'a;

impl Sections {
    /// The DWARF of a binary, a debug file or a supplement.
    pub fn read(file: &Elf<'_>) -> Result<Self> {
        let mut symbols = Vec::new(file.heap());
        if let Some(table) = file.full_symbols().filter(|_| file.is_relocatable()) {
            file.visit_symbols(&table, &mut |symbol| {
                let is_loaded = file.section_of(&symbol).is_some_and(|it| it.is_loaded());
                symbols.push(symbol.address.0.wrapping_add(if is_loaded { MODULE_BIAS } else { 0 }))
            })?;
        }
        let name = |id| is_needed(id).then(|| id.name());
        Sections::load(file, name, &symbols, |read| DwarfSections::load(read))
    }

    /// The DWARF of a `.dwo` file.
    pub fn read_split(file: &Elf<'_>) -> Result<Self> {
        let name = |id: SectionId| id.dwo_name().filter(|_| is_needed(id));
        Sections::load(file, name, &[], |read| DwarfSections::load(read))
    }

    pub fn borrow<'a>(&'a self, supplement: Option<&'a Self>) -> Dwarf<'a> {
        let supplement = supplement.map(|sections| &sections.contents);
        self.contents.borrow_with_sup(supplement, |bytes| Slice::new(bytes, self.endian))
    }
}

/// The sections of a `.dwp` file.
pub(super) type Package = Sections<DwarfPackageSections<Vec<u8>>>;

impl Package {
    /// Every section is read, since the package's index is checked against them all.
    pub fn read_package(file: &Elf<'_>) -> Result<Self> {
        let package =
            Sections::load(file, SectionId::dwo_name, &[], |read| DwarfPackageSections::load(read));
        unless_damaged(package)?.ok_or(Error::Corrupt("the DWARF package"))
    }

    /// The parts of the sections that belong to one unit.
    pub fn find<'a>(&'a self, id: gimli::DwoId, parent: &Dwarf<'a>) -> Option<Dwarf<'a>> {
        let slice = |bytes| Slice::new(bytes, self.endian);
        let package = self.contents.borrow(|bytes| slice(bytes), slice(&[])).ok()?;
        package.find_cu(id, parent).ok()?
    }
}

fn is_needed(id: SectionId) -> bool {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes)
}

/// Applies relocations if there are `symbols`, which are the values of the file's symbols.
fn read_section(file: &Elf<'_>, name: Option<&str>, symbols: &[u64]) -> Result<Vec<u8>> {
    let endian = file.header().endian;
    let Some(index) = name.and_then(|name| file.section_index(name)) else {
        return Ok(Vec::new(file.heap()));
    };
    let mut contents = file.section_bytes(&file.sections()[index])?;
    let list =
        file.sections().iter().find(|list| list.holds_relocations() && list.info as usize == index);
    if let Some(list) = list.filter(|_| !symbols.is_empty()) {
        let known = file.header().arch.info().dwarf_relocations;
        if known.is_empty() {
            return Err(Error::Unsupported("relocating DWARF for this architecture"));
        }
        file.visit_relocations(list, &mut |relocation| {
            // The other kinds locate variables.
            let Some(&(_, patch, width)) = known.iter().find(|it| it.0 == relocation.kind) else {
                return Ok(());
            };
            apply(relocation, (patch, width), symbols, endian, &mut contents)
                .ok_or(Error::Corrupt("a relocation of DWARF"))
        })?;
    }
    Ok(contents)
}

fn apply(
    relocation: Relocation,
    (patch, width): (Patch, u8),
    symbols: &[u64],
    endian: Endian,
    contents: &mut [u8],
) -> Option<()> {
    let place = contents.get_mut(usize::try_from(relocation.place).ok()?..)?;
    let is_leb128 = width == Patch::LEB128;
    let len = match is_leb128 {
        true => 1 + place.iter().take(10).position(|&byte| byte < 0x80)?,
        false => width.into(),
    };
    let place = place.get_mut(..len)?;
    let addend = relocation.addend.or_else(|| Bytes::new(place, endian).u32().map(u64::from))?;
    let value = symbols.get(relocation.symbol as usize)?.wrapping_add(addend);
    let old = match is_leb128 {
        true => place.iter().rfold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)),
        false => endian.load(place),
    };
    let new = match patch {
        Patch::Set => value,
        Patch::Add => old.wrapping_add(value),
        Patch::Subtract => old.wrapping_sub(value),
    };
    if is_leb128 {
        for (index, byte) in place.iter_mut().enumerate() {
            *byte = *byte & 0x80 | (new >> (7 * index)) as u8 & 0x7f;
        }
    } else {
        endian.store(new, place);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_of_labels_keeps_the_length_of_its_leb128() {
        let mut contents = [0x80, 0x80, 0, 9];
        for (patch, symbol) in [(Patch::Set, 0), (Patch::Subtract, 1)] {
            let kind = object::elf::RelocationType(0);
            let relocation = Relocation { place: 0, kind, symbol, addend: Some(0) };
            let labels = [(1 << 30) + 300, 1 << 30];
            apply(relocation, (patch, Patch::LEB128), &labels, Endian::Little, &mut contents);
        }
        assert_eq!(contents, [0xac, 0x82, 0, 9]);
    }
}
