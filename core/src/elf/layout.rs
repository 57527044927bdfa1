//! Where the kernel puts the sections of a module.

use object::elf;

use super::{Elf, Segment};
use crate::{LinkAddress, Result};

/// What the kernel allocates apart from the lasting code goes from here on, as does code whose place
/// is not known. No offset from the start of the code may reach it.
const ELSEWHERE: u64 = 1 << 30;

/// The kernel enlarges these for the stubs that it adds, by an amount that depends on its
/// configuration and on the processor. GNU ld puts them after the code, and lld before it.
const STUB_SECTIONS: [&[u8]; 3] = [b".plt", b".text.ftrace_trampoline", b".stubs"];

impl Elf<'_> {
    /// The kernel packs the code that outlives initialisation in the order of the section table.
    pub(super) fn lay_out_as_module(&mut self) -> Result<()> {
        self.segments.clear();
        let (mut code_end, mut other_end) = (0u64, ELSEWHERE);
        let mut follows_stubs = false;
        for index in 0..self.sections.len() {
            let section = self.sections[index];
            let name = self.section_name(&section);
            let is_stubs = STUB_SECTIONS.contains(&name);
            let lasting = section.is_code() && !name.starts_with(b".init");
            self.has_unplaced_code |= follows_stubs && lasting && !is_stubs && section.size != 0;
            follows_stubs |= is_stubs;
            if !section.is_loaded() {
                self.sections[index].address = LinkAddress(0);
                continue;
            }
            let end =
                if lasting && !self.has_unplaced_code { &mut code_end } else { &mut other_end };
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
