//! ARM's exception tables, and the scan of ARM and arm64 code.

use perfcore_core::Arch;
use perfcore_core::unwind::End;

use crate::program::{ENTRY, INDEX, Program, SP, TABLES, words};
use crate::{LEAF, MIDDLE, OUTER, START};

const LR: usize = 14;
const THUMB: u64 = 1;
const BX_LR: u64 = 0x4770;
const BLX_R3: u64 = 0x4798;

/// `LEAF` only returns, `MIDDLE` makes a call at its start, and the start-up code calls too.
fn thumb_program() -> Program {
    let program = Program::new(Arch::Arm).put(LEAF, &words(2, &[BX_LR]));
    program.put(MIDDLE, &words(2, &[BLX_R3])).put(START - 2, &words(2, &[BLX_R3]))
}

/// Gives `MIDDLE` an entry of these words: in the index if there is one, and otherwise apart.
pub fn with_entry(program: Program, entry: &[u64]) -> Program {
    let relative = |to: u64, word: u64| to.wrapping_sub(INDEX + 4 * word) & 0x7fff_ffff;
    let middle = if let [inline] = entry { *inline } else { relative(TABLES, 3) };
    let index = [relative(LEAF, 0), 1, relative(MIDDLE, 2), middle, relative(OUTER, 4), 1];
    let program =
        program.put(TABLES, &words(4, entry)).section(".eh_frame", TABLES + 0x100, &[0; 4]);
    program.segment(0x7000_0001, INDEX, &words(4, &index))
}

#[test]
fn each_kind_of_entry_and_instruction_finds_the_return_address() {
    // An entry, and the word of the stack that it must take as the return address.
    let cases: [(&[u64], usize); 9] = [
        (&[0x8084_00b0], 0),
        (&[0x8002_a9b0], 5),
        (&[0x80b1_0cab], 6),
        (&[0x8097_40a8], 4),
        (&[0x80d1_a8b0], 5),
        (&[0x8101_b201, 0x8481_b0b0], 132),
        (&[0x8101_c981, 0xb301_8400], 9),
        (&[0x8088_01b0], 1),
        (&[0x0000_1234, 0x0101_0101, 0xa8b0_b0b0], 7),
    ];
    for (entry, slot) in cases {
        let mut stack = [0; 140];
        stack[slot] = START | THUMB;
        let mut process = with_entry(thumb_program(), entry).start();
        let found = process.unwind(LEAF, &[(LR, (MIDDLE + 2) | THUMB), (7, SP + 16)], &stack);
        assert_eq!(found, (vec![LEAF, MIDDLE + 2, START], End::Whole), "{entry:x?}");
    }
}

/// Samples `code` at each offset, with a stack whose word `slot` holds the return address, or with
/// that address still in the link register. All other words look like return addresses too.
fn check(program: Program, link: usize, cases: &[(u64, Option<usize>)]) {
    let thumb = u64::from(program.arch == Arch::Arm);
    let call = if thumb == 1 { BLX_R3 << 16 } else { 0x9400_0000 };
    let mut process = program.put(ENTRY, &words(4, &[call, call])).start();
    for &(offset, slot) in cases {
        let (mut stack, mut in_link) = ([(START - 4) | thumb; 16], (START - 4) | thumb);
        *slot.map_or(&mut in_link, |slot| &mut stack[slot]) = START | thumb;
        let found = process.unwind(MIDDLE + offset, &[(link, in_link), (7, SP + 16)], &stack);
        assert_eq!(found, (vec![MIDDLE + offset, START], End::Whole), "at {offset}");
    }
}

#[test]
fn prologues_and_epilogues_are_right_with_tables_or_without() {
    // push {r4, lr}; sub sp, #8; blx r3; add sp, #8; pop.w {r4, lr}; b.w LEAF
    let code = words(2, &[0xb510, 0xb082, BLX_R3, 0xb002, 0xe8bd, 0x4010, 0xf7ff, 0xbf78]);
    let cases = [(0, None), (2, Some(1)), (4, Some(3)), (6, Some(3)), (8, Some(1)), (12, None)];
    check(thumb_program().put(MIDDLE, &code), LR, &cases);
    check(with_entry(thumb_program().put(MIDDLE, &code), &[0x8001_a8b0]), LR, &cases);
}

#[test]
fn a_loop_is_left_by_its_conditional_branch() {
    // cbz r0, 1f; b .-2; 1: adds r7, #4; mov sp, r7; pop {r7, pc}
    let code = words(2, &[0xb100, 0xe7fd, 0x3704, 0x46bd, 0xbd80]);
    check(thumb_program().put(MIDDLE, &code), LR, &[(0, Some(6)), (2, Some(6))]);
}

#[test]
fn a_function_that_never_returns_is_unwound_from_its_prologue() {
    // push {r4, r5, r6, lr}; sub sp, #8; blx r3; and the next function: push {r3, lr}; pop {r3, pc}
    let code = words(2, &[0xb570, 0xb082, BLX_R3, 0xb508, 0xbd08]);
    check(thumb_program().put(MIDDLE, &code), LR, &[(2, Some(3)), (4, Some(5))]);
}

#[test]
fn arm_code_is_told_from_thumb() {
    // push {r4, lr}; vpush {d8}; mov r0, r0 (four times); vpop {d8}; pop {r4, pc}
    let code = [&[0xe92d_4010, 0xed2d_8b02][..], &[0xe1a0_0000; 4], &[0xecbd_8b02, 0xe8bd_8010]];
    let cases = [(0, None), (4, Some(1)), (12, Some(3)), (28, Some(1))];
    check(thumb_program().put(MIDDLE, &words(4, &code.concat())), LR, &cases);
}

#[test]
fn a_computed_jump_into_vector_code_is_followed() {
    // add pc, pc, r3; vld1.8 {d0}, [r1]! (twenty times); bx lr
    let code = [&[0xe08f_f003][..], &[0xf421_070d; 20], &[0xe12f_ff1e]];
    check(thumb_program().put(MIDDLE, &words(4, &code.concat())), LR, &[(0, None), (32, None)]);
}

#[test]
fn a_call_on_a_stack_that_is_not_aligned_is_unwound() {
    // stmdb sp!, {r0, r1, lr}; blx r3; ldmia.w sp!, {r1, r2, lr}; bx lr
    let code = words(2, &[0xe92d, 0x4003, BLX_R3, 0xe8bd, 0x4006, 0x4770]);
    let mut process = thumb_program().put(MIDDLE, &code).start();
    let found = process.unwind(LEAF, &[(LR, (MIDDLE + 6) | THUMB)], &[0, 0, START | THUMB]);
    assert_eq!(found, (vec![LEAF, MIDDLE + 6, START], End::Whole));
}

#[test]
fn arm64_code_needs_no_tables() {
    // sub sp, sp, #16; stp x29, x30, [sp, #-32]!; bl .; ldp x29, x30, [sp], #32; add sp, sp, #16; retaa
    let code = [0xd100_43ff, 0xa9be_7bfd, 0x9400_0000, 0xa8c2_7bfd, 0x9100_43ff, 0xd65f_0bff];
    let cases = [(0, None), (4, None), (8, Some(1)), (12, Some(1)), (16, None)];
    check(Program::new(Arch::Arm64).put(MIDDLE, &words(4, &code)), 30, &cases);
}

#[test]
fn a_scanned_return_address_must_follow_a_call() {
    let found = thumb_program().start().unwind(LEAF, &[(LR, OUTER | THUMB)], &[0; 4]);
    assert_eq!(found, (vec![LEAF], End::NoRule));
}
