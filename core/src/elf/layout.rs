//! Where the kernel puts the sections of a module.

use object::elf;

use super::{Elf, Segment};
use crate::{LinkAddress, Result};

/// All but the lasting code goes from here on. The kernel allocates it apart, so no offset from the
/// start of the code may reach it.
const ELSEWHERE: u64 = 1 << 30;

impl Elf<'_> {
    /// The kernel packs the code that outlives initialisation in the order of the section table.
    pub(super) fn lay_out_as_module(&mut self) -> Result<()> {
        self.segments.clear();
        let (mut code_end, mut other_end) = (0u64, ELSEWHERE);
        for index in 0..self.sections.len() {
            let section = self.sections[index];
            if !section.is_loaded() {
                self.sections[index].address = LinkAddress(0);
                continue;
            }
            let lasting = section.is_code() && !self.section_name(&section).starts_with(b".init");
            let end = if lasting { &mut code_end } else { &mut other_end };
            let address = end.checked_next_multiple_of(section.align.max(1)).unwrap_or(u64::MAX);
            *end = address.saturating_add(section.size);
            self.sections[index].address = LinkAddress(address);
            if section.has_contents() {
                self.segments.push(Segment {
                    kind: elf::PT_LOAD,
                    executable: section.is_code(),
                    offset: section.offset,
                    address: LinkAddress(address),
                    file_size: section.size,
                    align: section.align,
                })?;
            }
        }
        Ok(())
    }
}
