//! 64-bit ARM.

use object::elf;

use super::effect::{Effect, Timing, bit, directed, field, first_word, signed_field};
use super::plt::{StubJump, StubReader};
use super::{Arch, ArchInfo, Patch, ReadCode, UNKNOWN, VisitReference, in_order};

const LR: u8 = 30;
/// As the operand of a load or a store, this number means zero instead.
const SP: u8 = 31;

pub const ARM64: ArchInfo = ArchInfo {
    id: Arch::Arm64,
    unames: &["aarch64", "aarch64_be", "arm64"],
    word_size: 8,
    elf_machine: elf::EM_AARCH64,
    dwarf_relocations: &[
        (elf::R_AARCH64_ABS64, Patch::Set, 8),
        (elf::R_AARCH64_ABS32, Patch::Set, 4),
    ],
    plt_stub,
    plt_headers: &[(b"\xf0\x7b\xbf\xa9", 32)],
    lone_jump,
    register_names: (30, "lr sp pc"),
    register_prefix: 'x',
    register_mask: Some(0x1_ffff_ffff),
    link_mask: 1 << LR,
    process_archs: [Arch::Arm, Arch::Arm64],
    dwarf_numbers: &in_order::<33>(33),
    sp: SP,
    fp: 29,
    pc: 32,
    link: LR,
    decode: |code, _| (decode(first_word(code)), 4, Timing::Always),
    follows_call,
    // `mov x0, x0; bl`, entered at the call.
    ends_goroutine: |read, address| {
        read(address.wrapping_sub(4)) == Some(0xaa00_03e0)
            && read(address).is_some_and(|it| it >> 26 == 0x25)
    },
    find_references: Some(find_references),
    frame_records: &[(29, 0)],
    record_ends_frame: false,
    callers_keep_records: true,
    address_bits: &[52, 48, 47, 42, 39, 36],
    signal_trampolines: &[(b"\x68\x11\x80\xd2\x01\0\0\xd4", 312)],
    vdso_trampolines: Some([312; 2]),
    signal_context: &in_order::<33>(33),
    thread_exits: &[b"\xa8\x0b\x80\xd2\x01\0\0\xd4", b"\xa8\x0b\x80\x52\x01\0\0\xd4"],
    ..UNKNOWN
};

/// `[bti c]; adrp x16, page; ldr x17, [x16, offset]`
fn plt_stub(code: &mut StubReader<'_>) -> Option<StubJump> {
    code.word(!0, 0xd503_245f);
    let page = code.address & !0xfff;
    let adrp = code.word(0x9f00_001f, 0x9000_0010)?;
    let load = code.word(0xffc0_03ff, 0xf940_0211)?;
    let pages = ((adrp >> 5 & 0x7_ffff) << 13 | (adrp >> 29 & 3) << 11) as i32 >> 11;
    let offset = u64::from(load >> 10 & 0xfff) * 8 % 4096;
    Some(StubJump::through(page.wrapping_add_signed(i64::from(pages) << 12) + offset, 24))
}

fn lone_jump(code: &[u8]) -> Option<i64> {
    let mut words = code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).enumerate();
    let is_hint = |word: u32| word & 0xffff_f01f == 0xd503_201f;
    let (index, word) = words.find(|&(_, word)| !is_hint(word))?;
    (word >> 26 == 0b101).then(|| 4 * (index as i64 + i64::from(signed_field(word, 0, 26))))
}

fn follows_call(read: &ReadCode<'_>, address: u64) -> bool {
    let word = read(address.wrapping_sub(4)).unwrap_or(0);
    // `bl`; `blr`, with or without authentication.
    address.is_multiple_of(4) && (word >> 26 == 0x25 || word & 0xfeff_f000 == 0xd63f_0000)
}

fn find_references(code: &[u8], base: u64, visit: &mut VisitReference<'_>) {
    /// Compilers put other instructions between `adrp` and its `add`.
    const PAIR_REACH: usize = 64;
    let words = code.as_chunks().0;
    for (index, &word) in words.iter().enumerate() {
        let (word, at) = (u32::from_le_bytes(word), base.wrapping_add(4 * index as u64));
        let mut branch = |by: i32| {
            visit(at.wrapping_add_signed(4 * i64::from(by)), Some(at.wrapping_add(4)));
        };
        let distance = || i64::from(signed_field(word, 5, 19) << 2 | field(word, 29, 2));
        match word >> 24 {
            0x14..0x18 | 0x94..0x98 => branch(signed_field(word, 0, 26)),
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => branch(signed_field(word, 5, 19)),
            0x36 | 0x37 | 0xb6 | 0xb7 => branch(signed_field(word, 5, 14)),
            // `adr`
            0x10 | 0x30 | 0x50 | 0x70 => visit(at.wrapping_add_signed(distance()), None),
            // `adrp`
            0x90 | 0xb0 | 0xd0 | 0xf0 => {
                let page = (at & !0xfff).wrapping_add_signed(distance() << 12);
                for &next in words[index..].iter().take(PAIR_REACH) {
                    let next = u32::from_le_bytes(next);
                    if next & 0xffc0_03e0 == 0x9100_0000 | (word & 31) << 5 {
                        visit(page | u64::from(next >> 10 & 0xfff), None);
                    }
                }
            }
            _ => {}
        }
    }
}

fn decode(word: u32) -> Effect {
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let [target, base, second] = [0, 5, 10].map(|low| field(word, low, 5) as u8);
    let operand = |register| if register == SP { 0 } else { register };
    let is_load = bit(word, 22);
    match word >> 24 {
        // `udf` and `brk`
        0x00 => Effect::DeadEnd,
        0xd4 if bit(word, 21) => Effect::DeadEnd,
        0x94..0x98 => Effect::Call,
        0x14..0x18 => Effect::Jump(4 * signed_field(word, 0, 26)),
        // `b.cond`, `cbz` and `cbnz`; `tbz` and `tbnz`
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Effect::MayJump(4 * signed_field(word, 5, 19)),
        0x36 | 0x37 | 0xb6 | 0xb7 => Effect::MayJump(4 * signed_field(word, 5, 14)),
        0xd6 | 0xd7 => match field(word, 21, 3) {
            1 => Effect::Call,
            // With authentication, the register is implied.
            2 if base == LR || bit(word, 11) => Effect::Return,
            _ => Effect::DeadEnd,
        },
        // `add` and `sub` of a constant
        0x91 | 0xd1 if !bit(word, 23) => {
            let amount = field(word, 10, 12) << (12 * field(word, 22, 1));
            Effect::Add { to: target, from: base, by: directed(!bit(word, 30), amount) }
        }
        // `mov` of a constant to a register that GCC keeps for this; `add` and `sub` of a register
        0xd2 if is(0x00e0_0000, 0x0080_0000) && matches!(target, 12 | 13 | 16 | 17) => {
            Effect::HoldSize(target, field(word, 5, 16))
        }
        _ if is(0xbfe0_ffff, 0x8b20_63ff) => {
            Effect::AddSize { from: field(word, 16, 5) as u8, is_up: !bit(word, 30) }
        }
        // `and` with a constant; other sums
        0x92 if target == SP && !bit(word, 23) => Effect::Overwrite(SP),
        0x8b | 0xcb if target == SP && bit(word, 21) => Effect::Overwrite(SP),
        _ if base != SP => Effect::Nothing,
        // `ldp` and `stp`
        0xa8 | 0xa9 => {
            let (pair, offset) = ([target, second].map(operand), 8 * signed_field(word, 15, 7));
            Effect::indexed(is_load, &pair, offset, bit(word, 24), bit(word, 23))
        }
        // The same for other registers, where only the step matters.
        _ if is(0x3a80_0000, 0x2880_0000) => {
            let size = if bit(word, 26) { 4 << field(word, 30, 2) } else { 4 };
            Effect::Add { to: SP, from: SP, by: size * signed_field(word, 15, 7) }
        }
        // `ldr` and `str`
        0xf9 if !bit(word, 23) => {
            Effect::transfer(is_load, &[operand(target)], 8 * field(word, 10, 12), 0)
        }
        _ if is(0x3b20_0400, 0x3800_0400) => {
            let register = if word >> 24 == 0xf8 { operand(target) } else { 0 };
            Effect::indexed(is_load, &[register], signed_field(word, 12, 9), bit(word, 11), true)
        }
        _ => Effect::Nothing,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branches_and_taken_addresses_are_found() {
        // bl .+8; adr x0, .-4; adrp x1, .+0x1000; add x2, x2, #8; add x1, x1, #0x20
        let code = [0x9400_0002, 0x10ff_ffe0, 0xb000_0001, 0x9100_2042, 0x9100_8021];
        let mut found = std::vec::Vec::new();
        let visit = &mut |target, end| found.push((target, end));
        find_references(code.map(u32::to_le_bytes).as_flattened(), 0x100, visit);
        assert_eq!(found, [(0x108, Some(0x104)), (0x100, None), (0x1020, None)]);
    }
}
