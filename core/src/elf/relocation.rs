//! Relocations.

use object::elf;

use super::{Elf, Section};
use crate::Result;
use crate::bytes::Bytes;

/// An entry of a `SHT_REL` or `SHT_RELA` section.
#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    /// The place to change: an address, or in a relocatable file an offset into a section.
    pub place: u64,
    /// One of the architecture's `R_*` constants.
    pub kind: elf::RelocationType,
    /// An index into the symbol table, or 0.
    pub symbol: u32,
    /// `None` if it is stored at the place.
    pub addend: Option<u64>,
}

impl Section {
    /// Whether it lists relocations.
    pub fn holds_relocations(&self) -> bool {
        matches!(self.kind, elf::SHT_REL | elf::SHT_RELA)
    }
}

impl Elf<'_> {
    /// Visits each relocation that `section` lists.
    pub fn visit_relocations(
        &self,
        section: &Section,
        visit: &mut dyn FnMut(Relocation) -> Result<()>,
    ) -> Result<()> {
        let table = self.section_bytes(section)?;
        let mut bytes = Bytes::new(&table, self.header.endian);
        let symbol_shift = if self.header.word_size == 8 { 32 } else { 8 };
        let mut next = || {
            let (place, info) = (self.read_word(&mut bytes)?, self.read_word(&mut bytes)?);
            let addend = match section.kind {
                elf::SHT_RELA => Some(self.read_word(&mut bytes)?),
                _ => None,
            };
            let kind = elf::RelocationType((info & ((1 << symbol_shift) - 1)) as u32);
            Some(Relocation { place, kind, symbol: (info >> symbol_shift) as u32, addend })
        };
        core::iter::from_fn(&mut next).try_for_each(visit)
    }

    /// Reads a number of the file's word size.
    pub fn read_word(&self, bytes: &mut Bytes<'_>) -> Option<u64> {
        if self.header.word_size == 8 { bytes.u64() } else { bytes.u32().map(u64::from) }
    }
}
