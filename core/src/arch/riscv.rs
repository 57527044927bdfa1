//! RISC-V, with or without its compressed instructions.

use object::elf;

use super::effect::{Effect, Instruction, Timing, bit, field, first_word, signed_field};
use super::plt::{StubJump, StubReader};
use super::{Arch, ArchInfo, Patch, ReadCode, UNKNOWN, in_order};

const ZERO: u8 = 0;
const RA: u8 = 1;
const SP: u8 = 2;
const FP: u8 = 8;
/// DWARF has no number for it. This is that of the first floating-point register.
const PC: u8 = 32;

/// Samples and signals put the program counter in the place of `x0`.
const PC_FIRST: [u8; 32] = {
    let mut registers = in_order(32);
    registers[0] = PC;
    registers
};
/// `li a7, __NR_rt_sigreturn; ecall`
const SIGRETURN: &[u8] = b"\x93\x08\xb0\x08\x73\0\0\0";

pub const RISCV64: ArchInfo = ArchInfo {
    id: Arch::RiscV64,
    unames: &["riscv64"],
    word_size: 8,
    elf_machine: elf::EM_RISCV,
    // The linker may shorten code, so even a length is left to it, as a difference of two labels.
    dwarf_relocations: &[
        (elf::R_RISCV_64, Patch::Set, 8),
        (elf::R_RISCV_32, Patch::Set, 4),
        (elf::R_RISCV_SET8, Patch::Set, 1),
        (elf::R_RISCV_SET16, Patch::Set, 2),
        (elf::R_RISCV_SET32, Patch::Set, 4),
        (elf::R_RISCV_SET_ULEB128, Patch::Set, Patch::LEB128),
        (elf::R_RISCV_ADD8, Patch::Add, 1),
        (elf::R_RISCV_ADD16, Patch::Add, 2),
        (elf::R_RISCV_ADD32, Patch::Add, 4),
        (elf::R_RISCV_ADD64, Patch::Add, 8),
        (elf::R_RISCV_SUB8, Patch::Subtract, 1),
        (elf::R_RISCV_SUB16, Patch::Subtract, 2),
        (elf::R_RISCV_SUB32, Patch::Subtract, 4),
        (elf::R_RISCV_SUB64, Patch::Subtract, 8),
        (elf::R_RISCV_SUB_ULEB128, Patch::Subtract, Patch::LEB128),
    ],
    plt_stub,
    register_names: (
        0,
        "pc ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6",
    ),
    register_mask: Some(0xffff_ffff),
    // Linux 6.12 follows whatever `s0` holds, and can lock up if it does so at a context switch.
    has_user_callchains: false,
    process_archs: [Arch::RiscV32, Arch::RiscV64],
    dwarf_numbers: &PC_FIRST,
    sp: SP,
    fp: FP,
    pc: PC,
    link: RA,
    decode: |code, _| decode(code, true),
    instruction_alignment: 2,
    follows_call: |read, address| follows_call(read, address, true),
    frame_records: &[(FP, 16)],
    signal_trampolines: &[(SIGRETURN, 304)],
    vdso_trampolines: Some([304; 2]),
    signal_context: &PC_FIRST,
    thread_exits: &[b"\x93\x08\xd0\x05\x73\0\0\0"],
    ..UNKNOWN
};

pub const RISCV32: ArchInfo = ArchInfo {
    id: Arch::RiscV32,
    unames: &["riscv32"],
    word_size: 4,
    decode: |code, _| decode(code, false),
    follows_call: |read, address| follows_call(read, address, false),
    frame_records: &[(FP, 8)],
    signal_trampolines: &[(SIGRETURN, 288)],
    vdso_trampolines: Some([288; 2]),
    ..RISCV64
};

/// `auipc t3, high; ld t3, low(t3)`, or `lw`.
fn plt_stub(code: &mut StubReader<'_>) -> Option<StubJump> {
    let start = code.address;
    let high = code.word(0xfff, 0xe17)? & !0xfff;
    let low = code.word(0xf_efff, 0xe_2e03)? as i32 >> 20;
    let slot = start.wrapping_add_signed(i64::from(high as i32) + i64::from(low));
    Some(StubJump::through(slot, 16))
}

fn follows_call(read: &ReadCode<'_>, address: u64, is_64_bit: bool) -> bool {
    let before = |len| read(address.wrapping_sub(len)).unwrap_or(0);
    // `jal` or `jalr`, to `ra`.
    let is_long_call = before(4) & 0xff7 == 0xe7;
    address.is_multiple_of(2)
        && (is_long_call || decode_compressed(before(2), is_64_bit) == Effect::Call)
}

fn decode(code: &Instruction, is_64_bit: bool) -> (Effect, i32, Timing) {
    let (word, next) = (first_word(code), u32::from_le_bytes(code.as_chunks().0[1]));
    let (effect, len) = match word & 0x7f {
        opcode if opcode & 3 != 3 => (decode_compressed(word, is_64_bit), 2),
        // `auipc` and `jr` through the same register make a far jump.
        0x17 if next & 0xf_ffff == (word >> 7 & 31) << 15 | 0x67 => {
            (Effect::Jump(((word & !0xfff) as i32).wrapping_add(next as i32 >> 20)), 8)
        }
        _ => (decode_full(word, is_64_bit), 4),
    };
    (effect, len, Timing::Always)
}

fn decode_full(word: u32, is_64_bit: bool) -> Effect {
    let [target, first, second] = [7, 15, 20].map(|low| field(word, low, 5) as u8);
    let (function, constant) = (field(word, 12, 3), signed_field(word, 20, 12));
    let moves_a_word = first == SP && function == 2 + i32::from(is_64_bit);
    let sign = signed_field(word, 31, 1);
    match word & 0x7f {
        0x03 if moves_a_word => Effect::transfer(true, &[target], constant, 0),
        0x23 if moves_a_word => {
            Effect::transfer(false, &[second], constant & !31 | i32::from(target), 0)
        }
        // `addi` and `addiw`
        0x13 | 0x1b if function == 0 => add(target, first, constant),
        // `lui`
        0x37 => Effect::HoldSize(target, (word & !0xfff) as i32),
        // `add` and `sub`
        0x33 if word & 0xbe0f_ffff == 0x1_0133 => {
            Effect::AddSize { from: second, is_up: !bit(word, 30) }
        }
        0x63 => Effect::MayJump(sign << 12 | gather(word, &[(7, 1, 11), (25, 6, 5), (8, 4, 1)])),
        0x6f if target == ZERO => {
            Effect::Jump(sign << 20 | gather(word, &[(12, 8, 12), (20, 1, 11), (21, 10, 1)]))
        }
        0x67 if target == ZERO => jump_to(first),
        0x67 | 0x6f if target == RA => Effect::Call,
        // The routines of `-msave-restore` are called through another register, and build the frame.
        0x67 | 0x6f => Effect::DeadEnd,
        // `ebreak` and `unimp`
        0x73 if matches!(word, 0x10_0073 | 0xc000_1073) => Effect::DeadEnd,
        0x03 | 0x13 | 0x17 | 0x1b | 0x2f | 0x33 | 0x3b | 0x73 => Effect::Overwrite(target),
        // Of floating-point operations, only comparisons, conversions and moves give an integer.
        0x53 if matches!(word >> 27, 0x14 | 0x18 | 0x1c) => Effect::Overwrite(target),
        _ => Effect::Nothing,
    }
}

/// Only the low half of `word` counts.
fn decode_compressed(word: u32, is_64_bit: bool) -> Effect {
    let [target, source] = [7, 2].map(|low| field(word, low, 5) as u8);
    // Most forms have room for only eight registers.
    let [upper, lower] = [target, source].map(|register| 8 + register % 8);
    let sign = signed_field(word, 12, 1);
    let constant = sign << 5 | i32::from(source);
    match (word & 3, field(word, 13, 3), is_64_bit) {
        _ if matches!(word as u16, 0 | 0x9002) => Effect::DeadEnd,
        (0, 0, _) => add(lower, SP, gather(word, &[(11, 2, 4), (7, 4, 6), (6, 1, 2), (5, 1, 3)])),
        (0, 2, _) | (0, 3, true) => Effect::Overwrite(lower),
        (1, 0, _) | (1, 1, true) => add(target, target, constant),
        (1, 1, false) => Effect::Call,
        (1, 2, _) => add(target, ZERO, constant),
        (1, 3, _) if target == SP => {
            add(SP, SP, sign << 9 | gather(word, &[(6, 1, 4), (5, 1, 6), (3, 2, 7), (2, 1, 5)]))
        }
        (1, 3, _) => Effect::HoldSize(target, constant << 12),
        (1, 4, _) => Effect::Overwrite(upper),
        (1, 5, _) => {
            let parts =
                [(11, 1, 4), (9, 2, 8), (8, 1, 10), (7, 1, 6), (6, 1, 7), (3, 3, 1), (2, 1, 5)];
            Effect::Jump(sign << 11 | gather(word, &parts))
        }
        (1, 6 | 7, _) => Effect::MayJump(
            sign << 8 | gather(word, &[(10, 2, 3), (5, 2, 6), (3, 2, 1), (2, 1, 5)]),
        ),
        (2, 2, false) => {
            Effect::transfer(true, &[target], gather(word, &[(12, 1, 5), (4, 3, 2), (2, 2, 6)]), 0)
        }
        (2, 3, true) => {
            Effect::transfer(true, &[target], gather(word, &[(12, 1, 5), (5, 2, 3), (2, 3, 6)]), 0)
        }
        (2, 0 | 2, _) => Effect::Overwrite(target),
        (2, 4, _) => match (bit(word, 12), source) {
            (false, ZERO) => jump_to(target),
            (false, _) => add(target, source, 0),
            (true, ZERO) => Effect::Call,
            (true, _) if target == SP => Effect::AddSize { from: source, is_up: true },
            (true, _) => Effect::Overwrite(target),
        },
        (2, 6, false) => {
            Effect::transfer(false, &[source], gather(word, &[(9, 4, 2), (7, 2, 6)]), 0)
        }
        (2, 7, true) => {
            Effect::transfer(false, &[source], gather(word, &[(10, 3, 3), (7, 3, 6)]), 0)
        }
        _ => Effect::Nothing,
    }
}

fn add(to: u8, from: u8, by: i32) -> Effect {
    Effect::Add { to, from, by }
}

fn jump_to(register: u8) -> Effect {
    if register == RA { Effect::Return } else { Effect::JumpToRegister }
}

/// Puts a constant together. Each part says where it is in the instruction, its width, and where
/// it goes.
fn gather(instruction: u32, parts: &[(u8, u8, u8)]) -> i32 {
    parts.iter().map(|&(low, width, to)| field(instruction, low, width) << to).sum()
}
