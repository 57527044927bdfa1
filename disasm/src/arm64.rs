//! 64-bit ARM.

use core::fmt::Write;

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

use crate::{Flow, Instruction};

pub fn decode(address: u64, bytes: &[u8]) -> Option<Instruction> {
    let bytes = bytes.first_chunk()?;
    let parsed = InstDecoder::default().decode(&mut U8Reader::new(bytes)).ok()?;
    let mut instruction = Instruction::new(4, &parsed)?;
    correct(&mut instruction, u32::from_le_bytes(*bytes))?;
    instruction.flow = match instruction.mnemonic() {
        "ret" | "retaa" | "retab" | "eret" => Flow::Return,
        "b" | "br" | "braa" | "brab" | "braaz" | "brabz" | "cbz" | "cbnz" | "tbz" | "tbnz" => {
            Flow::Jump
        }
        mnemonic if mnemonic.contains('.') => Flow::Jump,
        mnemonic if mnemonic.starts_with("bl") => Flow::Call,
        _ => Flow::Next,
    };
    for operand in parsed.operands {
        if let Operand::PCOffset(offset) = operand {
            instruction.text.truncate(instruction.text.find('$')?);
            let target = address.wrapping_add_signed(offset);
            match parsed.opcode {
                // The symbol at the start of a page is rarely the one that is meant.
                Opcode::ADRP => write!(instruction.text, "{:x}", target & !0xfff).ok()?,
                _ => instruction.reference = Some(target),
            }
        }
    }
    Some(instruction)
}

/// Mends what the crate writes wrongly, or only as numbers.
fn correct(instruction: &mut Instruction, word: u32) -> Option<()> {
    if word & 0xffff_ff3f == 0xd503_241f {
        let name = ["bti", "bti c", "bti j", "bti jc"][word as usize >> 6 & 3];
        *instruction = Instruction::new(4, &name)?;
    } else if word & 0x9fe0_e000 == 0x8b20_4000 {
        // A sum of 64 bits with an unsigned 32-bit operand.
        let (text, shift) = (&mut instruction.text, word >> 10 & 7);
        text.truncate(text.find(", lsl").or(text.find(", uxtw")).unwrap_or(text.len()));
        if shift == 0 { write!(text, ", uxtw") } else { write!(text, ", uxtw #{shift}") }.ok()?;
    }
    Some(())
}
