//! Instructions with known text, and random bytes.

#![cfg(all(feature = "x86", feature = "arm64", feature = "arm", feature = "riscv"))]
#![allow(clippy::unwrap_used)]

use perfcore_core::Arch;
use perfcore_disasm::{Decoder, Flow, Mode, Syntax};

/// Checks instructions that follow each other from 0x1000 on.
#[track_caller]
fn check(arch: Arch, mode: Mode, syntax: Syntax, expected: &[(&[u8], Flow, &str)]) {
    let code: Vec<u8> = expected.iter().flat_map(|(bytes, ..)| bytes.iter().copied()).collect();
    let (mut decoder, mut at) = (Decoder::new(arch, syntax).unwrap(), 0);
    for &(bytes, flow, text) in expected {
        let found = decoder.decode(mode, 0x1000 + at as u64, &code[at..]);
        let reference = found.reference.map(|address| format!("{address:x}")).unwrap_or_default();
        let words =
            format!("{}{reference}", found.text).split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!((found.len, found.flow, &*words), (bytes.len(), flow, text));
        at += found.len;
    }
}

#[test]
#[rustfmt::skip]
fn x86() {
    check(Arch::X86_64, Mode::Code, Syntax::Att, &[
        (b"\x48\x8b\x15\x10\0\0\0", Flow::Next, "mov 0x10(%rip),%rdx # 1017"),
        (b"\x06", Flow::Data, ".byte 0x06"),
        (b"\x75\xf6", Flow::Jump, "jne 1000"),
        (b"\xff\x14\x08", Flow::Call, "call *(%rax,%rcx,1)"),
        (b"\x9b\xdf\xe0", Flow::Next, "fstsw %ax"),
        (b"\x62\xe1\xfe\x28\x6f\x06", Flow::Next, "vmovdqu64 (%rsi),%ymm16"),
        (b"\xc3", Flow::Return, "ret"),
        (b"\xe8", Flow::Data, ".byte 0xe8"),
    ]);
    check(Arch::X86, Mode::Code, Syntax::Intel, &[(b"\x8b\x44\x24\x04", Flow::Next, "mov eax,DWORD PTR [esp+0x4]")]);
}

#[test]
#[rustfmt::skip]
fn arm64() {
    check(Arch::Arm64, Mode::Code, Syntax::Att, &[
        (b"\x5f\x24\x03\xd5", Flow::Next, "bti c"),
        (b"\xff\xff\xff\x97", Flow::Call, "bl 1000"),
        (b"\x25\x49\x25\x8b", Flow::Next, "add x5, x9, w5, uxtw #2"),
        (b"\x00\x00\x00\xb0", Flow::Next, "adrp x0, 2000"),
        (b"\x41\x00\x00\x54", Flow::Jump, "b.ne 1018"),
        (b"\xff\xff\xff\xff", Flow::Data, ".word 0xffffffff"),
        (b"\xc0\x03\x5f\xd6", Flow::Return, "ret"),
    ]);
}

#[test]
#[rustfmt::skip]
fn arm_and_thumb() {
    check(Arch::Arm, Mode::Code, Syntax::Att, &[
        (b"\xfe\xff\xff\x1b", Flow::Call, "blne 1000"),
        (b"\x04\x00\x9f\xe5", Flow::Next, "ldr r0, [pc, #4] @ 1010"),
        (b"\x44\x08\x22\xf2", Flow::Next, "vadd.i32 q0, q1, q2"),
        (b"\x10\x80\xbd\xe8", Flow::Return, "pop {r4, pc}"),
    ]);
    check(Arch::Arm, Mode::Thumb, Syntax::Att, &[
        (b"\x0c\xbf", Flow::Next, "ite eq"),
        (b"\x01\x30", Flow::Next, "addeq r0, #1"),
        (b"\x31\xee\x02\x0b", Flow::Next, "vaddne.f64 d0, d1, d2"),
        (b"\x01\x30", Flow::Next, "adds r0, #1"),
        (b"\xff\xf7\xfa\xef", Flow::Call, "blx 1000"),
        (b"\x08\xb1", Flow::Jump, "cbz r0, 1014"),
        (b"\xf0\xec\x02\xf1", Flow::Data, ".word 0xf102ecf0"),
        (b"\x70\x47", Flow::Return, "bx lr"),
    ]);
}

#[test]
#[rustfmt::skip]
fn riscv() {
    check(Arch::RiscV64, Mode::Code, Syntax::Att, &[
        (b"\x97\x10\x00\x00", Flow::Next, "auipc ra,0x1"),
        (b"\xe7\x80\x00\x01", Flow::Call, "jalr 16(ra) # 2010"),
        (b"\x65\xdd", Flow::Jump, "beqz a0,1000"),
        (b"\x82\x80", Flow::Return, "ret"),
    ]);
}

#[test]
fn random_bytes_always_give_a_step_forward() {
    let mut random = fastrand::Rng::with_seed(1);
    let archs = [Arch::X86, Arch::X86_64, Arch::Arm64, Arch::Arm, Arch::RiscV32, Arch::RiscV64];
    for (arch, mode) in
        archs.map(|arch| (arch, Mode::Code)).into_iter().chain([(Arch::Arm, Mode::Thumb)])
    {
        let mut decoder = Decoder::new(arch, Syntax::Att).unwrap();
        for _ in 0..20_000 {
            let bytes = &random.u128(..).to_le_bytes()[..random.usize(1..=16)];
            let found = decoder.decode(mode, random.u64(..), bytes);
            assert!((1..=bytes.len()).contains(&found.len), "{arch:?} {bytes:x?}");
            assert!(!found.mnemonic().is_empty() && found.text.is_ascii(), "{arch:?} {bytes:x?}");
        }
    }
}
