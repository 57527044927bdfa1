//! Whole samples, where the machine's mappings and the kernel's callchain have a say.

use perfcore_core::format::{Attr, CpuMode, Mmap, Record, Sample, SampleLayout, SampleType};
use perfcore_core::machine::Machine;
use perfcore_core::unwind::{End, FRAME_LIMIT, UserState};
use perfcore_core::{Arch, Endian, Heap};

use crate::cfi::{Form, X86_64, described};
use crate::program::{BASE, Process, Program, SP, words};
use crate::{LEAF, MIDDLE, OUTER, START};

const DATA: u64 = 0x40_0000;
/// The frame pointer, the stack pointer and the program counter of x86.
const X86_MASK: u64 = 0x1c0;

struct Scene {
    process: Process,
    machine: Machine,
    arch: Arch,
    abi: u64,
}

impl Scene {
    fn new(program: Program) -> Scene {
        let (arch, machine) = (program.arch, Machine::new(&Heap::global()).unwrap());
        let mut scene = Scene { process: program.start(), machine, arch, abi: 2 };
        scene.map(BASE, 5, b"/program", 0);
        scene
    }

    fn map(&mut self, start: u64, protection: u32, path: &[u8], offset: u64) {
        let mut mmap = Mmap::default();
        (mmap.start, mmap.len, mmap.file_offset) = (start, 0x2000, offset);
        (mmap.pid, mmap.protection, mmap.path) = (1, protection, path);
        self.machine.map(&mmap).unwrap();
    }

    /// Empty if the unwinder adds nothing to `chain`.
    fn unwind(&mut self, (mask, values): (u64, &[u64]), stack: &[u64], chain: &[u64]) -> Vec<u64> {
        let mut attr = Attr::default();
        attr.sample_type = SampleType::CALLCHAIN | SampleType::REGS_USER | SampleType::STACK_USER;
        attr.sample_regs_user = mask;
        let stack = words(4 * self.abi as usize, stack);
        let (len, count) = (stack.len() as u64, chain.len() as u64);
        let fields = words(8, &[&[count], chain, &[self.abi], values, &[len]].concat());
        let body = [fields, stack, words(8, &[len])].concat();
        let bytes = [words(2, &[9, 0, 2, body.len() as u64 + 8]), body].concat();
        let record = Record::parse(&bytes, Endian::Little).unwrap();
        let sample = &Sample::parse(&record, &SampleLayout::new(&attr).unwrap()).unwrap();
        let thread = self.machine.find_thread(1, 1).unwrap();
        let callchain = sample.user_callchain(CpuMode::User);
        let state = UserState { arch: self.arch, attr: &attr, sample, thread, callchain };
        let mut frames = Vec::new();
        let Process { unwinder, disk, .. } = &mut self.process;
        let visited = unwinder.unwind_sample(disk, &self.machine, &state, &mut |address, _| {
            frames.push(address.0);
            Ok(())
        });
        assert_eq!(visited, Ok(!frames.is_empty()));
        frames
    }
}

#[test]
fn an_address_that_cannot_be_executed_is_no_caller() {
    for (protection, expected) in [(5, &[LEAF, DATA + 9][..]), (3, &[LEAF])] {
        let mut scene = Scene::new(described(Arch::X86_64, Form::WithHeader, &X86_64));
        scene.map(DATA, protection, b"/data", 0);
        assert_eq!(scene.unwind((X86_MASK, &[0, SP, LEAF]), &[DATA + 9], &[]), expected);
    }
}

#[test]
fn the_binaries_tell_the_architecture_where_the_mask_fits_two() {
    // Linux perf asks for these registers on both.
    for (arch, sp, pc) in [(Arch::X86, 7, 8), (Arch::Arm, 13, 15)] {
        let mut scene = Scene::new(described(arch, Form::WithHeader, &[&[]]));
        (scene.arch, scene.abi) = (Arch::Unknown, 1);
        let mut values = [START; 16];
        (values[sp], values[pc]) = (SP, LEAF);
        assert_eq!(scene.unwind((0xffff, &values), &[START, 0], &[]), [LEAF, START], "{arch:?}");
    }
}

#[test]
fn a_library_in_an_apk_has_its_tables() {
    let mut scene = Scene::new(described(Arch::X86_64, Form::WithHeader, &X86_64));
    let library = scene.process.disk.file.to_vec();
    let len = library.len() as u64;
    let header = [&b"PK\x03\x04"[..], &[0; 22], &words(2, &[4, 0x1000 - 34]), b"a.so"].concat();
    let entry = [&b"PK\x01\x02"[..], &[0; 16], &words(4, &[len, len, 4, 0, 0]), &[0; 6], b"a.so"];
    let end = [&b"PK\x05\x06"[..], &[0; 8], &words(4, &[50, 0x1000 + len]), &[0; 2]];
    let archive = [header, vec![0; 0x1000 - 34], library, entry.concat(), end.concat()].concat();
    scene.process.disk.file.clear();
    scene.process.disk.file.extend_from_slice(&archive).unwrap();
    scene.map(BASE, 5, b"/program.apk", 0x1000);
    assert_eq!(scene.unwind((X86_MASK, &[0, SP, LEAF]), &[OUTER + 1], &[]), [LEAF, OUTER + 1]);
    assert_eq!(scene.process.unwinder.tally().count(End::Whole), 1);
}

#[test]
fn a_link_register_is_a_caller_only_in_a_leaf_and_only_once() {
    // `MIDDLE` has saved its frame record.
    let program = described(Arch::Arm64, Form::WithHeader, &[&[], &[0x0e, 16, 0x9d, 2, 0x9e, 1]]);
    let mut scene = Scene::new(program.put(MIDDLE, &words(4, &[0x9400_0000])));
    let mut unwind = |link, chain: &[u64]| scene.unwind((1 << 30, &[link]), &[], chain);
    assert_eq!(unwind(MIDDLE + 4, &[LEAF, START]), [LEAF, MIDDLE + 4, START]);
    assert_eq!(unwind(0x12 << 48 | (MIDDLE + 4), &[LEAF]), [LEAF, MIDDLE + 4]);
    assert_eq!(unwind(MIDDLE + 4, &[LEAF, MIDDLE + 4, START]), []);
    assert_eq!(unwind(MIDDLE + 4, &[MIDDLE + 8, START]), []);
    assert_eq!(unwind(MIDDLE + 8, &[LEAF, START]), []);
}

#[test]
fn a_cut_stack_is_continued_only_if_nothing_else_calls_its_functions() {
    let call = |from: u64, to: u64| [&[0xe8], &words(4, &[to.wrapping_sub(from + 5)])[..]].concat();
    let known = [MIDDLE + 5, OUTER + 1, OUTER + 2, START];
    for has_second_caller in [false, true] {
        let mut program = described(Arch::X86_64, Form::WithHeader, &[&[], &[], &[]]);
        program = program.put(MIDDLE, &call(MIDDLE, LEAF));
        if has_second_caller {
            program = program.put(OUTER + 0x80, &call(OUTER + 0x80, LEAF));
        }
        let mut scene = Scene::new(program);
        assert_eq!(scene.unwind((X86_MASK, &[0, SP, LEAF]), &known, &[])[1..], known);
        let mut unwind = |sp| scene.unwind((X86_MASK, &[0, sp, OUTER]), &[LEAF + 9], &[]);
        assert_eq!(unwind(SP - 16), [OUTER, LEAF + 9]);
        assert_eq!(unwind(SP - 8)[2..], known[..if has_second_caller { 0 } else { 4 }]);
        assert_eq!(scene.process.unwinder.tally().continued, u64::from(!has_second_caller));
    }
}

#[test]
fn random_samples_end_within_the_limit() {
    let mut random = fastrand::Rng::with_seed(16);
    for form in [Form::WithHeader, Form::Debug] {
        let mut scene = Scene::new(described(Arch::X86_64, form, &X86_64));
        scene.machine.read_memory = Some(|_, address, buffer| {
            let word = [SP, LEAF + 1, MIDDLE + 9][address as usize / 512 % 3];
            buffer.copy_from_slice(&words(8, &vec![word; buffer.len() / 8]));
            true
        });
        for _ in 0..1000 {
            let values: [u64; 24] = std::array::from_fn(|_| {
                let base = random.choice([SP, SP, LEAF, MIDDLE, OUTER, 0, !63]).unwrap();
                base + 8 * random.u64(..8)
            });
            let stack = &values[3..random.usize(4..16)];
            let registers = [values[0], values[1], LEAF + random.u64(..0x300)];
            let frames = scene.unwind((X86_MASK, &registers), stack, &values[16..]);
            assert!((1..=FRAME_LIMIT).contains(&frames.len()));
        }
    }
}

/// `Process::unwind` takes each step by itself, since it cannot tell when mappings change.
#[test]
fn known_callers_are_passed_with_the_same_result_as_step_by_step() {
    const RBX: usize = 1;
    // `LEAF` saves `rbx`, `MIDDLE` counts from `rbp` and saves both, and `OUTER` counts from `rbx`.
    let rules: [&[u8]; 3] = [&[0x0e, 16, 0x83, 2], &[0x0c, 6, 16, 0x86, 2, 0x83, 3], &[0x0c, 3, 8]];
    let program = || described(Arch::X86_64, Form::WithHeader, &rules);
    let (mut scene, mut stepping) = (Scene::new(program()), program().start());
    let (mut random, mut deepest) = (fastrand::Rng::with_seed(17), 0);
    for _ in 0..5000 {
        let stack = Vec::from_iter((0..48).map(|at| match at % 2 == 1 && random.u8(..20) != 0 {
            true => random.choice([LEAF, LEAF, MIDDLE, MIDDLE, OUTER]).unwrap() + random.u64(1..4),
            false => SP + 8 * at + 16 * random.u64(..3) + 8 * random.u64(1..3),
        }));
        let (bx, bp) = (SP + 8 * random.u64(..6), SP + 8 * random.u64(..6));
        let (expected, _) = stepping.unwind(LEAF, &[(RBX, bx), (6, bp)], &stack);
        assert_eq!(scene.unwind((X86_MASK | 1 << RBX, &[bx, bp, SP, LEAF]), &stack, &[]), expected);
        deepest = deepest.max(expected.len());
    }
    assert!(deepest > 8, "{deepest}");
}

#[test]
fn a_caller_that_was_known_is_not_after_its_mapping_is_replaced() {
    let mut scene = Scene::new(described(Arch::X86_64, Form::WithHeader, &[&[], &[], &[]]));
    let stack = [MIDDLE + 1, DATA + (LEAF - BASE) + 1, OUTER + 1, START];
    scene.map(DATA, 5, b"/program", 0);
    for _ in 0..3 {
        assert_eq!(scene.unwind((X86_MASK, &[0, SP, LEAF]), &stack, &[])[1..], stack);
    }
    scene.map(DATA - 0x1000, 3, b"/data", 0);
    assert_eq!(scene.unwind((X86_MASK, &[0, SP, LEAF]), &stack, &[]), [LEAF, MIDDLE + 1]);
}
