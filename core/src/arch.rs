//! Processor architectures.

/// The architecture of a recording or a binary, which need not be that of this machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// 32-bit x86.
    X86,
    /// x86-64.
    X86_64,
    /// 32-bit ARM and Thumb.
    Arm,
    /// 64-bit ARM.
    Arm64,
    /// 32-bit RISC-V.
    RiscV32,
    /// 64-bit RISC-V.
    RiscV64,
    /// Any other, or one that was not recorded.
    #[default]
    Unknown,
}

impl Arch {
    /// From the machine name that `uname -m` prints.
    pub fn from_uname(machine: &[u8]) -> Arch {
        match machine {
            b"x86_64" | b"amd64" => Arch::X86_64,
            b"x86" | [b'i', _, b'8', b'6'] => Arch::X86,
            b"aarch64" | b"aarch64_be" | b"arm64" => Arch::Arm64,
            [b'a', b'r', b'm', ..] => Arch::Arm,
            b"riscv32" => Arch::RiscV32,
            b"riscv64" => Arch::RiscV64,
            _ => Arch::Unknown,
        }
    }
}
