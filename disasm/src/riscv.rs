//! RISC-V.

use disc_v::Isa;
use perfcore_core::Arch;

use crate::{Flow, Instruction};

const LOAD: u32 = 0x03;
const LOAD_FLOAT: u32 = 0x07;
const IMMEDIATE: u32 = 0x13;
const AUIPC: u32 = 0x17;
const STORE: u32 = 0x23;
const STORE_FLOAT: u32 = 0x27;
const JALR: u32 = 0x67;

pub struct Decoder {
    inner: disc_v::Decoder,
    /// The register that the previous instruction, an `auipc`, set, and its value.
    upper: Option<(u32, u64)>,
}

/// The size of an instruction, in as far as data is shown in the same pieces.
pub fn len(bytes: &[u8]) -> usize {
    if bytes.first().is_some_and(|byte| byte & 3 == 3) { 4 } else { 2 }
}

impl Decoder {
    pub fn new(arch: Arch) -> Self {
        let isa = if arch == Arch::RiscV32 { Isa::Rv32 } else { Isa::Rv64 };
        Decoder { inner: disc_v::Decoder::new(isa), upper: None }
    }

    pub fn decode(&mut self, address: u64, bytes: &[u8]) -> Option<Instruction> {
        let upper = self.upper.take();
        let parsed = self.inner.decode_bytes(address, bytes)?;
        let (mnemonic, word) = (parsed.mnemonic(), parsed.raw() as u32);
        if mnemonic.starts_with('.') {
            return None;
        }
        let mut instruction = Instruction::new(parsed.length(), &parsed)?;
        let is_branch = ["beq", "bne", "blt", "bge", "bgt", "ble"]
            .iter()
            .any(|start| mnemonic.starts_with(start));
        instruction.flow = match mnemonic {
            "ret" => Flow::Return,
            "jal" | "jalr" => Flow::Call,
            _ if is_branch || matches!(mnemonic, "j" | "jr") => Flow::Jump,
            _ => Flow::Next,
        };
        if is_branch || matches!(mnemonic, "j" | "jal") {
            let (before, target) = instruction.text.rsplit_once("0x")?;
            instruction.reference = u64::from_str_radix(target, 16).ok();
            instruction.text.truncate(before.len());
        }
        let (signed, destination) = (word as i32, word >> 7 & 31);
        let offset = match word & 0x7f {
            AUIPC => {
                self.upper =
                    Some((destination, address.wrapping_add_signed((signed & !0xfff).into())));
                None
            }
            LOAD | LOAD_FLOAT | JALR => Some(signed >> 20),
            IMMEDIATE if word >> 12 & 7 == 0 => Some(signed >> 20),
            STORE | STORE_FLOAT => Some(signed >> 25 << 5 | destination as i32),
            _ => None,
        };
        if let Some(((register, base), offset)) = upper.zip(offset)
            && register == word >> 15 & 31
        {
            instruction.is_paired = true;
            instruction.comment("#", base.wrapping_add_signed(offset.into()))?;
        }
        Some(instruction)
    }
}
