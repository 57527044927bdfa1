//! The vDSO is stripped, and compilers often reduce an exported function in it to one jump. The
//! body that it jumps to is that function in all but name.

use super::ranges;
use super::table::{SymbolIndex, SymbolRow};
use crate::collections::Vec;
use crate::elf::Elf;
use crate::{LinkAddress, Result};

/// Room for a landing pad, a little padding and the jump.
const JUMP_SIZE_LIMIT: u64 = 16;
/// More than a vDSO exports.
const SYMBOL_LIMIT: usize = 256;

/// Gives each body the names of the function that jumps to it.
pub(super) fn name_bodies(table: &mut SymbolIndex, vdso: &Elf<'_>) -> Result<()> {
    table.finish();
    let functions = ranges::read(vdso)?;
    let lone_jump = vdso.header().arch.info().lone_jump;
    let mut bodies = Vec::new(vdso.heap());
    for entry in
        table.entries.iter().take(SYMBOL_LIMIT).filter(|entry| entry.size() <= JUMP_SIZE_LIMIT)
    {
        let code = vdso.read_loaded(LinkAddress(entry.address), entry.size())?;
        let target = lone_jump(&code).map(|by| entry.address.wrapping_add_signed(by));
        let Some(start) = target.filter(|&start| table.find(start).is_none()) else { continue };
        // Without unwinding tables there is no telling where the body ends.
        if let Some([body, ..]) = functions.find(start)
            && body.address == start
        {
            bodies.push((entry.address, entry.moved(start, body.size())))?;
        }
    }
    // A body that several functions share belongs to none of them.
    let is_shared = |&(from, body): &(u64, SymbolRow)| {
        bodies.iter().any(|(other, same)| same.address == body.address && *other != from)
    };
    table.entries.extend(bodies.iter().filter(|body| !is_shared(body)).map(|(_, body)| *body))
}
