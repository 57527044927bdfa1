//! Damaged binaries, random stacks and small heaps.

use perfcore_core::unwind::{End, FRAME_LIMIT, Unwinder};
use perfcore_core::{Arch, Error, Heap};

use crate::cfi::{Form, X86_64, described};
use crate::program::{BASE, INDEX, JIT, Program, SP, TABLES, VDSO};
use crate::{LEAF, MIDDLE, OUTER, arm};

#[test]
fn nothing_panics_or_runs_on() {
    let (mut random, mut callers) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..2500 {
        let arch = random
            .choice([
                Arch::X86,
                Arch::X86_64,
                Arch::Arm,
                Arch::Arm64,
                Arch::MipsEl,
                Arch::RiscV32,
                Arch::RiscV64,
            ])
            .unwrap();
        let form = random.choice([Form::WithHeader, Form::WithoutHeader, Form::Debug]).unwrap();
        let mut noise =
            |len| std::iter::repeat_with(|| random.u8(..)).take(len).collect::<Vec<_>>();
        let expression = [&[0x0f, 8, 0x77, 8, 0x31][..], &noise(5)].concat();
        let (instructions, code) = (noise(6), noise(0x300));
        let program = match (arch, random.bool()) {
            (Arch::Arm, true) => arm::with_entry(
                Program::new(arch),
                &[0x8101 << 16 | random.u64(..1 << 16), random.u64(..)],
            ),
            (_, true) => Program::new(arch),
            _ => described(arch, form, &[&[], &expression, &instructions]),
        };
        let mut process = program.put(LEAF, &code).start();
        for _ in 0..random.u8(..4) {
            let start = random.choice([BASE, BASE + 0x180, TABLES, INDEX]).unwrap() - BASE;
            process.disk.file[start as usize + random.usize(..0x80)] =
                random.choice([0, 0x7f, 0x80, 0xff]).unwrap();
        }
        for _ in 0..8 {
            let mut value = || {
                let near = random.choice([LEAF, MIDDLE, OUTER, SP, JIT, VDSO, 0, !0xff]).unwrap();
                near + (random.u64(..0x100) & random.choice([!0, !7, 0xf0]).unwrap())
            };
            let others = [6, 7, 11, 13, 14, 29, 30, 31, 1, 8].map(|bit| (bit, value()));
            let (pc, stack) = (value(), [(); 80].map(|()| value()));
            let (frames, _) = process.unwind(pc, &others[..random.usize(..=10)], &stack);
            assert!((1..=FRAME_LIMIT).contains(&frames.len()));
            callers += frames.len() - 1;
        }
    }
    assert!(callers > 200, "{callers}");
}

#[test]
fn an_expression_that_loops_is_given_up() {
    let mut process =
        described(Arch::X86_64, Form::WithHeader, &[&[0x0f, 3, 0x2f, 0xfd, 0xff]]).start();
    assert_eq!(process.unwind(LEAF, &[], &[0]), (vec![LEAF], End::NoRule));
}

#[test]
fn the_unwinder_still_works_after_its_heap_ran_out() {
    let mut failures = 0;
    for room in (0..40_000).step_by(200) {
        let mut process = described(Arch::X86_64, Form::WithoutHeader, &X86_64).start();
        let heap = Heap::with_limit(100_000).unwrap();
        process.unwinder = Unwinder::new(&heap);
        let (taken, expected) = (heap.charge(100_000 - room), (vec![LEAF, OUTER + 1], End::Whole));
        match process.try_unwind(LEAF, &[], &[OUTER + 1]) {
            Err(Error::OutOfMemory) => failures += 1,
            found => assert_eq!(found, Ok(expected.clone())),
        }
        drop(taken);
        assert_eq!(process.unwind(LEAF, &[], &[OUTER + 1]), expected);
    }
    assert!((1..200).contains(&failures), "{failures}");
}
