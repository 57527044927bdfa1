//! Picks the decoder of an architecture.

use perfcore_core::{Arch, Endian, Error, Result};

use crate::{Instruction, Syntax};

/// What a range of a code section holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// The architecture's main instruction set.
    Code,
    /// The Thumb instructions of 32-bit ARM.
    Thumb,
    /// Constants.
    Data,
}

/// Decodes instructions that follow each other.
pub struct Decoder(ArchDecoder);

// There is one decoder at a time, so its size is no concern.
#[allow(clippy::large_enum_variant)]
enum ArchDecoder {
    #[cfg(feature = "x86")]
    X86(crate::x86::Decoder),
    #[cfg(feature = "arm64")]
    Arm64,
    #[cfg(feature = "arm")]
    Arm(crate::arm::Decoder),
    #[cfg(feature = "riscv")]
    RiscV(crate::riscv::Decoder),
}

impl Decoder {
    /// Fails if the build has no disassembler for `arch`.
    pub fn new(arch: Arch, syntax: Syntax) -> Result<Self> {
        #[allow(unreachable_patterns)]
        Ok(Decoder(match arch {
            #[cfg(feature = "x86")]
            Arch::X86 | Arch::X86_64 => ArchDecoder::X86(crate::x86::Decoder::new(arch, syntax)),
            #[cfg(feature = "arm64")]
            Arch::Arm64 => ArchDecoder::Arm64,
            #[cfg(feature = "arm")]
            Arch::Arm => ArchDecoder::Arm(crate::arm::Decoder::default()),
            #[cfg(feature = "riscv")]
            Arch::RiscV32 | Arch::RiscV64 => ArchDecoder::RiscV(crate::riscv::Decoder::new(arch)),
            Arch::X86 | Arch::X86_64 => return Err(Error::NotBuilt("disasm-x86")),
            Arch::Arm64 => return Err(Error::NotBuilt("disasm-arm64")),
            Arch::Arm => return Err(Error::NotBuilt("disasm-arm")),
            Arch::RiscV32 | Arch::RiscV64 => return Err(Error::NotBuilt("disasm-riscv")),
            _ => return Err(Error::Unsupported("disassembling this architecture")),
        }))
    }

    /// Decodes the start of `bytes`. Bytes that do not decode come back as data, and are as many
    /// as keeps the next instruction in step.
    pub fn decode(&mut self, mode: Mode, address: u64, bytes: &[u8]) -> Instruction {
        let (decoded, len): (Option<Instruction>, usize) = match self.0 {
            _ if mode == Mode::Data => (None, 4),
            #[cfg(feature = "x86")]
            ArchDecoder::X86(ref mut decoder) => (decoder.decode(address, bytes), 1),
            #[cfg(feature = "arm64")]
            ArchDecoder::Arm64 => (crate::arm64::decode(address, bytes), 4),
            #[cfg(feature = "arm")]
            ArchDecoder::Arm(ref mut decoder) if mode == Mode::Thumb => {
                (decoder.decode_thumb(address, bytes), crate::arm::thumb_len(bytes))
            }
            #[cfg(feature = "arm")]
            ArchDecoder::Arm(_) => (crate::arm::decode(address, bytes), 4),
            #[cfg(feature = "riscv")]
            ArchDecoder::RiscV(ref mut decoder) => {
                (decoder.decode(address, bytes), crate::riscv::len(bytes))
            }
        };
        decoded.unwrap_or_else(|| Instruction::data(&bytes[..len.min(bytes.len())], Endian::Little))
    }
}
