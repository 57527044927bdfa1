//! x86 and x86-64.

mod decode;

use object::elf;

use super::effect::{Effect, Timing};
use super::plt::{StubJump, StubReader};
use super::{Arch, ArchInfo, CallStyle, Patch, ReadCode, UNKNOWN, UNUSED, VisitReference};

pub const X86: ArchInfo = ArchInfo {
    id: Arch::X86,
    unames: &["x86", "i386", "i486", "i586", "i686", "i786"],
    word_size: 4,
    elf_machine: elf::EM_386,
    dwarf_relocations: &[(elf::R_386_32, Patch::Set, 4)],
    plt_stub: |code| plt_stub(code, false),
    plt_headers: &[(b"\xff\x35", 16), (b"\xff\xb3", 16)],
    lone_jump,
    register_names: (
        0,
        "AX BX CX DX SI DI BP SP IP FLAGS CS SS DS ES FS GS R8 R9 R10 R11 R12 R13 R14 R15",
    ),
    register_mask: Some(0x1ff),
    process_archs: [Arch::X86, Arch::X86_64],
    dwarf_numbers: &[0, 3, 1, 2, 6, 7, 5, 4, 8],
    sp: 4,
    fp: 5,
    pc: 8,
    link: 8,
    calls: CallStyle::Push {
        // A direct jump leads to the first stub, and follows the push of a symbol's number.
        in_stub: |code| matches!(code, [0xe9, _] | [0xf2, 0xe9]).into(),
        // At `ret`, or at the first or the second of `push %rbp; mov %rsp,%rbp`.
        at_edge: |code| match code {
            [_, 0xc3, ..] | [_, 0x55, 0x48, 0x89, 0xe5] | [_, 0x55, 0x89, 0xe5, _] => Some(0),
            // `__x86.get_pc_thunk`, which only loads its return address.
            [_, 0x8b, _, 0x24, 0xc3] => Some(0),
            [0x55, 0x48, 0x89, 0xe5, _] | [0x55, 0x89, 0xe5, ..] => Some(1),
            _ => None,
        },
    },
    follows_call,
    // An aligned `nop; call; nop`, entered at the call.
    ends_goroutine: |read, address| {
        address % 16 == 1
            && read(address - 1).is_some_and(|it| it as u16 == 0xe890)
            && read(address.wrapping_add(5)).is_some_and(|it| it as u8 == 0x90)
    },
    frame_records: &[(5, 0)],
    signal_trampolines: &[(b"\x58\xb8\x77\0\0\0\xcd\x80", 20), (b"\xb8\xad\0\0\0\xcd\x80", 176)],
    vdso_trampolines: Some([20, 176]),
    // The handler's second argument points just past its third.
    has_siginfo: |read, sp| Some(read(sp.wrapping_add(4)) == Some(sp.wrapping_add(12))),
    // Two words about the trap come before the program counter.
    signal_context: &[7, 6, 5, 4, 3, 2, 1, 0, UNUSED, UNUSED, 8],
    thread_exits: &[b"\x89\xc3\x31\xc0\x40\xcd\x80"],
    ..UNKNOWN
};

pub const X86_64: ArchInfo = ArchInfo {
    id: Arch::X86_64,
    unames: &["x86_64", "amd64"],
    word_size: 8,
    elf_machine: elf::EM_X86_64,
    dwarf_relocations: &[
        (elf::R_X86_64_64, Patch::Set, 8),
        (elf::R_X86_64_32, Patch::Set, 4),
        (elf::R_X86_64_32S, Patch::Set, 4),
    ],
    plt_stub: |code| plt_stub(code, true),
    register_mask: Some(0xff_01ff),
    // The flags and the segment registers lie between `rip` and `r8`.
    dwarf_numbers: {
        const U: u8 = UNUSED;
        &[0, 3, 2, 1, 4, 5, 6, 7, 16, U, U, U, U, U, U, U, 8, 9, 10, 11, 12, 13, 14, 15]
    },
    sp: 7,
    fp: 6,
    pc: 16,
    link: 16,
    decode: |code, _| {
        let (effect, len) = decode::decode(code).unwrap_or((Effect::DeadEnd, 1));
        (effect, len, Timing::Always)
    },
    // i386 takes addresses relative to a register, which a search cannot follow.
    find_references: Some(find_references),
    is_short_jump: |[opcode, by], wanted| matches!(opcode, 0xeb | 0x70..0x80) && by as i8 == wanted,
    least_frame,
    frame_records: &[(6, 0)],
    signal_trampolines: &[(b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 40), (b"\xb8\x0f\0\0\0\x0f\x05", 40)],
    vdso_trampolines: None,
    signal_context: &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16],
    thread_exits: &[b"\x89\xc7\x31\xc0\xb0\x3c\x0f\x05"],
    ..X86
};

fn plt_stub(code: &mut StubReader<'_>, is_64_bit: bool) -> Option<StubJump> {
    if !code.address.is_multiple_of(8) {
        return None;
    }
    // endbr64 or endbr32.
    code.word(0xfeff_ffff, 0xfa1e_0ff3);
    // mold loads the index of the relocation first.
    if code.skip(&[0x41, 0xbb]) || code.skip(&[0xb9]) {
        code.word(0, 0)?;
    }
    code.skip(&[0xf2]);
    let is_retpoline = code.skip(&[0x4c, 0x8b, 0x1d]);
    let is_from_table = !is_retpoline && code.skip(&[0xff, 0xa3]);
    if !is_retpoline && !is_from_table && !code.skip(&[0xff, 0x25]) {
        return None;
    }
    let displacement = code.word(0, 0)? as i32;
    let slot = match is_64_bit {
        true => code.address.wrapping_add_signed(displacement.into()),
        false if is_from_table => (code.got as u32).wrapping_add_signed(displacement).into(),
        false => (displacement as u32).into(),
    };
    Some(StubJump::through(slot, if is_retpoline { 32 } else { 16 }))
}

fn lone_jump(code: &[u8]) -> Option<i64> {
    let by = match *code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(code) {
        [0xeb, by] => i32::from(by as i8),
        [0xe9, a, b, c, d] => i32::from_le_bytes([a, b, c, d]),
        _ => return None,
    };
    Some(code.len() as i64 + i64::from(by))
}

fn follows_call(read: &ReadCode<'_>, address: u64) -> bool {
    (2..=7).any(|len| {
        read(address.wrapping_sub(len)).is_some_and(|it| call_len(it.to_le_bytes()) == len)
    })
}

/// Instructions have no alignment, so this also finds bytes that only look like one.
fn find_references(code: &[u8], base: u64, visit: &mut VisitReference<'_>) {
    // `call` or `jmp`; a conditional jump; `lea` from the program counter.
    let precede_distance = |first: u8, second: u8| {
        (second | 1 == 0xe9)
            | (first == 0x0f) & (second & 0xf0 == 0x80)
            | (first == 0x8d) & (second & 0xc7 == 5)
    };
    let mut found_at = |at: usize| {
        if let Some(&[before, a, b, c, d]) = code[at..].first_chunk() {
            let end = base.wrapping_add(at as u64 + 5);
            let target = end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
            visit(target, (before & 0xc7 != 5).then_some(end));
        }
    };
    if let [0xe8 | 0xe9, ..] = code {
        found_at(0);
    }
    // Samples wait meanwhile, so the same test is made on eight places at once.
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let is_not_zero = |bytes: u64| ((bytes & (0x7f * ONES)) + 0x7f * ONES) | bytes;
    let mut start = 0;
    while let Some(block) = code[start..].first_chunk::<65>() {
        let pairs = block[..64].as_chunks().0.iter().zip(block[1..].as_chunks().0);
        let mut found = pairs.rev().fold(0, |found, (&first, &second)| {
            let first = u64::from_le_bytes(first);
            let second = u64::from_le_bytes(second);
            let differs = |mask: u64, wanted: u64| (second & (mask * ONES)) ^ (wanted * ONES);
            let is_none = is_not_zero(differs(0xfe, 0xe8))
                & is_not_zero((first ^ (0x0f * ONES)) | differs(0xf0, 0x80))
                & is_not_zero((first ^ (0x8d * ONES)) | differs(0xc7, 5));
            // The product gathers eight flags in its top byte.
            (found << 8) | (((!is_none >> 7) & ONES).wrapping_mul(0x0102_0408_1020_4080) >> 56)
        });
        while found != 0 {
            found_at(start + found.trailing_zeros() as usize + 1);
            found &= found - 1;
        }
        start += 64;
    }
    (start + 1..code.len())
        .filter(|&at| precede_distance(code[at - 1], code[at]))
        .for_each(found_at);
}

/// Adds up what an x86-64 prologue subtracts from the stack pointer. Tables do not tell that for a
/// frame which is aligned, or has a frame pointer.
fn least_frame(mut code: &[u8]) -> u32 {
    let mut size = 0u32;
    loop {
        let len = match *code {
            [0x48, 0x81, 0xec, a, b, c, d @ ..0x80, ..] => {
                size = size.saturating_add(u32::from_le_bytes([a, b, c, d]));
                7
            }
            // Pushes, `mov %rsp,%rbp`, `endbr64`, an alignment, and the probe of a page.
            [0x50..0x58, ..] => 1,
            [0x41, 0x50..0x58, ..] => 2,
            [0x48, 0x89, 0xe5, ..] => 3,
            [0xf3, 0x0f, 0x1e, 0xfa, ..] | [0x48, 0x83, 0xe4, _, ..] => 4,
            [0x48, 0xc7, 0x04, 0x24, _, _, _, _, ..] => 8,
            _ => return size,
        };
        code = &code[len..];
    }
}

/// The length of the call that starts with these bytes, or 0.
fn call_len([opcode, operand, index, _]: [u8; 4]) -> u64 {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branches_and_taken_addresses_are_found() {
        // call; jne; lea; mov
        let code = b"\xe8\x10\0\0\0\x0f\x85\xf5\xff\xff\xff\x48\x8d\x35\x20\0\0\0\xb8\x01\0\0\0";
        for at in 0..150 {
            let mut padded = [0; 180];
            padded[at..][..code.len()].copy_from_slice(code);
            let mut found = std::vec::Vec::new();
            let visit = &mut |target, end| found.push((target, end));
            find_references(&padded, 0x100 - at as u64, visit);
            assert_eq!(found, [(0x115, Some(0x105)), (0x100, Some(0x10b)), (0x132, None)]);
        }
    }
}
