//! RISC-V, whose stacks are not unwound.

use super::plt::{StubJump, StubReader};
use super::{Arch, ArchInfo, UNKNOWN};

pub const RISCV64: ArchInfo = ArchInfo {
    id: Arch::RiscV64,
    unames: &["riscv64"],
    word_size: 8,
    elf_machine: object::elf::EM_RISCV,
    plt_stub,
    ..UNKNOWN
};

pub const RISCV32: ArchInfo =
    ArchInfo { id: Arch::RiscV32, unames: &["riscv32"], word_size: 4, ..RISCV64 };

/// `auipc t3, high; ld t3, low(t3)`, or `lw`.
fn plt_stub(code: &mut StubReader<'_>) -> Option<StubJump> {
    let start = code.address;
    let high = code.word(0xfff, 0xe17)? & !0xfff;
    let low = code.word(0xf_efff, 0xe_2e03)? as i32 >> 20;
    let slot = start.wrapping_add_signed(i64::from(high as i32) + i64::from(low));
    Some(StubJump { slot, size_limit: 16 })
}
