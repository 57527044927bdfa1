//! The vDSO is stripped, and compilers often reduce an exported function in it to one jump. The
//! body that it jumps to is that function in all but name.

use super::table::{SymbolIndex, SymbolRow};
use crate::collections::Vec;
use crate::elf::Elf;
use crate::{Endian, LinkAddress, Result};

/// Room for a landing pad, a little padding and the jump.
const JUMP_SIZE_LIMIT: u64 = 16;
/// More than a vDSO exports.
const SYMBOL_LIMIT: usize = 256;

/// Gives each body the names of the function that jumps to it.
pub(super) fn name_bodies(table: &mut SymbolIndex, vdso: &Elf<'_>) -> Result<()> {
    table.finish();
    let starts = function_starts(vdso)?;
    let lone_jump = vdso.header().arch.info().lone_jump;
    let mut bodies = Vec::new(vdso.heap());
    for entry in
        table.entries.iter().take(SYMBOL_LIMIT).filter(|entry| entry.size() <= JUMP_SIZE_LIMIT)
    {
        let code = vdso.read_loaded(LinkAddress(entry.address), entry.size())?;
        let target = lone_jump(&code).map(|by| entry.address.wrapping_add_signed(by));
        let Some(start) = target.filter(|&start| table.find(start).is_none()) else { continue };
        let section = vdso.sections().iter().find(|section| {
            section.is_code() && (section.address.0..section.end().0).contains(&start)
        });
        // Without unwinding tables there is no telling where the body ends.
        if let Some(section) = section.filter(|_| starts.contains(&start)) {
            let end =
                starts.iter().copied().filter(|&next| next > start).fold(section.end().0, u64::min);
            bodies.push((entry.address, entry.moved(start, end - start)))?;
        }
    }
    // A body that several functions share belongs to none of them.
    let is_shared = |&(from, body): &(u64, SymbolRow)| {
        bodies.iter().any(|(other, same)| same.address == body.address && *other != from)
    };
    table.entries.extend(bodies.iter().filter(|body| !is_shared(body)).map(|(_, body)| *body))
}

/// The addresses in the search table of `.eh_frame_hdr`, in the one encoding that linkers use.
fn function_starts(vdso: &Elf<'_>) -> Result<Vec<u64>> {
    let mut starts = Vec::new(vdso.heap());
    if let Some(section) =
        vdso.section(".eh_frame_hdr").filter(|_| vdso.header().endian == Endian::Little)
        && let [1, 0x1b, 0x03, 0x3b, _, _, _, _, _, _, _, _, pairs @ ..] =
            &vdso.section_bytes(section)?[..]
    {
        let offsets = pairs.as_chunks().0.iter().step_by(2).map(|it| i32::from_le_bytes(*it));
        starts.extend(offsets.map(|it| section.address.0.wrapping_add_signed(it.into())))?;
    }
    Ok(starts)
}
