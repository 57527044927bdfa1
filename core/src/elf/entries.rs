//! Where in a file its functions start, which is what a probe is set on.

use object::elf::{STT_FUNC, STT_GNU_IFUNC};

use super::Elf;
use crate::bytes::until_nul;
use crate::{FileOffset, LinkAddress, Result};

/// No name is read further than this, so that many symbols cannot share one endless string.
const LONGEST_NAME: usize = 4096;

/// The first instruction of a function.
#[derive(Clone, Copy, Debug)]
pub struct FunctionEntry<'a> {
    /// As the symbol table has it.
    pub name: &'a [u8],
    /// Where the instruction is.
    pub offset: FileOffset,
    /// Whether it is one of ARM's Thumb instructions.
    pub is_thumb: bool,
    /// Whether the code there only chooses the real function, once, when the file is loaded.
    pub is_indirect: bool,
}

impl Elf<'_> {
    /// Visits the functions of both symbol tables. One that is exported comes twice.
    pub fn visit_entries(
        &self,
        visit: &mut dyn FnMut(FunctionEntry<'_>) -> Result<()>,
    ) -> Result<()> {
        let thumb_bit = self.header.arch.info().thumb_bit;
        for table in [self.full_symbols(), self.dynamic_symbols()].iter().flatten() {
            let strings = self.section_bytes(&table.strings)?;
            self.visit_symbols(table, &mut |symbol| {
                let is_function = matches!(symbol.kind, STT_FUNC | STT_GNU_IFUNC);
                let extent = self.extent_of(LinkAddress(symbol.address.0 & !thumb_bit), 1);
                let Some((offset, _)) =
                    extent.filter(|_| is_function && self.section_of(&symbol).is_some())
                else {
                    return Ok(());
                };
                let rest = strings.get(symbol.name as usize..).unwrap_or_default();
                visit(FunctionEntry {
                    name: until_nul(&rest[..rest.len().min(LONGEST_NAME)]),
                    offset,
                    is_thumb: symbol.address.0 & thumb_bit != 0,
                    is_indirect: symbol.kind == STT_GNU_IFUNC,
                })
            })?;
        }
        Ok(())
    }
}
