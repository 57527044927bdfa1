//! Frame pointers, and code that is known by sight.

use perfcore_core::Arch;
use perfcore_core::unwind::End;

use crate::cfi::{Form, described};
use crate::program::{JIT, Program, SP, VDSO, words};
use crate::{LEAF, MIDDLE, OUTER, START};

const RBP: usize = 6;

#[test]
fn a_frame_record_counts_only_if_it_returns_to_just_after_a_call() {
    let calls: [&[u8]; 5] = [
        b"\xe8\0\0\0\0",
        b"\xff\xd0",
        b"\xff\x50\x08",
        b"\xff\x15\0\0\0\0",
        b"\xff\x94\x24\0\x01\0\0",
    ];
    for call in calls {
        let mut process = Program::new(Arch::X86_64).put(START - call.len() as u64, call).start();
        let mut unwind =
            |to| process.unwind(JIT + 1, &[(RBP, SP + 8)], &[0, SP + 32, JIT + 9, 0, 0, to]);
        assert_eq!(unwind(START), (vec![JIT + 1, JIT + 9, START], End::Whole));
        assert_eq!(unwind(START + 1), (vec![JIT + 1, JIT + 9], End::NoBinary));
    }
}

#[test]
fn a_frame_pointer_must_point_up_the_stack() {
    let mut process = Program::new(Arch::X86_64).start();
    for (pointer, saved) in [(SP - 8, 0), (SP + 1, 0), (77, 0), (SP, SP), (SP, 77)] {
        assert_eq!(process.unwind(JIT, &[(RBP, pointer)], &[saved, JIT + 9, 0]).0, [JIT]);
    }
    assert_eq!(process.unwind(JIT, &[(RBP, SP)], &[SP + 64, JIT + 9]).1, End::ShortCopy);
}

#[test]
fn arm_has_three_kinds_of_frame_record() {
    let mut process = Program::new(Arch::Arm).put(START - 4, &words(4, &[0xeb00_0000])).start();
    for pointer in [(11, SP + 4), (11, SP + 8), (7, SP + 4)] {
        assert_eq!(
            process.unwind(JIT, &[pointer], &[0, 0, START, 0]),
            (vec![JIT, START], End::Whole)
        );
    }
}

#[test]
fn tables_take_over_again_above_an_arm64_vdso_that_is_missing() {
    // `MIDDLE` keeps its frame record at the bottom of 32 bytes.
    let program = described(Arch::Arm64, Form::WithHeader, &[&[], &[0x0e, 32, 0x9d, 4, 0x9e, 3]]);
    let call = words(4, &[0x9400_0000]);
    let mut process = program.put(MIDDLE, &call).put(START - 4, &call).start();
    let (expected, stack) =
        ((vec![VDSO, MIDDLE + 4, START], End::Whole), [SP + 32, MIDDLE + 4, 0, 0, 0, START]);
    assert_eq!(process.unwind(VDSO, &[(29, SP), (30, VDSO + 4)], &stack), expected);
    assert_eq!(process.unwind(VDSO, &[(29, SP + 32), (30, MIDDLE + 4)], &stack), expected);
}

#[test]
fn a_signal_trampoline_needs_no_table() {
    // The code, where it is, and the words of the stack with the interrupted `sp` and `pc`.
    let cases: [(Arch, &[u8], u64, usize, usize); 7] = [
        (Arch::X86_64, b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", OUTER + 4, 21, 22),
        (Arch::X86, b"\x58\xb8\x77\0\0\0\xcd\x80", OUTER + 4, 9, 16),
        (Arch::X86, b"\xb8\xad\0\0\0\xcd\x80", OUTER + 4, 48, 55),
        (Arch::X86, b"", VDSO + 4, 9, 16),
        (Arch::Arm, b"\xad\x70\xa0\xe3\0\0\0\xef", OUTER + 4, 53, 55),
        (Arch::Arm64, b"\x68\x11\x80\xd2\x01\0\0\xd4", OUTER + 4, 70, 71),
        (Arch::Arm64, b"", VDSO + 4, 70, 71),
    ];
    for (arch, code, trampoline, sp, pc) in cases {
        let outermost = [0x07, 8, 0x07, 14, 0x07, 16, 0x07, 30];
        let program = described(arch, Form::WithHeader, &[&[], &outermost]);
        let mut stack = [0; 80];
        (stack[0], stack[sp], stack[pc]) = (trampoline, SP + 0x1000, MIDDLE);
        let links = [(14, trampoline), (30, trampoline)];
        let found = program.put(OUTER + 4, code).start().unwind(LEAF, &links, &stack);
        assert_eq!(found, (vec![LEAF, trampoline, MIDDLE], End::Whole), "{arch:?}");
    }
}

#[test]
fn a_linkage_stub_needs_no_table() {
    let stubs =
        [b"\xff\x35\0\0\0\0\xff\x25\0\0\0\0\0\0\0\0", b"\xff\x25\0\0\0\0\x68\0\0\0\0\xe9\0\0\0\0"];
    let mut process = Program::new(Arch::X86_64)
        .section(".plt", LEAF, stubs.map(|it| *it).as_flattened())
        .start();
    assert_eq!(process.unwind(LEAF + 16, &[], &[START, 0]).0, [LEAF + 16, START]);
    assert_eq!(process.unwind(LEAF + 27, &[], &[0, START]).0, [LEAF + 27, START]);
}
