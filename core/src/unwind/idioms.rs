//! What well-known instructions reveal, where no table describes them.

use super::region::Code;
use super::registers::{Cpu, Registers};
use super::rule::{Cfa, Place, Rule};
use super::stack::Stack;
use crate::AddressRole;

/// Code that returns from a signal handler, and where its stack holds the interrupted registers.
struct Trampoline {
    cpu: Cpu,
    code: &'static [u8],
    first_register: i32,
}

const X86_PLAIN: i32 = 20;
const X86_WITH_INFO: i32 = 176;
const ARM64: i32 = 312;

const TRAMPOLINES: [Trampoline; 11] = {
    const fn at(first_register: i32, cpu: Cpu, code: &'static [u8]) -> Trampoline {
        Trampoline { cpu, code, first_register }
    }
    [
        // Each makes the system call `sigreturn` or `rt_sigreturn`.
        at(X86_PLAIN, Cpu::X86, b"\x58\xb8\x77\0\0\0\xcd\x80"),
        at(X86_WITH_INFO, Cpu::X86, b"\xb8\xad\0\0\0\xcd\x80"),
        at(40, Cpu::X86_64, b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05"),
        at(40, Cpu::X86_64, b"\xb8\x0f\0\0\0\x0f\x05"),
        at(32, Cpu::Arm, b"\x77\x70\xa0\xe3\0\0\0\xef"),
        at(160, Cpu::Arm, b"\xad\x70\xa0\xe3\0\0\0\xef"),
        at(32, Cpu::Arm, b"\x77\x27\0\xdf"),
        at(160, Cpu::Arm, b"\xad\x27\0\xdf"),
        at(32, Cpu::Arm, b"\x4f\xf0\x77\x07\0\xdf"),
        at(160, Cpu::Arm, b"\x4f\xf0\xad\x07\0\xdf"),
        at(ARM64, Cpu::Arm64, b"\x68\x11\x80\xd2\x01\0\0\xd4"),
    ]
};

/// The system call `exit`, which `clone` makes when a thread's function returns.
const THREAD_EXITS: [(Cpu, &[u8]); 7] = [
    (Cpu::X86, b"\x89\xc3\x31\xc0\x40\xcd\x80"),
    (Cpu::X86_64, b"\x89\xc7\x31\xc0\xb0\x3c\x0f\x05"),
    (Cpu::Arm, b"\x01\x70\xa0\xe3\0\0\0\xef"),
    (Cpu::Arm, b"\x01\x27\0\xdf"),
    (Cpu::Arm, b"\x4f\xf0\x01\x07\0\xdf"),
    (Cpu::Arm64, b"\xa8\x0b\x80\xd2\x01\0\0\xd4"),
    (Cpu::Arm64, b"\xa8\x0b\x80\x52\x01\0\0\xd4"),
];

/// The rule for a signal trampoline or the end of a thread, if one starts at `address`.
pub(super) fn system_call_rule(cpu: Cpu, code: Code<'_>, address: u64) -> Option<Rule> {
    let bytes = code.read::<12>(address)?;
    if THREAD_EXITS.iter().any(|&(of, exit)| of == cpu && bytes.starts_with(exit)) {
        return Some(Rule::outermost(cpu));
    }
    let trampoline = TRAMPOLINES.iter().find(|it| it.cpu == cpu && bytes.starts_with(it.code))?;
    Some(signal_rule(cpu, trampoline.first_register))
}

/// The rule for a return into a vDSO whose image is missing. The vDSO calls nothing outside itself,
/// so that can only be its signal trampoline.
pub(super) fn vdso_trampoline_rule(frame: &Registers, stack: &Stack<'_>) -> Option<Rule> {
    // With `SA_SIGINFO`, an x86 handler's second argument points just past its third.
    let has_info = || stack.word(frame.sp() + 4) == Ok(frame.sp() + 12);
    match frame.cpu {
        Cpu::X86 => Some(signal_rule(Cpu::X86, if has_info() { X86_WITH_INFO } else { X86_PLAIN })),
        Cpu::Arm64 => Some(signal_rule(Cpu::Arm64, ARM64)),
        Cpu::X86_64 | Cpu::Arm => None,
    }
}

fn signal_rule(cpu: Cpu, first_register: i32) -> Rule {
    let mut rule = Rule::new(Cfa::Register(cpu.sp(), first_register), cpu.pc());
    rule.is_signal = true;
    for slot in 0..=cpu.pc() {
        let offset = i32::from(slot) * i32::from(cpu.word_size());
        match (cpu, slot) {
            // Two words about the trap come before the program counter.
            (Cpu::X86, 8) => rule.set(slot, Place::AtCfa(offset + 8)),
            (Cpu::X86, _) => rule.set(7 - slot, Place::AtCfa(offset)),
            (Cpu::X86_64, _) => {
                let order = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];
                rule.set(order[usize::from(slot)], Place::AtCfa(offset));
            }
            (Cpu::Arm | Cpu::Arm64, _) => rule.set(slot, Place::AtCfa(offset)),
        }
    }
    rule
}

/// The rule inside a table of linkage stubs that starts at `table`.
pub(super) fn stub_rule(cpu: Cpu, code: Code<'_>, table: u64, address: u64) -> Option<Rule> {
    // The first stub of a lazy table pushes things for the dynamic linker. It runs too seldom to
    // deserve rules.
    let first_len = match (cpu, code.read::<4>(table)?) {
        (Cpu::X86 | Cpu::X86_64, [0xff, 0x35 | 0xb3, ..]) => 16,
        (Cpu::Arm, [0x04, 0xe0, 0x2d, 0xe5]) => 20,
        (Cpu::Arm64, [0xf0, 0x7b, 0xbf, 0xa9]) => 32,
        _ => 0,
    };
    if address - table < first_len {
        return None;
    }
    Some(match (cpu, code.read(address)?) {
        (Cpu::Arm | Cpu::Arm64, _) => Rule::new(Cfa::Register(cpu.sp(), 0), cpu.link()),
        // A direct jump leads to the first stub, and follows the push of a symbol's number.
        (_, [0xe9, _] | [0xf2, 0xe9]) => x86_rule(cpu, 1),
        _ => x86_rule(cpu, 0),
    })
}

/// The rule at the edges of an x86 function, where the frame pointer is still or again its caller's.
pub(super) fn x86_edge_rule(
    cpu: Cpu,
    code: Code<'_>,
    address: u64,
    role: AddressRole,
) -> Option<Rule> {
    let bytes =
        code.read::<5>(address.wrapping_sub(1)).filter(|_| role == AddressRole::ProgramCounter)?;
    let pushed = match bytes {
        // At `ret`, or at the first or the second of `push %rbp; mov %rsp,%rbp`.
        [_, 0xc3, ..] | [_, 0x55, 0x48, 0x89, 0xe5] | [_, 0x55, 0x89, 0xe5, _] => 0,
        [0x55, 0x48, 0x89, 0xe5, _] | [0x55, 0x89, 0xe5, ..] => 1,
        _ => return None,
    };
    Some(x86_rule(cpu, pushed).into_guess())
}

/// The rule for a function that has pushed so many words, and changed nothing else.
fn x86_rule(cpu: Cpu, pushed: i32) -> Rule {
    let word = i32::from(cpu.word_size());
    let mut rule = Rule::new(Cfa::Register(cpu.sp(), (pushed + 1) * word), cpu.link());
    rule.set(cpu.link(), Place::AtCfa(-word));
    rule
}

/// Whether a call ends at `address`. On ARM, its lowest bit says whether the code is Thumb.
pub(super) fn follows_call(cpu: Cpu, code: Code<'_>, address: u64) -> bool {
    let word = |end: u64| code.word(end.wrapping_sub(4)).unwrap_or(0);
    match cpu {
        Cpu::X86 | Cpu::X86_64 => (2..=7).any(|len| {
            code.read(address.wrapping_sub(len)).is_some_and(|bytes| x86_call_len(bytes) == len)
        }),
        Cpu::Arm if address & 1 != 0 => {
            let word = word(address - 1);
            // `bl` or `blx` to a label; `blx` to a register.
            word & 0xc000_f800 == 0xc000_f000 || word >> 16 & 0xff87 == 0x4780
        }
        _ if !address.is_multiple_of(4) => false,
        Cpu::Arm => {
            let word = word(address);
            word >> 24 & 0xf == 0xb || word >> 25 == 0x7d || word & 0x0fff_fff0 == 0x012f_ff30
        }
        Cpu::Arm64 => {
            let word = word(address);
            // `bl`; `blr`, with or without authentication.
            word >> 26 == 0x25 || word & 0xfeff_f000 == 0xd63f_0000
        }
    }
}

/// The length of the call that starts with these bytes, or 0.
fn x86_call_len([opcode, operand, index]: [u8; 3]) -> u64 {
    let has_index = u64::from(operand & 7 == 4);
    match (opcode, operand >> 3 & 7, operand >> 6) {
        (0xe8, ..) => 5,
        (0xff, 2, 0) if operand & 7 == 5 || has_index == 1 && index & 7 == 5 => 6 + has_index,
        (0xff, 2, 0) => 2 + has_index,
        (0xff, 2, 1) => 3 + has_index,
        (0xff, 2, 2) => 6 + has_index,
        (0xff, 2, _) => 2,
        _ => 0,
    }
}
