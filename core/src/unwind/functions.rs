//! Where functions start, for code whose frames can be found only from their prologues.

use object::elf::STT_FUNC;

use crate::collections::{CompactSort, Vec};
use crate::elf::Elf;
use crate::{Heap, Result};

/// The address and the size of each function that has a symbol, in order of address.
#[derive(Debug)]
pub(super) struct Functions(Vec<(u64, u64)>);

impl Functions {
    pub fn new(heap: &Heap) -> Self {
        Functions(Vec::new(heap))
    }

    pub fn read(&mut self, elf: &Elf<'_>) -> Result<()> {
        let Some(table) = elf.full_symbols().or(elf.dynamic_symbols()) else { return Ok(()) };
        let thumb_bit = elf.header().arch.info().thumb_bit;
        let read = elf.visit_symbols(&table, &mut |symbol| match symbol.kind == STT_FUNC
            && symbol.size != 0
            && elf.section_of(&symbol).is_some()
        {
            true => self.0.push((symbol.address.0 & !thumb_bit, symbol.size)),
            false => Ok(()),
        });
        self.0.sort_compactly_by_key(|function| function.0);
        read
    }

    /// Where the function starts that holds `address`.
    pub fn start_of(&self, address: u64) -> Option<u64> {
        let &(start, size) = self.0[..self.0.partition_point(|it| it.0 <= address)].last()?;
        (address - start < size).then_some(start)
    }
}
