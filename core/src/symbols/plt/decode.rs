//! The instructions of a stub, for each architecture. Code is little-endian on all of them.

use crate::bytes::Bytes;
use crate::{Arch, Endian};

/// A stub's jump.
pub(super) struct Jump {
    /// The address of the pointer that it jumps through.
    pub slot: u64,
    /// How many bytes were decoded.
    pub len: usize,
    /// The most that such a stub takes up, if no other follows sooner.
    pub size_limit: usize,
}

/// Decodes the stub at the start of `code`. `table` is the address of the global offset table.
pub(super) fn stub(arch: Arch, code: &[u8], address: u64, table: u64) -> Option<Jump> {
    let mut cursor = Cursor { bytes: Bytes::new(code, Endian::Little), address, total: code.len() };
    let (slot, size_limit) = match arch {
        Arch::X86_64 | Arch::X86 if address.is_multiple_of(8) => x86(&mut cursor, arch, table)?,
        Arch::Arm64 => (arm64(&mut cursor)?, 24),
        Arch::Arm => (arm(&mut cursor)?.into(), 20),
        Arch::RiscV32 | Arch::RiscV64 => (riscv(&mut cursor)?, 16),
        _ => return None,
    };
    Some(Jump { slot, len: cursor.len(), size_limit })
}

struct Cursor<'a> {
    bytes: Bytes<'a>,
    address: u64,
    total: usize,
}

impl Cursor<'_> {
    fn len(&self) -> usize {
        self.total - self.bytes.rest().len()
    }

    fn here(&self) -> u64 {
        self.address.wrapping_add(self.len() as u64)
    }

    fn skip(&mut self, expected: &[u8]) -> bool {
        self.bytes.rest().starts_with(expected) && self.bytes.take(expected.len()).is_some()
    }

    /// Takes a word, if its bits under `mask` are `expected`.
    fn word(&mut self, mask: u32, expected: u32) -> Option<u32> {
        let mut bytes = self.bytes;
        let word = bytes.u32().filter(|word| word & mask == expected)?;
        self.bytes = bytes;
        Some(word)
    }
}

fn x86(code: &mut Cursor<'_>, arch: Arch, table: u64) -> Option<(u64, usize)> {
    // endbr64 or endbr32.
    code.word(0xfeff_ffff, 0xfa1e_0ff3);
    // mold loads the index of the relocation first.
    if code.skip(&[0x41, 0xbb]) || code.skip(&[0xb9]) {
        code.bytes.u32()?;
    }
    code.skip(&[0xf2]);
    let is_retpoline = code.skip(&[0x4c, 0x8b, 0x1d]);
    let is_from_table = !is_retpoline && code.skip(&[0xff, 0xa3]);
    if !is_retpoline && !is_from_table && !code.skip(&[0xff, 0x25]) {
        return None;
    }
    let displacement = code.bytes.i32()?;
    let slot = match arch {
        Arch::X86_64 => code.here().wrapping_add_signed(displacement.into()),
        _ if is_from_table => (table as u32).wrapping_add_signed(displacement).into(),
        _ => (displacement as u32).into(),
    };
    Some((slot, if is_retpoline { 32 } else { 16 }))
}

/// `[bti c]; adrp x16, page; ldr x17, [x16, offset]`
fn arm64(code: &mut Cursor<'_>) -> Option<u64> {
    code.word(!0, 0xd503_245f);
    let page = code.here() & !0xfff;
    let adrp = code.word(0x9f00_001f, 0x9000_0010)?;
    let load = code.word(0xffc0_03ff, 0xf940_0211)?;
    let pages = ((adrp >> 5 & 0x7_ffff) << 13 | (adrp >> 29 & 3) << 11) as i32 >> 11;
    Some(
        page.wrapping_add_signed(i64::from(pages) << 12) + u64::from(load >> 10 & 0xfff) * 8 % 4096,
    )
}

fn arm(code: &mut Cursor<'_>) -> Option<u32> {
    // Thumb callers come in through `bx pc` and padding.
    code.word(0xffff, 0x4778);
    let start = code.here() as u32;
    // `ldr ip, [pc, #4]; add ip, ip, pc; ldr pc, [ip]; .word offset`
    if code.word(!0, 0xe59f_c004).is_some() {
        code.word(!0, 0xe08c_c00f)?;
        code.word(!0, 0xe59c_f000)?;
        return Some(start.wrapping_add(12).wrapping_add(code.bytes.u32()?));
    }
    // `add ip, pc, #a; add ip, ip, #b; [add ip, ip, #c]; ldr pc, [ip, #d]!`
    let immediate = |word: u32| (word & 0xff).rotate_right((word >> 8 & 0xf) * 2);
    let mut slot = start.wrapping_add(8).wrapping_add(immediate(code.word(!0xfff, 0xe28f_c000)?));
    for _ in 0..2 {
        slot = slot.wrapping_add(code.word(!0xfff, 0xe28c_c000).map_or(0, immediate));
    }
    Some(slot.wrapping_add(code.word(!0xfff, 0xe5bc_f000)? & 0xfff))
}

/// `auipc t3, high; ld t3, low(t3)`, or `lw`.
fn riscv(code: &mut Cursor<'_>) -> Option<u64> {
    let start = code.here();
    let high = code.word(0xfff, 0xe17)? & !0xfff;
    let low = code.word(0xf_efff, 0xe_2e03)? as i32 >> 20;
    Some(start.wrapping_add_signed(i64::from(high as i32) + i64::from(low)))
}
