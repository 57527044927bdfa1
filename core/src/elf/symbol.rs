//! Symbol tables.

use object::read::elf::Sym;
use object::{Endianness, elf};

use super::{Elf, Section, items};
use crate::collections::Vec;
use crate::{Endian, Error, LinkAddress, Result};

/// Tables are read in pieces of this size, which is a multiple of both sizes of entry.
const PIECE: u64 = 48 << 10;

/// An entry of a symbol table.
#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    /// Where its name starts in the table's strings.
    pub name: u32,
    /// Its address, with the Thumb bit left in.
    pub address: LinkAddress,
    /// Its length, or 0 if that is not known.
    pub size: u64,
    /// One of the `STT_*` constants.
    pub kind: elf::SymbolType,
    /// One of the `STB_*` constants.
    pub binding: elf::SymbolBind,
    /// The index of its section, or one of the `SHN_*` constants.
    pub section: elf::SymbolSection,
}

impl Symbol {
    /// Whether it has this name. The time taken does not depend on the name that it does have.
    pub fn is_named(&self, strings: &[u8], name: &[u8]) -> bool {
        let rest = strings.get(self.name as usize..).and_then(|rest| rest.strip_prefix(name));
        rest.is_some_and(|rest| rest.first() == Some(&0))
    }
}

/// The two sections of a symbol table.
#[derive(Clone, Copy, Debug)]
pub struct SymbolTable {
    /// The entries.
    pub entries: Section,
    /// Their names.
    pub strings: Section,
}

impl Elf<'_> {
    /// The full table, `.symtab`, which stripping removes.
    pub fn full_symbols(&self) -> Option<SymbolTable> {
        self.symbol_table(elf::SHT_SYMTAB)
    }

    /// The table of exported and imported symbols, `.dynsym`.
    pub fn dynamic_symbols(&self) -> Option<SymbolTable> {
        self.symbol_table(elf::SHT_DYNSYM).or(self.exported)
    }

    fn symbol_table(&self, kind: elf::SectionType) -> Option<SymbolTable> {
        let entries = *self.sections.iter().find(|section| section.kind == kind)?;
        let strings = *self.sections.get(entries.link as usize)?;
        (entries.has_contents() && strings.has_contents())
            .then_some(SymbolTable { entries, strings })
    }

    /// The section that holds a symbol. Undefined and absolute symbols have none.
    #[inline]
    pub fn section_of(&self, symbol: &Symbol) -> Option<Section> {
        match symbol.section.0 {
            0 | elf::SHN_LORESERVE.. => None,
            _ if self.exported.is_some() => self.segment_at(symbol.address),
            index => self.sections.get(usize::from(index)).copied(),
        }
    }

    /// Visits every entry in order, without holding the table in memory.
    pub fn visit_symbols(
        &self,
        table: &SymbolTable,
        visit: &mut dyn FnMut(Symbol) -> Result<()>,
    ) -> Result<()> {
        const WHAT: &str = "the ELF symbol table";
        let Section { offset, size, .. } = table.entries;
        let end = offset.0.checked_add(size).ok_or(Error::Corrupt(WHAT))?;
        let mut buffer = Vec::filled(&self.heap, size.min(PIECE) as usize, 0)?;
        for at in (offset.0..end).step_by(PIECE as usize) {
            let piece = &mut buffer[..(end - at).min(PIECE) as usize];
            self.source.read_exact(at, piece, WHAT)?;
            match self.header.word_size {
                8 => self.visit_piece::<elf::Sym64<Endianness>>(piece, visit)?,
                _ => self.visit_piece::<elf::Sym32<Endianness>>(piece, visit)?,
            }
        }
        Ok(())
    }

    fn visit_piece<S: Sym<Endian = Endianness>>(
        &self,
        piece: &[u8],
        visit: &mut dyn FnMut(Symbol) -> Result<()>,
    ) -> Result<()> {
        let is_big = self.header.endian == Endian::Big;
        let endian = if is_big { Endianness::Big } else { Endianness::Little };
        items::<S>(piece).iter().try_for_each(|raw| {
            let mut symbol = Symbol {
                name: raw.st_name(endian),
                address: LinkAddress(raw.st_value(endian).into()),
                size: raw.st_size(endian).into(),
                kind: raw.st_type(),
                binding: raw.st_bind(),
                section: raw.st_shndx(endian),
            };
            if self.is_relocatable()
                && let Some(section) = self.section_of(&symbol)
            {
                symbol.address.0 = symbol.address.0.wrapping_add(section.address.0);
            }
            visit(symbol)
        })
    }

    /// The address of the symbol with this name in the full table.
    pub fn address_of_symbol(&self, name: &[u8]) -> Result<Option<LinkAddress>> {
        let Some(table) = self.full_symbols() else { return Ok(None) };
        let strings = self.section_bytes(&table.strings)?;
        let mut found = None;
        self.visit_symbols(&table, &mut |symbol| {
            if symbol.section != elf::SHN_UNDEF && symbol.is_named(&strings, name) {
                found = Some(symbol.address);
            }
            Ok(())
        })?;
        Ok(found)
    }
}
