//! DWARF call frame information.

use perfcore_core::AddressRole::{ProgramCounter, ReturnAddress};
use perfcore_core::unwind::{End, FRAME_LIMIT, Registers, Unwinder};
use perfcore_core::{Arch, Heap};

use crate::program::{BASE, INDEX, Program, SP, TABLES, words};
use crate::{LEAF, MIDDLE, OUTER, START};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    WithHeader,
    WithoutHeader,
    Debug,
}

/// Gives `LEAF`, `MIDDLE` and `OUTER` these instructions. A first byte `S` marks a signal frame.
pub fn described(arch: Arch, form: Form, functions: &[&[u8]]) -> Program {
    // The data alignment, the return address's column, and the rule at a function's start.
    let (size, initial): (_, &[u8]) = match arch {
        Arch::X86 => (4, &[0x7c, 8, 0x0c, 4, 4, 0x88, 1]),
        Arch::X86_64 => (8, &[0x78, 16, 0x0c, 7, 8, 0x90, 1]),
        Arch::Arm => (4, &[0x7c, 14, 0x0c, 13, 0]),
        _ => (8, &[0x78, 30, 0x0c, 31, 0]),
    };
    let entry =
        |parts: &[&[u8]]| [words(4, &[parts.concat().len() as u64]), parts.concat()].concat();
    let (mut section, mut index) = (Vec::new(), Vec::new());
    for (start, code) in [LEAF, MIDDLE, OUTER].into_iter().zip(functions) {
        let (signal, code) = code.split_at(usize::from(code.starts_with(b"S")));
        let common = section.len() as u64;
        if form == Form::Debug {
            section.extend(entry(&[&[0xff; 4], &[1, 0, 1], initial]));
            section.extend(entry(&[&words(4, &[common]), &words(size, &[start, 0x100]), code]));
            continue;
        }
        let (factors, rule) = initial.split_at(2);
        section.extend(entry(&[b"\0\0\0\0\x01zR", signal, &[0, 1], factors, &[1, 0x1b], rule]));
        let at = section.len() as u64;
        index.extend([start, TABLES + at].map(|address| address.wrapping_sub(INDEX)));
        let fields = [at + 4 - common, start.wrapping_sub(TABLES + at + 8), 0x100];
        section.extend(entry(&[&words(4, &fields), &[0], code]));
    }
    let header = [0x3b03_1b01, TABLES.wrapping_sub(INDEX + 4), functions.len() as u64];
    let program = Program::new(arch);
    match form {
        Form::Debug => program.section(".debug_frame", TABLES, &section),
        Form::WithoutHeader => program.section(".eh_frame", TABLES, &section),
        Form::WithHeader => {
            let header = words(4, &[&header[..], &index].concat());
            program.put(TABLES, &section).segment(0x6474_e550, INDEX, &header)
        }
    }
}

/// After one byte, `MIDDLE` has pushed `rbp`, and after four it has made that its frame pointer.
pub const X86_64: [&[u8]; 3] = [&[], &[0x41, 0x0e, 16, 0x86, 2, 0x43, 0x0d, 6], &[0x07, 16]];
const RBP: usize = 6;

#[test]
fn each_form_of_table_works_on_each_architecture() {
    for form in [Form::WithHeader, Form::WithoutHeader, Form::Debug] {
        for (arch, size, link) in
            [(Arch::X86, 4, 8), (Arch::X86_64, 8, 16), (Arch::Arm, 4, 14), (Arch::Arm64, 8, 30)]
        {
            let middle = [0x0e, 2 * size, 0x80 + link, 1];
            let mut process = described(arch, form, &[&[], &middle, &[0x07, link]]).start();
            let stack = [MIDDLE + 8, 0, OUTER + 8];
            let found = match arch {
                Arch::X86 | Arch::X86_64 => process.unwind(LEAF, &[], &stack),
                _ => process.unwind(LEAF, &[(link.into(), MIDDLE + 8)], &stack[1..]),
            };
            assert_eq!(found, (vec![LEAF, MIDDLE + 8, OUTER + 8], End::Whole), "{arch:?}");
        }
    }
}

#[test]
fn the_rule_follows_the_prologue() {
    let mut process = described(Arch::X86_64, Form::WithHeader, &X86_64).start();
    let stack = [OUTER + 1, OUTER + 2, 0, OUTER + 3];
    for (offset, caller) in [(0, 1), (1, 2), (3, 2), (4, 3)] {
        let (frames, _) = process.unwind(MIDDLE + offset, &[(RBP, SP + 16)], &stack);
        assert_eq!(frames, [MIDDLE + offset, OUTER + caller]);
    }
}

#[test]
fn a_register_that_the_epilogue_has_popped_keeps_its_value() {
    let popped = [0x86, 2];
    let mut process = described(Arch::X86_64, Form::WithHeader, &[&popped, X86_64[1]]).start();
    let found = process.unwind(LEAF, &[(RBP, SP + 8)], &[MIDDLE + 9, 0, START]);
    assert_eq!(found, (vec![LEAF, MIDDLE + 9, START], End::Whole));
}

#[test]
fn a_return_address_is_looked_up_earlier_except_above_a_signal_frame() {
    // The interrupted stack pointer and program counter are the trampoline's first two words.
    let trampoline = b"S\x0f\x03\x77\0\x06\x10\x10\x02\x77\x08";
    let program = described(Arch::X86_64, Form::WithHeader, &[&[], trampoline, &[]]);
    let mut process = program.put(MIDDLE - 2, b"\xff\xd0").start();
    // `OUTER` was interrupted at its start, and `LEAF` called it with its last instruction.
    let stack = [MIDDLE + 1, SP + 32, OUTER, 0, MIDDLE, START];
    assert_eq!(
        process.unwind(LEAF, &[], &stack),
        (vec![LEAF, MIDDLE + 1, OUTER, MIDDLE, START], End::Whole)
    );
    assert_eq!(process.roles[1..4], [ProgramCounter, ProgramCounter, ReturnAddress]);
}

#[test]
fn the_expression_of_a_linkage_table_depends_on_the_address() {
    let stubs = [0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22];
    let mut process = described(Arch::X86_64, Form::WithHeader, &[&stubs]).start();
    assert_eq!(process.unwind(LEAF + 10, &[], &[START, START + 1]).0[1], START);
    assert_eq!(process.unwind(LEAF + 11, &[], &[START, START + 1]).0[1], START + 1);
}

#[test]
fn signatures_come_off_in_address_spaces_of_each_size() {
    let signed = [0x2d, 0x0e, 16, 0x9e, 1];
    let mut process = described(Arch::Arm64, Form::WithHeader, &[&[0x2d], &signed]).start();
    for signature in [0, 0x005a << 48, 0x2a_5a80 << 32, 0xb412_3480 << 32] {
        let found =
            process.unwind(LEAF, &[(30, signature | (MIDDLE + 8))], &[0, signature | START]);
        assert_eq!(found, (vec![LEAF, MIDDLE + 8, START], End::Whole));
    }
}

#[test]
fn each_way_to_end_is_told_apart_and_counted() {
    let mut process = described(Arch::X86_64, Form::WithHeader, &X86_64).start();
    assert_eq!(process.unwind(LEAF, &[], &[0]), (vec![LEAF], End::Whole));
    assert_eq!(process.unwind(LEAF, &[], &[]), (vec![LEAF], End::ShortCopy));
    assert_eq!(process.unwind(LEAF, &[], &[77]), (vec![LEAF], End::BadStack));
    assert_eq!(process.unwind(OUTER + 0x100, &[], &[START]), (vec![OUTER + 0x100], End::NoRule));
    assert_eq!(process.unwind(77, &[], &[START]), (vec![77], End::NoBinary));
    let (frames, end) = process.unwind(LEAF, &[], &[LEAF + 1; 5000]);
    assert_eq!((frames.len(), end), (FRAME_LIMIT, End::TooDeep));
    let tally = process.unwinder.tally();
    assert_eq!((End::ALL.map(|end| tally.count(end)), tally.total()), ([1, 1, 1, 1, 1, 1, 0], 6));
}

#[test]
fn a_rule_that_makes_no_progress_invents_no_frames() {
    let mut process = described(Arch::Arm64, Form::WithHeader, &[&[], &[0x0e, 16]]).start();
    assert_eq!(
        process.unwind(LEAF, &[(30, MIDDLE + 8)], &[0; 64]),
        (vec![LEAF, MIDDLE + 8], End::NoRule)
    );
}

#[test]
fn a_large_table_stays_in_its_file_and_known_addresses_cost_nothing() {
    let long_entry = [&[0; 400], X86_64[1]].concat();
    for can_keep in [true, false] {
        let mut program = described(Arch::X86_64, Form::WithHeader, &[&[], &long_entry, X86_64[2]]);
        program.file.resize(1 << 20, 0);
        let (mut process, heap) = (program.start(), Heap::with_limit(2 << 20).unwrap());
        (process.disk.can_keep, process.unwinder) = (can_keep, Unwinder::new(&heap));
        let costs = [0, 1].map(|_| {
            let found = process.unwind(LEAF, &[(RBP, SP + 8)], &[MIDDLE + 9, 0, OUTER + 1]);
            assert_eq!(found, (vec![LEAF, MIDDLE + 9, OUTER + 1], End::Whole));
            (process.disk.searches, heap.used())
        });
        assert_eq!((costs[0], costs[0].1 < 100_000), (costs[1], can_keep));
        // With its tables gone, only the cache can answer.
        process.disk.file[(TABLES - BASE) as usize..].fill(0);
        assert_eq!(
            process.unwind(LEAF, &[(RBP, SP + 8)], &[MIDDLE + 9, 0, OUTER + 1]).1,
            End::Whole
        );
    }
}

#[test]
fn the_mask_for_recording_gives_enough_registers() {
    for (arch, abi, pc) in [
        (Arch::X86, 1, 8),
        (Arch::X86_64, 2, 8),
        (Arch::Arm, 1, 15),
        (Arch::Arm64, 2, 32),
        (Arch::Arm64, 1, 32),
        (Arch::RiscV64, 2, 0),
        (Arch::Mips, 1, 0),
        (Arch::Mips64El, 1, 0),
    ] {
        let values = (0..).map(|index| 100 * index);
        let registers = Registers::from_perf(arch, abi, arch.info().register_mask.unwrap(), values);
        assert_eq!(registers.unwrap().pc().0, 100 * pc);
    }
    assert!(Registers::from_perf(Arch::X86_64, 2, 1 << 8, [1]).is_none());
    assert!(Registers::from_perf(Arch::Mips64, 2, u64::MAX, 0..).is_none());
}

#[test]
fn each_instruction_gets_its_own_row_in_any_order() {
    // The frame is 8 bytes, then 16 from offset 1, 24 from 0x20, and 8 from 0x21 until 0x23.
    let rows = [0x41, 0x0e, 16, 0x5f, 0x0e, 24, 0x41, 0x0a, 0x0e, 8, 0x42, 0x0b];
    let mut random = fastrand::Rng::with_seed(18);
    for _ in 0..20 {
        let mut process =
            described(Arch::X86_64, Form::WithHeader, &[&rows, &[], &[0x07, 16]]).start();
        for _ in 0..200 {
            let offset = random.u64(..0x200) >> random.u8(..5);
            let words = match offset {
                0 | 0x21..0x23 | 0x100.. => 1,
                1..=0x1f => 2,
                _ => 3,
            };
            let (frames, _) = process.unwind(LEAF + offset, &[], &[1, 2, 3].map(|it| OUTER + it));
            assert_eq!(frames, [LEAF + offset, OUTER + words]);
        }
    }
}
