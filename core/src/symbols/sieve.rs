//! Rules out a module in a search by name, for a fraction of what loading its symbols costs.

use super::load::whole_symbols;
use super::{Locator, Want, with_image};
use crate::collections::Vec;
use crate::elf::{Elf, Section, SymbolTable};
use crate::module::{ModuleId, ModuleKind, Modules};
use crate::{Heap, Result};

const PIECE: usize = 128 << 10;

/// Whether it is certain that no symbol in the module's file has `part` in its stored name.
pub(super) fn rules_out(
    heap: &Heap,
    locator: &mut dyn Locator,
    modules: &Modules,
    id: ModuleId,
    part: &str,
) -> Result<bool> {
    let mut is_absent = false;
    if matches!(modules[id].kind, ModuleKind::File(_)) {
        with_image(heap, locator, modules, id, Want::Binary, &mut |binary| {
            // Without the whole table, names may come from other files.
            let is_readable = |table: &SymbolTable| {
                table.entries.offset.0.saturating_add(table.entries.size) <= binary.source().size()
            };
            let Some(whole) = whole_symbols(binary).filter(is_readable) else { return Ok(true) };
            // The exported names are those of stubs.
            if let Some(exported) = binary.dynamic_symbols()
                && !lacks(binary, &exported.strings, part)?
            {
                return Ok(true);
            }
            is_absent = lacks(binary, &whole.strings, part)?;
            Ok(true)
        })?;
    }
    Ok(is_absent)
}

fn lacks(elf: &Elf<'_>, strings: &Section, part: &str) -> Result<bool> {
    if strings.flags.contains(object::elf::SHF_COMPRESSED) {
        return Ok(false);
    }
    // Pieces overlap, so that a name at the edge is whole in one of them.
    let mut buffer = Vec::filled(elf.heap(), PIECE + part.len(), 0)?;
    for at in (0..strings.size).step_by(PIECE) {
        let len = (strings.size - at).min(buffer.len() as u64) as usize;
        let piece = &mut buffer[..len];
        elf.source().read_exact(strings.offset.0.saturating_add(at), piece, "the ELF names")?;
        // Only text has a fast search in `core`, and nearly every table is ASCII.
        if !str::from_utf8(piece).is_ok_and(|text| !text.contains(part)) {
            return Ok(false);
        }
    }
    Ok(true)
}
