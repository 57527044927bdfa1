//! The exported symbols of a file with no section table, as `sstrip` leaves all of OpenWrt.

use object::elf;

use super::{Elf, Section, SymbolTable};
use crate::bytes::Bytes;
use crate::{FileOffset, LinkAddress, Result};

/// Real dynamic segments have a few dozen entries.
const DYNAMIC_LIMIT: u64 = 16 << 10;

/// The entries that point to tables which a linker may put right after the symbols.
const NEIGHBOURS: [elf::DynamicTag; 9] = [
    elf::DT_STRTAB,
    elf::DT_HASH,
    elf::DT_GNU_HASH,
    elf::DT_VERSYM,
    elf::DT_VERDEF,
    elf::DT_VERNEED,
    elf::DT_REL,
    elf::DT_RELA,
    elf::DT_JMPREL,
];

impl Elf<'_> {
    /// Finds them as the dynamic linker does. Nothing says how many there are, so they are taken to
    /// reach as far as the next table.
    pub(super) fn read_dynamic_segment(&self) -> Result<Option<SymbolTable>> {
        let Some(segment) = self.segments.iter().find(|it| it.kind == elf::PT_DYNAMIC) else {
            return Ok(None);
        };
        let entries = self.read_loaded(segment.address, segment.file_size.min(DYNAMIC_LIMIT))?;
        let value = |wanted: elf::DynamicTag| {
            let mut bytes = Bytes::new(&entries, self.header.endian);
            loop {
                let tag = self.read_word(&mut bytes).filter(|&tag| tag != 0)?;
                let value = self.read_word(&mut bytes)?;
                if tag == wanted.0 as u64 {
                    return Some(value);
                }
            }
        };
        let table = |kind, address, len| {
            let (offset, size) = self.extent_of(LinkAddress(address), len)?;
            Some(Section::stand_in(kind, false, (LinkAddress(address), offset), size))
        };
        let find = || {
            let start = value(elf::DT_SYMTAB)?;
            let end =
                NEIGHBOURS.iter().filter_map(|&it| value(it)).filter(|&it| it > start).min()?;
            Some(SymbolTable {
                entries: table(elf::SHT_DYNSYM, start, end - start)?,
                strings: table(elf::SHT_STRTAB, value(elf::DT_STRTAB)?, value(elf::DT_STRSZ)?)?,
            })
        };
        Ok(find())
    }

    /// The segment that holds an address, as if it were a section.
    pub(super) fn segment_at(&self, address: LinkAddress) -> Option<Section> {
        let load = self.loads().find(|load| load.offset_of(address).is_some())?;
        let place = (load.address, load.offset);
        Some(Section::stand_in(elf::SHT_PROGBITS, load.executable, place, load.file_size))
    }
}

impl Section {
    fn stand_in(
        kind: elf::SectionType,
        is_code: bool,
        (address, offset): (LinkAddress, FileOffset),
        size: u64,
    ) -> Section {
        let flags = if is_code { elf::SHF_ALLOC | elf::SHF_EXECINSTR } else { elf::SHF_ALLOC };
        Section { name: 0, kind, flags, address, offset, size, link: 0, info: 0, align: 1 }
    }
}
