//! MIPS, in both byte orders. Only 32-bit processes (o32) are unwound, under either kind of kernel.

mod mips16;
mod mips32;

use object::elf;

use super::effect::{Effect, Instruction, Timing};
use super::plt::{Callee, StubJump, StubReader};
use super::{Arch, ArchInfo, Patch, ReadCode, ReadStack, UNKNOWN, UNUSED, in_order};
use crate::Endian::{self, Big, Little};

/// The frame pointer of MIPS16 code.
const S1: u8 = 17;
const T9: u8 = 25;
const SP: u8 = 29;
const FP: u8 = 30;
const RA: u8 = 31;
/// DWARF has no number for it. This is that of the first floating-point register.
const PC: u8 = 32;

const SYSCALL: u32 = 0xc;
/// `li v0, NUMBER; syscall`
const SIGRETURN: [u32; 2] = [0x2402_1017, SYSCALL];
const RT_SIGRETURN: [u32; 2] = [0x2402_1061, SYSCALL];
/// The same for `exit`, after `move a0, v0` in each of its two spellings. glibc first restores `gp`.
const EXITS: [[u32; 3]; 3] = [
    [0x40_2025, 0x2402_0fa1, SYSCALL],
    [0x40_2021, 0x2402_0fa1, SYSCALL],
    [0x8fbc_001c, 0x40_2025, 0x2402_0fa1],
];

/// The row of a 32-bit machine. A signal's context has 64 bits for each register, of which the low
/// half is `$low` bytes in.
macro_rules! mips32 {
    ($id:expr, $endian:expr, $low:expr) => {
        ArchInfo {
            id: $id,
            unames: &["mips"],
            word_size: 4,
            endian: $endian,
            elf_machine: elf::EM_MIPS,
            thumb_bit: 1,
            dwarf_relocations: &[(elf::R_MIPS_32, Patch::Set, 4)],
            plt_stub: |code| plt_stub(code, $endian),
            entry_code_len: 96,
            register_names: (0, "PC"),
            register_prefix: '$',
            // `$26` and `$27` are the kernel's, which warns if they are asked for.
            register_mask: Some(0xf3ff_ffff),
            has_user_callchains: false,
            stale_registers: Some((bytes(&[SYSCALL], $endian), 0xff << 16 | 1 << FP)),
            process_archs: [$id, Arch::Unknown],
            dwarf_numbers: &{
                let mut numbers = in_order::<32>(32);
                numbers[0] = PC;
                numbers
            },
            sp: SP,
            fp: FP,
            pc: PC,
            link: RA,
            decode: |code, is_mips16| decode(code, is_mips16, $endian),
            follows_call: |read, address| follows_call(read, address, $endian),
            sp_scratch: Some(S1),
            signal_trampolines: &[
                (&bytes::<8>(&SIGRETURN, $endian), 32 + $low),
                (&bytes::<8>(&RT_SIGRETURN, $endian), 184 + $low),
            ],
            vdso_trampolines: Some([32 + $low, 184 + $low]),
            has_siginfo: |read, sp| has_siginfo(read, sp, $low),
            signal_context: &SIGNAL_CONTEXT,
            thread_exits: &[
                &bytes::<12>(&EXITS[0], $endian),
                &bytes::<12>(&EXITS[1], $endian),
                &bytes::<12>(&EXITS[2], $endian),
            ],
            ..UNKNOWN
        }
    };
}

pub const MIPS: ArchInfo = mips32!(Arch::Mips, Big, 4);
pub const MIPSEL: ArchInfo = mips32!(Arch::MipsEl, Little, 0);

pub const MIPS64: ArchInfo = ArchInfo {
    id: Arch::Mips64,
    unames: &["mips64"],
    word_size: 8,
    // Relocations have another layout, and stubs other instructions.
    dwarf_relocations: &[],
    plt_stub: UNKNOWN.plt_stub,
    ..MIPS
};

pub const MIPS64EL: ArchInfo =
    ArchInfo { id: Arch::Mips64El, endian: Little, process_archs: MIPSEL.process_archs, ..MIPS64 };

/// The program counter and then each register, in every other word.
const SIGNAL_CONTEXT: [u8; 65] = {
    let (mut words, mut register) = ([UNUSED; 65], 0);
    words[0] = PC;
    while register < 32 {
        words[2 + 2 * register] = register as u8;
        register += 1;
    }
    words
};

const fn bytes<const LEN: usize>(words: &[u32], endian: Endian) -> [u8; LEN] {
    let (mut bytes, mut at) = ([0; LEN], 0);
    while at < LEN {
        bytes[at] = ordered(words[at / 4], endian).to_le_bytes()[at % 4];
        at += 1;
    }
    bytes
}

/// Turns an instruction that was read as little-endian into what it is, or back.
const fn ordered(word: u32, endian: Endian) -> u32 {
    if matches!(endian, Big) { word.swap_bytes() } else { word }
}

fn decode(code: &Instruction, is_mips16: bool, endian: Endian) -> (Effect, i32, Timing) {
    let read = |at: usize, len: usize| endian.load(&code[at..at + len]) as u32;
    match is_mips16 {
        true => mips16::decode(read(0, 2), read(2, 2)),
        false => mips32::decode(read(0, 4)),
    }
}

/// A call returns to what follows its delay slot.
fn follows_call(read: &ReadCode<'_>, address: u64, endian: Endian) -> bool {
    let is_mips16 = address & 1 != 0;
    let ends_here = |back: i32| {
        let mut code = Instruction::default();
        let word = read((address & !1).wrapping_sub(back as u64)).unwrap_or(0);
        code[..4].copy_from_slice(&word.to_le_bytes());
        let (effect, len, timing) = decode(&code, is_mips16, endian);
        let slot = i32::from(timing == Timing::Delayed) * if is_mips16 { 2 } else { 4 };
        effect == Effect::Call && len + slot == back
    };
    address & 3 != 2 && [2, 4, 6, 8].into_iter().any(ends_here)
}

/// Each kind of frame has its own size, and its own place for the interrupted stack pointer, which is
/// at most 32 bytes and an alignment above the frame.
fn has_siginfo(read: &ReadStack<'_>, sp: u64, low: u64) -> Option<bool> {
    let [is_plain, has_info] = [(32, 632), (184, 784)].map(|(context, size): (u64, u64)| {
        let interrupted = read(sp.wrapping_add(context + 8 + 8 * u64::from(SP) + low));
        interrupted.is_some_and(|it| it.wrapping_sub(sp).wrapping_sub(size) < 48)
    });
    (is_plain != has_info).then_some(has_info)
}

fn plt_stub(code: &mut StubReader<'_>, endian: Endian) -> Option<StubJump> {
    let mut take = |mask, expected| {
        Some(ordered(code.word(ordered(mask, endian), ordered(expected, endian))?, endian))
    };
    // `lui t7, high; lw t9, low(t7)`, in the PLT of a program that has a fixed address.
    if let Some(high) = take(0xffff_0000, 0x3c0f_0000) {
        let low = take(0xffff_0000, 0x8df9_0000)? as i16;
        return Some(StubJump::through((high << 16).wrapping_add_signed(low.into()).into(), 16));
    }
    // Other code calls through its GOT, which leads here the first time:
    // `lw t9, -32752(gp); move t7, ra; jalr t9; li t8, SYMBOL`
    take(!0, 0x8f99_8010)?;
    take(!4, 0x03e0_7821)?;
    take(!0, 0x0320_f809)?;
    let symbol = take(0xefff_0000, 0x2418_0000)? & 0xffff;
    Some(StubJump { callee: Callee::Symbol(symbol), size_limit: 16 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_frame_is_known_by_its_size_or_not_at_all() {
        const SP: u64 = 0x7000_0000;
        let told = |in_plain: u64, in_other: u64| {
            let read = |address| match address - SP {
                272 => Some(SP + in_plain),
                424 => Some(SP + in_other),
                _ => Some(0),
            };
            has_siginfo(&read, SP, 0)
        };
        assert_eq!(told(664, 1000), Some(false));
        assert_eq!(told(1000, 816), Some(true));
        assert_eq!([told(664, 816), told(9000, 9000)], [None; 2]);
    }
}
