//! 32-bit ARM, with its two instruction sets.

mod a32;
mod thumb;

use object::elf;

use super::effect::{Effect, Instruction, Timing, first_word};
use super::plt::{StubJump, StubReader};
use super::{Arch, ArchInfo, Patch, ReadCode, UNKNOWN, in_order};

pub const SP: u8 = 13;
pub const LR: u8 = 14;
pub const PC: u8 = 15;

pub const ARM: ArchInfo = ArchInfo {
    id: Arch::Arm,
    unames: &["arm*"],
    word_size: 4,
    elf_machine: elf::EM_ARM,
    thumb_bit: 1,
    dwarf_relocations: &[(elf::R_ARM_ABS32, Patch::Set, 4)],
    plt_stub: |code| Some(StubJump::through(plt_slot(code)?.into(), 20)),
    plt_headers: &[(b"\x04\xe0\x2d\xe5", 20)],
    register_names: (11, "fp ip sp lr pc"),
    register_mask: Some(0xffff),
    process_archs: [Arch::Arm, Arch::Arm64],
    dwarf_numbers: &{
        let mut numbers = in_order::<33>(16);
        // Under a 64-bit kernel, only this bit is sure to give a 32-bit program counter.
        numbers[32] = PC;
        numbers
    },
    sp: SP,
    fp: 11,
    pc: PC,
    link: LR,
    decode,
    seems_thumb,
    follows_call,
    // Clang uses r7 in Thumb code. GCC points at the return address.
    frame_records: &[(11, 0), (7, 0), (11, 4)],
    second_fp: Some(7),
    sp_scratch: Some(4),
    // Before ARMv6K, all thread-local storage and atomics go through these. The one below them, for
    // 64-bit atomics, has a frame.
    kernel_helpers: [0xffff_0fa0, 0xffff_1000],
    has_exidx: true,
    signal_trampolines: &[
        (b"\x77\x70\xa0\xe3\0\0\0\xef", 32),
        (b"\xad\x70\xa0\xe3\0\0\0\xef", 160),
        (b"\x77\x27\0\xdf", 32),
        (b"\xad\x27\0\xdf", 160),
        (b"\x4f\xf0\x77\x07\0\xdf", 32),
        (b"\x4f\xf0\xad\x07\0\xdf", 160),
    ],
    signal_context: &in_order::<16>(16),
    thread_exits: &[b"\x01\x70\xa0\xe3\0\0\0\xef", b"\x01\x27\0\xdf", b"\x4f\xf0\x01\x07\0\xdf"],
    ..UNKNOWN
};

fn decode(code: &Instruction, is_thumb: bool) -> (Effect, i32, Timing) {
    let word = first_word(code);
    match word & 0xffff {
        _ if !is_thumb && word >> 28 < 0xe => (a32::decode(word), 4, Timing::Conditional),
        _ if !is_thumb => (a32::decode(word), 4, Timing::Always),
        half @ ..0xe800 => (thumb::decode_short(half), 2, Timing::Always),
        _ => (thumb::decode_long(word.rotate_left(16)), 4, Timing::Always),
    }
}

/// Most ARM words are unconditional arithmetic, loads or stores, whose top byte is rare in Thumb code.
fn seems_thumb(nearby: &[u8; 64]) -> bool {
    let is_arm = |word: &&[u8; 4]| match word[3] {
        0xe0..=0xe5 => true,
        // Vector loads and stores, which is all that `memcpy` has for long stretches.
        top => top == 0xf4 && word[2] & 0xd0 == 0,
    };
    nearby.as_chunks::<4>().0.iter().filter(is_arm).count() < 4
}

fn follows_call(read: &ReadCode<'_>, address: u64) -> bool {
    let word = read((address & !1).wrapping_sub(4)).unwrap_or(0);
    // `bl` or `blx` to a label; `blx` to a register.
    match address & 3 {
        0 => word >> 24 & 0xf == 0xb || word >> 25 == 0x7d || word & 0x0fff_fff0 == 0x012f_ff30,
        2 => false,
        _ => word & 0xc000_f800 == 0xc000_f000 || word >> 16 & 0xff87 == 0x4780,
    }
}

fn plt_slot(code: &mut StubReader<'_>) -> Option<u32> {
    // Thumb callers come in through `bx pc` and padding.
    code.word(0xffff, 0x4778);
    let start = code.address as u32;
    // `ldr ip, [pc, #4]; add ip, ip, pc; ldr pc, [ip]; .word offset`
    if code.word(!0, 0xe59f_c004).is_some() {
        code.word(!0, 0xe08c_c00f)?;
        code.word(!0, 0xe59c_f000)?;
        return Some(start.wrapping_add(12).wrapping_add(code.word(0, 0)?));
    }
    // `add ip, pc, #a; add ip, ip, #b; [add ip, ip, #c]; ldr pc, [ip, #d]!`
    let immediate = |word: u32| (word & 0xff).rotate_right((word >> 8 & 0xf) * 2);
    let mut slot = start.wrapping_add(8).wrapping_add(immediate(code.word(!0xfff, 0xe28f_c000)?));
    for _ in 0..2 {
        slot = slot.wrapping_add(code.word(!0xfff, 0xe28c_c000).map_or(0, immediate));
    }
    Some(slot.wrapping_add(code.word(!0xfff, 0xe5bc_f000)? & 0xfff))
}
