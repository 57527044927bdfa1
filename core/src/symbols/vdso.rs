//! The vDSO is stripped, and compilers often reduce an exported function in it to one jump. The
//! body that it jumps to is that function in all but name.

use super::table::{Entry, Table};
use crate::bytes::Bytes;
use crate::collections::Vec;
use crate::elf::Elf;
use crate::{Arch, Endian, LinkAddress, Result};

/// Room for a landing pad, a little padding and the jump.
const JUMP_SIZE_LIMIT: u64 = 16;
/// More than a vDSO exports.
const SYMBOL_LIMIT: usize = 256;

/// Gives each body the names of the function that jumps to it.
pub(super) fn name_bodies(table: &mut Table, vdso: &Elf<'_>) -> Result<()> {
    table.finish();
    let starts = function_starts(vdso)?;
    let mut bodies = Vec::new(vdso.heap());
    for entry in
        table.entries.iter().take(SYMBOL_LIMIT).filter(|entry| entry.size() <= JUMP_SIZE_LIMIT)
    {
        let code = vdso.read_loaded(LinkAddress(entry.address), entry.size())?;
        let target =
            jump(vdso.header().arch, &code).map(|by| entry.address.wrapping_add_signed(by));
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
    let is_shared = |&(from, body): &(u64, Entry)| {
        bodies.iter().any(|(other, same)| same.address == body.address && *other != from)
    };
    table.entries.extend(bodies.iter().filter(|body| !is_shared(body)).map(|(_, body)| *body))
}

/// If all that `code` does is jump, how far from its start it lands.
fn jump(arch: Arch, code: &[u8]) -> Option<i64> {
    match arch {
        Arch::X86_64 | Arch::X86 => {
            let rest = code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(code);
            let by = match *rest {
                [0xeb, by] => i32::from(by as i8),
                [0xe9, a, b, c, d] => i32::from_le_bytes([a, b, c, d]),
                _ => return None,
            };
            Some(code.len() as i64 + i64::from(by))
        }
        Arch::Arm64 => {
            let mut words =
                code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).enumerate();
            let is_hint = |word: u32| word & 0xffff_f01f == 0xd503_201f;
            let (index, word) = words.find(|&(_, word)| !is_hint(word))?;
            (word >> 26 == 0b101).then(|| 4 * index as i64 + i64::from((word << 6) as i32 >> 4))
        }
        _ => None,
    }
}

/// The addresses in the search table of `.eh_frame_hdr`, in the one encoding that linkers use.
fn function_starts(vdso: &Elf<'_>) -> Result<Vec<u64>> {
    let mut starts = Vec::new(vdso.heap());
    if let Some(section) =
        vdso.section(".eh_frame_hdr").filter(|_| vdso.header().endian == Endian::Little)
        && let [1, 0x1b, 0x03, 0x3b, _, _, _, _, _, _, _, _, pairs @ ..] =
            &vdso.section_bytes(section)?[..]
    {
        let offsets =
            pairs.chunks_exact(8).filter_map(|pair| Bytes::new(pair, Endian::Little).i32());
        starts
            .extend(offsets.map(|offset| section.address.0.wrapping_add_signed(offset.into())))?;
    }
    Ok(starts)
}
